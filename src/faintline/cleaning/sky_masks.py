"""Masks on the sphere: tapering their edges, and moving them between frames and resolutions."""

import numpy as np

from faintline.core.arrays import Array, Flags, Indices
from faintline.core.errors import InputError
from faintline.core.jit import compiled
from faintline.records import healpix
from faintline.records.healpix import Frame, Pixels, SkyMap

MAX_APODISATION_DEG = 30.0
_CELL_NSIDE = 16
_CELL_RADIUS = np.radians(5.0)  # beyond the corners of any cell
_SAMPLES_AT_ONCE = 2**20


def check_apodisation(radius_deg: float) -> None:
    if not 0 <= radius_deg <= MAX_APODISATION_DEG:
        raise InputError(f"the apodisation must be 0 to {MAX_APODISATION_DEG:g} degrees, not {radius_deg:g}")


def apodise(mask: Pixels, radius_deg: float) -> Array:
    """The RING map `mask` times a taper that rises from 0 at its zeros to 1 at `radius_deg` from them.

    The taper is (1 - cos(pi x)) / 2, with x the chord to the nearest zero over that of the radius.
    """
    check_apodisation(radius_deg)
    tapered = np.array(mask, dtype=float)
    if radius_deg:
        _taper(tapered, tapered > 0, np.radians(radius_deg), *healpix.rings(healpix.nside_of(tapered)))
    return tapered


@compiled()
def _taper(
    weights: Array, kept: Flags, radius: float, first: Indices, count: Indices, theta: Array, phi: Array
) -> None:
    """Each zero on the mask's edge marks its distance on the pixels around it."""
    reach = 1 - np.cos(radius)
    nearest = np.full(kept.size, np.float32(1))  # (chord / that of the radius)^2
    for ring in range(first.size):
        edge = _edge_longitudes(kept, ring, first, count, phi)
        if not edge.size:
            continue
        low, high = np.searchsorted(theta, theta[ring] - radius), np.searchsorted(theta, theta[ring] + radius)
        for other in range(low, high):
            along = 1 - np.cos(theta[other] - theta[ring])
            across = np.sin(theta[other]) * np.sin(theta[ring])
            width = np.arccos(min(max(1 - (reach - along) / across, -1.0), 1.0))
            step = 2 * np.pi / count[other]
            turn = 2 * np.cos(step)
            for k in range(edge.size):
                # Past halfway to the next zero of this ring, that one is nearer.
                before = edge[k] - edge[k - 1] + 2 * np.pi * (k == 0)
                after = edge[(k + 1) % edge.size] - edge[k] + 2 * np.pi * (k == edge.size - 1)
                offset = edge[k] - phi[other]
                start = int(np.ceil((offset - min(width, before / 2)) / step - 1e-6))
                stop = int(np.floor((offset + min(width, after / 2)) / step + 1e-6)) + 1
                if start >= stop:
                    continue
                last, cosine = np.cos((start - 1) * step - offset), np.cos(start * step - offset)
                for place in range(start, stop):
                    pixel = first[other] + place % count[other]
                    nearest[pixel] = min(nearest[pixel], (along + across * (1 - cosine)) / reach)
                    last, cosine = cosine, turn * cosine - last
    for pixel in range(kept.size):
        if kept[pixel] and nearest[pixel] < 1:
            weights[pixel] *= np.sin(np.pi / 2 * np.sqrt(nearest[pixel])) ** 2


@compiled()
def _edge_longitudes(kept: Flags, ring: int, first: Indices, count: Indices, phi: Array) -> Array:
    """The longitudes of a ring's zeros that have a kept pixel beside, above or below them."""
    size, own = count[ring], kept[first[ring] : first[ring] + count[ring]]
    edge = np.zeros(size, dtype=np.bool_)
    for other in range(max(ring - 1, 0), min(ring + 2, first.size)):
        beside = kept[first[other] : first[other] + count[other]]
        if own.all() or not beside.any():
            continue
        scale, shift = beside.size / size, (phi[ring] - phi[other]) * beside.size / (2 * np.pi)
        for place in range(size):
            if not own[place]:
                middle = int(place * scale + shift + 0.5)
                following = middle + 1 if middle + 1 < beside.size else middle + 1 - beside.size
                edge[place] |= beside[following - 2] | beside[following - 1] | beside[following]
    return phi[ring] + np.flatnonzero(edge) * (2 * np.pi / size)


def mask_at(mask: Pixels, nside: int) -> Pixels:
    """A mask at another resolution. A larger pixel holds all its parts, so it is masked if any is."""
    if healpix.nside_of(mask) <= nside:
        return healpix.resized(mask, nside)
    return np.nan_to_num(healpix.resized(np.where(mask > 0, mask, np.nan), nside), copy=False)


def regrid(source: SkyMap, nside: int, frame: Frame) -> Pixels:
    """The mean of a map over each pixel of another resolution and frame. Cells of zeros cost nothing."""
    if source.frame is None or source.frame == frame:
        return healpix.resized(source.values, nside)
    finest = max(nside, source.nside, _CELL_NSIDE)
    sampling = max(min(4 * finest, 2048), 2 * nside, finest)
    rotation = healpix.rotation(frame, source.frame)
    nested = healpix.to_nested(source.values)
    cells = min(_CELL_NSIDE, nside)
    means = np.zeros((12 * cells**2, (nside // cells) ** 2), dtype=nested.dtype)
    wanted = np.arange(len(means))
    if min(nside, source.nside) >= _CELL_NSIDE:
        filled = healpix.centres(
            cells, np.flatnonzero(nested.reshape(len(means), -1).any(axis=1)), nested=True
        )
        closeness = (rotation @ healpix.centres(cells, nested=True)).T @ filled
        wanted = np.flatnonzero((closeness > np.cos(2 * _CELL_RADIUS)).any(axis=1))
    parts = (sampling // cells) ** 2
    for batch in np.array_split(wanted, 1 + wanted.size * parts // _SAMPLES_AT_ONCE):
        points = healpix.centres(sampling, (batch[:, None] * parts + np.arange(parts)).ravel(), nested=True)
        samples = nested[healpix.pixels_at(source.nside, rotation @ points, nested=True)]
        means[batch] = samples.reshape(batch.size, means.shape[1], (sampling // nside) ** 2).mean(axis=2)
    return healpix.to_ring(means.ravel())


def coarse_means(values: Pixels, mask: Array, nside: int) -> tuple[Pixels, Pixels]:
    """A map's weighted means in pixels of at most `nside`, NaN where all is masked, and their weights."""
    common = min(healpix.nside_of(values), healpix.nside_of(mask))
    values, single = (healpix.resized(each, common) for each in (values, mask.astype(np.float32)))
    nside = min(nside, common)
    sums, weights = (
        healpix.resized(each, nside) for each in (np.where(single > 0, values, 0) * single, single)
    )
    return sums / np.where(weights > 0, weights, np.nan), weights
