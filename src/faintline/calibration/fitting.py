"""From the records of many fields to a residual prior."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from faintline._version import __version__
from faintline.calibration.box_fields import whole_field
from faintline.calibration.ensemble import Ensemble
from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.likelihoods.masked_errors import best_fit, noise_power, noise_share, smooth_shapes
from faintline.pipeline.results import MIN_TRANSFER
from faintline.records.empirical import EmpiricalPrior

_LEVELS = np.array([0.68, 0.95])
_LN_SCALE_WIDTH = 0.15  # how far Gaussian errors are expected to be off, before the fields are seen


def fit_prior(fields: Ensemble) -> EmpiricalPrior:
    """The prior of one variant, which holds for its recipe and for the noise that its fields have."""
    plan, weights = fields.plan, fields.weights
    stacks = fields["true_stack"][:, 0]
    tables, error_scale = (_box_tables(fields), 1.0) if plan.in_3d else _angular_tables(fields)
    ranges = _noise_ranges(fields)
    if plan.in_3d:
        settings = whole_field(plan).stored(ranges).table()
    else:
        by_channel = dict(zip(plan.channels, ranges, strict=True))
        settings = plan.recipe.stored(by_channel, footprint=plan.conditions.footprint).table()
    if fields.has_format_1:
        settings.pop("source_mJy", None)  # those fields masked no bright sources
    return EmpiricalPrior(
        settings,
        weights,
        fields.spectra,
        tables,
        stacks if (stacks > 0).all() else None,
        error_scale,
        __version__,
    )


def _angular_tables(fields: Ensemble) -> tuple[dict[str, Array], float]:
    """The prior's tables, and the scale of its errors."""
    plan, weights, residual = fields.plan, fields.weights, fields["residual"]
    tables = {"residual": (residual @ weights).T, "residual_shape": _mean_shape(residual, weights)}
    tables |= _line_tables(fields)
    variances = np.diagonal(fields["residual_covariance"][:, : len(plan.channels)], axis1=2, axis2=3)
    tables["errors"] = np.sqrt(np.median(variances, axis=0))
    tables["ripple"] = _ripples(fields)
    tables["offset"], error_scale = _noise_terms(fields, tables["transfer_shape"])
    return tables, error_scale


def _box_tables(fields: Ensemble) -> dict[str, Array]:
    """Splits and a linear cleaning leave no offset, and the data's own splits give their errors."""
    whole, weights, tables = whole_field(fields.plan), fields.weights, _line_tables(fields)
    shape = tables["transfer_shape"]
    # The residual is averaged just as the data are, so that no change in its shape can pass for the line.
    residual = fields["residual"] / shape
    tables |= {"residual": (residual @ weights).T, "residual_shape": shape * _mean_shape(residual, weights)}
    tables |= {"offset": np.zeros(shape.shape), "errors": np.maximum(whole.precisions, 1e-12) ** -0.5}
    total = residual + fields["signal"] / shape
    tables["ripple"] = np.sqrt(np.mean((total / (total @ weights)[..., None] - 1) ** 2, axis=0))
    return tables


def _mean_shape(powers: Array, weights: Array) -> Array:
    """Each spectrum's shape, with a mean of 1. No field counts for more than the median one."""
    sizes = np.abs(powers) @ weights
    total = (powers / np.maximum(sizes, np.median(sizes, axis=0) + 1e-300)[..., None]).sum(axis=0)
    mean = (total @ weights)[:, None]
    # A residual that is lost in the rounding of a far larger noise has no shape of its own.
    return np.divide(
        total, mean, out=np.ones(total.shape), where=mean > 0.5 * (np.abs(total) @ weights)[:, None]
    )


def _line_tables(fields: Ensemble) -> dict[str, Array]:
    plan, weights = fields.plan, fields.weights
    signal, masked = (fields[name][:, : plan.autos] for name in ("signal", "masked"))
    seen, whole = masked @ weights, fields["true"] @ weights

    def require(holds: Any, fault: str) -> None:
        if not holds.all():
            nu = fields.spectra[holds.argmin()].nu_GHz[0]
            raise InputError(f"the calibration cannot support a fit at {nu:g} GHz: {fault}")

    require(
        ((seen > 0) & (whole > 0)).all(axis=0),
        f"some fields have no {plan.recipe.line} there; use a larger field, or other channels",
    )
    kept = np.median(signal / np.where(masked > 0, masked, np.inf), axis=0)
    require(
        (kept > MIN_TRANSFER).all(axis=1),
        f"some bin keeps under {MIN_TRANSFER:.0%} of the line's power; use a stiffer cleaning, or other bins",
    )
    shape = kept / (kept @ weights)[:, None]
    level = (signal / shape) @ weights
    require(
        (level > 0).all(axis=0),
        "the cleaning's response to the line is lost in the noise; use the polynomial",
    )
    powers = {"signal": level, "seen": seen, "whole": whole, "usual": fields.at_mean_draws(whole)}
    return {name: power.T for name, power in powers.items()} | {"transfer_shape": shape}


def _ripples(fields: Ensemble) -> Array:
    """Close pairs of bright galaxies make the line's spectrum wavy. It is shaped (auto-spectrum, bin)."""
    grid, weights, autos = fields.plan.recipe.grid, fields.weights, len(fields.plan.channels)
    shapes = smooth_shapes(grid.centres[grid.reported], np.ones(weights.size), weights)
    left = np.eye(weights.size) - shapes @ best_fit(shapes, np.diag(1 / weights))
    powers = fields["masked"][:, :autos]
    measured = np.mean(((powers / (powers @ weights)[..., None]) @ left.T) ** 2, axis=0)
    seen = (1 - np.median(fields["masked_area"][:, :autos], axis=0)) * np.prod(grid.shape) / grid.size
    gaussian = 2 * np.diag(left) / np.outer(seen, grid.counts[grid.reported])
    return np.sqrt(np.maximum(measured - gaussian, 0))


def _noise_terms(fields: Ensemble, transfer_shapes: Array) -> tuple[Array, float]:
    """From the fields without their line: each spectrum's offset, and the scale of the errors."""
    recipe, weights = fields.plan.recipe, fields.weights
    k, geometry = recipe.grid.centres[recipe.grid.reported], recipe.geometry
    left, covariances = fields["without"] - fields["residual"], fields["residual_covariance"]
    levels, residuals = np.median(fields["noise"], axis=0), fields["residual"] @ weights
    offsets, pulls = np.zeros(left.shape[1:]), []
    for index, (channel, shape) in enumerate(zip(fields.plan.channels, transfer_shapes, strict=True)):
        # One fit for all the fields: with each field's own errors, a bias would hide in the weights.
        usual = np.median(covariances[:, index], axis=0)
        mean = best_fit(smooth_shapes(k, shape, weights), usual)[0]
        errors = np.sqrt(np.einsum("a,fab,b->f", mean, covariances[:, index], mean))
        misses = left[:, index] @ mean
        if abs(np.median(misses)) > 4 * np.median(errors) / np.sqrt(errors.size):
            offsets[index] = np.median(left[:, index], axis=0)
        noise = noise_power(k, levels[index], geometry.pixel_arcsec, geometry.beam_fwhm_arcsec[channel])
        shares = np.array([noise_share(0.0, max(each, 0.0), noise, weights) for each in residuals[:, index]])
        pulls.append(((misses - offsets[index] @ mean) / errors / np.sqrt(shares))[shares > 0.5])
    return offsets, _error_scale(np.concatenate(pulls))


def _error_scale(pulls: Array) -> float:
    """Their width over a unit Gaussian's. It stays near 1 if they are few, as when there is no noise."""
    pulls = pulls[np.abs(pulls) > 1e-6]  # a field with no noise at all says nothing of its errors
    if pulls.size < 10:
        return 1.0
    ln_width = np.log(np.quantile(np.abs(pulls), _LEVELS) / ndtri((1 + _LEVELS) / 2)).mean()
    return float(np.exp(ln_width * _LN_SCALE_WIDTH**2 / (_LN_SCALE_WIDTH**2 + 0.7 / pulls.size)))


def _noise_ranges(fields: Ensemble) -> list[list[float]]:
    """For each auto-spectrum, the range of the cleaned maps' noise that the prior holds for, in Jy/sr."""
    ranges = []
    for levels in fields["noise"].T[: fields.plan.autos]:
        # Without noise the level comes from the sky's own small scales, and varies several times over.
        is_noise = np.ptp(np.quantile(levels, [0.16, 0.84])) < 0.1 * np.median(levels)
        limits = (levels.min() / 1.2, levels.max() * 1.2) if is_noise else (0, levels.max() * 5)
        ranges.append([float(f"{limit:.3g}") for limit in limits])
    return ranges
