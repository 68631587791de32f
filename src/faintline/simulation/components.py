"""The names of a mock sky's parts, and of their sums."""

from collections.abc import Iterable

from faintline.core.errors import InputError, suggest
from faintline.physics.lines import INTERLOPERS, MOCK_LINES, line_named
from faintline.records.catalogues import FLUX_COLUMNS, flux_columns

COMPONENTS = ("continuum", "CO_bright", "CO_faint", "CI_bright", "CI_faint", "CII")
"""The parts that add up to the sky."""

MODELLED_CII = "CII_model"
"""The part that "CII" stands for in a sky with a line model of it. Other skies lack it, so it is no name."""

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
    "CO_bright": (flux_columns("CO"), True),
    "CO_faint": (flux_columns("CO"), False),
    "CI_bright": (flux_columns("CI"), True),
    "CI_faint": (flux_columns("CI"), False),
    "CII_DL14": (["ICII_de_Looze"], None),
    "CII_L18": (["ICII_Lagache"], None),
    MODELLED_CII: (["ICII_model"], None),
} | {name: (line.columns, None) for name, line in INTERLOPERS.items()}

NAMES = tuple(
    name for name in dict.fromkeys((*COMPONENTS, "noise", *_SUMS, *LINE_PARTS)) if name != MODELLED_CII
)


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


def others_than(line: str) -> str:
    """The component that holds every line of a mock sky but this one, and no continuum."""
    line_named(line, MOCK_LINES)
    return " + ".join(name for name in MOCK_LINES if name != line)


def _emission(part: str) -> list[tuple[str, bool]]:
    """A part's lines, from bright and from faint galaxies. The [CII] relations are of one line."""
    if part.startswith("CII") or part not in LINE_PARTS:
        return [(part.partition("_")[0], True)]
    columns, bright = LINE_PARTS[part]
    kinds = (True, False) if bright is None else (bright,)
    return [(FLUX_COLUMNS[column].name, kind) for column in columns for kind in kinds]
