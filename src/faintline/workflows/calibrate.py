"""`faintline calibrate`: read its config, run the fields that the folder lacks, and write the priors."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.calibration.calibrating import named, run_calibration
from faintline.calibration.runner import affordable_workers
from faintline.calibration.saved_fields import (
    FIELDS,
    MANIFEST,
    fields_folder,
    identity_of,
    is_successor,
    stage_successor,
)
from faintline.config.calibration import CalibrationConfig
from faintline.config.schema import read_config
from faintline.core.errors import InputError, located
from faintline.core.identity import START_AFRESH, options_of
from faintline.core.output import SUMMARY, writing
from faintline.core.progress import Report, silent
from faintline.io.measurements import write_measurement
from faintline.io.power_windows import windows_path
from faintline.io.priors import write_prior
from faintline.io.sacc import write_sacc
from faintline.io.stored import read_json, write_json
from faintline.records.measurements import Bandpowers

FORMAT = 2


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
        plan, validation = config.plan(path.parent, report), config.validation.make()
        workers = affordable_workers(plan, workers, config.max_memory_GB)
    figures = figure_names(plan.noises)
    results = [SUMMARY]
    for name in plan.noises:
        mock = Path(f"{named('mock', name)}.{'csv' if plan.in_3d else 'fits'}")
        results += [f"{named('prior', name)}.toml", mock.name, *([windows_path(mock).name] * plan.in_3d)]
    unrecorded = ("fields", "validation", "max_memory_GB", "power_3d")
    settings = {key: option for key, option in options_of(config).items() if key not in unrecorded}
    if config.measurement:  # it counts by what it finds, wherever its files are
        settings = identity_of(plan)

    with writing(folder, config.inputs(path), force=force) as output:
        earlier = _earlier_summary(folder)
        is_a_calibration = (folder / FIELDS / MANIFEST).exists() and (not earlier or "n_fields" in earlier)
        output.claim(results, renewed=is_a_calibration)
        output.check(figures, renewed=is_a_calibration)
        saved = fields_folder(folder, settings, config.sky.tables(plan.model), force=force)
        afresh = force or is_successor(saved)
        count, unseen = _extent(config, fields, validate, {} if afresh else earlier)
        with located(path):
            test = replace(validation, fields=unseen) if unseen else None
            done = run_calibration(replace(plan, fields=count), test, workers, saved, report)
        for name, prior in done.priors.items():
            write_prior(output.stage / f"{named('prior', name)}.toml", prior)
            mock, data, truth = output.stage / named("mock", name), done.mocks[name], json.dumps(done.truth)
            if isinstance(data, Bandpowers):
                write_sacc(mock.with_suffix(".fits"), data, {"truth": truth})
            else:
                write_measurement(data, mock.with_suffix(".csv"), [f"truth: {truth}"])
        versions = {"faintline": __version__, "numpy": np.__version__}
        summary = {"format": FORMAT, **done.summary, "versions": versions}
        write_json(output.stage / SUMMARY, summary)
        if plots or _earlier_summary(output.stage) != earlier:
            output.claim(figures, renewed=True)
        if plots:
            from faintline.plots.style import save

            report("Drawing", None)
            for figure in done.figures:
                save(done.plot(figure), output.stage / figure)
        if is_successor(saved):
            stage_successor(output)
    return summary


def figure_names(noises: Iterable[str]) -> list[str]:
    """The figures that a calibration with these named `noises` can have."""
    stems = [*(named("prior", name) for name in noises), "scatter", "mask_bias", "validation"]
    return [f"{stem}.{kind}" for stem in stems for kind in ("pdf", "png")]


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
