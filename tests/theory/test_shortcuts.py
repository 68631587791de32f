"""Shortcuts and shared work must leave the model as it is."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose

from faintline.likelihoods import Windows
from faintline.theory import Band, ComptonY, Galaxies, Intensity, Occupation, RedshiftDistribution, Sky
from faintline.theory.emission import Emission
from faintline.theory.engine.batch import Batch, shared_loads
from faintline.theory.engine.resolution import resolve
from faintline.theory.observables.blends import blended
from faintline.theory.observables.limber import AngularSpectra
from faintline.theory.samples import Samples

SHORTCUT = 5e-4  # they are held to 3e-4 at their own trial points, which these are not
BANDS = {"a": Intensity(Band(353)), "b": Intensity(Band(857))}
HALOES = {"log10_M_eff": (11, 14), "sigma_M": (0.4, 1.2), "log10_M_min": (10, 11.5)}
ELL = [200, 300, 500, 700, 1000, 1500, 2000, 2500]
NZ = RedshiftDistribution.gaussian(0.6, 0.1, 0.3, 0.9)


def draw(ranges, count, seed):
    rng = np.random.default_rng(seed)
    return {name: rng.uniform(*limits, count) for name, limits in ranges.items()}


def spectra(samples, pairs):
    rows = [pair for pair in pairs for _ in ELL]
    windows = Windows.at(ELL * len(pairs))
    return AngularSpectra(Emission(samples.sky, samples.varying, samples.fixed), rows, windows)


def both_ways(observable, samples):
    return [resolve(observable, samples.space, shortcuts=switch) for switch in (True, False)]


@pytest.mark.parametrize("names", [["log10_M_eff"], ["log10_M_min"], list(HALOES)[:2], list(HALOES)])
def test_free_halo_parameters_get_a_shortcut_that_holds_within_the_prior_and_stops_at_its_edge(names):
    ranges = {name: HALOES[name] for name in names}
    samples = Samples.of(Sky(BANDS), draw(ranges, 500, 0), {})
    quick, exact = both_ways(spectra(samples, [("a", "b"), ("b", "b")]), samples)
    points = draw(ranges, 300, 1)
    points[names[0]][::2] += np.ptp(ranges[names[0]]) * 1.01
    errors = abs(quick(points) / exact(points) - 1)
    assert 1e-12 < errors[:, 1::2].max() < SHORTCUT
    assert errors[:, ::2].max() < 1e-12
    corners = dict(zip(names, np.transpose(list(product(*ranges.values()))).astype(float), strict=True))
    assert_allclose(quick(corners), exact(corners), rtol=SHORTCUT)
    # One value can stand for a whole batch.
    mixed = points | {names[-1]: points[names[-1]][1:2]}
    assert_allclose(quick(mixed), exact(mixed), rtol=SHORTCUT)


@dataclass(frozen=True)
class Curve:
    """A factor of many nodes, and an observable whose rows are some of them."""

    function: object
    parameters = ("log10_L0", "T_d", "delta")
    size = 50

    def on(self, nodes, grids):
        return lambda values: self.function(nodes, *(values[name] for name in self.parameters))

    def add_terms(self, table):
        table.add("curve", np.arange(self.size), 1.0, table.slots(self, np.linspace(0, 1, 500))[::10])


def curve_both_ways(function):
    ranges = {"log10_L0": (-1, 1), "T_d": (1, 2), "delta": (0, 1)}
    points = draw(ranges, 200, 1)
    points["log10_L0"][0] = 0
    return [
        model(points) for model in both_ways(Curve(function), Samples.of(Sky(), draw(ranges, 500, 0), {}))
    ]


def test_gauges_follow_an_amplitude_through_zero():
    quick, exact = curve_both_ways(lambda x, a, b, c: a * (x - 0.3) * (b + x) ** c)
    assert_allclose(quick, exact, rtol=SHORTCUT)
    assert (quick != exact).any()


@pytest.mark.parametrize(
    "function",
    [lambda x, a, b, c: b + (x > c) + 0 * a, lambda x, a, b, c: b * (x - c) + a],
    ids=["step", "root"],
)
def test_a_factor_that_no_shortcut_suits_stays_exact(function):
    assert np.array_equal(*curve_both_ways(function))


@pytest.mark.parametrize("names", [["T_d"], ["T_d", "delta", "log10_L0"]])
def test_a_factor_can_give_one_row_for_all_its_nodes(names):
    ranges = dict.fromkeys(names, (1, 2))
    samples, points = Samples.of(Sky(), draw(ranges, 500, 0), {}), draw(ranges, 20, 1)
    quick = resolve(Curve(lambda x, a, b, c: b[None]), samples.space)
    assert (quick(points) == points["T_d"]).all()


def test_loads_are_found_once_at_each_redshift_of_a_batch():
    asked = []

    def prepare(z):
        def loads(values):
            asked.extend(z.flat)
            return [z * np.ones((4, 1)) * values["x"], np.ones((4, 1))]

        return loads

    batch = Batch({"x": np.array([1.0, 2.0])})
    for z in ([1.0, 2.0], [2.0, 3.0], [1.0, 3.0], [1.0, 2.0]):
        evolving, constant = shared_loads(prepare, np.array(z), "label")(batch)
        assert_allclose(evolving[:, 0], np.outer(z, batch["x"]))
        assert (constant == 1).all()
    assert asked == [1, 2, 3]


@pytest.mark.parametrize("f_c", [0.0, 0.7])
def test_an_occupation_gives_the_same_spectra_whichever_parameters_are_free(f_c):
    hod = Occupation(log10_M_min="cut", sigma_lnM=0.8, log10_M_min_tilt=0.3, f_c=f_c)
    sky = Sky(BANDS | {"y": ComptonY(), "g": Galaxies(NZ, hod=hod)})
    pairs, centre = [(name, "g") for name in "gya"], {"cut": 12.0, "log10_M_eff": 12.6}

    def first_point(*free):
        samples = Samples.of(
            sky, centre | {name: centre[name] + np.array([0, 1e-6]) for name in free}, {"cut": "g"}
        )
        return np.atleast_2d(samples.predict(spectra(samples, pairs)))[0]

    expected = first_point(*centre)
    for free in (["cut"], ["log10_M_eff"], []):
        assert_allclose(first_point(*free), expected, rtol=1e-10)


def test_satellite_pairs_do_not_depend_on_how_many_centrals_are_seen():
    def power(f_c):
        samples = Samples.of(Sky({"g": Galaxies(NZ, hod=Occupation(sigma_lnM=0.8, f_c=f_c))}), {}, {})
        return samples.predict(spectra(samples, [("g", "g")]))

    assert_allclose(power(0.0), power(1e-12), rtol=1e-8)


def test_only_rungs_that_overlap_are_blended_and_their_kernels_add_up():
    sky = Sky({"wide": Intensity(Band.planck(217)), "narrow": Intensity(Band.top_hat(217, 1))})
    emission, z = Emission(sky, ["r_CO"]), np.linspace(0.01, 8, 999)
    assert len(blended(emission.sources("narrow"))) == len(emission.sources("narrow"))
    rungs = [source for source in emission.sources("wide") if source.component == "CO"]
    (whole,) = blended(rungs)
    expected = sum(rung.gain * rung.kernel.function(z) for rung in rungs)
    assert_allclose(whole.gain * whole.kernel.function(z), expected, rtol=1e-12)
    assert len(blended([*rungs, replace(rungs[3], component="other")])) == 2
