"""A planned survey of P(k), at the full resolution of its spectrometers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Literal

import numpy as np

from faintline.analysis import Analysis
from faintline.core.arrays import Array, Indices
from faintline.core.display import described
from faintline.core.errors import InputError, suggest
from faintline.core.ranges import require_ranges
from faintline.forecast.analyses import Whitener, fiducial_point
from faintline.forecast.boxes import Box, GalaxySample, lay_out_boxes
from faintline.forecast.cell_spectra import CellLikelihood, CellSpectra
from faintline.forecast.detections import Detection, Volume, detect
from faintline.forecast.modes import ModeCells
from faintline.forecast.planned import (
    NAME,
    Likelihoods,
    Parameters,
    PlannedSurvey,
    Spectra,
    galaxies_in_pair,
    refuse_own_names,
    refuse_too_dense,
)
from faintline.forecast.shares import absent_shares
from faintline.forecast.spectrometers import Spectrometer, numbered
from faintline.likelihoods import Likelihood
from faintline.physics.units import LINE_UNITS
from faintline.theory import Sky

K_RANGE = (1e-4, 100.0)  # 1/Mpc
MAX_BINS, MAX_CELL_ROWS = 200, 200_000


@dataclass(frozen=True, eq=False)
class CubeSurvey(PlannedSurvey):
    """The cubes that `spectrometers` make of their lines in `sky`.

    `fields` has a `GalaxySample` for each field of galaxies that the survey uses.

    area_deg2 [deg^2]: the survey's area.
    k_edges [1/Mpc]: the edges of the bins of wavenumber, with no factor of h.
    spectra: what is fitted, as for angular spectra. By default it is "cross", or "maps" if there are no
        galaxies.
    patches: the number of equal fields that make up the area.
    aspect: the length of each over its width.
    modes: "grid" counts the modes of each field's Fourier transform, and "volume" counts k^2 dk V / (4 pi^2).
    k_par_min, k_perp_min [1/Mpc]: modes below these, along and across the line of sight, are lost to
        cleaning.
    halves: whether a cube's own spectrum is the cross-power of two halves of its data, which costs a factor
        of 1.4 where noise rules.
    gaussian: leaves the scatter of the brightest sources out of the errors.
    rsd: false leaves out Kaiser's redshift-space distortions.
    unit: that of the intensity in the outputs, such as "uK".
    detection: for a spectrometer with no noise, the forecast finds the noise that gives this signal-to-noise.
    """

    spectrometers: Mapping[str, Spectrometer]
    area_deg2: float
    k_edges: Sequence[float]
    _: KW_ONLY
    fields: Mapping[str, GalaxySample] = field(default_factory=dict)
    spectra: Spectra | None = None
    patches: int = 1
    aspect: float = 1.0
    modes: Literal["grid", "volume"] = "grid"
    k_par_min: float = 0.0
    k_perp_min: float = 0.0
    halves: bool = False
    gaussian: bool = False
    rsd: bool = True
    unit: str = "Jy/sr"
    detection: float = 5.0

    def __post_init__(self) -> None:
        edges, (low, high) = np.asarray(self.k_edges, dtype=float), K_RANGE
        if not (edges.ndim == 1 and 2 <= edges.size <= MAX_BINS + 1 and (np.diff(edges) > 0).all()):
            raise InputError(f"k_edges must be 2 to {MAX_BINS + 1} rising wavenumbers")
        require_ranges(self, k_edges=(low, high), k_par_min=(0, high), k_perp_min=(0, high))
        require_ranges(self, area_deg2=(1e-6, 41253), patches=(1, 1e4), aspect=(1, 1e4), detection=(0.1, 1e4))
        for key, known in (("modes", ("grid", "volume")), ("unit", LINE_UNITS)):
            if (name := getattr(self, key)) not in known:
                raise InputError(f"unknown {key} '{name}'; {suggest(name, known)}")
        if not self.spectrometers:
            raise InputError("a survey with k_edges needs a spectrometer")
        rows = sum(cells.count.size * math.comb(len(box.fields) + 1, 2) for box, cells, _ in self._parts)
        if rows > MAX_CELL_ROWS:
            raise InputError(
                f"the spectra have {rows:,} cells of modes, and the limit is {MAX_CELL_ROWS:,}; take fewer "
                "cubes, samples or bins"
            )

    def __repr__(self) -> str:
        fields = list(dict.fromkeys(name for box in self.boxes for name in box.fields))
        return described(self, fields=fields, area_deg2=self.area_deg2, k_edges=list(self.k_edges))

    @property
    def boxes(self) -> list[Box]:
        """Its volumes, from the nearest. Each has `z`, `volume` and `depth`, in Mpc, and its `fields`."""
        return self._laid_out[1]

    @property
    def observed_sky(self) -> Sky:
        """Its `sky`, with each cube as a field and the samples' densities, as a fit of its mock needs."""
        return self._laid_out[0]

    @property
    def has_noise(self) -> bool:
        """Whether every spectrometer's noise is given, as errors need."""
        return all(each.has_noise for each in self.spectrometers.values())

    def signal_to_noise(
        self,
        parameters: Parameters | None = None,
        at: Mapping[str, float] | None = None,
        *,
        likelihoods: Likelihoods | None = None,
    ) -> Detection:
        """How well its spectra would be measured in each bin of k, or the noise that a detection needs.

        The sky has the `parameters` at their start, but for those in `at`. Any that the survey does not use
        must belong to the other `likelihoods`.
        """
        survey, _, analysis, at = self._centred(parameters or {}, at, likelihoods)
        if absent := absent_shares(analysis):
            raise InputError(
                f"the signal-to-noise depends on the galaxies' own light; give {', '.join(absent)}, the "
                "share of the line that they emit, or set it to 0 for the clustering alone"
            )
        volumes = survey._volumes(analysis.fixed | fiducial_point(analysis, at))
        return detect(analysis.sky, volumes, self.spectrometers, self)

    def multipole_covariance(self, cube: str, multipoles: Sequence[int] = (0, 2), **values: float) -> Array:
        """The Gaussian covariance of the `multipoles` of one `cube`, with the beam and channels left in.

        It is shaped (bin, multipole, multipole), in (Jy/sr)^4 Mpc^6. `values` are parameters.
        """
        self._require_noise()
        survey, _, analysis, _ = self._centred(values, {}, {})
        volumes = {each.name: v for v in survey._volumes(analysis.fixed) for each in v.spectra.box.cubes}
        if cube not in volumes:
            raise InputError(f"unknown cube '{cube}'; {suggest(cube, volumes)}")
        spectra = volumes[cube].spectra
        index = spectra.box.fields.index(cube)
        power = spectra.total[:, index, index] + volumes[cube].noise()[index]
        return spectra.cells.multipole_covariance(power, len(self.k_edges) - 1, multipoles)

    def require_data(self) -> None:
        """Refuse a survey with no noise, with a line that has no direction, or with too many rows."""
        self._require_noise()
        for spectrometer in self.spectrometers.values():
            if (
                model := self.sky.line_models.get(spectrometer.line or "")
            ) and model.relation == "amplitudes":
                raise InputError(
                    f"lines.{spectrometer.line}: the relation amplitudes has only a monopole, and a mock is "
                    "drawn in k_perp and k_par; choose another relation"
                )
        refuse_too_dense(
            sum(cells.merged(self.k_edges).k.size * len(pairs) for _, cells, pairs in self._parts)
        )

    def expected(self, blank: Analysis, values: Mapping[str, float]) -> dict[str, Likelihood[Any]]:
        """A `power_3d` likelihood for each volume, from the nearest, at these `values` of `blank`."""
        point = blank.fixed | blank.prior.start_values | dict(values)
        volumes = [
            self._volume(point, box, cells.merged(self.k_edges), pairs) for box, cells, pairs in self._parts
        ]
        names = numbered(NAME, len(volumes)) if len(volumes) > 1 else [NAME]
        own = {
            name: volume.likelihood(self.observed_sky, self.unit, self._sigma_z, rsd=self.rsd)
            for name, volume in zip(names, volumes, strict=True)
        }
        others = {
            name: each for name, each in blank.likelihoods.items() if not isinstance(each, CellLikelihood)
        }
        refuse_own_names(own, others)
        # On the grids that its fit will choose, so that even a very precise survey returns the truth.
        drawn = Analysis(self.observed_sky, own | others, blank.parameters, find_shares=False).mock(
            None, **values
        )
        return {name: drawn[name] for name in own}

    def _blank(self, others: Likelihoods) -> tuple[Sky, Likelihoods]:
        shared = {name for each in others.values() for name in np.ravel(getattr(each.data, "row_fields", []))}
        for name, sample in self.fields.items():
            if sample.per_Mpc3 is not None and name in shared:
                raise InputError(f"fields.{name}: per_Mpc3 replaces its n(z), which data need; give per_deg2")
        own = {
            _title(box): CellLikelihood.of(box, cells, pairs, self._sigma_z, rsd=self.rsd)
            for box, cells, pairs in self._parts
        }
        return self.observed_sky, own

    def _whiteners(self, values: Mapping[str, float]) -> dict[str, Whitener]:
        self._require_noise()
        return {_title(volume.spectra.box): volume.whiten for volume in self._volumes(values)}

    def _require_noise(self) -> None:
        if unknown := [name for name, each in self.spectrometers.items() if not each.has_noise]:
            raise InputError(
                f"spectrometers.{unknown[0]}: with no noise there are no errors and no data; the forecast's "
                "signal_to_noise gives the noise that a detection would need"
            )

    def _volumes(self, values: Mapping[str, float]) -> list[Volume]:
        """The spectra on the sky of these `values`. The latest are kept, since a command needs them twice."""
        if (key := tuple(values.items())) not in self._latest:
            self._latest.clear()
            self._latest[key] = [self._volume(values, *part) for part in self._parts]
        return self._latest[key]

    def _volume(self, values: Mapping[str, float], box: Box, cells: ModeCells, pairs: Indices) -> Volume:
        options = {"rsd": self.rsd, "gaussian": self.gaussian}
        spectra = CellSpectra.of(self.observed_sky, values, box, cells, self._sigma_z, **options)
        return Volume(spectra, pairs, self.halves)

    @cached_property
    def _latest(self) -> dict[object, list[Volume]]:
        return {}

    @cached_property
    def _laid_out(self) -> tuple[Sky, list[Box]]:
        return lay_out_boxes(self.sky, self.spectrometers, self.fields, self.area_deg2)

    @property
    def _sigma_z(self) -> dict[str, float]:
        return {name: sample.sigma_z for name, sample in self.fields.items()}

    @cached_property
    def _parts(self) -> list[tuple[Box, ModeCells, Indices]]:
        """Each box that has spectra to fit, with its cells and the pairs of its fields that are fitted."""
        spectra = self.spectra or ("cross" if self.fields else "maps")
        counts, parts = galaxies_in_pair(spectra), []
        for box in self.boxes:
            pairs = np.array([*combinations_with_replacement(range(len(box.fields)), 2)])
            pairs = pairs[np.isin((pairs >= len(box.cubes)).sum(axis=1), counts)]
            if pairs.size:
                parts.append((box, self._cells(box), pairs))
        if not parts:
            raise InputError(f'spectra = "{spectra}" finds none among these fields; choose another')
        return parts

    def _cells(self, box: Box) -> ModeCells:
        width = math.sqrt(box.volume / (box.depth * self.patches * self.aspect))
        if self.modes == "volume":
            cells = ModeCells.in_volume(box.volume, self.k_edges, self.k_par_min, self.k_perp_min)
        else:
            sides, along = (width, width * self.aspect, box.depth), (self.k_par_min, box.k_par_max)
            cells = ModeCells.in_box(sides, self.k_edges, along, self.k_perp_min).times(self.patches)
        if not cells.count.size:
            raise InputError(
                f"k_edges: the cube {box.fields[0]} has no modes in them and the cuts. It has k_perp from "
                f"{2 * np.pi / (width * self.aspect):.2g}/Mpc, and k_par from {2 * np.pi / box.depth:.2g} to "
                f"{box.k_par_max:.2g}/Mpc"
            )
        return cells


def _title(box: Box) -> str:
    """The name of a box's likelihood."""
    return f"{NAME} at z {box.z:.4f}"
