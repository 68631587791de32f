"""Power spectra of masked maps and cubes, with windows and a covariance."""

from faintline.spectra.box import Box, BoxField, split_band
from faintline.spectra.box_bins import Cells, Shells, Transfer
from faintline.spectra.box_estimator import BoxEstimator
from faintline.spectra.box_grid import BoxModes
from faintline.spectra.flat import Poker, poker
from faintline.spectra.flat_bins import ELL_PER_K, beam_limit, beam_power, poker_edges
from faintline.spectra.flat_grid import FlatGrid
from faintline.spectra.flat_whiteness import why_not_white
from faintline.spectra.sphere import Master
from faintline.spectra.sphere_maps import master

__all__ = [
    "ELL_PER_K",
    "Box",
    "BoxEstimator",
    "BoxField",
    "BoxModes",
    "Cells",
    "FlatGrid",
    "Master",
    "Poker",
    "Shells",
    "Transfer",
    "beam_limit",
    "beam_power",
    "master",
    "poker",
    "poker_edges",
    "split_band",
    "why_not_white",
]
