"""MASTER (Hivon et al. 2002): spectra of masked HEALPix maps, with windows and a Gaussian covariance.

Masking multiplies two maps' correlation function by that of their masks. Only binned couplings are ever
needed, so they are small sums over angles, and no matrix of all multipoles is made.
"""

import warnings
from collections.abc import Iterable, Mapping
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.core.errors import InputError, located
from faintline.core.legendre import Legendre
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.measurements import MAX_ROWS, Bandpowers, Windows
from faintline.spectra.sphere_bins import MultipoleBins, default_edges

Pair: TypeAlias = tuple[str, str]

_LEAST_TRANSFER = 1e-3
_LEAST_OVERLAP = 1e-6  # of the two masks' own weights
_WORST_CONDITION = 1e8


class Master:
    """The estimator for some named fields, built once for their masks and applied to many skies.

    `masks` are RING maps of weights. `transfers` gives B_ell, from ell = 0, for each field whose beam or
    pixel window is to be divided out. The bins of `ell_edges` are [low, high). `ell_max` ends the transforms,
    the guard bins and the windows, and `iterations` refines the transforms as healpy's do.
    Fields whose masks do not overlap have no entry in `pairs`.

    Each field is transformed on the pixels of its own mask, since averaging pixels would alias its power.
    `nside`, by default that of the coarsest mask, bounds the multipoles and is the covariance's resolution.
    """

    def __init__(
        self,
        masks: Mapping[str, ArrayLike],
        ell_edges: ArrayLike | None = None,
        transfers: Mapping[str, ArrayLike] | None = None,
        *,
        ell_max: int | None = None,
        iterations: int = 0,
        nside: int | None = None,
    ) -> None:
        self.names, self.iterations = list(masks), iterations
        self._masks, self._mask_of = _distinct(masks)
        coarsest = min(map(healpix.nside_of, self._masks))
        self.nside = coarsest if nside is None else min(nside, coarsest)
        if ell_edges is None:
            ell_edges = default_edges(self.nside, (transfers or {}).values())
        self.bins = MultipoleBins.around(ell_edges, self.nside, ell_max)
        if (top := self.bins.ell_edges[-1] - 1) > 2 * coarsest:
            message = f"the bins reach ell = {top}; beyond 2 nside = {2 * coarsest}, pixels alias the power"
            warnings.warn(message, stacklevel=3)
        self._coarse = [healpix.resized(mask, self.nside) for mask in self._masks]
        self._overlaps = np.array([[a @ b / a.size for a in self._coarse] for b in self._coarse])
        own = np.sqrt(np.diag(self._overlaps))
        meet = self._overlaps / own / own[:, None] > _LEAST_OVERLAP
        self.pairs: list[Pair] = [
            pair for pair in combinations_with_replacement(self.names, 2) if meet[self._masks_of(*pair)]
        ]
        if (rows := len(self.pairs) * self.bins.ell.size) > MAX_ROWS:
            raise InputError(f"these spectra have {rows:,} bandpowers, and the limit is {MAX_ROWS:,}")
        self._transfers = {name: self._transfer(name, (transfers or {}).get(name)) for name in masks}
        self._legendre = Legendre(self.bins.ell_max)
        self._mask_correlations = self._correlations(self._masks)
        self._decouplings, self._windows = self._decouple()

    def __repr__(self) -> str:
        return described(self, names=self.names, nside=self.nside, ell_edges=self.bins.ell_edges.tolist())

    def mask(self, name: str) -> Array:
        """The weights of the field with this `name`."""
        return self._masks[self._mask_of[name]]

    def beams(self) -> dict[str, Array]:
        """The mean of each field's B_ell over each reported bin."""
        return {name: self.bins.means(each)[self.bins.reported] for name, each in self._transfers.items()}

    def pseudo_spectra(self, maps: Mapping[str, ArrayLike]) -> Array:
        """Spectra of the `maps`, less their means, times their masks: (field, field, multipole).

        The maps come without weights, at their masks' resolution or at `nside`, and each is transformed
        once. Pixels under the mask are not read.
        """
        harmonics = []
        for name in self.names:
            with located(name):
                values, coarse = np.asarray(maps[name]), self._coarse[self._mask_of[name]]
                weighted = _weighted(values, coarse if values.size == coarse.size else self.mask(name))
            harmonics.append(healpix.analyse(weighted, self.bins.ell_max, self.iterations))
        return healpix.cross_spectra(harmonics)

    def values(self, pseudo: Array, noise: Mapping[Any, float] | None = None) -> Array:
        """The bandpowers of `pairs`, end to end. `noise` is a field's or pair's white level in `pseudo`."""
        binned = self.bins.means(pseudo)
        levels = {(key, key) if isinstance(key, str) else key: level for key, level in (noise or {}).items()}
        return np.concatenate(
            [
                self._decouplings[a, b] @ (binned[self._places(a, b)] - levels.get((a, b), 0.0))
                for a, b in self.pairs
            ]
        )

    def covariance(self, pseudo: Array) -> Array:
        """The Gaussian covariance of `values`, in the narrow-kernel approximation of `pseudo`.

        That is the improved one of Nicola et al. (arXiv:2010.09717), as in NaMaster.
        """
        polynomials, size = self._legendre.polynomials, self.bins.ell.size
        rows = {}
        for a, b in self.pairs:
            power = pseudo[self._places(a, b)] / self._overlaps[self._masks_of(a, b)]
            rows[a, b] = rows[b, a] = self.bins.mean_products(power, polynomials)
        products, correlations = self._product_correlations
        weights = correlations * self._legendre.solid_angles / (4 * np.pi)

        def term(first: Pair, second: Pair) -> Array:
            if first not in rows or second not in rows:
                return np.zeros((self.bins.edges.size - 1,) * 2)
            places = (products.index(tuple(sorted(self._masks_of(*pair)))) for pair in (first, second))
            half = (rows[first] * weights[tuple(places)]) @ rows[second].T
            return (half + half.T) / 2

        blocks = np.empty((len(self.pairs), size, len(self.pairs), size))
        for (i, (a, b)), (j, (c, d)) in combinations_with_replacement(enumerate(self.pairs), 2):
            coupled = term((a, c), (b, d)) + term((a, d), (b, c))
            blocks[i, :, j] = self._decouplings[a, b] @ coupled @ self._decouplings[c, d].T
            blocks[j, :, i] = blocks[i, :, j].T
        return blocks.reshape(len(self.pairs) * size, -1)

    def bandpowers(self, maps: Mapping[str, ArrayLike]) -> Bandpowers:
        """Every auto- and cross-spectrum of the `maps`, with noise left in."""
        pseudo = self.pseudo_spectra(maps)
        return self.record(self.values(pseudo), self.covariance(pseudo))

    def record(self, values: Array, covariance: Array) -> Bandpowers:
        """`values` and their `covariance`, with their labels and windows."""
        first, second = np.repeat(self.pairs, self.bins.ell.size, axis=0).T
        weights = csr_array(np.vstack([self._windows[pair] for pair in self.pairs]))
        return Bandpowers(
            field1=first,
            field2=second,
            ell=np.tile(self.bins.ell, len(self.pairs)),
            value=values,
            covariance=covariance,
            windows=Windows(np.arange(self.bins.ell_max + 1.0), weights),
        )

    def coupled(self, name: str, spectrum: Array) -> Array:
        """The mean pseudo-spectrum of the field `name`, if its map has this `spectrum`."""
        mask = self._mask_correlations[self._masks_of(name, name)]
        return self._legendre.spectrum(self._legendre.correlation(spectrum) * mask)

    def _places(self, a: str, b: str) -> tuple[int, int]:
        return self.names.index(a), self.names.index(b)

    def _masks_of(self, a: str, b: str) -> tuple[int, int]:
        return self._mask_of[a], self._mask_of[b]

    def _transfer(self, name: str, given: ArrayLike | None) -> Array:
        size, top = self.bins.ell_max + 1, self.bins.ell_edges[-1]
        transfer = np.ones(size) if given is None else np.asarray(given, dtype=float)[:size]
        if transfer.ndim != 1 or transfer.size < top or not np.isfinite(transfer).all():
            raise InputError(f"{name}: the beam needs a finite value at each multipole from 0 to {top - 1}")
        low = self.bins.ell_edges[0]
        if (hidden := np.abs(transfer[low:top]) < _LEAST_TRANSFER).any():
            raise InputError(
                f"{name}: the beam leaves no power at ell = {low + hidden.argmax()}; end the bins below it"
            )
        return np.pad(transfer, (0, size - transfer.size), mode="edge")

    def _correlations(self, weights: Iterable[Array]) -> Array:
        """The correlation function of each pair of weight maps."""
        harmonics = [healpix.analyse(each, self.bins.ell_max, self.iterations) for each in weights]
        return self._legendre.correlation(healpix.cross_spectra(harmonics))

    @cached_property
    def _product_correlations(self) -> tuple[list[tuple[int, ...]], Array]:
        """The pairs of masks that overlap, and the correlation functions between their products."""
        products = sorted({tuple(sorted(self._masks_of(*pair))) for pair in self.pairs})
        return products, self._correlations(self._coarse[a] * self._coarse[b] for a, b in products)

    def _decouple(self) -> tuple[dict[Pair, Array], dict[Pair, Array]]:
        """For each pair, the matrices to its reported bins from binned pseudo-spectra and from the sky."""
        legendre, bins = self._legendre, self.bins
        binned = bins.mean_products(np.ones(bins.ell_max + 1), legendre.polynomials)
        couplings = {}
        for i, j in {self._masks_of(*pair) for pair in self.pairs}:
            couplings[i, j] = legendre.spectrum(binned * self._mask_correlations[i, j]) * legendre.modes
            first, second = self._masks[i], self._masks[j]
            if first.size == second.size > self._coarse[i].size:
                # Sharp edges also bring in power from beyond `ell_max`. It counts as the last guard's.
                beyond = first @ second / first.size - couplings[i, j].sum(axis=1)
                couplings[i, j][:, bins.edges[-2] :] += beyond[:, None] / np.diff(bins.edges)[-1]
        decouplings: dict[Pair, Array] = {}
        windows = {}
        for a, b in self.pairs:
            # The floor keeps a guard bin that the beam hides from making the matrix singular.
            beams = self._transfers[a] * self._transfers[b]
            coupling = couplings[self._masks_of(a, b)] * np.where(np.abs(beams) > 1e-12, beams, 1e-12)
            matrix = bins.sums(coupling)
            if not np.linalg.cond(matrix / np.diag(matrix)) < _WORST_CONDITION:
                raise InputError(f"{a} x {b}: the mask is too small to tell these bins apart; widen them")
            decouplings[a, b] = np.linalg.inv(matrix)[bins.reported].astype(float)
            windows[a, b] = decouplings[a, b] @ coupling
        return decouplings, windows


def _distinct(masks: Mapping[str, ArrayLike]) -> tuple[list[Array], dict[str, int]]:
    """The different masks, checked, and each field's place among them."""
    found: list[Array] = []
    places, by_identity = {}, {}
    for name, given in masks.items():
        if id(given) not in by_identity:
            with located(name):
                mask = _checked_mask(given)
            same = (place for place, other in enumerate(found) if np.array_equal(mask, other))
            by_identity[id(given)] = next(same, len(found))
            if by_identity[id(given)] == len(found):
                found.append(mask)
        places[name] = by_identity[id(given)]
    return found, places


def _checked_mask(given: ArrayLike) -> Array:
    mask = np.asarray(given, dtype=float)
    healpix.nside_of(mask)
    if not 0 <= mask.min() <= mask.max() < np.inf:
        raise InputError("the mask's weights must be finite, and not negative")
    if not mask.max():
        raise InputError("the mask is empty: no pixel has any weight")
    return mask


def check_sizes(first: Pixels, second: Pixels, first_name: str, second_name: str) -> None:
    if (one := healpix.nside_of(first)) != (other := healpix.nside_of(second)):
        raise InputError(f"{first_name} has nside {one}, but {second_name} has nside {other}")


def _weighted(values: Pixels, mask: Pixels) -> Array:
    check_sizes(values, mask, "the map", "its mask")
    weighted = np.zeros(mask.size)
    np.copyto(weighted, values, where=mask > 0)
    if count := np.count_nonzero(healpix.bad_pixels(weighted)):
        raise InputError(f"{count} pixels are NaN or UNSEEN, but are not masked")
    weighted -= weighted @ mask / mask.sum()
    weighted *= mask
    return weighted
