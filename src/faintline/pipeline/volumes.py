"""The boxes of a recipe's 3D spectra: their fields, weights and estimator, for data and mock skies alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from faintline.core.arrays import Flags
from faintline.core.errors import InputError
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline.galaxy_grids import GriddedGalaxies
from faintline.pipeline.recipe import Recipe
from faintline.pipeline.steps import Steps, why_unusable
from faintline.records.power_spectra import Multipoles
from faintline.spectra import Box, BoxEstimator, BoxField, BoxModes, Cells, Shells, Transfer

Pair: TypeAlias = tuple[str, str]
FieldModes: TypeAlias = Mapping[str, Sequence[BoxModes]]
"""The transforms of each field's splits, by the field's name."""


class LineBox(NamedTuple):
    """The `channels` that hold a `line`, their `places` among the cleaned maps, and their `field`."""

    line: str
    channels: slice
    places: list[int]
    field: BoxField

    @property
    def box(self) -> Box:
        return self.field.box

    @property
    def weights(self) -> Any:
        return self.field.weights


@dataclass(frozen=True, eq=False)
class Volume:
    """One box. `lines` has its one or two line cubes by field name, and `galaxies` is the field `tracer`.

    It depends on the masks and flags, and not on what the maps hold.
    """

    lines: Mapping[str, LineBox]
    tracer: str
    galaxies: GriddedGalaxies | None
    estimator: BoxEstimator
    shells: Shells
    cells: Cells
    k_par_min: float

    @property
    def first(self) -> LineBox:
        """The line whose frame the box is in."""
        return next(iter(self.lines.values()))

    @property
    def kept(self) -> Flags:
        """Which of the estimator's k_par lie above the cut."""
        return self.estimator.k_par > self.k_par_min

    @property
    def line_pairs(self) -> list[Pair]:
        """Each line with itself and with any other."""
        return list(combinations_with_replacement(self.lines, 2))

    def pairs(self, *, autos: bool = True) -> list[Pair]:
        """Every pair of fields. A line is paired with itself only if `autos`."""
        names = [*self.lines, *([self.tracer] if self.galaxies else [])]
        every = combinations_with_replacement(names, 2)
        return [(a, b) for a, b in every if autos or a != b or a == self.tracer]

    def modes(self, maps: Any) -> dict[str, list[BoxModes]]:
        """The transforms of cleaned `maps`, which are shaped (place, split, y, x), and of the galaxies."""
        transform = self.estimator.transform
        modes = {
            name: [transform(name, maps[line.places, split]) for split in range(maps.shape[1])]
            for name, line in self.lines.items()
        }
        if self.galaxies:
            modes[self.tracer] = [transform(self.tracer, self.galaxies.overdensity)]
        return modes

    def cut(self) -> Transfer:
        """The transfer that corrects nothing, and leaves out the lowest k_par."""
        return Transfer(self.kept[None, None].astype(float))

    def spectra(self, modes: FieldModes, binning: Shells | Cells, transfers: Mapping[Pair, Transfer]) -> Any:
        """The `PowerSpectra` in one `binning` of the pairs that have `transfers`."""
        every = [each for splits in modes.values() for each in splits]
        return self.estimator.spectra(every, binning, pairs=list(transfers), transfers=transfers)

    def monopole(self, first: BoxModes, second: BoxModes, transfer: Transfer) -> Multipoles:
        """The cross-power of `first` and `second` in the shells, with the errors of independent fields."""
        found = self.estimator.null(first, second, self.shells, transfer)
        assert isinstance(found, Multipoles)
        return found.select(found.multipole == 0)


def boxes_of(recipe: Recipe, *, periodic: bool) -> tuple[list[dict[str, Box]], Shells, Cells]:
    """Each band's boxes by line, and the bins that they share. `periodic` is that of the cube's `Facts`."""
    assert recipe.power_3d
    found, geometries = [], []
    for band in recipe.bands:
        boxes: dict[str, Box] = {}
        for line, part in band.items():
            geometry = recipe.geometry.select(part)
            z = boxes[recipe.line].z if boxes else None  # a second line's box is at the first's redshift
            boxes[line] = Box.of(geometry, LINES_GHZ[line], recipe.power_3d.fiducial, periodic=periodic, z=z)
            geometries.append((boxes[line], geometry))
        found.append(boxes)
    return found, *recipe.power_3d.binnings(geometries)


def volumes_of(
    recipe: Recipe, steps: Steps, maps: Any, galaxies: Sequence[GriddedGalaxies] = (), *, periodic: bool
) -> list[Volume]:
    """Those of the `maps` that `steps` cleaned. Any `galaxies` are gridded on each of the recipe's bands."""
    assert recipe.power_3d
    every, shells, cells = boxes_of(recipe, periodic=periodic)
    volumes = []
    for number, (band, boxes) in enumerate(zip(recipe.bands, every, strict=True)):
        suffix = f"_{number + 1}" if len(every) > 1 else ""
        lines = {
            name + suffix: _line_box(steps, maps, line, band[line], boxes[line])
            for name, line in zip(("map", "second"), band, strict=False)
        }
        fields = {name: line.field for name, line in lines.items()}
        tracer, own = "galaxies" + suffix, galaxies[number] if galaxies else None
        if own:
            fields[tracer] = BoxField(boxes[recipe.line], own.weights, galaxies=True, sigma_z=own.sigma_z)
        estimator = BoxEstimator(fields, [shells, cells])
        volumes.append(Volume(lines, tracer, own, estimator, shells, cells, recipe.power_3d.k_par_min))
    return volumes


def _line_box(steps: Steps, maps: Any, line: str, part: slice, box: Box) -> LineBox:
    nu = steps.geometry.frequencies[part]
    places = [steps.channels.index(channel) for channel in range(part.start, part.stop)]
    weights, reason = np.zeros((len(places), *steps.geometry.shape), np.float32), None
    # Single precision must hold any unit. A cube of weights has been scaled already.
    scale = steps.depth.pixels.max() if steps.depth and not steps.depth.images else 1.0
    for image, place in zip(weights, places, strict=True):
        own = steps.weights(place, maps[place])
        if not (reason := why_unusable(maps[place], own)):
            image[...] = own / scale
    if not weights.any():
        raise InputError(
            f"no channel from {nu[0]:g} to {nu[-1]:g} GHz can be measured; in the last, {reason}"
        )
    return LineBox(line, part, places, BoxField(box, weights))
