import numpy as np
import pytest
import sacc
from numpy.testing import assert_allclose, assert_array_equal

from faintline import InputError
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
    from dataclasses import replace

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
