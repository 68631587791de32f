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
from faintline.forecast.shares import absent_shares, shares_that_matter
from faintline.inference.priors import Prior
from faintline.likelihoods import Likelihood
from faintline.theory import Sky

NAME = "survey"  # of its likelihood
MAX_DENSE_ROWS = 8_000
Spectra = Literal["cross", "cross+galaxies", "maps", "all"]
_GALAXIES_IN_PAIR = {"cross": [1], "cross+galaxies": [1, 2], "maps": [0], "all": [0, 1, 2]}
Parameters = Mapping[str, float | Prior]
Likelihoods = Mapping[str, Likelihood[Any]]


def galaxies_in_pair(spectra: str) -> list[int]:
    """How many of a pair's two fields can be galaxies, for this choice of `spectra`."""
    if spectra not in _GALAXIES_IN_PAIR:
        raise InputError(f"unknown spectra '{spectra}'; {suggest(spectra, _GALAXIES_IN_PAIR)}")
    return _GALAXIES_IN_PAIR[spectra]


def refuse_own_names(own: Likelihoods, others: Likelihoods) -> None:
    if taken := min(own.keys() & others.keys(), default=None):
        raise InputError(f"likelihoods.{taken}: this name is the survey's own; choose another")


def refuse_too_dense(rows: int) -> None:
    """Data need their whole covariance, which a forecast does not."""
    if rows > MAX_DENSE_ROWS:
        raise InputError(f"{rows:,} rows can be forecast, but data can have only {MAX_DENSE_ROWS:,}")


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

        They can include h, Omega_c, Omega_b, n_s, m_nu, and A_s or sigma_8. `at` has the fiducial values, by
        default the priors' start. `truth` has those of a sky that the model lacks, which adds each
        parameter's bias. No dense covariance is built.
        """
        survey, free, blank, at = self._centred(parameters, at, likelihoods)
        analysis = survey.with_shares(blank, at)
        point = fiducial_point(analysis, at)
        whiteners = survey._whiteners(analysis.fixed | point)
        return analysis_fisher(
            analysis, point | free.values, truth=truth, cosmology=free.priors, whiteners=whiteners
        )

    def blank_analysis(self, parameters: Parameters, likelihoods: Likelihoods | None = None) -> Analysis:
        """An analysis of `parameters` and other `likelihoods` that has the survey's rows, without data."""
        sky, own = self._blank(likelihoods or {})
        refuse_own_names(own, likelihoods or {})
        return Analysis(sky, {**own, **(likelihoods or {})}, parameters, find_shares=False)

    def with_shares(self, blank: Analysis, at: Mapping[str, float]) -> Analysis:
        """The `blank` analysis, with each galaxy sample's share of a line free if it would move a fit.

        That is judged at the start of the parameters, but for those in `at`. A share that is given stays so.
        """
        if not (blank.names and set(absent_shares(blank)) - at.keys()):
            return blank
        point = fiducial_point(blank, at)
        found = shares_that_matter(blank, point, self._whiteners(blank.fixed | point | dict(at)))
        return blank.with_parameters(**found) if found else blank

    @abstractmethod
    def require_data(self) -> None:
        """Refuse a survey that can be forecast, but for which no data can be drawn."""

    @abstractmethod
    def expected(self, blank: Analysis, values: Mapping[str, float]) -> dict[str, Likelihood[Any]]:
        """Its likelihoods, with the model and covariance at these `values` of the parameters of `blank`."""

    def _centred(
        self, parameters: Parameters, at: Mapping[str, float] | None, likelihoods: Likelihoods | None
    ) -> tuple[Self, FreeCosmology, Analysis, dict[str, float]]:
        """The survey in its fiducial cosmology, what is free of that, its blank analysis and the rest."""
        sky, free, parameters, at = set_apart(self.sky, likelihoods or {}, parameters, at or {})
        survey = self if sky.cosmology == self.sky.cosmology else replace(self, sky=sky)
        held = {name: x for name, x in at.items() if not isinstance(parameters.get(name), Prior)}
        return survey, free, survey.blank_analysis({**parameters, **held}, likelihoods), at

    @abstractmethod
    def _blank(self, others: Likelihoods) -> tuple[Sky, Likelihoods]:
        """The sky with all the survey's fields, and the likelihoods that have its rows."""

    @abstractmethod
    def _whiteners(self, values: Mapping[str, float]) -> dict[str, Whitener]:
        """For the covariance of each of those, on the sky of these `values`."""
