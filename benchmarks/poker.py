"""The flat-sky coupling matrix beside NaMaster's, for the same mask and bins, on one core.

NaMaster is conda-forge's `namaster`; without it, only POKER is timed.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/poker.py
"""

import time
from importlib.util import find_spec

import numpy as np
from scipy.ndimage import distance_transform_edt

from faintline.physics.beams import ARCSEC
from faintline.spectra import ELL_PER_K, FlatGrid, Poker, beam_limit, poker_edges, why_not_white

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


def discs(side, rng):
    return 1.0 * (distance_transform_edt(rng.random((side, side)) > 0.003) > 5.25)


def channels(side, edges, rng):
    """The median times for a channel with its own mask and beam, on a padded grid that is built already."""
    grid, image = FlatGrid((side, side), PIXEL, edges, padding=1.2), rng.standard_normal((side, side))
    tasks = (
        lambda mask, beam: Poker(grid, mask, beam, fit_noise=True).power(image),
        lambda mask, beam: Poker(grid, mask, beam, fit_noise=True).bandpowers(image),
        lambda mask, beam: why_not_white([image] * 69, [mask] * 69, grid, [beam] * 69),
    )
    cases = [(discs(side, rng), beam) for beam in np.linspace(20, 27, 5)]
    return [np.median([timed(task, *case)[1] for case in cases]) for task in tasks]


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    print(
        "side  bins  coupling [s]  next mask [s]  a map [s]  bandpowers [s]  NaMaster [s]  ratio  difference"
    )
    for side in (128, 256, 384, 1009):
        mask = discs(side, rng)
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
    print("\nside  a channel's power [s]  its bandpowers [s]  a cube's test of white noise [s]")
    for side, edges in (
        (360, [0.05, 0.12, 0.24, 0.36, 0.5, 0.68, 0.86, 1.06, 1.3]),
        (1009, poker_edges((1009, 1009), PIXEL, beam_limit(27))),
    ):
        print("{:4} {:22.3f} {:19.3f} {:33.3f}".format(side, *channels(side, edges, rng)), flush=True)
