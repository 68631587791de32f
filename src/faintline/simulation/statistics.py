"""Figures of a mock field that can be set beside surveys'."""

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError, suggest
from faintline.physics.lines import INTERLOPERS, MOCK_LINES
from faintline.physics.units import C_KM_S
from faintline.records.catalogues import FLUX_COLUMNS
from faintline.simulation.continuum import continuum_flux
from faintline.simulation.lines import brightness_per_flux, luminosity_per_flux
from faintline.simulation.sky import MockSky

_NEAR_LIMIT_DEX = 0.05


def line_redshifts(nu_GHz: float) -> dict[str, float]:
    """The redshift from which each line reaches a frequency."""
    lines = INTERLOPERS | MOCK_LINES  # with [CII] last
    return {name: line.nu_GHz / nu_GHz - 1 for name, line in lines.items() if line.nu_GHz > nu_GHz}


def equivalent_depths(sky: MockSky) -> list[dict[str, float]]:
    """The median SFR, L_IR and 850 micron flux of star-forming galaxies at each bin's mass limit."""
    z, mass, rate, infrared = (
        np.asarray(sky.catalogue[name]) for name in ("redshift", "Mstar", "SFR", "LIR")
    )
    limits = sky.model.bright
    depths = []
    for z_min, z_max, log10_M in zip((0.0, *limits.z_max), limits.z_max, limits.log10_M, strict=False):
        rows = np.flatnonzero(
            (mass > 10 ** (log10_M - _NEAR_LIMIT_DEX)) & (mass < 10 ** (log10_M + _NEAR_LIMIT_DEX))
        )
        rows = rows[(z[rows] > z_min) & (z[rows] <= z_max) & (rate[rows] > 0)]
        if rows.size:
            flux = 1e3 * continuum_flux(sky.catalogue, sky.model.dust, C_KM_S / 850, rows)
            medians = {"SFR": rate[rows], "LIR": infrared[rows], "S850_mJy": flux}
            where = {"z_min": z_min, "z_max": z_max, "log10_M": log10_M}
            depths.append(where | {name: float(np.median(values)) for name, values in medians.items()})
    return depths


def luminosity_function(sky: MockSky, column: str, z_range: tuple[float, float], log10_edges: Array) -> Array:
    """Galaxies per Mpc^3 and dex of a line's apparent luminosity: L' for CO and [CI], and L for [CII]."""
    if column not in FLUX_COLUMNS:
        raise InputError(f"'{column}' is not the flux of a line; {suggest(column, FLUX_COLUMNS)}")
    line = FLUX_COLUMNS[column]
    z, distance, flux = (np.asarray(sky.catalogue[name]) for name in ("redshift", "Dlum", column))
    rows = np.flatnonzero((z > z_range[0]) & (z <= z_range[1]) & (flux > 0) & (sky.pixel >= 0))
    per_flux = luminosity_per_flux if line.species == "CII" else brightness_per_flux
    counts = np.histogram(np.log10(flux[rows] * per_flux(line.nu_GHz, z[rows], distance[rows])), log10_edges)[
        0
    ]
    volume = np.diff(sky.model.cosmology.comoving_distance(z_range) ** 3) * sky.geometry.area_sr / 3
    return counts / volume / np.diff(log10_edges)
