"""A chain's marginal densities, from GetDist, as the curves and regions of a triangle plot."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
from contourpy import contour_generator
from getdist import MCSamples
from matplotlib.path import Path

from faintline.core.arrays import Array
from faintline.plots.tails import Stretch

# GetDist follows a ridge with a grid of up to 960 cells a side. Sheared upright, it needs no finer one.
_RIDGE, _LINE = 0.85, 1 - 1e-6
_COMPACT = 12  # standard deviations from the least sample to the greatest, for which the coarser grid will do


class Densities:
    """Those of `names` in a `run` whose `stretched` columns have been evened.

    `curves` holds each one's values and density. `regions` holds, by row and column, the ring between the
    95% and 68% contours and then the centre. Both are in the parameters' own units, and `ranges` is not.
    """

    def __init__(self, run: MCSamples, names: Sequence[str], stretched: Mapping[str, Stretch]) -> None:
        self.names, self._run, self._stretched = names, run, stretched
        singles = [run.get1DDensityGridData(name) for name in names]
        self.ranges = [density.bounds() for density in singles]
        self.curves = [(self._own(name, each.x), each.P) for name, each in zip(names, singles, strict=True)]
        self.regions = {
            (row, column): self._regions(names[column], names[row])
            for column, row in combinations(range(len(names)), 2)
        }

    def outline(self, index: int) -> Array:
        """One parameter's values along all of its contours."""
        parts = [
            np.asarray(path.vertices)[:, int(row == index)]
            for (row, column), paths in self.regions.items()
            if index in (row, column)
            for path in paths
        ]
        return np.concatenate([np.empty(0), *parts])

    def _own(self, name: str, position: Array) -> Array:
        return self._stretched[name].inverse(position) if name in self._stretched else position

    def _regions(self, x: str, y: str) -> list[Path]:
        run, shear = self._upright(x, y)
        is_compact = all(np.ptp(run[n]) < _COMPACT * run.std(n) and n not in self._stretched for n in (x, y))
        density = run.get2DDensityGridData(x, y, num_plot_contours=2, fine_bins_2D=128 if is_compact else 256)
        contours: Any = contour_generator(density.x, density.y, density.P, fill_type="ChunkCombinedCode")
        inner, outer = density.contours
        paths = []
        for low, high in ((outer, inner), (inner, np.inf)):
            (points,), (codes,) = contours.filled(low, high)
            across, up = (np.empty((0, 2)) if points is None else points @ shear).T
            paths.append(Path(np.column_stack([self._own(x, across), self._own(y, up)]), codes))
        return paths

    def _upright(self, x: str, y: str) -> tuple[MCSamples, Array]:
        """Samples of a pair without a narrow ridge, and the matrix that takes their points back."""
        run, pair, shear = self._run, (x, y), np.eye(2)
        covariance = run.cov(pair)
        correlation = abs(covariance[0, 1]) / np.sqrt(np.diag(covariance)).prod()
        entries = [run.paramNames.parWithName(name) for name in pair]
        unbounded = [side for side, entry in enumerate(entries) if not (entry.has_limits or entry.periodic)]
        if not (_RIDGE < correlation < _LINE and unbounded) or self._stretched.keys() & pair:
            return run, shear
        moved, kept = unbounded[-1], 1 - unbounded[-1]
        shear[kept, moved] = covariance[0, 1] / covariance[kept, kept]
        columns = np.column_stack([run[x], run[y]]) @ np.linalg.inv(shear)
        ranges = {pair[kept]: (run.ranges.getLower(pair[kept]), run.ranges.getUpper(pair[kept]))}
        options = {"weights": run.weights, "ranges": ranges, "sampler": run.sampler, "ignore_rows": 0}
        return MCSamples(samples=columns, names=pair, **options), shear
