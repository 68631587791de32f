"""The shot noise of all the lines in a band, summed as mmIME measures it (Keating et al. 2020)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.cosmology import Z_LOCAL, Z_MAX
from faintline.physics.units import C_KM_S, line_unit_in_jy_sr
from faintline.theory.emission import Emission
from faintline.theory.engine.grids import Kernel, Overlap, overlap
from faintline.theory.engine.terms import TermTable
from faintline.theory.line_moments import Moment, Transition, transition_named, transitions_named

_HZ_PER_GHZ = 1e9


class SpectralShotNoise:
    """The sum over lines of C_shot dnu, in `unit`^2 Hz sr, averaged over each of `bands` in GHz.

    `bands` is shaped (row, 2). `lines` names those that count; by default all that shine do.
    """

    def __init__(self, emission: Emission, bands: Array, unit: str, lines: Sequence[str] | None) -> None:
        self.size = len(bands)
        self._sky = emission.sky
        self._unit = unit
        names = [line.name for line in emission.lines] if lines is None else lines
        # A line that does not shine has no transitions, and asking for its one then says why.
        found = [transitions_named(emission, name) or [transition_named(emission, name)] for name in names]
        transitions = dict.fromkeys(each for some in found for each in some)
        self._parts = [
            (row, transition, common)
            for row, (low, high) in enumerate(bands.tolist())
            for transition in transitions
            if (common := self._in_band(transition, low, high))
        ]
        if dark := sorted(set(range(self.size)) - {row for row, *_ in self._parts}):
            low, high = bands[dark[0]]
            raise InputError(f"no line of the model is seen at {low:g} to {high:g} GHz")
        seen = {transition for _, transition, _ in self._parts}
        for name, some in zip(lines or (), found, strict=False):
            if seen.isdisjoint(some):
                raise InputError(f"lines: {name} is in none of the bands, at any redshift of the model")

    def _in_band(self, transition: Transition, low: float, high: float) -> Overlap | None:
        first, last = self._sky.z_range or (0.0, Z_MAX)
        ends = np.array([max(transition.nu_GHz / high - 1, first), min(transition.nu_GHz / low - 1, last)])
        if ends[0] >= ends[1]:
            return None
        if self._sky.z_range is None and ends[0] < Z_LOCAL:
            raise InputError(
                f"{transition.name} is in the band down to z = {ends[0]:.2g}, where the mean is ruled by "
                "near galaxies that a small field does not hold; name the `lines` that count, or set z_range"
            )
        if not ends[0]:
            raise InputError(f"the shot noise of {transition.name} is infinite at z = 0; start z_range above")
        if modelled := transition.profile.line:
            modelled.require_redshifts(ends)
        kernel = Kernel(partial(self._weight, transition.nu_GHz, high - low), ends, transition.profile.jumps)
        return overlap([kernel], *ends, angular=True)

    def _weight(self, rest_GHz: float, width_GHz: float, z: Array) -> Array:
        """What takes P_shot at each z to its share of the band's mean."""
        cosmology = self._sky.cosmology
        nu_per_z = rest_GHz / (1 + z) ** 2
        Hz_per_Mpc = _HZ_PER_GHZ * nu_per_z * cosmology.hubble(z) / C_KM_S
        unit = np.array([line_unit_in_jy_sr(self._unit, nu) for nu in rest_GHz / (1 + z)])
        return Hz_per_Mpc / (cosmology.comoving_distance(z) * unit) ** 2 * nu_per_z / width_GHz

    def add_terms(self, table: TermTable) -> None:
        for row, transition, common in self._parts:
            z, basis = common.nodes(table.grids)
            table.add(transition.name, row, basis.sum(axis=1), table.slots(Moment((transition,) * 2), z))
