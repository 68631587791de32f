"""How a cube was measured, in the terms that a residual prior is checked against."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from faintline.cleaning import Cleaning
from faintline.pipeline.cubes import field_name
from faintline.records.catalogues import MassLimits
from faintline.records.cubes import Geometry
from faintline.spectra import FlatGrid

_EDGE_CHANNELS = 5  # further from the band's edge, the cleaning no longer feels it


def measurement_settings(
    geometry: Geometry,
    grid: FlatGrid,
    cleaning: Cleaning,
    mask: Mapping[str, Any],
    noise_bias: str,
    noise_Jy_sr: Mapping[int, float],
) -> dict[str, Any]:
    """`mask` is from `mask_settings`, and `noise_Jy_sr` has each channel's noise after cleaning."""
    last = geometry.frequencies.size - 1
    channels = {
        field_name(geometry.frequencies[channel]): {
            "beam_fwhm_arcsec": round(float(geometry.beam_fwhm_arcsec[channel]), 3),
            "channels_from_edge": int(min(channel, last - channel, _EDGE_CHANNELS)),
            "noise_Jy_sr": noise,
        }
        for channel, noise in noise_Jy_sr.items()
    }
    return {
        "channel_GHz": float(f"{np.median(geometry.channel_widths):.6g}"),
        "pixel_arcsec": float(f"{geometry.pixel_arcsec:.6g}"),
        "area_deg2": float(f"{geometry.area_deg2:.4g}"),
        "k_edges": grid.k_edges.tolist(),
        "padding": float(grid.padding),
        "apodisation": float(grid.apodisation),
        "beta": float(grid.beta),
        "cleaning": str(cleaning),
        **mask,
        "noise_bias": noise_bias,
        "transfer": "not divided out",
        "channels": channels,
    }


def mask_settings(
    radius_sigma: float,
    redshift_error: float | str,
    widening: float,
    limits: MassLimits | None,
    lines: str = "CO and [CI]",
) -> dict[str, Any]:
    return {
        "radius_sigma": radius_sigma,
        "redshift_error": redshift_error,
        "widening": widening if redshift_error else 0.0,
        "mass_limits_z": list(limits.z_max) if limits else [],
        "mass_limits_log10_M": list(limits.log10_M) if limits else [],
        "masked_lines": lines,
    }
