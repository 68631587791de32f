"""A sky, its likelihoods and its priors, joined into a posterior over batches of points."""

import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from faintline.analysis.parameters import default_label, split_parameters
from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.functions import UserFunction
from faintline.core.progress import Report, silent
from faintline.inference.priors import JointPrior, Prior
from faintline.inference.settings import SamplerSettings
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.masked_model import MaskedModel
from faintline.likelihoods.repeats import refuse_repeats
from faintline.theory.engine.resolution import (
    TOLERANCE,
    ParameterSpace,
    Predictor,
    checked_components,
    describe_point,
    resolve,
)
from faintline.theory.observables.means import LineIntensities
from faintline.theory.sky import Emission, Sky

if TYPE_CHECKING:
    from faintline.analysis.result import Result

_PROBES = 96


@dataclass(frozen=True)
class _Term:
    """One likelihood with its predictor."""

    name: str
    likelihood: Likelihood[Any]
    predictor: Predictor
    conversion: Array

    def model(self, values: Values) -> Array:
        return self.likelihood.express(self.predictor(values) * self.conversion)

    def chi2(self, values: Values) -> Array:
        chi2 = self.likelihood.chi2(self.model(values))
        if np.isnan(chi2).any():
            with located(f"likelihoods.{self.name}"):
                checked_components(self.predictor, values)
                raise InputError(
                    f"the model is NaN at {describe_point(values, int(np.isnan(chi2).argmax()))}"
                )
        return chi2


class Analysis:
    """A posterior. It is ready on construction, with grids that hold `tolerance` across the prior.

    `parameters` maps names to fixed values or priors; the model's other parameters keep their defaults.
    A likelihood can also be a plain function, from named parameters and line intensities to ln L. Those are
    kept in `own_likelihoods`, and `likelihoods` holds the ones with data.
    Points are shaped (n, len(names)). A single point, shaped (len(names),), gives a single result.
    """

    def __init__(
        self,
        sky: Sky,
        likelihoods: Mapping[str, Likelihood[Any] | Callable[..., ArrayLike]],
        parameters: Mapping[str, float | Prior],
        sampler: SamplerSettings | None = None,
        *,
        tolerance: float = TOLERANCE,
    ) -> None:
        if not likelihoods:
            raise InputError("likelihoods: there must be at least one")
        self.sky, self.parameters, self._given = sky, dict(parameters), dict(likelihoods)
        self.likelihoods = {
            name: entry for name, entry in likelihoods.items() if isinstance(entry, Likelihood)
        }
        self.own_likelihoods = {
            name: UserFunction(entry, f"likelihoods.{name}", {})
            for name, entry in likelihoods.items()
            if not isinstance(entry, Likelihood)
        }
        self.sampler, self.tolerance = sampler or SamplerSettings(), tolerance
        self.fixed, self.priors = split_parameters(
            sky, self.likelihoods, parameters, list(self.own_likelihoods.values())
        )
        self.prior = JointPrior(self.priors)
        self.names = self.prior.names
        probes = self.prior.probes(_PROBES)
        space = ParameterSpace(
            fixed={name: np.array([value]) for name, value in self.fixed.items()},
            probes=self._values(probes),
            ranges={name: (prior.min, prior.max) for name, prior in self.priors.items()},
            functions=tuple(sky.functions),
        )
        self._fixed_values = space.fixed
        for function in sky.functions.values():
            function.check({**space.fixed, **space.probes})
        emission = Emission(sky, [*self.names, *(name for name, value in self.fixed.items() if value)])
        self._terms = []
        for name, likelihood in self.likelihoods.items():
            with located(f"likelihoods.{name}"):
                if not re.fullmatch(r"[\w .+-]{1,64}", name):
                    raise InputError(
                        "the name goes into file names, so use up to 64 letters, digits and _ . + -"
                    )
                predictor = likelihood.predictor(emission, space, tolerance)
                self._terms.append(_Term(name, likelihood, predictor, likelihood.conversion(sky)[:, None]))
        refuse_repeats(sky, self.likelihoods)
        # Points are taken so many at a time that the work stays in the processor's cache.
        self._batch = 256 if sum(len(term.conversion) for term in self._terms) < 500 else 64
        intensities = LineIntensities(emission)
        masked = [term.predictor for term in self._terms if isinstance(term.predictor, MaskedModel)]
        self._derivers: list[Callable[[Values], Array]] = [
            resolve(intensities, space, tolerance),
            *(model.derived for model in masked),
        ]
        derived = intensities.labels | {
            name: label for model in masked for name, label in model.labels.items()
        }
        self.derived_names = list(derived)
        self.labels = {name: prior.label or default_label(sky, name) for name, prior in self.priors.items()}
        self.labels |= derived
        self.nuisance_names = [name for name in self.names if name not in parameters]
        for function in self.own_likelihoods.values():
            for name in function.parameters:
                if name not in (*self.names, *self.fixed, *derived):
                    raise InputError(f"{function.place}: it reads {name}, but the model has no such line")
            function.check(self._arguments(function, probes))
        self._refuse_idle_parameters(probes[1:8:2])
        self.warnings = list(dict.fromkeys(emission.caveats))
        for message in self.warnings:
            warnings.warn(message, ModelWarning, stacklevel=2)

    @property
    def synthetic(self) -> bool:
        """Whether any of the data are synthetic."""
        return any(likelihood.data.synthetic for likelihood in self.likelihoods.values())

    @property
    def marginalised(self) -> int:
        """How many linear amplitudes the likelihoods fit by themselves."""
        return sum(getattr(term.predictor, "marginalised", 0) for term in self._terms)

    def with_parameters(self, **parameters: float | Prior) -> "Analysis":
        """The same analysis with these values or priors in place of its own."""
        return Analysis(
            self.sky, self._given, self.parameters | parameters, self.sampler, tolerance=self.tolerance
        )

    def log_prior(self, points: ArrayLike) -> Array:
        """The normalised log prior density, -inf outside the bounds."""
        return self._in_batches(self.prior.log_density, points)

    def log_likelihood(self, points: ArrayLike) -> Array:
        """The normalised log likelihood. Its accuracy is promised within the prior."""
        return self._in_batches(self._log_likelihood, points)

    def log_prob(self, points: ArrayLike) -> Array:
        """The log prior plus the log likelihood. The model is not evaluated outside the prior."""
        return self._in_batches(self._log_prob, points)

    def prior_transform(self, unit_cube: ArrayLike) -> Array:
        """The points at these quantiles of the prior, as nested samplers ask."""
        return self._in_batches(lambda batch: self.prior.from_normal(ndtri(batch)), unit_cube)

    def chi2(self, points: ArrayLike) -> dict[str, Array]:
        """Each likelihood's chi-squared."""
        table = self._in_batches(
            lambda batch: np.reshape(self._chi2(batch), (len(self._terms), len(batch))).T, points
        )
        return dict(zip(self.likelihoods, table.T, strict=True))

    def models(self, points: Array) -> dict[str, Array]:
        """Each likelihood's model at a batch of points within the prior, shaped (row, point)."""
        values = self._values(points)
        return {term.name: term.model(values) + np.zeros(len(points)) for term in self._terms}

    def derived(self, points: ArrayLike) -> dict[str, Array]:
        """I and bI of each line at the pivot redshift, in Jy/sr, and the powers of masked spectra."""

        def derive(batch: Array) -> Array:
            tables = [deriver(self._values(batch)) for deriver in self._derivers]
            return np.vstack([np.broadcast_to(table, (len(table), len(batch))) for table in tables]).T

        table = self._in_batches(derive, points)
        return dict(zip(self.derived_names, table.T, strict=True))

    def predict(self, **values: float) -> dict[str, Array]:
        """Each likelihood's model, in its data's row order and unit. Other parameters are at their start.

        Any parameter can be set. For a fixed one, or a value outside the prior, the grids are chosen anew.
        """
        analysis, point = self._serving(values)
        return {term.name: term.model(point)[:, 0] for term in analysis._terms}

    def components(self, **values: float) -> dict[str, dict[str, Array]]:
        """As `predict`, with each model split into dust, lines, tSZ and shot noise."""
        analysis, point = self._serving(values)
        return {
            term.name: {
                name: term.likelihood.express(part * term.conversion)[:, 0]
                for name, part in term.predictor.by_component(point).items()
            }
            for term in analysis._terms
        }

    def mock(self, rng: np.random.Generator | None, **values: float) -> dict[str, Likelihood[Any]]:
        """The likelihoods, with synthetic data about `predict(**values)`: noisy, unless `rng` is None."""
        drawn = {}
        for (name, likelihood), model in zip(
            self.likelihoods.items(), self.predict(**values).values(), strict=True
        ):
            value = likelihood.draw(model, rng) if rng else model
            drawn[name] = replace(likelihood, data=replace(likelihood.data, value=value, synthetic=True))
        return drawn

    def sample(
        self,
        checkpoint: str | Path | None = None,
        *,
        force: bool = False,
        report: Report = silent,
        **settings: int,
    ) -> "Result":
        """Sample until converged. `settings` override the sampler's: `seed`, `ess`, `walkers`, `max_steps`.

        A `checkpoint` file is saved as the run goes and resumed from, unless `force` starts afresh.
        """
        from faintline.analysis.result import sample

        chosen = replace(self.sampler, **settings)
        return sample(self, chosen, Path(checkpoint) if checkpoint else None, force, report)

    def _values(self, points: Array) -> Values:
        return dict(zip(self.names, np.ascontiguousarray(points.T), strict=True))

    def _in_batches(self, function: Callable[[Array], Array], points: ArrayLike) -> Array:
        points = np.asarray(points, dtype=float)
        if points.ndim not in (1, 2) or points.shape[-1] != len(self.names):
            raise InputError(
                f"points must be shaped (n, {len(self.names)}), for {self.names}, not {points.shape}"
            )
        with np.errstate(all="ignore"):
            if points.ndim == 1:
                return function(points[None])[0]
            if len(points) <= (size := self._batch):
                return function(points)
            return np.concatenate([function(points[i : i + size]) for i in range(0, len(points), size)])

    def _chi2(self, points: Array) -> list[Array]:
        if not len(points):
            return [np.empty(0) for _ in self._terms]
        values = self._values(points)
        return [np.broadcast_to(term.chi2(values), len(points)) for term in self._terms]

    def _log_likelihood(self, points: Array) -> Array:
        terms = zip(self._terms, self._chi2(points), strict=True)
        total = sum((term.likelihood.log_likelihood(chi2) for term, chi2 in terms), np.zeros(len(points)))
        for function in self.own_likelihoods.values() if len(points) else ():
            total += function(self._arguments(function, points))
        return total

    def _arguments(self, function: UserFunction, points: Array) -> Values:
        values = {**self._fixed_values, **self._values(points)}
        return (
            values if all(name in values for name in function.parameters) else values | self.derived(points)
        )

    def _log_prob(self, points: Array) -> Array:
        log_prob = self.prior.log_density(points)
        inside = log_prob > -np.inf
        log_prob[inside] += self._log_likelihood(points[inside])
        return log_prob

    def _serving(self, values: Mapping[str, float]) -> tuple["Analysis", Values]:
        """An analysis whose grids hold at these values, and the point for it."""
        point = self.prior.start_values | dict(values)
        if all(
            name in self.priors and self.priors[name].min <= x <= self.priors[name].max
            for name, x in point.items()
        ):
            return self, {name: np.array([float(x)]) for name, x in point.items()}
        return self.with_parameters(**point), {}

    def _refuse_idle_parameters(self, points: Array) -> None:
        """A free parameter that moves no prediction would only hand back its prior."""
        own = {name for likelihood in self.likelihoods.values() for name in likelihood.own_priors()}
        read = {name for function in self.own_likelihoods.values() for name in function.parameters}
        models: list[Callable[[Values], Array]] = [term.predictor for term in self._terms]
        models += self._derivers if read & set(self.derived_names) else []
        for index, name in enumerate(self.names):
            if name in own | read:
                continue
            moved = points.copy()
            moved[:, index] = np.roll(points[:, index], 1)
            values = self._values(np.vstack([points, moved]))
            halves = (np.split(model(values), 2, axis=1) for model in models)
            if all(np.allclose(before, after, rtol=1e-11, atol=0) for before, after in halves):
                raise InputError(
                    f"parameters.{name}: it is free, but nothing that these data measure uses it"
                )
