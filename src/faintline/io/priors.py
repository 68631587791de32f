"""The residual prior as a TOML file. Format 1 holds fitted distributions, and format 2 the fields' values.

Format 3 is that of 3D spectra. Angular priors are still written in format 2, which earlier releases read.
"""

import warnings
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.errors import InputError, ModelWarning, located
from faintline.core.files import FilePath
from faintline.io.stored import read_toml, write_toml
from faintline.physics.lines import line_named
from faintline.records.empirical import BY_FIELD, OF_AUTO_SPECTRA, OF_EVERY_SPECTRUM, THEORY, EmpiricalPrior
from faintline.records.recipes import StoredRecipe
from faintline.records.residuals import ResidualPrior, Skewed, Spectrum, SpectrumPrior

FORMAT = 3
_SHAPES = [entry.name for entry in fields(SpectrumPrior)[3:]]
_FITTED = ("interlopers", "continuum", "transfer", "field")
_NOTE = "A faintline residual prior, fitted to SYNTHETIC DATA. Powers are in {}, and k in 1/{}.\n"
_NOTES = {
    1: "A quantity, or its logarithm, is location + scale sinh((asinh(u) + skew) / tail) "
    "for a unit Gaussian u.",
    2: f"stacks (Jy/sr), {', '.join(BY_FIELD)} have a value for each mock field.",
}
_NOTES[3] = _NOTES[2]


def write_prior(path: FilePath, prior: EmpiricalPrior | ResidualPrior) -> None:
    """Write `prior` as TOML at `path`, with its numbers to five digits."""
    spectra = [{"fields": spectrum.fields, "nu_GHz": spectrum.nu_GHz} for spectrum in prior.spectra]
    own: dict[str, Any]
    if isinstance(prior, EmpiricalPrior):
        version, own = 3 if prior.recipe.in_3d else 2, {"error_scale": prior.error_scale}
        if prior.stacks is not None:
            own["stacks"] = prior.stacks.tolist()
        for name in (*OF_EVERY_SPECTRUM, *OF_AUTO_SPECTRA, *({THEORY} & prior.tables.keys())):
            for entry, row in zip(spectra, prior.tables[name].tolist(), strict=False):
                entry[name] = _rounded(row)
    else:
        version, own = 1, {"correlations": dict(prior.correlations)}
        for entry, spectrum in zip(spectra, prior.spectra, strict=True):
            entry |= {name: _rounded(getattr(spectrum, name).tolist()) for name in _SHAPES}
            entry |= {name: _rounded(asdict(law)) for name, law in spectrum.distributions.items()}
    contents = {
        "format": version,
        **({"faintline": prior.release} if prior.release else {}),
        "n_fields": prior.n_fields,
        "bin_weights": _rounded(prior.bin_weights.tolist()),
        "settings": prior.settings,
        **_rounded(own),
        "spectra": spectra,
    }
    units = ("(Jy/sr)^2 Mpc^3", "Mpc") if version == 3 else ("Jy^2/sr", "arcmin")
    write_toml(Path(path), contents, _NOTE.format(*units) + _NOTES[version])


def read_prior(path: FilePath) -> EmpiricalPrior | ResidualPrior:
    """The prior at `path`, from `faintline calibrate` or `write_prior`."""
    table = read_toml(Path(path))
    with located(path):
        if not isinstance(table.get("format"), int) or "spectra" not in table:
            raise InputError("this is not a residual prior; `faintline calibrate` writes them")
        if table["format"] > FORMAT:
            raise InputError(f"the prior has format {table['format']}; upgrade faintline to read it")
        try:
            weights = np.array(table["bin_weights"], dtype=float)
            recipe = StoredRecipe.from_table(table["settings"], masked=table["format"] == 1)
            line_named(recipe.line)
            if len(recipe.k_edges) != weights.size + 1 or not table["n_fields"] >= 3:
                raise ValueError("its bins or its number of fields make no sense")
            if not np.isfinite(weights).all():
                raise ValueError("its bin_weights must be finite")
            if weights.min() < 0 or not weights.any():
                raise ValueError("its bin_weights must not be negative, nor all 0")
            if recipe.in_3d != (table["format"] == 3):
                raise ValueError("a prior has format 3 if it is of 3D spectra, and only then")
            prior = _fitted(table, weights) if table["format"] == 1 else _empirical(table, weights)
            _check_channels(recipe, [spectrum.fields[0] for spectrum in prior.spectra if spectrum.is_auto])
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
    return prior


def _empirical(table: dict[str, Any], weights: Any) -> EmpiricalPrior:
    entries, count = table["spectra"], table["n_fields"]
    spectra = [Spectrum(*_names(entry)) for entry in entries]
    autos = sum(spectrum.is_auto for spectrum in spectra)
    if not (autos and all(spectrum.is_auto for spectrum in spectra[:autos])):
        raise ValueError("its auto-spectra must come first")
    tables = {}
    for name in (*OF_EVERY_SPECTRUM, *OF_AUTO_SPECTRA):
        shape = (count,) if name in BY_FIELD else weights.shape
        holders = entries[:autos] if name in OF_AUTO_SPECTRA else entries
        positive = name in OF_AUTO_SPECTRA and name != "ripple"
        tables[name] = np.array([_numbers(entry, name, shape, positive) for entry in holders])
    if THEORY in entries[0]:
        tables[THEORY] = np.array([_numbers(entry, THEORY, (), positive=True) for entry in entries[:autos]])
    stacks = _numbers(table, "stacks", (count,), positive=True) if "stacks" in table else None
    scale = float(_numbers(table, "error_scale", (), positive=True))
    return EmpiricalPrior(table["settings"], weights, spectra, tables, stacks, scale, table.get("faintline"))


def _numbers(table: dict[str, Any], name: str, shape: tuple[int, ...], positive: bool) -> Any:
    values = np.array(table[name], dtype=float)
    if values.shape != shape or not np.isfinite(values).all() or (positive and values.min() <= 0):
        kind = "positive" if positive else "finite"
        raise ValueError(f"{name} must be {f'{shape[0]} {kind} numbers' if shape else f'a {kind} number'}")
    return values


def _fitted(table: dict[str, Any], weights: Any) -> ResidualPrior:
    spectra = [_spectrum(entry, weights.size) for entry in table["spectra"]]
    correlations = {name: float(value) for name, value in table["correlations"].items()}
    if not all(abs(value) <= 1 for value in correlations.values()):
        raise ValueError("its correlations must lie between -1 and 1")
    return ResidualPrior(
        table["n_fields"], table["settings"], weights, spectra, correlations, table.get("faintline")
    )


def _names(entry: dict[str, Any]) -> tuple[tuple[str, str], tuple[float, float]]:
    (first, second), (high, low) = entry["fields"], entry["nu_GHz"]
    return (first, second), (float(high), float(low))


def _check_channels(recipe: StoredRecipe, names: list[str]) -> None:
    if not (recipe.channel_GHz > 0 and set(names) <= recipe.channels.keys()):
        raise ValueError("its settings do not describe its channels")
    for name in names:
        own = recipe.channels[name]
        low, high = own.noise_Jy_sr
        if not (low <= high and own.beam_fwhm_arcsec >= 0 and own.channels_from_edge >= 0):
            raise ValueError(f"the settings of {name} make no sense")


def _spectrum(entry: dict[str, Any], bins: int) -> SpectrumPrior:
    (first, second), nu_GHz = _names(entry)
    laws = {name: Skewed(**entry[name]) for name in _FITTED[: 4 if first == second else 2]}
    shapes = np.array([entry[name] for name in _SHAPES], dtype=float)
    if shapes.shape[1] != bins or not all(law.scale > 0 and law.tail > 0 for law in laws.values()):
        raise ValueError(f"{first} x {second} needs {bins} bins, and a positive scale and tail")
    if not all(isinstance(law.logarithmic, bool) for law in laws.values()):
        raise ValueError(f"in {first} x {second}, logarithmic must be true or false")
    if not (np.isfinite(shapes).all() and np.isfinite([astuple(law) for law in laws.values()]).all()):
        raise ValueError(f"{first} x {second} has a number that is not finite")
    return SpectrumPrior((first, second), nu_GHz, laws, *shapes)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_rounded(entry) for entry in value]
    return float(f"{value:.5g}") if isinstance(value, float) else value
