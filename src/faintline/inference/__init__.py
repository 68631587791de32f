"""Priors, optimisation, sampling and diagnostics. Nothing here knows any physics."""

from faintline.inference.priors import Gaussian, Uniform
from faintline.inference.settings import SamplerSettings

__all__ = ["Gaussian", "SamplerSettings", "Uniform"]
