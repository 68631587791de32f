import numpy as np
import pytest
from scipy import fft
from scipy.spatial import KDTree

from faintline.physics import haloes
from faintline.physics.cosmology import Cosmology
from faintline.simulation import StellarMasses
from faintline.simulation.density import Box, lognormal_fields
from faintline.simulation.occupation import draw_occupants, nfw_offsets, shell_haloes

COSMOLOGY = Cosmology()


def test_lognormal_fields_have_mean_one_and_the_biased_power():
    box, rng, biases = Box((32, 48, 64), (4.0, 2.0, 2.0), (0, 0, 0)), np.random.default_rng(1), (1.0, 2.0)
    assert box.padded_shape == box.shape
    fields = np.array([list(lognormal_fields(COSMOLOGY, 3.0, box, biases, rng)) for _ in range(64)])
    # A box's mean varies by 8% for b = 2, so this is 3 sigma.
    assert fields.mean(axis=(0, 2, 3, 4), dtype=float) == pytest.approx(1, abs=0.03)
    cycles = np.ix_(*map(np.fft.fftfreq, box.shape))
    k = np.sqrt(sum((2 * np.pi * f / side) ** 2 for f, side in zip(cycles, box.cell, strict=True)))
    cell_window = np.sinc(cycles[0]) * np.sinc(cycles[1]) * np.sinc(cycles[2])
    power = np.abs(fft.fftn(fields, axes=(2, 3, 4))) ** 2 * cell_window**2 * np.prod(box.cell) / k.size
    for low, high in ((0.05, 0.2), (0.2, 0.5), (0.5, 1.2)):
        ring = (k > low) & (k < high)
        measured = np.mean(power[..., ring] / COSMOLOGY.linear_power(k[ring], 3.0), axis=(0, 2))
        assert measured == pytest.approx(np.square(biases), rel=0.11)  # 3 sigma for b = 2


def test_a_small_field_feels_modes_larger_than_itself():
    box, rng = Box((4, 4, 4), (4.0, 4.0, 4.0), (48, 80, 80)), np.random.default_rng(2)
    means = [next(lognormal_fields(COSMOLOGY, 3.0, box, [1.0], rng)).mean() for _ in range(400)]
    assert np.mean(means) == pytest.approx(1, abs=0.04)  # 3 sigma
    same_volume = 16**3 * COSMOLOGY.matter_density
    # A cube varies 4% less than a sphere, and 400 fields measure it to 4%.
    assert np.std(means) == pytest.approx(haloes.sigma(COSMOLOGY, same_volume, 3.0), rel=0.15)


def test_satellites_follow_the_nfw_profile():
    offsets = nfw_offsets(COSMOLOGY, np.full(100_000, 1e14), 1.0, np.random.default_rng(3))
    k = np.array([1.0, 3.0, 10.0])
    transform = np.cos(k[:, None, None] * offsets).mean(axis=-1)
    expected = haloes.nfw_transform(COSMOLOGY, k, 1e14, 1.0)
    np.testing.assert_allclose(transform, np.tile(expected[:, None], 3), atol=0.008)  # 3.5 sigma


@pytest.mark.parametrize(("z", "volume"), [(0.5, 3e6), (2.0, 5e6), (6.0, 2e7)])
def test_abundance_matching_keeps_the_mass_function_and_the_scatter(z, volume):
    masses, rng = StellarMasses(), np.random.default_rng(4)
    shell = shell_haloes(COSMOLOGY, masses, z)
    hosts = shell.draw_masses(shell.abundance, int(volume * shell.abundance.sum()), rng)
    _, _, galaxies = draw_occupants(COSMOLOGY, shell, hosts, rng)
    stellar, halo = np.log10(galaxies["Mstar"]), np.log10(galaxies["Mhalo"])
    counts, edges = np.histogram(stellar, np.arange(7, 12.1, 0.25))
    fine = np.linspace(edges[:-1], edges[1:], 50)
    expected = volume * np.trapezoid(masses.density(fine, z), fine, axis=0)
    # Poisson errors, and 2% for the satellites that come in the few largest hosts.
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected + 1) + 0.02 * expected).all()
    assert np.std(stellar[np.abs(halo - 11.2) < 0.02]) == pytest.approx(0.2, rel=0.1)


def test_faint_galaxies_sit_near_bright_ones(sky):
    catalogue = sky.catalogue
    y, x = sky.geometry.pixel_coordinates(catalogue["ra"], catalogue["dec"])
    z = np.asarray(catalogue["redshift"])

    def neighbours(shift):
        """Pairs within about 25 arcsec and one 1 GHz channel, at 0.5 < z < 2."""
        near = (z > 0.5) & (z < 2)
        place = np.c_[y / 2.5, x / 2.5, np.log1p(z) / 0.002]
        return KDTree(place[near & sky.bright]).count_neighbors(
            KDTree(place[near & ~sky.bright] + shift), 1.0
        )

    assert neighbours([0, 0, 0]) > 3 * neighbours([0, 0, 10])
