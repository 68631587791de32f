"""The relations against values computed with the SIDES release, each held to its last printed digit."""

import numpy as np
import pytest
from astropy.table import Table
from scipy import stats

from faintline.core.errors import InputError
from faintline.io import sides
from faintline.io.catalogues import read_catalogue
from faintline.simulation import (
    CII,
    CO,
    SIDES_COSMOLOGY,
    DustTemplates,
    GalaxyDust,
    Lensing,
    MagnificationTable,
    SkyModel,
    StarFormationLaw,
    StellarMasses,
    complete_catalogue,
)
from faintline.simulation.continuum import continuum_flux
from faintline.simulation.statistics import line_redshifts


@pytest.fixture(scope="module")
def tabulated(public_data):
    main_sequence, starburst = (
        DustTemplates.read(file.fetch()) for file in (sides.MAIN_SEQUENCE, sides.STARBURST)
    )
    return GalaxyDust(main_sequence_templates=main_sequence, starburst_templates=starburst)


@pytest.mark.parametrize(
    ("z", "log10_M", "density", "fraction", "rate"),
    [
        (0.2, 9, 9.4517e-3, 0.9117, 0.3252),
        (1, 10, 3.5192e-3, 0.8686, 8.8445),
        (2, 10.5, 9.9062e-4, 0.8848, 50.719),
        (2, 11, 4.3049e-4, 0.6876, 118.58),
        (5.2, 10, 2.1729e-4, 0.9847, 48.819),
        (7, 9, 2.3558e-4, 0.9883, 7.1554),
    ],
)
def test_masses_and_star_formation(z, log10_M, density, fraction, rate):
    assert StellarMasses().density(log10_M, z) == pytest.approx(density, rel=1e-4)
    assert StarFormationLaw().star_forming_fraction(z, log10_M) == pytest.approx(fraction, abs=6e-5)
    assert 10 ** StarFormationLaw().main_sequence(z, log10_M) == pytest.approx(rate, rel=2e-4)


def test_high_rates_are_drawn_again_and_not_clipped():
    law, rng, ones = StarFormationLaw(), np.random.default_rng(1), np.ones(20_000)
    drawn = law.draw_rate(3 * ones, 11 * ones, ones > 0, rng)
    unlimited = 5.3 * 10 ** (law.main_sequence(3, 11) + 0.3 * rng.standard_normal(100_000))
    assert np.mean(unlimited > 1000) > 0.4
    assert stats.ks_2samp(drawn, unlimited[unlimited < 1000]).pvalue > 0.01


def test_the_co_ladder():
    U = np.array([1.9, 5, 15, 50, 77, 300])
    assert CO().clump_fraction(U) == pytest.approx([0, 0.0757, 0.2509, 0.7006, 1, 1], abs=6e-5)
    ladder = CO().ladder(U, U > 100)
    assert ladder[4, 1:4] / ladder[1, 1:4] == pytest.approx(10**-0.38 * U[1:4] ** 0.6)
    assert ladder[:, -1].tolist() == [1, 3.6, 5.4, 5.12, 8.75, 10.8, 10.78, 10.78]


def test_the_high_sfrd_variant():
    galaxies = Table(
        {"redshift": [3.0, 6.0], "SFR": [1.0] * 2, "Mstar": [1e9] * 2, "ra": [1.0] * 2, "dec": [1.0] * 2}
    )
    model = SkyModel(cii=CII(high_sfrd=True, dl14_scatter=0))
    boost = np.asarray(complete_catalogue(galaxies, model, 1)["LCII_de_Looze"]) / 10**7.06
    assert boost == pytest.approx([1, 3.98], abs=0.005)


REFERENCE_GALAXY = Table(
    {"redshift": [2.0], "Umean": [15.8], "issb": [False], "mu": [1.0], "LIR": [1e12], "Dlum": [15934.6]}
)
REFERENCE_JY = [0.6724e-3, 0.3042e-3, 0.07057e-3]


def test_the_built_in_continuum():
    # The closed form follows the templates to 3% rms.
    flux = continuum_flux(REFERENCE_GALAXY, GalaxyDust(), [305, 237, 150])
    assert flux.ravel() == pytest.approx(REFERENCE_JY, rel=0.05)


def test_the_tabulated_continuum(tabulated):
    flux = continuum_flux(REFERENCE_GALAXY, tabulated, [305, 237, 150])
    assert flux.ravel() == pytest.approx(REFERENCE_JY, rel=2e-4)


def test_templates_give_sides_s_far_infrared_fractions(tabulated, public_data):
    micron = np.loadtxt(public_data / "sides/SEDs_MS.txt")[1:, 0]

    def integral(templates, U, low, high):
        band = micron[(micron >= low) & (micron <= high)]
        return templates(band[:, None], U).sum(axis=0)  # the rows are evenly spaced in ln(wavelength)

    U, *expected = np.loadtxt(public_data / "sides/LFIR_LIR_ratio.txt")[9::100].T
    for templates, ratio in zip(tabulated.templates, expected, strict=True):
        # How SIDES treats the last row of a band is unknown, and worth 0.05%.
        assert integral(templates, U, 40, 400) / integral(templates, U, 8, 1000) == pytest.approx(
            ratio, rel=1e-3
        )


@pytest.mark.parametrize("route", ["built-in", "table"])
def test_magnifications(route, request):
    if route == "table":
        request.getfixturevalue("public_data")
    law = MagnificationTable.read(sides.LENSING.fetch()) if route == "table" else Lensing()
    exceeded = (np.arange(200_000) + 0.5) / 200_000
    for z, mean, strong in ((1, 0.977, 4e-4), (2, 0.958, 1.8e-3), (5, 0.933, 5.4e-3)):
        mu = law.magnification(np.full(exceeded.size, z), exceeded)
        assert mu.mean() == pytest.approx(mean, abs=0.001 if route == "table" else 0.007)
        assert np.mean(mu > 2) == pytest.approx(strong, rel=0.05, abs=5e-5)


def test_lines_without_scatter_follow_the_published_formulae():
    scatters = ("co.scatter", "ci.scatter", "ci.ratio_scatter", "cii.dl14_scatter", "cii.l18_scatter")
    given = {
        "redshift": 2.0,
        "ra": 0,
        "dec": 0,
        "Mstar": 1e11,
        "SFR": 100,
        "mu": 3,
        "Dlum": 1.6e4,
        "issb": True,
    }
    (galaxy,) = complete_catalogue(Table([given]), SkyModel().changed(dict.fromkeys(scatters, 0.0)), 1)
    co10 = 3 * 10 ** (0.54 - 0.46) * 1e12**0.81 * 115.2712018**2 * 3 / (3.25e7 * 1.6e4**2)
    per_GHz = 1.04e-3 * 1.6e4**2 / 3
    ci10 = 1e12 * 10**0.14 * (5.12 * co10 * per_GHz * 461.0407682 / 1e12) ** 1.07
    expected = {
        "ICO10": co10,
        "ICO65": 10.8 * co10,
        "ICI10": ci10 / (per_GHz * 492.16),
        "ICI21": ci10 * 10**0.17 * (806.651806 / 461.0407682 * 10.78 / 5.12) ** 0.63 / (per_GHz * 809.34),
        "ICII_de_Looze": 3 * 10**9.06 / (per_GHz * 1900.54),
        "LCII_Lagache": 10 ** (1.26 * 2 + 6.96),
    }
    assert {name: galaxy[name] for name in expected} == pytest.approx(expected, rel=1e-6)


def test_fluxes_of_the_real_sides_catalogue(public_data):
    real = read_catalogue(public_data / "sides/catalogue_extract.csv")
    partial = real.copy()
    partial.remove_columns(["ICII_de_Looze", "LCII_Lagache"])
    completed = complete_catalogue(partial, SkyModel(), 1)
    for name in ("ICII_de_Looze", "LCII_Lagache"):
        np.testing.assert_allclose(completed[name], real[name], rtol=1e-4)  # its redshifts have five figures


def test_line_redshifts_are_table_2_of_van_cuyck_2023():
    published = {
        "CO32": (0.13, 0.37, 0.46),
        "CO43": (0.51, 0.82, 0.95),
        "CO54": (0.89, 1.28, 1.43),
        "CO65": (1.27, 1.73, 1.92),
        "CO76": (1.65, 2.19, 2.4),
        "CO87": (2.02, 2.64, 2.89),
        "CI10": (0.61, 0.95, 1.08),
        "CI21": (1.65, 2.20, 2.41),
        "CII": (5.23, 6.51, 7.02),
    }
    for column, nu in enumerate((305, 253, 237)):
        assert line_redshifts(nu) == pytest.approx(
            {line: z[column] for line, z in published.items()},
            abs=0.008,  # the paper rounds, and puts CO at J x 115.27 GHz
        )


@pytest.mark.slow
def test_sides_s_distances():
    z = np.array([0.027082, 2, 9.951501])
    distance = (1 + z) * SIDES_COSMOLOGY.comoving_distance(z)
    assert distance == pytest.approx([122.324, 15934.6, 105556.2], rel=5e-5)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"co.norm": 1.0}, "co: there is no parameter 'norm'"),
        ({"co.scatter": -0.2}, "co: scatter = -0.2 is outside"),
        ({"co.slope.x": 1.0}, "one parameter"),
        ({"co.clump_ladder": [1.0, 2.0]}, "J = 1 to 8"),
        ({"masses.log10_M_min": 1e7}, "log10_M_min = 1e\\+07 is outside"),
        ({"masses.phi1": [0.0]}, "phi1 has 1 entries"),
        ({"bright.log10_M": [1e9] * 8}, "logarithms"),
        ({"z_range": (3, 1)}, "must ascend"),
    ],
)
def test_bad_parameters_are_named(values, message):
    with pytest.raises(InputError, match=message):
        SkyModel().changed(values)
