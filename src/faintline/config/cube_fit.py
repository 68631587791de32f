"""The config that fits a cube's new 3D spectra, so that `faintline run` needs nothing more."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, TypeAlias

from faintline.physics.cosmology import Z_LOCAL, Cosmology
from faintline.physics.line_relations import RELATIONS
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline import Recipe, Spectra3D
from faintline.pipeline.spectra_3d import BoxResult
from faintline.theory.parameters import share_parameter

# None of these needs a download. `CO` is the rungs up to J = 8.
_RUNGS = tuple(RELATIONS["keating20"])
_MODELS = {
    "CII": {"relation": "delooze14"},
    "OIII88": {"relation": "harikane20"},
} | {name: {"relation": "keating20", "star_formation": "fonseca17"} for name in ("CO", *_RUNGS)}
_INTERLOPING_Z = (Z_LOCAL, 10.0)
_MAX_RATIO = 0.02  # to L_IR, for a line with no relation
# A prior that is flat in the logarithm would pull a weak line down, and its upper limit too.
_OWN_NORM = {"min": 0, "max": 100, "start": 1}

Keys: TypeAlias = dict[str, Any]


def fit_config(spectra: Spectra3D, recipe: Recipe, table: str, source: str) -> tuple[Keys, str]:
    """A fit of `spectra`, which the config named `source` wrote to `table`, and a note to head it."""
    assert recipe.power_3d
    notes = [f"A fit to the 3D spectra that {source} measured."]
    if spectra.multipoles.synthetic:
        notes[0] += " SYNTHETIC DATA."
    if spectra.boxes[0].galaxies:
        config = _with_galaxies(spectra.boxes, table)
        notes.append("Only the spectra with galaxies are fitted, since no interloper adds to them.")
        notes.append("The galaxies' own spectrum sets their halo occupation, and so their clustering.")
    else:
        config = _with_interlopers(spectra.boxes, table)
        notes.append("Interlopers are free, so the line gets only the power that they cannot explain.")
        if recipe.masking:
            notes.append("For a prior on those that the mask leaves, measure with transfer.injections = 0.")
    notes.append(
        "The data measure the intensity times the bias, so the intensity rests on the relation's bias."
    )
    if recipe.power_3d.fiducial != Cosmology():
        config = {"cosmology": asdict(recipe.power_3d.fiducial)} | config
    return config, "\n".join(notes)


def _with_galaxies(boxes: Sequence[BoxResult], table: str) -> Keys:
    """Each box's galaxies have their own occupation, share of each line, and likelihood."""
    lines: Keys = {}
    fields: Keys = {}
    likelihoods: Keys = {}
    priors: Keys = {}
    for box in boxes:
        assert box.galaxies
        name, (z_min, z_max) = box.galaxies["field"], box.galaxies["z_range"]
        suffix = name.removeprefix("galaxies").replace("_", ",")
        fields |= _cubes(box)
        fields[name] = {
            "kind": "galaxies",
            "nz": {"form": "tophat", "z_min": z_min, "z_max": z_max},
            "density_per_deg2": box.galaxies["density_per_deg2"],
            "counted": True,
            # A linear bias would lack the one-halo term, which is as large as the rest.
            "hod": {"log10_M_min": f"log10_M_min_{name}", "log10_M1": f"log10_M1_{name}"},
        }
        likelihoods[name] = {
            "kind": "power_3d",
            "data": table,
            "rows": {"field2": name},
            "sigma_z": {name: box.galaxies["sigma_z"]},
        }
        priors[f"log10_M_min_{name}"] = _flat(10, 14, start=12, label=rf"\log_{{10}} M_{{\rm min{suffix}}}")
        priors[f"log10_M1_{name}"] = _flat(11, 16, start=13, label=rf"\log_{{10}} M_{{1{suffix}}}")
        priors |= {share_parameter(model, name): _flat(0, 1) for model in _own_models(boxes)}
    for model in _own_models(boxes):
        if model in _MODELS:
            lines[model] = _MODELS[model] | {"norm": f"norm_{model}"}
            priors[f"norm_{model}"] = _OWN_NORM
        else:
            priors[f"r_{model}"] = _flat(0, _MAX_RATIO)
    return {"lines": lines, "fields": fields, "likelihoods": likelihoods, "parameters": priors}


def _with_interlopers(boxes: Sequence[BoxResult], table: str) -> Keys:
    """The cubes' own lines and all that can interlope have a free luminosity and scatter."""
    fields = {
        name: cube | {"interlopers": _interlopers(box, name)}
        for box in boxes
        for name, cube in _cubes(box).items()
    }
    own = _own_models(boxes)
    interlopers = [model for cube in fields.values() for model in cube["interlopers"]]
    lines: Keys = {}
    priors: Keys = {}
    for model in dict.fromkeys(own + interlopers):
        if model in _MODELS:
            # The scatter frees the shot noise, which would otherwise fix the intensity.
            lines[model] = _MODELS[model] | {"scatter": f"scatter_{model}", "scatter_keeps": "mean"}
            if model in own:
                lines[model]["norm"], priors[f"norm_{model}"] = f"norm_{model}", _OWN_NORM
            else:
                lines[model]["log10_norm"], priors[f"a_{model}"] = f"a_{model}", _flat(-3, 2)
            priors[f"scatter_{model}"] = _flat(0, 1)
        else:
            priors[f"r_{model}"] = _flat(0, _MAX_RATIO)
    likelihoods = {"measured": {"kind": "power_3d", "data": table}}
    return {"lines": lines, "fields": fields, "likelihoods": likelihoods, "parameters": priors}


def _flat(low: float, high: float, **more: Any) -> Keys:
    return {"min": low, "max": high, **more}


def _cubes(box: BoxResult) -> dict[str, Keys]:
    return {name: {"kind": "line_cube", "line": line, "z": box.z} for name, line in box.lines.items()}


def _own_models(boxes: Sequence[BoxResult]) -> list[str]:
    """A measured rung of CO has its own, so that the ladder's other rungs do not set its brightness."""
    return list(boxes[0].lines.values())


def masked_fit_config(
    spectra: Spectra3D, recipe: Recipe, table: str, source: str
) -> tuple[dict[str, Any], str]:
    """As `fit_config`, for `spectra` whose transfer is left to a residual prior."""
    likelihood = {"kind": "masked_cii", "data": table, "prior": "../calibration/prior.toml"}
    notes = [
        f"A fit to the 3D spectra that {source} measured."
        + " SYNTHETIC DATA." * spectra.multipoles.synthetic,
        "It needs a prior on what the cleaning and the mask leave and take. Beside that config, write",
        f'calibration.toml with measurement = "{source}" and fields = 200,',
        "and run `faintline calibrate calibration.toml`. If its results go elsewhere, change `prior` below.",
        f"The fit gives the line's power. With a [lines.{recipe.line}] table it gives the intensity.",
    ]
    return {"likelihoods": {"measured": likelihood}}, "\n".join(notes)


def _interlopers(box: BoxResult, field: str) -> list[str]:
    """The lines with a model that can be seen in the channels of a box's `field`."""
    line = box.lines[field]
    observed = LINES_GHZ[line] / (1 + box.z)
    seen = (
        name
        for name in ("CII", "OIII88", *_RUNGS)
        if name != line and _INTERLOPING_Z[0] < LINES_GHZ[name] / observed - 1 < _INTERLOPING_Z[1]
    )
    in_ladder = set(_RUNGS) - set(box.lines.values())
    return list(dict.fromkeys("CO" if name in in_ladder else name for name in seen))
