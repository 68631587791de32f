"""`faintline simulate`: one mock field, from its config to its files."""

import re
import shutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from faintline.analysis.mock_field import MockField, overview_figure
from faintline.cleaning import Masking
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.config.simulate import SimulateConfig
from faintline.core.errors import InputError, located
from faintline.core.output import SUMMARY, output_folder, writing
from faintline.core.progress import Report, silent
from faintline.io.catalogues import write_catalogue
from faintline.io.cube_writer import cube_writer
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import read_text, write_table
from faintline.pipeline import survey_catalogue
from faintline.records.cubes import Facts
from faintline.simulation.components import parts_of
from faintline.simulation.field import own_galaxies
from faintline.simulation.memory import refuse_large_field, stated_bytes
from faintline.simulation.overview import scan
from faintline.simulation.sky import Map
from faintline.simulation.summary import reported_channels
from faintline.van_cuyck import FIGURES

RESOLVED, CATALOGUE, MEANS, OVERVIEW = "resolved.toml", "catalogue.fits", "mean_intensities.csv", "overview"
SPECTRA, SURVEY = "power_spectra.csv", "survey.fits"
_NOTE = "The config of this SYNTHETIC sky, with defaults filled in."
_Writer = Callable[[Map], None]
_SPECTRA_NOTES = (
    "k in 1/arcmin, without 2 pi; power in Jy^2/sr, with the beam divided out. A radius of 0 is no mask.",
    "PCA and arPLS are the continuum that each leaves; cleaned is the whole cube after arPLS.",
)


def load_sky(path: Path | str, *, seed: int | None = None, threads: int | None = None) -> MockField:
    """The mock field that the config at `path` describes. Nothing is written.

    `seed` takes the place of the config's. `threads` is by default one a core, up to 8.
    """
    config = _read(Path(path), seed).model_copy(update={"analysis": None})
    with located(path):
        return _draw(config, Path(path).parent, threads, silent)


def simulate(
    path: Path,
    output: Path | None = None,
    *,
    seed: int | None = None,
    save_catalogue: bool = False,
    save_cubes: Sequence[str] = (),
    plots: bool = True,
    force: bool = False,
    threads: int | None = None,
    report: Report = silent,
) -> dict[str, Any]:
    """Make the field and every channel of its cubes, and write its files. Returns the summary."""
    config = _read(path, seed)
    folder = output_folder(path, output)
    asked = {
        "catalogue": config.output.catalogue or save_catalogue,
        "cubes": [*config.output.cubes, *save_cubes],
    }
    config = config.model_copy(update={"output": config.output.model_copy(update=asked)})
    names = _file_names(config, plots)
    with writing(folder, inputs_of(config, path), force=force) as out:
        out.claim(names)
        with located(path):
            sky = _draw(config, path.parent, threads, report, free_disk=shutil.disk_usage(out.stage).free)
            summary = _write_results(config, sky, out.stage, plots, report) | {"files": names}
        write_toml(out.stage / RESOLVED, relocated(config, path.parent, folder), _NOTE)
        write_json(out.stage / SUMMARY, summary)
    optional = ["cube_*.fits", "split_*.fits", CATALOGUE, SPECTRA, SURVEY, *_figure_files(OVERVIEW, *FIGURES)]
    if stale := sorted({file.name for pattern in optional for file in folder.glob(pattern)} - set(names)):
        warnings.warn(f"in {folder}, but not from this run: {', '.join(stale)}", stacklevel=2)
    return summary


def _read(path: Path, seed: int | None) -> SimulateConfig:
    config = read_config(path, SimulateConfig)
    sky, clustering = config.sky, config.sky.clustering
    if "velocities" not in clustering.model_fields_set and read_text(path).startswith(f"# {_NOTE}"):
        # It was resolved before galaxies moved, and must still make its own sky.
        sky = sky.model_copy(update={"clustering": clustering.model_copy(update={"velocities": False})})
        config = config.model_copy(update={"sky": sky})
    return config if seed is None else config.model_copy(update={"seed": seed})


def _cube_files(config: SimulateConfig) -> dict[str, str]:
    """The component that each file holds."""
    files = {}
    for component in config.output.cubes:
        parts_of(component)  # those of the command line have not been checked
        files[f"cube_{re.sub(r'[^A-Za-z0-9_+]', '', component)}.fits"] = component
    return files


def _split_files(config: SimulateConfig) -> list[str]:
    return [f"split_{number + 1}.fits" for number in range(config.output.splits or 0)]


def _figure_files(*stems: str) -> list[str]:
    return [f"{stem}.{kind}" for stem in stems for kind in ("png", "pdf")]


def _file_names(config: SimulateConfig, plots: bool) -> list[str]:
    names = [SUMMARY, RESOLVED, MEANS]
    if config.output.catalogue:
        names.append(CATALOGUE)
    names += [*_cube_files(config), *_split_files(config)]
    if config.output.survey:
        names.append(SURVEY)
    if plots:
        names += _figure_files(OVERVIEW)
    if config.analysis:
        names += [SPECTRA, SURVEY]
    if config.analysis and plots:
        names += _figure_files(*FIGURES)
    return names


def _draw(
    config: SimulateConfig, folder: Path, threads: int | None, report: Report, free_disk: float = np.inf
) -> MockField:
    """The sky, after every check that needs no simulation."""
    model = config.sky.build(config.cosmology.build(), folder, config.lines)
    limit = stated_bytes(config.max_memory_GB)
    galaxies = rows = None
    if config.field.catalogue is not None:
        galaxies = own_galaxies(folder / config.field.catalogue, model, limit, **config.field.reading)
        rows = len(galaxies)
    geometry = config.field.geometry(config.instrument, galaxies)
    noise = config.instrument.build().rms()
    with located("output.frequencies_GHz"):
        reported_channels(geometry, config.output.frequencies_GHz)
    with located("analysis"):
        extra = config.analysis.make().memory_needed(geometry, noisy=any(noise)) if config.analysis else 0
    copies = 3 if config.output.catalogue else 1
    refuse_large_field(geometry, model, rows=rows, copies=copies, threads=threads, extra=extra, limit=limit)
    cubes = len(_cube_files(config)) + len(_split_files(config))
    if (size := 4.0 * cubes * np.prod(geometry.cube_shape, dtype=float)) > free_disk:
        raise InputError(f"the cubes need {size / 1e9:.3g} GB, but {free_disk / 1e9:.3g} GB of disk are free")
    sky = MockField.draw(
        geometry, model, config.seed, galaxies=galaxies, noise_Jy_sr=noise, threads=threads, report=report
    )
    sky.catalogue.meta["FLSEED"] = config.seed
    return sky


def _write_results(
    config: SimulateConfig, sky: MockField, stage: Path, plots: bool, report: Report
) -> dict[str, Any]:
    """Write all but the config and the summary, which is returned."""
    frequencies = config.output.frequencies_GHz
    with ExitStack() as stack:
        writers = {
            component: stack.enter_context(_cube_writer(stage / name, sky))
            for name, component in _cube_files(config).items()
        }
        if splits := [stack.enter_context(_cube_writer(stage / name, sky)) for name in _split_files(config)]:
            writers["total"] = partial(_write_splits, sky, count(), splits, writers.get("total"))
        overview = scan(sky, reported_channels(sky.geometry, frequencies)[0], writers, report)
    write_table(stage / MEANS, overview.mean_intensities, ["Mean intensities in Jy/sr."], synthetic=True)
    if plots:
        from faintline.plots.style import save

        report("Plotting", None)
        save(overview_figure(overview), stage / OVERVIEW)
    if config.output.catalogue:
        report("Writing the catalogue", None)
        write_catalogue(stage / CATALOGUE, sky.catalogue)
    if survey := config.output.survey:
        masking = Masking(redshift_error=survey.redshift_error)
        write_catalogue(stage / SURVEY, survey_catalogue(sky, masking, survey.completeness))
    summary = sky.summary(frequencies)
    if config.analysis:
        with located("analysis"):
            analysis = config.analysis.make().analyse(sky, frequencies, plots=plots, report=report)
        write_table(stage / SPECTRA, dict(analysis.spectra().columns), _SPECTRA_NOTES, synthetic=True)
        write_catalogue(stage / SURVEY, analysis.survey)
        if plots:
            report("Plotting the analysis", None)
            for name in FIGURES:
                save(analysis.plot(name), stage / name)
        summary["analysis"] = analysis.tables()
    return summary


def _write_splits(
    sky: MockField, channels: Iterator[int], splits: Sequence[_Writer], whole: _Writer | None, total: Map
) -> None:
    """Write the splits of the next channel's `total` map, and that itself if it is wanted."""
    for write, image in zip(splits, sky.split_maps(next(channels), total, len(splits)), strict=True):
        write(image)
    if whole:
        whole(total)


def _cube_writer(path: Path, sky: MockField) -> AbstractContextManager[_Writer]:
    cards = {"OBJECT": path.stem.removeprefix("cube_"), "FLSEED": sky.seed}
    facts = Facts.of_mock_sky(sky.geometry.has_beam)
    return cube_writer(path, sky.geometry, synthetic=True, facts=facts, cards=cards)
