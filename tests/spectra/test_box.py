"""3D spectra of weighted cubes, against powerbox, sums over voxels, and skies made by other code."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from box_mocks import (
    CII,
    COSMOLOGY,
    LightCone,
    depth_and_mask,
    periodic_box,
    powerbox_power,
    small_geometry,
    through_windows,
)
from box_surveys import CELLS, PAIRS, SHELLS, WRONG_COSMOLOGY, Skies, SmoothedSurvey, Survey
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from faintline import InputError
from faintline.records.cubes import Geometry
from faintline.spectra import Box, BoxEstimator, BoxField, Cells, Shells, Transfer, split_band

BINS = Shells([0.03, 0.1, 0.2, 0.3, 0.42], (0, 2))


def estimator_of(box, weights=None, bins=BINS):
    return BoxEstimator({"map": BoxField(box, weights)}, [bins])


def measured(estimator, cubes, bins=BINS, **options):
    return estimator.spectra([estimator.transform("map", cube) for cube in cubes], bins, **options)


def pulls(values, truth):
    """Those of the mean of some skies."""
    return (np.mean(values, axis=0) - truth) / stats.sem(values)


@pytest.mark.parametrize("shape", [(16, 24, 20), (15, 21, 33)])
def test_periodic_boxes_agree_with_powerbox(shape):
    pytest.importorskip("powerbox")
    first, second = np.random.default_rng(0).lognormal(size=(2, *shape))
    second += first
    box, bins = periodic_box(shape, 3.0, 2.0), Shells(np.geomspace(0.11, 1.7, 9))
    estimator = BoxEstimator({"a": BoxField(box), "b": BoxField(box)}, [bins])
    a, b = estimator.transform("a", first), estimator.transform("b", second)
    lengths = np.multiply(shape, (3.0, 2.0, 2.0))
    for modes, other in ((a, None), (b, second)):
        assert_allclose(
            estimator.values(a, modes, bins), powerbox_power(first, lengths, bins.k_edges, other), 1e-10
        )


def test_windows_give_the_exact_mean_in_a_light_cone():
    """A Gaussian P(k) has a closed form for the covariance of two voxels, and so for the rows' mean."""
    geometry = small_geometry((8, 11), channels=8, band=(915, 995), pixel_arcsec=900)
    geometry = replace(geometry, channel_widths=geometry.channel_widths * [1, 0.6, 1, 1, 0.8, 1, 1, 0.5])
    rng = np.random.default_rng(1)
    weights = rng.uniform(0.5, 1, (8, 11)) * (rng.random(geometry.cube_shape) > 0.1)
    weights[2] = weights[:, :3, :4] = 0
    cone, across, along = LightCone(geometry, 1.0, 0, 0, 1), 12.0, 15.0

    channel, y, x = np.nonzero(weights)
    chi, depth = (cone.far + cone.near) / 2, cone.far - cone.near
    points = chi[:, None] + depth[:, None] * ((np.arange(30) + 0.5) / 30 - 0.5)
    radial = stats.norm.pdf(np.subtract.outer(points, points), scale=along).mean(axis=(1, 3))
    area = np.outer(chi, chi) * cone.angle**2
    variance = across**2 + area * np.add.outer(cone.sigma**2, cone.sigma**2)
    pairs = np.ix_(channel, channel)
    apart = (np.subtract.outer(y, y) ** 2 + np.subtract.outer(x, x) ** 2) * area[pairs]
    covariance = (radial / (2 * np.pi * variance))[pairs] * np.exp(-apart / variance[pairs] / 2)
    values, vectors = np.linalg.eigh(covariance)

    bins = Cells([0, 0.06, 0.1, 0.14], [0, 0.02, 0.06])
    estimator, cube, mean = estimator_of(Box.of(geometry, CII), weights, bins), np.zeros(weights.shape), 0
    for pattern in (vectors * np.sqrt(np.abs(values))).T:
        cube[channel, y, x] = pattern
        modes = estimator.transform("map", cube)
        mean += estimator.values(modes, modes, bins)
    data = estimator.spectra([modes], bins)
    expected = through_windows(data, lambda _, a, b: np.exp(-((a * across) ** 2 + (b * along) ** 2) / 2))
    # The windows are approximate for masks of single voxels, and for a beam that changes across the band.
    assert_allclose(mean, expected, 0.02)
    assert_allclose(data.windows.weight.sum(axis=(1, 2)), 1, 1e-9)


def test_poisson_sources_are_flat_at_their_shot_noise():
    """Up to the channels' Nyquist wavenumber, where aliases are over half of the power."""
    geometry = small_geometry((20, 24), channels=24)
    box, weights = Box.of(geometry, CII), depth_and_mask(geometry)
    cone = LightCone(geometry, box.z, 0, 0, 500.0, density=1e-3, scatter_dex=0)
    bins = Cells([0, 0.2, 0.4], [0, 0.04, 0.09, 0.2])
    counts = BoxField(box, weights, 1 / (cone.density * cone.volumes[:, None, None]), galaxies=True)
    estimator = BoxEstimator({"map": BoxField(box, weights), "galaxies": counts}, [bins])
    values = []
    for seed in range(30):
        cube, galaxies = cone.draw(np.random.default_rng(seed))
        a, b = estimator.transform("map", cube), estimator.transform("galaxies", galaxies)
        values.append([estimator.values(*pair, bins) for pair in ((a, a), (a, b), (b, b))])
    truth = np.array([[cone.shot], [cone.mean_light], [1 / cone.density]])
    assert np.abs(pulls(values, truth)).max() < 4.5
    assert_allclose(np.mean(values, axis=(0, 2)), truth[:, 0], 0.05)  # four errors


@pytest.mark.slow
def test_two_lines_with_other_channels_share_their_sources():
    first = small_geometry((20, 24), channels=24)
    second = small_geometry((20, 24), band=(232, 255), channels=15, fwhm_pixels=2.5)
    box = Box.of(first, CII)
    cones = [LightCone(g, box.z, 0, 0, 500.0, 0, 1e-3, 0, nu) for g, nu in ((first, CII), (second, 485.0))]
    boxes = {"a": box, "b": Box.of(second, 485.0, z=box.z)}
    weights = {"a": depth_and_mask(first), "b": depth_and_mask(second, 1)}
    estimator = BoxEstimator({name: BoxField(boxes[name], weights[name]) for name in "ab"}, [BINS])
    found = []
    for seed in range(200):
        sources = cones[0].sources(np.random.default_rng(seed))
        modes = [
            estimator.transform(name, cone.maps_of(*sources)[0])
            for name, cone in zip("ab", cones, strict=True)
        ]
        found.append(estimator.spectra(modes, BINS, [("a", "b")]))
    values = np.array([each.value for each in found])
    assert np.abs(pulls(values, 500.0 * (found[0].multipole == 0))).max() < 4.5
    assert np.mean(values.std(axis=0) / np.sqrt(found[0].variance)) == pytest.approx(1, abs=0.1)


@settings(max_examples=4)
@given(st.integers(4, 13), st.integers(4, 13), st.integers(6, 9), st.integers(0, 99))
def test_means_flags_and_the_weights_unit_change_nothing(ny, nx, channels, seed):
    rng = np.random.default_rng(seed)
    box, bins = Box.of(small_geometry((ny, nx), channels=channels, band=(950, 1005)), CII), Shells([0, 0.4])
    weights, cube = (
        rng.random(box.cube_shape) * (rng.random(box.cube_shape) > 0.2),
        rng.normal(size=box.cube_shape),
    )
    plain = measured(estimator_of(box, weights, bins), [cube], bins)
    other = np.where(weights > 0, 3 * cube + rng.normal(0, 100, (channels, 1, 1)), np.nan)
    changed = measured(estimator_of(box, 2.0**-40 * weights, bins), [other], bins)
    assert_allclose([changed.value / 9, changed.variance / 81], [plain.value, plain.variance], 1e-5)


def test_a_transfer_is_divided_out_and_its_error_is_counted():
    geometry = small_geometry((16, 16), channels=16)
    estimator = estimator_of(Box.of(geometry, CII))
    cube = np.random.default_rng(0).normal(size=geometry.cube_shape)
    cut = np.where(estimator.k_par > 0, 1.0, 0.1)[None, None]
    plain, halved, doubtful = (
        measured(estimator, [gain * cube] * 2, transfers={("map", "map"): Transfer(draws)})
        for gain, draws in ((1, cut), (0.5**0.5, cut / 2), (1, cut * [[[0.8]], [[1.2]]]))
    )
    assert_allclose([halved.value, halved.variance], [plain.value, plain.variance], 1e-6)
    assert_allclose(halved.windows.weight, plain.windows.weight, atol=1e-12)
    monopole = plain.multipole == 0
    added = np.sqrt(doubtful.variance - plain.variance)[monopole]
    assert_allclose(added, 0.2 * plain.value[monopole], 0.4)  # the smooth level is not each row's own power
    # What lies in the cells that are left out is not measured.
    assert not np.allclose(measured(estimator, [cube] * 2).value[0], plain.value[0], 1e-3)


def test_a_bright_continuum_spoils_only_its_own_cells():
    shape, bins = (16, 24, 24), Cells([0.3, 1, 2, 3], [0, 0.1, 1, 3])
    estimator, rng = estimator_of(periodic_box(shape), bins=bins), np.random.default_rng(0)
    splits = rng.normal(size=(2, *shape))
    clean, dusty = (measured(estimator, splits + size * rng.normal(size=shape[1:]), bins) for size in (0, 30))
    ratio = np.sqrt(dusty.variance / clean.variance)
    assert ratio[clean.k_par == 0].min() > 1000
    assert_allclose(ratio[clean.k_par > 0], 1, atol=0.2)


def test_a_gain_error_between_splits_fails_the_nulls():
    survey = Survey()
    assert min(survey.nulls(survey.observe(0))) > 1e-5
    assert max(survey.nulls(survey.observe(0, gains=(1.15, 0.85, 1)))) < 1e-5


@pytest.mark.parametrize(
    ("rest_GHz", "band", "step", "count"),
    [(CII, (260, 305), 1, 1), (115.2712, (26, 34), 1 / 32, 1), (CII, (715, 1250), 4, 5)],
    ids=["CONCERTO", "COMAP", "TIM"],
)
def test_real_bands_make_boxes(rest_GHz, band, step, count):
    geometry = Geometry.regular((8, 8), band_GHz=band, channel_GHz=step)
    parts = split_band(geometry, rest_GHz)
    assert (len(parts), parts[0].start, parts[-1].stop) == (count, 0, geometry.frequencies.size)
    assert all(a.stop == b.start for a, b in pairwise(parts))
    low, high = geometry.channel_edges
    far, near = COSMOLOGY.comoving_distance(rest_GHz / np.array([low[0], high[-1]]) - 1)
    volume = sum(Box.of(geometry.select(part), rest_GHz).volume for part in parts)
    assert volume == pytest.approx(geometry.area_sr * (far**3 - near**3) / 3, 1e-4)


SMALL = small_geometry((8, 8), channels=8)
CUBE = np.random.default_rng(0).normal(size=SMALL.cube_shape)


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda box: Box.of(small_geometry(band=(715, 1250)), CII), "too deep"),
        (lambda box: Box.of(SMALL, 115.27), "must be between 0 and"),
        (lambda box: Box.of(small_geometry(pixel_arcsec=3600), CII), "degrees across"),
        (lambda box: split_band(SMALL, CII, (100, 200)), "needs two channels"),
        (lambda box: split_band(small_geometry(band=(1500, 1800), channels=4), CII), "too wide"),
        (lambda box: BoxField(box, CUBE), "not negative"),
        (lambda box: BoxField(box, np.ones((3, 3))), "cannot fit"),
        (lambda box: BoxField(box, sigma_z=0.01), "for a field of galaxies"),
        (
            lambda box: measured(estimator_of(box), [CUBE], transfers={("mpa", "map"): Transfer([[[1]]])}),
            "no field 'mpa'",
        ),
        (lambda box: Shells([0.2, 0.1]), "ascend"),
        (lambda box: Shells([0.1, 0.2], (1,)), "0, 2 or 4"),
        (lambda box: estimator_of(box, bins=Shells([0, 0.01])), "modes start at"),
        (
            lambda box: measured(estimator_of(box, bins=(far := Shells([5, 9]))), [CUBE], far),
            "no bin has modes",
        ),
        (lambda box: measured(estimator_of(box), [np.where(CUBE > 2, np.nan, CUBE)]), "not finite"),
        (lambda box: measured(estimator_of(box), [0 * CUBE]), "the same throughout"),
        (lambda box: measured(estimator_of(box), [CUBE], Shells([0.1, 0.2])), "not among"),
    ],
)
def test_bad_input_is_refused(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt(Box.of(SMALL, CII))


@pytest.mark.slow
@pytest.mark.parametrize("noise", [1, 100])
def test_mock_surveys_are_unbiased_and_their_errors_are_right(noise):
    survey = Survey(noise)
    observed = [survey.observe(seed) for seed in range(200)]
    skies = Skies.of([survey.estimator.spectra(modes, SHELLS) for modes in observed])
    assert not skies.biased(survey.truth(skies), errors=4).any()
    assert skies.chi2(survey.truth(skies)) == pytest.approx(1, abs=0.15)
    amplitudes = [survey.kaiser(skies)]
    for own in (skies.of_pair(*pair) for pair in PAIRS):
        amplitudes.append(own.amplitude(survey.truth(own)))
        assert own.scatter.mean() == pytest.approx(1, abs=0.1)
    for each in amplitudes:
        assert each.mean == pytest.approx(1, abs=max(0.02, 4 * each.error))
    ptes = np.transpose([survey.nulls(modes) for modes in observed])
    assert min(stats.kstest(each, "uniform").pvalue for each in ptes) > 1e-3


@pytest.mark.slow
def test_skies_that_were_placed_with_wrong_distances_are_fitted_rightly():
    survey = Survey(fiducial=WRONG_COSMOLOGY)
    observed = [survey.observe(seed)[:3] for seed in range(60)]
    for bins in (SHELLS, CELLS):
        skies = Skies.of([survey.estimator.spectra(modes, bins) for modes in observed])
        assert skies.amplitude(survey.modelled(skies.rows)).mean == pytest.approx(1, abs=0.02)  # four errors
        assert skies.amplitude(survey.modelled(replace(skies.rows, fiducial=None))).mean < 0.9


@pytest.mark.slow
def test_bright_sources_widen_the_errors():
    geometry = small_geometry()
    box, weights = Box.of(geometry, CII), depth_and_mask(geometry)
    cone, estimator = LightCone(geometry, box.z, 0, 0, 1000.0, 0, 2e-5, 0.15), estimator_of(box, weights)
    found = []
    for rng in map(np.random.default_rng, range(600)):
        cube = cone.draw(rng)[0]
        found.append(measured(estimator, [cube + cone.noise(rng, weights, 300.0) for _ in range(2)]))
    monopole = found[0].multipole == 0
    real = np.cov([each.value[monopole] for each in found], rowvar=False)
    stated = np.mean([each.matrix for each in found], axis=0)[np.ix_(monopole, monopole)]
    assert real[1, 2] > 0.5 * np.sqrt(real[1, 1] * real[2, 2])  # so the Gaussian part alone would fail
    assert_allclose(real, stated, 0.3)  # the sample's own error is near 0.08


@pytest.mark.parametrize("louder", [2, 3])
def test_the_errors_of_two_splits_follow_the_product_of_their_noise(louder):
    """A cross-power of pure noise scatters as the product of the two rms, and not as their mean square."""
    shape, bins = (16, 48, 48), Shells([1, 2, 3])
    estimator = estimator_of(periodic_box(shape), bins=bins)
    first, second = np.random.default_rng(0).normal(size=(2, *shape))
    plain, changed = (measured(estimator, [first, gain * second], bins) for gain in (1, louder))
    assert_allclose(np.sqrt(changed.variance / plain.variance), louder, 0.05)  # the levels are fitted


@pytest.mark.slow
def test_noise_that_channels_share_has_its_true_error_under_a_mask():
    skies, _ = SmoothedSurvey(masked=0.75, degree=3).measure(range(100, 200))
    # Three standard errors of the mean of five rows. The weights' coupling alone gives 1.3.
    assert skies.of_pair("map", "map").scatter.mean() == pytest.approx(1, abs=0.12)
