"""A Fisher matrix that names its parameters, and what can be done with one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, suggest
from faintline.forecast.draws import bounded_draws
from faintline.records.quantities import Quantity

if TYPE_CHECKING:
    from getdist import MCSamples
    from matplotlib.figure import Figure
    from rich.table import Table
    from rich.text import Text

    from faintline.io.chains import WeightedChain
    from faintline.plots.drawing import MarkedChain

EXACT, NUMERICAL = 1e-12, 1e-6  # the precision of derivatives that are given, and of finite differences
DRAWS = 40_000


class DegeneracyError(InputError):
    """The data leave some combination of the parameters `names` unconstrained."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(
            f"degenerate parameters: {', '.join(names)}; fix or marginalise some of them, or add a prior"
        )
        self.names = tuple(names)


@dataclass(frozen=True)
class Derived:
    """A function of the parameters, to first order about their fiducial values."""

    value: float
    gradient: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class Fisher(Shown):
    """The expected chi-squared about `fiducial`, |root @ (parameters - fiducial) - residual|^2.

    The matrix is kept as its square root, which holds nearly collinear parameters to twice the digits.
    `residual` is what the model misses of the truth, in units of the noise. A combination of parameters is
    degenerate if its weight, with each parameter's own taken as 1, is below `precision`.
    `bounds` are flat priors. They cut the samples, and have no part in the matrix or the errors.
    `derived` holds functions of the parameters, which `quantities` declares, and `labels` are LaTeX.
    Tables leave out the `nuisances`. They and the figures carry the mark `synthetic`, and any `warnings`.
    """

    fiducial: Mapping[str, float]
    root: Array
    residual: Array = field(default=None)  # type: ignore[arg-type]
    precision: float = EXACT
    derived: Mapping[str, Derived] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    nuisances: Sequence[str] = ()
    synthetic: bool = False
    warnings: Sequence[str] = ()

    def __post_init__(self) -> None:
        size = len(self.fiducial)
        root = np.asarray(self.root, dtype=float)
        if root.ndim != 2 or root.shape[1] != size:
            raise InputError(f"there are {size} parameters, but the derivatives are shaped {root.shape}")
        residual = np.zeros(len(root)) if self.residual is None else self.residual
        joined = np.vstack([np.column_stack([root, residual]), np.zeros((size + 1, size + 1))])
        if not (finite := np.isfinite(joined).all(axis=0)).all():
            raise InputError(f"the model is not finite for {[*self.names, 'the truth'][finite.argmin()]}")
        triangle = np.asarray(np.linalg.qr(joined, mode="r"))
        object.__setattr__(self, "fiducial", {name: float(x) for name, x in self.fiducial.items()})
        object.__setattr__(self, "root", triangle[:, :-1])
        object.__setattr__(self, "residual", triangle[:, -1])

    @classmethod
    def from_matrix(cls, fiducial: Mapping[str, float], matrix: ArrayLike) -> Self:
        """From a `matrix` made elsewhere, in the order of `fiducial`."""
        matrix = np.asarray(matrix, dtype=float)
        if matrix.shape != (len(fiducial),) * 2 or not np.isfinite(matrix).all():
            raise InputError(f"the matrix must be finite and {len(fiducial)} x {len(fiducial)}")
        scale = _or_one(np.sqrt(np.abs(np.diag(matrix))))
        unit = matrix / scale / scale[:, None]
        weights, axes = np.linalg.eigh(unit)
        if weights[0] < -1e-6 or not np.allclose(unit, unit.T, atol=1e-6):
            raise InputError("a Fisher matrix must be symmetric, with no negative eigenvalue")
        root = np.sqrt(np.maximum(weights, 0))[:, None] * axes.T * scale
        return cls(fiducial, root * (np.diag(matrix) != 0), precision=NUMERICAL)

    @property
    def names(self) -> list[str]:
        """The parameters, in the order of the matrix."""
        return list(self.fiducial)

    @property
    def matrix(self) -> Array:
        """The Fisher matrix, in the order of `names`."""
        return self.root.T @ self.root

    @property
    def covariance(self) -> Array:
        """The inverse of the matrix. If it has none, a `DegeneracyError` names the parameters at fault."""
        if self.degenerate:
            raise DegeneracyError(self.degenerate)
        return self._solution[0] @ self._solution[0].T

    @cached_property
    def errors(self) -> dict[str, float]:
        """The marginal error of each parameter and derived quantity; infinite for a degenerate one."""
        spread, unconstrained = (np.linalg.norm(self._gradients @ x, axis=1) for x in self._solution[:2])
        errors = np.where(unconstrained > self.precision * spread, np.inf, spread)
        return dict(zip([*self.names, *self.derived], errors.tolist(), strict=True))

    @property
    def degenerate(self) -> list[str]:
        """The parameters that the data cannot tell from others, or do not depend on."""
        return [name for name in self.names if math.isinf(self.errors[name])]

    @property
    def bias(self) -> dict[str, float]:
        """How far a wrong model moves each best fit from its fiducial value; NaN for a degenerate one."""
        shifts = self._gradients @ self._solution[2]
        return {
            name: math.nan if math.isinf(error) else float(shift)
            for (name, error), shift in zip(self.errors.items(), shifts, strict=True)
        }

    @property
    def misfit(self) -> float:
        """The chi-squared that a wrong model adds at its best fit. Near 0, no test can reveal the bias."""
        return float(np.sum((self.residual - self.root @ self._solution[2]) ** 2))

    def marginalise(self, *names: str) -> Self:
        """Without the parameters `names`, whose error stays in the others. What they derive goes too."""
        gone = self._columns(names)
        kept = [i for i, name in enumerate(self.names) if name not in names]
        scale = _or_one(np.linalg.norm(self.root, axis=0))
        basis, weights, _ = np.linalg.svd((self.root / scale)[:, gone])
        rest = basis[:, np.count_nonzero(weights > self.precision) :].T
        # What rounding leaves of a degenerate combination must not pass for information.
        left, weights, right = np.linalg.svd(rest @ (self.root / scale)[:, kept], full_matrices=False)
        root = (left * np.where(weights > self.precision, weights, 0)) @ right
        root *= scale[kept] * (np.linalg.norm(root, axis=0) > self.precision)
        derived = {
            name: entry
            for name, entry in self.derived.items()
            if not any(entry.gradient.get(other) for other in names)
        }
        fiducial = {name: value for name, value in self.fiducial.items() if name not in names}
        return replace(self, fiducial=fiducial, root=root, residual=rest @ self.residual, derived=derived)

    def fix(self, *names: str, **values: float) -> Self:
        """With `names` known. Parameters that are held at wrong `values` give the others a `bias`."""
        held = [*names, *values]
        columns = self._columns(held)
        offsets = np.array([values.get(name, self.fiducial[name]) - self.fiducial[name] for name in held])
        moved = self._gradients[len(self.names) :, columns] @ offsets
        return replace(
            self,
            fiducial={name: value for name, value in self.fiducial.items() if name not in held},
            root=np.delete(self.root, columns, axis=1),
            residual=self.residual - self.root[:, columns] @ offsets,
            # One that a wrong value moves directly no longer has a fiducial value to be measured from.
            derived={
                name: entry
                for (name, entry), shift in zip(self.derived.items(), moved, strict=True)
                if not shift
            },
        )

    def with_priors(self, **sigmas: float) -> Self:
        """With Gaussian priors of widths `sigmas`, by name, centred on the fiducial values."""
        for name, sigma in sigmas.items():
            if not sigma > 0:
                raise InputError(f"the prior on {name} needs a positive width, not {sigma:g}")
        rows = np.eye(len(self.names))[self._columns(list(sigmas))] / np.array([*sigmas.values()])[:, None]
        residual = np.append(self.residual, np.zeros(len(rows)))
        return replace(self, root=np.vstack([self.root, rows]), residual=residual)

    def __add__(self, other: "Fisher") -> "Fisher":
        """Independent data together. Parameters are matched by name, and a prior in both counts twice."""
        if not isinstance(other, Fisher):
            return NotImplemented
        for name in self.fiducial.keys() & other.fiducial.keys():
            if not math.isclose(ours := self.fiducial[name], theirs := other.fiducial[name], rel_tol=1e-6):
                raise InputError(
                    f"the fiducial {name} is {ours:g} in one forecast and {theirs:g} in the other"
                )
        fiducial = {**self.fiducial, **other.fiducial}
        roots = [part.root @ np.equal.outer(part.names, list(fiducial)) for part in (self, other)]
        derived = {
            name: entry
            for name, entry in {**other.derived, **self.derived}.items()
            if math.isclose(entry.value, other.derived.get(name, entry).value, rel_tol=0.01)
        }
        bounds = {**other.bounds, **self.bounds}
        for name in self.bounds.keys() & other.bounds.keys():
            low, high = zip(self.bounds[name], other.bounds[name], strict=True)
            bounds[name] = max(low), min(high)
        return Fisher(
            fiducial,
            np.vstack(roots),
            np.append(self.residual, other.residual),
            max(self.precision, other.precision),
            derived,
            bounds,
            {**other.labels, **self.labels},
            {**other.quantities, **self.quantities},
            [*self.nuisances, *other.nuisances],
            self.synthetic or other.synthetic,
            list(dict.fromkeys([*self.warnings, *other.warnings])),
        )

    def samples(self, count: int = DRAWS, seed: int = 0) -> "MCSamples":
        """`count` draws from the Gaussian within `bounds`, made with `seed`, for GetDist."""
        return self.chain(count, seed).samples

    def chain(self, count: int = DRAWS, seed: int = 0) -> "WeightedChain":
        """The `count` draws of `samples` for this `seed`, as a chain that can be written."""
        from faintline.io.chains import WeightedChain

        ranges = {name: self.bounds[name] for name in self.names if name in self.bounds}
        centre = np.array([*self.fiducial.values(), *(entry.value for entry in self.derived.values())])
        limits = np.array([ranges.get(name, (-np.inf, np.inf)) for name in self.names])
        limits = limits - centre[: len(limits), None]
        widths = dict(zip(self.names, np.ptp(limits, axis=1) / math.sqrt(12), strict=True))
        if (boxed := self.with_priors(**widths)).degenerate:
            raise DegeneracyError(boxed.degenerate)
        rng = np.random.default_rng(seed)
        offsets = bounded_draws(self.root, self.residual, boxed._solution[0], limits, count, rng)
        return WeightedChain(
            names=[*self.names, *(f"{name}*" for name in self.derived)],
            labels=[self.labels.get(name, name.replace("_", r"\_")) for name in self.errors],
            ranges=ranges,
            weights=np.ones(count),
            minus_log_posterior=np.sum((offsets @ self.root.T - self.residual) ** 2, axis=1) / 2,
            columns=centre + offsets @ self._gradients.T,
            synthetic=self.synthetic,
        )

    def summary(self, draws: "WeightedChain | None") -> dict[str, Any]:
        """The figures of forecast.json. `draws`, from `chain`, give the widths within the bounds."""
        spreads = dict(zip(self.errors, draws.columns.std(axis=0), strict=True)) if draws else {}
        values = {**self.fiducial, **{name: entry.value for name, entry in self.derived.items()}}
        bias = self.bias
        parameters = {
            name: {
                "fiducial": values[name],
                "error": error,
                "sd": spreads.get(name, math.inf),
                "bias": bias[name],
                "derived": name in self.derived,
                "nuisance": name in self.nuisances,
            }
            for name, error in self.errors.items()
        }
        return {
            "synthetic": self.synthetic,
            "parameters": parameters,
            "quantities": {name: asdict(each) for name, each in self.quantities.items() if name in values},
            "degenerate": self.degenerate,
            "misfit": self.misfit,
            "warnings": list(self.warnings),
        }

    def marked(self, draws: "WeightedChain | None" = None) -> "MarkedChain":
        """Some `draws`, by default those of `chain`, with all that their figures must say of them."""
        from faintline.plots.drawing import MarkedChain

        return MarkedChain(
            (draws or self.chain()).samples,
            "forecast",
            synthetic=self.synthetic,
            warnings=self.warnings,
            quantities=self.quantities,
            nuisances=self.nuisances,
        )

    def plot(self, params: Sequence[str] = ()) -> "Figure":
        """A triangle plot of `params`: by default the first ten parameters, and the lines."""
        return self.marked().plot(params)

    def __repr__(self) -> str:
        return described(self, names=self.names, synthetic=self.synthetic)

    def _shown(self) -> "Iterable[Table | Text]":
        from faintline.plots.summary_tables import forecast_summary

        try:
            draws = self.chain()
        except DegeneracyError:  # the table names the parameters at fault
            draws = None
        return forecast_summary(self.summary(draws), biased=bool(self.residual.any()))

    def _columns(self, names: Sequence[str]) -> list[int]:
        for name in names:
            if name not in self.fiducial:
                raise InputError(f"the forecast has no parameter '{name}'; {suggest(name, self.fiducial)}")
        return [self.names.index(name) for name in names]

    @cached_property
    def _gradients(self) -> Array:
        """Of each parameter and derived quantity, shaped (quantity, parameter)."""
        rows = [[entry.gradient.get(name, 0.0) for name in self.names] for entry in self.derived.values()]
        return np.vstack([np.eye(len(self.names)), *rows])

    @cached_property
    def _solution(self) -> tuple[Array, Array, Array]:
        """The constrained directions, each one error long; the degenerate ones; and the best fit's offset."""
        scale = _or_one(np.linalg.norm(self.root, axis=0))
        left, weights, right = np.linalg.svd(self.root / scale, full_matrices=False)
        axes = right.T / scale[:, None]
        known = weights > self.precision
        spread = axes[:, known] / weights[known]
        return spread, axes[:, ~known], spread @ (self.residual @ left[:, known])


def _or_one(scale: Array) -> Array:
    return np.where(scale > 0, scale, 1.0)
