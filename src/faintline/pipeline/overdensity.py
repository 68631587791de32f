"""From a galaxy catalogue and its completeness to a map of overdensity, in the frame of the other maps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from faintline.cleaning.sky_masks import apodise, regrid
from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.units import SKY_DEG2
from faintline.records import healpix
from faintline.records.healpix import Frame, Pixels, SkyMap
from faintline.records.objects import Objects

MIN_COMPLETENESS = 0.5
_CELL_NSIDE = 64
_CHEAP_NSIDE = 512
_MARGIN_DEG = 3.0
_PLACES_NSIDE = 2**20  # 0.2 arcsec
_NZ_BINS = 48
_SURELY_FILLED = 30  # objects expected in a cell


@dataclass(frozen=True, eq=False)
class Footprint:
    """A survey's completeness as it was given, as the mean over pixels, and as a tapered mask."""

    given: SkyMap
    completeness: Pixels
    mask: Array
    frame: Frame

    @classmethod
    def of(
        cls,
        given: SkyMap,
        nside: int,
        frame: Frame,
        min_completeness: float = MIN_COMPLETENESS,
        apodise_deg: float = 0.0,
    ) -> Self:
        """Pixels below `min_completeness` are masked, and the others weighted by theirs."""
        given = SkyMap(np.nan_to_num(given.values), given.frame or frame)
        low, high = given.values.min(), given.values.max()
        if low < 0 or high > 1.001:
            raise InputError(f"the completeness must lie between 0 and 1, but runs from {low:g} to {high:g}")
        if not high:
            raise InputError("the completeness mask is empty: it is zero everywhere")
        completeness = regrid(given, nside, frame)
        if not (kept := completeness >= min_completeness * (1 - 1e-6)).any():
            raise InputError(
                f"the mask is empty: no pixel reaches min_completeness = {min_completeness:g}, "
                f"the highest being {completeness.max():.3g}"
            )
        return cls(given, completeness, apodise(completeness * kept, apodise_deg), frame)


@dataclass(frozen=True, eq=False)
class Overdensity:
    """`shot_noise` is its level in the masked map's spectrum. `nz` is redshifts, and the density at each.

    `places` numbers each object's position, and `shares` is what it adds to the masked map's mean.
    `per_deg2` is the number of objects where the survey is complete.
    """

    values: Pixels
    shot_noise: float
    objects: int
    mean_weight: float
    nz: tuple[Array, Array] | None
    places: Indices
    shares: Array
    per_deg2: float

    def shared_noise(self, other: Self) -> float:
        """The shot noise that objects in both catalogues add to the masked maps' cross-spectrum."""
        (own, first), (others, second) = (np.unique(each.places, return_index=True) for each in (self, other))
        if own.size < 0.99 * self.objects or others.size < 0.99 * other.objects:
            return 0.0  # positions that are rounded, or pixels' centres, do not tell objects apart
        _, i, j = np.intersect1d(own, others, assume_unique=True, return_indices=True)
        return 4 * np.pi * float(self.shares[first[i]] @ other.shares[second[j]])


def overdensity(objects: Objects, footprint: Footprint) -> Overdensity:
    """Weighted counts over those that the completeness leads one to expect, less 1."""
    given, mask, completeness = footprint.given, footprint.mask, footprint.completeness
    vectors = healpix.unit_vectors(objects.ra, objects.dec)
    own, pixels = (
        healpix.pixels_at(nside, healpix.rotation("equatorial", frame or footprint.frame) @ vectors)
        for nside, frame in ((given.nside, given.frame), (healpix.nside_of(mask), footprint.frame))
    )
    kept = (given.values[own] > 0) & (mask[pixels] > 0) & (objects.weight > 0)
    pixels, weight = pixels[kept], objects.weight[kept]
    _refuse_another_footprint(pixels, footprint)
    shares = weight / completeness[pixels]
    shares *= mask.sum() / (shares @ mask[pixels])
    values = (np.bincount(pixels, shares, mask.size) - 1).astype(np.float32)
    weighted = shares * mask[pixels]
    nz = None if objects.redshift is None else _histogram(objects.redshift[kept], weighted)
    shot_noise = 4 * np.pi * float(weighted @ weighted) / mask.size**2
    places = healpix.pixels_at(_PLACES_NSIDE, vectors[:, kept], nested=True)
    area_deg2 = SKY_DEG2 * np.mean(completeness * (mask > 0), dtype=float)
    per_deg2 = float(f"{pixels.size / area_deg2:.4g}")
    return Overdensity(
        values, shot_noise, pixels.size, float(weight.mean()), nz, places, weighted / mask.size, per_deg2
    )


def counting_nside(nside: int, ell: int) -> int:
    """Pixels of `nside` or finer in which objects can be counted without aliasing their power up to `ell`.

    A spectrum that falls as 1 / ell is 12% high at ell = 2 nside, 1% at nside, and 0.1% at half of that.
    """
    enough = 1 << (ell - 1).bit_length()
    return min(max(nside, enough, min(2 * enough, _CHEAP_NSIDE)), healpix.MAX_NSIDE)


def surroundings(footprints: Sequence[Footprint], nside: int) -> Array:
    """Weights of 1 over the footprints and their small holes, falling to 0 within 3 degrees of them."""
    cells = sum(healpix.resized(each.mask.astype(np.float32), min(nside, _CELL_NSIDE)) for each in footprints)
    outside = healpix.resized(np.equal(cells, 0).astype(np.float32), nside)
    return 1 - apodise(outside, _MARGIN_DEG)


def _refuse_another_footprint(pixels: Indices, footprint: Footprint) -> None:
    """A mask in the wrong frame, or one of more sky than the catalogue has, leaves whole regions bare."""
    nside = healpix.nside_of(footprint.mask)
    shares = np.where(footprint.mask > 0, footprint.completeness, 0)
    bare = 1.0
    if pixels.size:
        per_cell = pixels.size * shares.size / shares.sum(dtype=float) / 12
        cells = int(np.clip(2 ** np.floor(np.log2(per_cell / (3 * _SURELY_FILLED)) / 2), 1, min(nside, 16)))
        expected = healpix.to_nested(healpix.resized(shares, cells)) * per_cell / cells**2
        found = np.bincount(
            healpix.nested_index(nside, pixels) // (nside // cells) ** 2, minlength=expected.size
        )
        bare = expected[(expected > _SURELY_FILLED) & (found == 0)].sum() / pixels.size
    if bare > 0.02:
        raise InputError(
            f"{bare:.0%} of the completeness mask has no objects in it; check that the mask is this "
            f"catalogue's, that its frame is {footprint.given.frame}, and that ra and dec are in degrees"
        )


def _histogram(redshift: Array, weight: Array) -> tuple[Array, Array]:
    """The density at the middle of equal bins, continued to both ends."""
    low, high = redshift.min(), max(redshift.max(), redshift.min() + 1e-3)
    if low < 0:
        raise InputError(f"a redshift is negative, {low:g}; leave such objects out")
    density, edges = np.histogram(redshift, _NZ_BINS, (low, high), weights=weight, density=True)
    return np.r_[low, (edges[1:] + edges[:-1]) / 2, high], np.pad(density, 1, mode="edge")
