"""The names of a mock sky's parts, and of their sums."""

from collections.abc import Iterable

from faintline.core.errors import InputError, suggest
from faintline.records.catalogues import CI_COLUMNS_GHZ, CO_COLUMNS_GHZ, INTERLOPERS_GHZ

COMPONENTS = ("continuum", "CO_bright", "CO_faint", "CI_bright", "CI_faint", "CII")
"""The parts that add up to the sky."""

_SUMS = {
    "CO": ("CO_bright", "CO_faint"),
    "CI": ("CI_bright", "CI_faint"),
    "bright": ("CO_bright", "CI_bright"),
    "faint": ("CO_faint", "CI_faint"),
    "interlopers": COMPONENTS[1:-1],
    "lines": COMPONENTS[1:],
    "sky": COMPONENTS,
    "total": (*COMPONENTS, "noise"),
}
# The flux columns in each part, and whether it has the bright galaxies, the faint ones or all.
LINE_PARTS: dict[str, tuple[Iterable[str], bool | None]] = {
    "CO_bright": (CO_COLUMNS_GHZ, True),
    "CO_faint": (CO_COLUMNS_GHZ, False),
    "CI_bright": (CI_COLUMNS_GHZ, True),
    "CI_faint": (CI_COLUMNS_GHZ, False),
    "CII_DL14": (["ICII_de_Looze"], None),
    "CII_L18": (["ICII_Lagache"], None),
} | {column[1:]: ([column], None) for column in INTERLOPERS_GHZ}

NAMES = tuple(dict.fromkeys((*COMPONENTS, "noise", *_SUMS, *LINE_PARTS)))


def parts_of(component: str) -> list[str]:
    """What a name, or a sum of names such as "CII + faint", is made of."""
    parts: list[str] = []
    for name in map(str.strip, component.split("+")):
        if name not in NAMES:
            raise InputError(f"there is no component '{name}'; {suggest(name, NAMES)}")
        parts += _SUMS.get(name, [name])
    emission = [piece for part in parts for piece in _emission(part)]
    if len(set(emission)) < len(emission):
        raise InputError(f"'{component}' holds {max(emission, key=emission.count)[0]} twice")
    return parts


def _emission(part: str) -> list[tuple[str, bool]]:
    """A part's lines, from bright and from faint galaxies. The two [CII] relations are of one line."""
    if part.startswith("CII") or part not in LINE_PARTS:
        return [(part.partition("_")[0], True)]
    columns, bright = LINE_PARTS[part]
    return [(column[1:], kind) for column in columns for kind in (True, False) if bright in (kind, None)]
