from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from real_cubes import PLAIN, Effects, observe, write_fits
from scipy.stats import norm

from faintline.io.cube_reader import open_cube
from faintline.physics.lines import INTERLOPERS
from faintline.simulation import Geometry, MassLimits, MockSky, SkyModel
from faintline.simulation.continuum import continuum_flux

GEOMETRY = Geometry.regular((48, 60))
MODEL = SkyModel()
C = 299792.458
QUIET = replace(PLAIN, noise_Jy_sr=0)
LINES_ONLY = replace(QUIET, continuum=0)
SINGLE = 1e-5  # sums and Fourier transforms in single precision


@pytest.fixture(scope="module")
def galaxies():
    return MockSky.draw(GEOMETRY, MODEL, 1, threads=1).catalogue


def seen(galaxies, effects, seed=0, geometry=GEOMETRY, **options):
    return observe(galaxies, geometry, MODEL.dust, np.random.default_rng(seed), effects, **options)


def sky(galaxies, effects, **changes):
    return seen(galaxies, replace(effects, **changes)).splits[0].data.astype(float)


def fluxes(cube):
    return cube.sum(axis=(1, 2), dtype=float) * GEOMETRY.pixel_sr


def emitter(galaxies, nu_GHz, mass=10**10.5):
    """One galaxy with 2 Jy km/s of [CII], off the centre of the pixel (20, 31)."""
    one = galaxies[:1].copy()
    for line in INTERLOPERS.values():
        one[line.columns[0]] = 0.0
    one["ra"], one["dec"] = GEOMETRY.sky_coordinates([20.4], [30.6])
    one["redshift"], one["Mstar"], one["ICII_de_Looze"] = [1900.54 / nu_GHz - 1], [mass], [2.0]
    return one


def noise(galaxies, effects, **changes):
    """Both splits of an empty sky, and the weights."""
    result = seen(galaxies[:0], replace(effects, **changes), geometry=Geometry.regular((96, 100)))
    return np.array([split.data for split in result.splits], float), result.weights


@pytest.mark.parametrize(("width", "mass"), [(300, 10**10.5), (2000, 1e12)])
@pytest.mark.parametrize("nu", [250.42, 305.6, 124.4])
@pytest.mark.parametrize("hann", [False, True])
def test_a_line_is_a_gaussian_integrated_over_channels(galaxies, width, mass, nu, hann):
    cube = sky(emitter(galaxies, nu, mass), LINES_ONLY, line_width_km_s=width, hann=hann)
    sigma = width * (mass / 10**10.5) ** 0.25 / 2.354820 * nu / C
    shares = np.diff(norm.cdf(np.arange(123.5, 307), nu, sigma))
    expected = np.convolve(shares, [0.25, 0.5, 0.25] if hann else [0, 1, 0], "valid")
    np.testing.assert_allclose(fluxes(cube) / (2 * nu / C), expected, atol=SINGLE)


def test_a_point_has_the_beams_shape_about_its_pixel(galaxies):
    image = sky(emitter(galaxies, 250.2), LINES_ONLY)[125]
    sigma = GEOMETRY.beam_sigma_arcsec[125] / 5
    y, x = np.indices(GEOMETRY.shape)
    peak = 2 * 250.2 / C / (2 * np.pi * sigma**2 * GEOMETRY.pixel_sr)
    expected = np.exp(-((y - 20) ** 2 + (x - 31) ** 2) / (2 * sigma**2))
    np.testing.assert_allclose(image / peak, expected, atol=SINGLE)


def test_every_line_keeps_its_flux_and_takes_its_factors(galaxies):
    z, edges = np.asarray(galaxies["redshift"], float), np.arange(124.5, 306)
    factor = np.where(MassLimits().selects(z, galaxies["Mstar"]), 2, 2 * 3)
    lines = [(line.nu_GHz, factor * galaxies[line.columns[0]]) for line in INTERLOPERS.values()]
    expected = sum(
        np.histogram(rest / (1 + z), edges, weights=np.asarray(flux) * rest / (1 + z) / C)[0]
        for rest, flux in [*lines, (1900.54, 5 * galaxies["ICII_de_Looze"])]
    )
    cube = sky(galaxies, LINES_ONLY, interlopers=2, faint=3, cii=5)
    np.testing.assert_allclose(fluxes(cube), expected, rtol=SINGLE)


def test_the_dust_of_each_pixel_is_that_of_its_galaxies(galaxies):
    cube = sky(galaxies, QUIET, interlopers=0, cii=0, beam=False)[::12]
    pixel = GEOMETRY.pixel_of(galaxies["ra"], galaxies["dec"])
    exact = continuum_flux(galaxies, MODEL.dust, GEOMETRY.frequencies[::12])
    expected = np.reshape([np.bincount(pixel, row, 48 * 60) for row in exact], cube.shape) / GEOMETRY.pixel_sr
    error = np.sqrt(((cube - expected) ** 2).sum(axis=(1, 2)) / (expected**2).sum(axis=(1, 2)))
    assert error.max() < 1e-4  # the interpolation, a hundredth of the gains' errors


def test_the_source_and_the_gains(galaxies):
    result = seen(galaxies[:0], replace(QUIET, source_mJy=30, gain_error=0.01))
    image = result.splits[0].at(237)
    assert np.unravel_index(image.argmax(), image.shape) == result.source_pixel
    assert fluxes(result.splits[0].data)[112] / result.gains[112] == pytest.approx(0.03, rel=SINGLE)
    np.testing.assert_array_equal(*(split.data for split in result.splits))
    assert result.gains.std() == pytest.approx(0.01, rel=0.16)  # 3 sigma for 181 channels


def test_the_filter_takes_the_power_that_its_table_says(galaxies):
    one, effects = emitter(galaxies, 250.2), replace(LINES_ONLY, beam=False)
    before, after = (abs(np.fft.fft2(sky(one, effects, filter_k=k)[125])) ** 2 for k in (0, 0.5))
    k = np.hypot(np.fft.fftfreq(48, 5 / 60)[:, None], np.fft.fftfreq(60, 5 / 60))
    np.testing.assert_allclose(after / before, (k**2 / (k**2 + 0.25)) ** 2, atol=SINGLE)
    table = Effects().transfer_table(GEOMETRY)
    assert table[0][0] == 0 and table[0][-1] > k.max()
    k = np.linspace(0, 8, 4000)
    # Straight lines between the rows.
    np.testing.assert_allclose(np.interp(k, *table), (k**2 / (k**2 + 0.05**2)) ** 2, atol=1e-3)


def test_the_truth_is_the_cii_alone_without_gains_filter_or_noise(galaxies):
    truth = seen(galaxies, Effects(cii=2), channels_GHz=[305, 237, 238]).cii
    alone = sky(galaxies, LINES_ONLY, interlopers=0, line_width_km_s=300, hann=True)[[180, 112, 113]]
    np.testing.assert_allclose(truth, 2 * alone, atol=SINGLE * truth.max())
    with pytest.raises(ValueError, match="outside the band"):
        seen(galaxies[:0], QUIET, channels_GHz=[306])


@pytest.mark.parametrize(("hann", "neighbours"), [(False, 0), (True, 2 / 3)])
def test_the_weights_are_the_inverse_variance_of_white_noise(galaxies, hann, neighbours):
    splits, weights = noise(galaxies, Effects(), stripes=0, atmosphere=0, source_mJy=0, hann=hann)
    assert (np.isnan(splits) == (weights == 0)).all()
    good, inside = weights.any(axis=(1, 2)), weights.any(axis=0)
    first, second = (splits * np.sqrt(weights / 2))[:, good][:, :, inside]
    unit = (first + second) / np.sqrt(2)
    # Five sigma for 7000 pixels, for 176 correlated channels, and for all the voxels.
    np.testing.assert_allclose(unit.std(axis=1), 1, atol=0.045)
    np.testing.assert_allclose(unit.std(axis=0), 1, atol=0.38)
    assert unit.std() == pytest.approx(1, abs=0.005)
    assert np.mean(first * second) == pytest.approx(0, abs=0.007)
    assert np.mean(unit[90:140] * unit[91:141]) == pytest.approx(neighbours, abs=0.015)

    rms = weights[good][:, inside] ** -0.5
    assert np.median(rms.min(axis=1)) == pytest.approx(1e4, rel=0.01)  # the flags move the median
    assert rms[0].max() / rms[0].min() == pytest.approx(3, rel=0.01)  # no pixel is on the very edge
    assert rms[:, 0].max() > 2 * rms[:, 0].min()
    flagged = GEOMETRY.frequencies[~good]
    assert flagged.size == 5 and (abs(flagged[:, None] - [301, 253, 237]) > 7).all()
    assert 0.6 < inside.mean() < 0.8 and not (inside[[0, -1]].any() or inside[:, [0, -1]].any())


def test_stripes_add_a_pink_spectrum_along_the_rows(galaxies):
    mean = noise(galaxies, PLAIN, stripes=0.3)[0].mean(axis=0) / 1e4
    assert mean.var() == pytest.approx(1 + 0.3**2, abs=0.005)  # 4 sigma
    power = (abs(np.fft.rfft(mean)) ** 2).mean(axis=(0, 1)) / 100
    pink = 1 / np.maximum(np.arange(51), 1)
    expected = 1 + 0.3**2 * pink * 100 / (2 * pink.sum() - pink[0] - pink[-1])
    np.testing.assert_allclose(power, expected, rtol=0.04)  # 4 sigma for 17,000 rows


def test_the_atmosphere_is_smooth_red_and_of_its_stated_level(galaxies):
    def atmosphere(seed):
        geometry = Geometry.regular((32, 32), channel_GHz=6)
        on, off = (seen(galaxies[:0], replace(PLAIN, atmosphere=a), seed, geometry).splits for a in (3, 0))
        return [(a.data - b.data) / 1e4 for a, b in zip(on, off, strict=True)]

    first, second = np.swapaxes([atmosphere(seed) for seed in range(30)], 0, 1)
    mean = (first + second) / 2
    # A few large modes hold most of the variance, so 30 skies give it to 4%.
    assert np.mean(mean**2) == pytest.approx(9, rel=0.12)
    assert abs(np.mean(first * second)) < 0.12 * np.mean(first**2)
    assert np.diff(mean, 2, axis=1).std() < 0.01 * mean.std()
    assert np.diff(mean, axis=2).std() < 0.6 * mean.std()  # white noise has 1.4


def test_the_survey_and_what_is_drawn_anew(galaxies):
    first, again, other = (seen(galaxies, Effects(), seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first.splits[1].data, again.splits[1].data)
    np.testing.assert_array_equal(first.weights, other.weights)
    assert first.source_pixel != other.source_pixel and (first.gains != other.gains).all()
    assert first.splits[0].synthetic and first.splits[0].data.dtype == np.float32
    survey, known = first.catalogue, MassLimits().selects(galaxies["redshift"], galaxies["Mstar"]).sum()
    assert survey.colnames == ["ra", "dec", "redshift", "Mstar"]
    assert MassLimits().selects(survey["redshift"], survey["Mstar"]).all()
    assert len(survey) == pytest.approx(0.8 * known, abs=3 * np.sqrt(0.16 * known))  # binomial
    assert len(seen(galaxies, QUIET).catalogue) == known


def test_the_files_are_measured(galaxies, command):
    result = seen(galaxies, Effects())
    paths = write_fits(result, "data")
    with open_cube(paths["split2"]) as cube:
        assert cube.geometry.has_pixels_of(GEOMETRY) and cube.synthetic
        np.testing.assert_allclose(cube[:, :], result.splits[1].data, rtol=SINGLE)
    in_beams = fits.getdata(paths["split1"]) * np.sqrt(fits.getdata(paths["weights"]))
    np.testing.assert_allclose(in_beams, result.splits[0].data * np.sqrt(result.weights), rtol=SINGLE)
    assert len(Table.read(paths["catalogue"])) == len(result.catalogue)
    Path("real.toml").write_text("""
        [cube]
        data = ["data/split1.fits", "data/split2.fits"]
        weights = "data/weights.fits"
        weights_hdu = "HITS"
        channels_GHz = [237, 253]
        [cleaning]
        lam = 1e4
        [mask]
        catalogue = "data/catalogue.fits"
        [spectra]
        k_edges = [0.5, 1.0, 1.5]
        [transfer]
        injections = 0
    """)
    status, _, log = command("measure", "real.toml")
    assert status == 0, log
