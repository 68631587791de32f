"""What a 3D map holds: its line and the interlopers, or galaxies, each at its own redshift."""

from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.beams import FWHM_PER_SIGMA
from faintline.physics.cosmology import Z_MAX, Z_NEAREST, Cosmology
from faintline.physics.line_light import ModelledLine
from faintline.physics.units import C_KM_S, SR_PER_DEG2
from faintline.theory.emission import Emission
from faintline.theory.engine.terms import Factor, Linear, TermTable
from faintline.theory.fields import Galaxies, LineCube
from faintline.theory.halo_integrals import HaloMean, VolumePerGalaxy
from faintline.theory.line_moments import Transition, transition_named, transitions_named
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.redshift_space import Clustering, Fingers, Haloes
from faintline.theory.settings import SkySettings


@dataclass(frozen=True)
class Tracer:
    """A `transition`, or the `galaxies` of a field, at `z`."""

    name: str
    z: float
    cosmology: Cosmology
    transition: Transition | None = None
    galaxies: Galaxies | None = None

    @property
    def line(self) -> ModelledLine | None:
        return self.transition.profile.line if self.transition else None

    @property
    def haloes(self) -> Haloes | None:
        """None for a tracer that has only a linear bias."""
        if self.transition:
            return None if self.transition.profile.without_haloes else self.transition.profile
        return self.galaxies.hod if self.galaxies else None

    @property
    def is_counted(self) -> bool:
        """Whether it is galaxies whose shot noise is that of their stated density."""
        return self.galaxies is not None and (self.galaxies.counted or not self.galaxies.hod)

    @property
    def has_satellites(self) -> bool:
        return self.haloes.has_satellites if isinstance(self.haloes, GalaxyProfile) else bool(self.haloes)

    @property
    def has_widths(self) -> bool:
        return isinstance(self.haloes, GalaxyProfile) and self.haloes.has_widths

    @property
    def fingers(self) -> Fingers | None:
        model = self.line.model if self.line else None
        return Fingers(model.sigma_fog_Mpc, model.fog) if model and model.sigma_fog_Mpc else None

    @property
    def gain(self) -> Factor:
        """What turns `clustering` into Jy/sr, or into an overdensity."""
        hod = self.galaxies.hod if self.galaxies else None
        return self.transition or (VolumePerGalaxy(self.cosmology, hod) if hod else Linear(1.0))

    def clustering(self, table: TermTable, k: Array, k_par: Array, biased: bool) -> Indices:
        """The slots of its response to the density if `biased`, or else to the velocities."""
        if self.haloes:
            at = k * self.has_satellites, k_par * self.has_widths
            return table.slots(Clustering(self.cosmology, self.haloes, self.z), *at, float(biased))
        if self.transition:
            return table.slots(HaloMean(self.cosmology, self.transition.profile, biased), self.z, 0.0)
        assert self.galaxies
        bias = Linear(self.galaxies.bias or 0.0, self.galaxies.bias_slope)
        return table.slots(bias if biased else Linear(1.0), self.z)

    def number_density(self) -> float:
        """Of galaxies that are counted, in 1/Mpc^3."""
        assert self.galaxies
        if self.galaxies.density_per_deg2 is None:
            raise InputError(f"fields.{self.name}: its shot noise needs its density_per_deg2")
        at = np.array(self.z)
        volume = self.cosmology.comoving_distance(at) ** 2 * C_KM_S / self.cosmology.hubble(at)
        return float(self.galaxies.density_per_deg2 / SR_PER_DEG2 * self.galaxies.nz(at) / volume)


def tracers_in(emission: Emission, name: str, z: float, nearest: float = Z_NEAREST) -> list[Tracer]:
    """Those of the field `name`, whose frame is at `z`, without interlopers below the redshift `nearest`."""
    entry, cosmology = emission.sky[name], emission.sky.cosmology
    if isinstance(entry, Galaxies):
        if not entry.nz(np.array(z)) > 0:
            raise InputError(f"the field '{name}' has no galaxies at z = {z:g}")
        return [Tracer(name, z, cosmology, galaxies=entry)]
    if not isinstance(entry, LineCube):
        raise InputError(f"the field '{name}' has no 3D spectrum; use a line_cube or a galaxies field")
    middle, observed = (rest_frequency(emission.sky, entry) / (1 + each) for each in (entry.z, z))
    found = {each.name: Tracer(each.name, z, cosmology, each) for each in _shining(emission, entry.line)}
    for interloper in entry.interlopers:
        transitions = _shining(emission, interloper)
        if transitions and not any(Z_NEAREST <= each.nu_GHz / middle - 1 <= Z_MAX for each in transitions):
            raise InputError(f"fields.{name}: the interloper {interloper} cannot be seen at {middle:.5g} GHz")
        for each in transitions:
            if nearest <= (own_z := each.nu_GHz / observed - 1) <= Z_MAX:
                found.setdefault(each.name, Tracer(each.name, own_z, cosmology, each))
    return list(found.values())


def _shining(emission: Emission, line: str) -> list[Transition]:
    """A line may be dark if its amplitude is stated to be 0, but not for want of one."""
    if line not in emission.named:
        transition_named(emission, line)
    return transitions_named(emission, line)


def rest_frequency(sky: SkySettings, cube: LineCube) -> float:
    """That of the cube's own line, in GHz."""
    return sky.transitions[cube.line][0][0]


def cube_window(cube: LineCube, nu_GHz: float, cosmology: Cosmology, k_perp: Array, k_par: Array) -> Array:
    """What the beam and the channels leave of each mode. `nu_GHz` is the line's rest frequency."""
    beam = cosmology.comoving_distance(cube.z) * np.radians(cube.beam_arcmin / 60) / FWHM_PER_SIGMA
    depth = C_KM_S * (1 + cube.z) ** 2 * cube.channel_GHz / (cosmology.hubble(cube.z) * nu_GHz)
    return np.exp(-((k_perp * beam) ** 2) / 2) * np.sinc(k_par * depth / (2 * np.pi))


def redshift_window(sigma_z: float, z: float, cosmology: Cosmology, k_par: Array) -> Array:
    """What errors of rms `sigma_z` in their redshifts leave of each mode of galaxies at `z`."""
    return np.exp(-((k_par * C_KM_S * sigma_z / cosmology.hubble(z)) ** 2) / 2)
