"""The shot noise of lines and dust in angular spectra: one galaxy that is seen in both fields of a pair."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from faintline.core.arrays import Array
from faintline.physics.cosmology import Z_NEAREST
from faintline.physics.units import C_KM_S, SR_PER_DEG2
from faintline.theory.emission import Emission
from faintline.theory.emitters import ContinuumAmplitude, Source
from faintline.theory.engine.grids import Grids, Overlap
from faintline.theory.engine.terms import Factor, Linear, Projection, TermTable
from faintline.theory.fields import Galaxies, Intensity
from faintline.theory.galaxy_sums import SameGalaxy
from faintline.theory.observables.line_spread import NO_CHANGE, REACH_MPC, Corners, Responses, overlap_change
from faintline.theory.occupation import Occupation
from faintline.theory.own_light import CountedCentrals, Trial, TypicalLight
from faintline.theory.parameters import share_parameter
from faintline.theory.profiles import GalaxyProfile
from faintline.theory.redshift_errors import reweighted

Pair = tuple[str, ...]
OverlapOf = Callable[[Source, Source, str, str], Overlap | None]
"""The product of two sources' kernels, in the spectrum of two fields."""


@dataclass(frozen=True, eq=False)
class _Meeting:
    """Where a line meets another source: their kernels' product, and what the lines' widths change of it.

    Kernels that only widths join have no `overlap`, and meet at `z`.
    """

    overlap: Overlap | None
    change: Array
    z: float


@dataclass(frozen=True, eq=False)
class _Part:
    """A line or dust with another, or a line with a `sample`, of which `share` may give the light."""

    line: Source
    other: Source
    meeting: _Meeting
    sample: str = ""
    share: str | None = None

    @property
    def has_dust(self) -> bool:
        return _is_dust(self.line) or _is_dust(self.other)


def are_line_and_occupation(a: Source, b: Source) -> bool:
    """Whether the light of counted central galaxies is among these sources' shot noise."""
    return any(_is_line(line) and isinstance(other.profile, Occupation) for line, other in ((a, b), (b, a)))


def pairs_with_a_cut(emission: Emission, pairs: Iterable[Sequence[str]]) -> list[Pair]:
    """Those whose dust has a shot noise that the model can predict. Without a cut it would be infinite."""
    return [
        tuple(pair)
        for pair in pairs
        if emission.flux_cuts.keys() & pair
        and all(isinstance(emission.sky[name], Intensity) for name in pair)
    ]


def _is_line(source: Source) -> bool:
    """Whether single galaxies give a source, each at one frequency."""
    return isinstance(source.profile, GalaxyProfile) and source.unbiased is not None


def _is_dust(source: Source) -> bool:
    return isinstance(source.amplitude, ContinuumAmplitude)


class ShotNoise:
    """The terms of the lines in some `pairs` of fields, and of the dust in those that are `dusty`.

    They are the same at every multipole. A line meets the dust in the pairs that are both.
    """

    def __init__(
        self, emission: Emission, pairs: Collection[Pair], dusty: Collection[Pair], overlap_of: OverlapOf
    ) -> None:
        self._emission = emission
        self._cosmology = emission.sky.cosmology
        self._overlap_of = overlap_of
        self._corners = cache(Corners.of)
        self._sources = cache(self._sources_of)
        pairs = pairs if emission.may_have_lines else ()
        found = {
            pair: list(self._parts_of(*pair, lines=pair in pairs, dust=pair in dusty))
            for pair in dict.fromkeys([*pairs, *dusty])
        }
        self._parts = {pair: parts for pair, parts in found.items() if parts}
        for share, fields in self.shares.items():
            for field in fields if share in emission.shares else ():
                emission.sky.require_density(field, share)

    @property
    def pairs(self) -> list[Pair]:
        """Those that can have any from the lines alone."""
        return [pair for pair, parts in self._parts.items() if not all(part.has_dust for part in parts)]

    @property
    def has_spills(self) -> bool:
        """Whether any fields are joined by nothing but lines' widths."""
        return any(not part.meeting.overlap for parts in self._parts.values() for part in parts)

    @property
    def shares(self) -> dict[str, list[str]]:
        """The parameters that the terms can use, given or not, each with its galaxy fields."""
        fields: dict[str, dict[str, None]] = defaultdict(dict)
        for part in (part for parts in self._parts.values() for part in parts):
            if part.share:
                fields[part.share][part.sample] = None
        return {name: list(each) for name, each in fields.items()}

    def add_terms(
        self, table: TermTable, rows: Mapping[Pair, Sequence[int]], response: Array, *, spills: bool = True
    ) -> None:
        """Add to these `rows` of each pair. `response` is what each row makes of a constant spectrum."""
        parts = [
            (pair, part)
            for pair in rows
            for part in self._parts.get(pair, ())
            if (spills or part.meeting.overlap) and (not part.share or part.share in self._emission.shares)
        ]
        self._add(table, parts, rows, response, None)

    def add_trials(
        self,
        table: TermTable,
        rows: Mapping[Pair, Sequence[int]],
        response: Array,
        trial: Trial,
    ) -> None:
        """As `ShareTrials` asks."""
        parts = [
            (pair, part)
            for pair in rows
            for part in self._parts.get(pair, ())
            if part.share and (trial == "typical" or self._sample(part).density_per_deg2)
        ]
        self._add(table, parts, rows, response, trial)

    def _add(
        self,
        table: TermTable,
        parts: Sequence[tuple[Pair, _Part]],
        rows: Mapping[Pair, Sequence[int]],
        response: Array,
        trial: str | None,
    ) -> None:
        # All the terms that sum over the same galaxies share one factor, and so one matrix product.
        alike = defaultdict(list)
        for pair, part in parts:
            alike[part.line.profile, None if part.share else part.other.profile].append((pair, part))
        for (profile, other), members in alike.items():
            assert isinstance(profile, GalaxyProfile)
            by_volume = other is not None or trial == "typical"
            rules = [self._rule(part.meeting, table.grids, by_volume) for _, part in members]
            z, narrow, change = (np.concatenate(each) for each in zip(*rules, strict=True))
            # As a projection, it is offered a shortcut.
            sums = Projection([self._sum(profile, other, narrow, change, trial)])
            numbers = np.arange(z.size, dtype=float)
            slots = table.slots(sums, sums.add(np.ones((z.size, 1)), z[:, None], numbers[:, None]))
            ends = np.cumsum([len(nodes) for nodes, _, _ in rules])
            for (pair, part), (nodes, _, _), end in zip(members, rules, ends, strict=True):
                name, weight, amplitude = self._scaling(part, trial)
                where = np.array(rows[pair])[:, None]
                other_slots = table.slots(amplitude, nodes, *part.other.channel)
                moved = reweighted(
                    table, other_slots, part.meeting.overlap, part.other.motion, by_volume=by_volume
                )
                amplitudes = table.slots(part.line.amplitude, nodes, *part.line.channel), moved
                table.add(name, where, weight * response[where], *amplitudes, slots[end - len(nodes) : end])

    def _sum(
        self, profile: GalaxyProfile, other: object, narrow: Array, change: Array, trial: str | None
    ) -> Factor:
        """The sum over galaxies. Its coordinates are z and the number of the term."""
        if isinstance(other, GalaxyProfile):
            return SameGalaxy(self._cosmology, (profile, other), Responses(narrow, change, 2))
        responses = Responses(narrow, change, 1)
        if isinstance(other, Occupation):
            return CountedCentrals(self._cosmology, profile, other, responses)
        if trial == "typical":
            return TypicalLight(self._cosmology, profile, responses)
        return SameGalaxy(self._cosmology, (profile,), responses)

    def _scaling(self, part: _Part, trial: str | None) -> tuple[str, float, Factor]:
        """A part's component, its fixed weight, and the amplitude that is not the line's."""
        line, other = part.line, part.other
        names = sorted({source.component for source in (line, other) if source.emits})
        name = part.share if trial and part.share else f"{' x '.join(names)} shot noise"
        if not part.share:
            return name, line.gain * other.gain, other.amplitude
        if trial == "typical":
            return name, line.gain, Linear(1.0)
        # The share is that at the peak of n(z), and follows n(z) elsewhere.
        sample = self._sample(part)
        per_sr = (sample.density_per_deg2 or math.nan) / SR_PER_DEG2
        return name, line.gain / (per_sr * sample.nz.peak), Linear(1.0 if trial else part.share)

    def _sample(self, part: _Part) -> Galaxies:
        sample = self._emission.sky[part.sample]
        assert isinstance(sample, Galaxies)
        return sample

    def _rule(self, meeting: _Meeting, grids: Grids, by_volume: bool) -> tuple[Array, Array, Array]:
        """Redshift nodes, each one's weight for narrow lines, and the change in that at each width."""
        if common := meeting.overlap:
            z, basis = common.nodes(grids)
            weights = basis @ self._geometry(common.z) if by_volume else basis.sum(axis=1)
            portions = np.abs(basis.sum(axis=1)) / np.abs(basis.sum(axis=1)).sum()
        else:
            z, weights, portions = np.array([meeting.z]), np.zeros(1), np.ones(1)
        return z, weights, np.outer(portions * (self._geometry(z) if by_volume else 1), meeting.change)

    def _geometry(self, z: Array) -> Array:
        return self._cosmology.hubble(z) / C_KM_S / self._cosmology.comoving_distance(z) ** 2

    def _sources_of(self, name: str, lines: bool, dust: bool) -> tuple[list[Source], Array, Array]:
        """A field's galaxies, `lines` or `dust`, and the redshifts between which each can meet another."""
        is_sample = isinstance(self._emission.sky[name], Galaxies)
        sources = [
            source
            for source in self._emission.sources(name)
            if (is_sample and source.unbiased) or (lines and _is_line(source)) or (dust and _is_dust(source))
        ]
        low, high = np.reshape([source.kernel.knots[[0, -1]] for source in sources], (-1, 2)).T
        reach = REACH_MPC / 2 * self._cosmology.hubble(high) / C_KM_S
        return sources, low - reach, high + reach

    def _parts_of(self, first: str, second: str, *, lines: bool, dust: bool) -> Iterator[_Part]:
        sky = self._emission.sky
        if isinstance(sky[first], Galaxies):
            first, second = second, first
        if isinstance(sky[first], Galaxies):
            return
        (ours, low_a, high_a), (others, low_b, high_b) = (
            self._sources(name, lines, dust) for name in (first, second)
        )
        for i, j in zip(*np.nonzero((low_a[:, None] < high_b) & (low_b < high_a[:, None])), strict=True):
            line, other = ours[i], others[j]
            if not (line.gain and other.gain and (meeting := self._meet(line, other, first, second))):
                continue
            if other.emits:
                yield _Part(line, other, meeting)
            elif other.profile and not (
                _profile(line).without_haloes or getattr(sky[second], "counted", False)
            ):
                yield _Part(line, other, meeting, second)
            else:
                share = share_parameter(line.component, getattr(sky[second], "sample", None) or second)
                yield _Part(line, other, meeting, second, share)

    def _meet(self, line: Source, other: Source, *names: str) -> _Meeting | None:
        common = self._overlap_of(line, other, *names)
        if common:
            z = float(np.average(common.z, weights=np.abs(common.weight)))
        else:
            z = float(np.clip(other.kernel.knots[0], *line.kernel.knots[[0, -1]]))
            low, high = self._emission.z_limits(line, *names)
            if not max(low, Z_NEAREST) < z < high:
                return None
        change = None
        is_smooth = _is_dust(line) or _is_dust(other)
        if not is_smooth and any(_profile(each).has_widths for each in (line, other) if each.emits):
            corners = self._corners(line.kernel), self._corners(other.kernel)
            change = overlap_change(*corners, float(self._cosmology.hubble(z)) / C_KM_S)
        if change is None:
            return _Meeting(common, NO_CHANGE, z) if common else None
        return _Meeting(common, change, z)


def _profile(line: Source) -> GalaxyProfile:
    assert isinstance(line.profile, GalaxyProfile)
    return line.profile
