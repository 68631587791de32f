"""The linear model of a galaxy sample's cross-powers with many bands (Switzer et al. 2019, Eq. 14)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import block_diag, solve_triangular

from faintline.core.arrays import Array
from faintline.core.display import short_repr
from faintline.core.errors import InputError
from faintline.forecast.fisher import DegeneracyError, Fisher

LINE = "S_L"


@dataclass(frozen=True, eq=False)
class Foreground:
    """Emission that the galaxies do not trace, with the covariance `power` f f^T for its `spectrum` f.

    `coherence` is the correlation of its pattern between any two bands, or a matrix of them.
    """

    spectrum: ArrayLike
    power: float = 1.0
    coherence: ArrayLike = 1.0

    __repr__ = short_repr

    @property
    def correlation(self) -> Array:
        """`coherence` as a matrix, shaped (band, band)."""
        size = np.size(self.spectrum)
        if np.ndim(self.coherence) and np.shape(self.coherence) != (size, size):
            raise InputError(f"a foreground's coherence is a number, or a {size} x {size} matrix")
        return np.where(np.eye(size, dtype=bool), 1.0, self.coherence)


@dataclass(frozen=True, eq=False)
class ManyBands:
    """Cross-powers over b D, in one band of multipoles: d = S_L `line` + the `continuum` modes + noise.

    `line` is the share xi of the line in each band, and `continuum` names spectra with free amplitudes.
    `noise` is the maps' power, one a band or a matrix, and the `foregrounds` add to it. `density_power` is
    D. If the line correlates with the galaxies by only `line_correlation`, the rest of it is noise too,
    which depends on its `line_amplitude`. The galaxies' own shot noise is taken to be negligible.
    `n_modes` is the number of modes in the band of multipoles. Any consistent units will do.
    """

    line: ArrayLike
    noise: ArrayLike
    continuum: Mapping[str, ArrayLike] = field(default_factory=dict)
    foregrounds: Sequence[Foreground] = ()
    n_modes: float = 1.0
    density_power: float = 1.0
    line_correlation: float = 1.0
    line_amplitude: float = 0.0

    __repr__ = short_repr

    def __post_init__(self) -> None:
        size = np.size(self.line)
        spectra = {"line": self.line, **self.continuum}
        spectra |= {f"foregrounds[{i}]": entry.spectrum for i, entry in enumerate(self.foregrounds)}
        for name, spectrum in spectra.items():
            if np.shape(spectrum) != (size,) or not np.isfinite(spectrum).all():
                raise InputError(f"{name} must have one finite value for each of the {size} bands")
        if np.shape(self.noise) not in ((), (size,), (size, size)):
            raise InputError(f"noise must be a number, one for each of the {size} bands, or a matrix")
        if not (self.n_modes > 0 and self.density_power > 0 and 0 < abs(self.line_correlation) <= 1):
            raise InputError(
                "n_modes and density_power must be positive, and line_correlation within -1 to 1"
            )
        if LINE in self.continuum or any(entry.power < 0 for entry in self.foregrounds):
            raise InputError(f"no continuum mode can be named {LINE}, and no foreground has negative power")

    def with_template(
        self, amplitude: float, noise: float, correlation: ArrayLike = 1.0, foreground: int = 0
    ) -> Self:
        """With a last band that holds only `amplitude` times the `foreground` of this index, and `noise`.

        `correlation` is that of the template's pattern with the foreground's, in all bands or in each.
        """
        if not 0 <= foreground < len(self.foregrounds):
            raise InputError(f"a template traces a foreground, and there is no foregrounds[{foreground}]")
        foregrounds = []
        for index, entry in enumerate(self.foregrounds):
            traced = index == foreground
            matrix = block_diag(entry.correlation, 1.0)
            matrix[-1, :-1] = matrix[:-1, -1] = correlation if traced else 0.0
            spectrum = np.append(entry.spectrum, amplitude if traced else 0.0)
            foregrounds.append(Foreground(spectrum, entry.power, matrix))
        return replace(
            self,
            line=np.append(self.line, 0.0),
            noise=block_diag(self._thermal, noise),
            continuum={name: np.append(mode, 0.0) for name, mode in self.continuum.items()},
            foregrounds=foregrounds,
        )

    @property
    def covariance(self) -> Array:
        """Of the data, shaped (band, band)."""
        return self._noise_root @ self._noise_root.T

    def fisher(self, missing: ArrayLike | None = None) -> Fisher:
        """Of S_L and the continuum's amplitudes. A spectrum `missing` from the model gives the `bias`."""
        fiducial = {LINE: self.line_amplitude} | dict.fromkeys(self.continuum, 0.0)
        missed = np.zeros(np.size(self.line)) if missing is None else missing
        return Fisher(fiducial, self._design, self._whitened(missed))

    def estimate(self, data: ArrayLike) -> dict[str, Array]:
        """The best amplitudes for `data`, shaped (band,) or (band, data set); NaN for degenerate modes."""
        fisher = self.fisher()
        if LINE in fisher.degenerate:
            raise DegeneracyError(fisher.degenerate)
        scale = np.maximum(np.linalg.norm(self._design, axis=0), 1e-300)
        best = np.linalg.lstsq(self._design / scale, self._whitened(data), rcond=fisher.precision)[0]
        return {
            name: value / size * (np.nan if name in fisher.degenerate else 1)
            for name, value, size in zip(fisher.names, best, scale, strict=True)
        }

    @property
    def _thermal(self) -> Array:
        noise = np.asarray(self.noise, dtype=float)
        return noise if noise.ndim == 2 else np.diag(np.broadcast_to(noise, np.shape(self.line)))

    @cached_property
    def _design(self) -> Array:
        modes = [self.line_correlation * np.asarray(self.line), *map(np.asarray, self.continuum.values())]
        return self._whitened(np.transpose(modes))

    @cached_property
    def _noise_root(self) -> Array:
        """The covariance's lower factor, from those of its parts: in their sum, thermal noise can drown."""
        untraced = (1 - self.line_correlation**2) * self.density_power * self.line_amplitude**2
        thermal = np.sqrt(np.abs(np.diag(self._thermal)))
        size = np.where(thermal > 0, thermal, 1.0)
        parts = [_factor(self._thermal / size / size[:, None], "the noise") * size]
        for entry in (*self.foregrounds, Foreground(self.line, untraced)):
            pattern = _factor(entry.correlation, "a foreground's correlation between bands and templates")
            parts.append(np.sqrt(entry.power) * pattern * np.asarray(entry.spectrum))
        stacked = np.vstack(parts)
        root = np.asarray(np.linalg.qr(stacked, mode="r")).T
        if len(stacked) < size.size or (abs(np.diag(root)) <= 1e-14 * np.linalg.norm(stacked, axis=0)).any():
            raise InputError("the covariance is not positive definite: give every band some noise")
        return root / np.sqrt(self.n_modes * self.density_power)

    def _whitened(self, data: ArrayLike) -> Array:
        data = np.asarray(data, dtype=float)
        if data.shape[:1] != np.shape(self.line) or not np.isfinite(data).all():
            raise InputError(f"the data must have a finite value for each of the {np.size(self.line)} bands")
        return solve_triangular(self._noise_root, data, lower=True)


def _factor(matrix: Array, what: str) -> Array:
    """B, with as few rows as the rank, such that B^T B is a matrix whose diagonal is about 1."""
    if (matrix == 1).all():
        return matrix[:1]
    if np.array_equal(matrix, np.eye(len(matrix))):
        return matrix
    weights, axes = np.linalg.eigh(np.nan_to_num(matrix))
    if weights[0] < -1e-10 * len(matrix) or not np.allclose(matrix, matrix.T, atol=1e-6):
        raise InputError(f"{what} must be finite and symmetric, with no negative eigenvalue")
    kept = weights > 1e-15 * len(matrix) * weights[-1]
    return (axes[:, kept] * np.sqrt(weights[kept])).T
