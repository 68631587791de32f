"""A FITS image of the weights of a cube's pixels."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.io.cube_axes import has_position, read_sky
from faintline.io.fits_files import Cards, find_image, open_fits, read_pixels, reading
from faintline.records.cubes import Geometry


def read_weights(path: Path, geometry: Geometry, hdu: int | str | None = None) -> Array:
    """The file's first image, or that of `hdu`, with 0 where it is blank."""
    with open_fits(path) as hdus, reading(path):
        image = find_image(hdus, hdu, axes=2)
        if [n for n in image.shape if n > 1] != [n for n in geometry.shape if n > 1]:
            raise InputError(
                f"the weights must be one image of the maps' shape, {geometry.shape[::-1]}, "
                f"not {image.shape[::-1]}; weights_hdu picks another extension"
            )
        cards = Cards(image.header)
        if has_position(cards) and not geometry.has_pixels_of(replace(geometry, wcs=read_sky(cards))):
            raise InputError("its header puts the weights on other pixels than the cube's; regrid them")
        weights = read_pixels(image, cards).reshape(geometry.shape).astype(float)
        weights[np.isnan(weights)] = 0
        if (impossible := np.isinf(weights) | (weights < 0)).any():
            y, x = np.argwhere(impossible)[0]
            raise InputError(
                f"a weight cannot be negative or infinite, but {impossible.sum()} are, such as "
                f"{weights[y, x]:g} at x = {x + 1}, y = {y + 1}; give unobserved pixels 0 or NaN"
            )
        if not weights.any():
            raise InputError("every weight is zero or blank")
    return weights
