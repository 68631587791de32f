"""CPU time to build, and for each point of, models of 200 narrow channels. The data are blank."""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Analysis, Gaussian, Uniform
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Tomography, TomographyLikelihood, Windows
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

CHANNELS = {f"c{i}": Intensity(Band.top_hat(420 + 0.6 * i, 0.6), f"gain_{i // 6}") for i in range(200)}
TRACERS = {
    name: Galaxies(RedshiftDistribution.gaussian(z, z / 7), 2.0) for name, z in (("near", 0.55), ("far", 2.8))
}
PRIORS = {"T_d": Uniform(10, 60), "delta": Uniform(0, 7), "log10_L0": Uniform(-9, -5), "A_tSZ": Uniform(0, 3)}
PRIORS |= {"r_CII": Uniform(-0.03, 0.03), "r_CO": Uniform(-3e-5, 3e-5)}
PRIORS |= {field.calibration: Gaussian(1, 0.05) for field in CHANNELS.values()}


def blank(size):
    return {"value": np.ones(size), "covariance": np.ones(size), "synthetic": True}


def spectra(pairs, ell):
    first, second = np.repeat(pairs, len(ell), axis=0).T
    windows = Windows.at(np.tile(ell, len(pairs)))
    return BandpowerLikelihood(Bandpowers(field1=first, field2=second, windows=windows, **blank(first.size)))


names, z = list(CHANNELS), np.tile(np.linspace(0.1, 3.9, 25), 200)
cases = {
    "channels x two tracers": spectra([(a, b) for a in names for b in TRACERS], np.geomspace(100, 3000, 12)),
    "tomography": TomographyLikelihood(
        Tomography(field=np.repeat(names, 25), z_min=z, z_max=z + 0.15, **blank(5000))
    ),
    "channels x neighbours": spectra(
        [(a, b) for i, a in enumerate(names) for b in names[i : i + 3]], np.geomspace(2000, 30_000, 8)
    ),
}
sky = Sky(CHANNELS | TRACERS)
sky.cosmology.hubble(0)  # CAMB is not what is timed
with threadpool_limits(1):
    for title, likelihood in cases.items():
        start = time.process_time()
        analysis = Analysis(sky, {"data": likelihood}, PRIORS)
        built = time.process_time()
        analysis.log_prob(analysis.prior_transform(np.random.default_rng(0).random((1024, len(PRIORS)))))
        per_point = (time.process_time() - built) / 1024
        print(
            f"{title}, {likelihood.data.value.size} rows: "
            f"{built - start:.1f} s, {per_point * 1e6:.0f} us a point"
        )
