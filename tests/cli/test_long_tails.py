from itertools import combinations

import numpy as np
import pytest
from getdist import MCSamples
from matplotlib.path import Path
from scipy.signal import find_peaks

from faintline.plots import posterior
from faintline.plots.densities import Densities
from faintline.plots.drawing import MarkedChain
from faintline.plots.tails import evened, stretches
from faintline.records.quantities import Quantity

COUNT = 20_000
BOUNDS = {"bound": [0, None], "lognormal": [0, None]}
KINDS = {
    "ratio": "asinh",
    "squared_ratio": "double asinh",
    "lognormal": "log",
    "negative": "log",
    "cauchy": "asinh",
    "bound": "asinh",
    "product": "asinh",
}


def chain(columns, **options):
    return MCSamples(samples=np.column_stack(list(columns.values())), names=list(columns), **options)


@pytest.fixture(scope="module")
def samples():
    rng = np.random.default_rng(0)
    a, b, c, d, e, f, g, h, i, j = rng.standard_normal((10, COUNT))
    columns = {
        "ratio": (a + 1) / (b + 1.5),
        "squared_ratio": 0.01 * (c + 0.5) / (b + 1.5) ** 2,
        "lognormal": 10 ** (2 * d),
        "negative": -(10 ** (e - 5)),
        "cauchy": 100 + f / g,
        "bound": abs(h / i),
        "product": (a + 1) * 10 ** (0.8 * rng.standard_normal(COUNT)),
        "strays": np.r_[1e6, -1e7, j[2:]],
    }
    return chain(columns, ranges=BOUNDS, weights=rng.integers(1, 4, COUNT).astype(float))


@pytest.fixture(scope="module")
def panels(samples):
    """By the names along x and y."""
    names, before = samples.paramNames.list(), samples.samples.copy()
    figure = posterior.triangle({"run": samples}, names)
    np.testing.assert_array_equal(samples.samples, before)
    specs = {axes: axes.get_subplotspec() for axes in figure.axes}
    return {(names[spec.colspan[0]], names[spec.rowspan[0]]): axes for axes, spec in specs.items()}


def test_the_contours_hold_their_shares_of_all_the_samples_and_are_in_sight(samples, panels):
    for pair in combinations(samples.paramNames.list(), 2):
        axes = panels[pair]
        on_panel = axes.transData + axes.transAxes.inverted()
        points = on_panel.transform(np.column_stack([samples[name] for name in pair]))
        ring, centre = (on_panel.transform_path(path) for path in axes.collections[0].get_paths())
        shares = []
        for path in (centre, ring):
            crossings = sum(Path(loop).contains_points(points).astype(int) for loop in path.to_polygons())
            shares.append(np.average(crossings % 2, weights=samples.weights))
        # Contours are straight within the cells of GetDist's grid.
        assert np.cumsum(shares) == pytest.approx([0.68, 0.95], abs=0.005), pair
        assert np.ptp(centre.vertices, axis=0).min() > 0.2, pair  # no sliver
        assert len(ring.to_polygons()) < 15, pair  # no cloud of specks
        assert ring.vertices.min() > -1e-6 and ring.vertices.max() < 1 + 1e-6, pair  # rounding, at a bound


def test_axes_are_in_the_quantitys_own_unit_and_say_how_they_are_stretched(samples, panels):
    for name, kind in KINDS.items():
        axes = panels[name, name]
        assert axes.get_title("right") == f"{kind} axis"
        ticks, (low, high) = axes.get_xticks(), axes.get_xlim()
        assert 3 <= len(ticks) <= 6 and low < ticks.min() and ticks.max() < high
        assert np.mean((samples[name] >= low) & (samples[name] <= high)) > 0.98
        for tick, label in zip(ticks, axes.xaxis.get_major_formatter().format_ticks(ticks), strict=True):
            number = label.strip("$}").replace(r"{\times}10^{", "e").replace("10^{", "1e")
            assert float(number) == tick
    np.testing.assert_array_equal(
        *(panels["cauchy", "cauchy"].get_xticks(), panels["ratio", "cauchy"].get_yticks())
    )
    x, density = panels["cauchy", "cauchy"].lines[0].get_data()
    assert x[density.argmax()] == pytest.approx(100, abs=0.2)  # the noise of a smoothed peak
    assert panels["strays", "strays"].get_xscale() == "linear"


def test_an_upper_limit_still_peaks_at_its_bound(panels):
    x, density = panels["bound", "bound"].lines[0].get_data()
    assert panels["bound", "bound"].get_xlim()[0] == pytest.approx(0, abs=1e-12) == x[0]
    assert density[0] > 0.95 * density.max()  # the noise of the correction at a bound


def test_ordinary_posteriors_are_left_alone():
    rng = np.random.default_rng(1)
    normal = rng.standard_normal(COUNT)
    columns = {"normal": normal, "half": abs(normal), "skewed": np.exp(normal / 2)}
    columns |= {"flat": rng.random(COUNT), "exponential": rng.exponential(size=COUNT)}
    run = chain(columns)
    assert stretches([run], list(columns)) == {}
    assert evened(run, list(columns), {}) is run


def test_overlaid_runs_share_an_axis_that_shows_both(samples):
    forecast = chain({"lognormal": np.random.default_rng(2).normal(1, 3, COUNT)})
    (axes,) = posterior.triangle({"run": samples, "forecast": forecast}, ["lognormal"], [False, True]).axes
    low, high = axes.get_xlim()
    assert "asinh" in axes.get_title("right") and low < -5 and high > 1e4
    density = axes.lines[1].get_ydata()
    assert len(find_peaks(density, prominence=0.05)[0]) == 1  # a Gaussian is not split in two


def test_traces_are_stretched_too(samples):
    run = chain({name: samples[name] for name in ("squared_ratio", "strays")})
    stretched, plain = posterior.traces(run, ["squared_ratio", "strays"], 40, 1).axes
    assert (stretched.get_yscale(), plain.get_yscale()) == ("function", "linear")
    core = stretched.transData.transform([[0, y] for y in np.quantile(run["squared_ratio"], [0.16, 0.84])])
    assert np.ptp(core[:, 1]) > 0.1 * stretched.bbox.height


def test_the_default_triangle_of_many_channels_stays_small_and_its_labels_apart():
    rng = np.random.default_rng(3)
    names = [f"{stem}_{nu}" for nu in range(233, 249) for stem in ("P", "mean")]
    run = chain({name: 1e-3 * rng.normal(1, 1, 4000) / rng.normal(1.5, 1, 4000) for name in names})
    quantities = {name: Quantity(name, name, triangle="before") for name in names}
    figure = MarkedChain(run, quantities=quantities).plot()
    assert len(figure.axes) == 55
    left = [axes for axes in figure.axes if axes.get_ylabel()]
    boxes = [label.get_window_extent() for axes in left for label in axes.get_yticklabels()]
    assert len(boxes) >= 27 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_every_panel_of_a_row_or_column_has_its_scale(panels):
    def place(pair, side):
        axes = panels[pair]
        return (axes.transData + axes.transAxes.inverted()).transform([100.5, 100.5])[side]

    assert place(("cauchy", "bound"), 0) == pytest.approx(place(("cauchy", "strays"), 0))
    assert place(("negative", "cauchy"), 1) == pytest.approx(place(("ratio", "cauchy"), 1))


@pytest.mark.parametrize("bounded", [None, "x", "y"])
def test_a_narrow_ridge_keeps_its_shares_and_its_bound(bounded):
    a, b = np.random.default_rng(4).standard_normal((2, COUNT))
    a = abs(a) if bounded else a
    columns = dict(zip("yx" if bounded == "y" else "xy", (a, 5 - 300 * a + 20 * b), strict=True))
    run = chain(columns, ranges={bounded: [0, None]} if bounded else {})
    (paths,) = Densities(run, ["x", "y"], {}).regions.values()
    points = np.column_stack([run["x"], run["y"]])
    shares = [
        np.mean(
            sum(
                Path(loop).contains_points(points)
                for loop in np.split(path.vertices, np.flatnonzero(path.codes == Path.MOVETO)[1:])
            )
            % 2
        )
        for path in paths[::-1]
    ]
    assert np.cumsum(shares) == pytest.approx(
        [0.68, 0.95], abs=0.015
    )  # GetDist's kernel widens them a little
    if bounded:
        assert paths[0].vertices[:, "xy".index(bounded)].min() == pytest.approx(0, abs=1e-9)


def test_a_limit_under_a_log_uniform_prior_gets_a_log_axis_and_one_under_a_flat_prior_does_not():
    rng = np.random.default_rng(4)
    drawn = 10 ** rng.uniform(-2.5, 1, COUNT)
    kept = drawn[rng.random(COUNT) < np.exp(-((drawn - 0.6) ** 2) / 2)]
    run = chain({"log": kept, "flat": rng.exponential(size=kept.size)})
    assert {name: each.kind for name, each in stretches([run], ["log", "flat"]).items()} == {"log": "log"}


def test_long_labels_keep_to_their_panels():
    rng = np.random.default_rng(5)
    labels = [rf"I_\mathrm{{CII}}(0.{n}34)\,[\mathrm{{Jy/sr}}]" for n in range(3)] + ["a very long name" * 2]
    run = chain({name: rng.normal(size=2000) for name in "abcd"}, labels=labels)
    figure = posterior.triangle({"run": run}, list("dabc"))
    for side in ("xaxis", "yaxis"):
        texts = [getattr(axes, side).label for axes in figure.axes]
        boxes = [text.get_window_extent() for text in texts if text.get_text()]
        assert len(boxes) >= 3 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))
