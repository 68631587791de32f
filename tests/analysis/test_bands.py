"""Posterior bands, against integrals that the model does not share, and their figures."""

import csv
import json
import runpy
import shutil
from dataclasses import replace

import numpy as np
import pytest
from direct_model import DirectModel
from fitting import CONFIGS, ROOT, edited_config, sky_of, spectra, tomography
from matplotlib.text import Text

import faintline
from faintline import Analysis, InputError, LineModel, Sky, Uniform
from faintline.analysis.bands import Bands
from faintline.likelihoods import LinearLikelihood, StarFormation, StarFormationLikelihood
from faintline.plots import published
from faintline.plots.fit import page_count
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution

FREE = {"log10_L0": Uniform(-7.5, -7), "alpha_T": Uniform(0.2, 0.5), "r_CII": Uniform(0, 0.02, start=0.005)}
Z = np.array([0.5, 2.6, 4.5])
# The model's own error is under 0.3%, and the direct sums' is smaller.
MODEL_ERROR = 3e-3


def fitted(blank, error, **truth):
    """An analysis of the model's own values at `truth`, with errors that are this share of them."""
    likelihoods = {
        name: replace(each, data=replace(each.data, covariance=(error * each.data.value) ** 2))
        for name, each in blank.mock(None, **truth).items()
    }
    return Analysis(blank.sky, likelihoods, blank.parameters)


def at_start(analysis, **values):
    points = analysis.prior.start_values | values
    return Bands(analysis, {name: np.full(2, x, dtype=float) for name, x in points.items()})


def texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


@pytest.fixture(scope="module")
def result():
    """Of a sky with no line, so that it gives a limit."""
    blank = Analysis(sky_of(), {"slices": tomography(["p353", "p545"], [1, 2, 3])}, FREE)
    return fitted(blank, 0.02, r_CII=0).sample(ess=500)


def test_curves_are_the_quantiles_of_direct_integrals(result):
    sky, draws = result.analysis.sky, result.draws(7, seed=3)
    found = {name: [] for name in ("SFRD", "T_dust", "I_CII", "bI_CII")}
    for index in range(7):
        point = {name: draws[name][index] for name in FREE}
        direct = DirectModel(sky, **point)
        light = np.array([direct.luminosity_density(z) for z in Z])
        # c rho_L / (4 pi nu H), from Lsun/Mpc^2 to Jy.
        line = point["r_CII"] * light * 299792.458 / (4 * np.pi * 1900.54e9 * sky.cosmology.hubble(Z))
        line *= 3.828e26 / 3.085677581e22**2 * 1e26
        bias = direct.halo_mean("", 0.0, Z[:, None]) / direct.halo_mean("", 0.0, Z[:, None], biased=False)
        curves = 1.7e-10 * light, 24.4 * (1 + Z) ** point["alpha_T"], line, line * bias
        for samples, curve in zip(found.values(), curves, strict=True):
            samples.append(curve)
    for name, samples in found.items():
        expected = np.percentile(samples, [2.5, 16, 50, 84, 97.5], axis=0)
        band = result.band(name, Z, count=7, seed=3)
        assert band.quantiles == pytest.approx(expected, rel=MODEL_ERROR), name
        assert band.synthetic


def test_a_band_at_the_pivot_is_the_chains_column(result):
    band, entry = result.band("I_CII", 2.6), result.summary["parameters"]["I_CII"]
    assert band.median == pytest.approx([entry["median"]], abs=0.15 * entry["sd"])  # 5 sigma of 2,000 draws


def test_only_redshifts_that_the_data_single_out_are_probed(result):
    z = [0.5, 1.5, 2.6, 3.1]
    assert result.band("SFRD", z).probed.tolist() == [False, True, True, False]
    # From z = 1.5, [CII] is at 760 GHz, which neither band passes.
    assert result.band("I_CII", z).probed.tolist() == [False, False, True, False]

    def probed(pair, name):
        analysis = Analysis(
            sky_of(), {"cl": spectra([pair], [300], limber=True)}, {"beta": Uniform(1, 2), "r_CII": 1e-3}
        )
        return at_start(analysis).band(name, [0.55, 1.2, 2.4]).probed.tolist()

    assert probed(("lrg", "p545"), "T_dust") == [True, False, False]
    assert probed(("lrg", "p545"), "I_CII") == probed(("p545", "p545"), "SFRD") == [False] * 3


def test_a_limit_is_drawn_as_the_tables_limit(result):
    curve, limit = result.curves["I_CII"], result.summary["parameters"]["I_CII"]["intervals"]["95"]
    assert limit["kind"] == "upper"
    # The 95% point of 2,000 draws is good to 2%.
    assert np.interp(2.6, curve["z"], curve["upper_limit"]) == pytest.approx(limit["upper"], rel=0.1)
    shown = texts(result.plot_curves(["I_CII"]))
    assert {"this fit: 95% upper limit", "Agrawal+25", "yang22", "SYNTHETIC DATA"} <= shown
    assert any(text.startswith("extrapolated") for text in shown)


@pytest.mark.parametrize(
    ("name", "where", "cause"),
    [
        ("rho_H2", {}, "no model of the CO10 line"),
        ("I_C2", {}, "unknown line"),
        ("SFR", {}, "did you mean 'SFRD'"),
        ("SFRD", {"z": -1}, "between 0 and 20"),
        ("SFRD", {"ell": 100}, "takes z"),
        ("slices", {"z": 1}, "its own rows"),
        ("p545 x qso", {"ell": 100}, "no likelihood of bandpowers"),
    ],
)
def test_a_curve_that_the_fit_lacks_is_refused(result, name, where, cause):
    with pytest.raises(InputError, match=cause):
        result.band(name, **where)


def test_the_sfrd_keeps_the_imf_of_the_fits_data_and_an_own_sed_has_no_temperature():
    data = StarFormation(z=Z, value=-np.ones(3), covariance=np.ones(3))
    sky = Sky(cosmology=sky_of().cosmology, sed=lambda nu, z: np.exp(-nu / 2000) * nu**2)
    analysis = Analysis(
        sky, {"rates": StarFormationLikelihood(data, imf="chabrier")}, {"delta": Uniform(2, 4)}
    )
    band = at_start(analysis).band("SFRD", Z)
    assert np.log10(band.median) == pytest.approx(analysis.predict()["rates"], abs=MODEL_ERROR)
    assert band.probed.all() and "Chabrier" in band.note
    with pytest.raises(InputError, match="no temperature"):
        at_start(analysis).band("T_dust")


def test_dust_from_accretion_has_its_own_rates_and_no_temperature():
    sky = replace(sky_of(), dust="maniyar21")
    analysis = Analysis(sky, {"bins": tomography(["p545"], [1, 2])}, {"eta_max": Uniform(0.2, 0.6)})
    data = StarFormation(z=Z, value=-np.ones(3), covariance=np.ones(3))
    rates = Analysis(sky, {"rates": StarFormationLikelihood(data, imf="chabrier")}, {"eta_max": 0.4})
    band = at_start(analysis, eta_max=0.4).band("SFRD", Z)
    assert band.median == pytest.approx(10 ** rates.predict()["rates"], rel=MODEL_ERROR)
    with pytest.raises(InputError, match="radiation field"):
        at_start(analysis).band("T_dust")


def test_the_gas_follows_from_the_lines_temperature():
    analysis = faintline.load(CONFIGS / "copss.toml")
    for name, cause in (("SFRD", "none of this fit's data"), ("rho_H2", "only a cube's powers")):
        with pytest.raises(InputError, match=cause):
            at_start(analysis).band(name)
    shot = at_start(analysis, P_shot=3000).band("P_shot_CO10")
    assert (shot.x.tolist(), shot.probed.all()) == ([2.8], True)
    assert shot.median == pytest.approx(analysis.sky.power("copss", [1], A_clust=0, P_shot=3000))

    sky = replace(analysis.sky, lines={"CO10": LineModel("chung22", log10_norm="a", alpha_CO=4.3)})
    bands = at_start(Analysis(sky, analysis.likelihoods, {"a": Uniform(-1, 1)}))
    z = np.array([2.5, 2.8])
    gas, temperature = bands.band("rho_H2", z), bands.band("T_CO10", z)
    # Chung et al. 2022: rho = alpha T H / (1 + z)^2. A uK km/s/Mpc is 1e6 K km/s pc^2 in each Mpc^3.
    expected = 4.3 * 1e6 * temperature.median * sky.cosmology.hubble(z) / (1 + z) ** 2
    assert gas.median == pytest.approx(expected, rel=0.01)  # L / L' is rounded to 4.9e-5
    assert gas.probed.tolist() == [False, True]
    assert bands.band("T_CO10").x[[0, -1]].tolist() == [2.4, 3.4]  # the relation's own range


def test_a_free_continuum_gives_the_product_alone():
    data = tomography(["p217", "p353", "p545", "p857"], [2, 3]).data
    analysis = Analysis(
        sky_of(), {"sed": LinearLikelihood(data, {"CII": "S"}, evolution=-1)}, {"S": Uniform(0, 2e4)}
    )
    bands = at_start(analysis, S=1e4)
    assert bands.band("bI_CII", [2.6, 6.2]).median == pytest.approx([1e4, 5e3])
    assert "held" in bands.band("sed").note
    for name, cause in (("I_CII", "only the product"), ("T_dust", "none of this fit's data")):
        with pytest.raises(InputError, match=cause):
            bands.band(name)


def test_a_spectrum_keeps_its_datas_quantity_unit_and_shot_noise():
    ell = np.array([300.0, 900.0])
    blank = spectra([("p353", "p545")], ell, shot_noise={("p545", "p353"): "sn"}, limber=True)
    likelihood = replace(blank, data=replace(blank.data, unit="MJy/sr").as_d_ell())
    analysis = Analysis(sky_of(), {"cl": likelihood}, {"sn": Uniform(0, 2e-9)})
    band = at_start(analysis).band("p545 x p353", ell=[900, 300, 3000])
    power = analysis.sky.spectra([("p353", "p545")], ell, limber=True)[0] / 1e12 + 1e-9
    assert band.median[1::-1] == pytest.approx(power * ell * (ell + 1) / (2 * np.pi), rel=MODEL_ERROR)
    assert (band.note, band.probed.tolist()) == ("D_ell", [True, True, False])
    layout = likelihood.layout(analysis.sky)
    assert (layout.y_factor, *layout.y_labels.values()) == (1, r"$D_\ell$ [MJy$^2$/sr]")


def test_panels_line_up_by_band_and_sample_and_large_fits_get_pages():
    bands = {f"b{n}": Intensity(Band(300 + n), label=f"band {n}") for n in range(12)}
    slices = {f"g{n}": Galaxies(RedshiftDistribution.tophat(n + 1, n + 2), 2.0) for n in range(3)}
    sky = Sky(slices | bands)
    layout = spectra([(g, b) for b in reversed(bands) for g in slices], [100]).layout(sky)
    panel = "g1 \N{MULTIPLICATION SIGN} b2"
    assert (layout.titles[panel], layout.cells[panel]) == ("band 2 \N{MULTIPLICATION SIGN} g1", (1, 5))
    assert page_count({"layout": vars(layout)}) == 3  # each of three samples by four bands
    diagonal = spectra([(b, b) for b in bands], [100]).layout(sky)
    assert page_count({"layout": vars(diagonal)}) == 1


def test_a_new_label_keeps_the_chain_and_a_loaded_run_has_the_same_bands(command, tmp_path):
    fixed = [("ess = 10000", "ess = 200")]
    config = edited_config("copss", tmp_path, *fixed)
    fresh = faintline.load(config).sample()
    command("run", config, "--no-plots")
    folder = tmp_path / "chains" / "copss"
    before = (folder / "checkpoint.npz").read_bytes()
    config = edited_config("copss", tmp_path, *fixed, ('"COPSS II"', '"SZA"'))
    assert command("run", config, "--no-plots")[0] == 0
    assert (folder / "checkpoint.npz").read_bytes() == before
    fit = json.loads((folder / "fit.json").read_text())["likelihoods"]["copss"]
    assert list(fit["layout"]["titles"].values()) == ["SZA"]

    loaded = faintline.load_run(folder)
    assert np.array_equal(loaded.band("P_shot_CO10").quantiles, fresh.band("P_shot_CO10").quantiles)
    # The model is a constant, so each row's band is the parameter's. 1,000 draws give 0.1 sigma in its tails.
    entry = loaded.summary["parameters"]["P_shot"]
    ends = [entry["intervals"]["95"][end] for end in ("lower", "upper")]
    assert np.array(fit["quantiles"])[[0, 4], 3] == pytest.approx(ends, abs=0.4 * entry["sd"])
    assert (folder / "summary.tex").read_text() == loaded.latex()


def test_a_stored_runs_bands_are_drawn_and_damaged_ones_refused(tmp_path):
    stored = ROOT / "tests" / "stored" / "format1"
    shutil.copytree(stored / "run", tmp_path, dirs_exist_ok=True)
    with pytest.raises(InputError, match="no curve"):
        faintline.load_chain(tmp_path).plot_curves()
    content = json.loads((stored / "fit_with_bands.json").read_text())
    (tmp_path / "fit.json").write_text(json.dumps(content))
    chain = faintline.load_chain(tmp_path)
    assert "posterior, 68% and 95%" in texts(chain.plot_fit())
    assert any("NOT CONVERGED" in text for text in texts(chain.plot_curves("SFRD")))
    content["curves"]["SFRD"]["z"].pop()
    (tmp_path / "fit.json").write_text(json.dumps(content))
    with pytest.raises(InputError, match=r"damaged at curves\.SFRD"):
        faintline.load_chain(tmp_path).plot_curves()


def test_the_published_values_are_their_sources(public_data):
    def rows(name):
        return list(csv.DictReader((public_data / name).read_text().splitlines()))

    held = {
        name: {point for paper in papers for point in paper.points}
        for name, papers in published.MEASUREMENTS.items()
    }
    for row in rows("cii_published_values/cii_intensity.csv"):
        point = tuple(float(row[key]) for key in ("z", "value_Jy_sr", "err_plus", "err_minus") if row[key])
        assert (point in held[row["quantity"].replace("*", "") + "_CII"]) != ("earlier" in row["paper"])
    table = [list(row.values())[:4] for row in rows("madau_dickinson2014_sfrd/table1.csv")]
    in_dex = [
        (z, np.log10(x), np.log10(1 + up / x), -np.log10(1 - down / x)) for z, x, up, down in held["SFRD"]
    ]
    assert np.array(sorted(in_dex)) == pytest.approx(np.array(sorted(np.array(table, float).tolist())))


@pytest.mark.slow
def test_the_table_of_line_models_is_up_to_date(public_data):
    tool = runpy.run_path(str(ROOT / "tools" / "tabulate_line_models.py"))
    for name, models in tool["table"]().items():
        for model, curve in models.items():
            assert np.array(published.line_models()[name][model]) == pytest.approx(np.array(curve), rel=0.01)
    # A direct sum over pyccl's haloes gives these, in uK and uK^2 Mpc^3, for massless neutrinos.
    z, curves = tool["curves_of"]("CO10", "chung22", cosmology=sky_of().cosmology)
    found = [np.interp(2.8, z, curves[name]) for name in ("T_CO10", "P_shot_CO10")]
    assert found == pytest.approx([0.578, 2246], rel=0.01)
