"""What `faintline simulate` makes of its sky: cubes, mean intensities, an overview and a summary."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.core.arrays import Array
from faintline.core.progress import Report
from faintline.io.cube_writer import cube_writer
from faintline.io.tables import write_table
from faintline.records.cubes import Facts
from faintline.simulation import COMPONENTS, MockSky
from faintline.simulation.statistics import equivalent_depths, line_redshifts

FORMAT_VERSION = 1
SPECTRA, FIGURE = "mean_intensities.csv", "overview"
_REPORTED = ("continuum", "CO", "CI", "CII", "CO_faint", "CI_faint")


def write_maps(
    folder: Path, sky: MockSky, cubes: Mapping[str, str], shown: int, plots: bool, report: Report
) -> None:
    """Write the `cubes` of components by file name, the mean intensities, and a figure of one channel."""
    paths = {folder / name: component for name, component in cubes.items()}
    means, spectra = _make_cubes(sky, paths, _showcase_pixel(sky, shown), report)
    columns = {"nu_GHz": sky.geometry.frequencies} | {name: means[name] for name in COMPONENTS}
    write_table(folder / SPECTRA, columns, ["Mean intensities in Jy/sr."], synthetic=True)
    if plots:
        from faintline.plots.simulation import plot_overview

        report("Plotting", None)
        maps = {name: sky.map(shown, name) for name in ("continuum", "bright", "faint", "CII")}
        plot_overview(folder / FIGURE, sky.geometry, shown, maps, spectra, means)


def _showcase_pixel(sky: MockSky, channel: int) -> int:
    """The pixel of a channel's tenth brightest [CII] line, which hides no others, or else the middle one."""
    rows, flux = sky.sources(channel, "CII")
    return (
        int(sky.pixel[rows[np.argsort(flux)[-10:][0]]])
        if rows.size
        else int(np.prod(sky.geometry.shape)) // 2
    )


def _make_cubes(
    sky: MockSky, cubes: dict[Path, str], pixel: int, report: Report
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Pass once over the channels, writing `cubes`. Returns the components' means and spectra at `pixel`."""
    names = [*COMPONENTS, *["noise"] * bool(np.any(sky.noise_Jy_sr))]
    count = sky.geometry.frequencies.size
    means, spectra = ({name: np.empty(count) for name in names} for _ in range(2))
    report("Projecting the galaxies", None)
    with ExitStack() as stack:
        writers = {
            component: stack.enter_context(
                cube_writer(
                    path,
                    sky.geometry,
                    synthetic=True,
                    facts=Facts.of_mock_sky(sky.geometry.has_beam),
                    cards={"OBJECT": path.stem[5:], "FLSEED": sky.seed},
                )
            )
            for path, component in cubes.items()
        }
        for channel, maps in enumerate(sky.maps(list(dict.fromkeys([*names, *writers])))):
            for name in names:
                means[name][channel], spectra[name][channel] = maps[name].mean(), maps[name].flat[pixel]
            for component, write in writers.items():
                write(maps[component])
            report("Making the cubes", (channel + 1) / count)
    return means, spectra


def summarise(sky: MockSky, channels: Sequence[int]) -> dict[str, Any]:
    """The counts of galaxies, and the levels in some channels."""
    geometry, inside = sky.geometry, sky.pixel >= 0

    def describe(channel: int) -> dict[str, Any]:
        levels = {name: sky.levels(channel, name) for name in _REPORTED}
        return {
            "nu_GHz": geometry.frequencies[channel],
            "beam_fwhm_arcsec": geometry.beam_fwhm_arcsec[channel],
            "line_redshifts": line_redshifts(geometry.frequencies[channel]),
            "mean_Jy_sr": {name: mean for name, (mean, _) in levels.items()},
            "poisson_Jy2_sr": {name: poisson for name, (_, poisson) in levels.items()},
        }

    kinds = {
        "in_field": inside,
        "outside": ~inside,
        "star_forming": inside & (np.asarray(sky.catalogue["SFR"]) > 0),
        "starbursts": inside & np.asarray(sky.catalogue["issb"]),
        "bright": inside & sky.bright,
    }
    return {
        "format": FORMAT_VERSION,
        "synthetic": True,
        "seed": sky.seed,
        "versions": {"faintline": __version__, "numpy": np.__version__},
        "area_deg2": geometry.area_deg2,
        "shape": list(geometry.cube_shape),
        "centre_deg": geometry.wcs.wcs.crval.tolist(),
        "galaxies": {kind: int(np.count_nonzero(flags)) for kind, flags in kinds.items()},
        "channels": [describe(channel) for channel in channels],
        "depths": equivalent_depths(sky),
    }
