"""3D power spectra of weighted cubes, with their windows and covariance."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import combinations, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest
from faintline.records.modes import PowerWindows
from faintline.records.power_spectra import PowerSpectra
from faintline.spectra.box import Box, BoxField
from faintline.spectra.box_bins import Bins, Shells, Transfer
from faintline.spectra.box_errors import GaussianErrors, Kernel, positive_definite, transfer_covariance
from faintline.spectra.box_grid import BoxGrid, BoxModes
from faintline.spectra.box_levels import Levels, PairLevels, SplitPowers
from faintline.spectra.box_response import Response
from faintline.spectra.box_rows import Pair, Rows, left_by
from faintline.spectra.box_sources import BrightSources


def _common_box(fields: Mapping[str, BoxField]) -> Box:
    """That with the thickest channels, whose modes all the `fields` have."""
    box = max((field.box for field in fields.values()), key=lambda each: each.length / each.position.size)
    for name, field in fields.items():
        if field.box.cosmology != box.cosmology or abs(math.log1p(field.box.z) - math.log1p(box.z)) > 1e-3:
            raise InputError(f"{name}: all boxes need one cosmology and one z, which `Box.of` takes")
        if field.box.shape != box.shape or not math.isclose(field.box.angle, box.angle, rel_tol=1e-4):
            raise InputError(f"{name}: all fields need the same pixels")
    return box


class _Powers(NamedTuple):
    """A field's `mean` over its splits, its raw `total` power, and what several `splits` tell of noise."""

    mean: BoxModes
    total: Array
    splits: SplitPowers | None = None
    noise: BoxModes | None = None  # the difference of two splits

    @property
    def signal(self) -> Array:
        """The mean cross-power of all pairs of splits, or the total if there is only one."""
        if not self.splits:
            return self.total
        count = len(self.splits.scatter)
        return self.total - sum(self.splits.scatter) / (count * (count - 1))


class BoxEstimator:
    """Spectra of the named `fields`, which share their pixels and their volume, in any of `binnings`.

    What depends on the weights alone is computed once, when it is first needed. The fine cells are rings at
    `k_perp` by each of `k_par`, in 1/Mpc, and hold `counts` independent modes.
    """

    def __init__(self, fields: Mapping[str, BoxField], binnings: Sequence[Bins]) -> None:
        if not fields or not binnings:
            raise InputError("an estimator needs a field and some bins")
        self.fields, self._binnings = dict(fields), list(binnings)
        self._grid = grid = BoxGrid(_common_box(fields), binnings)
        self.k_perp, self.k_par, self.counts = grid.k_perp, grid.k_par, grid.counts
        self._responses: dict[frozenset[str], Response] = {}
        self._rows = lru_cache(maxsize=16)(self._new_rows)
        self._errors = GaussianErrors(grid, self.fields)

    def transform(self, name: str, data: Any) -> BoxModes:
        """The modes of a cube of `data` of the field `name`. They are in single precision if the data are."""
        self._require_fields([name])
        field = self.fields[name]
        return BoxModes(name, self._grid.transform(field, data), self._grid, field.box)

    def power(self, first: BoxModes, second: BoxModes) -> Array:
        """The raw cross-power of `first` and `second` in the (ring, k_par) fine cells, not normalised."""
        return self._grid.in_cells(self._products(first, second))

    def values(
        self, first: BoxModes, second: BoxModes, bins: Bins, transfer: Transfer | None = None
    ) -> Array:
        """The cross-power of `first` and `second` in `bins`, with any `transfer` divided out."""
        return self._rows((first.field, second.field), bins, transfer).pieces @ self._products(first, second)

    def spectra(
        self,
        modes: Sequence[BoxModes],
        bins: Bins,
        pairs: Sequence[Pair] | None = None,
        transfers: Mapping[Pair, Transfer] | None = None,
    ) -> PowerSpectra:
        """The spectra in `bins` of some `pairs` of fields, by default all, in the cubes' unit and Mpc.

        Several `modes` of one field are splits with independent noise, which its own spectrum is then free
        of. `transfers` has the cleaning's transfer for each pair that has one.
        """
        given_fields = [name for name in self.fields if any(each.field == name for each in modes)]
        splits = {name: [each for each in modes if each.field == name] for name in given_fields}
        pairs = [(a, b) for a, b in pairs or combinations_with_replacement(splits, 2)]
        self._require_fields(name for pair in [*pairs, *(transfers or ())] for name in pair)
        names = list(dict.fromkeys(name for pair in pairs for name in pair))
        if not names or set(names) - set(splits):
            raise InputError(f"there are modes of {list(splits)}, and the pairs need those of {names}")
        given = {frozenset(pair): each for pair, each in (transfers or {}).items()}
        rows = [self._rows(pair, bins, given.get(frozenset(pair))) for pair in pairs]

        own = {name: self._powers(splits[name]) for name in names}
        raw = {frozenset([name]): powers.signal for name, powers in own.items()}
        raw |= {frozenset((a, b)): self._products(own[a].mean, own[b].mean) for a, b in combinations(own, 2)}
        value = np.concatenate([each.pieces @ raw[frozenset(each.pair)] for each in rows])

        levels = self._fitted_levels(own, raw, given)
        further = {frozenset(each.pair): self._further(each, own, levels) for each in rows}
        covariance = positive_definite(self._errors.covariance(rows, levels, further))
        covariance += self._sources.covariance(rows, {name: splits[name] for name in names})
        covariance += transfer_covariance(rows, levels)
        return self._record(bins, rows, value, covariance)

    def null(
        self, first: BoxModes, second: BoxModes, bins: Bins, transfer: Transfer | None = None
    ) -> PowerSpectra:
        """The cross-power of `first` and `second` in `bins`, with its covariance if they are independent.

        Any `transfer` is divided out, and says which modes are left out.
        """
        rows = self._rows((first.field, second.field), bins, transfer)
        levels = [
            self._levels.own(
                each.field, self._response(each.field, each.field), rows.left, self._products(each, each)
            )
            for each in (first, second)
        ]
        value = rows.pieces @ self._products(first, second)
        further = self._errors.further_coupling(first, second, levels, rows.left.sum(axis=0) > 0)
        covariance = self._errors.term(rows, rows, levels[0], levels[1], further)
        return self._record(bins, [rows], value, positive_definite(covariance))

    def noise_covariance(
        self, splits: Sequence[BoxModes], bins: Bins, transfer: Transfer | None = None
    ) -> tuple[Sequence[Mapping[str, float]], Array]:
        """The rows in `bins` of the spectrum across a field's `splits`, and their covariance from noise.

        The sky is held as it is, so there is no sample variance. Any `transfer` is divided out.
        """
        name, powers = splits[0].field, self._powers(splits)
        rows = self._rows((name, name), bins, transfer)
        levels = self._levels.own(name, rows.response, rows.left, powers.total, powers.splits)
        further = self._further(rows, {name: powers}, {frozenset([name]): levels})
        both, sky = (self._errors.term(rows, rows, own, own, further) for own in (levels, levels[:1]))
        is_noisy = (np.diag(both) > np.diag(sky)).all()
        return rows.columns, positive_definite(2 * (both - sky)) if is_noisy else np.zeros_like(sky)

    def precisions(self, name: str, bins: Shells, transfer: Transfer | None = None) -> Array:
        """The inverse variance, up to a factor, that white noise gives the monopole of the field `name`.

        It is 0 for those of `bins` that have no row. Any `transfer` is divided out.
        """
        rows, grid = self._rows((name, name), bins, transfer), self._grid
        variances = rows.untilted.power(2) @ (1 / (grid.piece_size * grid.signs[grid.piece_step]))
        found = np.zeros(len(bins.k_edges) - 1)
        for row, variance in zip(rows.columns, variances, strict=True):
            if row["multipole"] == 0:
                found[np.searchsorted(bins.k_edges, row["k_min"])] = 1 / variance
        return found

    @cached_property
    def _levels(self) -> Levels:
        return Levels(self._grid, self.fields)

    @cached_property
    def _sources(self) -> BrightSources:
        return BrightSources(self._grid, self.fields)

    def _require_fields(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self.fields:
                raise InputError(f"there is no field '{name}'; {suggest(name, self.fields)}")

    def _powers(self, splits: Sequence[BoxModes]) -> _Powers:
        mean = reduce(operator.add, splits) * (1 / len(splits))
        total = self._products(mean, mean)
        if len(splits) == 1:
            return _Powers(mean, total)
        scatter = [self._products(each, each) for each in (split - mean for split in splits)]
        noise = splits[0] - splits[1]
        return _Powers(mean, total, SplitPowers(scatter, self._products(mean, noise)), noise)

    def _further(self, rows: Rows, own: Mapping[str, _Powers], levels: PairLevels) -> Kernel | None:
        """The coupling that the noise of one of the fields of `rows` shows with the mean of the other."""
        for a, b in (rows.pair, rows.pair[::-1]):
            if noise := own[a].noise:
                both = levels[frozenset([a])][1:], levels[frozenset([b])]
                return self._errors.further_coupling(noise, own[b].mean, both, rows.left.sum(axis=0) > 0)
        return None

    def _fitted_levels(
        self,
        own: Mapping[str, _Powers],
        raw: Mapping[frozenset[str], Array],
        transfers: Mapping[frozenset[str], Transfer],
    ) -> PairLevels:
        """Those of every pair of the fields, from their `own` powers and the `raw` ones of the pairs."""
        levels = {}
        for name, powers in own.items():
            key = frozenset([name])
            # Without its own, a cleaned field has about the transfer of its cross-spectra.
            related = [each for pair, each in transfers.items() if name in pair]
            fallback = related[0] if related and not self.fields[name].galaxies else None
            left, response = left_by(transfers.get(key, fallback), self._grid), self._response(name, name)
            levels[key] = self._levels.own(name, response, left, powers.total, powers.splits)
        for a, b in combinations(own, 2):
            key, both = frozenset((a, b)), [levels[frozenset([name])] for name in (a, b)]
            left, seen = left_by(transfers.get(key), self._grid), (own[a].total, own[b].total, raw[key])
            levels[key] = self._levels.shared((a, b), self._response(a, b), left, seen, both)
        return levels

    def _products(self, first: BoxModes, second: BoxModes) -> Array:
        if first.grid is not self._grid or second.grid is not self._grid:
            raise InputError("these modes are from another estimator")
        return self._grid.products(first, second)

    def _response(self, a: str, b: str) -> Response:
        if (key := frozenset((a, b))) not in self._responses:
            self._responses[key] = Response(self._grid, self.fields[a], self.fields[b])
        return self._responses[key]

    def _new_rows(self, pair: Pair, bins: Bins, transfer: Transfer | None) -> Rows:
        if not any(bins is each for each in self._binnings):
            raise InputError("these bins are not among those that the estimator was built with")
        # Errors in redshift leave galaxies' own shot noise as it is.
        blur = math.hypot(*(self.fields[name].blur for name in pair)) * (pair[0] != pair[1])
        return Rows(pair, self._grid, self._response(*pair), bins, transfer, blur)

    def _record(self, bins: Bins, rows: list[Rows], value: Array, covariance: Array) -> PowerSpectra:
        columns = [
            {"field1": each.pair[0], "field2": each.pair[1], **row} for each in rows for row in each.columns
        ]
        table: dict[str, Any] = {name: [row[name] for row in columns] for name in columns[0]}
        windows = PowerWindows.joined([each.response.windows(each.cells * each.left) for each in rows])
        names = [name for each in rows for name in each.pair]
        errors = {name: float(error) for name in names if (error := self.fields[name].sigma_z)}
        return bins.record(
            **table,
            value=value,
            covariance=covariance,
            windows=windows,
            fiducial=self._grid.box.cosmology,
            sigma_z=errors or None,
        )
