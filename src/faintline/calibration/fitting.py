"""From the records of many fields to a residual prior.

A few dozen fields cannot fill a free covariance or fix each distribution's tails. So spectra share the shapes
of their distributions, the scale of their errors and their correlations, and keep their own centres and
widths.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy.optimize import minimize

from faintline._version import __version__
from faintline.calibration.fields import Plan
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.pipeline.cubes import field_name
from faintline.records.residuals import QUANTITIES, ResidualPrior, Skewed, SpectrumPrior, correlation_class

Record = Mapping[str, Any]
_MIN_TRANSFER = 0.01


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fields of one variant. Indexing gives an array of theirs, with fields along its first axis."""

    plan: Plan
    records: Sequence[Record]
    variant: str

    def __getitem__(self, name: str) -> Array:
        key = name if name in self.records[0] else f"{self.variant}.{name}"
        return np.array([record[key] for record in self.records])

    @property
    def weights(self) -> Array:
        """Each bin's share of the modes."""
        modes = self.plan.grid.counts[self.plan.grid.reported]
        return modes / modes.sum()

    @property
    def trust(self) -> Array:
        """Weights shaped (field, spectrum), so that one field with a very bright galaxy cannot set a mean."""
        return np.trace(self["residual_covariance"], axis1=2, axis2=3) ** -0.5

    def at_mean_draws(self, power: Array) -> Array:
        """Positive powers, with fields first, less their common trend with the drawn parameters."""
        draws = self["draws"] - self["draws"].mean(axis=0)
        logs = np.log(np.maximum(power, 1e-30)).reshape(len(power), -1).mean(axis=1)
        return (power.T / np.exp(draws @ np.linalg.lstsq(draws, logs - logs.mean())[0])).T

    def over_cosmic_mean(self, power: Array) -> Array:
        """Powers shaped (field, channel), over their mean for skies with each field's drawn parameters."""
        power = self.at_mean_draws(power)
        return power / power.mean(axis=0)

    def quantities(self) -> list[dict[str, Array]]:
        """For each spectrum, each field's value of the prior's quantities."""
        weights, autos = self.weights, len(self.plan.channels)
        true, signal = self["true"] @ weights, self["signal"][:, :autos] @ weights
        if not ((true > 0).all() and (np.median(signal / true, axis=0) > _MIN_TRANSFER).all()):
            raise InputError(
                "some channel has no [CII], or the cleaning erases it; "
                "use a larger field, other channels or a larger lam"
            )
        # The signal also correlates with what the cleaning leaves of everything else.
        gained = (self["recovered"] - self["interlopers"] - self["continuum"])[:, :autos] @ weights
        trust = self.trust[:, :autos]
        transfer = signal / true * (trust * gained).sum(axis=0) / (trust * signal).sum(axis=0)
        noise = _clipped(np.einsum("fsab,a,b->sf", self["residual_covariance"], weights, weights)).mean(
            axis=1
        )
        interlopers = self["interlopers"] @ weights
        columns = (
            interlopers,
            _without_noise(self["continuum"] @ weights, interlopers, noise),
            np.maximum(transfer, _MIN_TRANSFER**2),
            self.over_cosmic_mean(true),
        )
        return [
            {
                name: column[:, index]
                for name, column in zip(QUANTITIES, columns, strict=True)
                if index < column.shape[1]
            }
            for index in range(len(self.plan.spectra))
        ]


def _clipped(values: Array) -> Array:
    """One nearby, very bright galaxy can put a field thousands of widths out. Fields run along each row."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    return np.clip(values, middle - 3 * (high - low), middle + 3 * (high - low))


def _without_noise(continuum: Array, interlopers: Array, noise_variance: Array) -> Array:
    """Shrink each column's scatter by the part that is noise, which the data's covariance holds already.

    The part that follows the interlopers is not noise: the cleaning spreads bright lines to their neighbours.
    """
    x, y = (usual - usual.mean(axis=0) for usual in (_clipped(interlopers.T).T, _clipped(continuum.T).T))
    scatter = y - x * (x * y).sum(axis=0) / (x * x).sum(axis=0)
    real = np.maximum(1 - noise_variance / scatter.var(axis=0, ddof=2), 1 / len(y))
    return continuum - scatter * (1 - np.sqrt(real))


def fit_prior(fields: Ensemble, settings: Mapping[str, Any]) -> ResidualPrior:
    """`settings` are those of the measurement."""
    plan, weights, values = fields.plan, fields.weights, fields.quantities()
    autos = len(plan.channels)
    laws: list[dict[str, Skewed]] = [{} for _ in values]
    shapes, pulls = zip(*(_shapes(fields, index, own) for index, own in enumerate(values)), strict=True)
    scales = np.empty((len(values), weights.size))
    for group in (slice(autos), slice(autos, None))[: 1 + (len(values) > autos)]:
        for name in values[group][0]:
            for own, law in zip(laws[group], fit_skewed([each[name] for each in values[group]]), strict=True):
                own[name] = law
        # A measured variance acts as Student's t does, and the shapes were fitted to these same fields.
        pooled = np.concatenate(pulls[group])
        inflation = len(pooled) / (len(pooled) - 2) * (1 + 2 / len(fields.records))
        scales[group] = np.sqrt(inflation * np.mean(pooled**2, axis=0))
    spectra = []
    for pair, own, shape, scale in zip(plan.spectra, laws, shapes, scales, strict=True):
        high, low = plan.geometry.frequencies[list(pair)].tolist()
        spectra.append(SpectrumPrior((field_name(high), field_name(low)), (high, low), own, *(*shape, scale)))
    draft = ResidualPrior(len(fields.records), settings, weights, spectra, {})
    return ResidualPrior(
        draft.n_fields, settings, weights, spectra, _correlations(draft, values), __version__
    )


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
        true, grid = fields["true"][:, index], fields.plan.grid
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
    values = np.array(samples)
    if logarithmic := bool(((values > 0).mean(axis=1) > 0.95).all()):
        least = np.min(values, axis=1, where=values > 0, initial=np.inf, keepdims=True)
        values = np.log(np.maximum(values, least))
    values = _clipped(values)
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
