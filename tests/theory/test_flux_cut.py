"""What a flux cut leaves of the dust and the lines, against galaxies that are drawn and masked one by one."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import TRACERS, spectra
from numpy.testing import assert_allclose
from scipy.special import ndtri
from scipy.stats import qmc

from faintline import Analysis, InputError, LineModel, Sky, Uniform
from faintline.physics import haloes
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import C_KM_S, JY_MPC2_GHZ_IN_L_SUN
from faintline.theory import Band, Cosmology, Intensity, greybody
from faintline.theory.template_dust import TemplateSpectrum

COSMOLOGY = Cosmology()
BANDS = (217, 353, 545, 857)
WIDTH = 0.3 * np.log(10)


def cut_sky(cuts, **settings):
    fields = {f"p{nu}": Intensity(Band(nu), flux_cut_mJy=cut) for nu, cut in cuts.items()}
    return Sky(fields, **settings)


def components(sky, pairs, options=None, **values):
    found = Analysis(sky, {"data": spectra(pairs, [3000], limber=True, **(options or {}))}, values)
    return found.components()["data"]


class Galaxies:
    """Haloes from a Sobol sequence, and one subhalo in each. `number` is how many each stands for."""

    def __init__(self, z_min, z_max, power):
        u = qmc.Sobol(5, seed=1).random_base2(power).T
        span = np.log(z_max / z_min)
        z, host, ratio = z_min * np.exp(span * u[0]), 10 ** (10 + 5.5 * u[1]), np.exp(-12 * u[2] ** 2)
        distance = COSMOLOGY.comoving_distance(z)
        volume = distance**2 * C_KM_S / COSMOLOGY.hubble(z) * z * span
        hosts = volume * haloes.mass_function(COSMOLOGY, host, z) * 5.5 * np.log(10) / z.size
        self.number = np.array([hosts, hosts * 0.3 * ratio**-0.7 * np.exp(-9.9 * ratio**2.5) * 24 * u[2]])
        self.z, self.host, self.ratio, self.dilution = z, host, ratio, 4 * np.pi * distance**2 * (1 + z)
        self.scatter, self.other_scatter = np.exp(WIDTH * ndtri(u[3:]) - WIDTH**2 / 2)

    def shang(self, nu):
        mass = np.array([self.host, self.host * self.ratio])
        light = mass / np.sqrt(2 * np.pi) / 0.707 * np.exp(-((np.log10(mass) - 12.6) ** 2) / (2 * 0.707**2))
        sed = greybody(nu * (1 + self.z), 24.4 * (1 + self.z) ** 0.36, 1.75)
        return 6.4e-8 * (1 + self.z) ** 3.6 * sed * light * (mass > 1e10) * self.scatter / self.dilution

    def rates(self, log10_M_eta, eta_max, sigma_eta, narrowing, f_sub):
        z, tau = self.z, narrowing * sigma_eta / 1.5

        def rate(m):
            width = np.where(m < 10**log10_M_eta, sigma_eta, sigma_eta - tau * np.maximum(0, 1.5 - z))
            eta = eta_max * np.exp(-(np.log(m / 10**log10_M_eta) ** 2) / (2 * width**2))
            inflow = 46.1 * (m / 1e12) ** 1.1 * (1 + 1.11 * z) * COSMOLOGY.hubble(z) / 67.66
            return eta * COSMOLOGY.Omega_b / COSMOLOGY.Omega_m * inflow

        whole = haloes.convert_mass(COSMOLOGY, self.host, z, 200 / COSMOLOGY.matter_fraction(z))
        inner, sub = (1 - f_sub) * whole, self.ratio * whole
        satellite = np.minimum(rate(sub), rate(inner) * sub / inner) * (sub < inner)
        return np.array([rate(inner), satellite]) * self.scatter

    def maniyar(self, nu, rates):
        theta = TemplateSpectrum(self.z, np.array([5.0]), np.array([0.25]))(nu * (1 + self.z))
        return 0.04020 * 1e10 * rates * theta / self.dilution

    def total(self, values):
        return (self.number * values).sum()


RATES = {"log10_M_eta": 12.6, "eta_max": 0.5, "sigma_eta": 1.6, "narrowing": 0.5, "f_sub": 0.2}


@pytest.mark.parametrize(
    ("cuts", "expected"),
    [((225, 315, 350, 710), (9.80, 170.5, 1398, 6568)), ((10,) * 4, (9.57, 133.6, 671, 1600))],
)
def test_shot_noise_matches_a_separate_integration(cuts, expected):
    sky = cut_sky(dict(zip(BANDS, cuts, strict=True)))
    found = components(sky, [(name, name) for name in sky.fields])["dust shot noise"]
    print("shot noise", found.round(2), "against", expected)
    assert_allclose(found, expected, rtol=4e-3)  # our 0.3%, and the figures' last digit


@pytest.mark.parametrize(
    ("power", "tolerance"), [(16, 0.03), pytest.param(21, 0.004, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("dust", ["shang12", "maniyar21"])
def test_shot_noise_and_mean_levels_match_masked_draws(dust, power, tolerance):
    """The tolerances are the draws' own errors, and our 0.3%. The cuts take over half of the shot noise."""
    cuts, values = {353: 5.0, 857: 15.0, 217: None}, RATES if dust == "maniyar21" else {}
    sky, drawn = cut_sky(cuts, dust=dust), Galaxies(0.05, 6, power)
    rates = drawn.rates(**RATES)
    fluxes = {nu: drawn.maniyar(nu, rates) if values else drawn.shang(nu) for nu in cuts}
    left = {f"p{nu}": flux * (flux < 1e-3 * (cuts[nu] or np.inf)) for nu, flux in fluxes.items()}
    pairs = [("p353", "p353"), ("p857", "p857"), ("p353", "p857"), ("p217", "p857")]
    found = [*components(sky, pairs, **values)["dust shot noise"], *sky.mean_level(list(left), **values)]
    expected = [*(drawn.total(left[a] * left[b]) for a, b in pairs), *map(drawn.total, left.values())]
    print(dust, "model over draws:", np.divide(found, expected).round(4))
    assert_allclose(found, expected, rtol=tolerance)
    assert expected[1] < drawn.total(fluxes[857] ** 2) / 2


@pytest.mark.parametrize(
    ("power", "tolerance"), [(16, 0.04), pytest.param(21, 0.005, marks=pytest.mark.slow)]
)
def test_a_masked_galaxy_takes_its_line_with_it(power, tolerance):
    """The line shares the dust's rate and its scatter, and has one of its own."""
    line = LineModel(
        "schaerer20", star_formation="maniyar21", sfr_scatter=0.3, scatter=0.3, scatter_keeps="mean"
    )
    band = Band.top_hat(545, 20)
    fields = {
        "a": Intensity(band, flux_cut_mJy=8),
        "b": Intensity(Band.top_hat(250, 1)),
    }  # whose [CII] is beyond the dust
    sky = Sky(fields, lines={"CII": replace(line, widths=False)})
    sky = replace(sky, dust="maniyar21")
    drawn = Galaxies(*(LINES_GHZ["CII"] / band.frequencies[::-1] - 1), power)
    rates = drawn.rates(**RATES)
    light = 10**6.61 * rates**1.17 * drawn.other_scatter / JY_MPC2_GHZ_IN_L_SUN
    dust = drawn.maniyar(545, rates)
    carbon = light / (drawn.dilution * (1 + drawn.z) * 20) * (dust < 8e-3)
    found = components(sky, [("a", "a"), ("a", "b")], **RATES)
    ours = [found["CII shot noise"][0], *found["CII x dust shot noise"]]
    expected = [drawn.total(carbon * other) for other in (carbon, 2 * dust, drawn.maniyar(250, rates))]
    print("model over draws:", np.divide(ours, expected).round(4))
    assert_allclose(ours, expected, rtol=tolerance)


def test_clustering_loses_the_light_that_is_masked():
    """With a thin slice of linear tracers, a spectrum goes as the biased light at that redshift."""
    whole, cut = (cut_sky({857: mJy}) for mJy in (None, 10))
    thin = replace(TRACERS["qso"], nz=type(TRACERS["qso"].nz).tophat(2, 2.01))
    skies = [replace(sky, fields={**sky.fields, "g": thin}) for sky in (cut, whole)]
    found = np.divide(*(sky.spectra([("p857", "g")], 100, limber=True) for sky in skies))
    drawn = Galaxies(2, 2.01, 15)
    flux = drawn.shang(857)
    biased = flux * haloes.halo_bias(COSMOLOGY, drawn.host, drawn.z)
    assert found < 0.8
    assert found == pytest.approx(drawn.total(biased * (flux < 0.01)) / drawn.total(biased), rel=0.01)


def test_a_constant_and_a_cut_cannot_both_hold_the_shot_noise_unasked():
    sky, pair = cut_sky({545: 350, 857: None}), [("p545", "p545")]
    constant = {"shot_noise": {pair[0]: "level"}}
    with pytest.raises(InputError, match="p545 x p545: a flux cut predicts its dust's shot noise"):
        components(sky, pair, constant, level=Uniform(0, 3000))
    added, alone = (
        components(sky, pair, constant | {"dust_shot_noise": each}, level=7) for each in (True, False)
    )
    assert (added["shot noise"], added["dust shot noise"]) == (7, pytest.approx(1398, rel=4e-3))
    assert "dust shot noise" not in alone
    assert "dust shot noise" not in components(sky, [("p857", "p857")])
    with pytest.raises(InputError, match="dust_shot_noise needs a spectrum"):
        components(sky, [("p857", "p857")], {"dust_shot_noise": True})


def test_samples_of_the_cuts_parameters_are_each_their_own_point():
    sky, values = cut_sky({857: 20}), {"sigma_L": [0.2, 0.4], "T_d": [20, 28]}
    together = sky.spectra([("p857", "p857")], 3000, limber=True, **values)
    alone = sky.spectra([("p857", "p857")], 3000, limber=True, sigma_L=0.4, T_d=28)
    assert together[1] == pytest.approx(alone, rel=3e-3)


@pytest.mark.parametrize("cut", [0, -5, np.nan, np.inf])
def test_impossible_cuts_are_refused(cut):
    with pytest.raises(InputError, match="flux_cut_mJy"):
        Intensity(Band(545), flux_cut_mJy=cut)


def test_too_many_cuts_are_refused():
    with pytest.raises(InputError, match="13 fields have a flux_cut_mJy, and the limit is 12"):
        cut_sky(dict.fromkeys(range(200, 213), 10))
