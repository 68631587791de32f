"""Power spectra of masked maps, as bandpowers with windows and a covariance."""

from faintline.spectra.flat import Poker, poker
from faintline.spectra.flat_grid import ELL_PER_K, FlatGrid, poker_edges

__all__ = ["ELL_PER_K", "FlatGrid", "Poker", "poker", "poker_edges"]
