"""The cross-power P(k_perp, k_par) of a cube that holds a line and correlated continuum.

This is section 6 of Switzer et al. 2019. Powers are over S_L b, in Mpc^3, and wavenumbers in 1/Mpc.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics.cosmology import Cosmology
from faintline.physics.lines import LINES_GHZ
from faintline.physics.sed_modes import greybody_mode

MAX_VOXELS, MAX_CHANNELS = 2**27, 4096


@dataclass(frozen=True, eq=False)
class TomographicBox:
    """A periodic box over `z_range`, with `channels` of equal depth and `pixels` a side of `width_Mpc`.

    `continuum_fraction` is the continuum's dI/dz over the line's intensity, 2.5 / A_CII. The continuum is a
    greybody of `T_d` (K) and `beta`, with the bias of the line, whose rest frequency is `rest_GHz`. Without
    `width_Mpc` the box is a cube. `cosmology` gives its distances and the matter's power.
    """

    continuum_fraction: float
    z_range: tuple[float, float] = (2.0, 2.5)
    channels: int = 500
    pixels: int = 128
    width_Mpc: float | None = None
    T_d: float = 27.2
    beta: float = 1.5
    rest_GHz: float = LINES_GHZ["CII"]
    cosmology: Cosmology = field(default_factory=Cosmology)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        if not (self.z_range[0] < self.z_range[1] and self.width > 0):
            raise InputError("z_range must run from low to high, and the width be positive")
        if not (2 <= self.channels <= MAX_CHANNELS and self.pixels >= 2):
            raise InputError(f"a box has 2 to {MAX_CHANNELS} channels, and 2 or more pixels a side")
        if self.channels * self.pixels**2 > MAX_VOXELS:
            raise InputError(f"a box has at most {MAX_VOXELS:,} voxels")

    @cached_property
    def depth(self) -> float:
        """In Mpc."""
        return float(np.ptp(self.cosmology.comoving_distance(self.z_range)))

    @property
    def width(self) -> float:
        """In Mpc."""
        return self.depth if self.width_Mpc is None else self.width_Mpc

    @property
    def k_par(self) -> Array:
        """The wavenumbers along the line of sight, from 0 upward."""
        return 2 * np.pi * np.fft.rfftfreq(self.channels, self.depth / self.channels)

    def density_power(self, k_perp: ArrayLike) -> Array:
        """The matter's at `k_perp` (1/Mpc) in the middle of the box, in Mpc^3, shaped (k_par, k_perp)."""
        k = np.hypot(self.k_par[:, None], np.ravel(k_perp))
        return self.cosmology.matter_power(k.clip(1e-6), np.mean(self.z_range)) * (k > 0)

    def response(self, *, hubble: bool = False) -> Array:
        """The mean cross-power over that of the line alone, at each `k_par`.

        With `hubble` it is 1 + f_cont dz Theta(k_par) (Switzer et al. 2019), with the SED a convolution.
        """
        if not hubble:
            return np.diagonal(self._mixing).real[: self.k_par.size]
        middle = self.channels // 2
        sed = self._continuum[:, middle].copy()
        if self.channels % 2 == 0:  # half a box away is both the first channel and the one past the last
            sed[0] = (sed[0] + 2 * sed[-1] - sed[-2]) / 2
        transform = fft.rfft(np.roll(sed, -middle)).real
        return 1 + self.continuum_fraction * float(np.ptp(self.z_range)) * transform / transform[0]

    def cross_power(self, k_perp: ArrayLike, *, hubble: bool = False) -> Array:
        """The mean P at `k_perp` (1/Mpc) in Mpc^3, shaped (k_par, k_perp). `hubble` is as in `response`."""
        return self.response(hubble=hubble)[:, None] * self.density_power(k_perp)

    def leakage(self, k_perp: ArrayLike) -> Array:
        """The power that the continuum brings from other k_par, over the line's, shaped (k_par, k_perp).

        `k_perp` is in 1/Mpc. This has no mean in the cross-power, and acts there as noise.
        """
        power = self.density_power(k_perp)
        shares = np.abs(self._mixing[: self.k_par.size]) ** 2
        np.fill_diagonal(shares, 0)
        return shares @ power[self._folded(self.channels)] / power.clip(1e-300)

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """A synthetic Gaussian density from `rng`, and the intensity over S_L, shaped (channel, y, x)."""
        shape = (self.channels, self.pixels, self.pixels)
        rings, ring = np.unique(self._k_perp[:, : self.pixels // 2 + 1], return_inverse=True)
        root = np.sqrt(self.density_power(rings) / self._voxel).astype(np.float32)
        modes = fft.rfftn(rng.standard_normal(shape, dtype=np.float32))
        modes *= root[self._folded(self.channels)][:, ring]
        density = fft.irfftn(modes, shape, overwrite_x=True)
        return density, density + np.tensordot(self._continuum.astype(np.float32), density, 1)

    def measure(self, first: Array, second: Array, k_edges: ArrayLike) -> Array:
        """The cross-power of the cubes `first` and `second`, shaped (k_par, bin); NaN in an empty bin.

        `k_edges` bin k_perp, in 1/Mpc.
        """
        if not first.shape == second.shape == (self.channels, self.pixels, self.pixels):
            raise InputError(f"cubes must be shaped {(self.channels, self.pixels, self.pixels)}")
        a, b = (fft.rfftn(cube, axes=(1, 2, 0)).reshape(self.k_par.size, -1) for cube in (first, second))
        low, high = np.ravel(k_edges)[:-1], np.ravel(k_edges)[1:]
        k = self._k_perp.reshape(-1, 1)
        inside = ((k >= low) & (k < high)).astype(np.float32)
        with np.errstate(invalid="ignore"):
            return (a * b.conj()).real @ inside / inside.sum(axis=0) * (self._voxel / first.size)

    def mode_counts(self, k_edges: ArrayLike, cut: int = 0) -> Array:
        """The modes between `k_edges` in |k| (1/Mpc), without the `cut` lowest k_par, of which 0 is one."""
        k, weights = self._kept_modes(cut)
        return np.histogram(k, np.ravel(k_edges), weights=weights)[0]

    def error_inflation(self, cut: int, k_max: float) -> float:
        """What losing the `cut` lowest k_par does to the error on S_L, in white noise up to `k_max`."""
        information = []
        for k, weights in (self._kept_modes(0), self._kept_modes(cut)):
            used = (k > 0) & (k < k_max)
            information.append(weights[used] @ self.cosmology.matter_power(k[used], np.mean(self.z_range)))
        return float(np.sqrt(information[0] / information[1])) if information[1] else np.inf

    def _kept_modes(self, cut: int) -> tuple[Array, Array]:
        """Each different |k|, and how many modes have it."""
        if cut < 0:
            raise InputError("the number of modes to cut cannot be negative")
        rings, counts = np.unique(self._k_perp, return_counts=True)
        twins = np.bincount(self._folded(self.channels))
        return np.hypot(self.k_par[cut:, None], rings).ravel(), np.outer(twins[cut:], counts).ravel().astype(
            float
        )

    @staticmethod
    def _folded(size: int) -> np.ndarray:
        """The absolute wavenumber of each entry of a transform, in units of the fundamental."""
        return np.minimum(np.arange(size), size - np.arange(size))

    @property
    def _voxel(self) -> float:
        return self.depth * self.width**2 / (self.channels * self.pixels**2)

    @cached_property
    def _k_perp(self) -> Array:
        steps = self._folded(self.pixels) ** 2
        return 2 * np.pi / self.width * np.sqrt(steps[:, None] + steps)

    @cached_property
    def _continuum(self) -> Array:
        """What each channel sees of the continuum from each depth, shaped (channel, depth)."""
        near = self.cosmology.comoving_distance(self.z_range[0])
        edges = self.cosmology.redshift_at(near + np.linspace(0, self.depth, self.channels + 1))
        stretch = 1 + (edges[1:] + edges[:-1]) / 2
        sed = greybody_mode(self.rest_GHz * stretch / stretch[:, None], self.T_d, self.beta)
        return (
            self.continuum_fraction * np.diff(edges) * sed / greybody_mode(self.rest_GHz, self.T_d, self.beta)
        )

    @cached_property
    def _mixing(self) -> np.ndarray:
        """The intensity's modes along the line of sight, from the density's."""
        return np.eye(self.channels) + fft.ifft(fft.fft(self._continuum, axis=0), axis=1)
