"""From cleaned maps to 3D spectra, with their transfer, their null tests and a stack on the galaxies."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.core.errors import InputError
from faintline.core.progress import Report
from faintline.core.work import stream
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.injection import Injection
from faintline.pipeline.null_tests import NullTest, failures, least_pte, null_tests
from faintline.pipeline.stacking import GalaxyStack, stack_cube
from faintline.pipeline.transfer_3d import transfers_of
from faintline.pipeline.volumes import Pair, Volume
from faintline.records.power_spectra import Multipoles, PowerCells, joined
from faintline.spectra import Transfer


@dataclass(frozen=True, eq=False)
class BoxResult:
    """One box, at the redshift `z`. `lines` and `band_GHz` are by the name of each line's field.

    `masked_fraction` is the share of the first's voxels that have no weight. `galaxies` has the name of their
    field, and their count, z_range, density_per_deg2, sigma_z and selection.
    `transfers` are by pair of fields, and NaN where modes were left out. They and the `counts` of modes are
    shaped (`k_perp`, `k_par`), which are in 1/Mpc.
    """

    z: float
    lines: Mapping[str, str]
    band_GHz: Mapping[str, tuple[float, float]]
    masked_fraction: float
    galaxies: Mapping[str, Any] | None
    k_perp: Array
    k_par: Array
    counts: Array
    transfers: Mapping[Pair, Array]

    def __repr__(self) -> str:
        return described(self, z=self.z, lines=self.lines)

    @property
    def summary(self) -> dict[str, Any]:
        """As in summary.json."""
        kept = np.isfinite(next(iter(self.transfers.values()))) & (self.counts > 0)
        return {
            **{key: getattr(self, key) for key in ("z", "lines", "band_GHz", "masked_fraction", "galaxies")},
            "lowest_k_par": self.k_par[kept.any(axis=0)].min(),
            "modes_left_out": 1 - self.counts[kept].sum() / self.counts.sum(),
        }


@dataclass(frozen=True, eq=False)
class Spectra3D:
    """The `multipoles` and the cylindrical `cells` of every pair of fields, in Jy/sr and Mpc.

    `boxes` say where they were measured, and `injections` counts the mocks that gave their transfers.
    `nulls` are the null tests. `stack` is the whole band's on the galaxies, with no transfer divided out.
    `edges` has the bins' k_edges, k_perp_edges and k_par_edges.
    """

    multipoles: Multipoles
    cells: PowerCells
    boxes: Sequence[BoxResult]
    injections: int
    nulls: Sequence[NullTest]
    stack: GalaxyStack | None
    edges: Mapping[str, Sequence[float]]

    def __repr__(self) -> str:
        return described(self, boxes=len(self.boxes), rows=self.multipoles.value.size, nulls=len(self.nulls))

    @property
    def summary(self) -> dict[str, Any]:
        """As in summary.json."""
        data, failed = self.multipoles, failures(self.nulls)
        columns = {
            name: getattr(data, name)
            for name in ("field1", "field2", "multipole", "k", "k_min", "k_max", "value")
        }
        columns["sigma"] = np.sqrt(data.variance)
        return {
            "boxes": [box.summary for box in self.boxes],
            **self.edges,
            "injections": self.injections,
            "spectra": {name: column.tolist() for name, column in columns.items()},
            "null_tests": [
                {key: getattr(test, key) for key in ("name", "chi2", "dof", "pte")}
                | {"failed": test in failed}
                for test in self.nulls
            ],
            "least_pte": least_pte(len(self.nulls)) if self.nulls else None,
            "failed_checks": list(data.failed_checks),
            "stack": self.stack and self.stack.summary(),
        }


def spectra_3d(
    data: CleanedData,
    volumes: Sequence[Volume],
    injection: Injection | None,
    *,
    autos: bool,
    min_transfer: float,
    seed: int,
    synthetic: bool,
    report: Report,
) -> Spectra3D:
    """The spectra of the cleaned `data` in their `volumes`. Lines are paired with themselves only if `autos`.

    Modes of which the cleaning keeps under `min_transfer` are left out. `seed` shuffles the galaxies.
    """
    report("Transforming the cube", None)
    modes = [volume.modes(data.maps) for volume in volumes]
    found: list[dict[Pair, Transfer]] = [{} for _ in volumes]
    if injection:
        found = transfers_of(data, volumes, modes, injection, min_transfer, report)
    shells, cells, boxes = [], [], []
    nulls: list[NullTest] = []
    for number, (volume, own, corrected) in enumerate(zip(volumes, modes, found, strict=True)):
        report("Measuring the 3D spectra", number / len(volumes))
        transfers = {pair: corrected.get(pair) or volume.cut() for pair in volume.pairs(autos=autos)}
        shells.append(volume.spectra(own, volume.shells, transfers))
        cells.append(volume.spectra(own, volume.cells, transfers))
        nulls += null_tests(volume, own, transfers, stream(seed, "shuffled galaxies", number))
        boxes.append(_described(data, volume, transfers))
    del modes
    failed = tuple(test.failure for test in failures(nulls))
    first = volumes[0]
    edges = {
        "k_edges": np.asarray(first.shells.k_edges).tolist(),
        "k_perp_edges": np.asarray(first.cells.k_perp_edges).tolist(),
        "k_par_edges": np.asarray(first.cells.k_par_edges).tolist(),
    }
    count = injection.fields(data.steps.geometry.select(first.first.channels)) if injection else 0
    labels: dict[str, Any] = {"failed_checks": failed, "synthetic": synthetic}
    multipoles, cylindrical = replace(joined(shells), **labels), replace(joined(cells), **labels)
    assert isinstance(multipoles, Multipoles) and isinstance(cylindrical, PowerCells)
    stack = _stack(data, volumes) if first.galaxies else None
    return Spectra3D(multipoles, cylindrical, boxes, count, nulls, stack, edges)


def _described(data: CleanedData, volume: Volume, transfers: Mapping[Pair, Transfer]) -> BoxResult:
    estimator, nu, galaxies = volume.estimator, data.steps.geometry.frequencies, None
    if own := volume.galaxies:
        galaxies = {key: getattr(own, key) for key in ("count", "z_range", "density_per_deg2", "sigma_z")}
        galaxies |= {"field": volume.tracer, "selection": own.origin}
    means = {pair: np.broadcast_to(each.value, estimator.counts.shape) for pair, each in transfers.items()}
    return BoxResult(
        float(volume.first.box.z),
        {name: line.line for name, line in volume.lines.items()},
        {name: tuple(nu[line.channels][[0, -1]].tolist()) for name, line in volume.lines.items()},
        1 - np.count_nonzero(volume.first.weights) / volume.first.weights.size,
        galaxies,
        estimator.k_perp,
        estimator.k_par,
        estimator.counts,
        {pair: np.where(mean > 0, mean, np.nan) for pair, mean in means.items()},
    )


def _stack(data: CleanedData, volumes: Sequence[Volume]) -> GalaxyStack | None:
    """The boxes lie end to end, by rising frequency."""
    lines, parts = [volume.first for volume in volumes], [each.galaxies for each in volumes if each.galaxies]
    galaxies, weights = parts[0], lines[0].weights
    if parts[1:]:
        starts = np.cumsum([0, *(each.weights.size for each in parts[:-1])])
        weights = np.concatenate([line.weights for line in lines])
        galaxies = replace(
            galaxies,
            geometry=data.steps.geometry.select(slice(lines[0].channels.start, lines[-1].channels.stop)),
            voxels=np.concatenate([each.voxels + start for each, start in zip(parts, starts, strict=True)]),
            galaxy_weights=np.concatenate([each.galaxy_weights for each in parts]),
            weights=np.concatenate([each.weights for each in parts]),
            sigma_z=np.average([each.sigma_z for each in parts], weights=[each.count for each in parts]),
        )
    cube = np.empty(weights.shape, np.float32)
    for image, place in zip(cube, (place for line in lines for place in line.places), strict=True):
        data.maps[place].mean(axis=0, out=image)
    try:
        return stack_cube(cube, galaxies, weights)
    except InputError as error:
        warnings.warn(f"there is no stack: {error}", stacklevel=2)
        return None
