"""Removing foregrounds: the continuum by fits to spectra or combinations of maps, and lines by masks."""

from faintline.cleaning.baselines import arpls, choose_lam
from faintline.cleaning.combinations import clean_map, clean_spectra
from faintline.cleaning.components import pca
from faintline.cleaning.continuum import Cleaning
from faintline.cleaning.cubes import CleanedCube, clean_cube
from faintline.cleaning.masks import Interlopers, Masking, scatter_redshifts
from faintline.cleaning.polynomials import polynomial
from faintline.cleaning.sky_masks import apodise

__all__ = [
    "CleanedCube",
    "Cleaning",
    "Interlopers",
    "Masking",
    "apodise",
    "arpls",
    "choose_lam",
    "clean_cube",
    "clean_map",
    "clean_spectra",
    "pca",
    "polynomial",
    "scatter_redshifts",
]
