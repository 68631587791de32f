"""The records of many fields."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from faintline.calibration.box_fields import multipoles_of, whole_field
from faintline.calibration.boxes import name_of
from faintline.calibration.plan import MAIN, CalibrationPlan
from faintline.core.arrays import Array
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline.cubes import field_name
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.recipes import Stack
from faintline.records.residuals import Spectrum
from faintline.spectra import ELL_PER_K

Record = Mapping[str, Any]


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
        """Each bin's share of the modes; in 3D, of what they tell of a flat spectrum."""
        if self.plan.in_3d:
            return whole_field(self.plan).weights
        grid = self.plan.recipe.grid
        modes = grid.counts[grid.reported]
        return modes / modes.sum()

    @property
    def spectra(self) -> list[Spectrum]:
        """The names and frequencies of the spectra. A box has the frequency of the line at its middle."""
        recipe = self.plan.recipe
        if self.plan.in_3d:
            volumes = whole_field(self.plan).volumes
            middles = {name_of(each): LINES_GHZ[recipe.line] / (1 + each.first.box.z) for each in volumes}
            return [Spectrum((name, name), (nu, nu)) for name, nu in middles.items()]
        pairs = (recipe.geometry.frequencies[list(pair)].tolist() for pair in self.plan.spectra)
        return [Spectrum((field_name(high), field_name(low)), (high, low)) for high, low in pairs]

    @property
    def has_format_1(self) -> bool:
        """Whether some of the fields came through `from_format_1`."""
        return any(f"{self.variant}.continuum" in record for record in self.records)

    def bandpowers(self, variant: str | None = None) -> Iterator[Any]:
        """Each field's spectra as `measure` gives them, with the median noise of this or that `variant`."""
        plan, recipe = self.plan, self.plan.recipe
        levels = np.median(replace(self, variant=variant or self.variant)["noise"], axis=0).tolist()
        noise = dict(zip(plan.channels, levels, strict=False))
        k = recipe.grid.centres[recipe.grid.reported]
        pairs = [spectrum.fields for spectrum in self.spectra]
        names = np.repeat(pairs, k.size, axis=0)
        for record in self.records:
            own = {key.removeprefix(f"{self.variant}."): array for key, array in record.items()}
            stack = Stack(*own["stack"].tolist()) if np.isfinite(own["stack"]).all() else None
            if plan.in_3d:
                yield multipoles_of(plan, own, levels, stack)
                continue
            yield Bandpowers(
                field1=names[:, 0],
                field2=names[:, 1],
                ell=np.tile(ELL_PER_K * k, len(pairs)),
                value=own["recovered"].ravel(),
                covariance=block_diag(*own["covariance"]),
                windows=Windows(own["ell"], csr_array(np.concatenate(own["windows"]).astype(float))),
                synthetic=True,
                metadata=recipe.stored(noise, footprint=plan.conditions.footprint, stack=stack).metadata(),
            )

    def at_mean_draws(self, power: Array) -> Array:
        """Positive powers, with fields first, less their common trend with the drawn parameters."""
        draws = self["draws"] - self["draws"].mean(axis=0)
        logs = np.log(np.maximum(power, 1e-30)).reshape(len(power), -1).mean(axis=1)
        return (power.T / np.exp(draws @ np.linalg.lstsq(draws, logs - logs.mean())[0])).T


def from_format_1(plan: CalibrationPlan, record: Record) -> Record:
    """A field as an earlier release saved it, which has no stack, and has noise in its residual continuum."""
    record = dict(record) | {"ranges": record["ranges"][:, plan.shown]}
    for name in {key.removesuffix(".continuum") for key in record if key.endswith(".continuum")}:
        lines, continuum = record[f"{name}.interlopers"], record[f"{name}.continuum"]
        is_noisy = plan.noises.get(name, plan.noises[MAIN]).rms.any()
        record[f"{name}.without"] = lines + continuum
        record[f"{name}.residual"] = lines if is_noisy else lines + continuum
        record[f"{name}.stack"] = record[f"{name}.true_stack"] = np.full(2, np.nan)
    return record
