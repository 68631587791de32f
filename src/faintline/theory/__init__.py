"""Model spectra: a halo model of dust, lines and hot gas, seen through bands and redshift windows."""

from faintline.core.bands import Band
from faintline.core.cosmology import Cosmology
from faintline.theory.fields import ComptonY, Galaxies, Intensity, RedshiftDistribution, Template
from faintline.theory.profiles import Pressure
from faintline.theory.sky import Sky

__all__ = [
    "Band",
    "ComptonY",
    "Cosmology",
    "Galaxies",
    "Intensity",
    "Pressure",
    "RedshiftDistribution",
    "Sky",
    "Template",
]
