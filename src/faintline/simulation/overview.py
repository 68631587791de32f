"""One pass over a mock field's channels: the mean intensities, and one line of sight."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array
from faintline.core.progress import Report, silent
from faintline.simulation.components import COMPONENTS
from faintline.simulation.sky import Map, MockSky


@dataclass(frozen=True, eq=False)
class Overview:
    """Each component's `means` over the field, and its `spectra` in one pixel, in Jy/sr.

    The pixel has a bright [CII] line in `channel`.
    """

    sky: MockSky
    channel: int
    means: Mapping[str, Array]
    spectra: Mapping[str, Array]

    @property
    def mean_intensities(self) -> dict[str, Array]:
        """The columns of mean_intensities.csv."""
        return {"nu_GHz": self.sky.geometry.frequencies} | {name: self.means[name] for name in COMPONENTS}


def scan(
    sky: MockSky, shown: int, takers: Mapping[str, Callable[[Map], None]], report: Report = silent
) -> Overview:
    """Make every channel once. Each of `takers` is handed its component's maps, so no cube is in memory."""
    names = list(COMPONENTS)
    if np.any(sky.noise_Jy_sr):
        names.append("noise")
    count = sky.geometry.frequencies.size
    means = {name: np.empty(count) for name in names}
    spectra = {name: np.empty(count) for name in names}
    pixel = _showcase_pixel(sky, shown)
    report("Projecting the galaxies", None)
    for channel, maps in enumerate(sky.maps(list(dict.fromkeys([*names, *takers])))):
        for name in names:
            means[name][channel] = maps[name].mean()
            spectra[name][channel] = maps[name].flat[pixel]
        for component, take in takers.items():
            take(maps[component])
        report("Making the cubes", (channel + 1) / count)
    return Overview(sky, shown, means, spectra)


def _showcase_pixel(sky: MockSky, channel: int) -> int:
    """The pixel of a channel's tenth brightest [CII] line, which hides no others, or else the middle one."""
    rows, flux = sky.sources(channel, "CII")
    if not rows.size:
        return int(np.prod(sky.geometry.shape)) // 2
    return int(sky.pixel[rows[np.argsort(flux)[-10:][0]]])
