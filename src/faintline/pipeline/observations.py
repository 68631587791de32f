"""The cubes that are given to a measurement, checked against its recipe and made into splits."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from faintline.cleaning.continuum import Sliceable
from faintline.core.errors import InputError, located
from faintline.io.cube_reader import CubeFile
from faintline.pipeline.injection import Sum
from faintline.pipeline.recipe import Recipe
from faintline.records.cubes import Cube, Facts, Geometry

AnyCube = Cube | CubeFile


@dataclass(frozen=True, eq=False)
class Observation:
    """The `splits` to cross, or one cube, and how the power of their `noise` is removed.

    "white" serves angular spectra alone: in 3D such a cube is only crossed with other fields.
    """

    splits: Sequence[Sliceable]
    noise: Literal["white", "none", "splits"]
    periodic: bool
    synthetic: bool

    @classmethod
    def of(cls, data: AnyCube | Sequence[AnyCube], jackknife: AnyCube | None, recipe: Recipe) -> Self:
        cubes: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
        if jackknife is not None:
            if len(cubes) > 1:
                raise InputError("the cross-spectra of splits have no noise bias, so leave the jackknife out")
            cubes.append(jackknife)
        if not cubes or not all(isinstance(cube, AnyCube) for cube in cubes):
            raise InputError("the data must be a Cube, such as read_cube gives, or a list of them")
        for number, cube in enumerate(cubes, 1):
            with located(f"cube {number}"):
                check_cube(cube, recipe.geometry, "the recipe's geometry")
        splits: list[Sliceable] = [cube.data if isinstance(cube, Cube) else cube for cube in cubes]
        if len(set(map(id, splits))) < len(splits):
            raise InputError("one cube is given twice, but splits need independent noise")
        if jackknife is not None:
            # Data plus and minus an independent draw of their noise are two splits.
            splits = [Sum(splits, [1, sign]) for sign in (1, -1)]
        facts = [cube.facts or Facts() for cube in cubes]
        noise = recipe.estimator.noise
        if len(splits) > 1:
            if noise not in (None, "splits"):
                raise InputError("the cross-spectra of splits have no noise bias, so leave `noise` out")
            noise = "splits"
        elif noise is None and (facts[0].white_noise or not recipe.channels):
            noise = "white"
        elif noise is None or noise == "splits":
            raise InputError(
                "say how to remove the noise's power. Give splits as `data`, or a jackknife cube "
                '(in a config, as `noise`), or set `noise` to "white" if pixels have independent noise, '
                'or to "none"'
            )
        return cls(splits, noise, any(each.periodic for each in facts), any(cube.synthetic for cube in cubes))


def check_cube(cube: AnyCube, geometry: Geometry, name: object) -> None:
    """Refuse a cube whose beam is unknown, or that does not have the `geometry` of what is called `name`."""
    own = cube.geometry
    if cube.facts and not (own.has_beam or cube.facts.no_beam):
        raise InputError("it has no beam (BMAJ, or a BEAMS table); read it with beam_fwhm_arcsec or dish_m")
    if own.cube_shape != geometry.cube_shape:
        raise InputError(
            f"its shape is {own.cube_shape[::-1]}, but that of {name} is {geometry.cube_shape[::-1]}"
        )
    alike = {
        "channels": geometry.has_channels_at(own.frequencies),
        "pixels": own.has_pixels_of(geometry),
        "beams": np.allclose(own.beam_fwhm_arcsec, geometry.beam_fwhm_arcsec, rtol=0.01),
    }
    if different := [what for what, same in alike.items() if not same]:
        raise InputError(f"its {different[0]} differ from those of {name}")
