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
from faintline.likelihoods.luminosity_function import LuminosityFunctionLikelihood
from faintline.likelihoods.masked import MaskedLineLikelihood
from faintline.likelihoods.power_3d import Power3DLikelihood
from faintline.likelihoods.sed import reconstruct_sed
from faintline.likelihoods.spectral_shot import SpectralShotLikelihood
from faintline.records.luminosity_functions import LuminosityFunction
from faintline.records.measurements import Bandpowers, MeanLevels, StarFormation, Tomography, Windows
from faintline.records.power_spectra import Multipoles, PowerCells
from faintline.records.spectral_shot import SpectralShotPower

__all__ = [
    "BandpowerLikelihood",
    "Bandpowers",
    "ChannelLikelihood",
    "Likelihood",
    "LinearLikelihood",
    "LuminosityFunction",
    "LuminosityFunctionLikelihood",
    "MaskedLineLikelihood",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "Multipoles",
    "Power3DLikelihood",
    "PowerCells",
    "SpectralShotLikelihood",
    "SpectralShotPower",
    "StarFormation",
    "StarFormationLikelihood",
    "Tomography",
    "TomographyLikelihood",
    "Windows",
    "reconstruct_sed",
]
