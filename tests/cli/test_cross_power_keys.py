"""Cuts for each pair, beams, log-uniform priors and sigma_8, in a config. The data are synthetic."""

import math
from pathlib import Path

import numpy as np
import pytest
from scipy import integrate, stats

import faintline
from faintline import InputError

ELL = (200, 400, 800, 1600)
CONFIG = """
[cosmology]
m_nu = 0.0
{cosmology}

[fields.a]
kind = "galaxies"
nz = {{ form = "gaussian", z_mean = 1.0, z_sigma = 0.2 }}
bias = 2.0

[fields.k]
kind = "cmb_lensing"

[likelihoods.own]
kind = "bandpowers"
data = "spectra.csv"
synthetic = true
shot_noise = {{ "a x a" = "N" }}
{keys}

[parameters]
N = {prior}

[sampler]
ess = 4000
"""


def config(folder, keys="", prior="{ min = 1e-10, max = 1e-5, log = true }", cosmology=""):
    rows = [f"a,{other},{ell},3e-7,3e-7" for other in "ak" for ell in ELL]
    (folder / "spectra.csv").write_text("\n".join(["field1,field2,ell,value,sigma", *rows]))
    (folder / "fit.toml").write_text(CONFIG.format(keys=keys, prior=prior, cosmology=cosmology))
    return folder / "fit.toml"


def test_a_pair_s_own_range_takes_the_place_of_the_likelihood_s(tmp_path):
    keys = 'ell_range = [300, 900]\nell_ranges = { "k x a" = [100, 400] }'
    data = faintline.load(config(tmp_path, keys)).likelihoods["own"].data
    assert list(zip(data.field2, data.ell, strict=True)) == [("a", 400), ("a", 800), ("k", 200), ("k", 400)]


def test_beams_damp_the_model_and_its_shot_noise(tmp_path):
    plain, damped = (
        faintline.load(config(tmp_path, keys)).predict(N=1e-7)["own"]
        for keys in ("", "beam_arcmin = { a = 5, k = 10 }")
    )
    ell = np.array(ELL)
    a, k = (np.exp(-ell * (ell + 1) * np.radians(fwhm / 60) ** 2 / (16 * np.log(2))) for fwhm in (5, 10))
    np.testing.assert_allclose(damped / plain, np.r_[a * a, a * k], rtol=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"keys": 'ell_ranges = { "a x kk" = [100, 400] }'}, "ell_ranges: the data have no spectrum a x kk"),
        ({"keys": 'ell_ranges = { "a, k" = [100, 400] }'}, "ell_ranges: write a pair"),
        ({"keys": 'ell_ranges = { "a x k" = [400, 100] }'}, "has no band from 400 to 100"),
        ({"keys": 'ell_ranges = { "a x k" = [1, 400], "k x a" = [1, 800] }'}, "given twice"),
        ({"keys": "beam_arcmin = { b = 5 }"}, "beam_arcmin: the data have no field 'b'"),
        ({"keys": "beam_arcmin = { a = 300 }"}, "are they in arcmin"),
        ({"prior": "{ min = 0, max = 1, log = true }"}, "needs a min above 0"),
        ({"prior": "{ mean = 1, sigma = 1, log = true }"}, "log is for a uniform prior"),
        ({"cosmology": "sigma_8 = 0.8\nA_s = 2.105e-9"}, "give one"),
        ({"cosmology": "Omega_m = 0.31"}, "the part of Omega_m that is cold and dark"),
        ({"cosmology": "H0 = 67"}, "give h,"),
        ({"keys": "transition = -5"}, "transition = -5 is outside"),
        ({"keys": "transition = 1"}, "only on spectra with a one-halo term"),
    ],
)
def test_mistakes_are_named(tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        faintline.load(config(tmp_path, **change))


@pytest.mark.slow
def test_a_run_with_a_log_uniform_prior_has_the_right_posterior_and_opens_again(command, tmp_path):
    keys = 'beam_arcmin = { a = 2 }\nell_ranges = { "a x k" = [100, 900] }'
    path = config(tmp_path, keys, cosmology="sigma_8 = 0.75")
    assert command("run", path, "--output", "out")[0] == 0
    assert "A_s" not in Path("out/resolved.toml").read_text()
    result = faintline.load_run("out")
    analysis = result.analysis
    assert analysis.sky.cosmology.rms_8 == pytest.approx(0.75)
    ln_n = np.linspace(math.log(1e-10), math.log(1e-5), 2001)
    likelihood = np.exp(analysis.log_likelihood(np.exp(ln_n)[:, None]))
    evidence = integrate.trapezoid(likelihood, ln_n) / np.ptp(ln_n)
    mean, sd = np.average(ln_n, weights=likelihood), math.sqrt(np.cov(ln_n, aweights=likelihood))
    drawn = np.log(result.draws(4000)["N"])
    assert drawn.mean() == pytest.approx(mean, abs=stats.norm.isf(1e-5) * sd / math.sqrt(2000))
    found = faintline.compare({"log": result})
    assert found.runs["log"]["ln_z"]["value"] == pytest.approx(math.log(evidence), abs=0.05)
    # A mock's windows hold the beams and the cuts, which must not be applied again.
    assert command("mock", path, "--no-noise")[0] == 0
    mock = faintline.load("chains/fit/fit_mock.toml")
    np.testing.assert_allclose(mock.predict()["own"], analysis.predict()["own"], rtol=1e-6)
