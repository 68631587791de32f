"""Masks over the catalogued galaxies whose CO or [CI] lines fall in a channel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.ndimage import minimum_filter

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.display import described, short_repr
from faintline.core.errors import InputError
from faintline.core.jit import compiled
from faintline.physics.lines import INTERLOPERS, LINES_GHZ, line_named
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Geometry

MAX_RADIUS_SIGMA = 100.0
CORE_SIGMA = 2.0
_NEAR_LIMIT = 10**0.3
_INTERLOPERS_GHZ = tuple(line.nu_GHz for line in INTERLOPERS.values())


class _Unstated(float):
    """A default that can be told from the same number stated."""


@dataclass(frozen=True)
class Masking:
    """Which galaxies of a catalogue are masked, and how widely.

    radius_sigma [beam sigmas]: the radius of the disc that masks a galaxy.
    mass_limits: the stellar masses from which galaxies are masked, or None to mask all.
    lines: the lines to mask, such as "CO32". By default they are CO up to J = 8 and both [CI] lines, but for
        the one measured.
    redshift_error: sigma_z / (1 + z), or the name of the catalogue's column of sigma_z. Unless it is stated,
        a catalogue that seems to have errors is refused.
    widening: a galaxy is masked in every channel that its lines reach within this many errors.
    """

    radius_sigma: float = 3.0
    mass_limits: MassLimits | None = MassLimits()  # noqa: RUF009 (it is frozen)
    lines: tuple[str, ...] | None = None
    redshift_error: float | str = _Unstated()
    widening: float = 2.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not 0 < self.radius_sigma <= MAX_RADIUS_SIGMA:
            raise InputError(
                f"radius_sigma must lie between 0 and {MAX_RADIUS_SIGMA:g} beam sigmas, "
                f"not {self.radius_sigma:g}"
            )
        if not self.widening >= 0:
            raise InputError("the mask's widening cannot be negative")
        if not (isinstance(self.redshift_error, str) or 0 <= self.redshift_error < 1):
            raise InputError("redshift_error, as sigma_z / (1 + z), must lie between 0 and 1")
        if self.lines is not None and (isinstance(self.lines, str) or not self.lines):
            raise InputError("lines must list one line or more")
        for line in self.lines or ():
            line_named(line)

    @property
    def states_errors(self) -> bool:
        """Whether `redshift_error` was given, if only as 0."""
        return not isinstance(self.redshift_error, _Unstated)

    def lines_GHz(self, measured: str) -> list[float]:
        """The rest frequencies of the lines to mask, when the line named `measured` is the signal."""
        return [LINES_GHZ[line] for line in self.lines or INTERLOPERS.keys() - {measured}]


@dataclass(frozen=True, eq=False)
class Interlopers:
    """Galaxies to mask: `y` and `x` in the pixels of `geometry`, `redshift` and its `redshift_sigma`.

    Those `near_limit` are just above the mass limits, and so most like the galaxies that are not masked.
    """

    geometry: Geometry
    y: Array
    x: Array
    redshift: Array
    redshift_sigma: Array
    near_limit: Flags | None = None

    def __repr__(self) -> str:
        return described(self, galaxies=self.redshift.size)

    @classmethod
    def from_catalogue(
        cls,
        catalogue: Any,
        geometry: Geometry,
        limits: MassLimits | None = Masking.mass_limits,
        redshift_error: ArrayLike = Masking.redshift_error,
    ) -> Self:
        """The galaxies at or above the stellar-mass `limits`, or all if that is None, placed on `geometry`.

        `catalogue` has the columns redshift, ra and dec (degrees), and Mstar (Msun) if there are limits.
        `redshift_error` is sigma_z / (1 + z): one value, or one for each row.
        """
        z = np.asarray(catalogue["redshift"], dtype=float)
        error = np.broadcast_to(np.asarray(redshift_error, dtype=float), z.shape)
        if not ((error >= 0) & (error < 1)).all():
            raise InputError("redshift errors, as sigma_z / (1 + z), must lie between 0 and 1")
        bright = np.ones(z.size, bool) if limits is None else bright_enough(limits, z, catalogue["Mstar"])
        ra, dec = (np.asarray(catalogue[name], dtype=float)[bright] for name in ("ra", "dec"))
        if not (geometry.pixel_of(ra, dec) >= 0).any():
            centre = geometry.sky_coordinates(*(np.array(geometry.shape) - 1) / 2)
            height, width = np.multiply(geometry.shape, geometry.pixel_arcsec / 60)
            raise InputError(
                f"the catalogue misses the cube: its galaxies lie at RA {ra.min():.4f} to {ra.max():.4f}, "
                f"Dec {dec.min():.4f} to {dec.max():.4f} deg, but the cube spans {width:.3g} x {height:.3g} "
                f"arcmin about RA {centre[0]:.4f}, Dec {centre[1]:.4f}"
            )
        y, x = geometry.pixel_coordinates(ra, dec)
        placed = np.isfinite(x + y)
        rows = np.flatnonzero(bright)[placed]
        near = None
        if limits is not None:
            near = ~limits.selects(z[rows], np.asarray(catalogue["Mstar"])[rows] / _NEAR_LIMIT)
        return cls(geometry, y[placed], x[placed], z[rows], (error * (1 + z))[rows], near)

    def in_channel(
        self,
        channel: int,
        widening: float = Masking.widening,
        lines_GHz: Sequence[float] = _INTERLOPERS_GHZ,
    ) -> Flags:
        """Which galaxies may have a line in the channel with the index `channel`.

        `lines_GHz` are the lines' rest frequencies, and redshifts may be `widening` errors off.
        """
        found = np.zeros(self.redshift.size, bool)
        found[self._rows_in(channel, widening, lines_GHz)] = True
        return found

    def mask(
        self,
        channel: int,
        radius_sigma: float = Masking.radius_sigma,
        *,
        widening: float = Masking.widening,
        lines_GHz: Sequence[float] = _INTERLOPERS_GHZ,
        periodic: bool = False,
        neighbours: int = 0,
    ) -> Flags:
        """True for the pixels to keep: those over `radius_sigma` beam sigmas from every such galaxy.

        `channel`, `widening` and `lines_GHz` are those of `in_channel`. Lines in so many `neighbours` on each
        side of the channel count too.
        A galaxy's own pixel always goes. `periodic` wraps discs round the edges, as a mock's beam wraps.
        """
        Masking(radius_sigma, widening=widening)  # checks them
        rows = self._rows_in(channel, widening, lines_GHz, neighbours)
        return self._outside(rows, channel, radius_sigma, periodic)

    def cores(self, channel: int, radius_sigma: float = Masking.radius_sigma, **options: Any) -> Flags:
        """The part of `mask` to flag before cleaning: discs of up to 2 sigma, with no widening.

        `channel`, `radius_sigma` and `options` are the arguments of `mask`.
        """
        options["widening"] = 0.0
        return self.mask(channel, min(radius_sigma, CORE_SIGMA), **options)

    def stacked(self, channel: int, lines_GHz: Sequence[float], periodic: bool) -> Flags:
        """True within 2 sigma of the galaxies `near_limit` that have one of `lines_GHz` in a `channel`.

        `periodic` is that of `mask`.
        """
        rows = self._rows_in(channel, 0.0, lines_GHz)
        rows = rows[:0] if self.near_limit is None else rows[self.near_limit[rows]]
        return ~self._outside(rows, channel, CORE_SIGMA, periodic)

    def coverage(self) -> Flags:
        """The pixels that the catalogue covers: those not in or beside a cell of the map with no galaxy.

        Cells hold 60 galaxies on average and are an arcminute wide or more, so chance leaves none empty.
        """
        rows, columns = self.geometry.shape
        counted = partial(np.histogram2d, self.y + 0.5, self.x + 0.5, range=[(0, rows), (0, columns)])
        per_galaxy = rows * columns / max(counted(bins=1)[0].item(), 1)
        side = max(60 / self.geometry.pixel_arcsec, np.sqrt(60 * per_galaxy))
        cells = [int(np.clip(size / side, 1, size)) for size in (rows, columns)]
        covered = minimum_filter(counted(bins=cells)[0], size=3) > 0
        return covered[np.ix_(np.arange(rows) * cells[0] // rows, np.arange(columns) * cells[1] // columns)]

    @cached_property
    def _by_redshift(self) -> tuple[Indices, Array, float]:
        """The rows by rising redshift, their 1 + z, and the largest error."""
        order = np.argsort(self.redshift)
        return order, 1 + self.redshift[order], float(self.redshift_sigma.max(initial=0))

    def _rows_in(
        self, channel: int, widening: float, lines_GHz: Sequence[float], neighbours: int = 0
    ) -> Indices:
        geometry, (order, stretch, largest) = self.geometry, self._by_redshift
        low, high = (edge[channel] for edge in geometry.channel_edges)
        margin = neighbours * geometry.channel_widths[channel]
        slack = widening * largest + 1e-9
        found = [order[:0]]
        for rest in lines_GHz:
            least, most = rest / (high + margin), rest / max(low - margin, low / 2)
            near = slice(*np.searchsorted(stretch, [least - slack, most + slack]))
            reach = widening * self.redshift_sigma[order[near]]
            found.append(order[near][(stretch[near] - reach <= most) & (stretch[near] + reach > least)])
        return np.concatenate(found)

    def _outside(self, rows: Indices, channel: int, radius_sigma: float, periodic: bool) -> Flags:
        radius = radius_sigma * self.geometry.beam_sigma_arcsec[channel] / self.geometry.pixel_arcsec
        keep = np.ones(self.geometry.shape, bool)
        _punch(keep, self.y[rows], self.x[rows], radius, periodic)
        return keep


def bright_enough(limits: MassLimits, redshift: ArrayLike, stellar_mass: ArrayLike) -> Flags:
    """Which galaxies reach the `limits`. Some must."""
    if not (bright := limits.selects(redshift, stellar_mass)).any():
        raise InputError(f"none of the catalogue's {bright.size} galaxies reaches the stellar-mass limits")
    return bright


def scatter_redshifts(redshift: ArrayLike, error: float, rng: np.random.Generator) -> Array:
    """Each `redshift` as a survey reports it: positive, and off by a Gaussian `error` (1 + z) from `rng`."""
    z = np.asarray(redshift, dtype=float)
    return np.maximum(z + error * (1 + z) * rng.standard_normal(z.shape), np.minimum(z, 1e-3))


@compiled(nogil=True)
def _punch(keep: Flags, y: Array, x: Array, radius: float, periodic: bool) -> None:
    rows, columns = keep.shape
    reach = int(radius) + 1
    for source in range(y.size):
        if not (-reach - 1 < y[source] < rows + reach and -reach - 1 < x[source] < columns + reach):
            continue
        row, column = int(np.floor(y[source] + 0.5)), int(np.floor(x[source] + 0.5))
        if periodic and not (0 <= row < rows and 0 <= column < columns):
            continue
        if 0 <= row < rows and 0 <= column < columns:
            keep[row, column] = False
        for i in range(row - reach, row + reach + 1):
            squared = radius**2 - (i - y[source]) ** 2
            if squared < 0 or not (periodic or 0 <= i < rows):
                continue
            first, last = int(np.ceil(x[source] - squared**0.5)), int(np.floor(x[source] + squared**0.5))
            line = keep[i % rows]
            for j in range(first, last + 1):
                if 0 <= j < columns:
                    line[j] = False
                elif periodic:
                    line[j % columns] = False
