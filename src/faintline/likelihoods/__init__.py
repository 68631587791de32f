"""Data plus theory, to a log likelihood. Nothing here knows of samplers."""

from faintline.likelihoods.base import Likelihood
from faintline.likelihoods.kinds import (
    BandpowerLikelihood,
    ChannelLikelihood,
    MeanIntensityLikelihood,
    StarFormationLikelihood,
    TomographyLikelihood,
)
from faintline.likelihoods.linear import LinearLikelihood
from faintline.likelihoods.masked import MaskedLineLikelihood
from faintline.likelihoods.power_3d import Power3DLikelihood
from faintline.likelihoods.sed import reconstruct_sed
from faintline.records.measurements import Bandpowers, MeanLevels, StarFormation, Tomography, Windows
from faintline.records.power_spectra import Multipoles, PowerCells

__all__ = [
    "BandpowerLikelihood",
    "Bandpowers",
    "ChannelLikelihood",
    "Likelihood",
    "LinearLikelihood",
    "MaskedLineLikelihood",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "Multipoles",
    "Power3DLikelihood",
    "PowerCells",
    "StarFormation",
    "StarFormationLikelihood",
    "Tomography",
    "TomographyLikelihood",
    "Windows",
    "reconstruct_sed",
]
