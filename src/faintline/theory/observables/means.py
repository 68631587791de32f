"""Averages over the sky: mean levels, tomography, line intensities and the luminosity density."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError
from faintline.physics.cosmology import Z_MAX
from faintline.physics.units import JY_MPC2_GHZ_IN_L_SUN
from faintline.records.quantities import Quantity
from faintline.theory.emission import Emission
from faintline.theory.emitters import InfraredAmplitude
from faintline.theory.engine.grids import Overlap, overlap
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.engine.terms import TermTable
from faintline.theory.fields import ComptonY, Intensity, LineCube
from faintline.theory.halo_integrals import AtMultipoles, HaloMean
from faintline.theory.line_moments import LineMoments, Moment, first_transition
from faintline.theory.profiles import GalaxyProfile


class RedshiftIntegrals:
    """The integral of dX/dz for each row's field X, weighted by bias if `biased`.

    It is over the row's bin, if there are `bins` shaped (row, 2), or else over all that the model holds.
    """

    def __init__(
        self, emission: Emission, fields: Sequence[str], bins: Array | None = None, *, biased: bool
    ) -> None:
        sky = emission.sky
        if bins is not None and bins.max() > Z_MAX:
            raise InputError(f"the model reaches z = {Z_MAX:g}, not {bins.max():g}")
        for name in fields:
            if not isinstance(sky[name], Intensity | ComptonY):
                raise InputError(f"field '{name}' has no mean level; use an intensity or compton_y field")
        self.size = len(fields)
        self._cosmology = sky.cosmology
        self._biased = biased
        self._calibrations = [sky[name].calibration for name in fields]
        shared = cache(overlap)
        self._parts = [
            (row, source, common)
            for row, name in enumerate(fields)
            for source in emission.sources(name)
            for low, high in [emission.z_limits(source, name) if bins is None else bins[row]]
            if (common := shared((source.kernel,), low, high))
        ]

    def add_terms(self, table: TermTable) -> None:
        @cache
        def rule(common: Overlap) -> tuple[Array, Array]:
            z, basis = common.nodes(table.grids)
            return z, basis.sum(axis=1)

        for row, source, common in self._parts:
            z, weights = rule(common)
            slots = [table.slots(source.amplitude, z, *source.channel)]
            if source.profile:  # without one, the amplitude already holds any bias
                mean = HaloMean(self._cosmology, source.profile, self._biased)
                # Such satellites cost much at each redshift, and bins and lines ask for many.
                is_costly = isinstance(source.profile, GalaxyProfile) and source.profile.accretion
                slots.append(table.slots(AtMultipoles(mean) if is_costly else mean, z, 0.0))
            table.add(source.component, row, source.gain * weights, *slots)
        for row, calibration in enumerate(self._calibrations):
            table.scale(row, calibration)


@dataclass(frozen=True, eq=False)
class LuminosityDensity:
    """The comoving 8-1000 micron luminosity density at each redshift, in Lsun/Mpc^3."""

    emission: Emission
    z: Array

    @property
    def size(self) -> int:
        return self.z.size

    def add_terms(self, table: TermTable) -> None:
        if not 0 <= self.z.min() <= self.z.max() <= Z_MAX:
            raise InputError(f"redshifts must lie between 0 and {Z_MAX:g}")
        haloes = table.slots(
            HaloMean(self.emission.sky.cosmology, self.emission.dust.profile, False), self.z, 0.0
        )
        amplitude = table.slots(InfraredAmplitude(self.emission.dust.model), self.z)
        table.add("dust", np.arange(self.size), JY_MPC2_GHZ_IN_L_SUN, amplitude, haloes)


def line_quantities(line: str, z: float, amplitude: str | None = None) -> tuple[Quantity, Quantity]:
    """What a fit reports of a line at redshift `z`: its mean intensity, and that times its bias."""
    plain, biased = (
        Quantity(
            f"{symbol}_{line}",
            rf"{symbol}_\mathrm{{{line}}}\,[\mathrm{{Jy/sr}}]",
            unit="Jy/sr",
            line=line,
            z=z,
            note=f"Line intensities are in Jy/sr, at z = {z:g}.",
            amplitude=amplitude,
        )
        for symbol in ("I", "bI")
    )
    # The ladder is fitted as an interloper, so it would only crowd a triangle plot.
    return replace(plain, headline=True, compared=True, triangle=None if line == "CO" else "after"), biased


class LineQuantities:
    """The `Deriver` that every posterior has: the `line_quantities` of each line at the pivot redshift.

    A line that has a cube is reported at the cube's redshift instead.
    """

    def __init__(self, emission: Emission, space: ParameterSpace, tolerance: float) -> None:
        z = emission.sky.z_pivot
        mapped = {entry.line for entry in emission.sky.fields.values() if isinstance(entry, LineCube)}
        if "CO10" in mapped and "CO10" not in (*emission.named, *emission.sky.lines):
            mapped.add("CO")  # the ladder's intensity is that of this rung
        lines = [
            line for line in emission.lines if line.name not in mapped and line.profile.has_intensity_at(z)
        ]
        self.quantities = [
            quantity for line in lines for quantity in line_quantities(line.name, z, line.proportional_to)
        ]
        moments = [
            Moment((first_transition(emission, line),), biased) for line in lines for biased in (False, True)
        ]
        self._predictor = resolve(LineMoments(moments, np.array([z])), space, tolerance)

    def derived(self, free: Values) -> Array:
        return self._predictor(free)
