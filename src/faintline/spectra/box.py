"""A cube's voxels in comoving Mpc, and the weights of the field that they hold."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.display import described, short_repr
from faintline.core.errors import InputError
from faintline.physics.beams import ARCSEC
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.units import C_KM_S
from faintline.records.cubes import Geometry

# A box's rows mix the wavenumbers that one angle has at its near and far ends. The windows hold that, but
# not its coupling to k_par. Both are of second order: 1% of a spectrum that goes as k^-2, at this ratio.
MAX_DISTANCE_RATIO = 1.2
MAX_SIDE_DEG = 10.0  # where the areas of a flat map's pixels are wrong by 1% on average
MAX_CHANNELS = 1024
_MIN_SIDE = 4
_PLANCK = Cosmology()


@dataclass(frozen=True, eq=False)
class Box:
    """Maps of `shape` (y, x) along the line of sight, about the redshift `z` of `cosmology`. `of` makes one.

    For each channel, `position` is its centre's distance, `depth` its thickness and `pixel` the
    side of its pixels, all in Mpc, and `beam` is its beam's sigma in pixels. `scale` is `pixel` at `z`.
    In a `periodic` box, sources were put in pixels and then smoothed round the edges, as mock skies are.
    """

    z: float
    cosmology: Cosmology
    shape: tuple[int, int]
    position: Array
    depth: Array
    pixel: Array
    beam: Array
    scale: float
    periodic: bool = False

    def __post_init__(self) -> None:
        if not 2 <= self.position.size <= MAX_CHANNELS:
            raise InputError(f"a box has 2 to {MAX_CHANNELS} channels, not {self.position.size}")
        if min(self.shape) < _MIN_SIDE:
            raise InputError(f"a box needs at least {_MIN_SIDE} pixels a side, not {self.shape}")

    def __repr__(self) -> str:
        return described(self, cube_shape=self.cube_shape, z=self.z, length=self.length)

    @classmethod
    def of(
        cls,
        geometry: Geometry,
        rest_GHz: float,
        cosmology: Cosmology = _PLANCK,
        *,
        z: float | None = None,
        periodic: bool = False,
    ) -> Self:
        """The voxels of `geometry`, for a line at `rest_GHz`, with the distances of `cosmology`.

        The box is at the redshift `z`, by default that of its middle. `periodic` is as in the class.
        """
        far, near = _distances(geometry, rest_GHz, cosmology)
        if (ratio := far.max() / near.min()) > MAX_DISTANCE_RATIO:
            raise InputError(
                f"the band is too deep for one box: its far end is {ratio:.2f} times as distant as its near "
                f"end, and the limit is {MAX_DISTANCE_RATIO}; split it, as `split_band` does"
            )
        if (side := max(geometry.shape) * geometry.pixel_arcsec / 3600) > MAX_SIDE_DEG:
            raise InputError(
                f"the field is {side:.3g} degrees across, and a flat box can be {MAX_SIDE_DEG:g}"
            )
        if z is None:
            z = float(cosmology.redshift_at((far.max() + near.min()) / 2))
        if not near.min() <= (middle := float(cosmology.comoving_distance(z))) <= far.max():
            raise InputError(f"a line at {rest_GHz:g} GHz and z = {z:g} is outside the band")
        angle, centre = geometry.pixel_arcsec * ARCSEC, (far + near) / 2
        beam = geometry.beam_sigma_arcsec / geometry.pixel_arcsec
        lengths = centre, far - near, centre * angle
        return cls(z, cosmology, geometry.shape, *lengths, beam, middle * angle, periodic)

    @property
    def cube_shape(self) -> tuple[int, int, int]:
        """(channel, y, x)."""
        return (self.position.size, *self.shape)

    @property
    def angle(self) -> float:
        """A pixel's side in radians."""
        return self.scale / float(self.cosmology.comoving_distance(self.z))

    @property
    def ends(self) -> tuple[Array, Array]:
        """The `position` of each channel's near and far side."""
        return self.position - self.depth / 2, self.position + self.depth / 2

    @property
    def length(self) -> float:
        """From the near end to the far one, in Mpc."""
        return float(self.ends[1].max() - self.ends[0].min())

    @property
    def voxel_volume(self) -> Array:
        """In each channel, in Mpc^3."""
        return self.pixel**2 * self.depth

    @property
    def volume(self) -> float:
        """That of all the voxels, in Mpc^3."""
        return float(self.voxel_volume.sum() * math.prod(self.shape))

    def overlap(self, other: "Box") -> Array:
        """The length in Mpc that each channel shares with each of `other`."""
        shared = np.minimum.outer(self.ends[1], other.ends[1]) - np.maximum.outer(self.ends[0], other.ends[0])
        return np.where(shared > 1e-9 * self.length, shared, 0.0)

    def facing(self, other: "Box") -> Indices:
        """For each channel of `other`, the one here that shares most with it."""
        return np.argmax(self.overlap(other) / np.sqrt(self.depth[:, None]), axis=0)


def _distances(geometry: Geometry, rest_GHz: float, cosmology: Cosmology) -> Array:
    """To each channel's far side, and to its near one."""
    z = rest_GHz / np.array(geometry.channel_edges) - 1
    if not (z.min() > 0 and z.max() <= Z_MAX):
        raise InputError(
            f"a line at {rest_GHz:g} GHz would be at z = {z.min():.3g} to {z.max():.3g} in this band, "
            f"and must be between 0 and {Z_MAX:g}"
        )
    return cosmology.comoving_distance(z)


def split_band(
    geometry: Geometry,
    rest_GHz: float,
    band_GHz: tuple[float, float] | None = None,
    cosmology: Cosmology = _PLANCK,
) -> list[slice]:
    """The channels of `geometry` that are centred in `band_GHz`, in the fewest parts that each make a `Box`.

    The line is at `rest_GHz`, and `cosmology` gives the distances.
    """
    low, high = band_GHz or (0, np.inf)
    nu = geometry.frequencies
    inside = np.flatnonzero((nu >= low * (1 - 1e-9)) & (nu <= high * (1 + 1e-9)))
    if inside.size < 2:
        raise InputError(
            f"a box needs two channels, and {low:g} to {high:g} GHz has {inside.size}; "
            f"the cube's run from {nu[0]:g} to {nu[-1]:g} GHz"
        )
    far, near = np.log(_distances(geometry.select(inside), rest_GHz, cosmology))
    for count in range(1, inside.size // 2 + 1):
        cuts = np.searchsorted(-(far + near) / 2, -np.linspace(far[0], near[-1], count + 1)).tolist()
        parts = list(pairwise(cuts))
        if all(
            b - a > 1 and far[a:b].max() - near[a:b].min() <= np.log(MAX_DISTANCE_RATIO) for a, b in parts
        ):
            return [slice(int(inside[0]) + a, int(inside[0]) + b) for a, b in parts]
    raise InputError(
        f"the channels are too wide for a 3D spectrum: a box needs two, and its far end can be only "
        f"{MAX_DISTANCE_RATIO} times as distant as its near end; leave out the highest frequencies"
    )


@dataclass(frozen=True, eq=False)
class BoxField:
    """A map of a line in a `box`, or an overdensity of `galaxies`, which has no beam.

    `weights` broadcast to the cube, and are 0 in voxels without data. `variance` is that of each voxel's
    noise, up to a factor, and by default 1/weights; for galaxies it is 1 over the expected count.
    `sigma_z`, the rms error of their redshifts, lowers the weight of the modes that it damps. Fits model it.
    """

    box: Box
    weights: Any = None
    variance: Any = None
    galaxies: bool = False
    sigma_z: float = 0.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        weights = self._fitting("weights", 1.0 if self.weights is None else self.weights)
        if not (weights.min() >= 0 and 0 < (largest := weights.max()) < np.inf):
            raise InputError("weights must be finite and not negative, and some must be above 0")
        weights = (weights / largest).astype(np.float32)
        object.__setattr__(self, "weights", np.broadcast_to(weights, self.box.cube_shape))
        if self.variance is not None:
            variance = np.where(weights > 0, self._fitting("variance", self.variance), 0)
            if not (variance.min() >= 0 and 0 < variance.max() < np.inf):
                raise InputError("variance must be finite and positive wherever the weight is above 0")
            object.__setattr__(self, "variance", variance)
        if self.sigma_z and not self.galaxies:
            raise InputError("sigma_z is for a field of galaxies")
        if not 0 <= self.sigma_z <= 1:
            raise InputError(f"sigma_z = {self.sigma_z:g} is outside the accepted range, 0 to 1")

    def _fitting(self, name: str, values: Any) -> Any:
        values = np.asarray(values)
        try:
            np.broadcast_to(values, self.box.cube_shape)
        except ValueError:
            raise InputError(
                f"{name} of shape {values.shape} cannot fit {self.box.cube_shape} voxels"
            ) from None
        return values

    @property
    def beam(self) -> Array:
        """Each channel's sigma, in pixels."""
        return self.box.beam * (not self.galaxies)

    @property
    def blur(self) -> float:
        """`sigma_z` in Mpc."""
        return float(C_KM_S * self.sigma_z / self.box.cosmology.hubble(self.box.z))

    @property
    def noise_map(self) -> Any:
        """The variance of the weighted noise in each voxel, up to a factor."""
        if self.variance is None:
            return self.weights
        return self.weights**2 * (self.variance / self.variance.max()).astype(np.float32)

    @cached_property
    def channel_weights(self) -> Array:
        """The sum of the weights in each channel."""
        return self.weights.sum(axis=(1, 2), dtype=float)

    def weights_on(self, box: Box, values: Any = None) -> Any:
        """The weights, or other `values` of the voxels, on the channels of another `box`."""
        values = self.weights if values is None else values
        if np.array_equal(box.position, self.box.position):
            return values
        return values[self.box.facing(box)] * (self.box.overlap(box).sum(axis=0) > 0)[:, None, None]
