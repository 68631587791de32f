import shutil
from pathlib import Path

import numpy as np
import pytest
from fitting import edited_config
from matplotlib.text import Text

from faintline.plots import style
from faintline.workflows import plot as workflow


@pytest.fixture
def texts(monkeypatch):
    """All the text in each figure that is saved, by file name."""
    seen = {}

    def save(figure, stem, **options):
        written = style.save(figure, stem, **options)
        seen[stem.name] = {text.get_text() for text in figure.findobj(Text)}
        return written

    monkeypatch.setattr(workflow, "save", save)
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
    ]
    config, table = edited_config("planck_boss", Path(), *odd), Path("data/planck_boss_synthetic.csv")
    table.write_text(table.read_text().replace("lrg", "$lrg_$"))
    command("run", config, "--no-plots")
    shutil.rmtree("data")
    assert command("plot", "chains/planck_boss", "--params", "T_d,I_CII")[0] == 0
    assert texts.keys() == {"triangle", "traces", "fit_cross", "fit_mean", "fit_sfrd"}
    assert all("SYNTHETIC DATA" in figure for figure in texts.values())
    assert {"data", "best fit", "dust", "[CII]", "tSZ", "p545 \N{MULTIPLICATION SIGN} \\$lrg_\\$"} <= texts[
        "fit_cross"
    ]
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


def test_burn_in_is_dropped_from_a_chain_that_still_has_it(command):
    foreign_chain()
    root = workflow.chains.find_root(Path("other_1.txt"))
    assert workflow.chains.read_chain(root, 0.3).mean("T_d") == pytest.approx(30, abs=0.1)


def test_a_cobaya_chain(command, public_data, texts):
    assert command("plot", public_data / "getdist_chain_des_shear", "--params", "omegam,sigma8")[0] == 0
    assert any("sigma_8" in text for text in texts["triangle"])
    assert Path("chains/DES_shear/triangle.png").exists()


def test_code_in_a_chains_yaml_is_not_run(command):
    foreign_chain(yaml="params: !!python/object/apply:os.mkdir [ran]\n")
    status, _, log = command("plot", "other")
    assert (status, "would run Python code" in log, Path("ran").exists()) == (2, True, False)


def test_missing_and_damaged_chains(command):
    assert "no run or GetDist chain" in command("plot", "nowhere/chain")[2]
    foreign_chain()
    Path("other_1.txt").write_text(Path("other_1.txt").read_text() + "1 1")
    status, _, log = command("plot", "other")
    assert (status, "cannot read this chain" in log) == (2, True)
