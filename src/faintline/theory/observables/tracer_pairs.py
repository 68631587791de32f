"""The terms of P(k, mu) between two tracers of one volume."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.physics.line_light import ModelledLine
from faintline.physics.units import line_unit_in_jy_sr
from faintline.records.modes import Modes
from faintline.theory.engine.grids import Grids
from faintline.theory.engine.lattice import Lattice
from faintline.theory.engine.terms import Linear, TermTable
from faintline.theory.galaxy_sums import SameGalaxy, gaussian_damping
from faintline.theory.halo_integrals import OneHalo
from faintline.theory.occupation import Occupation
from faintline.theory.own_light import Trial, TypicalLight
from faintline.theory.parameters import share_parameter
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.redshift_space import Fingers, Gain, WithinHaloes
from faintline.theory.tracers_3d import Tracer

_Terms = tuple[Any, ...]  # rows, weights and nodes, as a lattice gives them


@dataclass(frozen=True)
class _Rules:
    """The two-halo terms with mu^0, mu^2 and mu^4, the one-halo terms and the shot noise's."""

    clustering: list[_Terms]
    one_halo: _Terms
    shot_noise: _Terms


@dataclass(frozen=True, eq=False)
class TracerPair:
    """Two tracers, lines first, and some rows' `modes` in their volume's own frame.

    `prefix` goes before its components' names, unless they are all `joined` under one.
    """

    a: Tracer
    b: Tracer
    modes: Modes
    prefix: str
    growth_rate: float
    joined: str | None = None
    shot_weight: Array | None = None  # where it is not that of `modes`
    _known_rules: dict[float, _Rules] = field(default_factory=dict, init=False)

    @property
    def share(self) -> str | None:
        """The parameter that is the galaxies' share of the line's light, if the model cannot tell it."""
        line, galaxies = self.a.transition, self.b.galaxies
        if not (line and galaxies) or (self.a.haloes and not self.b.is_counted):
            return None
        return share_parameter(line.owner, galaxies.sample or self.b.name)

    def add_terms(self, table: TermTable, *, shot_noise: bool) -> None:
        a, b = self.a, self.b
        if a.line and a.line.model.relation == "amplitudes":
            self._add_amplitudes(table, a.line)
            return
        rules = self._rules(table.grids)
        gain = Gain(a.z, (a.gain, b.gain), self._free_fingers, self._fingers_power)
        # Within one tracer, density x velocity and velocity x density are the same term.
        counts = {(True, True): 1, (True, False): 1 + (a == b), (False, True): int(a != b), (False, False): 1}
        for (first, second), count in counts.items():
            rows, weights, k, k_par = rules.clustering[2 - first - second]
            if count and rows.size:
                slots = [a.clustering(table, k, k_par, first), b.clustering(table, k, k_par, second)]
                table.add(
                    self._component("clustering"), rows, count * weights, *slots, table.slots(gain, k_par)
                )
        rows, weights, k, k_par = rules.one_halo
        if rows.size and (a.has_satellites or b.has_satellites) and a.haloes and b.haloes:
            if isinstance(a.haloes, GalaxyProfile):
                within = table.slots(WithinHaloes(a.cosmology, a.haloes, b.haloes, a.z), k, k_par)
            else:
                within = table.slots(OneHalo(a.cosmology, a.haloes, b.haloes), a.z, k)
            table.add(self._component("one-halo"), rows, weights, within, table.slots(gain, k_par))
        if shot_noise and rules.shot_noise[0].size:
            self._add_shot_noise(table, *rules.shot_noise)

    def add_trial(self, table: TermTable, trial: Trial) -> None:
        """What its `share` could add, as `ShareTrials` describes."""
        a, galaxies = self.a, self.b.galaxies
        if not (self.share and a.transition and galaxies):
            return
        rows, weights, k_par = self._rules(table.grids).shot_noise
        if trial == "typical":
            light = table.slots(TypicalLight(a.cosmology, a.transition.profile, gaussian_damping), a.z, k_par)
            table.add(self.share, rows, weights, table.slots(a.gain, a.z), light)
        elif galaxies.density_per_deg2:
            self._add_own_light(table, self.share, Linear(1.0))

    def _component(self, part: str) -> str:
        return self.joined or self.prefix + part

    @cached_property
    def _k(self) -> Array:
        return np.hypot(self.modes.k_perp, self.modes.k_par)

    @cached_property
    def _matter(self) -> Array:
        # The directions of one wavenumber differ only in their last digits.
        k, index = np.unique(self._k.astype(np.float32), return_inverse=True)
        return self.a.cosmology.matter_power(k.astype(float), self.a.z)[index]

    @property
    def _fingers_power(self) -> float:
        """Each line brings the root of its own damping, but galaxies move as the line's emitters do."""
        return 0.5 if self.b.transition else 1.0

    @property
    def _free_fingers(self) -> tuple[Fingers, ...]:
        return tuple(
            each for each in (self.a.fingers, self.b.fingers) if each and isinstance(each.sigma, str)
        )

    def _rules(self, grids: Grids) -> _Rules:
        if grids.multipole not in self._known_rules:
            a, b, modes = self.a, self.b, self.modes
            fixed = [each for each in (a.fingers, b.fingers) if each and each not in self._free_fingers]
            moving = math.prod(
                (each(modes.k_par, {}) ** self._fingers_power for each in fixed), start=modes.weight
            )
            has_widths = a.has_widths or b.has_widths
            k = self._k * (a.has_satellites or b.has_satellites)
            lattice = Lattice(modes.row, [k, modes.k_par * bool(has_widths or self._free_fingers)], grids)
            kaiser = self.growth_rate * (modes.k_par / self._k) ** 2
            self._known_rules[grids.multipole] = _Rules(
                [lattice.terms(moving * self._matter * kaiser**power) for power in range(3)],
                lattice.terms(moving),
                Lattice(modes.row, [modes.k_par * has_widths], grids).terms(
                    modes.weight if self.shot_weight is None else self.shot_weight
                ),
            )
        return self._known_rules[grids.multipole]

    def _add_shot_noise(self, table: TermTable, rows: Indices, weights: Array, k_par: Array) -> None:
        a, b, component = self.a, self.b, self._component("shot noise")
        gains = [table.slots(each.gain, a.z) for each in (a, b)]
        if a.transition and b.transition:
            same = SameGalaxy(a.cosmology, (a.transition.profile, b.transition.profile))
            table.add(component, rows, weights, *gains, table.slots(same, a.z, k_par))
        elif isinstance(a.haloes, GalaxyProfile) and isinstance(b.haloes, Occupation) and not b.is_counted:
            centrals = WithinHaloes(a.cosmology, a.haloes, b.haloes, a.z, centrals=True)
            table.add(component, rows, weights, *gains, table.slots(centrals, 0.0, k_par))
        elif self.share and table.grids.ranges.get(self.share, (0, 0)) != (0, 0):
            self._add_own_light(table, component, Linear(self.share))
        elif a == b and a.is_counted:
            table.add(component, rows, weights / a.number_density(), table.slots(Linear(1.0), a.z))
        elif a == b:
            table.add(component, rows, weights, gains[0])

    def _add_own_light(self, table: TermTable, component: str, share: Linear) -> None:
        """The `share` is that at the peak of n(z), and follows n(z) elsewhere."""
        a, b = self.a, self.b
        assert b.galaxies
        rows, weights, k_par = self._rules(table.grids).shot_noise
        volume = b.galaxies.nz(np.array(b.z)) / b.galaxies.nz.peak / b.number_density()
        slots = (
            table.slots(a.gain, a.z),
            a.clustering(table, 0 * k_par, k_par, False),
            table.slots(share, 0.0),
        )
        table.add(component, rows, weights * volume, *slots)

    def _add_amplitudes(self, table: TermTable, line: ModelledLine) -> None:
        transition, modes = self.a.transition, self.modes
        assert transition
        if self.a != self.b or self.prefix or not modes.is_monopole[modes.row].all():
            raise line.only_monopole
        line.require_redshifts(np.array([self.a.z]))
        unit = line_unit_in_jy_sr(line.model.unit or "Jy/sr", transition.nu_GHz / (1 + self.a.z))
        parts: dict[str, tuple[str, Array | float]] = {
            "clustering": ("A_clust", self._matter),
            "shot noise": ("P_shot", (line.model.h or 1.0) ** -3),
        }
        lattice = Lattice(modes.row, [], table.grids)
        for component, (key, shape) in parts.items():
            rows, weights = lattice.terms((transition.ratio * unit) ** 2 * shape * modes.weight)
            table.add(component, rows, weights, table.slots(Linear(line.model.constants.get(key, key)), 0.0))
