"""How a line in a narrow channel enters the amplitudes of a reconstructed SED.

Such a line correlates less with its own slice of galaxies than smooth emission would, and more with others.
"""

import numpy as np

from faintline.core.arrays import Array, Names

_SMOOTH_LN_Z = 0.1  # a step in ln(1 + z) over which the continuum stands for its neighbour's
_BRIGHT_LINE_DZ = 0.15  # [CII] is as bright as the continuum from this span of redshift
_NEGLIGIBLE = 0.02


class SedBins:
    """Each amplitude's map, its redshift, and one of its rows in Limber's approximation for b dI/dz = 1."""

    def __init__(self, maps: Names, z: Array, unit_rows: Array) -> None:
        self._maps = maps
        self._ln_z = np.log1p(z)
        self._unit_rows = unit_rows
        self._has_line = np.zeros(z.size, dtype=bool)

    def add_line(self, design: Array, line_rows: Array, correction: Array, row_maps: Names) -> list[Array]:
        """Add to `design` the `correction` to Limber's rows for bI = 1, whose own are `line_rows`.

        In each map, the line's amplitude is the excess of its bin over a clear one nearby. Failing that, only
        the multipoles can tell it from the continuum, and it needs a column of its own. Those are returned.
        """
        levels = line_rows / self._unit_rows
        columns = []
        for name in np.unique(self._maps).tolist():
            own = np.flatnonzero(self._maps == name)
            column = correction * (row_maps == name)
            home = own[levels[own].argmax()]
            level = levels[home]
            smooth = design[:, own].sum(axis=1)
            strength = np.abs(column[smooth != 0] / smooth[smooth != 0]).max(initial=0)
            is_held = level > strength / 2
            if not strength or (is_held and self._has_line[home]):
                continue
            gaps = np.where(levels[own] < 0.1 * level, np.abs(self._ln_z[own] - self._ln_z[home]), np.inf)
            if is_held and gaps.min() < _SMOOTH_LN_Z:
                clear = own[gaps.argmin()]
                design[:, [home, clear]] += np.outer(column, [1, -1]) / (level - levels[clear])
            elif strength > _NEGLIGIBLE * (level + 1 / _BRIGHT_LINE_DZ):
                columns.append(column)
            else:
                continue
            self._has_line[home] |= is_held
        return columns
