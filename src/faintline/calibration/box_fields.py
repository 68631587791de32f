"""The 3D spectra of one mock field, and what a plan's fields share. Powers are in (Jy/sr)^2 Mpc^3."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from faintline.calibration import boxes
from faintline.calibration.observing import Parts
from faintline.calibration.plan import CalibrationPlan
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.pipeline.steps import Steps
from faintline.pipeline.volumes import Volume, volumes_of
from faintline.records.modes import PowerWindows
from faintline.records.power_spectra import Multipoles, joined
from faintline.records.recipes import Stack, StoredRecipe
from faintline.spectra import BoxModes

_LEAST_WEIGHT = 1e-4  # a bin that counts for less adds nothing to the mean, and a mask may empty it
_FEWEST_BINS = 3
_WINDOWS = tuple(entry.name for entry in fields(PowerWindows))
_ROWS = ("field1", "field2", "k", "k_min", "k_max", "value", "covariance")


@dataclass(frozen=True, eq=False)
class WholeField:
    """The boxes of a `plan`, wherever there are data, with no galaxy masked."""

    plan: CalibrationPlan

    @cached_property
    def volumes(self) -> list[Volume]:
        recipe, conditions = self.plan.recipe, self.plan.conditions
        geometry, observed = recipe.geometry, conditions.observed(recipe.geometry)

        def mask(channel: int) -> Any:
            return 1.0 if observed is None else observed[channel]

        steps = Steps(geometry, recipe.kept, recipe.grid, self.plan.cleaning, mask, depth=conditions.depth)
        # Any maps will do, if they are not constant.
        ramp = np.arange(np.prod(geometry.shape), dtype=float).reshape(geometry.shape)
        maps = np.broadcast_to(ramp, (len(recipe.kept), 1, *geometry.shape))
        return volumes_of(recipe, steps, maps, periodic=True)

    @cached_property
    def precisions(self) -> Array:
        """Each (box, bin)'s share of what the box's bins tell of a flat spectrum, in white noise."""
        found = np.array([_precisions(volume) for volume in self.volumes])
        return found / found.sum(axis=1, keepdims=True)

    @cached_property
    def weights(self) -> Array:
        """Those of the bins in a mean. A bin that any box lacks has none."""
        weights = self.precisions.mean(axis=0) * (self.precisions > _LEAST_WEIGHT).all(axis=0)
        if (count := np.count_nonzero(weights)) < _FEWEST_BINS:
            raise InputError(
                f"power_3d: a calibration takes {_FEWEST_BINS} bins or more that every box measures, but "
                f"there are {count}; use finer k_edges, or a narrower band_GHz"
            )
        return weights / weights.sum()

    @cached_property
    def windows(self) -> PowerWindows:
        """For each box, that of the mean over the bins."""
        means = []
        for volume in self.volumes:
            noise = np.random.default_rng(0).standard_normal(volume.first.weights.shape, np.float32)
            modes = volume.estimator.transform(boxes.name_of(volume), noise)
            own = self.used(volume, [modes]).windows
            assert own
            mean = np.tensordot(self.weights[self.weights > 0], own.sliced, 1)
            means.append(replace(own, z=own.z[:1], slices=own.slices[:1], sliced=mean[None]))
        return PowerWindows.joined(means)

    def stored(self, noise_Jy_sr: Sequence[Any], stack: Stack | None = None) -> StoredRecipe:
        """The plan's recipe, with each box's `noise_Jy_sr` and a field's `stack`."""
        footprint = self.plan.conditions.footprint
        return boxes.stored_for_boxes(
            self.plan.recipe, self.volumes, noise_Jy_sr, footprint=footprint, stack=stack
        )

    def power(self, volume: Volume, maps: Any) -> Array:
        """The monopole of one cube's (place, y, x) `maps`. Bins with no weight are given the mean."""
        (modes,) = boxes.modes_of(volume, maps[:, None])
        power, held = np.zeros(self.weights.size), _precisions(volume) > 0
        if not held[self.weights > 0].all():
            raise InputError("in a mock field, the mask leaves no mode in one of the bins; use wider k_edges")
        power[held] = volume.estimator.values(modes, modes, volume.shells, _cut(volume))
        return np.where(self.weights > 0, power, power @ self.weights)

    def used(self, volume: Volume, modes: Sequence[BoxModes]) -> Multipoles:
        """The spectrum of a box's `modes`, in the bins that have weight."""
        name = boxes.name_of(volume)
        spectra = volume.spectra({name: modes}, volume.shells, {(name, name): _cut(volume)})
        return spectra.select(self.weights[boxes.bins_of(volume, spectra)] > 0)


@lru_cache(maxsize=1)
def whole_field(plan: CalibrationPlan) -> WholeField:
    """It is kept apart from the `plan`, which is sent to workers, since estimators cannot be."""
    return WholeField(plan)


@lru_cache(maxsize=1)
def _cut(volume: Volume) -> Any:
    """An estimator reuses its rows only for the very same transfer."""
    return volume.cut()


def _precisions(volume: Volume) -> Array:
    return volume.estimator.precisions(boxes.name_of(volume), volume.shells, _cut(volume))


def whole_powers(plan: CalibrationPlan, maps: Any) -> Array:
    """The power of the line's `maps` in the `WholeField`, shaped (box, bin)."""
    whole = whole_field(plan)
    return np.array([whole.power(volume, maps) for volume in whole.volumes])


def measured_boxes(
    plan: CalibrationPlan, steps: Steps, parts: Parts, true: Any, known: dict[Any, Any], to_fit: bool
) -> dict[str, Any]:
    """The spectra of one variant's `parts`. Variants whose masks are the same share the `known` volumes."""
    whole, maps = whole_field(plan), parts.everything.maps
    if (key := np.packbits(np.isfinite(maps)).tobytes()) not in known:
        known.clear()
        known[key] = volumes_of(plan.recipe, steps, maps, periodic=True)
    residual, rows, spectra = parts.residual.maps[:, 0], [], []
    for volume in known[key]:
        row = {
            "residual": (left := whole.power(volume, residual)),
            # This keeps the line's chance correlation with the residual, which noise does not hold.
            "signal": whole.power(volume, residual + parts.signal[:, 0]) - left,
            "masked": whole.power(volume, true),
            "masked_area": np.mean(volume.first.weights == 0),
            "noise": boxes.noise_in(volume, maps),
        }
        if to_fit:
            spectra.append(whole.used(volume, boxes.modes_of(volume, maps)))
            row["noise_covariance"] = boxes.noise_covariance(volume, maps)
        rows.append(row)
    arrays = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    if to_fit:
        data = joined(spectra)
        arrays |= {name: getattr(data, name) for name in _ROWS}
        arrays |= {f"windows_{name}": getattr(data.windows, name) for name in _WINDOWS}
    return arrays


def multipoles_of(
    plan: CalibrationPlan, arrays: Mapping[str, Any], noise_Jy_sr: Sequence[float], stack: Stack | None
) -> Multipoles:
    """The `arrays` of `measured_boxes` as `measure` gives them, with this `noise_Jy_sr` and `stack`."""
    assert plan.recipe.power_3d
    stored = whole_field(plan).stored(noise_Jy_sr, stack)
    return Multipoles(
        **{name: arrays[name] for name in _ROWS},
        windows=PowerWindows(*(arrays[f"windows_{name}"] for name in _WINDOWS)),
        fiducial=plan.recipe.power_3d.fiducial,
        synthetic=True,
        metadata=boxes.metadata_for(
            stored, dict(zip(stored.channels, arrays["noise_covariance"], strict=True))
        ),
    )
