import gzip

import numpy as np
import pytest
from astropy.io import fits

from faintline.core.errors import InputError
from faintline.io.fits_files import Cards, open_fits, read_pixels

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def path(tmp_path):
    """Four blocks: a header and its data, twice."""
    path = tmp_path / "two.fits"
    fits.HDUList([fits.PrimaryHDU(np.ones((3, 4))), fits.ImageHDU(np.ones((3, 4)))]).writeto(path)
    return path


@pytest.mark.parametrize("packed", [bytes, gzip.compress])
@pytest.mark.parametrize("length", [0, 3, 100, 2880, 2900, 5763, 5900, 8640, 8700])
def test_a_file_cut_in_any_header_or_data_says_so(length, packed, path):
    path.write_bytes(packed(path.read_bytes()[:length]))
    with pytest.raises(InputError, match=r"two\.fits: .*cut short"), open_fits(path):
        pass


def test_a_cut_compressed_stream_says_so(path):
    path.write_bytes(gzip.compress(path.read_bytes())[:-30])
    with pytest.raises(InputError, match="cut short"), open_fits(path):
        pass


def test_the_librarys_warnings_name_the_file(path):
    path.write_bytes(path.read_bytes() + bytes(2880))
    with pytest.warns(UserWarning, match=r"two\.fits: Unexpected extra padding"), open_fits(path) as hdus:
        assert len(hdus) == 2


def test_only_the_cards_that_are_asked_for_can_be_wrong():
    lines = ["BAD     = 1.2.3", "TWICE   = 1", "TWICE   = 2", "EMPTY   =", "GOOD    = 'one&'"]
    own = fits.Header.fromstring("\n".join(lines), sep="\n")
    cards = Cards(own, fits.Header({"GOOD": "two", "EMPTY": 5}))
    assert (cards["GOOD"], cards["EMPTY"], cards.get("NONE")) == ("one", 5, None)
    for key, message in {"BAD": "BAD card is malformed", "TWICE": "twice", "GOOD": "be a number"}.items():
        with pytest.raises(InputError, match=message):
            cards.number(key)


@pytest.mark.filterwarnings("ignore:Invalid 'BLANK'")  # on writing
@pytest.mark.parametrize(
    ("kind", "dtype", "blank"),
    [(fits.ImageHDU, "i2", 0), (fits.ImageHDU, "f4", -999), (fits.CompImageHDU, "i4", 0)],
)
def test_blank_is_compared_before_scaling(kind, dtype, blank, tmp_path):
    hdu = kind(np.array([[blank, 1], [2, 3]], dtype))
    hdu.header.update(BLANK=blank, BSCALE=0.5, BZERO=10.0)
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(tmp_path / "a.fits", output_verify="ignore")
    with open_fits(tmp_path / "a.fits") as hdus:
        values = read_pixels(hdus[1], Cards(hdus[1].header))
    np.testing.assert_array_equal(values, [[np.nan, 10.5], [11, 11.5]])
