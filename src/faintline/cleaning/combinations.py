"""Cleaning a map with a linear combination of others (Switzer et al. 2019, Eq. 1-2).

The others are neighbouring bands, or templates to project out. Bands also take away the continuum that
correlates with galaxies, so a cleaned map is for looking at, and the bands themselves are for fitting.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.records.healpix import bad_pixels
from faintline.records.measurements import Bandpowers


def clean_map(target: ArrayLike, others: ArrayLike, weights: ArrayLike | None = None) -> tuple[Array, Array]:
    """`target` less the combination of `others` that leaves the least variance, and its coefficients.

    `others` is one map or several, with the target's beam. `weights` are inverse variances, or a mask.
    The maps' means play no part in the fit. Pixels that are bad in any map are NaN in the result.
    """
    shape = np.shape(target)
    if np.shape(others)[-len(shape) :] != shape or (weights is not None and np.shape(weights) != shape):
        raise InputError(f"the other maps and the weights must have the target's shape, {shape}")
    maps = np.vstack([np.reshape(target, (1, -1)), np.reshape(others, (-1, np.size(target)))], dtype=float)
    bad = bad_pixels(maps).any(axis=0)
    maps[:, bad] = np.nan
    weight = np.where(bad, 0.0, 1.0 if weights is None else np.ravel(weights))
    if not (used := weight > 0).any():
        raise InputError("the mask is empty: no pixel has any weight")
    centred = maps[:, used] - np.average(maps[:, used], axis=1, weights=weight[used])[:, None]
    kappa = _least_variance((centred * weight[used]) @ centred.T)
    return (maps[0] - kappa @ maps[1:]).reshape(shape), kappa


def clean_spectra(
    spectra: Bandpowers,
    target: str,
    others: Sequence[str],
    tracers: Sequence[str],
    name: str,
    beams: Mapping[str, Array] | None = None,
) -> tuple[Bandpowers, Array]:
    """The cross-spectra with `tracers` of `target` less `others`, called `name`, and the coefficients.

    `spectra` holds every pair. Each mode is weighted by the target's inverse power, which is Eq. 2's N.
    Given each map's `beams` in each bin, a blurrier map than the target is not sharpened to match it.
    The result has the target's windows and unit.
    """
    names = [target, *others]
    own = rows_of(spectra, target, target)
    blur = np.array(
        [np.minimum(beams[each] / beams[target], 1) if beams else np.ones(own.size) for each in names]
    )
    power = np.array([[spectra.value[rows_of(spectra, a, b)] for a in names] for b in names])
    # An auto-spectrum's variance is 2 C^2 / modes.
    kappa = _least_variance(power * blur * blur[:, None] @ (spectra.value[own] / spectra.variance[own]))
    rows = np.array(
        [np.concatenate([rows_of(spectra, each, tracer) for tracer in tracers]) for each in names]
    )
    mixing = np.zeros((rows.shape[1], spectra.value.size))
    mixing[np.arange(rows.shape[1]), rows] = np.append(1, -kappa)[:, None] * np.tile(blur, len(tracers))
    kept = spectra.select(rows[0])
    unit = spectra.unit
    cleaned = replace(
        kept,
        field1=[name] * kept.value.size,
        field2=np.repeat(tracers, kept.value.size // len(tracers)),
        value=mixing @ spectra.value,
        covariance=mixing @ spectra.covariance @ mixing.T,
        unit=unit if isinstance(unit, str) or target not in unit else {**unit, name: unit[target]},
    )
    return cleaned, kappa


def rows_of(spectra: Bandpowers, a: str, b: str) -> Indices:
    """The rows that hold the spectrum of two fields, in either order."""
    first, second = spectra.field1, spectra.field2
    rows = np.flatnonzero(((first == a) & (second == b)) | ((first == b) & (second == a)))
    if not rows.size:
        raise InputError(f"there is no spectrum {a} x {b}")
    return rows


def _least_variance(products: Array) -> Array:
    """Eq. 2, from the matrix of products of the target, which comes first, and the others."""
    # Templates come in any unit, so the maps are scaled to unit variance.
    size = np.sqrt(np.abs(np.diag(products)[1:]))
    if not size.all() or np.linalg.cond(scaled := products[1:, 1:] / size / size[:, None]) > 1e12:
        raise InputError("one of the maps to remove is constant, or a combination of the others")
    return np.linalg.solve(scaled, products[0, 1:] / size) / size
