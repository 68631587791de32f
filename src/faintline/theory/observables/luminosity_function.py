"""A line's luminosity function, averaged over bins of luminosity and over a survey's volume."""

from collections.abc import Mapping
from copy import copy
from typing import Self

import numpy as np

from faintline.core.arrays import Array
from faintline.core.errors import InputError
from faintline.physics.luminosity_units import log10_in_L_sun
from faintline.theory.emission import Emission
from faintline.theory.engine.grids import Kernel, overlap
from faintline.theory.engine.terms import TermTable
from faintline.theory.galaxy_counts import GalaxiesInBins, Overdensity
from faintline.theory.line_moments import transition_named

_NEGLIGIBLE = 1e-9  # per dex and Mpc^3: one galaxy in a cubic Gpc


class BinnedLuminosities:
    """Galaxies of `line` per dex and Mpc^3. Each row has its `z_bins` and its `bins` of log10 L in `unit`.

    Both are shaped (row, 2). `overdensities` has those of any volumes, by their two redshifts.
    """

    def __init__(
        self,
        emission: Emission,
        line: str,
        z_bins: Array,
        bins: Array,
        unit: str,
        overdensities: Mapping[tuple[float, float], Overdensity] | None = None,
    ) -> None:
        transition = transition_named(emission, line)
        if (modelled := transition.profile.line) is None:
            raise InputError(
                f"{line} is only a ratio to the dust, and has no luminosity function; "
                f"give it a relation in lines.{transition.owner}"
            )
        if modelled.model.relation == "amplitudes":
            raise InputError(f"lines.{transition.owner}: the relation amplitudes has no luminosity function")
        modelled.require_redshifts(z_bins)
        self.size = len(bins)
        self._name, self._jumps = transition.name, transition.profile.jumps
        self._cosmology = cosmology = emission.sky.cosmology
        self._bins = bins + log10_in_L_sun(unit, transition.nu_GHz)
        self.negligible: Array | float = _NEGLIGIBLE  # the error of a row is judged against phi plus this
        self._is_judged = False
        self._volumes = [
            (
                (low, high),
                np.flatnonzero((z_bins == (low, high)).all(axis=1))[:, None],
                GalaxiesInBins(
                    cosmology,
                    modelled,
                    transition.profile,
                    transition.ratio,
                    (overdensities or {}).get((low, high)),
                ),
            )
            for low, high in np.unique(z_bins, axis=0).tolist()
        ]

    def judged(self) -> Self:
        """The far tail, where no survey could find a galaxy, needs no relative accuracy."""
        floored = copy(self)
        floored._is_judged = True
        return floored

    def add_terms(self, table: TermTable) -> None:
        for ends, rows, galaxies in self._volumes:
            z, weights = np.array(ends[:1]), np.ones(1)
            if volume := overlap([Kernel(self._volume_per_z, np.array(ends), self._jumps)], *ends):
                z, basis = volume.nodes(table.grids)
                weights = basis.sum(axis=1) / basis.sum()
            low, high = self._bins[rows, 0], self._bins[rows, 1]
            table.add(self._name, rows, weights / (high - low), table.slots(galaxies, z, low, high))
        if self._is_judged:
            table.add(self._name, np.arange(self.size), self.negligible)

    def _volume_per_z(self, z: Array) -> Array:
        return self._cosmology.comoving_distance(z) ** 2 / self._cosmology.hubble(z)
