"""`faintline sed`: the spectrum of the emission that each galaxy field traces, with no model of it."""

from pathlib import Path

from faintline.config.fit import FitConfig
from faintline.config.likelihoods import BandpowersSection
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.core.errors import InputError, located
from faintline.core.output import writing
from faintline.inference.priors import JointPrior, Prior
from faintline.io.measurements import covariance_path, write_measurement
from faintline.likelihoods.sed import has_cross_powers, reconstruct_sed
from faintline.records.measurements import Tomography
from faintline.theory import Intensity, Sky


def sed(path: Path, folder: Path, *, plots: bool = True, force: bool = False) -> list[Path]:
    """Write a table, its covariance and a figure for each set of cross-powers. Biases are at their start."""
    config = read_config(path, FitConfig)
    with located(path):
        sky, likelihoods, parameters, _ = config.parts(path.parent)
        prior = JointPrior({name: entry for name, entry in parameters.items() if isinstance(entry, Prior)})
        values = {name: entry for name, entry in parameters.items() if not isinstance(entry, Prior)}
        values |= prior.start_values
        # [CII] is the brightest, so it comes first where two lines share a bin.
        lines = [name for name in sky.transitions if name == "CII" or f"r_{name}" in values]
        found = {}
        for name, likelihood in likelihoods.items():
            data, section = likelihood.data, config.likelihoods[name]
            with located(f"likelihoods.{name}"):
                if isinstance(section, BandpowersSection) and has_cross_powers(sky, data):
                    if Path(name).name != name:
                        raise InputError("the name goes into file names, so it cannot hold a slash")
                    found[Path(f"sed_{name}.csv")] = reconstruct_sed(
                        sky,
                        data,
                        values,
                        lines=list(section.linear.lines) if section.linear else lines,
                        limber=section.limber,
                        rsd=section.rsd,
                    )
        if not found:
            raise InputError("no likelihood holds cross-powers of intensity fields with galaxies")
    held = ", ".join(f"{name} = {values[name]:.6g}" for name in sky.named_parameters())
    notes = ["b dI/dz in Jy/sr, from cross-powers with galaxies." + (f" It assumes {held}." if held else "")]
    written = [file for table in found for file in (table, covariance_path(table))]
    figures = [table.with_suffix(suffix) for table in found for suffix in (".pdf", ".png")]
    with writing(folder, inputs_of(config, path), force=force, last=written[0].name) as output:
        output.claim(written + figures)
        for table, spectra in found.items():
            write_measurement(spectra, output.stage / table, notes)
            if plots:
                _draw(spectra, sky, output.stage / table.stem)
    return [folder / name for name in (written + figures if plots else written)]


def _draw(spectra: Tomography, sky: Sky, stem: Path) -> None:
    from faintline.plots.sed import rest_frame_sed
    from faintline.plots.style import paper_style, save

    nu = {name: entry.band.nu_GHz for name, entry in sky.fields.items() if isinstance(entry, Intensity)}
    with paper_style():
        save(rest_frame_sed(spectra, nu), stem, synthetic=spectra.synthetic)
