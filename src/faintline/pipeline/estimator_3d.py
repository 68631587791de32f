"""Which 3D spectra a recipe measures: the channels of each box, and the bins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError, require_type
from faintline.physics.cosmology import Cosmology
from faintline.physics.lines import LINES_GHZ, line_named
from faintline.pipeline.injection import Z_TRUSTED
from faintline.records.cubes import Geometry
from faintline.spectra import Box, Cells, Shells, beam_limit, split_band

_NEAREST_Z = 0.1
_SHELL_STEP, _CELL_STEP = 1.6, 2.0


@dataclass(frozen=True)
class Estimator3D:
    """Which 3D spectra are measured. k is in 1/Mpc, with 2 pi.

    band_GHz [GHz]: the lowest and highest channel. By default, those with the line at z = 0.1 to 7. A band
        that is too deep for one box is split into several.
    k_edges [1/Mpc]: the edges of the spherical bins. By default they grow in steps of 60%, as far as the beam
        passes 5% of the power.
    multipoles: any of 0, 2 and 4.
    k_perp_edges, k_par_edges [1/Mpc]: the edges of the cylindrical cells. By default they double in size.
    second_line: another line to measure over the same redshifts, and to cross with the first.
    k_par_min [1/Mpc]: modes up to this k_par are left out, since what remains of the continuum lies there.
    min_transfer: modes of which the cleaning keeps less than this share of the amplitude are left out. With
        arPLS, so are those where it keeps under 90% of a faint line.
    fiducial: the cosmology that turns angles and frequencies into distances.
    """

    band_GHz: tuple[float, float] | None = None
    k_edges: Sequence[float] | None = None
    multipoles: Sequence[int] = (0,)
    k_perp_edges: Sequence[float] | None = None
    k_par_edges: Sequence[float] | None = None
    second_line: str | None = None
    k_par_min: float = 0.0
    min_transfer: float = 0.5
    fiducial: Cosmology = field(default_factory=Cosmology)

    __repr__ = short_repr

    def __post_init__(self) -> None:
        require_type(Cosmology, "fiducial", self.fiducial)
        if self.second_line is not None:
            line_named(self.second_line)
        if self.band_GHz is not None and np.shape(self.band_GHz) != (2,):
            raise InputError("band_GHz must be two frequencies, as in [260, 305]")
        if 0 not in self.multipoles:
            raise InputError("multipoles must include 0, as in [0, 2]")
        if not 0 <= self.k_par_min < np.inf:
            raise InputError(f"k_par_min must be 0 or more, not {self.k_par_min:g}")
        if not 0.1 <= self.min_transfer < 1:
            raise InputError(f"min_transfer is a share from 0.1 to under 1, not {self.min_transfer:g}")

    def bands(self, geometry: Geometry, line: str) -> list[dict[str, slice]]:
        """For each box, the channels of `geometry` that hold the line named `line`, and the second line."""
        if self.second_line == line:
            raise InputError(f"second_line must be another line than {line}")
        parts = split_band(geometry, LINES_GHZ[line], self._band(geometry, line), self.fiducial)
        if self.second_line is None:
            return [{line: part} for part in parts]
        ratio, (low, high) = LINES_GHZ[self.second_line] / LINES_GHZ[line], geometry.channel_edges
        found = []
        for part in parts:
            ends = ratio * low[part][0], ratio * high[part][-1]
            other = slice(*map(int, np.searchsorted(geometry.frequencies, ends)))
            margin = 1.01 * ratio * geometry.channel_widths[part].max()
            if ends[0] < low[0] - margin or ends[1] > high[-1] + margin:
                raise InputError(
                    f"at these redshifts {self.second_line} is at {ends[0]:.4g} to {ends[1]:.4g} GHz, "
                    f"but the cube spans {low[0]:.4g} to {high[-1]:.4g}; narrow band_GHz"
                )
            if other.start < part.stop and part.start < other.stop:
                raise InputError(f"{line} and {self.second_line} would share channels; narrow band_GHz")
            found.append({line: part, self.second_line: other})
        return found

    def binnings(self, boxes: Sequence[tuple[Box, Geometry]]) -> tuple[Shells, Cells]:
        """The bins that all `boxes` share. Each comes with the geometry of its own channels."""
        least_across, most_across, least_along, most_along = np.array([_scales(*each) for each in boxes]).T
        across = least_across.min(), most_across.min()
        along = least_along.min(), most_along.min()
        # Below this, a bin has too few modes for its errors to be Gaussian.
        start = 1.5 * np.maximum(least_across, least_along).min()
        k, k_perp, k_par = (
            _steps(*default) if stated is None else stated
            for stated, default in (
                (self.k_edges, (start, max(across[1], along[1]), _SHELL_STEP)),
                (self.k_perp_edges, (0.95 * across[0], across[1], _CELL_STEP)),
                (self.k_par_edges, (0.6 * along[0], 1.05 * along[1], _CELL_STEP)),
            )
        )
        return Shells(k, tuple(self.multipoles)), Cells(k_perp, k_par)

    def _band(self, geometry: Geometry, line: str) -> tuple[float, float]:
        if self.band_GHz is not None:
            return min(self.band_GHz), max(self.band_GHz)
        nu, rest = geometry.frequencies, LINES_GHZ[line]
        low, high = rest / (1 + Z_TRUSTED), rest / (1 + _NEAREST_Z)
        if self.second_line:
            ratio = rest / LINES_GHZ[self.second_line]
            low, high = max(low, ratio * nu[0]), min(high, ratio * nu[-1])
        if not ((nu >= low) & (nu <= high)).any():
            seen = f"both {line} and {self.second_line} at one" if self.second_line else f"{line} at a"
            raise InputError(
                f"the channels, at {nu[0]:g} to {nu[-1]:g} GHz, do not hold {seen} redshift from 0.1 to 7; "
                "choose another line, or set band_GHz to measure other redshifts"
            )
        return low, high


def _scales(box: Box, geometry: Geometry) -> tuple[float, float, float, float]:
    """The lowest and the highest k_perp that are of use, and likewise k_par."""
    pixel, depth = np.median(box.pixel), np.broadcast_to(box.depth, geometry.frequencies.shape)
    per_pixel = min(beam_limit(geometry.beam_fwhm_arcsec.max()) * geometry.pixel_arcsec / 60, 0.5)
    across = 2 * np.pi / pixel * np.array([1 / max(geometry.shape), per_pixel])
    return *across, 2 * np.pi / depth.sum(), np.pi / depth.mean()


def _steps(low: float, high: float, step: float) -> Array:
    """Edges in even ratios of about `step`, to three digits."""
    low = min(low, high / step)
    edges = np.geomspace(low, high, 1 + round(np.log(high / low) / np.log(step)))
    return np.array([float(f"{edge:.3g}") for edge in edges])
