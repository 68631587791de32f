"""The distributions of what cleaning and masking do to a line's spectra, in the form that a fit uses.

A prior of format 1 stores them. Those of a later prior are made for the data, from its mock fields' values.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from faintline.core.arrays import Array
from faintline.core.display import described
from faintline.records.recipes import StoredRecipe

QUANTITIES = ("interlopers", "continuum", "transfer", "seen", "field")
"""What differs between fields. Each is a mean over the bins. A cross-spectrum has only the first two.

interlopers: the residual power, in Jy^2/sr.
seen, field: the line's power in the area that the mask leaves, over the whole field's and the cosmic mean.

Format 1 has no `seen`, and the whole field takes the place of that area. It alone has `continuum`, a second
residual, and `transfer`, the share of the line's power that the measurement sees.
"""
_KNOTS = 13


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A distribution by its `levels` at some Gaussian `scores`. They are its logarithms if `logarithmic`."""

    logarithmic: bool
    scores: Array
    levels: Array

    @classmethod
    def of(cls, sample: Array) -> Self:
        """That of one more draw like the `sample`, which falls between any two of its values with one chance.

        Beyond the extremes, each tail goes on as it began.
        """
        logarithmic = bool((sample > 0).all())
        scores = np.linspace(-1, 1, _KNOTS) * ndtri(sample.size / (sample.size + 1))
        levels = np.quantile(np.log(sample) if logarithmic else sample, ndtr(scores), method="weibull")
        far = np.array([-10.0, 10.0])
        ends = levels[[0, -1]] + far * (levels[[2, -1]] - levels[[0, -3]]) / (scores[2] - scores[0])
        return cls(logarithmic, np.insert(scores[[0, -1]] + far, 1, scores), np.insert(ends, 1, levels))

    def value(self, score: Array) -> Array:
        """The value at the quantile that `score` has in a unit Gaussian."""
        level = np.interp(score, self.scores, self.levels)
        return np.exp(level) if self.logarithmic else level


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


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The auto- or cross-spectrum of two `fields`, which are channels at `nu_GHz`, a group, or a box."""

    fields: tuple[str, str]
    nu_GHz: tuple[float, float]

    @property
    def is_auto(self) -> bool:
        return self.fields[0] == self.fields[1]

    @property
    def is_box(self) -> bool:
        return self.fields[0].startswith("map")

    @property
    def is_joined(self) -> bool:
        return not (self.is_box or self.fields[0].endswith("GHz"))

    @property
    def tag(self) -> str:
        """What ends the names of its parameters, such as 305, 305x229 or z5to6, and for boxes 3d or 3d_2."""
        if self.is_box:
            return self.fields[0].replace("map", "3d")
        if self.is_joined:
            return self.fields[0]
        return "x".join(f"{nu:.7g}".replace(".", "p") for nu in dict.fromkeys(self.nu_GHz))

    @property
    def subscript(self) -> str:
        """The `tag` in LaTeX."""
        if self.is_box:
            return self.tag.replace("3d", r"\mathrm{3D}").replace("_", ",")
        if self.is_joined:
            return self.tag.replace("z", "z=").replace("to", "-").replace("p", ".")
        return self.tag.replace("x", r" \times ").replace("p", ".")


@dataclass(frozen=True, eq=False)
class SpectrumPrior(Spectrum):
    """In each bin its expected power is

        transfer x `transfer_shape` x line + interlopers x `interloper_shape`
        + continuum x `continuum_shape` + `continuum_offset`,

    and its error is `error_scale` times that of a Gaussian map.

    Stored runs know their prior by this record's repr, and by that of `Skewed`, so neither may change.
    """

    distributions: Mapping[str, Skewed | Tabulated]
    transfer_shape: Array
    interloper_shape: Array
    continuum_shape: Array
    continuum_offset: Array
    error_scale: Array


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
        return StoredRecipe.from_table(self.settings)

    @property
    def near_GHz(self) -> float:
        """Channels closer than this are neighbours."""
        return 2.5 * self.recipe.channel_GHz

    def correlation(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        """That of the Gaussian scores of each pair of different `quantities`."""
        classes = [[correlation_class(a, b, self.near_GHz) for b in quantities] for a in quantities]
        return np.array([[self.correlations.get(name, 0.0) for name in row] for row in classes])

    def mixing(self, quantities: Sequence[tuple[SpectrumPrior, str]]) -> Array:
        """The triangular matrix that gives independent unit Gaussians these quantities' correlations."""
        matrix = self.correlation(quantities)
        np.fill_diagonal(matrix, 1.0)
        # Correlations that were estimated apart need not make a positive matrix, so the nearest is used.
        values, vectors = np.linalg.eigh(matrix)
        matrix = (vectors * np.maximum(values, 0.02)) @ vectors.T
        scale = np.sqrt(np.diag(matrix))
        return np.linalg.cholesky(matrix / scale / scale[:, None])

    def widened(self, score: Array) -> Array:
        """Gaussian scores as those of Student's t, since centres and widths came from `n_fields` fields."""
        return score * np.sqrt(1 + 1 / self.n_fields) * (1 + (score**2 + 1) / (4 * (self.n_fields - 1)))
