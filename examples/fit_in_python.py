"""A fit built from its parts, with no config: [CII] in SYNTHETIC Planck x quasar cross-powers."""

import numpy as np

from faintline import Analysis, Gaussian, Uniform
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Windows
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

fields = {f"p{nu}": Intensity(Band.planck(nu)) for nu in (353, 545, 857)}
quasars = RedshiftDistribution.gaussian(z_mean=2.4, z_sigma=0.35, z_min=2.0, z_max=3.2)
sky = Sky(fields | {"qso": Galaxies(quasars, bias="b_qso")})

parameters = {
    "alpha_T": 0.0,
    "beta": 1.5,
    "delta": 2.3,
    "log10_L0": Uniform(-9, -5),
    "T_d": Uniform(10, 60),
    "r_CII": Uniform(-0.03, 0.03),
    "b_qso": Gaussian(3.5, 0.15),
    "share_CII_qso": 0,  # none of the line's light is the quasars' own
}

# Nine bins for each band, with errors in Jy/sr. Measured bandpowers would go in `value`.
ell_min = np.tile(np.arange(100, 1000, 100), 3)
errors = np.repeat([0.5, 1.0, 2.0], 9) / (ell_min + 50)
blank = Bandpowers(
    field1=np.repeat(list(fields), 9),
    field2=["qso"] * 27,
    windows=Windows.top_hats(ell_min, ell_min + 99),
    value=np.zeros(27),
    covariance=errors**2,
)
survey = Analysis(sky, {"cross": BandpowerLikelihood(blank)}, parameters)
truth = {"log10_L0": -6.9, "T_d": 27.2, "r_CII": 0.01, "b_qso": 3.5}
likelihoods = survey.mock(np.random.default_rng(1), **truth)

result = Analysis(sky, likelihoods, parameters).sample(seed=1)
print("SYNTHETIC DATA")
for name, value in truth.items():
    print(f"{name} = {result.samples.mean(name):.4g} +- {result.samples.std(name):.2g} (truth {value})")
print(f"I_CII = {result.samples.mean('I_CII'):.0f} +- {result.samples.std('I_CII'):.0f} Jy/sr")
