"""One measurement in two likelihoods is refused, and independent ones are not."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import sky_of, spectra

from faintline import Analysis, InputError
from faintline.likelihoods import BandpowerLikelihood

SKY = sky_of()
BLANK = spectra([("p545", "qso"), ("p857", "qso")], [200, 400, 800]).data
DATA = replace(BLANK, value=[0.31, 0.22, 0.13, 0.64, 0.45, 0.26], covariance=np.full(6, 0.01))
D_ELL = DATA.ell * (DATA.ell + 1) / (2 * np.pi)


def both(first, second):
    return Analysis(SKY, {"one": BandpowerLikelihood(first), "other": BandpowerLikelihood(second)}, {})


@pytest.mark.parametrize(
    "copy",
    [
        DATA,
        DATA.select([4]),
        DATA.select([5, 0, 2]),
        replace(DATA, field1=DATA.field2, field2=DATA.field1),
        replace(DATA, value=DATA.value / 1e3, covariance=DATA.covariance / 1e6, unit="kJy/sr"),
        replace(DATA, value=DATA.value * D_ELL, covariance=DATA.covariance * D_ELL**2).as_d_ell(),
        replace(DATA, covariance=4 * DATA.covariance),
    ],
)
def test_a_copy_is_refused(copy):
    with pytest.raises(
        InputError, match=r"likelihoods\.one and likelihoods\.other hold the same measurement"
    ):
        both(DATA, copy)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DATA, replace(DATA, value=[0.31, 0.25, 0.04, 0.71, 0.39, 0.3])),
        (DATA.select([0, 1]), DATA.select([2, 3])),
        (BLANK, BLANK),
        (replace(DATA, synthetic=True), replace(DATA, covariance=4 * DATA.covariance, synthetic=True)),
    ],
)
def test_independent_measurements_and_placeholders_are_taken(first, second):
    assert list(both(first, second).likelihoods) == ["one", "other"]
