from dataclasses import replace

import camb
import numpy as np
import pytest
from fitting import COSMOLOGY, reference
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.physics import cosmology as module
from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology, camb_settings

# The reference tables are good to 0.12%, which leaves room for our own 0.3%.
TOLERANCE = 5e-3


def test_background_matches_pyccl():
    table = reference("background")
    z = table["z"]
    assert_allclose(COSMOLOGY.comoving_distance(z), table["chi_Mpc"], rtol=1e-4)
    assert_allclose(COSMOLOGY.redshift_at(table["chi_Mpc"]), z, rtol=1e-4)
    assert_allclose(COSMOLOGY.hubble(z), table["H_km_s_Mpc"], rtol=1e-4)
    assert_allclose(COSMOLOGY.matter_fraction(z), table["Omega_m_z"], rtol=1e-4)
    mass = 4 / 3 * np.pi * (8 / COSMOLOGY.h) ** 3 * COSMOLOGY.matter_density
    assert_allclose(haloes.sigma(COSMOLOGY, mass, z), table["sigma8_z"], rtol=TOLERANCE)


def test_linear_power_matches_pyccl():
    table = reference("pk_linear")
    assert_allclose(COSMOLOGY.linear_power(table["k_invMpc"], table["z"]), table["P_Mpc3"], rtol=TOLERANCE)


def test_halo_ingredients_match_pyccl():
    table = reference("halo_ingredients")
    arguments = COSMOLOGY, 10 ** table["log10M"], table["z"]
    critical = 500 / COSMOLOGY.matter_fraction(table["z"])
    ours = {
        "sigma": haloes.sigma(*arguments),
        "dndlog10M_200m": np.log(10) * haloes.mass_function(*arguments),
        "bias_200m": haloes.halo_bias(*arguments),
        "conc_200m": haloes.concentration(*arguments),
        "dndlog10M_500c": np.log(10) * haloes.mass_function(*arguments, critical),
        "bias_500c": haloes.halo_bias(*arguments, critical),
    }
    for column, values in ours.items():
        assert_allclose(values, table[column], rtol=TOLERANCE, err_msg=column)


def test_a_converted_mass_lies_on_the_same_nfw_profile():
    mass, z = np.logspace(10, 16, 7), 1.0
    converted = haloes.convert_mass(COSMOLOGY, mass, z, 700.0)
    c = haloes.concentration(COSMOLOGY, mass, z)
    x = c * haloes.halo_radius(COSMOLOGY, converted, 700.0) / haloes.halo_radius(COSMOLOGY, mass)
    assert_allclose(converted / mass, (np.log1p(x) - x / (1 + x)) / (np.log1p(c) - c / (1 + c)), rtol=1e-6)


def test_power_keeps_falling_beyond_its_table():
    low, high = COSMOLOGY.linear_power([[1e-6, 1e-5], [1e3, 1e4]], 1.0)
    assert np.log10(low[1] / low[0]) == pytest.approx(COSMOLOGY.n_s, abs=0.01)
    assert -3 < np.log10(high[1] / high[0]) < -2.6  # n_s - 4, less a logarithm


def test_redshifts_beyond_the_table_are_refused():
    with pytest.raises(InputError, match="between 0 and 20"):
        COSMOLOGY.linear_power(0.1, 25.0)


def test_hubble_constant_in_place_of_h_is_refused():
    with pytest.raises(InputError, match=r"h = 67\.66"):
        Cosmology(h=67.66)


def test_halofit_and_units_at_another_h_match_camb_run_directly():
    import camb

    ours = Cosmology(h=0.5, m_nu=0.0, power="halofit")
    settings = camb.set_params(
        H0=50, ombh2=0.049 / 4, omch2=0.2607 / 4, mnu=0, As=2.105e-9, ns=0.9665, halofit_version="takahashi"
    )
    settings.WantCls = False
    settings.set_matter_power(redshifts=[0.55], kmax=20, nonlinear=True)
    k_in_h, _, (power_in_h,) = camb.get_results(settings).get_matter_power_spectrum(0.01, 2, 30)
    assert_allclose(ours.matter_power(0.5 * k_in_h, 0.55), power_in_h / 0.5**3, rtol=TOLERANCE)
    assert ours.matter_power(1.0, 0.55) > 2 * ours.linear_power(1.0, 0.55)


def test_tables_are_cached_and_a_damaged_or_unwritable_cache_is_harmless(tmp_path, monkeypatch):
    arrays, runs = module._tables(COSMOLOGY)._arrays, []
    monkeypatch.setattr(module, "_run_camb", lambda cosmology: runs.append(cosmology) or arrays)
    monkeypatch.setenv("FAINTLINE_CACHE", str(tmp_path))
    load = module._tables.__wrapped__
    load(COSMOLOGY)
    load(Cosmology(m_nu=0))
    assert len(runs) == 1
    (stored,) = tmp_path.iterdir()
    stored.write_bytes(stored.read_bytes()[:1000])
    load(COSMOLOGY)
    monkeypatch.setenv("FAINTLINE_CACHE", str(stored / "below-a-file"))
    assert load(COSMOLOGY).distance(1.0) == COSMOLOGY.comoving_distance(np.e - 1)
    assert len(runs) == 3


@pytest.mark.slow
def test_halofit_holds_up_to_the_redshift_where_camb_drops_it():
    import camb

    ours, z, k = Cosmology(power="halofit"), np.array([6, 6.5, 7, 7.5, 8, 9, 10]), [1.0, 10, 50]
    settings = module.camb_settings(ours, WantCls=False)
    settings.set_matter_power(redshifts=z[::-1], kmax=module.K_MAX, nonlinear=True, silent=True)
    table = camb.get_results(settings).get_matter_power_interpolator(True, hubble_units=False, k_hunit=False)
    assert_allclose(ours.matter_power(k, z[:, None]), table.P(z, k), rtol=TOLERANCE)


def test_the_cmbs_lensed_tail():
    # In uK^2, from CAMB 2.0.5 with lmax = 14,000. Past 8000 ours is a power law, good to 1%, and
    # CAMB 1.6 starts it 1.2% low, because it needs a wider margin of multipoles for lensing.
    ell, expected = np.array([3000, 4000, 6000, 10_000]), [28.226, 3.925, 0.576, 0.2026]
    ours = ell * (ell + 1) / (2 * np.pi) * Cosmology().cmb_power(ell) * 1e12
    assert_allclose(ours[:3], expected[:3], rtol=0.015)
    assert_allclose(ours[3], expected[3], rtol=0.025)


def test_sigma_8_sets_the_amplitude_that_camb_needs_for_it():
    cosmology = Cosmology(sigma_8=0.75, n_s=0.9)
    settings = camb_settings(cosmology, WantCls=False)
    settings.set_matter_power(redshifts=[0], kmax=5, k_per_logint=30, silent=True)
    assert camb.get_results(settings).get_sigma8_0() == pytest.approx(0.75, rel=3e-4)  # CAMB's own accuracy
    assert replace(cosmology, n_s=1.0).rms_8 == pytest.approx(0.75)
    assert cosmology.changed(A_s=4 * cosmology.A_s).rms_8 == pytest.approx(1.5)
    with pytest.raises(InputError, match="give one"):
        Cosmology(A_s=2e-9, sigma_8=0.8)
