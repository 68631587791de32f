"""Cross-powers and tomography of emission whose spectrum is given, with no halo model behind it."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.records.measurements import Bandpowers, Tomography
from faintline.theory.emitters import Source, transitions_in
from faintline.theory.engine.grids import Grids, Kernel, overlap
from faintline.theory.engine.resolution import ParameterSpace, Predictor, build
from faintline.theory.engine.terms import Evaluator, Linear, Setting, TermTable, names_in, value_of
from faintline.theory.fields import Intensity, Template
from faintline.theory.halo_integrals import HaloMean
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.sky import Emission, Sky

_EVERYWHERE = Kernel(np.ones_like, np.array([0.0, Z_MAX]))
# Templates are smooth and fixed, and can pass through zero, where no relative tolerance could be met.
_GRIDS = {"redshift": 24, "mass": 16, "frequency": 4, "multipole": 16}

Emitting = Callable[[Intensity | Template], Sequence[Source]]
"""The sources in a map, whose dX/dz is already weighted by bias."""


@dataclass(frozen=True)
class _Reading:
    """What a band reads of a spectrum. The coordinate is z."""

    spectrum: Callable[[Band, Array], Array]
    band: Band
    parameters = ()

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        reading = self.spectrum(self.band, nodes[:, 0])[:, None]
        return lambda values: reading


@dataclass(frozen=True)
class _OverBias:
    """One over a line's `bias`, by default that of the halo model's galaxies. The coordinate is z."""

    cosmology: Cosmology
    bias: Setting | None

    @property
    def parameters(self) -> tuple[str, ...]:
        return GalaxyProfile().parameters if self.bias is None else names_in(self.bias)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        if (bias := self.bias) is not None:
            return lambda values: 1 / value_of(bias, values)[None]
        light, biased_light = (
            HaloMean(self.cosmology, GalaxyProfile(), biased).on(np.hstack([nodes, 0 * nodes]), grids)
            for biased in (False, True)
        )
        return lambda values: light(values) / biased_light(values)


def continuum(sky: Sky, spectrum: Callable[[Band, Array], Array]) -> Emitting:
    """b dI/dz = `spectrum(band, z)`, which a Milky Way template holds as its reference does."""

    def sources(entry: Intensity | Template) -> list[Source]:
        seen = sky[entry.reference] if isinstance(entry, Template) else entry
        assert isinstance(seen, Intensity)
        return [Source("continuum", _EVERYWHERE, _Reading(spectrum, seen.band), None)]

    return sources


def line(
    sky: Sky, name: str, evolution: float, bias: Setting | None = None, beside: Collection[str] = ()
) -> Emitting:
    """A line, or a ladder's first rung, with bI = ((1 + z) / (1 + z_pivot))^`evolution` Jy/sr.

    Its distortions follow I alone, so they need its `bias`. `beside` names the other lines of the fit.
    """
    transitions = sky.transitions_of(name, beside)

    def kernel(band: Band, nu: float, z: Array) -> Array:
        return band.weight(nu / (1 + z)) / (1 + z) ** 2 * ((1 + z) / (1 + sky.z_pivot)) ** evolution

    def sources(entry: Intensity | Template) -> list[Source]:
        if isinstance(entry, Template):
            return []
        return [
            Source(
                name,
                Kernel(partial(kernel, entry.band, nu), knots),
                Linear(1.0),
                None,
                gain=ratio * transitions[0][0],
                unbiased=_OverBias(sky.cosmology, bias),
            )
            for nu, ratio, knots in transitions_in(entry.band, name, transitions)
        ]

    return sources


def template(
    emitting: Emitting,
    emission: Emission,
    data: Bandpowers | Tomography,
    space: ParameterSpace,
    sight: LineOfSight | None,
) -> Predictor:
    """The rows of `data` in Jy/sr, if the maps held only this. Tomography is integrated over each bin.

    Without `sight`, spectra are Limber's, whether or not that holds.
    """
    given = _GivenEmission(emission, emitting)
    if isinstance(data, Tomography):
        return build(_Integrals(given, data), space, **_GRIDS)
    limber = AngularSpectra(given, data.row_fields.tolist(), data.windows, {}, np.ones(data.value.size))
    return build(sight.spectra(limber, given, data, space) if sight else limber, space, **_GRIDS)


class _GivenEmission(Emission):
    """The galaxies of `emission`, and maps that hold what `emitting` gives them."""

    def __init__(self, emission: Emission, emitting: Emitting) -> None:
        vars(self).update(vars(emission))
        self._galaxies = emission
        self._emitting, self._maps = emitting, dict[str, list[Source]]()

    def sources(self, name: str) -> list[Source]:
        if not isinstance(entry := self.sky[name], Intensity | Template):
            return self._galaxies.sources(name)
        if name not in self._maps:
            self._maps[name] = list(self._emitting(entry))
        return self._maps[name]


@dataclass(frozen=True, eq=False)
class _Integrals:
    emission: Emission
    data: Tomography

    @property
    def size(self) -> int:
        return self.data.value.size

    def add_terms(self, table: TermTable) -> None:
        rows = zip(self.data.field.tolist(), self.data.z_min, self.data.z_max, strict=True)
        for row, (name, low, high) in enumerate(rows):
            for source in self.emission.sources(name):
                if common := overlap([source.kernel], low, high):
                    z, basis = common.nodes(table.grids)
                    weights = source.gain * basis.sum(axis=1)
                    table.add(source.component, row, weights, table.slots(source.amplitude, z))
            table.scale(row, self.emission.sky[name].calibration)
