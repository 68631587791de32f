"""The one rule for when Limber's approximation is corrected, and the spectra that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from faintline.core.arrays import Array, Names
from faintline.core.errors import InputError
from faintline.core.measurements import Bandpowers, Windows
from faintline.theory.beyond_limber import LN_ELL_STEP, ShellCorrection
from faintline.theory.limber import AngularSpectra
from faintline.theory.resolution import TOLERANCE, Observable, ParameterSpace, build
from faintline.theory.sky import Emission
from faintline.theory.terms import TermTable

SMOOTH_HOLDS_ABOVE = 40  # the multipole above which the continuum, hot gas and lensing need no correction
_LARGEST_ERROR = 0.01  # of a row, however noisy the data
_LARGEST_SHIFT = 0.2  # in errors of the data, over all rows together
# A rough model is enough to size a correction.
_ROUGH_GRIDS = {"redshift": 4, "mass": 4, "frequency": 2, "multipole": 4}
_ROUGH_LN_ELL_STEP = 0.4


@dataclass(frozen=True, eq=False)
class _Corrected:
    """Limber's spectra plus corrections, or with `alone` just those."""

    limber: AngularSpectra
    corrections: Sequence[ShellCorrection]
    alone: bool = False

    @property
    def size(self) -> int:
        return self.limber.size

    def draft(self) -> AngularSpectra:
        """Limber's part, which decides the grids."""
        return self.limber.draft()

    def add_terms(self, table: TermTable) -> None:
        if self.alone:
            self.limber.add_scales(table)
        else:
            self.limber.add_terms(table)
        for correction in self.corrections:
            correction.add_terms(table)


@dataclass(frozen=True)
class LineOfSight:
    """A user's choices. Without any, Limber's approximation is corrected if it fails, with distortions."""

    limber: bool | None = None
    rsd: bool | None = None

    def __post_init__(self) -> None:
        if self.rsd and self.limber:
            raise InputError("rsd needs limber = false, since the Limber approximation has no distortions")

    def spectra(
        self, limber: AngularSpectra, emission: Emission, data: Bandpowers, space: ParameterSpace
    ) -> Observable:
        """The model of `data`, from Limber's. If that is demanded and fails, `emission` gets a caveat."""
        if self.limber is not False and not self.rsd:
            failure = self._failure(limber, emission, data, space)
            if failure and self.limber:
                emission.caveats.append(f"{failure}; remove `limber` and `rsd` to have it corrected")
            if self.limber or not failure:
                return limber
        return self.corrected(limber, emission, data.row_fields, data.windows)

    def corrected(
        self, limber: AngularSpectra, emission: Emission, pairs: Names, windows: Windows
    ) -> Observable:
        """The spectra beyond Limber's approximation, needed or not."""
        corrections = self._corrections(emission, pairs, windows, LN_ELL_STEP)
        return _Corrected(limber, corrections) if corrections else limber

    def _corrections(
        self, emission: Emission, pairs: Names, windows: Windows, step: float
    ) -> list[ShellCorrection]:
        # The error for a smooth source falls as 1 / ell^2, so the low end of a window counts most.
        size = abs(windows.weights)
        is_low = size @ (SMOOTH_HOLDS_ABOVE / windows.ell.clip(2)) ** 2 > size.sum(axis=1)
        rsd = bool(self.limber) or self.rsd is not False  # Limber's is judged against the real sky
        corrections = (
            ShellCorrection(
                emission, pairs, windows, np.flatnonzero(is_low == low), rsd=rsd, smooth=low, ln_ell_step=step
            )
            for low in (False, True)
        )
        return [correction for correction in corrections if correction]

    def _failure(
        self, limber: AngularSpectra, emission: Emission, data: Bandpowers, space: ParameterSpace
    ) -> str | None:
        """Where Limber's approximation fails for these data, in words, if it does anywhere in the prior."""
        try:
            corrections = self._corrections(emission, data.row_fields, data.windows, _ROUGH_LN_ELL_STEP)
        except InputError:
            return "the Limber approximation fails for shells as thin as these"
        if not corrections:
            return None
        errors = _relative_errors(limber, corrections, space)
        factor = data.cholesky
        # The factor's diagonal is each row's error once those before it are known.
        shifts = errors * data.value / (factor if factor.ndim == 1 else np.diag(factor))
        if errors.max() < _LARGEST_ERROR and np.linalg.norm(shifts[errors > TOLERANCE]) < _LARGEST_SHIFT:
            return None
        return f"{data.labels[errors.argmax()]}: the Limber approximation is off by up to {errors.max():.1%}"


def _relative_errors(
    limber: AngularSpectra, corrections: Sequence[ShellCorrection], space: ParameterSpace
) -> Array:
    """Each row's largest correction at the probes, over its summed components, or over itself if larger."""
    with np.errstate(all="ignore"):
        parts = build(limber, space, **_ROUGH_GRIDS).by_component(space.probes)
        missed = abs(build(_Corrected(limber, corrections, alone=True), space, **_ROUGH_GRIDS)(space.probes))
        size = np.maximum(sum(map(np.abs, parts.values())), missed)
        # A model that is not finite is reported when its grids are chosen.
        return np.nan_to_num(missed / size).max(axis=1)
