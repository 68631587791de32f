"""The continuum of a catalogue: exact fluxes, and a few maps from which every channel follows."""

from dataclasses import dataclass

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import qr, solve_triangular
from threadpoolctl import threadpool_limits

from faintline.core.arrays import Array, Indices
from faintline.core.memory import require_memory
from faintline.core.work import ordered_map, row_chunks
from faintline.records.cubes import Geometry
from faintline.simulation.dust import GalaxyDust


def continuum_flux(
    catalogue: Table, dust: GalaxyDust, nu_GHz: ArrayLike, rows: slice | Indices = slice(None)
) -> Array:
    """Lensed flux densities in Jy, as (frequency, galaxy)."""
    z, U, starburst, mu, infrared, distance = (
        np.asarray(catalogue[name])[rows] for name in ("redshift", "Umean", "issb", "mu", "LIR", "Dlum")
    )
    spectrum = dust.spectrum(np.array(nu_GHz, dtype=float, ndmin=1), z, U.astype(float), starburst)
    return spectrum * (infrared.astype(float) * mu / distance / distance)


@dataclass(frozen=True, eq=False)
class ContinuumBasis:
    """Unsmoothed maps (basis, pixel) in Jy/sr of a few channels, and (channel, basis) weights for all."""

    maps: NDArray[np.float32]
    weights: NDArray[np.float32]

    def flat_map(self, channel: int) -> NDArray[np.float32]:
        return np.einsum("b,bp->p", self.weights[channel], self.maps)


def continuum_basis(
    catalogue: Table, dust: GalaxyDust, geometry: Geometry, pixel: Indices, threads: int | None
) -> ContinuumBasis:
    """Deposit each galaxy, at its `pixel` unless that is -1, in the channels that determine the others."""
    z = np.asarray(catalogue["redshift"])
    channels, weights = _interpolation(dust, geometry.frequencies, z.min(initial=1.0), z.max(initial=1.0))

    def fluxes(rows: slice) -> tuple[Indices, Array]:
        return pixel[rows], continuum_flux(catalogue, dust, geometry.frequencies[channels], rows)

    pixels = geometry.shape[0] * geometry.shape[1]
    require_memory(4.0 * channels.size * pixels, "the continuum", "use a narrower band or larger pixels")
    # The spare last pixel takes the galaxies outside the field.
    maps = np.zeros((channels.size, pixels + 1), np.float32)
    for where, flux in ordered_map(fluxes, row_chunks(z.size), threads):
        for image, intensity in zip(maps, (flux / geometry.pixel_sr).astype(np.float32), strict=True):
            np.add.at(image, where, intensity)
    return ContinuumBasis(maps[:, :-1], weights.astype(np.float32))


def _interpolation(dust: GalaxyDust, nu: Array, z_min: float, z_max: float) -> tuple[Indices, Array]:
    """An interpolative decomposition: pivoted QR picks the fewest channels that span all likely spectra."""
    redshifts = np.expm1(np.linspace(np.log1p(z_min), np.log1p(z_max), 41))
    z, U, starburst = (
        grid.ravel() for grid in np.meshgrid(redshifts, np.geomspace(1, 300, 7), [False, True])
    )
    spectra = dust.spectrum(nu, z, U, starburst.astype(bool)).T
    # With both the typical spectrum and each one's level divided out, errors are relative ones.
    typical = np.exp(np.log(spectra).mean(axis=0))
    spectra /= typical
    spectra /= np.linalg.norm(spectra, axis=1, keepdims=True)
    with threadpool_limits(1):  # threads would change the rounding
        triangle, order = qr(spectra, mode="r", pivoting=True)
        remainder = np.abs(np.diag(triangle) / triangle[0, 0])
        rank = np.count_nonzero(remainder > max(templates.roughness for templates in dust.templates))
        weights = solve_triangular(triangle[:rank, :rank], triangle[:rank])[:, np.argsort(order)].T
    return order[:rank], weights * typical[:, None] / typical[order[:rank]]
