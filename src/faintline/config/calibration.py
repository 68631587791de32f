"""The config of `faintline calibrate`, and the plan that it describes."""

import re
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from faintline.calibration.fields import Plan, Variant
from faintline.config.cube import CleaningSection, SpectraSection
from faintline.config.fields import CosmologySection
from faintline.config.fit import PriorSection
from faintline.config.mock_sky import FieldSection, InstrumentSection, SkySection
from faintline.config.schema import Numbers, Section
from faintline.core.errors import InputError, located
from faintline.inference.priors import JointPrior
from faintline.pipeline import Injection
from faintline.records.catalogues import CO_COLUMNS_GHZ
from faintline.records.cubes import Geometry
from faintline.simulation.sky import check_noise
from faintline.spectra.flat import check_beam

MAIN = "main"
MIN_FIELDS, MAX_FIELDS = 20, 10_000
MAX_BINS, MAX_SPECTRA = 12, 40

_Count = Annotated[int, Field(le=MAX_FIELDS)]


class MockMaskSection(Section):
    """The `[mask]` table: that of `faintline measure`, without what belongs to a real catalogue."""

    radius_sigma: Annotated[float, Field(gt=0, le=100)] = 3.0
    redshift_error: Annotated[float, Field(ge=0, lt=1)] = 0.0
    widening: Annotated[float, Field(ge=0)] = 2.0


class CalibratedSpectraSection(SpectraSection):
    k_edges: list[float] = [0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3]
    channels_GHz: Numbers
    noise: Literal["white", "none"] = "white"

    def pairs(self, geometry: Geometry) -> tuple[tuple[int, int], ...]:
        """The channels of each auto-spectrum, from the highest frequency, then of each cross-spectrum."""
        channels = sorted({geometry.channel(nu) for nu in self.channels_GHz}, reverse=True)
        Injection().check(geometry.frequencies[channels])
        crosses = self.crosses(geometry)
        low, high = geometry.channel_edges
        for a, b in crosses:
            ratios = [one / other for one, other in permutations(CO_COLUMNS_GHZ.values(), 2)]
            if not any(low[a] / high[b] < ratio < high[a] / low[b] for ratio in ratios):
                nu = geometry.frequencies
                raise InputError(
                    f"cross_GHz: no galaxy has one CO line at {nu[a]:g} GHz and another at {nu[b]:g}; "
                    f"CO(4-3) at the first has its CO(3-2) at {0.75 * nu[a]:.4g}"
                )
        pairs = (*((c, c) for c in channels), *crosses)
        if len(pairs) > MAX_SPECTRA or len(self.k_edges) - 1 not in range(3, MAX_BINS + 1):
            raise InputError(f"a calibration takes up to {MAX_SPECTRA} spectra, of 3 to {MAX_BINS} bins")
        return pairs


class VariantSection(Section):
    noise_Jy_sr: float | Numbers


class ValidationSection(Section):
    fields: Annotated[_Count, Field(ge=1)] = 100
    co_factor: Annotated[float, Field(gt=0, le=100)] = 2.0


class CalibrationConfig(Section):
    seed: Annotated[int, Field(ge=0)] = 1
    fields: _Count = 54
    max_memory_GB: Annotated[float, Field(gt=0)] | None = None
    cosmology: CosmologySection = CosmologySection()
    field: FieldSection = FieldSection()
    instrument: InstrumentSection = InstrumentSection()
    sky: SkySection = SkySection()
    draws: dict[str, dict[str, PriorSection]] = {}
    cleaning: CleaningSection
    mask: MockMaskSection = MockMaskSection()
    spectra: CalibratedSpectraSection
    variants: dict[str, VariantSection] = {}
    validation: ValidationSection = ValidationSection()

    def plan(self, folder: Path) -> Plan:
        """After every check that needs no simulation."""
        if self.field.catalogue:
            raise InputError("field.catalogue: a calibration needs independent skies, so it draws its own")
        geometry, model = self.field.geometry(self.instrument), self.sky.build(self.cosmology.build(), folder)
        draws = {}
        for group, keys in self.draws.items():
            for key, section in keys.items():
                with located(f"draws.{group}.{key}"):
                    draws[f"{group}.{key}"] = prior = section.build()
                    for value in JointPrior({key: prior}).probes(16)[:, 0].tolist():
                        if not isinstance(self.sky.model_dump().get(group, {}).get(key, 0.0), float):
                            raise InputError("only a parameter that is one number can be drawn")
                        model.changed({f"{group}.{key}": value})
        if self.fields < MIN_FIELDS + len(draws):
            raise InputError(
                f"fields = {self.fields} is too few to fit skewed distributions to; "
                f"use {MIN_FIELDS + len(draws)} or more ({MIN_FIELDS}, and one for each drawn parameter)"
            )
        with located("cleaning"):
            cleaning = replace(self.cleaning.build(), threads=1)
        with located("spectra"):
            pairs, grid = self.spectra.pairs(geometry), self.spectra.build(geometry)
            fit_noise = self.spectra.noise == "white"
            for a, b in pairs:
                beams = geometry.beam_fwhm_arcsec
                check_beam(grid, (beams[a], beams[b]), fit_noise=fit_noise and a == b)
        for name, variant in self.variants.items():
            with located(f"variants.{name}"):
                if name == MAIN or not re.fullmatch("[A-Za-z0-9_]{1,32}", name):
                    raise InputError(
                        f"a variant's name is letters, digits and underscores, and is not '{MAIN}'"
                    )
                check_noise(variant.noise_Jy_sr, geometry)
        mask = self.mask.model_dump()
        return Plan(
            geometry, model, grid, cleaning, pairs, **mask, fit_noise=fit_noise, draws=draws, seed=self.seed
        )

    def observations(self) -> dict[str, Variant]:
        """The instrument's own noise, and each variant's."""
        noises = {MAIN: self.instrument.noise_Jy_sr} | {
            name: v.noise_Jy_sr for name, v in self.variants.items()
        }
        return {name: Variant(noise) for name, noise in noises.items()}
