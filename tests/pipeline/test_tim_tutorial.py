"""The tutorial from a TIM-like cube and a survey to I_CII."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, ROOT

from faintline import LineModel, Sky
from faintline.config.schema import read_config
from faintline.config.simulate import SimulateConfig
from faintline.io.stored import read_toml


def test_the_mock_has_the_instrument_of_the_forecast():
    config = read_config(CONFIGS / "tim_sky.toml", SimulateConfig)
    team = read_toml(CONFIGS / "forecast_tim.toml")["survey"]["spectrometers"]["long"]
    ours, geometry = config.instrument, config.field.geometry(config.instrument)
    seconds_a_pixel = 3600 * team["hours"] * team["detectors"] / np.prod(geometry.shape)
    assert ours.noise_Jy_sr == pytest.approx([team["NEI_Jy_sr"] / np.sqrt(seconds_a_pixel)], rel=1e-3)
    assert (ours.channel_GHz, ours.dish_m) == (team["channel_GHz"], team["dish_m"])
    assert team["band_GHz"][0] < ours.band_GHz[0] < ours.band_GHz[1] < team["band_GHz"][1]


@pytest.mark.slow
def test_the_commands_recover_the_intensity(command):
    page = (ROOT / "docs" / "tim.md").read_text(encoding="utf-8")
    for line in "".join(re.findall(r"```bash\n(.*?)```", page, flags=re.DOTALL)).splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    assert Path("chains/tim_measure/stack.png").exists()
    summary = json.loads(Path("chains/tim_measure_fit/summary.json").read_text())
    found, z = summary["parameters"]["I_CII"], summary["quantities"]["I_CII"]["z"]
    truth = Sky(lines={"CII": LineModel("delooze14")}).intensity("CII", z)
    assert found["mean"] == pytest.approx(truth, abs=3.5 * found["sd"])  # each processor draws its own sky
    assert found["sd"] < truth
    assert f"I_CII = {round(float(truth), -1):,.0f} Jy/sr" in page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The data failed the null test")
def test_the_benchmarks_quick_posterior_is_the_samplers(tmp_path):
    benchmark = runpy.run_path(str(ROOT / "benchmarks" / "tim_coverage.py"))
    levels = np.array([0.025, 0.16, 0.5, 0.84, 0.975])
    for analysis, _ in benchmark["fits_of"](1, ["surveys of many depths"], tmp_path):
        sampled = np.quantile(analysis.sample(ess=2000).draws(4000)["norm_CII"], levels)
        found = np.interp(sampled, benchmark["NORMS"], benchmark["posterior_on_a_grid"](analysis)[0])
        # Four standard errors of a quantile of about 1300 independent draws, and the grids' own error.
        assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / 1300) + 0.005).all()
