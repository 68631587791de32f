"""Runs side by side: their line intensities, their checks, and the odds between those of the same data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from rich.table import Table
from rich.text import Text
from threadpoolctl import threadpool_limits

from faintline.analysis.amplitudes import line_amplitudes
from faintline.analysis.detection import Evidences, evidences, null_test
from faintline.analysis.outdated import OutdatedResult
from faintline.analysis.posterior import Posterior
from faintline.analysis.predictive import predictive_checks
from faintline.analysis.result import Result
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, located, suggest
from faintline.core.files import FilePath
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.io.stored import write_json
from faintline.plots.comparison_tables import describe

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT = 1
COMPARISON_FILE = "comparison.json"
_FIGURES = ("robustness", "profile", "predictive")
COMPARISON_FILES = (COMPARISON_FILE, *(f"{stem}.{kind}" for stem in _FIGURES for kind in ("pdf", "png")))
MAX_RUNS = 40
_FROM_SUMMARY = ("run_id", "synthetic", "converged", "chi2", "dof", "pte", "poor_fit", "z_pivot", "warnings")
_NOT_WEIGHED: dict[str, Any] = dict.fromkeys(("ln_z", "ln_z_whole", "null", "against")) | {
    "positive": [],
    "predictive": {"p": None, "checks": []},
}


@dataclass(frozen=True, eq=False)
class Comparison(Shown):
    """`runs` holds each run's figures and `question` what was asked, as comparison.json does."""

    runs: Mapping[str, Mapping[str, Any]]
    question: Mapping[str, Any]

    def __repr__(self) -> str:
        return described(self, runs=list(self.runs))

    def _shown(self) -> Iterable[Table | Text]:
        return describe(self.runs)

    def plot(self, name: str | None = None) -> "Figure":
        """The figure of this `name`: "robustness", "profile" or "predictive". By default, its first."""
        from faintline.plots.comparison import figures_of

        figures = figures_of(self.runs)
        name = name or next(iter(figures), _FIGURES[0])
        if name not in figures:
            raise InputError(f"this comparison has no figure '{name}'; {suggest(name, figures)}")
        return figures[name]()

    def save(self, folder: FilePath, *, plots: bool = True, force: bool = False) -> None:
        """Write comparison.json in `folder`, with the figures if `plots`. Only `force` replaces any."""
        with writing(Path(folder), force=force, last=COMPARISON_FILE) as output:
            output.claim(COMPARISON_FILES)
            self.write(output.stage, plots=plots)

    def write(self, folder: Path, *, plots: bool) -> None:
        """As `save`, with or without `plots`, into a `folder` that is known to be free."""
        write_json(folder / COMPARISON_FILE, {"format": FORMAT, "question": self.question, "runs": self.runs})
        if plots:
            from faintline.plots.comparison import figures_of
            from faintline.plots.style import save

            for stem, draw in figures_of(self.runs).items():
                save(draw(), folder / stem)


def compare(
    results: Mapping[str, Result | OutdatedResult],
    parameter: str | None = None,
    null: float = 0.0,
    *,
    seed: int = 0,
    report: Report = silent,
) -> Comparison:
    """Weigh and check `results`, given by name.

    Each run in which `parameter` is free is tested against its value `null`. By default that is the
    amplitude of [CII], or else of another line. A run is set against the first of those with the same data.
    `seed` sets the draws, and `report(message, fraction)` is told the progress.
    """
    if not isinstance(results, Mapping) or not all(
        isinstance(result, Result | OutdatedResult) for result in results.values()
    ):
        raise InputError('give results by name, as in {"fit": result}, and open runs with faintline.load_run')
    check_count(len(results))
    current = {title: result for title, result in results.items() if isinstance(result, Result)}
    tested = choose_parameters({title: result.analysis for title, result in current.items()}, parameter, null)
    runs: dict[str, dict[str, Any]] = {}
    found: dict[str, Evidences] = {}
    with threadpool_limits(1):
        for title, result in results.items():
            if isinstance(result, OutdatedResult):
                runs[title] = _from_summary(result.summary, "CII") | _NOT_WEIGHED
                continue
            report(f"Weighing {title}", len(runs) / len(results))
            # A run's figures do not depend on which others it is compared with.
            rng = np.random.default_rng([seed, int(result.run_id, 16)])
            with located(title):
                found[title] = evidences(result, rng)
                p, checks = predictive_checks(result, rng)
                name = tested.get(title)
                line = line_amplitudes(result.analysis).get(name or "", "CII")
                runs[title] = _from_summary(result.summary, line) | {
                    **_stored(found[title]),
                    "predictive": {"p": p, "checks": [asdict(check) for check in checks]},
                    "null": _against_null(result, name, null, found[title], rng) if name else None,
                    "against": _against_earlier(title, current, found),
                }
    return Comparison(runs, {"sources": list(results), "parameter": parameter, "null": null, "seed": seed})


def check_count(count: int) -> None:
    if not 1 <= count <= MAX_RUNS:
        raise InputError(f"a comparison takes 1 to {MAX_RUNS} runs, not {count}")


def choose_parameters(analyses: Mapping[str, Posterior], asked: str | None, null: float) -> dict[str, str]:
    """The parameter to test, for each run that has it free."""
    if not math.isfinite(null):
        raise InputError(f"the null value must be finite, not {null}")
    if asked is None:
        amplitudes = {
            name: line for each in analyses.values() for name, line in line_amplitudes(each).items()
        }
        wanted = [name for name, line in amplitudes.items() if line == "CII"] or list(amplitudes)[:1]
    else:
        wanted = [asked]
        free = dict.fromkeys(name for each in analyses.values() for name in each.names)
        if analyses and asked not in free:
            raise InputError(f"'{asked}' is not a free parameter, so it has no test; {suggest(asked, free)}")
    return {title: name for title, each in analyses.items() for name in wanted if name in each.priors}


def _from_summary(summary: Mapping[str, Any], line: str) -> dict[str, Any]:
    """A run's fit, and the posterior of a line: its intensity, or its power in masked spectra."""
    parameters = summary["parameters"]
    declared = summary["quantities"].items()
    compared = {name: each for name, each in declared if each["compared"] and each["line"] == line}
    return {key: summary[key] for key in _FROM_SUMMARY} | {
        "rows": sum(entry["rows"] for entry in summary["likelihoods"].values()),
        "free": sum(not entry["derived"] for entry in parameters.values()),
        "lines": {name: parameters[name] for name in compared},
        "quantities": compared,
    }


def _stored(found: Evidences) -> dict[str, Any]:
    return {"ln_z": asdict(found.physical), "ln_z_whole": asdict(found.whole), "positive": found.positive}


def _against_null(
    result: Result, name: str, value: float, own: Evidences, rng: np.random.Generator
) -> dict[str, Any]:
    test = null_test(result, name, value, rng)
    best, error = test.profile.best, test.profile.error
    return {
        "parameter": name,
        "value": value,
        "posterior": result.summary["parameters"][name],
        "best": best,
        "error": error,
        "errors_away": (best - value) / error if error else None,
        **_stored(test.evidences),
        "ln_bayes": asdict(own.physical.over(test.evidences.physical)),
        "delta_chi2": test.delta_chi2,
        "significance": test.significance,
        "profile": asdict(test.profile)
        | {"intervals": {"68": test.profile.interval(0.989), "95": test.profile.interval(3.841)}},
    }


def _against_earlier(
    title: str, results: Mapping[str, Result], found: Mapping[str, Evidences]
) -> dict[str, Any] | None:
    """The odds of a run over the first with the same data. Between other data they would mean nothing."""
    result = results[title]
    first = next(other for other in results if same_data(results[other].analysis, result.analysis))
    if first == title:
        return None
    return {
        "run": first,
        "ln_bayes": asdict(found[title].physical.over(found[first].physical)),
        "delta_chi2": _misfit(results[first]) - _misfit(result),
    }


def _misfit(result: Result) -> float:
    """-2 ln L at the best fit, with the Gaussian priors' chi-squared."""
    best = list(result.best.values())
    return float(result.summary["chi2_prior"] - 2 * result.analysis.log_likelihood(best))


def same_data(first: Posterior, second: Posterior) -> bool:
    """Whether two analyses fit the same numbers with the same errors, in any order and under any names."""
    ours, theirs = _fingerprint(first), _fingerprint(second)
    alike = ours.shape == theirs.shape and np.allclose(ours, theirs, rtol=1e-6, atol=0)
    return alike and _same_functions(first, second)


def _fingerprint(analysis: Posterior) -> np.ndarray:
    likelihoods = analysis.likelihoods.values()
    values = np.concatenate([[], *(likelihood.data.value for likelihood in likelihoods)])
    errors = np.concatenate([[], *(likelihood.error_bars().ravel() for likelihood in likelihoods)])
    # The height of the likelihood's peak tells of the correlations and of the form of the noise.
    peak = sum(likelihood.log_likelihood(np.zeros(1)) for likelihood in likelihoods)
    modes = [x for likelihood in likelihoods for x in getattr(likelihood, "continuum_numbers", ())]
    return np.concatenate([np.sort(values), np.sort(errors), np.ravel(peak), modes])


def _same_functions(first: Posterior, second: Posterior) -> bool:
    """The data of a user's likelihood are hidden in the function, or are among its fixed arguments."""
    ours, theirs = ([own.function for own in each.own_likelihoods.values()] for each in (first, second))
    read = {name for own in first.own_likelihoods.values() for name in own.parameters}
    fixed = read & first.fixed.keys() & second.fixed.keys()
    return ours == theirs and all(first.fixed[name] == second.fixed[name] for name in fixed)
