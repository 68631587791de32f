"""The one table of lines. Fits, surveys, catalogues, masks and mock skies all read it by a line's name."""

from dataclasses import dataclass

from faintline.core.errors import InputError, suggest


@dataclass(frozen=True)
class SpectralLine:
    """One transition of a `species`, at the measured rest frequency `nu_GHz`.

    `columns` hold its flux in SIDES's catalogues and in the mock skies, one for each relation that they have.
    """

    name: str
    species: str
    nu_GHz: float
    columns: tuple[str, ...] = ()


# CO from J = 1-0 to 30-29, as the CDMS and LAMDA catalogues list it. The molecule stretches as it spins,
# so the rungs fall short of multiples of the first: by 120 km/s at J = 8.
CO_GHZ = (
    *(115.2712018, 230.5380000, 345.7959899, 461.0407682, 576.2679305, 691.4730763),
    *(806.6518060, 921.7997000, 1036.9123930, 1151.9854520, 1267.0144860, 1381.9951050),
    *(1496.9229090, 1611.7935180, 1726.6025057, 1841.3455060, 1956.0181390, 2070.6159930),
    *(2185.1346800, 2299.5698420, 2413.9171130, 2528.1720600, 2642.3303459, 2756.3875840),
    *(2870.3394070, 2984.1814550, 3097.9093610, 3211.5187506, 3325.0052827, 3438.3646110),
)
CO_10_GHZ = CO_GHZ[0]
_MOCK_RUNGS = 8


def _rung(j: int) -> SpectralLine:
    """CO(J - J-1), which is named as CO32 is for J = 3."""
    name = f"CO{j}{j - 1}"
    return SpectralLine(name, "CO", CO_GHZ[j - 1], (f"I{name}",) if j <= _MOCK_RUNGS else ())


# But for CO's, frequencies are rounded to 0.01 GHz, which is within 3 km/s. Fits list lines in this order.
LINES = {
    line.name: line
    for line in (
        SpectralLine("CII", "CII", 1900.54, ("ICII_de_Looze", "ICII_Lagache", "ICII_model")),
        *(_rung(j) for j in range(1, len(CO_GHZ) + 1)),
        SpectralLine("CI10", "CI", 492.16, ("ICI10",)),
        SpectralLine("CI21", "CI", 809.34, ("ICI21",)),
        SpectralLine("NII205", "NII", 1461.13),
        SpectralLine("NII122", "NII", 2459.38),
        SpectralLine("OI145", "OI", 2060.07),
        SpectralLine("OI63", "OI", 4744.78),
        SpectralLine("OIII88", "OIII", 3393.01),
        SpectralLine("OIII52", "OIII", 5785.88),
    )
}
LINES_GHZ = {name: line.nu_GHz for name, line in LINES.items()}
CO_RUNGS = tuple(name for name, line in LINES.items() if line.species == "CO")

MOCK_LINES = {name: line for name, line in LINES.items() if line.columns}
"""The lines that mock skies hold, and so can be injected."""

INTERLOPERS = {name: line for name, line in MOCK_LINES.items() if name != "CII"}
"""The lines that masks cover by default, unless one is the signal."""


def line_named(name: str, among: dict[str, SpectralLine] = LINES) -> SpectralLine:
    """The line that a user names, from the whole table or from a view of it such as `MOCK_LINES`."""
    if name not in among:
        raise InputError(f"unknown line '{name}'; {suggest(name, among)}")
    return among[name]


# Flux ratios I_J / I_1 for J = 1 to 8 (Daddi et al. 2015, as SIDES uses them).
CO_DIFFUSE = (1.0, 2.25, 2.3, 2.05, 1.4, 1.1, 0.75, 0.45)
CO_CLUMP = (1.0, 2.875, 5.25, 10.875, 16.125, 9.375, 5.25, 2.625)

CO_LADDER = tuple(
    j * (0.75 * diffuse + 0.25 * clump)
    for j, (diffuse, clump) in enumerate(zip(CO_DIFFUSE, CO_CLUMP, strict=True), start=1)
)
"""Luminosity ratios L_J / L_1 of a galaxy with a quarter of its CO(1-0) in clumps."""
