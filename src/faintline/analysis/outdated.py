"""A run that an earlier release made with a model that this one no longer has."""

from dataclasses import dataclass
from typing import Any

from getdist import MCSamples


@dataclass(frozen=True, eq=False)
class OutdatedResult:
    """What a run's files hold. It has no analysis, so it has no evidence and no predictive checks.

    The first of the summary's `warnings` says why.
    """

    summary: dict[str, Any]
    samples: MCSamples

    @property
    def converged(self) -> bool:
        return bool(self.summary["converged"])

    @property
    def best(self) -> dict[str, float]:
        """The free parameters at the posterior's maximum."""
        entries = self.summary["parameters"].items()
        return {name: entry["best"] for name, entry in entries if not entry["derived"]}
