"""Small observations of a sky whose 3D spectra are known in closed form.

They judge `measure`, so they share none of its code for distances, beams, fields, masks or noise. The line is
a Gaussian field plus unclustered sources. The survey has those sources, and as many galaxies that follow the
field. Maps are cut from a wider sky, and channels are top hats at their own distances.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from astropy.cosmology import Planck18
from astropy.table import Table
from scipy import fft

from faintline.calibration import Estimator3D, Recipe
from faintline.cleaning import Cleaning, Masking
from faintline.records.cubes import Cube, Geometry

CII_GHZ, CO32_GHZ, CO43_GHZ = 1900.54, 345.79599, 461.04077
SIDE, WIDE, PIXEL_ARCSEC = 48, 60, 60.0
GEOMETRY = Geometry.regular(
    (SIDE, SIDE), pixel_arcsec=PIXEL_ARCSEC, band_GHz=(272, 287.5), channel_GHz=0.5, dish_m=1.8
)
K_EDGES = (0.06, 0.12, 0.2, 0.3, 0.45, 0.7)
LINE_BIAS, SOURCE_FLUX, DENSITY = 400.0, 8000.0, 0.006  # Jy/sr; Jy/sr Mpc^3; of each kind, in 1/Mpc^3
MASKING = Masking(mass_limits=None, lines=("CO32",), redshift_error=0)


def field_power(k):
    """In Mpc^3. It falls by a factor of 30 across the bins."""
    return 250 / (1 + (k / 0.1) ** 2)


def true_power(pair, k):
    """For a `pair` of "map" and "galaxies". Fluxes are exponential, and half the galaxies shine."""
    return {
        ("map", "map"): LINE_BIAS**2 * field_power(k) + 2 * SOURCE_FLUX**2 * DENSITY,
        ("map", "galaxies"): (LINE_BIAS * field_power(k) + SOURCE_FLUX) / 2,
        ("galaxies", "galaxies"): field_power(k) / 4 + 1 / (2 * DENSITY),
    }[pair]


def true_power_of_lines(pair, k):
    """For a `pair` of "map" and "second" in `observe_two_lines`."""
    return (LINE_BIAS**2 * field_power(k)) * {"map map": 1, "map second": 0.6, "second second": 0.61}[
        " ".join(pair)
    ]


def expected(data, power=true_power):
    """The true `power` in each row of some measured spectra, through their windows."""
    modes, found = data.modes, np.zeros(data.value.size)
    for pair in set(map(tuple, data.row_fields.tolist())):
        sums = np.bincount(modes.row, modes.weight * power(pair, np.hypot(modes.k_perp, modes.k_par)))
        found = np.where((data.row_fields == pair).all(axis=1), sums, found)
    return found


def recipe(cleaning=None, **changes):
    """One that masks the interlopers. `changes` are more of its fields."""
    keys = {"masking": MASKING, "power_3d": Estimator3D(k_edges=K_EDGES)} | changes
    return Recipe(GEOMETRY, cleaning or Cleaning("polynomial"), **keys)


@dataclass(frozen=True)
class Observed:
    splits: list
    weights: np.ndarray
    interlopers: Table
    galaxies: Table


@cache
def _edges():
    """The channels' edges as redshifts and as distances, by rising frequency."""
    z = CII_GHZ / np.append(GEOMETRY.frequencies - 0.25, GEOMETRY.frequencies[-1] + 0.25) - 1
    return z, Planck18.comoving_distance(z).value


def observe(seed, *, splits=2, noise=300.0, gains=None, depths=None, response=None, dust=1.0, line=1.0):
    """A split has the sky times its gain, and `noise`, its least rms in Jy/sr, times its depth."""
    rng, nu, (z, distance) = np.random.default_rng(seed), GEOMETRY.frequencies, _edges()
    middle, depth = (distance[1:] + distance[:-1]) / 2, -np.diff(distance)
    pixel = middle * np.radians(PIXEL_ARCSEC / 3600)
    fy, fx = fft.fftfreq(WIDE)[:, None], fft.rfftfreq(WIDE)
    field = _field(rng, middle, depth, np.hypot(fy, fx) * 2 * np.pi / pixel.mean(), pixel.mean())
    volume = pixel**2 * depth

    def points(channel, amounts):
        """The transforms of sources at random places, and those places in pixels."""
        y, x = rng.uniform(-0.5, WIDE - 0.5, (2, channel.size))
        down, across = np.exp(-2j * np.pi * fy * y) * amounts, np.exp(-2j * np.pi * np.outer(x, fx))
        return (
            np.array([down[:, channel == c] @ across[channel == c] for c in range(channel.max() + 1)]),
            y,
            x,
        )

    shining = np.repeat(np.arange(nu.size), rng.poisson(DENSITY * volume * WIDE**2))
    sources, y, x = points(shining, rng.exponential(SOURCE_FLUX, shining.size) / volume[shining])
    nearer = np.repeat(np.arange(nu.size), 12)
    interlopers, near_y, near_x = points(nearer, rng.exponential(3000, nearer.size))
    sky = line * (LINE_BIAS * field + sources) + interlopers
    # Dust follows the field, and has bright sources of its own with two other slopes.
    for slope, light in ((3.5, 2e4 * field.mean(axis=0)), (2.5, None), (3.8, None)):
        light = points(np.zeros(300, int), rng.exponential(2e4, 300))[0][0] if light is None else light
        sky = sky + (nu[:, None, None] / 280) ** slope * dust * light
    sky = _through_the_beam(sky, GEOMETRY)
    if response:
        padded = np.pad(sky, [(1, 1), (0, 0), (0, 0)], "reflect", reflect_type="odd")
        sky = sum(share * padded[start : start + nu.size] for start, share in enumerate(response))

    in_pixels = fft.irfft2(field * np.sinc(fy) * np.sinc(fx))
    counts = rng.poisson(DENSITY * volume[:, None, None] * np.maximum(1 + in_pixels, 0))
    channel, row, column = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(counts.shape))
    channel = np.append(shining, channel)
    y, x = (np.append(a, b + rng.uniform(-0.5, 0.5, b.size)) for a, b in ((y, row), (x, column)))
    galaxies = _table(y, x, z[channel] + rng.uniform(size=channel.size) * np.diff(z)[channel])

    radius = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2)) / (SIDE / 2)
    rms = np.where(radius < 1.2, 1 + 0.7 * radius**4, np.nan) * (1 + 0.3 * np.cos(nu / 2)[:, None, None] ** 2)
    rms[11] = np.nan
    cubes = [
        Cube((gain * sky + level * noise * rms * rng.standard_normal(sky.shape)).astype("f4"), GEOMETRY, True)
        for gain, level in zip(gains or [1] * splits, depths or [1] * splits, strict=True)
    ]
    return Observed(
        cubes, np.nan_to_num(rms**-2), _table(near_y, near_x, CO32_GHZ / nu[nearer] - 1), galaxies
    )


def observe_two_lines(seed, noise=300.0):
    """Two splits, and their recipe. CO(4-3) has 0.6 of CO(3-2)'s field, and 0.5 of another like it."""
    geometry = Geometry.regular(
        (SIDE, SIDE), pixel_arcsec=PIXEL_ARCSEC, band_GHz=(102, 147), channel_GHz=0.4, dish_m=4.0
    )
    rng, nu = np.random.default_rng(seed), geometry.frequencies
    is_second = nu > 122
    rest = np.where(is_second, CO43_GHZ, CO32_GHZ)
    far, near = (Planck18.comoving_distance(rest / (nu + side) - 1).value for side in (-0.2, 0.2))
    pixel = Planck18.comoving_distance(CO32_GHZ / 106.5 - 1).value * np.radians(PIXEL_ARCSEC / 3600)
    k_perp = np.hypot(fft.fftfreq(WIDE)[:, None], fft.rfftfreq(WIDE)) * 2 * np.pi / pixel
    shared, own = (_field(rng, (far + near) / 2, far - near, k_perp, pixel) for _ in range(2))
    sky = LINE_BIAS * np.where(is_second[:, None, None], 0.6 * shared + 0.5 * own, shared)
    dust = 2e4 * shared.mean(axis=0) * (nu[:, None, None] / 120) ** 3.5
    sky = _through_the_beam(sky + dust, geometry)
    splits = [Cube(rng.normal(sky, noise).astype("f4"), geometry, True) for _ in range(2)]
    estimator = Estimator3D((103, 110), K_EDGES, second_line="CO43")
    return splits, Recipe(geometry, Cleaning("polynomial", threads=1), None, "CO32", power_3d=estimator)


def _through_the_beam(transforms, geometry):
    """The maps, cut from the wider sky."""
    sigma = geometry.beam_fwhm_arcsec[:, None, None] / PIXEL_ARCSEC / np.sqrt(8 * np.log(2))
    cycles = np.hypot(fft.fftfreq(WIDE)[:, None], fft.rfftfreq(WIDE))
    return fft.irfft2(transforms * np.exp(-2 * (np.pi * sigma * cycles) ** 2))[:, :SIDE, :SIDE]


def _field(rng, middle, depth, k_perp, pixel):
    """The transform of its mean in each channel, from waves up to three times the channels' Nyquist."""
    length = 1.5 * depth.sum()
    k_par = 2 * np.pi / length * np.arange(int(1.5 * length / depth.mean()))
    k_par, power = k_par[:, None], field_power(np.hypot(k_par[:, None, None], k_perp))
    power[1:] *= 2
    waves = np.sinc(k_par * depth / (2 * np.pi)) * [np.cos(k_par * middle), np.sin(k_par * middle)]
    white = fft.rfft2(rng.standard_normal((2, len(k_par), WIDE, WIDE), np.float32))
    return np.tensordot(waves, white * np.sqrt(power / (pixel**2 * length)), ([0, 1], [0, 1]))


def _table(y, x, redshift):
    ra, dec = GEOMETRY.wcs.wcs_pix2world(x, y, 0)
    return Table({"ra": ra, "dec": dec, "redshift": redshift}, meta={"SYNTHET": True})
