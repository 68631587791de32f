"""Data plus theory, to a log likelihood. Nothing here knows of samplers."""

from faintline.core.measurements import Bandpowers, MeanLevels, StarFormation, Tomography, Windows
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.kinds import (
    BandpowerLikelihood,
    MeanIntensityLikelihood,
    StarFormationLikelihood,
    TomographyLikelihood,
)

__all__ = [
    "BandpowerLikelihood",
    "Bandpowers",
    "Likelihood",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "StarFormation",
    "StarFormationLikelihood",
    "Tomography",
    "TomographyLikelihood",
    "Windows",
]
