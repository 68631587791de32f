"""One mock field, cleaned, masked and measured as real data are, with each part of its power kept."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline.cleaning import Cleaning, Masking
from faintline.core.arrays import Array
from faintline.core.progress import silent
from faintline.core.work import stream
from faintline.inference.priors import JointPrior, Prior
from faintline.pipeline import mock_interlopers
from faintline.pipeline.cubes import Steps, noise_level
from faintline.records.cubes import Geometry
from faintline.simulation import MockSky, SkyModel
from faintline.simulation.sky import white_noise
from faintline.spectra import FlatGrid, Poker

RANGE_GHZ = 5.0  # the width over which Van Cuyck et al. give the scatter between fields
RANGE_PARTS = ("CII", "CO_faint", "CI_faint")


@dataclass(frozen=True)
class Variant:
    """One way of observing a sky: with this white noise, and with its CO this many times as bright."""

    noise_Jy_sr: Any = 0.0
    co_factor: float = 1.0


@dataclass(frozen=True, eq=False)
class Plan:
    """What every field of a calibration shares.

    `spectra` are pairs of channels: first the auto-spectra, then any cross-spectra. `draws` are the priors
    of the model's parameters that differ between fields.
    """

    geometry: Geometry
    model: SkyModel
    grid: FlatGrid
    cleaning: Cleaning
    spectra: tuple[tuple[int, int], ...]
    radius_sigma: float = 3.0
    redshift_error: float = 0.0
    widening: float = 2.0
    fit_noise: bool = True
    draws: Mapping[str, Prior] = field(default_factory=dict)
    seed: int = 1

    @property
    def channels(self) -> list[int]:
        """Those in which [CII] is measured."""
        return [first for first, second in self.spectra if first == second]


def run_field(plan: Plan, series: int, number: int, variants: Mapping[str, Variant]) -> dict[str, Any]:
    """The arrays of one field, on one thread. Those of a variant are named VARIANT.NAME.

    Powers are in Jy^2/sr, shaped (spectrum, bin). Fields with different (`series`, `number`) are independent.
    """
    seed = (plan.seed, number, series)
    normal = stream(seed, "parameters", 0).standard_normal((1, len(plan.draws)))
    drawn = JointPrior(plan.draws).from_normal(normal)[0]
    with threadpool_limits(1):
        model = plan.model.changed(dict(zip(plan.draws, drawn.tolist(), strict=True)))
        sky = MockSky.draw(plan.geometry, model, seed, threads=1)
        sources = mock_interlopers(sky, Masking(redshift_error=plan.redshift_error))
        used = list(dict.fromkeys(channel for pair in plan.spectra for channel in pair))
        masks = {c: sources.mask(c, plan.radius_sigma, widening=plan.widening, periodic=True) for c in used}
        cores = partial(sources.cores, radius_sigma=plan.radius_sigma, periodic=True)
        steps = Steps(plan.geometry, used, plan.grid, plan.cleaning, masks.__getitem__, cores)
        record = {"draws": drawn} | _unmasked(sky, plan)
        for name, variant in variants.items():
            record |= {f"{name}.{key}": array for key, array in _observed(sky, plan, steps, variant).items()}
    return record


def _unmasked(sky: MockSky, plan: Plan) -> dict[str, Array]:
    """The true [CII] power of each channel, and that of some parts averaged over the channels near it."""
    geometry, everywhere = plan.geometry, np.ones(plan.geometry.shape)
    true = [
        Poker(plan.grid, everywhere, geometry.beam_fwhm_arcsec[channel]).power(sky.map(channel, "CII"))
        for channel in plan.channels
    ]
    unsmoothed, count = (
        Poker(plan.grid, everywhere),
        max(1, round(RANGE_GHZ / geometry.channel_widths.mean())),
    )
    near = [np.argsort(np.abs(geometry.frequencies - geometry.frequencies[c]))[:count] for c in plan.channels]
    ranges = [
        [np.mean([unsmoothed.power(sky.map(c, part, beam=False)) for c in group], axis=0) for group in near]
        for part in RANGE_PARTS
    ]
    return {"true": np.array(true), "ranges": np.array(ranges)}


def _observed(sky: MockSky, plan: Plan, steps: Steps, variant: Variant) -> dict[str, Array]:
    """Cleaning is not linear, so the cube is cleaned twice: without its [CII], and with it."""
    geometry = plan.geometry
    cube = np.empty(geometry.cube_shape, np.float32)
    for channel, maps in enumerate(sky.maps(["continuum + interlopers"])):
        cube[channel] = maps["continuum + interlopers"] + white_noise(
            geometry, variant.noise_Jy_sr, sky.seed, channel
        )
        if variant.co_factor != 1:
            cube[channel] += (variant.co_factor - 1) * sky.map(channel, "CO")
    without = steps.clean([cube], silent)
    for plane, maps in zip(cube, sky.maps(["CII"]), strict=True):
        plane += maps["CII"]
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
                "masked": estimator.power(*(sky.map(c, "CII") for c in dict.fromkeys(pair))),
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
