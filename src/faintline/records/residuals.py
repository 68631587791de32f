"""A prior on what cleaning and masking do to a [CII] spectrum, as mock fields have shown it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from faintline.core.arrays import Array, Indices
from faintline.core.display import described
from faintline.physics.lines import LINES_GHZ
from faintline.records.recipes import StoredRecipe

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

    Stored runs know their prior by this record's repr, and by that of `Skewed`, so neither may change.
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
    if one is other:
        relation = "same spectrum"
    elif gap == 0:
        relation = "shared channel"
    else:
        relation = "near" if gap < near_GHz else "apart"
    names = sorted(
        quantity if spectrum.is_auto else f"cross {quantity}" for spectrum, quantity in (first, second)
    )
    return f"{names[0]}, {names[1]}, {relation}"


@dataclass(frozen=True, eq=False)
class ResidualPrior:
    """The spectra's quantities are joined by a Gaussian copula, with `correlations` by class.

    It was fitted to `n_fields` mock fields. `settings` is the table of the `recipe` that it holds for.
    `bin_weights` define a mean over the bins, and `spectra` have each spectrum's distributions, in Jy^2/sr.
    `release` is the version of faintline that made it, if that was recorded.
    """

    n_fields: int
    settings: Mapping[str, Any]
    bin_weights: Array
    spectra: Sequence[SpectrumPrior]
    correlations: Mapping[str, float]
    release: str | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return described(self, n_fields=self.n_fields, spectra=[spectrum.tag for spectrum in self.spectra])

    @cached_property
    def recipe(self) -> StoredRecipe:
        """How the fields were measured, and so how data must be."""
        return StoredRecipe.from_table(self.settings, masked=True)

    @property
    def near_GHz(self) -> float:
        """Channels closer than this are neighbours."""
        return 2.5 * self.recipe.channel_GHz

    def bins(self, k: Array) -> Indices:
        """The bin that holds each k, in 1/arcmin."""
        return np.searchsorted(self.recipe.k_edges, k) - 1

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
