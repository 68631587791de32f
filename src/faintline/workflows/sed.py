"""`faintline sed`: the spectrum of the emission that each galaxy field traces, with no model of it."""

from pathlib import Path

from faintline.analysis import seds
from faintline.config.fit import FitConfig
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.io.measurements import covariance_path, write_measurement


def sed(path: Path, folder: Path, *, plots: bool = True, force: bool = False) -> list[Path]:
    """Write a table, its covariance and a figure for each set of cross-powers. Biases are at their start."""
    config = read_config(path, FitConfig)
    with located(path):
        sky, likelihoods, parameters, _ = config.parts(path.parent)
        found = {}
        for name, spectra in seds(sky, likelihoods, parameters).items():
            if Path(name).name != name:
                raise InputError(
                    f"likelihoods.{name}: the name goes into file names, so it cannot hold a slash"
                )
            found[Path(f"sed_{name}.csv")] = spectra
    written = [file for table in found for file in (table, covariance_path(table))]
    figures = [table.with_suffix(suffix) for table in found for suffix in (".pdf", ".png")]
    with writing(folder, inputs_of(config, path), force=force, last=written[0].name) as output:
        output.claim(written + figures)
        for table, spectra in found.items():
            write_measurement(spectra.data, output.stage / table, [spectra.note])
            if plots:
                from faintline.plots.style import save

                save(spectra.plot(), output.stage / table.stem)
    names = written + figures if plots else written
    return [folder / name for name in names]
