"""What the model's dust implies of galaxies at each redshift: their luminosity and temperature."""

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.theory.curves import Given, read_by
from faintline.theory.dust import temperature
from faintline.theory.emission import Emission
from faintline.theory.observables.means import LuminosityDensity
from faintline.theory.samples import Samples
from faintline.theory.settings import SkySettings


def infrared_density(sky: SkySettings, z: Array, values: Given) -> Array:
    """The dust's luminosity from 8 to 1000 micron, in Lsun/Mpc^3."""
    samples = Samples.of(sky, values, read_by(sky, ["sed", "luminosity"]))
    return samples.predict(LuminosityDensity(Emission(sky, samples.varying, samples.fixed), z))


def dust_temperature(sky: SkySettings, z: Array, values: Given) -> Array:
    """That of the modified blackbody, in K."""
    if sky.sed:
        raise InputError("the dust's spectrum is a function of your own, so it has no temperature here")
    if sky.dust == "maniyar21":
        raise InputError(
            'the dust "maniyar21" has no temperature, but a radiation field: U_0 and U_evolution'
        )
    samples = Samples.of(sky, values, {})
    given = {
        name: np.asarray(value)[..., None] for name, value in {**samples.fixed, **samples.varying}.items()
    }
    return np.broadcast_to(temperature(np.log1p(z), given), (*samples.shape, z.size))
