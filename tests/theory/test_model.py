"""Lines, gas, bands and grids, against a direct evaluation. The tolerance is the promised 0.3%."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from direct_model import DirectModel
from fitting import CONFIGS, COSMOLOGY, TRACERS, model, sky_of, spectra, tomography
from numpy.testing import assert_allclose

import faintline
from faintline import Analysis, InputError, Uniform
from faintline.likelihoods import MeanIntensityLikelihood, MeanLevels, StarFormation, StarFormationLikelihood
from faintline.theory import Band, Galaxies, Intensity, Pressure, RedshiftDistribution, Template

PROMISED = 3e-3
SKY = sky_of()
BRIGHT = {"r_CII": 0.03, "r_CO": 3e-5, "r_NII205": 0.01, "A_tSZ": 3.0, "z_turn": 2.5, "delta_turn": 6.0}
PRIORS = {
    "T_d": Uniform(10, 60),
    "alpha_T": Uniform(-0.5, 1),
    "beta": Uniform(1, 3),
    "gamma": Uniform(1, 3),
    "delta": Uniform(0, 7),
    "z_turn": Uniform(1, 6),
    "delta_turn": Uniform(0, 15),
    "log10_M_eff": Uniform(11.5, 14),
    "sigma_M": Uniform(0.4, 1),
    "log10_M_min": Uniform(9, 11.5),
    "r_CII": Uniform(0, 0.03),
}


def direct_spectra(sky, pairs, ell, **values):
    direct = DirectModel(sky, **values)
    return [direct.spectrum(*pair, one) for pair in pairs for one in ell]


@pytest.mark.parametrize("values", [BRIGHT, {"A_CII": 2.2}, BRIGHT | {"log10_M_eff_CII": 11.8}])
def test_spectra_with_lines_and_gas(values):
    pairs = [("p545", "qso"), ("lrg", "p217"), ("p545", "p545"), ("p353", "p857"), ("p217", "y"), ("y", "y")]
    ours = model(SKY, spectra(pairs, [2000], line_shot_noise=False), **values)
    assert_allclose(ours, direct_spectra(SKY, pairs, [2000], **values), rtol=PROMISED)


def test_small_scales_where_profiles_ring():
    pairs = [("y", "y"), ("p857", "p857"), ("p857", "y"), ("y", "lrg")]
    assert_allclose(model(SKY, spectra(pairs, [30_000])), direct_spectra(SKY, pairs, [30_000]), rtol=PROMISED)


def test_tomography_mean_levels_and_star_formation():
    direct, edges = DirectModel(SKY, **BRIGHT), [0.1, 0.3, 2.2, 2.6]
    expected = [
        direct.integral(name, low, high, biased=True) / (high - low)
        for name in ("p217", "p545")
        for low, high in pairwise(edges)
    ]
    assert_allclose(model(SKY, tomography(["p217", "p545"], edges), **BRIGHT), expected, rtol=PROMISED)
    levels = MeanIntensityLikelihood(MeanLevels(field=["p353", "y"], value=[1, 1], covariance=[1, 1]))
    expected = [direct.integral(name, 0, 12, biased=False) for name in ("p353", "y")]
    assert_allclose(model(SKY, levels, **BRIGHT), expected, rtol=PROMISED)
    history = StarFormation(z=[0.0, 1.0, 4.0], value=[-1, -1, -1], covariance=[1, 1, 1])
    density = np.array([direct.luminosity_density(z) for z in history.z])
    for imf, factor in (("salpeter", 1.7e-10), ("chabrier", 1e-10)):
        ours = 10 ** model(SKY, StarFormationLikelihood(history, imf), **BRIGHT)
        assert_allclose(ours, factor * density, rtol=PROMISED)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_narrow_channels_and_sharp_redshift_distributions():
    slab = Galaxies(RedshiftDistribution.tophat(2.79, 2.8), 2.0, bias_slope=0.5)
    steps = Galaxies(RedshiftDistribution.histogram([2.0, 2.795], [2.795, 3.0], [1, 30]), 2.0)
    sky = sky_of(narrow=Intensity(Band.top_hat(500.5, 1.0)), slab=slab, steps=steps)
    pairs = [("narrow", "slab"), ("narrow", "steps"), ("narrow", "qso"), ("p545", "slab"), ("slab", "slab")]
    ours = model(sky, spectra(pairs, [300], limber=True), r_CII=0.01)
    assert_allclose(ours, direct_spectra(sky, pairs, [300], r_CII=0.01), rtol=PROMISED)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_many_channels_share_their_halo_integrals():
    channels = {f"c{nu}": Intensity(Band.top_hat(nu, 2.0)) for nu in range(300, 900, 20)}
    sky, pairs = sky_of(**channels), [(name, name) for name in channels]
    ours = model(sky, spectra(pairs, [3000], limber=True, line_shot_noise=False), **BRIGHT)
    assert_allclose(ours[4::12], direct_spectra(sky, pairs[4::12], [3000], **BRIGHT), rtol=PROMISED)


def test_free_parameters_give_the_direct_model_across_the_prior():
    pairs = [("p545", "qso"), ("p857", "lrg"), ("p353", "p857")]
    analysis = Analysis(SKY, {"data": spectra(pairs, [150, 1500])}, PRIORS)
    for point in analysis.prior_transform(np.random.default_rng(4).random((3, len(PRIORS)))):
        values = dict(zip(analysis.names, point, strict=True))
        expected = direct_spectra(SKY, pairs, [150, 1500], **values)
        assert_allclose(analysis.predict(**values)["data"], expected, rtol=PROMISED)


@pytest.mark.parametrize("name", ["planck_sdss", "planck_boss_template", "planck_cib"])
def test_grids_hold_at_points_and_corners_that_did_not_choose_them(name, request):
    if name == "planck_cib":
        request.getfixturevalue("public_data")
    usual = faintline.load(CONFIGS / f"{name}.toml")
    fine = Analysis(usual.sky, usual.likelihoods, usual.parameters, tolerance=3e-4)
    cube = np.random.default_rng(5).random((1000, len(usual.names)))
    cube[::2] = np.where(cube[::2] < 0.5, 1e-6, 1 - 1e-6)
    values = usual._values(usual.prior_transform(cube))
    for ours, exact in zip(usual._terms, fine._terms, strict=True):
        size = sum(np.abs(part) for part in exact.predictor.by_component(values).values())
        assert (np.abs(ours.predictor(values) - exact.predictor(values)) <= PROMISED * size).all()


def test_the_papers_amplitude_and_its_luminosity_ratio_give_its_intensity():
    truth = {"T_d": 27.2, "alpha_T": 0, "beta": 1.5, "delta": 2.3, "log10_L0": np.log10(1.2e-7)}
    for amplitude in ({"A_CII": 2.2}, {"r_CII": 0.077}):
        derived = Analysis(SKY, {"data": spectra([("p545", "qso")], [300])}, truth | amplitude).derived([])
        assert derived["I_CII"] == pytest.approx(6.6e4, rel=0.015)  # two digits are quoted


def test_a_thin_channel_sees_the_reported_line_intensity():
    channel = Intensity(Band.top_hat(1900.54 / 3.6, 0.5))
    sky = replace(sky_of(channel=channel), lines={"mine": 1900.54})
    likelihood = tomography(["channel"], [2.5, 2.7])
    analysis = Analysis(sky, {"data": likelihood}, {"r_mine": 0.004})
    in_bin = analysis.components()["data"]["mine"][0] * 0.2
    assert in_bin == pytest.approx(analysis.derived([])["bI_mine"], rel=PROMISED)


def test_templates_calibrations_and_shot_noise():
    fields = {
        "scaled": Intensity(Band.planck(545), calibration="gain"),
        "hi": Template("scaled", alpha={"qso": "alpha"}),
    }
    pairs = [
        ("p545", "qso"),
        ("scaled", "qso"),
        ("hi", "qso"),
        ("lrg", "hi"),
        ("p545", "p545"),
        ("scaled", "scaled"),
    ]
    likelihood = spectra(pairs, [300], shot_noise={("scaled", "scaled"): 1000.0}, line_shot_noise=True)
    priors = {"gain": Uniform(0.5, 1.5), "alpha": Uniform(-1, 1), "r_CII": 0.01}
    analysis = Analysis(sky_of(**fields), {"data": likelihood}, priors)
    ours = analysis.predict(gain=1.1, alpha=-0.06)["data"]
    continuum = analysis.components()["data"]["dust"][0]
    assert_allclose(ours[1:4], [1.1 * ours[0], -0.06 * continuum, 0])
    assert ours[5] == pytest.approx(1.1**2 * (ours[4] + 1000))


def test_pressure_transform_matches_pyccl():
    ccl = pytest.importorskip("pyccl")
    peer = ccl.Cosmology(
        h=0.6766, Omega_c=0.2607, Omega_b=0.049, n_s=0.9665, sigma8=0.8, transfer_function="bbks"
    )
    settings = {"mass_bias": 0.7, "P0": 8.4, "c500": 1.2, "alpha": 1.05, "beta": 5.5, "x_out": 4.0}
    k, mass, z = np.array([0.01, 0.3, 1.0, 3.0]), 3e14, 0.5
    theirs = ccl.halos.HaloProfilePressureGNFW(mass_def="500c", **settings).fourier(
        peer, k, mass, 1 / (1 + z)
    )
    (ours,) = Pressure(**settings).shapes(COSMOLOGY, k, np.array(mass), np.array(z))
    assert_allclose(ours, theirs, rtol=PROMISED)


def test_a_band_with_no_width_cannot_hold_a_line():
    with pytest.raises(InputError, match=r"p545.*no width"):
        model(sky_of(Band), spectra([("p545", "qso")], [300]), r_CII=0.01)


@pytest.mark.parametrize(("nu", "line"), [(237, "CII"), (15, "CO"), (1860, "CII")])
def test_the_dusts_redshift_range_does_not_cut_a_line(nu, line):
    sky, values = sky_of(c=Intensity(Band.top_hat(nu, 0.5))), {f"r_{line}": 1e-3}
    levels = MeanIntensityLikelihood(MeanLevels(field=["c"], value=[1], covariance=[1]))
    likelihoods = {"power": spectra([("c", "c")], [3000]), "mean": levels}
    usual, whole = (
        Analysis(replace(sky, z_range=z_range), likelihoods, values).components()
        for z_range in (None, (0, 20))
    )
    for name in likelihoods:
        assert usual[name][line] > 0
        assert_allclose(usual[name][line], whole[name][line], rtol=PROMISED)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")
def test_nearby_clusters_count_in_the_sz_power():
    ours = model(SKY, spectra([("y", "y")], [10], limber=True))
    assert_allclose(ours, direct_spectra(SKY, [("y", "y")], [10]), rtol=PROMISED)


def test_tracers_that_do_not_overlap_have_no_cross_power():
    assert model(SKY, spectra([tuple(TRACERS)], [300])) == [0]


@pytest.mark.parametrize("z_min", [0.0, 0.005])
def test_integrals_can_start_at_the_observer(z_min):
    sky, pairs = replace(SKY, z_range=(z_min, 3.0)), [("y", "y"), ("p857", "p857")]
    expected = direct_spectra(replace(sky, z_range=(max(z_min, 1e-3), 3.0)), pairs, [500])
    assert_allclose(model(sky, spectra(pairs, [500])), expected, rtol=PROMISED)


def test_co_lines_follow_the_molecules_constants():
    j = np.arange(1, 31)
    rungs = [nu for nu, _ in replace(SKY, co_ladder=(1.0,) * 30).transitions["CO"]]
    # 2 B J - 4 D J^3, in GHz. The next term is 25 MHz at J = 30.
    assert_allclose(rungs, 2 * 57.635968 * j - 4 * 1.83505e-4 * j**3, rtol=1e-5)
    with pytest.raises(InputError, match="J = 30"):
        replace(SKY, co_ladder=(1.0,) * 31)
