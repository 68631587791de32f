"""Power spectra of masked maps, as bandpowers with windows and a covariance."""

from faintline.spectra.flat import Poker, poker
from faintline.spectra.flat_bins import ELL_PER_K, beam_limit, beam_power, poker_edges
from faintline.spectra.flat_grid import FlatGrid
from faintline.spectra.flat_whiteness import why_not_white
from faintline.spectra.sphere import Master
from faintline.spectra.sphere_maps import master

__all__ = [
    "ELL_PER_K",
    "FlatGrid",
    "Master",
    "Poker",
    "beam_limit",
    "beam_power",
    "master",
    "poker",
    "poker_edges",
    "why_not_white",
]
