"""Mock skies after SIDES: clustered galaxy catalogues, and their spectral cubes."""

from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Cube, Geometry
from faintline.simulation.catalogue import complete_catalogue, draw_catalogue
from faintline.simulation.dust import Dust, DustTemplates
from faintline.simulation.lensing import Lensing, MagnificationTable
from faintline.simulation.lines import CI, CII, CO
from faintline.simulation.masses import StellarMasses
from faintline.simulation.model import SIDES_COSMOLOGY, Clustering, SkyModel
from faintline.simulation.sky import COMPONENTS, MockSky, white_noise
from faintline.simulation.star_formation import StarFormation

__all__ = [
    "CI",
    "CII",
    "CO",
    "COMPONENTS",
    "SIDES_COSMOLOGY",
    "Clustering",
    "Cube",
    "Dust",
    "DustTemplates",
    "Geometry",
    "Lensing",
    "MagnificationTable",
    "MassLimits",
    "MockSky",
    "SkyModel",
    "StarFormation",
    "StellarMasses",
    "complete_catalogue",
    "draw_catalogue",
    "white_noise",
]
