"""`faintline forecast`: from the config of a fit or a survey to a Fisher matrix, its draws and a figure."""

import math
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from faintline._version import __version__
from faintline.analysis import Analysis
from faintline.analysis.result import CHAIN_ROOT, SUMMARY_FILE
from faintline.config.fit import FitConfig
from faintline.config.paths import inputs_of
from faintline.config.survey import SurveyConfig, read_fit_or_survey
from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.forecast.analyses import analysis_fisher
from faintline.forecast.fisher import DegeneracyError, Fisher
from faintline.forecast.stored import FILE, write_fisher
from faintline.io import chains

DRAWS = "forecast"  # the folder of the draws and the figure, and the root of their chain


def forecast(
    path: Path,
    folder: Path,
    at: Mapping[str, float] | None = None,
    truth: Mapping[str, float] | None = None,
    *,
    fit: bool = False,
    seed: int | None = None,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> dict[str, Any]:
    """Forecast, and return the summary. A run that `folder` holds is drawn beneath the forecast."""
    config = read_fit_or_survey(path)
    names = [*(DRAWS + suffix for suffix in chains.SUFFIXES), "triangle.pdf", "triangle.png"]
    with writing(folder, inputs_of(config, path), force=force, last=FILE) as output:
        output.claim([FILE, *(Path(DRAWS, name) for name in names)])
        fisher, draws, summary = _forecast(config, path, at, truth, fit, seed, report)
        write_fisher(fisher, output.stage / FILE, summary)
        if draws:
            draws.write(output.stage / DRAWS / DRAWS)
        if plots and draws:
            report("Drawing", None)
            _draw(folder, output.stage / DRAWS / DRAWS)
    return summary


def _forecast(
    config: FitConfig,
    path: Path,
    at: Mapping[str, float] | None,
    truth: Mapping[str, float] | None,
    fit: bool,
    seed: int | None,
    report: Report,
) -> tuple[Fisher, chains.WeightedChain | None, dict[str, Any]]:
    report("Building the model", None)
    with located(path), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ModelWarning)
        fisher, facts = _fisher(config, path.parent, at or {}, truth or {}, fit)
    messages = {str(entry.message): entry.category for entry in caught}
    for message, category in messages.items():
        warnings.warn(message, category, stacklevel=2)
    draws = None
    with suppress(DegeneracyError):  # priors can be too wide to show beside the data; the summary says so
        draws = replace(
            fisher.chain(seed=config.sampler.seed if seed is None else seed), synthetic=facts["synthetic"]
        )
    spreads = dict(zip(fisher.errors, draws.columns.std(axis=0), strict=True)) if draws else {}
    values = {**fisher.fiducial, **{name: entry.value for name, entry in fisher.derived.items()}}
    summary = facts | {
        "z_pivot": config.model.z_pivot,
        "parameters": {
            name: {
                "fiducial": values[name],
                "error": error,
                "sd": spreads.get(name, math.inf),
                "bias": fisher.bias[name],
                "derived": name in fisher.derived,
                "nuisance": name not in fisher.derived and name not in config.parameters,
            }
            for name, error in fisher.errors.items()
        },
        "degenerate": fisher.degenerate,
        "at": at or {},
        "truth": truth or {},
        "misfit": fisher.misfit,
        "warnings": list(messages),
        "versions": {"faintline": __version__},
    }
    return fisher, draws, summary


def _fisher(
    config: FitConfig, folder: Path, at: Mapping[str, float], truth: Mapping[str, float], fit: bool
) -> tuple[Fisher, dict[str, Any]]:
    if isinstance(config, SurveyConfig):
        if fit:
            raise InputError("--best-fit needs data, and a survey has none")
        plan = config.plan(folder)
        fisher = plan.survey.fisher(plan.parameters, at, truth=truth, likelihoods=plan.likelihoods)
        return fisher, {"synthetic": True}
    analysis = Analysis(*config.parts(folder))
    return analysis_fisher(analysis, at, fit=fit, truth=truth), {"synthetic": analysis.synthetic}


def _draw(folder: Path, root: Path) -> None:
    from faintline.workflows.plot import prepare

    if (folder / SUMMARY_FILE).is_file():
        with suppress(InputError):  # the run can be one of another model
            prepare([folder / CHAIN_ROOT, root]).draw(root.parent)
            return
    prepare([root]).draw(root.parent)
