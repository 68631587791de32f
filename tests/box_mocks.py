"""Light cones of a line and of galaxies, made with none of the estimator's code.

Clustering is a sum of plane waves, at the angles that each channel's distance gives them. Sources lie
anywhere, and are seen through each channel's beam. Nothing is periodic on the field.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import chi2

from faintline import Analysis, LineCube, LineModel, Power3DLikelihood, Sky, Uniform
from faintline.physics.cosmology import Cosmology
from faintline.records.cubes import Geometry
from faintline.spectra import Box, BoxEstimator, BoxField, Shells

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
        if not self.intensity:
            return
        channels, *sides = self.geometry.cube_shape
        chi, depth = (self.far + self.near) / 2, self.far - self.near
        longest = max(sides)
        steps = [np.pi / (longest * self.angle * chi.mean())] * 2
        ky = kx = steps[0] * (np.arange(-1.5 * longest, 1.5 * longest) + 0.5)
        step = 2 * np.pi / (1.3 * depth.sum())
        kz = step * (np.arange(4 * channels) + 0.5)
        k = np.sqrt(kz[:, None, None] ** 2 + ky[:, None] ** 2 + kx**2).reshape(kz.size, -1)
        table = np.geomspace(k.min(), k.max(), 2000)
        power = np.interp(k, table, COSMOLOGY.matter_power(table, self.z))
        self.size = np.sqrt(2 * power * step * np.prod(steps) / (2 * np.pi) ** 3).astype("f4")
        self.kaiser = (self.growth * (kz[:, None] / k) ** 2).astype("f4")
        self.along = (np.exp(1j * np.outer(chi, kz)) * np.sinc(np.outer(depth, kz) / (2 * np.pi))).astype(
            "c8"
        )
        self.across = {}
        for galaxies in (False, True):
            for axis, (wave, side) in enumerate(zip((ky, kx), sides, strict=True)):
                turn = (chi * self.angle)[:, None, None] * wave
                kept = (
                    np.sinc(turn / (2 * np.pi))
                    if galaxies
                    else np.exp(-((turn * self.sigma[:, None, None]) ** 2) / 2)
                )
                self.across[galaxies, axis] = (
                    kept * np.exp(1j * turn * (np.arange(side)[:, None] - side / 2))
                ).astype("c8")

    def power(self, pair, k_perp, k_par):
        k = np.hypot(k_perp, k_par)
        mu2 = self.growth * (k_par / k) ** 2
        factors = {
            "map": self.intensity * (self.bias + mu2),
            "galaxies": bool(self.intensity) * (self.galaxy_bias + mu2),
        }
        shot = [1 / self.density, self.mean_light, self.shot][list(pair).count("map")]
        return factors[pair[0]] * factors[pair[1]] * COSMOLOGY.matter_power(k, self.z) + shot

    def _clustering(self, waves, bias, galaxies):
        down, across = (self.across[galaxies, axis] for axis in (0, 1))
        planes = (self.along @ (waves * (np.float32(bias) + self.kaiser))).reshape(
            len(down), down.shape[2], -1
        )
        return (down @ planes @ across.transpose(0, 2, 1)).real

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
            cube += self.intensity * self._clustering(waves, self.bias, False)
            galaxies += self._clustering(waves, self.galaxy_bias, True)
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


class Survey:
    """A masked, smoothed, noisy cube of a modelled line in three splits, and a catalogue on part of it."""

    bins = Shells([0.02, 0.05, 0.08, 0.12, 0.18, 0.26, 0.36, 0.45], (0, 2, 4))

    def __init__(self, noise=1.0, **cone):
        """Each split has `noise` times the line's shot noise, where it is deepest."""
        geometry = small_geometry()
        box = Box.of(geometry, CII)
        # Haloes of about one mass keep the shot noise below the clustering on the largest scales.
        line = LineModel(lambda M, z, r: 1e8 * r * np.exp(-(np.log(M / 3e12) ** 2)), widths=False)
        self.sky = Sky({"map": LineCube("CII", box.z)}, lines={"CII": line})
        moments = (self.sky.intensity, self.sky.line_bias, self.sky.shot_power)
        self.cone = LightCone(geometry, box.z, *(float(each("CII", box.z, r=1)) for each in moments), **cone)
        self.weights, self.noise = depth_and_mask(geometry), noise * self.cone.shot
        covered = np.arange(geometry.shape[0])[:, None] >= 5
        variance = 1 / (self.cone.density * self.cone.volumes[:, None, None])
        fields = {"map": BoxField(box, self.weights), "galaxies": BoxField(box, covered, variance, True)}
        self.estimator = BoxEstimator(fields, [self.bins])

    def observe(self, seed, gains=(1, 1, 1)):
        """The modes of each split, and then of the galaxies."""
        rng = np.random.default_rng(seed)
        cube, galaxies = self.cone.draw(rng)
        splits = [gain * cube + self.cone.noise(rng, self.weights, self.noise) for gain in gains]
        modes = [self.estimator.transform("map", split) for split in splits]
        return [*modes, self.estimator.transform("galaxies", galaxies)]

    def nulls(self, modes):
        """The PTEs of two splits' difference with the third split, and with the galaxies."""
        found = [self.estimator.null((modes[0] - modes[1]) * 0.5, other, self.bins) for other in modes[2:]]
        return [
            chi2.sf(each.value @ np.linalg.solve(each.matrix, each.value), each.value.size) for each in found
        ]

    def modelled(self, data, **options):
        """The cube's own rows, as the likelihood has them at one redshift: these skies do not evolve."""
        own = data.of_fields(["map"])
        windows = replace(own.windows, slices=np.full_like(own.windows.slices, self.cone.z))
        likelihood = Power3DLikelihood(replace(own, windows=windows), **options)
        return Analysis(self.sky, {"pk": likelihood}, {"r": Uniform(0, 2)}).predict(r=1)["pk"]

    def judge(self, seeds):
        """Figures of merit over the skies of these `seeds`."""
        spectra, nulls = [], []
        for seed in seeds:
            modes = self.observe(seed)
            spectra.append(self.estimator.spectra(modes, self.bins))
            nulls.append(self.nulls(modes))
        data = spectra[0]
        values, covariances = (
            np.array([getattr(each, name) for each in spectra]) for name in ("value", "matrix")
        )
        truth, root = through_windows(data, self.cone.power), np.sqrt(len(spectra))

        def amplitudes(rows, shape, base=0.0):
            """Of `shape`, in each sky with its own covariance: their mean, its error and the pulls' rms."""
            weights = np.linalg.solve(covariances[:, rows][:, :, rows], shape)
            found = np.sum(weights * (values[:, rows] - base), axis=1) / (weights @ shape)
            return found.mean(), found.std() / root, np.std((found - 1) * np.sqrt(weights @ shape))

        kinds = np.char.add(np.char.add(data.field1, " x "), data.field2)
        own = kinds == "map x map"
        quadrupole = data.multipole[own] == 2
        with_kaiser, without = (self.modelled(data, rsd=rsd)[quadrupole] for rsd in (True, False))
        residuals = values - truth
        return {
            "data": data,
            "kinds": kinds,
            "truth": truth,
            "mean": values.mean(axis=0),
            "error": values.std(axis=0) / root,
            "scatter": values.std(axis=0, ddof=1) / np.sqrt(np.einsum("sii->i", covariances) / len(spectra)),
            "chi2": np.mean(residuals * np.linalg.solve(covariances, residuals[..., None])[..., 0]),
            "amplitudes": {
                kind: amplitudes(kinds == kind, truth[kinds == kind]) for kind in dict.fromkeys(kinds)
            },
            "kaiser": amplitudes(own & (data.multipole == 2), with_kaiser - without, without),
            "nulls": np.transpose(nulls),
        }


def periodic_box(shape, depth=1.0, pixel=1.0):
    """A Cartesian one, with no beam."""
    even = np.ones(shape[0])
    return Box(
        1.0,
        COSMOLOGY,
        shape[1:],
        COSMOLOGY.comoving_distance(1.0) + depth * (np.arange(shape[0]) - shape[0] / 2),
        depth * even,
        pixel * even,
        0 * even,
        pixel,
        True,
    )


def powerbox_power(cube, lengths, edges, other=None):
    """That of powerbox over the same modes: from above k_perp = 0 to below the pixels' Nyquist wavenumber."""
    from powerbox import get_power

    y, x = (np.fft.fftshift(np.fft.fftfreq(side)) for side in cube.shape[1:])
    cycles = np.hypot(y[:, None], x)
    kept = np.broadcast_to((cycles > 0) & (cycles < 0.5), cube.shape).astype(float)
    return get_power(cube, lengths, deltax2=other, bins=edges, k_weights=kept, nthreads=1).power
