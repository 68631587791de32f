"""Results as a notebook sees them: short reprs, tables, figures and predictions at many samples."""

import json
import re
import shutil
from dataclasses import dataclass, field, replace
from io import BytesIO
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from fitting import ROOT, sky_of, tomography
from getdist import MCSamples
from matplotlib.image import imread
from matplotlib.text import Text

import faintline
from faintline import Analysis, Gaussian, InputError, Uniform
from faintline.analysis.undeclared import undeclared_quantities
from faintline.core.display import short_repr
from faintline.forecast import read_fisher, write_fisher
from faintline.records.quantities import Quantity
from faintline.theory.observables import means

STORED = ROOT / "tests" / "stored" / "format1"
PARAMETERS = {"log10_L0": Uniform(-7.5, -7), "r_CII": Uniform(0, 0.02, start=0.005), "beta": 1.6}


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def mock_analysis():
    sky = sky_of()
    blank = Analysis(sky, {"slices": tomography(["p353", "p545"], [1, 2, 3, 4])}, PARAMETERS)
    exact = blank.mock(None)["slices"]
    data = replace(exact.data, covariance=(0.02 * exact.data.value) ** 2)
    return Analysis(sky, {"slices": replace(exact, data=data)}, PARAMETERS)


@pytest.fixture(scope="module")
def analysis():
    return mock_analysis()


@pytest.fixture(scope="module")
def result(analysis):
    return analysis.sample(ess=1000)


def test_a_record_leaves_out_defaults_and_arrays():
    @dataclass
    class Record:
        table: np.ndarray
        names: dict
        depth: float = 1.0
        notes: list = field(default_factory=list)

        __repr__ = short_repr

    shown = repr(Record(np.ones((500, 3)), dict.fromkeys("abcdefgh", np.ones(9))))
    assert shown == "Record(table=<array (500, 3)>, names={'a', 'b', 'c', 'd', 'e', 'f', ... 8 in all})"
    assert repr(Gaussian(1, 0.5, min=0)) == "Gaussian(mean=1, sigma=0.5, min=0)"


def test_reprs_are_a_line(analysis, result):
    for thing in (analysis, result, result.checkpoint, result.marked(), faintline.analysis_fisher(analysis)):
        assert re.fullmatch(rf"{type(thing).__name__}\(.{{10,250}}\)", repr(thing))
    assert "synthetic=True" in repr(result)


def test_a_result_shows_what_the_command_prints(command):
    shutil.copytree(STORED, "old")
    printed = command("run", "old/tiny_mock.toml", "--output", "new", "--no-plots")[1]
    result = faintline.load_run("new")
    assert str(result).split() == printed.removesuffix("The results are in new\n").split()
    html = result._repr_html_()
    assert html.count("<tr>") == 1 + len(result.summary["parameters"])
    assert "SYNTHETIC DATA" in html and "Not converged" in html


def test_users_text_is_escaped(result):
    title = "<script>[bold]$x$"
    comparison = faintline.compare({title: result})
    assert title in str(comparison)
    assert "&lt;script&gt;[bold]$x$" in comparison._repr_html_()
    assert "<script>" not in comparison._repr_html_()
    with pytest.raises(InputError, match="no figure 'robustness'; choose from profile, predictive"):
        comparison.plot("robustness")


def test_a_forecast_keeps_its_marks_through_sums_and_files(analysis, tmp_path):
    warned = replace(faintline.analysis_fisher(analysis), warnings=["Limber fails"])
    write_fisher(faintline.Fisher.from_matrix({"other": 1}, [[4]]) + warned, tmp_path / "forecast.json")
    shown = str(read_fisher(tmp_path))
    assert all(mark in shown for mark in ("SYNTHETIC DATA", "Warning: Limber fails", "Jy/sr, at z = 2.6"))
    assert re.search(r"other +1 +0\.5 ", shown) and "bias" not in shown
    assert "bias / error" in str(warned.fix(log10_L0=-7.2))
    assert "Degenerate: a, b" in str(faintline.Fisher.from_matrix({"a": 0, "b": 0}, np.ones((2, 2))))


def test_figures_need_no_files_and_ignore_the_users_settings(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plain = result.plot_fit()._repr_png_()
    with matplotlib.rc_context({"font.size": 30, "xtick.direction": "out", "axes.formatter.limits": (0, 0)}):
        assert result.plot_fit("slices")._repr_png_() == plain
    figure = result.plot_traces()
    figure.savefig(stream := BytesIO(), format="png")
    stream.seek(0)
    # The mark lies above the figure's edge, where matplotlib would cut it off.
    is_orange = np.abs(imread(stream)[:40, :, :3] - matplotlib.colors.to_rgb("#D55E00")).max(axis=2) < 0.02
    assert is_orange.any() and not list(tmp_path.iterdir())
    for arguments, cause in (
        (("slice",), "did you mean 'slices'"),
        (("slices", 2), "there is no page 2"),
    ):
        with pytest.raises(InputError, match=cause):
            result.plot_fit(*arguments)


def test_the_style_leaves_a_notebook_interactive():
    with matplotlib.rc_context({"interactive": False}):
        with faintline.plots.paper_style():
            matplotlib.interactive(True)  # as Jupyter's backend does when the first triangle loads it
        assert matplotlib.is_interactive()


def test_an_overlay_of_a_result_a_forecast_and_anyones_samples(analysis, result):
    elsewhere = Analysis(replace(analysis.sky, z_pivot=3), analysis.likelihoods, PARAMETERS)
    theirs = MCSamples(samples=np.random.default_rng(0).normal(5e3, 1e3, (500, 1)), names=["I_CII"])
    figure = faintline.plot({"fit": result, "plan": faintline.analysis_fisher(elsewhere), "theirs": theirs})
    assert {"fit (synthetic)", "plan (synthetic)", "theirs", "SYNTHETIC DATA"} <= texts(figure)
    assert "different redshifts: 2.6 in fit, 3 in plan" in " ".join(" ".join(texts(figure)).split())
    with pytest.raises(InputError, match="load_chain"):
        faintline.plot({"fit": "chains/fit"})


def test_predictions_at_samples_are_those_at_each_point(analysis, result):
    draws = result.draws(300)  # more than one batch
    models, parts = analysis.predict(**draws)["slices"], analysis.components(**draws)["slices"]
    assert models.shape == (300, 6) and draws["beta"] == 1.6
    np.testing.assert_allclose(sum(parts.values()), models, rtol=1e-12)  # the order of sums
    for index in (0, 255, 256, 299):
        point = {name: draws[name][index] for name in analysis.names}
        np.testing.assert_allclose(models[index], analysis.predict(**point)["slices"], rtol=1e-12)


def test_samples_of_a_fixed_parameter_and_beyond_a_prior(analysis):
    models = analysis.predict(T_d=[20, 35], r_CII=[0.05, -0.01])["slices"]
    singly = [analysis.predict(T_d=T_d, r_CII=r)["slices"] for T_d, r in ((20, 0.05), (35, -0.01))]
    np.testing.assert_allclose(models, singly, rtol=6e-3)  # two sets of grids, each good to 0.3%
    assert analysis.predict(T_d=[20, 20, 20])["slices"].shape == (3, 6)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"r_CII": [0, 0.01], "log10_L0": [-7.2] * 3}, "one length, but log10_L0 has 3, r_CII has 2"),
        ({"r_CII": [[0, 0.01]]}, "flat array"),
        ({"r_CII": [0, np.nan]}, "not finite"),
        ({"r_CIII": [0, 0.01]}, "nothing uses this parameter"),
    ],
)
def test_bad_samples_are_refused(analysis, values, cause):
    with pytest.raises(InputError, match=cause):
        analysis.predict(**values)


def test_a_new_quantity_needs_only_its_declaration(monkeypatch, tmp_path):
    class WithOneMore(means.LineQuantities):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.quantities.append(Quantity("twice", "2r", triangle="after", note="It has no unit."))

        def derived(self, free):
            return np.vstack([super().derived(free), 2 * free["r_CII"]])

    monkeypatch.setattr("faintline.analysis.posterior.LineQuantities", WithOneMore)
    result = mock_analysis().with_parameters(log10_L0=-7.25).sample(ess=500)
    result.save(tmp_path)
    assert "It has no unit." in str(result)
    assert "It has no unit." in str(faintline.analysis_fisher(result.analysis))
    assert "$2r$" in texts(faintline.load_chain(tmp_path).plot())


def test_files_without_declarations_are_read_by_name():
    assert "quantities" not in json.loads(Path(STORED, "run", "summary.json").read_text())
    assert faintline.load_chain(STORED / "run").quantities["I_CII"].z == 2.6
    forecast = read_fisher(STORED)
    assert forecast.synthetic and forecast.quantities["I_CII"].unit == "Jy/sr"
    found = undeclared_quantities(["T_d", "P_CII_305", "P_CII_mean_305", "bI_CO", "I_CO"], None)
    assert [name for name, quantity in found.items() if quantity.compared] == ["P_CII_305", "I_CO"]
    assert [name for name, quantity in found.items() if quantity.triangle] == ["P_CII_305", "P_CII_mean_305"]
    found = undeclared_quantities(["I_CO", "I_CII_far", "P_shot_CII_far"], 2.6)
    assert [(each.line, each.z) for each in found.values()] == [("CO", 2.6), ("CII", None)]
