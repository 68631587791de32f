"""POKER (Ponthieu et al. 2011): the power spectrum of a flat map, freed from its mask and beam."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.cubes import ARCSEC, FWHM_PER_SIGMA
from faintline.core.errors import InputError
from faintline.core.measurements import Bandpowers, Windows
from faintline.spectra.flat_errors import GaussianErrors
from faintline.spectra.flat_grid import ELL_PER_K, FlatGrid

MIN_BEAM = 1e-16
_GUARD_BEAM = 1e-8
_MAX_CONDITION = 1e6


def poker(
    image: ArrayLike,
    mask: ArrayLike | None,
    pixel_arcsec: float,
    k_edges: ArrayLike,
    *,
    image2: ArrayLike | None = None,
    beam_fwhm_arcsec: float | tuple[float, float] = 0.0,
    noise_power: float = 0.0,
    padding: float = 1.0,
    apodisation: float = 0.0,
    beta: float = 0.0,
) -> Bandpowers:
    """The power of a (y, x) map in Jy/sr, or its cross-power with `image2`, in Jy^2/sr.

    `mask` is 1 where the map is kept and 0 where not, or any weights; give the map itself unweighted.
    Pixels that are not finite are masked too. `k_edges` are in 1/arcmin, without 2 pi. See `FlatGrid` and
    `Poker` for the rest, and use them to measure many maps.
    """
    maps = [_as_map(each) for each in ((image,) if image2 is None else (image, image2))]
    grid = FlatGrid(maps[0].shape, pixel_arcsec, k_edges, padding, apodisation, beta)
    weights = np.ones(grid.shape) if mask is None else _as_map(mask, grid.shape)
    for each in maps:
        weights = np.where(np.isfinite(_as_map(each, grid.shape)), weights, 0.0)
    return Poker(grid, weights, beam_fwhm_arcsec).bandpowers(*maps, noise_power=noise_power)


def beam_power(k: ArrayLike, fwhm_arcsec: float | tuple[float, float]) -> Array:
    """The factor by which a Gaussian beam, or a pair of them, multiplies the power at k (1/arcmin)."""
    sigma = np.divide(fwhm_arcsec, 60 * FWHM_PER_SIGMA)
    return np.exp(-4 * np.pi**2 * np.mean(sigma**2) * np.square(k))


@dataclass(frozen=True, eq=False)
class _Weights:
    """A map's weights, and their Fourier amplitudes."""

    image: Array
    modes: Any

    @property
    def mean(self) -> float:
        return self.modes[0, 0].real


class Poker:
    """The estimator for one mask and beam, to apply to many maps.

    For cross-spectra, `mask2` and a second beam width belong to the second map. The weighted mean of each
    map is removed, and the beam is divided out once. No pixel window is.
    """

    def __init__(
        self,
        grid: FlatGrid,
        mask: ArrayLike,
        beam_fwhm_arcsec: float | tuple[float, float] = 0.0,
        mask2: ArrayLike | None = None,
    ) -> None:
        if np.size(beam_fwhm_arcsec) > 2 or not np.all(np.greater_equal(beam_fwhm_arcsec, 0)):
            raise InputError("the beam's width is one number or a pair, in arcsec, and is not negative")
        if not (seen := beam_power(grid.k_edges[:-1], beam_fwhm_arcsec) >= MIN_BEAM).all():
            raise InputError(
                f"the beam leaves no power above k = {grid.k_edges[seen.argmin()]:.3g}/arcmin; end the bins there"
            )
        self.grid = grid
        self._first = self._weights(mask)
        self._second = self._first if mask2 is None else self._weights(mask2)
        if not (self._first.image * self._second.image).any():
            raise InputError("the two masks have no pixel in common")
        self._beam = beam_power(grid.k, beam_fwhm_arcsec)
        # The last guard bins only absorb what the map holds there, and their beam could underflow.
        floor = np.where(grid.ring < grid.reported.stop, 0.0, _GUARD_BEAM)
        self._assumed = np.maximum(self._beam, floor) / grid.tilt
        self._correlation = grid.correlation(self._first.modes, self._second.modes)
        self.coupling = self._coupling()
        """Takes the power in every bin, guards included, to the expected pseudo-power."""
        size = np.abs(self.coupling).max(axis=0)
        if not np.linalg.cond(self.coupling / size) < _MAX_CONDITION:
            raise InputError(
                "the mask mixes these bins too much to tell them apart; widen them "
                f"(the narrowest is {np.diff(grid.k_edges).min():.3g}/arcmin, and even the whole map "
                f"resolves only {grid.resolution:.3g}), or mask less"
            )
        self._decouple = (np.linalg.inv(self.coupling / size) / size[:, None])[grid.reported]

    @property
    def k(self) -> Array:
        """The mean k of each bin, in 1/arcmin."""
        return self.grid.centres[self.grid.reported]

    def power(self, image: ArrayLike, image2: ArrayLike | None = None, *, noise_power: float = 0.0) -> Array:
        """The power in each bin, less white noise of `noise_power` (Jy^2/sr) that no beam has smoothed."""
        return self._decouple @ (self._pseudo(*self._pair(image, image2)) - self._noise(noise_power))

    def bandpowers(
        self,
        image: ArrayLike,
        image2: ArrayLike | None = None,
        *,
        noise_power: float = 0.0,
        fields: tuple[str, str] | None = None,
    ) -> Bandpowers:
        """`power` with its windows, and the covariance of Gaussian maps with the measured spectra."""
        first, second = self._pair(image, image2)
        cross = self._pseudo(first, second)
        autos = [self._pseudo(modes, modes) for modes in (first, second)]
        covariance = self._errors.of_cross(autos[0], autos[1], cross)
        names = fields or ("map", "map" if image2 is None else "map2")
        return self._record(cross - self._noise(noise_power), covariance, names)

    def split_power(self, splits: Sequence[ArrayLike]) -> Array:
        """The mean cross-power of maps of one sky with independent noise, which has no noise bias."""
        return self._decouple @ np.subtract(*self._total_and_noise(splits))

    def split_bandpowers(self, splits: Sequence[ArrayLike], *, field: str = "map") -> Bandpowers:
        """`split_power` with its windows and Gaussian covariance, for splits of like noise."""
        total, noise = self._total_and_noise(splits)
        return self._record(total - noise, self._errors.of_splits(total, noise, len(splits)), (field, field))

    def simulated_covariance(
        self, spectrum: Callable[[Array], Array], rng: np.random.Generator, maps: int = 500
    ) -> Array:
        """The covariance of `power` over Gaussian skies with the power `spectrum(k)`, seen through the beam.

        Use it for spectra steeper than k^-1 under sharp masks, whose analytic errors are too large.
        """
        grid = self.grid
        if maps < self.k.size + 2:
            raise InputError(f"the covariance of {self.k.size} bins needs more than {maps} maps")
        power = np.append(0, spectrum(grid.k.ravel()[1:])).reshape(grid.k.shape) * self._beam
        amplitude = grid.unfold(np.sqrt(power)) / (grid.pixel_arcsec * ARCSEC)
        skies = (
            fft.irfft2(fft.rfft2(rng.standard_normal(grid.padded)) * amplitude, grid.padded)
            for _ in range(maps)
        )
        return np.atleast_2d(
            np.cov([self.power(sky[: grid.shape[0], : grid.shape[1]]) for sky in skies], rowvar=False)
        )

    def modes(self, image: ArrayLike, *, second: bool = False) -> Any:
        """The Fourier amplitudes of a weighted map, less its mean."""
        weights = (self._second if second else self._first).image
        values = np.where(weights > 0, _as_map(image, self.grid.shape), 0.0)
        if not np.isfinite(mean := np.vdot(values, weights) / weights.sum()):
            raise InputError("the map has pixels that are not finite outside the mask; mask them too")
        return self.grid.transform((values - mean) * weights)

    @cached_property
    def windows(self) -> Windows:
        """The response of each bin to the sky's power: mask, beam, guard bins and the mean's removal."""
        grid = self.grid
        k, interpolation = grid.interpolation
        responses = -self._mean_removal[0]
        for index, ring in enumerate(grid.tilted_rings):
            response = grid.cosine_transform(ring.reshape(grid.k.shape) * self._correlation)
            responses[index] += (response * self._beam * grid.multiplicity).ravel() @ interpolation
        return Windows(ELL_PER_K * k, csr_array(self._decouple @ responses))

    def _weights(self, mask: ArrayLike) -> _Weights:
        image = _as_map(mask, self.grid.shape)
        if not (np.isfinite(image) & (image >= 0)).all():
            raise InputError("a mask's weights must be finite, and not negative")
        if np.count_nonzero(image) < 2:
            raise InputError("the mask leaves no pixels to measure; it is 1 where the map is kept")
        image = image / image.max() * self.grid.taper
        return _Weights(image, self.grid.transform(image))

    def _coupling(self) -> Array:
        grid = self.grid
        if self._assumed.min() == self._assumed.max() == 1:
            coupling = grid.couple(grid.plain_rings, self._correlation, grid.plain_rings) * grid.counts
        else:
            coupling = grid.couple(grid.tilted_rings, self._correlation, grid.ring_transforms(self._assumed))
        # Padding adds modes longer than the map, and most of their power leaves with the mean.
        return coupling if grid.padding == 1 else coupling - self._mean_removal[1]

    @cached_property
    def _mean_removal(self) -> tuple[Array, Array]:
        """What the mean takes from each pseudo-power, from the sky at the windows' nodes and in the bins."""
        grid = self.grid
        by_node, by_bin = [], []
        for index in range(grid.counts.size):
            lost = self._lost_with_the_mean(index)
            by_node.append((lost * self._beam * grid.multiplicity).ravel() @ grid.interpolation[1])
            by_bin.append(grid.average(lost * self._assumed) * grid.counts)
        return np.array(by_node), np.array(by_bin)

    def _lost_with_the_mean(self, index: int) -> Array:
        """The power from each mode of the sky that a bin would have, were the map's mean left in."""
        grid, first, second = self.grid, self._first, self._second
        ring = np.where(grid.ring == index, grid.tilt / grid.counts[index], 0.0)
        reach = np.searchsorted(grid.k[0], grid.edges[index + 1])
        half = grid.unfold(ring[:, :reach])
        pairs = [(first, second)] if first is second else [(first, second), (second, first)]
        lost = np.zeros(grid.k.shape)
        for one, other in pairs:
            columns = fft.ifft(half * one.modes[:, :reach], axis=0, norm="forward")[: grid.shape[0]]
            filtered = fft.irfft(columns, grid.padded[1], norm="forward")[:, : grid.shape[1]]
            lost += grid.product(grid.transform(filtered * other.image), one.modes) / one.mean
        masks, in_bins = self._mask_power
        return 2 * lost / len(pairs) - in_bins[index] * masks / (first.mean * second.mean)

    @cached_property
    def _mask_power(self) -> tuple[Array, Array]:
        power = self.grid.product(self._first.modes, self._second.modes)
        return power, self.grid.average(power * self.grid.tilt)

    @cached_property
    def _errors(self) -> GaussianErrors:
        return GaussianErrors.of_masks(self.grid, self._first.image, self._second.image)

    def _pair(self, image: ArrayLike, image2: ArrayLike | None) -> tuple[Any, Any]:
        first = self.modes(image)
        if image2 is None and self._first is self._second:
            return first, first
        return first, self.modes(image if image2 is None else image2, second=True)

    def _pseudo(self, first: Any, second: Any) -> Array:
        area = self.grid.size * (self.grid.pixel_arcsec * ARCSEC) ** 2
        return area * self.grid.average(self.grid.product(first, second) * self.grid.tilt)

    def _total_and_noise(self, splits: Sequence[ArrayLike]) -> tuple[Array, Array]:
        """The pseudo-power of the splits' mean, and the part of it that their scatter puts down to noise."""
        if len(splits) < 2 or self._first is not self._second:
            raise InputError("a cross-spectrum of splits needs two or more maps, and one mask for them all")
        modes = [self.modes(split) for split in splits]
        mean = sum(modes) / len(modes)
        scatter = sum(self._pseudo(*[each - mean] * 2) for each in modes)
        return self._pseudo(mean, mean), np.divide(scatter, len(modes) * (len(modes) - 1))

    def _noise(self, noise_power: float) -> Array | float:
        """The expected pseudo-power of white noise."""
        if noise_power == 0:
            return 0.0
        if not 0 < noise_power < np.inf or self._first is not self._second:
            raise InputError("the noise power must be positive, and belongs to maps with one mask")
        grid, weights = self.grid, self._first
        squared = grid.transform(weights.image**2)
        level = squared[0, 0].real * (1 + self._mask_power[0] / weights.mean**2)
        return noise_power * grid.average(
            (level - 2 * grid.product(weights.modes, squared) / weights.mean) * grid.tilt
        )

    def _record(self, pseudo: Array, covariance: Array, fields: tuple[str, str]) -> Bandpowers:
        covariance = self._decouple @ covariance @ self._decouple.T
        return Bandpowers(
            field1=[fields[0]] * self.k.size,
            field2=[fields[1]] * self.k.size,
            ell=ELL_PER_K * self.k,
            value=self._decouple @ pseudo,
            covariance=(covariance + covariance.T) / 2,
            windows=self.windows,
        )


def _as_map(image: Any, shape: tuple[int, ...] | None = None) -> Any:
    values = np.ma.filled(np.ma.asarray(image, dtype=float), np.nan)
    if values.ndim != 2 or shape not in (None, values.shape):
        raise InputError(
            f"maps and masks must share one (y, x) shape, {shape or 'of two axes'}, not {values.shape}"
        )
    return values
