"""CPU time to build, and for each point of, models with many terms. The narrow channels' data are blank.

Arguments choose the cases whose titles hold them.
"""

import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from faintline import Analysis, Gaussian, Uniform, load
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Tomography, TomographyLikelihood, Windows
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

CHANNELS = {f"c{i}": Intensity(Band.top_hat(420 + 0.6 * i, 0.6), f"gain_{i // 6}") for i in range(200)}
TRACERS = {
    name: Galaxies(RedshiftDistribution.gaussian(z, z / 7), 2.0) for name, z in (("near", 0.55), ("far", 2.8))
}
PRIORS = {"T_d": Uniform(10, 60), "delta": Uniform(0, 7), "log10_L0": Uniform(-9, -5), "A_tSZ": Uniform(0, 3)}
PRIORS |= {"r_CII": Uniform(-0.03, 0.03), "r_CO": Uniform(-3e-5, 3e-5)}
PRIORS |= {field.calibration: Gaussian(1, 0.05) for field in CHANNELS.values()}
HALOES = {"log10_M_eff": Uniform(11, 14), "sigma_M": Uniform(0.4, 1.2)}


def blank(size):
    return {"value": np.ones(size), "covariance": np.ones(size), "synthetic": True}


def spectra(pairs, ell):
    first, second = np.repeat(pairs, len(ell), axis=0).T
    windows = Windows.at(np.tile(ell, len(pairs)))
    return BandpowerLikelihood(Bandpowers(field1=first, field2=second, windows=windows, **blank(first.size)))


def with_neighbours(names):
    pairs = [(a, b) for i, a in enumerate(names) for b in names[i : i + 3]]
    return spectra(pairs, np.geomspace(2000, 30_000, 8))


def narrow(likelihood, channels=CHANNELS, **more):
    unused = {field.calibration for field in CHANNELS.values()} - {f.calibration for f in channels.values()}
    priors = {name: prior for name, prior in PRIORS.items() if name not in unused}
    return lambda: Analysis(Sky(channels | TRACERS), {"data": likelihood}, priors | more)


def planck(**more):
    gas = {"r_CO": Uniform(0, 3e-5), "A_tSZ": PRIORS["A_tSZ"]}
    return lambda: PLANCK.with_parameters(**gas, **more)


PLANCK = load(Path(__file__).parents[1] / "configs/planck_cib.toml")
names, z = list(CHANNELS), np.tile(np.linspace(0.1, 3.9, 25), 200)
few = {name: Intensity(Band.top_hat(220 + 1.5 * i, 1.5)) for i, name in enumerate(names[:20])}
cases = {
    "planck_cib with CO and tSZ": planck(),
    "planck_cib with CO, tSZ and sigma_M": planck(**HALOES),
    "20 channels x neighbours, two halo parameters": narrow(with_neighbours(list(few)), few, **HALOES),
    "200 channels x two tracers": narrow(
        spectra([(a, b) for a in names for b in TRACERS], np.geomspace(100, 3000, 12)), share_CII_far=0
    ),
    "200 channels' tomography": narrow(
        TomographyLikelihood(Tomography(field=np.repeat(names, 25), z_min=z, z_max=z + 0.15, **blank(5000)))
    ),
    "200 channels x neighbours": narrow(with_neighbours(names)),
}
Sky().cosmology.hubble(0)  # CAMB is not what is timed
with threadpool_limits(1):
    for title, build in cases.items():
        if sys.argv[1:] and not any(word in title for word in sys.argv[1:]):
            continue
        start = time.process_time()
        analysis = build()
        built = time.process_time()
        points = analysis.prior_transform(np.random.default_rng(0).random((1024, len(analysis.names))))
        for batch in np.split(points, 8):
            analysis.log_prob(batch)
        per_point = (time.process_time() - built) / 1024
        rows = sum(likelihood.data.value.size for likelihood in analysis.likelihoods.values())
        print(f"{title}, {rows} rows: {built - start:.1f} s, {per_point * 1e6:.0f} us a point")
