"""The step from pixel to pixel of a FITS image, which a header gives as CD, or as CDELT with PC or CROTA."""

import re
from collections.abc import Sequence

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.fits_files import Cards

STATE_A_CARD = "(cards, or --card)"

# PC1_2 is the standard's spelling; CASA has written PC01_02, and AIPS PC001002.
_MATRIX_CARD = re.compile(r"(CD|PC)(?:0?(\d)_0?|00(\d)00)(\d)")
_MAX_DRIFT = 0.01  # pixels or channels, from one end of another axis to the other


def read_steps(cards: Cards, axes: Sequence[int]) -> Array:
    """The change of each of these axes' coordinates (rows) for a pixel along each of them (columns).

    Other axes do not count, so the sky may have a CD matrix while the channels have a CDELT.
    """
    own = np.array(axes) - 1
    from_cd, from_cdelt = _matrix(cards, "CD", axes), _scaled_pc(cards, axes)
    name, steps = ("CD", from_cd) if from_cd.any() else ("PC", from_cdelt)
    sizes = np.linalg.norm(steps[:, own], axis=1)
    for row, axis in enumerate(axes):
        if not sizes[row]:
            key = f"CD{axis}_{axis}" if from_cd.any() else f"CDELT{axis}"
            raise InputError(
                f"the header's coordinates are invalid: axis {axis} needs CRVAL{axis} and {key}, "
                f"but {key} is missing or 0; state it {STATE_A_CARD}"
            )
        # Beside a CD matrix, a CDELT of 1 is only a default that some writer has spelled out.
        other = from_cdelt[row, own]
        same_way = len(axes) > 1 or other @ steps[row, own] > 0
        agrees = same_way and np.isclose(np.linalg.norm(other), sizes[row], rtol=1e-3, atol=0)
        if other.any() and not np.isclose(np.linalg.norm(other), 1) and not agrees:
            raise InputError(
                f"CD{axis}_{axis} and CDELT{axis} give different steps, {steps[row, axis - 1]:g} and "
                f"{other[row]:g}; state both alike {STATE_A_CARD}"
            )
        for column in set(range(cards["NAXIS"])) - set(own):
            if abs(steps[row, column]) * cards[f"NAXIS{column + 1}"] > _MAX_DRIFT * sizes[row]:
                raise InputError(
                    f"{name}{axis}_{column + 1} makes axis {axis} change along axis {column + 1}; "
                    "regrid the cube"
                )
    return steps[:, own]


def _matrix(cards: Cards, name: str, axes: Sequence[int]) -> Array:
    """The rows of CD or PC for these axes, without the columns of other axes of length one."""
    count = cards["NAXIS"]
    matrix = np.eye(count) if name == "PC" else np.zeros((count, count))
    for key in cards:
        if (found := _MATRIX_CARD.fullmatch(key)) and found[1] == name:
            row, column = int(found[2] or found[3]), int(found[4])
            if row in axes and (column in axes or (column <= count and cards.get(f"NAXIS{column}", 1) > 1)):
                matrix[row - 1, column - 1] = cards.number(key)
    return matrix[np.array(axes) - 1]


def _scaled_pc(cards: Cards, axes: Sequence[int]) -> Array:
    """The rows that CDELT gives, which are zero where the header has no step of this kind."""
    pc, own = _matrix(cards, "PC", axes), np.array(axes) - 1
    # Without CDELT, a row of PC that does more than turn the axes holds the step itself.
    defaults = ~np.isclose(np.linalg.norm(pc[:, own], axis=1), 1)
    cdelt = [cards.number(f"CDELT{axis}", float(one)) for axis, one in zip(axes, defaults, strict=True)]
    steps = np.array(cdelt)[:, None] * pc
    if len(axes) == 2 and np.array_equal(pc[:, own], np.eye(2)):
        # The angle belongs to the latitude's axis (Calabretta & Greisen 2002, section 6.1).
        swapped = bool(re.match("DEC-|.LAT|..LT", cards[f"CTYPE{axes[0]}"].upper()))
        angle = np.radians(cards.number(f"CROTA{axes[0] if swapped else axes[1]}", 0.0))
        cos, sin = np.cos(angle), -np.sin(angle) if swapped else np.sin(angle)
        steps = np.array([[cos, -sin], [sin, cos]]) @ steps
    return steps
