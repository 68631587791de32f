"""From the mock fields' own values to the distributions and the errors that hold for one measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import ndtri

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.likelihoods.masked_errors import best_fit, noise_share, smooth_shapes
from faintline.records.empirical import EmpiricalPrior
from faintline.records.measurements import Bandpowers
from faintline.records.recipes import Stack
from faintline.records.residuals import ResidualPrior, Spectrum, SpectrumPrior, Tabulated
from faintline.spectra.flat_bins import ELL_PER_K

# Where the data's stack is too noisy to tell, the interlopers are as bright as in the mocks to a factor of 2.
_LN_STACK_WIDTH = 0.7
_IMPLAUSIBLE = 4.0  # sigmas


@dataclass(frozen=True, eq=False, repr=False)
class _OfFields(ResidualPrior):
    """Its correlations are those of the fields' Gaussian `scores`, by spectrum and quantity."""

    scores: Mapping[tuple[SpectrumPrior, str], Array] = field(default_factory=dict)

    def correlation(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        matrix = np.atleast_2d(np.corrcoef([self.scores[quantity] for quantity in quantities]))
        return np.where(np.abs(matrix) > 2.5 / np.sqrt(self.n_fields), matrix, 0.0)

    def widened(self, score: Array) -> Array:
        return score  # a tabulated distribution allows for the number of fields already


def field_values(prior: EmpiricalPrior, stack: Stack | None = None) -> list[dict[str, Array]]:
    """For each spectrum, each field's value of the quantities, had its interlopers the data's `stack`."""
    tables, rng = prior.tables, np.random.default_rng(0)
    residuals = tables["residual"]
    if stack is not None and prior.stacks is not None:
        residuals = residuals * (rng.permutation(_true_stacks(stack, prior.stacks)) / prior.stacks) ** 2
    # Each field has its own resampling of the others, since a few hundred skewed powers fix a mean but roughly.
    resampled = rng.integers(prior.n_fields, size=(prior.n_fields, min(prior.n_fields, 1000)))
    values = [{"interlopers": residual} for residual in residuals]
    for own, signal, seen, whole, usual in zip(
        values, *(tables[name] for name in ("signal", "seen", "whole", "usual")), strict=False
    ):
        own |= {"transfer": signal / seen, "seen": seen / whole}
        own["field"] = own["seen"] * usual / usual[resampled].mean(axis=1)
    return values


def laws_for(
    prior: EmpiricalPrior, data: Bandpowers, rows: Mapping[Spectrum, Indices], stack: Stack | None
) -> ResidualPrior:
    """The distributions of the spectra that the `data` hold in these `rows`."""
    spectra = []
    scores: dict[tuple[SpectrumPrior, str], Array] = {}
    ranks = ndtri(np.arange(1, prior.n_fields + 1) / (prior.n_fields + 1))
    for index, (spectrum, values) in enumerate(zip(prior.spectra, field_values(prior, stack), strict=True)):
        if spectrum not in rows:
            continue
        shape, offset = prior.tables["residual_shape"][index], prior.tables["offset"][index]
        transfer, ones = np.zeros(shape.size), np.ones(shape.size)
        if spectrum.is_auto:
            # What varies of the residual has a shape that the line could have. Otherwise the fit would seem
            # able to tell the two apart, by wiggles that differ from field to field.
            transfer, smooth = prior.tables["transfer_shape"][index], shape.copy()
            bins, shapes, fit = _amplitudes(prior, data, rows[spectrum], transfer)
            smooth[bins] = shapes @ fit @ shape[bins]
            shape, offset = smooth, offset + (shape - smooth) * np.median(values["interlopers"])
        laws = {name: Tabulated.of(sample) for name, sample in values.items()}
        spectra.append(
            SpectrumPrior(spectrum.fields, spectrum.nu_GHz, laws, transfer, shape, 0 * ones, offset, ones)
        )
        scores |= {(spectra[-1], name): ranks[sample.argsort().argsort()] for name, sample in values.items()}
    return _OfFields(prior.n_fields, prior.settings, prior.bin_weights, spectra, {}, prior.release, scores)


def calibrated_errors(
    prior: EmpiricalPrior,
    data: Bandpowers,
    rows: Mapping[SpectrumPrior, Indices],
    noise_powers: Mapping[SpectrumPrior, Array],
) -> Bandpowers:
    """The `data`, with the error of each auto-spectrum's mean as `masked_errors` and the mock fields have it.

    The scatter of its bins about a smooth spectrum keeps its covariance. `noise_powers` are those of its rows.
    """
    covariance = data.matrix.copy()
    for spectrum, noise in noise_powers.items():
        own = rows[spectrum]
        bins, shapes, (mean, _) = _amplitudes(prior, data, own, spectrum.transfer_shape)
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


def _true_stacks(measured: Stack, mocks: Array) -> Array:
    """Evenly spaced quantiles, one for each of the `mocks`, of what the `measured` stack is without noise."""
    centre, width = np.log(mocks).mean(), np.hypot(np.log(mocks).std(), _LN_STACK_WIDTH)
    error = max(measured.error, 1e-6 * abs(measured.value), 1e-12 * mocks.min())
    steps = np.linspace(-6, 6, 400)
    stacks = np.union1d(np.exp(centre + width * steps), measured.value + error * steps)
    stacks = stacks[stacks > 0]
    chi2 = ((stacks - measured.value) / error) ** 2 + ((np.log(stacks) - centre) / width) ** 2
    if chi2.min() > _IMPLAUSIBLE**2:
        raise InputError(
            f"the catalogued galaxies' lines stack to {measured.value:.3g} +- {measured.error:.2g} Jy/sr in the "
            f"data, but to {np.exp(centre):.3g} in the mock fields; check the cube's unit and frequencies, and "
            "the catalogue's positions, redshifts and masses"
        )
    density = np.exp(-chi2 / 2) / stacks
    below = np.append(0, np.cumsum((density[1:] + density[:-1]) * np.diff(stacks)))
    return np.interp((np.arange(mocks.size) + 0.5) / mocks.size, below / below[-1], stacks)
