"""SACC files that describe their own fields, and spectra given as D_ell."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sacc
from fitting import COSMOLOGY, ROOT, TRACERS, model, spectra
from numpy.testing import assert_allclose

import faintline
from faintline import InputError
from faintline.io.sacc import read_sacc, write_sacc
from faintline.records.tracers import Tracer
from faintline.theory import Band, CMBLensing, ComptonY, Intensity, Sky

ELL, ALL_ELL = [200.0, 600.0], np.arange(1000)
BAND, NZ = Band.planck(545), TRACERS["qso"].nz
PAIRS = [("planck_545", "qso"), ("y", "qso"), ("kappa", "planck_545")]
SKY = Sky(
    {"planck_545": Intensity(BAND), "qso": TRACERS["qso"], "y": ComptonY(), "kappa": CMBLensing()}, COSMOLOGY
)
CONFIG = '[cosmology]\nm_nu = 0.0\n[likelihoods.data]\nkind = "bandpowers"\ndata = "theirs.fits"\n'
BIAS = "[parameters]\nb_qso = 3.5\n"


@pytest.fixture(scope="module")
def expected():
    return model(SKY, spectra(PAIRS, ELL))


def write_theirs(beam=1.0, name="theirs.fits", tilt=0.0):
    """A file as NaMaster's users write one."""
    stored, shared = sacc.Sacc(), {"spin": 0, "ell": ALL_ELL, "beam": np.ones(1000)}
    curve = {"nu": 1e3 * BAND.frequencies, "bandpass": BAND.transmission, "nu_unit": "MHz"}
    stored.add_tracer("NuMap", "planck_545", **curve, **shared | {"beam": beam * np.ones(1000)})
    stored.add_tracer("NZ", "qso", z=NZ.z, nz=NZ.nz + tilt * NZ.z, quantity="galaxy_density")
    stored.add_tracer("Map", "y", quantity="cmb_tSZ", **shared)
    stored.add_tracer("Map", "kappa", quantity="cmb_convergence", **shared)
    window = sacc.BandpowerWindow(ALL_ELL, 1.0 * np.equal.outer(ALL_ELL, ELL))
    for pair in PAIRS:
        stored.add_ell_cl("cl_00", *pair, ELL, np.ones(2), window=window)
    stored.add_covariance(np.eye(6))
    stored.save_fits(name, overwrite=True)


def predicted(text):
    Path("fit.toml").write_text(text)
    return faintline.load("fit.toml").predict()["data"]


def test_a_file_s_tracers_are_its_fields(command, expected):
    write_theirs()
    assert_allclose(predicted(CONFIG + BIAS), expected, rtol=1e-9)
    with pytest.raises(InputError, match=r"fields\.qso: the parameter 'b_qso' is not defined"):
        predicted(CONFIG)


def test_a_config_adds_to_what_the_file_says(command, expected):
    write_theirs()
    fields = '[fields.QSO]\nkind = "galaxies"\nbias = 7.0\n'
    fields += '[fields.planck_545]\nkind = "intensity"\nnu_GHz = 599.5\n'
    # A band reads in inverse proportion to its nominal frequency.
    assert_allclose(predicted(CONFIG + fields), expected * np.repeat([2 / 1.1, 2, 1 / 1.1], 2), rtol=1e-9)


def test_tracers_survive_writing_and_mocks(command, expected):
    write_theirs()
    data = read_sacc("theirs.fits")
    renamed = {name: "band" if name == "planck_545" else name for name in data.tracers}
    labels = {column: [renamed[name] for name in getattr(data, column)] for column in ("field1", "field2")}
    write_sacc(
        "theirs.fits",
        replace(
            data, **labels, unit="Jy/sr", tracers={renamed[name]: data.tracers[name] for name in renamed}
        ),
    )
    assert_allclose(predicted(CONFIG + BIAS), expected, rtol=1e-9)
    assert command("mock", "fit.toml", "--no-noise")[0] == 0
    assert_allclose(faintline.load("chains/fit/fit_mock.toml").predict()["data"], expected, rtol=1e-9)


def test_a_listed_beam_is_applied_only_when_the_spectra_hold_it(command, expected):
    write_theirs(beam=0.5)
    with pytest.raises(InputError, match=r"'planck_545' lists a beam.*state beams"):
        predicted(CONFIG + BIAS)
    assert_allclose(predicted(CONFIG + 'beams = "removed"\n' + BIAS), expected, rtol=1e-9)
    # The beam moves none of the rows that are kept.
    assert_allclose(predicted(CONFIG + 'fields = ["y", "qso"]\n' + BIAS), expected[2:4], rtol=1e-9)
    beamed = predicted(CONFIG + 'beams = "included"\n' + BIAS)
    assert_allclose(beamed, expected * np.repeat([0.5, 1, 0.5], 2), rtol=1e-9)


def test_two_files_that_disagree_on_a_field_are_refused(command):
    write_theirs()
    write_theirs(name="other.fits", tilt=0.1)
    with pytest.raises(InputError, match=r"likelihoods\.more: an earlier file describes 'qso' otherwise"):
        predicted(CONFIG + '[likelihoods.more]\nkind = "bandpowers"\ndata = "other.fits"\n' + BIAS)


def test_d_ell_is_averaged_over_a_band_and_survives_a_mock(command):
    Path("d.csv").write_text("field1,field2,ell_min,ell_max,value,sigma\ny,y,100,300,1,1\n")
    config = CONFIG.replace("theirs.fits", "d.csv") + 'quantity = "D_ell"\nshot_noise = { "y x y" = 1e-17 }\n'
    ell = np.arange(100.0, 301)
    d_ell = ell * (ell + 1) / (2 * np.pi) * (model(SKY, spectra([("y", "y")], ell)) + 1e-17)
    value = predicted(config + '[fields.y]\nkind = "compton_y"\n')
    assert value == pytest.approx([d_ell.mean()], rel=5e-3, abs=0)  # each side holds 0.3%
    assert command("mock", "fit.toml")[0] == 0
    assert_allclose(faintline.load("chains/fit/fit_mock.toml").predict()["data"], value, rtol=1e-9)


def test_a_file_with_fields_in_format_1_is_read():
    tracers = read_sacc(ROOT / "tests" / "stored" / "format1" / "with_fields.fits").tracers
    assert tracers["a"].matches(Tracer.of_band(Band.top_hat(545, 100)))
    assert tracers["g"].matches(Tracer.of_galaxies([2, 3], [1, 2]))
    assert tracers["k"].kind == "cmb_lensing"


def test_a_config_cannot_make_a_field_another_kind_than_its_file_does(command):
    write_theirs()
    with pytest.raises(InputError, match=r'fields\.y: kind is "cmb_lensing", but .* "compton_y"'):
        predicted(CONFIG + '[fields.y]\nkind = "cmb_lensing"\n' + BIAS)


def test_a_mock_of_a_published_table_is_in_its_unit_and_needs_none_of_its_keys(command):
    Path("d.csv").write_text("a,b,l,Cl [MJy/sr],err,ok\nbänd,y,100,1,1,1\nbänd,y,200,,,0\n", encoding="utf-8")
    keys = 'columns = { field1 = 1, field2 = 2, ell = "l", sigma = "err" }\nrows = { ok = [1, inf] }\n'
    fields = '[fields]\n"b\\u00e4nd" = { kind = "intensity", nu_GHz = 545, bandpass = "planck" }\n'
    value = predicted(CONFIG.replace("theirs.fits", "d.csv") + keys + fields + 'y.kind = "compton_y"\n')
    assert_allclose(value, 1e-6 * model(SKY, spectra([("planck_545", "y")], [100.0])), rtol=5e-3)  # 0.3% each
    assert command("mock", "fit.toml")[0] == 0
    assert_allclose(faintline.load("chains/fit/fit_mock.toml").predict()["data"], value, rtol=1e-9)
