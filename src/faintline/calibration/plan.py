"""What every field of a calibration shares, after every check that needs no simulation."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import permutations
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from faintline.calibration.boxes import why_no_prior
from faintline.calibration.conditions import Conditions
from faintline.calibration.noise import Noise
from faintline.cleaning import Cleaning, Masking
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located, require_type
from faintline.core.ranges import require_ranges
from faintline.inference.priors import JointPrior, Prior, Uniform
from faintline.physics.instruments import Instrument
from faintline.physics.lines import MOCK_LINES
from faintline.pipeline import Estimator, Injection, Recipe
from faintline.pipeline.cubes import MAX_ROWS
from faintline.records.catalogues import Completeness, MassLimits
from faintline.simulation import SkyModel
from faintline.spectra.flat import Poker, check_beam

MAIN = "main"
MIN_FIELDS, MAX_FIELDS = 20, 10_000
MOST_SHOWN = 6
WIDTHS = "widths.fwhm_km_s"
USUAL_WIDTHS = Uniform(200, 400)
"""The FWHM in km/s of a massive galaxy's lines, unless a calibration of real data is told another."""
_KEPT_ESTIMATOR_PIXELS = 8e6


@dataclass(frozen=True)
class Validation:
    """A test of a prior on fields that the calibration never saw.

    fields: the number of those fields.
    co_factor: each is fitted as it is, and again with its interlopers multiplied by this.
    """

    fields: int = 100
    co_factor: float = 2.0

    def __post_init__(self) -> None:
        if not (1 <= self.fields <= MAX_FIELDS and 0 < self.co_factor <= 100):
            raise InputError(
                f"a validation takes 1 to {MAX_FIELDS} fields, and a co_factor between 0 and 100"
            )


@dataclass(frozen=True, eq=False)
class CalibrationPlan:
    """The arguments of `calibrate` that decide its fields. The survey's mass limits are the recipe's.

    The fields give the recipe's 3D spectra if `in_3d`, and otherwise its angular ones.
    """

    recipe: Recipe
    model: SkyModel
    conditions: Conditions
    variants: Mapping[str, ArrayLike] = field(default_factory=dict)
    draws: Mapping[str, Prior] = field(default_factory=dict)
    fields: int = 54
    seed: int = 1
    completeness: float | Prior | Completeness = 1.0
    faint_scatter: float = 0.05
    in_3d: bool = False
    cleaning: Cleaning = field(init=False)
    masking: Masking | None = field(init=False)
    noises: dict[str, Noise] = field(init=False)

    def __post_init__(self) -> None:
        require_type(SkyModel, "model", self.model)
        self._take_recipe()
        self.model.check_lines(self.recipe.geometry)
        for name, prior in self.draws.items():
            with located(f"draws.{name}"):
                _check_draw(self.model, name, prior)
        if self.fields < MIN_FIELDS + len(self.draws):
            raise InputError(
                f"fields = {self.fields} is too few to show skewed distributions; use "
                f"{MIN_FIELDS + len(self.draws)} or more ({MIN_FIELDS}, and one for each drawn parameter)"
            )
        if self.fields > MAX_FIELDS or self.seed < 0:
            raise InputError(
                f"a calibration takes up to {MAX_FIELDS} fields, and a seed that is not negative"
            )
        _check_completeness(self.completeness)
        require_ranges(self, faint_scatter=(0, 1))
        with located("power_3d" if self.in_3d else "spectra"):
            self._check_spectra()
        noises = {MAIN: self.conditions.noise}
        for name, rms in self.variants.items():
            with located(f"variants.{name}"):
                if name == MAIN or not re.fullmatch("[A-Za-z0-9_]{1,32}", name):
                    raise InputError(
                        f"a variant's name is letters, digits and underscores, and is not '{MAIN}'"
                    )
                noises[name] = replace(self.conditions.noise, rms=_by_channel(rms, self.recipe))
        object.__setattr__(self, "noises", noises)

    @cached_property
    def channels(self) -> list[int]:
        """Those in which the line is measured, from the highest frequency."""
        if self.in_3d:
            parts = [band[self.recipe.line] for band in self.recipe.bands]
            return list(range(parts[0].start, parts[-1].stop))[::-1]
        return self.recipe.channels[::-1]

    @property
    def autos(self) -> int:
        """How many auto-spectra there are: one for each channel, or for each box."""
        return len(self.recipe.bands if self.in_3d else self.channels)

    @cached_property
    def spectra(self) -> list[tuple[int, int]]:
        """The channels of each auto-spectrum, then of each cross-spectrum. There are none in 3D."""
        if self.in_3d:
            return []
        return [*((channel, channel) for channel in self.channels), *self.recipe.crosses]

    @cached_property
    def shown(self) -> list[int]:
        """The places among the auto-spectra of the few that tables and figures show."""
        return np.linspace(0, self.autos - 1, min(self.autos, MOST_SHOWN)).round().astype(int).tolist()

    @property
    def fit_noise(self) -> bool:
        return self.recipe.estimator.noise == "white"

    @property
    def reuses_estimators(self) -> bool:
        """Whether the estimators of all the spectra are small enough to keep from one variant to the next."""
        return len(self.spectra) * self.recipe.grid.size < _KEPT_ESTIMATOR_PIXELS

    def whole_field(self) -> Iterator[Array]:
        """For each of `channels`, the pixels' weights wherever there are data, with no galaxy masked."""
        geometry, depth = self.recipe.geometry, self.conditions.depth
        observed = self.conditions.observed(geometry)
        for channel in self.channels:
            weights = depth.image(channel) if depth else np.ones(geometry.shape)
            yield weights if observed is None else weights * observed[channel]

    @cached_property
    def whole_decouplings(self) -> list[Array]:
        """What is kept of the estimators for `whole_field`, which are the same in every field."""
        beams = self.recipe.geometry.beam_fwhm_arcsec[self.channels]
        return [
            Poker(self.recipe.grid, *each).decoupling for each in zip(self.whole_field(), beams, strict=True)
        ]

    def _take_recipe(self) -> None:
        """Refuse what mock fields cannot follow, and settle what a measurement leaves to its data."""
        recipe, masking = self.recipe, self.recipe.masking
        cleaning = recipe.cleaning.for_band(recipe.geometry.frequencies)
        if cleaning.lacks_lam:
            raise InputError("cleaning: arPLS needs its stiffness, lam; state the one that `measure` chose")
        if masking is not None:
            if masking.mass_limits is None or isinstance(masking.redshift_error, str):
                raise InputError(
                    "mask: a mock survey needs mass limits, and redshift_error as a number, sigma_z / (1 + z)"
                )
            if self.model.bright not in (MassLimits(), masking.mass_limits):
                raise InputError(
                    "the model's `bright` differs from the mass_limits of the recipe; state them there"
                )
            object.__setattr__(self, "model", replace(self.model, bright=masking.mass_limits))
        estimator = replace(recipe.estimator, noise=recipe.estimator.noise or "white")
        if self.in_3d:
            assert recipe.power_3d
            estimator = Estimator(noise=recipe.estimator.noise or "splits")
            recipe = replace(recipe, power_3d=replace(recipe.power_3d, multipoles=(0,)))
        object.__setattr__(self, "recipe", replace(recipe, cleaning=cleaning, estimator=estimator))
        object.__setattr__(self, "cleaning", replace(cleaning, threads=1))
        object.__setattr__(self, "masking", masking)

    def _check_spectra(self) -> None:
        geometry, grid = self.recipe.geometry, self.recipe.grid
        nu, beams = geometry.frequencies, geometry.beam_fwhm_arcsec
        if self.in_3d and (reason := why_no_prior(self.recipe)):
            raise InputError(reason)
        Injection(line=self.recipe.line).check(nu[self.channels])
        if self.in_3d:
            return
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
        if bins < 3 or len(self.spectra) * bins > MAX_ROWS:
            raise InputError(
                f"a calibration takes 3 bins or more, and up to {MAX_ROWS} bandpowers, "
                f"but channels_GHz, cross_GHz and k_edges make {len(self.spectra)} of {bins}"
            )
        for a, b in self.spectra:
            check_beam(grid, (beams[a], beams[b]), fit_noise=self.fit_noise and a == b)


def even_conditions(recipe: Recipe, noise_Jy_sr: ArrayLike) -> Conditions:
    """A whole field of even depth, with white noise of this rms in a voxel, in one cube or in two splits."""
    return Conditions(Noise(_by_channel(noise_Jy_sr, recipe), 2 if recipe.estimator.noise == "splits" else 1))


def _by_channel(noise_Jy_sr: ArrayLike, recipe: Recipe) -> Array:
    geometry = recipe.geometry
    return Instrument(
        nu_GHz=geometry.frequencies, pixel_arcsec=geometry.pixel_arcsec, noise_Jy_sr=noise_Jy_sr
    ).rms()


def _check_completeness(completeness: object) -> None:
    if isinstance(completeness, Prior):
        if not (completeness.min > 0 and completeness.max <= 1):
            raise InputError("completeness: its prior needs a min above 0, and a max of at most 1")
    elif not (
        isinstance(completeness, Completeness)
        or (isinstance(completeness, int | float) and 0 < completeness <= 1)
    ):
        raise InputError(
            f"completeness is a share above 0 and up to 1, a prior or a table, not {completeness!r}"
        )


def _check_draw(model: SkyModel, name: str, prior: Prior) -> None:
    if not isinstance(prior, Prior):
        raise InputError(f"this must be a prior, such as Gaussian(0.54, 0.15), not {prior!r}")
    with suppress(AttributeError):  # `changed` names the nearest parameter
        if type(attrgetter(name)(model)) not in (int, float):
            raise InputError("only a parameter that is one number can be drawn")
    for value in JointPrior({name: prior}).probes(16)[:, 0].tolist():
        changed = model.changed({name: value})
    if name.startswith("lines."):
        line, _, key = name.removeprefix("lines.").partition(".")
        if key not in [number for number, _, _ in changed.lines[line].settings]:
            raise InputError("only a parameter that is one number can be drawn")
