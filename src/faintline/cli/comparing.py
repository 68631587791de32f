"""The command that compares runs."""

from pathlib import Path
from typing import Annotated

import typer

from faintline.cli.terminal import (
    NOT_CONVERGED,
    Force,
    NoPlots,
    Seed,
    WithReport,
    present,
    progress,
    wide_console,
)
from faintline.core.errors import InputError

commands = typer.Typer()


@commands.command()
def compare(
    context: typer.Context,
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, or one config of variants.")
    ],
    null: Annotated[
        str | None,
        typer.Option(metavar="NAME[=VALUE]", help="The parameter to test. Default: the line's, at zero."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Where to write. Default: chains/<names>.")
    ] = None,
    seed: Seed = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Is the line there? Bayes factors, profile likelihoods and results side by side."""
    from faintline.workflows.compare import compare_runs, compared_files

    name, has_value, text = (null or "").partition("=")
    try:
        value = float(text) if has_value else 0.0
    except ValueError:
        raise InputError("--null takes a name, or a name and a number, as in --null cal_545=1") from None
    with progress() as report:
        comparison, folder = compare_runs(
            runs,
            output,
            name.strip() or None,
            value,
            seed=seed,
            plots=not no_plots,
            force=force,
            report=report,
        )
    present(context, folder, [comparison], compared_files(runs, comparison, folder))
    wide_console().print(f"The results are in {folder}")
    if not all(run["converged"] for run in comparison.runs.values()):
        raise typer.Exit(NOT_CONVERGED)
