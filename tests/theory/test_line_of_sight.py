"""The default spectra where Limber's approximation fails, against integrals over Bessel functions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY, model, sky_of, spectra, tomography
from scipy.special import spherical_jn

import faintline
from faintline import Analysis, InputError, LineModel, ModelWarning, Uniform
from faintline.forecast import Depth, Survey, analysis_fisher
from faintline.io.measurements import read_tomography, write_measurement
from faintline.likelihoods import LinearLikelihood, reconstruct_sed
from faintline.theory import Band, CMBLensing, Galaxies, Intensity, RedshiftDistribution, Sky
from faintline.theory.lensing import convergence_kernel, deflection_factor

TopHat = RedshiftDistribution.tophat
EDGES = (2.3969, 2.4029)
SKY = sky_of(
    ch=Intensity(Band.top_hat(559, 1.0)),
    gal=Galaxies(TopHat(*EDGES), 2.0),
    thin=Galaxies(TopHat(0.3, 0.31), 1.5),
    next=Galaxies(TopHat(0.31, 0.32), 1.5),
    beside=Galaxies(TopHat(0.31, 0.8), 1.5),
    broad=Galaxies(RedshiftDistribution.smail(2, 1.5, 0.15, z_max=1.0), 1.2),
    kappa=CMBLensing(),
)
LINE = {"r_CII": 0.004}


def bessel_spectrum(pair, ell):
    """2 / pi times the integral of k^2 P T_a T_b, where T sums b j - f j'' along the line of sight."""
    k, x = np.arange(1e-4, 0.6, 2e-4), np.arange(0, 7000, 0.02)
    bessel = spherical_jn(ell, x)
    curvature, transfers = np.gradient(np.gradient(bessel, x), x), []
    for field in (SKY[name] for name in pair):
        is_lensing = isinstance(field, CMBLensing)
        edges = np.geomspace(*(1 + np.array((1e-3, 20) if is_lensing else field.nz.z[[0, -1]])), 601) - 1
        z = (edges[1:] + edges[:-1]) / 2
        step = np.diff(edges) * np.sqrt(COSMOLOGY.linear_power(0.01, z) / COSMOLOGY.linear_power(0.01, 0))
        at = np.rint(np.outer(k, COSMOLOGY.comoving_distance(z)) / 0.02).astype(int)
        if is_lensing:
            transfers.append(
                bessel[at] @ (step * convergence_kernel(COSMOLOGY).function(z)) * deflection_factor(ell)
            )
        else:
            transfers.append(
                (field.bias * bessel[at] - COSMOLOGY.growth_rate(z) * curvature[at]) @ (step * field.nz(z))
            )
    return 2 / np.pi * np.trapezoid(k**2 * COSMOLOGY.linear_power(k, 0) * np.prod(transfers, axis=0), k)


@pytest.mark.parametrize(
    ("pair", "ell"),
    [
        (("thin", "thin"), 60),
        (("thin", "next"), 60),
        (("thin", "beside"), 60),
        (("lrg", "lrg"), 10),
        (("broad", "broad"), 5),
        (("kappa", "qso"), 3),
    ],
)
def test_the_default_is_exact_where_limber_fails(pair, ell):
    exact = bessel_spectrum(pair, ell)
    tolerance = 0.015  # both truncate k, and the sky's curvature is kept only in part
    assert model(SKY, spectra([pair], [ell])) == pytest.approx(exact, rel=tolerance)
    with pytest.warns(ModelWarning, match="Limber approximation is off"):
        assert model(SKY, spectra([pair], [ell], limber=True)) != pytest.approx(exact, rel=1.5 * tolerance)


def test_a_fit_that_needs_no_correction_has_none():
    usual = faintline.load(CONFIGS / "planck_boss.toml")
    limber = usual.likelihoods | {"cross": replace(usual.likelihoods["cross"], limber=True)}
    demanded = Analysis(usual.sky, limber, usual.parameters)
    assert not demanded.warnings
    assert np.array_equal(usual.predict()["cross"], demanded.predict()["cross"])


def test_precise_data_get_a_correction_that_noisy_ones_do_not():
    noisy = spectra([("lrg", "lrg")], [50])
    exact = model(SKY, replace(noisy, limber=False))
    precise = replace(noisy, data=replace(noisy.data, value=exact, covariance=(exact / 100) ** 2))
    assert model(SKY, precise) == pytest.approx(exact, rel=1e-9)
    assert 0.003 < abs(model(SKY, noisy) / exact - 1) < 0.01


def test_shells_too_thin_to_correct_are_refused():
    with pytest.raises(InputError, match="too many to correlate"):
        model(sky_of(g=Galaxies(TopHat(2, 2 + 1e-7), 2.0)), spectra([("g", "g")], [100]))


@pytest.fixture(scope="module")
def channel():
    """A narrow channel crossed with its slice of galaxies, without noise, and the true b dI/dz there."""
    blank = spectra([("ch", "gal")], [200, 450, 800], limber=False, rsd=True)
    value = model(SKY, blank, **LINE)
    data = replace(blank.data, value=value, covariance=(value / 4) ** 2)
    return data, model(SKY, tomography(["ch"], EDGES), **LINE)


def test_the_sed_of_a_narrow_channel_is_its_tomography(channel):
    data, truth = channel
    assert reconstruct_sed(SKY, data).value == pytest.approx(truth, rel=0.01)  # the haloes' extent
    with pytest.raises(InputError, match="two or more bands of multipoles"):
        reconstruct_sed(SKY, data.select([0]))


def test_the_linear_model_has_the_halo_models_distortions(channel):
    sky = replace(SKY, z_pivot=2.4)
    linear = LinearLikelihood(channel[0], {"CII": "S"}, modes=["amplitude"], line_shot_noise=False)
    analysis = Analysis(sky, {"data": linear}, {"S": Uniform(0, 1e6)})
    truth = Analysis(sky, {"data": tomography(["ch"], EDGES)}, LINE).derived([])["bI_CII"]
    assert analysis_fisher(analysis, fit=True).fiducial["S"] == pytest.approx(truth, rel=0.01)


def test_a_survey_has_distortions_unless_told_otherwise():
    depths = {"ch": Depth(1.0), "gal": Depth.of_galaxies(100)}
    usual, stated, without = (
        Survey(SKY, depths, 1000, [100, 300], cmb=False, rsd=rsd).blank_analysis(LINE).predict()["survey"]
        for rsd in (None, True, False)
    )
    assert usual == stated
    assert usual > 1.3 * without


def test_run_and_sed_use_the_default_and_the_resolved_config_repeats_it(command, channel):
    data, truth = channel
    write_measurement(data, Path("thin.csv"), [])
    Path("thin.toml").write_text(f"""
        cosmology.m_nu = 0.0
        fields.ch = {{ kind = "intensity", nu_GHz = 559, bandpass = {{ width_GHz = 1.0 }} }}
        fields.gal.kind = "galaxies"
        fields.gal.bias = 2.0
        fields.gal.nz = {{ form = "tophat", z_min = {EDGES[0]}, z_max = {EDGES[1]} }}
        likelihoods.x = {{ kind = "bandpowers", data = "thin.csv" }}
        parameters.r_CII = {{ min = -0.03, max = 0.03 }}
        parameters.share_CII_gal = 0
        sampler.ess = 200
        """)
    assert command("run", "thin.toml", "--no-plots")[0] == command("sed", "thin.toml", "--no-plots")[0] == 0
    assert faintline.load_run("chains/thin").best == pytest.approx(LINE, rel=3e-3)
    assert read_tomography("chains/thin/sed_x.csv").value == pytest.approx(truth, rel=0.01)


def test_a_line_that_changes_across_a_wide_band_is_the_sum_of_narrow_channels():
    nu, z = 1900.54 / 6, 5.0
    edges = nu * np.linspace(0.875, 1.125, 16)
    fields = {f"c{n}": Intensity(Band.top_hat(low + nu / 120, nu / 60)) for n, low in enumerate(edges[:-1])}
    channels = list(fields)
    fields["wide"] = Intensity(Band.top_hat(nu, nu / 4))
    fields["gal"] = Galaxies(RedshiftDistribution.tophat(1.02 * z, 1.07 * z), 2.0)
    sky = Sky(fields, lines={"CII": LineModel("padmanabhan19")})

    def mean(first, second):
        pairs = [(a, b) for a in first for b in second]
        return sky.spectra(pairs, [30, 100], limber=False, line_shot_noise=False, log10_L0=-40).mean(axis=0)

    # A wide band weighs its frequencies a little unevenly, by 1%. One shell for it is off by 23% and 290%.
    np.testing.assert_allclose(mean(["wide"], ["wide"]), mean(channels, channels), rtol=0.02)
    np.testing.assert_allclose(mean(["wide"], ["gal"]), mean(channels, ["gal"]), rtol=0.02)
