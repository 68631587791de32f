"""What a box's rings see of the sky across the line of sight: through footprints, beams and pixels.

Here q is a wavenumber on the sky in radians a pixel, and k is that of a measured mode.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy import fft
from scipy.sparse import csr_array

from faintline.core.arrays import Array
from faintline.spectra.box import BoxField
from faintline.spectra.box_coupling import Coupling, folded
from faintline.spectra.box_grid import BoxGrid
from faintline.spectra.box_nodes import from_nodes

_LEAST_PERIOD = 256  # pixels, so that the largest scales of a small field are resolved
_RADIAL_STEP = 0.01  # in ln q
_NEGLIGIBLE_MEAN = 1e-6  # of the footprint's power at k = 0
_ALIASES = 2  # each way on each axis; the rest are given the power just beyond these
_DIRECTIONS = 3  # of q, in an eighth of a circle
_SHARPEST_BEAM = 12**-0.5  # in pixels: the rms of a pixel itself


def padded_shape(shape: tuple[int, int]) -> tuple[int, ...]:
    """A period over which a map of `shape` does not meet its own copies. A narrow side is padded more."""
    lengths = (max(min(2 * max(shape), 16 * side), _LEAST_PERIOD) for side in shape)
    return tuple(fft.next_fast_len(length, real=True) for length in lengths)


class _Annuli:
    """Narrow ranges of q, about the radii `q`, in the Fourier plane of maps that repeat after `period`."""

    def __init__(self, period: tuple[int, ...]) -> None:
        q = 2 * np.pi * np.hypot(*np.meshgrid(*map(np.fft.rfftfreq, period), indexing="ij"))
        self._annulus = np.rint(np.log1p(q * 10 * max(period)) / _RADIAL_STEP).astype(np.intp).ravel()
        self._copies = np.outer(*(folded(np.ones(side), (0,)) for side in period))
        self._used = np.bincount(self._annulus) > 0
        self.area = self.of_quadrant(np.ones(q.shape))
        self.q = self.of_quadrant(q) / self.area

    def of_quadrant(self, plane: Array) -> Array:
        """Each annulus's part in the mean of a `plane` that is even in y and in x, from its first quarter."""
        return np.bincount(self._annulus, (plane * self._copies).ravel())[self._used] / self._copies.sum()

    def of_half(self, plane: Array) -> Array:
        """The same from the half that `rfft2` gives, which need not be even in y."""
        return self.of_quadrant(folded(plane, (0,)) / self._copies[:, :1])


class Leakage:
    """The `shares` (part, ring, `q`) of each ring's power that come from each wavenumber of the sky.

    With W the transform of a footprint, a wave at q puts W(k - q) - W(k) W(-q) / W(0) into the mode at k. The
    second term is the channel's mean, which was taken out, and so a ring has `kept` only some white noise.
    """

    def __init__(
        self,
        grid: BoxGrid,
        parts: Sequence[Coupling],
        footprints: tuple[Array, Array],
        period: tuple[int, ...],
    ) -> None:
        self._grid, self._footprints, self._period = grid, footprints, period
        self._annuli = _Annuli(period)
        self.q = self._annuli.q
        a, b = footprints
        distinct = [a] if b is a else [a, b]
        self._at_k = [grid.of_map(each) for each in distinct]
        self._at_q = [fft.rfft2(each / each.sum(), period).conj() for each in distinct]
        in_mean = self._annuli.of_half((self._at_q[0] * self._at_q[-1].conj()).real)
        from_mean = grid.in_rings((self._at_k[0] * self._at_k[-1].conj()).real) / np.vdot(a, b)
        self.kept = 1 - from_mean * np.vdot(a, b) / (a.sum() * b.sum())

        self.shares = np.stack([self._with_mean(ring, parts) for ring in grid.rings()], axis=1)
        for number, ring in enumerate(grid.rings()):
            if self._feels_mean(ring):
                self.shares[0, number] += from_mean[number] * in_mean - self._cross_terms(ring)
        # The other parts have no footprint of their own, and lose what the first does on average.
        self.shares[1:] *= self.kept[:, None] * (1 - in_mean / self._annuli.area)

    def _with_mean(self, ring: slice, parts: Sequence[Coupling]) -> Array:
        """|W(k - q)|^2 of each part, which is a product in the space of lags."""
        ny, nx = np.minimum(self._grid.box.shape, parts[0].across.shape)
        waves, shares = self._grid.ring_at_lags(ring, (ny, nx)), []
        for part in parts:
            rows = fft.rfft(waves * part.across[:ny, :nx], self._period[1], axis=1).real
            shares.append(self._annuli.of_quadrant(fft.rfft(rows, self._period[0], axis=0).real))
        return np.array(shares)

    def _feels_mean(self, ring: slice) -> bool:
        return any(
            np.mean(np.abs(modes[ring] / footprint.sum()) ** 2) > _NEGLIGIBLE_MEAN
            for modes, footprint in zip(self._at_k, self._footprints, strict=False)
        )

    def _cross_terms(self, ring: slice) -> Array:
        """Those between one field's mean and the other's W(k - q)."""
        terms = []
        for at_k, at_q, other in zip(self._at_k, self._at_q, self._footprints[::-1], strict=False):
            image = self._grid.to_map(at_k[ring].astype(np.complex64), self._grid.box.shape, ring)
            image *= other / other.max()  # in the range of single precision
            terms.append(self._annuli.of_half((fft.rfft2(image, self._period) * at_q).real) * other.max())
        return np.mean(terms, axis=0) / ((ring.stop - ring.start) * np.vdot(*self._footprints))


class Pixels:
    """What maps of two `fields` hold of the sky at each of `q`, where the pixels fold in its aliases."""

    def __init__(self, fields: Sequence[BoxField], q: Array) -> None:
        # Beyond pi, only the directions near the diagonal lie in the pixels' square of wavenumbers.
        lowest = np.arccos(np.pi / np.maximum(q, np.pi))[:, None, None]
        angle = lowest + (np.pi / 4 - lowest) * (np.arange(_DIRECTIONS)[:, None] + 0.5) / _DIRECTIONS
        shift_y, shift_x = 2 * np.pi * np.array(list(product(range(-_ALIASES, _ALIASES + 1), repeat=2))).T
        self._q = q[:, None, None]
        y, x = self._q * np.sin(angle) + shift_y, self._q * np.cos(angle) + shift_x
        self._true = np.hypot(y, x)  # shaped (q, direction, alias)
        # A beam that the pixels resolve is the map's whole response. Otherwise sources were put in pixels.
        self._binned = [field.box.periodic or field.beam.mean() < _SHARPEST_BEAM for field in fields]
        self._window = (np.sinc(y / (2 * np.pi)) * np.sinc(x / (2 * np.pi))) ** sum(self._binned)
        if all(self._binned):  # the squared window sums to 1 over all aliases
            self._true = np.dstack([self._true, np.full(angle.shape, 2 * np.pi * (_ALIASES + 1))])
            self._window = np.dstack([self._window, 1 - self._window.sum(axis=2)])

    def seen(self, beam_variances: Sequence[float], side: float) -> Array:
        """The (q, node) power, for beams of these variances in pixels, which are `side` Mpc across."""
        exponent = sum(
            (self._q if is_binned else self._true) ** 2 * variance / 2
            for variance, is_binned in zip(beam_variances, self._binned, strict=True)
        )
        values = (self._window * np.exp(-exponent)).ravel() / _DIRECTIONS
        starts = np.arange(self._q.size + 1) * self._true[0].size
        summing = csr_array((values, np.arange(values.size), starts))
        return (summing @ from_nodes(self._true / side)).toarray()
