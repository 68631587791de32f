"""The config that fits newly measured bandpowers, so that `faintline run` needs nothing more."""

import warnings
from pathlib import Path
from typing import Any

from faintline.config.fields import bias_parameter
from faintline.config.maps import BANDPOWERS, MEASURED, MapConfig
from faintline.core.errors import InputError
from faintline.records.measurements import Bandpowers

_CONTINUUM_PRIORS = {"log10_L0": (-9, -5), "T_d": (10, 60), "delta": (0, 7)}
_LINE_PRIOR, _BIAS_PRIOR = (-0.2, 0.2), (0.5, 6)


def can_be_fitted(config: MapConfig) -> bool:
    """The model of a template needs its reference band, and a catalogue to cross it with.

    Spectra that hold more than the model has are fitted only if the user lists them.
    """
    if not config.spectra.pairs and _unmodelled(config):
        return False
    templates = {name for name, each in config.maps.items() if each.kind == "template"}
    return all(
        config.maps[name].reference and set(pair) & config.catalogues.keys()
        for pair in config.pairs()
        for name in templates & set(pair)
    )


def warn_of_a_poor_fit(config: MapConfig, chosen: Bandpowers) -> None:
    try:
        chosen.cholesky  # noqa: B018 (it checks the covariance)
    except InputError as error:
        warnings.warn(f"{error}; to fit these spectra, widen the bins or drop a repeated map", stacklevel=2)
    described = chosen.tracers.keys() | config.fields.keys()
    for name in (name for name in config.catalogues if name in chosen.field2 and name not in described):
        warnings.warn(f"'{name}' has no redshifts, so its fit needs an `nz` in [fields.{name}]", stacklevel=2)
    if biased := _unmodelled(config):
        text = f"{biased[0]} holds any noise, CMB and Milky Way dust that the two maps share, "
        text += "which a fit does not model"
        if not config.spectra.pairs:
            text += (
                f'; so no fit is written. If the maps are free of them, set spectra.pairs = ["{biased[0]}"]'
            )
        warnings.warn(text, stacklevel=2)


def _unmodelled(config: MapConfig) -> list[str]:
    """The pairs of maps that can share noise or foregrounds."""
    emission = {name for name, each in config.maps.items() if each.kind in ("intensity", "compton_y")}
    modelled = {name for name, each in config.maps.items() if each.kind != "template"}
    return [f"{a} x {b}" for a, b in config.pairs() if {a, b} <= emission or (a == b and a in modelled)]


def fit_config(config: MapConfig, chosen: Bandpowers, source: Path, folder: Path, simulations: Any) -> Any:
    """The config's own tables of a fit, with the new bandpowers, and broad priors if it has none."""
    table, used = config.fit_tables(source, folder), set(chosen.row_fields.ravel().tolist())
    likelihood = {"kind": "bandpowers", "data": BANDPOWERS} | (
        {"n_simulations": simulations} if simulations else {}
    )
    table["likelihoods"] = {MEASURED: likelihood} | table["likelihoods"]
    for name, section in config.maps.items():
        if name in used and section.reference:
            table["fields"].setdefault(name, {"kind": "template", "reference": section.reference})
    if not config.parameters:
        bands = [each for name, each in config.maps.items() if name in used and each.kind == "intensity"]
        ranges: dict[str, Any] = dict(_CONTINUUM_PRIORS) if bands else {}
        ranges |= {"r_CII": _LINE_PRIOR} if len(bands) > 2 and all(each.bandpass for each in bands) else {}
        unbiased = (name for name in config.catalogues if name in used and name not in config.fields)
        ranges |= {bias_parameter(name): _BIAS_PRIOR for name in unbiased}
        table["parameters"] = {name: {"min": low, "max": high} for name, (low, high) in ranges.items()}
    return table
