"""Anyone's chain in GetDist's or Cobaya's format, read as data alone. GetDist is handed only arrays."""

import math
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from getdist import MCSamples

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.core.memory import require_memory
from faintline.io.chain_descriptions import Description, describe, naming_file
from faintline.io.chain_rows import Rows, chain_files, read_rows
from faintline.io.chains import quiet

MIN_SAMPLES = 10

_MEMORY_PER_BYTE = 5  # the text, its lines, and GetDist's copies of the numbers
# The rank correlation of a row's place with its posterior, above which the rows are in a nested run's order.
_ORDERED = 0.8


@dataclass(frozen=True, eq=False)
class StoredChain:
    """A chain's samples, with what a reader should know of them."""

    samples: MCSamples
    dropped: str  # a sentence on how many rows were dropped, and why
    synthetic: bool
    converged: bool
    caveats: list[str]


def find_root(path: Path) -> Path:
    """The root of a GetDist chain, from the root, any of its files, or a folder that holds just one."""
    files = list(path.glob("*.txt")) if path.is_dir() else [path]
    ending = r"(([._]\d+)?\.txt|\.paramnames|\.ranges|\.properties\.ini|\.updated\.yaml)$"
    roots = {file.parent / re.sub(ending, "", file.name) for file in files}
    roots |= {file.parent / file.stem for file in files if file.suffix == ".txt"}
    described = sorted(root for root in roots if naming_file(root) and chain_files(root))
    if not described and path.is_symlink() and not (target := Path(os.path.realpath(path))).is_symlink():
        return find_root(target)
    if not described:
        raise InputError(f"{path}: there is no run or GetDist chain here (ROOT.txt with ROOT.paramnames)")
    if len(described) > 1:
        raise InputError(f"{path}: name one of the chains here: {', '.join(root.name for root in described)}")
    return described[0]


def read_chain(root: Path, burn_in: float, files: Sequence[Path] = ()) -> StoredChain:
    """Read a chain from `files`, or from all of its own.

    The share `burn_in` is dropped from each file of a Markov chain that says nothing of its burn-in.
    """
    if not 0 <= burn_in < 1:
        raise InputError(f"the burn-in is a share from 0 to below 1, not {burn_in:g}")
    description, files = describe(root), files or chain_files(root)
    size = sum(path.stat().st_size for path in files)
    require_memory(_MEMORY_PER_BYTE * size, f"reading {root}", "thin the chain")
    tables = _whole_tables(root, files)
    names = _names(tables[0], description)
    parts = [_in_order(table, names, description) for table in tables]
    share, reason = _burn_in(parts, description, burn_in)
    skipped = [int(share) if share >= 1 else round(share * len(part)) for part in parts]
    rows = np.concatenate([part[skip:] for part, skip in zip(parts, skipped, strict=True)])
    total = sum(map(len, parts))
    dropped = f"dropped {total - len(rows):,} of {total:,} rows{reason}"
    rows = rows[rows[:, 0] > 0]
    weights, minus_log_posterior = rows[:, 0], rows[:, 1]
    if description.temperature != 1 and len(rows):
        weights = _cooled(root, weights, minus_log_posterior, description.temperature)
        dropped += f"; reweighted from a temperature of {description.temperature:g} to 1"
    relative = weights / weights.max(initial=0)
    if not len(rows) or relative.sum() ** 2 / (relative @ relative) < MIN_SAMPLES:
        raise InputError(
            f"{root}: the chain is too short to draw: its {len(rows):,} rows of any weight "
            f"count for fewer than {MIN_SAMPLES} samples ({dropped})"
        )
    columns = _finite_columns(root, dict(zip(names, rows[:, 2:].T, strict=True)))
    with quiet():
        samples = MCSamples(
            samples=np.column_stack(list(columns.values())),
            weights=weights if _are_counts(weights) else relative,  # whose squares do not overflow
            names=[f"{name}*" if _is_derived(name, description) else name for name in columns],
            labels=[description.labels.get(name, "") for name in columns],
            ranges=_ranges(root, columns, description),
            sampler="nested" if share == 0 and _is_nested(parts, description) else "mcmc",
        )
    return StoredChain(samples, dropped, description.synthetic, description.converged, description.caveats)


def _whole_tables(root: Path, files: Sequence[Path]) -> list[Rows]:
    tables = [read_rows(path) for path in files]
    for table in tables:
        if table.cut_short or not table.lines:
            warnings.warn(
                f"{table.path} is still being written, or was cut short; "
                f"it has {len(table.lines):,} whole rows",
                stacklevel=3,
            )
    if not (filled := [table for table in tables if table.lines]):
        raise InputError(f"{root}: the chain is too short to draw: it has no rows")
    return filled


def _names(table: Rows, description: Description) -> list[str]:
    """The parameters of the columns."""
    if description.named_by_header and not table.header:
        raise InputError(f"{table.path}: the first line, '# weight minuslogpost ...', is missing")
    names = table.header if description.named_by_header else list(description.labels)
    for name in names:
        if not name or "*" in name or "?" in name or names.count(name) > 1:
            raise InputError(
                f"{table.path}: each parameter needs its own name, without * or ?, unlike '{name}'"
            )
    return names


def _in_order(table: Rows, names: list[str], description: Description) -> Array:
    """A table's rows, with the parameters in the order of `names`."""
    values = table.values
    if values.shape[1] != 2 + len(names):
        raise InputError(
            f"{table.path}: there are {values.shape[1]} columns, but the weight, minus log posterior "
            f"and {len(names)} named parameters make {2 + len(names)}"
        )
    if (wrong := np.flatnonzero(~np.isfinite(values[:, 0]) | (values[:, 0] < 0))).size:
        raise InputError(
            f"{table.path}, line {table.lines[wrong[0]]}: the first column is the weight, "
            f"which cannot be {values[wrong[0], 0]:g}"
        )
    if table.header != names and sorted(table.header) == sorted(names):
        return values[:, [0, 1, *(2 + table.header.index(name) for name in names)]]
    if description.named_by_header and table.header not in (names, []):
        raise InputError(f"{table.path}: its parameters are not those of the chain's first file")
    return values


def _is_derived(name: str, description: Description) -> bool:
    return name in description.derived or name not in description.labels


def _burn_in(parts: Sequence[Array], description: Description, asked: float) -> tuple[float, str]:
    """The share or number of rows to drop from each file, and the end of a sentence that says why."""
    if description.nested:
        return 0.0, ": a nested run has no burn-in"
    if description.burn_in == 0:
        return 0.0, ": its burn-in is already gone"
    if description.burn_in is not None:
        return description.burn_in, " as burn-in, as its ignore_rows asks"
    if asked == 0:
        return 0.0, ""
    if _is_nested(parts, description):
        return 0.0, (
            ": by their weights or order they are a nested run's "
            "(if not, put 'sampler = mcmc' in its .properties.ini)"
        )
    return asked, " as burn-in"


def _is_nested(parts: Sequence[Array], description: Description) -> bool:
    """MultiNest and nautilus do not name themselves, so a chain that is silent is judged by its rows."""
    if description.nested is not None:
        return description.nested
    return all(map(_looks_nested, parts))


def _are_counts(weights: Array) -> bool:
    return bool(np.all(weights == np.round(weights)) and weights.max() < 2**53)


def _looks_nested(rows: Array) -> bool:
    """A Markov chain counts its repeats, and levels off. A nested run has shares, and climbs to its end."""
    weights, late = rows[:, 0], rows[len(rows) // 3 :, 1]
    fractional = not _are_counts(weights)
    if not fractional and np.ptp(weights):
        return False
    if fractional and math.isclose(weights.sum(), 1, rel_tol=1e-3):
        return True
    if np.all(late == late[0]):  # the posterior was not recorded
        return fractional
    # Ranks would put equal values in order, so each is counted once.
    first_rows = np.unique(late, return_index=True)[1]
    if first_rows.size < MIN_SAMPLES:
        return fractional
    return bool(abs(np.corrcoef(first_rows, np.arange(first_rows.size))[0, 1]) > _ORDERED)


def _cooled(root: Path, weights: Array, minus_log_posterior: Array, temperature: float) -> Array:
    """The weights under the posterior itself, of rows that sample its 1/temperature power."""
    if not np.isfinite(minus_log_posterior).all():
        raise InputError(f"{root}: a chain with a temperature needs its posterior, which is not finite")
    exponent = (1 - temperature) * minus_log_posterior
    return weights * np.exp(exponent - exponent.max())


def _finite_columns(root: Path, columns: dict[str, Array]) -> dict[str, Array]:
    """Leaving out a parameter's bad rows would shift all the others, so it is the parameter that goes."""
    kept = {}
    for name, column in columns.items():
        if bad := np.count_nonzero(~np.isfinite(column)):
            warnings.warn(
                f"{root}: {name} is left out: it is NaN or infinite in {bad:,} of the rows", stacklevel=3
            )
        else:
            kept[name] = column
    if not any(np.ptp(column) for column in kept.values()):
        raise InputError(f"{root}: none of {', '.join(columns) or 'its parameters'} is finite and varies")
    return kept


def _ranges(root: Path, columns: dict[str, Array], description: Description) -> dict[str, list[object]]:
    ranges: dict[str, list[object]] = {}
    for name, column in columns.items():
        low, high = description.ranges.get(name, (-math.inf, math.inf))
        rounding = 1e-5 * np.abs(column).max()  # samplers write six digits or more
        if column.min() < low - rounding or column.max() > high + rounding:
            warnings.warn(
                f"{root}: {name} has samples outside its range, {low:g} to {high:g}, so that is not used",
                stacklevel=3,
            )
            continue
        ranges[name] = [end if math.isfinite(end) else None for end in (low, high)]
        if name in description.periodic and math.isfinite(high - low):
            ranges[name].append(True)
    return ranges
