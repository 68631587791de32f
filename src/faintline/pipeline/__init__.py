"""From a contaminated cube to a line's power spectrum: the same steps for real cubes and for mocks."""

from faintline.pipeline.cubes import measure_cube
from faintline.pipeline.effects import Effects
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.galaxy_surveys import GalaxySurvey
from faintline.pipeline.injection import Injection
from faintline.pipeline.mock_surveys import mock_interlopers, survey_catalogue
from faintline.pipeline.recipe import Estimator, Recipe
from faintline.pipeline.results import ChannelResult, CubeSpectra
from faintline.pipeline.stacking import GalaxyStack, stack_cube

__all__ = [
    "ChannelResult",
    "CubeSpectra",
    "Effects",
    "Estimator",
    "GalaxyStack",
    "GalaxySurvey",
    "GriddedGalaxies",
    "Injection",
    "Recipe",
    "measure_cube",
    "mock_interlopers",
    "stack_cube",
    "survey_catalogue",
]
