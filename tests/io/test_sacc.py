import gzip
from dataclasses import replace

import numpy as np
import pytest
import sacc
from numpy.testing import assert_allclose, assert_array_equal

from faintline import InputError
from faintline.config.data import BandpowerDataSection
from faintline.io.sacc import read_sacc, write_sacc

ELL = np.arange(2, 60)
WEIGHTS = 0.01 * np.exp(-(((ELL[:, None] - np.array([15, 40])) / 10) ** 2))
COVARIANCE = np.cov(np.random.default_rng(0).standard_normal((7, 30)))


@pytest.fixture
def foreign(tmp_path):
    """A file as other programs write them, with a spin-2 spectrum among the scalar ones."""
    stored = sacc.Sacc()
    curve = {"nu": np.array([500.0, 600]), "bandpass": np.ones(2), "ell": ELL, "beam": np.ones(ELL.size)}
    stored.add_tracer("NuMap", "p545", spin=0, map_unit="MJy/sr", **curve)
    stored.add_tracer("NZ", "qso", z=np.array([2.0, 3]), nz=np.ones(2))
    window = sacc.BandpowerWindow(ELL, WEIGHTS)
    stored.add_ell_cl("cl_00", "qso", "p545", [15, 40], [1.0, 2], window=window)
    stored.add_ell_cl("cl_0e", "p545", "qso", [15, 40], [3.0, 4], window=window)
    stored.add_ell_cl("cl_00", "p545", "p545", [15, 40], [5.0, 6], window=window)
    stored.add_ell_cl("galaxy_density_cl", "qso", "qso", 100.5, 7.0)
    stored.add_covariance(COVARIANCE)
    stored.save_fits(str(tmp_path / "foreign.fits"))
    return tmp_path / "foreign.fits"


def test_scalar_spectra_come_with_their_windows_covariance_and_units(foreign):
    data, kept = read_sacc(foreign), [0, 1, 4, 5, 6]
    assert data.value.tolist() == [1, 2, 5, 6, 7]
    assert data.labels[1] == "p545 x qso at ell = 40"
    assert_array_equal(data.covariance, COVARIANCE[np.ix_(kept, kept)])
    assert_allclose(
        data.windows.weights @ data.windows.ell**2, [*ELL**2 @ WEIGHTS, *ELL**2 @ WEIGHTS, 100.5**2]
    )
    assert data.unit["p545"] == "MJy/sr"
    assert read_sacc(foreign, unit="MJy/sr").unit["p545"] == "MJy/sr"
    with pytest.raises(InputError, match="unit is K_CMB, but the file gives 'p545' in MJy/sr"):
        read_sacc(foreign, unit="K_CMB")


def test_what_is_written_is_read_back(foreign, tmp_path):
    data = replace(read_sacc(foreign).select([4, 0, 3, 1]), synthetic=True)
    write_sacc(tmp_path / "ours.fits", data)
    again = read_sacc(tmp_path / "ours.fits")
    assert (again.labels, again.unit, again.synthetic) == (data.labels, data.unit, True)
    assert_array_equal(again.value, data.value)
    assert_array_equal(again.covariance, data.covariance)
    assert_allclose(again.windows.weights @ again.windows.ell, data.windows.weights @ data.windows.ell)


def test_a_damaged_file_is_refused(foreign):
    foreign.write_bytes(foreign.read_bytes()[:9000])
    with pytest.raises(InputError, match=r"foreign\.fits"):
        read_sacc(foreign)


def test_a_real_space_file_is_refused(public_data):
    with pytest.raises(InputError, match=r"no harmonic spectra.*xi"):
        read_sacc(public_data / "sacc_des_y1" / "des_y1_3x2pt_sacc_data.fits")


@pytest.mark.parametrize("name", ["data.sacc.gz", "data.hdf5", "data.h5.gz", "hdf5_inside.fits", "data"])
def test_a_file_is_known_by_its_content(foreign, tmp_path, name):
    source = foreign
    if "h" in name:
        sacc.Sacc.load_fits(str(foreign)).save_hdf5(str(source := tmp_path / "source.hdf5"))
    (tmp_path / name).write_bytes((gzip.compress if name.endswith("gz") else bytes)(source.read_bytes()))
    data, plain = BandpowerDataSection(kind="bandpowers", data=name).read(tmp_path), read_sacc(foreign)
    assert (data.labels, data.unit, data.value.tolist()) == (plain.labels, plain.unit, plain.value.tolist())
    assert_array_equal(data.covariance, plain.covariance)
    assert_array_equal(data.windows.weights.toarray(), plain.windows.weights.toarray())


@pytest.mark.parametrize("lost", [2000, 2880, 4000, 2 * 2880])
def test_a_synthetic_file_cut_short_cannot_lose_its_mark(foreign, lost):
    write_sacc(foreign, replace(read_sacc(foreign), synthetic=True))
    foreign.write_bytes(foreign.read_bytes()[:-lost])
    with pytest.raises(InputError, match="cut short"):
        read_sacc(foreign)


def test_a_library_s_warning_about_a_file_is_passed_on(foreign):
    foreign.write_bytes(foreign.read_bytes() + bytes(2880))
    with pytest.warns(UserWarning, match=r"foreign\.fits: Unexpected extra padding"):
        read_sacc(foreign)


def test_any_field_name_and_d_ell_survive_writing(foreign):
    name = "\N{GREEK SMALL LETTER KAPPA} f\N{LATIN SMALL LETTER U WITH DIAERESIS}r"
    data = replace(read_sacc(foreign).select([0]), field1=[name], unit="kJy/sr").as_d_ell()
    write_sacc(foreign, data, {"note": name})
    again = read_sacc(foreign, quantity="D_ell")
    assert (again.labels, again.unit[name]) == (data.labels, "kJy/sr")
    assert_array_equal(again.windows.weights.data, data.windows.weights.data)


def of_two_nz(path, *spectra, **tags):
    stored = sacc.Sacc()
    for name in "ab":
        stored.add_tracer("NZ", name, z=np.array([2.0, 3]), nz=np.ones(2))
    for data_type, *pair in spectra:
        stored.add_data_point(data_type, tuple(pair), 1.0, ell=15.0, **tags)
    stored.add_covariance(np.ones(len(spectra)))
    stored.save_fits(str(path), overwrite=True)
    return read_sacc(path)


def test_a_top_hat_window_leaves_out_its_upper_limit(tmp_path):
    windows = of_two_nz(tmp_path / "a.fits", ("cl_00", "a", "a"), window=sacc.TopHatWindow(10, 20)).windows
    assert windows.weights @ windows.ell == pytest.approx([np.mean(range(10, 20))])


def test_a_data_type_says_what_a_generic_nz_is(tmp_path):
    path, lensing = tmp_path / "a.fits", ("galaxy_convergence_cl", "a", "a")
    with pytest.raises(InputError, match=r"no harmonic spectra.*holds galaxy_convergence_cl"):
        of_two_nz(path, lensing)
    crossed, density = ("galaxy_convergenceDensity_cl", "a", "b"), ("galaxy_density_cl", "b", "b")
    assert of_two_nz(path, lensing, crossed, density).labels == ["b x b at ell = 15"]
    tracers = of_two_nz(path, ("cmbGalaxy_convergenceDensity_cl", "a", "b")).tracers
    assert (tracers["a"].kind, tracers["b"].kind) == ("cmb_lensing", "galaxies")
