"""Lines over a continuum of free linear modes (Switzer et al. 2019, Appendix C), with no halo model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from faintline.core.arrays import Array, Flags, Names, Values
from faintline.core.errors import InputError, located, suggest
from faintline.likelihoods.base import Layout, Likelihood
from faintline.likelihoods.sed import columns_by_group, maps_and_slices, plain_likelihood
from faintline.likelihoods.whitening import whitened
from faintline.physics.sed_modes import MODES, band_mode
from faintline.records.measurements import Bandpowers, Tomography
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, Predictor
from faintline.theory.engine.terms import Setting, names_in, value_of
from faintline.theory.fields import Template
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.templates import GivenContinuum, GivenLine, GivenShotNoise, template
from faintline.theory.parameters import share_parameter
from faintline.theory.settings import SkySettings

_COLLINEAR = 1e-10


@dataclass(frozen=True, eq=False, repr=False)
class LinearLikelihood(Likelihood[Bandpowers | Tomography]):
    """Lines over a free continuum, for `data` that are cross-powers of maps with galaxies, or tomography.

    In each galaxy field or redshift bin, the continuum is a free sum of modes of a greybody. Their amplitudes
    have flat priors and are marginalised exactly, which needs a known covariance and so no `n_simulations`.
    The model holds their best fit. `limber` and `rsd` are those of `BandpowerLikelihood`, and
    `line_shot_noise = False` leaves out the shot noise of the counted galaxies' own light.

    lines [Jy/sr]: each line's bias times intensity at `z_pivot`, or a table with one for each galaxy field.
    evolution: the lines scale as (1 + z) to this power.
    modes: any of "amplitude", the derivatives "temperature" and "beta", and "curvature", the second
        derivative by beta.
    T_d [K]: the greybody's temperature, in the galaxies' frame.
    beta: its emissivity index.
    per_multipole: frees the continuum in each band of multipoles too. Otherwise it follows P(k).
    line_bias: the lines' bias, by default the halo model's. The distortions of thin shells and the shot noise
        follow the intensity alone, so they need it.
    """

    lines: Mapping[str, Setting | Mapping[str, Setting]] = field(default_factory=dict)
    T_d: float = 27.2
    beta: float = 1.5
    modes: Sequence[str] = MODES[:2]
    evolution: float = 0.0
    per_multipole: bool = False
    limber: bool | None = None
    # Checkpoints do not record it. They notice another choice by the likelihoods that it gives.
    rsd: bool | None = field(default=None, compare=False)
    line_bias: Setting | None = None
    line_shot_noise: bool | None = field(default=None, compare=False)

    kind = "linear"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_simulations is not None:
            raise InputError("n_simulations: amplitudes are marginalised only for a known covariance")
        if not self.lines:
            raise InputError('lines: name one or more, as in { CII = "S_CII" }')
        by_tracer = any(isinstance(amplitude, Mapping) for amplitude in self.lines.values())
        if isinstance(self.line_bias, float | int) and not self.line_bias > 0:
            raise InputError(f"line_bias must be positive, not {self.line_bias:g}")
        LineOfSight(self.limber, self.rsd)
        is_angular = by_tracer or self.per_multipole or self.limber is False or self.rsd
        if isinstance(self.data, Tomography) and is_angular:
            raise InputError("tomography has no multipoles and no galaxy fields; give a line one amplitude")

    @property
    def continuum_numbers(self) -> list[float]:
        """What decides the modes. Their priors are improper, so evidences compare only if these agree."""
        return [self.T_d, self.beta, self.per_multipole, *(mode in self.modes for mode in MODES)]

    def named_parameters(self) -> tuple[str, ...]:
        groups = (entry.values() if isinstance(entry, Mapping) else [entry] for entry in self.lines.values())
        return names_in(*(setting for group in groups for setting in group), self.line_bias or 0.0)

    def conversion(self, sky: SkySettings) -> Array:
        return plain_likelihood(self.data).conversion(sky)

    def layout(self, sky: SkySettings) -> Layout:
        return plain_likelihood(self.data).layout(sky)

    def share_trials(self, emission: Emission) -> GivenShotNoise | None:
        if isinstance(self.data, Tomography) or self.line_shot_noise is False:
            return None
        return GivenShotNoise(emission, self.data, self.lines, self.evolution, self.line_bias)

    def share_scale(self, share: str, sky: SkySettings, values: Values) -> Array:
        line = next(name for name in self.lines if share.startswith(share_parameter(name, "")))
        return _by_row(_amplitudes(self.lines[line], maps_and_slices(sky, self.data)[1]), values)

    def predictor(self, emission: Emission, space: ParameterSpace, tolerance: float) -> "LinearModel":
        sky = emission.sky
        data = self.data
        sight = LineOfSight(self.limber, self.rsd)
        maps, slices = maps_and_slices(sky, data)
        for name in np.unique(maps).tolist():
            entry = sky[name]
            alphas = entry.alpha.values() if isinstance(entry, Template) else ()
            if free := [name for name in names_in(entry.calibration, *alphas) if name in space.probes]:
                raise InputError(f"{free[0]} would change the continuum's modes, so it must be fixed")
        start = {name: values[:1] for name, values in space.probes.items()}
        shapes = []
        for mode in self.modes:
            continuum = GivenContinuum(partial(band_mode, T_d=self.T_d, beta=self.beta, mode=mode))
            shapes.append(template(continuum, emission, data, space, sight)(start)[:, 0])
        labels = [slices, data.ell] if self.per_multipole and isinstance(data, Bandpowers) else [slices]
        groups = np.unique(np.transpose(labels), axis=0, return_inverse=True)[1]
        modes, fit = _span(columns_by_group(shapes, groups), data.cholesky, self.conversion(sky))
        lines = []
        for name, amplitude in self.lines.items():
            with located("lines"):
                line = GivenLine(sky, name, self.evolution, self.line_bias, beside=self.lines)
            with located(f"lines.{name}"):
                shape = template(line, emission, data, space, sight)
                amplitudes = _amplitudes(amplitude, slices)
                for setting, rows in amplitudes:
                    seen = shape(start)[:, 0] * rows
                    left = seen - modes @ (fit @ seen)
                    if setting in space.probes and not np.linalg.norm(left) > 1e-8 * np.linalg.norm(seen):
                        cause = "these modes can mimic it: use fewer, or more bands"
                        raise InputError(f"{setting}: " + (cause if seen.any() else "no row sees the line"))
            lines.append((name, shape, amplitudes))
        own_light = self.share_trials(emission)
        shot_noise = own_light.predictor(space) if own_light else None
        return LinearModel(lines, shot_noise, modes, fit, data.value / self.conversion(sky), space.fixed)


@dataclass(frozen=True, eq=False)
class LinearModel:
    """The lines, and the continuum `modes` @ `fit` @ (data - lines) that best fits what they leave."""

    lines: Sequence[tuple[str, Predictor, Sequence[tuple[Setting, Flags]]]]
    shot_noise: Predictor | None
    modes: Array
    fit: Array
    data: Array
    fixed: Values

    @property
    def marginalised(self) -> int:
        """The number of independent amplitudes that the continuum takes from the data."""
        return len(self.fit)

    def __call__(self, free: Values) -> Array:
        return sum(self.by_component(free).values(), np.zeros(1))

    def by_component(self, free: Values) -> dict[str, Array]:
        values = {**self.fixed, **free}
        shot_noise, parts = self.shot_noise.by_component(free) if self.shot_noise else {}, {}
        for name, shape, amplitudes in self.lines:
            by_row = _by_row(amplitudes, values)
            parts[name] = shape(free) * by_row
            if (component := f"{name} shot noise") in shot_noise:
                parts[component] = shot_noise[component] * by_row
        return {"continuum": self.modes @ (self.fit @ (self.data[:, None] - sum(parts.values())))} | parts


def _by_row(amplitudes: Sequence[tuple[Setting, Flags]], values: Values) -> Array:
    return sum((np.outer(rows, value_of(setting, values)) for setting, rows in amplitudes), np.zeros(1))


def _amplitudes(amplitude: Setting | Mapping[str, Setting], slices: Names) -> list[tuple[Setting, Flags]]:
    """Each amplitude of a line, with its rows."""
    known = np.unique(slices).tolist()
    table = amplitude if isinstance(amplitude, Mapping) else dict.fromkeys(known, amplitude)
    for name in table:
        if name not in known:
            raise InputError(f"the data have no galaxy field '{name}'; {suggest(name, known)}")
    if missing := [name for name in known if name not in table]:
        raise InputError(f"there is no amplitude for '{missing[0]}'; give it a parameter, or 0")
    return [
        (setting, np.isin(slices, [name for name in table if table[name] == setting]))
        for setting in dict.fromkeys(table.values())
    ]


def _span(columns: Array, cholesky: Array, conversion: Array) -> tuple[Array, Array]:
    """Independent modes that span `columns`, and the least-squares estimator of their amplitudes."""
    if not columns.size:
        return columns, columns.T
    white = whitened(cholesky, columns * conversion[:, None])
    basis, weights, _ = np.linalg.svd(white / np.linalg.norm(white, axis=0).clip(1e-300), full_matrices=False)
    basis = basis[:, weights > _COLLINEAR]
    modes = cholesky[:, None] * basis if cholesky.ndim == 1 else cholesky @ basis
    return modes / conversion[:, None], whitened(cholesky, basis, "T").T * conversion
