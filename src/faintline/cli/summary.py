"""A run's summary, for the terminal."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table

from faintline.cli.terminal import wide_console


def show_summary(summary: Mapping[str, Any], folder: Path) -> None:
    screen = wide_console()
    if summary["synthetic"]:
        screen.print("SYNTHETIC DATA: these results describe a model, not the sky.", style="bold yellow")
    shown = {name: entry for name, entry in summary["parameters"].items() if not entry.get("nuisance")}
    screen.print(_table(shown))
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
    screen.print(_convergence(summary), style=None if summary["converged"] else "bold red")
    screen.print(f"The results are in {folder}")


def _table(parameters: Mapping[str, Mapping[str, Any]]) -> Table:
    table = Table("parameter", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in ("mean", "sd", "median", "best", "68%", "95%"):
        table.add_column(heading, justify="right")
    for name, entry in parameters.items():
        numbers = [_rounded(entry[key], entry) for key in ("mean", "sd", "median", "best")]
        limits = [_interval(limit, entry) for limit in entry["intervals"].values()]
        table.add_row(name, *numbers, *limits, style="bold" if name.startswith(("I_", "P_CII_")) else None)
    return table


def _rounded(number: float, entry: Mapping[str, Any]) -> str:
    """To the second digit of the parameter's width, with one power of ten for its whole row."""
    # A long tail can make the standard deviation far wider than the bulk.
    width = min(entry["sd"], entry["intervals"]["68"]["upper"] - entry["intervals"]["68"]["lower"])
    if not width > 1e-12 * abs(entry["median"]):
        return f"{number:.4g}"
    power = math.floor(math.log10(max(abs(entry["median"]), width)))
    power = 0 if -3 < power < 3 else power
    decimals = max(0, 1 - math.floor(math.log10(width)) + power)
    return f"{number / 10**power:.{decimals}f}" + (f"e{power}" if power else "")


def _interval(limit: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    lower, upper = _rounded(limit["lower"], entry), _rounded(limit["upper"], entry)
    forms = {"two-sided": f"{lower} to {upper}", "upper": f"< {upper}", "lower": f"> {lower}"}
    return forms.get(limit["kind"], "whole prior")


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
