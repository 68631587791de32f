"""What an instrument and its map-maker do to the sky, beyond the beam. Mock skies suffer the same."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import fft

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError

_MASKED_SHARE = 0.01  # a bright line is masked in the channels that get more of it than this
_SUM_TOLERANCE = 0.01


@dataclass(frozen=True)
class Effects:
    """What the instrument does to the sky.

    response: the shares of a narrow line that the channels about its own get, by rising frequency, such as
        `[0.25, 0.5, 0.25]`. Lines are masked in those channels too.
    gain_error: the rms of the channels' unknown gains, such as 0.01. They are independent.
    filter_k [1/arcmin]: the wavenumbers of `filter_transfer`.
    filter_transfer: the share of the sky's power that the map-maker keeps. It is linear between the
        wavenumbers, and keeps its end values beyond.
    """

    response: tuple[float, ...] = (1.0,)
    gain_error: float = 0.0
    filter_k: tuple[float, ...] = ()
    filter_transfer: tuple[float, ...] = ()

    __repr__ = short_repr

    def __post_init__(self) -> None:
        for name in ("response", "filter_k", "filter_transfer"):
            object.__setattr__(self, name, tuple(np.ravel(getattr(self, name)).astype(float).tolist()))
        if len(self.response) % 2 == 0 or not abs(sum(self.response) - 1) < _SUM_TOLERANCE:
            raise InputError(
                "response must be an odd number of shares that add up to 1, such as [0.25, 0.5, 0.25]"
            )
        if not 0 <= self.gain_error <= 0.2:
            raise InputError(f"gain_error is a share from 0 to 0.2, such as 0.01, not {self.gain_error:g}")
        k, transfer = np.array(self.filter_k), np.array(self.filter_transfer)
        if k.size != transfer.size or k.size == 1 or not ((np.diff(k) > 0).all() and (k >= 0).all()):
            raise InputError("filter_k must be two or more ascending k, with a filter_transfer for each")
        if not ((transfer >= 0) & (transfer <= 2)).all():
            raise InputError("filter_transfer is the share of the power that is kept, from 0 to 2")

    @property
    def neighbours(self) -> int:
        """How many channels on each side of its own a line must be masked in."""
        reached = np.flatnonzero(np.abs(self.response) > _MASKED_SHARE)
        return int(np.abs(reached - len(self.response) // 2).max(initial=0))

    def kept(self, phase: Array) -> Array:
        """The size of what the response leaves of a wave that turns by `phase` radians in a channel."""
        return np.abs(np.polynomial.polynomial.polyval(np.exp(1j * phase), self.response))

    def filtered(self, k: Array) -> Array:
        """The share of a wave's amplitude that the filter leaves, at `k` in 1/arcmin."""
        return (
            np.sqrt(np.interp(k, self.filter_k, self.filter_transfer)) if self.filter_k else np.ones_like(k)
        )

    def spread(self, cube: Any) -> None:
        """Share each channel of a (frequency, y, x) `cube` with its neighbours, in place.

        Beyond the band the sky is taken to go on in a straight line, so that a continuum stays smooth.
        """
        if (reach := len(self.response) // 2) == 0:
            return
        for row in range(cube.shape[1]):
            padded = np.pad(cube[:, row], [(reach, reach), (0, 0)], "reflect", reflect_type="odd")
            shares = enumerate(reversed(self.response))
            cube[:, row] = sum(share * padded[start : start + len(cube)] for start, share in shares)

    def filter(self, cube: Any, pixel_arcsec: float) -> None:
        """Put each map of `cube`, with pixels of `pixel_arcsec`, through the filter, in place."""
        if not self.filter_k:
            return
        rows, columns = cube.shape[1:]
        k = np.hypot(fft.fftfreq(rows, pixel_arcsec / 60)[:, None], fft.rfftfreq(columns, pixel_arcsec / 60))
        amplitude = self.filtered(k).astype(np.float32)
        for image in cube:
            if image.any():
                image[...] = fft.irfft2(fft.rfft2(image) * amplitude, (rows, columns))
