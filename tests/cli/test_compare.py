import json
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from fitting import CONFIGS, ROOT

import faintline
from faintline.config.variants import read_variants
from faintline.core.output import writing

VARIANTS = """
base = "old/tiny_mock.toml"

[variants.flat]
parameters.r_CII = { min = -0.02, max = 0.02 }
sampler = { walkers = 128, max_steps = 5000, ess = 1000 }

[variants."no line"]
like = "flat"
without = ["parameters.r_CII"]

[variants.slices]
like = "flat"
without = ["likelihoods.cross"]
"""


@pytest.fixture
def old(command):
    shutil.copytree(ROOT / "tests" / "stored" / "format1", "old")


def variants(*replacements):
    text = VARIANTS
    for before, after in replacements:
        assert before in text
        text = text.replace(before, after)
    Path("study.toml").write_text(text)
    return "study.toml"


def runs_in(folder):
    return json.loads(Path(folder, "comparison.json").read_text())["runs"]


def test_a_released_run_is_tested_and_left_as_it_is(command, old):
    before = {path: path.read_bytes() for path in Path("old/run").iterdir()}
    shutil.copytree("old/run_vs_null", "chains/run_vs_null")  # the same question, which is answered anew
    released = runs_in("chains/run_vs_null")["run"]
    status, output, _ = command("compare", "old/run", "--no-plots")
    assert status == 3
    for words in ("SYNTHETIC", "positive half of the prior of r_CII", "Not converged: run."):
        assert words in output
    stored = runs_in("chains/run_vs_null")["run"]
    assert stored["chi2"] == pytest.approx(json.loads(before[Path("old/run/summary.json")])["chi2"], abs=0.01)
    in_python = faintline.compare({"run": faintline.load_run("old/run")}).runs["run"]
    assert in_python["null"]["ln_bayes"] == stored["null"]["ln_bayes"]
    assert before == {path: path.read_bytes() for path in Path("old/run").iterdir()}
    assert stored.keys() >= released.keys()
    assert stored["ln_z"]["value"] == pytest.approx(released["ln_z"]["value"], abs=0.04)

    status, _, errors = command("compare", "old/run", "--null", "log10_L0=-7", "--no-plots")
    assert (status, "already exists" in errors) == (2, True)
    assert command("compare", "old/run", "--null", "log10_L0=-7", "--no-plots", "--force")[0] == 3
    assert abs(runs_in("chains/run_vs_null")["run"]["null"]["significance"]) < 0.5  # the mock's truth


def test_variants(command, old):
    status, output, _ = command("compare", variants())
    runs = runs_in("chains/study")
    assert status == 0
    assert (runs["no line"]["against"]["run"], runs["slices"]["against"]) == ("flat", None)
    assert "different data or errors have no Bayes factor" in output
    by_runs, by_null = runs["no line"]["against"]["ln_bayes"], runs["flat"]["null"]["ln_bayes"]
    assert by_runs["value"] == pytest.approx(-by_null["value"], abs=0.06)  # four times two errors of 0.01
    for figure in ("robustness", "profile", "predictive"):
        assert Path(f"chains/study/{figure}.pdf").stat().st_size > 5000

    assert command("compare", "chains/study/slices", "chains/study/flat", "--no-plots")[0] == 0
    again = runs_in("chains/slices_vs_flat")["flat"]
    assert (again["against"], again["null"]) == (None, runs["flat"]["null"])

    changed = variants(('without = ["likelihoods.cross"]', 'without = ["likelihoods.slices"]'))
    status, _, errors = command("compare", changed, "--no-plots")
    assert (status, "variant 'slices'" in errors, runs_in("chains/study")) == (2, True, runs)
    untouched = Path("chains/study/flat/checkpoint.npz").stat().st_mtime_ns
    assert command("compare", changed, "--no-plots", "--force")[0] == 0
    assert Path("chains/study/flat/checkpoint.npz").stat().st_mtime_ns == untouched
    assert not list(Path("chains/study").glob("*.png"))  # they would show the earlier variants


def test_a_prior_is_replaced_whole_and_paths_follow_the_base(old):
    flat = read_variants(Path(variants()))["flat"]
    assert flat.parameters["r_CII"].build() == faintline.Uniform(-0.02, 0.02)
    assert flat.likelihoods["cross"].data == "old/tiny_mock_cross.fits"


@pytest.mark.parametrize(
    ("before", "after", "message"),
    [
        ('"parameters.r_CII"', '"parameters.r_C2"', "variants.no line: without: there is no parameters.r_C2"),
        ('like = "flat"', 'like = "slices"', "no variant above is named 'slices'"),
        ("[variants.slices]", '[variants."../up"]', "the name goes on a folder"),
        ("[variants.slices]", "[variants.Flat]", "only in letter case"),
        ("sampler =", "samplr =", "variants.flat: unknown key 'samplr'; did you mean 'sampler'?"),
        ('without = ["likelihoods.cross"]', "parameters.Td = 20", "variant 'slices'"),
        ("old/tiny_mock", "tiny_mock", "base: tiny_mock.toml"),
    ],
)
def test_a_bad_variant_is_refused_before_any_is_run(command, old, before, after, message):
    status, _, errors = command("compare", variants((before, after)))
    assert (status, Path("chains").exists()) == (2, False)
    assert message in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such folder"),
        (["old"], "no finished `faintline run`"),
        (["old/tiny_mock.toml"], "run it first"),
        (["old/run", "./old/run"], "given twice"),
        (["old/run"] * 41, "1 to 40 runs"),
        (["old/run", "--null", "beta"], "not a free parameter"),
        (["old/run", "--null", "r_CII=none"], "a name and a number"),
    ],
)
def test_bad_arguments(command, old, arguments, message):
    status, _, errors = command("compare", *arguments)
    assert (status, Path("chains").exists()) == (2, False)
    assert message in errors


def test_a_run_whose_data_have_changed_is_refused(command, old):
    table = Path("old/tiny_mock_slices.csv")
    table.write_text(table.read_text().replace("484075", "584075"))
    status, _, errors = command("compare", "old/run")
    assert (status, "likelihoods.slices.data.value has changed" in errors) == (2, True)


def test_one_writer_at_a_time(command, old):
    with writing(Path("chains/run_vs_null"), force=False):
        status, _, errors = command("compare", "old/run")
    assert (status, "another command is writing" in errors) == (2, True)


def blocks(language):
    page = (ROOT / "docs" / "comparing.md").read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", page, flags=re.DOTALL)


def test_the_manuals_variants_are_among_the_shipped_ones(command):
    command("init", "planck_sdss_variants")
    Path("study.toml").write_text(*blocks("toml"))
    assert (
        read_variants(Path("study.toml")).items() <= read_variants(Path("planck_sdss_variants.toml")).items()
    )


@pytest.mark.slow
def test_the_worked_example(command):
    shutil.copytree(CONFIGS, "configs")
    for line in "".join(blocks("bash")).splitlines():
        assert line.startswith("python") or command(*shlex.split(line, comments=True)[1:])[0] == 0
    runs = runs_in("chains/planck_sdss_variants")
    # These are of independent least-squares fits, rounded to 0.1.
    for name, errors, change in [("poor continuum", 5.8, 145.7 - 98.0), ("baseline", 3.6, None)]:
        assert runs[name]["null"]["errors_away"] == pytest.approx(errors, abs=0.1)
        assert change is None or runs[name]["null"]["delta_chi2"] == pytest.approx(change, abs=0.5)
    assert min(runs["143 GHz"]["predictive"]["checks"][1:], key=lambda check: check["p"])["part"] == "p143"
    exec(*blocks("python"), names := {})
    assert names["odds"]["value"] == pytest.approx(runs["no CO"]["against"]["ln_bayes"]["value"], abs=0.06)
    own = runpy.run_path(str(ROOT / "examples" / "planck_sdss_robustness.py"))["comparison"].runs
    assert all(run["converged"] for run in own.values())
    assert all(run["poor_fit"] == name.startswith("143") for name, run in own.items())
    boosted = runpy.run_path(str(ROOT / "examples" / "planck_sdss_transition.py"))["comparison"].runs
    assert all(run["poor_fit"] == name.startswith("143") for name, run in boosted.items())


@pytest.mark.slow
def test_the_other_dust_fits_planck_x_sdss_once_its_warmth_is_free(command):
    command("init", "planck_sdss_maniyar")
    head, _ = Path("planck_sdss_maniyar.toml").read_text().split("# [CII] follows")
    Path("study.toml").write_text(head)
    assert command("compare", "study.toml", "--no-plots")[0] == 0
    runs = runs_in("chains/study")
    assert [name for name, run in runs.items() if run["poor_fit"]] == ["maniyar21"]
    assert runs["free U"]["chi2"] == pytest.approx(62.4, abs=0.3)  # the manual's, within the model's 0.3%
