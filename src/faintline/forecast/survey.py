"""A planned survey: the bandpowers and covariance that its maps, noise and area would give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from faintline.analysis import Analysis
from faintline.core.arrays import Array, Indices
from faintline.core.display import described
from faintline.core.errors import InputError, located
from faintline.core.quadrature import gauss_legendre
from faintline.core.settings import Setting
from faintline.forecast.analyses import Whitener
from faintline.forecast.covariance import gaussian_covariance, mode_count, whiten
from faintline.forecast.layout import SlicedGalaxies, band_of, lay_out, with_densities
from faintline.forecast.planned import (
    NAME,
    Likelihoods,
    PlannedSurvey,
    Spectra,
    galaxies_in_pair,
    refuse_too_dense,
)
from faintline.forecast.spectrometers import MAX_FIELDS, Depth, Spectrometer, mapped_area
from faintline.inference.priors import Prior
from faintline.likelihoods import BandpowerLikelihood, Likelihood
from faintline.physics.instruments import Instrument
from faintline.physics.milky_way import MilkyWay
from faintline.records.measurements import MAX_MULTIPOLE, MAX_ROWS, Bandpowers, Windows
from faintline.records.tracers import Tracer
from faintline.theory import Galaxies, Intensity, Sky, Template
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight

_SUMMED_BELOW, _LN_ELL_STEP = 100, 0.03


@dataclass(frozen=True, eq=False)
class Survey(PlannedSurvey):
    """The fields of `sky` that have `depths`, as a planned survey of angular spectra sees them.

    Each depth is a `Depth` or any `Instrument` of one channel. `planned` also makes channels and slices.
    Noise, beams, the CMB and the `foregrounds` are known, so that they enter only the covariance.

    area_deg2 [deg^2]: the survey's area.
    ell_edges: the edges of the bands of multipoles.
    spectra: what is fitted: "cross" is maps with galaxies, "cross+galaxies" adds the galaxies with each
        other, and "maps" is the maps alone.
    cmb: whether the lensed CMB adds to the variance. Its spectrum is CAMB's up to a multipole of 8000, and a
        power law beyond.
    limber: true keeps Limber's approximation, which is otherwise corrected in every row.
    rsd: false leaves redshift-space distortions out of that correction.
    transition: scales the correction between the one- and two-halo terms; see
        docs/model.md#between-one-and-two-haloes.
    """

    depths: Mapping[str, Instrument]
    area_deg2: float
    ell_edges: Sequence[int]
    spectra: Spectra = "cross"
    foregrounds: Mapping[str, MilkyWay] = field(default_factory=dict)
    cmb: bool = True
    limber: bool = False
    rsd: bool | None = None
    transition: Setting = 0.0

    def __post_init__(self) -> None:
        edges = np.asarray(self.ell_edges)
        if edges.size < 2 or edges[0] < 2 or edges[-1] > MAX_MULTIPOLE or (np.diff(np.ceil(edges)) < 1).any():
            raise InputError(f"ell_edges must be two or more rising multipoles, from 2 to {MAX_MULTIPOLE:,}")
        galaxies_in_pair(self.spectra)
        LineOfSight(self.limber, self.rsd)
        object.__setattr__(self, "sky", with_densities(self.sky, self.depths))
        if len(self.depths) > MAX_FIELDS:
            raise InputError(f"there are {len(self.depths):,} fields, and the limit is {MAX_FIELDS}")
        if not ((self._areas > 0) & (self._areas <= 41253)).all():
            raise InputError("area_deg2 must be above 0, and no more than the whole sky's 41253")
        if not self._pairs.size:
            raise InputError(f'spectra = "{self.spectra}" finds none among these fields; choose another')
        if (rows := len(self._pairs) * (edges.size - 1)) > MAX_ROWS:
            raise InputError(
                f"{len(self._pairs):,} spectra in {edges.size - 1} bands are {rows:,} rows, and the limit is "
                f"{MAX_ROWS:,}; merge channels, slices or bands"
            )
        if (fewest := self._modes.min(axis=1)).min() < 1:
            band = int(fewest.argmin())
            raise InputError(
                f"ell_edges: the band from {edges[band]} to {edges[band + 1]} holds {fewest[band]:.2g} modes "
                "on this area; start higher, or widen it"
            )

    @classmethod
    def planned(
        cls,
        sky: Sky,
        area_deg2: float,
        ell_edges: Sequence[int],
        *,
        spectrometers: Mapping[str, Spectrometer] | None = None,
        fields: Mapping[str, Depth | SlicedGalaxies] | None = None,
        **rest: Any,
    ) -> Self:
        """A survey of `area_deg2` in the bands of `ell_edges`, as the tables under `[survey]` describe it.

        The channels of the `spectrometers`, and the slices of any `SlicedGalaxies` among the `fields`, join
        the fields of `sky`. `rest` are a survey's other arguments, such as `foregrounds`.
        """
        sky, depths = lay_out(sky, spectrometers or {}, fields or {})
        return cls(sky, depths, area_deg2, ell_edges, **rest)

    def __repr__(self) -> str:
        shown = {name: getattr(self, name) for name in ("area_deg2", "ell_edges", "spectra")}
        return described(self, fields=list(self.depths), **shown)

    def analysis(
        self,
        parameters: Mapping[str, float | Prior],
        likelihoods: Mapping[str, Likelihood[Any]] | None = None,
    ) -> Analysis:
        """An analysis of the survey's model at the start of the `parameters`, and of other `likelihoods`."""
        self.require_data()
        blank = self.with_shares(self.blank_analysis(parameters, likelihoods), {})
        own = self.expected(blank, {})
        return Analysis(self.sky, blank.likelihoods | own, blank.parameters, find_shares=False)

    def expected(self, blank: Analysis, values: Mapping[str, float]) -> dict[str, Likelihood[Any]]:
        """Its bandpowers, with the model and covariance at these `values` of the parameters of `blank`."""
        model = blank.predict(**values)[NAME]
        start = blank.prior.start_values
        bands = zip(self.total_power(blank.fixed | start | dict(values)), self._modes, strict=True)
        covariance = block_diag(*(gaussian_covariance(power, self._pairs, modes) for power, modes in bands))
        own = blank.likelihoods[NAME]
        tracers = {}
        for name, entry in self.sky.fields.items():
            if isinstance(entry, Intensity):
                tracers[name] = Tracer.of_band(entry.band)
            elif isinstance(entry, Galaxies):
                tracers[name] = Tracer.of_galaxies(
                    entry.nz.z, entry.nz.nz, entry.density_per_deg2, entry.sample
                )
        with located(NAME):
            data = replace(own.data, value=model, covariance=covariance, tracers=tracers)
            return {NAME: replace(own, data=data)}

    def require_data(self) -> None:
        """Refuse more rows than data can have."""
        refuse_too_dense(len(self._pairs) * len(self._modes))

    def total_power(self, values: Mapping[str, float]) -> Array:
        """Signal, foregrounds and noise in Jy/sr, shaped (band, field, field), at these `values`."""
        entries = [self.sky[name] for name in self.depths]
        power = self._signal(values)
        windows = self._windows(1)

        def mean(spectra: Array) -> Array:
            return windows.weights @ spectra

        if self.cmb and any(isinstance(entry, Intensity) for entry in entries):
            per_kelvin = [entry.band.per_kelvin if isinstance(entry, Intensity) else 0 for entry in entries]
            power += np.multiply.outer(
                mean(self.sky.cosmology.cmb_power(windows.ell)), np.outer(per_kelvin, per_kelvin)
            )
        bands = {name: band_of(self.sky, name) for name in self.depths}
        templates = [name for name in self.depths if isinstance(self.sky[name], Template)]
        for name, dust in self.foregrounds.items():
            with located(f"foregrounds.{name}"):
                power += np.multiply.outer(
                    mean(dust.spectrum(windows.ell)), dust.covariance(bands, templates)
                )
        for index, (name, depth) in enumerate(self.depths.items()):
            with located(f"field '{name}'"):
                power[:, index, index] += mean(
                    depth.over(mapped_area(depth, self.area_deg2)).noise_power(windows.ell)
                )
        return power

    def _blank(self, others: Likelihoods) -> tuple[Sky, Likelihoods]:
        (first, second), windows = self._rows(self._pairs)
        ones = np.ones(first.size)
        data = Bandpowers(
            field1=first, field2=second, windows=windows, value=ones, covariance=ones, synthetic=True
        )
        return self.sky, {
            NAME: BandpowerLikelihood(data, rsd=self.rsd, limber=self.limber, transition=self.transition)
        }

    def _whiteners(self, values: Mapping[str, float]) -> dict[str, Whitener]:
        power = self.total_power(values)

        def whitener(columns: Array) -> Array:
            spectra = columns.T.reshape(-1, len(power), len(self._pairs))
            with located(NAME):
                return whiten(power, self._pairs, self._modes, spectra, compact=False)

        return {NAME: whitener}

    def _signal(self, values: Mapping[str, float]) -> Array:
        """Every pair is integrated on one grid, since errors that differed would pass for structure.

        `Sky.spectra` would also verify that grid on every row, which doubles the time.
        """
        pairs = self._modelled([0, 1, 2])
        fields, windows = self._rows(pairs)
        emission = Emission(self.sky, fixed=values)
        limber = AngularSpectra(emission, fields.T.tolist(), windows, transition=self.transition)
        sight = LineOfSight(self.limber, self.rsd)
        spectra = limber if self.limber else sight.corrected(limber, emission, fields.T, windows)
        space = ParameterSpace({name: np.array([float(value)]) for name, value in values.items()}, {}, {})
        model = resolve(spectra, space, verify=False)({}).reshape(-1, len(pairs))
        power = np.zeros((len(model), len(self.depths), len(self.depths)))
        power[:, pairs[:, 0], pairs[:, 1]] = power[:, pairs[:, 1], pairs[:, 0]] = model
        return power

    def _modelled(self, galaxy_counts: Sequence[int]) -> Indices:
        """The pairs with so many galaxy fields. The theory crosses a template only with galaxies."""
        entries = [self.sky[name] for name in self.depths]
        pairs = np.array([*combinations_with_replacement(range(len(entries)), 2)], dtype=np.intp).reshape(
            -1, 2
        )
        galaxies, templates = (
            np.array([isinstance(entry, kind) for entry in entries], dtype=int)[pairs].sum(axis=1)
            for kind in (Galaxies, Template)
        )
        return pairs[np.isin(galaxies, galaxy_counts) & (templates <= galaxies)]

    def _rows(self, pairs: Indices) -> tuple[Any, Windows]:
        """The fields, shaped (2, row), and the windows. Rows run through the pairs within each band."""
        fields = np.tile(np.array(list(self.depths))[pairs].T, len(self.ell_edges) - 1)
        return fields, self._windows(len(pairs))

    def _windows(self, copies: int) -> Windows:
        """Plain means. Above ell = 100 a quadrature stands in for the sum, which would fill the memory."""
        rules = []
        for low, high in pairwise(np.ceil(self.ell_edges)):
            knee = np.clip(_SUMMED_BELOW, low, high)
            steps = math.ceil(math.log(high / knee) / _LN_ELL_STEP)
            ell, width = gauss_legendre(np.geomspace(knee - 0.5, high - 0.5, steps + 1), 2)
            whole = np.arange(low, knee)
            rules.append((np.append(whole, ell), np.append(np.ones(whole.size), width) / (high - low)))
        weights = csr_array(block_diag(*(weights for _, weights in rules)))
        return Windows(np.concatenate([ell for ell, _ in rules]), weights)[
            np.arange(len(rules)).repeat(copies)
        ]

    @cached_property
    def _pairs(self) -> Indices:
        return self._modelled(galaxies_in_pair(self.spectra))

    @cached_property
    def _areas(self) -> Array:
        return np.minimum(
            [mapped_area(each, self.area_deg2) for each in self.depths.values()], self.area_deg2
        )

    @cached_property
    def _modes(self) -> Array:
        """Shaped (band, pair)."""
        return mode_count(self.ell_edges, self._areas[self._pairs].min(axis=1))
