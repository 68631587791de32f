"""arPLS fits below the middle of the noise, so a map of uneven depth is left with the pattern of its noise.

The offset is 0.1 to 0.4 of the rms. Splits share it, so crossing them does not remove it.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from faintline.cleaning._spectra import Floats

# A channel of average noise takes 2 or less. Without noise the pattern follows bright lines, and an
# unbounded fit would remove them.
_LARGEST_MULTIPLE = 10.0


def noise_pattern(lines: Floats) -> Floats:
    """A map that follows the noise: the mean negative part of each cleaned spectrum, where no line is."""
    return -np.fmin(lines, 0).sum(axis=0) / np.maximum(np.isfinite(lines).sum(axis=0), 1)


def without_pattern(image: Floats, pattern: Floats, weights: Floats, sigma_pixels: float) -> Floats:
    """`image` less its best-fitting multiple of `pattern`, over the pixels with weight.

    The fit is to scales above `sigma_pixels`, where the pattern's own noise hardly dilutes it.
    """
    if not (kept := weights > 0).any():
        return image
    centred = np.where(kept, pattern - np.average(pattern, weights=weights), 0.0)
    probe = gaussian_filter(centred * weights, sigma_pixels, mode="constant")[kept] * weights[kept]
    probe -= probe.mean()
    if not (norm := probe @ centred[kept]) > 0:
        return image
    return image - centred * np.clip(probe @ image[kept] / norm, 0, _LARGEST_MULTIPLE)
