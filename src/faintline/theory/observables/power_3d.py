"""P(k, mu) of line cubes and galaxies, averaged over each row's modes."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Self

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_light import ModelledLine
from faintline.physics.units import line_unit_in_jy_sr
from faintline.records.modes import Modes
from faintline.theory.emission import Emission
from faintline.theory.engine.lattice import Lattice
from faintline.theory.engine.terms import Linear, TermTable
from faintline.theory.fields import LineCube
from faintline.theory.galaxy_sums import SameGalaxy
from faintline.theory.halo_integrals import OneHalo
from faintline.theory.occupation import Occupation
from faintline.theory.parameters import share_parameter
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.redshift_space import Fingers, Gain, WithinHaloes
from faintline.theory.tracers_3d import Tracer, cube_window, redshift_window, rest_frequency, tracers_in

_SAME_REDSHIFT = 1e-3  # in ln(1 + z)


@dataclass(frozen=True, eq=False)
class _Pair:
    """Two tracers of one volume, lines first, and some rows' `modes` in that volume's own frame."""

    a: Tracer
    b: Tracer
    modes: Modes
    prefix: str  # of its components' names
    growth_rate: float
    shot_weight: Array | None = None  # where it is not that of `modes`

    @cached_property
    def k(self) -> Array:
        return np.hypot(self.modes.k_perp, self.modes.k_par)

    @cached_property
    def matter(self) -> Array:
        k, index = np.unique(self.k.astype(np.float32), return_inverse=True)
        return self.a.cosmology.matter_power(k.astype(float), self.a.z)[index]

    @cached_property
    def fingers(self) -> tuple[list[Fingers], float]:
        """The lines' fingers of god, and the power of each. Galaxies move as the line's emitters do."""
        lines = [each for each in (self.a, self.b) if each.transition]
        return [each.fingers for each in lines if each.fingers], 1 / max(len(lines), 1)

    def add_terms(self, table: TermTable, *, shot_noise: bool) -> None:
        a, b, modes = self.a, self.b, self.modes
        if a.line and a.line.model.relation == "amplitudes":
            self._add_amplitudes(table, a.line)
            return
        fingers, share = self.fingers
        free = tuple(each for each in fingers if isinstance(each.sigma, str))
        moving = math.prod(
            (each(modes.k_par, {}) ** share for each in fingers if each not in free), start=modes.weight
        )
        has_satellites = a.has_satellites or b.has_satellites
        along = modes.k_par * bool(free or a.has_widths or b.has_widths)
        lattice = Lattice(modes.row, [self.k * has_satellites, along], table.grids)
        gain = Gain(a.z, (a.gain, b.gain), free, share)
        kaiser = self.growth_rate * (modes.k_par / self.k) ** 2
        # Within one tracer, density x velocity and velocity x density are the same term.
        kinds = {(True, True): 1, (True, False): 1 + (a == b), (False, True): 1 - (a == b), (False, False): 1}
        for (first, second), count in kinds.items():
            rows, weights, k, k_par = lattice.terms(
                count * moving * self.matter * kaiser ** (2 - first - second)
            )
            if rows.size:
                slots = (
                    a.clustering(table, k, k_par, biased=first),
                    b.clustering(table, k, k_par, biased=second),
                )
                table.add(f"{self.prefix}clustering", rows, weights, *slots, table.slots(gain, k_par))
        if has_satellites and a.haloes and b.haloes:
            rows, weights, k, k_par = lattice.terms(moving)
            table.add(
                f"{self.prefix}one-halo",
                rows,
                weights,
                self._one_halo(table, k, k_par),
                table.slots(gain, k_par),
            )
        if shot_noise:
            along = modes.k_par * (a.has_widths or b.has_widths)
            weight = modes.weight if self.shot_weight is None else self.shot_weight
            self._add_shot_noise(table, *Lattice(modes.row, [along], table.grids).terms(weight))

    def _one_halo(self, table: TermTable, k: Array, k_par: Array) -> Indices:
        a, b = self.a, self.b
        assert a.haloes and b.haloes
        if isinstance(a.haloes, GalaxyProfile):
            return table.slots(WithinHaloes(a.cosmology, a.haloes, b.haloes, a.z), k, k_par)
        return table.slots(OneHalo(a.cosmology, a.haloes, b.haloes), a.z, k)

    def _add_shot_noise(self, table: TermTable, rows: Indices, weights: Array, k_par: Array) -> None:
        a, b = self.a, self.b
        gains = [table.slots(each.gain, a.z) for each in (a, b)]
        if a.transition and b.transition:
            same = SameGalaxy(a.cosmology, (a.transition.profile, b.transition.profile))
            slots = [*gains, table.slots(same, a.z, k_par)]
        elif isinstance(a.haloes, GalaxyProfile) and isinstance(b.haloes, Occupation):
            centrals = WithinHaloes(a.cosmology, a.haloes, b.haloes, a.z, centrals=True)
            slots = [*gains, table.slots(centrals, 0.0, k_par)]
        elif name := self.share:
            if table.grids.ranges.get(name, (0, 0)) == (0, 0):
                return
            weights = weights / b.number_density()
            light = a.clustering(table, 0 * k_par, k_par, biased=False)
            slots = [gains[0], light, table.slots(Linear(name), 0.0)]
        elif a == b:
            weights, slots = weights if a.haloes else weights / a.number_density(), gains[:1]
        else:
            return
        table.add(f"{self.prefix}shot noise", rows, weights, *slots)

    @property
    def share(self) -> str | None:
        """The parameter that is the galaxies' share of the line's light, if the model cannot tell it."""
        line, galaxies = self.a.transition, self.b.galaxies
        return share_parameter(line.owner, self.b.name) if line and galaxies and not galaxies.hod else None

    def _add_amplitudes(self, table: TermTable, line: ModelledLine) -> None:
        assert self.a.transition
        if self.a != self.b or self.prefix or not self.modes.is_monopole[self.modes.row].all():
            raise line.only_monopole
        line.require_redshifts(np.array([self.a.z]))
        unit = line_unit_in_jy_sr(line.model.unit or "Jy/sr", self.a.transition.nu_GHz / (1 + self.a.z))
        lattice = Lattice(self.modes.row, [], table.grids)
        for component, key, shape in (("clustering", "A_clust", self.matter), ("shot noise", "P_shot", 1.0)):
            rows, weights = lattice.terms(self.a.transition.ratio**2 * unit**2 * shape * self.modes.weight)
            table.add(component, rows, weights, table.slots(Linear(line.model.constants.get(key, key)), 0.0))


class Power3D:
    """3D spectra of `pairs` of fields, one pair for each row of `modes`, in Mpc^3 and Jy/sr for each cube.

    The modes are in the frame of the cubes' lines, with the distances of `fiducial` if one is given.
    `z` places a pair that has no cube. `sigma_z` gives galaxy fields the rms error of their redshifts.
    Without `rsd` there is no Kaiser term, and without `shot_noise` no term of a galaxy with itself.
    """

    def __init__(
        self,
        emission: Emission,
        pairs: Sequence[Sequence[str]],
        modes: Modes,
        *,
        z: float | None = None,
        fiducial: Cosmology | None = None,
        sigma_z: Mapping[str, float] | None = None,
        rsd: bool = True,
        shot_noise: bool = True,
    ) -> None:
        self.size = modes.size
        self._emission = emission
        self._fiducial = fiducial or emission.sky.cosmology
        self._sigma_z = sigma_z or {}
        self._rsd, self._shot_noise = rsd, shot_noise
        self._rows: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, pair in enumerate(pairs):
            self._rows[tuple(pair)].append(row)
        self._pairs = [each for names in self._rows for each in self._pairs_in(names, modes, z)]

    def judged(self) -> Self:
        """The same with no negative weights, since higher multipoles pass through zero."""
        if all((pair.modes.weight >= 0).all() for pair in self._pairs):
            return self
        judged = copy.copy(self)
        judged._pairs = [
            replace(pair, modes=replace(pair.modes, weight=np.abs(pair.modes.weight))) for pair in self._pairs
        ]
        return judged

    def add_terms(self, table: TermTable) -> None:
        for pair in self._pairs:
            pair.add_terms(table, shot_noise=self._shot_noise)
        for names, rows in self._rows.items():
            table.scale(rows, *(self._emission.sky[name].calibration for name in names))

    def _pairs_in(self, names: Sequence[str], modes: Modes, z: float | None) -> list[_Pair]:
        sky, fiducial = self._emission.sky, self._fiducial
        cosmology = sky.cosmology
        redshifts = [entry.z for name in names if isinstance(entry := sky[name], LineCube)]
        if (z := redshifts[0] if redshifts else z) is None:
            raise InputError(
                f"{' x '.join(names)}: one of the two must be a line_cube, which gives the redshift"
            )
        if not all(_coincide(z, other) for other in redshifts):
            raise InputError(
                f"{' x '.join(names)}: the cubes are at different redshifts, and do not correlate"
            )
        held = [tracers_in(self._emission, name, z) for name in names]
        kept = np.isin(modes.row, self._rows[tuple(names)])
        k_perp, k_par, weight = modes.k_perp[kept], modes.k_par[kept], modes.weight[kept]
        sharp = weight
        for name in names:
            if isinstance(cube := sky[name], LineCube):
                weight = weight * cube_window(cube, rest_frequency(sky, cube), fiducial, k_perp, k_par)
            elif error := self._sigma_z.get(name):
                weight = weight * redshift_window(error, z, fiducial, k_par)
        found = []
        for pair in product(*held):
            a, b = sorted(pair, key=lambda each: each.transition is None)
            if _coincide(a.z, b.z):
                q_par = (1 + a.z) * fiducial.hubble(z) / ((1 + z) * cosmology.hubble(a.z))
                q_perp = cosmology.comoving_distance(a.z) / fiducial.comoving_distance(z)
                own_frame = k_perp / q_perp, k_par / q_par, weight / (q_par * q_perp**2)
                seen = Modes(modes.row[kept], *own_frame, modes.is_monopole)
                growth_rate = float(cosmology.growth_rate(a.z)) if self._rsd else 0.0
                prefix = "" if a.z == z else f"{a.name} "
                # Errors in redshift move galaxies about, which leaves their own shot noise as it is.
                counted = sharp / (q_par * q_perp**2) if a.galaxies else None
                found.append(_Pair(a, replace(b, z=a.z), seen, prefix, growth_rate, counted))
        return found


def _coincide(first: float, second: float) -> bool:
    return abs(math.log1p(first) - math.log1p(second)) < _SAME_REDSHIFT
