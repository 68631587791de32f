"""A Fisher matrix as a JSON file."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from faintline.core.errors import InputError
from faintline.core.files import FilePath
from faintline.forecast.fisher import Derived, Fisher
from faintline.io.stored import read_json, write_json
from faintline.records.quantities import Quantity

FORMAT = 1
FILE = "forecast.json"
DRAWS_ROOT = "forecast"  # the folder of the draws and the figure, and the root of their chain


def write_fisher(fisher: Fisher, path: FilePath, summary: Mapping[str, Any] | None = None) -> None:
    """Write `fisher` to the file `path` for `read_fisher`, after any `summary` for people to read."""
    stored = asdict(fisher)
    marks = {key: stored.pop(key) for key in ("quantities", "nuisances", "synthetic", "warnings")}
    content = {"format": FORMAT, **marks, **(summary or {}), "names": fisher.names, "matrix": fisher.matrix}
    write_json(Path(path), content | {"fisher": stored})


def read_fisher(path: FilePath) -> Fisher:
    """The forecast at `path`: a forecast.json, or the folder that holds one."""
    file = Path(path, FILE) if Path(path).is_dir() else Path(path)
    content = read_json(file, FORMAT)
    if "power" in content and "fisher" not in content:
        raise InputError(f"{file}: this forecast has no parameters' errors, only its survey's spectra")
    try:
        stored = content["fisher"]
        summarised = content.get("parameters", {}).items()
        return Fisher(
            {name: stored["fiducial"][name] for name in content["names"]},
            np.array(stored["root"], dtype=float),
            np.array(stored["residual"], dtype=float),
            float(stored["precision"]),
            {name: Derived(**entry) for name, entry in stored["derived"].items()},
            {
                name: (-math.inf if low is None else low, math.inf if high is None else high)
                for name, (low, high) in stored["bounds"].items()
            },
            stored["labels"],
            _quantities(content),
            content.get("nuisances", [name for name, entry in summarised if entry["nuisance"]]),
            bool(content.get("synthetic")),
            [str(warning) for warning in content.get("warnings", ())],
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: this is not a whole forecast ({error})") from None


def _quantities(content: Mapping[str, Any]) -> dict[str, Quantity]:
    if "quantities" in content:
        return {name: Quantity(**entry) for name, entry in content["quantities"].items()}
    from faintline.analysis.undeclared import undeclared_quantities  # which brings the halo model

    return undeclared_quantities(content["fisher"]["derived"], content.get("z_pivot"))
