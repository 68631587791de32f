"""Clean a cube, mask it, measure each channel, and correct for the signal that the cleaning took."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, vstack

from faintline.cleaning import Cleaning
from faintline.cleaning.continuum import Sliceable
from faintline.core.arrays import Array
from faintline.core.cubes import Geometry
from faintline.core.errors import InputError, located
from faintline.core.measurements import Bandpowers, Windows
from faintline.core.progress import Report, silent
from faintline.pipeline.injection import Injection, Sum
from faintline.spectra import FlatGrid, Poker
from faintline.spectra.flat import check_beam
from faintline.spectra.flat_weights import Weights

MAX_ROWS = 8000
MIN_AREA = 0.01
MIN_TRANSFER = 0.01


@dataclass(frozen=True, eq=False)
class ChannelResult:
    """One channel: `raw` is its power before the correction, which divides by `transfer`."""

    channel: int
    mask: Any
    raw: Bandpowers
    transfer: Array
    transfer_covariance: Array

    @property
    def masked_fraction(self) -> float:
        return 1 - float(np.mean(self.mask))

    @property
    def value(self) -> Array:
        return self.raw.value / self.transfer

    @property
    def covariance(self) -> Array:
        spread = self.raw.covariance + np.outer(self.value, self.value) * self.transfer_covariance
        return spread / np.outer(self.transfer, self.transfer)


@dataclass(frozen=True, eq=False)
class CubeSpectra:
    """The corrected spectra of every channel that could be measured, and why each other could not."""

    bandpowers: Bandpowers
    channels: Sequence[ChannelResult]
    skipped: Mapping[int, str]
    maps: Any
    """The cleaned map of each of `channels`, averaged over the splits."""


def field_name(nu_GHz: float) -> str:
    """What a channel is called in bandpowers."""
    return f"{nu_GHz:.9g}GHz"


def measure_cube(
    splits: Sequence[Sliceable],
    geometry: Geometry,
    channels: Sequence[int],
    grid: FlatGrid,
    cleaning: Cleaning,
    *,
    mask: Callable[[int], ArrayLike] = lambda _: 1.0,
    fit_noise: bool = False,
    injection: Injection | None = Injection(),  # noqa: B008 (it is frozen)
    synthetic: bool = False,
    report: Report = silent,
) -> CubeSpectra:
    """The line power in some channels of a cube in Jy/sr, with `mask(channel)` as the pixels' weights.

    Several `splits` of one sky are cleaned apart and crossed, which leaves no noise bias. A single cube has
    its white noise taken out if `fit_noise`. Without `injection` there is no correction for the cleaning.
    """
    if (rows := len(channels) * (grid.k_edges.size - 1)) > MAX_ROWS:
        raise InputError(f"{rows} bandpowers are over the limit of {MAX_ROWS}; use fewer channels or bins")
    for channel in channels:
        check_beam(grid, geometry.beam_fwhm_arcsec[channel], fit_noise=fit_noise)
    injection = None if cleaning.method == "none" else injection
    if injection:
        injection.check(geometry.frequencies[list(channels)])

    def cleaned(cube: Sliceable, task: str) -> Any:
        return cleaning.lines(cube, channels, lambda fraction: report(task, fraction))

    maps = np.array([cleaned(split, f"Cleaning ({cleaning})") for split in splits]).swapaxes(0, 1)

    def weights(place: int) -> Array:
        return np.isfinite(maps[place]).all(axis=0) * np.asarray(mask(channels[place]), dtype=float)

    skipped, measured = {}, dict[int, tuple[Bandpowers, Array, Any]]()
    for place, channel in enumerate(channels):
        report("Measuring the channels", place / len(channels))
        if reason := _why_unusable(maps[place], kept := weights(place)):
            skipped[channel] = reason
            continue
        name = field_name(geometry.frequencies[channel])
        with located(name):
            estimator = Poker(grid, kept, geometry.beam_fwhm_arcsec[channel], fit_noise=fit_noise)
        if len(splits) > 1:
            raw = estimator.split_bandpowers(maps[place], field=name)
        else:
            raw = estimator.bandpowers(maps[place, 0], fields=(name, name))
        measured[place] = raw, estimator.decoupling, _measured_modes(estimator, maps[place].mean(axis=0))
    if not measured:
        first = min(skipped)
        raise InputError(
            f"no channel can be measured; at {geometry.frequencies[first]:g} GHz {skipped[first]}"
        )

    trials: dict[int, list[Array]] = {place: [] for place in measured}
    for number, signal in enumerate(injection.signals(geometry) if injection else (), start=1):
        task = f"Cleaning with mock signal {number}"
        changes = [cleaned(Sum([split, signal], [1, 1]), task) - maps[:, i] for i, split in enumerate(splits)]
        for place, (_, decoupling, _) in measured.items():
            window = Weights(grid, weights(place))
            sets = [signal[channels[place]]], [change[place] for change in changes]
            trials[place].append(
                np.array([decoupling @ np.subtract(*window.total_and_noise(s)) for s in sets])
            )

    results = []
    for place, (raw, _, _) in measured.items():
        with located(raw.field1[0]):
            transfer = _transfer(np.array(trials[place]), raw.value.size)
        results.append(ChannelResult(channels[place], weights(place) > 0, raw, *transfer))
    bandpowers = _joined(results, np.array([modes for _, _, modes in measured.values()]), synthetic)
    return CubeSpectra(bandpowers, results, skipped, [maps[place].mean(axis=0) for place in measured])


def _why_unusable(maps: Any, weights: Array) -> str | None:
    if not np.isfinite(maps).all(axis=0).any():
        return "every pixel is flagged"
    if (area := np.mean(weights > 0)) < MIN_AREA:
        return f"the mask leaves {area:.2%} of the map, and {MIN_AREA:.0%} is needed"
    if not np.ptp(maps[:, weights > 0], axis=1).all():
        return "the cleaned map is constant"
    return None


def _measured_modes(estimator: Poker, image: Any) -> Any:
    """The amplitudes of up to 20,000 modes in the reported bins, scaled to unit length."""
    grid = estimator.grid
    ring = grid.unfold(grid.ring)
    modes = estimator.weights.modes(image)[(ring >= grid.reported.start) & (ring < grid.reported.stop)]
    modes = np.ascontiguousarray(modes[:: 1 + modes.size // 20_000]).view(float)
    return modes / np.linalg.norm(modes)


def _transfer(trials: Array, bins: int) -> tuple[Array, Array]:
    """The share of the injected power that came back, and how far one sky's share may lie from it."""
    if not trials.size:
        return np.ones(bins), np.zeros((bins, bins))
    injected, recovered = trials.swapaxes(0, 1)
    if not (level := injected.mean(axis=0)).all():
        raise InputError("no mock galaxy fell in this channel, so the field is too small for injections")
    transfer = recovered.mean(axis=0) / level
    if not (transfer > MIN_TRANSFER).all():
        raise InputError(
            f"the cleaning keeps under {MIN_TRANSFER:.0%} of the injected power in bin "
            f"{np.argmin(transfer) + 1}, too little to correct for; use a larger lam, fewer PCA components, "
            "wider bins, or bins that end at lower k"
        )
    errors = (recovered - transfer * injected) / level
    # The real sky is one more draw, so it is off by the scatter between skies and by the error of their mean.
    return transfer, errors.T @ errors / (len(errors) - 1) * (1 + 1 / len(errors))


def _joined(results: Sequence[ChannelResult], modes: Array, synthetic: bool) -> Bandpowers:
    """All channels in one record. Two channels' bins correlate as the square of their maps' correlation."""
    roots = []
    for result in results:
        covariance = result.raw.covariance / np.outer(result.transfer, result.transfer)
        errors = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
        roots.append(errors[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)
    count, bins = len(roots), len(roots[0])
    stacked = np.concatenate(roots)
    blocks = (stacked @ stacked.T).reshape(count, bins, count, bins)
    blocks *= np.square(modes @ modes.T)[:, None, :, None]
    for index, result in enumerate(results):
        blocks[index, :, index] = result.covariance
    raws = [result.raw for result in results]
    names = np.concatenate([raw.field1 for raw in raws])
    return Bandpowers(
        field1=names,
        field2=names,
        ell=np.concatenate([raw.ell for raw in raws]),
        value=np.concatenate([result.value for result in results]),
        covariance=blocks.reshape(count * bins, -1),
        windows=Windows(raws[0].windows.ell, csr_array(vstack([raw.windows.weights for raw in raws]))),
        synthetic=synthetic,
    )
