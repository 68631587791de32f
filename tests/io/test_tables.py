import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from faintline import InputError
from faintline.io import tables
from faintline.io.matrices import read_matrix
from faintline.io.measurements import read_bandpowers, read_star_formation, read_tomography, write_measurement
from faintline.io.tables import read_table, write_table

CLEAN = "field,z_min,z_max,value,sigma\np545,0.5,1.25,-0.0015,0.25\np857,1.25,2,30,4\n"
SAVED_AS = {
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned": CLEAN.replace(",", "   "),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "capitals": CLEAN.replace("field,z_min,z_max,value", "Field, Z min ,Z-MAX,VALUE"),
    "title": "My field, and its value,,,,\n\n" + CLEAN,
    "commented header": "# made on Monday\n# " + CLEAN.replace(",", " "),
    "comment that lists the columns": "# field z_min z_max value sigma\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    "Fortran and typeset numbers": CLEAN.replace("-0.0015", "\N{MINUS SIGN}1.5D-03"),
    "other columns": "note,sigma,value,z_max,z_min,field\nok,0.25,-0.0015,1.25,0.5,p545\n,4,30,2,1.25,p857\n",
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(saved, form):
    data = read_tomography(saved(SAVED_AS[form]))
    assert data.labels == ["p545 at 0.5 < z < 1.25", "p857 at 1.25 < z < 2"]
    assert (data.value.tolist(), data.variance.tolist()) == ([-0.0015, 30], [0.0625, 16])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(",30,", ",,"), "line 3: the cell in column 'value' is empty"),
        (CLEAN.replace(",30,", ",nan,"), "line 3: column 'value': 'nan' is not a finite number"),
        (CLEAN.replace(",30,", ',"1,250",'), "line 3.*thousands separator"),
        (CLEAN.replace(",30,", ",30,5,"), "line 3: 6 cells under 5 columns"),
        (CLEAN.replace(",30", "").replace(",", " "), "line 3: 4 cells under 5 columns"),
        ("value,field,z_min,z_max\n1,a,0,1\n#N/A,b,0,1", "line 3: column 'value': '#N/A' is not"),
        (CLEAN.replace(",4\n", ",0\n"), "line 3: column 'sigma' must be positive"),
        (
            CLEAN.replace("value", "flux"),
            "'value' is missing from a header that has field, .*flux.*`columns`",
        ),
        (CLEAN.replace("sigma", "value"), "two columns are named 'value'"),
        (CLEAN.replace("sigma", "error"), "no column 'sigma', and no covariance"),
        (CLEAN + "p545,0.50,1.25,7,1\n", "duplicate row: data rows 1 and 3"),
        (CLEAN.replace("1.25,2", "2,1.25"), "z_min < z_max"),
        (CLEAN.partition("\n")[0], "no rows"),
        ("", "no line names the columns"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("# faintline table, format 2\n" + CLEAN, "upgrade faintline"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused_with_its_cause(saved, text, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_tomography(saved(text))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as stream:
        stream.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 50 MB"):
        read_tomography(tmp_path / "huge.csv")


def test_two_bare_columns_need_no_header(saved):
    table = read_table(saved("# a curve\n1 0.5\n2 0.25\n"), ["z", "nz"], headerless=True)
    assert table.numbers("nz").tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    "text",
    [
        "0.0625 -0.5\n-0.5 16\n",
        "Covariance, 2 x 2\n\n0.0625,-0.5,\n-0.5,16,\n",
        "0,0625;-0,5\n-0,5;16",
        "0,0625\t-0,5\n-0,5\t16",
    ],
)
def test_a_covariance_reads_the_same_however_it_was_saved(saved, text):
    assert read_tomography(saved(CLEAN), saved(text, "cov.txt")).covariance.tolist() == [
        [0.0625, -0.5],
        [-0.5, 16],
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1 0 0\n0 1 0\n0 0 1", "is 3 x 3, but the data have 2 rows"),
        ("0.0625 0.5\n0.1 16", "not symmetric: row 1, column 2"),
        ("0.0625 2\n2 16", "not positive definite"),
        ("0.0625 1\n1 16", "not positive definite"),
        ("0.0625,0\n,16", "line 2, column 1: the cell is empty"),
        ("n/a 0\n0 16", "1 x 2, not square; line 1 is not all numbers"),
        ("0.0625 0\n16\n", "line 2: 1 numbers"),
        ("0.0625 0\n16", "line 2: .*cut short"),
        ("16 0\n0 0.0625", "must have the table's row order"),
    ],
)
def test_a_bad_covariance_is_refused(saved, text, cause):
    with pytest.raises(InputError, match=f"cov.txt.*{cause}"):
        read_tomography(saved(CLEAN), saved(text, "cov.txt"))


def test_npy_matrices_are_read_but_never_unpickled(tmp_path):
    np.save(tmp_path / "plain.npy", np.eye(2, dtype="f4"))
    np.save(tmp_path / "pickled.npy", np.array([{}]))
    assert read_matrix(tmp_path / "plain.npy").tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="not a NumPy array of numbers"):
        read_matrix(tmp_path / "pickled.npy")


def test_a_pair_either_way_round_is_a_duplicate(saved):
    with pytest.raises(InputError, match="duplicate row"):
        read_bandpowers(saved("field1,field2,ell_min,ell_max,value,sigma\na,b,10,19,1,1\nb,a,10,19,2,1"))


def test_star_formation_keeps_asymmetric_errors_and_refuses_linear_values(saved, tmp_path):
    text = "z,value,sigma_low,sigma_high\n1,-1,0.1,0.3\n1,-0.9,0.2,0.2\n"
    write_measurement(read_star_formation(saved(text)), tmp_path / "again.csv", [])
    assert_allclose(read_star_formation(tmp_path / "again.csv").asymmetry, [0.5, 0])
    with pytest.raises(InputError, match="log10"):
        read_star_formation(saved(text.replace("-", "")))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5), st.booleans())
def test_written_numbers_and_the_synthetic_mark_come_back_exactly(tmp_path_factory, numbers, synthetic):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    write_table(
        path, {"field": ['a, "b"'] * len(numbers), "value": numbers}, ["field, value"], synthetic=synthetic
    )
    table = read_table(path, ["field", "value"])
    assert (table.numbers("value").tolist(), table.text("field")[0], table.synthetic) == (
        numbers,
        'a, "b"',
        synthetic,
    )
