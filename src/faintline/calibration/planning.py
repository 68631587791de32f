"""The plan of a calibration, for real data or for an ideal field."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from faintline.calibration.measurement import CubeMeasurement
from faintline.calibration.plan import USUAL_WIDTHS, WIDTHS, CalibrationPlan, even_conditions
from faintline.core.errors import InputError, require_type
from faintline.inference.priors import Prior
from faintline.pipeline import Recipe
from faintline.records.catalogues import Completeness
from faintline.simulation import SkyModel

STATE_COMPLETENESS = (
    "state the `completeness`: the share of the galaxies above the mass limits that the catalogue lists with "
    "a right redshift. The others' lines are not masked, and would be taken for the signal"
)


def plan_for(
    measurement: CubeMeasurement | Recipe,
    model: SkyModel,
    draws: Mapping[str, Prior | float],
    completeness: float | Prior | Completeness | None,
    noise_Jy_sr: ArrayLike | None,
    power_3d: bool | None = None,
    **options: Any,
) -> CalibrationPlan:
    """The arguments are those of `calibrate`, and `options` are more of the plan's."""
    require_type(SkyModel, "model", model)
    recipe = measurement.recipe if isinstance(measurement, CubeMeasurement) else measurement
    require_type(Recipe, "recipe", recipe)
    in_3d = recipe.power_3d is not None if power_3d is None else power_3d
    if not (recipe.power_3d if in_3d else recipe.channels):
        raise InputError(
            f"power_3d: the recipe has no {'3D' if in_3d else 'angular'} spectra, so leave this out"
        )
    if isinstance(measurement, CubeMeasurement):
        if noise_Jy_sr is not None:
            raise InputError("a measurement has its own noise, so leave noise_Jy_sr out")
        if completeness is None and measurement.recipe.masking:
            raise InputError(STATE_COMPLETENESS)
        recipe, conditions = recipe if in_3d else _as_measured(measurement), measurement.conditions()
        if not model.widths.fwhm_km_s:
            draws = {WIDTHS: USUAL_WIDTHS, **draws}
    else:
        if in_3d and recipe.estimator.noise is None:
            recipe = replace(recipe, estimator=replace(recipe.estimator, noise="splits"))
        conditions = even_conditions(recipe, 0.0 if noise_Jy_sr is None else noise_Jy_sr)
    priors: dict[str, Any] = dict(draws)
    if isinstance(priors.get(WIDTHS), int | float):
        model = model.changed({WIDTHS: priors.pop(WIDTHS)})
    completeness = 1.0 if completeness is None else completeness
    return CalibrationPlan(
        recipe, model, conditions, draws=priors, completeness=completeness, in_3d=in_3d, **options
    )


def _as_measured(measurement: CubeMeasurement) -> Recipe:
    """Its recipe, with the same bins, but without the channels that it left out."""
    recipe = measurement.recipe
    kept = recipe.geometry.frequencies[[result.channel for result in measurement.spectra.channels]]
    spectra = {"channels_GHz": kept.tolist(), "band_GHz": None, "k_edges": recipe.grid.k_edges.tolist()}
    return replace(recipe, estimator=replace(recipe.estimator, **spectra))
