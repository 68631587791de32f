"""A cube measured by a recipe: cleaned and masked once, for its angular and its 3D spectra."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike
from scipy import fft

from faintline.calibration.boxes import with_recipe
from faintline.calibration.conditions import Conditions
from faintline.calibration.measurement import CubeMeasurement
from faintline.cleaning import Interlopers
from faintline.core.arrays import Flags
from faintline.core.errors import InputError, located, require_type
from faintline.core.files import FilePath
from faintline.core.memory import require_memory
from faintline.core.progress import Report, silent
from faintline.core.work import thread_count
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline import GalaxySurvey, GriddedGalaxies, Injection, Recipe
from faintline.pipeline.catalogues import interlopers_of
from faintline.pipeline.cleaned import CleanedData
from faintline.pipeline.cubes import Angular, angular_spectra
from faintline.pipeline.observations import AnyCube, Observation
from faintline.pipeline.spectra_3d import spectra_3d
from faintline.pipeline.steps import Steps
from faintline.pipeline.transfer_3d import LEAST_LAM, check_correctable
from faintline.pipeline.volumes import boxes_of, volumes_of
from faintline.records.depths import Depth

_PLANES_PER_THREAD = 60  # the tables of one channel's estimator
_PLANES_PER_BOXED = 8  # weights, galaxies, transforms and mocks, for each channel of a box


def measure(
    data: AnyCube | Sequence[AnyCube],
    recipe: Recipe,
    catalogue: Table | FilePath | None = None,
    *,
    galaxies: GalaxySurvey | Table | FilePath | None = None,
    jackknife: AnyCube | None = None,
    weights: ArrayLike | None = None,
    injection: Injection | None = Injection(),  # noqa: B008 (it is frozen)
    reading: Mapping[str, Any] | None = None,
    seed: int | None = None,
    report: Report = silent,
) -> CubeMeasurement:
    """Clean and mask a cube, and measure its angular or 3D spectra, as `faintline measure` does.

    data: a `Cube` in Jy/sr, or a list of splits: cubes of one sky with like but independent noise.
    recipe: what is done to it.
    catalogue: a table, or a file's path, with ra and dec (degrees), redshift and Mstar (Msun).
    galaxies: a survey to cross with the cube in 3D: a `GalaxySurvey`, or a table or file that it can read.
    jackknife: a `Cube` of noise alone, at the level of the data's.
    weights: a (y, x) image or a cube of depths, such as inverse variances. NaN is no weight.
    injection: the mock signal that corrects for the cleaning. Give None to fit with a prior, which does that.
    reading: for a catalogue's file, its `columns`, `units`, `rows` and `hdu`, as in a config.
    seed: that of the shuffled galaxies. By default it is the injection's.
    report: is called with a message and the share that is done.
    """
    require_type(Recipe, "recipe", recipe)
    geometry = recipe.geometry
    if (catalogue is None) != (recipe.masking is None):
        raise InputError("give a catalogue to mask, or else none and a recipe with masking=None")
    if injection and injection.line not in (Injection.line, recipe.line):
        raise InputError(f"the injection is of {injection.line}, but the recipe measures {recipe.line}")
    if injection and recipe.power_3d:
        check_correctable(recipe.cleaning)
    observed = Observation.of(data, jackknife, recipe)
    _require_memory(recipe, len(observed.splits), injects=injection is not None)
    gridded = _gridded(galaxies, recipe, observed)
    with located("cleaning"):
        pixels = None if weights is None else Depth.of(weights, geometry.cube_shape, []).pixels
        cleaning = recipe.cleaning.chosen_for(observed.splits[0], geometry.frequencies, pixels)
    if injection and recipe.power_3d and cleaning.lam:  # one that was chosen must be correctable too
        cleaning = replace(cleaning, lam=max(cleaning.lam, LEAST_LAM))
    recipe = replace(recipe, cleaning=cleaning, estimator=replace(recipe.estimator, noise=observed.noise))
    masks: dict[str, Any] = {"mask": lambda _: 1.0}
    covered = None
    if recipe.masking and catalogue is not None:
        report("Reading the catalogue", None)
        with located("mask"):
            sources = interlopers_of(catalogue, geometry, recipe.masking, reading or {})
        covered = _coverage(sources)
        masks = recipe.masks(sources, periodic=observed.periodic, covered=covered)._asdict()
    steps = Steps(geometry, recipe.kept, recipe.grid, cleaning, **masks).weighted(weights)
    is_cleaned = cleaning.method != "none"
    skies = replace(injection, line=recipe.line) if injection and is_cleaned and recipe.channels else None
    angular = Angular(recipe.channels, recipe.crosses, observed.noise == "white", skies)
    angular.check(steps)
    cleaned = CleanedData.of(observed.splits, steps, recipe.effects, report)
    del steps  # the cleaned data have their own

    spectra = boxed = None
    footprint = float(np.mean(np.isfinite(cleaned.maps[:, 0]).any(axis=0)))
    if recipe.channels:
        spectra = angular_spectra(cleaned, angular, observed.synthetic, report)
        footprint = spectra.footprint
        for channel, reason in spectra.skipped.items():
            warnings.warn(f"{geometry.frequencies[channel]:g} GHz is left out: {reason}", stacklevel=2)
    if recipe.power_3d:
        with located("power_3d"), fft.set_workers(thread_count(cleaning.threads)):
            volumes = volumes_of(recipe, cleaned.steps, cleaned.maps, gridded, periodic=observed.periodic)
            boxed = spectra_3d(
                cleaned,
                volumes,
                injection if recipe.alters_the_sky else None,
                autos=observed.noise != "white",
                min_transfer=recipe.power_3d.min_transfer,
                seed=(injection or Injection).seed if seed is None else seed,
                synthetic=observed.synthetic or any(each.synthetic for each in gridded),
                report=report,
            )
            boxed = with_recipe(boxed, recipe, cleaned, volumes, footprint)
    remarks = covered, cleaned.observed_bits, footprint, cleaned.stack_noise

    def conditions() -> Conditions:
        steps = Steps(geometry, recipe.kept, recipe.grid, cleaning, lambda _: 1.0).weighted(weights)
        return Conditions.of(observed, steps, *remarks)

    injections = skies.skies(geometry) if skies else 0
    return CubeMeasurement(
        recipe, spectra, boxed, len(observed.splits), injections, footprint, cache(conditions)
    )


def _require_memory(recipe: Recipe, splits: int, *, injects: bool) -> None:
    count, height, width = recipe.geometry.cube_shape
    planes = 2 * splits * len(recipe.kept) + count // 2  # the flags
    planes += _PLANES_PER_THREAD * min(thread_count(recipe.cleaning.threads), len(recipe.channels))
    planes += _PLANES_PER_BOXED * sum(
        part.stop - part.start for band in recipe.bands for part in band.values()
    )
    planes += count * injects
    require_memory(4.0 * planes * height * width, "this measurement", "use fewer channels or a smaller map")


def _gridded(
    galaxies: GalaxySurvey | Table | FilePath | None, recipe: Recipe, observed: Observation
) -> list[GriddedGalaxies]:
    """The galaxies in each box. What cannot be measured in 3D is refused here, before the cleaning."""
    if recipe.power_3d is None:
        if galaxies is not None:
            raise InputError("galaxies are crossed with the cube in 3D, so give the recipe a power_3d")
        return []
    with located("power_3d"):
        boxes_of(recipe, periodic=observed.periodic)
        if observed.noise == "white" and galaxies is None and not recipe.power_3d.second_line:
            raise InputError(
                "one cube's 3D spectrum would hold the power of its noise. Give splits as `data`, a "
                "jackknife cube (in a config, as `noise`), or `galaxies` to cross it with; or set `noise` "
                'to "none" if it has no noise'
            )
        if galaxies is None:
            return []
        with located("galaxies"):
            survey = galaxies if isinstance(galaxies, GalaxySurvey) else GalaxySurvey.of(galaxies)
            return [
                survey.on(recipe.geometry, LINES_GHZ[recipe.line], band[recipe.line]) for band in recipe.bands
            ]


def _coverage(sources: Interlopers) -> Flags | None:
    """The pixels that a catalogue covers, or None if it covers all, as a mock survey does."""
    if (covered := sources.coverage()).all():
        return None
    share = 1 - covered.mean()
    warnings.warn(f"the catalogue leaves {share:.0%} of the map uncovered; that part is masked", stacklevel=3)
    return covered
