"""What a masked fit takes of 3D spectra: each box's monopole, and the errors that hold for this one sky.

Only the mean over the bins tells of the line. Its error is the noise's alone, since the line's power in the
voxels that were seen is one number, and the residual's scatter is in its prior. What the bins do about that
mean is given errors of its own, so that no bin's luck can move it.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.cosmology import Cosmology
from faintline.records.empirical import EmpiricalPrior
from faintline.records.power_spectra import NOISE_COVARIANCES, Multipoles, PowerCells
from faintline.records.recipes import StoredRecipe

_LEAST_ERROR = 1e-3  # of the power; it keeps the covariance of noiseless data positive


def require_same_kind(data: object, prior: StoredRecipe) -> None:
    """Refuse `data` of another kind than the recipe of a `prior` gives."""
    if isinstance(data, PowerCells):
        raise InputError("a residual prior is for the spherical spectra, as in power_3d.csv, not for cells")
    if (in_3d := isinstance(data, Multipoles)) != prior.in_3d:
        own, theirs = ("angular", "3D") if in_3d else ("3D", "angular")
        raise InputError(
            f"the prior is for {own} spectra, but the data are {theirs} ones; "
            f"calibrate with power_3d = {str(in_3d).lower()}"
        )


def monopoles(data: Multipoles, prior: EmpiricalPrior) -> Multipoles:
    """The rows of `data` that the `prior` describes. A box must have all of its bins or none."""
    names = [spectrum.fields[0] for spectrum in prior.spectra]
    kept = (data.field1 == data.field2) & np.isin(data.field1, names) & (data.multipole == 0)
    if not kept.any():
        raise InputError(f"the data hold no monopole of {' or '.join(names)} with itself")
    prior.recipe.check(StoredRecipe.from_metadata(data.metadata), np.unique(data.field1[kept]).tolist())
    data = data.select(kept)
    data = data.select(prior.bin_weights[prior.recipe.bins_of(data)] > 0)
    for name, count in zip(*np.unique(data.field1, return_counts=True), strict=True):
        if count != (needed := np.count_nonzero(prior.bin_weights)):
            raise InputError(
                f"the prior is for the mean of {needed} bins, but the data have {count} of them for {name}; "
                "to leave bins out, measure and calibrate with other k_edges"
            )
    return data


def matter_in(data: Multipoles, rows: Indices, cosmology: Cosmology) -> Array:
    """What a flat spectrum of 1 gives these `rows` of one box, and in a second column what matter's does."""
    assert data.windows
    own = data.windows[rows]
    matter = cosmology.matter_power(np.hypot(own.k_perp[:, None], own.k_par).ravel(), float(own.z[0]))
    weights = own.weight.reshape(rows.size, -1)
    return np.column_stack([weights.sum(axis=1), weights @ matter])


def box_mean(prior: EmpiricalPrior, index: int, data: Multipoles, rows: Indices) -> tuple[float, float]:
    """The mean power in the `rows` of the prior's box with this `index`, and its error from noise."""
    mean, noise = _mean_and_noise(prior, index, data, rows)
    value = float(mean @ data.value[rows])
    return value, float(np.sqrt(mean @ noise @ mean + (_LEAST_ERROR * value) ** 2))


def box_errors(prior: EmpiricalPrior, data: Multipoles, rows: Mapping[Any, Indices]) -> Multipoles:
    """The `data`, with the covariance that the likelihood gives each spectrum's `rows`."""
    covariance = np.zeros((data.value.size,) * 2)
    for index, own in _indexed(prior, rows):
        (mean, noise), (value, error) = (
            _mean_and_noise(prior, index, data, own),
            box_mean(prior, index, data, own),
        )
        shape, ripple = (
            prior.tables[name][index, prior.recipe.bins_of(data)[own]]
            for name in ("transfer_shape", "ripple")
        )
        about = np.eye(own.size) - np.outer(shape, mean)
        scatter = noise + np.diag((value * shape * np.hypot(ripple, _LEAST_ERROR)) ** 2)
        covariance[np.ix_(own, own)] = error**2 * np.outer(shape, shape) + about @ scatter @ about.T
    return replace(data, covariance=(covariance + covariance.T) / 2)


def _indexed(prior: EmpiricalPrior, rows: Mapping[Any, Indices]) -> Iterator[tuple[int, Indices]]:
    fields = [spectrum.fields for spectrum in prior.spectra]
    return ((fields.index(spectrum.fields), own) for spectrum, own in rows.items())


def _mean_and_noise(
    prior: EmpiricalPrior, index: int, data: Multipoles, rows: Indices
) -> tuple[Array, Array]:
    """The weights of the rows' mean, which undo the cleaning's shape; and their noise's covariance."""
    bins = prior.recipe.bins_of(data)[rows]
    try:
        every = np.array(json.loads(data.metadata[NOISE_COVARIANCES])[prior.spectra[index].fields[0]], float)
        noise = every[np.ix_(bins, bins)]
    except (IndexError, KeyError, TypeError, ValueError):
        raise InputError("the data's record of their noise is damaged") from None
    return prior.bin_weights[bins] / prior.tables["transfer_shape"][index, bins], noise
