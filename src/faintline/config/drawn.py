"""Synthetic data for a config's likelihoods: their files, and the note that says what they are."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faintline.analysis import Analysis
from faintline.config.tables import TableKeys
from faintline.io.luminosity_functions import write_luminosity_function
from faintline.io.measurements import covariance_path, write_measurement
from faintline.io.power_windows import windows_path
from faintline.io.sacc import write_sacc
from faintline.records.luminosity_functions import LuminosityFunction
from faintline.records.measurements import Bandpowers, Measurement
from faintline.records.power_spectra import PowerSpectra

# What these keys say is already in the rows and windows that are drawn.
_IN_THE_DATA = ("covariance", "fields", "ell_range", "ell_ranges", "quantity", "beams", "beam_arcmin")


def whole_truth(analysis: Analysis, given: Mapping[str, float]) -> dict[str, float]:
    """`given`, and the other free parameters at their start."""
    return analysis.prior.start_values | dict(given)


def truth_note(truth: Mapping[str, float], seed: int | None) -> str:
    values = ", ".join(f"{name} = {value:.8g}" for name, value in truth.items())
    return f"Truth: {values}. " + ("No noise." if seed is None else f"Seed {seed}.")


def point_at(sections: Mapping[str, Any], drawn: Mapping[str, Measurement], target: Path) -> list[str]:
    """Make the likelihoods' tables name the drawn data, beside the config `target`. Returns their files."""
    files = []
    for name, data in drawn.items():
        section = sections[name]
        file = _file(target, name, data)
        for key in (*_IN_THE_DATA, *TableKeys.model_fields):
            section.pop(key, None)
        section |= {"data": file.name, "synthetic": True}
        if isinstance(data, PowerSpectra) and section["kind"] == "power_3d":
            section |= {"unit": data.unit, "quantity": data.quantity}
        if isinstance(data, PowerSpectra) and data.windows:
            files.append(windows_path(file).name)
        elif not isinstance(data, Bandpowers) and data.covariance.ndim == 2:
            section["covariance"] = covariance_path(file).name
        files += [file.name, covariance_path(file).name]
    return files


def write_drawn(drawn: Mapping[str, Measurement], target: Path, note: str) -> None:
    for name, data in drawn.items():
        if isinstance(data, Bandpowers):
            write_sacc(_file(target, name, data), data, {"note": note})
        elif isinstance(data, LuminosityFunction):
            write_luminosity_function(data, _file(target, name, data), [note])
        else:
            write_measurement(data, _file(target, name, data), [note])


def _file(target: Path, name: str, data: Measurement) -> Path:
    return target.with_name(f"{target.stem}_{name}.{'fits' if isinstance(data, Bandpowers) else 'csv'}")
