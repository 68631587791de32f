"""A galaxy survey to cross with a cube: its catalogue and its selection, put on the cube's voxels."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices
from faintline.core.display import short_repr
from faintline.core.errors import InputError, located
from faintline.core.files import FilePath
from faintline.io.catalogue_reader import Catalogue
from faintline.io.objects import Weights, objects_in, objects_of, open_objects
from faintline.pipeline.catalogues import in_frame_of, refuse_unstated_errors, relative_errors
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.selections import covered, shared_pattern, smooth_in_redshift, smoothed
from faintline.records.cubes import Geometry
from faintline.records.objects import Objects
from faintline.theory.fields import RedshiftDistribution

_ERRORS = "redshift_error"
_HARMLESS_ERROR = 1e-5  # sigma_z / (1 + z): 1% of a channel at a resolving power of 1000
_LEAST_GALAXIES = 10
_MAX_UNCOVERED = 0.2  # of the galaxies that a stated selection expects
_MAX_DAMPING_ERROR = 0.05
_MAX_UNEVENNESS, _SURE = 0.1, 4  # rms across the map, and how many errors show it
_THINNEST_SLAB, _MOST_SLABS = 0.02, 8  # in ln(1 + z): 60 to 100 Mpc


@dataclass(frozen=True, eq=False)
class GalaxySurvey:
    """The `objects` of a survey, each one's sigma_z in `redshift_errors`, and what is known of its selection.

    That is `randoms`, or a `selection`, which is an image or a cube in proportion to the expected density of
    galaxies, and `nz`. Whatever they leave unsaid comes from the galaxies themselves.
    """

    objects: Objects
    redshift_errors: Array
    randoms: Objects | None = None
    selection: Any = None
    nz: RedshiftDistribution | None = None

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if self.selection is None:
            return
        if self.randoms is not None:
            raise InputError("give randoms or a selection, and not both")
        if self.nz is not None and self.selection.ndim == 3:
            raise InputError("a selection cube holds its own n(z), so leave nz out")
        if not (np.isfinite(self.selection) & (self.selection >= 0)).all():
            raise InputError("a selection must be finite, and cannot be negative")

    @classmethod
    def of(
        cls,
        catalogue: Table | FilePath,
        *,
        redshift_error: float | str | None = None,
        weights: Weights | None = None,
        randoms: Objects | Table | FilePath | None = None,
        selection: ArrayLike | None = None,
        nz: RedshiftDistribution | None = None,
        **reading: Any,
    ) -> Self:
        """From a `catalogue` with ra, dec and redshift. `reading` has `columns`, `units`, `rows` and `hdu`.

        `redshift_error` is sigma_z / (1 + z), or the name of a column of sigma_z; by default, the column
        "redshift_error". `weights` are as in `read_objects`. `randoms` is a catalogue too, and it,
        `selection` and `nz` are those of the class.
        """
        if not isinstance(redshift_error, str | None) and not 0 <= redshift_error < 1:
            raise InputError(f"redshift_error is sigma_z / (1 + z), from 0 to 1, not {redshift_error:g}")
        with open_objects(catalogue, more=[_ERRORS], **reading) as opened:
            opened.keep_those_with_redshifts()
            objects = objects_in(opened, weights, None, stated="weight" in (reading.get("columns") or {}))
            z: Any = objects.redshift
            sigma_z = _sigma_z(opened, z, redshift_error)
        if not isinstance(randoms, Objects | None):
            with located("randoms"):
                randoms = objects_of(randoms)
        return cls(objects, sigma_z, randoms, None if selection is None else np.asarray(selection), nz)

    def on(self, geometry: Geometry, rest_GHz: float, channels: Any = slice(None)) -> GriddedGalaxies:
        """The galaxies in these `channels` of a cube of `geometry`, by their line at `rest_GHz`."""
        selection = self.selection
        if selection is not None and selection.shape not in (geometry.shape, geometry.cube_shape):
            raise InputError(
                f"the selection has shape {selection.shape}, not {geometry.shape} or {geometry.cube_shape}"
            )
        placed = _Placed.of(self.objects, geometry.select(channels), rest_GHz)
        z_low, z_high = placed.z_edges
        _require_enough(placed, f"in the cube, which has z = {z_low[-1]:.4g} to {z_high[0]:.4g}")
        if selection is not None and selection.ndim == 3:
            expected, origin = _peaking_at_one(selection[channels]), "the selection cube"
        else:
            expected, origin = self._map_times_nz(placed)
        placed = placed.where(expected.take(placed.voxels) > 0)
        _require_enough(placed, "where the selection is above zero")
        expected *= placed.weight.sum() / expected.sum(dtype=float)
        _require_galaxies_where_expected(placed, expected)
        errors = self.redshift_errors[placed.rows]
        return GriddedGalaxies(
            placed.geometry,
            rest_GHz,
            voxels=placed.voxels,
            galaxy_weights=placed.weight,
            weights=expected,
            origin=origin,
            sigma_z=_one_error(errors, placed.weight, float(np.mean(z_high - z_low)), z_low.size),
            synthetic=self.objects.synthetic,
        )

    def _map_times_nz(self, placed: "_Placed") -> tuple[Any, str]:
        """A cube in proportion to the expected counts, and where it came from."""
        along = None
        if self.selection is not None:
            across, origin = self.selection, "the selection's image"
        elif self.randoms is not None:
            randoms = _Placed.of(self.randoms, placed.geometry, placed.rest_GHz)
            if randoms.rows.size <= placed.rows.size:
                raise InputError(
                    f"the cube holds {randoms.rows.size:,} randoms, which must outnumber its "
                    f"{placed.rows.size:,} galaxies"
                )
            across, origin = smoothed(*randoms.on_sky()), "the randoms"
            if self.randoms.redshift is not None:
                along = randoms.in_channels().weighted
        else:
            across, origin = covered(placed.on_sky().number), "the catalogue's own coverage"
            _require_even(placed, across, self.redshift_errors[placed.rows])

        z_low, z_high = placed.z_edges
        if self.nz is not None:
            within = np.linspace(z_low, z_high, 17)
            along = np.trapezoid(self.nz(within).clip(0), within, axis=0)
            origin += ", and nz"
        elif along is None:
            inside = placed.where(across.take(placed.pixel) > 0)
            _require_enough(inside, "where the selection is above zero")
            along = smooth_in_redshift(*inside.in_channels(), z_high - z_low)
            origin += ", and a smooth n(z)"
        return np.multiply.outer(_peaking_at_one(along), _peaking_at_one(across)), origin


def _sigma_z(catalogue: Catalogue, z: Array, stated: float | str | None) -> Array:
    if stated is None and catalogue.key(_ERRORS):
        stated = _ERRORS
    if stated is None:
        refuse_unstated_errors(catalogue, z, _HARMLESS_ERROR)
        return np.zeros(z.size)
    relative = relative_errors(catalogue, z, stated) if isinstance(stated, str) else stated
    return relative * (1 + z)


def _peaking_at_one(values: Any) -> Any:
    """Single precision then holds a selection in any unit."""
    return (values / (values.max() or 1)).astype(np.float32)


class _Counts(NamedTuple):
    number: Any
    weighted: Any


class _Placed(NamedTuple):
    """The `rows` of a catalogue that lie in a cube. Randoms without redshifts are all in channel 0."""

    geometry: Geometry
    rest_GHz: float
    rows: Indices
    channel: Indices
    pixel: Indices
    weight: Array

    @classmethod
    def of(cls, objects: Objects, geometry: Geometry, rest_GHz: float) -> "_Placed":
        z = objects.redshift
        channel = np.zeros(objects.ra.size, np.intp) if z is None else geometry.channel_of(rest_GHz / (1 + z))
        rows = np.flatnonzero(channel >= 0)
        ra, dec = objects.ra[rows], objects.dec[rows]
        pixel = geometry.pixel_of(*in_frame_of(geometry, ra, dec)) if rows.size else rows
        return cls(geometry, rest_GHz, rows, channel[rows], pixel, objects.weight[rows]).where(pixel >= 0)

    def where(self, kept: Any) -> "_Placed":
        return self._replace(
            rows=self.rows[kept], channel=self.channel[kept], pixel=self.pixel[kept], weight=self.weight[kept]
        )

    @property
    def z_edges(self) -> tuple[Array, Array]:
        """The lowest and the highest redshift in each channel."""
        low, high = self.geometry.channel_edges
        return self.rest_GHz / high - 1, self.rest_GHz / low - 1

    @property
    def voxels(self) -> Indices:
        return self.channel * np.prod(self.geometry.shape) + self.pixel

    def on_sky(self) -> _Counts:
        return self._counted(self.pixel, self.geometry.shape)

    def in_channels(self) -> _Counts:
        return self._counted(self.channel, self.geometry.frequencies.shape)

    def _counted(self, cells: Indices, shape: tuple[int, ...]) -> _Counts:
        number, weighted = (np.bincount(cells, each, np.prod(shape)) for each in (None, self.weight))
        return _Counts(number.reshape(shape), weighted.reshape(shape))


def _require_enough(placed: _Placed, where: str) -> None:
    if placed.rows.size < _LEAST_GALAXIES:
        raise InputError(f"{placed.rows.size} galaxies lie {where}, and {_LEAST_GALAXIES} are needed")


def _require_even(placed: _Placed, inside: Any, sigma_z: Array) -> None:
    """With no selection the survey is taken to be even, and an uneven one would bias every spectrum."""
    ln_z = np.log1p(placed.z_edges[0][placed.channel])
    thinnest = max(_THINNEST_SLAB, 6 * float(np.mean(sigma_z / np.exp(ln_z))))
    if (count := min(int(np.ptp(ln_z) / thinnest), _MOST_SLABS)) < 2:
        return
    slab = np.digitize(ln_z, np.linspace(ln_z.min(), ln_z.max(), count + 1)[1:-1])
    slabs = np.array([placed.where(slab == each).on_sky().weighted for each in range(count)])
    variance, error = shared_pattern(slabs, inside)
    if variance > max(_MAX_UNEVENNESS**2, _SURE * error):
        raise InputError(
            f"the survey is uneven: its density varies by {variance**0.5:.0%} across the map, alike at "
            "all redshifts; give its randoms or its selection, which for an even one is an image of ones"
        )


def _require_galaxies_where_expected(placed: _Placed, expected: Any) -> None:
    """Randoms or an n(z) of a larger survey than the catalogue's would dilute its overdensity."""
    gaps = {
        "parts of the map": (expected.sum(axis=0, dtype=float), covered(placed.on_sky().number)),
        "channels": (expected.sum(axis=(1, 2), dtype=float), covered(placed.in_channels().number[None])[0]),
    }
    for name, (counts, inside) in gaps.items():
        if (share := counts[~inside].sum() / counts.sum()) > _MAX_UNCOVERED:
            raise InputError(
                f"the selection expects {share:.0%} of the galaxies in {name} that have none; "
                "it is not this catalogue's"
            )


def _one_error(errors: Array, weight: Array, channel_dz: float, channels: int) -> float:
    """The sigma_z whose damping of the band's modes is nearest to the mean damping by these `errors`."""
    if not np.ptp(errors):
        return float(errors[0])
    shares, edges = np.histogram(np.log(errors + 1e-6 * channel_dz), 1000, weights=weight / weight.sum())
    sizes = np.exp((edges[1:] + edges[:-1]) / 2)
    k = 2 * np.pi * np.fft.rfftfreq(max(channels, 2), channel_dz)
    dampings = np.exp(-(np.outer(sizes, k) ** 2) / 2)
    misses = np.abs(dampings - shares @ dampings).max(axis=1)
    if misses.min() > _MAX_DAMPING_ERROR:
        low, high = np.percentile(errors, [5, 95])
        raise InputError(
            f"the redshifts' errors, from {low:.2g} to {high:.2g}, differ too much for one sigma_z to model "
            f"them; keep those that are alike, as in rows = {{ {_ERRORS} = [0, {np.median(errors):.2g}] }}"
        )
    return float(sizes[misses.argmin()])
