"""The commands that fit data: init, run, plot and mock."""

from contextlib import chdir
from pathlib import Path
from typing import Annotated

import typer

from faintline.cli.terminal import (
    NOT_CONVERGED,
    Config,
    Force,
    NoPlots,
    Output,
    Seed,
    WithReport,
    complain,
    console,
    named_values,
    present,
    progress,
)
from faintline.core.errors import InputError

commands = typer.Typer()


@commands.command()
def init(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Leave it out to list them.")] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to copy into.")] = Path(),
    force: Force = False,
) -> None:
    """Copy a shipped config and its inputs into the current folder."""
    from faintline.workflows import init as workflow

    if name is None:
        configs = workflow.shipped_configs()
        width = max(map(len, configs))
        for known, config in configs.items():
            console().print(f"{known:<{width}}  {workflow.description(config)}")
        return
    for path in workflow.init(name, output, force=force):
        console().print(f"Wrote {path}")


@commands.command()
def run(
    context: typer.Context,
    config: Config,
    output: Output = None,
    seed: Seed = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Sample a posterior until it has converged. An unfinished run is resumed."""
    from faintline.core.output import output_folder
    from faintline.plots.summary_tables import run_summary
    from faintline.workflows.run import run, shown_files

    folder = output_folder(config, output)
    with progress() as report:
        summary = run(config, folder, seed=seed, plots=not no_plots, force=force, report=report)
    present(context, folder, run_summary(summary), shown_files(folder, summary))
    console().print(f"The results are in {folder}")
    if not summary["converged"]:
        raise typer.Exit(NOT_CONVERGED)


@commands.command()
def plot(
    runs: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run folders or GetDist chain roots.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: the run's own folder, or chains/<names>.")
    ] = None,
    params: Annotated[str, typer.Option(help="The triangle's parameters, separated by commas.")] = "",
    burn_in: Annotated[
        float,
        typer.Option(
            min=0, max=0.99, help="The share to drop from Markov chains that still have their burn-in."
        ),
    ] = 0.3,
    force: Force = False,
) -> None:
    """Redraw a run, overlay several, or draw any GetDist chain."""
    with chdir(Path(__file__).parent):  # on import it reads ./matplotlibrc, which may be a colleague's
        import matplotlib  # noqa: F401
    from faintline.workflows.plot import plot

    def report(message: str, _: float | None) -> None:
        if message.startswith("warning: "):
            complain("warning", message.removeprefix("warning: "))
        else:
            console().print(message)

    names = params.replace(",", " ").split()
    for path in plot(runs, output, names, burn_in=burn_in, force=force, report=report):
        console().print(f"Wrote {path}")


@commands.command()
def mock(
    config: Config,
    output: Output = None,
    seed: Seed = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="A true value. Others are at their start.")
    ] = None,
    no_noise: Annotated[bool, typer.Option("--no-noise", help="Write the model itself.")] = False,
    force: Force = False,
) -> None:
    """Draw synthetic data from a config's model, with a config that fits them, or maps if it has [mock]."""
    from faintline.core.output import output_folder
    from faintline.io.stored import read_toml
    from faintline.workflows.mock import mock

    asked = named_values("--at", at)
    folder = output_folder(config, output)
    as_maps = "mock" in read_toml(config)
    if as_maps:
        from faintline.workflows.mock_maps import mock_maps

        if no_noise:
            raise InputError("--no-noise: maps are always a random draw; their noise is set in [mock.maps]")
        written, truth = mock_maps(config, folder, asked, seed=seed, force=force)
    else:
        written, truth = mock(config, folder, asked, seed=seed, noise=not no_noise, force=force)
    console().print(
        "Drew SYNTHETIC DATA at " + ", ".join(f"{name} = {value:.6g}" for name, value in truth.items())
    )
    step = "Measure them with: faintline measure" if as_maps else "Fit them with: faintline run"
    console().print(f"{step} {written}")
