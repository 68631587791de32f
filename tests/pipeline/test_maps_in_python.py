"""Mock spheres and their measurement from Python: the manual's chain, and the commands' own results."""

import re
from dataclasses import replace

import healpy
import numpy as np
import pytest
from fitting import ROOT
from numpy.testing import assert_allclose

from faintline import Band, Galaxies, InputError, Intensity, RedshiftDistribution, Sky
from faintline.analysis.maps import (
    CleanedMap,
    Instrument,
    MilkyWay,
    MockCatalogue,
    ObservedCatalogue,
    ObservedMap,
    SkyMap,
    SkyMask,
    SphereSurvey,
    measure_maps,
    mock_sphere,
)
from faintline.io.sacc import read_sacc
from faintline.io.sky_maps import read_map
from faintline.theory import Template
from faintline.workflows.measure import measure
from faintline.workflows.mock_maps import mock_maps

NSIDE, EDGES = 16, [6, 14, 22, 32]
SKY = Sky(
    {
        "a": Intensity(Band(545)),
        "hi": Template("a"),
        "g": Galaxies(RedshiftDistribution.tophat(0.5, 1.0), bias=2.0),
    }
)
SURVEY = SphereSurvey(
    NSIDE,
    {"a": Instrument(200, 60), "hi": Instrument()},
    {"g": MockCatalogue(20_000, 20_000)},
    MilkyWay(T=21, templates={"hi": 0.9}),
    point_sources=5,
)
CONFIG = """
spectra.ell_edges = [6, 14, 22, 32]
cleaned.c = { target = "a", remove = ["hi"] }
[fields]
a = { kind = "intensity", nu_GHz = 545 }
hi = { kind = "template", reference = "a" }
g = { kind = "galaxies", bias = 2.0, nz = { form = "tophat", z_min = 0.5, z_max = 1.0 } }
[mock]
nside = 16
point_sources = 5
maps.a = { noise = 200, beam_fwhm_arcmin = 60, unit = "Jy/sr" }
maps.hi = { correlation = 0.9, unit = "Jy/sr" }
catalogues.g = { objects = 20000, area_deg2 = 20000 }
milky_way.T = 21
"""


@pytest.fixture(scope="module")
def mock():
    return mock_sphere(SKY, SURVEY)


def measured(mock, **changes):
    return measure_maps(**vars(mock) | {"ell_edges": EDGES} | changes)


def test_the_manuals_chain_finds_its_truth():
    names, page = {}, (ROOT / "docs" / "maps.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[:2]), names)
    samples, spectra = names["result"].samples, names["spectra"]
    assert samples.mean("log10_L0") == pytest.approx(-6.9, abs=3 * samples.std("log10_L0"))
    assert samples.std("log10_L0") < 0.15  # the prior's is 0.58
    assert [text.get_text() for text in names["figure"].texts] == ["SYNTHETIC DATA"]
    assert "<table>" in spectra._repr_html_() and "To be fitted: p545 x gal, p857 x gal" in str(spectra)
    assert max(len(repr(names[name])) for name in ("spectra", "mock", "survey")) < 300
    assert names["mine"].bandpowers.tracers["gal"].curve[0][-1] == pytest.approx(0.9, abs=1e-3)


def test_python_gives_what_the_commands_write(mock, tmp_path):
    (tmp_path / "sky.toml").write_text(CONFIG)
    config, _ = mock_maps(str(tmp_path / "sky.toml"), tmp_path / "sky", {})
    assert np.array_equal(read_map(tmp_path / "sky/map_a.fits").values, mock.maps["a"].sky_map.values)
    summary = measure(config, tmp_path / "spectra", plots=False)
    found = measured(mock, cleaned={"c": CleanedMap("a", ["hi"])})
    assert np.array_equal(found.all_spectra.value, read_sacc(tmp_path / "spectra/all_spectra.fits").value)
    assert found.summary.items() <= summary.items()
    assert list(found.table["field1"][-3:]) == ["c"] * 3


def test_a_mocks_pixels_are_known_by_its_objects_and_not_by_its_label(mock):
    def cross(objects, completeness, nside=None):
        catalogue = ObservedCatalogue(objects, completeness, apodise_deg=0.5, nside=nside)
        return measured(mock, catalogues={"g": catalogue}).bandpowers.value

    objects, labelled = mock.catalogues["g"].objects, mock.catalogues["g"].completeness
    plain = replace(labelled, synthetic=False)
    assert np.array_equal(cross(replace(objects, synthetic=False), plain), cross(objects, labelled, NSIDE))
    moved = replace(objects, ra=objects.ra + 1e-5)
    assert np.array_equal(cross(moved, labelled), cross(moved, plain, 4 * NSIDE))


def test_arrays_as_healpy_gives_them_are_understood_and_left_alone(mock):
    band, weights = mock.maps["a"], mock.masks[0].sky_map.values
    hidden = np.arange(weights.size) < 40

    def spectrum(values, unit="Jy/sr", mask=weights, **keys):
        observed = replace(band, sky_map=SkyMap(values, "galactic", unit), **keys)
        return measured(
            mock, maps={"a": observed}, masks=[SkyMask(SkyMap(mask, "galactic"))]
        ).bandpowers.value

    values = band.sky_map.values
    expected = spectrum(np.where(hidden, np.nan, values))
    unseen = np.where(hidden, np.float32(healpy.UNSEEN), values)
    unseen.flags.writeable = False
    assert np.array_equal(spectrum(unseen, mask=weights > 0), expected)
    assert np.array_equal(spectrum(np.ma.array(values, mask=hidden), "Jy sr-1"), expected)
    assert np.array_equal(spectrum(np.where(hidden, -1e10, values), blank=-1e10), expected)
    with pytest.raises(InputError, match="set blank = -1e"):
        spectrum(np.where(hidden, -1e10, values))


def test_simulations_reach_the_likelihood(mock):
    like = measured(mock).all_spectra
    draws = np.random.default_rng(1).standard_normal((20, like.value.size))
    found = measured(mock, simulations=[replace(like, value=draw) for draw in draws])
    assert_allclose(found.all_spectra.covariance, np.cov(draws.T))
    assert found.likelihood().n_simulations == 20


def test_spectra_with_noise_have_no_likelihood_unless_listed(mock):
    with pytest.warns(UserWarning, match="a x a holds any noise"):
        found = measure_maps({"a": mock.maps["a"]}, ell_edges=EDGES)
    with pytest.raises(InputError, match=r'set pairs = \["a x a"\]'):
        found.likelihood()


def test_a_mock_and_a_forecast_see_one_milky_way():
    dust = MilkyWay(coherence=0.8, T_scatter=2, templates={"hi": 0.7})
    bands = {"low": Band(353), "high": Band(706), "hi": Band(353)}
    shares = dust.patterns(bands)
    assert_allclose(shares @ shares.T, dust.covariance(bands, ["hi"]))
    even = replace(dust, T_scatter=0).patterns(bands)
    even /= np.linalg.norm(even, axis=1, keepdims=True)
    assert_allclose((even @ even.T)[0], [1, 0.8, 0.7])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: measured(m, maps={"a": m.maps["a"].sky_map}), "takes the type ObservedMap, not SkyMap"),
        (lambda m: measured(m, pairs=["a x gg"]), "did you mean 'g'"),
        (lambda m: measured(m, pairs=[("aa", "g")]), "did you mean 'a'"),
        (lambda m: replace(m.catalogues["g"], objects={"ra": [1, 2], "dec": [1]}), "must be a table"),
        (lambda m: measured(m, frame="equatorial"), "maps.a is galactic, but the measurement's frame is"),
        (lambda m: measured(m, masks=[SkyMask(SkyMap(np.ones(48)))]), r"masks\[0\] states no frame"),
        (lambda m: ObservedMap(m.maps["a"].sky_map, Instrument()), "give a band"),
        (lambda m: replace(m.maps["a"], reference="a"), 'reference belongs to kind = "template"'),
        (lambda m: SkyMask(SkyMap(np.ones(48), "G")), "unknown frame 'G'"),
        (lambda m: replace(m.catalogues["g"], objects={"ra": [1.0], "dec": [91.0]}), "outside the accepted"),
        (lambda m: mock_sphere(SKY, replace(SURVEY, milky_way=MilkyWay())), "maps.hi: a template needs"),
        (lambda m: mock_sphere(SKY, SURVEY, T_dust=20), "did you mean 'T_d'"),
    ],
)
def test_bad_input_is_named(call, message, mock):
    with pytest.raises(InputError, match=message):
        call(mock)
