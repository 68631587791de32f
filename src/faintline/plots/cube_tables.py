"""The tables of a cube's measurement and of a calibration, from their summaries."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from faintline.plots.tables import by_frequency
from faintline.plots.tables_3d import tables_3d

_ROWS = {
    "redshift": "{redshift:.2f}",
    "masked area": "{masked_area:.0%}",
    "true line, median [Jy^2/sr]": "{true_line_Jy2_sr:.2g}",
    "residual, median [Jy^2/sr]": "{residual_Jy2_sr:.2g}",
    "true line, median [(Jy/sr)^2 Mpc^3]": "{true_line_Jy2_sr2_Mpc3:.2g}",
    "residual, median [(Jy/sr)^2 Mpc^3]": "{residual_Jy2_sr2_Mpc3:.2g}",
    "transfer": "{transfer:.2f}",
    "the mask's bias": "{mask_bias:+.0%} +- {mask_bias_error:.0%}",
    "the line's scatter between fields": "{scatter_line:.0%}",
    "  over 5 GHz (of the middle 68%)": "{scatter_line_5GHz:.0%} ({central_scatter_line_5GHz:.0%})",
    "  of faint interlopers over 5 GHz": "{scatter_faint_5GHz:.0%} ({central_scatter_faint_5GHz:.0%})",
    "unmasked faint lines over the line": "{contamination_percent[at_mean]:.0f}%",
}


def measurement_tables(summary: Mapping[str, Any]) -> Iterator[Table | Text]:
    """What was done to the cube, each channel's mean power, and the 3D spectra."""
    mark = "SYNTHETIC DATA: " if summary["synthetic"] else ""
    what = f"3D spectra of {summary['line']}"
    if "channels" in summary:
        what = f"{len(summary['channels'])} channels of {len(summary['k_edges']) - 1} bins"
    yield Text(f"{mark}{what}, over {summary['area_deg2']:.3g} deg^2")
    yield from _corrections(summary)
    if "channels" in summary:
        yield from _angular_tables(summary)
    if boxed := summary.get("power_3d"):
        if "channels" in summary:
            yield Text("\n3D spectra")
        yield from _corrections(boxed)
        yield from tables_3d(boxed, summary["power_of"])


def _corrections(summary: Mapping[str, Any]) -> Iterator[Text]:
    for name, what in summary["corrections"].items():
        yield Text(f"  {name.replace('_', ' ')}: {what}")


def _angular_tables(summary: Mapping[str, Any]) -> Iterator[Table | Text]:
    if stack := summary["stack_Jy_sr"]:
        yield Text(f"  the faintest masked lines stack to {stack['value']:.3g} +- {stack['error']:.2g} Jy/sr")
    low, high = summary["k_averaged"]
    table = Table(box=box.SIMPLE_HEAD, caption=f"Means over k = {low:.3g} to {high:.3g}/arcmin")
    for title in ("GHz", f"z if {summary['line']}", "Masked", "Transfer", "Total power [Jy^2/sr]"):
        table.add_column(title, justify="right")
    for row in summary["channels"]:
        table.add_row(
            f"{row['nu_GHz']:g}",
            f"{row['redshift']:.2f}",
            f"{row['masked_fraction']:.0%}",
            f"{row['transfer']:.2f}",
            f"{row['power_Jy2_sr']:.3g} +- {row['sigma_Jy2_sr']:.2g}",
        )
    yield table
    yield Text(f"This is the power of {summary['power_of']}. Interlopers can be nearly all of it.")
    yield Text(
        "The errors are Gaussian, and rare bright sources vary more. For the line's own power, "
        "with full errors, fit these spectra with a prior from `faintline calibrate`."
    )


def calibration_tables(summary: Mapping[str, Any]) -> Iterator[Table | Text]:
    """Each variant's statistics by channel, and how often any validation's intervals held the truth."""
    what = f"3D spectra of {summary['line']}" if summary.get("power_3d") else summary["line"]
    yield Text(
        f"SYNTHETIC DATA: {what} in {summary['n_fields']} fields of {summary['area_deg2']:.3g} deg^2",
        "bold yellow",
    )
    if not summary["scaled_by_stack"]:
        yield Text(
            "The residuals cannot be scaled by the data's stack, so they rest on the mock skies alone."
        )
    for name, variant in summary["variants"].items():
        channels = variant["channels"]
        nu_GHz = [channel["nu_GHz"] for channel in channels]
        held = {label: text for label, text in _ROWS.items() if re.split(r"\W", text)[1] in channels[0]}
        rows = ([label, *map(pattern.format_map, channels)] for label, pattern in held.items())
        yield by_frequency(name, nu_GHz, rows)
    if validation := summary.get("validation"):
        yield Text(
            f"Of {validation['n_fields']} other fields, the 68% / 95% intervals hold the true power in:"
        )
        rows = ([label, *map(_coverage, trials)] for label, trials in validation["fits"].items())
        yield by_frequency("fit", nu_GHz, rows)
        yield Text(
            "In brackets: by how many errors the fits are typically high. "
            "* is over 3 binomial sigma from what it should be."
        )


def _coverage(trial: Mapping[str, Any]) -> str:
    mark = " " if trial["within_3_sigma"] else "*"
    return f"{trial['covered_68']} / {trial['covered_95']}{mark} ({trial['offset_in_errors']:+.1f})"
