"""One mock field, cleaned, masked and measured as real data are, with each part of its power kept."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.calibration.plan import CalibrationPlan
from faintline.core.arrays import Array
from faintline.core.progress import silent
from faintline.core.work import stream
from faintline.inference.priors import JointPrior
from faintline.physics.instruments import Instrument
from faintline.pipeline import mock_interlopers
from faintline.pipeline.cubes import Steps, noise_level
from faintline.simulation import MockSky
from faintline.simulation.sky import white_noise
from faintline.spectra import Poker

RANGE_GHZ = 5.0  # the width over which Van Cuyck et al. give the scatter between fields
RANGE_PARTS = ("CII", "CO_faint", "CI_faint")


@dataclass(frozen=True)
class Variant:
    """One way of observing a sky: with this instrument's noise, and with its CO this many times as bright."""

    instrument: Instrument
    co_factor: float = 1.0


def run_field(
    plan: CalibrationPlan, series: int, number: int, variants: Mapping[str, Variant]
) -> dict[str, Any]:
    """The arrays of one field, on one thread. Those of a variant are named VARIANT.NAME.

    Powers are in Jy^2/sr, shaped (spectrum, bin). Fields with different (`series`, `number`) are independent.
    """
    recipe, seed = plan.recipe, (plan.seed, number, series)
    normal = stream(seed, "parameters", 0).standard_normal((1, len(plan.draws)))
    drawn = JointPrior(plan.draws).from_normal(normal)[0]
    with threadpool_limits(1):
        model = plan.model.changed(dict(zip(plan.draws, drawn.tolist(), strict=True)))
        sky = MockSky.draw(recipe.geometry, model, seed, threads=1)
        mask, cores = recipe.masks(mock_interlopers(sky, plan.masking), periodic=True)
        used = list(dict.fromkeys(channel for pair in plan.spectra for channel in pair))
        steps = Steps(recipe.geometry, used, recipe.grid, plan.cleaning, cache(mask), cores)
        record = {"draws": drawn} | _unmasked(sky, plan)
        for name, variant in variants.items():
            record |= {f"{name}.{key}": array for key, array in _observed(sky, plan, steps, variant).items()}
    return record


def _unmasked(sky: MockSky, plan: CalibrationPlan) -> dict[str, Array]:
    """The line's true power in each channel, and that of some parts averaged over the channels near it."""
    geometry, grid, line = plan.recipe.geometry, plan.recipe.grid, plan.recipe.line
    everywhere = np.ones(geometry.shape)
    true = [
        Poker(grid, everywhere, geometry.beam_fwhm_arcsec[channel]).power(sky.map(channel, line))
        for channel in plan.channels
    ]
    unsmoothed = Poker(grid, everywhere)
    count = max(1, round(RANGE_GHZ / geometry.channel_widths.mean()))
    near = [np.argsort(np.abs(geometry.frequencies - geometry.frequencies[c]))[:count] for c in plan.channels]
    ranges = [
        [np.mean([unsmoothed.power(sky.map(c, part, beam=False)) for c in group], axis=0) for group in near]
        for part in RANGE_PARTS
    ]
    return {"true": np.array(true), "ranges": np.array(ranges)}


def _observed(sky: MockSky, plan: CalibrationPlan, steps: Steps, variant: Variant) -> dict[str, Array]:
    """Cleaning is not linear, so the cube is cleaned twice: without its line, and with it."""
    geometry, line = plan.recipe.geometry, plan.recipe.line
    rms = variant.instrument.rms()
    cube = np.empty(geometry.cube_shape, np.float32)
    for channel, maps in enumerate(sky.maps(["continuum + interlopers"])):
        cube[channel] = maps["continuum + interlopers"] + white_noise(geometry, rms, sky.seed, channel)
        if variant.co_factor != 1:
            cube[channel] += (variant.co_factor - 1) * sky.map(channel, "CO")
    without = steps.clean([cube], silent)
    for plane, maps in zip(cube, sky.maps([line]), strict=True):
        plane += maps[line]
    cleaned = steps.clean([cube], silent)
    del cube
    lines = [sky.map(c, "CI") + variant.co_factor * sky.map(c, "CO") for c in steps.channels]
    weights = [steps.weights(place, maps) for place, maps in enumerate(cleaned)]
    # The part of the map without [CII] that follows the interlopers; what is left over is continuum.
    survival = list(map(_slope, without[:, 0], lines, weights))
    signal = cleaned - without
    rows = []
    for pair in plan.spectra:
        a, b = map(steps.channels.index, pair)
        estimator = steps.estimator(cleaned, a, b, plan.fit_noise)

        def both(maps: Any, a: int = a, b: int = b) -> list[Any]:
            return [np.squeeze(maps[place]) for place in dict.fromkeys((a, b))]

        recovered, rest = estimator.bandpowers(*both(cleaned)), estimator.bandpowers(*both(without))
        interlopers = survival[a] * survival[b] * estimator.power(*both(lines))
        kept = weights[a] > 0
        rows.append(
            {
                "recovered": recovered.value,
                "covariance": recovered.covariance,
                "windows": recovered.windows.weights.toarray(),
                "signal": estimator.power(*both(signal)),
                "masked": estimator.power(*(sky.map(c, line) for c in dict.fromkeys(pair))),
                "interlopers": interlopers,
                "continuum": rest.value - interlopers,
                "residual_covariance": rest.covariance,
                "masked_area": 1 - kept.mean(),
                "noise": noise_level(cleaned[a, 0], kept),
            }
        )
    return {key: np.array([row[key] for row in rows]) for key in rows[0]} | {"ell": recovered.windows.ell}


def _slope(image: Any, template: Any, weights: Array) -> float:
    """The multiple of `template` that fits `image` best, where there is weight."""
    centred = (template - np.average(template, weights=weights)) * weights
    return float(np.vdot(centred, np.nan_to_num(image)) / np.vdot(centred, template))
