"""Tabulate the named line models that a run's figure of curves shows, so that drawing needs no model.

Each has its own defaults, in the default cosmology. Run this again whenever their physics changes.
"""

import json
from pathlib import Path

import numpy as np

from faintline import LineModel, Sky
from faintline.analysis.bands import per_microkelvin
from faintline.plots import published
from faintline.theory.emission import Emission
from faintline.theory.line_moments import transition_named

MODELS = {
    "CII": ("delooze14", "lagache18", "silva15_m1", "padmanabhan19", "yang22"),
    "CO10": ("li16", "keating20", "chung22", "padmanabhan18", "yang22"),
}
REDSHIFTS = np.r_[0.05, 0.2:7.9:0.2].round(2)


def curves_of(line, relation, **settings):
    sky = Sky(**settings, lines={line: LineModel(relation)})
    transition = transition_named(Emission(sky), line)
    low, high = transition.profile.line.z_range
    z = REDSHIFTS[(low <= REDSHIFTS) & (high >= REDSHIFTS)]
    intensity = sky.intensity(line, z)
    if line == "CII":
        return z, {"I_CII": intensity, "bI_CII": intensity * sky.line_bias(line, z)}
    per_uK = per_microkelvin(transition.nu_GHz, z)
    return z, {
        "T_CO10": intensity / per_uK,
        "P_shot_CO10": sky.shot_power(line, z) / per_uK**2,
        "rho_H2": intensity * transition.gas_per_intensity(z),
    }


def table():
    found = {}
    for line, relations in MODELS.items():
        for relation in relations:
            z, curves = curves_of(line, relation)
            for name, values in curves.items():
                found.setdefault(name, {})[relation] = [z.tolist(), [float(f"{x:.4g}") for x in values]]
    return found


if __name__ == "__main__":
    text = json.dumps(table(), separators=(",", ":")).replace("]],", "]],\n")
    Path(published.__file__).with_name(published.MODEL_TABLE).write_text(text + "\n", encoding="utf-8")
