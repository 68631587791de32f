"""From the mock fields' own values to the distributions and the errors that hold for one measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from faintline.core.arrays import Array, Indices
from faintline.likelihoods import masked_values
from faintline.likelihoods.masked_errors import best_fit, noise_share, smooth_shapes
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers
from faintline.records.recipes import Stack
from faintline.records.residuals import ResidualPrior, Spectrum, SpectrumPrior, Tabulated
from faintline.spectra.flat_bins import ELL_PER_K


@dataclass(frozen=True, eq=False, repr=False)
class _OfFields(ResidualPrior):
    """Its correlations are those of the fields' Gaussian `scores`, by spectrum and quantity."""

    scores: Mapping[tuple[SpectrumPrior, str], Array] = field(default_factory=dict)

    def correlation(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        matrix = np.atleast_2d(np.corrcoef([self.scores[quantity] for quantity in quantities]))
        return np.where(np.abs(matrix) > 2.5 / np.sqrt(self.n_fields), matrix, 0.0)

    def widened(self, score: Array) -> Array:
        return score  # a tabulated distribution allows for the number of fields already


def laws_for(
    prior: EmpiricalPrior, data: Bandpowers, rows: Mapping[Spectrum, Indices], stack: Stack | None
) -> ResidualPrior:
    """The distributions of the spectra that the `data` hold in these `rows`."""
    tables, residuals = prior.tables, masked_values.residuals(prior, stack)
    held = {index: rows[spectrum] for index, spectrum in enumerate(prior.spectra) if spectrum in rows}
    shapes, offsets, powers = tables["residual_shape"].copy(), tables["offset"].copy(), {}
    for index in (index for index in held if prior.spectra[index].is_auto):
        own, usual = held[index], np.median(residuals[index])
        bins, smooth, fit = _amplitudes(prior, data, own, tables["transfer_shape"][index])
        # What varies of the residual has a shape that the line could have. Otherwise the fit would seem able
        # to tell the two apart, by wiggles that differ from field to field.
        wiggles = shapes[index, bins] - smooth @ fit @ shapes[index, bins]
        shapes[index, bins] -= wiggles
        offsets[index, bins] += usual * wiggles
        power = fit[0] @ (data.value[own] - offsets[index, bins] - usual * shapes[index, bins])
        powers[index] = power, np.sqrt(fit[0] @ data.matrix[np.ix_(own, own)] @ fit[0])
    leaks, transfers = masked_values.leaks(prior, powers), masked_values.transfers(prior)
    shares, ones = masked_values.shares(prior), np.ones(shapes.shape[1])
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
    return _OfFields(prior.n_fields, prior.settings, prior.bin_weights, spectra, {}, prior.release, scores)


def calibrated_errors(
    prior: EmpiricalPrior,
    data: Bandpowers,
    rows: Mapping[SpectrumPrior, Indices],
    noise_powers: Mapping[SpectrumPrior, Array],
) -> Bandpowers:
    """The `data`, with the error of each auto-spectrum's mean as `masked_errors` and the mock fields have it.

    The scatter of its bins about a smooth spectrum keeps its covariance. `noise_powers` are by row.
    """
    covariance = data.matrix.copy()
    for spectrum, noise in noise_powers.items():
        own = rows[spectrum]
        shape = spectrum.transfer_shape / (prior.bin_weights @ spectrum.transfer_shape)
        bins, shapes, (mean, _) = _amplitudes(prior, data, own, shape)
        residual = max(spectrum.distributions["interlopers"].value(np.zeros(1)).item(), 0.0)
        # For the size of an error, a line that is measured below zero is no line.
        line = max(mean @ (data.value[own] - spectrum.continuum_offset[bins]) - residual, 0.0)
        factor = prior.error_scale * np.sqrt(noise_share(line, residual, noise, prior.bin_weights[bins]))
        scaling = np.eye(own.size) + (factor - 1) * np.outer(shapes[:, 0], mean)
        covariance[own] = scaling @ covariance[own]
        covariance[:, own] = covariance[:, own] @ scaling.T
    return replace(data, covariance=(covariance + covariance.T) / 2)


def _amplitudes(
    prior: EmpiricalPrior, data: Bandpowers, rows: Indices, transfer_shape: Array
) -> tuple[Indices, Array, Array]:
    """The bins of one spectrum's `rows`, its smooth shapes there, and the matrix that fits them."""
    k = data.ell[rows] / ELL_PER_K
    bins = prior.recipe.bins(k)
    shapes = smooth_shapes(k, transfer_shape[bins], prior.bin_weights[bins])
    return bins, shapes, best_fit(shapes, data.matrix[np.ix_(rows, rows)])
