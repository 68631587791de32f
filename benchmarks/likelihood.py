"""The cost of one likelihood point, against tuned pyccl, on one thread and at equal accuracy.

Both errors are the largest over all rows and several points, against pyccl on fine grids.
The data are synthetic. Arguments choose the cases whose titles hold them.
"""

import sys
import time
from itertools import combinations_with_replacement, product

import numpy as np
from pyccl_occupations import SAMPLE, OccupationPeer
from pyccl_peer import COSMOLOGY, TRACERS, Accuracy, Peer
from threadpoolctl import threadpool_limits

from faintline import Analysis, Uniform
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Windows
from faintline.theory import (
    Band,
    ComptonY,
    Cosmology,
    Galaxies,
    Intensity,
    Occupation,
    Pressure,
    RedshiftDistribution,
    Sky,
)

WALKERS = 128  # the sampler's batch; its differential-evolution steps take half as many at a time
FINE = Accuracy(halo_z=40, halo_k=48, halo_mass=241, table_z=120, table_k=400, limber_tolerance=1e-5)
CONTINUUM = {"log10_L0": (-9, -5, -7.2), "T_d": (10, 60, 24.4), "delta": (0, 7, 3.6)}
CASES = {
    "54 cross-powers, halo parameters fixed": (
        list(product((353, 545, 857), TRACERS)),
        np.arange(150.0, 1000, 100),
        CONTINUUM | {"b_qso": (3.2, 3.8, 3.5)},
        Accuracy(halo_z=5, halo_k=6, halo_mass=17, table_z=10, table_k=48, limber_tolerance=0.1),
    ),
    "90 CIB spectra points, halo parameters free": (
        list(combinations_with_replacement((217, 353, 545, 857), 2)),
        np.array([187.0, 320, 502, 684, 890, 1158, 1505, 1956, 2649]),
        CONTINUUM | {"alpha_T": (-0.5, 1, 0.36), "beta": (1, 3, 1.75), "log10_M_eff": (11, 14, 12.6)},
        Accuracy(halo_z=5, halo_k=8, halo_mass=21, table_z=12, table_k=48, limber_tolerance=0.1),
    ),
}
_pairs, _ell, _priors, _tuned = CASES["90 CIB spectra points, halo parameters free"]
_priors = _priors | {"sigma_M": (0.4, 1.2, 0.707)}
CASES["the same, with sigma_M free too"] = _pairs, _ell, _priors, _tuned
CASES["and log10_M_min"] = _pairs, _ell, _priors | {"log10_M_min": (10, 11.5, 10.5)}, _tuned
OCCUPATION = {
    "log10_M_cen": (11.5, 13, 12.3),
    "sigma_cen": (0.3, 1.5, 0.9),
    "log10_M_sat": (12.5, 14.5, 13.5),
    "alpha_sat": (0.6, 1.6, 1.1),
}
NUISANCES = {
    "transition": (0, 4, 1),
    "slope": (0.4, 1, 0.65),
    "z_shift": (-0.03, 0.03, 0),
    "z_width": (0.8, 1.2, 1),
    "mass_bias": (0.4, 1.2, 0.8),
    "rho_gy": (-1, 1, -0.5),
}
_pairs = list(product(("g", "y", 353, 545, 857), "g"))
_tuned = Accuracy(halo_z=5, halo_k=12, halo_mass=33, table_z=12, table_k=48, limber_tolerance=0.1)
CASES["45 points of galaxies x galaxies, y and dust, occupation free"] = (
    _pairs,
    _ell,
    CONTINUUM | OCCUPATION,
    _tuned,
)
CASES["and six nuisances"] = _pairs, _ell, CONTINUUM | OCCUPATION | NUISANCES, _tuned


def build(pairs, ell, priors, value):
    fields = {str(nu): Intensity(Band(nu)) for nu in (217, 353, 545, 857)}
    if "b_qso" in priors:
        biases = {"qso": "b_qso", "lrg": 2.1}
        fields |= {
            name: Galaxies(RedshiftDistribution.gaussian(*TRACERS[name]), biases[name]) for name in biases
        }
    sky, switches = {}, {}
    if "log10_M_cen" in priors:
        hod = Occupation("log10_M_cen", "sigma_cen", log10_M1="log10_M_sat", alpha="alpha_sat")
        sample, switches = {"hod": hod}, {"limber": True}
        if "transition" in priors:
            sample |= {"magnification_slope": "slope", "z_shift": "z_shift", "z_width": "z_width"}
            sky["pressure"], switches["transition"] = Pressure("mass_bias"), "transition"
        fields |= {"g": Galaxies(RedshiftDistribution.gaussian(*SAMPLE), **sample), "y": ComptonY()}
    first, second = np.repeat(np.array(pairs, dtype=str), ell.size, axis=0).T
    covariance = (0.7 * np.eye(value.size) + 0.3) * np.outer(value, value) / 100
    windows = Windows.at(np.tile(ell, len(pairs)))
    data = Bandpowers(
        field1=first, field2=second, windows=windows, value=value, covariance=covariance, synthetic=True
    )
    parameters = {name: Uniform(low, high) for name, (low, high, _) in priors.items()}
    return Analysis(
        Sky(fields, Cosmology(**COSMOLOGY), **sky),
        {"spectra": BandpowerLikelihood(data, **switches)},
        parameters,
    )


def seconds(*jobs):
    """CPU time of one call in each (function, arguments): the best of 20 passes, which they take in turns."""

    def one_pass(function, arguments):
        start = time.process_time()
        for argument in arguments:
            function(argument)
        return (time.process_time() - start) / len(arguments)

    return np.min([[one_pass(*job) for job in jobs] for _ in range(20)], axis=0)


def compare(pairs, ell, priors, tuned):
    low, high, centre = np.array(list(priors.values())).T
    batches = centre + 0.1 * (high - low) * np.random.default_rng(1).uniform(
        -1, 1, (25, WALKERS, len(priors))
    )
    points = [dict(zip(priors, point, strict=True)) for point in batches[0, :5]]
    make_peer = OccupationPeer if "log10_M_cen" in priors else Peer
    reference = make_peer(pairs, ell, FINE)
    exact = np.array([reference(**point) for point in points])
    analysis, peer = build(pairs, ell, priors, exact[0]), make_peer(pairs, ell, tuned)
    precision = np.linalg.inv(analysis.likelihoods["spectra"].data.covariance)

    def peer_log_likelihood(point):
        residual = peer(**point) - exact[0]
        return -residual @ precision @ residual / 2

    def error(model):
        return np.abs(np.array([model(**point) for point in points]) / exact - 1).max()

    sizes = WALKERS, WALKERS // 2
    theirs, *whole = seconds(
        (peer_log_likelihood, points), *((analysis.log_prob, batches[:, :n]) for n in sizes)
    )
    print(f"  tuned pyccl  {theirs * 1e6:9.0f} us a point, error {error(peer):.2%}")
    our_error = error(lambda **point: analysis.predict(**point)["spectra"])
    for size, ours in zip(sizes, np.divide(whole, sizes), strict=True):
        print(
            f"  faintline    {ours * 1e6:9.2f} us a point, error {our_error:.2%}, "
            f"in batches of {size}: {theirs / ours:,.0f} times"
        )


with threadpool_limits(1):
    for title, case in CASES.items():
        if not sys.argv[1:] or any(word in title for word in sys.argv[1:]):
            print(title)
            compare(*case)
