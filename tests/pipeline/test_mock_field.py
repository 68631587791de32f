import json
from pathlib import Path

import numpy as np
import pytest

from faintline import InputError
from faintline.io.catalogues import read_catalogue
from faintline.io.tables import read_table
from faintline.simulation import SIDES_COSMOLOGY, Clustering, Geometry, MockSky, SkyModel
from faintline.spectra import poker
from faintline.van_cuyck import FIGURES, Separation
from faintline.workflows.simulate import load_sky

TINY = """
[field]
size_deg = 0.12
[instrument]
band_GHz = [290, 305]
[sky]
z_range = [0, 6]
clustering = { enabled = false }
[output]
frequencies_GHz = [305, 300]
[analysis]
k_range = [0.2, 0.8]
"""


@pytest.fixture(scope="module")
def analysis(sky):
    return Separation(radii_sigma=(1.5, 3.0), k_range=(0.2, 0.8)).analyse(sky, [sky.geometry.frequencies[10]])


def test_the_components_are_measured_as_a_user_would_measure_them(sky, analysis):
    result, beam = analysis.channels[0], sky.geometry.beam_fwhm_arcsec[10]
    edges = Separation(k_range=(0.2, 0.8)).grid(sky.geometry)[0].k_edges
    for mask, power in ((None, result.intrinsic), (result.masked[3.0].mask, result.masked[3.0].power)):
        expected = poker(sky.map(10, "faint"), mask, 5, edges, beam_fwhm_arcsec=beam).value
        np.testing.assert_allclose(power["faint"], expected, rtol=1e-9)


def test_unclustered_power_is_the_catalogues_poisson_level(sky, analysis):
    for name in ("continuum", "interlopers"):
        # 500 modes give 6%.
        assert analysis.channels[0].intrinsic[name].mean() == pytest.approx(sky.levels(10, name)[1], rel=0.25)
    poisson = [sky.levels(channel, "CII_DL14")[1] for channel in range(24)]
    assert np.median(analysis.band.power["CII_DL14"] / poisson) == pytest.approx(1, abs=0.15)


def test_masks_and_arpls_leave_the_faint_lines(analysis):
    result, amplitude = analysis.channels[0], analysis.amplitude
    narrow, wide = (result.masked[radius].power for radius in (1.5, 3.0))
    # A disc of r sigma leaves exp(-r^2 / 2) of the flux, so about exp(-r^2) of the power.
    assert amplitude(wide["bright"]) < 2 * np.exp(-9) * amplitude(result.intrinsic["bright"])
    assert amplitude(narrow["bright"]) > 100 * amplitude(wide["bright"])
    assert amplitude(result.intrinsic["arPLS"]) < 1e-4 * amplitude(result.intrinsic["continuum"])
    assert amplitude(wide["cleaned"]) == pytest.approx(amplitude(wide["lines"]), rel=0.05)
    assert np.abs(analysis.band.continuum_error[0]).max() < 0.01


def test_redshift_errors_let_bright_lines_through_unless_the_mask_widens(sky):
    def residual(**settings):
        separation = Separation(radii_sigma=(2.0,), k_range=(0.2, 0.8), **settings)
        result = separation.analyse(sky, [sky.geometry.frequencies[10]], plots=False).channels[0]
        return result.masked[2.0].power["bright"].mean() / result.intrinsic["bright"].mean()

    assert residual(redshift_error=0.004, widening=0.0) > 5 * residual(redshift_error=0.004, widening=3.0)


def test_simulate_prints_and_saves_its_tables_beside_the_papers(command):
    Path("tiny.toml").write_text(TINY + "redshift_error = 0.001\nradii_sigma = [3, 60]")
    status, out, _ = command("simulate", "tiny.toml", "--no-plots")
    saved = json.loads(Path("chains/tiny/summary.json").read_text())["analysis"]
    assert status == 0 and "Table 3" in out and "(22%)" in out and "(5.3e-01)" in out
    assert [cell["paper"] for cell in saved["table4"]["masked"]["CII"]] == [0.53, None]
    assert saved["table3"]["60"][0] == {"value": 1.0, "paper": None}
    assert read_table(Path("chains/tiny/power_spectra.csv"), ["power"]).synthetic
    survey = read_catalogue("chains/tiny/survey.fits")
    np.testing.assert_allclose(survey["redshift_error"], 0.001 * (1 + survey["redshift"]))
    settings = Separation(k_range=(0.8, 0.2), redshift_error=0.001, radii_sigma=[60, 3, 3])
    in_python = settings.analyse(load_sky("tiny.toml"), [305, 300], plots=False)
    assert in_python.tables() == saved
    assert "(22%)" in in_python._repr_html_() and "SYNTHETIC" in str(in_python) and len(repr(in_python)) < 120
    with pytest.raises(InputError, match="plots=True"):
        in_python.plot("continuum_power")


@pytest.mark.parametrize("name", FIGURES)
def test_each_figure_is_drawn_and_marked(analysis, name):
    figure = analysis.plot(name)
    assert [text.get_text() for text in figure.texts].count("SYNTHETIC DATA") == 1
    assert all(axes.lines or axes.images for axes in figure.axes)


@pytest.mark.parametrize(
    ("line", "changed", "message"),
    [
        ("k_range = [0.2, 0.8]", "k_range = [0.01, 0.02]", "no bin lies in k_range"),
        ("k_range = [0.2, 0.8]", "components = 0", "components must be 1 or more"),
        ("k_range = [0.2, 0.8]", "radii_sigma = [1, 2, 3, 4, 5, 6, 7, 8, 9]", "1 to 8 radii"),
        ("k_range = [0.2, 0.8]", "widening = -1", "widening cannot be negative"),
        ("k_range = [0.2, 0.8]", "lam = 0", "lam must lie"),
        ("k_range = [0.2, 0.8]", "radii_sigma = [-1]", "radii_sigma must lie"),
        ("band_GHz = [290, 305]", "band_GHz = [300, 305]\nchannel_GHz = 5", "needs 4 channels"),
    ],
)
def test_settings_that_do_not_suit_the_field_are_refused_before_it_is_made(line, changed, message, command):
    Path("tiny.toml").write_text(TINY.replace(line, changed))
    status, _, error = command("simulate", "tiny.toml")
    assert status == 2 and "analysis: " in error and message in error and "galaxies" not in error


@pytest.mark.slow
def test_clustering_moves_the_masks_from_the_unclustered_values_toward_the_papers():
    geometry, found = Geometry.regular(), {}
    for clustered in (False, True):
        sky = MockSky.draw(geometry, SkyModel(SIDES_COSMOLOGY, clustering=Clustering(clustered)), 1)
        result = Separation().analyse(sky, [305, 253, 237], plots=False).tables()
        rows = result["table3"]["3"], result["table4"]["ratios"]["faint_unmasked_over_masked"]
        found[clustered] = [[cell["value"] for cell in row] for row in rows]
    np.testing.assert_allclose(found[False][0], [0.29, 0.43, 0.45], atol=0.02)  # SIDES's recipe, unclustered
    np.testing.assert_allclose(found[False][1], 1, atol=0.25)  # which sources the mask happens to hide
    np.testing.assert_allclose(found[True][0], [0.22, 0.29, 0.38], atol=0.06)  # two fields' scatter
    assert min(found[True][1]) > 1.4
