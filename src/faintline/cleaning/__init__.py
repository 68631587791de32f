"""Removing foregrounds: the continuum by arPLS, PCA or combinations of maps, and interlopers by masks."""

from faintline.cleaning.baselines import arpls, choose_lam
from faintline.cleaning.combinations import clean_map, clean_spectra
from faintline.cleaning.components import pca
from faintline.cleaning.continuum import Cleaning
from faintline.cleaning.masks import Interlopers, Masking, scatter_redshifts
from faintline.cleaning.sky_masks import apodise

__all__ = [
    "Cleaning",
    "Interlopers",
    "Masking",
    "apodise",
    "arpls",
    "choose_lam",
    "clean_map",
    "clean_spectra",
    "pca",
    "scatter_redshifts",
]
