"""A FITS image or cube of the weights of a cube's voxels."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.errors import InputError
from faintline.io.cube_axes import has_position, read_sky
from faintline.io.cube_reader import CubeFile
from faintline.io.fits_files import Cards, find_image, open_fits, read_pixels, reading
from faintline.records.cubes import Geometry


def read_weights(path: Path, geometry: Geometry, hdu: int | str | None = None, **spectral: Any) -> Any:
    """The file's first image or cube, or that of `hdu`, with 0 where it is blank.

    `spectral` has the keywords of `CubeFile` that a cube's spectral axis needs.
    """
    with open_fits(path) as hdus, reading(path):
        image = find_image(hdus, hdu, axes=2)
        sides, cards = [n for n in image.shape if n > 1], Cards(image.header)
        if sides == [n for n in geometry.shape if n > 1]:
            weights = read_pixels(image, cards).reshape(geometry.shape).astype(float)
        elif sorted(sides) == sorted(geometry.cube_shape):
            weights = _cube(CubeFile(hdus, hdu=hdus.index_of(image), unit="Jy/sr", **spectral), geometry)
        else:
            hint = "; weights_hdu picks another extension" if len(hdus) > 1 else ""
            raise InputError(
                f"the weights must be one image of the maps' shape, {geometry.shape[::-1]}, or a cube like "
                f"the data, not {image.shape[::-1]}{hint}"
            )
        if has_position(cards) and not geometry.has_pixels_of(replace(geometry, wcs=read_sky(cards))):
            raise InputError("its header puts the weights on other pixels than the cube's; regrid them")
        weights[np.isnan(weights)] = 0
        if (impossible := np.isinf(weights) | (weights < 0)).any():
            *_, y, x = where = np.unravel_index(impossible.argmax(), weights.shape)
            raise InputError(
                f"a weight cannot be negative or infinite, but {impossible.sum()} are, such as "
                f"{weights[where]:g} at x = {x + 1}, y = {y + 1}; give unobserved pixels 0 or NaN"
            )
        if not weights.any():
            raise InputError("every weight is zero or blank")
    return weights


def _cube(source: CubeFile, geometry: Geometry) -> Any:
    if source.shape != geometry.cube_shape or not geometry.has_channels_at(source.frequencies):
        raise InputError("the weights' axes or channels differ from those of the data")
    return source.as_stored()
