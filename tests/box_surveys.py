"""Mock surveys of the light cones in box_mocks, and how well the 3D estimator measures many of them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from box_mocks import CII, COSMOLOGY, LightCone, depth_and_mask, small_geometry, through_windows
from scipy import stats
from scipy.ndimage import convolve1d, gaussian_filter

from faintline import Analysis, LineCube, LineModel, Power3DLikelihood, Sky, Uniform
from faintline.physics.cosmology import Cosmology
from faintline.spectra import Box, BoxEstimator, BoxField, Cells, Shells, Transfer

SHELLS = Shells([0.02, 0.05, 0.08, 0.12, 0.18, 0.26, 0.36, 0.45], (0, 2, 4))
CELLS = Cells([0.02, 0.08, 0.18, 0.4], [0, 0.02, 0.05, 0.1, 0.2])
WRONG_COSMOLOGY = Cosmology(h=0.75, Omega_c=0.33)


class Survey:
    """A masked, smoothed, noisy cube of a modelled line in three splits, and a catalogue on part of it."""

    def __init__(self, noise=1.0, fiducial=COSMOLOGY, sigma_z=0.0):
        """Each split has `noise` times the line's shot noise, where it is deepest."""
        geometry = small_geometry()
        z = Box.of(geometry, CII).z
        box = Box.of(geometry, CII, fiducial, z=z)
        # Haloes of about one mass keep the shot noise below the clustering on the largest scales.
        line = LineModel(lambda M, z, r: 1e8 * r * np.exp(-(np.log(M / 3e12) ** 2)), widths=False)
        self.sky = Sky({"map": LineCube("CII", z)}, lines={"CII": line})
        moments = (self.sky.intensity, self.sky.line_bias, self.sky.shot_power)
        self.cone = LightCone(geometry, z, *(float(each("CII", z, r=1)) for each in moments))
        self.weights, self.noise = depth_and_mask(geometry), noise * self.cone.shot
        covered = np.arange(geometry.shape[0])[:, None] >= 5
        variance = 1 / (self.cone.density * self.cone.volumes[:, None, None])
        galaxies = BoxField(box, covered, variance, galaxies=True, sigma_z=sigma_z)
        self.estimator = BoxEstimator(
            {"map": BoxField(box, self.weights), "galaxies": galaxies}, [SHELLS, CELLS]
        )

    def observe(self, seed, gains=(1, 1, 1)):
        """The modes of each split, and then of the galaxies."""
        rng = np.random.default_rng(seed)
        cube, galaxies = self.cone.draw(rng)
        splits = [gain * cube + self.cone.noise(rng, self.weights, self.noise) for gain in gains]
        modes = [self.estimator.transform("map", split) for split in splits]
        return [*modes, self.estimator.transform("galaxies", galaxies)]

    def nulls(self, modes):
        """The PTEs of two splits' difference with the third split, and with the galaxies."""
        found = [self.estimator.null((modes[0] - modes[1]) * 0.5, other, SHELLS) for other in modes[2:]]
        return [pte(each) for each in found]

    def modelled(self, data, **options):
        """The cube's own rows, as the likelihood has them at one redshift: these skies do not evolve."""
        own = data.of_fields(["map"])
        windows = replace(own.windows, slices=np.full_like(own.windows.slices, self.cone.z))
        likelihood = Power3DLikelihood(replace(own, windows=windows), **options)
        return Analysis(self.sky, {"pk": likelihood}, {"r": Uniform(0, 2)}).predict(r=1)["pk"]

    def kaiser(self, skies):
        """The amplitude in `skies` of the part of the cube's quadrupole that peculiar velocities give."""
        own = skies.of_pair("map", "map")
        quadrupoles = own.select(own.rows.multipole == 2)
        with_it, without = (self.modelled(quadrupoles.rows, rsd=rsd) for rsd in (True, False))
        return quadrupoles.amplitude(with_it - without, without)

    def truth(self, skies):
        """The rows of `skies` for the spectrum that they were drawn from."""
        return through_windows(skies.rows, self.cone.power)


class Amplitude(NamedTuple):
    """Its `mean` over the skies, the `error` of that, and the rms of its `pulls` about 1."""

    mean: float
    error: float
    pulls: float


@dataclass
class Skies:
    """The `values` and `covariances` of the same `rows`, measured in many skies."""

    rows: object
    values: np.ndarray
    covariances: np.ndarray

    @classmethod
    def of(cls, spectra):
        return cls(
            spectra[0],
            np.array([each.value for each in spectra]),
            np.array([each.matrix for each in spectra]),
        )

    def select(self, kept):
        return Skies(self.rows.select(kept), self.values[:, kept], self.covariances[:, kept][:, :, kept])

    def of_pair(self, first, second):
        return self.select((self.rows.field1 == first) & (self.rows.field2 == second))

    @property
    def scatter(self):
        """Each row's, over its stated error."""
        return self.values.std(axis=0, ddof=1) / np.sqrt(np.diag(self.covariances.mean(axis=0)))

    def biased(self, truth, errors):
        """Whether each row's mean is off by both 2% and so many of its own `errors`."""
        allowed = np.maximum(0.02 * np.abs(truth), errors * stats.sem(self.values))
        return np.abs(self.values.mean(axis=0) - truth) > allowed

    def chi2(self, truth):
        """Its mean, for one row."""
        residuals = self.values - truth
        return np.mean(residuals * np.linalg.solve(self.covariances, residuals[..., None])[..., 0])

    def amplitude(self, shape, base=0.0):
        """That of `shape` above `base`, fitted to each sky with its own covariance."""
        weights = np.linalg.solve(self.covariances, shape)
        found = np.sum(weights * (self.values - base), axis=1) / (weights @ shape)
        return Amplitude(
            found.mean(), stats.sem(found), np.sqrt(np.mean((found - 1) ** 2 * (weights @ shape)))
        )


PAIRS = [("map", "map"), ("map", "galaxies"), ("galaxies", "galaxies")]


class SmoothedSurvey:
    """Two splits and galaxies, of a Gaussian sky. Hann smoothing joins the channels of sky and noise.

    Patches mask the share `masked` of the cube. Each pixel then loses a polynomial of this `degree`, if any.
    """

    shells = Shells([0.03, 0.1, 0.17, 0.25, 0.33, 0.42])

    def __init__(self, masked, signal=0.0, degree=None, depths=(1, 1)):
        """`signal` is the sky's rms before the beam, and `depths` is that of each split's noise."""
        geometry = small_geometry((40, 40))
        box, self.shape = Box.of(geometry, CII, periodic=True), geometry.cube_shape
        self.signal, self.depths, self.beam = signal, depths, box.beam.mean()
        patches = gaussian_filter(np.random.default_rng(0).standard_normal(self.shape), (0.7, 1.5, 1.5))
        mask = patches >= np.quantile(patches, masked)
        fields = {"map": BoxField(box, mask), "galaxies": BoxField(box, galaxies=True)}
        self.estimator = BoxEstimator(fields, [self.shells, CELLS])
        terms = np.vander(np.linspace(-1, 1, len(mask)), 0 if degree is None else degree + 1)
        self.smooth = np.linalg.qr(np.moveaxis(mask, 0, -1)[..., None] * terms)[0]  # (y, x, channel, term)
        self.transfers = self._transfers()

    def _cleaned(self, cube):
        cube = convolve1d(cube, [0.25, 0.5, 0.25], axis=0, mode="wrap")
        cube -= np.einsum("yxct,yxt->cyx", self.smooth, np.einsum("yxct,cyx->yxt", self.smooth, cube))
        return self.estimator.transform("map", cube)

    def _transfers(self):
        """What the smoothing and the polynomial leave of each k_par, with itself and with the whole sky."""
        powers, power = [], self.estimator.power
        for sky in np.random.default_rng(1).standard_normal((8, *self.shape)):
            left, (before, whole) = (
                self._cleaned(sky),
                (self.estimator.transform(name, sky) for name in PAIRS[1]),
            )
            powers.append(
                [power(left, left), power(left, whole), power(before, before), power(before, whole)]
            )
        sums = np.sum(powers * self.estimator.counts, axis=(0, 2))
        shares = sums[:2] / sums[2:] * (self.estimator.k_par > 0)
        return {pair: Transfer([[share]], floor=0.05) for pair, share in zip(PAIRS, shares, strict=False)}

    def observe(self, seed):
        """The modes of each split, and then of the galaxies."""
        sky, shot, *noise = np.random.default_rng(seed).standard_normal((4, *self.shape))
        seen = self.signal * gaussian_filter(sky, (0, self.beam, self.beam), mode="wrap")
        modes = [self._cleaned(seen + depth * own) for depth, own in zip(self.depths, noise, strict=True)]
        return [*modes, self.estimator.transform("galaxies", sky + 2 * shot)]

    def measure(self, seeds, bins=shells):
        """The `Skies`, and the PTEs of the splits' difference with their sum and with the galaxies."""
        spectra, ptes = [], []
        for first, second, galaxies in map(self.observe, seeds):
            spectra.append(self.estimator.spectra([first, second, galaxies], bins, PAIRS[:2], self.transfers))
            others = zip((first + second, galaxies), self.transfers.values(), strict=True)
            ptes.append([pte(self.estimator.null(first - second, b, bins, own)) for b, own in others])
        return Skies.of(spectra), np.transpose(ptes)


def pte(null):
    return stats.chi2.sf(null.value @ np.linalg.solve(null.matrix, null.value), null.value.size)
