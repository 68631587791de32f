"""Planck y x WISE x SuperCOSMOS (Koukoufilippas et al. 2020), against a separate calculation with pyccl."""

import numpy as np
import pytest

import faintline

CONFIG = """
[model]
pressure = {{ mass_bias = "B" }}

[fields.y]
kind = "compton_y"

[fields.wisc3]
kind = "galaxies"
hod = {{ log10_M_min = "log10_M_cen", log10_M0 = "log10_M_cen", log10_M1 = "log10_M_sat", sigma_lnM = 0.345 }}
z_shift = "dz"
z_width = "w"

[likelihoods.yg]
kind = "bandpowers"
data = "{data}"
transition = "A"
{limber}

[parameters]
log10_M_cen = {{ min = 10.5, max = 13.5 }}
log10_M_sat = {{ min = 11.5, max = 15 }}
B = {{ min = 0.5, max = 1.2 }}
rho_gy = {{ min = -1, max = 1 }}
A = {{ min = 0, max = 4 }}
w = {{ min = 0.8, max = 1.2 }}
dz = {{ min = -0.03, max = 0.03 }}
"""
BASE = {"log10_M_cen": 11.3, "log10_M_sat": 12.4, "B": 0.8, "rho_gy": 0, "A": 0, "w": 1, "dz": 0}
CHANGES = {
    "base": {},
    "transition": {"A": 1},
    "mass_bias": {"B": 0.6},
    "rho": {"rho_gy": -0.5},
    "width": {"w": 1.2},
    "shift": {"dz": 0.02},
    "all": {"A": 1, "B": 0.6, "rho_gy": -0.5, "w": 1.2, "dz": 0.02},
}
FIRST_Y_BAND = 20

pytestmark = pytest.mark.filterwarnings("ignore::faintline.ModelWarning")  # the reference is Limber's


@pytest.fixture
def folder(public_data):
    return public_data / "koukoufilippas2020_y_x_galaxies"


def load(folder, tmp_path, limber="limber = true", **parameters):
    path = tmp_path / "fit.toml"
    path.write_text(CONFIG.format(data=(folder / "wisc3.fits").as_posix(), limber=limber))
    return faintline.load(path, parameters=parameters)


def test_each_nuisance_moves_the_model_as_in_pyccl(folder, tmp_path):
    expected = np.genfromtxt(folder / "model_bandpowers.csv", delimiter=",", names=True)
    analysis = load(folder, tmp_path)
    for column, change in CHANGES.items():
        error = abs(analysis.predict(**BASE | change)["yg"] / expected[column] - 1)
        assert np.delete(error, FIRST_Y_BAND).max() < 0.005
        # The reference also counts haloes within z = 0.001, which is 4 Mpc, and only this band feels them.
        assert error[FIRST_Y_BAND] < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("limber", ["limber = true", ""])
def test_the_mass_bias_is_that_of_the_separate_fit(folder, tmp_path, limber):
    result = load(folder, tmp_path, limber, w=1.0, dz=0.0).sample(ess=4000)
    found = result.summary["parameters"]
    print(result.summary["chi2"], result.best, {k: (v["mean"], v["sd"]) for k, v in found.items()})
    # The reference's own tolerances: 1 in chi-squared, and 0.01 in the bias.
    assert result.summary["chi2"] == pytest.approx(32.4, abs=1)
    assert (found["B"]["mean"], found["B"]["sd"]) == (
        pytest.approx(0.803, abs=0.01),
        pytest.approx(0.031, rel=0.15),
    )
    assert found["rho_gy"]["mean"] == pytest.approx(-0.534, abs=0.015)
    assert found["A"]["mean"] == pytest.approx(0.85, abs=0.05)
