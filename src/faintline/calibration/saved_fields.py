"""The folder of a calibration's fields, which are kept only with the settings that made them."""

import shutil
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.calibration.plan import CalibrationPlan
from faintline.core.errors import InputError
from faintline.core.identity import START_AFRESH, Identity, Option, in_words, options_of
from faintline.core.output import Output
from faintline.io.stored import read_json, write_json
from faintline.pipeline import Effects

FORMAT = 1
FIELDS, MANIFEST = "fields", "settings.json"
_VELOCITIES = "clustering.velocities"
_SUCCESSOR = "fields.new"  # where forced fields gather, so that the earlier ones stay until the end


def identity_of(plan: CalibrationPlan) -> dict[str, Any]:
    """The settings of a calibration that no config holds whole."""
    recipe, geometry, conditions = plan.recipe, plan.recipe.geometry, plan.conditions
    voxels = options_of(geometry) | {"wcs": np.array(geometry.sky_coordinates([0, 0, 1], [0, 1, 0]))}
    bins = {name: getattr(recipe.grid, name) for name in ("k_edges", "padding", "apodisation", "beta")}
    boxes = {"power_3d": recipe.power_3d} if plan.in_3d else {}
    return boxes | {
        "seed": plan.seed,
        "geometry": voxels,
        "cleaning": plan.cleaning,
        "masking": plan.masking,
        "line": recipe.line,
        "estimator": {"spectra": plan.spectra, "noise": recipe.estimator.noise, **bins},
        "model": plan.model,
        "noise_Jy_sr": {name: noise.rms for name, noise in plan.noises.items()},
        "draws": plan.draws,
        "the order of the draws": ", ".join(plan.draws),
        "effects": Option(recipe.effects, Effects()),
        "completeness": Option(plan.completeness, CalibrationPlan.completeness),
        "faint_scatter": Option(plan.faint_scatter, CalibrationPlan.faint_scatter),
        "observed": {"depth": conditions.depth, "covered": conditions.covered, "voxels": conditions.packed},
        "splits": Option(conditions.noise.splits, 1),
    }


def fields_folder(
    parent: Path,
    settings: Mapping[str, Any],
    tables: Mapping[str, Any],
    *,
    force: bool = False,
    remedy: str = START_AFRESH,
) -> Path:
    """Where to find the fields of these settings and `tables`, and to save more."""
    identity = Identity({**settings, **tables})
    folder, successor = parent / FIELDS, parent / _SUCCESSOR

    def conflict(place: Path) -> str:
        if not (place / MANIFEST).exists():
            return f"fields, but no {MANIFEST} to say of what"
        # A table counts by its contents, unless the fields are from before those were recorded.
        stored = Identity(tables).entries | read_json(place / MANIFEST, FORMAT)["settings"]
        changes = identity.changes_since(stored)
        if _predates_velocities(stored):
            changes = {name: how for name, how in changes.items() if not name.endswith(_VELOCITIES)}
        return f"fields of another calibration ({in_words(changes)})" if changes else ""

    if not _files(folder):
        return _begin(folder, identity)
    if not force and not conflict(folder):
        return folder
    with suppress(InputError):
        if not conflict(successor):
            return successor
    if not force:
        raise InputError(f"{folder} holds {conflict(folder)}; {remedy}")
    return _begin(successor, identity)


def as_begun(plan: CalibrationPlan, folder: Path) -> CalibrationPlan:
    """The plan that goes on with the fields of `folder`, which may be from before galaxies moved."""
    clustering, stored = plan.model.clustering, read_json(folder / MANIFEST, FORMAT)["settings"]
    if not (clustering.enabled and clustering.velocities and _predates_velocities(stored)):
        return plan
    warnings.warn(
        f"the fields in {folder} have no peculiar velocities, so nor do new ones; start afresh for them",
        stacklevel=2,
    )
    return replace(plan, model=plan.model.changed({_VELOCITIES: False}))


def _predates_velocities(settings: Mapping[str, str]) -> bool:
    return not any(name.endswith(_VELOCITIES) for name in settings)


def is_successor(folder: Path) -> bool:
    return folder.name == _SUCCESSOR


def stage_successor(output: Output) -> None:
    """Have forced fields replace the earlier ones, together with the results."""
    earlier, forced = _files(output.folder / FIELDS), _files(output.folder / _SUCCESSOR)
    names = [path.relative_to(output.folder) for path in (*earlier, *forced)]
    output.claim([*names, *(Path(FIELDS, path.name) for path in forced)], renewed=True)
    (output.stage / FIELDS).mkdir()
    for path in forced:
        shutil.copyfile(path, output.stage / FIELDS / path.name)


def _files(folder: Path) -> list[Path]:
    patterns = (MANIFEST, "calibration_*.npz", "validation_x*_*.npz", "mock_*.npz")
    return [path for pattern in patterns for path in folder.glob(pattern)]


def _begin(folder: Path, identity: Identity) -> Path:
    for path in _files(folder):  # those of a forced run that was given up; its manifest goes first
        path.unlink()
    write_json(folder / MANIFEST, {"format": FORMAT, "synthetic": True, "settings": identity.entries})
    return folder
