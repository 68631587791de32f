"""Celestial coordinates on maps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from faintline.records.healpix import Frame

_NAMES = {"equatorial": ("RA", "Dec"), "galactic": ("$l$", "$b$"), "ecliptic": (r"$\lambda$", r"$\beta$")}


def label_field(axes: Any, *, is_first: bool = True) -> None:
    """RA and Dec in degrees, on axes of a cube's pixels that were made with `projection=geometry.wcs`.

    In a row of maps, only the one that `is_first` has labels on its left.
    """
    for coordinate in axes.coords:
        name = _NAMES["equatorial"][coordinate.coord_type == "latitude"]
        coordinate.set_format_unit("deg", decimal=True, show_decimal_unit=False)
        coordinate.set_ticks(number=4, color="0.8", direction="in")
        coordinate.set_ticklabel(size=9, exclude_overlapping=True)
        coordinate.set_axislabel(f"{name} [deg]", minpad=0.6)
        if not is_first:
            coordinate.set_ticklabel_position("b")
            coordinate.set_axislabel_position("b")


def label_sphere(axes: Axes, frame: Frame | None) -> None:
    """A graticule on Mollweide's projection, which spans -1 to 1 each way, with longitude rising leftward."""
    angle = np.linspace(-np.pi / 2, np.pi / 2, 181)
    latitude = np.degrees(np.arcsin(np.clip((2 * angle + np.sin(2 * angle)) / np.pi, -1, 1)))
    longitudes, latitudes = np.arange(-120, 121, 60), np.arange(-60, 61, 30)
    y = np.interp(latitudes, latitude, np.sin(angle))
    grid: dict[str, Any] = {"color": "white", "linewidth": 0.3, "alpha": 0.7}
    axes.plot(np.outer(np.cos(angle), -longitudes / 180), np.sin(angle), **grid)
    axes.hlines(y, -np.sqrt(1 - y**2), np.sqrt(1 - y**2), **grid)
    axes.set_xticks(-longitudes / 180, [f"{each % 360}\N{DEGREE SIGN}" for each in longitudes])
    axes.set_yticks(y, [f"{each}\N{DEGREE SIGN}".replace("-", "\N{MINUS SIGN}") for each in latitudes])
    axes.tick_params(length=0, labelsize=8)
    across, up = _NAMES.get(frame or "", ("longitude", "latitude"))
    axes.set(xlabel=f"{across} at the equator", ylabel=up, frame_on=False, aspect=0.5)
