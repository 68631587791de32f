import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from faintline import InputError
from faintline.core.quadrature import product_rule
from faintline.io.datasets import planck_bandpass
from faintline.physics.bands import Band

# MJy/sr per K_CMB (Planck 2013 IX), MJy/sr per unit y, and the effective width in GHz.
PLANCK = {
    217: (483.69, 93, 53.9),
    353: (287.45, 1784, 82.5),
    545: (58.04, 839, 145.4),
    857: (2.27, 60, 221.0),
}


@pytest.mark.parametrize("nu", PLANCK)
@pytest.mark.parametrize("source", ["built in", "measured"])
def test_planck_unit_conversions(nu, source, request):
    if source == "measured":
        request.getfixturevalue("public_data")
    band = Band.planck(nu) if source == "built in" else planck_bandpass(nu)
    per_kelvin, per_y, width = PLANCK[nu]
    # At 857 GHz the CMB comes through the band's far wing, and the published figure has three digits.
    assert band.unit_in_jy_sr("K_CMB") / 1e6 == pytest.approx(per_kelvin, rel=0.012 if nu == 857 else 5e-4)
    assert band.per_compton_y / 1e6 == pytest.approx(per_y, abs=0.6)
    peak = band.transmission.argmax()
    assert band.transmission[peak] / band.weight(band.frequencies[peak]) == pytest.approx(width, rel=5e-3)


@given(st.floats(50, 3000), st.floats(1e-4, 0.8))
def test_any_band_reads_a_flat_nu_i_nu_at_its_nominal_frequency(nu, fraction):
    nodes, weights = Band.top_hat(nu, fraction * nu).quadrature(4)
    assert weights @ (nu / nodes) == pytest.approx(1, rel=1e-6)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_product_rule_is_exact_for_polynomials_of_twice_its_order(seed, count):
    rng = np.random.default_rng(seed)
    x, weight = np.sort(rng.uniform(-1, 1, 200)), rng.random(200) ** 8
    polynomial = np.polynomial.Polynomial(rng.standard_normal(2 * count))
    nodes, weights = product_rule(x, weight, count)
    assert weights @ polynomial(nodes) == pytest.approx(weight @ polynomial(x), abs=1e-9)


def test_a_table_can_run_downward_with_any_normalisation():
    nu, tau = np.array([280.0, 290, 310, 330]), np.array([0, 1, 0.5, 0])
    assert Band.from_table(300, nu[::-1], 100 * tau[::-1]).per_kelvin == pytest.approx(
        Band.from_table(300, nu, tau).per_kelvin
    )


@pytest.mark.parametrize(
    ("nu", "tau", "cause"),
    [
        ([2.9e11, 3.1e11], [1, 1], "must be in GHz"),
        ([9.5, 10.5], [1, 1], "must be in GHz"),
        ([290, 310], [-3, -1], "decibels"),
    ],
)
def test_tables_in_other_units_are_refused(nu, tau, cause):
    with pytest.raises(InputError, match=cause):
        Band.from_table(300, nu, tau)
