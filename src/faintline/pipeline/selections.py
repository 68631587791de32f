"""A survey's selection, across the sky and in redshift, from the places of its galaxies or its randoms."""

from typing import Any

import numpy as np
from scipy import ndimage, optimize, special

from faintline.core.arrays import Array, Flags

# Poisson's chance of so empty a patch is 1e-13, which leaves room for clustering and for many patches.
_EXPECTED_IN_A_GAP = 30
_MAX_ASPECT = 8  # of a gap that does not cross the map
_RANDOMS_IN_A_PATCH = 100
_GALAXIES_A_TERM = 50
_MAX_DEGREE = 2
_PATCHES_A_SIDE = 4


def covered(numbers: Any) -> Flags:
    """The cells of a (y, x) grid of `numbers` that lie in no rectangle too large to be empty by chance."""
    inside = np.ones(numbers.shape, bool)
    for _ in range(3):  # the density within what is left is higher, and shows smaller gaps
        area, empty = _EXPECTED_IN_A_GAP * inside.sum() / numbers.sum(), numbers == 0
        heights = np.minimum(2 ** np.arange(len(numbers).bit_length() + 1), len(numbers))
        for height in np.unique(heights):
            sides = np.array([height, np.ceil(area / height)], int)
            # A thin row of cells may be empty between two galaxies, but not from end to end.
            is_thin = sides.max() > _MAX_ASPECT * sides.min() and (sides != empty.shape).all()
            if sides[1] <= numbers.shape[1] and not is_thin:
                inside &= ~ndimage.grey_opening(empty, tuple(sides), mode="constant")
    return inside


def smoothed(numbers: Any, weighted: Any) -> Array:
    """The density of randoms on a (y, x) grid, from their `numbers` and their `weighted` counts."""
    inside = covered(numbers)
    patch = np.sqrt(_RANDOMS_IN_A_PATCH * inside.sum() / numbers.sum())
    side = 2 * int(patch / 2 + 0.5) + 1  # odd, so that it has a centre
    sums, areas = (ndimage.uniform_filter(each, side, float, "constant") for each in (weighted, 1.0 * inside))
    return np.divide(sums, areas, out=np.zeros_like(sums), where=inside & (sums > 1e-9 * sums.max()))


def shared_pattern(weighted: Array, inside: Flags) -> tuple[float, float]:
    """The variance of the overdensity that slabs in redshift share across the map, and its error.

    `weighted` are their counts, shaped (slab, y, x). Thick slabs cluster independently, but an uneven
    selection is the same in all.
    """
    y, x = np.nonzero(inside)
    row, column = ((each - each.min()) * _PATCHES_A_SIDE // (np.ptp(each) + 1) for each in (y, x))
    _, patch, area = np.unique(row * _PATCHES_A_SIDE + column, return_inverse=True, return_counts=True)
    counts = np.array([np.bincount(patch, slab[inside]) for slab in weighted if slab[inside].any()])
    totals, share = counts.sum(axis=1), area / area.sum()
    excess = (counts - np.outer(totals, share)) / np.sqrt(share)
    first, second = np.triu_indices(len(counts), 1)
    if not first.size:
        return 0.0, np.inf
    products, pairs = excess[first] * excess[second], totals[first] @ totals[second]
    return float(products.sum() / pairs), float(np.linalg.norm(products) / pairs)


def smooth_in_redshift(numbers: Any, weighted: Array, exposure: Array) -> Array:
    """The weighted counts to expect in each channel, as `exposure` times the exponential of a quadratic.

    The channels' own counts would take the galaxies' clustering along the line of sight for selection.
    """
    used = np.flatnonzero(covered(numbers[None])[0] & (exposure > 0))
    degree = min(_MAX_DEGREE, numbers.sum() // _GALAXIES_A_TERM, np.count_nonzero(numbers) - 1)
    terms = np.polynomial.legendre.legvander(np.interp(used, used[[0, -1]], [-1, 1]), degree)
    seen, offset = weighted[used] / weighted.sum(), np.log(exposure[used])

    def cost(coefficients: Array) -> tuple[float, Array]:
        log_shares = special.log_softmax(offset + terms @ coefficients)
        return -seen @ log_shares, (np.exp(log_shares) - seen) @ terms

    best = optimize.minimize(cost, np.zeros(degree + 1), jac=True).x
    expected = np.zeros(numbers.size)
    expected[used] = weighted.sum() * special.softmax(offset + terms @ best)
    return expected
