"""`faintline measure` for a cube: read its config and files, measure it, and write the results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.calibration.measuring import CubeMeasurement
from faintline.config import cube_inputs
from faintline.config.cube import CubeConfig
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.core.errors import located
from faintline.core.output import writing
from faintline.core.progress import Report
from faintline.io.sacc import write_sacc
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import write_table
from faintline.workflows import measurement_files as files


def measure_a_cube(
    path: Path, folder: Path, seed: int | None, plots: bool, force: bool, report: Report
) -> dict[str, Any]:
    config = read_config(path, CubeConfig)
    config = config if seed is None else config.model_copy(update={"seed": seed})
    names = [files.BANDPOWERS, files.TABLE, files.RESOLVED, files.SUMMARY, *files.figure_names(plots)]
    with writing(folder, inputs_of(config, path), force=force) as output:
        output.claim([*names, *files.earlier_figures(folder)])
        stage = output.stage
        with located(path), cube_inputs.measured(config, path.parent, report) as measured:
            summary = {"format": files.FORMAT_VERSION, **measured.summary}
        versions = {"faintline": __version__, "numpy": np.__version__}
        summary |= {"seed": config.seed, "versions": versions, "files": names}
        _write_spectra(stage, measured)
        if plots:
            from faintline.plots.style import save

            report("Plotting", None)
            for figure in ("spectra", "maps"):
                save(measured.plot(figure), stage / figure)
        write_toml(stage / files.RESOLVED, _resolved(config, measured, path.parent, folder), files.NOTE)
        write_json(stage / files.SUMMARY, summary)
    return summary


def _write_spectra(folder: Path, measured: CubeMeasurement) -> None:
    summary, data = measured.summary, measured.bandpowers
    done = {"power_of": summary["power_of"]} | summary["corrections"]
    write_sacc(folder / files.BANDPOWERS, replace(data, metadata={**done, **data.metadata}))
    notes = [f"k in 1/arcmin, without 2 pi; power in Jy^2/sr. Fit {files.BANDPOWERS}, which has the windows."]
    notes += [f"{name}: {what}" for name, what in done.items()]
    write_table(folder / files.TABLE, dict(measured.table.columns), notes, synthetic=data.synthetic)


def _resolved(config: CubeConfig, measured: CubeMeasurement, source: Path, folder: Path) -> dict[str, Any]:
    """The config with every default filled in, and with paths that hold from the output folder."""
    table, recipe = relocated(config, source, folder), measured.recipe
    table["spectra"]["k_edges"] = recipe.grid.k_edges.tolist()
    for key in ("method", "lam", "degree"):
        if (chosen := getattr(recipe.cleaning, key)) is not None:
            table["cleaning"][key] = chosen
    table["transfer"]["injections"] = measured.injections
    return table
