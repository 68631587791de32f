"""Correlations along the line of sight, against CAMB and against the Bessel integral itself."""

import warnings
from itertools import pairwise

import numpy as np
import pytest
from camb_shells import camb_spectra
from fitting import COSMOLOGY, TRACERS, model, spectra
from scipy.special import spherical_jn

from faintline import Analysis, InputError, ModelWarning, Uniform
from faintline.core.quadrature import gauss_legendre
from faintline.forecast import channel_shells, even_channels, shell_spectra
from faintline.likelihoods import Bandpowers, ChannelLikelihood, Windows
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution, Sky

CII = 1900.54
TopHat = RedshiftDistribution.tophat


def over_auto_power(ours, theirs):
    auto = np.sqrt(np.einsum("lii->li", theirs))
    return (np.abs(ours - theirs) / auto[:, None] / auto[:, :, None]).max()


@pytest.mark.parametrize(
    ("z", "sigma", "rsd", "boost"),
    [
        (2.25, 0.01, True, 1),
        pytest.param(2.25, 0.01, False, 1, marks=pytest.mark.slow),
        pytest.param(2.25, 0.003, True, 3, marks=pytest.mark.slow),  # CAMB needs finer steps for these
        pytest.param(0.5, 0.03, True, 1, marks=pytest.mark.slow),
        pytest.param(6.0, 0.02, True, 2, marks=pytest.mark.slow),
    ],
)
def test_against_camb(z, sigma, rsd, boost):
    centres, ell = z + 2 * sigma * np.arange(5), np.array([2, 5, 10, 30, 100, 200, 300])
    shells = [RedshiftDistribution.gaussian(centre, sigma) for centre in centres]
    ours = shell_spectra(COSMOLOGY, shells, ell, 2.0, rsd=rsd)
    theirs = camb_spectra(COSMOLOGY, centres, sigma, ell, 2.0, rsd=rsd, boost=boost)
    errors = over_auto_power(ours, theirs), over_auto_power(ours[3:], theirs[3:])
    print(f"z = {z}, sigma = {sigma}, rsd = {rsd}: {errors[0]:.2%}, and {errors[1]:.2%} from ell = 30")
    assert errors[0] < 0.03  # the flat sky and the periodic transform cost most at ell = 2
    assert errors[1] < 0.01


def test_sharp_channels_against_spherical_bessel_functions():
    edges, ell = np.array([0.2, 0.202, 0.204, 0.21]), 20
    k, dk = gauss_legendre(np.linspace(1e-3, 2.0, 1500), 4)
    transfers = []
    for low, high in pairwise(edges):
        z, dz = gauss_legendre(np.array([low, high]), 40)
        bessel = spherical_jn(ell, k[:, None] * COSMOLOGY.comoving_distance(z))
        transfers.append(bessel @ dz / (high - low) * COSMOLOGY.matter_power(k, z.mean()) ** 0.5)
    exact = 2 / np.pi * (transfers * k**2 * dk) @ np.transpose(transfers)
    ours = shell_spectra(COSMOLOGY, list(map(TopHat, edges, edges[1:])), [ell], rsd=False)
    assert over_auto_power(ours, exact[None]) < 0.005  # the flat sky, and the truncated sum over k


def channel_model(sky, pairs, ell, *, rsd=False, **values):
    with warnings.catch_warnings(action="error", category=ModelWarning):
        return model(sky, ChannelLikelihood(spectra(pairs, ell).data, rsd=rsd), **values).reshape(
            -1, len(ell)
        )


@pytest.mark.parametrize("rsd", [False, True])
def test_a_fit_sees_lines_and_galaxies_through_the_same_correlations(rsd):
    bands, ell = even_channels(583, 586, 3), [30, 300]
    shells = channel_shells(bands, CII)
    fields = {f"c{i}": Intensity(band) for i, band in enumerate(bands)} | {"g": Galaxies(shells[0], 2.5)}
    sky = Sky(fields, COSMOLOGY, z_pivot=CII / 584.5 - 1)
    pairs = [("g", "g"), ("c0", "g"), ("g", "c1"), ("c2", "g"), ("c0", "c1")]
    likelihood = ChannelLikelihood(spectra(pairs, ell).data, rsd=rsd)
    analysis = Analysis(sky, {"data": likelihood}, {"r_CII": Uniform(0, 0.01)})
    parts, line = analysis.components()["data"], analysis.derived(analysis.prior.start)
    bias = [*[line["bI_CII"] / line["I_CII"]] * 3, 2.5]
    expected = shell_spectra(COSMOLOGY, [*shells, shells[0]], ell, bias, rsd=rsd)
    assert not analysis.warnings
    assert parts["galaxies"][:2] == pytest.approx(expected[:, 3, 3], rel=2e-3)
    # The line's intensity changes by 0.5% between channels, and its bias with scale by less.
    found = parts["CII"][2:].reshape(4, 2) / line["I_CII"] ** np.array([1, 1, 1, 2])[:, None]
    assert found == pytest.approx(expected[:, [0, 1, 2, 0], [3, 3, 3, 1]].T, rel=0.015)


def test_limber_warns_for_thin_shells_and_is_recovered_for_thick_ones():
    sky = Sky(
        TRACERS | {"thin": Galaxies(TopHat(2.4, 2.41), 2), "p545": Intensity(Band.planck(545))}, COSMOLOGY
    )
    with pytest.warns(ModelWarning, match="thin x thin at ell = 100: the Limber approximation is off"):
        limber = model(sky, spectra([("thin", "thin")], [100], limber=True))
    assert limber / channel_model(sky, [("thin", "thin")], [100]) > 4
    pairs, ell = [("qso", "qso"), ("lrg", "lrg"), ("qso", "p545"), ("p545", "p545")], [300, 1000]
    expected = model(sky, spectra(pairs, ell, limber=True), r_CII=0.01)
    assert channel_model(sky, pairs, ell, rsd=True, r_CII=0.01).ravel() == pytest.approx(expected, rel=5e-3)


def test_windows_and_z_range_apply_to_the_correction():
    bands = even_channels(583, 585, 2)
    fields = {"a": Intensity(bands[0]), "b": Intensity(bands[1]), "g": Galaxies(TopHat(2.25, 2.26), 2)}
    sky = Sky(fields, COSMOLOGY)
    data = Bandpowers(
        field1=["g"], field2=["g"], windows=Windows.top_hats([40], [900]), value=[1], covariance=[1]
    )
    expected = shell_spectra(COSMOLOGY, [fields["g"].nz], np.arange(40, 901), 2).mean()
    assert model(sky, ChannelLikelihood(data)) == pytest.approx(expected, rel=1e-3)
    near = Sky(fields, COSMOLOGY, z_range=(0.1, 2.0))
    with_line, without = (channel_model(near, [("a", "b"), ("a", "g")], [100], r_CII=r) for r in (0.01, 0))
    assert with_line[0] == pytest.approx(without[0], rel=1e-3)
    assert with_line[1] > 3 * without[1]


def test_growth_rate_and_cmb():
    z = np.array([0.0, 1.0, 3.0])
    # The power law is itself good to 0.6%.
    assert COSMOLOGY.growth_rate(z) == pytest.approx(COSMOLOGY.matter_fraction(z) ** 0.55, rel=0.01)
    first_peak = 220 * 221 / (2 * np.pi) * COSMOLOGY.cmb_power(220) * 1e12
    assert first_peak == pytest.approx(5730, rel=0.02)  # uK^2, as Planck measured it


def test_bad_shells():
    with pytest.raises(InputError, match="too deep"):
        shell_spectra(COSMOLOGY, [TopHat(0, 3)], [100])
    with pytest.raises(InputError, match="too many"):
        shell_spectra(COSMOLOGY, [TopHat(2, 2 + 1e-7)], [100])
    with pytest.raises(InputError, match="from 1 upward"):
        shell_spectra(COSMOLOGY, [TopHat(2, 2.1)], [np.nan])
