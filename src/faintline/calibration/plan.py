"""What every field of a calibration shares, after every check that needs no simulation."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from operator import attrgetter

from numpy.typing import ArrayLike

from faintline.cleaning import Cleaning, Masking
from faintline.core.errors import InputError, located, require_type
from faintline.inference.priors import JointPrior, Prior
from faintline.physics.instruments import Instrument
from faintline.physics.lines import MOCK_LINES
from faintline.pipeline import Injection, Recipe
from faintline.records.catalogues import MassLimits
from faintline.simulation import SkyModel
from faintline.spectra.flat import check_beam

MAIN = "main"
MIN_FIELDS, MAX_FIELDS = 20, 10_000
MAX_BINS, MAX_SPECTRA = 12, 40


@dataclass(frozen=True)
class Validation:
    """A test of a prior on so many other `fields`, as they are and with CO `co_factor` times as bright."""

    fields: int = 100
    co_factor: float = 2.0

    def __post_init__(self) -> None:
        if not (1 <= self.fields <= MAX_FIELDS and 0 < self.co_factor <= 100):
            raise InputError(
                f"a validation takes 1 to {MAX_FIELDS} fields, and a co_factor between 0 and 100"
            )


@dataclass(frozen=True, eq=False)
class CalibrationPlan:
    """The arguments of `calibrate` that decide its fields. The survey's mass limits are the recipe's."""

    recipe: Recipe
    model: SkyModel
    noise_Jy_sr: ArrayLike = 0.0
    variants: Mapping[str, ArrayLike] = field(default_factory=dict)
    draws: Mapping[str, Prior] = field(default_factory=dict)
    fields: int = 54
    seed: int = 1
    cleaning: Cleaning = field(init=False)
    masking: Masking = field(init=False)
    instruments: dict[str, Instrument] = field(init=False)

    def __post_init__(self) -> None:
        require_type(Recipe, "recipe", self.recipe)
        require_type(SkyModel, "model", self.model)
        self._take_recipe()
        for name, prior in self.draws.items():
            with located(f"draws.{name}"):
                _check_draw(self.model, name, prior)
        if self.fields < MIN_FIELDS + len(self.draws):
            raise InputError(
                f"fields = {self.fields} is too few to fit skewed distributions to; use "
                f"{MIN_FIELDS + len(self.draws)} or more ({MIN_FIELDS}, and one for each drawn parameter)"
            )
        if self.fields > MAX_FIELDS or self.seed < 0:
            raise InputError(
                f"a calibration takes up to {MAX_FIELDS} fields, and a seed that is not negative"
            )
        with located("spectra"):
            self._check_spectra()
        instruments = {MAIN: self._instrument(self.noise_Jy_sr)}
        for name, noise in self.variants.items():
            with located(f"variants.{name}"):
                if name == MAIN or not re.fullmatch("[A-Za-z0-9_]{1,32}", name):
                    raise InputError(
                        f"a variant's name is letters, digits and underscores, and is not '{MAIN}'"
                    )
                instruments[name] = self._instrument(noise)
        object.__setattr__(self, "instruments", instruments)

    @cached_property
    def channels(self) -> list[int]:
        """Those in which the line is measured, from the highest frequency."""
        return self.recipe.channels[::-1]

    @cached_property
    def spectra(self) -> list[tuple[int, int]]:
        """The channels of each auto-spectrum, then of each cross-spectrum."""
        return [*((channel, channel) for channel in self.channels), *self.recipe.crosses]

    @property
    def fit_noise(self) -> bool:
        return self.recipe.estimator.noise == "white"

    def _take_recipe(self) -> None:
        """Refuse what mock fields cannot follow, and settle what a measurement leaves to its data."""
        recipe, cleaning, masking = self.recipe, self.recipe.cleaning, self.recipe.masking
        if recipe.line != "CII":
            raise InputError(f"only CII can be calibrated, not {recipe.line}")
        if cleaning is None:
            raise InputError("cleaning: arPLS needs its stiffness, lam; state the one that `measure` chose")
        if masking is None or masking.mass_limits is None or isinstance(masking.redshift_error, str):
            raise InputError(
                "mask: a mock survey needs mass limits, and redshift_error as a number, sigma_z / (1 + z)"
            )
        if self.model.bright not in (MassLimits(), masking.mass_limits):
            raise InputError(
                "the model's `bright` differs from the mass_limits of the recipe; state them there"
            )
        if recipe.estimator.noise == "splits":
            raise InputError('cross-spectra of splits cannot be calibrated; `noise` is "white" or "none"')
        if recipe.estimator.noise is None:
            object.__setattr__(
                self, "recipe", replace(recipe, estimator=replace(recipe.estimator, noise="white"))
            )
        object.__setattr__(self, "model", replace(self.model, bright=masking.mass_limits))
        object.__setattr__(self, "cleaning", replace(cleaning, threads=1))
        object.__setattr__(self, "masking", masking)

    def _check_spectra(self) -> None:
        geometry, grid = self.recipe.geometry, self.recipe.grid
        nu, beams = geometry.frequencies, geometry.beam_fwhm_arcsec
        Injection(line=self.recipe.line).check(nu[self.channels])
        low, high = geometry.channel_edges
        rungs = [line.nu_GHz for line in MOCK_LINES.values() if line.species == "CO"]
        ratios = [one / other for one, other in permutations(rungs, 2)]
        for a, b in self.recipe.crosses:
            if not any(low[a] / high[b] < ratio < high[a] / low[b] for ratio in ratios):
                raise InputError(
                    f"cross_GHz: no galaxy has one CO line at {nu[a]:g} GHz and another at {nu[b]:g}; "
                    f"CO(4-3) at the first has its CO(3-2) at {0.75 * nu[a]:.4g}"
                )
        bins = grid.k_edges.size - 1
        if len(self.spectra) > MAX_SPECTRA or not 3 <= bins <= MAX_BINS:
            raise InputError(
                f"a calibration takes up to {MAX_SPECTRA} spectra, of 3 to {MAX_BINS} bins, "
                f"but channels_GHz, cross_GHz and k_edges make {len(self.spectra)} of {bins}"
            )
        for a, b in self.spectra:
            check_beam(grid, (beams[a], beams[b]), fit_noise=self.fit_noise and a == b)

    def _instrument(self, noise_Jy_sr: ArrayLike) -> Instrument:
        geometry = self.recipe.geometry
        return Instrument(
            nu_GHz=geometry.frequencies,
            channel_GHz=geometry.channel_widths,
            pixel_arcsec=geometry.pixel_arcsec,
            beam_arcsec=geometry.beam_fwhm_arcsec,
            noise_Jy_sr=noise_Jy_sr,
        )


def _check_draw(model: SkyModel, name: str, prior: Prior) -> None:
    if not isinstance(prior, Prior):
        raise InputError(f"this must be a prior, such as Gaussian(0.54, 0.15), not {prior!r}")
    with suppress(AttributeError):  # `changed` names the nearest parameter
        if type(attrgetter(name)(model)) not in (int, float):
            raise InputError("only a parameter that is one number can be drawn")
    for value in JointPrior({name: prior}).probes(16)[:, 0].tolist():
        model.changed({name: value})
