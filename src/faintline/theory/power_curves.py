"""3D spectra without data. `Sky` documents them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest
from faintline.records.modes import Modes
from faintline.theory.curves import Given, as_pair, bright_samples
from faintline.theory.emission import Emission
from faintline.theory.fields import LineCube
from faintline.theory.observables.power_3d import Power3D
from faintline.theory.samples import as_numbers
from faintline.theory.settings import SkySettings


def multipoles(
    sky: SkySettings, names: str | Sequence[str], k: ArrayLike, multipole: int, values: Given, **options: Any
) -> Array:
    k = as_numbers(k, "k")
    if np.ndim(multipole):
        raise InputError("multipole is one of 0, 2 and 4")
    found = through(sky, names, Modes.multipoles(k, k, multipole), values, **options)
    return found.reshape((*found.shape[:-1], *k.shape))[()]


def at_modes(
    sky: SkySettings,
    names: str | Sequence[str],
    k_perp: ArrayLike,
    k_par: ArrayLike,
    values: Given,
    **options: Any,
) -> Array:
    try:
        shape = np.broadcast_shapes(np.shape(k_perp), np.shape(k_par))
    except ValueError:
        raise InputError("k_perp and k_par must broadcast against each other") from None
    across = as_numbers(np.ravel(k_perp), "k_perp").reshape(np.shape(k_perp))
    along = as_numbers(np.ravel(k_par), "k_par").reshape(np.shape(k_par))
    found = through(sky, names, Modes.at(across, along), values, **options)
    return found.reshape((*found.shape[:-1], *shape))[()]


def through(
    sky: SkySettings,
    names: str | Sequence[str],
    modes: Modes,
    values: Given,
    z: float | None = None,
    **options: Any,
) -> Array:
    """The spectrum of one line or field, or of a pair, in each row of `modes`. `options` are `Power3D`'s."""
    pair = as_pair(names)
    if z is not None and as_numbers(z, "z").ndim:
        raise InputError("z is one redshift")
    fields = dict(sky.fields)
    for name in pair:
        if not isinstance(name, str) or name not in (*fields, *sky.transitions):
            raise InputError(
                f"unknown line or field '{name}'; {suggest(str(name), [*fields, *sky.transitions])}"
            )
        if name not in fields:
            if z is None:
                raise InputError(f"give the redshift of the {name} line, z")
            fields[name] = LineCube(name, z)
    cubes = [entry for name in pair if isinstance(entry := fields[name], LineCube)]
    if other := [cube.z for cube in cubes if z not in (None, cube.z)]:
        raise InputError(f"the cube is at z = {other[0]:g}, not {z:g}")
    sky = replace(sky, fields=fields)
    lines = [line for cube in cubes for line in (cube.line, *cube.interlopers)]
    samples = bright_samples(sky, lines, values, sky.named_parameters(pair))
    emission = Emission(sky, samples.varying, samples.fixed)
    return samples.predict(Power3D(emission, [pair] * modes.size, modes, z=z, **options))
