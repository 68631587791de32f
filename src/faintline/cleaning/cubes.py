"""A cube's lines and its continuum: what `faintline clean` does, for a cube in memory or on disk."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from faintline.cleaning._spectra import Floats
from faintline.cleaning.continuum import Cleaning, Sliceable
from faintline.core.arrays import Array
from faintline.core.display import Shown, described
from faintline.core.errors import InputError, require_type
from faintline.core.memory import require_memory
from faintline.core.progress import Report, silent
from faintline.records.cubes import Cube

if TYPE_CHECKING:
    from rich.text import Text

Method = Literal["arpls", "polynomial", "pca"]


@dataclass(frozen=True, eq=False)
class CleanedCube(Shown):
    """The cubes of the `lines` and of the `continuum`, in Jy/sr, which add up to the data.

    `cleaning` holds the method, with lam whether or not `lam_was_chosen`. `flagged_fraction` is the share of
    the voxels that are NaN in `lines`.
    """

    lines: Cube
    continuum: Cube
    cleaning: Cleaning
    lam_was_chosen: bool
    flagged_fraction: float

    def __repr__(self) -> str:
        return described(self, cleaning=str(self.cleaning), shape=self.lines.data.shape)

    def _shown(self) -> Iterator["Text"]:
        from rich.text import Text

        geometry = self.lines.geometry
        notes = cleaning_notes(
            geometry.cube_shape,
            geometry.frequencies,
            "Jy/sr",
            self.cleaning,
            lam_was_chosen=self.lam_was_chosen,
            flagged_fraction=self.flagged_fraction,
            synthetic=self.lines.synthetic,
        )
        return map(Text, notes)


def clean_cube(
    cube: Cube,
    method: Method = "arpls",
    *,
    lam: float | None = None,
    components: int = Cleaning.components,
    degree: int | None = None,
    report: Report = silent,
) -> CleanedCube:
    """Take the continuum out of every spectrum of `cube`, as `faintline clean` does.

    method: "arpls", "polynomial" or "pca".
    lam: arPLS's stiffness; by default the power of ten that best predicts channels hidden from the fit.
    components: how many principal components PCA removes.
    degree: the polynomial's; by default the lowest that follows dust across the band.
    report: is called with a message and the fraction done.
    """
    require_type(Cube, "cube", cube)
    require_memory(2.0 * cube.data.nbytes, "cleaning this cube", "`faintline clean` takes a slab at a time")
    data = cube.flagged()
    continuum = np.empty_like(data)
    cleaning = cleaning_for(data, cube.geometry.frequencies, method, lam, components, degree, report)

    def keep(rows: slice, lines: Floats, smooth: Floats) -> None:
        data[:, rows] = lines  # these rows are not read again
        continuum[:, rows] = smooth

    flagged = separate(data, cube.geometry.frequencies, cleaning, keep, report)
    chosen = cleaning.lam != lam
    return CleanedCube(replace(cube, data=data), replace(cube, data=continuum), cleaning, chosen, flagged)


def cleaning_for(
    cube: Sliceable,
    nu_GHz: Array,
    method: Method,
    lam: float | None,
    components: int,
    degree: int | None,
    report: Report,
) -> Cleaning:
    """The cleaning that a user asks for, with lam chosen from the cube if arPLS is given none."""
    if method != "pca" and components != Cleaning.components:
        raise InputError(f"components belongs to PCA, but the method is '{method}'; choose 'pca'")
    cleaning = Cleaning(method, lam, components, degree=degree)
    if cleaning.lacks_lam:
        report("Choosing lam", None)
    return cleaning.chosen_for(cube, nu_GHz)


def separate(
    cube: Sliceable,
    nu_GHz: Array,
    cleaning: Cleaning,
    take: Callable[[slice, Floats, Floats], None],
    report: Report,
) -> float:
    """Call `take(range of y, lines, continuum)` for each slab. Returns the flagged share of the voxels."""
    flagged = 0
    for rows, data, continuum in cleaning.slabs(cube, nu_GHz=nu_GHz):
        lines = data - continuum
        flagged += int(np.count_nonzero(np.isnan(lines)))
        take(rows, lines, continuum)
        report(f"Cleaning ({cleaning})", rows.stop / cube.shape[1])
    if flagged == math.prod(cube.shape):
        raise InputError("every spectrum is blank: NaN, zero, or with too few channels to fit")
    return flagged / math.prod(cube.shape)


def cleaning_notes(
    shape: tuple[int, ...],
    band_GHz: Sequence[float] | Array,
    unit: str,
    cleaning: Cleaning,
    *,
    lam_was_chosen: bool,
    flagged_fraction: float,
    synthetic: bool,
) -> list[str]:
    """What the command prints of its work, and what Jupyter shows."""
    depth, height, width = shape
    label = "SYNTHETIC DATA: " if synthetic else ""
    choice = " (chosen by cross-validation)" if lam_was_chosen else ""
    return [
        f"{label}{width} x {height} pixels, {depth} channels from {band_GHz[0]:g} to {band_GHz[-1]:g} GHz, "
        f"in {unit}; {flagged_fraction:.1%} of the voxels are flagged",
        f"Continuum: {cleaning}{choice}. "
        "It takes some line power with it, which `faintline measure` corrects for.",
    ]
