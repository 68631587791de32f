"""A run's summary, for the terminal."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.table import Table

from faintline.cli.terminal import wide_console
from faintline.plots.tables import SYNTHETIC, figures_table, interval, rounded


def show_summary(summary: Mapping[str, Any], folder: Path) -> None:
    screen = wide_console()
    if summary["synthetic"]:
        screen.print(SYNTHETIC, style="bold yellow")
    shown = {name: entry for name, entry in summary["parameters"].items() if not entry.get("nuisance")}
    screen.print(_table(shown))
    if any(map(_has_long_tail, shown.values())):
        screen.print("A dash marks a tail so long that the mean and sd say nothing; quote the median.")
    if any(name.startswith("P_CII_") for name in shown):
        screen.print("Powers are in Jy^2/sr. P_CII is this field's, and P_CII_mean the cosmic mean.")
    if any(name.startswith("I_") for name in shown):
        screen.print(f"Line intensities are in Jy/sr, at z = {summary['z_pivot']:g}.")
    screen.print(_goodness(summary))
    if summary["poor_fit"]:
        screen.print(
            "The fit is poor: the model does not describe these data, so do not trust its intervals.",
            style="bold red",
        )
    for warning in summary["warnings"]:
        screen.print(f"Warning: {warning}", style="bold yellow")
    screen.print(_convergence(summary), style=None if summary["converged"] else "bold red")
    screen.print(f"The results are in {folder}")


def _table(parameters: Mapping[str, Mapping[str, Any]]) -> Table:
    table = figures_table(["parameter", "mean", "sd", "median", "best", "68%", "95%"])
    for name, entry in parameters.items():
        numbers = [rounded(entry[key], entry) for key in ("mean", "sd", "median", "best")]
        if _has_long_tail(entry):
            numbers[:2] = "-", "-"
        limits = [interval(limit, entry) for limit in entry["intervals"].values()]
        table.add_row(name, *numbers, *limits, style="bold" if name.startswith(("I_", "P_CII_")) else None)
    return table


def _has_long_tail(entry: Mapping[str, Any]) -> bool:
    """Whether a few samples decide the mean and the standard deviation."""
    return bool(entry["sd"] > entry["intervals"]["95"]["upper"] - entry["intervals"]["95"]["lower"])


def _goodness(summary: Mapping[str, Any]) -> str:
    text = f"chi-squared {summary['chi2']:.1f} for {summary['dof']} degrees of freedom"
    text += "" if summary["pte"] is None else f", PTE {summary['pte']:.2g}"
    shares = [
        f"{name} {entry['chi2']:.1f} on {entry['rows']} rows"
        for name, entry in summary["likelihoods"].items()
    ]
    shares += [f"Gaussian priors {summary['chi2_prior']:.1f}"] if summary["chi2_prior"] else []
    return text + (f" ({'; '.join(shares)})." if len(shares) > 1 else ".")


def _convergence(summary: Mapping[str, Any]) -> str:
    sampler = summary["sampler"]
    ess, r_hat = (math.nan if summary[key] is None else summary[key] for key in ("ess_min", "r_hat_max"))
    figures = f"{ess:,.0f} effective samples, R-hat {r_hat:.3f}, {summary['n_calls']:,} likelihood calls."
    if summary["converged"]:
        return f"Converged: {figures}"
    text = f"Not converged after {sampler['steps']:,} steps: {figures}"
    text += f" {sampler['stuck_walkers']} walkers never moved." if sampler["stuck_walkers"] else ""
    text += f" About {sampler['steps_needed']:,} steps are needed." if sampler["steps_needed"] else ""
    return f"{text} Raise sampler.max_steps and run again to go on."
