"""The config of a mock survey of the whole sky: the tables of a fit, and `[mock]`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from faintline.analysis import Analysis
from faintline.config.keys import Keys, without
from faintline.config.maps import MEASURED, Arcmin, MeasuringTables
from faintline.config.schema import Section
from faintline.core.errors import located
from faintline.likelihoods import BandpowerLikelihood
from faintline.physics.instruments import Instrument
from faintline.physics.milky_way import MilkyWay
from faintline.pipeline.sphere_mocks import modelled, sphere_with
from faintline.pipeline.sphere_settings import check_names
from faintline.records.measurements import Bandpowers, Windows
from faintline.simulation.sphere_sky import MockSphere
from faintline.simulation.sphere_survey import MockCatalogue, SphereSurvey
from faintline.spectra.sphere_bins import MultipoleBins


class MockMapSection(Section):
    """How one field of a mock is observed.

    beam_fwhm_arcmin [arcmin]: the FWHM of its Gaussian beam.
    noise [Jy^2/sr]: its white noise power.
    unit: the unit in which it is written.
    correlation: a template's correlation with the dust's column, before its noise.
    """

    beam_fwhm_arcmin: Arcmin = 0.0
    noise: Annotated[float, Field(ge=0)] = 0.0
    unit: Literal["Jy/sr", "kJy/sr", "MJy/sr", "K_CMB", "mK_CMB", "uK_CMB"] = "MJy/sr"
    correlation: Annotated[float, Field(gt=0, le=1)] | None = None


class MilkyWaySection(Keys[Annotated[MilkyWay, without("nu_GHz", "ell", "T_d", "coherence", "templates")]]):
    T: float = MilkyWay.T_d


class MockSection(Keys[SphereSurvey]):
    """The `[mock]` table.

    maps: a map of the field NAME.
    catalogues: a catalogue of the field NAME, in a round footprint where BOSS's northern one is.
    milky_way: the Galaxy's dust.
    """

    maps: dict[str, MockMapSection]
    catalogues: dict[str, Keys[MockCatalogue]] = {}
    milky_way: MilkyWaySection = MilkyWaySection()

    def build(self) -> SphereSurvey:
        maps = {name: Instrument(each.noise, each.beam_fwhm_arcmin) for name, each in self.maps.items()}
        templates = {name: each.correlation for name, each in self.maps.items() if each.correlation}
        with located("milky_way"):
            milky_way = self.milky_way.make(T_d=self.milky_way.T, templates=templates)
        catalogues = {}
        for name, keys in self.catalogues.items():
            with located(f"catalogues.{name}"):
                catalogues[name] = keys.make()
        return self.make(maps=maps, catalogues=catalogues, milky_way=milky_way)


class MockMapsConfig(MeasuringTables):
    """`[spectra]` and `[cleaned]` pass to the config that measures the mock.

    mock: the maps and catalogues to draw from the config's model.
    """

    mock: MockSection

    def check_measurement(self) -> None:
        """Refuse, before anything is drawn, what could not be measured afterwards."""
        with located("mock"):
            survey = self.mock.build()
        check_names(survey.maps, survey.catalogues, self.cleaned_maps())
        with located("spectra"):
            spectra = self.spectra.build()
            MultipoleBins.around(spectra.ell_edges, spectra.nside or survey.nside, spectra.ell_max)

    def build_mock(self, folder: Path, values: Mapping[str, float]) -> tuple[MockSphere, Analysis]:
        """The skies at `values`, and the analysis that predicts them."""
        sky, likelihoods, parameters, _ = self.parts(folder)
        with located("mock"):
            survey = self.mock.build()
            pairs, ell = modelled(sky, survey)
        # An analysis checks the priors and chooses grids across them, which `sky.spectra` at one point would
        # not. Its model differs by less than the tolerance, but a seed would then draw other galaxies.
        first, second = np.repeat(pairs, ell.size, axis=0).T
        ones = np.ones(first.size)
        windows = Windows.at(np.tile(ell, len(pairs)))
        blank = Bandpowers(field1=first, field2=second, windows=windows, value=ones, covariance=ones)
        analysis = Analysis(
            sky, {MEASURED: BandpowerLikelihood(blank, limber=False), **likelihoods}, parameters
        )
        with located("--at"):
            model = analysis.predict(**values)[MEASURED].reshape(len(pairs), -1)
        return sphere_with(sky, survey, model), analysis
