"""The rows of a measurement that a fit keeps. They are picked first, so that no other row can stop it."""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import numpy as np

from faintline.core.arrays import Array, Flags, Names
from faintline.core.errors import InputError, suggest
from faintline.records.measurements import in_ell_range


@dataclass(frozen=True)
class Cuts:
    """The keys `fields` and `ell_range`. `defined` names the fields that are known to be spelt right."""

    fields: Sequence[str] | None = None
    ell_range: Sequence[float] | None = None
    defined: Collection[str] = ()

    def of_fields(self, names: Names) -> Flags:
        """Which rows involve only the kept fields. `names` is shaped (row, one or two)."""
        if self.fields is None:
            return np.ones(len(names), dtype=bool)
        lower = np.char.lower(names)
        for name in self.fields:
            if name.lower() not in lower:
                known = dict.fromkeys(names.ravel().tolist())
                raise InputError(f"fields: the file has no field '{name}'; {suggest(name, known)}")
        kept = np.isin(lower, [name.lower() for name in self.fields]).all(axis=1)
        if not kept.any():
            raise InputError("fields: the selection leaves no rows")
        return np.asarray(kept)

    def of_multipoles(self, kept: Flags, ell: Array) -> Flags:
        """Those of the `kept` rows that are not known to lie outside `ell_range`."""
        if self.ell_range:
            kept = kept & (in_ell_range(ell, *self.ell_range) | np.isnan(ell))
            if not kept.any():
                raise InputError("ell_range: the selection leaves no rows")
        return kept

    def misspelt(self, names: Names, bins: Sequence[Hashable]) -> tuple[int, str, str] | None:
        """A row that `fields` drops, its name, and the kept name that it seems to stand for.

        Such a name is like the kept one, and its rows fill the gaps in that one's `bins`.
        """
        if self.fields is None:
            return None
        rows = np.char.lower(names).tolist()
        kept = {name.lower(): name for name in self.fields}
        counts = Counter(name for row in rows for name in row)
        present = {(*sorted(row), place) for row, place in zip(rows, bins, strict=True)}
        known = {*kept, *map(str.lower, self.defined), ""}
        dropped: dict[str, list[int]] = {}
        for index, row in enumerate(rows):
            if len(others := set(row) - kept.keys()) == 1 and not others & known:
                dropped.setdefault(others.pop(), []).append(index)
        for name, indices in dropped.items():
            for meant in kept:
                if not _are_alike(name, meant, counts[name] / counts[meant]):
                    continue
                mended = [(*sorted(meant if x == name else x for x in rows[i]), bins[i]) for i in indices]
                if present.isdisjoint(mended):
                    return indices[0], str(names[indices[0], rows[indices[0]].index(name)]), kept[meant]
        return None


def _are_alike(name: str, meant: str, share: float) -> bool:
    """Names with other numbers in them are other bands or slices, unless one is rare beside the other."""
    likeness = SequenceMatcher(None, name, meant).ratio()
    if re.findall(r"\d+", name) != re.findall(r"\d+", meant):
        return likeness >= 0.75 and share <= 0.2
    return likeness > 0.6 or name.startswith(meant) or sorted(name) == sorted(meant)


NO_CUTS = Cuts()
