"""A prior on what cleaning and masking do to a [CII] spectrum, as mock fields have shown it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.physics.lines import LINES_GHZ

QUANTITIES = ("interlopers", "continuum", "transfer", "field")
"""What differs between fields. A cross-spectrum holds no [CII], so it has only the first two.

interlopers, continuum: the residual powers, in Jy^2/sr. transfer: the share of the field's [CII] power that
the measurement sees. field: the field's [CII] power over the cosmic mean. Each is a mean over the bins.
"""


@dataclass(frozen=True)
class Skewed:
    """The sinh-arcsinh distribution (Jones & Pewsey 2009) of a quantity, or of its logarithm."""

    logarithmic: bool
    location: float
    scale: float
    skew: float
    tail: float

    def value(self, score: Array) -> Array:
        """The value at the quantile that `score` has in a unit Gaussian."""
        value = self.location + self.scale * np.sinh((np.arcsinh(score) + self.skew) / self.tail)
        return np.exp(np.clip(value, -60, 60)) if self.logarithmic else value

    def score(self, value: Array) -> Array:
        """The inverse of `value`."""
        value = np.log(np.maximum(value, 1e-300)) if self.logarithmic else value
        standard = (value - self.location) / self.scale
        return np.sinh(self.tail * np.arcsinh(standard) - self.skew)


@dataclass(frozen=True, eq=False)
class SpectrumPrior:
    """One auto- or cross-spectrum. In each bin its expected power is

        transfer x `transfer_shape` x [CII] + interlopers x `interloper_shape`
        + continuum x `continuum_shape` + `continuum_offset`,

    and its error is `error_scale` times that of a Gaussian map.
    """

    fields: tuple[str, str]
    nu_GHz: tuple[float, float]
    distributions: Mapping[str, Skewed]
    transfer_shape: Array
    interloper_shape: Array
    continuum_shape: Array
    continuum_offset: Array
    error_scale: Array

    @property
    def is_auto(self) -> bool:
        return self.fields[0] == self.fields[1]

    @property
    def redshift(self) -> float:
        """Of [CII] in its first channel."""
        return LINES_GHZ["CII"] / self.nu_GHz[0] - 1

    @property
    def tag(self) -> str:
        """What ends the names of its parameters, such as 305 or 305x229."""
        return "x".join(f"{nu:.7g}".replace(".", "p") for nu in dict.fromkeys(self.nu_GHz))


def correlation_class(
    first: tuple[SpectrumPrior, str], second: tuple[SpectrumPrior, str], near_GHz: float
) -> str:
    """Pairs of (spectrum, quantity) in one class share a correlation, which a few fields can then measure."""
    (one, _), (other, _) = first, second
    gap = np.abs(np.subtract.outer(one.nu_GHz, other.nu_GHz)).min()
    relation = (
        "same spectrum"
        if one is other
        else "shared channel"
        if gap == 0
        else "near"
        if gap < near_GHz
        else "apart"
    )
    names = sorted(
        quantity if spectrum.is_auto else f"cross {quantity}" for spectrum, quantity in (first, second)
    )
    return f"{names[0]}, {names[1]}, {relation}"


@dataclass(frozen=True, eq=False)
class ResidualPrior:
    """The spectra's quantities are joined by a Gaussian copula, with `correlations` by class.

    `settings` are those of the measurement that it holds for. `bin_weights` define a mean over the bins.
    `release` is the version of faintline that made it, if that was recorded.
    """

    n_fields: int
    settings: Mapping[str, Any]
    bin_weights: Array
    spectra: Sequence[SpectrumPrior]
    correlations: Mapping[str, float]
    release: str | None = field(default=None, compare=False)

    @property
    def near_GHz(self) -> float:
        return 2.5 * self.settings["channel_GHz"]

    def bins(self, k: Array) -> Indices:
        """The bin that holds each k, in 1/arcmin."""
        return np.searchsorted(self.settings["k_edges"], k) - 1

    def mixing(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        """The triangular matrix that gives independent unit Gaussians these quantities' correlations."""
        matrix = np.array(
            [
                [self.correlations.get(correlation_class(a, b, self.near_GHz), 0.0) for b in quantities]
                for a in quantities
            ]
        )
        np.fill_diagonal(matrix, 1.0)
        # Averages over classes need not make a positive matrix, so the nearest one is used.
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 0.02)) @ vectors.T
        scale = np.sqrt(np.diag(matrix))
        return np.linalg.cholesky(matrix / scale / scale[:, None])

    def widened(self, score: Array) -> Array:
        """Gaussian scores as those of Student's t, since centres and widths came from `n_fields` fields."""
        return score * np.sqrt(1 + 1 / self.n_fields) * (1 + (score**2 + 1) / (4 * (self.n_fields - 1)))

    def check(self, measured: Mapping[str, Any], fields: Sequence[str]) -> None:
        """Refuse a measurement of these channels that was made in another way."""
        for key, own in self.settings.items():
            if key != "channels":
                _require_alike(key, own, measured.get(key))
        for name in fields:
            own, theirs = self.settings["channels"][name], measured["channels"][name]
            for key in ("beam_fwhm_arcsec", "channels_from_edge"):
                _require_alike(f"{key} at {name}", own[key], theirs[key])
            low, high = own["noise_Jy_sr"]
            if not low <= theirs["noise_Jy_sr"] <= high:
                raise InputError(
                    f"the cleaned map at {name} has white noise of {theirs['noise_Jy_sr']:.3g} Jy/sr, "
                    f"but the prior holds for {low:.3g} to {high:.3g}; "
                    "calibrate with this cube's instrument.noise_Jy_sr"
                )


_TOLERANCES = {"area_deg2": 0.2, "beam_fwhm_arcsec": 0.03, "pixel_arcsec": 0.03, "channel_GHz": 0.01}


def _require_alike(key: str, own: Any, measured: Any) -> None:
    if isinstance(own, str) or isinstance(measured, str | None) or np.shape(own) != np.shape(measured):
        alike = own == measured
    else:
        alike = np.allclose(measured, own, rtol=_TOLERANCES.get(key.partition(" ")[0], 1e-4), atol=0)
    if not alike:
        remedy = (
            "set transfer.injections = 0, since the prior holds the transfer" if key == "transfer" else ""
        )
        raise InputError(
            f"the prior holds for {key} = {own!r}, but the data were measured with {measured!r}; "
            + (remedy or "measure and calibrate with the same settings")
        )
