"""Mock HEALPix maps and galaxy catalogues with given spectra, behind the Milky Way's dust.

Maps are Gaussian. Galaxies are a Poisson sample of a lognormal field, whose cross-spectrum with a Gaussian
map is exactly that of its logarithm. A map that follows the galaxies more closely than that field allows, as
one of their own line does, holds some of the sample's Poisson noise too.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.core.legendre import Legendre
from faintline.core.work import Seed, stream
from faintline.physics.bands import Band
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.objects import Objects
from faintline.simulation.sphere_survey import SphereSurvey

_MEAN_DUST = 3.0  # times its fluctuations, so that it is seldom negative
_DUST_FLAT_BELOW = 10  # the multipole
_CLOUD_ELL = 30
_CLOUD_SCATTER = 0.4  # of the logarithm of the dust's brightness
_SUBPIXELS = 1024  # along a pixel's side
_ENOUGH_TO_TELL = 100  # objects
_REFINEMENTS = 4
_IMPOSSIBLE = -0.01  # an eigenvalue of a correlation matrix that is no numerical error


class MockSphere:
    """Draws the skies of one survey, given its maps' `bands` and its catalogues' `nz`, as (z, n).

    `spectra` holds all but dust and noise for `survey.names`, in Jy/sr, shaped (field, field, 3 nside).
    """

    def __init__(
        self,
        survey: SphereSurvey,
        bands: Mapping[str, Band],
        nz: Mapping[str, tuple[Array, Array]],
        spectra: Array,
    ) -> None:
        self.survey, self.bands = survey, bands
        self._nz, self._spectra = nz, spectra
        nside, count = survey.nside, len(survey.maps)
        self._ell = np.arange(3.0 * nside)
        self._dust_spectrum = survey.milky_way.spectrum(self._ell, _DUST_FLAT_BELOW)
        self._dust_shares = survey.milky_way.patterns(bands)
        beams = np.ones((len(survey.names), 3 * nside))
        beams[:count] = [each.transfer(3 * nside - 1) for each in survey.maps.values()]
        self.transfers = beams * healpix.pixel_window(nside, 3 * nside - 1)
        seen = spectra * self.transfers * self.transfers[:, None]
        self.completeness = {name: each.completeness(nside) for name, each in survey.catalogues.items()}
        self._own_light = None
        if survey.catalogues and not _are_possible(seen):
            noise = [4 * np.pi / (12 * nside**2 * rate) for _, rate in self._rates.values()]
            self._own_light = _take_own_light(seen, np.diag(noise))
        if survey.catalogues:
            seen[count:, count:] = _gaussianised(seen[count:, count:])
        self._roots = healpix.spectral_roots(seen)
        self._variances = np.diagonal(seen).T[count:] @ (2 * self._ell + 1) / (4 * np.pi)
        amplitude = self.transfers[:count] * np.sqrt(self._dust_spectrum)
        self._dust_roots = amplitude.T[..., None] * self._dust_shares

    def draw(self, seed: Seed) -> tuple[dict[str, Pixels], dict[str, Objects]]:
        """The maps, in Jy/sr and the Galactic frame, and the catalogues."""
        survey, nside = self.survey, self.survey.nside
        signal = healpix.gaussian_harmonics(self._roots, stream(seed, "signal", 0))
        dust = healpix.gaussian_harmonics(self._dust_roots, stream(seed, "dust", 0))
        catalogues = {}
        for place, name in enumerate(survey.catalogues):
            logarithm = (
                healpix.synthesise(signal[len(survey.maps) + place], nside) - self._variances[place] / 2
            )
            pixels, rate = self._rates[name]
            rng = stream(seed, "objects", place)
            counts = rng.poisson(rate * np.exp(logarithm[pixels]))
            catalogues[name] = self._sample(name, counts, rng)
            if self._own_light is not None:
                # Galaxies shine outside the footprint too.
                everywhere = rng.poisson(rate * np.exp(logarithm))
                everywhere[pixels] = counts
                noise = healpix.analyse(everywhere / rate - np.exp(logarithm), 3 * nside - 1)
                ell = np.concatenate([np.arange(m, 3 * nside) for m in range(3 * nside)])
                signal[: len(survey.maps)] += self._own_light[ell, :, place].T * noise
        maps: dict[str, Pixels] = {}
        for place, (name, each) in enumerate(survey.maps.items()):
            if survey.milky_way.isotropic:
                values = healpix.synthesise(signal[place] + dust[place], nside)
            else:
                values = healpix.synthesise(dust[place], nside) + self._mean_dust[place]
                values = values * self._envelope + healpix.synthesise(signal[place], nside)
            white = stream(seed, "noise", place).standard_normal(values.size, dtype=np.float32)
            maps[name] = (values + white * each.rms(values.size)[0]).astype(np.float32)
        return maps, catalogues

    def expected(self) -> Array:
        """What is measured of an isotropic sky on average: all but shot noise, with beams divided out."""
        count = len(self.survey.maps)
        total = self._spectra.copy()
        shares = self._dust_shares
        total[:count, :count] += np.multiply.outer(shares @ shares.T, self._dust_spectrum)
        for place, each in enumerate(self.survey.maps.values()):
            total[place, place] += each.white_power / self.transfers[place] ** 2
        return total

    @cached_property
    def _mean_dust(self) -> Array:
        variance = self._dust_spectrum @ (2 * self._ell + 1) / (4 * np.pi)
        dust = self.survey.milky_way
        columns = [
            dust.brightness(band)[0] * dust.templates.get(name, 1.0) for name, band in self.bands.items()
        ]
        return _MEAN_DUST * np.sqrt(variance) * np.array(columns)

    @cached_property
    def _envelope(self) -> Array:
        """What multiplies the dust, with a mean square of 1 under the mask."""
        nside, ell = self.survey.nside, np.arange(_CLOUD_ELL + 1.0)
        power = np.where(ell > 1, np.hypot(ell, 4) ** -2.4, 0.0)
        roots = _CLOUD_SCATTER * np.sqrt(4 * np.pi * power / (power @ (2 * ell + 1)))[:, None, None]
        clouds = healpix.synthesise(healpix.gaussian_harmonics(roots, stream(0, "clouds", 0))[0], nside)
        envelope = np.exp(clouds) / np.hypot(healpix.centres(nside)[2], 0.1)
        return envelope / np.sqrt(np.average(envelope**2, weights=self.survey.galactic_mask()))

    @cached_property
    def _rates(self) -> dict[str, tuple[Indices, float]]:
        """The pixels that each footprint can reach, and their mean number of objects before any are lost."""
        rates = {}
        nside = self.survey.nside
        centres = healpix.centres(nside)
        to_galactic = healpix.rotation("equatorial", "galactic")
        for name, tracer in self.survey.catalogues.items():
            completeness = self.completeness[name].values
            if not (inside := completeness > 0).any():
                raise InputError(f"the footprint of '{name}' is smaller than a pixel")
            seen = completeness[inside] / _weight(to_galactic @ centres[:, inside])
            near = tracer.covers(to_galactic.T @ centres, margin=2.5 / nside)  # two pixels' radii
            rates[name] = np.flatnonzero(near), tracer.objects / seen.sum()
        return rates

    def _sample(self, name: str, counts: Indices, rng: np.random.Generator) -> Objects:
        """Objects fall evenly within each pixel, and are then lost to incompleteness and to stars."""
        nside = self.survey.nside
        completeness = self.completeness[name].values
        parents = np.repeat(healpix.nested_index(nside, self._rates[name][0]), counts)
        places = parents * _SUBPIXELS**2 + rng.integers(_SUBPIXELS**2, size=parents.size)
        galactic = healpix.centres(nside * _SUBPIXELS, places, nested=True)
        vectors = healpix.rotation("galactic", "equatorial") @ galactic
        weight = _weight(galactic)
        kept = rng.random(weight.size) < completeness[healpix.pixels_at(nside, vectors)] / weight
        x, y, z = vectors[:, kept]
        ra, dec = np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))
        return Objects(ra, dec, weight[kept], _redshifts(*self._nz[name], ra.size, rng), synthetic=True)


def were_drawn_in(objects: Objects, nside: int) -> bool:
    """Whether a mock spread these objects evenly within pixels of `nside`.

    It puts each at the very centre of one of a pixel's million parts, where no observed ones all lie.
    """
    vectors = healpix.unit_vectors(objects.ra[:_ENOUGH_TO_TELL], objects.dec[:_ENOUGH_TO_TELL])
    galactic = healpix.rotation("equatorial", "galactic") @ vectors
    parts = healpix.pixels_at(nside * _SUBPIXELS, galactic, nested=True)
    return np.allclose(healpix.centres(nside * _SUBPIXELS, parts, nested=True), galactic, rtol=0, atol=1e-10)


def _redshifts(table_z: Array, nz: Array, count: int, rng: np.random.Generator) -> Array:
    z = np.linspace(table_z[0], table_z[-1], 2001)
    below = np.cumsum(np.maximum(np.interp((z[1:] + z[:-1]) / 2, table_z, nz), 0))
    return np.interp(rng.random(count), np.append(0, below) / below[-1], z)


def _weight(galactic: Array) -> Array:
    """What makes up for the objects that stars hide, up to a tenth of them in the Galactic plane."""
    return 1.1 - 0.1 * galactic[2] ** 2


def _are_possible(spectra: Array) -> bool:
    """Whether Gaussian fields can have these `spectra`, shaped (field, field, multipole)."""
    size = np.sqrt(np.abs(np.diagonal(spectra)))[..., None]
    size = np.where(size > 0, size, np.inf)
    return bool(np.linalg.eigvalsh(np.moveaxis(spectra, -1, 0) / size / size.mT).min() > _IMPOSSIBLE)


def _take_own_light(spectra: Array, noise: Array) -> Array:
    """How much each map holds of each catalogue's Poisson `noise`, shaped (multipole, map, catalogue).

    That is the map's regression on the noisy catalogues. What it brings is taken out of `spectra`.
    """
    matrices, count = np.moveaxis(spectra, -1, 0), len(spectra) - len(noise)
    slopes = matrices[:, :count, count:] @ np.linalg.inv(matrices[:, count:, count:] + noise)
    matrices[:, :count, :count] -= slopes @ noise @ slopes.mT
    matrices[:, :count, count:] -= slopes @ noise
    matrices[:, count:, :count] -= noise @ slopes.mT
    if not _are_possible(spectra):
        raise InputError(
            "the catalogues have too many objects for each to give a line so much light; lower their shares "
            "of it, or give them as many objects as their density_per_deg2 or their occupation says"
        )
    return slopes


def _gaussianised(spectra: Array) -> Array:
    """The spectra of Gaussian fields, within the same multipoles, whose exponentials have `spectra`."""
    legendre = Legendre(spectra.shape[-1] - 1)
    gaussian = legendre.spectrum(np.log1p(legendre.correlation(spectra)))
    for _ in range(_REFINEMENTS):
        error = spectra - legendre.spectrum(np.expm1(legendre.correlation(gaussian)))
        gaussian += legendre.spectrum(legendre.correlation(error) * np.exp(-legendre.correlation(gaussian)))
    return gaussian
