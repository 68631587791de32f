"""A mock field's Tables 3 and 4, printed beside those of Van Cuyck et al. 2023."""

from collections.abc import Mapping
from typing import Any

from faintline.cli.terminal import wide_console
from faintline.plots.tables import by_frequency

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
    screen, k, nu_GHz = wide_console(), analysis["k_averaged"], analysis["nu_GHz"]

    def cells(row: Any, form: str) -> list[str]:
        return [
            ("-" if cell["value"] is None else format(cell["value"], form))
            + ("" if cell["paper"] is None else f" ({cell['paper']:{form}})")
            for cell in row
        ]

    screen.print("In brackets: Van Cuyck et al. 2023, whose single field is another draw of the sky.")
    screen.print("Table 3: masked area")
    areas = ([radius, *cells(row, ".0%")] for radius, row in analysis["table3"].items())
    screen.print(by_frequency("Radius [sigma]", nu_GHz, areas))
    bins = (
        f"over the bins at k = {k[0]:.2f} to {k[-1]:.2f}" if len(k) > 1 else f"in the bin at k = {k[0]:.2f}"
    )
    screen.print(f"Table 4: power in Jy^2/sr, {bins}/arcmin")
    powers = by_frequency("", nu_GHz)
    for group, rows in analysis["table4"].items():
        powers.add_row(_GROUPS[group].format(analysis["radius_sigma"]), style="bold")
        for name, row in rows.items():
            form = ".1f" if group == "ratios" else ".1e"
            powers.add_row(f" {_NAMES.get(name, name.replace('_', ' '))}", *cells(row, form))
    screen.print(powers)
