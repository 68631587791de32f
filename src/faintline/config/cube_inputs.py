"""The files that a cube's config names: opened, checked against each other, and measured."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from faintline.calibration.measurement import CubeMeasurement
from faintline.calibration.measuring import measure
from faintline.config.cube import CubeConfig, CubeSection
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.core.progress import Report
from faintline.io.cube_axes import check_position
from faintline.io.cube_headers import describe_unit
from faintline.io.cube_reader import CubeFile, open_cube
from faintline.io.fits_files import reading
from faintline.io.weight_images import read_weights
from faintline.pipeline.observations import check_cube


@dataclass(frozen=True, eq=False)
class CubeInputs:
    """The cubes, which are NaN where `weights` are zero, and the `unit` that their files have."""

    splits: list[CubeFile]
    jackknife: CubeFile | None
    weights: Array | None
    unit: str


@contextmanager
def open_inputs(section: CubeSection, folder: Path, *, needs_position: bool) -> Iterator[CubeInputs]:
    """Paths are taken from `folder`. With `needs_position`, the maps must say where on the sky they lie."""
    paths = [folder / name for name in (*section.splits, section.jackknife) if name is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("cube: one file is named twice, but splits need independent noise")
    with ExitStack() as stack:
        sources = [stack.enter_context(open_cube(path, **section.overrides)) for path in paths]
        for path, source in zip(paths, sources, strict=True):
            with reading(path):
                if section.beam_fwhm_arcsec is not None:  # a stated width of 0 is no beam, not an unknown one
                    source.facts = replace(source.facts, no_beam=not source.geometry.has_beam)
                check_cube(source, sources[0].geometry, paths[0])
                if needs_position:
                    check_position(source.cards)
        weights = None
        if section.weights is not None:
            with located("cube"):
                weights = read_weights(
                    folder / section.weights, sources[0].geometry, section.weights_hdu, **_spectral(section)
                )
            if weights.ndim == 3:  # they are inverse variances in the data's own unit
                weights *= np.square(sources[0].to_Jy_sr.min() / sources[0].to_Jy_sr)[:, None, None]
            for source in sources:
                source.keep_only(weights > 0 if weights.ndim == 2 else weights.any(axis=0))
        unit = " and ".join(dict.fromkeys(describe_unit(source.unit) for source in sources))
        jackknife = sources.pop() if section.jackknife else None
        yield CubeInputs(sources, jackknife, weights, unit)


def _spectral(section: CubeSection) -> dict[str, Any]:
    """The keys that say how to read the cube's spectral axis, which its weights and selection share."""
    return section.model_dump(include={"spectral_unit", "rest_frequency_GHz", "cards"})


@contextmanager
def measured(config: CubeConfig, folder: Path, report: Report) -> Iterator[CubeMeasurement]:
    """The measurement of a config in `folder`, while its files are still open."""
    injection, mask = config.transfer.build(config.seed), config.mask
    galaxies = config.power_3d.galaxies if config.power_3d else None
    with open_inputs(config.cube, folder, needs_position=bool(mask or galaxies)) as inputs:
        geometry = inputs.splits[0].geometry
        recipe = config.recipe(geometry)
        with located("power_3d.galaxies"):
            survey = galaxies.build(folder, geometry, **_spectral(config.cube)) if galaxies else None
        measurement = measure(
            inputs.splits,
            recipe,
            folder / mask.catalogue if mask else None,
            galaxies=survey,
            jackknife=inputs.jackknife,
            weights=inputs.weights,
            injection=injection,
            reading=mask.reading if mask else None,
            seed=config.seed,
            report=report,
        )
        yield replace(measurement, unit=inputs.unit)
