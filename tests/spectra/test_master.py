"""MASTER against NaMaster's stored numbers, closed forms and Gaussian skies."""

import socket
from itertools import pairwise
from pathlib import Path

import healpy
import numpy as np
import pytest
from astropy.io import fits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sphere_maps import CASES, WMAP, caps, gaussian_maps, public_case

from faintline import InputError
from faintline.io.sky_maps import read_map
from faintline.records import healpix
from faintline.spectra import Master, master
from faintline.spectra.sphere_bins import MultipoleBins

NSIDE, EDGES = 16, [6, 14, 22, 32]
RED = (np.arange(3 * NSIDE) + 10.0) ** -2


@pytest.fixture(scope="module")
def sky():
    return gaussian_maps(RED, NSIDE, np.random.default_rng(1))[0]


@pytest.fixture(scope="module")
def mask():
    return caps(NSIDE, 15, 15)


@pytest.mark.parametrize(("name", "iterations"), CASES)
def test_equals_namaster_on_public_maps(name, iterations, public_data):
    maps, _, _, estimator = public_case(public_data, name, iterations)
    ours = estimator.bandpowers(maps)
    with np.load(Path(__file__).parents[1] / "reference" / "namaster.npz") as stored:
        values, windows, covariance = (
            stored[f"{name}_{iterations}_{key}"] for key in ("values", "windows", "covariance")
        )
    errors = np.sqrt(np.diag(covariance))
    differences = [
        np.abs(ours.value / values - 1).max(),
        np.abs(ours.windows.weights - windows).max() / windows.max(),
        np.abs((ours.covariance - covariance) / errors / errors[:, None]).max(),
    ]
    assert max(differences) < 1e-6  # the same sums in another order, and windows stored in single precision


def test_pseudo_spectrum_equals_healpys_of_wmap(public_data):
    maps, masks, _, _ = public_case(public_data, "wmap", 3)
    stored = (
        public_data
        / Path(WMAP).parent
        / "cl_wmap_band_iqumap_r9_7yr_W_v4_udgraded32_II_lmax64_rmmono_3iter.fits"
    )
    pseudo = Master(masks, [2, 30, 65], ell_max=64, iterations=3).pseudo_spectra(maps)
    assert_allclose(
        pseudo[1, 1, 2:], fits.getdata(stored).field(0).ravel()[2:], rtol=1e-4
    )  # single precision
    assert read_map(public_data / WMAP.format("band_iqumap", "_W"), column="q_stokes").values.std() < 0.1


def test_the_whole_sky_has_plain_means_and_the_closed_form_of_their_variance(sky):
    spectrum, ell = healpy.anafast(sky - sky.mean(), iter=0), np.arange(3 * NSIDE)
    found, bins = (
        master(sky, None, None, EDGES),
        [slice(*pair) for pair in pairwise(EDGES)],
    )
    # The pixels' sum is not quite the sphere's integral, even of a constant.
    assert_allclose(found.value, [spectrum[each].mean() for each in bins], rtol=1e-3)
    variances = [(2 * spectrum**2 / (2 * ell + 1))[each].sum() / ell[each].size ** 2 for each in bins]
    assert_allclose(found.variance, variances, rtol=1e-3)
    assert_allclose(found.windows.weights.toarray()[0], np.isin(ell, ell[bins[0]]) / 8, atol=1e-4)


def test_steep_spectra_under_two_masks_are_unbiased_with_the_right_covariance():
    nside, count, rng = 32, 400, np.random.default_rng(2)
    power = np.multiply.outer([[1, 0.8], [0.8, 1]], (np.arange(3 * nside) + 20.0) ** -2)
    power[..., 0] = 0  # a map's mean is removed
    masks = {"a": caps(nside, 15, 12), "b": 1.0 * (healpix.centres(nside)[0] > -0.3)}
    estimator, values, covariances = Master(masks, [16, 32, 48, 64]), [], []
    for _ in range(count):
        pseudo = estimator.pseudo_spectra(dict(zip("ab", gaussian_maps(power, nside, rng), strict=True)))
        values.append(estimator.values(pseudo))
        covariances.append(estimator.covariance(pseudo))
    scatter, stated = np.cov(values, rowvar=False), np.mean(covariances, axis=0)
    windows, errors = estimator.record(values[0], stated).windows.weights, np.sqrt(np.diag(stated))
    expected = windows @ power[0, 0] * np.repeat([1, 0.8, 1], 3)
    assert np.abs((np.mean(values, axis=0) - expected) / errors).max() < 3.5 / count**0.5
    # An entry of the sample covariance has an error of 0.05 to 0.07 of the errors' product.
    assert np.abs((scatter - stated) / errors / errors[:, None]).max() < 0.22
    assert np.sqrt(np.diag(scatter) / errors**2).mean() == pytest.approx(1, abs=0.05)


def test_a_smoothed_and_pixel_averaged_sky_is_recovered_offline(monkeypatch, tmp_path):
    monkeypatch.setattr(socket, "socket", None)
    monkeypatch.setenv("FAINTLINE_CACHE", str(tmp_path))
    healpix._pixel_moments.cache_clear()
    harmonics = healpix.gaussian_harmonics(np.ones((2 * NSIDE + 1, 1, 1)), np.random.default_rng(3))[0]
    smoothed = healpy.smoothalm(harmonics, np.radians(4), inplace=False)
    observed = healpy.ud_grade(healpy.alm2map(smoothed, 16 * NSIDE), NSIDE)
    truth = [healpy.alm2cl(harmonics)[low:high].mean() for low, high in ((6, 10), (18, 22), (28, 32))]
    edges, rows = np.arange(2, 33), np.r_[4:8, 16:20, 26:30]
    found = master(observed, None, None, edges, beam_fwhm_arcmin=240, pixel_window=True)
    # The window is the mean over pixels of different shapes, and so is right only on average over skies.
    assert_allclose(found.value[rows].reshape(3, 4).mean(axis=1), truth, rtol=0.02)
    assert found.metadata == {"beam": "divided out", "pixel_window": "divided out"}
    raw = master(observed, None, None, edges)
    assert raw.value[-4:].mean() < 0.4 * truth[-1] and set(raw.metadata.values()) == {"not divided out"}


def test_pixel_window_has_healpixs_values():
    tabulated = {2: 0.9999317, 10: 0.9987493, 30: 0.9894664, 64: 0.9535940}  # HEALPix's own, for nside 64
    assert_allclose(healpix.pixel_window(64, 64)[list(tabulated)], list(tabulated.values()), atol=2e-4)


@pytest.mark.parametrize("bad", [healpy.UNSEEN, np.nan])
def test_bad_pixels_under_the_mask_count_as_zeros_even_once_scaled(bad, sky, mask):
    in_mK, zeroed = (np.where(mask > 0, 1e3 * sky, filling).astype(np.float32) for filling in (bad, 0))
    spoilt, clean = (master(values * np.float32(1e-3), None, mask, EDGES) for values in (in_mK, zeroed))
    assert np.array_equal(spoilt.value, clean.value)


def test_bad_pixels_outside_the_mask_join_it(sky, mask):
    holed, hidden = sky.copy(), np.arange(sky.size) % 97 == 0
    holed[hidden] = healpy.UNSEEN
    expected = master(sky, sky, mask * ~hidden, EDGES).value
    assert_allclose(master(sky, holed, mask, EDGES).value, expected)
    assert_allclose(master(np.ma.array(sky, mask=hidden), sky, mask, EDGES).value, expected)
    with pytest.raises(InputError, match=r"a: \d+ pixels are NaN or UNSEEN"):
        Master({"a": mask}, EDGES).bandpowers({"a": holed})


def test_weights_apply_once(sky, mask):
    once = master(sky, None, mask, EDGES).value
    assert_allclose(master(sky * mask, None, mask, EDGES, weighted=True).value, once)
    assert_allclose(master(sky + 1e3, None, 7 * mask, EDGES).value, once)


def test_default_bins_stop_at_twice_nside_and_higher_ones_are_flagged(sky, mask):
    found = master(sky, None, mask)
    assert found.ell.tolist() == [4.5, 11.5, 19.5, 27.5]
    assert master(sky, None, mask, beam_fwhm_arcmin=900).ell.tolist() == [4.5, 11.5]  # B_22 is 0.04
    with pytest.warns(UserWarning, match="beyond 2 nside = 32"):
        master(sky, None, mask, [10, 30, 3 * NSIDE])


def test_each_map_is_transformed_once(sky, mask, monkeypatch):
    calls, analyse = [], healpix.analyse
    monkeypatch.setattr(healpix, "analyse", lambda *arguments: calls.append(1) or analyse(*arguments))
    maps = {name: np.roll(sky, shift) for shift, name in enumerate("abcd")}
    together = master(maps, None, mask, EDGES)
    assert (len(calls), together.value.size) == (4 + 2, 10 * 3)  # the mask and its square are the other two
    alone = master(maps["b"], maps["d"], mask, EDGES)
    rows = (together.field1 == "b") & (together.field2 == "d")
    assert_allclose(together.value[rows], alone.value)
    assert_allclose(together.covariance[np.ix_(rows, rows)], alone.covariance)


def test_fields_with_no_sky_in_common_have_no_spectrum_and_independent_errors(sky):
    z = healpix.centres(NSIDE)[2]
    found = Master({"north": z > 0.2, "south": z < -0.2}, EDGES).bandpowers({"north": sky, "south": sky})
    assert (found.field1 == found.field2).all() and not found.covariance[:3, 3:].any()


@given(st.lists(st.integers(0, 512), min_size=2, max_size=8, unique=True).map(sorted), st.integers(511, 767))
def test_guard_bins_cover_all_other_multipoles(edges, ell_max):
    bins = MultipoleBins.around(edges, 256, ell_max)
    assert (bins.edges[0], bins.ell_max, bins.ell_edges.tolist()) == (0, ell_max, edges)
    assert (np.diff(bins.edges) > 0).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"mask": np.zeros(3072)}, "the mask is empty"),
        ({"mask": -np.ones(3072)}, "not negative"),
        ({"mask": np.ones(768)}, "map1 has nside 16, but the mask has nside 8"),
        ({"map2": np.ones((3, 3072))}, "one row of 12 nside"),
        ({"map2": np.full(3072, np.nan)}, "the mask is empty"),
        ({"ell_edges": [10, 5]}, "must rise"),
        ({"ell_edges": [10, 1000]}, "hold nothing beyond 47"),
        ({"beam_fwhm_arcmin": 1500}, "the beam leaves no power at ell = "),
        ({"beam_fwhm_arcmin": {"map": 1}}, "did you mean 'map1'"),
        ({"mask": np.arange(3072) < 4, "ell_edges": range(2, 30)}, "too small to tell these bins apart"),
    ],
)
def test_bad_input_is_named(change, message, sky, mask):
    with pytest.raises(InputError, match=message):
        master(**{"map1": sky, "mask": mask, "ell_edges": EDGES} | change)
