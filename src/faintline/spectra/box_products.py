"""The products of two independent cubes, point by point, which show how the k_par are really coupled.

Their sum over the map is a cross-power, and their squares give its covariance. That is the scatter which
turning over the sign of one cube at random points would give, without the noise of a few such draws.
"""

from typing import Any

import numpy as np
from scipy import fft
from scipy.ndimage import uniform_filter
from scipy.sparse import csr_array

from faintline.core.arrays import Array, Flags
from faintline.spectra.box_grid import BoxGrid, BoxModes

_SHARED = 0.1  # the correlation of neighbouring channels, above which it counts
_ENOUGH_MODES = 2000  # to measure that
_MOST_POINTS = 128  # a side, which fix an error to about 1%
_PATCH = 15  # points a side


def channels_share_noise(noise: BoxModes) -> bool:
    """Whether neighbours are more alike than channels two apart, which a smooth spectrum leaves them not."""
    modes = noise.across[:, :: 1 + noise.across.shape[1] // _ENOUGH_MODES].astype(complex)
    modes /= np.linalg.norm(modes, axis=0) + 1e-300
    same, near, far = (np.vdot(modes[lag:], modes[: len(modes) - lag]).real for lag in range(3))
    return len(modes) > 2 and near - far > _SHARED * (same - far)


def _capped(power: Array, counts: Any) -> Array:
    """Factors that bring any `power` down to the median, so that no few bright modes rule."""
    median = np.median(np.repeat(power, counts))
    return np.divide(median, power, out=np.ones(power.size), where=power > median)


class _Sampled:
    """A cube's `maps`, shaped (cosine or sine, k_par, y, x), at the `used` k_par and at even points.

    The power of each ring is multiplied by its `gain`, and then `blur` is the transform of the share of a
    point's variance that comes from each pixel.
    """

    def __init__(self, grid: BoxGrid, modes: BoxModes, used: Flags) -> None:
        rings = grid.in_cells(grid.products(modes, modes)) @ used
        self.gain = _capped(rings, grid.ring_size)
        profile = grid.to_map(np.repeat(np.sqrt(rings * self.gain), grid.ring_size) + 0j, grid.box.shape)
        self.blur = fft.rfft2(profile**2).real / np.sum(profile**2)

        # Modes that fewer points cannot tell apart are added, which samples the same map.
        ny, nx = (min(2 * int(np.abs(each).max()) + 1, _MOST_POINTS) for each in (grid.y, grid.x))
        values: Any = modes.along.view(modes.across.dtype)
        amplitudes = np.repeat(np.sqrt(self.gain), grid.ring_size).astype(modes.along.dtype)
        places = grid.y % ny * nx + grid.x % nx, np.arange(grid.k.size)
        folding = csr_array((amplitudes, places), (ny * nx, grid.k.size))
        planes = np.array([folding @ values[wave] for wave in np.flatnonzero(np.tile(used, 2))])
        maps = fft.ifft2(planes.reshape(2, -1, ny, nx)).real.astype(float)
        self.maps = maps / maps.std()


class LocalProducts:
    """Those of the independent cubes `first` and `second` on a `grid`, at the `used` k_par.

    `covariance` is that of the products at each two k_par, for cubes of unit power in each. `total` has the
    weight of each k_par in a sum over them, and `error` is that of the variance which this sum is given.
    `gains` are each cube's factors on the power of the rings.
    """

    def __init__(self, grid: BoxGrid, first: BoxModes, second: BoxModes, used: Flags) -> None:
        one, other = (_Sampled(grid, each, used) for each in (first, second))
        self.gains = one.gain, other.gain
        down, across = (side // 2 + 1 for side in grid.box.shape)
        self._lags = fft.irfft2(one.blur * other.blur, grid.box.shape, norm="forward")[:down, :across]

        a, b = one.maps, other.maps
        power_a, power_b = (np.square(each).sum(axis=0).mean(axis=(1, 2)) for each in (a, b))
        weight = grid.signs[used] * _capped(np.sqrt(power_a * power_b), 1)
        # Splits of unequal depth or gain leave some of one cube in the other, which is no scatter.
        common, own = (
            uniform_filter(np.einsum("k,wkyx,wkyx->yx", weight, a, each), _PATCH, mode="wrap")
            for each in (b, a)
        )
        b = b - a * (common / (own + 1e-6 * own.mean()))
        size = np.sqrt(power_a * np.square(b).sum(axis=0).mean(axis=(1, 2))) + 1e-300
        products = (a * b).sum(axis=0).reshape(size.size, -1) / size[:, None]
        self.covariance = products @ products.T / products.shape[1]
        self.total = weight * size
        self.error = np.std(np.square(self.total @ products)) / np.sqrt(products.shape[1])

    def seen(self, lags: Array) -> float:
        """What `covariance` holds of a coupling across the line of sight, given at the `lags` of pixels."""
        return float(np.vdot(self._lags, lags))
