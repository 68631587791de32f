"""`faintline measure` for a cube: from it and a catalogue to bandpowers, with windows and a covariance."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.cleaning.continuum import Cleaning
from faintline.config.cube import CubeConfig, CubeSection
from faintline.config.cube_inputs import open_inputs
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.core.errors import located
from faintline.core.memory import require_memory
from faintline.core.output import writing
from faintline.core.progress import Report
from faintline.io.sacc import write_sacc
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import write_table
from faintline.pipeline import CubeSpectra, measure_cube
from faintline.pipeline.cubes import noise_level
from faintline.pipeline.injection import SIGNALS_GHZ
from faintline.pipeline.settings import mask_settings, measurement_settings
from faintline.records.cubes import Geometry
from faintline.spectra import ELL_PER_K, FlatGrid
from faintline.workflows.measurement_files import (
    BANDPOWERS,
    FORMAT_VERSION,
    NOTE,
    RESOLVED,
    SUMMARY,
    TABLE,
    earlier_figures,
    figure_names,
)


def measure_a_cube(
    path: Path, folder: Path, seed: int | None, plots: bool, force: bool, report: Report
) -> dict[str, Any]:
    config = read_config(path, CubeConfig)
    config = config if seed is None else config.model_copy(update={"seed": seed})
    names = [BANDPOWERS, TABLE, RESOLVED, SUMMARY, *figure_names(plots)]
    with writing(folder, inputs_of(config, path), force=force) as output:
        output.claim([*names, *earlier_figures(folder)])
        stage = output.stage
        with located(path):
            done = _measure_cube(config, path.parent, report)
        summary: dict[str, Any] = _summary(config, done) | {"files": names}
        notes = {"power_of": summary["power_of"]} | summary["corrections"]
        header = notes | {"settings": json.dumps(_settings(config, done))}
        write_sacc(stage / BANDPOWERS, done.spectra.bandpowers, header)
        _write_table(stage / TABLE, done, notes)
        if plots:
            from faintline.plots.measurement import plot_maps, plot_spectra

            report("Plotting", None)
            plot_spectra(stage / "spectra", done.spectra, done.geometry, summary["power_of"])
            plot_maps(stage / "maps", done.spectra, done.geometry)
        write_toml(stage / RESOLVED, _resolved(config, done, path.parent, folder), NOTE)
        write_json(stage / SUMMARY, summary)
    return summary


@dataclass(frozen=True)
class _Measured:
    geometry: Geometry
    grid: FlatGrid
    spectra: CubeSpectra
    cleaning: Cleaning
    injections: int
    unit: str


def _measure_cube(config: CubeConfig, folder: Path, report: Report) -> _Measured:
    with located("transfer"):
        injection = config.transfer.build(config.seed)
    with open_inputs(config.cube, folder, needs_position=config.mask is not None) as inputs:
        splits, geometry = inputs.splits, inputs.geometry
        with located("cube"):
            channels = config.cube.channels(geometry, config.transfer.line)
        with located("spectra"):
            crosses = config.spectra.crosses(geometry)
            grid = config.spectra.build(geometry.select(channels))
        planes = (
            2 * len(splits) * (len(channels) + 2 * len(crosses)) + bool(injection) * geometry.frequencies.size
        )
        size = 4.0 * planes * geometry.shape[0] * geometry.shape[1]
        require_memory(size, "this measurement", "use fewer channels or a smaller map")
        with located("cleaning"):
            cleaning = config.cleaning.build_for(splits[0], geometry, inputs.weights)
        discs = cores = None
        if config.mask:
            report("Reading the catalogue", None)
            with located("mask"):
                discs, cores = config.mask.build(
                    folder, geometry, config.transfer.line, periodic=inputs.periodic
                )
        spectra = measure_cube(
            splits,
            geometry,
            channels,
            grid,
            cleaning,
            weights=inputs.weights,
            mask=discs or (lambda _: 1.0),
            cores=cores,
            fit_noise=config.cube.fit_noise,
            injection=injection,
            crosses=crosses,
            synthetic=inputs.synthetic,
            report=report,
        )
    for channel, reason in spectra.skipped.items():
        warnings.warn(f"{geometry.frequencies[channel]:g} GHz is left out: {reason}", stacklevel=3)
    injected = injection.skies(geometry) if injection and cleaning.method != "none" else 0
    return _Measured(geometry, grid, spectra, cleaning, injected, inputs.unit)


def _noise_bias(cube: CubeSection) -> str:
    """How the noise's power is removed."""
    return "splits" if len(cube.splits) > 1 or cube.noise_cube else "white" if cube.fit_noise else "none"


def _power_of(config: CubeConfig, done: _Measured) -> str:
    """What the power is that of. It is never the line's alone, and can be nearly all interlopers."""
    parts = [
        "the interlopers that the mask misses" if config.mask else "all the interlopers",
        "all the continuum" if done.cleaning.method == "none" else "residual continuum",
    ]
    if _noise_bias(config.cube) == "none":
        parts.append("any noise")
    line = config.transfer.line
    return (
        f"everything left in the map, not {line} alone: it includes {', '.join(parts[:-1])} and {parts[-1]}"
    )


def _corrections(config: CubeConfig, done: _Measured) -> dict[str, str]:
    """What was done to the spectra, in words."""
    cube, transfer, injections = config.cube, config.transfer, done.injections
    flagged = ", with the interlopers flagged" if config.mask and done.cleaning.bridges_gaps else ""
    noise = {
        "splits": f"none, from crossing {max(len(cube.splits), 2)} splits",
        "white": "white, measured beyond the beam and subtracted",
        "none": "left in",
    }[_noise_bias(cube)]
    return {
        "unit": f"read as {done.unit}",
        "continuum": f"{done.cleaning}{flagged}",
        "interlopers": f"masked to {config.mask.radius_sigma:g} beam sigmas" if config.mask else "not masked",
        "noise_bias": noise,
        "beam": "divided out",
        "pixel_window": "not divided out",
        "transfer": f"divided out, from {injections} mock {transfer.line} skies" if injections else "none",
    }


def _settings(config: CubeConfig, done: _Measured) -> dict[str, Any]:
    """What a residual prior must have been made for, if it is to be used on these spectra."""
    cube, mask = config.cube, {}
    if used := config.mask:
        lines = [", ".join(sorted(used.lines))] if used.lines else []
        mask = mask_settings(used.radius_sigma, used.redshift_error, used.widening, used.limits(), *lines)
    noise = {each.channel: noise_level(each.image, each.mask) for each in done.spectra.channels}
    settings = measurement_settings(done.geometry, done.grid, done.cleaning, mask, _noise_bias(cube), noise)
    return settings | ({"transfer": "divided out"} if done.injections else {})


def _summary(config: CubeConfig, done: _Measured) -> dict[str, Any]:
    geometry, spectra = done.geometry, done.spectra
    channels = []
    for result in spectra.channels:
        nu = geometry.frequencies[result.channel]
        # Weights from the mode counts, not from the errors, keep the mean linear in the data.
        k = result.raw.ell / ELL_PER_K
        modes = done.grid.counts[done.grid.reported] * (k <= max(k[0], k[-1] / 2))
        weights = modes / modes.sum()
        channels.append(
            {
                "field": str(result.raw.field1[0]),
                "nu_GHz": nu,
                "redshift": SIGNALS_GHZ[config.transfer.line] / nu - 1,
                "beam_fwhm_arcsec": geometry.beam_fwhm_arcsec[result.channel],
                "masked_fraction": result.masked_fraction,
                "transfer": weights @ result.transfer,
                "power_Jy2_sr": weights @ result.value,
                "sigma_Jy2_sr": np.sqrt(weights @ result.covariance @ weights),
            }
        )
    edges = done.grid.k_edges
    return {
        "format": FORMAT_VERSION,
        "kind": "cube",
        "synthetic": spectra.bandpowers.synthetic,
        "seed": config.seed,
        "versions": {"faintline": __version__, "numpy": np.__version__},
        "line": config.transfer.line,
        "power_of": _power_of(config, done),
        "area_deg2": geometry.area_deg2,
        "corrections": _corrections(config, done),
        "k_edges": edges.tolist(),
        "k_averaged": [edges[0], edges[np.count_nonzero(weights)]],
        "channels": channels,
        "skipped": [{"nu_GHz": geometry.frequencies[c], "reason": why} for c, why in spectra.skipped.items()],
    }


def _write_table(path: Path, done: _Measured, corrections: dict[str, str]) -> None:
    data, results, edges = done.spectra.bandpowers, done.spectra.channels, done.grid.k_edges
    data = data.select(data.field1 == data.field2)  # cross-spectra are in the SACC file alone
    columns = {
        "field": data.field1,
        "nu_GHz": np.repeat(
            [done.geometry.frequencies[result.channel] for result in results], edges.size - 1
        ),
        "k_min": np.tile(edges[:-1], len(results)),
        "k_max": np.tile(edges[1:], len(results)),
        "k": data.ell / ELL_PER_K,
        "power": data.value,
        "sigma": np.sqrt(data.variance),
        "uncorrected": np.concatenate([result.raw.value for result in results]),
        "transfer": np.concatenate([result.transfer for result in results]),
    }
    notes = [f"k in 1/arcmin, without 2 pi; power in Jy^2/sr. Fit {BANDPOWERS}, which has the windows."]
    notes += [f"{name}: {what}" for name, what in corrections.items()]
    write_table(path, columns, notes, synthetic=data.synthetic)


def _resolved(config: CubeConfig, done: _Measured, source: Path, folder: Path) -> dict[str, Any]:
    """The config with every default filled in, and with paths that hold from the output folder."""
    table = relocated(config, source, folder)
    table["spectra"]["k_edges"] = done.grid.k_edges.tolist()
    table["cleaning"] |= {"lam": done.cleaning.lam} if done.cleaning.lam else {}
    table["transfer"]["injections"] = done.injections
    return table
