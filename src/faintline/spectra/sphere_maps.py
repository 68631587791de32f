"""`master`: bandpowers of HEALPix maps that share a mask, in one call."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.errors import InputError, suggest
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.measurements import Bandpowers
from faintline.spectra.sphere import Master, check_sizes


def master(
    map1: ArrayLike | Mapping[str, ArrayLike],
    map2: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    ell_edges: ArrayLike | None = None,
    *,
    beam_fwhm_arcmin: float | Mapping[str, float] = 0.0,
    pixel_window: bool = False,
    weighted: bool = False,
) -> Bandpowers:
    """The spectrum of the RING map `map1`, its cross with `map2`, or all spectra of a dictionary of maps.

    The bins of `ell_edges` are [low, high), and by default end by 2 nside. `mask` holds weights, and NaN and
    UNSEEN pixels join it. The maps, in any unit, come without those weights unless `weighted`. Their means
    are removed. A Gaussian beam of `beam_fwhm_arcmin`, one for all or one a name, and the `pixel_window` are
    divided out only if asked for. Lone maps are named "map1" and "map2".
    """
    if isinstance(map1, Mapping) and map2 is not None:
        raise InputError("with a dictionary of maps, leave map2 as None")
    given = map1 if isinstance(map1, Mapping) else {"map1": map1} | ({} if map2 is None else {"map2": map2})
    maps = {name: healpix.as_pixels(values) for name, values in given.items()}
    if not maps:
        raise InputError("there are no maps")
    first = next(iter(maps))
    weights = np.ones(maps[first].shape) if mask is None else np.array(healpix.as_pixels(mask), dtype=float)
    weights[healpix.bad_pixels(weights)] = 0
    for name, values in maps.items():
        check_sizes(values, weights, name, first if mask is None else "the mask")
        weights[healpix.bad_pixels(values)] = 0
    if weighted:
        maps = {name: unweighted(values, weights) for name, values in maps.items()}
    widths = (
        beam_fwhm_arcmin if isinstance(beam_fwhm_arcmin, Mapping) else dict.fromkeys(maps, beam_fwhm_arcmin)
    )
    nside = healpix.nside_of(weights)
    window = healpix.pixel_window(nside, 3 * nside) if pixel_window else 1.0
    if unknown := [name for name in widths if name not in maps]:
        raise InputError(f"beam_fwhm_arcmin: there is no map '{unknown[0]}'; {suggest(unknown[0], maps)}")
    transfers = {name: healpix.gaussian_beam(widths.get(name, 0.0), 3 * nside) * window for name in maps}
    spectra = Master(dict.fromkeys(maps, weights), ell_edges, transfers).bandpowers(maps)
    corrections = {
        "beam": "divided out" if any(widths.values()) else "not divided out",
        "pixel_window": "divided out" if pixel_window else "not divided out",
    }
    spectra = replace(spectra, metadata=corrections)
    return spectra if map2 is None else spectra.select(spectra.field1 != spectra.field2)


def unweighted(values: Pixels, weights: Pixels) -> Pixels:
    """A map that was multiplied by `weights`, as it was before. It is NaN where they are zero."""
    return np.divide(values, weights, out=np.full_like(values, np.nan), where=weights > 0)
