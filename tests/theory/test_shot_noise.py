"""The shot noise of lines in angular spectra, against the reference tables and direct sums."""

from dataclasses import replace

import numpy as np
import pytest
from fitting import COSMOLOGY, spectra
from line_cases import CASES, TOLERANCE, sky_for, table
from scipy.special import erf, ndtr

from faintline import Analysis, InputError, LineCube, LineModel, Sky, Uniform
from faintline.physics import haloes
from faintline.physics.lines import LINES_GHZ
from faintline.physics.units import C_KM_S
from faintline.theory import Band, EmissionLine, Galaxies, Intensity, Occupation, RedshiftDistribution

CII = LINES_GHZ["CII"]


def channel(line, z, width_GHz, step=0):
    return Intensity(Band.top_hat(LINES_GHZ[line] / (1 + z) + step * width_GHz, width_GHz))


def slice_of(field, **options):
    """The galaxies at the redshifts from which a channel sees [CII]."""
    return Galaxies(RedshiftDistribution.tophat(*(CII / field.band.frequencies[::-1] - 1)), **options)


def components(sky, pairs, ell=(3000,), options=None, **values):
    return Analysis(sky, {"data": spectra(pairs, ell, **(options or {}))}, values).components()["data"]


def volume_per_sr(z, width_GHz):
    """chi^2 D of a [CII] channel."""
    depth = C_KM_S * (1 + z) ** 2 * width_GHz / (COSMOLOGY.hubble(z) * CII)
    return COSMOLOGY.comoving_distance(z) ** 2 * depth


@pytest.mark.parametrize(("case", "width"), [("cii_silva", "1"), ("cii_silva", "5"), ("cii_delooze", "4.4")])
def test_one_channel_matches_the_reference_table(case, width):
    """The table is good to 1%. It holds the line at the channel's centre, so its evolution is put back.

    That is 1.7% of the shot noise in 5 GHz at z = 6, where star formation has a corner, and else under 0.4%.
    """
    rows = table("channel_power", case=case, channel_GHz=width)
    line, z, _ = CASES[case]
    fields = {name: channel(line, z, float(width), step) for name, step in (("a", 0), ("b", 1), ("c", -1))}
    across = CII / (CII / (1 + z) + float(width) * np.linspace(-0.48, 0.48, 25)) - 1
    sky = sky_for(case, fields)[0]
    curves = sky.shot_power(line, across), (sky.intensity(line, across) * sky.line_bias(line, across)) ** 2
    shot, clustering = (curve.mean() / curve[12] for curve in curves)
    for widths, rsd, columns in ((True, True, "C_shot_widths C_kaiser"), (False, False, "C_shot C_real")):
        sky = sky_for(case, fields, widths=widths)[0]
        found = components(sky, [("a", "a")], rows["ell"], {"limber": False, "rsd": rsd})
        own, between = (rows[column] for column in columns.split())
        np.testing.assert_allclose(found["CII shot noise"], shot * own, rtol=TOLERANCE)
        np.testing.assert_allclose(found["CII"], clustering * between, rtol=0.01)
    if width != "5":  # whose neighbours are far brighter and fainter
        beside = sky.spectra([("a", "b"), ("a", "c")], rows["ell"], rsd=False, limber=False, log10_L0=-30)
        assert (abs(beside.mean(axis=0) - rows["C_next_real"]) < 0.01 * rows["C_real"]).all()


def test_what_widths_take_from_a_channel_is_in_its_neighbours():
    fields = {f"c{step}": channel("CII", 6.0, 0.25, step) for step in range(-6, 7)}
    pairs = [("c0", name) for name in fields]
    wide, narrow = (
        components(sky_for("cii_silva", fields, widths=widths)[0], pairs)["CII shot noise"]
        for widths in (True, False)
    )
    assert narrow.nonzero()[0].tolist() == [6]
    assert wide[6] < 0.8 * narrow[6] and wide[5] > wide[4] > 0
    assert wide.sum() == pytest.approx(narrow[6], rel=TOLERANCE)


def carbon(M, z):
    return 1e9 * (M / 1e12) * np.exp(-M / 1e13) * (1 + z)


@pytest.mark.parametrize("seed", range(3))
def test_any_bandpasses_match_a_sum_over_galaxies(seed):
    """Each halo's Gaussian line is read through two ragged bands, which overlap or touch, and a wide one."""
    rng = np.random.default_rng(seed)
    low = np.linspace(599.5, 600.5, 5)
    bands = {
        "a": Band(600, low, rng.uniform(0.2, 1, 5)),
        "b": Band(600, low + [1.0, 0.36, 1.1][seed], rng.uniform(0.2, 1, 5)),
        "wide": Band.top_hat(540, 120.2),
    }
    lines = {"CII": EmissionLine(CII, carbon, subhaloes=False)}
    sky = Sky({name: Intensity(band) for name, band in bands.items()}, COSMOLOGY, lines=lines)
    pairs = [("a", "a"), ("a", "b"), ("a", "wide")]
    found = components(sky, pairs)["CII shot noise"]

    centres, cells = np.arange(596.01, 604, 0.02), np.arange(595, 605, 0.02)
    z, mass = CII / centres - 1, np.geomspace(1e10, 1e14, 16)[:, None]
    hubble, distance = COSMOLOGY.hubble(z), COSMOLOGY.comoving_distance(z)
    volume = distance**2 * C_KM_S / hubble * CII / centres**2 * 0.02
    number = haloes.mass_function(COSMOLOGY, mass, z) * np.log(mass[1] / mass[0]) * volume
    number[0] /= 2
    flux = carbon(mass, z) * 3.828e26 / (4 * np.pi * (distance * (1 + z) * 3.0857e22) ** 2) * 1e17  # Jy GHz
    sigma = centres * np.cbrt(10 * 4.301e-9 * mass * hubble) / 2.3548 / C_KM_S
    profile = np.diff(ndtr((cells - centres[:, None]) / sigma[..., None]))
    read = {name: flux * (profile @ band.weight(cells[1:] - 0.01)) for name, band in bands.items()}
    expected = [(number * read[a] * read[b]).sum() for a, b in pairs]
    np.testing.assert_allclose(found, expected, rtol=0.01)  # the sum's cells are 2% of a band


@pytest.mark.parametrize("rho", [0.0, 0.7])
def test_two_lines_of_one_redshift_share_their_galaxies(rho):
    ratio = LINES_GHZ["CO43"] / CII
    fields = {"a": channel("CII", 1, 4.4), "b": channel("CO43", 1, 4.4 * ratio), "c": channel("CO43", 1.2, 1)}
    lines = {
        "CII": replace(CASES["cii_delooze"][2], widths=False, correlation={"CO43": rho}),
        "CO43": replace(CASES["co43_z1"][2], widths=False),
    }
    found = components(Sky(fields, COSMOLOGY, lines=lines), [("a", "b"), ("a", "c")])["CII x CO43 shot noise"]
    power = table("cross", pair=f"cii_delooze x co43_z1 rho={rho}")["P_shot"][0]
    np.testing.assert_allclose(found, [power / volume_per_sr(1.0, 4.4), 0], rtol=TOLERANCE)


def test_lines_that_follow_the_dust_have_shot_noise_too():
    fields = {"a": channel("CII", 3, 20), "b": channel("CO54", 3, 20 * LINES_GHZ["CO54"] / CII)}
    sky, values = Sky(fields, COSMOLOGY), {"r_CII": 0.004, "r_CO": 3.5e-6}
    found = components(sky, [("a", "a"), ("a", "b")], **values)
    powers = [sky.shot_power(lines, 3.0, **values) for lines in ("CII", ("CII", "CO54"))]
    kept = np.array([found["CII shot noise"][0], found["CII x CO shot noise"][1]]) * volume_per_sr(3.0, 20)
    np.testing.assert_array_less(kept / powers, 0.995)  # widths take about 2% from a channel of 140 Mpc
    np.testing.assert_array_less(0.97, kept / powers)


def test_counted_centrals_and_a_share_give_the_reference_cross_shot_noise():
    band = channel("CII", 1, 4.4)
    power = table("cross", pair="cii_delooze x galaxies")["P_shot"][0]
    density = table("galaxies")["n"][0]
    per_deg2 = density * volume_per_sr(1.0, 4.4) / np.degrees(1) ** 2
    fields = {
        "a": band,
        "hod": slice_of(band, hod=Occupation(12.0, 0.4, log10_M1=30)),
        "biased": slice_of(band, bias=1.5, density_per_deg2=per_deg2),
        "counted": slice_of(band, hod=Occupation(13.0), density_per_deg2=per_deg2, counted=True),
    }
    sky = sky_for("cii_delooze", fields, widths=False)[0]
    share = power * density / table("moments", case="cii_delooze")["mean"][0]
    pairs = [("a", "hod"), ("biased", "a"), ("a", "counted")]
    found = components(sky, pairs, share_CII_biased=share, share_CII_counted=share)
    np.testing.assert_allclose(found["CII shot noise"], power / volume_per_sr(1.0, 4.4), rtol=TOLERANCE)
    # Left out of the shot noise, the centrals' light is in the one-halo term. It is never in both.
    other = components(sky, pairs[:2], options={"line_shot_noise": False}, share_CII_biased=share)
    assert other["CII"][0] == pytest.approx(found["CII"][0] + found["CII shot noise"][0], rel=TOLERANCE)


def test_a_line_spills_past_the_slice_that_counts_its_galaxy():
    """All the light is in haloes of one mass, so the share that stays has a closed form."""
    fields = {"a": channel("CII", 6, 0.5), "b": channel("CII", 6, 0.5, 1), "c": channel("CII", 6, 0.5, -1)}
    fields["gal"] = slice_of(fields["a"], bias=4.0, density_per_deg2=10)
    sky = sky_for("cii_silva", fields, log10_M_min=11.98, log10_M_max=12.02)[0]
    found = components(sky, [(name, "gal") for name in "abc"], share_CII_gal=0.2)["CII shot noise"]
    whole = 0.2 * sky.intensity("CII", 6.0) / (10 * np.degrees(1) ** 2)
    y = 11.0368 / 2 / (np.sqrt(2) * haloes.line_width(COSMOLOGY, 1e12, 6.0))
    stays = erf(y) - (1 - np.exp(-(y**2))) / (np.sqrt(np.pi) * y)
    np.testing.assert_allclose([found[0] / whole, found[1:].sum() / whole], [stays, 1 - stays], rtol=0.01)


def test_a_share_means_the_same_in_angle_and_in_three_dimensions():
    galaxies = Galaxies(RedshiftDistribution.gaussian(1.3, 0.2), 1.5, density_per_deg2=3000, sample="euclid")
    fields = {"a": channel("CII", 1, 4.4), "cube": LineCube("CII", 1.0), "gal": galaxies}
    sky = sky_for("cii_delooze", fields, widths=False)[0]
    shares = {"share_CII_euclid": [0.0, 0.5]}
    angular = np.diff(sky.spectra([("a", "gal")], [3000], **shares).ravel())
    power = np.diff(sky.power(("cube", "gal"), [1.0], **shares).ravel())
    geometry = galaxies.nz(1.0) * COSMOLOGY.hubble(1.0) / C_KM_S / COSMOLOGY.comoving_distance(1.0) ** 2
    np.testing.assert_allclose(angular, power * geometry, rtol=TOLERANCE)


def test_a_constant_takes_the_place_of_the_lines_shot_noise_unless_both_are_asked_for():
    sky = sky_for("cii_delooze", {"a": channel("CII", 1, 4.4)})[0]
    pair, free = [("a", "a")], Uniform(0, 10)
    constant = {"shot_noise": {("a", "a"): "sn"}}
    assert "CII shot noise" not in components(sky, pair, options=constant, sn=free)
    both = components(sky, pair, options=constant | {"line_shot_noise": True}, sn=free)
    assert both["shot noise"] == 5
    assert both["CII shot noise"] == pytest.approx(components(sky, pair)["CII shot noise"], rel=TOLERANCE)
    with pytest.raises(InputError, match="a x a: its shot_noise is fixed or shared"):
        components(sky, pair, options=constant, sn=5.0)


def test_samples_of_a_relation_are_predicted_together():
    fields = {"a": channel("CII", 6, 1), "b": channel("CII", 6, 1, 1)}
    sky = Sky(fields, COSMOLOGY, lines={"CII": LineModel("silva15_m1", scatter="s", log10_norm="n")})
    pairs, values = [("a", "a"), ("a", "b")], {"s": [0.0, 0.3, 0.0], "n": [0.0, 0.0, 1.0], "log10_L0": -30}
    shot = sky.spectra(pairs, [3000], **values) - sky.spectra(pairs, [3000], line_shot_noise=False, **values)
    expected = np.outer([1, np.exp((0.3 * np.log(10)) ** 2), 100], [1, 1])
    np.testing.assert_allclose((shot / shot[0])[..., 0], expected, rtol=0.02)  # a difference of two grids


def test_a_share_is_refused_without_a_density_or_outside_its_range():
    band = channel("CII", 1, 4.4)
    sky = sky_for("cii_delooze", {"a": band, "gal": slice_of(band, bias=1.5)})[0]
    with pytest.raises(InputError, match=r"fields\.gal: .* density_per_deg2"):
        sky.spectra([("a", "gal")], [1000], share_CII_gal=0.3)
    with pytest.raises(InputError, match="share_CII_gal"):
        sky.spectra([("a", "gal")], [1000], share_CII_gal=1.3)
    with pytest.raises(InputError, match="density_per_deg2 must be positive"):
        slice_of(band, bias=1.5, density_per_deg2=0)
