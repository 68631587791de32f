"""A run's results as a LaTeX table that needs no package."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from faintline.core.errors import InputError, suggest
from faintline.plots.summary_tables import goodness, is_constant, notes_of, without_nuisances
from faintline.plots.tables import POOR_FIT, SYNTHETIC, rounded

_Entry = Mapping[str, Any]
_ESCAPES = {character: f"\\{character}" for character in "$%&#_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # or a row that began with one would be an option of the line break before it
    "*": "{*}",
}
_SYMBOLS = (
    "alpha|beta|gamma|delta|epsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|chi|psi|omega|"
    "Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Phi|Psi|Omega|ell|log|ln|odot|star|times|langle|rangle|perp|parallel|rm"
)
_SIMPLE = rf"(?:[A-Za-z0-9+\-*/=<>.,:()\[\]|@]|\\[,;! _%]|\\(?:{_SYMBOLS})(?![A-Za-z]))"
_ATOM = rf"(?>(?:\\(?:mathrm|mathit|mathcal|mathbf)(?![A-Za-z]) *)?{_SIMPLE})"
_ACCENT = r"(?:\\(?:bar|tilde|hat|dot)(?![A-Za-z]) *)?"
_MATHEMATICS = re.compile(rf"(?> |{_ACCENT}{_ATOM}(?:_{_ATOM}(?:\^{_ATOM})?|\^{_ATOM}(?:_{_ATOM})?|'+)?)*")
_MAX_LABEL = 400


def latex_table(summary: _Entry, names: Sequence[str] = ()) -> str:
    """From the content of summary.json: the parameters of these `names`, or all but the nuisances."""
    known = summary["parameters"]
    asked = names.replace(",", " ").split() if isinstance(names, str) else names
    for name in asked:
        if name not in known:
            raise InputError(f"the run has no parameter '{name}'; {suggest(name, known)}")
    shown = {name: known[name] for name in asked} or without_nuisances(summary)
    marks = [
        *[SYNTHETIC] * summary["synthetic"],
        *["NOT CONVERGED: do not trust these intervals."] * (not summary["converged"]),
        *[POOR_FIT] * summary["poor_fit"],
        *(f"Warning: {warning}." for warning in summary["warnings"]),
    ]
    caption = [
        *(rf"\textbf{{{escaped(mark)}}}" for mark in marks),
        r"Posterior medians with 68\% intervals, and 95\% intervals or limits.",
        *(re.sub(r"\\textasciicircum\{\}(\d)", r"$^\1$", escaped(note)) for note in notes_of(summary)),
        escaped(goodness(summary)).replace("chi-squared", r"$\chi^2$ is", 1),
    ]
    rows = []
    for derived in (False, True):
        group = [_row(name, entry) for name, entry in shown.items() if entry["derived"] == derived]
        rows += [*group, r"\hline"] if group else []
    lines = [
        r"\begin{table}",
        r"\centering",
        r"\renewcommand{\arraystretch}{1.3}",
        "\\caption{" + "\n  ".join(caption) + "}",
        r"\begin{tabular}{lccc}",
        r"\hline",
        r"Parameter & Median, 68\% & 95\% & Best fit \\",
        r"\hline",
        *rows,
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def escaped(text: str) -> str:
    """Users' text, to be printed as it stands."""
    return "".join(_ESCAPES.get(each, each if each.isprintable() else " ") for each in text)


def _label(name: str, label: str) -> str:
    """Plain mathematics stays so. Any other label is spelt out, so that none can run a command."""
    typed = label = label.removeprefix("$").removesuffix("$")
    if not label.strip() or len(label) > _MAX_LABEL:
        return escaped(name)
    # Plain LaTeX has no \text.
    reduced = label = re.sub(r"\\text(?=\{)", r"\\mathrm", label)
    while (group := re.search(r"\{([^{}]*)\}", reduced)) and _MATHEMATICS.fullmatch(group[1]):
        reduced = f"{reduced[: group.start()]}@{reduced[group.end() :]}"
        reduced = re.sub(r"(?<![_^])\\(?:frac@@|sqrt@)", "@", reduced)
    return f"${label}$" if _MATHEMATICS.fullmatch(reduced) else escaped(typed)


def _row(name: str, entry: _Entry) -> str:
    def digits(number: float) -> str:
        return rounded(number, entry).partition("e")[0]

    def scaled(text: str, brackets: str = "{}") -> str:
        return rf"${brackets.format(text)} \times 10^{{{int(power)}}}$" if power else f"${text}$"

    def interval(level: str) -> str:
        limit = entry["intervals"][level]
        low, high = digits(limit["lower"]), digits(limit["upper"])
        if limit["kind"] != "two-sided":
            sides = {"upper": scaled(f"< {high}"), "lower": scaled(f"> {low}")}
            return sides.get(limit["kind"], "unconstrained")
        if level == "95":
            return scaled(f"[{low}, {high}]")
        up, down = digits(limit["upper"] - median), digits(median - limit["lower"])
        spread = rf" \pm {up}" if up == down else f"^{{+{up}}}_{{-{down}}}"
        return scaled(digits(median) + spread, "({})")

    median = entry["median"]
    power = rounded(median, entry).partition("e")[2]
    if is_constant(entry):
        cells = [scaled(digits(median)), "fixed", scaled(digits(median))]
    else:
        cells = [interval("68"), interval("95"), scaled(digits(entry["best"]))]
    return " & ".join([_label(name, entry["label"]), *cells]) + r" \\"
