"""The luminosity function against the reference tables, closed forms and the line's own moments."""

import numpy as np
import pytest
from fitting import COSMOLOGY
from line_cases import TOLERANCE, sky_for, table
from scipy.integrate import quad, simpson

from faintline import (
    Analysis,
    InputError,
    LineModel,
    LuminosityFunction,
    LuminosityFunctionLikelihood,
    ModelWarning,
    Sky,
    Uniform,
)
from faintline.physics import haloes
from faintline.physics.field_variance import cylinder_variance, field_rms
from faintline.physics.lines import CO_LADDER, LINES_GHZ

SCHECHTER = {"log10_phi_star": -2.2, "log10_L_star": 7.81, "alpha": -1.52, "bias": 2.5}


def sky_of(line, relation, **keys):
    return Sky({}, COSMOLOGY, lines={line: LineModel(relation, **keys)})


def counts(line, edges, z_min, z_max, **options):
    bins = {"log10_L_min": edges[:-1], "log10_L_max": edges[1:], "z_min": z_min, "z_max": z_max}
    data = LuminosityFunction(line=line, unit="Lsun", value=np.zeros(len(edges) - 1), volume=1e4, **bins)
    return {"counts": LuminosityFunctionLikelihood(data, **options)}


@pytest.mark.parametrize("case", ["co10_chung", "co10_li", "cii_yang"])
def test_reference_table(case):
    sky, line, z, _ = sky_for(case)
    expected = table("luminosity_function", case=case)
    centres = expected["log10_L"]
    binned = sky.luminosity_function(line, np.append(centres - 0.25, centres[-1] + 0.25), z)
    narrow = sky.luminosity_function(line, np.add.outer(centres, [-0.005, 0.005]).ravel(), z)[::2]
    assert binned == pytest.approx(expected["phi_bin"], rel=TOLERANCE)
    assert narrow == pytest.approx(expected["phi"], rel=TOLERANCE)


def test_without_scatter_a_bin_holds_the_haloes_between_two_masses():
    def peaked(M, z):
        return 1e9 * np.exp(-(np.log10(M / 1e12) ** 2) * np.log(10))

    def between(low, high):
        return quad(lambda x: np.log(10) * haloes.mass_function(COSMOLOGY, 10**x, 2.0), low, high)[0]

    edges = np.array([6.0, 7.0, 8.0, 8.5, 9.5, 10.0])
    reach = np.sqrt(np.maximum(9 - edges, 0))
    above = np.array([between(12 - each, 12 + each) for each in reach])
    found = sky_of("CII", peaked).luminosity_function("CII", edges, 2.0)
    assert found == pytest.approx(-np.diff(above) / np.diff(edges), rel=3e-3)  # the grids' tolerance


def test_haloes_of_one_luminosity_fall_in_one_bin():
    sky = sky_of("CII", lambda M, z: 2e8 + 0 * M, log10_M_min=12)
    number = quad(lambda x: np.log(10) * haloes.mass_function(COSMOLOGY, 10**x, 1.0), 12, 15)[0]
    assert sky.luminosity_function("CII", [7, 8, 9, 10], 1.0) == pytest.approx([0, number, 0], rel=3e-3)


@pytest.mark.parametrize(
    ("owner", "line", "relation", "keys"),
    [
        ("CII", "CII", "lagache18", {}),
        ("CII", "CII", "delooze14", {"star_formation": "fonseca17", "subhaloes": True, "duty": 0.4}),
        ("CO", "CO43", "keating20", {"star_formation": "behroozi19", "log10_M_min": 11.6}),
        ("CO", "CO32", "padmanabhan18", {"scatter": 0.3, "log10_M_max": 12.2}),
        ("CII", "CII", "schechter", SCHECHTER | {"log10_norm": 0.4, "log10_L_min": 5.0}),
    ],
)
def test_its_moments_are_the_intensity_and_the_shot_noise(owner, line, relation, keys):
    sky, z = sky_of(owner, relation, **keys), 2.0
    edges = np.linspace(0, 13, 261)
    number = sky.luminosity_function(line, edges, z) * np.diff(edges)
    light = 959.14 / (LINES_GHZ[line] * COSMOLOGY.hubble(z)) * 10 ** (edges[:-1] + 0.025)
    # Two integrals that are each good to 0.3%, and 0.2% from taking each bin at its centre.
    assert number @ light == pytest.approx(sky.intensity(line, z), rel=6e-3)
    assert number @ light**2 == pytest.approx(sky.shot_power(line, z), rel=8e-3)


def test_schechter_function_and_its_limits():
    def per_dex(log10_L):
        x = 10 ** (log10_L - 7.81)
        return np.log(10) * 10**-2.2 * x**-0.52 * np.exp(-x)

    sky, line, z, _ = sky_for("cii_schechter")
    expected = [0, quad(per_dex, 4, 4.5)[0], quad(per_dex, 4.5, 8.5)[0] / 4, quad(per_dex, 8.5, 9)[0] * 2]
    assert sky.luminosity_function(line, [3, 3.5, 4.5, 8.5, 9], z) == pytest.approx(expected, rel=1e-6)


def test_a_rung_in_either_unit():
    sky, edges = sky_of("CO", "chung22"), np.array([9.0, 10.0, 11.0])
    prime = sky.luminosity_function("CO32", edges, 2.8, unit="K km/s pc^2")
    first = sky.luminosity_function("CO10", edges + np.log10(4.9e-5 * 27 / CO_LADDER[2]), 2.8)
    assert prime == pytest.approx(
        first, rel=1e-3
    )  # the rung's frequency is not quite three times the first's


@pytest.mark.parametrize(
    ("relation", "fixed", "ranges"),
    [
        ("chung22", {}, {"A": (-4, -1.5), "B": (-1, 0.5), "log10_C": (9.5, 11), "scatter": (0, 0.8)}),
        ("padmanabhan18", {"subhaloes": True, "scatter": 0.2}, {"log10_M_min": (10, 12), "duty": (0.1, 1)}),
        ("li16", {"star_formation": "sides"}, {"alpha": (1.2, 1.5), "log10_M_max": (12.5, 15)}),
        ("li16", {"star_formation": "silva15"}, {"sfr_scatter": (0, 0.5), "log10_M_max": (12.5, 15)}),
        ("schechter", SCHECHTER, {"log10_norm": (-2, -1), "alpha": (-1.9, -0.5)}),
    ],
)
def test_a_batch_of_free_numbers_is_each_point_alone(relation, fixed, ranges):
    rng, edges = np.random.default_rng(3), np.arange(4.5, 7.1, 0.5)
    free = sky_of("CO10", relation, **fixed | {key: f"my_{key}" for key in ranges})
    priors = {f"my_{key}": Uniform(*ends) for key, ends in ranges.items()}
    analysis = Analysis(free, counts("CO10", edges, 2.8, 2.8, field_variance=False), priors)
    draws = {key: rng.uniform(*ends, 3) for key, ends in ranges.items()}
    batch = analysis.predict(**{f"my_{key}": each for key, each in draws.items()})["counts"]
    for point, found in enumerate(batch):
        alone = sky_of("CO10", relation, **fixed | {key: each[point] for key, each in draws.items()})
        assert found == pytest.approx(alone.luminosity_function("CO10", edges, 2.8), rel=6e-3, abs=1e-11)


def test_bins_too_sharp_for_the_grids_are_held_less_closely_with_a_warning():
    sky = sky_of("CII", "silva15_m1", log10_norm="a")
    edges, z = np.arange(7, 10.6, 0.5), np.linspace(4.4, 4.6, 21)
    with pytest.warns(ModelWarning, match=r"good only to 3\.0%"):
        analysis = Analysis(sky, counts("CII", edges, 4.4, 4.6, field_variance=False), {"a": Uniform(-1, 1)})
    expected = simpson(sky.luminosity_function("CII", edges, z, a=-0.95).T, x=z) / 0.2
    assert analysis.predict(a=-0.95)["counts"] == pytest.approx(expected, rel=0.03, abs=0.03 * 1.84 / 5e3)


def test_a_bin_of_redshift_is_averaged_by_volume():
    sky, edges, z = sky_of("CII", "yang22"), np.array([8.0, 9.0, 10.0]), np.linspace(0.5, 2.5, 21)
    volume = COSMOLOGY.comoving_distance(z) ** 2 / COSMOLOGY.hubble(z)
    expected = simpson(sky.luminosity_function("CII", edges, z).T * volume, x=z) / simpson(volume, x=z)
    found = Analysis(sky, counts("CII", edges, 0.5, 2.5, field_variance=False), {}).predict()["counts"]
    assert found == pytest.approx(expected, rel=6e-3)


def test_a_squat_cylinder_varies_as_the_sphere_of_its_volume():
    radius = 8 / COSMOLOGY.h * (2 / 3) ** (1 / 3)
    # The reference cosmology's sigma_8. The cylinder's corners lower it by a little.
    assert cylinder_variance(COSMOLOGY, radius, 2 * radius, 0.0) ** 0.5 == pytest.approx(0.8219, rel=0.02)


def test_fields_and_depth_add_as_independent_volumes():
    one = field_rms(COSMOLOGY, [0.01], 2.0, 3.0)
    assert field_rms(COSMOLOGY, [0.01] * 4, 2.0, 3.0) == pytest.approx(one / 2)
    short, long = (cylinder_variance(COSMOLOGY, 5.0, depth, 2.5) for depth in (1000.0, 4000.0))
    assert short == pytest.approx(4 * long, rel=0.02)  # the ends, some 10 Mpc of each


@pytest.mark.parametrize("case", ["co10_chung", "cii_schechter"])
def test_an_overdense_field_gains_by_the_bias_and_the_mean_field_by_nothing(case):
    sky, line, z, _ = sky_for(case)
    edges, ends = np.linspace(2, 10, 41), (z - 0.05, z + 0.05)
    analysis = Analysis(sky, counts(line, edges, *ends, area_deg2=0.01), {})
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    phi = analysis.predict(**{analysis.names[0]: nodes})["counts"]
    plain = Analysis(sky, counts(line, edges, *ends, field_variance=False), {}).predict()["counts"]
    assert weights @ phi / weights.sum() == pytest.approx(plain, rel=6e-3, abs=1e-11)
    light = phi @ 10 ** edges[1:]
    response = weights @ (nodes * light) / (weights @ light)
    assert response == pytest.approx(sky.line_bias(line, z) * field_rms(COSMOLOGY, [0.01], *ends), rel=0.01)


@pytest.mark.parametrize(
    ("sky", "arguments", "keys", "message"),
    [
        (Sky(), ("CII", [8, 9], 2), {"r_CII": 1e-3}, "only a ratio to the dust"),
        (
            sky_of("CO10", "amplitudes", A_clust=1, P_shot=1),
            ("CO10", [5, 6], 2),
            {},
            "no luminosity function",
        ),
        (sky_of("CO10", "chung22"), ("CO10", [5, 6], 2), {}, "holds from z = 2.4"),
        (sky_of("CO10", "chung22"), ("CO10", [6, 5], 3), {}, "ascend"),
        (sky_of("CO10", "chung22"), ("CO10", [1e5, 1e6], 3), {}, "are logarithms"),
        (sky_of("CO10", "chung22"), ("CO10", [5, 6], 3), {"unit": "erg/s"}, "unknown unit of luminosity"),
    ],
)
def test_refusals(sky, arguments, keys, message):
    with pytest.raises(InputError, match=message):
        sky.luminosity_function(*arguments, **keys)
