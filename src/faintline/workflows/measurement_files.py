"""The files that `faintline measure` writes, for a cube and for HEALPix maps alike."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from faintline.core.errors import InputError
from faintline.io.stored import read_json

FORMAT_VERSION = 1
NOTE = "The config of this measurement, with defaults filled in."
BANDPOWERS, TABLE, RESOLVED, SUMMARY = "bandpowers.fits", "spectra.csv", "resolved.toml", "summary.json"
POWER, CELLS = "power_3d.csv", "power_cells.csv"
TABLES_3D = (POWER, "power_3d_windows.fits", CELLS, "power_cells_windows.fits")
STACKS = ("stack_spectrum.csv", "stack_image.csv")
FIGURES = ("spectra", "maps", "power_3d", "cylindrical", "transfer_3d", "null_tests", "stack")


def figure_names(plots: bool, figures: Sequence[str] = ("spectra", "maps")) -> list[str]:
    return [f"{figure}.{kind}" for figure in figures for kind in ("png", "pdf")] if plots else []


def earlier_files(folder: Path) -> list[str]:
    """Those of the measurement that is being replaced, which must not outlive it."""
    with suppress(InputError):  # there is none, or its summary is damaged
        summary = read_json(folder / SUMMARY, FORMAT_VERSION)
        ours = [BANDPOWERS, TABLE, *TABLES_3D, *STACKS, *figure_names(True, FIGURES)]
        return [name for name in ours if name in summary.get("files", ())]
    return []
