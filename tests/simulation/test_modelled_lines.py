"""Mock skies whose lines follow a LineModel."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.table import Table
from fitting import ROOT
from numpy.testing import assert_allclose

from faintline import InputError, LineModel, Uniform
from faintline.calibration.fields import draw_sky
from faintline.config.calibration import CalibrationConfig
from faintline.config.schema import read_config
from faintline.core.identity import Identity
from faintline.physics.halo_star_formation import GalaxyRates, silva15
from faintline.physics.lines import CO_LADDER, LINES_GHZ
from faintline.simulation import (
    CII,
    Clustering,
    Geometry,
    MockSky,
    SkyModel,
    StellarMasses,
    complete_catalogue,
)
from faintline.simulation.lines import luminosity_per_flux
from faintline.theory import Sky
from faintline.workflows.simulate import load_sky

COUNT = 40_000
SMALL = Geometry.regular((41, 41), band_GHz=(296, 304))
CONFIG = """
field.size_deg = 0.06
instrument.band_GHz = [296, 304]
sky.z_range = [5.1, 5.5]
[lines.CII]
relation = "schaerer20"
a = 1.1
"""


def twins(count=COUNT, z=3.0, **columns):
    """Galaxies that are all alike, in central haloes of 1e12 Msun."""
    usual = {"redshift": z, "ra": 1.0, "dec": 1.0, "Mstar": 1e10, "Mhalo": 1e12, "Mhost": 1e12}
    return Table(
        {name: np.broadcast_to(value, count).astype(float) for name, value in (usual | columns).items()}
    )


def luminosities(lines, *names, galaxies=None):
    table = complete_catalogue(twins() if galaxies is None else galaxies, SkyModel(lines=lines), 1, threads=1)
    z, distance, mu = (np.asarray(table[name], float) for name in ("redshift", "Dlum", "mu"))
    columns = {name: np.asarray(table["ICII_model" if name == "CII" else f"I{name}"]) for name in names}
    return [flux * luminosity_per_flux(LINES_GHZ[name], z, distance) / mu for name, flux in columns.items()]


def test_sides_own_relation_as_a_line_model_is_the_usual_sky():
    usual = SkyModel(z_range=(5.1, 5.5))
    modelled = replace(usual, lines={"CII": LineModel("delooze14", scatter=0.2, log10_norm=0.5)})
    first, second = (MockSky.draw(SMALL, model, 1, threads=1) for model in (usual, modelled))
    assert first.map(4, "CII").max() > 0
    assert_allclose(second.map(4, "CII", beam=False), 10**0.5 * first.map(4, "CII", beam=False), rtol=1e-5)
    assert all(
        np.array_equal(first.catalogue[name], second.catalogue[name]) for name in first.catalogue.columns
    )
    assert not any("lines" in name for name in Identity({"model": usual}).entries)


def test_a_polynomial_beyond_the_linear_still_sets_lagaches_relation():
    cii = CII(l18_slope=(1.4, -0.07, 0.01), l18_log10_norm=(7.0,), l18_scatter=0)
    table = complete_catalogue(twins(1, SFR=100.0), SkyModel(cii=cii), 1)
    assert table["LCII_Lagache"][0] == pytest.approx(10 ** (7 + 2 * (1.4 - 0.21 + 0.09)), rel=1e-6)
    assert not SkyModel(cii=replace(cii, model="L18")).in_theory("CII")


@pytest.mark.parametrize("keeps", ["mean", "median"])
def test_scatter_and_duty_cycle_give_the_closed_forms_moments(keeps):
    keys = {
        "star_formation": "silva15",
        "scatter": 0.15,
        "scatter_keeps": keeps,
        "sfr_scatter": 0.1,
        "duty": 0.6,
    }
    (found,) = luminosities({"CII": LineModel("schaerer20", **keys)}, "CII")
    a, s, t = 1.17, 0.15 * np.log(10), 0.1 * np.log(10)
    mean = (
        10**6.61 * silva15(1e12, 3.0) ** a * np.exp((a * a - a) * t**2 / 2 + (keeps == "median") * s**2 / 2)
    )
    # Three standard errors of 24,000 shining galaxies.
    assert np.mean(found > 0) == pytest.approx(0.6, abs=0.008)
    assert found[found > 0].mean() == pytest.approx(mean, rel=0.009)
    assert np.log(found[found > 0]).std() == pytest.approx(np.hypot(s, a * t), rel=0.014)


def test_lines_share_their_haloes_rate_and_duty_cycle_and_correlate_as_stated():
    keys = {"star_formation": "silva15", "scatter": 0.2, "sfr_scatter": 0.2}
    lines = {
        "CII": LineModel("delooze14", duty=0.5, **keys),
        "CO10": LineModel("li16", duty=0.8, correlation={"CII": -0.5}, **keys),
    }
    cii, co = luminosities(lines, "CII", "CO10")
    assert (co[cii > 0] > 0).all()
    covariance = np.cov(np.log10([cii[cii > 0], co[cii > 0]]))[0, 1]
    assert covariance == pytest.approx(0.2**2 * (1 / 1.37 - 0.5), abs=0.0015)  # three standard errors


def test_a_relation_of_halo_mass_keeps_to_its_haloes_and_redshifts():
    galaxies = twins(4, z=[3, 3, 3, 1], Mhalo=[1e12, 1e12, 1e9, 1e12], Mhost=[1e12, 1e13, 1e9, 1e12])
    model = LineModel("chung22", scatter=0)
    first, fourth = luminosities({"CO": model}, "CO10", "CO43", galaxies=galaxies)
    x = 1e12 / 10**12.3
    assert_allclose(first, np.array([1, 0, 0, 0]) * 4.9e-5 * 10**10.63 / (x**-2.85 + x**-0.42), rtol=1e-5)
    assert_allclose(fourth, CO_LADDER[3] * first, rtol=1e-5)
    own = LineModel(lambda M, z, per_mass=1e-6: per_mass * M, subhaloes=True)
    first, fourth = luminosities({"CO": model, "CO43": own}, "CO10", "CO43", galaxies=galaxies)
    assert_allclose(fourth, [1e6, 1e6, 0, 1e6], rtol=1e-5)


def test_a_line_of_haloes_has_the_theorys_intensity():
    model = SkyModel(
        z_range=(5, 5.6), masses=StellarMasses(6), lines={"CII": LineModel("silva15_m1", duty=0.5)}
    )
    geometry = Geometry.regular((61, 61), pixel_arcsec=40, band_GHz=(290, 312))
    sky, z = MockSky.draw(geometry, model, 1, threads=1), LINES_GHZ["CII"] / geometry.frequencies - 1

    def over_theory(component, lines):
        found = [sky.sources(channel, component) for channel in range(z.size)]
        mean = np.mean([np.sum(flux / sky.catalogue["mu"][rows]) for rows, flux in found]) / geometry.area_sr
        return mean / Sky(lines=lines).intensity("CII", z).mean()

    # The field's own density cancels against SIDES's line in it, but for a scatter of 8%.
    usual = over_theory("CII_DL14", replace(model, lines={}).in_theory("CII"))
    assert over_theory("CII", model.lines) == pytest.approx(usual, rel=0.24)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ({"OIII88": LineModel("harikane20")}, "lines.OIII88: mock skies do not hold"),
        ({"CII": LineModel("schechter")}, "schechter has no haloes"),
        ({"CII": LineModel("li16")}, "li16 is for CO10, not CII"),
        ({"CII": LineModel("delooze14", log10_norm="a")}, "needs a number.*lines.CII.log10_norm"),
        ({"CII": LineModel(lambda M, z, slope: M**slope)}, "default for the function's argument 'slope'"),
        ({"CII": LineModel(lambda M, z: -M, log10_M_min=11)}, "negative luminosity"),
        ({"CII": LineModel("delooze14", sigma_fog_Mpc=3)}, "velocities of their own"),
        ({"CII": LineModel("delooze14", correlation={"CO": 0.5})}, "CO is not another"),
        ({"CII": LineModel("delooze14", star_formation=GalaxyRates(StellarMasses(8)))}, "not this sky's"),
        ({"CII": LineModel("delooze14", z_range=(0, 5.3))}, "holds from z = 0 to 5.3"),
        ({"CII": LineModel(lambda M, z: M**0.5, log10_M_min=8)}, "too light to hold a mock galaxy"),
    ],
)
def test_what_cannot_be_drawn_is_refused_by_name(lines, message):
    with pytest.raises(InputError, match=message):
        MockSky.draw(SMALL, SkyModel(z_range=(5.1, 5.5), lines=lines), 1, threads=1)


def test_a_model_is_refused_beside_the_relation_that_it_replaces_or_without_haloes():
    model = SkyModel(z_range=(5.1, 5.5), lines={"CII": LineModel("padmanabhan19")})
    with pytest.raises(InputError, match="takes the place of the sky's `cii`"):
        model.changed({"cii.dl14_log10_norm": 7.3})
    with pytest.raises(InputError, match=r"lines\.CII needs haloes"):
        MockSky.draw(SMALL, replace(model, clustering=Clustering(enabled=False)), 1)


def test_the_command_draws_a_configs_line_and_its_resolved_config_remakes_it(command):
    Path("sky.toml").write_text(CONFIG)
    assert command("simulate", "sky.toml", "--no-plots", "--save-catalogue")[0] == 0
    table = load_sky("chains/sky/resolved.toml").catalogue
    assert_allclose(table["LCII_model"], 10**6.61 * np.asarray(table["SFR"]) ** 1.1, rtol=1e-5)
    assert np.array_equal(Table.read("chains/sky/catalogue.fits")["ICII_model"], table["ICII_model"])


def test_a_calibration_draws_a_line_models_numbers(tmp_path):
    def plan(draws):
        spectra = "[spectra]\nchannels_GHz = [300]\nk_edges = [0.4, 0.7, 1, 1.3]\n[draws]\n"
        (tmp_path / "c.toml").write_text(CONFIG.replace("296, 304", "270, 304") + spectra + draws)
        return read_config(tmp_path / "c.toml", CalibrationConfig).plan(tmp_path)

    drawing = plan("lines.CII.b = { min = 6, max = 7 }\nlines.CII.scatter = { min = 0, max = 1e-9 }")
    assert drawing.draws["lines.CII.b"] == Uniform(6, 7)
    sky, (b, _) = draw_sky(drawing, 1)
    assert_allclose(sky.catalogue["LCII_model"], 10**b * np.asarray(sky.catalogue["SFR"]) ** 1.1, rtol=1e-5)
    for key, message in (
        ("CII.widths", "true or false"),
        ("CO.scatter", "no parameter 'CO'"),
        ("CII.duty", "range"),
    ):
        with pytest.raises(InputError, match=message):
            plan(f"lines.{key} = {{ min = 0.5, max = 2 }}")


@pytest.mark.slow
def test_theory_is_the_mean_of_many_fields():
    sys.path.insert(0, str(ROOT / "benchmarks"))
    from line_models import mean_ratios

    (_, unlensed), (_, errors) = mean_ratios("3", skies=12, seed=5)
    # Intensity, shot noise and clustering, to the tolerance that is promised and two standard errors.
    assert (np.abs(unlensed - 1) < np.array([0.05, 0.1, 0.1, 0.1]) + 2 * errors).all()


def test_centrals_and_satellites_form_stars_as_in_maniyars_model():
    """At z = 3 the authors' code gives the central 1151.5 Msun/yr, and a lone 1e12 Msun 29.702."""
    keys = {"log10_M_eta": np.log10(5.34372e12), "eta_max": 0.5126, "sigma_eta": 1.2483}
    lines = {"CII": LineModel("delooze14", star_formation="maniyar21", scatter=0, **keys)}
    host = 10**13.5 / 0.9821  # M200m, from M200c
    galaxies = twins(4, Mhost=host, Mhalo=host * np.array([1, 10**-1.5, 10**-0.5, 0.8]))
    (light,) = luminosities(lines, "CII", galaxies=galaxies)
    capped = 1151.5 * 10**-0.5 / (1 - 0.3085)
    assert_allclose(light / 10**7.06, [1151.5, 29.702, capped, 0], rtol=5e-3)
