"""The continuum from principal components, as in section 3.1 of Van Cuyck et al. 2023."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh

from faintline.cleaning._spectra import Floats, as_spectra, runs
from faintline.core.arrays import Array
from faintline.core.errors import InputError

MAX_CHANNELS = 8192  # the matrix grows as their square, and the time as their cube
_PASSES_WITH_GAPS = 4


def pca(cube: ArrayLike, components: int = 2) -> Floats:
    """The continuum of `cube`, in its unit: each pixel's mean, plus so many leading principal `components`.

    Frequency is axis 0, and the channels' means stay in. Voxels that are not finite are flagged. The
    continuum is NaN in channels flagged everywhere, and in pixels with no channels to spare for the fit.
    """
    return project(cube, principal_spectra(lambda: [cube], components))


def principal_spectra(parts: Callable[[], Iterable[ArrayLike]], components: int) -> Array:
    """Orthonormal columns: a constant, then the leading components of the cube that `parts()` yields.

    Flagged voxels are filled from the fit of the pass before, the first being a polynomial.
    """
    if components < 1:
        raise InputError(f"PCA needs at least one component, not {components}")
    basis = None
    for _ in range(_PASSES_WITH_GAPS):
        moments = np.zeros(1)
        counts = np.zeros(1, int)
        for part in parts():
            spectra = as_spectra(part, components + 2)
            if basis is None:
                check_channels(len(spectra))
                axis = np.linspace(-1, 1, len(spectra))
                basis = np.linalg.qr(np.polynomial.legendre.legvander(axis, components))[0]
            for pixels in runs(spectra):
                run = spectra[:, pixels].astype(float)
                good = np.isfinite(run)
                if not good.all():
                    usable = good.sum(axis=0) > basis.shape[1]
                    run, good = run[:, usable], good[:, usable]
                    run = np.nan_to_num(np.where(good, run, _fit(run, basis)))
                moments = moments + run @ run.T
                counts = counts + good.sum(axis=1)
        if not (live := counts > 0).any():
            raise InputError(f"no spectrum has the {components + 2} unflagged channels that this PCA needs")
        basis = np.full((live.size, components + 1), np.nan)
        basis[live] = _leading(moments[np.ix_(live, live)], components)
        if np.ptp(counts[live]) == 0:
            break
    assert basis is not None
    return basis


def check_channels(count: int) -> None:
    if count > MAX_CHANNELS:
        raise InputError(f"PCA takes up to {MAX_CHANNELS:,} channels, not {count:,}; average some together")


def project(cube: ArrayLike, basis: Array) -> Floats:
    """The least-squares fit of `basis` to the unflagged channels of each spectrum."""
    spectra = as_spectra(cube, len(basis))
    continuum = np.empty_like(spectra, order="C")
    for pixels in runs(spectra):
        continuum[:, pixels] = _fit(spectra[:, pixels].astype(float), basis)
    return continuum.reshape(np.shape(cube))


def _leading(moments: Array, components: int) -> Array:
    size = len(moments)
    centred = moments - moments.mean(axis=0)  # which takes out each pixel's mean
    centred -= centred.mean(axis=1, keepdims=True)
    # The constant gets the lowest eigenvalue, so every component is orthogonal to it even if the cube has
    # fewer than were asked for.
    centred -= (np.trace(moments) or 1.0) / size
    vectors = eigh(centred, subset_by_index=(size - components, size - 1), overwrite_a=True)[1]
    return np.column_stack([np.full(size, size**-0.5), vectors[:, ::-1]])


def _fit(spectra: Array, basis: Array) -> Array:
    live = np.isfinite(basis[:, 0])
    shapes = basis[live]
    values = spectra if live.all() else spectra[live]
    if (good := np.isfinite(values)).all():
        return basis @ (shapes.T @ values)
    size = shapes.shape[1]
    amplitudes = shapes.T @ np.where(good, values, 0.0)
    counts = good.sum(axis=0)
    gappy = (counts > size) & (counts < len(shapes))
    products = (shapes[:, :, None] * shapes[:, None]).reshape(len(shapes), -1)
    normal = (good[:, gappy].T @ products).reshape(-1, size, size) + 1e-14 * np.eye(size)
    amplitudes[:, gappy] = np.linalg.solve(normal, amplitudes[:, gappy].T[..., None])[..., 0].T
    amplitudes[:, counts <= size] = np.nan
    return basis @ amplitudes
