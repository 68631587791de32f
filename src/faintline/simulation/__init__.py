"""Mock skies after SIDES: clustered galaxy catalogues, and their spectral cubes."""

from faintline.physics.instruments import Instrument
from faintline.physics.star_formation import StarFormationLaw
from faintline.physics.stellar_masses import StellarMasses
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import CONCERTO, Cube, Geometry
from faintline.simulation.catalogue import complete_catalogue, draw_catalogue
from faintline.simulation.components import COMPONENTS
from faintline.simulation.dust import DustTemplates, GalaxyDust
from faintline.simulation.lensing import Lensing, MagnificationTable
from faintline.simulation.lines import CI, CII, CO
from faintline.simulation.model import SIDES_COSMOLOGY, Clustering, SkyModel
from faintline.simulation.sky import MockSky, white_noise
from faintline.simulation.widths import LineWidths

__all__ = [
    "CI",
    "CII",
    "CO",
    "COMPONENTS",
    "CONCERTO",
    "SIDES_COSMOLOGY",
    "Clustering",
    "Cube",
    "DustTemplates",
    "GalaxyDust",
    "Geometry",
    "Instrument",
    "Lensing",
    "LineWidths",
    "MagnificationTable",
    "MassLimits",
    "MockSky",
    "SkyModel",
    "StarFormationLaw",
    "StellarMasses",
    "complete_catalogue",
    "draw_catalogue",
    "white_noise",
]
