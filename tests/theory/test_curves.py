"""A sky's curves without data, and the table of lines behind them."""

import re
from dataclasses import replace

import numpy as np
import pytest
from astropy import units
from fitting import COSMOLOGY, ROOT, model, sky_of, spectra, tomography

from faintline import Analysis, InputError, ModelWarning, Uniform
from faintline.likelihoods import LinearLikelihood, MeanIntensityLikelihood, MeanLevels, Windows
from faintline.physics import haloes
from faintline.physics.lines import CO_LADDER, INTERLOPERS, LINES
from faintline.theory import Band, EmissionLine, Galaxies, Intensity, RedshiftDistribution, Sky
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import TOLERANCE
from faintline.theory.observables.means import LineQuantities
from faintline.theory.samples import Samples

SKY = sky_of(
    channel=Intensity(Band.top_hat(500, 1)),
    slice=Galaxies(RedshiftDistribution.tophat(2.79, 2.81), "b_slice"),
)
ELL = np.array([800.0, 100.0, 300.0])
CROSS = [("p545", "qso")]
MASS = np.geomspace(1e10, 1e16, 2000)
JY_PER_LSUN_GHZ_MPC2 = (units.Lsun / units.GHz / units.Mpc**2).to(units.Jy)


def run_page(name):
    names = {}
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, flags=re.DOTALL)), names)
    return names


def over_haloes(cosmology, z, weight):
    """A plain integral over ln M of the mass function times `weight`."""
    return np.trapezoid(haloes.mass_function(cosmology, MASS, z, 200.0) * weight, np.log(MASS))


def per_luminosity_density(cosmology, nu_GHz, z):
    """c / (4 pi nu H), from Lsun/Mpc^3 to Jy/sr."""
    return JY_PER_LSUN_GHZ_MPC2 * 299792.458 / (4 * np.pi * nu_GHz * cosmology.hubble(z))


@pytest.mark.parametrize(
    ("pairs", "options"),
    [
        ([("p545", "qso"), ("p353", "p545"), ("lrg", "y")], {}),
        ([("channel", "slice")], {}),
        ([("channel", "slice")], {"rsd": False}),
        (CROSS, {"limber": False}),
    ],
)
def test_spectra_are_those_of_a_fit(pairs, options):
    values = {"r_CII": 2e-3, "b_slice": 3.0, "T_d": 27.0}
    fitted = model(SKY, spectra(pairs, ELL, **options), **values).reshape(len(pairs), -1)
    assert np.array_equal(SKY.spectra(pairs, ELL, **options, **values), fitted)


def test_insisting_on_limber_warns_where_it_fails():
    with pytest.warns(ModelWarning, match="channel x slice at ell = 100: the Limber") as caught:
        SKY.spectra([("channel", "slice")], ELL, limber=True, r_CII=2e-3, b_slice=3)
    assert caught[0].filename == __file__


def test_levels_and_tomography_are_those_of_a_fit():
    values = {"r_CII": 2e-3, "b_slice": 3.0}
    edges = np.array([0.5, 1.0, 2.5, 3.0])
    fitted = model(SKY, tomography(["p545", "y"], edges), **values).reshape(2, 3)
    assert SKY.tomography(["p545", "y"], edges, **values) == pytest.approx(fitted, rel=1e-12, abs=0)
    level = MeanLevels(field=np.array(["p545"]), value=np.ones(1), covariance=np.ones(1))
    assert SKY.mean_level("p545", **values) == model(SKY, MeanIntensityLikelihood(level), **values)[0]


def test_intensity_and_bias_against_direct_integrals():
    def light(M, z, slope):
        return 1e8 * (M / 1e12) ** slope * np.exp(-M / 1e13) * (1 + z)

    sky = Sky(cosmology=COSMOLOGY, lines={"mine": EmissionLine(1000.0, light, subhaloes=False)})
    z, slopes = [4.0, 0.0, 1.5], [0.5, 1.0]
    intensity, bias = sky.intensity("mine", z, slope=slopes), sky.line_bias("mine", z, slope=slopes)
    for i, j in np.ndindex(2, 3):
        L = light(MASS, z[j], slopes[i])
        density = over_haloes(COSMOLOGY, z[j], L)
        biased = over_haloes(COSMOLOGY, z[j], L * haloes.halo_bias(COSMOLOGY, MASS, z[j], 200.0))
        expected = density * per_luminosity_density(COSMOLOGY, 1000.0, z[j])
        assert (intensity[i, j], bias[i, j]) == pytest.approx((expected, biased / density), rel=TOLERANCE)


def test_a_line_is_what_a_fit_reports_at_the_pivot():
    values = {"A_CII": 0.5, "log10_M_eff_CII": 12.0, "b_slice": 3.0}
    derived = Analysis(SKY, {"data": spectra(CROSS, ELL)}, values).derived(np.empty(0))
    intensity = SKY.intensity("CII", 2.6, **values)
    assert intensity == pytest.approx(derived["I_CII"], rel=1e-12)
    bias = SKY.line_bias("CII", 2.6, log10_M_eff_CII=12.0)
    assert bias * intensity == pytest.approx(derived["bI_CII"], rel=TOLERANCE)  # its grids are its own
    assert SKY.line_bias("CII", 2.6, r_CII=[0, 1e-3], log10_M_eff_CII=12.0) == pytest.approx([bias, bias])


def test_samples_agree_with_single_points():
    rng = np.random.default_rng(0)
    samples = {
        "T_d": rng.uniform(15, 40, 700),
        "sigma_M": rng.uniform(0.3, 1, 700),
        "log10_M_min": rng.uniform(9, 11.5, 700),
        "r_CII": np.full(700, 2e-3),
    }
    pairs = [("p545", "qso"), ("p353", "p857")]
    together = SKY.spectra(pairs, ELL, **samples)
    assert together.shape == (700, 2, 3)
    for index in (5, 300, 698):  # one in each batch, and none a probe
        alone = SKY.spectra(pairs, ELL, **{name: array[index] for name, array in samples.items()})
        assert together[index] == pytest.approx(alone, rel=2 * TOLERANCE)  # each has its own grids


def test_a_call_does_not_depend_on_earlier_ones():
    sky, pairs = replace(SKY, fields=dict(SKY.fields)), [("channel", "slice")]
    for change in ({"r_CII": 0}, {"r_CII": 2e-3}, {"r_CII": 1e-3, "T_d": 30}, {"r_CII": 1e-3, "rsd": False}):
        fresh = replace(SKY).spectra(pairs, ELL, b_slice=3, **change)
        assert np.array_equal(sky.spectra(pairs, ELL, b_slice=3, **change), fresh)
    sky.fields["slice"] = Galaxies(RedshiftDistribution.tophat(1.0, 1.1), "b_slice")
    fresh = replace(sky).spectra(pairs, ELL, b_slice=3, **change)
    assert np.array_equal(sky.spectra(pairs, ELL, b_slice=3, **change), fresh)


def test_shapes():
    assert SKY.spectra(CROSS, 100).shape == (1,)
    assert SKY.spectra(CROSS, [100, 100], T_d=[25]).shape == (1, 1, 2)
    assert SKY.intensity("CII", 2.0, r_CII=[1e-3, 1e-3]).shape == (2,)
    assert np.array_equal(SKY.intensity("CII", [1, 2, 3], r_CII=0, T_d=[20, 30]), np.zeros((2, 3)))
    assert SKY.mean_level(["p545", "y"], T_d=[20, 25, 30]).shape == (3, 2)
    assert SKY.tomography("p545", [1, 2, 3]).shape == (2,)


def test_many_multipoles_and_windows():
    ell = np.r_[3000:2000:-1, 100:400]
    dense = SKY.spectra(CROSS, ell)[0]
    assert dense[::13] == pytest.approx(SKY.spectra(CROSS, ell[::13])[0], rel=TOLERANCE)
    bandpower = SKY.spectra(CROSS, Windows.top_hats([100], [399]))[0, 0]
    assert bandpower == pytest.approx(dense[1000:].mean(), rel=TOLERANCE)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: SKY.spectra(("p545", "qso"), ELL), "list of pairs"),
        (lambda: SKY.spectra([("p545", "qso"), ("y",)], ELL), "list of pairs"),
        (lambda: SKY.spectra([("p545", "qsos")], ELL), "did you mean 'qso'"),
        (lambda: SKY.spectra([("p545", "slice")], ELL), "fields.slice: there is no value for 'b_slice'"),
        (lambda: SKY.spectra(CROSS, [100, np.nan]), "ell must lie between"),
        (lambda: SKY.spectra(CROSS, []), "ell must be a number"),
        (lambda: SKY.spectra(CROSS, ELL, Td=20), "did you mean 'T_d'"),
        (lambda: SKY.spectra(CROSS, ELL, T_d=[20, -1]), "T_d: the model is NaN at -1"),
        (lambda: SKY.spectra(CROSS, ELL, T_d=[20, np.nan]), "T_d: the model is NaN at nan"),
        (lambda: SKY.spectra(CROSS, ELL, T_d=20 * units.K), "no unit"),
        (lambda: SKY.spectra(CROSS, ELL, T_d=Uniform(10, 60)), "plain number"),
        (lambda: SKY.spectra(CROSS, ELL, T_d=[20, 30], beta=[1, 2, 3]), "T_d has 2, beta has 3"),
        (lambda: SKY.spectra(CROSS, ELL, z_turn=2), "go together"),
        (lambda: SKY.intensity("CII", 2), "give r_CII or A_CII"),
        (lambda: SKY.intensity("CII", 2, r_CII=1e-3, A_CII=1), "give one"),
        (lambda: SKY.intensity("cii", 2), "did you mean 'CII'"),
        (lambda: SKY.intensity("CII", 25, r_CII=1e-3), "z must lie between 0 and 20"),
        (lambda: SKY.intensity("CII", np.ones(2001), r_CII=1e-3), "limit is 2,000"),
        (lambda: SKY.intensity("CO98", 2, r_CO=1e-6), "stops short of CO98"),
        (lambda: SKY.mean_level("p545", sigma_M=1e-4), "too narrow"),
        (lambda: SKY.spectra(CROSS, ELL, limber="no"), "true, false or left out"),
        (lambda: SKY.mean_level("qso"), "no mean level"),
        (lambda: SKY.tomography("p545", [2, 1]), "ascend"),
    ],
)
def test_nonsense_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_rung_is_a_line_and_counts_once_beside_the_ladder():
    # CO(3-2) reaches this channel from z = 2.46, and its neighbours from z = 1.3 and 3.6.
    sky = sky_of(channel=Intensity(Band.top_hat(100, 2)))
    edges = [1.2, 2.0, 3.0, 4.0]
    dust = sky.tomography("channel", edges)

    def lines(**values):
        return sky.tomography("channel", edges, **values) - dust

    ladder, own = lines(r_CO=1e-5), 1e-5 * CO_LADDER[2]
    close = {"rel": TOLERANCE, "abs": TOLERANCE * dust.max()}  # each call has its own grids
    assert ladder.min() > 10 * close["abs"]
    assert lines(r_CO32=own) == pytest.approx(ladder * [0, 1, 0], **close)
    assert lines(r_CO=1e-5, r_CO32=2 * own) == pytest.approx(ladder * [1, 2, 1], **close)
    assert lines(r_CO=1e-5, r_CO32=0) == pytest.approx(ladder * [1, 0, 1], **close)
    assert sky.intensity("CO32", 2.5, r_CO=1e-5) == pytest.approx(sky.intensity("CO32", 2.5, r_CO32=own))

    linear = LinearLikelihood(tomography(["channel"], edges).data, {"CO": 1.0, "CO32": "S"}, modes=())
    parts = Analysis(sky, {"data": linear}, {"S": 1.0}).components()["data"]
    assert ((parts["CO"] > 0).tolist(), (parts["CO32"] > 0).tolist()) == ([1, 0, 1], [0, 1, 0])


def test_a_users_line_leaves_the_ladder_and_keeps_its_place():
    emission = Emission(replace(SKY, lines={"HCN": 88.63, "CO32": 345.8}), ["r_CO", "r_CO32", "r_HCN"])
    assert [line.name for line in emission.lines] == ["HCN", "CO32", "CO"]
    assert emission.lines[-1].transitions[2][1] == CO_LADDER[2]


def test_the_table_of_lines():
    # A line's name gives its wavelength in micron, and a rung lies just below J times the first.
    for name in ("NII205", "NII122", "OI145", "OI63", "OIII88", "OIII52"):
        assert 299792.458 / LINES[name].nu_GHz == pytest.approx(int(re.sub(r"\D", "", name)), abs=0.6)
    for j in range(2, 31):
        assert 0.99 < LINES[f"CO{j}{j - 1}"].nu_GHz / (j * 115.2712) < 1
    assert [line.columns for line in INTERLOPERS.values()][7:] == [("ICO87",), ("ICI10",), ("ICI21",)]


def test_lines_declare_their_quantities():
    samples = Samples.of(SKY, {"A_CII": [0.5, 1.0], "r_CO": 1e-6}, {})
    deriver = LineQuantities(Emission(SKY, samples.varying, samples.fixed), samples.space, TOLERANCE)
    found = [(each.name, each.line, each.headline, each.amplitude) for each in deriver.quantities]
    assert found[:3] == [
        ("I_CII", "CII", True, "A_CII"),
        ("bI_CII", "CII", False, "A_CII"),
        ("I_CO", "CO", True, "r_CO"),
    ]
    values = deriver.derived(samples.varying)
    assert values[:, 1] / values[:, 0] == pytest.approx([2, 2, 1, 1])


def test_reprs_are_short():
    for each in (SKY, *SKY.fields.values(), spectra(CROSS, np.arange(2, 500))):
        assert len(repr(each)) < 220
        assert "\n" not in repr(each)


def test_the_architecture_pages_observable():
    names = run_page("architecture.md")
    cosmology = names["sky"].cosmology
    near, z, far = 1900.54 / np.array([300.5, 300, 299.5]) - 1
    # A thin channel's shot noise is the 3D one, over its volume in a steradian.
    volume = cosmology.comoving_distance(z) ** 2 * np.diff(cosmology.comoving_distance([near, far]))[0]
    for slope, found in zip((0.8, 1.0, 1.2), names["shot_noise"][:, 0], strict=True):
        squared = over_haloes(cosmology, z, names["carbon"](MASS, z, 1e9, slope) ** 2)
        expected = per_luminosity_density(cosmology, 1900.54, z) ** 2 * squared / volume
        assert found == pytest.approx(expected, rel=TOLERANCE)


def test_the_curves_page(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = run_page("curves.md")
    assert (names["cross"].shape, names["line"].shape, names["band"].shape) == ((2, 20), (56,), (3, 56))
    at_pivot = names["curves"][:, np.isclose(names["z"], 2.6)][:, 0]
    analysis, draws = names["analysis"], names["result"].draws(1000)
    derived = analysis.derived(np.column_stack([draws[name] for name in analysis.names]))
    assert at_pivot == pytest.approx(derived["I_CII"], rel=2 * TOLERANCE)  # two sets of grids
    assert names["sed"].value.size == 6
