"""Model spectra: a halo model of dust, lines and hot gas, seen through bands and redshift windows."""

from faintline.physics.bands import Band
from faintline.physics.cosmology import Cosmology
from faintline.physics.line_models import LineModel
from faintline.theory.dust import greybody
from faintline.theory.fields import (
    CMBLensing,
    ComptonY,
    Galaxies,
    Intensity,
    LineCube,
    RedshiftDistribution,
    Template,
)
from faintline.theory.occupation import Occupation
from faintline.theory.profiles import Pressure
from faintline.theory.settings import EmissionLine
from faintline.theory.sky import Sky

__all__ = [
    "Band",
    "CMBLensing",
    "ComptonY",
    "Cosmology",
    "EmissionLine",
    "Galaxies",
    "Intensity",
    "LineCube",
    "LineModel",
    "Occupation",
    "Pressure",
    "RedshiftDistribution",
    "Sky",
    "Template",
    "greybody",
]
