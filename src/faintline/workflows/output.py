"""Where commands write."""

from pathlib import Path


def output_folder(source: Path, output: Path | None) -> Path:
    """`output`, or by default chains/<name of the config>."""
    return Path("chains", source.stem) if output is None else output
