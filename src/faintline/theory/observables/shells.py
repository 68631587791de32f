"""Angular spectra between thin shells of matter, beyond Limber (Switzer et al. 2019, 4.2 and Appendix F).

In u = ln(distance), a spectrum is an integral over the radial wavenumber q of the two shells' Fourier
transforms times P(k), where k = sqrt(q^2 + (ell + 1/2)^2) / distance. Limber's approximation sets q = 0
there. Each shell takes the square root of P at its own distance, so that all pairs are one matrix product.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len, rfft
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError
from faintline.core.quadrature import gauss_legendre, gauss_nodes, lagrange_basis
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX, Z_NEAREST, Cosmology
from faintline.theory.engine.grids import Kernel, overlap
from faintline.theory.fields import RedshiftDistribution
from faintline.theory.transition import halofit_ratio

MAX_DEPTH = 0.2  # rms in ln(distance)
MAX_CELLS = 100_000_000
UNCORRELATED_MPC = 800.0
_CELLS_IN_SHELL, _MODES_IN_SHELL = 16, 3  # the cells and the waves that fit across the thinnest shell
_THICKEST = 0.01  # in ln(distance); thicker shells are resolved as if they were this thin
_MODES_AT_ONCE, _TILE = 512, 32  # modes and kernels in one matrix product
_LN_STEP = 0.01  # of the table of P


@dataclass(frozen=True)
class Place:
    """Where a kernel lies: its mean redshift, and the rms and the ends of ln(distance)."""

    z: float
    depth: float
    near: float
    far: float


def place_of(cosmology: Cosmology, kernel: Kernel) -> Place | None:
    """None for a kernel that vanishes."""
    if (whole := overlap([kernel], Z_NEAREST, Z_MAX)) is None:
        return None
    u = np.log(cosmology.comoving_distance(whole.z))
    share = abs(whole.weight) / abs(whole.weight).sum()
    depth = math.sqrt(share @ (u - share @ u) ** 2)
    ends = np.log(cosmology.comoving_distance(np.clip(kernel.knots[[0, -1]], Z_NEAREST, Z_MAX)))
    return Place(float(share @ whole.z), depth, *ends)


def neighbourhoods(places: Sequence[Place]) -> list[list[int]]:
    """The shells' indices, in groups that are too far apart to correlate."""
    groups: list[list[int]] = []
    reach = -math.inf
    for index in sorted(range(len(places)), key=lambda index: places[index].near):
        if math.exp(places[index].near) > reach:
            groups.append([])
        groups[-1].append(index)
        reach = max(reach, math.exp(places[index].far) + UNCORRELATED_MPC)
    return groups


def _tiles(wanted: Flags) -> list[tuple[slice, slice]]:
    """Blocks that cover the upper triangle of a matrix where it is `wanted`, each as wide as it can be."""
    tiles = []
    for start in range(0, len(wanted), _TILE):
        rows = slice(start, start + _TILE)
        is_needed = np.logical_or.reduceat(wanted[rows].any(axis=0), np.arange(start, len(wanted), _TILE))
        ends = start + _TILE * np.flatnonzero(np.diff(is_needed, prepend=False, append=False))
        tiles += [(rows, slice(first, last)) for first, last in ends.reshape(-1, 2)]
    return tiles


class Shells:
    """The matter in some kernels, each weighted as it stands, at the multipoles `ell`.

    A shell that is not thin is split over a few distances, between which P is interpolated.
    """

    def __init__(
        self, cosmology: Cosmology, kernels: Sequence[Kernel], places: Sequence[Place], ell: Array
    ) -> None:
        self._cosmology = cosmology
        self._size = len(kernels)
        self._ell = ell
        near, far = min(place.near for place in places), max(place.far for place in places)
        thinnest = min(math.sqrt(12) * min(place.depth for place in places), _THICKEST)
        cell = thinnest / _CELLS_IN_SHELL
        nearest = float(cosmology.comoving_distance(min(place.z for place in places)))
        # The transform is periodic, and the lowest multipoles correlate over the longest gap.
        gap = min(2.0, max(UNCORRELATED_MPC / nearest, 1 / (ell.min() + 0.5)))
        cells = math.ceil((far - near + gap) / cell)
        if cells * max(len(kernels), 100) > MAX_CELLS:
            raise InputError(
                f"{len(kernels):,} shells, as thin as {thinnest:.2g} of their distance, are too many to "
                "correlate; merge channels, or narrow their range"
            )
        cells = next_fast_len(cells, real=True)
        edges = near + cell * np.arange(math.ceil((far - near) / cell) + 1)
        weights, self._u, self._owners, u, du = self._pieces(kernels, places, np.minimum(edges, far))
        self._sums = csr_array(np.arange(self._size)[:, None] == self._owners, dtype=float)
        self._rate = cosmology.growth_rate(cosmology.redshift_at(np.exp(self._u)).clip(0, Z_MAX))[:, None]
        self._overlaps = (weights.multiply(1 / du) @ weights.T).toarray()

        self._q = 2 * np.pi / (cells * cell) * np.arange(cells * _MODES_IN_SHELL // _CELLS_IN_SHELL)
        # Each point is shared between two edges, so that a shell thinner than a cell keeps its place.
        below, share = np.divmod((u - near) / cell, 1)
        columns = np.column_stack([below, below + 1]).astype(int)
        shares = np.column_stack([1 - share, share])
        on_edges = csr_array((shares.ravel(), columns.ravel(), 2 * np.arange(u.size + 1)))
        transforms = rfft((weights @ on_edges).toarray(), cells)[:, : self._q.size]
        measure = np.where(self._q > 0, 2, 1) / (cells * cell)
        self._transforms = transforms * (np.sqrt(measure) / np.sinc(self._q * cell / (2 * np.pi)) ** 2)
        # Sharp edges have some power at every wavenumber. What is past the last is added as one.
        self._beyond = self._overlaps - self._transforms.view(float) @ self._transforms.view(float).T

    def spectra(self, wanted: Flags, *, rsd: bool, boosted: bool = False) -> Iterator[tuple[Array, Array]]:
        """For each multipole, the spectra and Limber's approximation to those of the density.

        The first is (kernel, part, kernel, part): the parts are the density and, with `rsd`, its distortion
        in redshift space. It holds only for the pairs of kernels that the symmetric matrix `wanted` marks.
        If `boosted`, P(k) is multiplied by the R of the transition between one and two haloes.
        """
        ell = self._ell
        tail = 2 * self._q[-1]  # the median of a tail that falls as 1 / q^2
        ln_kappa, table = self._root_power(ell.min() + 0.5, math.hypot(ell.max() + 0.5, tail), boosted)

        def factors(multipole: float, q: Array) -> Array:
            """What multiplies the matter, on (piece, part, q)."""
            kappa = np.hypot(q, multipole + 0.5)
            index, share = np.divmod((np.log(kappa) - ln_kappa) / _LN_STEP, 1)
            root = table[:, index.astype(int)] * (1 - share) + table[:, index.astype(int) + 1] * share
            return np.stack([root, root * self._rate * (q / kappa) ** 2] if rsd else [root], axis=1)

        tiles = _tiles(wanted)
        is_lower = np.tri(self._size, k=-1, dtype=bool)[:, None, :, None]
        for multipole in ell:
            at_zero, in_tail = factors(multipole, np.array([0, tail])).T
            exact = np.array([[self._between(self._beyond, a, b) for b in in_tail] for a in in_tail])
            exact = exact.transpose(2, 0, 3, 1).copy()
            for start in range(0, self._q.size, _MODES_AT_ONCE):
                modes = slice(start, start + _MODES_AT_ONCE)
                pieces = np.multiply(
                    self._transforms[:, None, modes], factors(multipole, self._q[modes]), order="C"
                )
                waves = self._whole(pieces.view(float).reshape(len(pieces), -1))
                waves = waves.reshape(self._size, len(in_tail), -1)
                for rows, columns in tiles:
                    exact[rows, :, columns] += np.tensordot(waves[rows], waves[columns], axes=(2, 2))
            exact = np.where(is_lower, exact.transpose(2, 3, 0, 1), exact)
            yield exact, self._between(self._overlaps, at_zero[0], at_zero[0])

    def _whole(self, pieces: Array) -> Array:
        """Sum the rows of each kernel's pieces."""
        return pieces if len(pieces) == self._size else self._sums @ pieces

    def _between(self, overlaps: Array, first: Array, second: Array) -> Array:
        return self._whole(self._whole(overlaps * np.outer(first, second)).T).T

    def _pieces(
        self, kernels: Sequence[Kernel], places: Sequence[Place], edges: Array
    ) -> tuple[csr_array, Array, Indices, Array, Array]:
        """The (piece, point) weights, each piece's u and kernel, and the points' u and du."""
        cosmology = self._cosmology
        ends = [np.clip(kernel.knots, Z_NEAREST, Z_MAX) for kernel in kernels]
        cuts = np.unique(np.concatenate([cosmology.redshift_at(np.exp(edges)).clip(0, Z_MAX), *ends]))
        cuts = cuts[np.diff(cuts, append=np.inf) > 1e-11]
        z, dz = gauss_legendre(cuts, 2)
        ln_distance = np.log(cosmology.comoving_distance(cuts))
        u, du = gauss_legendre(ln_distance, 2)
        rows = []
        columns = []
        centres = []
        owners = []
        for index, (kernel, place, knots) in enumerate(zip(kernels, places, ends, strict=True)):
            inside = np.arange(*np.searchsorted(z, knots[[0, -1]]))
            weight = kernel.function(z[inside]) * dz[inside]
            nodes = gauss_nodes(u[inside], weight, 1 + math.ceil(math.sqrt(place.depth / 0.004) - 1))
            rows += list(lagrange_basis(nodes, u[inside]) * weight)
            columns += [inside] * nodes.size
            centres += list(nodes)
            owners += [index] * nodes.size
        pointers = np.cumsum([0, *map(len, rows)])
        weights = csr_array((np.concatenate(rows), np.concatenate(columns), pointers), (len(rows), z.size))
        return weights, np.array(centres), np.array(owners), u.clip(edges[0], None), du

    def _root_power(self, lowest: float, highest: float, boosted: bool) -> tuple[float, Array]:
        """The first ln(kappa), and sqrt(P(kappa / distance) / distance^3) on (piece, kappa)."""
        first = math.log(lowest) - _LN_STEP / 2
        kappa = np.exp(np.arange(first, math.log(highest) + 2 * _LN_STEP, _LN_STEP))
        distance = np.exp(self._u)[:, None]
        z = self._cosmology.redshift_at(distance).clip(0, Z_MAX)
        boost = halofit_ratio(self._cosmology, kappa / distance, z) if boosted else 1
        return first, np.sqrt(boost * self._cosmology.matter_power(kappa / distance, z) / distance**3)


def shell_spectra(
    cosmology: Cosmology,
    shells: Sequence[RedshiftDistribution],
    ell: ArrayLike,
    bias: ArrayLike = 1.0,
    *,
    rsd: bool = True,
) -> Array:
    """C_ell at `ell` between tracers whose n(z) are `shells`, in a `cosmology`, shaped (ell, shell, shell).

    `bias` is one number or one a shell. `rsd` adds linear distortions in redshift space.
    """
    multipoles = np.atleast_1d(np.asarray(ell, dtype=float))
    if multipoles.ndim != 1 or not multipoles.size or not (np.isfinite(multipoles) & (multipoles >= 1)).all():
        raise InputError("ell must be one or more multipoles, from 1 upward")
    if np.shape(bias) not in ((), (len(shells),)):
        raise InputError(f"bias must be one number, or one for each of the {len(shells)} shells")
    kernels = [Kernel(shell, shell.z) for shell in shells]
    places = []
    for index, kernel in enumerate(kernels):
        if (place := place_of(cosmology, kernel)) is None or place.depth >= MAX_DEPTH:
            raise InputError(f"shell {index} is too deep: its rms must be under {MAX_DEPTH} of its distance")
        places.append(place)
    result = np.zeros((multipoles.size, len(shells), len(shells)))
    for group in neighbourhoods(places):
        matter = Shells(cosmology, [kernels[i] for i in group], [places[i] for i in group], multipoles)
        weights = np.array([np.broadcast_to(bias, len(shells))[group], np.ones(len(group))])[: 1 + rsd]
        every_pair = np.ones((len(group), len(group)), dtype=bool)
        for spectra, (exact, _) in zip(result, matter.spectra(every_pair, rsd=rsd), strict=True):
            spectra[np.ix_(group, group)] = np.einsum("ia,aibj,jb->ab", weights, exact, weights)
    return result


def channel_shells(bands: Sequence[Band], rest_GHz: float) -> list[RedshiftDistribution]:
    """The redshifts at which each of `bands` sees a line at `rest_GHz`, weighted as a constant intensity."""
    shells = []
    for band in bands:
        if band.frequencies is None:
            raise InputError("a band with no width cannot hold a line; give it a bandpass")
        nu = np.union1d(band.frequencies, np.linspace(band.frequencies[0], band.frequencies[-1], 9))
        shells.append(RedshiftDistribution.from_table(rest_GHz / nu - 1, band.weight(nu) * nu**2))
    return shells


def even_channels(low_GHz: float, high_GHz: float, count: int) -> list[Band]:
    """`count` top hats of one width that fill the range from `low_GHz` to `high_GHz`."""
    if not (0 < low_GHz < high_GHz and count >= 1):
        raise InputError("channels need a range of frequencies, from low to high, and a count of 1 or more")
    edges = np.linspace(low_GHz, high_GHz, count + 1).tolist()
    return [Band.top_hat((low + high) / 2, high - low) for low, high in pairwise(edges)]
