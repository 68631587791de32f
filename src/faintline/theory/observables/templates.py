"""Cross-powers and tomography of emission whose spectrum is given, with no halo model behind it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.records.measurements import Bandpowers, Tomography
from faintline.theory.emission import Emission
from faintline.theory.emitters import Emitter, Source, transitions_in
from faintline.theory.engine.grids import Grids, Kernel
from faintline.theory.engine.resolution import Observable, ParameterSpace, Predictor, build
from faintline.theory.engine.terms import Evaluator, Linear, Setting, TermTable, names_in, value_of
from faintline.theory.halo_integrals import HaloMean
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.means import RedshiftIntegrals
from faintline.theory.own_light import Trial
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.settings import SkySettings

_EVERYWHERE = Kernel(np.ones_like, np.array([0.0, Z_MAX]))
# Templates are smooth and fixed, and can pass through zero, where no relative tolerance could be met.
_GRIDS = {"redshift": 24, "mass": 16, "frequency": 4, "multipole": 16}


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
    galaxies: GalaxyProfile

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.galaxies.parameters if self.bias is None else names_in(self.bias)

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        if (bias := self.bias) is not None:
            return lambda values: 1 / value_of(bias, values)[None]
        light, biased_light = (
            HaloMean(self.cosmology, self.galaxies, biased).on(np.hstack([nodes, 0 * nodes]), grids)
            for biased in (False, True)
        )
        return lambda values: light(values) / biased_light(values)


@dataclass(frozen=True)
class _PerLight:
    """The intensity of a line with bI = 1, for each unit of its galaxies' light. The coordinate is z."""

    over_bias: _OverBias

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.over_bias.parameters, *self.over_bias.galaxies.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        intensity = self.over_bias.on(nodes, grids)
        light = HaloMean(self.over_bias.cosmology, self.over_bias.galaxies, False).on(
            np.hstack([nodes, 0 * nodes]), grids
        )
        return lambda values: intensity(values) / light(values)


@dataclass(frozen=True)
class GivenContinuum:
    """An emitter with b dI/dz = `spectrum(band, z)`, in Jy/sr."""

    spectrum: Callable[[Band, Array], Array]

    is_continuum: ClassVar[bool] = True

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        return [Source("continuum", _EVERYWHERE, _Reading(self.spectrum, bands[channel]), None)]


class GivenLine:
    """A line, or a ladder's first rung, with bI = ((1 + z) / (1 + z_pivot))^`evolution` Jy/sr.

    Its distortions follow I alone, so they need its `bias`. `beside` names the other lines of the fit.
    A band with no width cannot hold it, and is refused unless the line is `optional`.
    """

    is_continuum: ClassVar[bool] = False

    def __init__(
        self,
        sky: SkySettings,
        name: str,
        evolution: float = 0.0,
        bias: Setting | None = None,
        *,
        beside: Collection[str] = (),
        optional: bool = False,
    ) -> None:
        self._name = name
        self._transitions = sky.transitions_of(name, beside)
        self._evolution = evolution
        self._z_pivot = sky.z_pivot
        self._unbiased = _OverBias(sky.cosmology, bias, sky.galaxies)
        self._optional = optional

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        band = bands[channel]
        if self._optional and band.frequencies is None:
            return []
        return [
            Source(
                self._name,
                Kernel(partial(self._kernel, band, nu), knots),
                Linear(1.0),
                None,
                gain=ratio * self._transitions[0][0],
                unbiased=self._unbiased,
            )
            for nu, ratio, knots in transitions_in(band, self._name, self._transitions)
        ]

    def _kernel(self, band: Band, nu: float, z: Array) -> Array:
        return band.weight(nu / (1 + z)) / (1 + z) ** 2 * ((1 + z) / (1 + self._z_pivot)) ** self._evolution


class _LineOfGalaxies(GivenLine):
    """The same line, shared among galaxies as the halo model shares its light."""

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        amplitude, profile = _PerLight(self._unbiased), self._unbiased.galaxies
        return [
            replace(source, amplitude=amplitude, profile=profile, unbiased=amplitude)
            for source in super().sources(bands, channel)
        ]


class GivenShotNoise:
    """What counted galaxies' own light adds to cross-powers, `data`, for some `lines` that each have bI = 1.

    `evolution`, `bias` and `optional` are those of `GivenLine`. Each line is the component "NAME shot noise".
    """

    def __init__(
        self,
        emission: Emission,
        data: Bandpowers,
        lines: Collection[str],
        evolution: float,
        bias: Setting | None,
        *,
        optional: bool = False,
    ) -> None:
        sky = emission.sky
        emitters = [
            _LineOfGalaxies(sky, name, evolution, bias, beside=lines, optional=optional) for name in lines
        ]
        given = Emission(sky, emission.shares, emitters=emitters, spans=emission.spans)
        self._spectra = AngularSpectra(given, data.row_fields.tolist(), data.windows)
        self.size, self.shares = self._spectra.size, self._spectra.shares

    def add_terms(self, table: TermTable) -> None:
        self._spectra.add_line_shot_noise(table)
        self._spectra.add_scales(table)

    def add_trials(self, table: TermTable, trial: Trial) -> None:
        self._spectra.add_trials(table, trial)

    def predictor(self, space: ParameterSpace) -> Predictor:
        return build(self, space, **_GRIDS)


def template(
    emitter: Emitter,
    emission: Emission,
    data: Bandpowers | Tomography,
    space: ParameterSpace,
    sight: LineOfSight | None,
) -> Predictor:
    """The rows of `data` in Jy/sr, if the maps held only `emitter`. Tomography is integrated over each bin.

    Without `sight`, spectra are Limber's, whether or not that holds. Any caveats go to `emission`.
    """
    given = Emission(emission.sky, emitters=[emitter], spans=emission.spans)
    observable: Observable
    if isinstance(data, Tomography):
        bins = np.column_stack([data.z_min, data.z_max])
        observable = RedshiftIntegrals(given, data.field.tolist(), bins, biased=True)
    else:
        limber = AngularSpectra(given, data.row_fields.tolist(), data.windows, line_shot_noise=False)
        observable = (
            sight.spectra(limber, given, data.row_fields, data.windows, space, data) if sight else limber
        )
    emission.caveats += given.caveats
    return build(observable, space, **_GRIDS)
