"""Bayesian inference for line-intensity mapping."""
