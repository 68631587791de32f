"""Tables 3 and 4 of Van Cuyck et al. 2023 (A&A 676, A62): their values, and a mock field's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from rich.table import Table
from rich.text import Text

from faintline.plots.tables import by_frequency
from faintline.van_cuyck.powers import CLEANED, METHODS, ChannelPowers, FieldPowers

PAPER_GHZ = (305.0, 253.0, 237.0)
PAPER_RADIUS = 3.0

# Their single realisation at PAPER_GHZ. Powers are in Jy^2/sr, averaged over k = 0.12 to 0.24/arcmin.
MASKED_FRACTION = {
    1.5: (0.07, 0.11, 0.14),
    2.0: (0.11, 0.15, 0.22),
    2.5: (0.16, 0.22, 0.29),
    3.0: (0.22, 0.29, 0.38),
}
INTRINSIC = {
    "continuum": (110.0, 36.0, 24.0),
    "CO": (0.62, 0.41, 0.51),
    "CI": (0.29, 0.11, 0.17),
    "CII": (0.53, 0.060, 0.034),
}
RESIDUAL_CONTINUUM = {"PCA": (0.15, 0.028, 0.027), "arPLS": (1.1e-3, 1.5e-4, 1.9e-4)}
MASKED = {
    "interlopers": (8.7e-3, 1.1e-2, 1.7e-2),
    "CO_bright": (9.2e-5, 2.0e-5, 3.3e-5),
    "CO_faint": (6.6e-3, 7.7e-3, 1.2e-2),
    "CI_bright": (5.3e-6, 3.7e-6, 3.1e-6),
    "CI_faint": (1.9e-3, 2.4e-3, 3.6e-3),
    "CII": (0.53, 0.071, 0.030),
}
RATIOS = {"CII_over_residual": (62.0, 5.5, 2.0), "faint_unmasked_over_masked": (2.5, None, 1.9)}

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


def tables(analysis: FieldPowers) -> dict[str, Any]:
    """The tables as plain data. Each cell holds `value` and `paper`, either of which may be None.

    Table 4's masked rows are for the radius nearest Van Cuyck et al.'s, which is `radius_sigma`.
    """
    frequencies = analysis.frequencies_GHz
    radii = list(analysis.channels[0].masked)
    radius = min(radii, key=lambda value: abs(value - PAPER_RADIUS))

    def row(values: list[float | None], paper: tuple[float | None, ...] | None) -> list[dict[str, Any]]:
        quoted = dict(zip(PAPER_GHZ, paper or (), strict=False))
        return [
            {"value": value, "paper": quoted.get(nu)} for value, nu in zip(values, frequencies, strict=True)
        ]

    def unmasked(name: str) -> list[float | None]:
        return [analysis.amplitude(result.intrinsic[name]) for result in analysis.channels]

    def masked(name: str) -> list[float | None]:
        powers = [result.masked[radius].power for result in analysis.channels]
        return [analysis.amplitude(power[name]) if power else None for power in powers]

    def over(top: list[float | None], bottom: list[float | None]) -> list[float | None]:
        return [a / b if a is not None and b else None for a, b in zip(top, bottom, strict=True)]

    at_radius = MASKED | RATIOS if radius == PAPER_RADIUS else {}
    ratios = {
        "CII_over_residual": over(unmasked("CII"), masked("interlopers")),
        "faint_unmasked_over_masked": over(unmasked("faint"), masked("faint")),
    }
    k = analysis.k[analysis.averaged]
    return {
        "nu_GHz": frequencies,
        "k_averaged": k.tolist(),
        "radius_sigma": radius,
        "table3": {
            f"{each:g}": row(
                [_fraction(result, each) for result in analysis.channels], MASKED_FRACTION.get(each)
            )
            for each in radii
        },
        "table4": {
            "intrinsic": {name: row(unmasked(name), paper) for name, paper in INTRINSIC.items()},
            "residual_continuum": {name: row(unmasked(name), RESIDUAL_CONTINUUM[name]) for name in METHODS},
            "masked": {name: row(masked(name), at_radius.get(name)) for name in (*MASKED, CLEANED)},
            "ratios": {name: row(values, at_radius.get(name)) for name, values in ratios.items()},
        },
    }


def _fraction(result: ChannelPowers, radius: float) -> float:
    return 1 - float(result.masked[radius].mask.mean())


def shown_tables(numbers: Mapping[str, Any]) -> Iterator[Table | Text]:
    """What `tables` returns, as the command prints it and Jupyter shows it."""
    yield Text("In brackets: Van Cuyck et al. 2023, whose single field is another draw of the sky.")
    yield Text("Table 3: masked area")
    areas = ([radius, *_cells(row, ".0%")] for radius, row in numbers["table3"].items())
    yield by_frequency("Radius [sigma]", numbers["nu_GHz"], areas)
    k = numbers["k_averaged"]
    if len(k) > 1:
        yield Text(f"Table 4: power in Jy^2/sr, over the bins at k = {k[0]:.2f} to {k[-1]:.2f}/arcmin")
    else:
        yield Text(f"Table 4: power in Jy^2/sr, in the bin at k = {k[0]:.2f}/arcmin")
    powers = by_frequency("", numbers["nu_GHz"])
    for group, rows in numbers["table4"].items():
        powers.add_row(Text(_GROUPS[group].format(numbers["radius_sigma"])), style="bold")
        form = ".1f" if group == "ratios" else ".1e"
        for name, row in rows.items():
            powers.add_row(Text(f" {_NAMES.get(name, name.replace('_', ' '))}"), *_cells(row, form))
    yield powers


def _cells(row: Sequence[Mapping[str, float | None]], form: str) -> list[str]:
    cells = []
    for cell in row:
        ours = "-" if cell["value"] is None else format(cell["value"], form)
        cells.append(ours if cell["paper"] is None else f"{ours} ({cell['paper']:{form}})")
    return cells
