"""What fit.json holds, so that a run can be drawn without its inputs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from faintline.analysis.bands import Bands, per_microkelvin
from faintline.core.errors import InputError
from faintline.physics.lines import CO_RUNGS, LINES_GHZ
from faintline.records.curve_bands import LEVELS
from faintline.theory.fields import LineCube

MOST_CURVES = 12


def shown_fits(posterior: Bands, best: Mapping[str, float]) -> dict[str, Any]:
    """Each likelihood's data, its `best` fit by component, and the quantiles of its model."""
    analysis = posterior.analysis
    models, components = analysis.predict(**best), analysis.components(**best)
    bands = {name: posterior.band(name) for name in analysis.likelihoods}
    return {
        name: {
            "kind": likelihood.kind,
            "synthetic": likelihood.data.synthetic,
            "rows": likelihood.data.labels,
            "value": likelihood.data.value,
            "errors": likelihood.error_bars(),
            "model": models[name],
            "quantiles": bands[name].quantiles,
            "quantiles_note": bands[name].note,
            "pulls": likelihood.row_pulls(models[name]),
            "components": components[name],
            "layout": asdict(likelihood.layout(analysis.sky)),
        }
        for name, likelihood in analysis.likelihoods.items()
    }


def shown_curves(bands: Bands, parameters: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The curves that the model defines and a free parameter moves. `parameters` are the summary's."""
    shown = {}
    for name, line in _candidates(bands):
        with suppress(InputError):  # `Result.band` gives the reason
            curve = bands.curve(name)
            band = bands.evaluated(name, curve)
            samples, unit = band.samples, band.unit
            if name.startswith("P_shot") and line in CO_RUNGS:
                samples, unit = samples / per_microkelvin(LINES_GHZ[line], band.x) ** 2, "uK^2 Mpc^3"
            if (np.ptp(samples, axis=0) > 1e-9 * np.abs(samples).max(axis=0)).any():
                is_limit = line and _is_upper_limit(bands, parameters, line)
                shown[name] = {
                    "z": band.x,
                    "quantiles": np.quantile(samples, LEVELS, axis=0),
                    "upper_limit": np.quantile(samples, 0.95, axis=0) if is_limit else None,
                    "probed": curve.spans,
                    "unit": unit,
                    "note": curve.note,
                    "convention": curve.convention,
                }
        if len(shown) == MOST_CURVES:
            break
    return shown


def _candidates(bands: Bands) -> Iterator[tuple[str, str | None]]:
    """Names, each with the line that it is in proportion to."""
    mapped = [entry.line for entry in bands.analysis.sky.fields.values() if isinstance(entry, LineCube)]
    lines = ["CO10" if line == "CO" and bands.has_galaxies(line) else line for line in bands.lines]
    for line in dict.fromkeys([*lines, *mapped]):
        yield f"{'T' if line in CO_RUNGS else 'I'}_{line}", line
        if line == "CII" or not bands.has_galaxies(line):
            yield f"bI_{line}", line
        if line in mapped:
            yield f"P_shot_{line}", line
    yield from (("rho_H2", "CO10"), ("SFRD", None), ("T_dust", None))


def _is_upper_limit(bands: Bands, parameters: Mapping[str, Any], line: str) -> bool:
    """Whether the run's table gives the line's brightness as a limit."""
    columns = [f"I_{line}", *(["I_CO"] if line in CO_RUNGS else []), bands.amplitude_of(line)]
    entry = next((parameters[name] for name in columns if name in parameters), None)
    return bool(entry and entry["intervals"]["95"]["kind"] == "upper")
