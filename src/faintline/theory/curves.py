"""The model without data: the observables of fits, on rows that a user chooses. `Sky` documents them."""

import warnings
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from faintline.core.arrays import Array, Names
from faintline.core.errors import InputError, ModelWarning
from faintline.core.memory import require_memory
from faintline.core.settings import names_in
from faintline.physics.cosmology import Z_MAX
from faintline.physics.lines import CO_RUNGS
from faintline.records.windows import MAX_MULTIPOLE, Windows
from faintline.theory.emission import Emission
from faintline.theory.fields import Galaxies, Intensity, Template
from faintline.theory.line_moments import LineMoments, Moment, transition_named, transitions_named
from faintline.theory.observables.beyond_limber import LN_ELL_STEP
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.means import RedshiftIntegrals
from faintline.theory.redshift_errors import spans_of
from faintline.theory.samples import Samples, as_numbers
from faintline.theory.settings import SkySettings

MAX_REDSHIFTS = 2000
TRANSITION = "transition"  # among the values of spectra
_DIRECT_MULTIPOLES = 256  # more than these are interpolated
_BYTES_PER_ROW = 40_000  # several copies of a row's weights, at every step in ln(ell)

Given = Mapping[str, ArrayLike]
_Switches = tuple[bool, bool]  # whether spectra hold the shot noise of lines, and that of dust


def spectra(
    sky: SkySettings,
    pairs: Iterable[Sequence[str]],
    ell: ArrayLike | Windows,
    sight: LineOfSight,
    values: Given,
    shot_noise: _Switches = (True, True),
) -> Array:
    names = _as_pairs(pairs)
    samples = _for_fields(sky, names.ravel().tolist(), values, {TRANSITION} & values.keys())
    if isinstance(ell, Windows):
        return _bandpowers(samples, names, ell, sight, shot_noise)
    ell = _within(ell, "ell", MAX_MULTIPOLE)
    if ell.size <= _DIRECT_MULTIPOLES:
        found = _bandpowers(samples, names, Windows.at(ell), sight, shot_noise)
        return found.reshape(*found.shape[:-1], *ell.shape)
    require_memory(8.0 * max(samples.shape, default=1) * len(names) * ell.size, "this curve", "ask for less")
    nodes = _thinned(np.unique(ell))
    found = _bandpowers(samples, names, Windows.at(nodes), sight, shot_noise)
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


class _SpectrumRows:
    """Every pair through every window, with the geometry that no parameter's value changes."""

    def __init__(
        self, samples: Samples, names: Names, windows: Windows, sight: LineOfSight, shot_noise: _Switches
    ) -> None:
        count = windows.weights.shape[0]
        require_memory(_BYTES_PER_ROW * count * len(names), "this curve", "ask for fewer pairs at a time")
        self._shape = (len(names), count)
        self._sight = sight
        self._pairs = names.repeat(count, axis=0)
        self._windows = windows[np.tile(np.arange(count), len(names))]
        self._emission = Emission(samples.sky, samples.varying, samples.fixed)
        transition = TRANSITION if any(self._emission.spans.get(TRANSITION, ())) else 0.0
        self._limber = AngularSpectra(
            self._emission,
            self._pairs.tolist(),
            self._windows,
            line_shot_noise=shot_noise[0],
            dust_shot_noise=shot_noise[1],
            transition=transition,
        )

    def predict(self, samples: Samples) -> Array:
        emission = self._emission
        emission.caveats.clear()
        observable = self._sight.spectra(self._limber, emission, self._pairs, self._windows, samples.space)
        for caveat in emission.caveats:
            warnings.warn(caveat, ModelWarning, stacklevel=5)
        return samples.predict(observable).reshape(*samples.shape, *self._shape)


# The geometry of low multipoles takes most of a second, so a loop over values keeps it.
_recent: deque[tuple[object, _SpectrumRows]] = deque(maxlen=4)


def _bandpowers(
    samples: Samples, names: Names, windows: Windows, sight: LineOfSight, shot_noise: _Switches
) -> Array:
    sky, weights = samples.sky, windows.weights
    galaxies = [entry for entry in sky.fields.values() if isinstance(entry, Galaxies)]
    moving = [name for entry in galaxies for name in names_in(entry.z_shift, entry.z_width)]
    spans = spans_of({**samples.fixed, **samples.varying})
    purpose = (
        [spans.get(name) for name in moving],
        (id(sky), dict(sky.fields), sight, shot_noise),  # the rows keep the sky, and so its id, alive
        (set(samples.varying), {name: value != 0 for name, value in samples.fixed.items()}),
        [array.tolist() for array in (names, windows.ell)],
        [array.tobytes() for array in (weights.data, weights.indices, weights.indptr)],
    )
    rows = next((kept for key, kept in list(_recent) if key == purpose), None)
    if rows is None:
        rows = _SpectrumRows(samples, names, windows, sight, shot_noise)
        _recent.append((purpose, rows))
    return rows.predict(samples)


def mean_level(sky: SkySettings, fields: str | Iterable[str], values: Given) -> Array:
    names, shape = _as_fields(fields)
    samples = _for_fields(sky, names, values)
    integrals = RedshiftIntegrals(Emission(sky, samples.varying, samples.fixed), names, biased=False)
    return samples.predict(integrals).reshape((*samples.shape, *shape))[()]


def tomography(sky: SkySettings, fields: str | Iterable[str], z_edges: ArrayLike, values: Given) -> Array:
    names, shape = _as_fields(fields)
    edges = redshifts(z_edges, "z_edges")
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


def _for_fields(sky: SkySettings, names: Sequence[str], values: Given, more: Iterable[str] = ()) -> Samples:
    """The samples, which must hold what these fields read, and any `more`."""
    needed = sky.named_parameters(names) | dict.fromkeys(more, "this curve")
    if any(isinstance(sky[name], Intensity | Template) for name in names):
        needed |= read_by(sky, sky.functions)
    return Samples.of(sky, values, needed)


def read_by(sky: SkySettings, places: Iterable[str]) -> dict[str, str]:
    """The parameters of any of the user's functions at these `places`."""
    return {
        name: place for place in places if place in sky.functions for name in sky.functions[place].parameters
    }


def intensity(sky: SkySettings, line: str, z: ArrayLike, values: Given) -> Array:
    return _moments(bright_samples(sky, [line], values), [([line], False)], z)[0]


def biased_intensity(sky: SkySettings, line: str, z: ArrayLike, values: Given) -> Array:
    return _moments(bright_samples(sky, [line], values), [([line], True)], z)[0]


def shot_power(sky: SkySettings, lines: str | Sequence[str], z: ArrayLike, values: Given) -> Array:
    pair = as_pair(lines)
    return _moments(bright_samples(sky, pair, values), [(pair, False)], z)[0]


def line_bias(sky: SkySettings, line: str, z: ArrayLike, values: Given) -> Array:
    carrier = _carrier(sky, line, values)
    samples = _for_lines(sky, [carrier], values, {})
    if carrier not in sky.line_models:
        # The amplitude cancels, so any will do, and the user's may be zero or absent.
        varying = {name: array for name, array in samples.varying.items() if name != f"r_{carrier}"}
        samples = replace(samples, fixed={**samples.fixed, f"r_{carrier}": 1.0}, varying=varying)
    plain, biased = _moments(samples, [([line], False), ([line], True)], z)
    if not np.all(plain):
        raise InputError(f"the {line} line is dark at some of these redshifts or values, so it has no bias")
    return biased / plain


def as_pair(names: str | Sequence[str]) -> list[str]:
    """One name twice, or two."""
    pair = [names, names] if isinstance(names, str) else list(names) if isinstance(names, Iterable) else []
    if len(pair) != 2:
        raise InputError('give one name, such as "CII", or a pair of them')
    return pair


def bright_samples(
    sky: SkySettings, lines: Sequence[str], values: Given, needed: Mapping[str, str] | None = None
) -> Samples:
    """The samples, which must give each of `lines` a brightness, and hold what else is `needed`."""
    carriers = [_carrier(sky, line, values) for line in lines]
    for line, carrier in zip(lines, carriers, strict=True):
        if carrier not in sky.line_models and not any(name in values for name in _amplitudes(carrier)):
            raise InputError(f"the {line} line has no brightness; give {' or '.join(_amplitudes(line))}")
    return _for_lines(sky, carriers, values, needed or {})


def _amplitudes(line: str) -> tuple[str, ...]:
    return ("r_CII", "A_CII") if line == "CII" else (f"r_{line}",)


def _carrier(sky: SkySettings, line: str, values: Given) -> str:
    """What emits a line. That is the ladder, for a rung with no amplitude or model."""
    if not isinstance(line, str):
        raise InputError('line is the name of one line, such as "CII"')
    sky.transitions_of(line)
    has_ladder = "r_CO" in values or "CO" in sky.lines
    if line not in CO_RUNGS or line in sky.lines or f"r_{line}" in values or not has_ladder:
        return line
    if line not in CO_RUNGS[: (count := len(sky.transitions["CO"]))]:
        ladder = "the relation of lines.CO" if sky.modelled("CO")[1:] else "co_ladder"
        raise InputError(f"{ladder} has {count} rungs and stops short of {line}; give r_{line}")
    return "CO"


def _for_lines(sky: SkySettings, lines: Sequence[str], values: Given, needed: Mapping[str, str]) -> Samples:
    places = [f"lines.{line}" for line in lines]
    if any(line not in sky.line_models for line in lines):
        places += ["sed", "luminosity"]
    return Samples.of(sky, values, {**read_by(sky, places), **sky.line_parameters(lines), **needed})


def _moments(samples: Samples, wanted: Sequence[tuple[Sequence[str], bool]], z: ArrayLike) -> list[Array]:
    """Each moment that is `wanted`, as its lines and whether it is weighted by bias."""
    z = redshifts(z, "z")
    emission = Emission(samples.sky, samples.varying, samples.fixed)
    if all(transitions_named(emission, line) for lines, _ in wanted for line in lines):
        moments = [
            Moment(tuple(transition_named(emission, line) for line in lines), biased)
            for lines, biased in wanted
        ]
        found = samples.predict(LineMoments(moments, z.ravel()))
    else:  # an amplitude is zero
        found = np.zeros((*samples.shape, len(wanted) * z.size))
    return [part.reshape((*samples.shape, *z.shape))[()] for part in np.split(found, len(wanted), axis=-1)]


def redshifts(z: ArrayLike, name: str) -> Array:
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
