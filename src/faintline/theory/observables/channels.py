"""One line's own spectra in a cube: angular ones in its channels, and 3D ones in its boxes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from faintline.physics.bands import Band
from faintline.physics.cosmology import Cosmology
from faintline.records.modes import PowerWindows
from faintline.records.windows import Windows
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import Observable, ParameterSpace
from faintline.theory.fields import Intensity, LineCube
from faintline.theory.line_moments import transition_named
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.observables.line_of_sight import LineOfSight
from faintline.theory.observables.power_3d import Power3D


def channel_band(nu_GHz: float, width_GHz: float, response: Sequence[float]) -> Band:
    """The band of a channel, given the shares of a narrow line that the channels about its own get."""
    edges = nu_GHz + width_GHz * (np.arange(len(response) + 1) - len(response) / 2)
    return Band(nu_GHz, edges.repeat(2)[1:-1], np.repeat(response[::-1], 2))


def channel_spectra(
    emission: Emission,
    line: str,
    bands: Sequence[Band],
    windows: Windows,
    space: ParameterSpace,
    *,
    rsd: bool,
) -> Observable:
    """The clustering and shot noise of `line` alone, with one of `bands` for each row of `windows`."""
    own = transition_named(emission, line)
    (ladder,) = (each for each in emission.lines if each.name == own.owner)
    alone = replace(ladder, transitions=((own.nu_GHz, own.ratio),), profile=own.profile, rungs=())
    names = {band: f"channel {number}" for number, band in enumerate(dict.fromkeys(bands))}
    sky = replace(emission.sky, fields={name: Intensity(band) for band, name in names.items()}, z_range=None)
    seen = Emission(sky, emitters=[alone])
    pairs = np.array([[names[band]] * 2 for band in bands])
    limber = AngularSpectra(seen, pairs.tolist(), windows)
    return LineOfSight(limber=False, rsd=rsd).spectra(limber, seen, pairs, windows, space)


def box_spectra(
    emission: Emission,
    line: str,
    windows: PowerWindows,
    fiducial: Cosmology | None,
    space: ParameterSpace,
    *,
    rsd: bool,
) -> Observable:
    """The monopoles of `line` alone through `windows`, in boxes that the cosmology `fiducial` placed."""
    names = {z: f"box {number}" for number, z in enumerate(dict.fromkeys(windows.z.tolist()))}
    sky = replace(emission.sky, fields={name: LineCube(line, z) for z, name in names.items()}, z_range=None)
    fixed = {name: float(np.ravel(value)[0]) for name, value in space.fixed.items()}
    seen = Emission(sky, space.probes, fixed)
    pairs = [[names[z]] * 2 for z in windows.z.tolist()]
    return Power3D(seen, pairs, windows.modes(np.ones(len(pairs), bool)), fiducial=fiducial, rsd=rsd)
