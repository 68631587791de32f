"""From a contaminated cube to a line's power spectrum: the same steps for real cubes and for mocks."""

from faintline.pipeline.cubes import measure_cube
from faintline.pipeline.effects import Effects
from faintline.pipeline.estimator import Estimator
from faintline.pipeline.estimator_3d import Estimator3D
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.galaxy_surveys import GalaxySurvey
from faintline.pipeline.injection import Injection
from faintline.pipeline.mock_surveys import mock_interlopers, survey_catalogue
from faintline.pipeline.null_tests import NullTest
from faintline.pipeline.recipe import Recipe
from faintline.pipeline.results import ChannelResult, CubeSpectra
from faintline.pipeline.spectra_3d import Spectra3D
from faintline.pipeline.stacking import GalaxyStack, stack_cube

__all__ = [
    "ChannelResult",
    "CubeSpectra",
    "Effects",
    "Estimator",
    "Estimator3D",
    "GalaxyStack",
    "GalaxySurvey",
    "GriddedGalaxies",
    "Injection",
    "NullTest",
    "Recipe",
    "Spectra3D",
    "measure_cube",
    "mock_interlopers",
    "stack_cube",
    "survey_catalogue",
]
