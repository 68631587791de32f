"""Mock signal to add to a cube, so as to see how much of it the cleaning keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from faintline.cleaning.continuum import Sliceable
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.physics.beams import FWHM_PER_SIGMA
from faintline.physics.lines import LINES_GHZ, MOCK_LINES, line_named
from faintline.physics.units import C_KM_S
from faintline.records.cubes import Geometry
from faintline.simulation import Clustering, MockSky, SkyModel

# The sky model is trusted to z = 7, which is the channel at 237 GHz, and has few galaxies beyond 8.7.
Z_TRUSTED, _Z_LAST = 7.05, 8.7
_VOXELS_IN_ALL = 2e6


@dataclass(frozen=True)
class Injection:
    """`count` independent skies of one line, drawn from `model` by `seed`.

    By default there are enough to cover 2 deg^2, from 4 up to 32, since a few bright galaxies hold a small
    field's power. They are unclustered: what the cleaning keeps depends on fluxes, not on positions. 3D
    spectra take no `model`: their mocks have the data's own spectrum, times `amplitude` squared.

    line: the line that is measured, and so injected.
    amplitude: a factor on the mock fluxes.
    line_width_km_s [km/s]: the FWHM of the lines as observed, with the spectrometer's resolution.
    """

    count: int | None = None
    line: str = "CII"
    amplitude: float = 1.0
    line_width_km_s: float = 300.0
    seed: int = 1
    model: SkyModel = field(default_factory=SkyModel)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        line_named(self.line, MOCK_LINES)
        if self.count is not None and not 2 <= self.count <= 1000:
            raise InputError(f"the transfer and its error take 2 to 1000 injections, not {self.count}")
        if not (1e-6 <= self.amplitude <= 1e6 and 0 <= self.line_width_km_s <= 3e4):
            raise InputError("amplitude must lie between 1e-6 and 1e6, and line_width_km_s between 0 and 3e4")

    def skies(self, geometry: Geometry) -> int:
        """How many are injected into a cube of this `geometry`."""
        return self.count or int(np.clip(np.ceil(2 / geometry.area_deg2), 4, 32))

    def fields(self, geometry: Geometry) -> int:
        """How many mocks give the transfer of the 3D spectra of a box of this `geometry`."""
        return self.count or int(np.clip(np.ceil(_VOXELS_IN_ALL / np.prod(geometry.cube_shape)), 2, 8))

    def check(self, frequencies: NDArray[np.float64]) -> None:
        """Refuse channels at `frequencies` (GHz) where the model has none of the line."""
        z = LINES_GHZ[self.line] / frequencies - 1
        if (empty := (z <= 0) | (z > _Z_LAST)).any():
            channel = empty.argmax()
            raise InputError(
                f"there is no mock {self.line} to inject at {frequencies[channel]:g} GHz, which is "
                f"z = {z[channel]:.3g}; choose other channels or another line"
            )

    def signals(self, geometry: Geometry, threads: int | None = None) -> Iterator[NDArray[np.float32]]:
        """The mock cubes on `geometry`, in Jy/sr, made on `threads`. Each is overwritten by the next."""
        low, high = geometry.channel_edges
        rest = LINES_GHZ[self.line]
        z_range = (max(rest / high[-1] - 1, 0.0), min(rest / low[0] - 1, _Z_LAST + 0.3))
        model = replace(self.model, z_range=z_range, clustering=Clustering(enabled=False))
        channel_km_s = C_KM_S * np.median(geometry.channel_widths / geometry.frequencies)
        sigma = self.line_width_km_s / FWHM_PER_SIGMA / channel_km_s
        cube = np.empty(geometry.cube_shape, np.float32)
        for number in range(self.skies(geometry)):
            # The last word keeps these skies apart from a mock field that has the same seed.
            sky = MockSky.draw(geometry, model, (self.seed, number, 1), threads=threads)
            for plane, maps in zip(cube, sky.maps([self.line]), strict=True):
                np.multiply(maps[self.line], self.amplitude, out=plane)
            del sky
            if sigma > 0.25:
                gaussian_filter1d(cube, sigma, axis=0, output=cube)
            yield cube


@dataclass(frozen=True, eq=False)
class Sum:
    """A weighted sum of cubes, made a slab at a time."""

    cubes: Sequence[Sliceable]
    weights: Sequence[float]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cubes[0].shape

    def __getitem__(self, index: Any) -> Any:
        return sum(weight * cube[index] for cube, weight in zip(self.cubes, self.weights, strict=True))
