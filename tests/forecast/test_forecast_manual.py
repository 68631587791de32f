"""The examples of the manual's pages on forecasts, and the scripts that redraw the paper."""

import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from fitting import CONFIGS, ROOT

import faintline
from faintline.forecast import analysis_fisher


def blocks(language, page="forecasting"):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, flags=re.DOTALL)


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_python_blocks(tmp_path):
    names = {}
    for block in blocks("python"):
        exec(block, names)
    (tmp_path / "plan.toml").write_text(blocks("toml")[0])
    plan = faintline.load_survey(tmp_path / "plan.toml")
    assert plan.survey.depths == names["survey"].depths and len(repr(plan)) < 300
    assert plan.survey.fisher(plan.parameters).errors == names["forecast"].errors
    assert names["analysis"].likelihoods["survey"].data.value.size == 6 * 6 * 3
    assert names["xi"][0, 46] > names["xi"][1, 46] > 0  # large angles reach further along the line of sight
    assert names["fisher"].fix(b=2.2).bias["S_L"] == pytest.approx(0.3)


def test_python_block_of_power_forecasts():
    names = {}
    exec(*blocks("python", "power_forecasts"), names)
    assert names["detection"].total == pytest.approx(20.5, abs=0.1)
    assert len(names["detection"].plot().axes) == 2


@pytest.mark.slow
def test_config_of_power_forecasts(command):
    Path("power.toml").write_text(*blocks("toml", "power_forecasts"))
    forecast, *others = "".join(blocks("bash", "power_forecasts")).splitlines()
    status, printed, _ = command(*shlex.split(forecast)[1:])
    assert (status, "long x gal" in printed, "Warning" in printed) == (0, True, False)
    assert Path("chains/power/forecast/power.png").is_file()
    assert [command(*shlex.split(line)[1:])[0] for line in others] == [0, 0]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stated"), [("tim", 9.0), ("eorspec", 1.4), ("concerto", 0.003)])
def test_shipped_surveys_give_what_the_manual_says(name, stated):
    plan = faintline.load_survey(CONFIGS / f"forecast_{name}.toml")
    found = plan.survey.signal_to_noise(plan.parameters).total
    assert round(found, 3 if name == "concerto" else 1) == stated


@pytest.mark.slow
def test_commands_and_configs(command):
    shutil.copytree(CONFIGS, "configs")
    survey, *_, linear = blocks("toml")
    Path("plan.toml").write_text(survey)
    for line in "".join(blocks("bash")).splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    biases = "".join(f"b_gal_{number} = 2.0\n" for number in range(1, 7))
    Path("linear.toml").write_text(linear + biases)
    fit = analysis_fisher(faintline.load("linear.toml"), fit=True)
    truth = json.loads(Path("chains/plan/forecast.json").read_text())["parameters"]["bI_CII"]["fiducial"]
    assert fit.fiducial["S_CII"] == pytest.approx(truth, abs=3 * fit.errors["S_CII"])


@pytest.mark.slow
def test_figures_of_the_paper(command):
    bands = example("band_counts")
    assert bands["by_count"][4] == pytest.approx(1.315, abs=1e-3)
    assert bands["by_wave"][0] > 10 > 1.01 > bands["by_wave"][-1]
    cube = example("tomographic_power")
    ratio = cube["cross"] / cube["line"]
    assert ratio[0] > 10
    assert ratio[3:] == pytest.approx(1, abs=0.01)
    assert len(list(Path("chains/examples").glob("*.png"))) == 2


@pytest.mark.slow
def test_a_templates_gains_are_in_the_papers_order():
    plain, free_temperature, cold = example("template_gains")["gains"]["planck_boss"]
    assert cold > plain > free_temperature >= 0
