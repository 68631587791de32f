"""POKER against NaMaster's flat-sky estimator, which is the same one given the same bins and no mean."""

import numpy as np
import pytest
from flat_maps import ARCSEC, gaussian_map, holes

from faintline.spectra import FlatGrid, Poker

PIXEL = 5.0


@pytest.mark.parametrize("shape", [(48, 48), (40, 54), (45, 45)])
@pytest.mark.parametrize("cross", [False, True])
def test_equals_namaster(shape, cross):
    nmt, rng = pytest.importorskip("pymaster"), np.random.default_rng(1)
    masks = [holes(shape, 12, 3, rng) * 1.0 for _ in range(1 + cross)]
    images = [gaussian_map(lambda k: k**-2, shape, PIXEL, rng) for _ in masks]
    grid = FlatGrid(shape, PIXEL, [0.61, 1.23, 2.07, 3.11, 4.33])
    ours = Poker(grid, masks[0], 0.0, masks[1] if cross else None).power(*images)

    height, width = np.multiply(shape, PIXEL * ARCSEC)
    fields = [
        nmt.NmtFieldFlat(width, height, mask, [image - np.average(image, weights=mask)])
        for image, mask in zip(images, masks, strict=True)
    ]
    ell = 21600 * np.maximum(grid.edges, 1e-3)
    theirs = nmt.compute_full_master_flat(fields[0], fields[-1], nmt.NmtBinFlat(ell[:-1], ell[1:]))[0]
    np.testing.assert_allclose(ours, theirs[grid.reported], rtol=1e-10)  # rounding alone
