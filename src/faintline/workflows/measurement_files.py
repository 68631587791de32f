"""The files that `faintline measure` writes, for a cube and for HEALPix maps alike."""

from contextlib import suppress
from pathlib import Path

from faintline.core.errors import InputError
from faintline.io.stored import read_json

FORMAT_VERSION = 1
NOTE = "The config of this measurement, with defaults filled in."
BANDPOWERS, TABLE, RESOLVED, SUMMARY = "bandpowers.fits", "spectra.csv", "resolved.toml", "summary.json"


def figure_names(plots: bool) -> list[str]:
    return [f"{figure}.{kind}" for figure in ("spectra", "maps") for kind in ("png", "pdf")] if plots else []


def earlier_figures(folder: Path) -> list[str]:
    """Those of the measurement that is being replaced, which must not outlive it."""
    with suppress(InputError):  # there is none, or its summary is damaged
        listed = read_json(folder / SUMMARY, FORMAT_VERSION).get("files", ())
        return [name for name in figure_names(True) if name in listed]
    return []
