"""The command that turns many mock fields into a prior: calibrate."""

from typing import Annotated

import typer

from faintline.cli.terminal import (
    Config,
    Force,
    NoPlots,
    Output,
    Seed,
    WithReport,
    present,
    progress,
    wide_console,
)
from faintline.plots.cube_tables import calibration_tables

commands = typer.Typer()


@commands.command()
def calibrate(
    context: typer.Context,
    config: Config,
    output: Output = None,
    seed: Seed = None,
    fields: Annotated[
        int | None, typer.Option(min=1, max=10_000, help="This many, not the config's.")
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local processes. Default: one a core, as memory allows.")
    ] = None,
    validate: Annotated[
        bool, typer.Option("--validate", help="Test the prior's intervals on other fields.")
    ] = False,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Fit a prior on residual interlopers to many mock fields. Finished fields are kept."""
    from faintline.core.output import output_folder
    from faintline.workflows.calibrate import calibrate, figure_names

    folder = output_folder(config, output)
    with progress() as report:
        options = {"seed": seed, "fields": fields, "workers": workers}
        summary = calibrate(
            config, folder, **options, validate=validate, plots=not no_plots, force=force, report=report
        )
    figures = [folder / name for name in figure_names(summary["variants"])]
    present(context, folder, calibration_tables(summary), [config, *figures])
    wide_console().print(f"The results are in {folder}")
