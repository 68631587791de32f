"""Refit the defaults of the dust "maniyar21", and print them.

As in Maniyar et al. 2021, the data are Planck's spectra, mean levels and star-formation densities. The last
are Table 1 of Madau & Dickinson 2014. The one argument is a file of z, log10 SFRD and its two errors.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import faintline
from faintline import Analysis, Uniform
from faintline.inference.optimise import best_fit
from faintline.inference.target import Target
from faintline.likelihoods import StarFormationLikelihood
from faintline.records.measurements import StarFormation
from faintline.theory import Sky

SCATTER = 0.1  # dex between surveys, beyond their stated errors

shipped = faintline.load(Path(__file__).parents[1] / "configs" / "planck_cib.toml")
fields = {name: replace(field, calibration=1.0) for name, field in shipped.sky.fields.items()}
z, level, up, down = np.loadtxt(sys.argv[1], delimiter=",", skiprows=1, usecols=range(4), unpack=True)
history = StarFormation(z=z, value=level, covariance=((up + down) / 2) ** 2 + SCATTER**2)
priors = {
    "log10_M_eta": Uniform(11, 13.5),
    "eta_max": Uniform(0.05, 1),
    "sigma_eta": Uniform(1, 4),
    "narrowing": Uniform(0, 0.9),  # nearer to 1, a step in mass at z = 0 would need very fine grids
}
shot_noise = {name: prior for name, prior in shipped.priors.items() if name.startswith("sn_")}
likelihoods = shipped.likelihoods | {"sfrd": StarFormationLikelihood(history)}
analysis = Analysis(Sky(fields, dust="maniyar21"), likelihoods, priors | shot_noise)
start = np.array([analysis.prior.start_values[name] for name in analysis.names])
best = best_fit(Target(analysis.prior, analysis.log_likelihood), start, 0.05 * start)
values = dict(zip(priors, best.round(2).tolist(), strict=False))
print(values, "with chi-squared", {name: round(float(chi2), 1) for name, chi2 in analysis.chi2(best).items()})
print("mean levels over the data:", analysis.predict(**values)["mean"] / likelihoods["mean"].data.value)
