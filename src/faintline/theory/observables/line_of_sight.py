"""The one rule for when Limber's approximation is corrected, and the spectra that follow from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from faintline.core.arrays import Array, Flags, Names
from faintline.core.errors import InputError
from faintline.records.measurements import Bandpowers, Windows
from faintline.theory.emission import Emission
from faintline.theory.engine.resolution import TOLERANCE, Observable, ParameterSpace, build
from faintline.theory.engine.terms import TermTable
from faintline.theory.observables.beyond_limber import LN_ELL_STEP, ShellCorrection
from faintline.theory.observables.limber import AngularSpectra

SMOOTH_HOLDS_ABOVE = 40  # the multipole above which the continuum, hot gas and lensing need no correction
_LARGEST_ERROR = 0.01  # of a row, however noisy the data
_LARGEST_SHIFT = 0.2  # in errors of the data, over all rows together
_NUMERICAL_ERROR = TOLERANCE / 3  # below which a row is left as it is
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

    def judged(self) -> "_Corrected":
        """Without the corrections at low multipoles, whose own error no finer grid would lessen."""
        sharp = [correction for correction in self.corrections if not correction.smooth]
        limber = self.limber.judged()
        return (
            self
            if len(sharp) == len(self.corrections) and limber is self.limber
            else _Corrected(limber, sharp)
        )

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
    # The latest correction of each kind, with what it was for. No parameter's value changes it.
    _latest: dict[tuple[float, bool], tuple[object, ShellCorrection]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        if self.limber not in (None, True, False) or self.rsd not in (None, True, False):
            raise InputError("limber and rsd can each be true, false or left out")
        if self.rsd and self.limber:
            raise InputError("rsd needs limber = false, since the Limber approximation has no distortions")

    def spectra(
        self,
        limber: AngularSpectra,
        emission: Emission,
        pairs: Names,
        windows: Windows,
        space: ParameterSpace,
        data: Bandpowers | None = None,
    ) -> Observable:
        """The model of these rows, from Limber's. If that is demanded and fails, `emission` gets a caveat.

        Precise `data` can show a failure that would otherwise be too small to matter.
        """
        if self.limber is False or self.rsd:
            return self.corrected(limber, emission, pairs, windows)
        if space.repeated:
            rows = space.repeated.pop(0)
            return self.corrected(limber, emission, pairs, windows, rows) if np.any(rows) else limber
        space.choices.append(False)
        try:
            rough = self._corrections(limber, emission, pairs, windows, True, _ROUGH_LN_ELL_STEP)
        except InputError as error:
            if not self.limber:
                raise
            emission.caveats.append(f"the Limber approximation fails: {error}")
            return limber
        errors = _relative_errors(limber, rough, space) if rough else np.zeros(len(pairs))
        if not _are_too_large(errors, data):
            return limber
        if not self.limber:
            space.choices[-1] = rows = errors > _NUMERICAL_ERROR
            return self.corrected(limber, emission, pairs, windows, rows)
        row = errors.argmax()
        label = data.labels[row] if data else f"{' x '.join(pairs[row])} at ell = {windows.centres[row]:g}"
        emission.caveats.append(
            f"{label}: the Limber approximation is off by up to {errors.max():.1%}; "
            "remove `limber = true` and any `rsd = false` to have it corrected"
        )
        return limber

    def corrected(
        self,
        limber: AngularSpectra,
        emission: Emission,
        pairs: Names,
        windows: Windows,
        rows: Flags | bool = True,
    ) -> Observable:
        """The spectra with these `rows` beyond Limber's approximation, needed or not."""
        corrections = self._corrections(limber, emission, pairs, windows, rows, LN_ELL_STEP)
        return _Corrected(limber, corrections) if corrections else limber

    def _corrections(
        self,
        limber: AngularSpectra,
        emission: Emission,
        pairs: Names,
        windows: Windows,
        rows: Flags | bool,
        step: float,
    ) -> list[ShellCorrection]:
        # The error for a smooth source falls as 1 / ell^2, so the low end of a window counts most.
        size = abs(windows.weights)
        is_low = size @ (SMOOTH_HOLDS_ABOVE / windows.ell.clip(2)) ** 2 > size.sum(axis=1)
        rsd = bool(self.limber) or self.rsd is not False  # Limber's is judged against the real sky
        corrections = []
        for low in (False, True):
            if not (chosen := np.flatnonzero(rows & (is_low == low))).size:
                continue
            purpose = (emission, windows, chosen.tolist(), pairs.tolist(), limber.transition)
            kept_for, correction = self._latest.get((step, low), (None, None))
            if kept_for != purpose:
                correction = ShellCorrection(
                    emission,
                    pairs,
                    windows,
                    chosen,
                    rsd=rsd,
                    smooth=low,
                    ln_ell_step=step,
                    transition=limber.transition,
                )
                self._latest[step, low] = purpose, correction
            if correction:
                corrections.append(correction)
        return corrections


def _are_too_large(errors: Array, data: Bandpowers | None) -> bool:
    """Whether the rows' relative `errors` are too large to leave."""
    if errors.max() > _LARGEST_ERROR:
        return True
    if data is None:
        return False
    factor = data.cholesky
    # The factor's diagonal is each row's error once those before it are known.
    shifts = errors * data.value / (factor if factor.ndim == 1 else np.diag(factor))
    return bool(np.linalg.norm(shifts[errors > TOLERANCE]) > _LARGEST_SHIFT)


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
