"""`faintline forecast`: from the config of a fit or a survey to a Fisher matrix, its draws and a figure."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faintline._version import __version__
from faintline.analysis import Analysis
from faintline.analysis.result import CHAIN_ROOT, SUMMARY_FILE
from faintline.config.fit import FitConfig
from faintline.config.paths import inputs_of
from faintline.config.stored_run import load_chain
from faintline.config.survey import SurveyConfig, read_fit_or_survey
from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.forecast.analyses import analysis_fisher
from faintline.forecast.cosmological import set_apart
from faintline.forecast.fisher import DegeneracyError, Fisher
from faintline.forecast.stored import DRAWS_ROOT, FILE, write_fisher
from faintline.io import chains

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from faintline.plots.drawing import MarkedChain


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
    names = [*(DRAWS_ROOT + suffix for suffix in chains.SUFFIXES), "triangle.pdf", "triangle.png"]
    with writing(folder, inputs_of(config, path), force=force, last=FILE) as output:
        output.claim([FILE, *(Path(DRAWS_ROOT, name) for name in names)])
        report("Building the model", None)
        with located(path), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ModelWarning)
            fisher = _fisher(config, path.parent, at or {}, truth or {}, fit)
        # Reading the data, and a survey's covariance, can add to the warnings of the analysis.
        messages = {str(entry.message): entry.category for entry in caught}
        for message, category in messages.items():
            warnings.warn(message, category, stacklevel=2)
        fisher = replace(fisher, warnings=list(messages))
        draws = None
        with suppress(DegeneracyError):  # priors can be too wide to show beside the data; the summary says so
            draws = fisher.chain(seed=config.sampler.seed if seed is None else seed)
        summary = fisher.summary(draws) | {
            "z_pivot": config.model.z_pivot,
            "at": at or {},
            "truth": truth or {},
            "versions": {"faintline": __version__},
        }
        write_fisher(fisher, output.stage / FILE, summary)
        if draws:
            draws.write(output.stage / DRAWS_ROOT / DRAWS_ROOT)
        if plots and draws:
            from faintline.plots.style import save

            report("Drawing", None)
            save(_triangle(fisher.marked(draws), folder), output.stage / DRAWS_ROOT / "triangle")
    return summary


def _fisher(
    config: FitConfig, folder: Path, at: Mapping[str, float], truth: Mapping[str, float], fit: bool
) -> Fisher:
    if isinstance(config, SurveyConfig):
        if fit:
            raise InputError("--best-fit needs data, and a survey has none")
        plan = config.plan(folder)
        return plan.survey.fisher(plan.parameters, at, truth=truth, likelihoods=plan.likelihoods)
    sky, likelihoods, parameters, _ = config.parts(folder)
    sky, free, parameters, at = set_apart(sky, likelihoods, parameters, at)
    analysis = Analysis(sky, likelihoods, parameters)
    return analysis_fisher(analysis, at | free.values, fit=fit, truth=truth, cosmology=free.priors)


def _triangle(draws: "MarkedChain", folder: Path) -> "Figure":
    from faintline.plots.drawing import plot

    if (folder / SUMMARY_FILE).is_file():
        title = folder.resolve().name
        with suppress(InputError):  # the run can be one of another model
            return plot(
                {"run" if title == "forecast" else title: load_chain(folder / CHAIN_ROOT), "forecast": draws}
            )
    return draws.plot()
