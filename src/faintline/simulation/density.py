"""Lognormal density fields in a periodic box, several biases from one set of random modes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from faintline.core.arrays import Array
from faintline.physics.cosmology import Cosmology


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
    cosmology: Cosmology, z: float, box: Box, biases: Sequence[float], rng: np.random.Generator
) -> Iterator[NDArray[np.float32]]:
    """1 + delta for each bias b, with mean 1 and power b^2 P(k) when taken as constant in each cell.

    The fields are cut from the padded box, so they hold modes larger than themselves and are not periodic.
    """
    depth, height, width = padded = box.padded_shape
    cells = depth * height * width
    correlation = _correlation(cosmology, z, box)
    white = rng.standard_normal((depth, height, width // 2 + 1, 2), np.float32).view(np.complex64)[..., 0]
    white[:, :, [0, -1]] *= np.sqrt(2)  # the real transform drops half the variance of these planes
    folded = np.ix_(*(np.minimum(np.arange(n), n - np.arange(n)) for n in padded[:2]))
    for bias in biases:
        # The Gaussian field whose exponential has the correlation b^2 xi (Coles & Jones 1991).
        power = np.maximum(fft.dctn(np.log1p(np.maximum(bias**2 * correlation, -0.9)), type=1), 0)
        variance = np.einsum("ijk,i,j,k", power, *map(_multiplicity, padded)) / cells
        field = white * np.sqrt(power * (cells / 2))[folded]
        field = fft.ifft(field, axis=0, overwrite_x=True)[: box.shape[0]]
        field = fft.ifft(field, axis=1, overwrite_x=True)[:, : box.shape[1]]
        field = fft.irfft(field, width, axis=2)[:, :, : box.shape[2]]
        yield np.exp(field - np.float32(variance / 2))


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
