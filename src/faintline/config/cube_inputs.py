"""The files of a `[cube]` table, opened and checked against each other."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from faintline.cleaning.continuum import Sliceable
from faintline.config.cube import CubeSection
from faintline.core.arrays import Array
from faintline.core.errors import InputError, located
from faintline.io.cube_axes import check_position
from faintline.io.cube_headers import describe_unit
from faintline.io.cube_reader import CubeFile, open_cube
from faintline.io.fits_files import reading
from faintline.io.weight_images import read_weights
from faintline.pipeline.injection import Sum
from faintline.records.cubes import Geometry


@dataclass(frozen=True, eq=False)
class CubeInputs:
    """The cubes to cross, which are NaN where `weights` are zero, and what their headers say."""

    splits: Sequence[Sliceable]
    geometry: Geometry
    weights: Array | None
    unit: str
    periodic: bool
    synthetic: bool


@contextmanager
def open_inputs(section: CubeSection, folder: Path, *, needs_position: bool) -> Iterator[CubeInputs]:
    """Paths are taken from `folder`. With `needs_position`, the maps must say where on the sky they lie."""
    if len(section.splits) > 1 and section.noise is not None:
        raise InputError("cube.noise: the cross-spectra of splits have no noise bias, so leave this key out")
    paths = [folder / name for name in (*section.splits, section.noise_cube) if name is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("cube: one file is named twice, but splits need independent noise")
    with ExitStack() as stack:
        sources = [stack.enter_context(open_cube(path, **section.overrides)) for path in paths]
        first = sources[0]
        for path, source in zip(paths, sources, strict=True):
            with reading(path):
                _check_alike(source, first, paths[0])
                if needs_position:
                    check_position(source.cards)
        if not (first.geometry.has_beam or first.facts.no_beam or section.beam_fwhm_arcsec is not None):
            raise InputError(
                f"{paths[0]} has no beam (BMAJ, or a BEAMS table); set cube.beam_fwhm_arcsec or cube.dish_m"
            )
        if len(sources) == 1 and section.noise is None and not first.facts.white_noise:
            raise InputError(
                "cube: say how to remove the noise's power. Give splits as `data`, or set `noise` "
                'to a jackknife cube, to "white" if pixels have independent noise, or to "none"'
            )
        weights = None
        if section.weights is not None:
            with located("cube"):
                weights = read_weights(folder / section.weights, first.geometry, section.weights_hdu)
            for source in sources:
                source.keep_only(weights > 0)
        yield CubeInputs(
            # Data plus and minus an independent draw of their noise are two splits.
            splits=[Sum(sources, [1, sign]) for sign in (1, -1)] if section.noise_cube else sources,
            geometry=first.geometry,
            weights=weights,
            unit=" and ".join(dict.fromkeys(describe_unit(source.unit) for source in sources)),
            periodic=any(source.facts.periodic for source in sources),
            synthetic=any(source.synthetic for source in sources),
        )


def _check_alike(source: CubeFile, first: CubeFile, name: Path) -> None:
    one, other = source.geometry, first.geometry
    if source.shape != first.shape:
        raise InputError(f"its shape is {source.shape[::-1]}, but that of {name} is {first.shape[::-1]}")
    alike = {
        "channels": np.allclose(
            one.frequencies, other.frequencies, rtol=0, atol=0.1 * other.channel_widths.min()
        ),
        "pixels": one.has_pixels_of(other),
        "beams": np.allclose(one.beam_fwhm_arcsec, other.beam_fwhm_arcsec, rtol=0.01),
    }
    if different := [what for what, same in alike.items() if not same]:
        raise InputError(f"its {different[0]} differ from those of {name}")
