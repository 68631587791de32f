"""The dust of Maniyar et al. 2021 against its authors' code, and its star formation in line models."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import CONFIGS, edited_config, model, reference, tomography
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import faintline
from faintline import Analysis, InputError, LineModel, Sky, Uniform
from faintline.physics import haloes
from faintline.physics.accretion import DEFAULTS, Accretion
from faintline.physics.line_light import Light, satellite_moment
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import C_KM_S, JY_MPC2_GHZ_IN_L_SUN
from faintline.simulation import GalaxyDust
from faintline.theory import Band, Cosmology, Intensity
from faintline.theory.emission import Emission
from faintline.theory.observables.means import LuminosityDensity
from faintline.theory.samples import Samples
from faintline.theory.template_dust import TemplateSpectrum

AUTHORS = {"log10_M_eta": np.log10(5.34372e12), "eta_max": 0.5126, "sigma_eta": 1.2483}
AUTHORS["narrowing"] = 1.5 * 0.8255 / 1.2483
BANDS = (217, 353, 545, 857)
SKY = Sky({f"p{nu}": Intensity(Band(nu)) for nu in BANDS}, dust="maniyar21")
CARBON = LineModel("delooze14", star_formation="maniyar21", scatter=0)


def as_values(**numbers):
    return {name: np.array([value]) for name, value in (DEFAULTS | numbers).items()}


def rate_density(sky, z, **values):
    samples = Samples.of(sky, values, {})
    return 1e-10 * samples.predict(LuminosityDensity(Emission(sky, samples.varying, samples.fixed), z))


def test_rates_match_the_authors_code():
    rows = reference("maniyar_sfr")
    rows = rows[rows["sfr_central"] > 1e-3]
    cosmology, z, wanted = Cosmology(), rows["z"][:, None], 10 ** rows["log10_M200c"][:, None]
    mass = wanted
    for _ in range(6):
        mass = mass * wanted / haloes.convert_mass(cosmology, mass, z, 200 / cosmology.matter_fraction(z))
    family = Accretion().in_haloes(cosmology, mass, z)(as_values(**AUTHORS))
    # Their H(z) has no radiation, and their sigma and tau are quoted to four places.
    assert_allclose(family.central[:, 0], rows["sfr_central"], rtol=3e-3)
    satellites = satellite_moment([Light(family.central, slope=1.0, family=family)], {}, 32)
    # The cap's kink costs a single halo 0.5%, which averages out over masses.
    assert_allclose(satellites[:, 0], rows["sfr_satellites_exact"], rtol=0.01)


def test_the_spectrum_matches_the_mean_of_sides_templates():
    rows, mock = reference("maniyar_sed"), GalaxyDust()
    assert (SKY.defaults["U_0"], SKY.defaults["U_evolution"]) == (mock.U_0, mock.evolution)
    z = rows["z"][:, None]
    spectrum = TemplateSpectrum(z, np.array([mock.U_0]), np.array([mock.evolution]))
    for nu in BANDS:
        assert_allclose(spectrum(np.array(nu), 1 + z)[:, 0], rows[f"theta_{nu}"], rtol=0.01)


def test_spectra_and_star_formation_match_pyccl():
    rows = reference("maniyar_spectra")
    first, second = ([f"p{nu}" for nu in rows[name]] for name in ("nu1", "nu2"))
    data = faintline.likelihoods.Bandpowers(
        field1=first,
        field2=second,
        windows=faintline.likelihoods.Windows.at(rows["ell"]),
        value=np.ones(rows.size),
        covariance=np.ones(rows.size),
    )
    likelihoods = {"data": faintline.likelihoods.BandpowerLikelihood(data, limber=True)}
    parts = Analysis(SKY, likelihoods, AUTHORS).components()["data"]
    errors = [parts[f"dust, {n}-halo"] / rows[f"{n}_halo_converted"] - 1 for n in ("one", "two")]
    rows = reference("maniyar_sfrd_emissivity")[:-1]  # at z = 6, pyccl's spline of sigma(M) is off by 0.3%
    errors.append(rate_density(SKY, rows["z"], **AUTHORS) / rows["sfrd_converted"] - 1)
    print("one-halo, two-halo and SFRD differ by", [f"{np.abs(each).max():.2%}" for each in errors])
    assert np.abs(np.concatenate(errors)).max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(
    ("f_sub", "chi2", "expected"), [(0.3085, 45.5, (11.98, 0.32, 2.8)), (0.134, 46.3, (12.09, 0.265, 2.9))]
)
def test_a_fit_to_planck_matches_an_independent_one(f_sub, chi2, expected, public_data):
    spectra = faintline.load(CONFIGS / "planck_cib.toml").likelihoods["spectra"]
    sky = Sky({f"p{nu}": Intensity(Band.planck(nu)) for nu in BANDS}, dust="maniyar21")
    priors = {"log10_M_eta": Uniform(11, 13.5), "eta_max": Uniform(0.05, 1), "sigma_eta": Uniform(1, 4)}
    priors |= {"narrowing": Uniform(0, 0.8)} | dict.fromkeys(spectra.named_parameters(), Uniform(0, 1e4))
    analysis = Analysis(sky, {"data": spectra}, priors | {"f_sub": f_sub})
    bounds = np.array([(prior.min, prior.max) for prior in priors.values()]).T
    sigma = np.sqrt(spectra.data.covariance)

    def pulls(point):
        return (analysis.models(point[None])["data"][:, 0] - spectra.data.value) / sigma

    fit = least_squares(pulls, bounds.mean(axis=0), bounds=bounds, x_scale="jac")
    print(f"chi-squared {2 * fit.cost:.1f} at {fit.x[:4].round(3)}")
    assert 2 * fit.cost == pytest.approx(chi2, abs=0.5)
    assert (np.abs(fit.x[:4] - [*expected, 0]) < 0.3 * np.array([0.09, 0.04, 0.4, 0.1])).all()  # their errors


def test_the_defaults_give_plancks_power(public_data):
    shipped = faintline.load(CONFIGS / "planck_cib.toml")
    spectra = shipped.likelihoods["spectra"]
    values = {name: shipped.priors[name].mean for name in spectra.named_parameters()}
    found = model(replace(shipped.sky, dust="maniyar21"), spectra, cal_545=1, cal_857=1, **values)
    assert np.median(found / spectra.data.value) == pytest.approx(1, abs=0.1)  # Planck's calibration


@given(st.floats(11, 13.5), st.floats(0.5, 4), st.floats(0, 1), st.floats(0, 6), st.floats(10, 15.5))
def test_no_satellite_forms_stars_faster_for_its_mass_than_its_central(peak, width, narrowing, z, log10_M):
    values = as_values(log10_M_eta=peak, sigma_eta=width, narrowing=narrowing)
    family = Accretion().in_haloes(Cosmology(), np.array([10**log10_M]), np.array([z]))(values)
    ln_ratio = np.linspace(-12, 0, 25)
    assert np.isfinite(family.central).all()
    assert (family.dimming(ln_ratio) <= ln_ratio).all()
    assert family.dimming(0.0) == pytest.approx(0)


def test_one_star_formation_moves_the_dust_and_a_line():
    z, values = np.array([0.7, 2.6, 6]), {"eta_max": [0.2, 0.5, 0.8], "log10_M_eta": [12, 12.9, 12.4]}
    sky = replace(SKY, lines={"CII": CARBON})
    per_light = C_KM_S / (4 * np.pi * LINES_GHZ["CII"] * sky.cosmology.hubble(z) * JY_MPC2_GHZ_IN_L_SUN)
    expected = per_light * 10**7.06 * rate_density(sky, z, **values)
    assert_allclose(sky.intensity("CII", z, **values), expected, rtol=3e-3)
    assert_allclose(SKY.intensity("CII", z, r_CII=10**-2.94, **values), expected, rtol=3e-3)
    apart = Sky(lines={"CII": replace(CARBON, constants={"eta_max": 0.5, "log10_M_eta": 12.9})})
    assert_allclose(apart.intensity("CII", z, eta_max=0.1), expected[1], rtol=3e-3)


def test_counts_and_3d_spectra_hold_the_same_satellites_as_the_moments():
    sky = Sky(lines={"CII": LineModel("lagache18", star_formation="maniyar21", widths=False)})
    edges = np.arange(3, 13.01, 0.05)
    per_light = C_KM_S / (4 * np.pi * LINES_GHZ["CII"] * sky.cosmology.hubble(2) * JY_MPC2_GHZ_IN_L_SUN)
    number, light = 0.05 * sky.luminosity_function("CII", edges, 2), per_light * 10 ** (edges[1:] - 0.025)
    mean, shot = sky.intensity("CII", 2), sky.shot_power("CII", 2)
    assert [number @ light, number @ light**2] == pytest.approx([mean, shot], rel=0.01)  # bins add 0.2%
    large, small = sky.power("CII", [0.003, 100], 2, rsd=False)
    clustering = (mean * sky.line_bias("CII", 2)) ** 2 * sky.cosmology.linear_power(0.003, 2)
    assert small == pytest.approx(shot, rel=0.02)  # a little of the one-halo term is left
    assert clustering + shot < large < 1.05 * (clustering + shot)


def test_tomography_is_the_same_at_a_few_redshifts_as_at_all():
    """Many bins are interpolated from a few redshifts, and one bin is not."""
    edges = np.linspace(0, 4, 41)
    together = SKY.tomography("p545", edges)
    alone = [SKY.tomography("p545", edges[n : n + 2])[0] for n in (0, 14, 15, 39)]
    assert_allclose(together[[0, 14, 15, 39]], alone, rtol=3e-3)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"narrowing": Uniform(0, 1.01)}, "narrowing must stay between -inf and 1"),
        ({"narrowing": 1.2}, "it has a meaning from -inf to 1"),
        ({"tau": 0.8}, "takes narrowing = z_c tau / sigma_eta"),
        ({"log10_M_eff": 12.5}, 'it belongs to dust = "shang12"'),
        ({"sigma_L": 0.2}, "needs a field with a flux_cut_mJy"),
    ],
)
def test_parameters_that_mean_nothing_are_refused(parameters, message):
    with pytest.raises(InputError, match=message):
        Analysis(SKY, {"data": tomography(["p545"], [1, 2])}, parameters)


def test_unknown_models_are_named(tmp_path):
    with pytest.raises(InputError, match="unknown dust 'maniyar'; did you mean"):
        Sky(dust="maniyar")
    with pytest.raises(InputError, match=r"model\.dust: should be 'shang12' or 'maniyar21'"):
        faintline.load(
            edited_config("planck_sdss", tmp_path, ("[cosmology]", '[model]\ndust = "m"\n[cosmology]'))
        )
    with pytest.raises(InputError, match="unknown key 'eta_max'"):
        LineModel("delooze14", eta_max=0.3)
