from functools import partial

import numpy as np
import pytest

from faintline.cleaning import Cleaning
from faintline.core.errors import InputError
from faintline.pipeline import Injection, measure_cube, mock_interlopers
from faintline.records.cubes import Geometry
from faintline.spectra import FlatGrid, Poker

GRID = FlatGrid((96, 96), 5.0, [0.3, 0.8, 1.4])
CHANNELS = range(4, 20)
ARPLS = Cleaning(lam=1.0)


def noise(sky, rms, splits=1, seed=0):
    return rms * np.random.default_rng(seed).standard_normal((splits, *sky.geometry.cube_shape))


def true_power(sky, cube):
    beams = sky.geometry.beam_fwhm_arcsec
    return np.array([Poker(GRID, np.ones(GRID.shape), beams[c]).power(cube[c]) for c in CHANNELS])


class Diffuse(Injection):
    """Faint, Gaussian signal: the hardest for arPLS, and with no rare bright sources to add scatter."""

    def signals(self, geometry):
        rng, k = np.random.default_rng(self.seed), np.hypot(*np.meshgrid(*[np.fft.fftfreq(96, 5 / 60)] * 2))
        beam = np.exp(-2 * (np.pi * k * geometry.beam_sigma_arcsec[:, None, None] / 60) ** 2)
        for _ in range(self.count):
            yield np.fft.ifft2(beam * np.fft.fft2(rng.normal(0, 1e4, geometry.cube_shape))).real


@pytest.mark.parametrize("splits", [1, 2])
def test_injection_restores_the_power_that_arpls_takes_from_noisy_spectra(sky, splits):
    signal = next(Diffuse(count=2, seed=5).signals(sky.geometry))
    cubes = sky.cube("continuum").data + signal + noise(sky, 5e3, splits)
    result = measure_cube(
        cubes, sky.geometry, CHANNELS, GRID, ARPLS, fit_noise=splits == 1, injection=Diffuse(count=2)
    )
    truth = true_power(sky, signal).mean()
    assert np.mean([channel.raw.value for channel in result.channels]) < 0.85 * truth
    # 3% of noise, and the mock adds to a signal that is already a third of the noise.
    assert result.bandpowers.value.mean() == pytest.approx(truth, rel=0.1)


def test_mock_cii_comes_back_whole_without_noise(sky):
    cube = sky.cube("continuum + CII").data
    result = measure_cube([cube], sky.geometry, CHANNELS, GRID, ARPLS, synthetic=True)
    truth = true_power(sky, sky.cube("CII").data).ravel()
    np.testing.assert_allclose(result.bandpowers.value, truth, rtol=0.05, atol=3e-4)  # the residual continuum
    assert result.bandpowers.synthetic and result.bandpowers.field1[0] == "286GHz"


def test_uneven_depth_leaves_no_power_that_splits_share(sky):
    cubes = noise(sky, 1e4, 2) * (2 + np.sin(2 * np.pi * np.arange(96) / 24))  # stripes at k = 0.5
    data = measure_cube(cubes, sky.geometry, CHANNELS, GRID, ARPLS, injection=None).bandpowers
    cleaned = [ARPLS.lines(cube, CHANNELS) for cube in cubes]
    estimator = Poker(GRID, np.ones(GRID.shape), 21.5)
    untreated = np.mean([estimator.power(*pair)[0] for pair in zip(*cleaned, strict=True)])
    assert untreated > 20 * np.sqrt(data.variance[0] / len(CHANNELS))
    assert abs(data.value[::2].mean()) < 0.1 * untreated


@pytest.mark.slow
def test_channels_that_share_their_noise_have_correlated_errors():
    values, claimed = [], 0
    grid = FlatGrid((32, 32), 5.0, [0.5, 1.5, 2.5])
    geometry = Geometry.regular((32, 32), band_GHz=(303, 305), dish_m=None)
    rng = np.random.default_rng(1)
    for _ in range(200):
        cube = np.einsum(
            "ij,jyx->iyx", [[1, 0, 0], [0.8, 0.6, 0], [0, 0, 1]], rng.standard_normal((3, 32, 32))
        )
        data = measure_cube([cube], geometry, [0, 1, 2], grid, Cleaning("none")).bandpowers
        values.append(data.value)
        claimed += data.covariance / np.outer(*[np.sqrt(data.variance)] * 2) / 200
    assert claimed[0, 2] == pytest.approx(0.64, abs=0.03)
    np.testing.assert_allclose(claimed, np.corrcoef(np.transpose(values)), atol=0.25)  # 3.5 standard errors


def test_channels_that_cannot_be_measured_are_left_out_with_the_reason(sky):
    cube = noise(sky, 1.0)[0]
    cube[1], cube[2] = np.nan, 4.0
    arguments = [cube], sky.geometry, [0, 1, 2, 3], GRID, Cleaning("none")
    result = measure_cube(*arguments, mask=lambda channel: channel != 3)
    assert [channel.channel for channel in result.channels] == [0]
    assert [why.split()[-1] for why in result.skipped.values()] == ["flagged", "constant", "needed"]
    with pytest.raises(InputError, match=r"no channel can be measured; at 282 GHz the mask leaves 0\.00%"):
        measure_cube(*arguments, mask=lambda _: 0)


def test_a_cleaning_that_keeps_nothing_is_refused(sky):
    with pytest.raises(InputError, match="too little to correct"):
        cleaning = Cleaning("pca", components=22)
        measure_cube(
            noise(sky, 1e5) * (np.arange(24) > 0)[:, None, None],
            sky.geometry,
            [23],
            GRID,
            cleaning,
            injection=Diffuse(count=2),
        )


def test_flagging_bright_lines_keeps_them_out_of_the_channels_beside_them(sky):
    sources, cleaning, added = mock_interlopers(sky), Cleaning(lam=1e3), {}
    mask, cores = (partial(each, periodic=True) for each in (sources.mask, sources.cores))
    quiet = sky.cube("continuum").data + noise(sky, 3e4, 2)
    for name, flags in {"left in": None, "flagged": cores}.items():
        options = {"mask": mask, "cores": flags, "injection": None}
        without, bright = (
            measure_cube(cubes, sky.geometry, CHANNELS, GRID, cleaning, **options).channels
            for cubes in (quiet, quiet + sky.cube("bright").data)
        )
        added[name] = np.mean(
            [np.var((b.image - a.image)[a.mask]) for a, b in zip(without, bright, strict=True)]
        )
    assert added["flagged"] < 0.1 * added["left in"]
