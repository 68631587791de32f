"""Numerical grids. Sharp functions of redshift are integrated once, finely; smooth ones need few nodes."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import block_diag

from faintline.core.arrays import Array, Values
from faintline.core.quadrature import gauss_legendre, gauss_nodes, lagrange_basis
from faintline.physics.haloes import LOG10_MASS_RANGE, subhalo_function


class Grids:
    """How finely each integral is taken, and the range of each parameter that it must serve.

    `used` gathers the grids that have been asked for. Refining any other would change nothing.
    """

    def __init__(
        self,
        ranges: Mapping[str, tuple[float, float]],
        redshift: float,
        frequency: float,
        mass: float,
        multipole: float,
    ) -> None:
        self.ranges = ranges
        self.used: set[str] = set()
        self._levels = {"redshift": redshift, "frequency": frequency, "mass": mass, "multipole": multipole}
        self._labels: dict[Hashable, object] = {}

    @property
    def redshift(self) -> float:
        """Nodes per e-fold of 1 + z."""
        return self._level("redshift")

    @property
    def frequency(self) -> float:
        """Nodes in a band."""
        return self._level("frequency")

    @property
    def mass(self) -> float:
        """Nodes per dex."""
        return self._level("mass")

    @property
    def multipole(self) -> float:
        """Nodes across all of a data set's multipoles."""
        return self._level("multipole")

    def _level(self, axis: str) -> float:
        self.used.add(axis)
        return self._levels[axis]

    def fixed(self, names: Iterable[str]) -> Values | None:
        """The values of all the fixed parameters, unless one of `names` is free."""
        if any(self.ranges[name][0] != self.ranges[name][1] for name in names if name in self.ranges):
            return None
        return {name: np.array([low]) for name, (low, high) in self.ranges.items() if low == high}

    def label(self, *work: Hashable) -> object:
        """One object for all equal descriptions of some `work`. Unlike them, it is quick to look up."""
        return self._labels.setdefault(work, object())


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function of redshift that no parameter changes. It is smooth between `knots` and zero beyond them.

    `jumps` are the redshifts at which the model that it multiplies is discontinuous.
    """

    function: Callable[[Array], Array]
    knots: Array
    jumps: tuple[float, ...] = ()


@dataclass(frozen=True, eq=False)
class Overlap:
    """The product of some kernels, sampled finely: `weight` includes dz.

    Interpolation is in ln(z + `offset`), and never across one of the `jumps`.
    """

    z: Array
    weight: Array
    offset: float
    jumps: tuple[float, ...] = ()

    @property
    def edges(self) -> Array:
        """Of the fine steps, each of which holds two of `z`."""
        middle, half = (self.z[1::2] + self.z[::2]) / 2, (self.z[1::2] - self.z[::2]) * math.sqrt(0.75)
        return np.append(middle - half, middle[-1] + half[-1]).clip(0)

    def nodes(self, grids: Grids) -> tuple[Array, Array]:
        """A few redshifts, and the (node, z) matrix whose rows sum to their quadrature weights."""
        if self.jumps:
            piece = np.searchsorted(self.jumps, self.z)
            parts = [
                Overlap(self.z[piece == n], self.weight[piece == n], self.offset) for n in np.unique(piece)
            ]
            rules = [
                part.nodes(grids) if part.weight.any() else (np.empty(0), np.empty((0, part.z.size)))
                for part in parts
            ]
            return np.concatenate([z for z, _ in rules]), block_diag(*(basis for _, basis in rules))
        t = np.log(self.z + self.offset)
        share = np.abs(self.weight) / np.abs(self.weight).sum()
        width = math.sqrt(12 * share @ (t - share @ t) ** 2)
        # Across a thin shell, such as a line's in a narrow channel, the model is all but a cubic.
        count = min(grids.redshift * (0.25 + width), 1 + 8 * grids.redshift * width)
        nodes = gauss_nodes(t, self.weight, math.ceil(count))
        return np.exp(nodes) - self.offset, lagrange_basis(nodes, t) * self.weight


def angular_offset(z_min: float) -> float:
    """The offset that crowds nodes toward z = 0, where k = ell / distance changes fastest."""
    return min(1.0, 5 * z_min)


def overlap(
    kernels: Sequence[Kernel], z_min: float, z_max: float, *, angular: bool = False
) -> Overlap | None:
    """The product of `kernels` between two redshifts, or None if it vanishes there."""
    low = max(z_min, *(kernel.knots[0] for kernel in kernels))
    high = min(z_max, *(kernel.knots[-1] for kernel in kernels))
    if high - low < 1e-9:
        return None
    offset = angular_offset(low) if angular else 1.0
    steps = 16 + int(math.log((high + offset) / (low + offset)) / 0.01)
    even = np.geomspace(low + offset, high + offset, steps) - offset
    jumps = sorted({jump for kernel in kernels for jump in kernel.jumps if low + 1e-9 < jump < high - 1e-9})
    edges = np.unique(
        np.clip(np.concatenate([even, jumps, *(kernel.knots for kernel in kernels)]), low, high)
    )
    z, weight = gauss_legendre(edges, 2)
    for kernel in kernels:
        weight = weight * kernel.function(z)
    return Overlap(z, weight, offset, tuple(jumps)) if weight.any() else None


_PANEL_ORDER = 8


@dataclass(frozen=True)
class MassGrid:
    """Gauss-Legendre panels in log mass. A lower limit can fall anywhere, and differ between points."""

    log10_floor: float
    nodes_per_dex: float

    @cached_property
    def _edges(self) -> Array:
        top = LOG10_MASS_RANGE[1]
        panels = math.ceil((top - self.log10_floor) * self.nodes_per_dex / _PANEL_ORDER)
        return np.linspace(self.log10_floor, top, panels + 1)

    @cached_property
    def log10_mass(self) -> Array:
        return gauss_legendre(self._edges, _PANEL_ORDER)[0]

    @cached_property
    def mass(self) -> Array:
        """In Msun."""
        return 10**self.log10_mass

    @cached_property
    def subhaloes(self) -> Array:
        """dN/dln m, shaped (host, subhalo)."""
        return subhalo_function(self.mass / self.mass[:, None])

    @cached_property
    def _moments_to_weights(self) -> Array:
        nodes, _ = gauss_legendre(np.array([0.0, 1.0]), _PANEL_ORDER)
        return np.linalg.inv(np.vander(nodes, increasing=True).T) / np.arange(1, _PANEL_ORDER + 1)

    @cached_property
    def _whole(self) -> Array:
        return np.log(10) * gauss_legendre(self._edges, _PANEL_ORDER)[1][:, None]

    def ends_in(self, other: "MassGrid") -> bool:
        """Whether its highest masses are those of the `other`."""
        top = self.log10_mass[-other.mass.size :]
        return top.size == other.mass.size and np.allclose(top, other.log10_mass, rtol=1e-14, atol=0)

    def weights(self, log10_limit: Array) -> Array:
        """(mass, point) weights in ln M for integrals that start at each point's `log10_limit`."""
        return _weights_above(self, np.asarray(log10_limit, dtype=float).tobytes())

    def _above(self, log10_limit: Array) -> Array:
        if (log10_limit == self.log10_floor).all():
            return self._whole
        step = self._edges[1] - self._edges[0]
        powers = np.empty((_PANEL_ORDER, self._edges.size - 1, log10_limit.size))
        ((log10_limit - self._edges[:-1, None]) / step).clip(0, 1, out=powers[0])
        for known in (1, 2, 4):
            np.multiply(powers[:known], powers[known - 1], out=powers[known : 2 * known])
        moments = np.subtract(1, powers, out=powers).swapaxes(0, 1)
        return (np.log(10) * step * self._moments_to_weights @ moments).reshape(-1, log10_limit.size)


@lru_cache(maxsize=4)
def _weights_above(grid: MassGrid, log10_limit: bytes) -> Array:
    """Every integral of a batch asks for the same ones."""
    return grid._above(np.frombuffer(log10_limit))
