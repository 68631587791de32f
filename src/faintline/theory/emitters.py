"""What shines in a band: dust, lines and hot gas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.physics.bands import Band
from faintline.physics.cosmology import Z_MAX, Cosmology
from faintline.physics.units import C_KM_S, THOMSON_OVER_REST_ENERGY
from faintline.theory.dust import DustModel
from faintline.theory.engine.grids import Grids, Kernel
from faintline.theory.engine.terms import Evaluator, Factor, Linear
from faintline.theory.profiles import GalaxyProfile, Pressure, Profile
from faintline.theory.redshift_errors import Motion


@dataclass(frozen=True, eq=False)
class Source:
    """One share of a field X: dX/dz = gain x kernel(z) x amplitude(z, channel) x the profile's halo mean.

    A linear tracer of the density has no profile, and its amplitude is its bias. A source that is placed
    by its redshift has distortions, and `unbiased` is its amplitude without any bias. The rest are smooth.
    If parameters move a kernel, it is only an envelope, and the source has a `motion`.
    """

    component: str
    kernel: Kernel
    amplitude: Factor
    profile: Profile | None
    channel: tuple[int, ...] = ()
    gain: float = 1.0
    emits: bool = True
    unbiased: Factor | None = None
    motion: Motion | None = None


class Emitter(Protocol):
    """A spectrum, an evolution and a weight on halo mass. Milky Way templates hold only the continuum."""

    is_continuum: ClassVar[bool]

    def sources(self, bands: tuple[Band, ...], channel: int) -> Sequence[Source]:
        """Its shares of the intensity, in Jy/sr, that `bands[channel]` reports."""


def path_length(cosmology: Cosmology) -> Kernel:
    """Physical length per unit redshift, a c / H, in Mpc."""
    return Kernel(lambda z: C_KM_S / cosmology.hubble(z) / (1 + z), np.array([0.0, Z_MAX]))


def _band_rule(band: Band, count: int) -> tuple[Array, Array]:
    """A narrow band needs few nodes, and the weights of many would underflow."""
    span = 0.0 if band.frequencies is None else np.ptp(band.frequencies) / band.nu_GHz
    return band.quadrature(min(count, 8 + int(400 * span)))


@dataclass(frozen=True)
class ContinuumAmplitude:
    """Evolution times the SED as a band reads it. The coordinates are z and the band's index."""

    dust: DustModel
    bands: tuple[Band, ...]

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.dust.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        used, band = np.unique(nodes[:, 1].astype(int), return_inverse=True)
        rules = [_band_rule(self.bands[index], round(grids.frequency)) for index in used]
        order = max(len(nu) for nu, _ in rules)
        nu = np.array([np.resize(nu, order) for nu, _ in rules])[band].T[..., None]
        weights = np.array([np.pad(weight, (0, order - len(weight))) for _, weight in rules])[band]
        z, rows = np.unique(nodes[:, 0], return_inverse=True)
        stretch = 1 + z[:, None]
        ln_a = np.log(stretch)
        evolution = self.dust.evolution(ln_a, grids)

        def evaluate(values: Values) -> Array:
            sed = self.dust.spectrum(ln_a, values)(nu, stretch, rows)
            return np.einsum("nq,qnp->np", weights, sed) * evolution(values)[rows]

        return evaluate


@dataclass(frozen=True)
class InfraredAmplitude:
    """Evolution times the SED's integral from 8 to 1000 micron, in GHz, times a parameter if one is named."""

    dust: DustModel
    ratio: str | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return (*self.dust.parameters, self.ratio) if self.ratio else self.dust.parameters

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        ln_a = np.log1p(nodes)
        infrared = self.dust.infrared(ln_a, grids)
        evolution = self.dust.evolution(ln_a, grids)

        def evaluate(values: Values) -> Array:
            amplitude = infrared(values) * evolution(values)
            return amplitude * values[self.ratio] if self.ratio else amplitude

        return evaluate


@dataclass(frozen=True)
class SwitzerAmplitude:
    """As `InfraredAmplitude`, for a line that is A_CII / 2.5 times dI/dz of the continuum beneath it."""

    dust: DustModel
    nu_GHz: float

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.dust.parameters, "A_CII"

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        ln_a = np.log1p(nodes)
        scale = self.nu_GHz / (2.5 * (1 + nodes))
        evolution = self.dust.evolution(ln_a, grids)

        def evaluate(values: Values) -> Array:
            sed = self.dust.spectrum(ln_a, values)(np.array(self.nu_GHz))
            return scale * sed * evolution(values) * values["A_CII"]

        return evaluate


@dataclass(frozen=True)
class DustContinuum:
    """The infrared continuum of galaxies."""

    model: DustModel
    path: Kernel
    profile: GalaxyProfile

    is_continuum: ClassVar[bool] = True

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        amplitude = ContinuumAmplitude(self.model, bands)
        return [Source("dust", self.path, amplitude, self.profile, (channel,), 1 / (4 * np.pi))]


def transitions_in(
    band: Band, line: str, transitions: Sequence[tuple[float, float]]
) -> list[tuple[float, float, Array]]:
    """The (rest frequency, ratio) pairs that `band` sees, each with the redshifts of the band's knots."""
    if band.frequencies is None:
        raise InputError(f"a band with no width cannot hold the {line} line; give the field a bandpass")
    return [
        (nu, ratio, knots)
        for nu, ratio in transitions
        if (knots := np.unique(np.clip(nu / band.frequencies - 1, 0, Z_MAX))).size > 1
    ]


@dataclass(frozen=True)
class Line:
    """A line, or a ladder of them, as (rest frequency in GHz, luminosity over the first one's).

    `proportional_to` names the parameter that scales it, if the model has one. If each transition has its
    own relation, `rungs` holds their profiles, of which `profile` is the first.
    """

    name: str
    transitions: tuple[tuple[float, float], ...]
    amplitude: Factor
    path: Kernel
    profile: GalaxyProfile
    proportional_to: str | None = None
    rungs: tuple[GalaxyProfile, ...] = ()

    is_continuum: ClassVar[bool] = False

    def profile_at(self, nu_GHz: float) -> GalaxyProfile:
        """The profile of the transition of this rest frequency."""
        return self.rungs[[nu for nu, _ in self.transitions].index(nu_GHz)] if self.rungs else self.profile

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        band = bands[channel]
        return [
            Source(
                self.name,
                self._kernel(band, knots, nu),
                self.amplitude,
                self.profile_at(nu),
                gain=ratio / (4 * np.pi),
                unbiased=self.amplitude,
            )
            for nu, ratio, knots in transitions_in(band, self.name, self.transitions)
        ]

    def _kernel(self, band: Band, knots: Array, nu: float) -> Kernel:
        jumps = self.profile_at(nu).jumps
        return Kernel(lambda z: self.path.function(z) * band.weight(nu / (1 + z)) / (1 + z), knots, jumps)


@dataclass(frozen=True)
class HotGas:
    """The thermal SZ effect."""

    path: Kernel
    profile: Pressure

    is_continuum: ClassVar[bool] = False

    def sources(self, bands: tuple[Band, ...], channel: int) -> list[Source]:
        gain = THOMSON_OVER_REST_ENERGY * bands[channel].per_compton_y
        return [Source("tSZ", self.path, Linear("A_tSZ"), self.profile, gain=gain)]

    def compton_y(self) -> Source:
        """The y parameter itself, which `A_tSZ` does not scale."""
        return Source("tSZ", self.path, Linear(1.0), self.profile, gain=THOMSON_OVER_REST_ENERGY)
