"""A line's luminosity function, without data. `Sky` documents it."""

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.cosmology import Z_MAX
from faintline.physics.luminosity_units import LOG10_L_RANGE, MAX_BINS
from faintline.theory.curves import Given, bright_samples
from faintline.theory.emission import Emission
from faintline.theory.observables.luminosity_function import BinnedLuminosities
from faintline.theory.samples import as_numbers
from faintline.theory.settings import SkySettings

MAX_REDSHIFTS = 100


def luminosity_function(
    sky: SkySettings, line: str, log10_L_edges: ArrayLike, z: ArrayLike, unit: str, values: Given
) -> Array:
    edges, z = as_numbers(log10_L_edges, "log10_L_edges"), as_numbers(z, "z")
    faintest, brightest = LOG10_L_RANGE
    if not (2 <= edges.size <= MAX_BINS + 1 and (np.diff(edges) > 1e-6).all()):
        raise InputError(
            f"log10_L_edges must be 2 to {MAX_BINS + 1} numbers that ascend, in steps of over 1e-6"
        )
    if not faintest <= edges[0] < edges[-1] <= brightest:
        raise InputError(f"log10_L_edges are logarithms, and must lie between {faintest:g} and {brightest:g}")
    if not (z.size <= MAX_REDSHIFTS and 0 <= z.min() <= z.max() <= Z_MAX):
        raise InputError(f"z must be up to {MAX_REDSHIFTS} redshifts, between 0 and {Z_MAX:g}")
    samples = bright_samples(sky, [line], values)
    z_bins = z.repeat(2 * (edges.size - 1)).reshape(-1, 2)
    bins = np.tile(np.column_stack([edges[:-1], edges[1:]]), (z.size, 1))
    observable = BinnedLuminosities(Emission(sky, samples.varying, samples.fixed), line, z_bins, bins, unit)
    return samples.predict(observable).reshape(*samples.shape, *z.shape, -1)
