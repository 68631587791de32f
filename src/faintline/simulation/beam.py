"""Convolution with a Gaussian beam, with periodic boundaries."""

import numpy as np
from numpy.typing import NDArray

from faintline.core.jit import compiled

_REACH = 6.0  # sigmas; beyond, the kernel is below single precision


def smooth(image: NDArray[np.float32], sigma_pixels: float) -> NDArray[np.float32]:
    """The image seen through a beam that is sampled at pixel centres and has unit sum."""
    if sigma_pixels == 0 or not image.any():
        return image
    smoothed = np.empty_like(image)
    down, across = (_half_kernel(sigma_pixels, side) for side in image.shape)
    _convolve(image, down, across, smoothed)
    return smoothed


def _half_kernel(sigma: float, side: int) -> NDArray[np.float32]:
    """The weight of the two pixels at each distance from the centre, wrapped round a side of the map."""
    sigma = min(sigma, 2.0 * side)  # a wider beam is as flat across the map
    offset = np.arange(int(_REACH * sigma) + 2)
    weight = np.exp(-((offset / sigma) ** 2) / 2)
    weight[0] /= 2
    wrapped = np.bincount(np.minimum(offset % side, -offset % side), weight)
    return (wrapped / (2 * wrapped.sum())).astype(np.float32)


@compiled(nogil=True)
def _convolve(
    image: NDArray[np.float32],
    down: NDArray[np.float32],
    across: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    """Both passes for one row at a time, so that the work stays in the processor's cache."""
    height, width = image.shape
    reach = across.size - 1
    padded = np.empty(width + 2 * reach, np.float32)
    middle = padded[reach : reach + width]
    for y in range(height):
        middle[:] = 0
        for step in range(down.size - 1, -1, -1):
            above, below, weight = image[(y + step) % height], image[y - step], down[step]
            for x in range(width):
                middle[x] += weight * (above[x] + below[x])
        for x in range(reach):
            padded[x], padded[reach + width + x] = middle[width - reach + x], middle[x]
        row = out[y]
        row[:] = 0
        for step in range(reach, -1, -1):
            left, right, weight = padded[reach - step :], padded[reach + step :], across[step]
            for x in range(width):
                row[x] += weight * (left[x] + right[x])
