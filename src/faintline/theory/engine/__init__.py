"""Predictions as sums of terms, on grids that choose themselves."""
