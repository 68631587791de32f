"""The theory's power of the mock fields' line, against which a fit with a line model reads their scatter.

The fields' own mean would not do. A few lensed starbursts decide it, so that it is noisy and mostly low. And
against the theory, whatever the fields have that it lacks, such as lensing, is carried into the fit.
"""

from dataclasses import replace

import numpy as np

from faintline.calibration.box_fields import whole_field
from faintline.calibration.ensemble import Ensemble
from faintline.core.arrays import Array
from faintline.core.quadrature import gauss_legendre
from faintline.physics.bands import Band
from faintline.records.empirical import THEORY, EmpiricalPrior
from faintline.records.windows import Windows
from faintline.spectra import ELL_PER_K
from faintline.theory import Sky
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import resolve
from faintline.theory.observables.channels import box_spectra, channel_band, channel_spectra
from faintline.theory.samples import Samples

_TOLERANCE = 0.01


def predicted_powers(fields: Ensemble) -> Array | None:
    """Each auto-spectrum's mean over the modes, at the mean of the fields' drawn parameters.

    It is None if no line model describes their line.
    """
    plan, recipe = fields.plan, fields.plan.recipe
    model = plan.model.changed(dict(zip(plan.draws, fields["draws"].mean(axis=0).tolist(), strict=True)))
    if not (lines := model.in_theory(recipe.line)):
        return None
    sky = Sky(cosmology=model.cosmology, lines=lines)
    space, rsd = Samples.of(sky, {}, {}).space, model.clustering.velocities
    if recipe.power_3d and plan.in_3d:
        seen = whole_field(plan).windows, recipe.power_3d.fiducial
        spectra = box_spectra(Emission(sky), recipe.line, *seen, space, rsd=rsd)
    else:
        spectra = channel_spectra(Emission(sky), recipe.line, *_channels(fields), space, rsd=rsd)
    parts = resolve(spectra, space, _TOLERANCE).by_component({})
    return np.sum(
        [part[:, 0] for name, part in parts.items() if model.clustering.enabled or "shot" in name], axis=0
    )


def _channels(fields: Ensemble) -> tuple[list[Band], Windows]:
    """Each channel's band, and the window of its mean over the modes."""
    plan, recipe = fields.plan, fields.plan.recipe
    k, step = (each.reshape(fields.weights.size, -1) for each in gauss_legendre(recipe.grid.k_edges, 4))
    modes = fields.weights[:, None] * k * step / np.sum(k * step, axis=1, keepdims=True)
    windows = Windows(ELL_PER_K * k.ravel(), np.tile(modes.ravel(), (len(plan.channels), 1)))
    nu, widths = recipe.geometry.frequencies, recipe.geometry.channel_widths
    bands = [channel_band(nu[channel], widths[channel], recipe.effects.response) for channel in plan.channels]
    return bands, windows


def with_theory(prior: EmpiricalPrior, powers: Array | None) -> EmpiricalPrior:
    """The prior with any `predicted_powers`."""
    return prior if powers is None else replace(prior, tables={**prior.tables, THEORY: powers})
