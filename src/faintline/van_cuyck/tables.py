"""Tables 3 and 4 of Van Cuyck et al. 2023 (A&A 676, A62): the paper's values, and a mock field's."""

from typing import Any

from faintline.van_cuyck.separation import CLEANED, METHODS, ChannelAnalysis, FieldAnalysis

PAPER_GHZ = (305.0, 253.0, 237.0)
PAPER_RADIUS = 3.0

# The paper's single realisation at PAPER_GHZ. Powers are in Jy^2/sr, averaged over k = 0.12 to 0.24/arcmin.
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


def tables(analysis: FieldAnalysis) -> dict[str, Any]:
    """The tables as plain data. Each cell holds `value` and `paper`, either of which may be None.

    Table 4's masked rows are for the radius nearest the paper's, which is `radius_sigma`.
    """
    frequencies = [float(analysis.geometry.frequencies[result.channel]) for result in analysis.channels]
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


def _fraction(result: ChannelAnalysis, radius: float) -> float:
    return 1 - float(result.masked[radius].mask.mean())
