"""From the records of many fields to a residual prior.

A few dozen fields cannot fill a free covariance or fix each distribution's tails. So spectra share the shapes
of their distributions, the scale of their errors and their correlations, and keep their own centres and
widths.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from faintline._version import __version__
from faintline.calibration.ensemble import Ensemble, clipped
from faintline.core.arrays import Array
from faintline.pipeline.cubes import field_name
from faintline.records.residuals import ResidualPrior, Skewed, SpectrumPrior, correlation_class


def fit_prior(fields: Ensemble) -> ResidualPrior:
    """The prior of one variant, which holds for its recipe and for the noise that its fields have."""
    plan, weights, values = fields.plan, fields.weights, fields.quantities()
    settings = plan.recipe.stored(_noise_ranges(fields)).table()
    autos = len(plan.channels)
    laws: list[dict[str, Skewed]] = [{} for _ in values]
    shapes, pulls = zip(*(_shapes(fields, index, own) for index, own in enumerate(values)), strict=True)
    scales = np.empty((len(values), weights.size))
    groups = [slice(autos), slice(autos, None)] if plan.recipe.crosses else [slice(autos)]
    for group in groups:
        for name in values[group][0]:
            for own, law in zip(laws[group], fit_skewed([each[name] for each in values[group]]), strict=True):
                own[name] = law
        # A measured variance acts as Student's t does, and the shapes were fitted to these same fields.
        pooled = np.concatenate(pulls[group])
        inflation = len(pooled) / (len(pooled) - 2) * (1 + 2 / len(fields.records))
        scales[group] = np.sqrt(inflation * np.mean(pooled**2, axis=0))
    spectra = []
    for pair, own, shape, scale in zip(plan.spectra, laws, shapes, scales, strict=True):
        high, low = plan.recipe.geometry.frequencies[list(pair)].tolist()
        spectra.append(SpectrumPrior((field_name(high), field_name(low)), (high, low), own, *(*shape, scale)))
    draft = ResidualPrior(len(fields.records), settings, weights, spectra, {})
    return ResidualPrior(
        draft.n_fields, settings, weights, spectra, _correlations(draft, values), __version__
    )


def _noise_ranges(fields: Ensemble) -> dict[int, list[float]]:
    """For each channel, the range of the cleaned map's noise that the prior holds for, in Jy/sr."""
    rms, ranges = fields.plan.instruments[fields.variant].rms(), {}
    for channel, levels in zip(fields.plan.channels, fields["noise"].T, strict=False):
        # Without noise the level comes from the sky's own small scales, and varies several times over.
        limits = (levels.min() / 1.2, levels.max() * 1.2) if rms[channel] > 0 else (0, levels.max() * 5)
        ranges[channel] = [float(f"{limit:.3g}") for limit in limits]
    return ranges


def _shapes(fields: Ensemble, index: int, values: Mapping[str, Array]) -> tuple[tuple[Array, ...], Array]:
    """One spectrum's shapes, and what they leave of each field, over its Gaussian errors."""
    weights = fields.weights
    interlopers, continuum = fields["interlopers"][:, index], fields["continuum"][:, index]
    interloper_shape = interlopers.sum(axis=0) / values["interlopers"].sum()
    trust = fields.trust[:, index]
    levels = np.column_stack([np.ones(trust.size), continuum @ weights, values["interlopers"]])
    # The lines that the cleaning spreads from other channels grow with the interlopers, in their own shape.
    offset, continuum_shape, spread = np.linalg.lstsq(trust[:, None] * levels, trust[:, None] * continuum)[0]
    interloper_shape += spread
    left = fields["recovered"][:, index] - np.outer(values["interlopers"], interloper_shape)
    left -= np.outer(values["continuum"], continuum_shape) + offset
    errors = np.sqrt(np.diagonal(fields["covariance"][:, index], axis1=1, axis2=2))
    transfer_shape, pulls = np.zeros(weights.size), left / errors
    if "transfer" in values:
        true, grid = fields["true"][:, index], fields.plan.recipe.grid
        level = (true @ weights)[:, None]
        seen = np.mean(fields["signal"][:, index] / level, axis=0)
        transfer_shape = seen / np.mean(true / level, axis=0) / (seen @ weights)
        # A fit frees the line's level and its clustering, which falls about as k^-2. So these are taken
        # out here too, and each bin is credited with the share of its variance that goes with them.
        line = transfer_shape[:, None] * grid.centres[grid.reported, None] ** [0, -2]
        basis = np.linalg.qr(line / errors[..., None])[0]
        pulls -= np.einsum("fbt,fct,fc->fb", basis, basis, pulls)
        pulls /= np.sqrt(1 - np.sum(basis**2, axis=2))
    return (transfer_shape, interloper_shape, continuum_shape, offset), pulls


def fit_skewed(samples: Sequence[Array]) -> list[Skewed]:
    """One distribution for each sample, by maximum likelihood, with a shape that they all share.

    It is of the logarithms if nearly every value is positive.
    """
    from scipy.optimize import minimize

    values = np.array(samples)
    if logarithmic := bool(((values > 0).mean(axis=1) > 0.95).all()):
        least = np.min(values, axis=1, where=values > 0, initial=np.inf, keepdims=True)
        values = np.log(np.maximum(values, least))
    values = clipped(values)
    mean, width = values.mean(axis=1), values.std(axis=1, ddof=1)
    pooled = ((values - mean[:, None]) / width[:, None]).ravel()

    def cost(shape: Array) -> float:
        location, ln_scale, skew, tail = shape
        standard = (pooled - location) / np.exp(ln_scale)
        angle = tail * np.arcsinh(standard) - skew
        log_density = (
            np.log(tail * np.cosh(angle)) - np.sinh(angle) ** 2 / 2 - np.log1p(standard**2) / 2 - ln_scale
        )
        return -log_density.sum()

    # Tails lighter than a Gaussian's are not allowed: a small sample cannot vouch for them.
    bounds = [(-3, 3), (-6, 1), (-3, 3), (0.4, 1.0)]
    location, ln_scale, skew, tail = minimize(cost, [0, -0.2, 0, 0.9], bounds=bounds).x.tolist()
    return [
        Skewed(logarithmic, float(centre + spread * location), float(spread * np.exp(ln_scale)), skew, tail)
        for centre, spread in zip(mean, width, strict=True)
    ]


def _correlations(prior: ResidualPrior, values: Sequence[Mapping[str, Array]]) -> dict[str, float]:
    """The mean correlation of the Gaussian scores in each class, if it is above two standard errors."""
    scores = {
        (spectrum, name): np.clip(law.score(own[name]), -3, 3)
        for spectrum, own in zip(prior.spectra, values, strict=True)
        for name, law in spectrum.distributions.items()
    }
    matrix, classes = np.corrcoef(list(scores.values())), defaultdict(list)
    for (i, first), (j, second) in combinations(enumerate(scores), 2):
        classes[correlation_class(first, second, prior.near_GHz)].append(matrix[i, j])
    means = {name: float(np.mean(found)) for name, found in sorted(classes.items())}
    return {
        name: mean
        for name, mean in means.items()
        if abs(mean) > 2 / np.sqrt(prior.n_fields * len(classes[name]))
    }
