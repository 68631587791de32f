"""`faintline measure` for a cube: read its config and files, measure it, and write the results."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.calibration.boxes import why_no_prior
from faintline.calibration.measurement import CubeMeasurement
from faintline.config import cube_inputs
from faintline.config.cube import CubeConfig
from faintline.config.cube_fit import fit_config, masked_fit_config
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.core.errors import located
from faintline.core.output import writing
from faintline.core.progress import Report
from faintline.io.measurements import write_measurement
from faintline.io.sacc import write_sacc
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import write_table
from faintline.pipeline import Spectra3D
from faintline.workflows import measurement_files as files


def measure_a_cube(
    path: Path, folder: Path, seed: int | None, plots: bool, force: bool, report: Report
) -> dict[str, Any]:
    config = read_config(path, CubeConfig)
    config = config if seed is None else config.model_copy(update={"seed": seed})
    fit = f"{path.stem}_fit.toml"
    with writing(folder, inputs_of(config, path), force=force) as output:
        # A folder with results is refused before the work, and the other files once they are known.
        output.claim([files.RESOLVED, files.SUMMARY, *files.earlier_files(folder)])
        output.check(_tables(config.power_3d is None, config.power_3d is not None))
        stage = output.stage
        with located(path), cube_inputs.measured(config, path.parent, report) as measured:
            summary = {"format": files.FORMAT_VERSION, **measured.summary}
        boxed, names = measured.power_3d, _tables(bool(measured.angular), bool(measured.power_3d))
        if boxed and boxed.stack:
            names += files.STACKS
        needs_prior = bool(boxed and not boxed.injections and measured.recipe.alters_the_sky)
        if boxed and not (needs_prior and why_no_prior(measured.recipe)):
            summary |= {"fit": fit, "default_priors": True, "needs_prior": needs_prior}
            names.append(fit)
        names += [files.RESOLVED, files.SUMMARY, *files.figure_names(plots, measured.figures)]
        output.claim(names)
        versions = {"faintline": __version__, "numpy": np.__version__}
        summary |= {"seed": config.seed, "versions": versions, "files": names}
        if measured.angular:
            _write_spectra(stage, measured)
        if boxed:
            _write_3d(stage, boxed, summary)
            if fit in names:
                config_of = masked_fit_config if needs_prior else fit_config
                write_toml(stage / fit, *config_of(boxed, measured.recipe, files.POWER, path.name))
        if plots:
            from faintline.plots.style import save

            report("Plotting", None)
            for figure in measured.figures:
                save(measured.plot(figure), stage / figure)
        write_toml(stage / files.RESOLVED, _resolved(config, measured, path.parent, folder), files.NOTE)
        write_json(stage / files.SUMMARY, summary)
    return summary


def _tables(angular: bool, boxed: bool) -> list[str]:
    return [*([files.BANDPOWERS, files.TABLE] if angular else []), *(files.TABLES_3D if boxed else [])]


def _write_3d(folder: Path, boxed: Spectra3D, summary: dict[str, Any]) -> None:
    done = {"power_of": summary["power_of"]} | summary["corrections"] | summary["power_3d"]["corrections"]
    # The reader takes a unit in a comment for the table's, and would refuse a cube's Jy/beam.
    done["unit"] = "Mpc^3, times Jy/sr for each cube"
    notes = [f"{name}: {what}" for name, what in done.items() if name not in ("beam", "pixel_window")]
    write_measurement(boxed.multipoles, folder / files.POWER, notes)
    write_measurement(boxed.cells, folder / files.CELLS, notes)
    if boxed.stack:
        boxed.stack.write(folder)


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
    if measured.angular:
        table["spectra"]["k_edges"] = recipe.grid.k_edges.tolist()
    else:
        del table["spectra"]
    for key in ("method", "lam", "degree"):
        if (chosen := getattr(recipe.cleaning, key)) is not None:
            table["cleaning"][key] = chosen
    counts = {measured.injections} if measured.angular else set()
    if boxed := measured.power_3d:
        parts = [band[recipe.line] for band in recipe.bands]
        band = recipe.geometry.frequencies[[parts[0].start, parts[-1].stop - 1]]
        table["power_3d"] |= {"line": recipe.line, "band_GHz": band.tolist(), **boxed.edges}
        del table["transfer"]["line"]
        counts.add(boxed.injections)
    if len(counts) == 1:  # one key cannot state the two spectra's own defaults
        table["transfer"]["injections"] = counts.pop()
    return table
