"""`faintline simulate`: one mock field, from its config to its files."""

import re
import shutil
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from faintline.config.fields import CosmologySection
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import Section, read_config
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.io.catalogues import read_catalogue, write_catalogue
from faintline.io.stored import write_json, write_toml
from faintline.records.cubes import Geometry
from faintline.simulation import MockSky, SkyModel, complete_catalogue, draw_catalogue
from faintline.simulation.memory import refuse_large_field
from faintline.simulation.sky import parts_of
from faintline.van_cuyck.files import AnalysisSection, analyse
from faintline.workflows.output import output_folder
from faintline.workflows.sky_results import FIGURE, SPECTRA, summarise, write_maps

_NOTE = "The config of this SYNTHETIC sky, with defaults filled in."
SUMMARY, RESOLVED, CATALOGUE = "summary.json", "resolved.toml", "catalogue.fits"


class OutputSection(Section):
    """The `[output]` table: which large files to write, and which channels to report."""

    catalogue: bool = False
    cubes: list[str] = Field(default=[])
    frequencies_GHz: Annotated[list[float], Field(min_length=1)] | None = None

    def channels(self, geometry: Geometry) -> list[int]:
        """By default the highest, the middle and the lowest."""
        with located("output.frequencies_GHz"):
            chosen = [geometry.channel(nu) for nu in self.frequencies_GHz or ()]
        last = geometry.frequencies.size - 1
        return list(dict.fromkeys(chosen or (last, last // 2, 0)))


class SimulateConfig(Section):
    """A config of `faintline simulate`."""

    seed: Annotated[int, Field(ge=0)] = 1
    max_memory_GB: Annotated[float, Field(gt=0)] | None = None
    cosmology: CosmologySection = CosmologySection()
    field: FieldSection = FieldSection()
    instrument: InstrumentSection = InstrumentSection()
    sky: SkySection = SkySection()
    analysis: AnalysisSection | None = None
    output: OutputSection = OutputSection()


def load_sky(path: Path | str, *, seed: int | None = None, threads: int | None = None) -> MockSky:
    """The mock field that a config describes. Nothing is written."""
    config = _read(Path(path), seed).model_copy(update={"analysis": None})
    with located(path):
        return _draw(config, *_plan(config, Path(path).parent, threads), threads, silent)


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
    config, folder = _read(path, seed), output_folder(path, output)
    asked = {
        "catalogue": config.output.catalogue or save_catalogue,
        "cubes": [*config.output.cubes, *save_cubes],
    }
    config = config.model_copy(update={"output": config.output.model_copy(update=asked)})
    cubes = {_cube_name(component): component for component in config.output.cubes}
    names = [SUMMARY, RESOLVED, SPECTRA, *[CATALOGUE] * config.output.catalogue, *cubes]
    names += [f"{FIGURE}.{kind}" for kind in ("png", "pdf") if plots]
    names += config.analysis.files(plots=plots) if config.analysis else []
    with writing(folder, inputs_of(config, path), force=force) as out:
        out.claim(names)
        with located(path):
            geometry, model, table = _plan(config, path.parent, threads)
            summary = _simulate(config, geometry, model, table, cubes, out.stage, plots, threads, report)
        summary |= {"files": names}
        write_toml(out.stage / RESOLVED, relocated(config, path.parent, folder), _NOTE)
        write_json(out.stage / SUMMARY, summary)
    optional = ["cube_*.fits", CATALOGUE, f"{FIGURE}.p[dn][fg]", *AnalysisSection().files(plots=True)]
    if stale := sorted({file.name for pattern in optional for file in folder.glob(pattern)} - set(names)):
        warnings.warn(f"in {folder}, but not from this run: {', '.join(stale)}", stacklevel=2)
    return summary


def _simulate(
    config: SimulateConfig,
    geometry: Geometry,
    model: SkyModel,
    table: Any,
    cubes: dict[str, str],
    stage: Path,
    plots: bool,
    threads: int | None,
    report: Report,
) -> dict[str, Any]:
    _require_disk(stage, 4.0 * len(cubes) * np.prod(geometry.cube_shape, dtype=float))
    sky = _draw(config, geometry, model, table, threads, report)
    channels = config.output.channels(geometry)
    write_maps(stage, sky, cubes, channels[0], plots, report)
    if config.output.catalogue:
        report("Writing the catalogue", None)
        write_catalogue(stage / CATALOGUE, sky.catalogue)
    summary = summarise(sky, channels)
    if config.analysis:
        summary["analysis"] = analyse(config.analysis, sky, channels, stage, plots=plots, report=report)
    return summary


def _read(path: Path, seed: int | None) -> SimulateConfig:
    config = read_config(path, SimulateConfig)
    with located(f"{path}: output.cubes"):
        for component in config.output.cubes:
            parts_of(component)
    return config if seed is None else config.model_copy(update={"seed": seed})


def _cube_name(component: str) -> str:
    parts_of(component)
    return f"cube_{re.sub(r'[^A-Za-z0-9_+]', '', component)}.fits"


def _require_disk(folder: Path, size: float) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(f"the cubes need {size / 1e9:.3g} GB, but {free / 1e9:.3g} GB of disk are free")


def _plan(config: SimulateConfig, folder: Path, threads: int | None) -> tuple[Geometry, SkyModel, Any]:
    """The geometry, the model and any user's catalogue, after every check that needs no simulation."""
    model = config.sky.build(config.cosmology.build(), folder)
    limit = config.max_memory_GB and 1e9 * config.max_memory_GB
    table = None
    if config.field.catalogue is not None:
        if (path := folder / config.field.catalogue).is_file():
            require_memory(
                2 * path.stat().st_size, f"reading {path}", "keep only the rows in the field", limit
            )
        z_range = None if model.z_range == SkyModel.z_range else model.z_range
        table = read_catalogue(path, z_range=z_range, **config.field.reading)
    geometry = config.field.geometry(config.instrument, table)
    config.output.channels(geometry)
    rows = None if table is None else len(table)
    extra = (
        config.analysis.check(geometry, bool(np.any(config.instrument.noise_Jy_sr))) if config.analysis else 0
    )
    refuse_large_field(
        geometry,
        model,
        rows=rows,
        copies=3 if config.output.catalogue else 1,
        threads=threads,
        extra=extra,
        limit=limit,
    )
    return geometry, model, table


def _draw(
    config: SimulateConfig,
    geometry: Geometry,
    model: SkyModel,
    table: Any,
    threads: int | None,
    report: Report,
) -> MockSky:
    if table is None:
        catalogue = draw_catalogue(geometry, model, config.seed, threads=threads, report=report)
    else:
        catalogue = complete_catalogue(table, model, config.seed, threads=threads, report=report)
    catalogue.meta["FLSEED"] = config.seed
    sky = MockSky(catalogue, geometry, model, config.instrument.noise_Jy_sr, config.seed, threads)
    if table is not None and not (sky.pixel >= 0).any():
        ra, dec = geometry.wcs.wcs.crval
        raise InputError(
            f"no galaxy of {config.field.catalogue} lies in the field about ra = {ra:g}, dec = {dec:g}; "
            f"its first is at {table['ra'][0]:g}, {table['dec'][0]:g}"
        )
    return sky
