"""The flat-sky coupling matrix beside NaMaster's, for the same mask and bins, on one core.

NaMaster is conda-forge's `namaster`; without it, only POKER is timed.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/poker.py
"""

import time
from importlib.util import find_spec

import numpy as np
from scipy.ndimage import distance_transform_edt

from faintline.physics.beams import ARCSEC
from faintline.spectra import ELL_PER_K, FlatGrid, Poker, poker_edges

PIXEL = 5.0
LARGEST_FOR_NAMASTER = 384  # its time grows as the fourth power of the side


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def from_nothing(mask):
    return Poker(FlatGrid(mask.shape, PIXEL, poker_edges(mask.shape, PIXEL)), mask)


def namaster(estimator, mask, image):
    """Its power in the same bins, and the time of its coupling matrix alone."""
    import pymaster as nmt

    ell, side = ELL_PER_K * estimator.grid.edges, len(mask) * PIXEL * ARCSEC
    bins = nmt.NmtBinFlat(ell[:-1], ell[1:])
    field = nmt.NmtFieldFlat(side, side, mask, [image - np.average(image, weights=mask)])
    workspace = nmt.NmtWorkspaceFlat()
    seconds = timed(workspace.compute_coupling_matrix, field, field, bins)[1]
    return workspace.decouple_cell(nmt.compute_coupled_cell_flat(field, field, bins))[0], seconds


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    print(
        "side  bins  coupling [s]  next mask [s]  a map [s]  bandpowers [s]  NaMaster [s]  ratio  difference"
    )
    for side in (128, 256, 384, 1009):
        mask = 1.0 * (distance_transform_edt(rng.random((side, side)) > 0.003) > 5.25)
        image = rng.standard_normal(mask.shape)
        estimator, first = timed(from_nothing, mask)
        further = timed(Poker, estimator.grid, mask.T)[1]
        power, apply = timed(estimator.power, image)
        whole = timed(estimator.bandpowers, image)[1]
        line = f"{side:4} {power.size:5} {first:13.3f} {further:14.3f} {apply:10.4f} {whole:15.2f}"
        if side <= LARGEST_FOR_NAMASTER and find_spec("pymaster"):
            peer, seconds = namaster(estimator, mask, image)
            difference = np.abs(power / peer[estimator.grid.reported] - 1).max()
            line += f" {seconds:13.1f} {seconds / first:6.0f} {difference:11.0e}"
        print(line, flush=True)
