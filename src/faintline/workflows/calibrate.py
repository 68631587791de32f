"""`faintline calibrate`: many mock fields to a residual prior, and a test of it on other fields."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from faintline._version import __version__
from faintline.calibration.fields import Plan, Variant, run_field
from faintline.calibration.fitting import Ensemble
from faintline.calibration.runner import affordable_workers, read_field, run_missing
from faintline.config.calibration import MAIN, CalibrationConfig
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.core.errors import InputError, located
from faintline.core.identity import START_AFRESH, options_of
from faintline.core.output import SUMMARY, writing
from faintline.core.progress import Report, silent
from faintline.io.stored import read_json, write_json
from faintline.workflows.calibration_results import (
    BRIGHT_CO,
    FIGURES,
    draw_figures,
    named,
    validate_priors,
    write_results,
)
from faintline.workflows.saved_fields import FIELDS, MANIFEST, fields_folder, is_successor, stage_successor

FORMAT = 1
# These keep the three sets of skies apart from each other, and from those of other commands.
_CALIBRATION, _VALIDATION, _MOCK = 2, 3, 4


def calibrate(
    path: Path,
    folder: Path,
    *,
    seed: int | None = None,
    fields: int | None = None,
    workers: int | None = None,
    validate: bool = False,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> dict[str, Any]:
    """Run the fields that `folder` lacks, and write the priors. Returns the summary."""
    config = read_config(path, CalibrationConfig)
    asked = {"seed": seed, "fields": fields}
    config = config.model_copy(update={key: value for key, value in asked.items() if value is not None})
    with located(path):
        plan = config.plan(path.parent)
        workers = affordable_workers(plan, workers, config.max_memory_GB and 1e9 * config.max_memory_GB)
    variants = config.observations()
    stems = [*FIGURES, *(named("prior", name) for name in variants)]
    figures = [f"{stem}.{kind}" for stem in stems for kind in ("pdf", "png")]
    results = [SUMMARY]
    for name in variants:
        results += [f"{named('prior', name)}.toml", f"{named('mock', name)}.fits"]
    unrecorded = ("fields", "validation", "max_memory_GB")
    settings = {key: option for key, option in options_of(config).items() if key not in unrecorded}

    with writing(folder, inputs_of(config, path), force=force) as output:
        earlier = _earlier_summary(folder)
        is_a_calibration = (folder / FIELDS / MANIFEST).exists() and (not earlier or "n_fields" in earlier)
        output.claim(results, renewed=is_a_calibration)
        output.check(figures, renewed=is_a_calibration)
        saved = fields_folder(folder, settings, config.sky.tables(plan.model), force)
        afresh = force or is_successor(saved)
        count, unseen_count = _extent(config, fields, validate, {} if afresh else earlier)

        plan.model.cosmology.hubble(0.0)  # CAMB runs once here, not in every worker
        run = partial(_fields, plan, saved, workers, report)
        ensemble = Ensemble(plan, run("calibration", _CALIBRATION, count, variants), MAIN)
        (mock,) = run("mock", _MOCK, 1, variants)
        factor = config.validation.co_factor
        tried = variants | {BRIGHT_CO: Variant(variants[MAIN].noise_Jy_sr, factor)}
        unseen = run(f"validation_x{factor:g}", _VALIDATION, unseen_count, tried) if unseen_count else []

        with located(path), threadpool_limits(1):
            made = {
                name: write_results(output.stage, replace(ensemble, variant=name), variant, mock)
                for name, variant in variants.items()
            }
            priors = {name: prior for name, (prior, _) in made.items()}
            trials = (
                validate_priors(priors, replace(ensemble, records=unseen), factor, report) if unseen else {}
            )
        summary = {
            "format": FORMAT,
            "synthetic": True,
            "seed": config.seed,
            "n_fields": count,
            "area_deg2": plan.geometry.area_deg2,
            "versions": {"faintline": __version__, "numpy": np.__version__},
            "variants": {name: described for name, (_, described) in made.items()},
        }
        if unseen:
            fits = {name: [trial.summary() for trial in channels] for name, channels in trials.items()}
            summary["validation"] = {"n_fields": len(unseen), "fits": fits}
        write_json(output.stage / SUMMARY, summary)
        if plots or _earlier_summary(output.stage) != earlier:
            output.claim(figures, renewed=True)
        if plots:
            report("Drawing", None)
            draw_figures(output.stage, ensemble, priors, trials)
        if is_successor(saved):
            stage_successor(output)
    return summary


def _earlier_summary(folder: Path) -> dict[str, Any]:
    with suppress(InputError):  # one that is missing or damaged is simply written again
        return read_json(folder / SUMMARY, FORMAT)
    return {}


def _extent(
    config: CalibrationConfig, asked: int | None, validate: bool, earlier: Mapping[str, Any]
) -> tuple[int, int]:
    """How many fields to calibrate with, and to validate with. Neither falls below an earlier result's."""
    used, validated = earlier.get("n_fields", 0), earlier.get("validation", {}).get("n_fields", 0)
    if asked is not None and asked < used:
        raise InputError(f"--fields: the prior here is from {used} fields, and would shrink; {START_AFRESH}")
    return max(config.fields, used), max(config.validation.fields if validate else 0, validated)


def _fields(
    plan: Plan,
    folder: Path,
    workers: int,
    report: Report,
    kind: str,
    series: int,
    count: int,
    variants: dict[str, Variant],
) -> list[dict[str, Any]]:
    jobs = {
        folder / f"{kind}_{number + 1:04d}.npz": partial(run_field, plan, series, number, variants)
        for number in range(count)
    }
    run_missing(jobs, workers, report, f"{kind.partition('_')[0].capitalize()} fields")
    return [read_field(path) for path in jobs]
