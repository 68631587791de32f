"""Light cones of a line and of galaxies, made with none of the estimator's code.

Clustering is a sum of plane waves, at the angles that each channel's distance gives them. Sources lie
anywhere, and are seen through each channel's beam. Nothing is periodic on the field.
"""

from dataclasses import dataclass, replace

import numpy as np

from faintline.physics.cosmology import Cosmology
from faintline.records.cubes import Geometry
from faintline.spectra import Box

CII = 1900.5369
COSMOLOGY = Cosmology()


def small_geometry(shape=(28, 36), band=(905, 1005), channels=32, pixel_arcsec=300.0, fwhm_pixels=2.0):
    """By default [CII] near z = 1, in a box almost as deep as one can be."""
    step = (band[1] - band[0]) / (channels - 1)
    geometry = Geometry.regular(
        shape, pixel_arcsec=pixel_arcsec, band_GHz=(band[0], band[1] + step / 9), channel_GHz=step
    )
    return replace(
        geometry, beam_fwhm_arcsec=fwhm_pixels * pixel_arcsec * np.mean(band) / geometry.frequencies
    )


def depth_and_mask(geometry, seed=0):
    """Inverse variances of an oval field that is deepest in the middle, with flagged channels and holes."""
    rng = np.random.default_rng(seed)
    channels, ny, nx = geometry.cube_shape
    y, x = np.meshgrid(np.linspace(-1, 1, ny), np.linspace(-1, 1, nx), indexing="ij")
    weights = np.exp(-(x**2 + y**2)) * (x**2 + y**2 < 1.1) * rng.uniform(0.6, 1, (channels, 1, 1))
    weights[[channels // 3, channels // 3 + 1, -4]] = 0
    weights[: channels // 4, :, : nx // 4] *= 0.3  # a feed that is poor in part of the band
    for channel, down, across in rng.uniform([0, -1, -1], [channels, 1, 1], (4 * channels, 3)):
        weights[int(channel), np.hypot((y - down) * ny, (x - across) * nx) < 4] = 0
    return weights


@dataclass
class LightCone:
    """P = I^2 (b + f mu^2)^2 P_m + P_shot at `z`. Galaxies are the sources, with `density` in 1/Mpc^3."""

    geometry: Geometry
    z: float
    intensity: float
    bias: float
    shot: float
    galaxy_bias: float = 1.5
    density: float = 2e-3
    scatter_dex: float = 0.2
    rest_GHz: float = CII

    def __post_init__(self):
        self.far, self.near = COSMOLOGY.comoving_distance(
            self.rest_GHz / np.array(self.geometry.channel_edges) - 1
        )
        self.angle = np.radians(self.geometry.pixel_arcsec / 3600)
        self.volumes = self.angle**2 * (self.far**3 - self.near**3) / 3
        self.sigma = self.geometry.beam_fwhm_arcsec / self.geometry.pixel_arcsec / np.sqrt(8 * np.log(2))
        self.growth = float(COSMOLOGY.growth_rate(self.z))
        self.mean_light = np.sqrt(self.shot / self.density / np.exp((self.scatter_dex * np.log(10)) ** 2))
        if self.intensity:
            self._prepare_waves()

    def _prepare_waves(self):
        """They repeat beyond the field, and reach past the pixels' and the channels' Nyquist wavenumbers."""
        channels, *sides = self.geometry.cube_shape
        chi, depth = (self.far + self.near) / 2, self.far - self.near
        step_perp, step_par = np.pi / (max(sides) * self.angle * chi.mean()), 2 * np.pi / (1.3 * depth.sum())
        kx = step_perp * (np.arange(-1.5 * max(sides), 1.5 * max(sides)) + 0.5)
        kz = step_par * (np.arange(4 * channels) + 0.5)
        k = np.sqrt(kz[:, None, None] ** 2 + kx[:, None] ** 2 + kx**2).reshape(kz.size, -1)
        table = np.geomspace(k.min(), k.max(), 2000)
        power = np.interp(k, table, COSMOLOGY.matter_power(table, self.z))
        self.size = np.sqrt(2 * power * step_par * step_perp**2 / (2 * np.pi) ** 3).astype("f4")
        self.kaiser = (self.growth * (kz[:, None] / k) ** 2).astype("f4")
        along = np.exp(1j * np.outer(chi, kz)) * np.sinc(np.outer(depth, kz) / (2 * np.pi))
        self.along = along.astype("c8")
        turn = (chi * self.angle)[:, None, None] * kx  # in a pixel
        beam, pixel = np.exp(-((turn * self.sigma[:, None, None]) ** 2) / 2), np.sinc(turn / (2 * np.pi))
        phases = [np.exp(1j * turn * (np.arange(side)[:, None] - side / 2)) for side in sides]
        self.in_beams, self.in_pixels = (
            [(kept * each).astype("c8") for each in phases] for kept in (beam, pixel)
        )

    def power(self, pair, k_perp, k_par):
        k = np.hypot(k_perp, k_par)
        mu2 = self.growth * (k_par / k) ** 2
        factors = {
            "map": self.intensity * (self.bias + mu2),
            "galaxies": bool(self.intensity) * (self.galaxy_bias + mu2),
        }
        shot = [1 / self.density, self.mean_light, self.shot][list(pair).count("map")]
        return factors[pair[0]] * factors[pair[1]] * COSMOLOGY.matter_power(k, self.z) + shot

    def _clustering(self, waves, bias, down, across):
        planes = self.along @ (waves * (np.float32(bias) + self.kaiser))
        return (down @ planes.reshape(len(down), down.shape[2], -1) @ across.transpose(0, 2, 1)).real

    def sources(self, rng):
        """Their distance, y, x and light, within a margin about the field."""
        sides = np.array(self.geometry.shape) + 10
        count = rng.poisson(self.density * self.volumes.sum() * sides.prod())
        distance = np.cbrt(rng.uniform(self.near.min() ** 3, self.far.max() ** 3, count))
        y, x = rng.uniform(0, sides, (count, 2)).T - 5.5
        spread = self.scatter_dex * np.log(10)
        return distance, y, x, self.mean_light * rng.lognormal(-(spread**2) / 2, spread, count)

    def maps_of(self, distance, y, x, light):
        """The line's cube and the galaxies' overdensity."""
        cube, counts = np.zeros((2, *self.geometry.cube_shape))
        edges = [np.arange(side + 1) - 0.5 for side in self.geometry.shape]
        for channel, sigma in enumerate(self.sigma):
            own = (distance >= self.near[channel]) & (distance < self.far[channel])
            down, across = (
                np.exp(-(((np.arange(side)[:, None] - place[own]) / sigma).astype("f4") ** 2 / 2).clip(0, 30))
                for side, place in zip(self.geometry.shape, (y, x), strict=True)
            )
            cube[channel] = down * light[own] @ across.T / (2 * np.pi * sigma**2)
            counts[channel] = np.histogram2d(y[own], x[own], edges)[0]
        volumes = self.volumes[:, None, None]
        return cube / volumes, counts / (self.density * volumes) - 1

    def draw(self, rng):
        cube, galaxies = self.maps_of(*self.sources(rng))
        if self.intensity:
            waves = self.size * rng.standard_normal((*self.size.shape, 2), "f4").view("c8")[..., 0]
            cube += self.intensity * self._clustering(waves, self.bias, *self.in_beams)
            galaxies += self._clustering(waves, self.galaxy_bias, *self.in_pixels)
        return cube, galaxies

    def noise(self, rng, weights, power):
        """White, with the spectrum `power` where the weight is 1, and NaN where it is 0."""
        variance = power / self.volumes.mean() / np.where(weights > 0, weights, np.nan)
        return rng.standard_normal(weights.shape) * np.sqrt(variance)


def through_windows(data, power):
    """What the rows of `data` should be for `power(pair, k_perp, k_par)`."""
    grid = data.windows.k_perp[:, None], data.windows.k_par
    pairs = list(map(tuple, data.row_fields.tolist()))
    spectra = {pair: power(pair, *grid) for pair in set(pairs)}
    return np.array(
        [np.sum(window * spectra[pair]) for window, pair in zip(data.windows.weight, pairs, strict=True)]
    )


def periodic_box(shape, depth=1.0, pixel=1.0):
    """A Cartesian one, with no beam."""
    even = np.ones(shape[0])
    position = COSMOLOGY.comoving_distance(1.0) + depth * (np.arange(shape[0]) - shape[0] / 2)
    return Box(1.0, COSMOLOGY, shape[1:], position, depth * even, pixel * even, 0 * even, pixel, True)


def powerbox_power(cube, lengths, edges, other=None):
    """That of powerbox over the same modes: from above k_perp = 0 to below the pixels' Nyquist wavenumber."""
    from powerbox import get_power

    y, x = (np.fft.fftshift(np.fft.fftfreq(side)) for side in cube.shape[1:])
    cycles = np.hypot(y[:, None], x)
    kept = np.broadcast_to((cycles > 0) & (cycles < 0.5), cube.shape).astype(float)
    return get_power(cube, lengths, deltax2=other, bins=edges, k_weights=kept, nthreads=1).power
