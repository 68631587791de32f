"""Bandpasses and n(z) as their authors saved them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from faintline import InputError
from faintline.config.fields import GalaxiesSection, IntensitySection
from faintline.config.schema import validated
from faintline.config.variants import read_variants
from faintline.io.curves import read_bandpass, read_nz
from faintline.io.selection import Selection
from faintline.io.stored import read_toml, write_toml
from faintline.theory import Band, Galaxies, Intensity, RedshiftDistribution

MICRONS, RESPONSE = np.array([620.0, 590, 500, 410, 380]), [0.0, 0.8, 1.0, 0.7, 0.0]
GHZ = 299792.458 / MICRONS
NZ = "0.4 0\n0.5 120\n0.6 220\n0.7 90\n0.8 10\n"


@pytest.fixture
def saved(tmp_path):
    def save(text, points=()):
        rows = "".join(f"{x:.17g} {y}\n" for x, y in zip(points, RESPONSE, strict=False))
        (tmp_path / "curve.txt").write_text(text + rows, encoding="utf-8")
        return tmp_path / "curve.txt"

    return save


@pytest.mark.parametrize(
    ("above", "points", "unit"),
    [
        ("", GHZ, None),
        ("# SPIRE 500 um filter\n", GHZ, None),
        ("# wavelength [um]  response\n", MICRONS, None),
        ("# lambda (\N{MICRO SIGN}m), T\n", MICRONS, None),
        ("Frequency response\nfreq_MHz transmission\n", 1e3 * GHZ, None),
        ("nu(Hz) throughput\n", 1e9 * GHZ, "Hz"),
        ("wavelength response\nnm -\n", 1e3 * MICRONS, None),
        ("# The first column is the wavelength in Angstroms.\n", 1e4 * MICRONS, None),
        ("# wn [cm-1] trans\n", 1e4 / MICRONS, "1/cm"),
        ("# SPIRE filter, wavelength (microns) and relative response\n", MICRONS, None),
        ("# wavelength/micron vs. spectral response\n", MICRONS, None),
        ("", MICRONS, "micron"),
    ],
)
def test_a_filter_curve_is_the_same_band_in_any_unit(saved, above, points, unit):
    band = read_bandpass(saved(above, points), 600, Selection(units={"nu_GHz": unit} if unit else {}))
    assert_allclose(band.frequencies, GHZ, rtol=1e-14)  # rounding alone
    assert band.transmission.tolist() == RESPONSE


@pytest.mark.parametrize(
    ("above", "points", "unit", "cause"),
    [
        ("", MICRONS, None, "better in micron than in GHz"),
        ("# wavelength response\n", MICRONS, None, "'wavelength' has no unit"),
        ("# wavelength [um] response\n", MICRONS, "GHz", "units gives GHz, but the file says um"),
        ("# nu_GHz transmission\n", GHZ * 353 / 600, None, "far from nu_GHz = 600"),
        ("nu_GHz transmission[dB]\n", GHZ, None, "decibels"),
        ("nu[eV] transmission\n", GHZ, None, "unknown unit 'eV'"),
    ],
)
def test_a_curve_that_is_not_this_band_s_is_refused(saved, above, points, unit, cause):
    with pytest.raises(InputError, match=f"curve.txt.*{cause}"):
        read_bandpass(saved(above, points), 600, Selection(units={"nu_GHz": unit} if unit else {}))


@pytest.mark.parametrize(
    "text",
    [
        NZ.replace("5 ", "5\t  ").replace("4 ", "4\t"),
        "# z and nz of the blue sample\n" + NZ,
        "# dNdz z\n" + "".join(" ".join(line.split()[::-1]) + "\n" for line in NZ.splitlines()),
        "Redshift;n(z)\n" + NZ.replace(" ", ";").replace(".", ","),
        "z nz\n" + NZ.replace("0.6", "#0.55 7\n0.6"),
    ],
)
def test_an_nz_reads_the_same_however_it_was_saved(saved, text):
    assert_array_equal(read_nz(saved(text)), np.loadtxt(NZ.splitlines(), unpack=True))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (NZ.replace(" 90", " -99"), "line 4: nz is -99, which marks a missing value"),
        (NZ.replace(" 90", " -80"), "no distribution"),
        (NZ.replace(" 0\n", " n/a\n"), "line 1: column 'nz': 'n/a'"),
        ("z_min,z_max,count\n0,1,5\n1,2,7,8\n", "line 3: 4 cells under 3 columns"),
        ("0 0.4\n1.2 0.5\n2.2 0.6\n0.9 0.7\n", "seem to be swapped"),
        (NZ + NZ.replace("120", "7"), "line 7: z = 0.5 has a second value"),
        ("0.1 1.2500\n0.2 2.5000\n0.3 3.1250\n0.4 2.", "line 4: .*cut short"),
    ],
)
def test_an_nz_that_cannot_be_one_is_refused(saved, text, cause):
    path = saved(text)
    with pytest.raises(InputError, match=f"curve.txt.*{cause}"):
        GalaxiesSection(kind="galaxies", bias=2.0, nz=path.name).build(path.parent)


def test_an_open_range_is_stored_as_one_that_keeps_the_same_rows(saved, tmp_path):
    section = GalaxiesSection(kind="galaxies", bias=2.0, nz="curve.txt", rows={"z": [0.6, np.inf]})
    write_toml(tmp_path / "resolved.toml", section.model_dump(exclude_none=True), "")
    again = validated(read_toml(tmp_path / "resolved.toml"), GalaxiesSection)
    assert again.build(saved(NZ).parent).nz.z.tolist() == [0.6, 0.7, 0.8]


def test_a_curve_s_rows_can_be_in_any_order(saved):
    band = read_bandpass(saved("nu T\n600 1\n500 0.5\n700 0.25\n"), 600)
    assert band.transmission.tolist() == [0.5, 1, 0.25]


def test_a_range_drops_missing_values_but_not_slips(saved):
    positive = Selection(rows={"nz": [0, np.inf]})
    z, _ = read_nz(saved(NZ.replace(" 90", " -99").replace("120", "nan")), positive)
    assert z.tolist() == [0.4, 0.6, 0.8]
    with pytest.raises(InputError, match="line 2: column 'nz': '12O'"):
        read_nz(saved(NZ.replace("120", "12O")), positive)


@pytest.mark.parametrize("keys", [{}, {"columns": {"nu_GHz": 1, "transmission": "Spec. Trans."}}])
def test_planck_s_own_bandpass_file_gives_its_published_conversion(public_data, keys):
    table = {"kind": "intensity", "nu_GHz": 545, "bandpass": "planck_hfi_bandpasses/hfi_545_v302.dat"}
    band = validated(table | keys, IntensitySection).build(public_data).band
    assert band.per_kelvin == pytest.approx(58.04e6, rel=1e-4)  # Planck 2013 IX, to its four digits


@pytest.mark.parametrize(
    ("keys", "mean"),
    [
        ({"nz": "boss_nz/boss_dr9_uniform_qso_nz.csv"}, 2.59),
        ({"nz": "kusiak2023_cib_x_unwise/unwise_dndz_cosmos.txt", "columns": {"z": 1, "nz": 3}}, 1.05),
    ],
)
def test_published_nz_have_their_mean_redshifts(public_data, keys, mean):
    nz = validated({"kind": "galaxies", "bias": 2.0} | keys, GalaxiesSection).build(public_data).nz
    z = np.linspace(0, 5, 5001)
    assert np.trapezoid(z * nz(z), z) == pytest.approx(mean, abs=0.006)  # quoted to two decimals


def test_a_variant_s_own_table_does_not_inherit_the_keys_of_the_base_s(tmp_path):
    field = 'g = { kind = "galaxies", bias = 2, nz = "a.txt", columns = { z = 1, nz = 3 } }'
    (tmp_path / "base.toml").write_text(f"likelihoods = {{}}\n[fields]\n{field}\n")
    changes = 'other.fields.g.nz = "b.txt"\nred.fields.g.columns.nz = 4\n'
    (tmp_path / "all.toml").write_text(f'base = "base.toml"\n[variants]\n{changes}')
    columns = [config.fields["g"].columns for config in read_variants(tmp_path / "all.toml").values()]
    assert columns == [None, {"z": 1, "nz": 4}]


def test_a_single_frequency_is_refused_where_a_band_s_width_matters():
    with pytest.raises(InputError, match="857 GHz, dust in K_CMB depends on the band's width"):
        Band(857).unit_in_jy_sr("K_CMB")
    with pytest.raises(InputError, match="217 GHz, the tSZ effect depends"):
        _ = Band(217).per_compton_y
    # Where it is allowed, it is near Planck's real band: 244.1 MJy/sr per K_CMB (2013 IX).
    assert Band(100).unit_in_jy_sr("K_CMB") == pytest.approx(244.1e6, rel=0.03)
    assert Band(857).unit_in_jy_sr("MJy/sr") == 1e6


def test_records_take_lists():
    assert Band(100, [90, 110], [1, 1]).per_kelvin == Band.top_hat(100, 20).per_kelvin
    assert RedshiftDistribution([1, 3], [5, 5])(np.array([2.0])) == 0.5


@pytest.mark.parametrize(
    "make",
    [
        lambda: Band(100, [90, 110]),
        lambda: Band(100, [110, 90], [1, 1]),
        lambda: Band.from_table(100, [90, 100, 110], [1, 1]),
        lambda: Band.from_table(100, [90, np.nan, 110], [1, 1, 1]),
        lambda: RedshiftDistribution([0, 2, 1, 3], [1, 1, 1, 1]),
        lambda: RedshiftDistribution.from_table([], []),
        lambda: RedshiftDistribution.histogram([0, 1], [1, 2], [5]),
        lambda: Intensity(353),
        lambda: Galaxies(([0, 1], [1, 1]), bias=2.0),
    ],
)
def test_records_refuse_what_they_cannot_use(make):
    with pytest.raises(InputError):
        make()
