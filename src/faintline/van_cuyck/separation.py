"""The analysis of Van Cuyck et al. 2023 on a mock field, whose every component is known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from faintline.cleaning import Cleaning, Interlopers, Masking
from faintline.cleaning.baselines import check_lam
from faintline.cleaning.components import check_channels
from faintline.cleaning.masks import MAX_RADIUS_SIGMA
from faintline.core.arrays import Array, Flags
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.core.progress import Report, silent
from faintline.physics.lines import MOCK_LINES
from faintline.pipeline import mock_interlopers, survey_catalogue
from faintline.pipeline.steps import MIN_AREA
from faintline.records.cubes import Geometry
from faintline.simulation import MockSky
from faintline.simulation.summary import reported_channels
from faintline.spectra import FlatGrid, Poker, beam_limit, poker_edges
from faintline.spectra.flat import check_beam
from faintline.spectra.flat_bins import Ring
from faintline.van_cuyck.powers import CLEANED, METHODS, ChannelPowers, COByMass, MaskedPowers, WholeBand
from faintline.van_cuyck.result import FieldAnalysis

MASKED = ("interlopers", "bright", "faint", "CO_bright", "CO_faint", "CI_bright", "CI_faint", "CII", "lines")
INTRINSIC = ("continuum", "CO", "CI", *MASKED)
MAX_RADII = 8
_CII_RELATIONS = ("CII_DL14", "CII_L18")


@dataclass(frozen=True)
class Separation:
    """The settings of the analysis; by default, those of Van Cuyck et al. 2023.

    lam: the stiffness of arPLS.
    components: how many principal components PCA removes.
    radii_sigma [beam sigmas]: the radii of the masks.
    k_range [1/arcmin]: the bins that the tables average, without 2 pi.
    redshift_error: sigma_z / (1 + z), which is added to the catalogue that the masks are made from.
    widening: a galaxy is masked in every channel that its lines reach within this many errors.
    """

    lam: float = 1.0
    components: int = Cleaning.components
    radii_sigma: tuple[float, ...] = (1.5, 2.0, 2.5, 3.0)
    k_range: tuple[float, float] = (0.12, 0.24)
    redshift_error: float = cast(float, Masking.redshift_error)  # a mock survey has no column of errors
    widening: float = Masking.widening

    __repr__ = short_repr

    def __post_init__(self) -> None:
        object.__setattr__(self, "radii_sigma", tuple(sorted(set(map(float, self.radii_sigma)))))
        object.__setattr__(self, "k_range", (min(self.k_range), max(self.k_range)))
        check_lam(self.lam)
        if self.components < 1:
            raise InputError(f"components must be 1 or more, not {self.components}")
        if not 1 <= len(self.radii_sigma) <= MAX_RADII:
            raise InputError(f"radii_sigma must list 1 to {MAX_RADII} radii")
        if not all(0 < radius <= MAX_RADIUS_SIGMA for radius in self.radii_sigma):
            raise InputError(f"radii_sigma must lie between 0 and {MAX_RADIUS_SIGMA:g}")
        self._masking()

    def grid(self, geometry: Geometry, *, noisy: bool = False) -> tuple[FlatGrid, Flags]:
        """POKER's bins as far as the beams of `geometry` allow, and which of them lie within `k_range`.

        A field that the settings do not suit is refused. If it is `noisy`, the noise must be measurable.
        """
        check_channels(geometry.frequencies.size)
        if geometry.frequencies.size < self.components + 2:
            raise InputError(f"cleaning needs {self.components + 2} channels or more")
        beams = geometry.beam_fwhm_arcsec
        k_max = min(beam_limit(beams.min(), 0.01), beam_limit(beams.max(), 1e-15))
        edges = poker_edges(geometry.shape, geometry.pixel_arcsec, k_max)
        grid = FlatGrid(geometry.shape, geometry.pixel_arcsec, edges)
        k = grid.centres[grid.reported]
        if not (averaged := (k >= self.k_range[0]) & (k <= self.k_range[1])).any():
            raise InputError(
                f"no bin lies in k_range, {self.k_range[0]:g} to {self.k_range[1]:g}/arcmin; "
                f"this field's run from {k[0]:.3g} to {k[-1]:.3g}"
            )
        check_beam(grid, beams.min(), fit_noise=noisy)
        return grid, averaged

    def memory_needed(self, geometry: Geometry, *, noisy: bool = False) -> float:
        """The bytes that `analyse` takes for a field of `geometry`. `noisy` is that of `grid`."""
        grid, _ = self.grid(geometry, noisy=noisy)
        # The cube, the same after cleaning, and two tables of the bins' transforms.
        return grid.size * (8.0 * geometry.frequencies.size + 4 * grid.counts.size)

    def analyse(
        self,
        sky: MockSky,
        frequencies_GHz: Sequence[float] | None = None,
        *,
        plots: bool = True,
        report: Report = silent,
    ) -> FieldAnalysis:
        """Clean the whole of `sky` both ways, then mask and measure each component of some channels.

        frequencies_GHz: those channels; by default the highest, the middle and the lowest.
        plots: also measure what only the first three figures show, which takes every channel.
        report: is called with a message and the fraction done.
        """
        channels = reported_channels(sky.geometry, frequencies_GHz)
        grid, averaged = self.grid(sky.geometry, noisy=bool(np.any(sky.noise_Jy_sr)))
        sources = mock_interlopers(sky, self._masking())
        cleaned, band = self._clean(sky, channels, plots, report)
        results = []
        for done, channel in enumerate(channels):
            report("Masking and measuring", done / len(channels))
            results.append(self._measure(sky, channel, grid, sources, cleaned[channel]))
        return FieldAnalysis(
            geometry=sky.geometry,
            k=grid.centres[grid.reported],
            averaged=averaged,
            channels=results,
            survey=survey_catalogue(sky, self._masking()),
            redshift_error=self.redshift_error,
            band=band,
            co_by_mass=self._co_by_mass(sky, channels[0]) if plots else None,
        )

    def _masking(self) -> Masking:
        return Masking(redshift_error=self.redshift_error, widening=self.widening)

    def _measure(
        self, sky: MockSky, channel: int, grid: FlatGrid, sources: Interlopers, cleaned: Mapping[str, Array]
    ) -> ChannelPowers:
        images = {name: sky.map(channel, name) for name in INTRINSIC} | dict(cleaned)
        beam = sky.geometry.beam_fwhm_arcsec[channel]
        masked = {}
        for radius in self.radii_sigma:
            mask = sources.mask(channel, radius, widening=self.widening, periodic=True)
            power = {}
            if mask.mean() >= MIN_AREA:
                estimator = Poker(grid, mask, beam)
                power = {name: estimator.power(images[name]) for name in MASKED}
                if np.any(sky.noise_Jy_sr):
                    estimator = Poker(grid, mask, beam, fit_noise=True)
                power[CLEANED] = estimator.power(images[CLEANED])
            masked[radius] = MaskedPowers(mask, power)
        whole = Poker(grid, np.ones(grid.shape), beam)
        intrinsic = {name: whole.power(images[name]) for name in (*INTRINSIC, *METHODS)}
        return ChannelPowers(channel, intrinsic, masked)

    def _clean(
        self, sky: MockSky, channels: Sequence[int], whole_band: bool, report: Report
    ) -> tuple[dict[int, dict[str, Array]], WholeBand | None]:
        """The maps in `channels` of each method's residual continuum and of what arPLS leaves."""
        geometry = sky.geometry
        report("Summing the components", None)
        cube = sky.cube("total").data
        kept = range(len(cube)) if whole_band else channels
        # Every channel is measured just above k_range: at about 0.26/arcmin by default.
        low = self.k_range[1]
        k_range = (low, low + max(low / 6, 120 / (min(geometry.shape) * geometry.pixel_arcsec)))
        ring = Ring(geometry.shape, geometry.pixel_arcsec, *k_range)
        cleanings = {
            "PCA": Cleaning("pca", components=self.components),
            "arPLS": Cleaning("arpls", self.lam, threads=sky.threads),
        }
        maps: dict[int, dict[str, Any]] = {channel: {} for channel in channels}
        band = {name: np.empty(len(cube)) for name in ("continuum", *_CII_RELATIONS, *METHODS)}
        errors = []
        for method, cleaning in cleanings.items():
            lines = cleaning.lines(cube, kept, report)
            for place, channel in enumerate(kept):
                truth = sky.map(channel, "continuum")
                images = {method: cube[channel] - lines[place] - truth}
                if channel in maps:
                    maps[channel] |= images | {CLEANED: lines[place].copy()}
                if not whole_band:
                    continue
                if method == "arPLS":
                    images |= {"continuum": truth} | {name: sky.map(channel, name) for name in _CII_RELATIONS}
                    relative = images[method][truth > 0] / truth[truth > 0]
                    errors.append((relative.mean(), relative.std()) if relative.size else (np.nan, np.nan))
                for name, image in images.items():
                    band[name][channel] = ring.power(image, geometry.beam_fwhm_arcsec[channel])
            del lines
        return maps, WholeBand(k_range, band, np.array(errors).T) if whole_band else None

    def _co_by_mass(self, sky: MockSky, channel: int) -> COByMass:
        geometry = sky.geometry
        log10_M = np.arange(7.3, 12.5, 0.3)
        mass = np.asarray(sky.catalogue["Mstar"])
        size = geometry.shape[0] * geometry.shape[1]
        low, high = self.k_range
        low = min(low, high - 60 / (min(geometry.shape) * geometry.pixel_arcsec))  # so that it holds modes
        ring = Ring(geometry.shape, geometry.pixel_arcsec, low, high)
        rest_GHz = {name: line.nu_GHz for name, line in MOCK_LINES.items() if line.species == "CO"}
        powers = {}
        emitters = np.zeros(log10_M.size)
        for line in (*rest_GHz, "CO"):
            rows, flux = sky.sources(channel, line)
            if rows.size:
                below = mass[rows] <= 10 ** log10_M[:, None]
                images = (
                    np.bincount(sky.pixel[rows], flux * chosen / geometry.pixel_sr, size) for chosen in below
                )
                powers[line] = np.array([ring.power(image.reshape(geometry.shape)) for image in images])
                emitters = below.sum(axis=1)
        bright = sky.model.bright
        z = np.array([*rest_GHz.values()]) / geometry.frequencies[channel] - 1
        limits = np.append(bright.log10_M, np.nan)[np.searchsorted(bright.z_max, z)]
        return COByMass(log10_M, powers, emitters, dict(zip(rest_GHz, limits, strict=True)))
