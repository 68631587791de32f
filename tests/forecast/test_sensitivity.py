"""Noise from the numbers that teams quote, against their own calculators and sums done by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import faintline
from faintline import InputError, Instrument
from faintline.forecast import Spectrometer

SURVEY = """
[cosmology]
m_nu = 0.0
[fields.wide]
kind = "intensity"
nu_GHz = 353
[survey]
area_deg2 = 100
ell_edges = [100, 400]
spectra = "maps"
limber = true
cmb = false
[survey.spectrometers.ch]
band_GHz = [570, 600]
channels = 2
beam_arcmin = 1
{spectrometer}
[survey.fields.wide]
beam_arcmin = 2
area_deg2 = 400
{wide}
"""


@pytest.mark.parametrize(
    ("nu", "nefd", "expected"), [(260, 135.4, [6.9e4, 3.1e4, 2.8e3]), (150, 81.6, [8.4e3, 3.7e3, 340])]
)
def test_concertos_calculator(nu, nefd, expected):
    quoted = {"NEFD_mJy": nefd, "fts_band_GHz": 115, "field_of_view_arcmin": 20, "hours": 840}
    instrument = Instrument(nu_GHz=[nu] * 3, channel_GHz=[1, 1.5, 5], dish_m=11, **quoted)
    assert instrument.over(1.4).white_power == pytest.approx(expected, rel=0.02)  # two digits are given


def test_tims_noise():
    for level, width, detectors, expected in ((1.283e8, 4.4, 64, 1.13e5), (7.855e7, 3.3, 51, 4.0e4)):
        instrument = Instrument(NEI_Jy_sr=level, detectors=0.85 * detectors, hours=200)
        assert instrument.over(0.2).white_power * width == pytest.approx(expected, rel=0.015)


@given(st.floats(0.1, 10), st.integers(1, 20))
def test_the_radiometer_equation_holds_in_any_voxel(pixel_arcmin, merged):
    quoted = {"T_sys_K": 44, "detectors": 19, "hours": 1000, "beam_arcmin": 4.5}
    instrument = Spectrometer((29, 31), merged, channel_GHz=0.03125, **quoted).instrument.over(4)
    seconds = 19 * 3.6e6 * (pixel_arcmin / 60) ** 2 / 4
    rms_uK = 44e6 / np.sqrt(2e9 / merged * seconds)
    found = np.sqrt(instrument.white_power) / np.radians(pixel_arcmin / 60) * 32.548 / instrument.nu_GHz**2
    assert found == pytest.approx(rms_uK, rel=1e-4)


def test_steps_share_the_time_and_merging_averages_the_noise():
    quoted = {"NEFD_mJy": 81, "detectors": 100, "hours": 420, "dish_m": 6, "resolving_power": 100}
    own = Spectrometer((245, 255), steps=42, **quoted).instrument.over(4)
    merged = Spectrometer((245, 255), 1, steps=42, **quoted).instrument.over(4)
    beam_sr = 1.1331 * (1.22 * 299792458 / 250e9 / 6) ** 2
    expected = (0.081 / beam_sr) ** 2 * 4 * np.radians(1) ** 2 / (100 * 36000)
    assert own.channels == 4
    assert merged.white_power == pytest.approx(expected / 4, rel=1e-3)
    assert own.white_power.mean() == pytest.approx(expected, rel=5e-3)  # the beam changes across the band


def test_an_angular_survey_takes_the_quoted_numbers(tmp_path):
    def power(**noise):
        (tmp_path / "plan.toml").write_text(SURVEY.format(**noise))
        survey = faintline.load_survey(tmp_path / "plan.toml").survey
        return survey.total_power(survey.sky.defaults)

    sr, beam_sr = float(np.radians(1) ** 2), float(1.13309 * np.radians(2 / 60) ** 2)
    quoted = power(
        spectrometer="NEI_Jy_sr = 1e7\nchannel_GHz = 3\ndetectors = 6\nhours = 10",
        wide="NEFD_mJy = 500\ndetectors = 4\nhours = 1",
    )
    by_hand = power(
        spectrometer=f"noise_1GHz = {3 * 1e14 * 100 * sr / (6 * 36000)}",
        wide=f"noise = {(0.5 / beam_sr) ** 2 * 400 * sr / (4 * 3600)}",
    )
    assert quoted == pytest.approx(by_hand, rel=1e-4)
    assert (np.diag(quoted[0]) > 2 * np.diag(power(spectrometer="noise_1GHz = 0", wide="noise = 0")[0])).all()
    with pytest.raises(InputError, match=r"survey\.spectrometers\.ch: give its noise"):
        power(spectrometer="", wide="noise = 0")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"NEI_Jy_sr": 1e6, "T_sys_K": 40}, "NEI_Jy_sr and T_sys_K each set the noise"),
        ({"NEI_Jy_sr": 1e6, "noise_1GHz": 1}, "not both"),
        ({"NEI_Jy_sr": 1e6, "hours": None}, "needs hours"),
        ({"NEI_Jy_sr": 1e6, "field_of_view_arcmin": 20}, "either detectors or field_of_view_arcmin"),
        ({"NEI_Jy_sr": -1}, "NEI_Jy_sr must be finite"),
        ({"NEI_Jy_sr": 1e6, "hours": 0}, "hours must be positive"),
        ({"NEI_Jy_sr": (1e6, 1e6)}, "2 values, but there are 10 channels"),
        ({"NEFD_mJy": 80}, "NEFD_mJy needs a beam"),
        ({"T_sys_K": 40, "fts_band_GHz": 100}, "Fourier"),
        ({}, "detectors needs one of"),
        ({"NEI_Jy_sr": 1e6, "channels": 20}, "holds 10 of its own channels"),
        ({"NEI_Jy_sr": 1e6, "resolving_power": 100}, "one of channel_GHz and resolving_power"),
        ({"NEI_Jy_sr": 1e6, "channel_GHz": 1e-9}, "the limit is 100000"),
    ],
)
def test_bad_numbers(keys, message):
    with pytest.raises(InputError, match=message):
        Spectrometer((200, 210), **{"channel_GHz": 1, "detectors": 10, "hours": 10} | keys)


def test_a_noise_that_needs_an_area_is_never_taken_for_none():
    with pytest.raises(InputError, match="depends on the map's area"):
        Instrument(NEI_Jy_sr=1e6, detectors=1, hours=1).rms()
