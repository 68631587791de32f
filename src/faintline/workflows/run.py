"""`faintline run`: from a config to a folder of chains, a summary and figures."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from faintline.analysis.result import CHAIN_ROOT, FORMAT, SUMMARY_FILE, foreign_chains, result_files
from faintline.core.errors import InputError, located
from faintline.core.files import refuse_to_replace
from faintline.core.progress import Report, silent
from faintline.io.stored import read_json, write_toml
from faintline.workflows.config import read_config
from faintline.workflows.fit_config import FitConfig
from faintline.workflows.output import exclusive, figure_files

CHECKPOINT_FILE, CONFIG_FILE = "checkpoint.npz", "resolved.toml"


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
    config = read_config(path, FitConfig)
    if seed is not None:
        config = config.model_copy(update={"sampler": config.sampler.model_copy(update={"seed": seed})})
    report("Building the model", None)
    analysis = config.build(path)
    checkpoint, summary = folder / CHECKPOINT_FILE, folder / SUMMARY_FILE
    with exclusive(folder):
        own = [*result_files(folder), folder / CONFIG_FILE, *figure_files(folder, analysis.likelihoods)]
        refuse_to_replace(foreign_chains(folder) + ([] if checkpoint.exists() else own), force=force)
        with located(path):
            result = analysis.sample(checkpoint, force=force, report=report)
        earlier = {}
        with suppress(InputError):  # a summary that is missing or damaged is simply written again
            earlier = read_json(summary, FORMAT)
        if force or earlier.get("run_id") != result.run_id:
            report("Writing the chain", None)
            for stale in figure_files(folder, [*earlier.get("likelihoods", ()), *analysis.likelihoods]):
                stale.unlink()
            note = (
                "The config of this run, with defaults filled in." + " SYNTHETIC DATA." * analysis.synthetic
            )
            write_toml(folder / CONFIG_FILE, config.relocated(path.parent, folder), note)
            result.save(folder, force=True)
        if plots and not (folder / "triangle.png").exists():
            report("Drawing", None)
            from faintline.workflows.plot import plot

            plot([folder / CHAIN_ROOT])
        return read_json(summary, FORMAT)
