"""The analysis of Van Cuyck et al. 2023 on a mock field, whose every component is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy.table import Table

from faintline.cleaning import Cleaning, Interlopers, scatter_redshifts
from faintline.cleaning.components import check_channels
from faintline.core.arrays import Array, Flags
from faintline.core.errors import InputError
from faintline.core.progress import Report, silent
from faintline.core.work import stream
from faintline.pipeline.cubes import MIN_AREA
from faintline.records.catalogues import CO_COLUMNS_GHZ
from faintline.records.cubes import Geometry
from faintline.simulation import MockSky
from faintline.spectra import FlatGrid, Poker, beam_limit, poker_edges
from faintline.spectra.flat import check_beam
from faintline.spectra.flat_bins import Ring

MASKED = ("interlopers", "bright", "faint", "CO_bright", "CO_faint", "CI_bright", "CI_faint", "CII", "lines")
INTRINSIC = ("continuum", "CO", "CI", *MASKED)
METHODS = ("PCA", "arPLS")
CLEANED = "cleaned"
"""The whole mock after arPLS, less any white noise, with no correction for the signal that arPLS took."""


@dataclass(frozen=True, eq=False)
class Masked:
    """A channel under one mask. `power` is empty if the mask leaves too little to measure."""

    mask: Flags
    power: Mapping[str, Array]


@dataclass(frozen=True, eq=False)
class ChannelAnalysis:
    """The power of each component of a channel, in Jy^2/sr: with no mask, and for each radius."""

    channel: int
    intrinsic: Mapping[str, Array]
    masked: Mapping[float, Masked]


@dataclass(frozen=True, eq=False)
class FieldAnalysis:
    """`k` holds the bins' centres, and `averaged` those that the tables average.

    `band_power` is the power near one k in every channel, and `continuum_error` the mean and scatter over
    pixels of arPLS's relative error. Both are empty unless the whole band was asked for.
    """

    geometry: Geometry
    k: Array
    averaged: Flags
    channels: Sequence[ChannelAnalysis]
    band_power: Mapping[str, Array]
    continuum_error: Array

    def amplitude(self, power: Array) -> float:
        """The mean over the bins that the tables use."""
        return float(power[self.averaged].mean())


@dataclass(frozen=True)
class Separation:
    """The settings of the analysis; by default, the paper's.

    `redshift_error` is sigma_z / (1 + z) of the catalogue that the masks are made from, and the masks
    reach `widening` such errors over the channels. `k_range` is the range that the tables average.
    """

    lam: float = 1.0
    components: int = 2
    radii_sigma: tuple[float, ...] = (1.5, 2.0, 2.5, 3.0)
    k_range: tuple[float, float] = (0.12, 0.24)
    redshift_error: float = 0.0
    widening: float = 2.0

    def grid(self, geometry: Geometry, *, noisy: bool = False) -> tuple[FlatGrid, Flags]:
        """POKER's bins as far as the beams allow, and those within `k_range`. Checks the settings."""
        self.cleanings()
        check_channels(geometry.frequencies.size)
        if geometry.frequencies.size < self.components + 2:
            raise InputError(f"cleaning needs {self.components + 2} channels or more")
        if not (
            self.radii_sigma
            and 0 < min(self.radii_sigma) <= max(self.radii_sigma) <= 100
            and 0 <= self.redshift_error < 1
        ):
            raise InputError("radii_sigma must lie between 0 and 100, and redshift_error between 0 and 1")
        k_max = beam_limit(geometry.beam_fwhm_arcsec.min(), 0.01)
        k_max = min(k_max, beam_limit(geometry.beam_fwhm_arcsec.max(), 1e-15))
        grid = FlatGrid(
            geometry.shape, geometry.pixel_arcsec, poker_edges(geometry.shape, geometry.pixel_arcsec, k_max)
        )
        k = grid.centres[grid.reported]
        if not (averaged := (k >= self.k_range[0]) & (k <= self.k_range[1])).any():
            raise InputError(
                f"no bin lies in k_range, {self.k_range[0]:g} to {self.k_range[1]:g}/arcmin; "
                f"this field's run from {k[0]:.3g} to {k[-1]:.3g}"
            )
        check_beam(grid, geometry.beam_fwhm_arcsec.min(), fit_noise=noisy)
        return grid, averaged

    def cleanings(self, threads: int | None = None) -> dict[str, Cleaning]:
        return {
            "PCA": Cleaning("pca", components=self.components),
            "arPLS": Cleaning("arpls", self.lam, threads=threads),
        }

    def survey(self, sky: MockSky) -> Table:
        """The bright galaxies as a survey would list them, with errors in their redshifts."""
        table = Table({name: sky.catalogue[name][sky.bright] for name in ("ra", "dec", "redshift", "Mstar")})
        rng = stream(sky.seed, "redshift errors", 0)
        table["redshift"] = scatter_redshifts(table["redshift"], self.redshift_error, rng)
        table["redshift_error"] = self.redshift_error * (1 + table["redshift"])
        table.meta["SYNTHET"] = True
        return table

    def interlopers(self, sky: MockSky) -> Interlopers:
        """The survey's galaxies, to be masked."""
        return Interlopers.from_catalogue(self.survey(sky), sky.geometry, None, self.redshift_error)

    def analyse(
        self, sky: MockSky, channels: Sequence[int], *, whole_band: bool = False, report: Report = silent
    ) -> FieldAnalysis:
        """Clean the whole mock both ways, then mask and measure each component of some channels."""
        geometry = sky.geometry
        fit_noise, results = bool(np.any(sky.noise_Jy_sr)), []
        grid, averaged = self.grid(geometry, noisy=fit_noise)
        sources = self.interlopers(sky)
        maps, band_power, error = self._clean(sky, channels, whole_band, report)
        for done, channel in enumerate(channels):
            report("Masking and measuring", done / len(channels))
            images = {name: sky.map(channel, name) for name in INTRINSIC} | maps[channel]
            beam = geometry.beam_fwhm_arcsec[channel]
            whole, masked = Poker(grid, np.ones(geometry.shape), beam), {}
            for radius in self.radii_sigma:
                mask = sources.mask(channel, radius, widening=self.widening, periodic=True)
                power = {}
                if mask.mean() >= MIN_AREA:
                    estimator = Poker(grid, mask, beam)
                    power = {name: estimator.power(images[name]) for name in MASKED}
                    if fit_noise:
                        estimator = Poker(grid, mask, beam, fit_noise=True)
                    power[CLEANED] = estimator.power(images[CLEANED])
                masked[radius] = Masked(mask, power)
            intrinsic = {name: whole.power(images[name]) for name in (*INTRINSIC, *METHODS)}
            results.append(ChannelAnalysis(channel, intrinsic, masked))
        return FieldAnalysis(geometry, grid.centres[grid.reported], averaged, results, band_power, error)

    def _clean(
        self, sky: MockSky, channels: Sequence[int], whole_band: bool, report: Report
    ) -> tuple[dict[int, dict[str, Any]], dict[str, Array], Array]:
        """Each method's residual continuum in `channels`, and the two summaries of the whole band."""
        geometry = sky.geometry
        report("Summing the components", None)
        cube = sky.cube("total").data
        kept = range(len(cube)) if whole_band else channels
        ring = self.band_ring(geometry)
        maps: dict[int, dict[str, Any]] = {channel: {} for channel in channels}
        band: dict[str, list[float]] = {name: [] for name in ("continuum", "CII_DL14", "CII_L18", *METHODS)}
        errors = []
        for method, cleaning in self.cleanings(sky.threads).items():
            lines = cleaning.lines(cube, kept, report)[0]
            for place, channel in enumerate(kept):
                truth = sky.map(channel, "continuum")
                images = {method: cube[channel] - lines[place] - truth}
                if channel in maps:
                    maps[channel] |= images | {CLEANED: lines[place].copy()}
                if whole_band and method == "arPLS":
                    images |= {"continuum": truth} | {
                        name: sky.map(channel, name) for name in ("CII_DL14", "CII_L18")
                    }
                    relative = images[method][truth > 0] / truth[truth > 0]
                    errors.append((relative.mean(), relative.std()) if relative.size else (np.nan, np.nan))
                for name, image in images.items() if whole_band else ():
                    band[name].append(ring.power(image, geometry.beam_fwhm_arcsec[channel]))
            del lines
        return maps, {name: np.array(values) for name, values in band.items() if values}, np.array(errors).T

    def band_range(self, geometry: Geometry) -> tuple[float, float]:
        """The k just above `k_range` at which every channel is measured: about 0.26/arcmin by default."""
        high = self.k_range[1]
        return high, high + max(high / 6, 120 / (min(geometry.shape) * geometry.pixel_arcsec))

    def band_ring(self, geometry: Geometry) -> Ring:
        return Ring(geometry.shape, geometry.pixel_arcsec, *self.band_range(geometry))

    def co_by_mass(self, sky: MockSky, channel: int, log10_M: Array) -> tuple[dict[str, Array], Array]:
        """The power in `k_range` of each CO line, and of all, from galaxies up to each stellar mass.

        Also the number of CO emitters up to each mass.
        """
        geometry, mass = sky.geometry, np.asarray(sky.catalogue["Mstar"])
        widen = 30 / (min(geometry.shape) * geometry.pixel_arcsec)
        ring = Ring(
            geometry.shape,
            geometry.pixel_arcsec,
            min(self.k_range[0], self.k_range[1] - 2 * widen),
            self.k_range[1],
        )
        powers, counts = {}, np.zeros(log10_M.size)
        for line in (*(column[1:] for column in CO_COLUMNS_GHZ), "CO"):
            rows, flux = sky.sources(channel, line)
            if rows.size:
                below = mass[rows] <= 10 ** log10_M[:, None]
                size = geometry.shape[0] * geometry.shape[1]
                images = (
                    np.bincount(sky.pixel[rows], flux * chosen / geometry.pixel_sr, size) for chosen in below
                )
                powers[line] = np.array([ring.power(image.reshape(geometry.shape)) for image in images])
                counts = below.sum(axis=1)
        return powers, counts
