"""Mock maps and catalogues have the spectra that they were given, and their fit finds the truth."""

import json
import re
import runpy
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from fitting import ROOT, edited_config
from sphere_maps import caps

from faintline.io.objects import read_objects
from faintline.io.sky_maps import read_map
from faintline.physics.bands import Band
from faintline.physics.instruments import Instrument
from faintline.pipeline.overdensity import Footprint, overdensity
from faintline.pipeline.sky_spectra import estimator_for, measure_sky
from faintline.records import healpix
from faintline.simulation.sphere_sky import MockSphere
from faintline.simulation.sphere_survey import MilkyWay, MockCatalogue, SphereSurvey

NSIDE = 32
SMALL = [
    ("nside = 512", "nside = 64\npoint_sources = 20"),
    ("ell_edges = [100, 200, 300, 400, 500, 600, 700, 800, 900, 1000]", "ell_edges = [48, 74, 100, 128]"),
    ("objects = 777202", "objects = 100000"),
    ("ess = 10000", "ess = 1000"),
]


def small_sphere(milky_way):
    maps = {"band": Instrument(1e5, 60.0), "high": Instrument(), "template": Instrument()}
    bands = {"band": Band(545), "high": Band(857), "template": Band(545)}
    dust = replace(milky_way, templates={"template": 0.8})
    survey = SphereSurvey(NSIDE, maps, {"g": MockCatalogue(30_000, 20_000)}, dust)
    shares = np.array([[1e5, 0], [2e5, 0], [0, 0], [0.8, 0.6]])
    # The galaxies' density has a standard deviation of 0.4, so it is far from Gaussian.
    spectra = np.multiply.outer(shares @ shares.T, 0.8 * (np.arange(3 * NSIDE) + 10.0) ** -2)
    spectra[..., :2] = 0
    return MockSphere(survey, bands, {"g": (np.array([1.0, 2.0]), np.array([0.0, 1.0]))}, spectra)


def test_masked_skies_have_their_spectra_and_errors():
    sphere, count = small_sphere(MilkyWay(power=2e4, isotropic=True)), 60
    footprints = {"g": Footprint.of(sphere.completeness["g"], NSIDE, "galactic")}
    transfers = dict(zip(sphere.survey.maps, sphere.transfers, strict=False))
    estimator, found = estimator_for(caps(NSIDE, 10, 10), transfers, footprints, [20, 34, 48, 64]), []
    for seed in range(count):
        maps, catalogues = sphere.draw(seed)
        found.append(measure_sky(estimator, maps, {"g": overdensity(catalogues["g"], footprints["g"])}))
    places = np.vectorize(sphere.survey.names.index)(found[0].row_fields).T
    expected = (found[0].windows.weights.toarray() * sphere.expected()[tuple(places)]).sum(axis=1)
    errors = np.sqrt(np.mean([each.variance for each in found], axis=0))
    pulls = np.array([(each.value - expected) / errors for each in found])
    assert np.abs(pulls.mean(axis=0)).max() < 4 / count**0.5
    assert pulls.std(axis=0, ddof=1).mean() == pytest.approx(1, abs=0.1)
    assert catalogues["g"].ra.size == pytest.approx(30_000, rel=0.05)  # its own clustering
    assert catalogues["g"].redshift.mean() == pytest.approx(5 / 3, abs=0.01)


def test_the_dust_is_brighter_near_the_plane_and_no_map_traces_it_exactly():
    maps, height = small_sphere(MilkyWay(power=1e9)).draw(1)[0], np.abs(healpix.centres(NSIDE)[2])
    assert maps["band"][(height > 0.2) & (height < 0.4)].std() > 2 * maps["band"][height > 0.8].std()
    maps = small_sphere(MilkyWay(power=1e9, slope=0, isotropic=True)).draw(1)[0]
    correlation = np.corrcoef(list(maps.values()))
    assert correlation[1, 2] == pytest.approx(0.8, abs=0.02) and 0.9 < correlation[0, 1] < 0.999
    nu = np.array([857.0, 545.0])
    greybody = nu**4.5 / np.expm1(0.047992 * nu / 19)
    assert maps["high"].std() / maps["template"].std() == pytest.approx(greybody[0] / greybody[1], rel=0.03)


@pytest.mark.slow
def test_mock_then_measure_then_run_finds_the_truth(command):
    edited_config("planck_boss_maps", Path(), *SMALL)
    status, out, _ = command("mock", "planck_boss_maps.toml", "--at", "A_CII=6", "-o", "sky")
    assert status == 0 and "SYNTHETIC" in out
    assert read_map("sky/map_p353.fits").unit == "K_CMB" and read_map("sky/map_hi.fits").synthetic
    assert read_objects(Path("sky/catalogue_qso.fits")).synthetic
    assert "--force" in command("mock", "planck_boss_maps.toml", "-o", "sky")[2]
    status, out, _ = command(*shlex.split(out.splitlines()[-1].split("faintline ")[1]), "--no-plots")
    assert status == 0 and "SYNTHETIC" in out
    assert command(*shlex.split(out.splitlines()[-1].split("faintline ")[1]), "--no-plots")[0] == 0
    summary = json.loads(Path("chains/planck_boss_maps_mock_fit/summary.json").read_text())
    assert summary["synthetic"] and summary["pte"] > 0.003
    for name, truth in {"A_CII": 6, "T_d": 27.2, "delta": 2.3}.items():
        assert summary["parameters"][name]["mean"] == pytest.approx(
            truth, abs=3 * summary["parameters"][name]["sd"]
        )
    assert summary["parameters"]["A_CII"]["sd"] < 2


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("nside = 512", "nside = 500", "a power of two"),
        ("objects = 777202", "objects = 777202000000", "GB of memory"),
        ("\nqso = {", "\nqsos = {", "did you mean 'qso'"),
        ("3e3, correlation = 0.9", "3e3", "mock: maps.hi: a template needs its `correlation`"),
        ("[likelihoods.mean]", "[likelihoods.cross]", "use another name"),
        ('remove = ["hi"]', 'remove = ["h1"]', "there is no map 'h1'"),
        ("nside = 512", "nside = 128", "hold nothing beyond 383"),
    ],
)
def test_a_bad_survey_is_named(old, new, message, command):
    status, _, error = command("mock", edited_config("planck_boss_maps", Path(), (old, new)))
    assert status == 2 and message in error


@pytest.mark.slow
def test_the_example(command, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["example", str(edited_config("planck_boss_maps", Path(), *SMALL))])
    names = runpy.run_path(str(ROOT / "examples" / "planck_boss_maps.py"))
    for samples in names["posteriors"].values():
        assert samples.mean("A_CII") == pytest.approx(names["truth"]["A_CII"], abs=3 * samples.std("A_CII"))
    assert len(list(names["folder"].glob("figure*.png"))) == 3


@pytest.mark.slow
def test_the_manuals_commands_and_python(command):
    page = (ROOT / "docs" / "maps.md").read_text(encoding="utf-8")
    for line in re.search(r"```bash\n(.*?)```", page, re.DOTALL)[1].splitlines():
        assert command(*shlex.split(line)[1:])[0] == 0
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names)
    assert names["cross"].value.shape == (9,) and (names["cross"].value > 0).all()
