"""The likelihood of a luminosity function: Poisson counts, ranges of log phi, and limits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.inference.priors import Gaussian, Prior
from faintline.likelihoods.base import HaloModelLikelihood, Layout
from faintline.likelihoods.half_gaussians import sided_noise, sided_pulls
from faintline.physics.field_variance import field_rms
from faintline.physics.line_relations import LN10
from faintline.physics.luminosity_units import PRIME
from faintline.physics.units import SKY_DEG2
from faintline.records.luminosity_functions import LIMITS, LuminosityFunction
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, Predictor, resolve
from faintline.theory.galaxy_counts import Overdensity
from faintline.theory.observables.luminosity_function import BinnedLuminosities
from faintline.theory.settings import SkySettings

_FAINTEST = 1e-250  # an empty model is very unlikely, but a search must be able to leave it
_MOST_GALAXIES = 1e15  # that a Poisson draw can hold
_ROUGHER = 10
_REPLICAS, _FEWEST_REPLICAS = 20_000, 64


@dataclass(frozen=True, eq=False, repr=False)
class LuminosityFunctionLikelihood(HaloModelLikelihood[LuminosityFunction]):
    """`data` on a line's luminosity function. The chi-squared of a count is its Poisson deviance.

    `area_deg2` is the survey's area, or those of its separate fields. Each bin of redshift then has a
    parameter, such as field_CO10_z2p4, for the overdensity of its volume in units of the rms. Without an
    area, `field_variance=False` must say that the errors hold that variance, or that it is left out.
    `survey` goes into those names, to tell two surveys apart.
    """

    area_deg2: float | Sequence[float] | None = None
    field_variance: bool = True
    survey: str | None = None
    n_simulations: None = field(default=None, init=False, compare=False)

    kind = "luminosity_function"

    def __post_init__(self) -> None:
        if not self.field_variance:
            if self.area_deg2 is not None or self.survey is not None:
                raise InputError("area_deg2 and survey have no meaning beside field_variance = false")
            return
        if self.area_deg2 is None:
            raise InputError(
                "give area_deg2, so that the variance from field to field is allowed for; "
                "or set field_variance = false, if the errors hold it already"
            )
        areas = np.ravel(self.area_deg2)
        if areas.dtype.kind not in "iuf" or not (areas.size and areas.min() > 0 and areas.sum() <= SKY_DEG2):
            raise InputError("area_deg2 is one area or a list of them, all positive and within the whole sky")
        object.__setattr__(self, "area_deg2", tuple(areas.astype(float).tolist()))
        if (self.data.z_max - self.data.z_min).min() < 1e-3:
            raise InputError("the variance from field to field needs each bin's depth; give z_min and z_max")
        if self.survey is not None and not re.fullmatch("[A-Za-z0-9]+", self.survey):
            raise InputError("survey goes into parameters' names, so use letters and digits")

    @cached_property
    def _z_bins(self) -> Array:
        return np.column_stack([self.data.z_min, self.data.z_max])

    @cached_property
    def _field_parameters(self) -> dict[tuple[float, float], str]:
        if not self.field_variance:
            return {}
        owner = "_".join(filter(None, [self.survey, self.data.line]))
        return {
            (low, high): f"field_{owner}_z{(low + high) / 2:.4g}".replace(".", "p")
            for low, high in np.unique(self._z_bins, axis=0).tolist()
        }

    def own_priors(self) -> dict[str, Prior]:
        return {
            name: Gaussian(0.0, 1.0, label=rf"\delta/\sigma\,(z={sum(ends) / 2:.3g})")
            for ends, name in self._field_parameters.items()
        }

    def observable(self, emission: Emission) -> BinnedLuminosities:
        data = self.data
        areas = np.ravel(self.area_deg2 or ()).tolist()
        overdensities = {
            ends: Overdensity(name, field_rms(emission.sky.cosmology, areas, *ends))
            for ends, name in self._field_parameters.items()
        }
        bins = np.column_stack([data.log10_L_min, data.log10_L_max])
        return BinnedLuminosities(emission, data.line, self._z_bins, bins, data.unit, overdensities)

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> Predictor:
        observable = self.observable(emission)
        try:
            return resolve(observable, space, tolerance)
        except InputError:
            # Without scatter, a bin can fill up abruptly along the survey's depth. Any other fault recurs.
            observable.negligible = self.error_bars()[1]
            predictor = resolve(observable, space, _ROUGHER * tolerance)
        emission.caveats.append(
            f"the luminosity function of {self.data.line} is so sharp, within these priors, that it is good "
            f"only to {_ROUGHER * tolerance:.1%} of phi plus its error bar; some scatter would smooth it"
        )
        return predictor

    @cached_property
    def _rows(self) -> "list[_Row]":
        data = self.data
        columns = data.is_count, data.exposure, data.sigma_low, data.sigma_high, data.limit
        return [
            _Row(
                exposure if is_count else 0.0,
                (low + high) / 2,
                (high - low) / (high + low or 1),
                LIMITS[limit],
            )
            for is_count, exposure, low, high, limit in zip(*(each.tolist() for each in columns), strict=True)
        ]

    def pulls(self, model: Array) -> Array:
        return self.pulls_of(np.arange(len(model)), model)

    def pulls_of(self, rows: Indices, model: Array) -> Array:
        return np.array([self._rows[row].pulls(self.data.value[row], model[row]) for row in rows])

    def row_pulls(self, model: Array) -> Array:
        return self.pulls(model[:, None])[:, 0]

    def error_bars(self) -> Array:
        return self.data.error_bars

    def draw(self, model: Array, rng: np.random.Generator) -> Array:
        return np.array([row.draw(phi, rng) for row, phi in zip(self._rows, model, strict=True)])

    def standard_chi2(self, rows: Indices, model: Array, chi2: Array) -> Array:
        """Small counts and limits do not follow the chi-squared law, so `chi2` is ranked among replicas.

        They are of these `rows`, about each point's `model`. They integrate, so their seed is fixed.
        """
        if not any(self._rows[row].exposure or self._rows[row].side for row in rows):
            return chi2
        rng = np.random.default_rng(0)
        count = max(_REPLICAS // chi2.size, _FEWEST_REPLICAS)
        replicas = np.zeros((count, chi2.size))
        for row in rows:
            drawn = self._rows[row].draw(np.broadcast_to(model[row], replicas.shape), rng)
            replicas += self._rows[row].pulls(drawn, model[row]) ** 2
        tied = np.isclose(replicas, chi2, rtol=1e-9, atol=0)
        worse = ((replicas > chi2) & ~tied).sum(axis=0) + tied.sum(axis=0) / 2
        standard = special.chdtri(rows.size, (worse + 0.5) / (count + 1))
        # Past the last replica, only chi-squared itself can tell how far.
        return np.where(worse > 0, standard, np.maximum(standard, chi2))

    def expected_errors(self, model: Array) -> Array:
        if (is_limit := self.data.limit != "no").any():
            raise InputError(
                f"{self.data.labels[is_limit.argmax()]} is a limit, which has no expected error; "
                "leave the limits out of a forecast, with the key rows"
            )
        data, phi = self.data, np.maximum(model, _FAINTEST)
        # Two half Gaussians hold the information of one whose variance is the product of their widths.
        of_range = LN10 * phi * np.sqrt(data.sigma_low * data.sigma_high)
        return np.where(data.is_count, np.sqrt(phi / data.exposure), of_range)

    @cached_property
    def _log_normalisation(self) -> float:
        """Where the model is the data: the log probability of counts, and the log density of log10 phi."""
        return sum(row.log_peak(phi) for row, phi in zip(self._rows, self.data.value.tolist(), strict=True))

    def layout(self, sky: SkySettings) -> Layout:
        data = self.data
        panels = [f"{data.line}, {z}" for z in data.redshift_labels]
        luminosity = r"L^\prime$ [K km/s pc$^2$]" if data.unit == PRIME else r"L$ [$L_\odot$]"
        return Layout(
            panels,
            data.log10_L_min + data.dex / 2,
            r"$\log_{10} " + luminosity,
            dict.fromkeys(panels, r"$\phi$ [Mpc$^{-3}$ dex$^{-1}$]"),
            log_y=True,
            limits=[row.side for row in self._rows],
        )


@dataclass(frozen=True)
class _Row:
    """The noise of one bin: a count if it has an `exposure`, or else `sigma` dex with an `asymmetry`.

    `side` is 1 for an upper limit and -1 for a lower one, which cost nothing where the model obeys them.
    """

    exposure: float
    sigma: float
    asymmetry: float
    side: int

    def pulls(self, phi: Array, model: Array) -> Array:
        model = np.maximum(model, _FAINTEST)
        if self.exposure:
            deviance = 2 * self.exposure * special.kl_div(phi, model)
            pulls = np.sign(phi - model) * np.sqrt(np.abs(deviance))
        else:
            pulls = sided_pulls(np.log10(phi / model) / self.sigma, np.array(self.asymmetry))
        return np.where(self.side * pulls > 0, 0.0, pulls) if self.side else pulls

    def draw(self, model: Array, rng: np.random.Generator) -> Array:
        """A limit is drawn as a measurement, which is the tightest that it could be."""
        if self.exposure:
            if np.max(model) * self.exposure > _MOST_GALAXIES:
                raise InputError(f"the model expects over {_MOST_GALAXIES:g} galaxies in a bin")
            return rng.poisson(model * self.exposure) / np.array(self.exposure)
        noise = sided_noise(rng.standard_normal(np.shape(model)), np.array(self.asymmetry), rng)
        return np.maximum(model, _FAINTEST) * 10 ** (self.sigma * noise)

    def log_peak(self, phi: float) -> float:
        if not self.exposure:
            return -math.log(self.sigma * math.sqrt(2 * math.pi))
        count = phi * self.exposure
        return float(special.xlogy(count, count)) - count - math.lgamma(count + 1)
