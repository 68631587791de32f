"""The arPLS iteration, compiled, for many spectra side by side.

One spectrum's solve is a chain of dependent steps, so the processor's vector lanes each hold a spectrum
instead, and a lane takes a new one as soon as its own has converged. Everything lives in one flat array,
(row, quantity, lane) with constant strides, which lets the compiler see that the lanes are independent.
"""

import numpy as np

from faintline.core.arrays import Array
from faintline.core.jit import compiled

_kernel = compiled(nogil=True, error_model="numpy", fastmath={"contract"})

LANES = 32
# A channel's row: its value, weight, inverse pivot, multiplier of the row before, and the baseline.
Y, W, PIVOT, LOWER, BASE = (LANES * quantity for quantity in range(5))
ROW = 5 * LANES
# Two rows of zeros at each end spare the recurrences their special cases.
MARGIN = 2
# Sums over a lane's channels.
COUNT, SUM, SQUARES, SLOPE, MIDPOINT, CHANGE, NORM = (LANES * quantity for quantity in range(7))

MIN_CHANNELS = 3


@_kernel
def fit(spectra: Array, penalty: Array, max_solves: int, tolerance: float) -> None:
    """Replace each row of `spectra` by its baseline. `penalty` holds the three lower bands of lam D^T D."""
    total, channels = spectra.shape
    work = np.zeros((channels + 2 * MARGIN) * ROW)
    rows = work.reshape(-1, ROW)[MARGIN:-MARGIN]
    rows[:, W : W + LANES] = 1.0
    sums = np.zeros(7 * LANES)
    held = np.full(LANES, -1)
    solves = np.zeros(LANES, np.int64)
    offset = np.zeros(LANES)
    following = 0
    while True:
        for lane in range(LANES):
            while held[lane] < 0 and following < total:
                offset[lane] = _load(spectra[following], rows, lane)
                if np.isnan(offset[lane]):
                    spectra[following] = np.nan
                else:
                    held[lane], solves[lane] = following, 0
                following += 1
        if held.max() < 0:
            return
        sums[:] = 0.0
        _eliminate(work, penalty, channels)
        _substitute(work, penalty, channels, sums)
        _reweight(work, channels, sums)
        for lane in range(LANES):
            solves[lane] += 1
            settled = sums[CHANGE + lane] < tolerance**2 * sums[NORM + lane]
            if held[lane] >= 0 and (settled or solves[lane] >= max_solves or sums[COUNT + lane] < 2):
                for channel in range(channels):
                    spectra[held[lane], channel] = rows[channel, BASE + lane] + offset[lane]
                held[lane] = -1


@_kernel
def _load(spectrum: Array, rows: Array, lane: int) -> float:
    """Put a spectrum in a lane, less an offset that makes a constant one exact. NaN if too few channels."""
    offset, usable = np.nan, 0
    for channel, value in enumerate(spectrum):
        good = np.isfinite(value)
        if good and not usable:
            offset = value
        usable += good
        rows[channel, Y + lane] = value - offset if good else np.nan
        rows[channel, W + lane] = 1.0 if good else 0.0
    return offset if usable >= MIN_CHANNELS else np.nan


@_kernel
def _eliminate(work: Array, penalty: Array, channels: int) -> None:
    """Factor diag(w) + penalty as L D L^T, and solve L z = w y."""
    for channel in range(channels):
        diagonal, first, second = penalty[0, channel], penalty[1, channel], penalty[2, channel]
        row = work[channel * ROW :]
        for lane in range(LANES):
            here, back = 2 * ROW + lane, ROW + lane
            y, weight = row[here + Y], row[here + W]
            far = second * row[lane + PIVOT]
            coupling = first - second * row[back + LOWER]
            near = coupling * row[back + PIVOT]
            weighted = weight * y if y == y else 0.0
            row[here + LOWER] = near
            row[here + PIVOT] = 1.0 / (weight + diagonal - second * far - coupling * near)
            row[here + BASE] = weighted - far * row[lane + BASE] - near * row[back + BASE]


@_kernel
def _substitute(work: Array, penalty: Array, channels: int, sums: Array) -> None:
    """Solve D L^T b = z, and sum the residuals that are negative."""
    for channel in range(channels - 1, -1, -1):
        second = penalty[2, channel + 2]
        row = work[(channel + MARGIN) * ROW :]
        for lane in range(LANES):
            base = row[lane + PIVOT] * (row[lane + BASE] - second * row[2 * ROW + lane + BASE])
            base -= row[ROW + lane + LOWER] * row[ROW + lane + BASE]
            row[lane + BASE] = base
            residual = row[lane + Y] - base
            below = residual if residual < 0.0 else 0.0
            sums[COUNT + lane] += 1.0 if residual < 0.0 else 0.0
            sums[SUM + lane] += below
            sums[SQUARES + lane] += below * below


@_kernel
def _reweight(work: Array, channels: int, sums: Array) -> None:
    """Set the logistic weights, and sum the squares of the old ones and of their change."""
    for lane in range(LANES):
        count = max(sums[COUNT + lane], 2.0)
        mean = sums[SUM + lane] / count
        variance = (sums[SQUARES + lane] - count * mean * mean) / (count - 1.0)
        scatter = np.sqrt(max(variance, 1e-300))
        sums[SLOPE + lane] = 2.0 / scatter
        sums[MIDPOINT + lane] = 2.0 * scatter - mean
    for channel in range(channels):
        row = work[(channel + MARGIN) * ROW :]
        for lane in range(LANES):
            y, old = row[lane + Y], row[lane + W]
            new = _falling_step(sums[SLOPE + lane] * (y - row[lane + BASE] - sums[MIDPOINT + lane]))
            new = new if y == y else 0.0
            row[lane + W] = new
            sums[CHANGE + lane] += (new - old) * (new - old)
            sums[NORM + lane] += old * old


@_kernel
def _falling_step(x: float) -> float:
    """1 / (1 + exp(x)) to 2e-15. The library's exp does not vectorise; a Pade form of exp(x / 8) does."""
    t = 0.125 * min(max(x, -40.0), 40.0)
    square = t * t
    even = 665280.0 + square * (75600.0 + square * (840.0 + square))
    odd = t * (332640.0 + square * (10080.0 + square * 42.0))
    above, below = (even + odd) ** 8, (even - odd) ** 8
    return below / (below + above)
