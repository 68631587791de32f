"""`faintline measure` for HEALPix: from maps and catalogues to bandpowers, and a config that fits them."""

import glob
from collections import UserDict
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.analysis.map_spectra import MapSpectra
from faintline.config.map_fit import fit_config, warn_of_missing_redshifts
from faintline.config.maps import MapConfig
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.core.progress import Report
from faintline.io.sacc import read_sacc, write_sacc
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import write_table
from faintline.pipeline.sphere_joining import join
from faintline.records.measurements import Bandpowers
from faintline.workflows.measurement_files import (
    BANDPOWERS,
    FORMAT_VERSION,
    NOTE,
    RESOLVED,
    SUMMARY,
    TABLE,
    earlier_files,
    figure_names,
)

ALL_SPECTRA = "all_spectra.fits"


class _StoredSpectra(UserDict[str, Any]):
    """Each file is read when it is asked for, since their windows together would fill the memory."""

    def __getitem__(self, name: str) -> Bandpowers:
        return read_sacc(self.data[name])


def measure_maps(
    path: Path, folder: Path, seed: int | None, plots: bool, force: bool, report: Report
) -> dict[str, Any]:
    config = read_config(path, MapConfig)
    config = config if seed is None else config.model_copy(update={"seed": seed})
    fit = None if config.pairing.why_no_fit() else f"{path.stem}_fit.toml"
    names = [BANDPOWERS, ALL_SPECTRA, TABLE, *([fit] if fit else []), RESOLVED, SUMMARY, *figure_names(plots)]
    simulated = _simulated_files(config, path.parent)
    settings = config.spectra.build(_StoredSpectra({str(file): file for file in simulated}))
    with writing(folder, [*inputs_of(config, path), *simulated], force=force) as output:
        output.claim([*names, *earlier_files(folder)])
        stage = output.stage
        with located(path):
            report("Reading the maps", None)
            # These are the two steps of `analysis.maps.measure_maps`. Here the first can free its inputs.
            sky = join(*config.read(path.parent), settings, config.frame, report)
            spectra = MapSpectra(sky, settings, config.cleaned_maps(), config.seed, report)
        warn_of_missing_redshifts(config, spectra.bandpowers)
        _write_spectra(spectra, stage)
        if plots:
            from faintline.plots.style import save

            report("Plotting", None)
            save(spectra.plot(), stage / "spectra")
            save(spectra.plot_maps(), stage / "maps")
        if fit:
            note = f"A fit to the bandpowers that {path.name} measured."
            if sky.synthetic:
                note += " SYNTHETIC DATA."
            table = fit_config(config, spectra.bandpowers, path.parent, folder, spectra.n_simulations)
            write_toml(stage / fit, table, note)
        write_toml(stage / RESOLVED, _resolved(config, spectra, path.parent, folder), NOTE)
        summary = {"format": FORMAT_VERSION, "kind": "maps", **spectra.summary}
        summary["versions"] = {"faintline": __version__, "numpy": np.__version__}
        summary |= {"fit": fit, "default_priors": not config.parameters, "files": names}
        write_json(stage / SUMMARY, summary)
    return summary


def _simulated_files(config: MapConfig, folder: Path) -> list[Path]:
    if not isinstance(pattern := config.spectra.simulations, str):
        return []
    if not (found := sorted(glob.glob(pattern, root_dir=folder))):  # noqa: PTH207 (it may be absolute)
        raise InputError(f"spectra.simulations: no file matches {folder / pattern}")
    return [folder / name for name in found]


def _write_spectra(spectra: MapSpectra, folder: Path) -> None:
    corrections = spectra.summary["corrections"]
    write_sacc(folder / BANDPOWERS, spectra.bandpowers, corrections)
    write_sacc(folder / ALL_SPECTRA, spectra.all_spectra, corrections)
    notes = [f"C_ell, with intensities in Jy/sr. Fit {BANDPOWERS}, which has the windows and the covariance."]
    notes += [f"{name}: {what}" for name, what in corrections.items()]
    columns = {name: np.asarray(column) for name, column in spectra.table.columns.items()}
    write_table(folder / TABLE, columns, notes, synthetic=spectra.bandpowers.synthetic)


def _resolved(config: MapConfig, spectra: MapSpectra, source: Path, folder: Path) -> dict[str, Any]:
    """The config with every default filled in, and with paths that hold from the output folder."""
    table = relocated(config, source, folder)
    table["spectra"] |= {key: spectra.summary[key] for key in ("ell_edges", "ell_max", "nside")}
    if not config.pairing.why_no_fit():  # otherwise listing them could pass for the user's wish to fit them
        table["spectra"]["pairs"] = spectra.summary["pairs"]
    return table
