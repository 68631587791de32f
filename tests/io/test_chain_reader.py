from pathlib import Path

import numpy as np
import pytest
from getdist import loadMCSamples

from faintline import InputError
from faintline.io.chain_reader import find_root, read_chain

ROOT = Path("c")
COBAYA = "params:\n  a: {prior: [-9, 9], latex: A}\n  b: {derived: true, min: -1e1}\nlikelihood: {g: }\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def markov_rows(count=1000):
    """Draws from a unit Gaussian in a and b."""
    rng = np.random.default_rng(0)
    points = rng.standard_normal((count, 2))
    return np.c_[rng.integers(1, 4, count), (points**2).sum(axis=1) / 2, points]


def nested_rows():
    """The dead points of the same Gaussian, from the outside in, weighted as PolyChord does."""
    volume = 50 * np.exp(-np.arange(1000) / 100)  # r^2
    angle = np.arange(1000) * np.pi * (3 - 5**0.5)
    weights = volume * np.exp(-volume / 2)
    return np.c_[
        weights / weights.max(), volume / 2, volume**0.5 * np.cos(angle), volume**0.5 * np.sin(angle)
    ]


def write(rows, yaml=None, **others):
    if yaml is None:
        np.savetxt("c.txt", rows)
        Path("c.paramnames").write_text("a A\nb* !beta # a comment\n")
    else:
        np.savetxt("c.1.txt", rows, header="weight minuslogpost a b")
        Path("c.updated.yaml").write_text(yaml)
    for ending, text in others.items():
        Path("c." + ending.replace("_", ".")).write_text(text)


def test_a_real_chain_is_read_as_getdist_reads_it(public_data):
    root = find_root(public_data / "getdist_chain_des_shear")
    ours = read_chain(root, 0.3).samples
    theirs = loadMCSamples(str(root), no_cache=True, settings={"ignore_rows": 0.3})
    assert np.array_equal(ours.samples, theirs.samples) and np.array_equal(ours.weights, theirs.weights)
    for own, other in zip(ours.paramNames.names, theirs.paramNames.names, strict=True):
        assert (own.name, own.isDerived) == (other.name, other.isDerived)
        assert ours.ranges.getLower(own.name) == theirs.ranges.getLower(own.name)
        assert ours.ranges.getUpper(own.name) == theirs.ranges.getUpper(own.name)


@pytest.mark.parametrize(
    "files",
    [
        {"properties_ini": "sampler=nested\n"},
        {"yaml": COBAYA + "sampler: {polychord: }"},
        {"yaml": COBAYA + "sampler: {nautilus_cobaya.Nautilus: {}}"},
        {"yaml": COBAYA + "sampler: {own: {sampler_type: nested}}"},
        {},
    ],
)
def test_a_nested_run_keeps_every_row(files):
    write(nested_rows(), **files)
    chain = read_chain(ROOT, 0.3)
    assert chain.dropped.startswith("dropped 0 of 1,000 rows")
    # The sum over shells is good to 1%; without the first 30% of them it is 0.75.
    assert chain.samples.std("a") == pytest.approx(1, abs=0.01)


def test_shares_of_the_evidence_mark_a_nested_run_in_any_order():
    rows = np.random.default_rng(0).permutation(nested_rows())
    rows[:, 0] /= rows[:, 0].sum()
    write(rows)
    assert read_chain(ROOT, 0.3).samples.numrows == 1000


@pytest.mark.parametrize(
    ("files", "factor", "dropped"),
    [
        ({}, 1, 300),
        ({}, 0.37, 300),  # reweighted
        ({"yaml": COBAYA + "sampler: {mcmc: }"}, 1, 300),
        ({"yaml": COBAYA + "post: {skip: 0.3}"}, 1, 0),
        ({"properties_ini": "burn_removed = T\n"}, 1, 0),
        ({"properties_ini": "ignore_rows = 50\n"}, 1, 50),
        ({"properties_ini": "INCLUDE(c.other)\n", "other": "burn_removed = T\n"}, 1, 300),
    ],
)
def test_a_markov_chain_loses_its_burn_in_once(files, factor, dropped):
    rows = markov_rows() * [factor, 1, 1, 1]
    write(rows, **files)
    chain = read_chain(ROOT, 0.3)
    assert np.array_equal(chain.samples.samples, rows[dropped:, 2:])
    assert chain.dropped.startswith(f"dropped {dropped} of 1,000 rows")
    assert [entry.isDerived for entry in chain.samples.paramNames.names] == [False, True]


def test_a_markov_chain_that_still_climbs_is_not_taken_for_a_nested_run():
    rows = markov_rows()
    write(rows[np.argsort(-rows[:, 1])])
    assert read_chain(ROOT, 0.3).samples.numrows == 700


def test_a_tempered_chain_is_cooled():
    rows = markov_rows(4000) * [1, 1, 2**0.5, 2**0.5]  # its posterior is recorded as tempered, too
    write(rows, COBAYA + "sampler: {mcmc: {temperature: 2}}")
    # Three standard errors of 2,500 effective samples.
    assert read_chain(ROOT, 0).samples.std("a") == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("end", ["1 2", "1 2\n", "1 2 3 4.5e", "1 2 3 4.5", "\0\0\0"])
def test_a_chain_that_is_being_written_gives_its_whole_rows(end):
    write(rows := markov_rows())
    Path("c.txt").write_text(Path("c.txt").read_text() + end)
    with pytest.warns(UserWarning, match="cut short; it has 1,000 whole rows"):
        assert np.array_equal(read_chain(ROOT, 0).samples.samples, rows[:, 2:])


def test_headers_order_the_columns_and_fortrans_numbers_are_read():
    write(rows := markov_rows())
    Path("c_1.txt").write_text("# weight minuslogpost b a\n" + "0.1D+01 0.5-100 -0.25E+01 0.5+000\n")
    assert np.array_equal(read_chain(ROOT, 0).samples.samples, [*rows[:, 2:], [0.5, -2.5]])


def test_a_parameter_with_nan_is_left_out_unless_that_was_burn_in():
    rows = markov_rows()
    rows[5, 3] = np.nan
    write(rows)
    assert read_chain(ROOT, 0.3).samples.paramNames.list() == ["a", "b"]
    with pytest.warns(UserWarning, match="b is left out: it is NaN or infinite in 1 "):
        samples = read_chain(ROOT, 0).samples
    assert np.array_equal(samples.samples, rows[:, 2:3])


def test_cobayas_marks_and_priors_are_read_and_its_functions_are_not_run():
    write(
        markov_rows(),
        "params: {a: {prior: {dist: truncnorm, a: -5, b: 6, scale: 2}}, b: }\n"
        "likelihood: {g: {external: !!python/object/apply:os.mkdir [ran], model_warnings: [poor]}}",
        checkpoint="sampler: {mcmc: {converged: false}}",
    )
    chain = read_chain(ROOT, 0.3)
    assert (chain.converged, chain.caveats, Path("ran").exists()) == (False, ["poor"], False)
    assert (chain.samples.ranges.getLower("a"), chain.samples.ranges.getUpper("a")) == (-10, 12)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"txt": "1 0 1 2\n1 0 2 1\n"}, "too short"),
        ({"txt": "# weight\n"}, "too short"),
        ({"txt": "1 0 1 2\n1 0 2\n1 0 2 1\n"}, "line 2: there are 3 numbers"),
        ({"txt": "1 0 1 2\n\n1 0 x 1\n"}, "line 3: a chain holds numbers"),
        ({"txt": "1 0 1 2\n-1 0 2 1\n"}, "line 2: the first column is the weight"),
        ({"txt": "1 0 1 2\n" * 50}, "none of a, b is finite and varies"),
        ({"paramnames": "a\n"}, "there are 4 columns"),
        ({"paramnames": "a\na\n"}, "a is named twice"),
        ({"ranges": "a 0 wide\n"}, "a bound of a is not a number"),
        ({"updated_yaml": "params: ["}, "not valid YAML"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*cut short")
def test_what_cannot_be_read_is_named(files, cause):
    write(markov_rows(), **files)
    with pytest.raises(InputError, match=cause):
        read_chain(ROOT, 0.3)


def test_a_chain_that_cobaya_has_post_processed_does_not_lose_its_burn_in_twice():
    np.savetxt("c.post.x.1.txt", markov_rows(), header="weight minuslogpost a b")
    Path("c.post.x.updated.yaml").write_text(COBAYA)
    Path("c.post.x.input.yaml").write_text("post: {skip: 0.3, suffix: x}")
    assert read_chain(find_root(Path()), 0.3).samples.numrows == 1000
