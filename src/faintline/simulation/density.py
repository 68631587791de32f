"""Lognormal density fields in a periodic box, several biases from one set of random modes, and their flow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from faintline.core.arrays import Array
from faintline.core.jit import compiled
from faintline.physics.cosmology import Cosmology

KEPT_CELLS = 5_000_000
"""The largest padded box whose spectra are kept for the next field."""

_FLOW_K_MAX = 0.8  # 1/Mpc across the sky; slices end at that wavenumber along it, and no flow is linear there


@dataclass(frozen=True)
class Box:
    """A grid along (line of sight, y, x): `shape` cells of sides `cell` in Mpc, padded by `padding` Mpc."""

    shape: tuple[int, ...]
    cell: tuple[float, ...]
    padding: tuple[float, ...]

    @property
    def padded_shape(self) -> tuple[int, ...]:
        """Even, and quick to transform."""
        halves = np.ceil((self.shape + np.divide(self.padding, self.cell)) / 2).astype(int)
        return tuple(2 * fft.next_fast_len(int(half), real=True) for half in halves)


def lognormal_fields(
    cosmology: Cosmology,
    z: float,
    box: Box,
    biases: Sequence[float],
    rng: np.random.Generator,
    *,
    first_uncut: bool = False,
) -> Iterator[NDArray[np.float32]]:
    """1 + delta for each bias b, with mean 1 and power b^2 P(k) when taken as constant in each cell.

    The fields are cut from the padded box, so they hold modes larger than themselves and are not periodic.
    With `first_uncut`, the first is left whole.
    """
    depth, height, width = box.padded_shape
    white = rng.standard_normal((depth, height, width // 2 + 1, 2), np.float32)
    white.view(np.complex64)[:, :, [0, -1]] *= np.sqrt(2)  # the real transform halves these planes' variance
    modes = np.empty_like(white)
    spectra = _kept_spectra if depth * height * width <= KEPT_CELLS else _spectra
    for index, (amplitude, variance) in enumerate(spectra(cosmology, z, box, tuple(biases))):
        _colour(white, amplitude, modes)
        shape = box.padded_shape if first_uncut and not index else box.shape
        field = fft.ifft(modes.view(np.complex64)[..., 0], axis=0, overwrite_x=True)[: shape[0]]
        field = fft.ifft(field, axis=1, overwrite_x=True)[:, : shape[1]]
        field = fft.irfft(field, width, axis=2)[:, :, : shape[2]] - np.float32(variance / 2)
        yield np.exp(field, out=field)


def displacements(field: NDArray[np.float32], box: Box) -> NDArray[np.float32]:
    """How far an uncut `field` has moved away from us, in Mpc, at the faces between the box's slices.

    By the linear continuity equation, their gradient is -mu^2 delta. They are linear between the faces, so
    that it is constant in each cell, as delta is.
    """
    along, y, x = (2 * np.pi * fft.fftfreq(*axis) for axis in zip(box.padded_shape, box.cell, strict=True))
    rows, x = np.flatnonzero(np.abs(y) < _FLOW_K_MAX), np.abs(x[: x.size // 2 + 1])
    x = x[: max(x.searchsorted(_FLOW_K_MAX), 2)]
    modes = fft.fft(fft.rfft(field)[..., : x.size], axis=1, overwrite_x=True)[:, rows]
    modes = fft.fft(modes, axis=0, overwrite_x=True)
    along, across = along[1:, None, None], np.add.outer(y[rows] ** 2, x**2).astype(np.float32)
    mu_squared = 1 / (1 + across / np.square(along, dtype=np.float32))
    # A mode along the axis stands for all that are wider than the box, so it takes their mean.
    ratio = np.pi * along[:, 0, 0] ** 2 / abs(y[1] * x[1])
    mu_squared[:, 0, 0] = ratio * np.log1p(1 / ratio)
    modes[0] = 0
    modes[1:] *= mu_squared * (-box.cell[0] / np.expm1(1j * along * box.cell[0])).astype(np.complex64)
    faces = np.zeros((box.shape[0] + 1, y.size, x.size), np.complex64)
    faces[:, rows] = fft.ifft(modes, axis=0, overwrite_x=True)[: len(faces)]
    faces = fft.ifft(faces, axis=1, overwrite_x=True)[:, : box.shape[1]]
    return fft.irfft(faces, box.padded_shape[2])[:, :, : box.shape[2]]


def _spectra(
    cosmology: Cosmology, z: float, box: Box, biases: tuple[float, ...]
) -> list[tuple[NDArray[np.float32], float]]:
    """For each bias, the amplitudes of one octant of a Gaussian field's modes, and the field's variance."""
    padded = box.padded_shape
    cells = math.prod(padded)
    correlation = _correlation(cosmology, z, box)
    spectra = []
    for bias in biases:
        # The Gaussian field whose exponential has the correlation b^2 xi (Coles & Jones 1991).
        power = np.maximum(fft.dctn(np.log1p(np.maximum(bias**2 * correlation, -0.9)), type=1), 0)
        variance = np.einsum("ijk,i,j,k", power, *map(_multiplicity, padded)) / cells
        spectra.append((np.sqrt(power * (cells / 2)), variance))
    return spectra


# They do not depend on the seed, so a run of many fields computes them once.
_kept_spectra = lru_cache(maxsize=32)(_spectra)


@compiled(nogil=True)
def _colour(white: NDArray[np.float32], octant: NDArray[np.float32], out: NDArray[np.float32]) -> None:
    """Multiply the real and imaginary parts of each mode by the amplitude of its mirror image."""
    depth, height, width, _ = white.shape
    for i in range(depth):
        for j in range(height):
            amplitude = octant[min(i, depth - i), min(j, height - j)]
            for k in range(width):
                out[i, j, k, 0] = white[i, j, k, 0] * amplitude[k]
                out[i, j, k, 1] = white[i, j, k, 1] * amplitude[k]


def _multiplicity(n: int) -> Array:
    """How many of an axis's modes each non-negative one stands for."""
    return np.r_[1.0, np.full(n // 2 - 1, 2.0), 1.0]


def _correlation(cosmology: Cosmology, z: float, box: Box) -> NDArray[np.float32]:
    """The matter correlation between cells, on one octant of the box: the rest is its mirror image."""
    cycles = np.ix_(*(fft.rfftfreq(n) for n in box.padded_shape))
    k_squared = sum((2 * np.pi * f / side) ** 2 for f, side in zip(cycles, box.cell, strict=True))
    sides = np.multiply(box.padded_shape, box.cell)
    # The box's mean density stands for all the modes that are longer than the box.
    ln_k = np.log(np.maximum(k_squared, (np.pi / sides.max()) ** 2)) / 2
    nodes = np.linspace(ln_k.min(), ln_k.max(), 512)
    power = np.interp(ln_k, nodes, cosmology.matter_power(np.exp(nodes), z))
    # Haloes are spread evenly through their cell, which smooths the field; undo that in advance.
    for f in cycles:
        power /= np.sinc(f) ** 2
    return fft.dctn((power / sides.prod()).astype(np.float32), type=1)
