"""Cube x galaxies and stacks, against the closed forms of SYNTHETIC skies that are drawn here.

python benchmarks/galaxy_crosses.py [FIRST_SEED [SKIES]]

Galaxies of one luminosity lie in Gaussian groups, and the groups lie at random. With n galaxies and n_g
groups in a Mpc^3, P(k) = 1 / n + exp(-k^2 s^2) / n_g. The cross-power is that times the mean intensity.
"""

import sys
import time

import numpy as np
from astropy.table import Table
from scipy.special import ndtr

import faintline
from faintline.cleaning import Cleaning
from faintline.physics.cosmology import Cosmology
from faintline.pipeline import Estimator3D, GalaxySurvey, Recipe, stack_cube
from faintline.records.cubes import Cube, Geometry

C_KM_S, REST_GHZ, ARCSEC = 299792.458, 1900.5369, np.pi / 648000
COSMOLOGY = Cosmology()
GEOMETRY = Geometry.regular((81, 81), pixel_arcsec=20, band_GHz=(835.1, 944), channel_GHz=3.3, dish_m=2)
RECIPE = Recipe(GEOMETRY, cleaning=Cleaning("none"), masking=None, line="CII", power_3d=Estimator3D())
CHANNELS, SIDE, _ = GEOMETRY.cube_shape
MIDDLE = (SIDE - 1) / 2
# In pixels. A cube's stated beam is its whole resolution, which includes the averaging into pixels.
TELESCOPE_SIGMAS = np.sqrt((GEOMETRY.beam_sigma_arcsec / GEOMETRY.pixel_arcsec) ** 2 - 1 / 12)
NEAR, FAR = COSMOLOGY.comoving_distance([0.95, 1.34])  # room for redshifts to scatter into the band
WIDTH_MPC = 44.0
GALAXIES, GROUPS, GROUP_MPC = 4e-3, 2e-3, 1.0
INTENSITY, TIM_NOISE = 4e3, 1.14e6  # Jy/sr

# The map is deepest where the survey is, so that a wrong selection biases their cross-power.
DEPTH = np.linspace(0.1, 1, SIDE) * np.ones((SIDE, 1))


def completeness(channel, y, x):
    """It rises across the map, and has a hole and a step in redshift."""
    hole = np.hypot(np.round(y) - 30, np.round(x) - 50) < 10
    return np.interp(x, (0, SIDE), (0.2, 1)) * ~hole * np.where(channel > 15.5, 1.0, 0.4)


def places(rng, density, members=None):
    """The z, y and x of random points, or of groups about them with so many `members` on average."""
    sides = np.array([FAR - NEAR, WIDTH_MPC, WIDTH_MPC])
    points = (rng.random((rng.poisson(density * sides.prod()), 3)) - 0.5) * sides
    if members:
        points = np.repeat(points, rng.poisson(members, len(points)), axis=0)
        points += rng.normal(0, GROUP_MPC, points.shape)
    distance = points[:, 0] + (NEAR + FAR) / 2
    y, x = points[:, 1:].T / (distance * GEOMETRY.pixel_arcsec * ARCSEC) + MIDDLE
    return COSMOLOGY.redshift_at(distance), y, x


def channel_of(z):
    return (REST_GHZ / (1 + z) - GEOMETRY.frequencies[0]) / GEOMETRY.channel_widths[0]


def in_pixels(centres, sigma, edges):
    """The share of a Gaussian at each of `centres` that lies between these `edges`."""
    return np.diff(ndtr((edges - centres[:, None]) / sigma))


def cube_of(z, y, x, flux_Jy):
    """Narrow lines through the beam, in Jy/sr. `flux_Jy` is the mean across a channel."""
    cube, edges = np.zeros(GEOMETRY.cube_shape), np.arange(SIDE + 1) - 0.5
    channel, flux_Jy = np.round(channel_of(z)), np.broadcast_to(flux_Jy, z.shape)
    for number, sigma in enumerate(TELESCOPE_SIGMAS):
        own = channel == number
        cube[number] = flux_Jy[own] * in_pixels(y[own], sigma, edges).T @ in_pixels(x[own], sigma, edges)
    return cube / GEOMETRY.pixel_sr


def catalogue(z, y, x, **more):
    ra, dec = GEOMETRY.sky_coordinates(y, x)
    return Table({"ra": ra, "dec": dec, "redshift": z, **more})


def surveys(rng, z, y, x):
    """By name, surveys of the galaxies at these places."""

    def selected(z, y, x):
        return catalogue(z, y, x)[rng.random(z.size) < completeness(channel_of(z), y, x)]

    def scattered(sigma_z):
        return catalogue(z + sigma_z * rng.standard_normal(z.size), y, x, redshift_error=sigma_z)

    uneven, randoms = selected(z, y, x), selected(*places(rng, 20 * GALAXIES))
    return {
        "complete": GalaxySurvey.of(catalogue(z, y, x)),
        "uneven, with randoms": GalaxySurvey.of(uneven, randoms=randoms),
        "uneven, with a selection cube": GalaxySurvey.of(
            uneven, selection=completeness(*np.indices(GEOMETRY.cube_shape))
        ),
        "sigma_z = 0.002 (1 + z)": GalaxySurvey.of(scattered(0.002 * (1 + z))),
        "sigma_z from 0.002 to 0.006": GalaxySurvey.of(scattered(rng.uniform(0.002, 0.006, z.size))),
    }


def cross_powers(seed):
    """For each survey, the cross-power and its error in each bin, over the closed form that a fit expects."""
    rng = np.random.default_rng(seed)
    z, y, x = places(rng, GROUPS, GALAXIES / GROUPS)
    depth_Mpc = C_KM_S * (1 + z) ** 2 * GEOMETRY.channel_widths[0] / (COSMOLOGY.hubble(z) * REST_GHZ)
    line = cube_of(z, y, x, INTENSITY / (GALAXIES * COSMOLOGY.comoving_distance(z) ** 2 * depth_Mpc))
    noise = 0.02 * TIM_NOISE / np.sqrt(DEPTH)  # so low that a bias of 1% shows
    splits = [Cube(rng.normal(line, noise), GEOMETRY, synthetic=True) for _ in range(2)]
    found = {}
    for name, survey in surveys(rng, z, y, x).items():
        measured = faintline.measure(splits, RECIPE, galaxies=survey, weights=DEPTH, seed=seed).power_3d
        data, (box,) = measured.multipoles, measured.boxes
        data = data.select((data.field1 == "map") & (data.field2 == "galaxies"))
        modes, error_Mpc = data.modes, C_KM_S * box.galaxies["sigma_z"] / COSMOLOGY.hubble(box.z)
        power = 1 / GALAXIES + np.exp(-(modes.k_perp**2 + modes.k_par**2) * GROUP_MPC**2) / GROUPS
        damping = np.exp(-((modes.k_par * error_Mpc) ** 2) / 2)
        true = np.bincount(modes.row, modes.weight * INTENSITY * power * damping)
        found[name] = np.array([data.value, np.sqrt(data.variance)]) / true
    return found


def stacks(seed, flux_Jy):
    """The spectrum, image and flux of a stack at TIM's noise, each as its value, its error and its truth.

    With a flux, the galaxies lie at random, so that no neighbour adds to it. With none, they lie in groups,
    and the cube has the bright lines of other groups.
    """
    rng = np.random.default_rng([seed, 1])
    if flux_Jy:
        listed = places(rng, GALAXIES)
        cube = cube_of(*listed, flux_Jy)
    else:
        listed = places(rng, GROUPS / 2, 4)
        cube = cube_of(*places(rng, GROUPS / 2, 4), 0.05)
    cube = rng.normal(cube, TIM_NOISE / np.sqrt(DEPTH))
    stack = stack_cube(cube, GalaxySurvey.of(catalogue(*listed)).on(GEOMETRY, REST_GHZ), DEPTH)

    # A galaxy is anywhere in its pixel.
    steps = np.arange(len(stack.image)) - len(stack.image) // 2
    within, edges = np.linspace(-0.49, 0.49, 50), np.r_[steps - 0.5, steps[-1] + 0.5]
    profiles = [in_pixels(within, sigma, edges).mean(axis=0) for sigma in TELESCOPE_SIGMAS]
    image = flux_Jy * np.mean([np.outer(each, each) for each in profiles], axis=0)
    flux = image[np.hypot(steps[:, None], steps) * stack.pixel_arcsec <= stack.aperture_arcsec].sum()
    return {
        "spectrum": np.array([stack.spectrum, stack.spectrum_error, flux * (stack.offsets == 0)]),
        "image": np.array([stack.image, stack.image_error, image / GEOMETRY.pixel_sr / stack.in_line.sum()]),
        "flux": np.array([stack.flux, stack.flux_error, flux * stack.channel_km_s]),
    }


def mean_of(values):
    return f"{np.mean(values):.3f} +- {np.std(values, ddof=1) / np.sqrt(len(values)):.3f}"


if __name__ == "__main__":
    first = int(sys.argv[1]) if sys.argv[1:] else 1000
    count = int(sys.argv[2]) if sys.argv[2:] else 30
    print(f"SYNTHETIC DATA. Cross-powers over their closed form, in {count} skies")
    skies = [cross_powers(seed) for seed in range(first, first + count)]
    for name in skies[0]:
        value, error = np.stack([sky[name] for sky in skies], axis=1)
        mean = np.average(value, axis=1, weights=np.mean(error, axis=0) ** -2)
        print(f"  {name:30} {mean_of(mean)}; in each bin {np.round(value.mean(axis=0), 2)}")
    for flux_Jy in 0.02, 0.0:
        print(f"Stacks on lines of {1e3 * flux_Jy:g} mJy, in {5 * count} skies")
        skies = [stacks(seed, flux_Jy) for seed in range(first, first + 5 * count)]
        for name in skies[0]:
            value, error, true = np.stack([sky[name].reshape(3, -1) for sky in skies], axis=1)
            pulls = (value - true) / error
            line = (
                f"  {name:9} misses over errors: mean {pulls.mean():+.2f}, rms {np.mean(pulls**2) ** 0.5:.2f}"
            )
            if flux_Jy:
                line += f"; over the truth {mean_of(np.sum(value * true, axis=1) / np.sum(true**2, axis=1))}"
            print(line)
    print(f"{time.process_time():.0f} CPU s")
