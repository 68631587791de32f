"""Writing chains in GetDist's format, and their credible intervals."""

import logging
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
from getdist import MCSamples

from faintline.core.arrays import Array
from faintline.core.files import replacing, write_text
from faintline.io.chain_descriptions import SYNTHETIC

SUFFIXES = (".txt", ".paramnames", ".ranges", ".properties.ini")


@contextmanager
def quiet() -> Iterator[None]:
    """GetDist prints as it works, and logs advice on its own settings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(StringIO()):
            yield
    finally:
        logging.disable(before)


@dataclass(frozen=True, eq=False)
class WeightedChain:
    """Walkers end to end, with a repeated point kept once and weighted. Derived names end in `*`."""

    names: list[str]
    labels: list[str]
    ranges: Mapping[str, tuple[float, float]]
    weights: Array
    minus_log_posterior: Array
    columns: Array  # (row, name)
    synthetic: bool

    @cached_property
    def samples(self) -> MCSamples:
        with quiet():
            return MCSamples(
                samples=self.columns.copy(),
                weights=self.weights.astype(float),
                loglikes=self.minus_log_posterior,
                names=self.names,
                labels=self.labels,
                ranges={
                    name: [x if math.isfinite(x) else None for x in ends]
                    for name, ends in self.ranges.items()
                },
                label=SYNTHETIC if self.synthetic else None,
            )

    def intervals(self, name: str) -> dict[str, dict[str, Any]]:
        """The central 68% and 95% intervals, or limits where GetDist finds a pile-up at a bound."""
        column = self.columns[:, [own.rstrip("*") for own in self.names].index(name)]
        low, high = self.ranges.get(name, (-math.inf, math.inf))
        found = {}
        for index, level in enumerate((0.68, 0.95)):
            at_low = at_high = False
            # GetDist drops a column that is constant, and needs no density where there is no bound.
            if (math.isfinite(low) or math.isfinite(high)) and self.samples.paramNames.hasParam(name):
                limit = self._statistics.parWithName(name).limits[index]
                at_low = not (limit.twotail or limit.onetail_lower) and math.isfinite(low)
                at_high = not (limit.twotail or limit.onetail_upper) and math.isfinite(high)
            tail = (1 - level) / (1 if at_low or at_high else 2)
            lower, upper = np.quantile(column, [tail, 1 - tail], weights=self.weights, method="inverted_cdf")
            found[f"{100 * level:.0f}"] = {
                "lower": low if at_low else float(lower),
                "upper": high if at_high else float(upper),
                "kind": ("two-sided", "upper", "lower", "unconstrained")[at_low + 2 * at_high],
            }
        return found

    @cached_property
    def _statistics(self) -> Any:
        with quiet():
            return self.samples.getMargeStats()

    def write(self, root: Path) -> None:
        table, names, ranges, properties = (root.with_name(root.name + suffix) for suffix in SUFFIXES)
        # In a label, GetDist takes # for a comment and ! for a backslash.
        labels = [re.sub(r"\\?[#!]|\s", " ", label) for label in self.labels]
        write_text(
            names, "".join(f"{name}\t{label}\n" for name, label in zip(self.names, labels, strict=True))
        )
        bounds = {
            name: [repr(float(x)) if math.isfinite(x) else "N" for x in ends]
            for name, ends in self.ranges.items()
        }
        write_text(ranges, "".join(f"{name}\t{low}\t{high}\n" for name, (low, high) in bounds.items()))
        write_text(properties, "burn_removed = T\n" + (f"label = {SYNTHETIC}\n" if self.synthetic else ""))
        header = " ".join(["weight", "minuslogpost", *(name.rstrip("*") for name in self.names)])
        with replacing(table) as stream:
            rows = np.column_stack([self.weights, self.minus_log_posterior, self.columns])
            np.savetxt(
                stream, rows, fmt="%.12g", header=header + (f"\n{SYNTHETIC}" if self.synthetic else "")
            )
