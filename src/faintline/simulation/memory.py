"""How much memory a field needs, found before any work is done."""

import numpy as np

from faintline.core.errors import InputError
from faintline.core.memory import require_memory
from faintline.core.work import thread_count
from faintline.physics.units import C_KM_S
from faintline.records.cubes import Geometry
from faintline.simulation.density import KEPT_CELLS
from faintline.simulation.lightcone import SEGMENT_MPC, segment_box
from faintline.simulation.model import SkyModel

MAX_SIDE_DEG = 20.0

# Bytes, measured by benchmarks/simulation.py.
_PROCESS = 350e6
_CATALOGUE_ROW = 138
_PROJECTED_ROW = 26
_DENSITY_CELL = 39
_SPECTRA_CELL = 1.6
_BASIS_PIXEL = 4 * 16
_CHANNEL_PIXEL = 4 * 16
_SAMPLE_SPECTRA_CHANNEL = 40e3
_OVERHEAD = 1.1  # the peak of a whole `faintline simulate`, over that of its arrays


def _rough_cone(model: SkyModel) -> tuple[float, float]:
    """Galaxies per steradian and the cone's length in Mpc, to about 1%. It does not wait for CAMB."""
    edges = np.expm1(np.linspace(0, np.log1p(model.z_range[1]), 121))
    z = (edges[1:] + edges[:-1]) / 2
    cosmology = model.cosmology
    hubble = 100 * cosmology.h * np.sqrt(1 + cosmology.Omega_m * ((1 + z) ** 3 - 1))
    distance = np.r_[0, np.cumsum(C_KM_S / hubble * np.diff(edges))]
    counts = np.r_[0, np.cumsum(np.diff(distance**3) / 3 * [model.masses.abundance(value) for value in z])]
    return counts[-1] - np.interp(model.z_range[0], edges, counts), distance[-1]


def memory_needed(
    geometry: Geometry,
    model: SkyModel,
    *,
    rows: int | None = None,
    copies: int = 1,
    threads: int | None = None,
) -> float:
    """Peak bytes for a catalogue and its stream of maps.

    `rows` is the length of a user's catalogue. Writing a catalogue takes three `copies` of it.
    """
    workers = thread_count(threads)
    boxes = kept = 0.0
    if rows is None:
        per_sr, length = _rough_cone(model)
        rows = int(per_sr * geometry.area_sr)
        if model.clustering.enabled:
            cells = [
                np.prod(segment_box(geometry, model, segment).padded_shape, dtype=float)
                for segment in range(int(length / SEGMENT_MPC) + 1)
            ]
            boxes = _DENSITY_CELL * sum(sorted(cells)[-workers:])
            kept = _SPECTRA_CELL * sum(count for count in cells if count <= KEPT_CELLS)
    maps: float = geometry.shape[0] * geometry.shape[1] * (_BASIS_PIXEL + _CHANNEL_PIXEL * (workers + 1))
    maps += geometry.frequencies.size * _SAMPLE_SPECTRA_CHANNEL
    return (
        _PROCESS
        + kept
        + _OVERHEAD
        * max(boxes + rows * _CATALOGUE_ROW / 2, rows * (copies * _CATALOGUE_ROW + _PROJECTED_ROW) + maps)
    )


def refuse_large_field(
    geometry: Geometry,
    model: SkyModel,
    *,
    rows: int | None = None,
    copies: int = 1,
    threads: int | None = None,
    extra: float = 0.0,
    limit: float | None = None,
) -> None:
    """Refuse a field that is not flat, or that with `extra` bytes more does not fit in memory."""
    height, width = geometry.shape
    job = f"a field of {geometry.area_deg2:.4g} deg^2 and {width} x {height} pixels"
    remedy = "use a smaller field, larger pixels, a narrower z_range or a higher masses.log10_M_min"
    require_memory(
        memory_needed(geometry, model, rows=rows, copies=copies, threads=threads) + extra, job, remedy, limit
    )
    if (side := max(geometry.shape) * geometry.pixel_arcsec / 3600) > MAX_SIDE_DEG * 1.01:
        raise InputError(
            f"the sky is taken as flat, so a side is at most {MAX_SIDE_DEG:g} deg, not {side:.4g}"
        )


def stated_bytes(max_memory_GB: float | None) -> float | None:
    """A user's limit on memory, if there is one."""
    return None if max_memory_GB is None else 1e9 * max_memory_GB
