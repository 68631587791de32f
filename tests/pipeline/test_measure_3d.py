"""3D spectra through `measure`, on cubes whose true spectra are known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from astropy.table import Table
from line_skies import (
    GEOMETRY,
    K_EDGES,
    MASKING,
    expected,
    observe,
    observe_two_lines,
    recipe,
    true_power_of_lines,
)
from numpy.testing import assert_allclose
from scipy.stats import chi2, kstest

from faintline import Analysis, LineCube, LineModel, Power3DLikelihood, Sky
from faintline.calibration import Estimator, Estimator3D, Recipe, measure
from faintline.cleaning import Cleaning, Interlopers, Masking
from faintline.core.errors import InputError
from faintline.physics.lines import LINES_GHZ
from faintline.pipeline import Effects, Injection, trials_3d
from faintline.pipeline.steps import Steps
from faintline.records.cubes import Cube, Geometry

AUTO, CROSS = ("map", "map"), ("map", "galaxies")


def measured(seen, chosen=None, *, galaxies=True, count=2, **options):
    keys = {"galaxies": seen.galaxies if galaxies else None, "weights": seen.weights}
    keys |= {"injection": Injection(count)} | options
    return measure(seen.splits, chosen or recipe(), seen.interlopers, **keys)


@cache
def uncleaned():
    """The spectra of one sky with no dust, above the k_par that cleanings erase."""
    chosen = recipe(Cleaning("none"), power_3d=Estimator3D(k_edges=K_EDGES[2:], k_par_min=0.08))
    return chosen, measured(observe(1, noise=100, dust=0), chosen).power_3d.multipoles


@pytest.mark.parametrize("cleaning", [Cleaning("polynomial", degree=4), Cleaning(lam=100)], ids=str)
def test_the_transfer_restores_what_a_cleaning_takes(cleaning):
    chosen, truth = uncleaned()
    seen, chosen = observe(1, noise=100), replace(chosen, cleaning=cleaning)
    found = measured(seen, chosen, count=4).power_3d
    # One sky is compared with itself, so it differs only by the part of each mode that the cleaning took.
    assert (np.abs(found.multipoles.value - truth.value) < np.sqrt(truth.variance)).all()
    assert np.nanmin(found.boxes[0].transfers[AUTO]) < 0.9


def test_a_response_and_a_filter_count_twice_in_an_auto_spectrum_and_once_in_a_cross():
    effects = Effects((0.25, 0.5, 0.25), filter_k=(0, 1), filter_transfer=(0.64, 0.64))
    seen = observe(2, dust=0, response=effects.response)
    chosen = recipe(Cleaning("none"), effects=effects, masking=None)
    box = measure(seen.splits, chosen, galaxies=seen.galaxies, injection=Injection(2)).power_3d.boxes[0]
    amplitude = 0.8 * np.cos(np.pi * np.arange(1, 5) / GEOMETRY.frequencies.size) ** 2
    for pair, power in ((AUTO, 2), (CROSS, 1)):
        # At higher k_par, more and more of the power has leaked there through the band's ends.
        assert_allclose(np.mean(box.transfers[pair][:, 1:5], axis=0), amplitude**power, atol=0.04)
        assert np.isnan(box.transfers[pair][:, [0, -1]]).all()


@pytest.mark.slow
def test_strips_give_the_whole_maps_transfer(monkeypatch):
    seen, chosen = observe(3), recipe(Cleaning(lam=100))
    whole = measured(seen, chosen, galaxies=False, count=4).power_3d.multipoles
    monkeypatch.setattr(trials_3d, "SAMPLED_VOXELS", 30_000)
    monkeypatch.setattr(trials_3d, "_LEAST_ROWS", 16)
    in_strips = measured(seen, chosen, galaxies=False, count=4).power_3d.multipoles
    assert (np.abs(in_strips.value[-3:] - whole.value[-3:]) < 0.6 * np.sqrt(whole.variance[-3:])).all()
    assert (in_strips.value[-3:] != whole.value[-3:]).all()


def test_a_cube_is_cleaned_once_for_both_kinds_of_spectra(monkeypatch):
    seen, calls, clean = observe(4), [], Steps.clean
    angular = Estimator([280], k_edges=[0.05, 0.1, 0.2])
    alone = measured(seen, recipe(estimator=angular, power_3d=None), galaxies=False, injection=None)
    monkeypatch.setattr(Steps, "clean", lambda *given, **keys: calls.append(1) or clean(*given, **keys))
    both = measured(seen, recipe(estimator=angular), galaxies=False, injection=None)
    assert len(calls) == 1 and both.figures == ["spectra", "maps", "power_3d", "cylindrical", "null_tests"]
    assert_allclose(both.bandpowers.value, alone.bandpowers.value, rtol=1e-12)
    assert "Total power" in str(both) and "Null test" in str(both) and len(repr(both)) < 200


def test_one_noisy_cube_is_only_crossed():
    seen = observe(5, splits=1)
    with pytest.raises(InputError, match="would hold the power of its noise"):
        measured(seen, galaxies=False)
    found = measured(seen)
    assert list(found.power_3d.boxes[0].transfers) == [CROSS, ("galaxies", "galaxies")]
    assert [test.name for test in found.power_3d.nulls] == ["cube x shuffled galaxies"]
    with pytest.raises(InputError, match="no angular spectra"):
        found.bandpowers  # noqa: B018


@pytest.mark.parametrize(
    ("keys", "fails"),
    [
        ({"gains": [1.4, 1], "noise": 100}, ["(1 - 2) x (1 + 2)"]),
        ({"gains": [1.4, 1, 1, 1], "splits": 4, "noise": 100}, ["(1 - 2) x the other splits"]),
        ({"depths": [1.5, 1]}, []),
    ],
)
def test_a_gain_error_fails_a_null_test_and_unequal_depths_do_not(keys, fails):
    found = measured(observe(6, **keys), galaxies=False, injection=None).power_3d
    worst = min(found.nulls, key=lambda test: test.pte)
    assert [worst.name] == fails if fails else worst.pte > 1e-4
    assert not fails or (worst.pte < 1e-4 and fails[0] in found.cells.failed_checks[0])


def test_spectra_whose_cleaning_is_not_corrected_need_a_residual_prior():
    found = measured(observe(6), galaxies=False, injection=None).power_3d
    sky = Sky({"map": LineCube("CII", found.boxes[0].z)}, lines={"CII": LineModel("amplitudes")})
    for data in found.multipoles, found.cells:
        with pytest.raises(InputError, match="not corrected for the cleaning"):
            Analysis(sky, {"pk": Power3DLikelihood(data)}, {"A_clust": 0, "P_shot": 1})


def test_two_lines_of_one_cube_are_crossed():
    data = measure(*observe_two_lines(7), injection=Injection(2)).power_3d.multipoles
    assert sorted(set(map(tuple, data.row_fields))) == [AUTO, ("map", "second"), ("second", "second")]
    offset = data.value - expected(data, true_power_of_lines)
    assert chi2.sf(offset @ np.linalg.solve(data.matrix, offset), offset.size) > 1e-4
    assert (data.value > 3 * np.sqrt(data.variance)).sum() >= 9  # so that agreement means something


def test_a_sky_with_no_line_has_no_power():
    """Its dust still follows the galaxies."""
    data = measured(observe(10, line=0)).power_3d.multipoles
    data = data.select(data.field1 == "map")
    with_line, without = (
        offset @ np.linalg.solve(data.matrix, offset) for offset in (data.value - expected(data), data.value)
    )
    assert chi2.sf(without, data.value.size) > 1e-4 and with_line > 500


@pytest.mark.slow
def test_a_chosen_lam_is_one_that_can_be_corrected():
    seen, chosen = observe(11, noise=1, dust=100), recipe(Cleaning("arpls", source_mJy=0))
    assert measured(seen, chosen, galaxies=False, injection=None).recipe.cleaning.lam < 100
    assert measured(seen, chosen, galaxies=False).recipe.cleaning.lam == 100


@pytest.mark.slow
def test_shuffles_do_not_fail_a_sky_of_a_few_bright_sources():
    """A single shuffle would put a galaxy on one of these, and be 5 sigma high, in one seed of 25."""
    rng, shape = np.random.default_rng(12), (32, 32)
    geometry = Geometry.regular(shape, pixel_arcsec=60, band_GHz=(272, 279.5), channel_GHz=0.5, dish_m=None)
    sky = rng.normal(size=geometry.cube_shape)
    sky[[3, 8, 12], [7, 16, 25], [20, 9, 17]] = 1e3
    ra, dec = geometry.wcs.wcs_pix2world(*rng.uniform(-0.5, 31.5, (2, 220)), 0)
    galaxies = Table({"ra": ra, "dec": dec, "redshift": LINES_GHZ["CII"] / rng.uniform(272, 279.5, 220) - 1})
    chosen = Recipe(geometry, Cleaning("none"), None, power_3d=Estimator3D(k_edges=[0.2, 0.6, 1.2]))
    found = (measure(Cube(sky, geometry), chosen, galaxies=galaxies, seed=seed) for seed in range(80))
    assert kstest([each.power_3d.nulls[0].pte for each in found], "uniform").pvalue > 1e-3


def test_a_lines_own_galaxies_are_not_masked():
    geometry = Geometry.regular((16, 16), pixel_arcsec=20, band_GHz=(200, 230))
    chosen = Recipe(geometry, masking=Masking(mass_limits=None), line="CO76", power_3d=Estimator3D())
    one = np.array([8.0])
    kept = [
        chosen.masks(Interlopers(geometry, one, one, one * 0 + rest / 215 - 1, one * 0), periodic=False).mask
        for rest in (LINES_GHZ["CO76"], LINES_GHZ["CO21"])
    ]
    # The first galaxy's [CI] line is in the channel beside its CO(7-6).
    assert all(kept[0](channel).all() for channel in range(31)) and not kept[1](15).all()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: recipe(masking=replace(MASKING, lines=("CII",))), "would be masked away"),
        (lambda: recipe(line="CO10"), "do not hold CO10 at a redshift"),
        (lambda: recipe(power_3d=Estimator3D((275, 285), second_line="OI145")), "OI145 is at 297"),
        (lambda: measured(observe(1), recipe(Cleaning("pca"))), "cannot be corrected for PCA"),
        (lambda: measured(observe(1), recipe(Cleaning(lam=10))), "Use 100 or more"),
        (lambda: Estimator3D(multipoles=(2,)), "must include 0"),
        (lambda: measured(observe(1), recipe(power_3d=None)), "give the recipe a power_3d"),
        (lambda: measured(observe(1), recipe(power_3d=Estimator3D(k_par_min=5))), "leave no mode of CII"),
    ],
)
def test_refusals(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


@pytest.mark.slow
def test_many_skies_have_the_true_power_and_its_errors():
    count, ratios, errors, ptes = 60, [], [], []
    for seed in range(count):
        found = measured(observe(seed), injection=Injection(seed=seed)).power_3d
        data = found.multipoles.select(found.multipoles.k_min > K_EDGES[0])
        ratios.append(data.value / expected(data))
        errors.append(np.sqrt(data.variance) / expected(data))
        ptes += [test.pte for test in found.nulls]
    ratios, errors = np.array(ratios), np.sqrt(np.mean(np.square(errors), axis=0))
    assert (np.abs(ratios.mean(axis=0) - 1) < 0.02 + 3 * errors / np.sqrt(count)).all()
    # Twelve rows of 60 skies give the scatter to 3%, or a little worse since they are correlated.
    assert 0.88 < np.sqrt(np.mean(ratios.var(axis=0, ddof=1) / errors**2)) < 1.15
    assert kstest(ptes, "uniform").pvalue > 1e-3
