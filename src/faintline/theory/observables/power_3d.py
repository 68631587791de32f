"""P(k, mu) of line cubes and galaxies, averaged over each row's modes."""

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np

from faintline.core.errors import InputError
from faintline.physics.cosmology import Z_LOCAL, Z_NEAREST, Cosmology
from faintline.records.modes import Modes
from faintline.theory.emission import Emission
from faintline.theory.engine.terms import TermTable
from faintline.theory.fields import LineCube
from faintline.theory.observables.tracer_pairs import TracerPair
from faintline.theory.own_light import Trial
from faintline.theory.tracers_3d import cube_window, redshift_window, rest_frequency, tracers_in

_SAME_REDSHIFT = 1e-3  # in ln(1 + z)


class Power3D:
    """3D spectra of `pairs` of fields, one pair for each row of `modes`, in Mpc^3 and Jy/sr for each cube.

    The modes are in the frame of the cubes' lines, with the distances of `fiducial` if one is given.
    Modes that have no redshifts of their own are at the cubes', or else at `z`. `sigma_z` gives galaxy fields
    the rms error of their redshifts. Without `rsd` there is no Kaiser term, and without `shot_noise` no term
    of a galaxy with itself. Without `split_interlopers` each is one component, even if it is a whole ladder.
    """

    def __init__(
        self,
        emission: Emission,
        pairs: Sequence[Sequence[str]],
        modes: Modes,
        *,
        z: float | None = None,
        fiducial: Cosmology | None = None,
        sigma_z: Mapping[str, float] | None = None,
        rsd: bool = True,
        shot_noise: bool = True,
        split_interlopers: bool = True,
    ) -> None:
        self.size = modes.size
        self._emission = emission
        self._fiducial = fiducial or emission.sky.cosmology
        self._sigma_z = sigma_z or {}
        self._rsd, self._shot_noise = rsd, shot_noise
        self._split_interlopers = split_interlopers
        self._rows: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, pair in enumerate(pairs):
            self._rows[tuple(pair)].append(row)
        self._pairs = [
            pair
            for names, rows in self._rows.items()
            for redshift, own in self._slices(names, modes.select(np.isin(modes.row, rows)), z)
            for pair in self._pairs_in(names, own, redshift)
        ]

    def judged(self) -> Self:
        """The same with no negative weights, since higher multipoles pass through zero."""
        if all((pair.modes.weight >= 0).all() for pair in self._pairs):
            return self
        judged = copy.copy(self)
        judged._pairs = [
            replace(pair, modes=replace(pair.modes, weight=np.abs(pair.modes.weight))) for pair in self._pairs
        ]
        return judged

    def add_terms(self, table: TermTable) -> None:
        for pair in self._pairs:
            pair.add_terms(table, shot_noise=self._shot_noise)
        self._add_scales(table)

    @property
    def shares(self) -> dict[str, list[str]]:
        """The parameters that are galaxies' shares of a line's light, each with its galaxy fields."""
        found: dict[str, list[str]] = defaultdict(list)
        for pair in self._pairs:
            if pair.share and self._shot_noise and pair.b.name not in found[pair.share]:
                found[pair.share].append(pair.b.name)
        return dict(found)

    def add_trials(self, table: TermTable, trial: Trial) -> None:
        for pair in self._pairs:
            pair.add_trial(table, trial)
        self._add_scales(table)

    def _add_scales(self, table: TermTable) -> None:
        for names, rows in self._rows.items():
            table.scale(rows, *(self._emission.sky[name].calibration for name in names))

    def _slices(self, names: Sequence[str], modes: Modes, z: float | None) -> list[tuple[float, Modes]]:
        """The `modes` of the fields `names`, by their redshift."""
        sky = self._emission.sky
        redshifts = [entry.z for name in names if isinstance(entry := sky[name], LineCube)]
        if not all(coincide(redshifts[0], other) for other in redshifts):
            raise InputError(
                f"{' x '.join(names)}: the cubes are at different redshifts, and do not correlate"
            )
        if modes.z is not None:
            return [(each, modes.select(modes.z == each)) for each in np.unique(modes.z).tolist()]
        if (z := redshifts[0] if redshifts else z) is None:
            raise InputError(
                f"{' x '.join(names)}: one of the two must be a line_cube, which gives the redshift"
            )
        return [(z, modes)]

    def _pairs_in(self, names: Sequence[str], modes: Modes, z: float) -> list[TracerPair]:
        sky, fiducial = self._emission.sky, self._fiducial
        cosmology = sky.cosmology
        nearest = Z_NEAREST if modes.z is None else Z_LOCAL  # a slice near z = 0 would swamp a band
        held = [tracers_in(self._emission, name, z, nearest) for name in names]
        k_perp, k_par, weight = modes.k_perp, modes.k_par, modes.weight
        sharp = weight
        for name in names:
            if isinstance(cube := sky[name], LineCube):
                weight = weight * cube_window(cube, rest_frequency(sky, cube), fiducial, k_perp, k_par)
            elif error := self._sigma_z.get(name):
                weight = weight * redshift_window(error, z, fiducial, k_par)
        found = []
        for pair in product(*held):
            a, b = sorted(pair, key=lambda each: each.transition is None)
            if coincide(a.z, b.z):
                q_par = (1 + a.z) * fiducial.hubble(z) / ((1 + z) * cosmology.hubble(a.z))
                q_perp = cosmology.comoving_distance(a.z) / fiducial.comoving_distance(z)
                own_frame = k_perp / q_perp, k_par / q_par, weight / (q_par * q_perp**2)
                seen = Modes(modes.row, *own_frame, modes.is_monopole)
                growth_rate = float(cosmology.growth_rate(a.z)) if self._rsd else 0.0
                prefix, joined = "", None
                if a.z != z and a.transition:
                    prefix = f"{a.name} "
                    joined = None if self._split_interlopers else f"{a.transition.owner} interloper"
                # Errors in redshift move galaxies about, which leaves their own shot noise as it is.
                counted = sharp / (q_par * q_perp**2) if a.galaxies and a == b else None
                found.append(TracerPair(a, replace(b, z=a.z), seen, prefix, growth_rate, joined, counted))
        return found


def coincide(first: float, second: float) -> bool:
    """Whether two redshifts are those of one volume."""
    return abs(math.log1p(first) - math.log1p(second)) < _SAME_REDSHIFT
