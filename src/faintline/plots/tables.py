"""Tables of figures, and numbers rounded to their errors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

SYNTHETIC = "SYNTHETIC DATA: these results describe a model, not the sky."
POOR_FIT = "The fit is poor: the model does not describe these data, so do not trust its intervals."


def figures_table(headings: Sequence[str], rows: Iterable[Sequence[str]] = ()) -> Table:
    """Names in the first column, and figures set right in the others."""
    table = Table(headings[0], box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings[1:]:
        table.add_column(heading, justify="right", overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    return table


def by_frequency(title: str, nu_GHz: Iterable[float], rows: Iterable[Sequence[str]] = ()) -> Table:
    """A table with a column for each channel."""
    return figures_table([title, *(f"{nu:g} GHz" for nu in nu_GHz)], rows)


def rounded(number: float, entry: Mapping[str, Any]) -> str:
    """To the second digit of the parameter's width, with one power of ten for its whole row."""
    # A long tail can make the standard deviation far wider than the bulk.
    sides = (abs(entry["intervals"]["68"][end] - entry["median"]) for end in ("lower", "upper"))
    width = min(entry["sd"], *(2 * side for side in sides))
    if not width > 1e-12 * abs(entry["median"]):
        return f"{number:.4g}"
    power = math.floor(math.log10(max(abs(entry["median"]), width)))
    power = 0 if -3 < power < 3 else power
    decimals = max(0, 1 - math.floor(math.log10(width)) + power)
    return f"{number / 10**power:.{decimals}f}" + (f"e{power}" if power else "")


def interval(limit: Mapping[str, Any], entry: Mapping[str, Any]) -> str:
    """A credible interval or limit of the parameter whose `entry` in a summary this is."""
    lower, upper = rounded(limit["lower"], entry), rounded(limit["upper"], entry)
    forms = {"two-sided": f"{lower} to {upper}", "upper": f"< {upper}", "lower": f"> {lower}"}
    return forms.get(limit["kind"], "whole prior")
