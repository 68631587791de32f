"""Where commands write, and the figures that a fit has there."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path


def output_folder(source: Path, output: Path | None) -> Path:
    """`output`, or by default chains/<name of the config>."""
    return Path("chains", source.stem) if output is None else output


def figure_files(folder: Path, likelihoods: Iterable[str]) -> list[str]:
    """The figures in `folder` of a fit with these likelihoods."""
    stems = "|".join(["triangle", "traces", *(rf"fit_{re.escape(name)}(_\d+)?" for name in likelihoods)])
    return [
        path.name for path in sorted(folder.glob("*")) if re.fullmatch(rf"({stems})\.(pdf|png)", path.name)
    ]


def has_figures(folder: Path, likelihoods: Collection[str]) -> bool:
    stems = ["triangle", "traces", *(f"fit_{name}" for name in likelihoods)]
    return all((folder / f"{stem}.{kind}").exists() for stem in stems for kind in ("pdf", "png"))
