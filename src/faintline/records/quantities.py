"""Derived quantities. Whatever predicts one also says what it is, so no meaning is read from a name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

from faintline.core.arrays import Array, Values


@dataclass(frozen=True)
class Quantity:
    """What a derived quantity is. It holds only text and numbers, so `asdict` stores it in JSON.

    `name` heads its column in a chain. `label` is LaTeX without dollars, unit included; `unit` is plain text.
    `line` names the line that it belongs to, if any, and `z` is the redshift at which it holds.
    A `headline` is bold in tables. A `compared` one stands for its line when runs are set side by side.
    `triangle` puts it in the default triangle plot, "before" or "after" the free parameters.
    `note` is a sentence for under a table that shows it; quantities can share one.
    `amplitude` is the model's parameter to which it is proportional, so that a prior which keeps that
    positive bounds the quantity too. It is None for a user's own line, where only a trial can tell.
    """

    name: str
    label: str
    unit: str = ""
    line: str | None = None
    z: float | None = None
    headline: bool = False
    compared: bool = False
    triangle: Literal["before", "after"] | None = None
    note: str = ""
    amplitude: str | None = None


@runtime_checkable
class Deriver(Protocol):
    """Offers derived quantities. A posterior reports those of each predictor that is a `Deriver`."""

    @property
    def quantities(self) -> Sequence[Quantity]: ...

    def derived(self, free: Values) -> Array:
        """Their values at a batch of the free parameters' values, shaped (quantity, point or 1)."""
