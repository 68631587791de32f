"""Data plus theory, to a log likelihood. Nothing here knows of samplers."""

from faintline.core.measurements import Bandpowers, MeanLevels, StarFormation, Tomography, Windows
from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.kinds import (
    BandpowerLikelihood,
    MeanIntensityLikelihood,
    StarFormationLikelihood,
    TomographyLikelihood,
)
from faintline.likelihoods.masked import MaskedLineLikelihood

__all__ = [
    "BandpowerLikelihood",
    "Bandpowers",
    "Likelihood",
    "MaskedLineLikelihood",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "StarFormation",
    "StarFormationLikelihood",
    "Tomography",
    "TomographyLikelihood",
    "Windows",
]
