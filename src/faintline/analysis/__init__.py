"""Theory, likelihoods and inference joined: the posterior, its samples and their summary."""

from faintline.analysis.posterior import Analysis

__all__ = ["Analysis"]
