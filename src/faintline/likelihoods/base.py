"""What every likelihood shares: data and a model in the data's own units, compared through a covariance."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Generic, Self, TypeVar

import numpy as np
from scipy import special

from faintline.core.arrays import Array, Indices, Values
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.inference.priors import Prior
from faintline.likelihoods.whitening import whitened, whitener
from faintline.records.measurements import Measurement
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import Observable, ParameterSpace, Predictor, resolve
from faintline.theory.own_light import ShareTrials
from faintline.theory.settings import SkySettings
from faintline.theory.sky import Sky

_Data = TypeVar("_Data", bound=Measurement)


@dataclass(frozen=True)
class Layout:
    """How to draw the rows: each one's panel and abscissa, the axes' labels, and a factor on its ordinate.

    Panel names, `titles` and `x_names` are plain text; the labels can hold mathematics. A panel without a
    title goes by its name. `cells` gives each panel the ranks of its row and its column, if they line up.
    """

    panels: list[str]
    x: Array
    x_label: str
    y_labels: Mapping[str, str]
    y_factor: Array | float = 1.0
    x_names: list[str] | None = None
    log_y: bool = False
    limits: list[int] | None = None  # 1 for an upper limit, -1 for a lower one, and 0 for a measurement
    titles: Mapping[str, str] = field(default_factory=dict)
    cells: Mapping[str, tuple[int, int]] = field(default_factory=dict)


def title_of(sky: SkySettings, names: Iterable[str]) -> str:
    """A field or a pair, by their labels."""
    return " \N{MULTIPLICATION SIGN} ".join(sky[name].label or name for name in names)


@dataclass(frozen=True, eq=False, repr=False)
class Likelihood(ABC, Generic[_Data]):
    """The likelihood of `data`: Gaussian, or that of Sellentin & Heavens 2016 for a covariance from mocks.

    `n_simulations` counts those mocks. A `model` is in the data's unit, and shaped (row, point).
    """

    data: _Data
    n_simulations: int | None = field(default=None, kw_only=True)

    kind: ClassVar[str]

    __repr__ = short_repr

    def __post_init__(self) -> None:
        size = len(self.noise.cholesky)
        if self.n_simulations is not None and self.n_simulations <= size:
            raise InputError(
                f"a covariance of {size} rows needs more than n_simulations = {self.n_simulations}"
            )

    @property
    def noise(self) -> Measurement:
        """The data, with the covariance that the likelihood gives them."""
        return self.data

    @abstractmethod
    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> Predictor:
        """The model of the rows for `emission`, good to `tolerance` throughout `space`."""

    def conversion(self, sky: SkySettings) -> Array:
        """For each row, the factor that takes the predictor's value to the data's unit, in this `sky`."""
        return np.ones(self.data.value.size)

    @abstractmethod
    def layout(self, sky: Sky) -> Layout:
        """How to draw the rows, whose fields are those of `sky`."""

    def in_sky(self, sky: SkySettings) -> Self:
        """The likelihood with any choices made that it leaves to the `sky`."""
        return self

    def named_parameters(self) -> tuple[str, ...]:
        """The parameters that the likelihood adds to the model's."""
        return ()

    def own_priors(self) -> dict[str, Prior]:
        """The nuisance parameters that the likelihood brings with it. A config can override their priors."""
        return {}

    def share_trials(self, emission: Emission) -> ShareTrials | None:
        """What galaxy samples' shares of the lines of `emission` could add to the rows, if anything."""
        return None

    def share_scale(self, share: str, sky: SkySettings, values: Values) -> Array | float:
        """What multiplies the rows that `share_trials` gives for one `share`, in this `sky` at `values`."""
        return 1.0

    def express(self, converted: Array) -> Array:
        """The last step from the `converted` prediction to the data's quantity, if it is not linear."""
        return converted

    def error_bars(self) -> Array:
        """Each row's error below and above its value, shaped (2, row)."""
        return np.tile(np.sqrt(self.noise.variance), (2, 1))

    def pulls(self, model: Array) -> Array:
        """The residuals from `model`, made independent and of unit variance."""
        return self._whiten(self.data.value[:, None] - model)

    def pulls_of(self, rows: Indices, model: Array) -> Array:
        """The `pulls` from `model` of one panel's `rows`, against their own block of the covariance."""
        part = self.noise.select(rows)
        return whitened(part.cholesky, part.value[:, None] - model[rows])

    def row_pulls(self, model: Array) -> Array | None:
        """Each row's own pull from one `model`, for a figure, if its error bars do not give that."""
        return None

    def expected_errors(self, model: Array) -> Array | None:
        """The independent errors that a forecast about one `model` takes, if they depend on the model."""
        return None

    def chi2(self, model: Array) -> Array:
        """Chi-squared of `model`, at each point."""
        pulls = self.pulls(model)
        return np.einsum("rp,rp->p", pulls, pulls)

    def log_likelihood(self, chi2: Array) -> Array:
        """The normalised log density of the data, from their `chi2`."""
        if self.n_simulations is None:
            return self._log_normalisation - chi2 / 2
        return self._log_normalisation - self.n_simulations / 2 * np.log1p(chi2 / (self.n_simulations - 1))

    def standard_chi2(self, rows: Indices, model: Array, chi2: Array) -> Array:
        """The `chi2` of some `rows`, as Gaussian ones would have it, if its law depends on the `model`."""
        return chi2

    def gaussian_chi2(self, chi2: float) -> float:
        """The chi-squared that would be as unlikely as `chi2`, were the covariance known exactly."""
        if (count := self.n_simulations) is None:
            return chi2
        size = self.data.value.size
        # With an estimated covariance, chi-squared follows Hotelling's T^2.
        exceeded = special.fdtrc(size, count - size, chi2 * (count - size) / (size * (count - 1)))
        return float(special.chdtri(size, max(exceeded, 1e-300)))

    def draw(self, model: Array, rng: np.random.Generator) -> Array:
        """Data about one `model`, shaped (row,), with this likelihood's noise from the generator `rng`."""
        factor = self.noise.cholesky
        size = self.data.value.size
        noise = rng.standard_normal(size)
        if self.n_simulations is not None:
            noise *= math.sqrt((self.n_simulations - 1) / rng.chisquare(self.n_simulations - size))
        return model + (factor * noise if factor.ndim == 1 else factor @ noise)

    def log_stretch(self, model: Array) -> Array | float:
        """What the log density holds beyond `log_likelihood`, if the data's scatter depends on `model`."""
        return 0.0

    @cached_property
    def _whiten(self) -> Callable[[Array], Array]:
        return whitener(self.noise.cholesky)

    @cached_property
    def _log_normalisation(self) -> float:
        factor = self.noise.cholesky
        size = self.data.value.size
        log_volume = float(np.log(factor if factor.ndim == 1 else np.diag(factor)).sum())
        if (count := self.n_simulations) is None:
            return -log_volume - size / 2 * math.log(2 * math.pi)
        gammas = math.lgamma(count / 2) - math.lgamma((count - size) / 2)
        return gammas - log_volume - size / 2 * math.log(math.pi * (count - 1))


class HaloModelLikelihood(Likelihood[_Data]):
    """Data that the halo model predicts."""

    @abstractmethod
    def observable(self, emission: Emission) -> Observable:
        """What the theory must predict of `emission` for each row."""

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> Predictor:
        return resolve(self.observable(emission), space, tolerance)
