"""What a table says of itself, and the keys that pick its columns and rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.core import memory
from faintline.io.matrices import read_matrix
from faintline.io.measurements import (
    read_bandpowers,
    read_mean_levels,
    read_star_formation,
    read_tomography,
    write_measurement,
)
from faintline.io.row_cuts import Cuts
from faintline.io.selection import Selection
from faintline.io.tables import read_table
from faintline.records.measurements import Windows

MEANS = "field,value,sigma\np545,30,4\np857,50,5\n"
SPECTRA = "field1,field2,ell,value,sigma\np545,g,100,3,1\np545,g,200,2,1\np857,g,100,5,1\np857,g,200,4,1\n"
ECSV = (
    "# %ECSV 1.0\n# ---\n# datatype:\n# - {name: field, datatype: string}\n"
    "# - {name: value, unit: kJy / sr, datatype: float64}\n# - {name: sigma, datatype: float64}\n"
    "# meta: !!omap\n# - {made: !!python/name:os.getcwd ''}\n"
)
IN_KJY = {
    "ECSV": ECSV + MEANS.replace(",", " "),
    "header": MEANS.replace("value", "value [kJy/sr]"),
    "header between spaces": MEANS.replace(",", " ").replace("value", "value (kJy sr^-1)"),
    "units row": MEANS.replace("sigma\n", "sigma\n,kJy/sr,kJy/sr\n---,---,---\n"),
    "column": MEANS.replace("\n", ",kJy/sr\n").replace("sigma,kJy/sr", "sigma,unit"),
    "comment": "# Levels in kJy/sr, converted from K_CMB, less an offset of 0.1 MJy/sr\n" + MEANS,
    "title in capitals": "LEVELS IN KJY/SR\n" + MEANS,
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", IN_KJY)
def test_a_stated_unit_is_used_and_a_conflict_refused(saved, form):
    path = saved(IN_KJY[form])
    for data in (read_mean_levels(path), read_mean_levels(path, unit="kJy/sr")):
        assert (data.unit, data.value.tolist()) == ("kJy/sr", [30, 50])
    with pytest.raises(InputError, match=r"unit is MJy/sr, but the file gives .* kJy/sr"):
        read_mean_levels(path, unit="MJy/sr")


def test_each_field_can_have_its_own_unit_which_a_mock_keeps(saved, tmp_path):
    data = read_mean_levels(saved("field,value,sigma,unit\na,1,1,uK_CMB\nb,1,1,MJy/sr\n"))
    write_measurement(data, tmp_path / "again.csv", [])
    assert read_mean_levels(tmp_path / "again.csv").unit == data.unit == {"a": "uK_CMB", "b": "MJy/sr"}
    rows = "field1,field2,ell,value,sigma,unit\na,g,9,1,1,kJy/sr\nb,g,9,1,1,MJy/sr\nb,b,9,1,1,MJy^2/sr\n"
    assert read_bandpowers(saved(rows)).unit == {"a": "kJy/sr", "b": "MJy/sr"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (MEANS.replace("value", "value [uK]"), "CMB or a Rayleigh-Jeans"),
        (MEANS.replace("value", "value [Jy/beam]"), "in 'Jy/beam'; convert it"),
        (MEANS.replace("value", "value [1e-3 MJy/sr]"), "in '1e-3 MJy/sr'; convert it"),
        ("# in nW/m^2/sr\n" + MEANS, "in 'nW/m.2/sr'; convert it"),
        ("# in MJy/sr, or in uK_CMB\n" + MEANS, "state with `unit`"),
        (MEANS.replace("value,sigma", "value [Jy/sr],sigma [%]"), "'value' in Jy/sr, but .* 'sigma' in %"),
    ],
)
def test_a_unit_that_cannot_be_used_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_mean_levels(saved(text))


@pytest.mark.parametrize(
    "text",
    [SPECTRA.replace("value", "D_ell"), "# D_l = l(l+1)C_l/2pi\n" + SPECTRA, "# l(l+1)Cl/2pi\n" + SPECTRA],
)
def test_a_table_that_says_d_ell_is_d_ell_once(saved, text):
    for data in (read_bandpowers(saved(text)), read_bandpowers(saved(text), quantity="D_ell").as_d_ell()):
        assert_allclose(data.windows.weights.sum(axis=1)[:2], np.array([100 * 101, 200 * 201]) / (2 * np.pi))
    with pytest.raises(InputError, match="quantity is C_ell, but the file says that it holds D_ell"):
        read_bandpowers(saved(text), quantity="C_ell")


@pytest.mark.parametrize(
    ("note", "cause"),
    [
        ("# Covariance in (MJy/sr)^2", "say MJy/sr, but the data are in Jy/sr"),
        ("# inverse covariance", "itself"),
    ],
)
def test_a_covariance_that_says_it_is_something_else_is_refused(saved, note, cause):
    with pytest.raises(InputError, match=f"cov.txt.*{cause}"):
        read_mean_levels(saved("field,value\na,1\nb,2\n"), saved(f"{note}\n4 1\n1 9\n", "cov.txt"))


def test_a_star_formation_table_s_own_mass_function_must_be_the_one_given(saved):
    path = saved("# for a Chabrier IMF\nz,value,sigma\n1,-1,0.1\n")
    assert read_star_formation(path, imf="chabrier").value == -1
    with pytest.raises(InputError, match="imf is salpeter, but"):
        read_star_formation(path, imf="salpeter")


def test_keys_name_columns_and_cut_rows_with_their_covariance(saved):
    text = "band,lo,hi,value,dI,limit,note,note\na,0,1,9,2,0,,\na,1,2,9,n/a,1,,\nb,0,1,9,4,0,x,y\n"
    keys = Selection(
        {"field": "Band", "z_min": 2, "z_max": "hi", "value": "dI"}, {"dI": "MJy/sr"}, {"limit": 0}
    )
    for matrix in ("4 0 1\n0 -1 0\n1 0 9\n", "4 1\n1 9\n"):
        data = read_tomography(saved(text), saved(matrix, "cov.txt"), selection=keys)
        assert (data.value.tolist(), data.covariance.tolist(), data.unit) == (
            [2, 4],
            [[4, 1], [1, 9]],
            "MJy/sr",
        )
    with pytest.raises(InputError, match="unknown key 'sgima'; did you mean 'sigma'"):
        read_mean_levels(saved(MEANS), selection=Selection({"sgima": 3}))


@pytest.mark.parametrize(
    ("cuts", "values"), [(Cuts(["p545", "g"]), [3, 2]), (Cuts(ell_range=[50, 150]), [3, 5])]
)
def test_a_row_that_is_cut_cannot_stop_a_fit(saved, cuts, values):
    assert read_bandpowers(saved(SPECTRA.replace("4,1", "nan,0")), cuts=cuts).value.tolist() == values


def test_fields_drops_other_fields_but_not_misspelt_ones(saved):
    path, kept = saved(SPECTRA.replace("p545,g,200", "p545GHz,g,200")), ["p545", "g"]
    with pytest.raises(InputError, match=r"line 3: .*'p545GHz', which look like those that 'p545' lacks"):
        read_bandpowers(path, cuts=Cuts(kept))
    assert read_bandpowers(path, cuts=Cuts(kept, defined=["p545GHz"])).value.tolist() == [3]
    assert read_bandpowers(saved(SPECTRA.replace("p857", "p545_odd")), cuts=Cuts(kept)).value.tolist() == [
        3,
        2,
    ]


def test_a_hash_starts_a_comment_unless_it_could_be_a_label(saved):
    def ra(rows):
        return read_table(saved("id,ra\n" + rows), ["ra"]).numbers("ra").tolist()

    assert ra("#1,5\n#2,6\n") == ra('"#1",5\nA2,6\n') == ra("NGC #1,5\nA2,6 # seen twice\n") == [5, 6]
    assert ra("# A1,5\nA2,6\n") == ra("#1,5\n2,6\n") == [6]
    with pytest.raises(InputError, match="line 2: '#1' could be a label"):
        ra("#1,5\nA2,6\n")
    assert read_mean_levels(saved(MEANS.replace("p545", "#p545"))).value.tolist() == [50]


def test_a_file_cut_at_any_byte_gives_whole_rows_or_a_message(saved):
    sigma = [1.25e-5, 2.5e-5, 3.75e-5, 5.125e-5, 6.25e-5]
    text = "field,value,sigma\n" + "".join(f"f{row},1,{each:.4e}\n" for row, each in enumerate(sigma))
    for end in range(text.index("f3") + 1, len(text)):
        try:
            errors = read_mean_levels(saved(text[:end])).variance ** 0.5
        except InputError as error:
            assert "cut short" in str(error)
        else:
            assert_allclose(errors, sigma[: errors.size])


def test_a_huge_npy_matrix_is_refused_from_its_header(tmp_path):
    with (tmp_path / "cov.npy").open("wb") as stream:
        header = {"descr": "<f8", "fortran_order": False, "shape": (30_000, 30_000)}
        np.lib.format.write_array_header_1_0(stream, header)
    with pytest.raises(InputError, match="30,000 x 30,000, and the limit is 20,000"):
        read_matrix(tmp_path / "cov.npy")


def test_windows_take_a_dense_matrix_and_refuse_what_cannot_fit(monkeypatch):
    assert Windows([10, 20, 40], np.array([[1, 1, 0], [0, 0, 2]])).centres.tolist() == [15, 40]
    with pytest.raises(InputError, match=r"shaped \(row, multipole\)"):
        Windows([10, 20, 40], np.ones((3, 2)))
    monkeypatch.setattr(memory, "_physical_memory", lambda: 3e9)
    with pytest.raises(InputError, match=r"90,000,000 weights .* memory"):
        Windows.top_hats(np.arange(100), np.arange(100) + 899_999)
