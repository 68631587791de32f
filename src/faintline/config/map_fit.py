"""The config that fits newly measured bandpowers, so that `faintline run` needs nothing more."""

import warnings
from pathlib import Path
from typing import Any

from faintline.config.fields import bias_parameter
from faintline.config.maps import BANDPOWERS, MEASURED, MapConfig
from faintline.records.measurements import Bandpowers

_CONTINUUM_PRIORS = {"log10_L0": (-9, -5), "T_d": (10, 60), "delta": (0, 7)}
_LINE_PRIOR, _BIAS_PRIOR = (-0.2, 0.2), (0.5, 6)


def warn_of_missing_redshifts(config: MapConfig, chosen: Bandpowers) -> None:
    for name in config.catalogues:
        if name in chosen.field2 and name not in chosen.tracers and name not in config.fields:
            warnings.warn(
                f"'{name}' has no redshifts, so its fit needs an `nz` in [fields.{name}]", stacklevel=2
            )


def fit_config(config: MapConfig, chosen: Bandpowers, source: Path, folder: Path, simulations: Any) -> Any:
    """The config's own tables of a fit, with the new bandpowers, and broad priors if it has none."""
    table = config.fit_tables(source, folder)
    used = set(chosen.row_fields.ravel().tolist())
    likelihood = {"kind": "bandpowers", "data": BANDPOWERS}
    if simulations:
        likelihood["n_simulations"] = simulations
    table["likelihoods"] = {MEASURED: likelihood} | table["likelihoods"]
    for name, section in config.maps.items():
        if name in used and section.reference:
            table["fields"].setdefault(name, {"kind": "template", "reference": section.reference})
    if not config.parameters:
        bands = [each for name, each in config.maps.items() if name in used and each.kind == "intensity"]
        ranges: dict[str, Any] = dict(_CONTINUUM_PRIORS) if bands else {}
        if len(bands) > 2 and all(each.bandpass for each in bands):
            ranges["r_CII"] = _LINE_PRIOR
        unbiased = (name for name in config.catalogues if name in used and name not in config.fields)
        ranges |= {bias_parameter(name): _BIAS_PRIOR for name in unbiased}
        table["parameters"] = {name: {"min": low, "max": high} for name, (low, high) in ranges.items()}
    return table
