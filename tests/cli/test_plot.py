import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fitting import edited_config
from matplotlib.text import Text

from faintline import load_chain
from faintline.plots import drawing, style
from faintline.plots.drawing import Drawing
from faintline.workflows import plot as workflow

STORED_RUN = Path(__file__).parents[1] / "stored/format1/run"  # which did not converge


@pytest.fixture
def texts(monkeypatch):
    """All the text in each figure that is saved, by file name."""
    seen = {}

    def save(figure, stem, **options):
        written = style.save(figure, stem, **options)
        seen[stem.name] = {text.get_text() for text in figure.findobj(Text)}
        return written

    monkeypatch.setattr(drawing, "save", save)
    return seen


def foreign_chain(root="other", yaml=None):
    """A unit Gaussian in T_d about 30, after a burn-in far away."""
    draws = 30 + np.random.default_rng(0).standard_normal(2000)
    draws[:400] += 100
    header = "weight minuslogpost T_d" if yaml else ""
    np.savetxt(f"{root}.1.txt" if yaml else f"{root}_1.txt", np.c_[np.ones((2000, 2)), draws], header=header)
    Path(f"{root}.updated.yaml" if yaml else f"{root}.paramnames").write_text(yaml or "T_d T\n")


def test_a_run_is_redrawn_without_its_inputs_and_users_text_stays_text(command, texts):
    odd = [
        ("start = 27.2", r"start = 27.2, label = '50% of $\oops{ #1'"),
        ("fields.lrg", "fields.'$lrg_$'"),
        ('"lrg"', '"$lrg_$"'),
        ('label = "CMASS"', ""),
        ('"quasars"', '"$5 quasars$"'),
    ]
    config, table = edited_config("planck_boss", Path(), *odd), Path("data/planck_boss_synthetic.csv")
    table.write_text(table.read_text().replace("lrg", "$lrg_$"))
    command("run", config, "--no-plots")
    shutil.rmtree("data")
    assert command("plot", "chains/planck_boss", "--params", "T_d,I_CII")[0] == 0
    assert texts.keys() == {"triangle", "traces", "fit_cross", "fit_mean", "fit_sfrd", "redshift_curves"}
    assert {"545 GHz \N{MULTIPLICATION SIGN} \\$5 quasars\\$", "posterior, 68% and 95%"} <= texts["fit_cross"]
    assert {"Pullen+18 (95%)", "lagache18"} <= texts["redshift_curves"]
    assert all("SYNTHETIC DATA" in figure for figure in texts.values())
    assert {
        "data",
        "best fit",
        "dust",
        "[CII]",
        "tSZ",
        "545 GHz \N{MULTIPLICATION SIGN} \\$lrg_\\$",
    } <= texts["fit_cross"]
    assert any(r"\backslash oops" in text for text in texts["triangle"])

    foreign_chain()
    assert command("plot", "chains/planck_boss", "other")[0] == 0
    assert {"planck_boss (synthetic)", "other"} <= texts["triangle"]
    assert Path("chains/planck_boss_vs_other/triangle.pdf").exists()
    assert "--force" in command("plot", "chains/planck_boss", "other")[2]
    assert (
        "'I_CII' is not in every chain"
        in command("plot", "chains/planck_boss", "other", "--params", "I_CII")[2]
    )


def test_the_rows_dropped_are_told(command):
    foreign_chain()
    assert "other: dropped 600 of 2,000 rows as burn-in" in command("plot", "other_1.txt")[1]


def test_a_cobaya_chain(command, public_data, texts):
    assert command("plot", public_data / "getdist_chain_des_shear", "--params", "omegam,sigma8")[0] == 0
    assert any("sigma_8" in text for text in texts["triangle"])
    assert Path("chains/DES_shear/triangle.png").exists()


@pytest.mark.parametrize("root", ["other", "link"])
def test_code_in_a_chains_yaml_is_not_run(command, root):
    foreign_chain(yaml="params: !!python/object/apply:os.mkdir [ran]\n")
    Path("link").symlink_to("other")
    Path("link.paramnames").write_text("T_d T\n")
    status, _, log = command("plot", root)
    assert (status, "would run Python code" in log, Path("ran").exists()) == (2, True, False)


def test_a_matplotlibrc_beside_a_chain_is_not_read(command):
    foreign_chain()
    Path("matplotlibrc").write_text("backend: module://marker\nno.such.key: 1\n")
    Path("marker.py").write_text("open('ran', 'w')")
    done = subprocess.run(
        [sys.executable, "-m", "faintline", "plot", "other"],
        env=os.environ | {"DISPLAY": "none"},  # without one, GetDist chooses the backend
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "matplotlibrc" in done.stderr, Path("ran").exists()) == (0, False, False)


def test_a_missing_or_very_short_chain(command):
    assert "no run or GetDist chain" in command("plot", "nowhere/chain")[2]
    foreign_chain()
    np.savetxt("other_1.txt", np.c_[np.ones((11, 2)), np.arange(11) % 4])
    status, _, log = command("plot", "other", "--burn-in", "0")
    assert status == 0 or "too short" in log


def stored_run(folder, file="summary.json", edit=lambda content: None):
    shutil.copytree(STORED_RUN, folder)
    content = json.loads(Path(folder, file).read_text())
    edit(content)
    Path(folder, file).write_text(json.dumps(content))


def test_an_unconverged_run_and_its_warnings_are_marked_everywhere(command, texts):
    stored_run("bad", edit=lambda summary: summary.update(warnings=["Limber $fails"]))
    stored_run("good", edit=lambda summary: summary.update(converged=True))
    status, _, log = command("plot", "bad", "--params", "r_CII")
    assert (status, len(texts)) == (0, 4)
    for shown in (log, *map(" ".join, texts.values())):
        assert "NOT CONVERGED" in shown and "Limber $fails" in shown

    log = command("plot", "good", "bad", "--params", "r_CII")[2]
    assert {"good", "bad (not converged, see warning)"} <= texts["triangle"]
    for shown in (log, " ".join(texts["triangle"])):
        assert "bad: Limber $fails" in shown and "good:" not in shown


def test_nothing_outside_a_run_is_written(command):
    def rename(fit):
        cross, slices = fit["likelihoods"].values()
        cross["layout"] |= {
            "x_label": r"$\hspace{1e9}x$",
            "y_labels": {"p545 \N{MULTIPLICATION SIGN} qso": "$_$"},
        }
        fit["likelihoods"] = {"x/../../../outside": cross, "X_.._.._.._outside": slices}

    stored_run("theirs/run", "fit.json", rename)
    Path("theirs/run/fit_x").mkdir()
    Path("outside.pdf").write_text("mine")
    Path("theirs/run/triangle.pdf").symlink_to(Path("outside.pdf").resolve())
    written = workflow.plot(["theirs/run"], parameters=["r_CII"])
    assert all(path.parent == Path("theirs/run") and path.is_file() for path in written)
    assert len({path.name.lower() for path in written}) == 8
    assert (Path("outside.pdf").read_text(), sorted(map(str, Path().iterdir()))) == (
        "mine",
        ["outside.pdf", "theirs"],
    )


@pytest.mark.parametrize(
    ("file", "edit", "cause"),
    [
        ("summary.json", lambda summary: summary.pop("converged"), "damaged at converged"),
        ("summary.json", lambda summary: summary["sampler"].update(thin=0), "damaged at sampler.thin"),
        ("fit.json", lambda fit: fit.update(likelihoods=[]), "damaged at likelihoods"),
        ("fit.json", lambda fit: fit["likelihoods"]["cross"]["model"].pop(), "must have 2 entries"),
        ("fit.json", lambda fit: fit["likelihoods"]["cross"]["layout"]["y_labels"].clear(), "y_labels lacks"),
    ],
)
def test_a_damaged_run_is_refused_before_anything_is_drawn(command, file, edit, cause):
    stored_run("run", file, edit)
    status, _, log = command("plot", "run")
    assert (status, file in log, cause in log, list(Path("run").glob("*.png"))) == (2, True, True, [])


def test_a_run_whose_chain_was_cut_says_so_and_ignores_other_tables(command):
    stored_run("run")
    rows = Path("run/chain.txt").read_text().splitlines(keepends=True)
    Path("run/chain.txt").write_text("".join(rows[:200]))
    Path("run/chain_1.txt").write_text("ell value\n100 3\n")
    chain = load_chain("run")
    assert "chain.txt was cut short" in chain.caveats[-1]
    assert "traces" not in Drawing({"run": chain}).stems
