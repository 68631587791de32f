"""The `runs` of a comparison as tables and notes."""

import math
from collections.abc import Iterable, Iterator, Mapping
from decimal import MAX_EMAX, Context, Decimal
from typing import Any

from rich.table import Table
from rich.text import Text

from faintline.plots.tables import SYNTHETIC, figures_table, interval, rounded

_Runs = Mapping[str, Mapping[str, Any]]
_FAILED = 0.01  # the chance that a good model fails any one of its checks


def describe(runs: _Runs) -> Iterator[Table | Text]:
    if any(run["synthetic"] for run in runs.values()):
        yield Text(SYNTHETIC, "bold yellow")
    yield _fits(runs)
    yield from map(Text, _units(runs))
    weighed = {title: run for title, run in runs.items() if run["ln_z"]}
    if tested := {title: run for title, run in runs.items() if run["null"]}:
        yield _detections(tested)
    elif weighed:
        yield Text(
            "No free parameter is known to switch a line off at 0, so none is tested; --null names one."
        )
    if len(weighed) > 1:
        yield from _rivals(weighed)
    if positive := list(dict.fromkeys(name for run in runs.values() for name in run["positive"])):
        yield Text(
            f"ln Z and ln B use the positive half of the prior of {', '.join(positive)}. "
            "A prior ten times as wide lowers ln Z by up to 2.3."
        )
    yield from (Text(warning, "bold red") for warning in _warnings(runs))


def _fits(runs: _Runs) -> Table:
    names = list(dict.fromkeys(name for run in runs.values() for name in run["lines"]))
    rows = [
        [
            title,
            *(_estimate(run["lines"].get(name)) for name in names),
            f"{run['chi2']:.1f} / {run['dof']}",
            _chance(run["pte"]),
            _chance(run["predictive"]["p"]),
            _worst_check(run["predictive"]["checks"]),
        ]
        for title, run in runs.items()
    ]
    return figures_table(["run", *names, "chi2 / dof", "PTE", "predictive p", "worst part"], rows)


def _units(runs: _Runs) -> Iterable[str]:
    """The notes of the quantities in the table, unless the runs have them at different redshifts."""
    declared: dict[str, list[Mapping[str, Any]]] = {}
    for run in runs.values():
        for name in run["lines"]:
            declared.setdefault(name, []).append(run["quantities"][name])
    notes = []
    for name, versions in declared.items():
        redshifts = [f"{each['z']:g}" for each in versions if each["z"] is not None]
        if len(set(redshifts)) > 1:
            place = f"at z = {', '.join(redshifts)} in turn"
            notes.append(f"{name} is in {versions[0]['unit']}, {place}, so they do not compare.")
        elif versions[0]["note"]:
            notes.append(versions[0]["note"])
    return dict.fromkeys(notes)


def _detections(runs: _Runs) -> Table:
    rows = []
    for title, run in runs.items():
        test = run["null"]
        entry = test["posterior"]
        lower, upper = test["profile"]["intervals"]["95"]
        rows.append(
            [
                title,
                f"{test['parameter']} = {test['value']:g}",
                f"{rounded(test['best'], entry)} +- {rounded(test['error'], entry)}"
                if test["error"]
                else "-",
                f"{test['errors_away']:.1f}" if test["error"] else "-",
                _limits(lower, upper, entry),
                f"{test['delta_chi2']:.1f}",
                f"{test['significance']:.1f}",
                _with_error(test["ln_bayes"]),
                _odds(test["ln_bayes"]["value"]),
            ]
        )
    headings = [
        "run",
        "against",
        "best fit",
        "errors away",
        "profile, 95%",
        "delta chi2",
        "its root",
        "ln B",
    ]
    return figures_table([*headings, "odds"], rows)


def _rivals(runs: _Runs) -> Iterator[Table | Text]:
    """Runs of the same data are listed together, under the first of them."""
    rows = []
    firsts = [title for title, run in runs.items() if not run["against"]]
    for group, first in enumerate(firsts, start=1):
        data = f"set {group}, {runs[first]['rows']} rows"
        rows.append([first, data, _with_error(runs[first]["ln_z"]), "", "", "", ""])
        for title, run in runs.items():
            if (against := run["against"]) and against["run"] == first:
                odds = _with_error(against["ln_bayes"]), _odds(against["ln_bayes"]["value"])
                rows.append(
                    [title, data, _with_error(run["ln_z"]), first, f"{against['delta_chi2']:.1f}", *odds]
                )
    yield figures_table(["run", "data", "ln Z", "against", "delta chi2", "ln B", "odds"], rows)
    if len(firsts) > 1:
        yield Text(
            "Runs of different data or errors have no Bayes factor, and their ln Z do not compare.", "bold"
        )


def _warnings(runs: _Runs) -> Iterator[str]:
    def naming(chosen: Iterable[str], message: str) -> Iterator[str]:
        if titles := "; ".join(chosen):
            yield f"{message}: {titles}."

    def evidence_error(run: Mapping[str, Any]) -> float:
        return max(part["ln_z"]["error"] for part in (run, run["null"]) if part)

    def fails(checks: list[Mapping[str, Any]]) -> bool:
        return any(check["p"] < _FAILED / len(checks) for check in checks)

    poor = (title for title, run in runs.items() if run["poor_fit"] or fails(run["predictive"]["checks"]))
    yield from naming(poor, "The model does not describe these data, so do not trust its line")
    yield from naming((title for title, run in runs.items() if not run["converged"]), "Not converged")
    rough = (title for title, run in runs.items() if run["ln_z"] and evidence_error(run) > 0.1)
    yield from naming(rough, "A few draws decide ln Z, so its error may be larger than it says")
    unweighed = (title for title, run in runs.items() if not run["ln_z"])
    yield from naming(unweighed, "This release cannot weigh or check the model of")
    yield from (f"{title}: {warning}" for title, run in runs.items() for warning in run["warnings"])


def _worst_check(checks: list[Mapping[str, Any]]) -> str:
    divided = {check["likelihood"] for check in checks if check["part"]}
    if not (parts := [check for check in checks if check["part"] or check["likelihood"] not in divided]):
        return "-"
    worst = min(parts, key=lambda check: check["p"])
    return f"{worst['part'] or worst['likelihood']}: {_chance(worst['p'])}"


def _estimate(entry: Mapping[str, Any] | None) -> str:
    if entry is None:
        return "-"
    if (limit := entry["intervals"]["68"])["kind"] != "two-sided":
        return f"{interval(entry['intervals']['95'], entry)} (95%)"
    # A long tail makes the standard deviation a poor guide to the bulk.
    if entry["sd"] > 0.6 * (limit["upper"] - limit["lower"]):
        return f"{interval(limit, entry)} (68%)"
    return f"{rounded(entry['mean'], entry)} +- {rounded(entry['sd'], entry)}"


def _limits(lower: float | None, upper: float | None, entry: Mapping[str, Any]) -> str:
    if lower is None:
        return "none" if upper is None else f"< {rounded(upper, entry)}"
    return (
        f"> {rounded(lower, entry)}"
        if upper is None
        else f"{rounded(lower, entry)} to {rounded(upper, entry)}"
    )


def _with_error(estimate: Mapping[str, float]) -> str:
    return f"{estimate['value']:.2f} +- {math.ceil(100 * estimate['error']) / 100:.2f}"


def _chance(p: float | None) -> str:
    return "-" if p is None else f"{p:.2g}"


def _odds(ln_bayes: float) -> str:
    ratio = Decimal(abs(ln_bayes)).exp(Context(prec=2, Emax=MAX_EMAX))  # a float would overflow
    size = f"{float(ratio):g}" if ratio < 10_000 else f"{ratio:.0e}".replace("+", "")
    return f"{size} to 1" if ln_bayes >= 0 else f"1 to {size}"
