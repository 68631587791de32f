"""`faintline forecast`: from the config of a fit or a survey to a Fisher matrix, its draws and a figure."""

import warnings
from collections.abc import Callable, Mapping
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
from faintline.config.survey import CubeSurveyConfig, SurveyConfig, read_fit_or_survey
from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.forecast.analyses import analysis_fisher
from faintline.forecast.cosmological import set_apart
from faintline.forecast.cube_survey import CubeSurvey
from faintline.forecast.detections import Detection
from faintline.forecast.fisher import DegeneracyError, Fisher
from faintline.forecast.stored import DRAWS_ROOT, FILE, FORMAT, write_fisher
from faintline.inference.priors import Prior
from faintline.io import chains
from faintline.io.stored import write_json
from faintline.io.tables import write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from faintline.plots.drawing import MarkedChain

FIGURES = [Path(DRAWS_ROOT, f"{stem}.{kind}") for stem in ("power", "triangle") for kind in ("pdf", "png")]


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
    names = [*(DRAWS_ROOT + suffix for suffix in chains.SUFFIXES), "power.csv"]
    with writing(folder, inputs_of(config, path), force=force, last=FILE) as output:
        output.claim([FILE, *FIGURES, *(Path(DRAWS_ROOT, name) for name in names)])
        report("Building the model", None)
        with located(path), warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ModelWarning)
            fisher, detection = _results(config, path.parent, at or {}, truth or {}, fit)
        # Reading the data, and a survey's covariance, can add to the warnings of the analysis.
        messages = {str(entry.message): entry.category for entry in caught}
        for message, category in messages.items():
            warnings.warn(message, category, stacklevel=2)
        summary: dict[str, Any] = {
            "z_pivot": config.model.z_pivot,
            "at": at or {},
            "truth": truth or {},
            "versions": {"faintline": __version__},
        }
        figures: dict[str, Callable[[], Figure]] = {}
        if detection:
            summary["power"] = detection.summary()
            _write_spectra(detection, output.stage / DRAWS_ROOT / "power.csv")
            figures["power"] = detection.plot
        if fisher:
            fisher, draws = replace(fisher, warnings=list(messages)), None
            with suppress(DegeneracyError):  # priors can be too wide to show beside the data, as it will say
                draws = fisher.chain(seed=config.sampler.seed if seed is None else seed)
            summary = fisher.summary(draws) | summary
            write_fisher(fisher, output.stage / FILE, summary)
            if draws:
                draws.write(output.stage / DRAWS_ROOT / DRAWS_ROOT)
                figures["triangle"] = lambda: _triangle(fisher.marked(draws), folder)
        else:
            empty: dict[str, Any] = {"parameters": {}, "quantities": {}, "degenerate": []}
            summary = {"synthetic": True, **empty, "warnings": list(messages), **summary}
            write_json(output.stage / FILE, {"format": FORMAT, **summary})
        if plots:
            from faintline.plots.style import save

            report("Drawing", None)
            for name, draw in figures.items():
                save(draw(), output.stage / DRAWS_ROOT / name)
    return summary


def _results(
    config: FitConfig, folder: Path, at: Mapping[str, float], truth: Mapping[str, float], fit: bool
) -> tuple[Fisher | None, Detection | None]:
    """A survey of P(k) has a signal-to-noise, and errors only if it has a noise and free parameters."""
    if not isinstance(config, SurveyConfig | CubeSurveyConfig):
        sky, likelihoods, parameters, _ = config.parts(folder)
        sky, free, parameters, at = set_apart(sky, likelihoods, parameters, at)
        analysis = Analysis(sky, likelihoods, parameters)
        return analysis_fisher(analysis, at | free.values, fit=fit, truth=truth, cosmology=free.priors), None
    if fit:
        raise InputError("--best-fit needs data, and a survey has none")
    plan, detection = config.plan(folder), None
    if isinstance(plan.survey, CubeSurvey):
        detection = plan.survey.signal_to_noise(plan.parameters, at, likelihoods=plan.likelihoods)
        if not (plan.survey.has_noise and any(isinstance(x, Prior) for x in plan.parameters.values())):
            if truth:
                raise InputError("--truth gives the bias of free parameters, which needs some, and a noise")
            return None, detection
    return plan.survey.fisher(plan.parameters, at, truth=truth, likelihoods=plan.likelihoods), detection


def _write_spectra(detection: Detection, path: Path) -> None:
    spectra = detection.spectra.values()
    columns: dict[str, list[Any]] = {
        f"field{n + 1}": [each.fields[n] for each in spectra for _ in each.k] for n in (0, 1)
    }
    columns["z"] = [each.z for each in spectra for _ in each.k]
    errors = () if detection.needed else ("error", "signal_to_noise")
    for key in ("k_min", "k_max", "k", "modes", "power", *errors):
        columns[key] = [value for each in spectra for value in getattr(each, key)]
    units = [f"{name} is in {each.unit}." for name, each in detection.spectra.items()]
    note = "A forecast, with the beam and channels divided out. k is in 1/Mpc."
    write_table(path, columns, [note, *units], synthetic=True)


def _triangle(draws: "MarkedChain", folder: Path) -> "Figure":
    from faintline.plots.drawing import plot

    if (folder / SUMMARY_FILE).is_file():
        title = folder.resolve().name
        with suppress(InputError):  # the run can be one of another model
            return plot(
                {"run" if title == "forecast" else title: load_chain(folder / CHAIN_ROOT), "forecast": draws}
            )
    return draws.plot()
