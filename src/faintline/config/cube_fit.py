"""The config that fits a cube's new 3D spectra, so that `faintline run` needs nothing more."""

from dataclasses import asdict
from typing import Any

from faintline.physics.cosmology import Cosmology
from faintline.physics.line_relations import RELATIONS
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline import Recipe, Spectra3D
from faintline.pipeline.spectra_3d import BoxResult
from faintline.theory.parameters import share_parameter

# None of these needs a download. `CO` is the rungs up to J = 8.
_MODELS = {
    "CII": {"relation": "delooze14"},
    "OIII88": {"relation": "harikane20"},
    "CO": {"relation": "keating20", "star_formation": "fonseca17"},
}
_RUNGS = tuple(RELATIONS["keating20"])
_INTERLOPING_Z = (0.01, 10.0)
_NORM, _INTERLOPER_NORM, _SCATTER = (-2, 2), (-3, 2), (0, 1)
_FACTOR = (0, 100, 1)  # min, max and start
_OCCUPATION = {"log10_M_min": (10, 14, 12), "log10_M1": (11, 16, 13)}
_RATIO = (0, 0.02)  # to L_IR, for a line with no relation


def fit_config(spectra: Spectra3D, recipe: Recipe, table: str, source: str) -> tuple[dict[str, Any], str]:
    """A fit of `spectra`, which the config named `source` wrote to `table`, and a note to head it."""
    assert recipe.power_3d
    data, boxes = spectra.multipoles, spectra.boxes
    own = list(dict.fromkeys(_model_of(line) for line in boxes[0].lines.values()))
    likelihood: dict[str, Any] = {"kind": "power_3d", "data": table}
    likelihoods = {"measured": likelihood}
    notes = [
        f"A fit to the 3D spectra that {source} measured." + (" SYNTHETIC DATA." if data.synthetic else "")
    ]
    tracers = [box.galaxies for box in boxes if box.galaxies]
    if tracers:
        errors = {each["field"]: each["sigma_z"] for each in tracers}
        likelihoods = {
            name: likelihood | {"rows": {"field2": name}, "sigma_z": {name: errors[name]}} for name in errors
        }
        notes.append("Only the spectra with galaxies are fitted, since no interloper adds to them.")
        notes.append("The galaxies' own spectrum sets their halo occupation, and so their clustering.")
    else:
        notes.append("Interlopers are free, so the line gets only the power that they cannot explain.")
    notes.append(
        "The data measure the intensity times the bias, so the intensity rests on the relation's bias."
    )

    fields: dict[str, Any] = {}
    priors: dict[str, tuple[float, ...]] = {}
    for box in boxes:
        for name, line in box.lines.items():
            fields[name] = {"kind": "line_cube", "line": line, "z": box.z}
            if not tracers:
                fields[name]["interlopers"] = _interlopers(box, name)
        if galaxies := box.galaxies:
            low, high = galaxies["z_range"]
            occupation = {key: f"{key}_{galaxies['field']}" for key in _OCCUPATION}
            fields[galaxies["field"]] = {
                "kind": "galaxies",
                "nz": {"form": "tophat", "z_min": low, "z_max": high},
                "density_per_deg2": galaxies["density_per_deg2"],
                "counted": True,
                "hod": occupation,  # a linear bias would lack the one-halo term, which is as large as the rest
            }
            priors |= {name: _OCCUPATION[key] for key, name in occupation.items()}
            priors |= {share_parameter(name, galaxies["field"]): (0, 1) for name in own}
    lines: dict[str, Any] = {}
    for name in dict.fromkeys(
        [*own, *(each for field in fields.values() for each in field.get("interlopers", ()))]
    ):
        if name not in _MODELS:
            priors[f"r_{name}"] = _RATIO
            continue
        if tracers:  # a prior that is flat in its logarithm would pull a weak line down, and its upper limit
            lines[name] = _MODELS[name] | {"norm": f"norm_{name}"}
            priors[f"norm_{name}"] = _FACTOR
            continue
        # The scatter frees the shot noise, which would otherwise fix the intensity.
        settings = {"log10_norm": f"a_{name}", "scatter": f"scatter_{name}", "scatter_keeps": "mean"}
        lines[name] = _MODELS[name] | settings
        priors[f"a_{name}"] = _NORM if name in own else _INTERLOPER_NORM
        priors[f"scatter_{name}"] = _SCATTER
    config = {"lines": lines, "fields": fields, "likelihoods": likelihoods}
    config["parameters"] = {
        name: dict(zip(("min", "max", "start"), numbers, strict=False)) for name, numbers in priors.items()
    }
    if recipe.power_3d.fiducial != Cosmology():
        config = {"cosmology": asdict(recipe.power_3d.fiducial)} | config
    return config, "\n".join(notes)


def _model_of(line: str) -> str:
    return "CO" if line in _RUNGS else line


def _interlopers(box: BoxResult, field: str) -> list[str]:
    """The lines with a model that can be seen in the channels of a box's `field`."""
    line = box.lines[field]
    observed = LINES_GHZ[line] / (1 + box.z)
    seen = (
        name
        for name in ("CII", "OIII88", *_RUNGS)
        if name != line and _INTERLOPING_Z[0] < LINES_GHZ[name] / observed - 1 < _INTERLOPING_Z[1]
    )
    return list(dict.fromkeys(map(_model_of, seen)))
