"""The fields' own statistics, after Figures 9 and 11 and Table 5 of Van Cuyck et al. 2023."""

from dataclasses import replace
from typing import Any

import numpy as np

from faintline.calibration.ensemble import Ensemble
from faintline.calibration.fields import FAINT_PARTS, RANGE_FIELDS
from faintline.core.arrays import Array
from faintline.likelihoods.masked_values import transfers
from faintline.records.empirical import EmpiricalPrior

PAPER_K = 0.18  # 1/arcmin: the middle of the range over which Van Cuyck et al. 2023 quote powers


def range_powers(fields: Ensemble) -> dict[str, Array]:
    """Unmasked powers over 5 GHz, shaped (field, channel shown, bin), as if no parameter had been drawn."""
    fields = replace(fields, records=fields.records[:RANGE_FIELDS])
    ranges = fields["ranges"]
    parts = {
        name: fields.at_mean_draws(ranges[:, index]) for index, name in enumerate(("line", *FAINT_PARTS))
    }
    return parts | {"faint": parts["CO_faint"] + parts["CI_faint"]}


def mask_ratios(fields: Ensemble) -> Array:
    """The line's power through the mask over the whole field's, shaped (field, channel shown, bin)."""
    return fields["masked"][:, fields.plan.shown] / fields["true"][:, fields.plan.shown]


def _central_scatter(power: Array) -> float:
    """Half the range of the middle 68% of fields, over their median: no single field can move it."""
    low, median, high = np.quantile(power, [0.16, 0.5, 0.84])
    return (high - low) / 2 / median


def channel_summaries(fields: Ensemble, prior: EmpiricalPrior) -> list[dict[str, Any]]:
    """For the channels or boxes shown: medians, and scatters relative to the mean."""
    plan, tables = fields.plan, prior.tables
    unit = "Jy2_sr2_Mpc3" if plan.in_3d else "Jy2_sr"
    summaries = []
    for index in plan.shown:
        nu, usual = prior.spectra[index].nu_GHz[0], tables["usual"][index]
        through_mask = tables["seen"][index] / tables["whole"][index]
        summaries.append(
            {
                "nu_GHz": nu,
                "redshift": prior.recipe.redshift(nu),
                "masked_area": np.median(fields["masked_area"][:, index]),
                f"true_line_{unit}": np.median(tables["whole"][index]),
                f"residual_{unit}": np.median(tables["residual"][index]),
                "transfer": transfers(prior)[index],
                "mask_bias": through_mask.mean() - 1,
                "mask_bias_error": through_mask.std(ddof=1) / np.sqrt(through_mask.size),
                "mask_scatter": through_mask.std(ddof=1),
                "scatter_line": usual.std(ddof=1) / usual.mean(),
            }
        )
    if plan.in_3d:
        return summaries
    return [own | more for own, more in zip(summaries, _range_summaries(fields), strict=True)]


def _range_summaries(fields: Ensemble) -> list[dict[str, Any]]:
    """For the channels shown: the scatters over 5 GHz, and the contamination in per cent."""
    grid = fields.plan.recipe.grid
    at = int(np.abs(grid.centres[grid.reported] - PAPER_K).argmin())
    ranges = {name: power[..., at] for name, power in range_powers(fields).items()}
    summaries = []
    for line, faint in zip(ranges["line"].T, ranges["faint"].T, strict=True):
        mean, sigma = line.mean(), line.std(ddof=1)
        level = 100 * faint.mean()
        summaries.append(
            {
                "scatter_line_5GHz": sigma / mean,
                "scatter_faint_5GHz": faint.std(ddof=1) / faint.mean(),
                "central_scatter_line_5GHz": _central_scatter(line),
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
