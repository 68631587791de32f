"""A catalogue seen by an instrument. Maps are made when they are asked for, a channel at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError, suggest
from faintline.core.memory import require_memory
from faintline.core.progress import Report, silent
from faintline.core.work import Seed, ordered_map, row_chunks, stream
from faintline.physics.units import C_KM_S
from faintline.records.catalogues import CI_COLUMNS_GHZ, CII_COLUMNS_GHZ, CO_COLUMNS_GHZ, INTERLOPERS_GHZ
from faintline.records.cubes import Cube, Facts, Geometry
from faintline.simulation.beam import smooth
from faintline.simulation.catalogue import PROPERTIES, draw_catalogue
from faintline.simulation.continuum import ContinuumBasis, continuum_basis, continuum_flux
from faintline.simulation.model import SkyModel

Map: TypeAlias = NDArray[np.float32]

COMPONENTS = ("continuum", "CO_bright", "CO_faint", "CI_bright", "CI_faint", "CII")
"""The parts that add up to the sky."""

_SUMS = {
    "CO": ("CO_bright", "CO_faint"),
    "CI": ("CI_bright", "CI_faint"),
    "bright": ("CO_bright", "CI_bright"),
    "faint": ("CO_faint", "CI_faint"),
    "interlopers": COMPONENTS[1:-1],
    "lines": COMPONENTS[1:],
    "sky": COMPONENTS,
    "total": (*COMPONENTS, "noise"),
}
# The flux columns in each part, and whether it has the bright galaxies, the faint ones or all.
_LINES: dict[str, tuple[Iterable[str], bool | None]] = {
    "CO_bright": (CO_COLUMNS_GHZ, True),
    "CO_faint": (CO_COLUMNS_GHZ, False),
    "CI_bright": (CI_COLUMNS_GHZ, True),
    "CI_faint": (CI_COLUMNS_GHZ, False),
    "CII_DL14": (["ICII_de_Looze"], None),
    "CII_L18": (["ICII_Lagache"], None),
} | {column[1:]: ([column], None) for column in INTERLOPERS_GHZ}
_REST_GHZ = INTERLOPERS_GHZ | CII_COLUMNS_GHZ

NAMES = tuple(dict.fromkeys((*COMPONENTS, "noise", *_SUMS, *_LINES)))


def parts_of(component: str) -> list[str]:
    """What a name, or a sum of names such as "CII + faint", is made of."""
    parts: list[str] = []
    for name in map(str.strip, component.split("+")):
        if name not in NAMES:
            raise InputError(f"there is no component '{name}'; {suggest(name, NAMES)}")
        parts += _SUMS.get(name, [name])
    emission = [piece for part in parts for piece in _emission(part)]
    if len(set(emission)) < len(emission):
        raise InputError(f"'{component}' holds {max(emission, key=emission.count)[0]} twice")
    return parts


def _emission(part: str) -> list[tuple[str, bool]]:
    """A part's lines, from bright and from faint galaxies. The two [CII] relations are of one line."""
    if part.startswith("CII") or part not in _LINES:
        return [(part.partition("_")[0], True)]
    columns, bright = _LINES[part]
    return [(column[1:], kind) for column in columns for kind in (True, False) if bright in (kind, None)]


def white_noise(geometry: Geometry, rms: ArrayLike, seed: Seed, channel: int) -> Map:
    """One channel of Gaussian noise. `rms` is per voxel, in Jy/sr: one value, or one for each channel."""
    level = np.broadcast_to(rms, geometry.frequencies.shape)[channel]
    if level == 0:
        return np.zeros(geometry.shape, np.float32)
    # Keyed by frequency, so that a channel keeps its noise in a selection of channels.
    rng = stream(seed, "noise", round(geometry.frequencies[channel] * 1e9))
    return np.float32(level) * rng.standard_normal(geometry.shape, np.float32)


@dataclass(frozen=True, eq=False)
class MockSky:
    """The maps, in Jy/sr, of a complete catalogue. Galaxies outside the field are left out.

    A `component` is one of `NAMES`, or a sum of them. `seed` is that of the noise, which the beam does not
    smooth. `model` gives the dust templates, the [CII] relation and the limit between bright and faint.
    """

    catalogue: Table
    geometry: Geometry
    model: SkyModel
    noise_Jy_sr: ArrayLike = 0.0
    seed: Seed = 0
    threads: int | None = None

    def __post_init__(self) -> None:
        for name in ("redshift", "ra", "dec", "Mstar", *PROPERTIES):
            if name not in self.catalogue.columns:
                raise InputError(f"the catalogue has no column '{name}'; pass it through complete_catalogue")
        check_noise(self.noise_Jy_sr, self.geometry)

    @classmethod
    def draw(
        cls,
        geometry: Geometry,
        model: SkyModel,
        seed: Seed,
        *,
        noise_Jy_sr: ArrayLike = 0.0,
        threads: int | None = None,
        report: Report = silent,
    ) -> "MockSky":
        """A new field."""
        catalogue = draw_catalogue(geometry, model, seed, threads=threads, report=report)
        return cls(catalogue, geometry, model, noise_Jy_sr, seed, threads)

    @cached_property
    def pixel(self) -> Indices:
        """Each galaxy's index in a flattened map, or -1."""
        ra, dec = np.asarray(self.catalogue["ra"]), np.asarray(self.catalogue["dec"])
        pixel, chunks = np.empty(ra.size, np.intp), row_chunks(ra.size)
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
        """One channel's (y, x) map. `geometry.channel` finds the channel of a frequency."""
        parts = self._parts(component)
        has_dust = "continuum" in parts
        image = (
            self._continuum.flat_map(channel)
            if has_dust
            else np.zeros(self.geometry.shape, np.float32).ravel()
        )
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
        """The maps of several components for each channel in turn, made on threads."""
        parts = {part for component in components for part in self._parts(component)}
        # What the channels share is made before the threads start.
        _ = self.bright, self._emitters, "continuum" in parts and self._continuum
        return ordered_map(
            lambda channel: {name: self.map(channel, name, beam=beam) for name in components},
            range(self.geometry.frequencies.size),
            self.threads,
        )

    def cube(self, component: str = "total", *, beam: bool = True) -> Cube:
        """A whole cube, in single precision."""
        size = 4 * np.prod(self.geometry.cube_shape, dtype=float)
        require_memory(
            size, f"a cube of shape {self.geometry.cube_shape}", "take its channels from MockSky.maps"
        )
        data = np.empty(self.geometry.cube_shape, np.float32)
        for plane, maps in zip(data, self.maps([component], beam=beam), strict=True):
            plane[...] = maps[component]
        geometry = self.geometry if beam else replace(self.geometry, beam_fwhm_arcsec=np.zeros(1))
        return Cube(data, geometry, synthetic=True, facts=Facts.of_mock_sky(geometry.has_beam))

    def sources(self, channel: int, component: str) -> tuple[Indices, Array]:
        """The rows of the galaxies that shine in a channel, and their flux densities there in Jy."""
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
        """The mean intensity (Jy/sr) and Poisson level (Jy^2/sr) of a channel, from the catalogue."""
        flux = self.sources(channel, component)[1]
        return float(flux.sum() / self.geometry.area_sr), float(np.square(flux).sum() / self.geometry.area_sr)

    def _parts(self, component: str) -> list[str]:
        return [f"CII_{self.model.cii.model}" if part == "CII" else part for part in parts_of(component)]

    @cached_property
    def _continuum(self) -> ContinuumBasis:
        return continuum_basis(self.catalogue, self.model.dust, self.geometry, self.pixel, self.threads)

    @cached_property
    def _emitters(self) -> dict[str, list[Indices]]:
        """For each line and channel, the rows of the galaxies in the field that have the line there."""
        z = np.asarray(self.catalogue["redshift"])
        # In order of redshift a channel's galaxies are neighbours, so every line shares one index.
        order = np.argsort(np.where(self.pixel < 0, np.inf, z))[: np.count_nonzero(self.pixel >= 0)]
        z, edges = z[order], np.array(self.geometry.channel_edges)
        return {
            column: [order[start:stop] for stop, start in np.searchsorted(z, rest / edges - 1, "right").T]
            for column, rest in _REST_GHZ.items()
        }

    def _line_sources(self, channel: int, part: str) -> Iterator[tuple[Indices, Array]]:
        """A line has no width: all its flux is spread over the one channel that holds it."""
        columns, bright = _LINES.get(part, ((), None))
        for column in columns:
            rows = np.sort(self._emitters[column][channel])
            if bright is not None:
                rows = rows[self.bright[rows] == bright]
            observed = _REST_GHZ[column] / (1 + np.asarray(self.catalogue["redshift"])[rows])
            per_flux = observed / (C_KM_S * self.geometry.channel_widths[channel])
            yield rows, np.asarray(self.catalogue[column])[rows] * per_flux


def check_noise(rms: ArrayLike, geometry: Geometry) -> None:
    """Refuse a noise level that does not fit the channels."""
    level, channels = np.asarray(rms, dtype=float), geometry.frequencies.size
    if level.shape not in ((), (1,), (channels,)):
        raise InputError(f"noise_Jy_sr has {level.size} values, but there are {channels} channels")
    if not ((level >= 0) & (level < 1e20)).all():
        raise InputError("noise_Jy_sr must be finite, and not negative")
