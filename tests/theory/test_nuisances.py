"""The transition term, magnification, errors in n(z), the gas's nuisances and occupations as published."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, spherical_jn

from faintline import Analysis, Gaussian, InputError, Uniform
from faintline.forecast import Depth, Survey
from faintline.likelihoods import BandpowerLikelihood, Bandpowers, Windows
from faintline.physics import haloes
from faintline.theory import (
    Band,
    CMBLensing,
    ComptonY,
    Cosmology,
    Galaxies,
    Intensity,
    Occupation,
    Pressure,
    RedshiftDistribution,
    Sky,
)
from faintline.theory.engine.grids import MassGrid
from faintline.theory.transition import halofit_ratio

pytestmark = pytest.mark.filterwarnings("ignore::faintline.ModelWarning")  # Limber's is asked for

SLICE = RedshiftDistribution.gaussian(0.5, 0.07)
MOVES = {"dz": np.array([-0.03, 0.01, 0.03]), "w": np.array([0.8, 1.07, 1.2])}
MOVING = {"z_shift": "dz", "z_width": "w"}
TWO_MODELS = 0.006  # each is good to 0.3%


@pytest.fixture(scope="module")
def peer():
    """pyccl, its cosmology and ours."""
    ccl = pytest.importorskip("pyccl")
    ours = Cosmology(m_nu=0.0)
    numbers = {name: getattr(ours, name) for name in ("h", "Omega_c", "Omega_b", "n_s", "A_s", "m_nu")}
    return ccl, ccl.Cosmology(**numbers, Neff=3.044, matter_power_spectrum="linear"), ours


def held(fields, shift, width):
    """The same fields, with the moved n(z) as a table of their own."""
    return {
        name: replace(entry, nz=entry.nz.moved(shift, width), z_shift=0.0, z_width=1.0)
        if getattr(entry, "z_shift", None) == "dz"
        else entry
        for name, entry in fields.items()
    }


def free_and_held(fields, pairs, ell, **options):
    free = Sky(fields).spectra(pairs, ell, **options, **MOVES)
    moves = zip(*MOVES.values(), strict=True)
    return free, np.array([Sky(held(fields, *move)).spectra(pairs, ell, **options) for move in moves])


def test_the_halofit_ratio_is_that_of_a_separate_calculation():
    """The values are from CAMB's halofit, over a halo model that matches pyccl's to 0.1%."""
    found = halofit_ratio(Cosmology(), [0.05, 0.5, 2, 10], [[0.25], [3]])
    expected = [[0.960, 1.269, 1.068, 1.135], [1.002, 1.307, 1.992, 1.417]]
    np.testing.assert_allclose(found, expected, 2e-3)  # that, and 0.1% between releases of CAMB
    assert halofit_ratio(Cosmology(), 100, 15) == halofit_ratio(Cosmology(), 10, 6)


def test_the_transition_scales_two_halo_terms_of_haloes_alone():
    thin = RedshiftDistribution.tophat(0.499, 0.501)
    sky = Sky({"hod": Galaxies(thin, hod=Occupation()), "linear": Galaxies(thin, 1.5)})
    ell = np.array([100.0, 1000])
    data = Bandpowers(
        field1=["hod"] * 4,
        field2=["hod", "hod", "linear", "linear"],
        windows=Windows.at(np.tile(ell, 2)),
        value=np.ones(4),
        covariance=np.ones(4),
    )
    likelihood = BandpowerLikelihood(data, transition="A", limber=True)
    analysis = Analysis(sky, {"gg": likelihood}, {"A": Uniform(0, 4)})
    parts = analysis.components(A=[0, 2])["gg"]
    ratio = halofit_ratio(sky.cosmology, (ell + 0.5) / sky.cosmology.comoving_distance(0.5), 0.5)
    without, boosted = parts.pop("galaxies, two-halo")[:, :2]
    np.testing.assert_allclose(boosted / without, 1 + 2 * (ratio - 1), rtol=1e-3)
    assert len(parts) == 2
    for part in parts.values():
        np.testing.assert_array_equal(*part)
    curve = sky.spectra([("hod", "hod"), ("hod", "linear")], ell, transition=2, limber=True)
    np.testing.assert_allclose(curve.ravel(), analysis.predict(A=2)["gg"], rtol=TWO_MODELS)


def test_beyond_limber_a_thin_shell_feels_the_transition_at_its_own_wavenumbers():
    """With point-like galaxies and A = 1, the two-halo term is that of the spectrum R P, which is direct."""

    cosmology, ell = Cosmology(), 60
    nz = RedshiftDistribution.gaussian(0.5, 0.003)
    sky = Sky({"g": Galaxies(nz, hod=Occupation(log10_M1=25))})
    without, boosted = sky.spectra([("g", "g")], ell, transition=[0, 1], rsd=False, limber=False)[:, 0]
    k, z = np.linspace(0.02, 0.5, 1500), nz.z[::10]
    window = spherical_jn(ell, np.outer(k, cosmology.comoving_distance(z))) @ nz(z)
    weight = k**2 * cosmology.linear_power(k, 0.5) * window**2
    expected = np.average(halofit_ratio(cosmology, k, 0.5), weights=weight)
    assert boosted / without - 1 == pytest.approx(expected - 1, rel=0.05)


def test_magnification_matches_pyccl(peer):
    ccl, theirs, ours = peer
    samples = {"near": (SLICE, 0.1), "far": (RedshiftDistribution.smail(2, 1.5, 0.9, z_max=5), 0.842)}
    pairs = [("near", "near"), ("near", "far"), ("far", "far"), ("near", "kappa"), ("far", "kappa")]
    ell = np.array([2.0, 10, 100, 1000, 3000])

    def both(on):
        fields, tracers = {"kappa": CMBLensing()}, {"kappa": ccl.CMBLensingTracer(theirs, z_source=1100)}
        for name, (nz, slope) in samples.items():
            fields[name] = Galaxies(nz, 1.5, magnification_slope=slope if on else 0.4)
            bias, counts = ((nz.z, np.full(nz.z.size, x)) for x in (1.5, slope))
            tracers[name] = ccl.NumberCountsTracer(
                theirs, has_rsd=False, dndz=(nz.z, nz.nz), bias=bias, mag_bias=counts if on else None
            )
        expected = [ccl.angular_cl(theirs, tracers[a], tracers[b], ell) for a, b in pairs]
        return np.array([Sky(fields, ours).spectra(pairs, ell, limber=True), expected])

    # What magnification adds is compared, so that the galaxies' own clustering cannot hide an error.
    np.testing.assert_allclose(*(both(True) - both(False)), rtol=1e-3)


@given(st.floats(-0.2, 0.2), st.floats(0.5, 1.5))
def test_a_moved_distribution_has_the_moments_that_were_asked_for(shift, width):
    nz = RedshiftDistribution.histogram([1.0, 1.2], [1.2, 1.5], [3, 1])
    moved = nz.moved(shift, width)
    assert moved.mean == pytest.approx(nz.mean + shift)
    assert moved.peak == pytest.approx(nz.peak / width)


def test_a_table_that_starts_at_zero_keeps_its_first_value_below_it():
    nz = RedshiftDistribution.histogram([0.0, 0.2], [0.2, 0.5], [1, 3])
    near, first = nz.moved(0.05)(np.array([0.01, 0.1]))
    assert near == pytest.approx(first)
    assert RedshiftDistribution.tophat(0.1, 0.5).moved(0.05)(np.array(0.12)) == 0
    assert RedshiftDistribution.tophat(0.1, 0.5).moved(-0.3).peak == pytest.approx(1 / 0.2)


@pytest.mark.slow
def test_a_free_distribution_gives_the_spectra_of_the_moved_one():
    fields = {
        "sharp": Galaxies(RedshiftDistribution.tophat(0.5, 0.6), 1.5, magnification_slope=0.9, **MOVING),
        "far": Galaxies(RedshiftDistribution.gaussian(1, 0.1), 1.0, magnification_slope=1.0, **MOVING),
        "y": ComptonY(),
    }
    pairs = [("sharp", other) for other in fields]
    np.testing.assert_allclose(*free_and_held(fields, pairs, [30, 3000], limber=True), rtol=TWO_MODELS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "nz",
    [
        RedshiftDistribution.gaussian(0.6, 0.15, 0.2, 1),
        RedshiftDistribution.tophat(0.05, 0.3),
        RedshiftDistribution.smail(2, 1.5, 0.3),
    ],
)
def test_a_free_distribution_can_come_near_to_where_one_halo_terms_soar(nz):
    fields = {"g": Galaxies(nz, hod=Occupation(), **MOVING), "y": ComptonY(), "dust": Intensity(Band(545))}
    found = free_and_held(fields, [("g", other) for other in fields], [200, 2500], limber=True)
    np.testing.assert_allclose(*found, rtol=TWO_MODELS)


def test_neighbouring_slices_meet_only_where_they_are_moved_together():
    sharp = RedshiftDistribution.tophat
    fields = {"a": Galaxies(sharp(0.5, 0.6), 1.0, **MOVING), "b": Galaxies(sharp(0.6, 0.7), 1.0)}
    free, expected = free_and_held(fields, [("a", "b")], [300], limber=True)
    assert not expected[0].any()
    np.testing.assert_allclose(free, expected, rtol=TWO_MODELS)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("nz", "ell"),
    [
        (RedshiftDistribution.tophat(0.5, 0.52), [10, 50, 300]),
        (SLICE, [10, 30, 300]),
        (RedshiftDistribution.smail(2, 1.5, 0.2), [10, 30]),
    ],
)
def test_a_free_distribution_is_followed_beyond_limber(nz, ell):
    fields = {"g": Galaxies(nz, hod=Occupation(), magnification_slope=0.8, **MOVING), "y": ComptonY()}
    found = free_and_held(fields, [("g", "g"), ("g", "y")], ell, limber=False, transition=2)
    np.testing.assert_allclose(*found, rtol=0.01)  # the error at which Limber's is left uncorrected


@pytest.mark.slow
def test_a_line_and_its_shot_noise_follow_a_free_distribution_unless_it_is_sharp():
    channel = Intensity(Band.top_hat(520, 2))
    fields = {
        "g": Galaxies(RedshiftDistribution.gaussian(2.5, 0.15), hod=Occupation(), **MOVING),
        "c": channel,
    }
    found = free_and_held(fields, [("g", "c")], [30, 300, 30_000], r_CII=0.01)
    np.testing.assert_allclose(*found, rtol=TWO_MODELS)
    fields["g"] = Galaxies(RedshiftDistribution.tophat(2.3, 2.65), 2.0, **MOVING)
    with pytest.raises(InputError, match=r"dz and w: this n\(z\) is too sharp"):
        Sky(fields).spectra([("g", "c")], [30], r_CII=0.01, **MOVES)


def test_a_free_mass_bias_gives_the_spectra_of_a_fixed_one():
    biases, arguments = [0.15, 0.7, 1.9], ([("y", "y")], [100, 10_000])
    free = Sky({"y": ComptonY()}, pressure=Pressure("B")).spectra(*arguments, B=biases, limber=True)
    fixed = [Sky({"y": ComptonY()}, pressure=Pressure(B)).spectra(*arguments, limber=True) for B in biases]
    np.testing.assert_allclose(free, fixed, rtol=0.002)


def test_rho_gy_scales_the_one_halo_term_of_galaxies_and_gas_alone():
    sky = Sky({"g": Galaxies(SLICE, hod=Occupation()), "y": ComptonY()})
    pairs = [("g", "g"), ("y", "y"), ("g", "y")]
    none, usual, double = sky.spectra(pairs, [5000], rho_gy=[-1, 0, 1], limber=True)[..., 0]
    np.testing.assert_array_equal(none[:2], double[:2])
    assert double[2] - usual[2] == pytest.approx(usual[2] - none[2])
    assert 0 < none[2] < 0.05 * usual[2]  # the two-halo term, which is faint here


@pytest.mark.parametrize("definition", ["200c", "500c", "vir"])
def test_an_occupation_in_other_masses_steps_where_pyccl_puts_that_mass(peer, definition):
    ccl, theirs, ours = peer
    concentration = ccl.halos.ConcentrationDuffy08(mass_def="200m")
    convert = ccl.halos.mass_translator(mass_in="200m", mass_out=definition, concentration=concentration)
    grid, z = MassGrid(11, 8), 0.25
    mass = convert(theirs, grid.mass, 1 / (1 + z))
    hod = Occupation(11.8, log10_M1=13, sigma_log10M=0.3, mass_definition=definition, mass_unit="Msun/h")
    hod = Sky({"g": Galaxies(SLICE, hod=hod)}, ours)["g"].hod
    centrals, satellites = np.squeeze(hod.loads(grid, np.full((1, 1, 1), z))({}))

    expected = (1 + erf((np.log10(mass * ours.h) - 11.8) / 0.3)) / 2
    np.testing.assert_allclose(centrals, expected, atol=1e-3)
    np.testing.assert_allclose(satellites / centrals, mass * ours.h / 1e13, rtol=1e-3)
    # The satellites end at that definition's radius.
    radius = ccl.halos.MassDef.from_name(definition).get_radius(theirs, mass, 1 / (1 + z)) * (1 + z)
    shape = haloes.nfw_transform(ours, 1.0, grid.mass, z, edge=radius / haloes.halo_radius(ours, grid.mass))
    np.testing.assert_allclose(hod.shapes(ours, np.ones(1), grid.mass, np.array([z]))[1], shape, atol=1e-3)


def test_an_occupation_in_msun_over_h_and_dex_is_the_converted_one():
    to_msun = -np.log10(Cosmology().h)
    published = Occupation(11.8, log10_M0=12, log10_M1=13, sigma_log10M=0.3, mass_unit="Msun/h")
    converted = Occupation(11.8 + to_msun, 0.3 * np.log(10), 12 + to_msun, 13 + to_msun)
    sky = Sky({"a": Galaxies(SLICE, hod=published), "b": Galaxies(SLICE, hod=converted)})
    np.testing.assert_allclose(*sky.spectra([("a", "a"), ("b", "b")], [300, 3000], limber=True), rtol=1e-9)


@pytest.mark.slow
def test_a_forecast_has_the_errors_of_the_nuisances_own_derivatives():
    sample = Galaxies(SLICE, hod=Occupation(), magnification_slope="s", **MOVING)
    sky = Sky({"g": sample, "y": ComptonY()}, pressure=Pressure("B"))
    depths = {"g": Depth.of_galaxies(1000), "y": Depth(1e-18)}
    survey = Survey(sky, depths, 5000, [50, 100, 200, 400, 800, 1600], "all", limber=True, transition="A")
    at = {"dz": 0.0, "w": 1.0, "s": 0.6, "B": 0.8, "rho_gy": -0.3, "A": 1.0}
    priors = {name: Gaussian(value, 0.02) for name, value in at.items()}
    (likelihood,) = survey.analysis(priors).likelihoods.values()

    def model(**changes):
        values = at | changes
        fields = held(sky.fields, values.pop("dz"), values.pop("w"))
        fixed = replace(sky, fields=fields, pressure=Pressure(values.pop("B")))
        return Analysis(fixed, {"own": likelihood}, values, tolerance=3e-4).predict()["own"]

    slopes = (
        np.array([model(**{name: x + 0.01}) - model(**{name: x - 0.01}) for name, x in at.items()]) / 0.02
    )
    information = slopes @ np.linalg.solve(likelihood.data.covariance, slopes.T) + np.eye(len(at)) / 0.02**2
    errors = survey.fisher(priors).errors
    np.testing.assert_allclose(
        [errors[name] for name in at], np.diag(np.linalg.inv(information)) ** 0.5, rtol=0.02
    )


def spectrum(sample=None, cosmology=None, **values):
    sky = Sky({"g": Galaxies(SLICE, 1.0, **sample or {})}, cosmology or Cosmology())
    return sky.spectra([("g", "g")], 500, **values)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: spectrum(cosmology=Cosmology(power="halofit"), transition=1), "count halofit twice"),
        (lambda: spectrum(rho_gy=-1.5), "from -1 to 1"),
        (lambda: spectrum({"z_width": 0.0}), "z_width = 0 is outside"),
        (lambda: spectrum({"z_width": "w"}, w=[-1, 1]), "from 0.1 to 10"),
        (lambda: spectrum({"z_shift": "dz"}), "no value for 'dz'"),
        (lambda: spectrum({"z_shift": -2.0}), "leaves no galaxies"),
        (lambda: Sky({"y": ComptonY()}, pressure=Pressure("B")).mean_level("y"), "no value for 'B'"),
        (lambda: Occupation(sigma_lnM=0.5, sigma_log10M=0.2), "give one"),
        (lambda: Occupation(log10_M_min=5e11), "logarithm of a mass"),
        (lambda: Occupation(f_c=2.0), "f_c = 2 is outside"),
        (
            lambda: Sky({"g": Galaxies(SLICE, hod=Occupation(f_c="f"))}).spectra([("g", "g")], 500, f=-1),
            "from 0 to 1",
        ),
        (lambda: Occupation(mass_definition="M200c"), "200c"),
    ],
)
def test_meaningless_nuisances_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
