"""Full-size fields against SIDES's reference values and the halo model. `-s` shows the figures."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from faintline.io import sides
from faintline.physics import haloes
from faintline.records.catalogues import flux_columns
from faintline.simulation import (
    SIDES_COSMOLOGY,
    DustTemplates,
    Geometry,
    MagnificationTable,
    MockSky,
    SkyModel,
    complete_catalogue,
)
from faintline.simulation.continuum import continuum_flux

pytestmark = pytest.mark.slow

FIELDS = 24
GEOMETRY = Geometry.regular(band_GHz=(237, 305))
MODEL = SkyModel(cosmology=SIDES_COSMOLOGY)
THREE = [GEOMETRY.channel(nu) for nu in (305, 253, 237)]
K_EDGES = np.array([0.03, 0.06, 0.12, 0.24, 0.48])  # 1/arcmin
ARCMIN = np.pi / 10800

MEAN = {
    "continuum": (8.7e4, 5.03e4, 4.13e4),
    "CO": (916, 958, 965),
    "CI": (275, 273, 265),
    "CII_DL14": (267, 72, 44),
    "CII_L18": (142, 23, 13),
}
# 16-84% of 200 unclustered fields; for the continuum, the range of four.
POISSON = {
    "continuum": ((61, 81), (21, 27), (14, 18)),
    "CO": ((0.52, 0.98), (0.31, 0.41), (0.28, 0.35)),
    "CI": ((0.086, 0.14), (0.060, 0.099), (0.052, 0.082)),
    "CII_DL14": ((0.28, 0.91), (0.029, 0.135), (0.007, 0.047)),
    "CII_L18": ((0.09, 0.29), (0.0024, 0.010), (0.0006, 0.0024)),
    "CO_faint": ((0.0077, 0.0102), (0.0083, 0.0104), (0.0110, 0.0139)),
    "CI_faint": ((0.0022, 0.0039), (0.0023, 0.0035), (0.0028, 0.0041)),
}
# The lines that the halo model adds up for each component, and the channels that it is tested in.
CLUSTERED = {"CO": flux_columns("CO"), "CO_faint": flux_columns("CO"), "CII": {"ICII_de_Looze": 1900.54}}
CHANNELS = range(0, 69, 4)
SHELL_EDGES = np.expm1(np.linspace(0, np.log(11), 61))

_K = np.hypot(*np.ix_(*(np.fft.fftfreq(n, GEOMETRY.pixel_arcsec / 60) for n in GEOMETRY.shape)))[:, :505]
_BIN = np.digitize(_K, K_EDGES)
K_NODES = np.array(
    [np.quantile(_K[i == _BIN], [1 / 6, 1 / 2, 5 / 6]) for i in range(1, K_EDGES.size)]
).ravel()


def band_powers(image):
    power = np.abs(np.fft.rfft2(image)) ** 2 * GEOMETRY.pixel_sr / image.size
    return (np.bincount(_BIN.ravel(), power.ravel()) / np.bincount(_BIN.ravel()))[1:-1]


def by_bin(at_nodes):
    return at_nodes.reshape(*at_nodes.shape[:-1], -1, 3).mean(axis=-1)


def halo_terms(catalogue, rows, flux, group, groups):
    """The one-halo power of these very galaxies, and each group's bias-weighted intensity, at K_NODES."""
    z, mass, own, host = (
        np.asarray(catalogue[name])[rows] for name in ("redshift", "Mhost", "Mhalo", "host")
    )
    satellite = np.flatnonzero(own < mass)
    _, index = np.unique(host, return_inverse=True)
    weight = flux * haloes.halo_bias(SIDES_COSMOLOGY, mass, z)
    distance = SIDES_COSMOLOGY.comoving_distance(z[satellite])
    one_halo, intensity = [], []
    for k in 2 * np.pi * K_NODES / ARCMIN:
        profile = np.ones(z.size)
        profile[satellite] = haloes.nfw_transform(
            SIDES_COSMOLOGY, k / distance, mass[satellite], z[satellite]
        )
        one_halo.append(np.sum(np.bincount(index, flux * profile) ** 2) - np.sum((flux * profile) ** 2))
        intensity.append(np.bincount(group, weight * profile, groups))
    return np.array(one_halo) / GEOMETRY.area_sr, np.array(intensity).T / GEOMETRY.area_sr


def slab_power(z_near, z_far, beta=0):
    """The angular power of matter in a thin slab, without Limber's approximation, and with Kaiser's boost."""
    near, far = SIDES_COSMOLOGY.comoving_distance([max(z_near, 0), max(z_far, 1e-3)])
    along = np.linspace(0, 60 / (far - near), 1200)[:, None]
    k = np.hypot(along, 2 * np.pi * K_NODES / ARCMIN / ((near + far) / 2))
    window = np.sinc(along * (far - near) / (2 * np.pi)) ** 2
    power = SIDES_COSMOLOGY.linear_power(k, max((z_near + z_far) / 2, 0))
    power = power * (1 + beta * (along / k) ** 2) ** 2
    return np.trapezoid(power * window, along, axis=0) / np.pi / ((near + far) / 2) ** 2


def slabs(component, channel):
    if component == "continuum":
        return np.c_[SHELL_EDGES[:-1], SHELL_EDGES[1:]]
    nu = GEOMETRY.frequencies[channel]
    return np.array(
        [(rest / (nu + 0.5) - 1, rest / (nu - 0.5) - 1) for rest in CLUSTERED[component].values()]
    )


def measure(sky):
    catalogue, found = sky.catalogue, {}
    z, mass, rate = (np.asarray(catalogue[name]) for name in ("redshift", "Mstar", "SFR"))
    found["counts"] = (
        np.array([z.size, np.sum(rate > 0), np.sum(catalogue["issb"])]) * 1.96 / GEOMETRY.area_deg2
    )
    edges = np.add.outer([0.5, 1, 2, 3, 4, 5, 6, 7], [-0.1, 0.1]).ravel()
    volumes = np.diff(SIDES_COSMOLOGY.comoving_distance(edges) ** 3) * GEOMETRY.area_sr / 3
    found["sfrd"] = (np.histogram(z, edges, weights=rate.astype(float))[0] / volumes)[::2]
    massive = np.flatnonzero(mass > 1e8)
    s850 = 1e3 * continuum_flux(catalogue, sky.model.dust, 299792.458 / 850, massive)[0]
    found["850"] = np.array([np.sum(s850 > limit) for limit in (2, 4, 6, 10)]) / GEOMETRY.area_deg2
    for name in POISSON:
        found["levels", name] = np.array([sky.levels(channel, name) for channel in THREE])
    return found


def measure_excess(sky):
    return {
        ("excess", name): [
            band_powers(sky.map(channel, name, beam=False))[2] / sky.levels(channel, name)[1]
            for channel in (THREE if name == "continuum" else CHANNELS)
        ]
        for name in ("continuum", "CO", "CII", "faint")
    }


def measure_clustering(sky, names):
    found = {}
    for name, channel in [(n, c) for n in names for c in (THREE[:1] if n == "continuum" else CHANNELS)]:
        rows, flux = sky.sources(channel, name)
        ranges = slabs(name, channel)
        group = np.searchsorted(ranges[:, 1], np.asarray(sky.catalogue["redshift"])[rows])
        poisson = flux @ flux / GEOMETRY.area_sr
        found["mean", name, channel] = flux.sum() / GEOMETRY.area_sr
        found["measured", name, channel] = band_powers(sky.map(channel, name, beam=False)) - poisson
        terms = halo_terms(sky.catalogue, rows, flux, group, len(ranges))
        found["one halo", name, channel], found["intensity", name, channel] = terms
    return found


def over_fields(one_field, count):
    results = defaultdict(list)
    for field in range(count):
        for key, value in one_field(field).items():
            results[key].append(value)
    return {key: np.array(values) for key, values in results.items()}


@pytest.fixture(scope="module")
def fields():
    """At rest, since `halo_terms` leaves out the orbits of satellites, which matter at low redshift."""

    def one_field(field):
        sky = MockSky.draw(GEOMETRY, MODEL.changed({"clustering.velocities": False}), (3, field))
        return measure(sky) | measure_excess(sky) | measure_clustering(sky, ("continuum", "CO", "CO_faint"))

    return over_fields(one_field, FIELDS)


@pytest.fixture(scope="module")
def cii_fields():
    """[CII] varies by 25% between fields, so it needs more of them; they hold only its own redshifts.

    Their galaxies move, as they do by default.
    """

    def one_field(field):
        sky = MockSky.draw(GEOMETRY, MODEL.changed({"z_range": (5.2, 7.05)}), (3, field))
        levels = {("levels", name): [sky.levels(c, name) for c in THREE] for name in ("CII_DL14", "CII_L18")}
        return levels | measure_clustering(sky, ["CII"])

    return over_fields(one_field, 8 * FIELDS)


@pytest.fixture(scope="module")
def routes(public_data):
    """Unclustered fields, as the reference values are, with the built-in forms and with SIDES's tables."""
    tabulated = MODEL.changed(
        {
            "dust.main_sequence_templates": DustTemplates.read(sides.MAIN_SEQUENCE.fetch()),
            "dust.starburst_templates": DustTemplates.read(sides.STARBURST.fetch()),
            "lensing": MagnificationTable.read(sides.LENSING.fetch()),
        }
    )

    def one_field(field):
        sky = MockSky.draw(GEOMETRY, MODEL.changed({"clustering.enabled": False}), (4, field))
        same = complete_catalogue(sky.catalogue["redshift", "ra", "dec", "Mstar"], tabulated, (4, field))
        tables = measure(replace(sky, catalogue=same, model=tabulated))
        return measure(sky) | {("tables", key): value for key, value in tables.items()}

    return over_fields(one_field, FIELDS)


@pytest.fixture(params=["fields", "routes"])
def either(request):
    if request.param == "routes":
        print("\nunclustered")
        return request.getfixturevalue("routes")
    print("\nclustered")
    return request.getfixturevalue("fields") | request.getfixturevalue("cii_fields")


def test_counts_and_star_formation_history(either):
    counts, sfrd, bright = (either[key].mean(axis=0) for key in ("counts", "sfrd", "850"))
    print("galaxies", counts.round(), "\nlog SFRD", np.log10(sfrd).round(3), "\n850 micron", bright.round(1))
    assert counts == pytest.approx([5.54e6, 5.35e6, 1.57e5], rel=0.01)
    # The references have two or three figures; z = 7 is a kink in the mass function.
    assert np.log10(sfrd) == pytest.approx([-1.42, -1.14, -1.07, -1.07, -1.24, -1.52, -1.80, -2.2], abs=0.05)
    # The references are of a few fields, each with 30 sources above 10 mJy.
    assert bright == pytest.approx([1790, 390, 120, 15], rel=0.12, abs=3)


def test_mean_intensities(either):
    means = {name: either["levels", name][..., 0] for name in MEAN}
    for name, mean in means.items():
        error = mean.std(axis=0) / np.sqrt(len(mean)) / MEAN[name]
        print(
            name, mean.mean(axis=0).round(1), (mean.mean(axis=0) / MEAN[name]).round(3), "+-", error.round(3)
        )
    for name, mean in means.items():
        assert mean.mean(axis=0) == pytest.approx(MEAN[name], rel=0.1), name


def test_poisson_levels(either):
    levels = {name: either["levels", name][..., 1] for name in POISSON}
    for name, level in levels.items():
        print(name, *("{:.3g} ({:.3g}-{:.3g})".format(*np.percentile(c, [50, 16, 84])) for c in level.T))
    for name, level in levels.items():
        low, high = np.transpose(POISSON[name])
        assert ((low < np.median(level, axis=0)) & (np.median(level, axis=0) < high)).all(), name


def test_built_in_forms_agree_with_the_tables(routes):
    print("\n850 micron with the tables", routes["tables", "850"].mean(axis=0).round(1))
    for name in POISSON:
        ratio = np.median(routes["levels", name] / routes["tables", ("levels", name)], axis=0)
        print(name, "mean", ratio[:, 0].round(3), "Poisson", ratio[:, 1].round(3))
        assert ratio[:, 0] == pytest.approx(1, abs=0.05)
        assert ratio[:, 1] == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("name", ["continuum", *CLUSTERED])
def test_clustering_power_is_the_halo_model_s(request, name):
    fields = request.getfixturevalue("cii_fields" if name == "CII" else "fields")
    ratios, shares = [], []
    for channel in [THREE[0]] if name == "continuum" else CHANNELS:
        biased = fields["intensity", name, channel].mean(axis=0)
        # The growth rate is within 1% of 1 at [CII]'s redshifts.
        beta = fields["mean", name, channel].mean() / biased[0] if name == "CII" else 0
        matter = np.array([slab_power(*slab, beta) for slab in slabs(name, channel)])
        two_halo = by_bin(np.sum(biased**2 * matter, axis=0))
        predicted = two_halo + by_bin(fields["one halo", name, channel].mean(axis=0))
        ratios.append(fields["measured", name, channel] / predicted)
        shares.append(two_halo / predicted)
    ratio = np.mean(ratios, axis=0)
    error = ratio.std(axis=0) / np.sqrt(len(ratio))
    print(
        f"\n{name}",
        ratio.mean(axis=0).round(3),
        "+-",
        error.round(3),
        "two-halo",
        np.mean(shares, 0).round(2),
    )
    assert ratio.mean(axis=0) == pytest.approx(1, abs=0.15)


def test_clustering_against_sides(fields):
    """SIDES's figures are read from plots of one field, so they are held only to 25%."""
    sides_ratio = {"continuum": 1.5, "CO": 1.5, "CII": 1.4, "faint": 1.85}
    excess = {name: np.percentile(fields["excess", name].mean(axis=1), [50, 16, 84]) for name in sides_ratio}
    print("\nP(0.12-0.24) / Poisson", {name: values.round(2).tolist() for name, values in excess.items()})
    for name, target in sides_ratio.items():
        assert excess[name][0] == pytest.approx(target, rel=0.25)
