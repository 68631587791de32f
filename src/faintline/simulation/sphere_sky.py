"""Mock HEALPix maps and galaxy catalogues with given spectra, behind the Milky Way's dust.

Maps are Gaussian. Galaxies are a Poisson sample of a lognormal field, whose cross-spectrum with a Gaussian
map is exactly that of its logarithm.
"""

from functools import cached_property

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.core.legendre import Legendre
from faintline.core.work import Seed, stream
from faintline.records import healpix
from faintline.records.healpix import Pixels
from faintline.records.objects import Objects
from faintline.simulation.sphere_survey import Survey

_MEAN_DUST = 3.0  # times its fluctuations, so that it is seldom negative
_SUBPIXELS = 1024  # along a pixel's side
_REFINEMENTS = 4


class MockSphere:
    """Draws the skies of one survey.

    `spectra` holds all but dust and noise for `survey.names`, in Jy/sr, shaped (field, field, 3 nside).
    """

    def __init__(self, survey: Survey, spectra: Array) -> None:
        self.survey, self._spectra = survey, spectra
        nside, count = survey.nside, len(survey.maps)
        self._ell = np.arange(3.0 * nside)
        widths = [each.beam_fwhm_arcmin for each in survey.maps.values()] + [0.0] * len(survey.tracers)
        beams = np.array([healpix.gaussian_beam(width, 3 * nside - 1) for width in widths])
        self.transfers = beams * healpix.pixel_window(nside, 3 * nside - 1)
        seen = spectra * self.transfers * self.transfers[:, None]
        if survey.tracers:
            seen[count:, count:] = _gaussianised(seen[count:, count:])
        self._roots = healpix.spectral_roots(seen)
        self._variances = np.diagonal(seen).T[count:] @ (2 * self._ell + 1) / (4 * np.pi)
        amplitude = self.transfers[:count] * np.sqrt(survey.milky_way.spectrum(self._ell))
        self._dust_roots = amplitude.T[..., None] * self._dust_shares
        self.completeness = {name: each.completeness(nside) for name, each in survey.tracers.items()}

    def draw(self, seed: Seed) -> tuple[dict[str, Pixels], dict[str, Objects]]:
        """The maps, in Jy/sr and the Galactic frame, and the catalogues."""
        survey, nside = self.survey, self.survey.nside
        signal = healpix.gaussian_harmonics(self._roots, stream(seed, "signal", 0))
        dust = healpix.gaussian_harmonics(self._dust_roots, stream(seed, "dust", 0))
        maps: dict[str, Pixels] = {}
        for place, (name, each) in enumerate(survey.maps.items()):
            if survey.milky_way.isotropic:
                values = healpix.synthesise(signal[place] + dust[place], nside)
            else:
                values = healpix.synthesise(dust[place], nside) + self._mean_dust[place]
                values = values * self._envelope + healpix.synthesise(signal[place], nside)
            white = stream(seed, "noise", place).standard_normal(values.size, dtype=np.float32)
            maps[name] = (values + white * np.sqrt(each.noise * values.size / (4 * np.pi))).astype(np.float32)
        catalogues = {}
        for place, name in enumerate(survey.tracers):
            logarithm = healpix.synthesise(signal[len(maps) + place], nside) - self._variances[place] / 2
            catalogues[name] = self._sample(name, logarithm, stream(seed, "objects", place))
        return maps, catalogues

    def expected(self) -> Array:
        """What is measured of an isotropic sky on average: all but shot noise, with beams divided out."""
        count, total = len(self.survey.maps), self._spectra.copy()
        shares = self._dust_shares
        total[:count, :count] += np.multiply.outer(
            shares @ shares.T, self.survey.milky_way.spectrum(self._ell)
        )
        for place, each in enumerate(self.survey.maps.values()):
            total[place, place] += each.noise / self.transfers[place] ** 2
        return total

    @cached_property
    def _dust_shares(self) -> Array:
        """Each map's share of independent patterns: the column, the temperature, and a template's own."""
        shares = np.zeros((len(self.survey.maps), 2 + len(self.survey.maps)))
        for place, each in enumerate(self.survey.maps.values()):
            column, temperature = self.survey.milky_way.brightness(each.band)
            if each.correlation is None:
                shares[place, :2] = column, temperature
            else:
                shares[place, [0, 2 + place]] = (
                    column * each.correlation,
                    column * (1 - each.correlation**2) ** 0.5,
                )
        return shares[:, shares.any(axis=0)]

    @cached_property
    def _mean_dust(self) -> Array:
        variance = self.survey.milky_way.spectrum(self._ell) @ (2 * self._ell + 1) / (4 * np.pi)
        return _MEAN_DUST * np.sqrt(variance) * self._dust_shares[:, 0]

    @cached_property
    def _envelope(self) -> Array:
        return self.survey.milky_way.envelope(self.survey.galactic_mask())

    @cached_property
    def _rates(self) -> dict[str, tuple[Indices, float]]:
        """The pixels that each footprint can reach, and their mean number of objects before any are lost."""
        rates, nside, centres = {}, self.survey.nside, healpix.centres(self.survey.nside)
        to_galactic = healpix.rotation("equatorial", "galactic")
        for name, tracer in self.survey.tracers.items():
            completeness = self.completeness[name].values
            if not (inside := completeness > 0).any():
                raise InputError(f"the footprint of '{name}' is smaller than a pixel")
            seen = completeness[inside] / _weight(to_galactic @ centres[:, inside])
            near = tracer.covers(to_galactic.T @ centres, margin=2.5 / nside)  # two pixels' radii
            rates[name] = np.flatnonzero(near), tracer.objects / seen.sum()
        return rates

    def _sample(self, name: str, logarithm: Array, rng: np.random.Generator) -> Objects:
        """Objects fall evenly within each pixel, and are then lost to incompleteness and to stars."""
        tracer, nside = self.survey.tracers[name], self.survey.nside
        completeness, (pixels, rate) = self.completeness[name].values, self._rates[name]
        parents = np.repeat(
            healpix.nested_index(nside, pixels), rng.poisson(rate * np.exp(logarithm[pixels]))
        )
        places = parents * _SUBPIXELS**2 + rng.integers(_SUBPIXELS**2, size=parents.size)
        galactic = healpix.centres(nside * _SUBPIXELS, places, nested=True)
        vectors = healpix.rotation("galactic", "equatorial") @ galactic
        weight = _weight(galactic)
        kept = rng.random(weight.size) < completeness[healpix.pixels_at(nside, vectors)] / weight
        (x, y, z), weight = vectors[:, kept], weight[kept]
        ra, dec = np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))
        return Objects(ra, dec, weight, tracer.redshifts(weight.size, rng), synthetic=True)


def _weight(galactic: Array) -> Array:
    """What makes up for the objects that stars hide, up to a tenth of them in the Galactic plane."""
    return 1.1 - 0.1 * galactic[2] ** 2


def _gaussianised(spectra: Array) -> Array:
    """The spectra of Gaussian fields, within the same multipoles, whose exponentials have `spectra`."""
    legendre = Legendre(spectra.shape[-1] - 1)
    gaussian = legendre.spectrum(np.log1p(legendre.correlation(spectra)))
    for _ in range(_REFINEMENTS):
        error = spectra - legendre.spectrum(np.expm1(legendre.correlation(gaussian)))
        gaussian += legendre.spectrum(legendre.correlation(error) * np.exp(-legendre.correlation(gaussian)))
    return gaussian
