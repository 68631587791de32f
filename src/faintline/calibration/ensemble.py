"""The records of many fields, and the quantities of each that a prior describes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from faintline.calibration.plan import CalibrationPlan
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.pipeline.cubes import field_name
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.residuals import QUANTITIES
from faintline.spectra import ELL_PER_K

Record = Mapping[str, Any]
_MIN_TRANSFER = 0.01


@dataclass(frozen=True, eq=False)
class Ensemble:
    """The fields of one variant. Indexing gives an array of theirs, with fields along its first axis."""

    plan: CalibrationPlan
    records: Sequence[Record]
    variant: str

    def __getitem__(self, name: str) -> Array:
        key = name if name in self.records[0] else f"{self.variant}.{name}"
        return np.array([record[key] for record in self.records])

    @property
    def weights(self) -> Array:
        """Each bin's share of the modes."""
        grid = self.plan.recipe.grid
        modes = grid.counts[grid.reported]
        return modes / modes.sum()

    @property
    def trust(self) -> Array:
        """Weights shaped (field, spectrum), so that one field with a very bright galaxy cannot set a mean."""
        return np.trace(self["residual_covariance"], axis1=2, axis2=3) ** -0.5

    def bandpowers(self, variant: str | None = None) -> Iterator[Bandpowers]:
        """Each field's spectra as `measure` gives them, with the median noise of this or that `variant`."""
        plan, recipe = self.plan, self.plan.recipe
        noise = np.median(replace(self, variant=variant or self.variant)["noise"], axis=0).tolist()
        metadata = recipe.stored(dict(zip(plan.channels, noise, strict=False))).metadata()
        k = recipe.grid.centres[recipe.grid.reported]
        pairs = [[field_name(recipe.geometry.frequencies[c]) for c in pair] for pair in plan.spectra]
        names = np.repeat(pairs, k.size, axis=0)
        for record in self.records:
            own = {
                key: record[f"{self.variant}.{key}"] for key in ("recovered", "covariance", "ell", "windows")
            }
            yield Bandpowers(
                field1=names[:, 0],
                field2=names[:, 1],
                ell=np.tile(ELL_PER_K * k, len(pairs)),
                value=own["recovered"].ravel(),
                covariance=block_diag(*own["covariance"]),
                windows=Windows(own["ell"], csr_array(np.concatenate(own["windows"]))),
                synthetic=True,
                metadata=metadata,
            )

    def at_mean_draws(self, power: Array) -> Array:
        """Positive powers, with fields first, less their common trend with the drawn parameters."""
        draws = self["draws"] - self["draws"].mean(axis=0)
        logs = np.log(np.maximum(power, 1e-30)).reshape(len(power), -1).mean(axis=1)
        return (power.T / np.exp(draws @ np.linalg.lstsq(draws, logs - logs.mean())[0])).T

    def over_cosmic_mean(self, power: Array) -> Array:
        """Powers shaped (field, channel), over their mean for skies with each field's drawn parameters."""
        power = self.at_mean_draws(power)
        return power / power.mean(axis=0)

    def quantities(self) -> list[dict[str, Array]]:
        """For each spectrum, each field's value of the prior's quantities."""
        weights, autos = self.weights, len(self.plan.channels)
        true, signal = self["true"] @ weights, self["signal"][:, :autos] @ weights
        if not ((true > 0).all() and (np.median(signal / true, axis=0) > _MIN_TRANSFER).all()):
            raise InputError(
                "some channel has no [CII], or the cleaning erases it; "
                "use a larger field, other channels or a larger lam"
            )
        # The signal also correlates with what the cleaning leaves of everything else.
        gained = (self["recovered"] - self["interlopers"] - self["continuum"])[:, :autos] @ weights
        trust = self.trust[:, :autos]
        transfer = signal / true * (trust * gained).sum(axis=0) / (trust * signal).sum(axis=0)
        noise = clipped(np.einsum("fsab,a,b->sf", self["residual_covariance"], weights, weights)).mean(axis=1)
        interlopers = self["interlopers"] @ weights
        columns = (
            interlopers,
            _without_noise(self["continuum"] @ weights, interlopers, noise),
            np.maximum(transfer, _MIN_TRANSFER**2),
            self.over_cosmic_mean(true),
        )
        return [
            {
                name: column[:, index]
                for name, column in zip(QUANTITIES, columns, strict=True)
                if index < column.shape[1]
            }
            for index in range(len(self.plan.spectra))
        ]


def clipped(values: Array) -> Array:
    """One nearby, very bright galaxy can put a field thousands of widths out. Fields run along each row."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=1, keepdims=True)
    return np.clip(values, middle - 3 * (high - low), middle + 3 * (high - low))


def _without_noise(continuum: Array, interlopers: Array, noise_variance: Array) -> Array:
    """Shrink each column's scatter by the part that is noise, which the data's covariance holds already.

    The part that follows the interlopers is not noise: the cleaning spreads bright lines to their neighbours.
    """
    x, y = (usual - usual.mean(axis=0) for usual in (clipped(interlopers.T).T, clipped(continuum.T).T))
    scatter = y - x * (x * y).sum(axis=0) / (x * x).sum(axis=0)
    real = np.maximum(1 - noise_variance / scatter.var(axis=0, ddof=2), 1 / len(y))
    return continuum - scatter * (1 - np.sqrt(real))
