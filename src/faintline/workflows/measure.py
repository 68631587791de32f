"""`faintline measure`: the config's tables say whether it measures HEALPix maps or a cube."""

from pathlib import Path
from typing import Any

from faintline.core.errors import InputError
from faintline.core.progress import Report, silent
from faintline.io.stored import read_toml
from faintline.workflows.output import output_folder


def measure(
    path: Path | str,
    output: Path | None = None,
    *,
    seed: int | None = None,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> dict[str, Any]:
    """Measure what a config describes, and write its files. Returns the summary."""
    path = Path(path)
    tables, folder = read_toml(path), output_folder(path, output)
    if "cube" in tables:
        from faintline.workflows.measure_cube import measure_a_cube

        return measure_a_cube(path, folder, seed, plots, force, report)
    if "maps" in tables or "catalogues" in tables:
        from faintline.workflows.measure_maps import measure_maps

        return measure_maps(path, folder, seed, plots, force, report)
    hint = "; draw its maps first, with `faintline mock`" * ("mock" in tables)
    raise InputError(f"{path}: there is no [cube], [maps.NAME] or [catalogues.NAME] table to measure{hint}")
