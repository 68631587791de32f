"""The model without data: the observables of fits, on rows that a user chooses. `Sky` documents them."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from faintline.core.arrays import Array, Names
from faintline.core.errors import InputError, ModelWarning
from faintline.core.memory import require_memory
from faintline.physics.cosmology import Z_MAX
from faintline.physics.lines import CO_RUNGS
from faintline.records.windows import MAX_MULTIPOLE, Windows
from faintline.theory.emission import Emission
from faintline.theory.fields import Intensity, Template
from faintline.theory.observables.beyond_limber import LN_ELL_STEP
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.means import LineIntensities, RedshiftIntegrals
from faintline.theory.samples import Samples, as_numbers
from faintline.theory.settings import SkySettings

MAX_REDSHIFTS = 2000
_DIRECT_MULTIPOLES = 256  # more than these are interpolated
_BYTES_PER_ROW = 40_000  # several copies of a row's weights, at every step in ln(ell)

Given = Mapping[str, ArrayLike]


def spectra(
    sky: SkySettings,
    pairs: Iterable[Sequence[str]],
    ell: ArrayLike | Windows,
    sight: LineOfSight,
    values: Given,
) -> Array:
    names = _as_pairs(pairs)
    samples = _for_fields(sky, names.ravel().tolist(), values)
    if isinstance(ell, Windows):
        return _bandpowers(samples, names, ell, sight)
    ell = _within(ell, "ell", MAX_MULTIPOLE)
    if ell.size <= _DIRECT_MULTIPOLES:
        found = _bandpowers(samples, names, Windows.at(ell), sight)
        return found.reshape(*found.shape[:-1], *ell.shape)
    require_memory(8.0 * max(samples.shape, default=1) * len(names) * ell.size, "this curve", "ask for less")
    nodes = _thinned(np.unique(ell))
    found = _bandpowers(samples, names, Windows.at(nodes), sight)
    if nodes.size == 1:
        return found.repeat(ell.size, axis=-1)
    return CubicSpline(np.log(nodes + 0.5), found, axis=-1)(np.log(ell + 0.5))


def _as_pairs(pairs: Iterable[Sequence[str]]) -> Names:
    names = np.array(list(pairs) if isinstance(pairs, Iterable) else [], dtype=object)
    if names.shape[1:] != (2,) or not names.size or not all(isinstance(name, str) for name in names.flat):
        raise InputError('pairs is a list of pairs of fields\' names, such as [("p545", "qso")]')
    return names.astype(str)


def _thinned(ell: Array) -> Array:
    """Enough of these ascending multipoles for a cubic: one in each step, and those beside a gap."""
    steps = np.log(ell + 0.5) / LN_ELL_STEP
    begins_step = np.diff(np.floor(steps), prepend=-np.inf) > 0
    return ell[begins_step | (np.diff(steps, append=np.inf) > 1)]


def _bandpowers(samples: Samples, names: Names, windows: Windows, sight: LineOfSight) -> Array:
    """Every pair through every window."""
    count = windows.weights.shape[0]
    require_memory(_BYTES_PER_ROW * count * len(names), "this curve", "ask for fewer pairs at a time")
    pairs = names.repeat(count, axis=0)
    windows = windows[np.tile(np.arange(count), len(names))]
    emission = Emission(samples.sky, samples.varying, samples.fixed)
    limber = AngularSpectra(emission, pairs.tolist(), windows)
    found = samples.predict(sight.spectra(limber, emission, pairs, windows, samples.space))
    for caveat in emission.caveats:
        warnings.warn(caveat, ModelWarning, stacklevel=4)
    return found.reshape(*samples.shape, len(names), count)


def mean_level(sky: SkySettings, fields: str | Iterable[str], values: Given) -> Array:
    names, shape = _as_fields(fields)
    samples = _for_fields(sky, names, values)
    integrals = RedshiftIntegrals(Emission(sky, samples.varying, samples.fixed), names, biased=False)
    return samples.predict(integrals).reshape((*samples.shape, *shape))[()]


def tomography(sky: SkySettings, fields: str | Iterable[str], z_edges: ArrayLike, values: Given) -> Array:
    names, shape = _as_fields(fields)
    edges = _redshifts(z_edges, "z_edges")
    if edges.size < 2 or not (np.diff(edges) > 1e-6).all():
        raise InputError("z_edges must be two or more redshifts that ascend, in steps of over 1e-6")
    samples = _for_fields(sky, names, values)
    bins = np.tile(np.column_stack([edges[:-1], edges[1:]]), (len(names), 1))
    emission = Emission(sky, samples.varying, samples.fixed)
    integrals = RedshiftIntegrals(emission, np.repeat(names, edges.size - 1).tolist(), bins, biased=True)
    return samples.predict(integrals).reshape(*samples.shape, *shape, -1) / np.diff(edges)


def _as_fields(fields: str | Iterable[str]) -> tuple[list[str], tuple[int, ...]]:
    """The names, and the shape of their axis, which a single name does not have."""
    if isinstance(fields, str):
        return [fields], ()
    names = list(fields) if isinstance(fields, Iterable) else []
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError("fields is the name of a field, or a list of names")
    return names, (len(names),)


def _for_fields(sky: SkySettings, names: Sequence[str], values: Given) -> Samples:
    """The samples, which must hold what these fields read."""
    needed = sky.named_parameters(names)
    if any(isinstance(sky[name], Intensity | Template) for name in names):
        needed |= _read_by(sky, sky.functions)
    return Samples.of(sky, values, needed)


def _read_by(sky: SkySettings, places: Iterable[str]) -> dict[str, str]:
    """The parameters of any of the user's functions at these `places`."""
    return {
        name: place for place in places if place in sky.functions for name in sky.functions[place].parameters
    }


def intensity(sky: SkySettings, line: str, z: ArrayLike, values: Given) -> Array:
    carrier, share = _carrier(sky, line, values)
    if f"lines.{carrier}" not in sky.functions and not any(name in values for name in _amplitudes(carrier)):
        raise InputError(f"the {line} line has no brightness; give {' or '.join(_amplitudes(line))}")
    plain, _ = _line_curves(_for_line(sky, carrier, values), carrier, z)
    return plain * share


def line_bias(sky: SkySettings, line: str, z: ArrayLike, values: Given) -> Array:
    carrier, _ = _carrier(sky, line, values)
    samples = _for_line(sky, carrier, values)
    # The amplitude cancels, so any will do, and the user's may be zero or absent.
    varying = {name: array for name, array in samples.varying.items() if name != f"r_{carrier}"}
    samples = replace(samples, fixed={**samples.fixed, f"r_{carrier}": 1.0}, varying=varying)
    plain, biased = _line_curves(samples, carrier, z)
    if not np.all(plain):
        raise InputError(f"the {line} line is dark at some of these redshifts or values, so it has no bias")
    return biased / plain


def _amplitudes(line: str) -> tuple[str, ...]:
    return ("r_CII", "A_CII") if line == "CII" else (f"r_{line}",)


def _carrier(sky: SkySettings, line: str, values: Given) -> tuple[str, float]:
    """What emits a line, with the line's share of it. That is the ladder, for a rung with no amplitude."""
    if not isinstance(line, str):
        raise InputError('line is the name of one line, such as "CII"')
    sky.transitions_of(line)
    if line not in CO_RUNGS or line in sky.lines or f"r_{line}" in values or "r_CO" not in values:
        return line, 1.0
    ladder = dict(zip(CO_RUNGS, sky.transitions["CO"], strict=False))
    if line not in ladder:
        raise InputError(f"co_ladder has {len(ladder)} rungs and stops short of {line}; give r_{line}")
    nu, ratio = ladder[line]
    return "CO", ratio * sky.transitions["CO"][0][0] / nu


def _for_line(sky: SkySettings, line: str, values: Given) -> Samples:
    own = f"lines.{line}"
    return Samples.of(sky, values, _read_by(sky, [own] if own in sky.functions else ["sed", "luminosity"]))


def _line_curves(samples: Samples, line: str, z: ArrayLike) -> tuple[Array, Array]:
    """I and bI."""
    z = _redshifts(z, "z")
    emission = Emission(samples.sky, samples.varying, samples.fixed)
    lines = [each for each in emission.lines if each.name == line]
    if lines:
        found = samples.predict(LineIntensities(emission, z.ravel(), lines))
    else:  # its amplitude is zero
        found = np.zeros((*samples.shape, 2 * z.size))
    plain, biased = (half.reshape((*samples.shape, *z.shape)) for half in np.split(found, 2, axis=-1))
    return plain, biased


def _redshifts(z: ArrayLike, name: str) -> Array:
    z = _within(z, name, Z_MAX)
    if z.size > MAX_REDSHIFTS:
        raise InputError(f"{name} has {z.size:,} redshifts, and the limit is {MAX_REDSHIFTS:,}")
    return z


def _within(given: ArrayLike, name: str, highest: float) -> Array:
    numbers = as_numbers(given, name)
    if not 0 <= numbers.min() <= numbers.max() <= highest:
        raise InputError(
            f"{name} must lie between 0 and {highest:,.0f}, not {numbers.min():g} to {numbers.max():g}"
        )
    return numbers
