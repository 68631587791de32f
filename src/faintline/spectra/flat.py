"""POKER (Ponthieu et al. 2011): the power spectrum of a flat map, freed from its mask and beam."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.core.errors import InputError
from faintline.core.kept import kept
from faintline.physics.beams import ARCSEC
from faintline.records.measurements import Bandpowers, Windows
from faintline.spectra.flat_bins import ELL_PER_K, NOISE_BEAM, beam_power
from faintline.spectra.flat_errors import GaussianErrors
from faintline.spectra.flat_grid import FlatGrid
from faintline.spectra.flat_response import Response
from faintline.spectra.flat_weights import Weights, as_map

MIN_BEAM = 1e-16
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
    """The power of a (y, x) `image` in Jy/sr, or its cross-power with `image2`, in Jy^2/sr.

    `mask` is 1 where the map is kept and 0 where not, or any weights; give the map itself unweighted.
    Pixels that are not finite are masked too. `k_edges` are in 1/arcmin, without 2 pi. `pixel_arcsec`,
    `padding`, `apodisation` (pixels) and `beta` are those of `FlatGrid`; `beam_fwhm_arcsec` and `noise_power`
    (Jy^2/sr) those of `Poker`. Use the two classes to measure many maps.
    """
    maps = [as_map(image)] if image2 is None else [as_map(image), as_map(image2)]
    grid = FlatGrid(maps[0].shape, pixel_arcsec, k_edges, padding, apodisation, beta)
    weights = np.ones(grid.shape) if mask is None else as_map(mask, grid.shape)
    for each in maps:
        weights = np.where(np.isfinite(as_map(each, grid.shape)), weights, 0.0)
    return Poker(grid, weights, beam_fwhm_arcsec).bandpowers(*maps, noise_power=noise_power)


class Poker:
    """The estimator on a `grid` for one (y, x) `mask` and one `beam_fwhm_arcsec`, to apply to many maps.

    For cross-spectra, `mask2` and a second beam width belong to the second map. The weighted mean of each
    map is removed, and the beam is divided out once. No pixel window is. With `fit_noise`, each map's white
    noise is measured at the k that the beam does not pass, and taken out.
    """

    def __init__(
        self,
        grid: FlatGrid,
        mask: ArrayLike,
        beam_fwhm_arcsec: float | tuple[float, float] = 0.0,
        mask2: ArrayLike | None = None,
        *,
        fit_noise: bool = False,
    ) -> None:
        check_beam(grid, beam_fwhm_arcsec, fit_noise=fit_noise)
        self.grid = grid
        self.weights = Weights(grid, mask)
        self._second = self.weights if mask2 is None else Weights(grid, mask2)
        if mask2 is not None and not (self.weights.image * self._second.image).any():
            raise InputError("the two masks have no pixel in common")
        self._fwhm = float(np.sqrt(np.mean(np.square(beam_fwhm_arcsec))))
        self._response = Response(self.weights, self._second)
        # Padding adds modes longer than the map, and most of their power leaves with the mean.
        self.coupling = self._response.by_bin(self._fwhm, less_mean=grid.padding > 1)
        """Takes the power in every bin, guards included, to the expected pseudo-power."""
        size = np.abs(self.coupling).max(axis=0)
        if not np.linalg.cond(self.coupling / size) < _MAX_CONDITION:
            raise InputError(
                "the mask mixes these bins too much to tell them apart; widen them "
                f"(the narrowest is {np.diff(grid.k_edges).min():.3g}/arcmin, and even the whole map "
                f"resolves only {grid.resolution:.3g}), or mask less"
            )
        inverse = np.linalg.inv(self.coupling / size) / size[:, None]
        if fit_noise:
            white = inverse @ self._white_noise
            blind = _noise_bins(grid, self._fwhm)
            level = np.average(inverse[blind] / white[blind, None], axis=0, weights=grid.counts[blind])
            inverse -= np.outer(white, level)
        self.decoupling = inverse[grid.reported]
        """Takes the pseudo-power in every bin to the power in the reported ones."""

    def __repr__(self) -> str:
        return described(self, shape=self.grid.shape, bins=self.k.size, beam_fwhm_arcsec=self._fwhm)

    @property
    def k(self) -> Array:
        """The mean k of each bin, in 1/arcmin."""
        return self.grid.centres[self.grid.reported]

    def power(self, image: ArrayLike, image2: ArrayLike | None = None, *, noise_power: float = 0.0) -> Array:
        """The power of `image` (Jy/sr) in each bin, or its cross-power with `image2`, in Jy^2/sr.

        White noise of `noise_power` (Jy^2/sr), which no beam has smoothed, is taken off.
        """
        pseudo = self.grid.pseudo_power(*self._pair(image, image2))
        return self.decoupling @ (pseudo - self._noise(noise_power))

    def bandpowers(
        self,
        image: ArrayLike,
        image2: ArrayLike | None = None,
        *,
        noise_power: float = 0.0,
        fields: tuple[str, str] | None = None,
    ) -> Bandpowers:
        """`power` with its windows, and the covariance of Gaussian maps with the measured spectra.

        `image`, `image2` and `noise_power` are those of `power`, and `fields` name the two maps.
        """
        first, second = self._pair(image, image2)
        auto1 = auto2 = cross = self.grid.pseudo_power(first, second)
        if first is not second:
            auto1, auto2 = self.grid.pseudo_power(first, first), self.grid.pseudo_power(second, second)
        names = fields or ("map", "map" if image2 is None else "map2")
        return self._record(
            cross - self._noise(noise_power), self._errors.of_cross(auto1, auto2, cross), names
        )

    def split_bandpowers(self, splits: Sequence[ArrayLike], *, field: str = "map") -> Bandpowers:
        """The mean cross-power in Jy^2/sr of `splits`, named `field`. It has no noise bias.

        The splits are maps of one sky in Jy/sr, with like but independent noise.
        """
        if len(splits) < 2 or self.weights is not self._second:
            raise InputError("a cross-spectrum of splits needs two or more maps, and one mask for them all")
        total, noise = self.weights.total_and_noise(splits)
        return self._record(total - noise, self._errors.of_splits(total, noise, len(splits)), (field, field))

    def simulated_covariance(
        self, spectrum: Callable[[Array], Array], rng: np.random.Generator, maps: int = 500
    ) -> Array:
        """The covariance of `power` over Gaussian skies with the power `spectrum(k)`, seen through the beam.

        k is in 1/arcmin and the power in Jy^2/sr. There are so many `maps`, drawn with `rng`.
        Use it for spectra steeper than k^-1 under sharp masks, whose analytic errors are too large.
        """
        grid = self.grid
        if maps < self.k.size + 2:
            raise InputError(f"the covariance of {self.k.size} bins needs more than {maps} maps")
        power = np.append(0, spectrum(grid.k.ravel()[1:])).reshape(grid.k.shape)
        amplitude = grid.unfold(np.sqrt(power * beam_power(grid.k, self._fwhm))) / (
            grid.pixel_arcsec * ARCSEC
        )
        values = []
        for _ in range(maps):
            sky = fft.irfft2(fft.rfft2(rng.standard_normal(grid.padded)) * amplitude, grid.padded)
            values.append(self.power(sky[: grid.shape[0], : grid.shape[1]]))
        return np.atleast_2d(np.cov(values, rowvar=False))

    @kept
    def windows(self) -> Windows:
        """The response of each bin to the sky's power: mask, beam, guard bins and the mean's removal."""
        responses = self.decoupling @ self._response.by_node(self._fwhm)
        return Windows(ELL_PER_K * self.grid.interpolation[0], csr_array(responses))

    @kept
    def _errors(self) -> GaussianErrors:
        return GaussianErrors.of_masks(self.weights, self._second)

    @kept
    def _white_noise(self) -> Array:
        if self.weights is not self._second:
            raise InputError("a noise bias belongs to maps with one mask")
        return self.weights.white_noise(self.weights)

    def _noise(self, noise_power: float) -> Array | float:
        if not 0 <= noise_power < np.inf:
            raise InputError(f"the noise power must be finite and not negative; it is {noise_power:g}")
        return noise_power * self._white_noise if noise_power else 0.0

    def _pair(self, image: ArrayLike, image2: ArrayLike | None) -> tuple[Any, Any]:
        first = self.weights.modes(image)
        if image2 is None and self.weights is self._second:
            return first, first
        return first, self._second.modes(image if image2 is None else image2)

    def _record(self, pseudo: Array, covariance: Array, fields: tuple[str, str]) -> Bandpowers:
        covariance = self.decoupling @ covariance @ self.decoupling.T
        return Bandpowers(
            field1=[fields[0]] * self.k.size,
            field2=[fields[1]] * self.k.size,
            ell=ELL_PER_K * self.k,
            value=self.decoupling @ pseudo,
            covariance=(covariance + covariance.T) / 2,
            windows=self.windows,
        )


def check_beam(grid: FlatGrid, fwhm_arcsec: float | tuple[float, float], *, fit_noise: bool = False) -> None:
    """Refuse a beam that hides some of the bins, or that leaves none in which to measure the noise."""
    if np.size(fwhm_arcsec) > 2 or not np.all(np.greater_equal(fwhm_arcsec, 0)):
        raise InputError("the beam's width is one number or a pair, in arcsec, and is not negative")
    if not (seen := beam_power(grid.k_edges[:-1], fwhm_arcsec) >= MIN_BEAM).all():
        raise InputError(
            f"the beam leaves no power above k = {grid.k_edges[seen.argmin()]:.3g}/arcmin; end the bins there"
        )
    if fit_noise and not _noise_bins(grid, fwhm_arcsec).size:
        raise InputError(
            "white noise is measured at the k above the last bin that the beam does not pass, and there are "
            "none: that takes about 2.5 pixels across the beam. Use splits or a noise cube instead"
        )


def _noise_bins(grid: FlatGrid, fwhm_arcsec: float | tuple[float, float]) -> Any:
    guards = np.arange(grid.reported.stop, grid.counts.size)
    return guards[beam_power(grid.edges[guards], fwhm_arcsec) < NOISE_BEAM]
