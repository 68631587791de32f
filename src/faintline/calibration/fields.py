"""One mock field, cleaned, masked and measured as real data are, with each part of its power kept."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.calibration.box_fields import measured_boxes, whole_powers
from faintline.calibration.observing import MockObservation, Parts, Variant
from faintline.calibration.plan import CalibrationPlan
from faintline.cleaning import Interlopers
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.work import Seed, stream
from faintline.inference.priors import JointPrior, Prior
from faintline.pipeline import survey_catalogue
from faintline.pipeline.cubes import field_name, noise_level
from faintline.pipeline.recipe import Masks
from faintline.pipeline.steps import Steps, spectrum_of, why_unusable
from faintline.records.catalogues import FLUX_COLUMNS
from faintline.records.recipes import Stack
from faintline.simulation import MockSky
from faintline.spectra import Poker
from faintline.spectra.flat_weights import Weights

RANGE_GHZ = 5.0  # the width over which Van Cuyck et al. give the scatter between fields
RANGE_FIELDS = 54  # and their number of fields; only so many pay for those statistics
FAINT_PARTS = ("CO_faint", "CI_faint")
_LEAKING = 0.92  # the cleaning brings in some of the line from down to this share of a channel's frequency


def run_field(
    plan: CalibrationPlan,
    series: int,
    number: int,
    variants: Mapping[str, Variant],
    *,
    to_fit: bool = False,
    whole_cubes: bool = False,
) -> dict[str, Any]:
    """The arrays of one field, on one thread. Those of a variant are named VARIANT.NAME.

    Powers are shaped (spectrum, bin). Fields with different (`series`, `number`) are independent.
    One that is `to_fit` keeps its windows too. `whole_cubes` is that of `MockObservation`.
    """
    with threadpool_limits(1):
        sky, drawn = draw_sky(plan, (plan.seed, number, series))
        steps = _steps(plan, sky)
        observation = MockObservation(sky, plan.recipe, steps, whole_cubes=whole_cubes)
        whole, measured = (whole_powers, measured_boxes) if plan.in_3d else (_whole_field, _measured)
        record = {"draws": drawn, "true": whole(plan, observation.true)}
        if number < RANGE_FIELDS and not (to_fit or plan.in_3d):
            record["ranges"] = _ranges(sky, plan)
        estimators: dict[Any, Any] = {}
        for name, variant in variants.items():
            parts = observation.parts(variant)
            arrays = measured(plan, steps, parts, variant.line * observation.true, estimators, to_fit)
            stacks = Stack.of(parts.everything.stacks), variant.noise.usual_stack(parts.residual.stacks)
            arrays["stack"], arrays["true_stack"] = (np.array(stack or (np.nan, np.nan)) for stack in stacks)
            record |= {f"{name}.{key}": array for key, array in arrays.items()}
    return record


def draw_sky(plan: CalibrationPlan, seed: Seed) -> tuple[MockSky, Array]:
    """A field's sky, and the values that it drew of the plan's `draws`."""
    drawn = _draw(plan.draws, seed, "parameters")
    model = plan.model.changed(dict(zip(plan.draws, drawn.tolist(), strict=True)))
    geometry = plan.recipe.geometry
    lowest = int(geometry.frequencies.searchsorted(_LEAKING * geometry.frequencies[plan.channels[-1]]))
    sky = MockSky.draw(geometry, model.reduced_for(geometry, [lowest]), seed, threads=1)
    if (factor := _faint_factor(plan, seed)) != 1:
        factors = np.where(sky.bright, np.float32(1), np.float32(factor))
        for column, line in FLUX_COLUMNS.items():
            if line.name not in (plan.recipe.line, "CII"):
                sky.catalogue[column] *= factors
    return sky, drawn


def _faint_factor(plan: CalibrationPlan, seed: Seed) -> float:
    """What a field draws of how bright the uncatalogued galaxies' other lines are."""
    return 10 ** stream(seed, "faint lines", 0).normal(0, plan.faint_scatter) if plan.masking else 1.0


def _draw(priors: Mapping[str, Prior], seed: Seed, purpose: str) -> Array:
    return JointPrior(priors).from_normal(stream(seed, purpose, 0).standard_normal((1, len(priors))))[0]


def _steps(plan: CalibrationPlan, sky: MockSky) -> Steps:
    recipe, conditions, masking = plan.recipe, plan.conditions, plan.masking
    masks = Masks(lambda _: np.ones(recipe.geometry.shape, bool))
    if masking:
        completeness = plan.completeness
        if isinstance(completeness, Prior):
            completeness = _draw({"completeness": completeness}, sky.seed, "survey").item()
        survey = survey_catalogue(sky, masking, completeness)
        sources = Interlopers.from_catalogue(
            survey, recipe.geometry, masking.mass_limits, masking.redshift_error
        )
        masks = recipe.masks(sources, periodic=True, covered=conditions.covered)
    used = list(dict.fromkeys(channel for pair in plan.spectra for channel in pair)) or recipe.kept
    observed = conditions.observed(recipe.geometry)
    return Steps(
        recipe.geometry,
        used,
        recipe.grid,
        plan.cleaning,
        cache(masks.mask),
        masks.cores,
        masks.stacked,
        conditions.depth,
        observed,
    )


def _whole_field(plan: CalibrationPlan, maps: Any) -> Array:
    """The power of the line's `maps` wherever there are data, with no galaxy masked."""
    channels = zip(plan.whole_decouplings, plan.whole_field(), maps, strict=False)
    grid = plan.recipe.grid
    return np.array([matrix @ Weights(grid, mask).shared_power([image]) for matrix, mask, image in channels])


def _ranges(sky: MockSky, plan: CalibrationPlan) -> Array:
    """The power of the line and of the faint interlopers, averaged over the channels near those shown.

    Their `_faint_factor` is taken out, since it is no scatter of the sky's.
    """
    geometry = plan.recipe.geometry
    unsmoothed, nu = Poker(plan.recipe.grid, np.ones(geometry.shape)), geometry.frequencies
    count = min(max(1, round(RANGE_GHZ / geometry.channel_widths.mean())), 10)
    near = [np.argsort(np.abs(nu - nu[plan.channels[place]]))[:count] for place in plan.shown]
    powers = np.array(
        [
            [
                np.mean([unsmoothed.power(sky.map(c, part, beam=False)) for c in group], axis=0)
                for group in near
            ]
            for part in (plan.recipe.line, *FAINT_PARTS)
        ]
    )
    powers[1:] /= _faint_factor(plan, sky.seed) ** 2
    return powers


def _measured(
    plan: CalibrationPlan, steps: Steps, parts: Parts, true: Any, estimators: dict[Any, Poker], to_fit: bool
) -> dict[str, Array]:
    """The spectra of one variant's `parts`. Variants whose masks are the same share their `estimators`."""
    # A source that is masked in one part is masked in all.
    flags = parts.everything.maps + 0 * parts.residual.maps
    rows = []
    for pair in plan.spectra:
        places = a, b = steps.channels.index(pair[0]), steps.channels.index(pair[1])
        names = (
            field_name(steps.geometry.frequencies[pair[0]]),
            field_name(steps.geometry.frequencies[pair[1]]),
        )
        weights = steps.weights(a, flags[a])
        if reason := why_unusable(flags[a], weights):
            raise InputError(f"in a mock field, {names[0]} cannot be measured: {reason}")
        fit_noise = plan.fit_noise and a == b
        key = places, np.packbits(np.isfinite(flags[[a, b]]).all(axis=1)).tobytes()
        estimator = estimators.get(key) or steps.estimator(flags, a, b, fit_noise)
        if plan.reuses_estimators:
            estimators[key] = estimator
        rest = spectrum_of(estimator, parts.without, places, names)
        row = {
            "without": rest.value,
            "residual_covariance": rest.covariance,
            "residual": _power(estimator, parts.residual.maps, places),
            "signal": _power(estimator, parts.signal, places),
            "masked": _power(estimator, true[:, None], places),
            "masked_area": np.mean(weights == 0),
            "noise": noise_level(flags[a].mean(axis=0), weights > 0),
        }
        if to_fit:
            whole = spectrum_of(estimator, parts.everything.maps, places, names)
            windows = whole.windows.weights.toarray().astype(np.float32)
            row |= {"recovered": whole.value, "covariance": whole.covariance, "windows": windows}
        rows.append(row)
    return {key: np.array([row[key] for row in rows]) for key in rows[0]} | {"ell": rest.windows.ell}


def _power(estimator: Poker, maps: Any, places: tuple[int, int]) -> Array:
    """The values of `spectrum_of`, without the cost of their errors."""
    if places[0] != places[1]:
        return estimator.power(*maps[list(places)].mean(axis=1))
    return estimator.decoupling @ estimator.weights.shared_power(maps[places[0]])
