"""The summaries of a run and of a forecast, as tables and notes."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from rich.table import Table
from rich.text import Text

from faintline.plots.tables import POOR_FIT, SYNTHETIC, figures_table, interval, rounded

_Summary = Mapping[str, Any]
_ROUNDING = 1e-10
_BY_BOUNDS = 0.8  # the bounds matter once they narrow a parameter to this share of its error


def run_summary(summary: _Summary) -> Iterator[Table | Text]:
    """From the content of summary.json."""
    if summary["synthetic"]:
        yield Text(SYNTHETIC, "bold yellow")
    shown = without_nuisances(summary)
    table = figures_table(["parameter", "mean", "sd", "median", "best", "68%", "95%"])
    for name, entry in shown.items():
        numbers = [rounded(entry[key], entry) for key in ("mean", "sd", "median", "best")]
        if _has_long_tail(entry):
            numbers[:2] = "-", "-"
        limits = [interval(limit, entry) for limit in entry["intervals"].values()]
        if is_constant(entry):
            numbers[1], limits = "0", ["fixed"] * len(limits)
        table.add_row(Text(name), *numbers, *limits, style=_style(summary, name))
    yield table
    if any(map(_has_long_tail, shown.values())):
        yield Text("A dash marks a tail so long that the mean and sd say nothing; quote the median.")
    yield from map(Text, notes_of(summary))
    yield Text(goodness(summary))
    if summary["poor_fit"]:
        yield Text(POOR_FIT, "bold red")
    yield from _warnings(summary)
    yield Text(_convergence(summary), "" if summary["converged"] else "bold red")


def forecast_summary(summary: _Summary, *, biased: bool) -> Iterator[Table | Text]:
    """From the content of forecast.json. It is `biased` if its model is not the truth."""
    if summary["synthetic"]:
        yield Text("SYNTHETIC DATA: this forecast describes a model, not the sky.", "bold yellow")
    if "power" in summary:
        yield from power_summary(summary["power"])
    if not summary["parameters"]:
        yield from _warnings(summary)
        return
    shown = without_nuisances(summary)
    # What no free parameter moves still has an error from rounding.
    fixed = {
        name
        for name, entry in shown.items()
        if entry["derived"] and entry["error"] <= _ROUNDING * abs(entry["fiducial"])
    }
    biases = ["bias", "bias / error"] if biased else []
    table = figures_table(["parameter", "fiducial", "error", "within bounds", *biases])
    for name, entry in shown.items():
        # Bounds cannot widen a Gaussian, though the scatter of its draws can seem to.
        errors = entry["error"], min(entry["sd"], entry["error"])
        cells = [f"{entry['fiducial']:.4g}", *(["fixed"] * 2 if name in fixed else map(_number, errors))]
        if biased:
            cells += [_number(entry["bias"]), _number(entry["bias"] / (entry["error"] or math.nan))]
        table.add_row(Text(name), *cells, style=_style(summary, name))
    yield table
    yield from map(Text, notes_of(summary))
    declared = [(name, each) for name, each in summary["quantities"].items() if name not in fixed]
    if curved := [name for name, each in declared if each["headline"] and not each["amplitude"]]:
        yield Text(f"The posteriors of {', '.join(curved)} can be skewed, with longer tails than these.")
    if names := ", ".join(summary["degenerate"]):
        yield Text(f"Degenerate: {names}. Fix some of them, or give them Gaussian priors.", "bold red")
    bounded = [
        name
        for name, entry in shown.items()
        if not entry["derived"] and entry["sd"] < _BY_BOUNDS * entry["error"] < math.inf
    ]
    if bounded:
        yield Text(f"The priors' bounds narrow {', '.join(bounded)}.")
    if biased:
        yield Text(f"The wrong model adds {summary['misfit']:.3g} to the best chi-squared.")
    yield from _warnings(summary)


def power_summary(power: _Summary) -> Iterator[Table | Text]:
    """From what forecast.json has under "power"."""
    if needed := power["needed"]:
        first, *rest = needed_noise(needed)
        yield Text(f"No noise is given, so there are no errors: {first}.", "bold")
        yield from map(Text, rest)
        return
    spectra = power["spectra"]
    ratios: dict[tuple[float, float], dict[str, str]] = {}
    for name, each in spectra.items():
        for low, high, ratio in zip(each["k_min"], each["k_max"], each["signal_to_noise"], strict=True):
            ratios.setdefault((low, high), {})[name] = f"{ratio:.3g}" if ratio > 1e-3 else "< 0.001"
    table = figures_table(["k [1/Mpc]", *spectra])
    table.title = "Signal-to-noise"
    for (low, high), row in sorted(ratios.items()):
        table.add_row(f"{low:.3g} to {high:.3g}", *(row.get(name, "no modes") for name in spectra))
    table.add_row("all", *(f"{each['total']:.3g}" for each in spectra.values()), style="bold")
    table.add_row("at z", *(f"{each['z']:.3g}" for each in spectra.values()))
    yield table
    yield Text(f"The signal-to-noise is {power['signal_to_noise']:.3g} in all.", "bold")


def needed_noise(needed: _Summary) -> list[str]:
    """In words: the noise that a detection needs, and then sentences on what that asks of the detectors."""
    goal, best = f"a signal-to-noise of {needed['signal_to_noise']:g}", needed["without_noise"]
    if needed["noise_1GHz"] is None:
        if best > needed["signal_to_noise"]:
            return [f"the other spectrometers reach {goal} by themselves"]
        return [f"{goal} is out of reach, since with no noise at all it is {best:.3g}"]
    levels = needed["NEI_Jy_sr"].items()
    return [
        f"{goal} needs noise_1GHz below {needed['noise_1GHz']:.3g} Jy^2/sr",
        *(f"For {name}, that is an NEI of {level:.3g} Jy/sr s^0.5." for name, level in levels),
        f"With no noise at all, the signal-to-noise would be {best:.3g}.",
    ]


def without_nuisances(summary: _Summary) -> dict[str, Mapping[str, Any]]:
    return {name: entry for name, entry in summary["parameters"].items() if not entry.get("nuisance")}


def _style(summary: _Summary, name: str) -> str:
    return "bold" if summary["quantities"].get(name, {}).get("headline") else ""


def notes_of(summary: _Summary) -> list[str]:
    return list(dict.fromkeys(each["note"] for each in summary["quantities"].values() if each["note"]))


def _warnings(summary: _Summary) -> list[Text]:
    return [Text(f"Warning: {warning}", "bold yellow") for warning in summary["warnings"]]


def _number(value: float) -> str:
    return f"{value:.3g}" if math.isfinite(value) else "degenerate"


def _has_long_tail(entry: Mapping[str, Any]) -> bool:
    """Whether a few samples decide the mean and the standard deviation."""
    width = entry["intervals"]["95"]["upper"] - entry["intervals"]["95"]["lower"]
    return bool(entry["sd"] > width) and not is_constant(entry)


def is_constant(entry: Mapping[str, Any]) -> bool:
    """Whether it is a derived quantity that no free parameter moves, but for rounding."""
    return bool(entry["sd"] < _ROUNDING * abs(entry["median"]))


def goodness(summary: _Summary) -> str:
    text = f"chi-squared {summary['chi2']:.1f} for {summary['dof']} degrees of freedom"
    if summary["pte"] is not None:
        text += f", PTE {summary['pte']:.2g}"
    shares = [
        f"{name} {entry['chi2']:.1f} on {entry['rows']} row{'s' * (entry['rows'] != 1)}"
        for name, entry in summary["likelihoods"].items()
    ]
    if summary["chi2_prior"]:
        shares.append(f"Gaussian priors {summary['chi2_prior']:.1f}")
    return text + (f" ({'; '.join(shares)})." if len(shares) > 1 else ".")


def _convergence(summary: _Summary) -> str:
    sampler = summary["sampler"]
    ess, r_hat = (math.nan if summary[key] is None else summary[key] for key in ("ess_min", "r_hat_max"))
    figures = f"{ess:,.0f} effective samples, R-hat {r_hat:.3f}, {summary['n_calls']:,} likelihood calls."
    if summary["converged"]:
        return f"Converged: {figures}"
    text = f"Not converged after {sampler['steps']:,} steps: {figures}"
    if sampler["stuck_walkers"]:
        text += f" {sampler['stuck_walkers']} walkers never moved."
    if sampler["steps_needed"]:
        text += f" About {sampler['steps_needed']:,} steps are needed."
    return f"{text} Raise sampler.max_steps and run again to go on."
