"""Synthetic flat maps and masks, made without the package."""

import numpy as np

ARCSEC = np.pi / 648_000


def wavenumbers(shape, pixel):
    """|k| in 1/arcmin on the whole plane."""
    return np.hypot(np.fft.fftfreq(shape[0], pixel / 60)[:, None], np.fft.fftfreq(shape[1], pixel / 60))


def on_modes(spectrum, shape, pixel):
    k = wavenumbers(shape, pixel)
    return np.where(k > 0, spectrum(np.where(k > 0, k, 1.0)), 0.0)


def gaussian_map(spectrum, shape, pixel, rng):
    """A periodic map whose power is `spectrum(k)`."""
    amplitude = np.sqrt(on_modes(spectrum, shape, pixel)) / (pixel * ARCSEC)
    return np.fft.irfft2(np.fft.rfft2(rng.standard_normal(shape)) * amplitude[:, : shape[1] // 2 + 1], shape)


def beam(k, fwhm):
    """The power that a Gaussian beam passes."""
    return np.exp(-((2 * np.pi * k * fwhm / 60) ** 2) / (8 * np.log(2)))


def holes(shape, count, radius, rng):
    """A mask that is False in random discs."""
    y, x = np.indices(shape)
    keep = np.ones(shape, bool)
    for row, column in rng.uniform((0, 0), shape, (count, 2)):
        keep &= (y - row) ** 2 + (x - column) ** 2 > radius**2
    return keep
