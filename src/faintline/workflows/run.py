"""`faintline run`: from a config to a folder of chains, a summary and figures."""

import re
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from faintline.analysis import Analysis
from faintline.analysis.result import FORMAT, RESULT_FILES, SUMMARY_FILE, Result, foreign_chains
from faintline.analysis.run import run_chain, starting_point
from faintline.config.fit import FitConfig
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.config.stored_run import CHECKPOINT_FILE, CONFIG_FILE
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.io.stored import read_json, write_toml


def run(
    path: Path,
    folder: Path,
    *,
    seed: int | None = None,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> dict[str, Any]:
    """Sample, or go on sampling, and return the summary. A run that is complete is left as it is."""
    config = reseeded(read_config(path, FitConfig), seed)
    report("Building the model", None)
    result = run_built(config, config.build(path), path, folder, plots=plots, force=force, report=report)
    # An earlier release may not have known all the warnings, or declared its quantities.
    return read_json(folder / SUMMARY_FILE, FORMAT) | {
        "warnings": result.analysis.warnings,
        "quantities": {name: asdict(each) for name, each in result.analysis.quantities.items()},
    }


def reseeded(config: FitConfig, seed: int | None) -> FitConfig:
    if seed is None:
        return config
    return config.model_copy(update={"sampler": config.sampler.model_copy(update={"seed": seed})})


def run_built(
    config: FitConfig,
    analysis: Analysis,
    path: Path,
    folder: Path,
    *,
    plots: bool,
    force: bool,
    report: Report = silent,
    inputs: Iterable[Path] = (),
) -> Result:
    """Bring the run in `folder` to its end. `analysis` is that of `config`, whose paths start at `path`."""
    checkpoint = folder / CHECKPOINT_FILE
    settings = analysis.sampler
    with writing(folder, [*inputs, *inputs_of(config, path)], force=force) as output:
        earlier = _earlier_summary(folder)
        written = [*RESULT_FILES, *([] if _is_runs_own(config, path, folder) else [CONFIG_FILE])]
        figures = _figure_files(folder, [*earlier.get("likelihoods", ()), *analysis.likelihoods])
        is_a_run = checkpoint.exists() and (not earlier or "run_id" in earlier)
        output.check([*written, *figures, CHECKPOINT_FILE], renewed=is_a_run)
        output.claim(foreign_chains(folder))

        with located(path):
            start, working = starting_point(checkpoint, analysis, settings, force=force)
            result = Result(analysis, run_chain(analysis, settings, start, working, report), settings)

        is_new = force or working != checkpoint or earlier.get("run_id") != result.run_id
        if is_new or not (result.is_whole_in(folder) and (folder / CONFIG_FILE).exists()):
            report("Writing the chain", None)
            output.claim([*written, *(figures if is_new else ())], renewed=True)
            result.write(output.stage)
            if CONFIG_FILE in written:
                _write_config(relocated(config, path.parent, folder), analysis, output.stage)
        if working != checkpoint:
            output.claim([CHECKPOINT_FILE, working.name], renewed=True)
            result.checkpoint.write(output.stage / CHECKPOINT_FILE)
        if plots and (is_new or not _has_figures(folder, analysis.likelihoods)):
            report("Drawing", None)
            output.claim(figures, renewed=True)
            _draw(result, output.stage)
    return result


def shown_files(folder: Path, summary: dict[str, Any]) -> list[Path]:
    """The config and the figures of the run in `folder`."""
    return [folder / name for name in (CONFIG_FILE, *_figure_files(folder, summary["likelihoods"]))]


def _is_runs_own(config: FitConfig, path: Path, folder: Path) -> bool:
    """A run's resolved.toml can be edited and run again. It describes the run, so it stays as it is."""
    own = folder / CONFIG_FILE
    return own.exists() and own.samefile(path) and config == read_config(own, FitConfig)


def _earlier_summary(folder: Path) -> dict[str, Any]:
    with suppress(InputError):  # a summary that is missing or damaged is simply written again
        return read_json(folder / SUMMARY_FILE, FORMAT)
    return {}


def _write_config(table: dict[str, Any], analysis: Analysis, folder: Path) -> None:
    note = "The config of this run, with defaults filled in."
    write_toml(folder / CONFIG_FILE, table, f"{note} SYNTHETIC DATA." if analysis.synthetic else note)


def _figure_files(folder: Path, likelihoods: Iterable[str]) -> list[str]:
    """The figures in `folder` of a fit with these likelihoods."""
    stems = "|".join(["triangle", "traces", *(rf"fit_{re.escape(name)}(_\d+)?" for name in likelihoods)])
    return [
        path.name for path in sorted(folder.glob("*")) if re.fullmatch(rf"({stems})\.(pdf|png)", path.name)
    ]


def _has_figures(folder: Path, likelihoods: Collection[str]) -> bool:
    stems = ["triangle", "traces", *(f"fit_{name}" for name in likelihoods)]
    return all((folder / f"{stem}.{kind}").exists() for stem in stems for kind in ("pdf", "png"))


def _draw(result: Result, folder: Path) -> None:
    from faintline.plots.drawing import Drawing
    from faintline.plots.style import save

    try:
        drawing = Drawing({"run": result.marked()})
        for stem, figure in zip(drawing.stems, drawing.figures(), strict=True):
            save(figure, folder / stem)
    except InputError as error:  # a chain that has hardly moved still has its summary
        warnings.warn(f"not all figures were drawn: {error}", stacklevel=2)
