"""The 3D spectra of one box in cells of modes, and their covariance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from faintline.core.arrays import Array, Indices
from faintline.core.errors import InputError
from faintline.forecast.boxes import Box
from faintline.forecast.covariance import gaussian_covariance
from faintline.forecast.modes import ModeCells
from faintline.likelihoods.base import HaloModelLikelihood, Layout
from faintline.records.measurements import Measurement
from faintline.records.modes import Modes
from faintline.theory import Sky
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import ParameterSpace, resolve
from faintline.theory.line_moments import LineMoments, Moment
from faintline.theory.observables.power_3d import Power3D
from faintline.theory.tracers_3d import tracers_in

_OWN_COMPONENTS = ("clustering", "one-halo", "shot noise")  # an interloper's have its name in front
_ROUGH = 0.02  # the tolerance of a variance that a few rare sources rule


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class _Blank(Measurement):
    """Rows with no data. They have no labels and no matrix, so there can be more than a data set has."""

    def __post_init__(self) -> None:
        pass


@dataclass(frozen=True, eq=False, repr=False)
class CellLikelihood(HaloModelLikelihood[Measurement]):
    """Rows of P(k_perp, k_par), placed with the distances of the `box` whatever the sky's are."""

    box: Box
    pairs: Sequence[Sequence[str]]
    modes: Modes
    sigma_z: Mapping[str, float]
    rsd: bool

    kind = "power_3d"

    @classmethod
    def of(
        cls, box: Box, cells: ModeCells, pairs: Indices, sigma_z: Mapping[str, float], *, rsd: bool
    ) -> Self:
        """For some `pairs` of the box's fields. Rows run through them within each of the `cells`."""
        k_perp, k_par = np.repeat([cells.k_perp, cells.k_par], len(pairs), axis=1)
        ones = np.ones(k_perp.size)
        # A line that has only A_clust and P_shot is the same in all directions, as a monopole is.
        modes = Modes(np.arange(ones.size), k_perp, k_par, ones, ones > 0)
        blank = _Blank(value=ones, covariance=ones, synthetic=True)
        return cls(blank, box, np.array(box.fields)[pairs].tolist() * cells.count.size, modes, sigma_z, rsd)

    def observable(self, emission: Emission) -> Power3D:
        z, fiducial = self.box.z, self.box.cosmology
        return Power3D(
            emission, self.pairs, self.modes, z=z, fiducial=fiducial, sigma_z=self.sigma_z, rsd=self.rsd
        )

    def share_trials(self, emission: Emission) -> Power3D | None:
        return self.observable(emission) if self.box.galaxies else None

    def layout(self, sky: Sky) -> Layout:
        raise InputError("a planned survey has no data to draw")


@dataclass(frozen=True, eq=False)
class CellSpectra:
    """All the spectra of a `box` in its `cells`, as the instrument sees them but without its noise.

    `total` is shaped (cell, field, field), and `signal` is the same without the interlopers. Each of
    `scatter`, which are shaped alike, is the rms by which the brightest sources of one line move the spectra.
    """

    box: Box
    cells: ModeCells
    total: Array
    signal: Array
    scatter: Sequence[Array]

    @classmethod
    def of(
        cls,
        sky: Sky,
        values: Mapping[str, float],
        box: Box,
        cells: ModeCells,
        sigma_z: Mapping[str, float],
        *,
        rsd: bool,
        gaussian: bool,
    ) -> Self:
        size = len(box.fields)
        pairs = np.array([*combinations_with_replacement(range(size), 2)])
        emission = Emission(sky, fixed=values)
        space = ParameterSpace({name: np.array([float(value)]) for name, value in values.items()}, {}, {})
        observable = CellLikelihood.of(box, cells, pairs, sigma_z, rsd=rsd).observable(emission)
        parts = {}
        for name, rows in resolve(observable, space).by_component({}).items():
            parts[name] = part = np.zeros((cells.count.size, size, size))
            part[:, pairs[:, 0], pairs[:, 1]] = part[:, pairs[:, 1], pairs[:, 0]] = rows.reshape(
                len(part), -1
            )
        zero = np.zeros((cells.count.size, size, size))
        scatter = []
        for index, cube in enumerate(() if gaussian else box.cubes):
            for component, share in _shot_noise_scatter(emission, space, box, cube.name).items():
                scatter.append(zero.copy())
                scatter[-1][:, index, index] = share * parts.get(component, zero)[:, index, index]
        signal = sum((parts.get(name, zero) for name in _OWN_COMPONENTS), zero)
        return cls(box, cells, sum(parts.values(), zero), signal, scatter)

    def whitened(self, rows: Array, pairs: Indices, noise: Array, *, halves: bool) -> tuple[Array, Array]:
        """`rows`, shaped (cell, pair, vector), and `scatter`, in units of the Gaussian errors of the `pairs`.

        `noise` is each field's. With `halves`, a cube's own spectrum is the cross-power of two halves of it.
        """
        a, b = pairs.T
        covariance = self._of_one_mode(pairs, noise, halves)
        columns = np.dstack([rows, *(each[:, a, b] for each in self.scatter)])
        size = np.sqrt(np.einsum("cpp->cp", covariance))[..., None]
        try:
            if not (size > 0).all():
                raise np.linalg.LinAlgError
            factor = np.linalg.cholesky(covariance / size / size.mT)
        except np.linalg.LinAlgError:
            raise InputError(
                f"the covariance of {', '.join(self.box.fields)} is not positive definite: a cube lacks "
                "noise, or the galaxies' share of the light is more than the line's shot noise allows"
            ) from None
        # Each cell holds its modes and their opposites.
        white = np.linalg.solve(factor, columns / size) * np.sqrt(2 * self.cells.count)[:, None, None]
        return white[..., : rows.shape[-1]], white[..., rows.shape[-1] :]

    def covariance(self, pairs: Indices, noise: Array, *, halves: bool) -> Array:
        """The whole matrix that `whitened` and `despite` never build, or its diagonal if that is all."""
        blocks = self._of_one_mode(pairs, noise, halves) / (2 * self.cells.count)[:, None, None]
        ties = [tie for each in self.scatter if (tie := each[:, pairs[:, 0], pairs[:, 1]].ravel()).any()]
        if len(pairs) == 1 and not ties:
            return blocks.ravel()
        return sum((np.outer(tie, tie) for tie in ties), block_diag(*blocks))

    def _of_one_mode(self, pairs: Indices, noise: Array, halves: bool) -> Array:
        a, b = pairs.T
        covariance = gaussian_covariance(self.total + np.diag(noise), pairs, 1.0)
        return covariance + np.diag(np.where(a == b, 2 * noise[a] ** 2, 0)) if halves else covariance


def despite(white: Array, scatter: Array) -> Array:
    """Whitened columns, whitened further for a covariance of 1 + `scatter` `scatter`^T. Both are 3D."""
    white = white.reshape(-1, white.shape[-1])
    if not scatter.size:
        return white
    axes, sizes, _ = np.linalg.svd(scatter.reshape(len(white), -1), full_matrices=False)
    return white - axes @ ((1 - 1 / np.hypot(1, sizes))[:, None] * (axes.T @ white))


def _shot_noise_scatter(emission: Emission, space: ParameterSpace, box: Box, name: str) -> dict[str, float]:
    """For each line in the cube `name`, the relative rms of its shot noise between volumes like this one."""
    cosmology, found = box.cosmology, {}

    def volume(z: float) -> float:
        """In proportion to that from which a line at z reaches the band."""
        return float(cosmology.comoving_distance(z) ** 2 * (1 + z) / cosmology.hubble(z))

    tracers = tracers_in(emission, name, emission.sky[name].z)  # type: ignore[union-attr]
    for tracer in tracers:
        if tracer.transition is None or (tracer.line and tracer.line.model.relation == "amplitudes"):
            continue
        moments = LineMoments([Moment((tracer.transition,) * n) for n in (2, 4)], np.array([tracer.z]))
        second, fourth = resolve(moments, space, _ROUGH)({})[:, 0]
        if second > 0:
            component = (
                "shot noise" if np.isclose(tracer.z, box.z, 1e-3, 1e-3) else f"{tracer.name} shot noise"
            )
            found[component] = float(
                np.sqrt(fourth * volume(box.z) / (box.volume * volume(tracer.z))) / second
            )
    return found
