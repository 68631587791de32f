"""The fields' own statistics, after Figures 9 and 11 and Table 5 of Van Cuyck et al. 2023."""

from typing import Any

import numpy as np

from faintline.calibration.ensemble import Ensemble
from faintline.calibration.fields import RANGE_PARTS
from faintline.core.arrays import Array

PAPER_K = 0.18  # 1/arcmin: the middle of the range over which the paper quotes powers


def range_powers(fields: Ensemble) -> dict[str, Array]:
    """Unmasked powers over 5 GHz, shaped (field, channel, bin), as if no parameter had been drawn."""
    ranges = fields["ranges"]
    parts = {name: fields.at_mean_draws(ranges[:, index]) for index, name in enumerate(RANGE_PARTS)}
    return parts | {"faint": parts["CO_faint"] + parts["CI_faint"]}


def mask_ratios(fields: Ensemble) -> Array:
    """[CII] power measured through the mask over the true one, shaped (field, channel, bin)."""
    return fields["masked"][:, : len(fields.plan.channels)] / fields["true"]


def _central_scatter(power: Array) -> float:
    """Half the range of the middle 68% of fields, over their median: no single field can move it."""
    low, median, high = np.quantile(power, [0.16, 0.5, 0.84])
    return (high - low) / 2 / median


def channel_summaries(fields: Ensemble) -> list[dict[str, Any]]:
    """Medians over the fields, scatters relative to the mean, and contamination in per cent."""
    recipe, grid = fields.plan.recipe, fields.plan.recipe.grid
    weights, values = fields.weights, fields.quantities()
    at = int(np.abs(grid.centres[grid.reported] - PAPER_K).argmin())
    ranges = {name: power[..., at] for name, power in range_powers(fields).items()}
    true, masked = fields["true"] @ weights, fields["masked"] @ weights
    summaries = []
    for index, channel in enumerate(fields.plan.channels):
        line, faint = ranges["CII"][:, index], ranges["faint"][:, index]
        mean, sigma = line.mean(), line.std(ddof=1)
        level = 100 * faint.mean()
        own = values[index]
        through_mask = masked[:, index] / true[:, index]
        summaries.append(
            {
                "nu_GHz": recipe.geometry.frequencies[channel],
                "redshift": recipe.redshift(channel),
                "masked_area": np.median(fields["masked_area"][:, index]),
                "true_CII_Jy2_sr": np.median(true[:, index]),
                "interlopers_Jy2_sr": np.median(own["interlopers"]),
                "continuum_Jy2_sr": np.median(own["continuum"]),
                "transfer": np.median(own["transfer"]),
                "mask_bias": through_mask.mean() - 1,
                "mask_bias_error": through_mask.std(ddof=1) / np.sqrt(through_mask.size),
                "mask_scatter": through_mask.std(ddof=1),
                "scatter_CII": own["field"].std(ddof=1),
                "scatter_CII_5GHz": sigma / mean,
                "scatter_faint_5GHz": faint.std(ddof=1) / faint.mean(),
                "central_scatter_CII_5GHz": _central_scatter(line),
                "central_scatter_faint_5GHz": _central_scatter(faint),
                "contamination_percent": {
                    "at_plus_sigma": level / (mean + sigma),
                    "at_mean": level / mean,
                    "at_minus_sigma": level / (mean - sigma) if mean > sigma else None,
                    "over_sigma": level / sigma,
                },
            }
        )
    return summaries
