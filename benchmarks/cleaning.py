"""arPLS beside pybaselines on the spectra of a synthetic field: speed on one core, agreement, and threads.

python benchmarks/cleaning.py
"""

import os
import time
import warnings

import numpy as np
from pybaselines import Baseline

from faintline.cleaning import arpls
from faintline.simulation import Geometry, MockSky, SkyModel

PEER_SPECTRA = 1000


def timed(function, *arguments, clock=time.process_time, **keywords):
    start = clock()
    return function(*arguments, **keywords), clock() - start


def theirs(spectra, lam):
    fitter = Baseline()  # reused, which is its fastest form
    with warnings.catch_warnings(action="ignore"):
        return np.transpose([fitter.arpls(spectrum, lam=lam)[0] for spectrum in spectra.T])


if __name__ == "__main__":
    print(
        "channels  noise [Jy/sr]     lam  ours [us]  pybaselines [us]  ratio  largest difference / continuum"
    )
    for channels, side in ((181, 256), (1000, 128)):
        geometry = Geometry.regular((side, side), channel_GHz=180 / (channels - 1))
        sky = MockSky.draw(geometry, SkyModel(), 1, noise_Jy_sr=1e4)
        for component, noise, lam in (("sky", 0, 1.0), ("total", 1e4, 1.0), ("total", 1e4, 1e4)):
            spectra = sky.cube(component).data.reshape(channels, -1).astype(float)
            some = np.s_[:, :: spectra.shape[1] // PEER_SPECTRA]
            arpls(spectra[:, :2], lam), theirs(spectra[:, :2], lam)  # both compile on first use
            ours, our_time = timed(arpls, spectra, lam, threads=1)
            peer, peer_time = timed(theirs, spectra[some], lam)
            our_time, peer_time = 1e6 * our_time / ours.shape[1], 1e6 * peer_time / peer.shape[1]
            error = np.abs(ours[some] - peer) / sky.cube("continuum").data.reshape(channels, -1)[some]
            print(
                f"{channels:8} {noise:14g} {lam:7g} {our_time:10.1f} {peer_time:17.0f}"
                f" {peer_time / our_time:6.0f}  {error.max():.1e}"
            )
    spectra = np.tile(spectra, 2)
    for threads in 2 ** np.arange(int(np.log2(os.cpu_count())) + 1):
        seconds = min(
            timed(arpls, spectra, 1.0, threads=threads, clock=time.perf_counter)[1] for _ in range(3)
        )
        print(f"{threads} threads: {spectra.shape[1] / seconds:,.0f} spectra of 1000 channels a second")
