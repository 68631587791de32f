"""The command that makes mock fields: simulate."""

from typing import Annotated

import typer

from faintline.cli.terminal import (
    Config,
    Force,
    NoPlots,
    Output,
    Seed,
    WithReport,
    console,
    present,
    progress,
)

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
    context: typer.Context,
    config: Config,
    output: Output = None,
    seed: Seed = None,
    save_catalogue: SaveCatalogue = False,
    save_cube: SaveCubes = None,
    threads: Threads = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Make one mock field: a clustered galaxy catalogue, its spectral cubes, and their analysis."""
    from faintline.analysis.mock_field import summary_tables
    from faintline.core.output import output_folder
    from faintline.van_cuyck.tables import shown_tables
    from faintline.workflows import simulate as workflow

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
    shown = list(summary_tables(summary))
    if "analysis" in summary:
        shown += shown_tables(summary["analysis"])
    folder = output_folder(config, output)
    present(context, folder, shown, [folder / name for name in summary["files"]])
    console().print(f"Wrote {', '.join(summary['files'])} in {folder}")
