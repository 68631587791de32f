"""The commands for planning and for model-free spectra: forecast and sed."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from faintline.cli.terminal import (
    Config,
    Force,
    NoPlots,
    Output,
    Seed,
    console,
    named_values,
    progress,
    wide_console,
)
from faintline.plots.tables import figures_table

commands = typer.Typer()

_BY_BOUNDS = 0.8  # the bounds matter once they narrow a parameter to this share of its error


@commands.command()
def forecast(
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
    force: Force = False,
) -> None:
    """Forecast the errors of a fit, or of a survey that has no data yet."""
    fiducial, true = named_values("--at", at), named_values("--truth", truth)
    from faintline.workflows.forecast import forecast
    from faintline.workflows.output import output_folder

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
    _show(summary, folder)


@commands.command()
def sed(config: Config, output: Output = None, no_plots: NoPlots = False, force: Force = False) -> None:
    """Reconstruct b dI/dz in each band and galaxy field from cross-powers, with no model of the emission."""
    from faintline.workflows.output import output_folder
    from faintline.workflows.sed import sed

    for path in sed(config, output_folder(config, output), plots=not no_plots, force=force):
        console().print(f"Wrote {path}")


def _show(summary: Mapping[str, Any], folder: Path) -> None:
    screen = wide_console()
    if summary["synthetic"]:
        screen.print("SYNTHETIC DATA: this forecast describes a model, not the sky.", style="bold yellow")
    shown = {name: entry for name, entry in summary["parameters"].items() if not entry["nuisance"]}
    biases = ["bias", "bias / error"] if summary["truth"] else []
    table = figures_table(["parameter", "fiducial", "error", "within bounds", *biases])
    for name, entry in shown.items():
        cells = [f"{entry['fiducial']:.4g}", _number(entry["error"]), _number(entry["sd"])]
        if summary["truth"]:
            cells += [_number(entry["bias"]), _number(entry["bias"] / (entry["error"] or math.nan))]
        table.add_row(name, *cells, style="bold" if name.startswith(("I_", "P_CII_")) else None)
    screen.print(table)
    if any(name.startswith("I_") for name in shown):
        screen.print(f"Line intensities are in Jy/sr, at z = {summary['z_pivot']:g}.")
    if any(name.startswith("P_CII_") for name in shown):
        screen.print("Powers are in Jy^2/sr. Their posteriors are skewed, so a run's tails are longer.")
    if summary["degenerate"]:
        names = ", ".join(summary["degenerate"])
        screen.print(
            f"Degenerate: {names}. Fix some of them, or give them Gaussian priors.", style="bold red"
        )
    bounded = [
        name
        for name, entry in shown.items()
        if not entry["derived"] and entry["sd"] < _BY_BOUNDS * entry["error"] < math.inf
    ]
    if bounded:
        screen.print(f"The priors' bounds narrow {', '.join(bounded)}.")
    if summary["truth"]:
        screen.print(f"The wrong model adds {summary['misfit']:.3g} to the best chi-squared.")
    for message in summary["warnings"]:
        screen.print(f"Warning: {message}", style="bold yellow")
    screen.print(f"The forecast is in {folder / 'forecast.json'}")


def _number(value: float) -> str:
    return f"{value:.3g}" if math.isfinite(value) else "degenerate"
