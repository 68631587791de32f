import logging
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, ROOT

import faintline
from faintline import Gaussian, Uniform
from faintline.io.chain_reader import read_chain

cobaya = pytest.importorskip("cobaya")

from faintline.cobaya import likelihood_of  # noqa: E402

TINY = ROOT / "tests" / "stored" / "format1" / "tiny_mock.toml"


@pytest.fixture(autouse=True)
def own_logging(monkeypatch):
    """Cobaya takes over the root logger, and would print into other tests' output."""
    level = logging.root.level
    monkeypatch.setattr(logging.root, "handlers", [])
    yield
    logging.root.setLevel(level)


def block(config):
    return {"fit": {"class": "faintline.cobaya.Faintline", "config": str(config)}}


@pytest.mark.parametrize(
    "config", [TINY, CONFIGS / "concerto_cii.toml"], ids=["halo model", "masked spectra"]
)
def test_cobaya_sees_the_same_posterior_and_intensities(config):
    analysis, model = faintline.load(config), cobaya.get_model({"likelihood": block(config)})
    assert model.info()["likelihood"]["fit"]["synthetic"]
    assert list(model.parameterization.sampled_params()) == analysis.names
    for point in analysis.prior_transform(np.random.default_rng(0).random((5, len(analysis.names)))):
        found = model.logposterior(point, as_dict=True)
        assert found["logpost"] == pytest.approx(analysis.log_prob(point), rel=1e-10)
        assert found["derived"] == pytest.approx(analysis.derived(point), rel=1e-10)


def test_the_manuals_input(monkeypatch):
    monkeypatch.chdir(ROOT)
    text = (
        (ROOT / "docs" / "sampling.md")
        .read_text(encoding="utf-8")
        .partition("```yaml")[2]
        .partition("```")[0]
    )
    assert "I_CII" in cobaya.get_model(text).parameterization.derived_params()


def test_an_analysis_from_python_with_cut_gaussians_and_another_likelihood():
    tiny = faintline.load(TINY)
    priors = {
        "T_d": Gaussian(25, 20),
        "r_CII": Gaussian(0, 0.01, -0.01, 0.03),
        "beta": Uniform(1, 2, log=True),
    }
    analysis = faintline.Analysis(tiny.sky, tiny.likelihoods, priors)
    likelihoods = {"fit": likelihood_of(analysis), "other": lambda beta: -((beta - 1.5) ** 2)}
    model = cobaya.get_model({"likelihood": likelihoods, "params": {"r_CII": 0.002}})
    free = analysis.log_prob([26, 0.002, 1.7]) - faintline.Analysis(
        tiny.sky, tiny.likelihoods, {"r_CII": priors["r_CII"]}
    ).log_prior([0.002])
    assert model.logpost({"T_d": 26, "beta": 1.7}) == pytest.approx(free - 0.04)


def test_a_wider_prior_than_the_model_was_built_for_stops_cobaya():
    model = cobaya.get_model({"likelihood": block(TINY), "params": {"log10_L0": {"prior": [-9, -5]}}})
    with pytest.raises(cobaya.LoggedError, match=r"log10_L0 = -8\.5 is outside -8 to -6"):
        model.logpost({"log10_L0": -8.5, "r_CII": 0})


@pytest.mark.slow
def test_the_models_warnings_are_recorded_with_cobayas_chain(tmp_path):
    analysis = faintline.load(TINY)
    analysis.warnings = ["the model is poor"]
    info = {
        "likelihood": {"fit": likelihood_of(analysis)},
        "sampler": {"mcmc": {"seed": 1, "max_samples": 60}},
    }
    cobaya.run(info | {"output": str(tmp_path / "c")})
    chain = read_chain(tmp_path / "c", 0)
    assert (chain.caveats, chain.synthetic, chain.converged) == (["the model is poor"], True, False)


@pytest.mark.slow
def test_cobayas_chain_agrees_with_ours_and_is_drawn(command):
    config = CONFIGS / "planck_boss.toml"
    info = {
        "likelihood": block(config),
        "sampler": {"mcmc": {"seed": 1, "Rminus1_stop": 0.003}},
        "output": "c/c",
    }
    theirs = cobaya.run(info)[1].samples(to_getdist=True, skip_samples=0.3)
    ours = faintline.load(config).sample().samples
    names = ["T_d", "delta", "log10_L0", "A_CII", "A_tSZ", "b_qso", "I_CII"]
    shifts = [(theirs.mean(name) - ours.mean(name)) / ours.std(name) for name in names]
    widths = [theirs.std(name) / ours.std(name) for name in names]
    assert command("plot", "c/c")[0] == 0
    assert read_chain(Path("c/c"), 0.3).synthetic
    print(
        f"Means differ by {np.abs(shifts).max():.3f} sd, widths by {np.abs(np.subtract(widths, 1)).max():.1%}"
    )
    # Cobaya stops at about a thousand effective samples, so these are four standard errors.
    assert shifts == pytest.approx(np.zeros(7), abs=0.13)
    assert widths == pytest.approx(np.ones(7), abs=0.09)
