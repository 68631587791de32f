"""The commands for planning and for model-free spectra: forecast and sed."""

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
    named_values,
    present,
    progress,
)

commands = typer.Typer()


@commands.command()
def forecast(
    context: typer.Context,
    config: Config,
    output: Output = None,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A fiducial value. Others are at their start."),
    ] = None,
    best_fit: Annotated[bool, typer.Option("--best-fit", help="Centre on the best fit to the data.")] = False,
    truth: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=VALUE", help="A value that the sky has and the model lacks, for the bias."
        ),
    ] = None,
    seed: Seed = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Forecast the errors of a fit, or the errors and signal-to-noise of a survey that has no data yet."""
    fiducial, true = named_values("--at", at), named_values("--truth", truth)
    from faintline.core.output import output_folder
    from faintline.plots.summary_tables import forecast_summary
    from faintline.workflows.forecast import FIGURES, forecast

    folder = output_folder(config, output)
    with progress() as report:
        summary = forecast(
            config,
            folder,
            fiducial,
            true,
            fit=best_fit,
            seed=seed,
            plots=not no_plots,
            force=force,
            report=report,
        )
    shown = forecast_summary(summary, biased=bool(true))
    present(context, folder, shown, [config, *(folder / name for name in FIGURES)])
    console().print(f"The forecast is in {folder / 'forecast.json'}")


@commands.command()
def sed(
    context: typer.Context,
    config: Config,
    output: Output = None,
    no_plots: NoPlots = False,
    with_report: WithReport = False,
    force: Force = False,
) -> None:
    """Reconstruct b dI/dz in each band and galaxy field from cross-powers, with no model of the emission."""
    from faintline.core.output import output_folder
    from faintline.workflows.sed import sed

    folder = output_folder(config, output)
    written = sed(config, folder, plots=not no_plots, force=force)
    present(context, folder, [], [config, *written])
    for path in written:
        console().print(f"Wrote {path}")
