"""Fits to real data, against independent least-squares fits that took their halo quantities from pyccl."""

from dataclasses import replace

import emcee
import numpy as np
import pytest
from fitting import CONFIGS
from scipy import stats

import faintline
from faintline import Analysis, Uniform
from faintline.inference.diagnostics import diagnose
from faintline.inference.optimise import best_fit, find_modes
from faintline.inference.target import Target
from faintline.io.datasets import planck_bandpass, planck_cib_lensing
from faintline.io.measurements import read_tomography
from faintline.likelihoods import TomographyLikelihood
from faintline.theory import Band, Intensity

SIMPLE = {"alpha_T": 0.0, "beta": 1.5}
# Lowest band, fixed parameters, chi-squared, and the value and error of each parameter that is quoted.
SDSS = {
    "continuum": (
        353,
        SIMPLE,
        145.7,
        {"log10_L0": (-6.757, 0.027), "T_d": (33.68, 0.43), "delta": (2.134, 0.065)},
    ),
    "line": (
        353,
        SIMPLE,
        98.0,
        {
            "log10_L0": (-6.776, 0.028),
            "T_d": (33.02, 0.46),
            "delta": (2.088, 0.067),
            "r_CII": (6.06e-3, 1.04e-3),
        },
    ),
    "shipped": (
        217,
        None,
        61.2,
        {"log10_L0": (-7.04, 0.08), "T_d": (25.4, 1.9), "alpha_T": (0.07, 0.05), "beta": (1.97, 0.11)}
        | {"delta": (2.92, 0.29), "z_turn": (2.92, 0.35), "delta_turn": (5.5, 1.6)}
        | {"r_CII": (4.2e-3, 1.2e-3), "r_CO": (3.5e-6, 1.5e-6)},
    ),
    "with 143 GHz": (143, None, 107.6, {"r_CII": (3.6e-3, 1.2e-3), "beta": (2.32, 0.09)}),
}
CIB = {"log10_L0": (-7.53, 0.19), "T_d": (19.1, 3.4), "alpha_T": (0.44, 0.13), "delta": (4.33, 0.39)}
CIB |= {"beta": (1.86, 0.10), "log10_M_eff": (13.0, 0.11)}


@pytest.fixture(params=["measured", "built in"])
def band(request):
    if request.param == "measured":
        request.getfixturevalue("public_data")
    return planck_bandpass if request.param == "measured" else Band.planck


def check_best_fit(analysis, chi2, expected):
    """Within 1.5 in chi-squared and 0.3 sigma, which allows for 0.3% of numerical error on either side."""
    target = Target(analysis.prior, analysis.log_likelihood)
    start = analysis.prior.from_normal(find_modes(target, np.random.default_rng(0))[0].centre[None])[0]
    best = best_fit(target, start, 0.05 * np.abs(start))
    ours = sum(analysis.chi2(best).values()) + analysis.prior.chi2(best[None])[0]
    pulls = {
        name: (best[analysis.names.index(name)] - value) / error for name, (value, error) in expected.items()
    }
    print(f"chi-squared {ours:.2f} against {chi2}; largest shift {max(map(abs, pulls.values())):.2f} sigma")
    assert ours == pytest.approx(chi2, abs=1.5)
    assert pulls == pytest.approx(dict.fromkeys(pulls, 0), abs=0.3)


@pytest.mark.parametrize("row", SDSS)
def test_planck_sdss_reference_fits(row, band):
    lowest, fixed, chi2, expected = SDSS[row]
    shipped = faintline.load(CONFIGS / "planck_sdss.toml")
    fields = {f"p{nu}": Intensity(band(nu)) for nu in (143, 217, 353, 545, 857) if nu >= lowest}
    data = read_tomography(
        CONFIGS / "data/planck_sdss.csv", CONFIGS / "data/planck_sdss_covariance.txt", "MJy/sr"
    )
    # The config's start is near the answer, so it is dropped.
    priors = {
        name: replace(prior, start=None)
        for name, prior in shipped.priors.items()
        if not fixed or name in expected
    }
    likelihoods = {"sdss": TomographyLikelihood(data.of_fields(list(fields)))}
    check_best_fit(
        Analysis(replace(shipped.sky, fields=fields), likelihoods, priors | (fixed or {})), chi2, expected
    )


def test_planck_cib_reference_fit(band, public_data):
    shipped = faintline.load(CONFIGS / "planck_cib.toml")
    assert (len(shipped.names), shipped.likelihoods["spectra"].data.value.size) == (18, 80)
    fields = {
        name: replace(field, band=band(field.band.nu_GHz)) for name, field in shipped.sky.fields.items()
    }
    priors = {name: replace(prior, start=None) for name, prior in shipped.priors.items()}
    check_best_fit(Analysis(replace(shipped.sky, fields=fields), shipped.likelihoods, priors), 59.7, CIB)


@pytest.mark.slow
def test_planck_cib_converges(public_data):
    summary = faintline.load(CONFIGS / "planck_cib.toml").sample().summary
    assert summary["converged"]
    assert (summary["chi2"], summary["dof"]) == (pytest.approx(59.7, abs=1.5), 78)


@pytest.mark.slow
def test_planck_sdss_agrees_with_a_long_stretch_move_chain():
    analysis = faintline.load(CONFIGS / "planck_sdss.toml")
    result = analysis.sample(ess=40_000)
    ours = result.chain.positions
    start = ours[-1].mean(axis=0) + 1e-2 * (ours[-1] - ours[-1].mean(axis=0))
    peer = emcee.EnsembleSampler(*start.shape, analysis.log_prob, vectorize=True)
    peer.run_mcmc(emcee.State(start, random_state=np.random.RandomState(1).get_state()), 4000, thin_by=10)
    theirs = peer.get_chain(discard=300)
    # Four standard errors of the difference. A tail's indicator mixes more slowly, so it gets its own size.
    for name, a, b in zip(analysis.names, np.moveaxis(ours, 2, 0), np.moveaxis(theirs, 2, 0), strict=True):
        low, high = np.quantile(b, [0.01, 0.99])
        for statistic in (lambda x: x, lambda x, b=b: (x - b.mean()) ** 2, low.__gt__, high.__lt__):
            values = [statistic(x).astype(float) for x in (a, b)]
            error = np.sqrt(sum(x.var() / diagnose(x[..., None]).ess[0] for x in values))
            print(name, f"{(values[0].mean() - values[1].mean()) / error:+.1f} sigma")
            assert values[0].mean() == pytest.approx(values[1].mean(), abs=4 * error)


@pytest.mark.slow
def test_intervals_cover_the_truth_over_100_mocks():
    narrowed = {
        "T_d": (22, 32),
        "delta": (1.8, 2.8),
        "log10_L0": (-7.2, -6.7),
        "A_CII": (0, 4),
        "A_tSZ": (0, 3),
    }
    shipped = faintline.load(CONFIGS / "planck_boss.toml")
    parameters = shipped.parameters | {name: Uniform(*bounds) for name, bounds in narrowed.items()}
    parameters["share_CII_qso"] = 0  # as in the mocks
    source, rng = Analysis(shipped.sky, shipped.likelihoods, parameters), np.random.default_rng(100)
    covered, ptes = {}, []
    for seed in range(100):
        point = source.prior_transform(rng.random(len(source.names)))
        truth = dict(zip(source.names, point, strict=True))
        summary = Analysis(source.sky, source.mock(rng, **truth), parameters).sample(seed=seed).summary
        assert summary["converged"]
        ptes.append(summary["pte"])
        for name, value in (truth | source.derived(point)).items():
            for level, limit in summary["parameters"][name]["intervals"].items():
                # An interval that is the whole prior claims no level, so it is not counted.
                if limit["kind"] != "unconstrained":
                    covered.setdefault((name, int(level) / 100), []).append(
                        limit["lower"] <= value <= limit["upper"]
                    )
    for (name, level), hits in covered.items():
        print(name, level, f"{sum(hits)} of {len(hits)}")
        assert sum(hits) == pytest.approx(level * len(hits), abs=3 * np.sqrt(len(hits) * level * (1 - level)))
    assert all(len(covered["I_CII", level]) >= 90 for level in (0.68, 0.95))
    assert stats.kstest(ptes, "uniform").pvalue > 1e-3


@pytest.mark.parametrize(("name", "chi2", "dof"), [("planck_lensing", 58.8, 50), ("planck_unwise", 18.1, 36)])
def test_cross_spectra_fit_as_the_manual_says(public_data, name, chi2, dof):
    summary = faintline.load(CONFIGS / f"{name}.toml").sample(max_steps=64).summary
    assert (summary["chi2"], summary["dof"]) == (pytest.approx(chi2, abs=0.3), dof)


def test_lensing_spectra_are_in_the_units_of_planck_s_own_model(public_data):
    data = planck_cib_lensing()
    for nu in (353, 545, 857):
        band = data.of_fields([f"p{nu}", "kappa"])
        ell, theirs = np.loadtxt(public_data / f"planck2013_xviii_cib_x_lensing/MODEL_lensing_{nu}.txt").T
        convergence = np.interp(band.ell, ell, theirs) / band.ell**3 * band.ell * (band.ell + 1) / 2
        # Their model was fitted to other data, and the calibration is good to 10%.
        assert np.median(band.value / convergence) == pytest.approx(1, abs=0.25)
