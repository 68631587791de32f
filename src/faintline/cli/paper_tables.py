"""A mock field's Tables 3 and 4, printed beside those of Van Cuyck et al. 2023."""

from collections.abc import Mapping
from typing import Any

from rich import box
from rich.table import Table

from faintline.cli.terminal import console

_GROUPS = {
    "intrinsic": "No mask",
    "residual_continuum": "Residual continuum",
    "masked": "Masked to {:g} sigma",
    "ratios": "Ratios",
}
_NAMES = {
    "CI": "[CI]",
    "CII": "[CII]",
    "interlopers": "CO + [CI]",
    "CI_bright": "[CI] bright",
    "CI_faint": "[CI] faint",
    "cleaned": "whole cube",
    "CII_over_residual": "[CII]/residual",
    "faint_unmasked_over_masked": "fall in faint",
}


def show(analysis: Mapping[str, Any]) -> None:
    """Print the `analysis` entry of a summary."""
    screen, k = console(), analysis["k_averaged"]

    def table(first: str) -> Table:
        made = Table(first, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for nu in analysis["nu_GHz"]:
            made.add_column(f"{nu:g} GHz", justify="right", overflow="fold")
        return made

    def cells(row: Any, form: str) -> list[str]:
        return [
            ("-" if cell["value"] is None else format(cell["value"], form))
            + ("" if cell["paper"] is None else f" ({cell['paper']:{form}})")
            for cell in row
        ]

    screen.print("In brackets: Van Cuyck et al. 2023, whose single field is another draw of the sky.")
    screen.print("Table 3: masked area")
    areas = table("Radius [sigma]")
    for radius, row in analysis["table3"].items():
        areas.add_row(radius, *cells(row, ".0%"))
    screen.print(areas)
    screen.print(f"Table 4: power in Jy^2/sr, over the bins at k = {k[0]:.2f} to {k[-1]:.2f}/arcmin")
    powers = table("")
    for group, rows in analysis["table4"].items():
        powers.add_row(_GROUPS[group].format(analysis["radius_sigma"]), style="bold")
        for name, row in rows.items():
            form = ".1f" if group == "ratios" else ".1e"
            powers.add_row(f" {_NAMES.get(name, name.replace('_', ' '))}", *cells(row, form))
    screen.print(powers)
