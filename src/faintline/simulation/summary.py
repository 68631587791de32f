"""A mock field in a few numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from faintline._version import __version__
from faintline.core.errors import InputError
from faintline.records.cubes import Geometry
from faintline.simulation.sky import MockSky
from faintline.simulation.statistics import equivalent_depths, line_redshifts

FORMAT_VERSION = 1
_REPORTED = ("continuum", "CO", "CI", "CII", "CO_faint", "CI_faint")


def reported_channels(geometry: Geometry, frequencies_GHz: Sequence[float] | None) -> list[int]:
    """The channels of some frequencies, each once; by default the highest, the middle and the lowest."""
    if frequencies_GHz is None:
        last = geometry.frequencies.size - 1
        return list(dict.fromkeys([last, last // 2, 0]))
    if not np.size(frequencies_GHz):
        raise InputError("frequencies_GHz must list one frequency or more")
    return list(dict.fromkeys(geometry.channel(nu) for nu in np.ravel(frequencies_GHz)))


def summarise(sky: MockSky, channels: Sequence[int]) -> dict[str, Any]:
    """The counts of galaxies, and the levels in some channels."""
    geometry = sky.geometry
    inside = sky.pixel >= 0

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
