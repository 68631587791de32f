"""A sky, its likelihoods and its priors, joined into a posterior over batches of points."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from faintline.analysis.batches import Batches, as_columns
from faintline.analysis.parameters import default_label, shared_with_dust, split_parameters
from faintline.analysis.shares import share_priors
from faintline.analysis.terms import Term
from faintline.core.arrays import Array, Values
from faintline.core.display import described
from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.functions import UserFunction
from faintline.inference.priors import JointPrior, Prior, Uniform
from faintline.inference.settings import SamplerSettings
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.repeats import refuse_repeats
from faintline.records.quantities import Deriver
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import (
    TOLERANCE,
    ParameterSpace,
)
from faintline.theory.observables.cube_quantities import CubeQuantities
from faintline.theory.observables.means import LineQuantities
from faintline.theory.sky import Sky

_PROBES = 96


class Posterior:
    """The model and the densities of an `Analysis`, which documents the arguments."""

    _repeated: Sequence[Any] = ()  # the numerical choices of another model, which a `Neighbour` keeps to

    def __init__(
        self,
        sky: Sky,
        likelihoods: Mapping[str, Likelihood[Any] | Callable[..., ArrayLike]],
        parameters: Mapping[str, float | Prior],
        sampler: SamplerSettings | None = None,
        *,
        tolerance: float = TOLERANCE,
        find_shares: bool = True,
    ) -> None:
        if not likelihoods:
            raise InputError("likelihoods: there must be at least one")
        self.sky = sky
        self.parameters = dict(parameters)
        self._given = dict(likelihoods)
        self.likelihoods: dict[str, Likelihood[Any]] = {}
        for name, entry in likelihoods.items():
            if isinstance(entry, Likelihood):
                with located(f"likelihoods.{name}"):
                    self.likelihoods[name] = entry.in_sky(sky)
        self.own_likelihoods = {
            name: UserFunction(entry, f"likelihoods.{name}", {})
            for name, entry in likelihoods.items()
            if not isinstance(entry, Likelihood)
        }
        self.sampler = sampler or SamplerSettings()
        self.tolerance = tolerance
        self.find_shares = find_shares
        emission, space = self._build(self.parameters)
        if find_shares and (shares := share_priors(self._terms, self.prior, emission, space)):
            caveats = emission.caveats
            emission, space = self._build(self.parameters | shares)
            emission.caveats += caveats
        self._refuse_idle_parameters(self.prior.probes(_PROBES)[1:8:2])
        self.warnings = list(dict.fromkeys([*emission.caveats, *shared_with_dust(sky)]))
        for message in self.warnings:
            warnings.warn(message, ModelWarning, stacklevel=2)

    def _build(self, parameters: Mapping[str, float | Prior]) -> tuple[Emission, ParameterSpace]:
        """Make the prior and the predictors, for the user's `parameters` and any that are added to them."""
        sky, tolerance = self.sky, self.tolerance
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
            repeated=list(self._repeated),
        )
        self._space = space
        self._fixed_values = space.fixed
        for function in sky.functions.values():
            function.check({**space.fixed, **space.probes})
        emission = Emission(sky, space.probes, self.fixed)
        self._terms = []
        for name, likelihood in self.likelihoods.items():
            with located(f"likelihoods.{name}"):
                if not re.fullmatch(r"[\w .+-]{1,64}", name):
                    raise InputError(
                        "the name goes into file names, so use up to 64 letters, digits and _ . + -"
                    )
                predictor = likelihood.predictor(emission, space, tolerance)
                self._terms.append(Term(name, likelihood, predictor, likelihood.conversion(sky)[:, None]))
        refuse_repeats(sky, self.likelihoods)
        # Points are taken so many at a time that the work stays in the processor's cache.
        self._batch = 256 if sum(len(term.conversion) for term in self._terms) < 500 else 64
        self._derivers: list[Deriver] = [
            LineQuantities(emission, space, tolerance),
            CubeQuantities(emission, space, tolerance),
            *(term.predictor for term in self._terms if isinstance(term.predictor, Deriver)),
        ]
        self.quantities = {each.name: each for deriver in self._derivers for each in deriver.quantities}
        self.derived_names = list(self.quantities)
        if taken := sorted(self.quantities.keys() & {*self.names, *self.fixed}):
            raise InputError(
                f"parameters: '{taken[0]}' cannot name a parameter, since a result has that name"
            )
        self.labels = {name: prior.label or default_label(sky, name) for name, prior in self.priors.items()}
        self.labels |= {name: quantity.label for name, quantity in self.quantities.items()}
        self.nuisance_names = [name for name in self.names if name not in self.parameters]
        for function in self.own_likelihoods.values():
            for name in function.parameters:
                if name not in (*self.names, *self.fixed, *self.quantities):
                    raise InputError(f"{function.place}: it reads {name}, but the model has no such line")
            function.check(self._arguments(function, probes))
        return emission, space

    def __repr__(self) -> str:
        return described(self, free=self.names, likelihoods=list(self._given), synthetic=self.synthetic)

    @property
    def synthetic(self) -> bool:
        """Whether any of the data are synthetic."""
        return any(likelihood.data.synthetic for likelihood in self.likelihoods.values())

    @property
    def marginalised(self) -> int:
        """How many linear amplitudes the likelihoods fit by themselves."""
        return sum(getattr(term.predictor, "marginalised", 0) for term in self._terms)

    def with_parameters(self, **parameters: float | Prior) -> Self:
        """The same analysis with these `parameters`, each a value or a prior, in place of its own."""
        return self._with(parameters, self.find_shares)

    def _with(self, parameters: Mapping[str, float | Prior], find_shares: bool) -> Self:
        chosen = {**self.parameters, **parameters}
        return type(self)(
            self.sky, self._given, chosen, self.sampler, tolerance=self.tolerance, find_shares=find_shares
        )

    def log_prior(self, points: ArrayLike) -> Array:
        """The normalised log prior density at `points`, -inf outside the bounds."""
        return self._in_batches(self.prior.log_density, points)

    def log_likelihood(self, points: ArrayLike) -> Array:
        """The normalised log likelihood at `points`. Its accuracy is promised within the prior."""
        return self._in_batches(self._log_likelihood, points)

    def log_prob(self, points: ArrayLike) -> Array:
        """The log prior plus the log likelihood at `points`. The model is not evaluated outside the prior."""
        return self._in_batches(self._log_prob, points)

    def prior_transform(self, unit_cube: ArrayLike) -> Array:
        """The points at the quantiles `unit_cube` of the prior, as nested samplers ask."""
        return self._in_batches(lambda batch: self.prior.from_normal(ndtri(batch)), unit_cube)

    def chi2(self, points: ArrayLike) -> dict[str, Array]:
        """Each likelihood's chi-squared at `points`."""
        table = self._in_batches(
            lambda batch: np.reshape(self._chi2(batch), (len(self._terms), len(batch))).T, points
        )
        return dict(zip(self.likelihoods, table.T, strict=True))

    def models(self, points: Array) -> dict[str, Array]:
        """Each likelihood's model at a batch of `points` within the prior, shaped (row, point)."""
        values = self._values(points)
        return {term.name: term.model(values) + np.zeros(len(points)) for term in self._terms}

    def derived(self, points: ArrayLike) -> dict[str, Array]:
        """Each of `quantities` at `points`, in its own unit: such as I and bI of each line, in Jy/sr."""

        def derive(batch: Array) -> Array:
            tables = [deriver.derived(self._values(batch)) for deriver in self._derivers]
            return np.vstack([np.broadcast_to(table, (len(table), len(batch))) for table in tables]).T

        table = self._in_batches(derive, points)
        return dict(zip(self.derived_names, table.T, strict=True))

    def predict(self, **values: ArrayLike) -> dict[str, Array]:
        """Each likelihood's model at `values` of any parameters, in its data's row order and unit.

        Other parameters are at their start. Values can be arrays of samples, which add a first axis.
        For a fixed parameter, or a value outside the prior, the grids are chosen anew.
        """
        analysis, batches = self._serving(values)
        return {term.name: batches.joined(map(term.model, batches)) for term in analysis._terms}

    def components(self, **values: ArrayLike) -> dict[str, dict[str, Array]]:
        """As `predict` at these `values`, with each model split into dust, lines, tSZ and shot noise."""
        analysis, batches = self._serving(values)
        found = {}
        for term in analysis._terms:
            parts = [term.predictor.by_component(batch) for batch in batches]
            found[term.name] = {
                name: batches.joined(term.likelihood.express(part[name] * term.conversion) for part in parts)
                for name in parts[0]
            }
        return found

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
        total = np.zeros(len(points))
        if len(points):
            values = self._values(points)
            for term in self._terms:
                total += term.log_likelihood(values)
            for function in self.own_likelihoods.values():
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

    def _serving(self, values: Mapping[str, ArrayLike]) -> tuple[Self, Batches]:
        """An analysis whose grids hold at these values, and the points for it."""
        columns, count = as_columns({**self.prior.start_values, **values})
        if count:  # a result's draws bring the fixed values too
            columns = {name: x for name, x in columns.items() if (x != self.fixed.get(name)).any()}
        ranges = {name: (float(x.min()), float(x.max())) for name, x in columns.items()}
        analysis = self
        if not all(
            name in self.priors and self.priors[name].min <= low and high <= self.priors[name].max
            for name, (low, high) in ranges.items()
        ):
            analysis = self._with(
                {name: low if low == high else Uniform(low, high) for name, (low, high) in ranges.items()},
                find_shares=False,
            )
        return analysis, Batches({name: columns[name] for name in analysis.names}, count, self._batch)

    def _refuse_idle_parameters(self, points: Array) -> None:
        """A free parameter that moves no prediction would only hand back its prior."""
        own = {name for likelihood in self.likelihoods.values() for name in likelihood.own_priors()}
        read = {name for function in self.own_likelihoods.values() for name in function.parameters}
        models: list[Callable[[Values], Array]] = [term.predictor for term in self._terms]
        if read & self.quantities.keys():
            models += [deriver.derived for deriver in self._derivers]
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
