"""`faintline clean`: a FITS cube less its continuum, with the header and layout that it came in."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from faintline._version import __version__
from faintline.cleaning import Cleaning
from faintline.cleaning.cubes import Method, cleaning_for, separate
from faintline.core.errors import InputError, located
from faintline.core.output import output_folder, writing
from faintline.core.progress import Report, silent
from faintline.io.cube_headers import LOST_BEAMS, describe_unit
from faintline.io.cube_reader import open_cube

_SUFFIXES = (".fits", ".fit", ".fts")


def clean(
    path: Path,
    output: Path | None = None,
    *,
    method: Method = "arpls",
    lam: float | None = None,
    components: int = Cleaning.components,
    degree: int | None = None,
    save_continuum: bool = False,
    force: bool = False,
    report: Report = silent,
    **overrides: Any,
) -> dict[str, Any]:
    """Write the lines, and if asked the continuum. Returns what was done.

    `output` is a FITS file or a folder. Without `lam`, arPLS takes the one that `choose_lam` finds.
    `overrides` replace what the header says, as in `CubeFile`.
    """
    lines_file, continuum_file = _files(path, output)
    files = [lines_file, continuum_file] if save_continuum else [lines_file]
    names = [file.name for file in files]
    with ExitStack() as stack:
        # Many cubes can be cleaned into one folder at once.
        out = stack.enter_context(
            writing(files[0].parent, [path], force=force, last=names[0], share=files[0].stem)
        )
        out.claim(names)
        source = stack.enter_context(open_cube(path, **overrides))
        stack.enter_context(located(path))
        if source.has_lost_beams:
            warnings.warn(f"{path}: {LOST_BEAMS}; the output has no beam either", stacklevel=2)
        cleaning = cleaning_for(source, source.frequencies, method, lam, components, degree, report)
        writers = [
            stack.enter_context(
                source.writer(out.stage / name, [f"faintline {__version__}: {what} ({cleaning})"])
            )
            for name, what in zip(names, ("continuum subtracted", "continuum alone"), strict=False)
        ]

        def write(rows: slice, *slabs: Any) -> None:
            for writer, slab in zip(writers, slabs, strict=False):
                writer(rows, slab)

        flagged_fraction = separate(source, source.frequencies, cleaning, write, report)
        return {
            "files": files,
            "cleaning": cleaning,
            "lam_was_chosen": cleaning.lam != lam,
            "shape": source.shape,
            "band_GHz": source.frequencies[[0, -1]].tolist(),
            "unit": describe_unit(source.unit),
            "flagged_fraction": flagged_fraction,
            "synthetic": source.synthetic,
        }


def _files(path: Path, output: Path | None) -> list[Path]:
    if output is not None and output.suffix.lower() in _SUFFIXES:
        return [output, output.with_stem(f"{output.stem}_continuum")]
    if output is not None and output.suffix.lower() in (".gz", ".fz"):
        raise InputError(f"{output}: the output is not compressed; end its name with .fits")
    bare = path.with_suffix("") if path.suffix.lower() in (".gz", ".fz", ".bz2") else path
    return [output_folder(bare, output) / f"{bare.stem}_{part}.fits" for part in ("lines", "continuum")]
