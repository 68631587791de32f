"""What Limber's approximation misses of the two-halo term, and the distortions of redshift space.

A thin source is one shell, with its amplitude at its mean redshift. A deep source, or a line in a wide band,
is a sum of shells.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy.sparse import csc_array, csr_array

from faintline.core.arrays import Array, Indices, Names, Values
from faintline.core.quadrature import lagrange_basis
from faintline.records.measurements import Windows
from faintline.theory.emission import Emission
from faintline.theory.emitters import Source
from faintline.theory.engine.grids import Grids, Kernel
from faintline.theory.engine.terms import Evaluator, Factor, TermTable
from faintline.theory.fields import CMBLensing
from faintline.theory.halo_integrals import HaloMean
from faintline.theory.lensing import deflection_factor
from faintline.theory.observables.layers import Shell, shells_of
from faintline.theory.observables.limber import component_name
from faintline.theory.observables.shells import UNCORRELATED_MPC, Place, Shells, neighbourhoods

LN_ELL_STEP = 0.04  # a cubic follows the baryon wiggles at this spacing
_UNRESOLVED = 0.003  # rms in ln(distance)
_BATCH = 256


@dataclass(frozen=True)
class _Weight:
    """A source's amplitude times its halo mean, if it has one. The coordinates are k, z and any channel."""

    amplitude: Factor
    haloes: HaloMean | None

    @property
    def parameters(self) -> tuple[str, ...]:
        return *self.amplitude.parameters, *(self.haloes.parameters if self.haloes else ())

    def on(self, nodes: Array, grids: Grids) -> Evaluator:
        places, index = np.unique(nodes[:, 1:], axis=0, return_inverse=True)
        amplitude = self.amplitude.on(places, grids)
        ones = np.ones((len(places), 1))
        haloes = self.haloes.on(nodes[:, [1, 0]], grids) if self.haloes else None

        def evaluate(values: Values) -> Array:
            return (amplitude(values) * ones)[index] * (haloes(values) if haloes else 1)

        return evaluate


class ShellCorrection:
    """Terms to add to some `rows` of Limber's spectra. `pairs` and `windows` are those of all the rows.

    They are for lines and galaxies, with their linear distortions if `rsd`. With `smooth` they are for the
    continuum, hot gas and lensing too.
    """

    def __init__(
        self,
        emission: Emission,
        pairs: Names,
        windows: Windows,
        rows: Indices,
        *,
        rsd: bool,
        smooth: bool,
        ln_ell_step: float = LN_ELL_STEP,
    ) -> None:
        self._emission = emission
        self._rsd = rsd
        self._parts = 2 if rsd else 1  # the density, and any distortion
        self.smooth = smooth
        self._shells: list[Shell] = []
        self._sources: list[tuple[Source, int]] = []  # each in one of the shells, which many can share
        self._rows, self._first, self._second = self._pair_up(pairs[rows])
        if not self._rows.size:
            return
        windows = windows[rows]
        lenses = [name for name, entry in emission.sky.fields.items() if isinstance(entry, CMBLensing)]
        ell, basis = _multipole_nodes(windows, ln_ell_step)
        if (count := np.isin(pairs[rows], lenses).sum(axis=1)).any():
            basis = csr_array(basis.multiply(deflection_factor(ell) ** count[:, None]))
        self._weights = self._corrections(ell, basis)
        # A halo's profile is taken at the middle of each window.
        steps, centre_of_row = np.unique(np.rint(np.log(windows.centres + 0.5) / 0.01), return_inverse=True)
        self._centres = np.exp(0.01 * steps)
        self._centre_of_term = centre_of_row[self._rows]
        self._rows = rows[self._rows]
        kinds = {(source.component, source.emits): source for source, _ in self._sources}
        kind = np.array([list(kinds).index((s.component, s.emits)) for s, _ in self._sources], dtype=np.intp)
        self._components = [
            (component_name(a, b), np.flatnonzero((kind[self._first] == i) & (kind[self._second] == j)))
            for (i, a), (j, b) in product(enumerate(kinds.values()), repeat=2)
        ]

    def __bool__(self) -> bool:
        return bool(self._rows.size)

    def add_terms(self, table: TermTable) -> None:
        slots = np.zeros((len(self._sources), self._parts, self._centres.size), dtype=np.intp)
        for index in np.union1d(self._first, self._second):
            source, shell = self._sources[index]
            for part, found in enumerate(self._slots(table, source, self._shells[shell].place)):
                slots[index, part] = found
        gains = np.array([source.gain for source, _ in self._sources])
        for (name, terms), (i, j) in product(self._components, np.ndindex(self._weights.shape[:2])):
            if (terms := terms[self._weights[i, j, terms] != 0]).size:
                a, b, centre = self._first[terms], self._second[terms], self._centre_of_term[terms]
                weights = self._weights[i, j, terms] * gains[a] * gains[b]
                table.add(name, self._rows[terms], weights, slots[a, i, centre], slots[b, j, centre])

    def _slots(self, table: TermTable, source: Source, place: Place) -> Iterator[Indices]:
        """What multiplies the density, and then any distortion, which has no bias, at each window."""
        cosmology = self._emission.sky.cosmology
        k = self._centres / cosmology.comoving_distance(place.z)
        parts = [(source.amplitude, True)]
        if self._rsd and source.unbiased is not None:
            parts.append((source.unbiased, False))
        for amplitude, biased in parts:
            haloes = HaloMean(cosmology, source.profile, biased) if source.profile else None
            yield table.slots(_Weight(amplitude, haloes), k, place.z, *source.channel)

    def _pair_up(self, pairs: Names) -> tuple[Indices, Indices, Indices]:
        """Each term's row and two sources, for those that are near enough to correlate."""
        emission = self._emission

        @cache
        def shells(kernel: Kernel, z_min: float, z_max: float, is_line: bool) -> range:
            first = len(self._shells)
            self._shells += shells_of(emission.sky.cosmology, kernel, z_min, z_max, is_line)
            return range(first, len(self._shells))

        @cache
        def numbers(source: Source, z_min: float, z_max: float) -> range:
            first = len(self._sources)
            knots = source.kernel.knots
            is_line = source.emits and source.unbiased is not None
            found = shells(source.kernel, max(z_min, knots[0]), min(z_max, knots[-1]), is_line)
            self._sources += [(source, shell) for shell in found]
            return range(first, len(self._sources))

        def sources(name: str) -> list[Source]:
            return [source for source in emission.sources(name) if self.smooth or source.unbiased]

        @cache
        def extents(name: str, other: str) -> tuple[Indices, Array, Array]:
            """A field's sources, and the distances between which each can correlate with another."""
            found = [n for s in sources(name) for n in numbers(s, *emission.z_limits(s, name, other))]
            own = [self._shells[self._sources[number][1]] for number in found]
            near, far = (
                np.exp([shell.place.near for shell in own]),
                np.exp([shell.place.far for shell in own]),
            )
            # At low multipoles the faint correlations between many layers add up.
            reach = np.array([np.inf if s.is_layer and self.smooth else UNCORRELATED_MPC / 2 for s in own])
            return np.array(found, dtype=np.intp), near - reach, far + reach

        # A field's limits depend only on the kind of the other, so one field stands for each kind.
        kinds = {type(entry): name for name, entry in emission.sky.fields.items()}
        rows_of: dict[tuple[str, str], list[int]] = {}
        for row, (first, second) in enumerate(pairs.tolist()):
            rows_of.setdefault((first, second), []).append(row)
        terms = [np.empty((3, 0), dtype=np.intp)]
        for (first, second), rows in rows_of.items():
            if sources(first) and sources(second):
                a, near_a, far_a = extents(first, kinds[type(emission.sky[second])])
                b, near_b, far_b = extents(second, kinds[type(emission.sky[first])])
                i, j = np.nonzero((near_a[:, None] < far_b) & (near_b < far_a[:, None]))
                terms.append(
                    np.array([np.repeat(rows, i.size), np.tile(a[i], len(rows)), np.tile(b[j], len(rows))])
                )
        rows_of_terms, a, b = np.hstack(terms)
        # A line that a broad band sees from nearby is as smooth as the continuum, except to a thin shell.
        is_smooth = np.array([s.emits and self._shells[i].is_layer for s, i in self._sources], dtype=bool)
        is_thick = np.array([self._shells[i].is_thick for _, i in self._sources], dtype=bool)
        kept = self.smooth | ~((is_smooth[a] & is_thick[b]) | (is_thick[a] & is_smooth[b]))
        return rows_of_terms[kept], a[kept], b[kept]

    def _corrections(self, ell: Array, basis: csr_array) -> Array:
        """Each term's weight, shaped (density or distortion, the same, term)."""
        parts = self._parts
        weights = np.zeros((parts, parts, self._rows.size))
        shell = np.array([shell for _, shell in self._sources])
        first, second = shell[self._first], shell[self._second]
        for terms, members, places in self._groups(first, second):
            position = np.full(len(self._shells), -1)
            position[members] = np.arange(members.size)
            shares = csc_array(basis[self._rows[terms]])
            kernels = [self._shells[index].kernel for index in members]
            matter = Shells(self._emission.sky.cosmology, kernels, places, ell)
            wanted = np.zeros((members.size, members.size), dtype=bool)
            wanted[position[first[terms]], position[second[terms]]] = True
            for node, (exact, limber) in enumerate(matter.spectra(wanted | wanted.T, rsd=self._rsd)):
                blocks = exact.transpose(1, 3, 0, 2)
                blocks[0, 0] -= limber
                entries = slice(*shares.indptr[node : node + 2])
                some = terms[shares.indices[entries]]
                a, b = position[first[some]], position[second[some]]
                weights[:, :, some] += shares.data[entries] * blocks[:, :, a, b]
        is_distorted = np.array([source.unbiased is not None for source, _ in self._sources])
        weights[1:] *= is_distorted[self._first]
        weights[:, 1:] *= is_distorted[self._second]
        return weights

    def _groups(self, first: Indices, second: Indices) -> Iterator[tuple[Indices, Indices, list[Place]]]:
        """The terms that are worked out together, their shells, and the places that set their resolution."""
        places = [shell.place for shell in self._shells]
        is_thick = np.array([shell.is_thick for shell in self._shells])
        are_thin = ~(is_thick[first] | is_thick[second])
        needed = np.union1d(first[are_thin], second[are_thin])
        for group in neighbourhoods([places[index] for index in needed]):
            members = needed[group]
            yield np.flatnonzero(are_thin & np.isin(first, members)), members, [places[i] for i in members]
        # Beside a thick shell a thin one is not resolved, and needs no other thin one. So they go in batches.
        batch = np.where(is_thick[first], second, first) // _BATCH
        for number in np.unique(batch[~are_thin]):
            terms = np.flatnonzero(~are_thin & (batch == number))
            members = np.union1d(first[terms], second[terms])
            yield (
                terms,
                members,
                [replace(places[i], depth=max(places[i].depth, _UNRESOLVED)) for i in members],
            )


def _multipole_nodes(windows: Windows, step: float) -> tuple[Array, csr_array]:
    """Some multipoles, and the (row, multipole) weights that stand in for the windows."""
    used = np.unique(windows.weights.indices[windows.weights.data != 0])
    ell = windows.ell[used]
    weights = windows.weights[:, used]
    below, share = np.divmod(np.log(ell + 0.5) / step, 1)
    stencil = np.arange(-1.0, 3)
    steps, column = np.unique(below[:, None] + stencil, return_inverse=True)
    if ell.size <= steps.size:
        return ell, weights
    cubic = csr_array((lagrange_basis(stencil, share).T.ravel(), column.ravel(), 4 * np.arange(ell.size + 1)))
    return math.e ** (step * steps) - 0.5, weights @ cubic
