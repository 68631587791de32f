"""Peculiar velocities, against linear theory."""

import numpy as np
import pytest
from scipy import fft, integrate

from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.simulation import Geometry, MockSky, SkyModel, draw_catalogue
from faintline.simulation.density import Box, displacements

COSMOLOGY = Cosmology()
C_KM_S = 299792.458


def at_rest(catalogue):
    return (1 + np.asarray(catalogue["redshift"])) / (1 + np.asarray(catalogue["v_pec"], float) / C_KM_S) - 1


def test_the_flow_falls_into_what_is_dense():
    box = Box((32, 32, 32), (8.0, 8.0, 8.0), (64, 0, 0))
    along, y, _ = np.indices(box.padded_shape) + 0.5
    k_par, k_perp = 2 * np.pi * 2 / 320, 2 * np.pi * 3 / 256
    wave = np.cos(8 * (k_par * along + k_perp * y))
    at_faces = -k_par / (k_par**2 + k_perp**2) * np.sin(8 * (k_par * (along - 0.5) + k_perp * y))
    found = displacements((1 + 0.1 * wave).astype(np.float32), box)
    np.testing.assert_allclose(found, 0.1 * at_faces[:33], atol=0.01)  # of 0.56; the cells' own windows


def multipoles(seed, z_range, side_deg, k_edges):
    """The monopole at rest and what velocities add to P_0 and P_2, each over the matter's power."""
    geometry = Geometry.regular((32, 32), pixel_arcsec=side_deg * 3600 / 32)
    values = {"masses.log10_M_min": 10.0, "clustering.cell_arcmin": 5.0}
    catalogue = draw_catalogue(geometry, SkyModel(z_range=z_range).changed(values), seed, threads=1)
    catalogue = catalogue[catalogue["Mhalo"] == catalogue["Mhost"]]  # Kaiser's formula has no orbits
    near, far = COSMOLOGY.comoving_distance(z_range) + np.array([25, -25])
    y, x = geometry.pixel_coordinates(catalogue["ra"], catalogue["dec"])
    z, width = np.mean(z_range), np.radians(side_deg) * (near + far) / 2
    sides, shape = np.array([far - near, width, width]), np.array([int((far - near) / 8), 32, 32])
    cycles = np.ix_(*map(fft.fftfreq, shape))
    axes = [2 * np.pi * each * n / side for each, n, side in zip(cycles, shape, sides, strict=True)]
    k = np.sqrt(sum(each**2 for each in axes)) + 1e-9
    window = (np.sinc(cycles[0]) * np.sinc(cycles[1]) * np.sinc(cycles[2])) ** 2
    taper = np.sqrt(2) * np.sin(np.pi * (np.arange(32) + 0.5) / 32)  # sharp edges would mix the directions
    powers = []
    for redshift in at_rest(catalogue), catalogue["redshift"]:
        places = np.c_[COSMOLOGY.comoving_distance(redshift), y, x]
        counts = np.histogramdd(places, shape, [(near, far), (-0.5, 31.5), (-0.5, 31.5)])[0]
        modes = fft.fftn((counts / counts.mean(axis=(1, 2), keepdims=True) - 1) * np.outer(taper, taper))
        modes /= counts.size
        powers.append(sides.prod() * (np.abs(modes) ** 2 - 1 / counts.sum()) / window)
    rest, moving = powers / COSMOLOGY.linear_power(np.maximum(k, 1e-3), z)
    used = (k > k_edges[0]) & (k < k_edges[1]) & (axes[1] ** 2 + axes[2] ** 2 > 0)
    mu_squared = (axes[0] / k)[used] ** 2
    added = np.polynomial.legendre.legfit(np.sqrt(mu_squared), (moving - rest)[used], [0, 2, 4])
    return rest[used].mean(), added[0], added[2]


@pytest.mark.parametrize(
    ("skies", "z_range", "side_deg", "tolerance"),
    [
        (3, (0.8, 1.2), 5, 0.3),
        pytest.param(24, (0.8, 1.2), 7, 0.23, marks=pytest.mark.slow),
        pytest.param(80, (2.6, 3.4), 4, 0.15, marks=pytest.mark.slow),
    ],
)
def test_galaxies_have_kaisers_multipoles(skies, z_range, side_deg, tolerance):
    found = np.array([multipoles(seed, z_range, side_deg, (0.03, 0.09)) for seed in range(skies)])
    b, f = np.sqrt(found[:, 0].mean()), COSMOLOGY.growth_rate(np.mean(z_range))
    ratios = found[:, 1:] / [2 * b * f / 3 + f**2 / 5, 4 * b * f / 3 + 4 * f**2 / 7]
    mean, error = ratios.mean(axis=0), ratios.std(axis=0, ddof=1) / np.sqrt(skies)
    print(f"z = {z_range}: what velocities add to P_0 and P_2, over Kaiser's, is {mean} +- {error}")
    # Four standard errors, beyond the 10% that the flow's own spread damps at z = 1 and a 5% excess at z = 3.
    assert mean == pytest.approx([1, 1], abs=tolerance)


def test_satellites_orbit_at_the_speeds_of_jeans_equation(sky):
    galaxies = sky.catalogue[sky.catalogue["Mhost"] > 1e12]
    galaxies.sort(["host", "Mhalo"], reverse=True)
    _, first, group = np.unique(galaxies["host"], return_index=True, return_inverse=True)
    centrals = galaxies[first[group]]
    orbiting = (centrals["Mhalo"] == centrals["Mhost"]) & (galaxies["Mhalo"] < galaxies["Mhost"])
    orbiting &= galaxies["redshift"] > 0.1
    speed = np.asarray(galaxies["v_pec"] - centrals["v_pec"])[orbiting]
    mass, z = (np.asarray(galaxies[name], float)[orbiting] for name in ("Mhost", "redshift"))
    circular = np.sqrt(4.301e-9 * mass * (1 + z) / haloes.halo_radius(COSMOLOGY, mass))

    c = np.median(haloes.concentration(COSMOLOGY, mass, z))

    def enclosed(x):
        return (np.log1p(x) - x / (1 + x)) / (np.log1p(c) - c / (1 + c))

    def pull(x):
        """Jeans's equation for isotropic orbits in an NFW halo, integrated over the mass within c."""
        return c * enclosed(x) * min(x, c) ** 3 / (3 * x**3 * (1 + x) ** 2)

    variance = integrate.quad(pull, 0, 1e3, points=[c])[0] / (np.log1p(c) - c / (1 + c))
    assert np.std(speed / circular) == pytest.approx(np.sqrt(variance), rel=0.14)  # isothermal: 10% more


def test_velocities_move_lines_and_surveys_alike_and_nothing_else():
    geometry = Geometry.regular((21, 21), pixel_arcsec=20, band_GHz=(900, 940), dish_m=None)
    model = SkyModel(z_range=(0, 1.2)).changed({"masses.log10_M_min": 9})
    moving = MockSky.draw(geometry, model, 1, threads=1)
    still = draw_catalogue(geometry, model.changed({"clustering.velocities": False}), 1, threads=1)
    assert "v_pec" not in still.colnames
    assert np.array_equal(still["ra", "dec", "Mstar"], moving.catalogue["ra", "dec", "Mstar"])
    np.testing.assert_allclose(at_rest(moving.catalogue), still["redshift"], atol=1e-8)
    assert 100 < np.std(moving.catalogue["v_pec"]) < 800
    rows, _ = moving.sources(20, "CII")
    assert (geometry.channel_of(1900.5369 / (1 + moving.catalogue["redshift"][rows])) == 20).all()
    assert (geometry.channel_of(1900.5369 / (1 + still["redshift"][rows])) != 20).any()
