"""Theory, likelihoods and inference joined: the posterior, its samples and their summary."""

from faintline.analysis.fitting import Analysis
from faintline.analysis.sed import Sed, seds

__all__ = ["Analysis", "Sed", "seds"]
