"""`faintline measure`: the config's tables say whether it measures HEALPix maps or a cube."""

from pathlib import Path
from typing import Any

from faintline.core.errors import InputError
from faintline.core.output import output_folder
from faintline.core.progress import Report, silent
from faintline.io.stored import read_toml


def measure(
    path: Path | str,
    output: Path | str | None = None,
    *,
    seed: int | None = None,
    plots: bool = True,
    force: bool = False,
    report: Report = silent,
) -> dict[str, Any]:
    """Measure what the config at `path` describes, and write its files in `output`. Returns the summary.

    `seed` takes the place of the config's. Without `plots` there are no figures, and `force` replaces an
    earlier measurement. `report` is called with a message and the share that is done.
    """
    path = Path(path)
    tables = read_toml(path)
    folder = output_folder(path, None if output is None else Path(output))
    if "cube" in tables:
        from faintline.workflows.measure_cube import measure_a_cube

        return measure_a_cube(path, folder, seed, plots, force, report)
    if "maps" in tables or "catalogues" in tables:
        from faintline.workflows.measure_maps import measure_maps

        return measure_maps(path, folder, seed, plots, force, report)
    hint = "; draw its maps first, with `faintline mock`" if "mock" in tables else ""
    raise InputError(f"{path}: there is no [cube], [maps.NAME] or [catalogues.NAME] table to measure{hint}")
