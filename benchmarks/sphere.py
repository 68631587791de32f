"""The whole job of Switzer et al. 2019 beside NaMaster's, on one core: five maps, two tracers, 28 spectra in
nine bins from ell = 100 to 1000, their windows and their covariance.

NaMaster is conda-forge's `namaster`; without it, only faintline is timed.

    OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/sphere.py 512 1024
"""

import sys
import time
from importlib.util import find_spec

import numpy as np

from faintline.cleaning import apodise
from faintline.records import healpix
from faintline.spectra import Master

EDGES = np.arange(100, 1001, 100)
BEAMS = {"p353": 4.41, "p545": 4.47, "p857": 4.23, "hi": 16.2, "stars": 6.0, "qso": 0.0, "lrg": 0.0}


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def sky(nside, rng):
    """Correlated maps, one mask for the five of them, and a footprint for each tracer."""
    x, _, z = healpix.centres(nside)
    galaxy = (np.abs(z) > 0.5) * 1.0
    for vector in rng.standard_normal((1000, 3)):
        galaxy[healpix.disc(nside, vector, np.radians(0.2))] = 0
    masks = dict.fromkeys(BEAMS, apodise(galaxy, 0.5))
    masks |= {"qso": apodise(0.3 * x + z > 0.72, 0.5), "lrg": apodise(0.3 * x + z > 0.53, 0.5)}
    amplitudes = 1 / (np.arange(2 * nside)[:, None, None] + 10)
    common = healpix.synthesise(healpix.gaussian_harmonics(amplitudes, rng)[0], nside)
    return {name: common + rng.standard_normal(z.size) for name in BEAMS}, masks


def ours(maps, masks, transfers):
    estimator = Master(masks, EDGES, transfers)
    return estimator.bins, estimator.bandpowers(maps)


def beside_namaster(maps, masks, transfers, bins, spectra, seconds):
    from namaster_peer import NamasterJob

    job, first = timed(NamasterJob, maps, masks, transfers, bins)
    toeplitz = {"l_toeplitz": bins.ell_max // 4, "l_exact": bins.ell_max // 12, "dl_band": bins.ell_max // 5}
    covariance, second = timed(lambda: job.covariance(**toeplitz))
    errors = np.sqrt(np.diag(covariance))
    values = np.abs(spectra.value / job.values - 1).max()
    windows = np.abs(spectra.windows.weights - job.windows).max() / job.windows.max()
    correlations = np.abs((spectra.covariance - covariance) / errors / errors[:, None]).max()
    print(f"  NaMaster {first + second:.1f} s, {(first + second) / seconds:.1f} times as long")
    print(f"  without its covariance {first:.1f} s, {first / seconds:.1f} times")
    print(
        f"  differences: values {values:.0e}, windows {windows:.0e}, covariance {correlations:.0e}",
        flush=True,
    )


if __name__ == "__main__":
    for nside in map(int, sys.argv[1:] or ["512"]):
        maps, masks = sky(nside, np.random.default_rng(1))
        window = healpix.pixel_window(nside, 3 * nside)
        transfers = {name: healpix.gaussian_beam(fwhm, 3 * nside) * window for name, fwhm in BEAMS.items()}
        (bins, spectra), seconds = timed(ours, maps, masks, transfers)
        print(f"nside {nside}: faintline {seconds:.1f} s", flush=True)
        if find_spec("pymaster"):
            beside_namaster(maps, masks, transfers, bins, spectra, seconds)
