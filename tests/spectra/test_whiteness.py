import numpy as np
import pytest
from flat_maps import beam, holes, wavenumbers
from scipy import ndimage

from faintline.core.errors import InputError
from faintline.spectra import FlatGrid, why_not_white

PIXEL = 5.0


def observed(rng, side, channels, sky_rms, noise=None):
    """A ragged, masked field of uneven depth, with a steep sky and sources up to 1000 times its rms."""
    shape, wide = (side, side), (side + 32, side + 32)
    y, x = np.indices(shape) * 2 / side - 1
    radius = np.hypot(x, y)
    footprint = radius < rng.uniform(0.8, 1.4) + 0.1 * np.sin(7 * np.arctan2(y, x))
    depth = (1 + rng.uniform(0, 4) * radius**2) * rng.lognormal(0, rng.uniform(0, 0.5), shape)
    k, beams = np.maximum(wavenumbers(wide, PIXEL), 0.02), rng.uniform(20, 27, channels)
    maps, weights = [], []
    for fwhm in beams:
        sky = np.fft.ifft2(np.fft.fft2(rng.normal(size=wide)) * k ** -rng.uniform(0, 1.5)).real
        sky /= sky.std()
        sky[*rng.integers(0, side, (2, 5))] += 10 ** rng.uniform(1, 4.5, 5)
        sky = np.fft.ifft2(np.fft.fft2(sky) * np.sqrt(beam(k, fwhm))).real[:side, :side]
        kept = footprint & holes(shape, rng.integers(1 + side**2 // 300), 4, rng)
        values = rng.normal(size=shape) if noise is None else noise(shape)
        maps.append(np.where(kept, sky_rms * sky + depth * values, np.nan).astype(np.float32))
        weights.append(kept / depth**2)
    return maps, weights, FlatGrid(shape, PIXEL, [0.3, 1.3], 1.2), beams


def stripes(rng, side, degrees):
    """Unit rms, with a 1/f spectrum along each scan and no tie between scans."""
    frequency = np.maximum(np.fft.rfftfreq(2 * side), 0.5 / side)
    scans = np.fft.irfft(np.fft.rfft(rng.normal(size=(2 * side, 2 * side))) / np.sqrt(frequency))
    turned = ndimage.rotate(scans, -degrees, reshape=False, order=0)
    return turned[side // 2 : side // 2 + side, side // 2 : side // 2 + side] / scans.std()


@pytest.mark.parametrize("sky_rms", [0, 1, 30, 1e3, 1e12])
def test_white_noise_passes_under_any_sky(sky_rms):
    rng = np.random.default_rng(1)
    for side in (64, 97, 160):
        assert why_not_white(*observed(rng, side, 3, sky_rms)) is None


def test_maps_with_no_noise_pass():
    maps, weights, grid, beams = observed(np.random.default_rng(2), 128, 2, 1, np.zeros)
    assert why_not_white(maps, weights, grid, beams) is None
    assert why_not_white(np.zeros((2, 128, 128)), weights, grid, beams) is None


@pytest.mark.parametrize("degrees", [0, 30, 90, 135])
def test_stripes_are_named_with_their_angle(degrees):
    rng = np.random.default_rng(3)
    case = observed(rng, 252, 4, 0.1, lambda s: rng.normal(size=s) + 0.3 * stripes(rng, 252, degrees))
    assert f"stripes at about {degrees} degrees" in why_not_white(*case)


def test_a_mild_gridding_kernel_is_named():
    rng = np.random.default_rng(4)
    case = observed(rng, 252, 1, 0.1, lambda s: ndimage.gaussian_filter(rng.normal(size=s), 0.4))
    assert "falls with k" in why_not_white(*case)


def test_each_map_needs_its_weights_and_beam():
    maps, weights, grid, beams = observed(np.random.default_rng(5), 64, 2, 0)
    with pytest.raises(InputError, match="each with its weights"):
        why_not_white(maps, weights[:1], grid, beams)
