"""The Fisher engine beside a plain loop, its memory for 1000 channels, shells beside CAMB, and
forecasts with six free cosmological parameters.

OMP_NUM_THREADS=1 python benchmarks/forecast.py [all_spectra] [many_channels] [shells] [free_cosmology]
"""

import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from faintline.forecast import multitracer_fisher

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

BINS = 50
ELL = np.linspace(30, 1500, BINS)
MODES = (2 * ELL + 1) * 30 * 0.01


def timed(function, *arguments, repeats=1, **keywords):
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments, **keywords)
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def toy_survey(size, slices):
    """Galaxy slices and channels that share lines, a continuum and a foreground, with 10 parameters."""
    x, is_map = np.linspace(0.8, 1.2, size), np.arange(size) >= slices
    in_slice = np.arange(size)[:, None] % slices == np.arange(slices)
    fiducial = {"b": 2, "S_L": 1, "S_C": 3, "index": 2, "D": 1, "tilt": -1.2, "U": 30, "beta": 3.5}
    fiducial |= {"N_I": 0.5, "N_g": 0.2}

    def covariance(b, S_L, S_C, index, D, tilt, U, beta, N_I, N_g):
        seen = np.where(is_map[:, None], S_L * in_slice + S_C * x[:, None] ** index, b * in_slice)
        dust = is_map * x**beta
        parts = [seen @ seen.T, np.outer(dust, dust), np.diag(np.where(is_map, N_I, N_g))]
        shapes = [D * (ELL / 200) ** tilt, U * (ELL / 200) ** -2.4, np.ones(BINS)]
        return np.tensordot(np.transpose(shapes), parts, 1)

    return covariance, fiducial


def plain_loop(covariance, fiducial, pairs, modes):
    """Central differences, and for each bin the covariance of the spectra, built by NumPy and inverted."""
    a, b = np.transpose(pairs)
    slopes = []
    for name, value in fiducial.items():
        above, below = (covariance(**fiducial | {name: value + step})[:, a, b] for step in (1e-4, -1e-4))
        slopes.append((above - below) / 2e-4)
    matrix = 0
    for C, J, count in zip(covariance(**fiducial), np.swapaxes(slopes, 0, 1), modes, strict=True):
        spectra = (C[a][:, a] * C[b][:, b] + C[a][:, b] * C[b][:, a]) / count
        matrix += J @ np.linalg.inv(spectra) @ J.T
    return matrix


def all_spectra():
    arguments = *toy_survey(40, 4), np.transpose(np.triu_indices(40)), MODES
    ours, our_time = timed(multitracer_fisher, *arguments, repeats=5)
    theirs, their_time = timed(plain_loop, *arguments, repeats=2)
    size = np.sqrt(np.diag(theirs))
    difference = np.abs((ours.matrix - theirs) / size / size[:, None]).max()
    print(
        f"820 spectra of 40 channels, 50 bins, 10 parameters: {our_time * 1e3:.0f} ms against "
        f"{their_time:.2f} s, {their_time / our_time:.0f} times; they differ by {difference:.0e}"
    )


def many_channels():
    for slices in (1, 20):
        pairs = [(i, j) for i in range(slices) for j in range(slices, slices + 1000)]
        _, seconds = timed(multitracer_fisher, *toy_survey(slices + 1000, slices), pairs, MODES)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"1000 channels x {slices} galaxy slices, 50 bins: {seconds:.1f} s, {peak:.2f} GB at the peak")


def shells():
    from camb_shells import camb_spectra

    from faintline.forecast import shell_spectra
    from faintline.theory import Cosmology, RedshiftDistribution

    cosmology, ell = Cosmology(m_nu=0.0), np.unique(np.geomspace(2, 300, 64).astype(int))
    cosmology.hubble(0)  # its tables are cached on disk
    for count, sigma in ((5, 0.01), (20, 0.01), (40, 0.005)):
        centres = 2.05 + 2 * sigma * np.arange(count)
        windows = [RedshiftDistribution.gaussian(z, sigma) for z in centres]
        ours, our_time = timed(shell_spectra, cosmology, windows, ell, 2.0, rsd=True, repeats=3)
        theirs, their_time = timed(camb_spectra, cosmology, centres, sigma, ell, 2.0, rsd=True)
        auto = np.sqrt(np.einsum("lii->li", theirs))
        print(
            f"{count} shells of sigma_z = {sigma} at {ell.size} multipoles: {our_time * 1e3:.0f} ms against "
            f"CAMB's {their_time:.1f} s, {their_time / our_time:.0f} times; they differ by "
            f"{np.abs((ours - theirs) / auto[:, None] / auto[..., None]).max():.1%} of the auto-power"
        )


def free_cosmology():
    import faintline
    from faintline import Uniform
    from faintline.workflows.init import shipped_configs

    free = {"h": Uniform(0.4, 1), "Omega_c": Uniform(0.1, 0.5), "Omega_b": Uniform(0.02, 0.1)}
    free |= {"n_s": Uniform(0.7, 1.3), "A_s": Uniform(5e-10, 5e-9), "m_nu": Uniform(0, 1)}

    def survey(path):
        plan = faintline.load_survey(path)
        return plan.survey.fisher(plan.parameters | free)

    def fit(path):
        return faintline.analysis_fisher(faintline.load(path), cosmology=free)

    surveys = [f"forecast_{name}" for name in ("comap", "tim", "eorspec", "concerto", "planck_boss")]
    for name in (*surveys, "planck_sdss"):
        forecast, path = survey if name in surveys else fit, shipped_configs()[name]
        with warnings.catch_warnings(action="ignore"):  # that so many parameters are nearly degenerate
            if name in ("forecast_comap", "forecast_planck_boss"):
                forecast(path)  # which caches CAMB's tables, for massive and for massless neutrinos
            _, seconds = timed(forecast, path)
        print(f"{name} with six free cosmological parameters: {seconds:.1f} s, against a target of 10 s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (all_spectra, many_channels, shells, free_cosmology)}
    for name in sys.argv[1:] or parts:
        parts[name]()
