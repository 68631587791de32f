"""The default model against pyccl's tables. 0.5% is their 0.12% and our 0.3%, rounded up."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import COSMOLOGY, TRACERS, model, reference, sky_of, spectra, tomography
from numpy.testing import assert_allclose

from faintline import Analysis
from faintline.likelihoods import MeanIntensityLikelihood, MeanLevels
from faintline.physics.units import THOMSON_OVER_REST_ENERGY
from faintline.theory import Band, CMBLensing, Galaxies, Occupation, Pressure, RedshiftDistribution, dust
from faintline.theory.engine.grids import Grids
from faintline.theory.halo_integrals import HaloMean
from faintline.theory.profiles import GalaxyProfile

TOLERANCE = 5e-3
SKY = sky_of(Band)
DEFAULTS = {name: np.array([p.default]) for name, p in SKY.parameters.items() if p.default is not None}
GRIDS = Grids(
    {"log10_M_min": (10, 10), "sigma_M": (0.707, 0.707)}, redshift=4, frequency=2, mass=12, multipole=3
)


def halo_mean(profile, z, biased):
    return HaloMean(COSMOLOGY, profile, biased).on(np.column_stack([z, 0 * z]), GRIDS)(DEFAULTS)[:, 0]


def likelihood_of(table, first, second):
    """The table's rows, which hold every pair at every multipole."""
    ell = np.unique(table["ell"])
    return spectra(np.column_stack([first, second])[:: ell.size], ell)


def bands(column):
    return [f"p{nu}" for nu in column]


def test_emissivity():
    table = reference("emissivity")
    ln_a = np.log1p(table["z"])[:, None]
    sed = dust.DustModel().spectrum(ln_a, DEFAULTS)(table["nu_GHz"][:, None], np.exp(ln_a))[:, 0]
    assert_allclose(sed, table["sed"], rtol=1e-5)
    evolution = dust.DustModel().evolution(ln_a, GRIDS)(DEFAULTS)[:, 0]
    emissivity = sed * evolution * halo_mean(GalaxyProfile(), table["z"], False)
    assert_allclose(emissivity / (4 * np.pi), table["j_Jy_per_Mpc_sr"], rtol=TOLERANCE)


def test_cib_bias():
    table = reference("cib_bias")
    biased, plain = (halo_mean(GalaxyProfile(), table["z"], weight) for weight in (True, False))
    assert_allclose(biased / plain, table["b_cib"], rtol=TOLERANCE)


def test_mean_pressure():
    table = reference("tsz_bpe")
    assert_allclose(halo_mean(Pressure(), table["z"], False), table["Pe_eV_cm3"], rtol=TOLERANCE)
    assert_allclose(halo_mean(Pressure(), table["z"], True), table["bPe_eV_cm3"], rtol=TOLERANCE)


def test_thin_tomographic_bins_give_the_tabulated_emissivity_and_pressure():
    cib, gas, table = reference("cib_bias"), reference("tsz_bpe"), reference("emissivity")
    path = 299792.458 / reference("background")["H_km_s_Mpc"] / (1 + cib["z"])
    edges = np.add.outer(cib["z"], [-1e-4, 1e-4]).ravel()
    ours = model(SKY, tomography(["p545", "y"], edges)).reshape(2, -1)[:, ::2]
    emissivity = table["j_Jy_per_Mpc_sr"][table["nu_GHz"] == 545]
    expected = path * [cib["b_cib"] * emissivity, THOMSON_OVER_REST_ENERGY * gas["bPe_eV_cm3"]]
    assert_allclose(ours, expected, rtol=TOLERANCE)


def test_mean_intensity():
    table = reference("mean_intensity")
    data = MeanLevels(field=bands(table["nu_GHz"]), value=np.ones(4), covariance=np.ones(4))
    assert_allclose(model(SKY, MeanIntensityLikelihood(data)), table["I_Jy_sr"], rtol=TOLERANCE)


def test_cib_times_tracer():
    table = reference("cl_cib_x_tracer")
    ours = model(SKY, likelihood_of(table, bands(table["nu_GHz"]), table["tracer"]))
    assert_allclose(ours, table["cl_2h_Jy_sr"], rtol=TOLERANCE)


def test_y_times_tracer():
    table = reference("cl_y_x_tracer")
    ours = model(SKY, likelihood_of(table, ["y"] * len(table), table["tracer"]))
    assert_allclose(ours, table["cl_2h"], rtol=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "column"), [("cl_cib_x_tracer", "cl_2h_k0_Jy_sr"), ("cl_y_x_tracer", "cl_2h_k0")]
)
def test_scale_independent_bias_columns(name, column):
    """These follow from b dX/dz by a plain Limber sum, which thin tomographic bins supply."""
    table = reference(name)
    fields = np.array(bands(table["nu_GHz"]) if "nu_GHz" in table.dtype.names else ["y"] * len(table))
    for tracer, galaxies in TRACERS.items():
        edges = np.linspace(*galaxies.nz.z[[0, -1]], 61)
        z, distance = (edges[1:] + edges[:-1]) / 2, COSMOLOGY.comoving_distance((edges[1:] + edges[:-1]) / 2)
        for field in set(fields):
            rows = table[(fields == field) & (table["tracer"] == tracer)]
            weight = model(SKY, tomography([field], edges)) * galaxies.nz(z) * galaxies.bias * np.diff(edges)
            power = COSMOLOGY.linear_power((rows["ell"][:, None] + 0.5) / distance, z)
            ours = power @ (weight * COSMOLOGY.hubble(z) / 299792.458 / distance**2)
            assert_allclose(ours, rows[column], rtol=TOLERANCE)


def test_tracer_auto():
    table = reference("cl_tracer_auto")
    ours = model(SKY, likelihood_of(table, table["tracer"], table["tracer"]))
    assert_allclose(ours, table["cl_linear"], rtol=TOLERANCE)


def test_cib_one_and_two_halo_terms():
    table = reference("cl_cib_x_cib")
    likelihood = likelihood_of(table, bands(table["nu1_GHz"]), bands(table["nu2_GHz"]))
    parts = Analysis(SKY, {"cib": likelihood}, {}).components()["cib"]
    assert_allclose(parts["dust, one-halo"], table["cl_1h_Jy2_sr"], rtol=TOLERANCE)
    assert_allclose(parts["dust, two-halo"], table["cl_2h_Jy2_sr"], rtol=TOLERANCE)


@pytest.mark.filterwarnings("ignore::faintline.ModelWarning")  # pyccl's values are Limber's too
def test_halo_occupations_and_lensing():
    nz = RedshiftDistribution.gaussian(0.7, 0.2, 0.2, 1.4)
    tilts = {
        "log10_M_min": -0.8,
        "sigma_lnM": 0.3,
        "log10_M0": -0.5,
        "log10_M1": 0.4,
        "alpha": -0.3,
        "f_c": 0.2,
    }
    tilts = {f"{name}_tilt": tilt for name, tilt in tilts.items()}
    samples = {
        "plain": Occupation(),
        "evolving": Occupation(
            12.6, 0.7, 12.3, 13.6, 1.2, 0.7, **tilts, a_pivot=0.6, beta_g=1.5, beta_max=1.3
        ),
        "orphans": Occupation(log10_M0=11.5, needs_central=False),
    }
    fields = {name: Galaxies(nz, hod=hod) for name, hod in samples.items()}
    sky = sky_of(Band, kappa=CMBLensing(), unbiased=Galaxies(nz, 1.0), **fields)
    table = reference("cl_haloes_lensing")
    likelihood = replace(likelihood_of(table, table["field1"], table["field2"]), limber=True)
    parts = Analysis(sky, {"data": likelihood}, {}).components()["data"]
    assert_allclose(sum(parts.values()), table["one_halo"] + table["two_halo"], rtol=TOLERANCE)
    has_dust = table["field1"] == "p545"
    assert_allclose(parts["dust, one-halo"][has_dust], table["one_halo"][has_dust], rtol=TOLERANCE)
