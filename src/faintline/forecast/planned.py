"""What all planned surveys share: rows with no data, whose covariance follows from the model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from faintline.analysis import Analysis
from faintline.core.errors import InputError, suggest
from faintline.forecast.analyses import Whitener, analysis_fisher, fiducial_point
from faintline.forecast.cosmological import FreeCosmology, set_apart
from faintline.forecast.fisher import Fisher
from faintline.inference.priors import Prior
from faintline.likelihoods import Likelihood
from faintline.theory import Sky

NAME = "survey"  # of its likelihood
Spectra = Literal["cross", "cross+galaxies", "maps", "all"]
_GALAXIES_IN_PAIR = {"cross": [1], "cross+galaxies": [1, 2], "maps": [0], "all": [0, 1, 2]}
Parameters = Mapping[str, float | Prior]
Likelihoods = Mapping[str, Likelihood[Any]]


def galaxies_in_pair(spectra: str) -> list[int]:
    """How many of a pair's two fields can be galaxies, for this choice of `spectra`."""
    if spectra not in _GALAXIES_IN_PAIR:
        raise InputError(f"unknown spectra '{spectra}'; {suggest(spectra, _GALAXIES_IN_PAIR)}")
    return _GALAXIES_IN_PAIR[spectra]


@dataclass(frozen=True, eq=False)
class PlannedSurvey(ABC):
    """A survey of `sky` that has no data yet."""

    sky: Sky

    def fisher(
        self,
        parameters: Parameters,
        at: Mapping[str, float] | None = None,
        *,
        truth: Mapping[str, float] | None = None,
        likelihoods: Likelihoods | None = None,
    ) -> Fisher:
        """The forecast of `parameters`, from the survey and any other `likelihoods`.

        They can include h, Omega_c, Omega_b, n_s, A_s and m_nu. `at` has the fiducial values, by default the
        priors' start. `truth` has those of a sky that the model lacks, which adds each parameter's bias.
        No dense covariance is built.
        """
        survey, free, analysis, point = self._centred(parameters, at, likelihoods)
        whiteners = survey._whiteners(analysis.fixed | point)
        return analysis_fisher(
            analysis, point | free.values, truth=truth, cosmology=free.priors, whiteners=whiteners
        )

    def blank_analysis(self, parameters: Parameters, likelihoods: Likelihoods | None = None) -> Analysis:
        """An analysis of `parameters` and other `likelihoods` that has the survey's rows, without data."""
        sky, own = self._blank(likelihoods or {})
        if taken := min(own.keys() & (likelihoods or {}).keys(), default=None):
            raise InputError(f"likelihoods.{taken}: this name is the survey's own; choose another")
        return Analysis(sky, {**own, **(likelihoods or {})}, parameters)

    def _centred(
        self, parameters: Parameters, at: Mapping[str, float] | None, likelihoods: Likelihoods | None
    ) -> tuple[Self, FreeCosmology, Analysis, dict[str, float]]:
        """The survey in its fiducial cosmology, what is free of that, its analysis and the fiducial point."""
        sky, free, parameters, at = set_apart(self.sky, likelihoods or {}, parameters, at or {})
        survey = self if sky.cosmology == self.sky.cosmology else replace(self, sky=sky)
        held = {name: x for name, x in at.items() if not isinstance(parameters.get(name), Prior)}
        analysis = survey.blank_analysis({**parameters, **held}, likelihoods)
        return survey, free, analysis, fiducial_point(analysis, at)

    @abstractmethod
    def _blank(self, others: Likelihoods) -> tuple[Sky, Likelihoods]:
        """The sky with all the survey's fields, and the likelihoods that have its rows."""

    @abstractmethod
    def _whiteners(self, values: Mapping[str, float]) -> dict[str, Whitener]:
        """For the covariance of each of those, on the sky of these `values`."""
