"""What a transition term and magnification could do to [CII] in the real Planck x SDSS data.

Those data are amplitudes with no multipoles, so the script must assume the scale at which they were measured.
It adds to the runs of `faintline compare configs/planck_sdss_variants.toml`, so run that first.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import least_squares

import faintline
from faintline import Uniform
from faintline.theory import Galaxies, RedshiftDistribution, greybody
from faintline.theory.transition import halofit_ratio

RUNS = Path("chains/planck_sdss_variants")
K = 0.5  # 1/Mpc
Z = np.linspace(0, 6, 13)

results = {base: faintline.load_run(RUNS / base) for base in ("baseline", "143 GHz")}
sky = results["143 GHz"].analysis.sky
excess = CubicSpline(Z, halofit_ratio(sky.cosmology, K, Z) - 1)


def with_transition(nu, z, T_d, alpha_T, beta, transition):
    """The lines are ratios to the dust, so this factor is in them too."""
    return greybody(nu, T_d * (1 + z) ** alpha_T, beta) * (1 + transition * excess(np.minimum(z, Z[-1])))


for base in list(results):
    priors = {"transition": Uniform(0, 4)}
    result = faintline.load(RUNS / base / "resolved.toml", sed=with_transition, parameters=priors).sample()
    results[f"{base} + transition"] = result
    samples = result.samples
    line = samples["I_CII"] / (1 + samples["transition"] * excess(sky.z_pivot))
    print(f"{base}: transition = {samples.mean('transition'):.1f} +- {samples.std('transition'):.1f}")
    print(f"  without its factor, I_CII = {samples.mean(line):.0f} +- {samples.std(line):.0f} Jy/sr")
comparison = faintline.compare(results)
print(comparison)

# What magnification of quasars with 5 s - 2 = 1 adds to the bins beyond z = 2, from dust and gas in front.
run = results["143 GHz"]
analysis, best = run.analysis, run.best | {"A_tSZ": 1.0}
data = analysis.likelihoods["sdss"].data
template = np.zeros(data.value.size)
for z_min in np.unique(data.z_min[data.z_min > 2]):
    rows = np.flatnonzero(data.z_min == z_min)
    bands, edges = data.field[rows].tolist(), [z_min, data.z_max[rows[0]]]
    nz = RedshiftDistribution.tophat(*edges)
    tracers = {
        name: Galaxies(nz, 3.5, magnification_slope=s) for name, s in (("lensed", 0.6), ("plain", 0.4))
    }
    both = replace(sky, fields={**sky.fields, **tracers})
    ell = K * sky.cosmology.comoving_distance(np.mean(edges))
    lensed, plain = (
        both.spectra([(band, name) for band in bands], ell, limber=True, **best) for name in tracers
    )
    template[rows] = sky.tomography(bands, edges, **best)[:, 0] * (lensed / plain - 1) / 1e6  # MJy/sr

start = np.array([run.best[name] for name in analysis.names])
whitening = np.linalg.inv(np.linalg.cholesky(data.covariance))


def pulls(x):
    return whitening @ (analysis.models(x[None, :-1] * start)["sdss"][:, 0] + x[-1] * template - data.value)


fit = least_squares(pulls, np.ones(start.size + 1))
slope, error = fit.x[-1], np.sqrt(np.linalg.inv(fit.jac.T @ fit.jac)[-1, -1])
line = analysis.derived(fit.x[:-1] * start)["I_CII"]
print(
    f"5 s - 2 = {slope:.2f} +- {error:.2f}, with chi-squared {2 * fit.cost:.1f} and I_CII = {line:.0f} Jy/sr"
)
