"""An instrument gives the same beam and noise however they are stated."""

import numpy as np
import pytest

from faintline.core.errors import InputError
from faintline.physics.instruments import Instrument


def test_a_dish_a_width_and_a_table_give_one_beam():
    fwhm = 1.22 * 1e-3 / 12  # radians, at a wavelength of 1 mm
    ell = np.arange(20_001.0)
    expected = np.exp(-ell * (ell + 1) * fwhm**2 / (16 * np.log(2)))
    for instrument in (
        Instrument.regular((299.792458, 310), 1, dish_m=12, pixel_arcsec=5, noise_Jy_sr=0).channel(0),
        Instrument(beam_arcmin=np.degrees(fwhm) * 60),
        Instrument(beam_arcsec=np.degrees(fwhm) * 3600),
        Instrument(beam_table=expected),
    ):
        assert instrument.transfer(20_000) == pytest.approx(expected, rel=1e-12)  # rounding
    for instrument in (Instrument(3, np.degrees(fwhm) * 60), Instrument(3, beam_table=expected)):
        assert instrument.noise_power(ell) == pytest.approx(3 / expected**2, rel=1e-12)


def test_noise_in_a_voxel_per_ghz_and_as_a_power_agree():
    pixel_sr = np.radians(10 / 3600) ** 2
    cube = Instrument.regular((101, 103), 2, pixel_arcsec=10, noise_Jy_sr=[500, 700])
    per_GHz = np.array([500, 700]) ** 2 * pixel_sr * 2
    spectrometer = Instrument.spectrometer((100, 104), 2, per_GHz, beam_arcmin=3)
    assert list(spectrometer.nu_GHz) == list(cube.nu_GHz) == [101, 103]
    assert spectrometer.white_power == pytest.approx(cube.white_power)
    assert spectrometer.fwhm_arcsec == pytest.approx([180 * 102 / 101, 180 * 102 / 103])
    assert Instrument(cube.white_power[1], pixel_arcsec=10).rms() == pytest.approx([700])
    assert cube.rms(round(4 * np.pi / pixel_sr)) == pytest.approx([500, 700])
    assert repr(cube.channel(1)) == "Instrument(nu_GHz=103, channel_GHz=2, pixel_arcsec=10, noise_Jy_sr=700)"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"beam_arcmin": 1, "beam_arcsec": 60}, "only one of"),
        ({"dish_m": 12}, "needs nu_GHz"),
        ({"dish_m": -1, "nu_GHz": 100}, "must be positive"),
        ({"noise_Jy_sr": 1}, "with pixel_arcsec"),
        ({"noise": np.nan}, "noise must be finite"),
        ({"nu_GHz": [1, 2, 3], "beam_arcsec": [1, 2]}, "2 values, but there are 3 channels"),
    ],
)
def test_what_is_no_instrument_is_refused(keys, message):
    with pytest.raises(InputError, match=message):
        Instrument(**keys)
