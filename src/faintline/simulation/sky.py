"""A catalogue seen by an instrument. Maps are made when they are asked for, a channel at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.display import described
from faintline.core.errors import InputError
from faintline.core.memory import require_memory
from faintline.core.progress import Report, silent
from faintline.core.work import Seed, ordered_map, row_chunks, stream
from faintline.physics.instruments import Instrument
from faintline.physics.units import C_KM_S
from faintline.records.catalogues import FLUX_COLUMNS
from faintline.records.cubes import Cube, Facts, Geometry
from faintline.simulation.beam import smooth
from faintline.simulation.catalogue import complete_catalogue, draw_with_pixels, properties_of
from faintline.simulation.components import COMPONENTS, LINE_PARTS, MODELLED_CII, parts_of
from faintline.simulation.continuum import ContinuumBasis, continuum_basis, continuum_flux
from faintline.simulation.model import SkyModel
from faintline.simulation.widths import Emitters

Map: TypeAlias = NDArray[np.float32]


def white_noise(geometry: Geometry, rms: ArrayLike, seed: Seed, channel: int) -> Map:
    """Gaussian noise in Jy/sr, for the `channel` of that index in `geometry`, from `seed`.

    `rms` is per voxel, in Jy/sr: one value, or one for each channel.
    """
    level = np.broadcast_to(rms, geometry.frequencies.shape)[channel]
    if level == 0:
        return np.zeros(geometry.shape, np.float32)
    # Keyed by frequency, so that a channel keeps its noise in a selection of channels.
    rng = stream(seed, "noise", round(geometry.frequencies[channel] * 1e9))
    return np.float32(level) * rng.standard_normal(geometry.shape, np.float32)


@dataclass(frozen=True, eq=False, repr=False)
class MockSky:
    """A catalogue seen by an instrument. Maps, in Jy/sr, are made when they are asked for.

    catalogue: the galaxies, as `complete_catalogue` gives them. Those outside the field are left out.
    geometry: the pixels, channels and beams.
    model: gives the dust templates, the [CII] relation, the lines' widths and which galaxies are bright.
    noise_Jy_sr: the rms in a voxel, which the beam does not smooth: one value, or one for each channel.
    seed: that of the noise.
    threads: how many make the maps; by default one a core, up to 8. The maps do not depend on it.

    A `component` is a name such as "total", "continuum", "CO" or "CII", or a sum such as "CII + faint".
    """

    catalogue: Table
    geometry: Geometry
    model: SkyModel
    noise_Jy_sr: ArrayLike = 0.0
    seed: Seed = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("redshift", "ra", "dec", "Mstar", *properties_of(self.model)):
            if name not in self.catalogue.columns:
                raise InputError(f"the catalogue has no column '{name}'; pass it through complete_catalogue")
        check_noise(self.noise_Jy_sr, self.geometry)
        self.model.check_lines(self.geometry, own_galaxies=True)

    def __repr__(self) -> str:
        return described(self, galaxies=len(self.catalogue), geometry=self.geometry, seed=self.seed)

    @classmethod
    def draw(
        cls,
        geometry: Geometry,
        model: SkyModel,
        seed: Seed,
        *,
        galaxies: Table | None = None,
        noise_Jy_sr: ArrayLike = 0.0,
        threads: int | None = None,
        report: Report = silent,
    ) -> Self:
        """A new field of `model` in `geometry`. `seed` is a whole number or several, such as (run, field).

        Given `galaxies`, only the columns that they lack are drawn. `noise_Jy_sr` and `threads` are those of
        the class, and `report(message, fraction)` is told of the progress.
        """
        model.check_lines(geometry, own_galaxies=galaxies is not None)
        if galaxies is not None:
            catalogue = complete_catalogue(galaxies, model, seed, threads=threads, report=report)
            return cls(catalogue, geometry, model, noise_Jy_sr, seed, threads)
        catalogue, pixel = draw_with_pixels(geometry, model, seed, threads, report)
        sky = cls(catalogue, geometry, model, noise_Jy_sr, seed, threads)
        vars(sky)["pixel"] = pixel  # fills the cache, which saves projecting the galaxies back
        return sky

    @cached_property
    def pixel(self) -> Indices:
        """Each galaxy's index in a flattened map, or -1."""
        ra, dec = np.asarray(self.catalogue["ra"]), np.asarray(self.catalogue["dec"])
        pixel = np.empty(ra.size, np.intp)
        chunks = row_chunks(ra.size)
        found = ordered_map(lambda rows: self.geometry.pixel_of(ra[rows], dec[rows]), chunks, self.threads)
        for rows, index in zip(chunks, found, strict=True):
            pixel[rows] = index
        return pixel

    @cached_property
    def bright(self) -> Flags:
        """Which galaxies are above the model's mass limits."""
        z, mass = np.asarray(self.catalogue["redshift"]), np.asarray(self.catalogue["Mstar"])
        bright = np.empty(z.size, bool)
        for rows in row_chunks(z.size):
            bright[rows] = self.model.bright.selects(z[rows], mass[rows])
        return bright

    def map(self, channel: int, component: str = "total", *, beam: bool = True) -> Map:
        """The (y, x) map of a `component` in Jy/sr, smoothed if `beam`.

        `channel` is an index, which `geometry.channel` finds from a frequency.
        """
        parts = self._parts(component)
        if "continuum" in parts:
            image = self._continuum.flat_map(channel)
        else:
            image = np.zeros(self.geometry.shape, np.float32).ravel()
        for part in parts:
            for rows, flux in self._line_sources(channel, part):
                np.add.at(image, self.pixel[rows], (flux / self.geometry.pixel_sr).astype(np.float32))
        image = image.reshape(self.geometry.shape)
        if beam and parts != ["noise"]:
            image = smooth(image, self.geometry.beam_sigma_arcsec[channel] / self.geometry.pixel_arcsec)
        if "noise" in parts and np.any(self.noise_Jy_sr):
            image += white_noise(self.geometry, self.noise_Jy_sr, self.seed, channel)
        return image

    def maps(self, components: Sequence[str] = COMPONENTS, *, beam: bool = True) -> Iterator[dict[str, Map]]:
        """For each channel in turn, the maps of `components` by name, in Jy/sr and smoothed if `beam`."""
        parts = {part for component in components for part in self._parts(component)}
        # What the channels share is made before the threads start.
        _ = self.bright, self._emitters
        if "continuum" in parts:
            _ = self._continuum
        return ordered_map(
            lambda channel: {name: self.map(channel, name, beam=beam) for name in components},
            range(self.geometry.frequencies.size),
            self.threads,
        )

    def cube(self, component: str = "total", *, beam: bool = True, out: Map | None = None) -> Cube:
        """The whole cube of a `component`, in Jy/sr and single precision, smoothed if `beam`.

        It overwrites `out`, an earlier cube's data, if that is given.
        """
        size = 4 * np.prod(self.geometry.cube_shape, dtype=float)
        require_memory(
            size, f"a cube of shape {self.geometry.cube_shape}", "take its channels from MockSky.maps"
        )
        data = np.empty(self.geometry.cube_shape, np.float32) if out is None else out
        for plane, maps in zip(data, self.maps([component], beam=beam), strict=True):
            plane[...] = maps[component]
        geometry = self.geometry if beam else replace(self.geometry, beam_fwhm_arcsec=np.zeros(1))
        return Cube(data, geometry, synthetic=True, facts=Facts.of_mock_sky(geometry.has_beam))

    def splits(self, count: int) -> list[Cube]:
        """The "total" cube as `count` equal parts of the observing time would each see it."""
        total = self.cube()
        size = 4 * count * np.prod(self.geometry.cube_shape, dtype=float)
        require_memory(size, f"{count} splits of shape {self.geometry.cube_shape}", "use MockSky.split_maps")
        data = np.stack([self.split_maps(*each, count) for each in enumerate(total.data)], axis=1)
        return [replace(total, data=split) for split in data]

    def split_maps(self, channel: int, total: Map, count: int) -> Map:
        """`count` maps of a `channel` with independent noise, in Jy/sr, whose mean is its `total` map."""
        if count < 2 or not np.any(self.noise_Jy_sr):
            raise InputError("splits differ in their noise, so there must be two or more, and noise_Jy_sr")
        seeds = [(*np.ravel(self.seed).tolist(), count, number + 1) for number in range(count)]
        draws = np.array([white_noise(self.geometry, self.noise_Jy_sr, seed, channel) for seed in seeds])
        return total + np.float32(np.sqrt(count)) * (draws - draws.mean(axis=0))

    def sources(self, channel: int, component: str) -> tuple[Indices, Array]:
        """The rows of the galaxies that add to a `component` in a `channel`, and their fluxes in Jy."""
        parts = self._parts(component)
        flux = np.zeros(len(self.catalogue))
        if "continuum" in parts:
            for chunk in row_chunks(flux.size):
                flux[chunk] = continuum_flux(
                    self.catalogue, self.model.dust, self.geometry.frequencies[channel], chunk
                )[0]
            flux[self.pixel < 0] = 0
        for part in parts:
            for rows, line in self._line_sources(channel, part):
                flux[rows] += line
        shining = np.flatnonzero(flux)
        return shining, flux[shining]

    def levels(self, channel: int, component: str) -> tuple[float, float]:
        """The mean (Jy/sr) and Poisson level (Jy^2/sr) of a `component` in a `channel`, from its sources."""
        flux = self.sources(channel, component)[1]
        return float(flux.sum() / self.geometry.area_sr), float(np.square(flux).sum() / self.geometry.area_sr)

    def _parts(self, component: str) -> list[str]:
        cii = MODELLED_CII if "CII" in self.model.lines else f"CII_{self.model.cii.model}"
        return [cii if part == "CII" else part for part in parts_of(component)]

    @cached_property
    def _continuum(self) -> ContinuumBasis:
        return continuum_basis(self.catalogue, self.model.dust, self.geometry, self.pixel, self.threads)

    @cached_property
    def _emitters(self) -> Emitters:
        z, mass = np.asarray(self.catalogue["redshift"]), np.asarray(self.catalogue["Mstar"])
        return Emitters.of(np.flatnonzero(self.pixel >= 0), z, mass, self.model.widths)

    def _line_sources(self, channel: int, part: str) -> Iterator[tuple[Indices, Array]]:
        """For each line of a part, the rows that have it in a channel, and their mean Jy across that."""
        columns, bright = LINE_PARTS.get(part, ((), None))
        low, high = (edges[channel] for edges in self.geometry.channel_edges)
        for column in columns:
            rows, share = self._emitters.between(FLUX_COLUMNS[column].nu_GHz, low, high)
            if bright is not None:
                kept = self.bright[rows] == bright
                rows, share = rows[kept], share[kept]
            observed = FLUX_COLUMNS[column].nu_GHz / (1 + np.asarray(self.catalogue["redshift"])[rows])
            per_flux = observed / (C_KM_S * self.geometry.channel_widths[channel])
            yield rows, np.asarray(self.catalogue[column])[rows] * per_flux * share


def check_noise(rms: ArrayLike, geometry: Geometry) -> None:
    """Refuse a noise level that does not fit the channels."""
    Instrument(nu_GHz=geometry.frequencies, pixel_arcsec=geometry.pixel_arcsec, noise_Jy_sr=rms)
