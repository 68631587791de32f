"""The Fisher matrix of any spectra of any Gaussian fields."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.forecast.covariance import whiten
from faintline.forecast.derivatives import jacobian
from faintline.forecast.fisher import NUMERICAL, Fisher


def multitracer_fisher(
    covariance: Callable[..., ArrayLike],
    fiducial: Mapping[str, float],
    pairs: ArrayLike | None,
    n_modes: ArrayLike,
    *,
    truth: ArrayLike | None = None,
) -> Fisher:
    """The information in the spectra `pairs`, summed over independent bands, at the `fiducial` values.

    `covariance(**values)` is the fields' power per mode, noise included, shaped (field, field) or
    (band, field, field). `pairs` are (i, j) indices. None takes every spectrum, which is the map-space form
    (n_modes / 2) Tr(C^-1 dC C^-1 dC). `n_modes` is a number, one for each band, or shaped (band, pair).
    `truth` is the power of a sky that the model does not describe, and gives the result its `bias`.
    """
    names = list(fiducial)
    point = np.array(list(fiducial.values()), dtype=float)
    if not names or not np.isfinite(point).all():
        raise InputError("fiducial must give a finite value for each of one or more parameters")
    power = _by_band(covariance(**fiducial), "the covariance")
    chosen = _checked_pairs(pairs, power.shape[1])
    first, second = chosen.T
    modes = _checked_modes(n_modes, len(power), len(chosen))
    root_power = np.sqrt(np.abs(np.diagonal(power, axis1=1, axis2=2)))
    for band, (matrix, size) in enumerate(zip(power, root_power, strict=True)):
        if not (np.abs(matrix - matrix.T) <= 1e-8 * np.outer(size, size)).all():
            raise InputError(f"the covariance must be finite and symmetric, and is not in band {band}")

    def spectra(values: ArrayLike, what: str) -> Array:
        return _by_band(values, what, power.shape)[:, first, second].ravel()

    def model(points: Array) -> Array:
        values = (dict(zip(names, row, strict=True)) for row in points.tolist())
        return np.array([spectra(covariance(**entry), "the covariance") for entry in values])

    centre = power[:, first, second].ravel()
    sizes = np.maximum(root_power[:, first] * root_power[:, second], 1e-300).ravel()
    slopes = jacobian(model, point, centre, sizes, np.abs(point))
    missed = np.zeros(centre.size) if truth is None else spectra(truth, "the truth") - centre
    vectors = np.vstack([slopes, missed]).reshape(-1, len(power), len(chosen))
    if not (finite := np.isfinite(vectors).all(axis=(1, 2))).all():
        raise InputError(f"the covariance is not finite near {[*names, 'the truth'][finite.argmin()]}")
    white = whiten(power, chosen, modes, vectors)
    return Fisher(fiducial, white[:, :-1], white[:, -1], precision=NUMERICAL)


def _by_band(values: ArrayLike, what: str, shape: tuple[int, ...] | None = None) -> Array:
    power = np.asarray(values, dtype=float)
    banded = power[None] if power.ndim == 2 else power
    if banded.ndim != 3 or banded.shape[1] != banded.shape[2] or banded.shape != (shape or banded.shape):
        raise InputError(
            f"{what} must be shaped {shape or '(field, field) or (band, field, field)'}, not {power.shape}"
        )
    return banded


def _checked_pairs(pairs: ArrayLike | None, fields: int) -> Indices:
    if pairs is None:
        return np.transpose(np.triu_indices(fields))
    chosen = np.asarray(pairs)
    if chosen.ndim != 2 or chosen.shape[1] != 2 or chosen.dtype.kind not in "iu" or not chosen.size:
        raise InputError("pairs must be one or more (i, j) indices of fields")
    if chosen.min() < 0 or chosen.max() >= fields:
        raise InputError(f"pairs must index the {fields} fields, from 0 to {fields - 1}")
    unique, counts = np.unique(np.sort(chosen, axis=1) @ [fields, 1], return_counts=True)
    if counts.max() > 1:
        raise InputError(f"the pair {divmod(int(unique[counts.argmax()]), fields)} is given twice")
    return chosen.astype(np.intp)


def _checked_modes(n_modes: ArrayLike, bands: int, pairs: int) -> Array:
    """Shaped (band, 1 or pair). Bands that share one covariance are merged."""
    modes = np.asarray(n_modes, dtype=float)
    if not (np.isfinite(modes) & (modes > 0)).all():
        raise InputError("n_modes must be positive")
    if modes.ndim == 0:
        return np.full((bands, 1), modes)
    table = modes[:, None] if modes.ndim == 1 else modes
    if bands == 1 and modes.ndim == 1:
        return table.sum(axis=0, keepdims=True)
    if table.shape not in ((bands, 1), (bands, pairs)):
        raise InputError(f"n_modes is shaped {modes.shape}, but there are {bands} bands of {pairs} spectra")
    return table
