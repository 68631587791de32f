"""Line models against the reference tables, random galaxies and closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest
from fitting import COSMOLOGY, sky_of
from line_cases import CASES, TOLERANCE, sky_for, table
from numpy.testing import assert_allclose
from scipy.special import gamma

from faintline import Analysis, Band, InputError, Intensity, LineModel, Sky, Uniform
from faintline.core.errors import ModelWarning
from faintline.likelihoods import MeanIntensityLikelihood, MeanLevels
from faintline.physics.halo_star_formation import STAR_FORMATION
from faintline.physics.line_light import ModelledLine, joint_moment
from faintline.physics.line_relations import RELATIONS, schechter_moment
from faintline.theory import EmissionLine

SIX_DIGITS = 2e-5


def line_of(relation, j=""):
    name = f"CO{j}{int(j) - 1}" if j else next(iter(RELATIONS[relation]))
    return ModelledLine(LineModel(relation), name, name)


def per_luminosity_density(z, nu_GHz=1900.54):
    return 959.14 / (nu_GHz * COSMOLOGY.hubble(z))


@pytest.mark.parametrize("name", ["silva15", "fonseca17", "behroozi19"])
def test_star_formation(name):
    rows = table("sfr", model=name)
    assert_allclose(STAR_FORMATION[name](10 ** rows["log10_M"], rows["z"]), rows["SFR"], SIX_DIGITS, 1e-12)


def test_relations_of_star_formation():
    every = table("luminosity_of_sfr")
    for relation, j in set(zip(every["model"], every["J"], strict=True)):
        rows = table("luminosity_of_sfr", model=relation, J=j)
        found = line_of(relation, j).of_sfr(rows["SFR"], np.nan_to_num(rows["z"]), {})
        assert_allclose(found, rows["L"], SIX_DIGITS, err_msg=relation)


def test_relations_of_mass():
    every = table("luminosity_of_mass")
    for relation, j in set(zip(every["model"], every["J"], strict=True)):
        rows, line = table("luminosity_of_mass", model=relation, J=j), line_of(relation, j)
        mass, z = 10 ** rows["log10_M"], rows["z"]
        assert_allclose(line.of_mass(mass, z, {}), rows["L"], SIX_DIGITS, err_msg=relation)
        if relation == "yang22":
            assert_allclose(line.scatter(z, {}), rows["sigma_L"], SIX_DIGITS)
            assert_allclose(line.duty(mass, z, {}), rows["duty"], SIX_DIGITS)


@pytest.mark.parametrize("case", CASES)
def test_moments(case):
    sky, line, z, unit = sky_for(case)
    rows = table("moments", case=case)
    found = sky.intensity(line, z) / unit, sky.line_bias(line, z), sky.shot_power(line, z) / unit**2
    assert_allclose(found, [rows[name][0] for name in ("mean", "bias", "P_shot")], TOLERANCE)


def test_sides_fades_smoothly_where_its_fit_of_quenching_ends():
    """Past z = 7 only the density of galaxies changes much, and its logarithm is linear in z."""
    intensity = Sky(lines={"CII": LineModel("delooze14")}).intensity("CII", np.arange(8, 10.1, 0.5))
    steps = np.diff(np.log(intensity))
    assert_allclose(steps, steps[0], 0.02)


def test_sides_holds_the_star_formation_of_its_stellar_mass_function():
    rows = table("sides_moments")
    sky = Sky(cosmology=COSMOLOGY, lines={"CII": LineModel("delooze14", b=0, scatter=0)})
    gain = per_luminosity_density(rows["z"])
    assert_allclose(sky.intensity("CII", rows["z"]) / gain, rows["SFRD"], TOLERANCE)
    assert_allclose(sky.shot_power("CII", rows["z"]) / gain**2, rows["SFR2_density"], TOLERANCE)


@pytest.mark.parametrize(
    ("relation", "expected"), [("li16", (0.882, 2.462, 374)), ("keating20", (1.231, 2.569, 971))]
)
def test_behroozi_s_table(public_data, relation, expected):
    sky, line, z, unit = sky_for("co10_li", relation=relation, star_formation=None, scatter_keeps="mean")
    found = sky.intensity(line, z) / unit, sky.line_bias(line, z), sky.shot_power(line, z) / unit**2
    assert_allclose(found, expected, 0.01)  # they were computed once, on another grid
    with pytest.raises(InputError, match=r"behroozi13 ends at z = 7\.95"):
        sky.intensity(line, 9)


def test_joint_moments_are_those_of_random_galaxies():
    shared = {"star_formation": "silva15", "sfr_scatter": 0.1, "duty": 0.6}
    carbon = ModelledLine(
        LineModel("schaerer20", scatter=0.1, correlation={"CO": 0.5}, **shared), "CII", "CII"
    )
    monoxide = ModelledLine(LineModel("li16", scatter=0.15, **shared), "CO10", "CO")
    mass, z = np.array([[1e12]]), np.array([[[2.0]]])
    a, b = (line.in_haloes(COSMOLOGY, mass, z)({}) for line in (carbon, monoxide))
    first, second, third = np.random.default_rng(1).standard_normal((3, 400_000))
    rate = STAR_FORMATION["silva15"](1e12, 2.0) * 10 ** (0.1 * first - 0.1**2 * math.log(10) / 2)
    L_a = carbon.of_sfr(rate, 2.0, {}) * 10 ** (0.1 * second)
    deviate = 0.5 * second + math.sqrt(0.75) * third
    L_b = monoxide.of_sfr(rate, 2.0, {}) * 10 ** (0.15 * deviate - 0.15**2 * math.log(10) / 2)
    for lights, drawn in (([a], L_a), ([b], L_b), ([a, b], L_a * L_b), ([a] * 4, L_a**4)):
        error = drawn.std() / math.sqrt(drawn.size)
        assert joint_moment(lights, {}).item() / 0.6 == pytest.approx(drawn.mean(), abs=4 * error)


def test_a_schechter_function_without_cuts_gives_gamma_functions():
    alpha = np.array([-1.2, -0.5, 1.0])
    for power in (1, 2, 4):
        found = schechter_moment(power, *np.array([[-2.0], [8.0]]), alpha, *np.array([[0.0], [14.0]]))
        assert_allclose(found, 1e-2 * 1e8**power * gamma(alpha + power + 1), 2e-4)


@pytest.mark.parametrize(
    "keys",
    [
        {"relation": "delooze14"},
        {"relation": "padmanabhan19"},
        {"relation": "schechter", "log10_phi_star": -2.2, "log10_L_star": 7.8, "alpha": -1.4, "bias": 2},
    ],
)
def test_norm_is_a_factor_on_the_luminosities(keys):
    plain, scaled = (Sky(lines={"CII": LineModel(**keys, **more)}) for more in ({}, {"norm": "A"}))
    factors = np.array([0, 0.5, 3])
    for moment, power in ("intensity", 1), ("shot_power", 2), ("line_bias", 0):
        expected = getattr(plain, moment)("CII", 2.0)
        found = getattr(scaled, moment)("CII", 2.0, A=factors)
        assert_allclose(found / expected, factors**power, TOLERANCE, atol=1e-20)
    with pytest.raises(InputError, match="norm = -1 is outside"):
        LineModel(**keys, norm=-1)


def test_any_number_can_be_a_parameter():
    draws = {"a": [0.9, 1.1], "log10_norm": [0.2, -0.1], "scatter": [0.1, 0.4], "sfr_scatter": [0.3, 0.0]}
    draws |= {"duty": [0.5, 1.0], "log10_M_min": [11.3, 10.2], "log10_M_max": [14.0, 12.4]}
    free = sky_for("cii_delooze", subhaloes=True, **{key: f"my_{key}" for key in draws})[0]
    values = {f"my_{key}": array for key, array in draws.items()}
    for curve in (Sky.intensity, Sky.shot_power):
        for index, found in enumerate(curve(free, "CII", [1.0, 2.0], **values)):
            fixed = sky_for("cii_delooze", subhaloes=True, **{key: draws[key][index] for key in draws})[0]
            assert_allclose(found, curve(fixed, "CII", [1.0, 2.0]), TOLERANCE)


def test_a_ladder_has_each_rung_s_relation_and_yields_to_a_rung_s_own_model():
    sky = sky_for("co43_z1")[0]
    model = sky.lines["CO43"]
    ladder = replace(sky, lines={"CO": model})
    assert ladder.shot_power("CO43", 1.0) == pytest.approx(sky.shot_power("CO43", 1.0), rel=1e-12)
    band = {"channel": Intensity(Band.top_hat(230.5, 1.0))}
    levels = [
        replace(sky_of(**band), lines=lines).mean_level("channel", log10_L0=-30)
        for lines in ({"CO": model}, {"CO": model, "CO43": replace(model, log10_norm=math.log10(2))})
    ]
    assert levels[1] - levels[0] == pytest.approx(table("moments", case="co43_z1")["mean"][0], rel=TOLERANCE)


def test_an_emission_line_is_a_line_model_of_a_function():
    def light(M, z, slope=0.7):
        return 1e8 * (M / 1e12) ** slope * np.exp(-M / 1e14)

    plain = Sky(cosmology=COSMOLOGY, lines={"mine": EmissionLine(1000.0, light)})
    model = LineModel(light, nu_GHz=1000.0, subhaloes=True, scatter=0.3, scatter_keeps="mean", duty=0.5)
    scattered = replace(plain, lines={"mine": model})
    assert scattered.intensity("mine", 1) == pytest.approx(plain.intensity("mine", 1) / 2, rel=TOLERANCE)
    boost = math.exp((0.3 * math.log(10)) ** 2) / 2
    assert scattered.shot_power("mine", 1) == pytest.approx(
        plain.shot_power("mine", 1) * boost, rel=TOLERANCE
    )


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("CII", {"relation": "lagache"}, "unknown relation 'lagache'; did you mean 'lagache18'"),
        ("CO32", {"relation": "li16"}, "lines.CO32: the relation li16 is for CO10, not CO32"),
        ("CO", {"relation": "lagache18"}, "the relation lagache18 is for CII, not CO"),
        ("CIII", {"relation": "lagache18"}, "unknown line; did you mean 'CII'"),
        ("CO10", {"relation": "chung22"}, "chung22 holds from z = 2.4 to 3.4, but CO10 is needed at 6"),
        ("CO10", {"relation": "chung22", "log_C": 10}, "unknown key 'log_C'.*did you mean 'log10_C'"),
        ("CO10", {"relation": "chung22", "sfr_scatter": 0.2}, "sfr_scatter has no meaning"),
        ("CII", {"relation": "delooze14", "star_formation": "silva"}, "unknown star_formation 'silva'"),
        ("CII", {"relation": "yang22", "duty": 1.5}, "duty = 1.5 is outside"),
        ("CII", {"relation": "yang22", "duty": "d"}, "lines.CII: there is no value for 'd'"),
        ("CII", {"relation": "padmanabhan19", "beta": "beta"}, "there is no value for 'beta'"),
        ("CII", {"relation": "yang22", "subhaloes": "false"}, "subhaloes must be true or false"),
        ("CII", {"relation": "yang22", "scatter_keeps": True}, "scatter_keeps must be a name"),
        ("CII", {"relation": "yang22", "z_range": 3}, "z_range must be two redshifts"),
        ("CII", {"relation": "yang22", "correlation": 0.5}, "a number for each other line"),
        ("CII", {"relation": "yang22", "log10_M_max": 9}, "log10_M_min must stay below log10_M_max"),
        ("CII", {"relation": "amplitudes", "A_clust": 1, "P_shot": 1}, "gives only the monopole"),
    ],
)
def test_refusals_name_their_cause(name, keys, message):
    with pytest.raises(InputError, match=message):
        Sky(cosmology=COSMOLOGY, lines={name: LineModel(**keys)}).intensity(name, 6)


def test_two_lines_cannot_disagree_on_their_correlation():
    lines = {
        "CII": LineModel("yang22", correlation={"CO10": 0.9}),
        "CO10": LineModel("yang22", correlation={"CII": -0.9}),
    }
    with pytest.raises(InputError, match="state it once"):
        Sky(lines=lines)


@pytest.mark.parametrize(
    ("name", "hint"), [("r_CII", "log10_norm scales"), ("scatter", '"scatter_CII" there')]
)
def test_a_key_given_as_a_parameter_is_pointed_to_its_line(name, hint):
    with pytest.raises(InputError, match=hint):
        Sky(cosmology=COSMOLOGY, lines={"CII": LineModel("yang22")}).intensity("CII", 2, **{name: 0.1})


def test_a_fit_warns_of_a_parameter_that_the_dust_shares():
    lines = {"CII": LineModel("padmanabhan19", beta="beta")}
    sky = Sky({"map": Intensity(Band.top_hat(500, 20))}, COSMOLOGY, lines=lines)
    level = MeanIntensityLikelihood(MeanLevels(field=["map"], value=[1e5], covariance=[1e8], synthetic=True))
    with pytest.warns(ModelWarning, match="'beta' is a parameter of the continuum too"):
        Analysis(sky, {"level": level}, {"beta": Uniform(0.4, 0.6)})


@pytest.mark.parametrize("edges", [(3.9, 4.03), (4.9, 5.04), (3.7, 5.3)])
def test_an_integral_across_a_relation_s_jumps_is_the_sum_of_its_pieces(edges):
    sky = Sky({"map": Intensity(Band.top_hat(350, 150))}, COSMOLOGY, lines={"CII": LineModel("yang22")})
    cuts = np.unique(np.clip([0, 4, 5, 9], *edges))
    whole, pieces = (sky.tomography("map", z, log10_L0=-40) @ np.diff(z) for z in (edges, cuts))
    assert whole == pytest.approx(pieces, rel=2e-4)  # what is left is smooth


def test_a_channel_across_a_jump_has_the_spectrum_of_its_two_halves():
    edges = 1900.537 / 6 + np.arange(-4, 5)  # the middle one is at z = 5
    fields = {f"c{n}": Intensity(Band.top_hat(low + 0.5, 1)) for n, low in enumerate(edges[:-1])}
    fields["both"] = Intensity(Band.top_hat(edges[4], 2))
    sky = Sky(fields, COSMOLOGY, lines={"CII": LineModel("yang22")})
    # So many channels that their halo integrals are interpolated in redshift.
    pairs = [("c3", "c4"), *((name, name) for name in fields)]
    spectra = sky.spectra(pairs, [100], limber=False, line_shot_noise=False, log10_L0=-40)[:, 0]
    assert spectra[-1] == pytest.approx((2 * spectra[0] + spectra[4] + spectra[5]) / 4, rel=3e-3)
