"""The config of a mock survey of the whole sky: the tables of a fit, and `[mock]`."""

from collections.abc import Mapping
from itertools import combinations_with_replacement, product
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.interpolate import CubicSpline

from faintline.analysis import Analysis
from faintline.config.maps import (
    MEASURED,
    Arcmin,
    CleanedSection,
    FitTables,
    SpectraSection,
    check_names,
)
from faintline.config.schema import Section
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.likelihoods import BandpowerLikelihood
from faintline.physics.units import SKY_DEG2
from faintline.records import healpix
from faintline.records.measurements import Bandpowers, Windows
from faintline.simulation.sphere_sky import MockSphere
from faintline.simulation.sphere_survey import MilkyWay, MockMap, MockTracer, Survey
from faintline.spectra.sphere_bins import MultipoleBins
from faintline.theory import Galaxies, Intensity, Sky, Template

NotNegative = Annotated[float, Field(ge=0)]
_NODES = 200  # multipoles at which the model is evaluated; they resolve the baryons' wiggles


class MockMapSection(Section):
    beam_fwhm_arcmin: Arcmin = 0.0
    noise: NotNegative = 0.0
    unit: Literal["Jy/sr", "kJy/sr", "MJy/sr", "K_CMB", "mK_CMB", "uK_CMB"] = "MJy/sr"
    correlation: Annotated[float, Field(gt=0, le=1)] | None = None


class MockCatalogueSection(Section):
    objects: Annotated[int, Field(ge=100)]
    area_deg2: Annotated[float, Field(gt=0, le=round(SKY_DEG2))]


class MilkyWaySection(Section):
    power: NotNegative = MilkyWay.power
    slope: Annotated[float, Field(ge=-4, le=0)] = MilkyWay.slope
    T: Annotated[float, Field(ge=5, le=100)] = MilkyWay.T
    beta: Annotated[float, Field(ge=0, le=4)] = MilkyWay.beta
    T_scatter: NotNegative = MilkyWay.T_scatter
    isotropic: bool = MilkyWay.isotropic


class MockSection(Section):
    nside: int
    maps: Annotated[dict[str, MockMapSection], Field(min_length=1)]
    catalogues: dict[str, MockCatalogueSection] = {}
    milky_way: MilkyWaySection = MilkyWaySection()
    cmb: bool = True
    galactic_cut_deg: Annotated[float, Field(ge=0, le=80)] = Survey.galactic_cut_deg
    point_sources: Annotated[int, Field(ge=0, le=100_000)] = Survey.point_sources
    hole_arcmin: Annotated[float, Field(gt=0, le=300)] = Survey.hole_arcmin

    def build(self, sky: Sky) -> Survey:
        fields, objects = (
            len(self.maps) + len(self.catalogues),
            sum(c.objects for c in self.catalogues.values()),
        )
        shares = [each.objects * SKY_DEG2 / each.area_deg2 for each in self.catalogues.values()]
        needed = self.nside**2 * (250 * fields + 600) + 32 * objects + 130 * max(shares, default=0)
        require_memory(needed, "this survey", "lower nside, or the number of objects")
        maps, tracers = {}, {}
        for name, each in self.maps.items():
            with located(f"maps.{name}"):
                field = sky[name]
                band = sky[field.reference] if isinstance(field, Template) else field
                if not isinstance(band, Intensity):
                    raise InputError("only intensity fields and templates can be drawn as maps")
                if isinstance(field, Template) == (each.correlation is None):
                    raise InputError("a template needs its `correlation` with the dust, and a band has none")
                maps[name] = MockMap(band.band, each.beam_fwhm_arcmin, each.noise, each.correlation)
        for name, catalogue in self.catalogues.items():
            with located(f"catalogues.{name}"):
                if not isinstance(galaxies := sky[name], Galaxies):
                    raise InputError("only galaxies fields can be drawn as catalogues")
                tracers[name] = MockTracer(
                    catalogue.objects, catalogue.area_deg2, galaxies.nz.z, galaxies.nz.nz
                )
        milky_way = MilkyWay(**self.milky_way.model_dump())
        masks = self.galactic_cut_deg, self.point_sources, self.hole_arcmin
        return Survey(self.nside, maps, tracers, milky_way, *masks)


class MockMapsConfig(FitTables):
    """`[spectra]` and `[cleaned]` pass to the config that measures the mock."""

    mock: MockSection
    spectra: SpectraSection = SpectraSection()
    cleaned: dict[str, CleanedSection] = {}

    def check_measurement(self) -> None:
        """Refuse, before anything is drawn, what could not be measured afterwards."""
        survey, spectra = self.mock, self.spectra
        check_names(survey.maps, survey.catalogues, self.cleaned)
        with located("mock"):
            healpix.check_nside(survey.nside)
        with located("spectra"):
            MultipoleBins.around(spectra.ell_edges, spectra.nside or survey.nside, spectra.ell_max)

    def build_mock(self, folder: Path, values: Mapping[str, float]) -> tuple[MockSphere, Analysis]:
        """The skies at `values`, and the analysis that predicts them."""
        sky, likelihoods, parameters, _ = self.parts(folder)
        with located("mock"):
            survey = self.mock.build(sky)
        templates = [name for name, each in survey.maps.items() if each.correlation]
        others = [name for name in survey.names if name not in templates]
        pairs = [*combinations_with_replacement(others, 2), *product(templates, survey.tracers)]
        ell = np.unique(np.geomspace(2, 3 * survey.nside + 4, _NODES).round())
        first, second = np.repeat(pairs, ell.size, axis=0).T
        ones = np.ones(first.size)
        windows = Windows.at(np.tile(ell, len(pairs)))
        blank = Bandpowers(field1=first, field2=second, windows=windows, value=ones, covariance=ones)
        own = BandpowerLikelihood(blank, limber=False)
        analysis = Analysis(sky, {MEASURED: own, **likelihoods}, parameters)
        with located("--at"):
            model = analysis.predict(**values)[MEASURED].reshape(len(pairs), -1)
        spectra = np.zeros((len(survey.names),) * 2 + (3 * survey.nside,))
        smooth = CubicSpline(np.log(ell), model, axis=1)(np.log(np.arange(2, 3 * survey.nside)))
        for pair, spectrum in zip(pairs, smooth, strict=True):
            a, b = map(survey.names.index, pair)
            spectra[a, b, 2:] = spectra[b, a, 2:] = spectrum
        if survey.tracers and templates:
            _give_templates_their_galaxies(
                spectra[..., 2:], [*map(survey.names.index, templates)], len(survey.maps)
            )
        if self.mock.cmb:
            kelvin = [0.0 if each.correlation else each.band.per_kelvin for each in survey.maps.values()]
            cmb = sky.cosmology.cmb_power(np.arange(3 * survey.nside))
            spectra[: len(kelvin), : len(kelvin)] += np.multiply.outer(np.outer(kelvin, kelvin), cmb)
        return MockSphere(survey, spectra), analysis


def _give_templates_their_galaxies(spectra: Array, templates: list[int], first_tracer: int) -> None:
    """A template that correlates with tracers holds some of their density, and so meets the bands too."""
    matrices = np.moveaxis(spectra, -1, 0)
    with_tracers = matrices[:, first_tracer:]
    through = (
        with_tracers.mT @ np.linalg.pinv(with_tracers[..., first_tracer:], hermitian=True) @ with_tracers
    )
    matrices[:, templates], matrices[..., templates] = through[:, templates], through[..., templates]
