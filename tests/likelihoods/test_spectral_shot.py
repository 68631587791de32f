"""A band's total shot noise."""

import numpy as np
import pytest
from fitting import COSMOLOGY
from scipy.integrate import simpson

from faintline import Analysis, InputError, LineModel, Sky, SpectralShotLikelihood, SpectralShotPower
from faintline.io.spectral_shot import read_spectral_shot_power
from faintline.physics.lines import LINES_GHZ

RUNGS = ["CO21", "CO32", "CO43", "CO54"]
LADDER = {"CO": LineModel("keating20", star_formation="fonseca17")}


def parts(sky, lines, band=(84, 115), unit="uK", **parameters):
    data = SpectralShotPower(nu_min_GHz=band[:1], nu_max_GHz=band[1:], value=[1], covariance=[1], unit=unit)
    found = Analysis(sky, {"total": SpectralShotLikelihood(data, lines)}, parameters).components()["total"]
    return {name: part.item() for name, part in found.items()}


@pytest.mark.parametrize(("keeps", "total"), [("median", 1235), ("mean", 766)])
def test_the_model_of_keating_2020(public_data, keeps, total):
    found = parts(Sky({}, COSMOLOGY, lines={"CO": LineModel("keating20", scatter_keeps=keeps)}), RUNGS)
    assert sum(found.values()) == pytest.approx(total, rel=0.01)  # computed apart, and said to hold to 1%
    shares = [found[rung] / sum(found.values()) for rung in RUNGS]
    assert shares == pytest.approx([0.43, 0.40, 0.14, 0.03], abs=0.015)  # the paper's, to their rounding


@pytest.mark.parametrize("unit", ["uK", "Jy/sr"])
def test_each_line_is_its_channels_shot_noise_times_their_width(unit):
    sky, nu = Sky({}, COSMOLOGY, lines=LADDER), np.linspace(84, 115, 11)
    found = parts(sky, ["CO32", "CI10"], unit=unit, r_CI10=1e-5)
    assert list(found) == ["CO32", "CI10"]
    for line, values in (("CO32", {}), ("CI10", {"r_CI10": 1e-5})):
        near, z, far = (LINES_GHZ[line] / (nu + step) - 1 for step in (0.05, 0, -0.05))
        depth = COSMOLOGY.comoving_distance(far) - COSMOLOGY.comoving_distance(near)
        C_ell = sky.shot_power(line, z, **values) / (COSMOLOGY.comoving_distance(z) ** 2 * depth)
        expected = simpson(C_ell * 1e8 * (32.548 / nu**2) ** (2 * (unit == "uK")), x=nu) / 31
        assert found[line] == pytest.approx(expected, rel=6e-3)  # two grids of 0.3%


def test_by_default_every_line_within_the_redshifts_counts_once():
    sky = Sky({}, COSMOLOGY, lines=LADDER, z_range=(0.5, 4.0))
    found = parts(sky, None)
    assert list(found) == ["CO21", "CO32", "CO43"]
    assert parts(sky, ["CO", "CO21"]) == found
    assert found["CO43"] < 0.9 * parts(Sky({}, COSMOLOGY, lines=LADDER), ["CO43"])["CO43"]


@pytest.mark.parametrize(
    ("lines", "band", "message"),
    [
        (None, (84, 115), "CO10 is in the band down to z = 0.0024"),
        (["CO21", "CO10"], (120, 130), "CO10 is in none of the bands"),
        (["CO21"], (300, 310), "no line of the model is seen"),
        (["CII"], (200, 210), "the CII line has no brightness"),
        (["C021"], (84, 115), "did you mean 'CO21'"),
        ("CO21", (84, 115), "a list of one or more names"),
        (["CO21"], (115, 84), "nu_min_GHz < nu_max_GHz"),
    ],
)
def test_refusals(lines, band, message):
    with pytest.raises(InputError, match=message):
        parts(Sky({}, COSMOLOGY, lines=LADDER), lines, band)


def test_a_table_has_two_errors_and_its_unit_must_fit(tmp_path):
    path = tmp_path / "total.csv"
    path.write_text(
        "nu_min_GHz,nu_max_GHz,value [µK² sr Hz],sigma_low,sigma_high\n84,115,1000,300,500\n", "utf-8"
    )
    likelihood = SpectralShotLikelihood(read_spectral_shot_power(path))
    assert likelihood.chi2(np.array([[400.0, 1500.0]])) == pytest.approx([4, 1])
    with pytest.raises(InputError, match=r"should be in mK\^2 Hz sr"):
        read_spectral_shot_power(path, unit="mK")
