"""`faintline compare`: finished runs, or the variants of a config, to a comparison and its figures."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from faintline.analysis import Analysis
from faintline.analysis.comparison import (
    COMPARISON_FILE,
    COMPARISON_FILES,
    FORMAT,
    Comparison,
    check_count,
    choose_parameters,
    compare,
)
from faintline.analysis.outdated import OutdatedResult
from faintline.analysis.posterior import Posterior
from faintline.analysis.result import Result
from faintline.analysis.run import Checkpoint
from faintline.config.fit import FitConfig
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.config.stored_run import CHECKPOINT_FILE, CONFIG_FILE, load_run
from faintline.config.variants import VariantsConfig, read_variants
from faintline.core.errors import InputError, located
from faintline.core.output import output_folder, writing
from faintline.core.progress import Report, silent
from faintline.io.stored import read_json
from faintline.workflows.run import reseeded, run_built


def compare_runs(
    sources: Sequence[Path],
    output: Path | None = None,
    parameter: str | None = None,
    null: float = 0.0,
    *,
    seed: int | None = None,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> tuple[Comparison, Path]:
    """Returns the comparison and its folder. `sources` are run folders, or one config of variants."""
    check_count(len(sources))
    report("Building the models", None)
    configs: dict[str, FitConfig] = {}
    analyses: Mapping[str, Posterior]
    results: Mapping[str, Result | OutdatedResult] = {}
    if path := next((source for source in sources if source.is_file() and source.suffix == ".toml"), None):
        configs = {name: reseeded(config, seed) for name, config in read_variants(path).items()}
        if len(sources) > 1:
            raise InputError(f"{path}: a config of variants is compared alone")
        analyses = built = _built(configs, path)
        subject = [path.name]
        folder = output_folder(path, output)
    else:
        results = {title: load_run(run) for title, run in zip(_titles(sources), sources, strict=True)}
        analyses = {title: each.analysis for title, each in results.items() if isinstance(each, Result)}
        subject = list(results)
        folder = output or Path("chains", _default_name(sources))
    choose_parameters(analyses, parameter, null)
    question = {"sources": subject, "parameter": parameter, "null": null, "seed": seed or 0}
    with writing(folder, force=force, last=COMPARISON_FILE) as out:
        out.claim(COMPARISON_FILES, renewed=_answers(folder / COMPARISON_FILE, question))
        if path:
            results = _run_variants(configs, built, path, folder, force, report)
        comparison = replace(
            compare(results, parameter, null, seed=seed or 0, report=report), question=question
        )
        report("Writing", None)
        comparison.write(out.stage, plots=plots)
    return comparison, folder


def compared_files(sources: Sequence[Path], comparison: Comparison, folder: Path) -> list[Path]:
    """The files of a `comparison` in `folder`, and the configs of its runs."""
    runs = [folder / name for name in comparison.runs] if sources[0].is_file() else sources
    return [*(folder / name for name in COMPARISON_FILES), *(run / CONFIG_FILE for run in runs)]


def _titles(runs: Sequence[Path]) -> list[str]:
    if len({run.resolve() for run in runs}) < len(runs):
        raise InputError("a run is given twice")
    names = [run.resolve().name for run in runs]
    return names if len(set(names)) == len(names) else [run.as_posix() for run in runs]


def _default_name(runs: Sequence[Path]) -> str:
    first, *others = (run.resolve().name for run in runs)
    rivals = others if len(others) < 3 else [f"{len(others)}_others"]
    return "_vs_".join([first, *(rivals or ["null"])])


def _answers(path: Path, question: Mapping[str, Any]) -> bool:
    """Whether a stored comparison is an earlier answer to the same question, and so can be renewed."""
    with suppress(InputError):
        return bool(read_json(path, FORMAT).get("question") == question)
    return False


def _built(configs: Mapping[str, FitConfig], path: Path) -> dict[str, Analysis]:
    """All are built before any is sampled, so that a mistake in the last shows at once."""
    with located(path):
        check_count(len(configs))
    analyses = {}
    for name, config in configs.items():
        with located(f"variant '{name}'"):
            analyses[name] = config.build(path)
    return analyses


def _run_variants(
    configs: Mapping[str, FitConfig],
    analyses: Mapping[str, Analysis],
    path: Path,
    folder: Path,
    force: bool,
    report: Report,
) -> dict[str, Result]:
    results: dict[str, Result] = {}
    every = (read_config(path, VariantsConfig), *configs.values())
    inputs = [file for config in every for file in inputs_of(config, path)]
    for name, analysis in analyses.items():
        report(f"Sampling {name}", len(results) / len(analyses))
        afresh = force and not _is_current(folder / name, analysis)
        with located(f"variant '{name}'"):
            results[name] = run_built(
                configs[name], analysis, path, folder / name, plots=False, force=afresh, inputs=inputs
            )
    return results


def _is_current(run: Path, analysis: Analysis) -> bool:
    """Forcing spares the variants that have not changed: they would only give the same chains again."""
    with suppress(InputError, FileNotFoundError):
        return not Checkpoint.read(run / CHECKPOINT_FILE).changes(analysis, analysis.sampler)
    return False
