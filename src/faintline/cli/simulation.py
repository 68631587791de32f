"""The command that makes mock fields: simulate."""

from typing import Annotated, Any

import typer

from faintline.cli.terminal import Config, Force, NoPlots, Output, Seed, console, progress, wide_console
from faintline.plots.tables import by_frequency
from faintline.van_cuyck import printing as paper_tables

commands = typer.Typer()

SaveCatalogue = Annotated[
    bool, typer.Option("--save-catalogue", help="Write the galaxies to catalogue.fits.")
]
SaveCubes = Annotated[
    list[str] | None,
    typer.Option(
        "--save-cube",
        metavar="COMPONENT",
        help="Write a FITS cube, such as total, CO or CII. May be repeated.",
    ),
]
Threads = Annotated[
    int | None, typer.Option(min=1, max=1024, help="Default: a core each, up to 8. The sky is the same.")
]


@commands.command()
def simulate(
    config: Config,
    output: Output = None,
    seed: Seed = None,
    save_catalogue: SaveCatalogue = False,
    save_cube: SaveCubes = None,
    threads: Threads = None,
    no_plots: NoPlots = False,
    force: Force = False,
) -> None:
    """Make one mock field: a clustered galaxy catalogue, its spectral cubes, and their analysis."""
    from faintline.workflows import simulate as workflow
    from faintline.workflows.output import output_folder

    with progress() as report:
        summary = workflow.simulate(
            config,
            output,
            seed=seed,
            save_catalogue=save_catalogue,
            save_cubes=save_cube or (),
            plots=not no_plots,
            force=force,
            threads=threads,
            report=report,
        )
    _describe(summary)
    if "analysis" in summary:
        paper_tables.show(summary["analysis"])
    console().print(f"Wrote {', '.join(summary['files'])} in {output_folder(config, output)}")


def _describe(summary: dict[str, Any]) -> None:
    screen, galaxies, (depth, height, width) = wide_console(), summary["galaxies"], summary["shape"]
    outside = f" (and {galaxies['outside']:,} outside it)" if galaxies["outside"] else ""
    screen.print(
        f"SYNTHETIC DATA: {galaxies['in_field']:,} galaxies in a field of {summary['area_deg2']:.3g} deg^2"
        f"{outside}; {width} x {height} pixels, {depth} channels, seed {summary['seed']}"
    )
    channels = summary["channels"]
    for key, title in (("mean_Jy_sr", "Mean [Jy/sr]"), ("poisson_Jy2_sr", "Poisson [Jy^2/sr]")):
        rows = ([name, *(f"{channel[key][name]:.3g}" for channel in channels)] for name in channels[0][key])
        screen.print(by_frequency(title, (channel["nu_GHz"] for channel in channels), rows))
