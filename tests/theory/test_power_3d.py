"""P(k, mu) against the reference tables, and against closed forms."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import COSMOLOGY
from line_cases import CASES, TOLERANCE, sky_for, table
from numpy.testing import assert_allclose

from faintline import Cosmology, Galaxies, InputError, LineCube, LineModel, RedshiftDistribution, Sky
from faintline.physics import haloes
from faintline.records.modes import Modes
from faintline.theory import Occupation
from faintline.theory.power_curves import through

# Fingers of god in Mpc, the beam in arcmin and the channel in GHz.
SURVEYS = {"co10_chung": (5.0, 4.5, 0.03125), "cii_silva": (2.0, 0.8, 2.8), "cii_delooze": (4.0, 0.66, 4.4)}
SLAB = RedshiftDistribution.tophat(0.9, 1.1)
K = np.array([0.05, 0.5, 2.0])


def assert_multipoles(sky, names, rows, z=None, unit=1.0, **options):
    modes = Modes.multipoles(rows["k"], rows["k"], [[0], [2], [4]])
    found = through(sky, names, modes, {}, z, **options).reshape(3, -1) / unit**2
    expected = np.array([rows["P0"], rows["P2"], rows["P4"]])
    assert_allclose(found / rows["P0"], expected / rows["P0"], rtol=0, atol=TOLERANCE)


@pytest.mark.parametrize("case", SURVEYS)
@pytest.mark.parametrize(
    "variant", ["real", "kaiser", "lorentzian", "gaussian", "observed", "widths_real", "widths_kaiser"]
)
def test_multipoles(case, variant):
    line, z, _ = CASES[case]
    sigma, *window = SURVEYS[case]
    keys = {
        "widths": variant.startswith("widths"),
        "fog": "gaussian" if variant == "gaussian" else "lorentzian",
    }
    keys["sigma_fog_Mpc"] = sigma if variant in ("lorentzian", "gaussian", "observed") else 0
    cube = LineCube(line, z, (), *(window if variant == "observed" else ()))
    sky, _, _, unit = sky_for(case, {"map": cube}, **keys)
    rows = table("multipoles", case=case, variant=variant)
    assert_multipoles(sky, "map", rows, unit=unit, rsd=not variant.endswith("real"))


def narrow(*cases, fields=None, **keys):
    lines = {CASES[case][0]: replace(CASES[case][2], widths=False, **keys) for case in cases}
    return Sky(fields or {}, COSMOLOGY, lines=lines)


@pytest.mark.parametrize("rho", [0.0, 0.7])
def test_two_lines(rho):
    sky = narrow("cii_delooze", "co43_z1", correlation={"CO43": rho})
    rows = table("cross", pair=f"cii_delooze x co43_z1 rho={rho}")
    assert_multipoles(sky, ("CO43", "CII"), rows, 1.0)
    assert sky.shot_power(("CII", "CO43"), 1.0) == pytest.approx(rows["P_shot"][0], rel=TOLERANCE)


def test_galaxies_in_haloes_and_with_only_a_bias():
    rows, sample = table("cross", pair="cii_delooze x galaxies"), table("galaxies")
    (n,), (bias,) = sample["n"], sample["bias"]
    depth = 299792.458 / COSMOLOGY.hubble(1.0) * 0.2
    density = n * depth * COSMOLOGY.comoving_distance(1.0) ** 2 * np.radians(1) ** 2
    fields = {
        "centrals": Galaxies(SLAB, hod=Occupation(12.0, 0.4, log10_M1=30.0)),
        "linear": Galaxies(SLAB, bias, density_per_deg2=density),
    }
    sky = narrow("cii_delooze", fields=fields)
    assert_multipoles(sky, ("centrals", "CII"), rows, 1.0)
    share = rows["P_shot"][0] * n / table("moments", case="cii_delooze")["mean"][0]
    assert_allclose(
        sky.power(("CII", "linear"), rows["k"], 1.0, share_CII_linear=share), rows["P0"], TOLERANCE
    )
    expected = bias**2 * COSMOLOGY.matter_power(K, 1.0) + 1 / n
    for name in fields:
        assert_allclose(sky.power(name, K, 1.0, rsd=False), expected, TOLERANCE)


def test_counted_galaxies_cluster_by_their_occupation_and_have_the_shot_noise_of_their_number():
    hod, share = Occupation(12.0, 0.4, log10_M1=13.0), 0.4
    fields = {
        "modelled": Galaxies(SLAB, hod=hod),
        "counted": Galaxies(SLAB, hod=hod, density_per_deg2=500, counted=True),
        "sparser": Galaxies(SLAB, hod=hod, density_per_deg2=250, counted=True),
    }
    sky = narrow("cii_delooze", fields=fields)
    volume = (
        299792.458 / COSMOLOGY.hubble(1.0) * 0.2 * (COSMOLOGY.comoving_distance(1.0) * np.radians(1)) ** 2
    )
    auto = {name: sky.power(name, K, 1.0) for name in fields}
    assert_allclose(auto["sparser"] - auto["counted"], volume / 500, TOLERANCE)
    unlit, lit = (sky.power(("CII", "counted"), K, 1.0, share_CII_counted=each) for each in (0, share))
    assert_allclose(lit - unlit, share * sky.intensity("CII", 1.0) * volume / 500, TOLERANCE)
    for difference in auto["counted"] - auto["modelled"], sky.power(("CII", "modelled"), K, 1.0) - unlit:
        assert_allclose(difference, difference[-1], 0.02)  # a constant: the occupation's own shot noise
    with pytest.raises(InputError, match="need their density_per_deg2"):
        Galaxies(SLAB, hod=hod, counted=True)


def test_an_interloper_is_projected():
    fields = {"map": LineCube("CII", 6.0, ["CO43"])}
    sky = narrow("cii_silva", "co43_keating", fields=fields)
    dark = replace(sky, lines=sky.lines | {"CII": replace(sky.lines["CII"], duty=0)})
    assert_multipoles(dark, "map", table("interloper"))
    assert_allclose(sky.power("map", K), dark.power("map", K) + sky.power("CII", K, 6.0), TOLERANCE)


@pytest.mark.parametrize("case", ["cii_delooze", "cii_silva"])
def test_satellites(case):
    sky, line, z, _ = sky_for(case, subhaloes=True, widths=False)
    rows = table("one_halo", case=case)
    assert_allclose(sky.intensity(line, z), rows["mean"], TOLERANCE)
    assert_allclose(sky.shot_power(line, z), rows["P_shot"], TOLERANCE)
    total = rows["P_2h"] + rows["P_1h"] + rows["P_shot"]
    assert_allclose(sky.power(line, rows["k"], z, rsd=False), total, TOLERANCE)


def test_satellites_have_their_own_widths():
    def light(M, z):
        return 1e7 * M / 1e11 * np.exp(-M / 1e13)

    sky = Sky(cosmology=COSMOLOGY, lines={"CII": LineModel(light, subhaloes=True, sigma_fog_Mpc="fog")})
    k_perp, k_par, z = 0.6, 0.8, 1.0
    ln_mass, step = np.linspace(np.log(1e10), np.log(1e15), 600, retstep=True)
    mass = np.exp(ln_mass[1:] - step / 2)
    n, bias = haloes.mass_function(COSMOLOGY, mass, z) * step, haloes.halo_bias(COSMOLOGY, mass, z)
    subhaloes = haloes.subhalo_function(mass / mass[:, None]) * step
    own = light(mass, z) * np.exp(-((k_par * haloes.line_width(COSMOLOGY, mass, z)) ** 2) / 2)
    rest = subhaloes @ own * haloes.nfw_transform(COSMOLOGY, 1.0, mass, z)
    response = n @ ((own + rest) * (bias + COSMOLOGY.growth_rate(z) * k_par**2))
    moving = response**2 * COSMOLOGY.matter_power(1.0, z) + n @ (2 * own * rest + rest**2)
    fog = np.array([0.0, 2.0])
    expected = moving / (1 + (k_par * fog) ** 2 / 2) ** 2 + n @ (own**2 + subhaloes @ own**2)
    found = sky.power_at("CII", [0.1, k_perp, 3], [0.0, k_par, 2], z, fog=fog)[:, 1]
    assert_allclose(found, expected * (959.14 / (1900.54 * COSMOLOGY.hubble(z))) ** 2, TOLERANCE)


def kaiser(k_perp, k_par):
    """The Schechter case, from its tabulated moments."""
    rows, k = table("moments", case="cii_schechter"), np.hypot(k_perp, k_par)
    response = rows["mean"][0] * (2.5 + rows["f"][0] * (k_par / k) ** 2)
    return response**2 * COSMOLOGY.matter_power(k, 2.0) + rows["P_shot"][0]


def test_bins_and_cells_weight_their_modes():
    sky = sky_for("cii_schechter")[0]
    k = np.linspace(0.03, 0.3, 400)
    expected = np.trapezoid(k**2 * sky.power("CII", k, 2.0), k) / np.trapezoid(k**2, k)
    assert_allclose(through(sky, "CII", Modes.multipoles(0.03, 0.3), {}, 2.0), expected, 1e-4)
    across, along = np.meshgrid(np.arange(0.0005, 0.2, 0.001), np.arange(0.0505, 0.1, 0.001))
    cell = Modes.cells(*np.array([[0.0], [0.2], [0.05], [0.1]]))
    assert_allclose(
        through(sky, "CII", cell, {}, 2.0), np.average(kaiser(across, along), weights=across), TOLERANCE
    )


def test_wrong_distances_and_redshift_errors():
    fields = {"galaxies": Galaxies(RedshiftDistribution.tophat(1.9, 2.1), 2.0)}
    sky, assumed = sky_for("cii_schechter", fields)[0], Cosmology()
    q_par = assumed.hubble(2.0) / COSMOLOGY.hubble(2.0)
    q_perp = COSMOLOGY.comoving_distance(2.0) / assumed.comoving_distance(2.0)
    modes = Modes.at(K, K[::-1])
    seen = through(sky, "CII", modes, {}, 2.0, fiducial=assumed)
    assert_allclose(seen, sky.power_at("CII", K / q_perp, K[::-1] / q_par, 2.0) / (q_par * q_perp**2), 1e-6)
    sharp, blurred = (
        through(sky, ("CII", "galaxies"), modes, {}, 2.0, sigma_z={"galaxies": s}) for s in (0, 1e-3)
    )
    assert_allclose(blurred / sharp, np.exp(-((K[::-1] * 299.792458 / COSMOLOGY.hubble(2.0)) ** 2) / 2))


def test_a_line_that_follows_the_infrared_has_a_spectrum_too():
    sky, values = Sky(cosmology=COSMOLOGY), {"r_CII": np.array([1e-3, 2e-3])}
    response = sky.intensity("CII", 2.0, **values) * sky.line_bias("CII", 2.0)
    found = sky.power_at("CII", 0.01, 0, 2.0, **values) - sky.shot_power("CII", 2.0, **values)
    assert_allclose(found, response**2 * COSMOLOGY.matter_power(0.01, 2.0), 0.01)  # the one-halo term is 0.5%
    assert sky.power("CII", 0.1, 2.0, r_CII=0) == 0


def test_amplitudes_are_in_their_own_unit():
    sky = Sky(cosmology=COSMOLOGY, lines={"CO10": LineModel("amplitudes", unit="uK")})
    jy_sr_per_uK = (115.2712 / 3.8) ** 2 / 32.548
    found = sky.power("CO10", K, 2.8, A_clust=5.0, P_shot=-300.0) / jy_sr_per_uK**2
    assert_allclose(found, 5 * COSMOLOGY.matter_power(K, 2.8) - 300, 1e-4)
    with pytest.raises(InputError, match="only the monopole"):
        sky.power("CO10", K, 2.8, 2, A_clust=5.0, P_shot=300.0)


@pytest.mark.parametrize(
    ("names", "keys", "message"),
    [
        ("CII", {"k": 0.0, "z": 1.0}, "k must lie between 0 and 1000/Mpc"),
        ("CII", {"z": 1.0, "multipole": 1}, "multipole must be 0, 2 or 4"),
        ("CII", {}, "give the redshift"),
        ("CO21", {"z": 1.0}, "the CO21 line has no brightness"),
        (("near", "far"), {}, "at different redshifts"),
        (("far", "galaxies"), {"r_CO10": 1e-6}, "'galaxies' has no galaxies at z = 6"),
        (("near", "galaxies"), {"share_CII_galaxies": 0.5}, "needs its density_per_deg2"),
        ("odd", {"r_CO10": 1e-6}, "the interloper CO10 cannot be seen at 271.51 GHz"),
    ],
)
def test_refusals_name_their_cause(names, keys, message):
    cubes = {"near": LineCube("CII", 1.0), "far": LineCube("CII", 6.0), "odd": LineCube("CII", 6.0, ["CO10"])}
    sky = sky_for("cii_delooze", cubes | {"galaxies": Galaxies(SLAB, 1.5)})[0]
    with pytest.raises(InputError, match=message):
        sky.power(names, **{"k": K} | keys)
