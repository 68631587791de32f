"""Users' own functions. Two analyses each hold 0.3%, so where their grids can differ they agree to 0.5%."""

import math
from dataclasses import replace

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY, model, sky_of, spectra, tomography
from numpy.testing import assert_allclose
from scipy.integrate import quad

import faintline
from faintline import Analysis, InputError, Uniform
from faintline.likelihoods import StarFormation, StarFormationLikelihood
from faintline.physics import haloes
from faintline.physics.units import C_KM_S
from faintline.theory import Band, EmissionLine, Intensity, Sky, greybody

SKY = sky_of()
DATA = {
    "spectra": spectra([("p353", "p545"), ("p545", "qso"), ("p857", "lrg")], [200.0, 1500]),
    "slices": tomography(["p353", "p857"], [0.5, 1, 2.5, 4]),
}
L_SUN_IN_JY_MPC2_GHZ = 3.828e26 / (1e-26 * 3.0856776e22**2 * 1e9)


def predictions(sky, **parameters):
    return np.concatenate(list(Analysis(sky, DATA, parameters).predict().values()))


def planck_law(nu, z, T_d, alpha_T, beta, gamma):
    return greybody(nu, T_d * (1 + z) ** alpha_T, beta, gamma)


@pytest.mark.parametrize("line", [{"r_CII": 0.01}, {"A_CII": 2.0}])
def test_the_built_in_sed_as_a_function_gives_the_built_in_model(line):
    parameters = line | {"T_d": Uniform(20, 40)}
    assert_allclose(
        predictions(replace(SKY, sed=planck_law), **parameters), predictions(SKY, **parameters), rtol=5e-3
    )


def test_the_built_in_luminosity_as_a_function_gives_the_built_in_model():
    infrared = quad(lambda nu: greybody(nu, 24.4, 1.75)[0], 299.79, 37474, points=[3000])[0]

    def lognormal(M, z, log10_L0, delta, width=0.707):
        share = np.exp(-((np.log10(M) - 12.6) ** 2) / (2 * width**2)) / (np.sqrt(2 * np.pi) * width)
        return 10**log10_L0 * (1 + z) ** delta * M * share * infrared / L_SUN_IN_JY_MPC2_GHZ

    parameters = {"alpha_T": 0, "r_CII": 0.01, "delta": Uniform(2, 4)}
    own = predictions(replace(SKY, luminosity=lognormal), **parameters, width=Uniform(0.4, 0.6))
    assert_allclose(own, predictions(SKY, **parameters, sigma_M=0.5), rtol=5e-3)


def test_a_luminosity_is_infrared_whatever_the_sed_s_normalisation():
    sky = Sky({}, COSMOLOGY, sed=lambda nu, z: 7 / nu, luminosity=lambda M, z: 0.01 * M * (M > 0))
    data = StarFormation(z=np.array([1.0]), value=np.zeros(1), covariance=np.ones(1))
    other = replace(sky, sed=None)
    assert_allclose(*(model(s, StarFormationLikelihood(data)) for s in (sky, other)), atol=1e-9)


class PowerLaw:
    """A class with state, as users write one."""

    def __init__(self, pivot):
        self.pivot = pivot

    def __call__(self, M, z, L_line, slope=0.5):
        return L_line * (M / self.pivot) ** (slope + 0.1 * z)


def test_a_line_s_intensity_is_the_integral_of_its_luminosity_function():
    line = EmissionLine(3393.0, PowerLaw(1e12), subhaloes=False)
    analysis = Analysis(
        replace(SKY, lines={"O3": line}), DATA, {"L_line": Uniform(-1e9, 1e9), "log10_M_min_O3": 11}
    )

    def emitted(ln_mass):
        return (
            haloes.mass_function(COSMOLOGY, math.exp(ln_mass), 2.6) * 3e8 * (math.exp(ln_mass) / 1e12) ** 0.76
        )

    density = quad(emitted, math.log(1e11), math.log(1e16))[0] * L_SUN_IN_JY_MPC2_GHZ
    expected = C_KM_S / COSMOLOGY.hubble(2.6) * density / (4 * np.pi * 3393.0)
    assert_allclose(analysis.derived([[3e8], [-3e8]])["I_O3"], [expected, -expected], rtol=3e-3)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_a_negative_line_stays_negative_across_many_channels():
    channels = {f"c{nu}": Intensity(Band.top_hat(nu, 2.0)) for nu in range(460, 620, 4)}
    sky = replace(sky_of(**channels), lines={"CII": EmissionLine(1900.54, PowerLaw(1e12))})
    analysis = Analysis(
        sky, {"data": spectra([(name, "qso") for name in channels], [500.0])}, {"L_line": Uniform(-1e9, 1e9)}
    )
    up, down = (analysis.components(L_line=value)["data"]["CII"] for value in (1e8, -1e8))
    assert up.max() > 0
    assert_allclose(down, -up)


def test_a_function_as_the_only_likelihood_is_sampled():
    def measured(I_CII, level=4e3):
        return -0.5 * ((I_CII - level) / 500) ** 2

    result = Analysis(SKY, {"level": measured}, {"r_CII": Uniform(-0.03, 0.03)}).sample(ess=4000)
    summary = result.summary["parameters"]["I_CII"]
    # Four Monte Carlo errors, for 4000 effective samples.
    assert summary["mean"] == pytest.approx(4e3, abs=32)
    assert summary["sd"] == pytest.approx(500, abs=23)


def test_load_adds_to_a_config_and_a_rebuilt_analysis_keeps_the_additions():
    plain = faintline.load(CONFIGS / "planck_sdss.toml", parameters={"r_CO": None})
    own = faintline.load(
        CONFIGS / "planck_sdss.toml",
        likelihoods={"warm": lambda T_d, pull: -pull * T_d},
        parameters={"r_CO": None, "pull": 0.5},
    )
    assert "r_CO" not in own.names
    point = own.prior.start
    T_d = point[own.names.index("T_d")]
    assert own.log_prob(point) - plain.log_prob(point) == pytest.approx(-0.5 * T_d, abs=1e-4)
    assert own.with_parameters(pull=2).log_prob(point) - plain.log_prob(point) == pytest.approx(
        -2 * T_d, abs=1e-4
    )


def rescales_its_argument(nu, z):
    nu /= 1000
    return nu


@pytest.mark.parametrize(
    ("sed", "message"),
    [
        (lambda nu, z, T_d: nu * math.exp(T_d), "element by element"),
        (lambda nu, z, T_d: nu if T_d > 30 else 2 * nu, "element by element"),
        (lambda nu, z, T_d: greybody(nu, T_d, 2) / greybody(nu, T_d, 2).max(), "depends on the others"),
        (rescales_its_argument, "read-only"),
        (lambda nu, z, T_d, hot: nu, "sed: the parameter 'hot' is not defined"),
        (lambda nu, z, **parameters: nu, "must be nu, z, each parameter by name"),
        (PowerLaw, "an object that can be called"),
        (lambda nu, z, T_d: np.sqrt(nu * (30 - T_d)), "dust.* is NaN or infinite at T_d = 3"),
        (lambda nu, z: nu, "T_d: it is free, but nothing"),
    ],
)
def test_a_faulty_function_is_named(sed, message):
    with pytest.raises(InputError, match=message):
        Analysis(replace(SKY, sed=sed), DATA, {"T_d": Uniform(20, 40)})


def test_a_likelihood_cannot_read_a_line_that_is_off():
    with pytest.raises(InputError, match=r"likelihoods\.level: it reads I_CO"):
        Analysis(SKY, {"level": lambda I_CO: -I_CO}, {"r_CII": Uniform(0, 1)})


def test_a_tabulated_sed_is_taken_and_a_jump_in_it_is_named():
    table = np.geomspace(30, 1e5, 30)
    sed, likelihoods = (
        greybody(table, 30, 1.8),
        {"data": tomography(["p217", "p545"], np.linspace(0.1, 3, 8))},
    )

    def predict(function):
        return Analysis(replace(sky_of(), sed=function), likelihoods, {"r_CII": 0.01}).predict()["data"]

    smooth = predict(lambda nu, z: greybody(nu, 30, 1.8))
    # Chords between points 32% apart in frequency lie above a steep curve.
    assert_allclose(predict(lambda nu, z: np.interp(nu, table, sed)), smooth, rtol=0.12)
    with pytest.raises(InputError, match="sed has a jump"):
        predict(lambda nu, z: np.interp(nu, table[10:], sed[10:], left=0))
