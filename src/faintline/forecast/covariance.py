"""The Gaussian covariance of spectra (Switzer et al. 2019, Eq. 6), and whitening by it."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import solve_triangular

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.units import SKY_DEG2

MAX_DENSE_PAIRS = 10_000


def mode_count(ell_edges: ArrayLike, area_deg2: ArrayLike) -> Array:
    """The sum of (2 ell + 1) f_sky over the whole multipoles [low, high) of `ell_edges`, by `area_deg2`."""
    return np.multiply.outer(np.diff(np.ceil(ell_edges) ** 2), np.divide(area_deg2, SKY_DEG2))


def gaussian_covariance(power: ArrayLike, pairs: ArrayLike, n_modes: ArrayLike) -> Array:
    """Cov(C_AB, C_CD) = (C_AC C_BD + C_AD C_BC) / n_modes in one band, shaped (pair, pair).

    `power` is (field, field), with noise, and `pairs` are its (i, j) indices. `n_modes` is a number, or one
    for each pair: footprints then lie within one another, so that two spectra covary as on the larger.
    Any axes before those of `power` are kept.
    """
    power = np.asarray(power, dtype=float)
    a, b = np.transpose(pairs)
    modes = np.atleast_1d(n_modes)
    covariance = power[..., a[:, None], a] * power[..., b[:, None], b]
    crossed = power[..., a[:, None], b]
    covariance += crossed * crossed.mT
    covariance /= np.maximum.outer(modes, modes)
    return covariance


def whiten(power: Array, pairs: Indices, n_modes: Array, spectra: Array, *, compact: bool = True) -> Array:
    """Rows whose dot products are those of `spectra` under the inverse of `gaussian_covariance`.

    `power` is (band, field, field), `n_modes` (band, 1 or pair) and `spectra` (vector, band, pair).
    The result is (row, vector). The usual sets of spectra never need their covariance to be built.
    If `compact`, it has as few rows as can be, and they depend on all the vectors.
    """
    layout = _layout(pairs) if not np.ptp(n_modes, axis=1).any() else None
    if layout is None and len(pairs) > MAX_DENSE_PAIRS:
        raise InputError(
            f"{len(pairs):,} spectra are too many: beyond {MAX_DENSE_PAIRS:,}, they must share their modes "
            "and be all those between two sets of fields, with all or none of those within one of the sets"
        )
    rows = []
    for band, (fields, modes) in enumerate(zip(power, n_modes, strict=True)):
        try:
            if layout is None:
                factor = _cholesky(gaussian_covariance(fields, pairs, modes))
                white = solve_triangular(factor, spectra[:, band].T, lower=True, check_finite=False)
            else:
                down, across, index = layout
                method = _anchored if across[0] in down else _crossed
                white = np.sqrt(modes[0]) * method(fields, down, across, spectra[:, band].T[index])
        except np.linalg.LinAlgError:
            raise InputError(
                f"the covariance is not positive definite in band {band}: "
                "a field lacks noise, or two are correlated by more than 1"
            ) from None
        rows.append(np.linalg.qr(white, mode="r") if compact else white)
    return np.vstack(rows)


def _layout(pairs: Indices) -> tuple[Indices, Indices, Indices] | None:
    """If the pairs fill a rectangle of the fields' matrix: its rows, its columns and each entry's pair.

    The columns are either the first of the rows, or other fields altogether.
    """
    size = pairs.max() + 1
    index = np.full((size, size), -1)
    index[pairs[:, 0], pairs[:, 1]] = index[pairs[:, 1], pairs[:, 0]] = np.arange(len(pairs))
    used, with_auto = np.unique(pairs), np.flatnonzero(np.diag(index) >= 0)
    across = with_auto if with_auto.size else np.flatnonzero(index[used[0]] >= 0)
    down = np.concatenate([with_auto, np.setdiff1d(used, across)])
    block = index[np.ix_(down, across)]
    return (down, across, block) if block.min() >= 0 and np.unique(block).size == len(pairs) else None


def _anchored(power: Array, down: Indices, across: Indices, spectra: Array) -> Array:
    """All spectra that involve the fields `across`, shaped (down, across, vector).

    These are the first columns of L^-1 dC L^-T, so that with every field it is the map-space form.
    """
    factor, size = _cholesky(power[np.ix_(down, down)]), across.size
    white = _both_sides(factor, factor[:size, :size], spectra)
    white[:size] /= np.sqrt(2)
    return white.reshape(-1, spectra.shape[-1])


def _crossed(power: Array, down: Indices, across: Indices, spectra: Array) -> Array:
    """All cross-spectra of two sets of fields.

    Between canonical variates with correlations s, the symmetric part of the spectra has the variance
    1 + s s^T and the antisymmetric part 1 - s s^T.
    """
    factors = [_cholesky(power[np.ix_(fields, fields)]) for fields in (down, across)]
    correlation = _both_sides(factors[0], factors[1], power[np.ix_(down, across)][..., None])[..., 0]
    left, canonical, right = np.linalg.svd(correlation, full_matrices=False)
    shared = np.outer(canonical, canonical)
    opposed = 1 - shared + np.diag(canonical**2)
    if canonical[0] > 1 + 1e-6 or opposed.min() <= 0:
        raise np.linalg.LinAlgError
    white = np.moveaxis(_both_sides(factors[0], factors[1], spectra), -1, 0)
    core = left.T @ white @ right.T
    rescaled = (core + core.mT) / (2 * np.sqrt(1 + shared)) + (core - core.mT) / (2 * np.sqrt(opposed))
    return (white + left @ (rescaled - core) @ right).reshape(len(white), -1).T


def _both_sides(first: Array, second: Array, matrices: Array) -> Array:
    """first^-1 X second^-T for lower triangles, and matrices X shaped (row, column, matrix)."""
    for factor in (first, second):
        solved = solve_triangular(factor, matrices.reshape(len(factor), -1), lower=True, check_finite=False)
        matrices = solved.reshape(matrices.shape).swapaxes(0, 1)
    return matrices


def _cholesky(matrix: Array) -> Array:
    """The lower factor. A pivot that is only rounding error counts as zero."""
    factor = np.linalg.cholesky(matrix)
    if (np.diag(factor) ** 2 < 1e-14 * np.diag(matrix)).any():
        raise np.linalg.LinAlgError
    return np.asarray(factor, dtype=float)
