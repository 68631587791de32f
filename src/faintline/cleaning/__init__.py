"""Removing foregrounds: the continuum by arPLS or PCA, and interloping lines by masks."""

from faintline.cleaning.baselines import arpls, choose_lam
from faintline.cleaning.components import pca
from faintline.cleaning.continuum import Cleaning
from faintline.cleaning.masks import Interlopers, scatter_redshifts

__all__ = ["Cleaning", "Interlopers", "arpls", "choose_lam", "pca", "scatter_redshifts"]
