"""Angular power spectra in the Limber approximation, with k = (ell + 1/2) / distance, through windows."""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, product
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.core.quadrature import chebyshev_nodes, lagrange_basis
from faintline.physics.cosmology import Z_MAX, Z_NEAREST
from faintline.physics.units import C_KM_S
from faintline.records.measurements import Windows
from faintline.theory.emission import Emission
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Grids, Kernel, Overlap, overlap
from faintline.theory.engine.terms import Linear, Projection, Setting, TermTable
from faintline.theory.fields import CMBLensing, Galaxies, Template
from faintline.theory.halo_integrals import AtMultipoles, HaloMean, OneHalo
from faintline.theory.lensing import Matter, deflection_factor, early_power
from faintline.theory.observables.blends import blended
from faintline.theory.observables.shot_noise import ShotNoise, are_line_and_occupation, pairs_with_a_cut
from faintline.theory.occupation import Occupation
from faintline.theory.own_light import Trial
from faintline.theory.profiles import Pressure, Profile
from faintline.theory.redshift_errors import Motion, reweighted
from faintline.theory.transition import halofit_ratio

# P(k) is interpolated linearly between these steps in ln(ell + 1/2) and in ln distance, to about 1e-4.
_LN_ELL_STEP = 0.01
_LN_DISTANCE_STEP = 0.005
_DRAFT_PAIRS = 12


def _deposit(x: Array, step: float) -> tuple[Array, csr_array]:
    """The multiples of `step` that bracket `x`, and the (x, multiple) matrix of linear interpolation."""
    below = np.floor(x / step)
    used, column = np.unique(np.column_stack([below, below + 1]), return_inverse=True)
    above = x / step - below
    weights = np.column_stack([1 - above, above]).ravel()
    return used * step, csr_array(
        (weights, column.ravel(), 2 * np.arange(x.size + 1)), shape=(x.size, used.size)
    )


@dataclass(frozen=True, eq=False)
class _Shell:
    """Where two kernels overlap. `geometry` is (H / c) / distance^2 at each redshift."""

    overlap: Overlap
    geometry: Array
    to_distances: csr_array
    distances: Indices


class AngularSpectra:
    """Bandpowers of pairs of fields, one pair a row, in Jy/sr for each intensity field.

    `shot_noise` adds a constant to the spectrum of a pair, in units of that row's `shot_noise_unit`.
    The lines' own shot noise is in every other pair. `line_shot_noise` can insist on it in all, or in none.
    With `dust_shot_noise`, the dust's is in every pair that has a flux cut.
    `transition` is A in the factor 1 + A (R - 1) on the two-halo terms of pairs that have a one-halo term.
    """

    def __init__(
        self,
        emission: Emission,
        pairs: Sequence[Sequence[str]],
        windows: Windows,
        shot_noise: Mapping[tuple[str, str], Setting] | None = None,
        shot_noise_unit: Array | float = 1.0,
        *,
        line_shot_noise: bool | None = None,
        dust_shot_noise: bool = True,
        transition: Setting = 0.0,
    ) -> None:
        if transition and emission.sky.cosmology.power == "halofit":
            raise InputError('transition: with power = "halofit" it would count halofit twice; choose one')
        self.transition = transition
        self._emission = emission
        self._cosmology = emission.sky.cosmology
        self._shot_noise = {tuple(sorted(pair)): level for pair, level in (shot_noise or {}).items()}
        self._response = windows.weights.sum(axis=1)
        self._flat_response = self._response * shot_noise_unit
        self._ln_ell, deposit = _deposit(np.log(windows.ell + 0.5), _LN_ELL_STEP)
        weights = windows.weights @ deposit
        used = np.unique(weights.indices[weights.data != 0])
        self._ln_ell = self._ln_ell[used]
        self._windows, self._window_of_row = np.unique(
            weights[:, used].toarray(), axis=0, return_inverse=True
        )
        self._rows: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, pair in enumerate(pairs):
            self._rows[tuple(sorted(map(str, pair)))].append(row)
        self._shells: dict[tuple[Kernel, Kernel, float, float], _Shell | None] = {}
        self._rules: dict[tuple[_Shell, float], tuple[Array, Array, Array]] = {}
        self._blends = cache(lambda name: blended(emission.sources(name)))
        self._overlaps = cache(overlap)
        self._parts = {pair: self._overlapping_sources(*pair) for pair in self._rows}
        self._first_distance, self._powers = self._tabulate_powers()
        self._predicted = {
            pair: None
            for pair in self._rows
            if (pair not in self._shot_noise if line_shot_noise is None else line_shot_noise)
        }
        dusty = pairs_with_a_cut(emission, self._rows) if dust_shot_noise else []
        self._lines = ShotNoise(emission, self._predicted, dusty, self._overlap)
        self._spills = self._lines.has_spills

    @property
    def size(self) -> int:
        return self._flat_response.size

    @property
    def shares(self) -> dict[str, list[str]]:
        """The parameters `share_LINE_SAMPLE` that it can use, given or not, each with its galaxy fields."""
        return self._lines.shares

    @property
    def with_line_shot_noise(self) -> list[tuple[str, ...]]:
        """The pairs that can have shot noise from a line."""
        return self._lines.pairs

    @property
    def has_one_halo_term(self) -> bool:
        """Whether any of the pairs has."""
        return any(len(_profiles(a, b)) == 2 for parts in self._parts.values() for a, b, _ in parts)

    def draft(self) -> Self:
        """The same, with only a few of the pairs, evenly spread."""
        draft = copy.copy(self.judged())
        pairs = list(self._rows)
        kept = np.unique(np.linspace(0, len(pairs) - 1, _DRAFT_PAIRS).astype(int))
        draft._rows = {pairs[index]: self._rows[pairs[index]] for index in kept}
        return draft if len(pairs) > 2 * _DRAFT_PAIRS else self

    def judged(self) -> Self:
        """Without what lines' widths spill between fields. Far from its source, that is a faint tail."""
        if not self._spills:
            return self
        judged = copy.copy(self)
        judged._spills = False
        return judged

    def add_trials(self, table: TermTable, trial: Trial) -> None:
        """In place of the spectra, what each sample's share of each line's light could add to them."""
        self._lines.add_trials(table, self._rows, self._response, trial)
        self.add_scales(table)

    def add_terms(self, table: TermTable) -> None:
        ln_ell = chebyshev_nodes(self._ln_ell[0], self._ln_ell[-1], round(table.grids.multipole))
        ell_basis = lagrange_basis(ln_ell, self._ln_ell)

        deflection = deflection_factor(np.exp(self._ln_ell) - 0.5)
        projection = cache(Projection)
        ell = np.exp(ln_ell)

        @cache
        def through_windows(bins: tuple[int, ...], lenses: int) -> tuple[Array, Array]:
            """Shaped (window, ell, node), and its sum over ell."""
            windows = self._windows[list(bins), None] * (ell_basis * deflection**lenses)
            return windows.mT, windows.sum(axis=2)[:, None]

        @cache
        def projections(profiles: tuple[Profile, ...], own_light: bool) -> list[Projection]:
            """That of the two-halo term, and of any one-halo term."""
            biases = tuple(AtMultipoles(HaloMean(self._cosmology, profile, True)) for profile in profiles)
            if len(profiles) < 2:
                return [projection(biases)]
            within = AtMultipoles(OneHalo(self._cosmology, profiles[0], profiles[1], own_light))
            return [projection(biases), projection((within,))]

        @cache
        def halo_terms(
            shell: _Shell, profiles: tuple[Profile, ...], bins: tuple[int, ...], own_light: bool, lenses: int
        ) -> list[Indices]:
            """As (window, z node) slots: the two-halo term, then any one-halo term and any transition."""
            z, one_halo, two_halo = self._z_nodes(shell, table.grids)
            windows, flat = through_windows(bins, lenses)
            between, *within = projections(profiles, own_light)
            terms = [(between, two_halo[0] @ windows)]
            if within:
                terms.append((within[0], one_halo[:, None] * flat))
                terms += [(between, excess @ windows) for excess in two_halo[1:]]
            return [table.slots(sums, sums.add(weights, z[:, None], ell)) for sums, weights in terms]

        @cache
        def amplitude(source: Source, shell: _Shell) -> Indices:
            return table.slots(source.amplitude, self._z_nodes(shell, table.grids)[0], *source.channel)

        @cache
        def scaled(
            source: Source, shell: _Shell, other: Motion | None, scale: Linear | None, by_volume: bool
        ) -> Indices:
            """The amplitude, with all that scales a term but for the other source's own amplitude."""
            slots = reweighted(
                table, amplitude(source, shell), shell.overlap, source.motion, other, by_volume=by_volume
            )
            return table.product(slots, table.slots(scale, 1.0)) if scale else slots

        for pair, rows in self._rows.items():
            bins = tuple(self._window_of_row[rows].tolist())
            for a, b, shell in self._parts[pair]:
                profiles = _profiles(a, b)
                name = component_name(a, b)
                is_split = name in ("dust", "galaxies") and len(profiles) == 2
                two, one = (f"{name}, two-halo", f"{name}, one-halo") if is_split else (name, name)
                kinds = [
                    (two, None, False),
                    (one, self._correlation(profiles), True),
                    (two, Linear(self.transition), False),
                ]
                is_counted = pair in self._predicted and are_line_and_occupation(a, b)
                terms = halo_terms(shell, profiles, bins, not is_counted, lens_count(a, b))
                gain = a.gain * b.gain * (2 if pair[0] == pair[1] and a is not b else 1)
                for (component, scale, is_one_halo), haloes in zip(kinds, terms, strict=False):
                    amplitudes = amplitude(a, shell), scaled(b, shell, a.motion, scale, is_one_halo)
                    table.add(component, np.array(rows)[:, None], gain, *amplitudes, haloes)
            if self._is_lensing_alone(*pair):
                early = early_power(self._cosmology, np.exp(self._ln_ell) - 0.5)
                table.add("lensing", rows, self._windows[list(bins)] @ (early * deflection**2))
            if pair in self._shot_noise:
                level = table.slots(Linear(self._shot_noise[pair]), 0.0)
                table.add("shot noise", rows, self._flat_response[rows], level)
        self.add_line_shot_noise(table)
        self.add_scales(table)

    def add_line_shot_noise(self, table: TermTable) -> None:
        """Those of its terms alone, before `add_scales`."""
        self._lines.add_terms(table, self._rows, self._response, spills=self._spills)

    def add_scales(self, table: TermTable) -> None:
        """The calibrations, and a template's share."""
        for pair, rows in self._rows.items():
            table.scale(rows, *self._scales(*pair))

    def _z_nodes(self, shell: _Shell, grids: Grids) -> tuple[Array, Array, Array]:
        """Redshift nodes, and each one's weight in one-halo terms, and with ell in each of `_powers`."""
        if (key := (shell, grids.redshift)) not in self._rules:
            z, basis = shell.overlap.nodes(grids)
            basis = basis * shell.geometry
            powers = self._powers[:, shell.distances - self._first_distance]
            self._rules[key] = z, basis.sum(axis=1), (basis @ shell.to_distances) @ powers
        return self._rules[key]

    def _correlation(self, profiles: tuple[Profile, ...]) -> Linear | None:
        """1 + rho_gy, if this is a one-halo term of counted galaxies and gas."""
        rho = self._emission.gas_correlation
        return Linear(1.0, rho) if rho and {*map(type, profiles)} == {Occupation, Pressure} else None

    def _is_lensing_alone(self, *names: str) -> bool:
        return all(isinstance(self._emission.sky[name], CMBLensing) for name in names)

    def _scales(self, first: str, second: str) -> list[Setting]:
        sky = self._emission.sky
        scales = [sky[first].calibration, sky[second].calibration]
        for name, other in ((first, second), (second, first)):
            if isinstance(template := sky[name], Template):
                if not isinstance(sky[other], Galaxies):
                    raise InputError(
                        f"{name} x {other}: a template can be crossed only with a galaxies field"
                    )
                scales.append(template.alpha.get(other, 0.0))
        return scales

    def _overlapping_sources(self, first: str, second: str) -> list[tuple[Source, Source, _Shell]]:
        emission = self._emission
        parts = []
        limited = [
            [(source, *emission.z_limits(source, first, second)) for source in self._blends(name)]
            for name in (first, second)
        ]
        pairs = combinations_with_replacement(limited[0], 2) if first == second else product(*limited)
        for (a, low_a, high_a), (b, low_b, high_b) in pairs:
            key = (a.kernel, b.kernel, max(low_a, low_b, Z_NEAREST), min(high_a, high_b))
            if key not in self._shells:
                self._shells[key] = self._shell(self._overlaps(key[:2], *key[2:], angular=True))
            if shell := self._shells[key]:
                parts.append((a, b, shell))
        return parts

    def _overlap(self, a: Source, b: Source, *names: str) -> Overlap | None:
        lows, highs = zip(*(self._emission.z_limits(source, *names) for source in (a, b)), strict=True)
        return self._overlaps((a.kernel, b.kernel), max(*lows, Z_NEAREST), min(highs), angular=True)

    def _shell(self, common: Overlap | None) -> _Shell | None:
        if common is None:
            return None
        distance = self._cosmology.comoving_distance(common.z)
        ln_distances, to_distances = _deposit(np.log(distance), _LN_DISTANCE_STEP)
        geometry = self._cosmology.hubble(common.z) / C_KM_S / distance**2
        return _Shell(
            common, geometry, to_distances, np.rint(ln_distances / _LN_DISTANCE_STEP).astype(np.intp)
        )

    def _tabulate_powers(self) -> tuple[int, Array]:
        """The index of the nearest distance in use, and from there P and any P (R - 1) on (distance, ell)."""
        used = np.unique(
            np.concatenate(
                [shell.distances for shell in self._shells.values() if shell] or [np.zeros(1, int)]
            )
        )
        distance = np.exp(used * _LN_DISTANCE_STEP)[:, None]
        z = np.minimum(self._cosmology.redshift_at(distance), Z_MAX)
        k = np.exp(self._ln_ell) / distance
        powers = np.zeros((1 + bool(self.transition), used[-1] - used[0] + 1, self._ln_ell.size))
        powers[:, used - used[0]] = self._cosmology.matter_power(k, z)
        if self.transition:
            powers[1, used - used[0]] *= halofit_ratio(self._cosmology, k, z) - 1
        return int(used[0]), powers


def _profiles(a: Source, b: Source) -> tuple[Profile, ...]:
    """Matter is in haloes where it meets others that are. By itself or with a linear tracer, it is P(k)."""
    profiles = tuple(source.profile for source in (a, b) if source.profile)
    return () if all(isinstance(profile, Matter) for profile in profiles) else profiles


def lens_count(*sources: Source) -> int:
    """How many of them are a convergence."""
    return sum(isinstance(source.profile, Matter) for source in sources)


def component_name(a: Source, b: Source) -> str:
    """The emitters in a term. Tracers are named only when nothing else is there."""
    emitters = sorted({source.component for source in (a, b) if source.emits})
    return " x ".join(emitters) or min(a.component, b.component)
