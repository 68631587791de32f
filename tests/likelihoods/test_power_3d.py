"""Fits of 3D spectra: COPSS II, tables in papers' units, mocks and the manual's pages."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import CONFIGS, COSMOLOGY, ROOT
from line_cases import TOLERANCE, sky_for, table
from numpy.testing import assert_allclose

import faintline
from faintline import (
    Analysis,
    Galaxies,
    InputError,
    LineCube,
    LineModel,
    Multipoles,
    Power3DLikelihood,
    RedshiftDistribution,
    Uniform,
)
from faintline.io.measurements import read_power_spectra

COPSS = CONFIGS / "copss.toml"
CUBE = {"map": LineCube("CO10", 2.8)}


def blocks(page, language):
    return re.findall(
        rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )


def test_copss_gives_the_constant_of_its_points():
    result = faintline.load(COPSS).sample()
    found = result.summary["parameters"]["P_shot"]
    assert result.converged
    assert (found["best"], result.summary["chi2"]) == pytest.approx((3075, 18.2), rel=2e-3)
    assert (found["mean"], found["sd"]) == pytest.approx((3075, 1329), abs=53)  # four Monte Carlo errors


def test_copss_with_clustering_has_the_quantiles_of_another_program():
    fit = faintline.load(COPSS)
    sky = replace(fit.sky, cosmology=COSMOLOGY, lines={"CO10": LineModel("amplitudes", unit="uK")})
    analysis = Analysis(sky, fit.likelihoods, {"A_clust": Uniform(0, 2000), "P_shot": Uniform(0, 30_000)})
    axes = [(np.arange(200) + 0.5) / 200 * top for top in (2000, 30_000)]
    density = np.exp(analysis.log_prob(np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, 2)))
    for axis, expected in enumerate([(73, 230, 447, 597), (2140, 5740, 9970, 12770)]):
        below = density.reshape(200, 200).sum(axis=1 - axis).cumsum() / density.sum()
        assert_allclose(np.interp([0.16, 0.5, 0.84, 0.95], below, axes[axis] + axes[axis][0]), expected, 0.01)


@pytest.mark.parametrize(
    ("header", "keys", "per_k", "convert"),
    [
        ("k [1/Mpc],value [uK^2 Mpc^3]", {}, 1, lambda k, P: P),
        ("k [h Mpc^-1],P(k) [µK² h⁻³ Mpc³]", {"h": 0.7}, 1 / 0.7, lambda k, P: P * 0.343),
        ("k (Mpc^-1),value [mK_RJ^2 Mpc^2]", {"quantity": "kP"}, 1, lambda k, P: k * P / 1e6),
        ("k [h/Mpc],value [uK2]", {"quantity": "Delta2", "h": 0.7}, 1 / 0.7, lambda k, P: k**3 * P / 19.7392),
        ("k,value [Jy^2/sr^2 Mpc^3]", {}, 1, lambda k, P: P * (30.3345**2 / 32.548) ** 2),
    ],
)
def test_papers_units(tmp_path, header, keys, per_k, convert):
    rows = table("multipoles", case="co10_chung", variant="widths_kaiser")
    values = convert(rows["k"], rows["P0"])
    lines = [f"{k * per_k},{value},1" for k, value in zip(rows["k"], values, strict=True)]
    (tmp_path / "p.csv").write_text("\n".join([f"{header},sigma", *lines]), encoding="utf-8")
    data = read_power_spectra(tmp_path / "p.csv", field="map", **keys)
    analysis = Analysis(sky_for("co10_chung", CUBE)[0], {"pk": Power3DLikelihood(data)}, {})
    assert_allclose(analysis.predict()["pk"], values, TOLERANCE)


@pytest.mark.parametrize(
    ("header", "keys", "message"),
    [
        ("k [h/Mpc],value", {}, "column 'k' is in h/Mpc: state the `h`"),
        ("k [h/Mpc],value [uK^2 Mpc^3]", {"h": 0.7}, "h = 0.7 says that lengths are in Mpc/h"),
        ("k [1/arcmin],value", {}, "give wavenumbers in 1/Mpc or h/Mpc"),
        ("k,value [uK^2]", {}, 'set quantity = "Delta2"'),
        ("k,value [uK^2 Mpc^3]", {"unit": "Jy/sr"}, "but unit is Jy/sr"),
        ("k,value [uK_CMB^2 Mpc^3]", {"unit": "uK"}, "but unit is uK"),
        ("k,value [uK_RJ^2 Mpc^3]", {"unit": "uK_CMB"}, "but unit is uK_CMB"),
        ("k,value [(Jy/beam)^2 Mpc^3]", {}, "convert it to one of"),
        ("k,value", {"unit": "microK"}, "unknown unit 'microK'; did you mean 'uK'"),
        ("k,value", {"unit": "\N{MICRO SIGN}K"}, "did you mean 'uK'"),
        ("k,value [uK Mpc^3]", {}, "if this is a cross-power, name its two fields"),
        ("k,value [Jy^2/sr]", {}, "the unit of an angular spectrum"),
        ("k,value [%]", {}, "in the unit of the power itself"),
        ("# k is in h/Mpc\nk,value", {}, "speaks of 'h/Mpc'"),
        ("# for h = 0.68\nk,value", {"h": 0.7}, "the file says h = 0.68"),
        ("k_min,value", {}, "give k, or both k_min and k_max"),
    ],
)
def test_units_that_do_not_fit_are_refused(tmp_path, header, keys, message):
    (tmp_path / "p.csv").write_text(f"{header},sigma\n0.1,5,1\n0.2,-3,1\n")
    with pytest.raises(InputError, match=re.escape(message)):
        read_power_spectra(tmp_path / "p.csv", field="map", **keys)


def test_amplitudes_must_say_their_unit():
    fit = faintline.load(COPSS)
    with pytest.raises(InputError, match='give it unit = "uK"'):
        Analysis(replace(fit.sky, lines={"CO10": LineModel("amplitudes")}), fit.likelihoods, fit.parameters)


def test_derived_quantities_are_at_each_cube_s_redshift():
    data = Multipoles(field1=["map"], field2=["map"], k=[0.1], value=[1.0], covariance=[1.0])
    sky, _, _, unit = sky_for("co10_chung", CUBE | {"far": LineCube("CO10", 3.3)}, log10_norm="a")
    analysis = Analysis(sky, {"pk": Power3DLikelihood(data)}, {"a": Uniform(-1, 1)})
    found, rows = analysis.derived([0.0]), table("moments", case="co10_chung")
    expected = {"T_CO10": rows["mean"], "b_CO10": rows["bias"], "P_shot_CO10": rows["P_shot"] * unit**2}
    expected["rho_H2"] = 3.6 * rows["mean"] / (4.9e-5 * rows["X"])
    for name, (value,) in expected.items():
        assert found[f"{name}_map"] == pytest.approx(value, rel=TOLERANCE)
    assert found["I_CO10_far"] == pytest.approx(sky.intensity("CO10", 3.3, a=0), rel=TOLERANCE)


def test_a_ladder_s_first_rung_is_reported_once():
    data = Multipoles(field1=["map"], field2=["map"], k=[0.1], value=[1.0], covariance=[1.0])
    sky = faintline.Sky(CUBE, COSMOLOGY, lines={"CO": LineModel("chung22", log10_norm="a")})
    names = Analysis(sky, {"pk": Power3DLikelihood(data)}, {"a": Uniform(-1, 1)}).quantities
    assert "I_CO10" in names and "I_CO" not in names


def test_a_quantity_that_nothing_moves_is_shown_as_fixed():
    data = Multipoles(field1=["map"], field2=["map"], k=[0.1], value=[9e3], covariance=[1e6], unit="uK")
    sky = sky_for("co10_chung", CUBE, log10_norm="a")[0]
    shown = str(Analysis(sky, {"pk": Power3DLikelihood(data)}, {"a": Uniform(-1, 1)}).sample(ess=200))
    assert re.findall(r"(\w+) .* fixed +fixed", shown) == ["b_CO10"]


def test_a_prior_that_reaches_nonsense_is_refused():
    data = Multipoles(field1=["map"], field2=["map"], k=[0.1], value=[1.0], covariance=[1.0])
    sky = sky_for("co10_chung", CUBE, duty="d")[0]
    with pytest.raises(InputError, match="d, its duty, must stay between 0 and 1"):
        Analysis(sky, {"pk": Power3DLikelihood(data)}, {"d": Uniform(0, 2)})


def test_a_share_is_marginalised_where_it_would_move_the_fit():
    sample = Galaxies(RedshiftDistribution.tophat(0.9, 1.1), 1.5, density_per_deg2=3000)
    sky = sky_for("cii_delooze", {"map": LineCube("CII", 1.0), "g": sample}, log10_norm="a")[0]

    def fit(fitted, k, error):
        power = sky.power(("map", "g"), k, a=0, share_CII_g=0.5)
        data = Multipoles(
            field1=["map"] * 3, field2=["g"] * 3, k=k, value=power, covariance=(error * power) ** 2
        )
        return Analysis(fitted, {"pk": Power3DLikelihood(data)}, {"a": Uniform(-1, 1)})

    small_scales = fit(sky, [0.1, 0.5, 1.5], 0.05)
    assert small_scales.names == ["a", "share_CII_g"]
    assert small_scales.chi2([0, 0.5])["pk"] < 0.01 < 100 < small_scales.chi2([0, 0])["pk"]
    assert fit(sky, [0.01, 0.02, 0.03], 0.3).names == ["a"]
    with pytest.raises(InputError, match="give the field its density_per_deg2"):
        fit(
            replace(sky, fields=sky.fields | {"g": replace(sample, density_per_deg2=None)}),
            [0.1, 0.5, 1.5],
            0.05,
        )


def test_a_mock_of_cells_with_a_covariance_gives_its_truth_back(command):
    cells = [f"{low},{2 * low},{k_par},0" for low in (0.1, 0.2, 0.4) for k_par in (0.0, 0.5)]
    Path("cells.csv").write_text("\n".join(["k_perp_min,k_perp_max,k_par,value [uK^2 Mpc^3]", *cells]))
    np.savetxt("cov.txt", 1e4 * (np.eye(6) + 0.5))
    config = blocks("power_3d.md", "toml")[0].replace('unit = "uK"\nh = 0.7', 'covariance = "cov.txt"')
    Path("fit.toml").write_text(config.replace("data/copss.csv", "cells.csv") + "[sampler]\ness = 500\n")
    assert command("mock", "fit.toml", "--at", "a_CO=0.2")[0] == 0
    assert command("run", "chains/fit/fit_mock.toml", "--no-plots")[0] == 0
    summary = json.loads(Path("chains/fit_mock/summary.json").read_text())
    found = summary["parameters"]["a_CO"]
    assert summary["synthetic"]
    assert abs(found["mean"] - 0.2) < 4 * found["sd"] < 0.03


def test_the_manual_s_pages():
    names = {}
    exec("\n".join([*blocks("lines.md", "python"), blocks("power_3d.md", "python")[0]]), names)
    assert (names["shot"].shape, names["grid"].shape) == ((3,), (8, 8))
    samples, truth = names["result"].samples, names["sky"].intensity("CII", 6.0, a_CII=0)
    assert samples.mean("I_CII") == pytest.approx(truth, abs=samples.std("I_CII"))


def test_the_manual_s_example_recovers_its_shot_noise(capsys):
    names = {}
    exec(blocks("power_3d.md", "python")[1], names)
    for data in (names["data"], names["cylindrical"]):
        assert np.abs((data.value - 1e8) / np.sqrt(data.variance)).max() < 4
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(1e8, 0.1)  # four errors
