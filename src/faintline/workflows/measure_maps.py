"""`faintline measure` for HEALPix: from maps and catalogues to bandpowers, and a config that fits them."""

import glob
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.cleaning.combinations import clean_spectra, rows_of
from faintline.config.map_fit import can_be_fitted, fit_config, warn_of_a_poor_fit
from faintline.config.map_inputs import Inputs, read_inputs
from faintline.config.maps import MapConfig
from faintline.config.paths import inputs_of, relocated
from faintline.config.schema import read_config
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.core.progress import Report
from faintline.io.sacc import read_sacc, write_sacc
from faintline.io.stored import write_json, write_toml
from faintline.io.tables import write_table
from faintline.physics.units import SKY_DEG2
from faintline.pipeline.sky_spectra import (
    Simulations,
    estimator_for,
    measure_sky,
    rescaled,
    sample_covariance,
    template_scale,
)
from faintline.records.measurements import Bandpowers
from faintline.records.tracers import Tracer
from faintline.spectra import Master
from faintline.workflows.measure import (
    BANDPOWERS,
    FORMAT_VERSION,
    NOTE,
    RESOLVED,
    SUMMARY,
    TABLE,
    earlier_figures,
    figure_names,
)

ALL_SPECTRA = "all_spectra.fits"


def measure_maps(
    path: Path, folder: Path, seed: int | None, plots: bool, force: bool, report: Report
) -> dict[str, Any]:
    config = read_config(path, MapConfig)
    config = config if seed is None else config.model_copy(update={"seed": seed})
    fit = f"{path.stem}_fit.toml" if can_be_fitted(config) else None
    names = [BANDPOWERS, ALL_SPECTRA, TABLE, *([fit] if fit else []), RESOLVED, SUMMARY, *figure_names(plots)]
    simulated = _simulated_files(config, path.parent)
    with writing(folder, [*inputs_of(config, path), *simulated], force=force) as output:
        output.claim([*names, *earlier_figures(folder)])
        stage = output.stage
        with located(path):
            inputs = read_inputs(config, path.parent, report)
            estimator, spectra, factors = _measure(config, inputs, simulated, report)
            chosen = spectra.select(np.concatenate([rows_of(spectra, *pair) for pair in config.pairs()]))
            cleaned, terms = _cleaned(config, spectra, estimator.beams())
        warn_of_a_poor_fit(config, chosen)
        count = len(simulated) or config.spectra.simulations
        summary = _summary(config, inputs, estimator, factors, count)
        summary |= {"cleaned": terms, "fit": fit, "default_priors": not config.parameters, "files": names}
        write_sacc(stage / BANDPOWERS, chosen, summary["corrections"])
        write_sacc(stage / ALL_SPECTRA, spectra, summary["corrections"])
        _write_table(stage / TABLE, [spectra, *cleaned.values()], estimator, summary["corrections"])
        if plots:
            from faintline.plots.sky_maps import plot_bandpowers, plot_sky

            report("Plotting", None)
            of_target = {name: (config.cleaned[name].target, each) for name, each in cleaned.items()}
            plot_bandpowers(stage / "spectra", chosen, of_target)
            drawn = {name: each.values for name, each in inputs.maps.items()}
            drawn |= {name: each.values for name, each in inputs.tracers.items()}
            units = {name: each.unit for name, each in inputs.maps.items()}
            plot_sky(stage / "maps", drawn, estimator, units, synthetic=inputs.synthetic)
        if fit:
            note = (
                f"A fit to the bandpowers that {path.name} measured." + " SYNTHETIC DATA." * inputs.synthetic
            )
            write_toml(stage / fit, fit_config(config, chosen, path.parent, folder, count), note)
        write_toml(stage / RESOLVED, _resolved(config, estimator, path.parent, folder), NOTE)
        write_json(stage / SUMMARY, summary)
    return summary


def _measure(
    config: MapConfig, inputs: Inputs, simulated: list[Path], report: Report
) -> tuple[Master, Bandpowers, dict[str, float]]:
    """The estimator, every spectrum, and the factors that took maps to Jy/sr."""
    report("Coupling the masks", None)
    settings, transfers = config.spectra, {name: each.transfer for name, each in inputs.maps.items()}
    options = settings.model_dump(include={"ell_edges", "ell_max", "near_tracers"})
    nsides = {name: each.nside for name, each in inputs.maps.items()}
    estimator = estimator_for(inputs.mask, transfers, inputs.footprints, nsides=nsides, **options)
    for a, b in (pair for pair in config.pairs() if not {pair, pair[::-1]} & set(estimator.pairs)):
        raise InputError(f"{a} x {b}: the two have no sky in common; leave this out of spectra.pairs")
    count, rows = len(simulated) or settings.simulations, len(config.pairs()) * estimator.bins.ell.size
    if isinstance(count, int) and count <= rows + 2:
        raise InputError(f"spectra.simulations: {rows} bandpowers need more than {rows + 2}, not {count}")
    own = Simulations(settings.simulations, config.seed) if isinstance(settings.simulations, int) else None
    maps = {name: each.values for name, each in inputs.maps.items()}
    spectra = measure_sky(estimator, maps, inputs.tracers, own, report)

    factors = {name: each.to_jy_sr for name, each in inputs.maps.items() if each.to_jy_sr}
    for name, section in config.maps.items():
        if reference := section.reference:
            factors[name] = section.scale or factors[reference] * template_scale(
                maps[reference], maps[name], estimator.mask(name)
            )
    tracers = {name: each.tracer for name, each in inputs.maps.items() if each.tracer}
    tracers |= {name: Tracer.of_galaxies(*each.nz) for name, each in inputs.tracers.items() if each.nz}
    units = dict.fromkeys(factors, "Jy/sr")
    spectra = replace(rescaled(spectra, factors), unit=units, tracers=tracers, synthetic=inputs.synthetic)
    if simulated:
        report("Reading the simulations", None)
        spectra = replace(
            spectra, covariance=sample_covariance([_values(file, spectra) for file in simulated])
        )
    return estimator, spectra, factors


def _simulated_files(config: MapConfig, folder: Path) -> list[Path]:
    if not isinstance(pattern := config.spectra.simulations, str):
        return []
    if not (found := sorted(glob.glob(pattern, root_dir=folder))):  # noqa: PTH207 (it may be absolute)
        raise InputError(f"spectra.simulations: no file matches {folder / pattern}")
    return [folder / name for name in found]


def _values(file: Path, like: Bandpowers) -> Array:
    if (simulation := read_sacc(file)).labels != like.labels:
        raise InputError(f"{file} is not the {ALL_SPECTRA} of a measurement with these fields and bins")
    return simulation.value


def _cleaned(
    config: MapConfig, spectra: Bandpowers, beams: Mapping[str, Array]
) -> tuple[dict[str, Bandpowers], dict[str, Any]]:
    """Each cleaned map's spectra with the catalogues, and its weight on each map."""
    cleaned, terms = {}, {}
    for name, each in config.cleaned.items():
        with located(f"cleaned.{name}"):
            cleaned[name], kappa = clean_spectra(
                spectra, each.target, each.remove, [*config.catalogues], name, beams
            )
        terms[name] = {each.target: 1.0} | dict(zip(each.remove, (-kappa).tolist(), strict=True))
    return cleaned, terms


def _summary(
    config: MapConfig, inputs: Inputs, estimator: Master, factors: Mapping[str, float], simulations: Any
) -> dict[str, Any]:
    fields: dict[str, dict[str, Any]] = {}
    for name, section in config.maps.items():
        read = inputs.maps[name]
        steps = [
            f"nside {read.nside}",
            f"beam {section.beam_table.file if section.beam else f'of {section.beam_fwhm_arcmin:g} arcmin'}",
        ]
        steps += ["weights taken off"] * bool(section.weighted) + ["no pixel window"] * (
            not section.pixel_window
        )
        steps += [f"{factors[name]:.5g} Jy/sr per {read.unit or 'unit'}"] if name in factors else []
        fields[name] = {"made_from": ", ".join(steps), "to_jy_sr": factors.get(name)}
    for name, tracer in inputs.tracers.items():
        counted = f"{tracer.objects:,} objects, of mean weight {tracer.mean_weight:.3g}"
        fields[name] = {"made_from": counted, "objects": tracer.objects}
    for name, field in fields.items():
        field["area_deg2"] = SKY_DEG2 * np.count_nonzero(mask := estimator.mask(name)) / mask.size
    sampled = ", ".join(name for name, section in config.maps.items() if not section.pixel_window)
    return {
        "format": FORMAT_VERSION,
        "kind": "maps",
        "synthetic": inputs.synthetic,
        "seed": config.seed,
        "versions": {"faintline": __version__, "numpy": np.__version__},
        "nside": estimator.nside,
        "frame": inputs.frame,
        "ell_edges": estimator.bins.ell_edges.tolist(),
        "ell_max": estimator.bins.ell_max,
        "corrections": {
            "masks": "applied once, after removing each map's mean",
            "beam": "divided out, once for each map in a spectrum",
            "pixel_window": "divided out, likewise" + f", except that of {sampled}" * bool(sampled),
            "noise_bias": "catalogues' shot noise subtracted, maps' noise left in their auto-spectra",
            "covariance": f"from {simulations} simulations" if simulations else "analytic, Gaussian",
        },
        "fields": fields,
        "pairs": [" x ".join(pair) for pair in config.pairs()],
    }


def _write_table(
    path: Path, parts: list[Bandpowers], estimator: Master, corrections: Mapping[str, str]
) -> None:
    def joined(name: str) -> Array:
        return np.concatenate([getattr(part, name) for part in parts])

    edges, rows = estimator.bins.ell_edges, joined("value").size
    columns = {name: joined(name) for name in ("field1", "field2")}
    columns |= {"ell_min": np.resize(edges[:-1], rows), "ell_max": np.resize(edges[1:] - 1, rows)}
    columns |= {"value": joined("value"), "sigma": np.sqrt(joined("variance"))}
    notes = [f"C_ell, with intensities in Jy/sr. Fit {BANDPOWERS}, which has the windows and the covariance."]
    notes += [f"{name}: {what}" for name, what in corrections.items()]
    write_table(path, columns, notes, synthetic=parts[0].synthetic)


def _resolved(config: MapConfig, estimator: Master, source: Path, folder: Path) -> dict[str, Any]:
    """The config with every default filled in, and with paths that hold from the output folder."""
    table, bins = relocated(config, source, folder), estimator.bins
    table["spectra"] |= {
        "ell_edges": bins.ell_edges.tolist(),
        "ell_max": bins.ell_max,
        "nside": estimator.nside,
    }
    if can_be_fitted(config):  # otherwise listing them could pass for the user's wish to fit them
        table["spectra"]["pairs"] = [" x ".join(pair) for pair in config.pairs()]
    return table
