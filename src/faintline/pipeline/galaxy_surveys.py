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
from faintline.io.objects import Weights, objects_in, objects_of, open_objects
from faintline.pipeline.catalogues import in_frame_of, refuse_unstated_errors, relative_errors
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.selections import covered, smooth_in_redshift, smoothed
from faintline.records.cubes import Geometry
from faintline.records.objects import Objects
from faintline.theory.fields import RedshiftDistribution

_ERRORS = "redshift_error"
_HARMLESS_ERROR = 1e-5  # sigma_z / (1 + z): 1% of a channel at a resolving power of 1000
_LEAST_GALAXIES = 10
_MAX_UNCOVERED = 0.2  # of the galaxies that a stated selection expects
_MAX_DAMPING_ERROR = 0.05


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
        "redshift_error". `weights` are as in `read_objects`. `randoms`, `selection` and `nz` are kept.
        """
        if not isinstance(redshift_error, str | None) and not 0 <= redshift_error < 1:
            raise InputError(f"redshift_error is sigma_z / (1 + z), from 0 to 1, not {redshift_error:g}")
        with open_objects(catalogue, more=[_ERRORS], **reading) as opened:
            opened.keep_those_with_redshifts()
            objects = objects_in(opened, weights, None, stated="weight" in (reading.get("columns") or {}))
            z: Any = objects.redshift
            error = _ERRORS if redshift_error is None and opened.key(_ERRORS) else redshift_error
            if error is None:
                refuse_unstated_errors(opened, z, _HARMLESS_ERROR)
            relative = relative_errors(opened, z, error) if isinstance(error, str) else error or 0.0
        if not isinstance(randoms, Objects | None):
            with located("randoms"):
                randoms = objects_of(randoms)
        return cls(
            objects, relative * (1 + z), randoms, None if selection is None else np.asarray(selection), nz
        )

    def on(self, geometry: Geometry, rest_GHz: float, channels: Any = slice(None)) -> GriddedGalaxies:
        """The galaxies in these `channels` of a cube of `geometry`, by their line at `rest_GHz`."""
        selection = self.selection
        if selection is not None and selection.shape not in (geometry.shape, geometry.cube_shape):
            raise InputError(
                f"the selection has shape {selection.shape}, not {geometry.shape} or {geometry.cube_shape}"
            )
        if selection is not None and selection.ndim == 3:
            selection = selection[channels]
        geometry = geometry.select(channels)
        placed = _Placed.of(self.objects, geometry, rest_GHz)
        z_high, z_low = (rest_GHz / edge - 1 for edge in geometry.channel_edges)
        _require_enough(placed, f"in the cube, which has z = {z_low[-1]:.4g} to {z_high[0]:.4g}")
        expected, origin = self._expected(placed, selection, rest_GHz)
        placed = placed.where(expected.take(placed.voxels) > 0)
        _require_enough(placed, "where the selection is above zero")
        expected *= placed.weight.sum() / expected.sum(dtype=float)
        _require_galaxies_where_expected(placed, expected)
        errors = self.redshift_errors[placed.rows]
        sigma_z = _one_error(errors, placed.weight, float(np.mean(z_high - z_low)), z_low.size)
        return GriddedGalaxies(
            geometry,
            rest_GHz,
            placed.voxels,
            placed.weight,
            expected,
            origin,
            sigma_z,
            self.objects.synthetic,
        )

    def _expected(self, placed: "_Placed", selection: Any, rest_GHz: float) -> tuple[Any, str]:
        """A cube in proportion to the expected counts, and where it came from."""
        geometry, randoms = placed.geometry, None
        z_high, z_low = (rest_GHz / edge - 1 for edge in geometry.channel_edges)
        if selection is not None:
            if selection.ndim == 3:
                return (selection / (selection.max() or 1)).astype(np.float32), "the selection cube"
            across, origin = selection, "the selection's image"
        elif self.randoms is not None:
            randoms = _Placed.of(self.randoms, geometry, rest_GHz)
            if randoms.rows.size < placed.rows.size:
                raise InputError(
                    f"the cube holds {randoms.rows.size:,} randoms, which must outnumber its "
                    f"{placed.rows.size:,} galaxies"
                )
            across, origin = smoothed(*randoms.on_sky()), "the randoms"
        else:
            across, origin = covered(placed.on_sky()[0]), "the catalogue's own coverage"
        if self.nz is not None:
            within = np.linspace(z_low, z_high, 17)
            along, origin = np.trapezoid(self.nz(within).clip(0), within, axis=0), f"{origin}, and nz"
        elif randoms is not None and self.randoms and self.randoms.redshift is not None:
            along = randoms.in_channels()[1]
        else:
            inside = placed.where(across.take(placed.pixel) > 0)
            _require_enough(inside, "where the selection is above zero")
            numbers, weighted = inside.in_channels()
            along = smooth_in_redshift(numbers, weighted, z_high - z_low)
            origin += ", and a smooth n(z)"
        along, across = (np.divide(each, each.max() or 1, dtype=np.float32) for each in (along, across))
        return np.multiply.outer(along, across), origin


class _Placed(NamedTuple):
    """The `rows` of a catalogue that lie in a cube. Randoms without redshifts are all in channel 0."""

    geometry: Geometry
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
        return cls(geometry, rows, channel[rows], pixel, objects.weight[rows]).where(pixel >= 0)

    def where(self, kept: Any) -> "_Placed":
        return _Placed(self.geometry, *(column[kept] for column in self[1:]))

    @property
    def voxels(self) -> Indices:
        return self.channel * np.prod(self.geometry.shape) + self.pixel

    def on_sky(self) -> list[Any]:
        """Their number, and their weighted number, in each pixel."""
        shape = self.geometry.shape
        return [np.bincount(self.pixel, each, np.prod(shape)).reshape(shape) for each in (None, self.weight)]

    def in_channels(self) -> list[Any]:
        """The same in each channel."""
        return [
            np.bincount(self.channel, each, self.geometry.frequencies.size) for each in (None, self.weight)
        ]


def _require_enough(placed: _Placed, where: str) -> None:
    if placed.rows.size < _LEAST_GALAXIES:
        raise InputError(f"{placed.rows.size} galaxies lie {where}, and {_LEAST_GALAXIES} are needed")


def _require_galaxies_where_expected(placed: _Placed, expected: Any) -> None:
    """Randoms or an n(z) of a larger survey than the catalogue's would dilute its overdensity."""
    gaps = {
        "parts of the map": (expected.sum(axis=0, dtype=float), covered(placed.on_sky()[0])),
        "channels": (expected.sum(axis=(1, 2), dtype=float), covered(placed.in_channels()[0][None])[0]),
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
    mean = np.exp(-(np.outer(k, sizes) ** 2) / 2) @ shares
    trials = np.exp(-(np.outer(sizes, k) ** 2) / 2)
    misses = np.abs(trials - mean).max(axis=1)
    if misses.min() > _MAX_DAMPING_ERROR:
        low, high = np.percentile(errors, [5, 95])
        raise InputError(
            f"the redshifts' errors, from {low:.2g} to {high:.2g}, differ too much for one sigma_z to model "
            f"them; keep those that are alike, as in rows = {{ {_ERRORS} = [0, {np.median(errors):.2g}] }}"
        )
    return float(sizes[misses.argmin()])
