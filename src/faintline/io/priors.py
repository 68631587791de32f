"""The residual prior as a TOML file."""

import warnings
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.files import FilePath
from faintline.io.stored import read_toml, write_toml
from faintline.records.recipes import StoredRecipe
from faintline.records.residuals import QUANTITIES, ResidualPrior, Skewed, SpectrumPrior

FORMAT = 1
_SHAPES = [entry.name for entry in fields(SpectrumPrior)[3:]]
_NOTE = """A faintline residual prior, fitted to SYNTHETIC DATA. Powers are in Jy^2/sr, and k in 1/arcmin.
A quantity, or its logarithm, is location + scale sinh((asinh(u) + skew) / tail) for a unit Gaussian u."""


def write_prior(path: FilePath, prior: ResidualPrior) -> None:
    """Write `prior` as TOML at `path`, with its numbers to five digits."""
    spectra = [
        {"fields": spectrum.fields, "nu_GHz": spectrum.nu_GHz}
        | {name: _rounded(getattr(spectrum, name).tolist()) for name in _SHAPES}
        | {quantity: _rounded(asdict(law)) for quantity, law in spectrum.distributions.items()}
        for spectrum in prior.spectra
    ]
    table = {
        "format": FORMAT,
        **({"faintline": prior.release} if prior.release else {}),
        "n_fields": prior.n_fields,
        "bin_weights": _rounded(prior.bin_weights.tolist()),
    }
    rest = {
        "settings": prior.settings,
        "correlations": _rounded(dict(prior.correlations)),
        "spectra": spectra,
    }
    write_toml(Path(path), table | rest, _NOTE)


def read_prior(path: FilePath) -> ResidualPrior:
    """The prior at `path`, from `faintline calibrate` or `write_prior`."""
    table = read_toml(Path(path))
    with located(path):
        if not isinstance(table.get("format"), int) or "spectra" not in table:
            raise InputError("this is not a residual prior; `faintline calibrate` writes them")
        if table["format"] > FORMAT:
            raise InputError(f"the prior has format {table['format']}; upgrade faintline to read it")
        try:
            weights = np.array(table["bin_weights"], dtype=float)
            spectra = [_spectrum(entry, weights.size) for entry in table["spectra"]]
            correlations = {name: float(value) for name, value in table["correlations"].items()}
            settings = table["settings"]
            recipe = StoredRecipe.from_table(settings, masked=True)
            if len(recipe.k_edges) != weights.size + 1 or not table["n_fields"] >= 3:
                raise ValueError("its bins or its number of fields make no sense")
            if not (np.isfinite(weights).all() and all(abs(value) <= 1 for value in correlations.values())):
                raise ValueError("its bin_weights must be finite, and its correlations between -1 and 1")
            _check_channels(recipe, [spectrum.fields[0] for spectrum in spectra if spectrum.is_auto])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise InputError(f"the prior is damaged: {cause}") from None
    if "faintline" not in table:
        warnings.warn(
            f"{path} does not say which release made it. One of 0.1.0 can bias [CII] many times over; "
            "run `faintline calibrate` again, which reuses the saved fields",
            ModelWarning,
            stacklevel=2,
        )
    return ResidualPrior(table["n_fields"], settings, weights, spectra, correlations, table.get("faintline"))


def _check_channels(recipe: StoredRecipe, names: list[str]) -> None:
    if not (recipe.channel_GHz > 0 and set(names) <= recipe.channels.keys()):
        raise ValueError("its settings do not describe its channels")
    for name in names:
        own = recipe.channels[name]
        low, high = own.noise_Jy_sr
        if not (low <= high and own.beam_fwhm_arcsec >= 0 and own.channels_from_edge >= 0):
            raise ValueError(f"the settings of {name} make no sense")


def _spectrum(entry: dict[str, Any], bins: int) -> SpectrumPrior:
    (first, second), (high, low) = entry["fields"], entry["nu_GHz"]
    laws = {name: Skewed(**entry[name]) for name in QUANTITIES[: 4 if first == second else 2]}
    shapes = np.array([entry[name] for name in _SHAPES], dtype=float)
    if shapes.shape[1] != bins or not all(law.scale > 0 and law.tail > 0 for law in laws.values()):
        raise ValueError(f"{first} x {second} needs {bins} bins, and a positive scale and tail")
    if not all(isinstance(law.logarithmic, bool) for law in laws.values()):
        raise ValueError(f"in {first} x {second}, logarithmic must be true or false")
    if not (np.isfinite(shapes).all() and np.isfinite([astuple(law) for law in laws.values()]).all()):
        raise ValueError(f"{first} x {second} has a number that is not finite")
    return SpectrumPrior((first, second), (float(high), float(low)), laws, *shapes)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rounded(entry) for entry in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value
