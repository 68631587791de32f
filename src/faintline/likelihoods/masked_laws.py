"""From the mock fields' own values to the distributions and the errors that hold for one measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from faintline.core.arrays import Array, Indices
from faintline.likelihoods import masked_values
from faintline.likelihoods.masked_boxes import box_mean
from faintline.likelihoods.masked_errors import best_fit, noise_share, smooth_shapes, steadied
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers
from faintline.records.recipes import Stack
from faintline.records.residuals import ResidualPrior, Spectrum, SpectrumPrior, Tabulated
from faintline.spectra.flat_bins import ELL_PER_K

_TINY = 1e-100  # Jy^2/sr, so that a spectrum with no power and no noise divides nothing by zero


@dataclass(frozen=True, eq=False, repr=False)
class _OfFields(ResidualPrior):
    """Its correlations are those of the fields' Gaussian `scores`, by spectrum and quantity.

    Those too weak to measure are 0, or if `pooled` the mean of their kind. They add up in a shared parameter.
    """

    scores: Mapping[tuple[SpectrumPrior, str], Array] = field(default_factory=dict)
    pooled: bool = False

    def correlation(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        matrix = np.atleast_2d(np.corrcoef([self.scores[quantity] for quantity in quantities]))
        is_weak = ~(np.abs(matrix) > 2.5 / np.sqrt(self.n_fields))
        names = np.array([name for _, name in quantities])
        for name in set(names) if self.pooled else ():
            if (alike := is_weak & np.outer(names == name, names == name)).any():
                matrix[alike], is_weak[alike] = max(matrix[alike].mean(), 0), False
        return np.where(is_weak, 0.0, matrix)

    def widened(self, score: Array) -> Array:
        return score  # a tabulated distribution allows for the number of fields already


def laws_for(
    prior: EmpiricalPrior,
    data: Any,
    rows: Mapping[Spectrum, Indices],
    stack: Stack | None,
    *,
    modelled: bool = False,
) -> ResidualPrior:
    """The distributions of the spectra that the `data` hold in these `rows`, for a `modelled` line or not."""
    tables, residuals = prior.tables, masked_values.residuals(prior, stack)
    held = {index: rows[spectrum] for index, spectrum in enumerate(prior.spectra) if spectrum in rows}
    shapes, offsets, powers = tables["residual_shape"], tables["offset"], {}
    for index in (index for index in held if prior.spectra[index].is_auto):
        own, errors = held[index], np.sqrt(data.variance[held[index]])
        if prior.recipe.in_3d:
            total, error = box_mean(prior, index, data, own)
            powers[index] = total - float(np.median(residuals[index])), error
            continue
        bins = prior.recipe.bins_of(data)[own]
        line = data.value[own] - offsets[index, bins] - np.median(residuals[index]) * shapes[index, bins]
        mean = best_fit(tables["transfer_shape"][index, bins, None], np.diag(errors**2))[0]
        powers[index] = float(mean @ line), float(np.linalg.norm(mean * errors))
    leaks, transfers = masked_values.leaks(prior, powers), masked_values.transfers(prior)
    shares, ones = masked_values.shares(prior, of_theory=modelled), np.ones(shapes.shape[1])
    if modelled:
        # What the cleaning brings in from other channels is the line too, so the model scales it.
        shares["field"] = shares["field"] * tables["signal"] / (transfers[:, None] * tables["seen"])
        leaks = np.zeros(leaks.shape)
    ranks = ndtri(np.arange(1, prior.n_fields + 1) / (prior.n_fields + 1))
    spectra = []
    scores: dict[tuple[SpectrumPrior, str], Array] = {}
    for index in held:
        spectrum, values, transfer = prior.spectra[index], {"interlopers": residuals[index]}, 0 * ones
        if spectrum.is_auto:
            values = {"interlopers": residuals[index] + leaks[index]}
            values |= {name: table[index] for name, table in shares.items()}
            transfer = transfers[index] * tables["transfer_shape"][index]
        laws = {name: Tabulated.of(sample) for name, sample in values.items()}
        own_shapes = transfer, shapes[index], 0 * ones, offsets[index], ones
        spectra.append(SpectrumPrior(spectrum.fields, spectrum.nu_GHz, laws, *own_shapes))
        scores |= {(spectra[-1], name): ranks[sample.argsort().argsort()] for name, sample in values.items()}
    return _OfFields(
        prior.n_fields, prior.settings, prior.bin_weights, spectra, {}, prior.release, scores, modelled
    )


def calibrated_errors(
    prior: EmpiricalPrior, data: Bandpowers, rows: Mapping[SpectrumPrior, Indices], noise: Mapping[str, Array]
) -> Bandpowers:
    """The `data`, with the error of each auto-spectrum's mean as `masked_errors` and the mock fields have it.

    The scatter of its bins about a smooth spectrum gains the line's ripple. `noise` is the power in its rows,
    by tag.
    """
    covariance = data.matrix.copy()
    indices = {spectrum.tag: index for index, spectrum in enumerate(prior.spectra)}
    for spectrum, own in rows.items():
        if spectrum.is_auto:
            arguments = (
                data.ell[own] / ELL_PER_K,
                data.value[own],
                covariance[np.ix_(own, own)],
                noise[spectrum.tag],
            )
            residual = spectrum.distributions["interlopers"].value(np.zeros(1)).item()
            scaling, ripples = _scaling(prior, indices[spectrum.tag], residual, *arguments)
            covariance[own] = scaling @ covariance[own]
            covariance[:, own] = covariance[:, own] @ scaling.T
            covariance[np.ix_(own, own)] += ripples @ ripples.T
    return replace(data, covariance=(covariance + covariance.T) / 2)


def _scaling(
    prior: EmpiricalPrior,
    index: int,
    residual: float,
    k: Array,
    value: Array,
    covariance: Array,
    noise: Array,
) -> tuple[Array, Array]:
    """The matrix that takes one spectrum's errors to the calibrated ones, and columns of its ripples."""
    bins, errors = prior.recipe.bins(k), np.sqrt(np.diag(covariance))
    shape, usual, offset = (
        prior.tables[name][index, bins] for name in ("transfer_shape", "errors", "offset")
    )
    weights, mocks = prior.bin_weights[bins], abs(np.median(prior.tables["residual"][index]))
    shapes = smooth_shapes(k, shape, weights)
    # For the size of an error, a power that is measured below zero is none.
    residual = max(residual, 0.0)
    total = max(best_fit(shapes, np.diag(usual**2))[0] @ (value - offset), residual) + _TINY
    shares = noise / (total + noise)
    change = steadied(errors, usual * (total + noise) / (mocks + noise), shares, weights) / errors
    # Where the sky rules, the prior's own mean over the modes is the one that is known well. The best fit
    # would lean on the bins that fluctuate low, by more than the small error that is left.
    noisy, by_modes = np.average(shares, weights=weights), weights / weights.sum() / shape
    mean = noisy * best_fit(shapes, covariance * np.outer(change, change))[0]
    mean += (1 - noisy) * by_modes
    factor = prior.error_scale * np.sqrt(noise_share(total - residual, residual, noise, weights))
    scaling = (np.eye(k.size) + (factor - 1) * np.outer(shape, mean)) * change
    ripple = (total - residual) * shape * prior.tables["ripple"][index, bins]
    return scaling, (np.eye(k.size) - np.outer(shape, by_modes)) * ripple
