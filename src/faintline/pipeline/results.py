"""A cube's spectra: each channel's, its correction for the cleaning, and all channels in one record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, vstack

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.core.errors import InputError
from faintline.records.measurements import Bandpowers, Windows
from faintline.records.recipes import Stack
from faintline.spectra import Poker

MIN_TRANSFER = 0.01
_GHOST = 1.5


@dataclass(frozen=True, eq=False)
class ChannelResult:
    """The cleaned `image` (Jy/sr) of one `channel`, and its `mask`, which is True where pixels are kept.

    The correction divides the `raw` bandpowers by `transfer`, whose errors are `transfer_covariance`.
    """

    channel: int
    image: Any
    mask: Any
    raw: Bandpowers
    transfer: Array
    transfer_covariance: Array

    def __repr__(self) -> str:
        return described(self, field=str(self.raw.field1[0]), masked_fraction=self.masked_fraction)

    @property
    def masked_fraction(self) -> float:
        """The share of the map that is not measured."""
        return 1 - float(np.mean(self.mask))

    @property
    def value(self) -> Array:
        """The corrected power, in Jy^2/sr."""
        return self.raw.value / self.transfer

    @property
    def covariance(self) -> Array:
        """That of `value`, in (Jy^2/sr)^2."""
        spread = self.raw.covariance + np.outer(self.value, self.value) * self.transfer_covariance
        return spread / np.outer(self.transfer, self.transfer)


@dataclass(frozen=True, eq=False)
class CubeSpectra:
    """The corrected `bandpowers` (Jy^2/sr) of the measured `channels`, and why any was `skipped`.

    `stack` is the mean intensity at the catalogued galaxies' lines, if there are enough of them.
    The data fill the share `footprint` of the maps.
    """

    bandpowers: Bandpowers
    channels: Sequence[ChannelResult]
    skipped: Mapping[int, str]
    stack: Stack | None = None
    footprint: float = 1.0

    def __repr__(self) -> str:
        return described(self, channels=len(self.channels), skipped=len(self.skipped))


def sample_modes(estimator: Poker, image: Any) -> Any:
    """The amplitudes of up to 20,000 modes in the reported bins, scaled to unit length."""
    grid = estimator.grid
    ring = grid.unfold(grid.ring)
    modes = estimator.weights.modes(image)[(ring >= grid.reported.start) & (ring < grid.reported.stop)]
    modes = np.ascontiguousarray(modes[:: 1 + modes.size // 20_000]).view(float)
    return modes / np.linalg.norm(modes)


def transfer_of(trials: Array, bins: int) -> tuple[Array, Array]:
    """The share of the injected power that came back, and how far one sky's share may lie from it."""
    if not trials.size:
        return np.ones(bins), np.zeros((bins, bins))
    # Far more than went in is the ghost of a rare, bright galaxy in another channel, not this one's signal.
    went_in, came_back = trials.mean(axis=2).T
    plausible = came_back <= _GHOST * went_in
    if plausible.sum() >= max(2, len(trials) / 2):
        trials = trials[plausible]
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


def joined(results: Sequence[ChannelResult], modes: Array, synthetic: bool) -> Bandpowers:
    """All channels in one record. Two channels' bins correlate as the square of their maps' correlation."""
    roots = []
    for result in results:
        covariance = result.raw.covariance / np.outer(result.transfer, result.transfer)
        errors = np.sqrt(np.diag(covariance))
        values, vectors = np.linalg.eigh(covariance / np.outer(errors, errors))
        roots.append(errors[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)
    count, bins = len(roots), len(roots[0])
    root = np.concatenate(roots)
    blocks = (root @ root.T).reshape(count, bins, count, bins)
    blocks *= np.square(modes @ modes.T)[:, None, :, None]
    for index, result in enumerate(results):
        blocks[index, :, index] = result.covariance
    corrected = [replace(result.raw, value=result.value) for result in results]
    return replace(together(corrected), covariance=blocks.reshape(count * bins, -1), synthetic=synthetic)


def together(parts: Sequence[Bandpowers]) -> Bandpowers:
    """Independent spectra on one grid, in one record."""
    rows = ("field1", "field2", "ell", "value")
    columns: dict[str, Any] = {name: np.concatenate([getattr(part, name) for part in parts]) for name in rows}
    windows = Windows(parts[0].windows.ell, csr_array(vstack([part.windows.weights for part in parts])))
    return replace(
        parts[0], **columns, windows=windows, covariance=block_diag(*(p.covariance for p in parts))
    )
