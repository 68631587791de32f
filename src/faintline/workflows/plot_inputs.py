"""What `faintline plot` reads. Anyone may have edited these files, so all that is used is checked."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from faintline.analysis.result import CHAIN_ROOT, FIT_FILE, FORMAT, SUMMARY_FILE
from faintline.core.errors import InputError
from faintline.forecast import stored as forecasts
from faintline.io.chain_descriptions import beside
from faintline.io.chain_reader import StoredChain, read_chain
from faintline.io.stored import read_json
from faintline.io.tables import read_text
from faintline.workflows.stored_run import known_faults

FORECAST_ROOT = "forecast"

_Count = Annotated[int, Field(ge=1, le=10**9)]
_Numbers = list[FiniteFloat | None]  # null was not finite
_Model = TypeVar("_Model", bound=BaseModel)


class _Sampler(BaseModel):
    walkers: _Count
    steps: _Count
    thin: _Count


class _Parameter(BaseModel):
    derived: bool


class _Forecast(BaseModel):
    warnings: list[str] = []


class Summary(BaseModel):
    """The part of summary.json that figures need."""

    synthetic: bool
    converged: bool
    poor_fit: bool
    warnings: list[str]
    z_pivot: float
    parameters: dict[str, _Parameter]
    sampler: _Sampler


class _Layout(BaseModel):
    panels: list[str]
    x: list[FiniteFloat]
    x_label: str
    y_labels: dict[str, str]
    y_factor: FiniteFloat | list[FiniteFloat]
    x_names: list[str] | None


class _Fit(BaseModel):
    kind: str
    value: _Numbers
    errors: tuple[_Numbers, _Numbers]
    model: _Numbers
    components: dict[str, _Numbers]
    layout: _Layout

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        layout = self.layout
        lists = [
            self.model,
            *self.errors,
            *self.components.values(),
            layout.panels,
            layout.x,
            layout.y_factor,
        ]
        if any(len(entries) != len(self.value) for entries in lists if isinstance(entries, list)):
            raise ValueError(f"each of its lists must have {len(self.value)} entries, as `value` has")
        if unlabelled := set(layout.panels) - set(layout.y_labels):
            raise ValueError(f"layout.y_labels lacks '{min(unlabelled)}'")
        if any(error is not None and error < 0 for side in self.errors for error in side):
            raise ValueError("an error is negative")
        return self


class _Fits(BaseModel):
    likelihoods: dict[str, _Fit]


@dataclass(frozen=True, eq=False)
class Source:
    """A chain to draw, with its summary if it is that of a run."""

    root: Path
    chain: StoredChain
    summary: Summary | None = None
    is_whole: bool = True  # a run's chain has the samples that its summary counts

    @property
    def title(self) -> str:
        return self.root.parent.resolve().name if self.summary else self.root.name

    @property
    def caveats(self) -> list[str]:
        """Why the result may not be trusted."""
        unconverged = [] if self.chain.converged else ["NOT CONVERGED: do not trust these intervals"]
        return unconverged + self.chain.caveats


def read_source(root: Path, burn_in: float) -> Source:
    if not _is_run(root):
        chain = read_chain(root, burn_in)
        return Source(root, replace(chain, caveats=chain.caveats + _forecast_warnings(root)))
    path = root.with_name(SUMMARY_FILE)
    summary = _checked(path, read_json(path, FORMAT), Summary)
    caveats = list(known_faults(root.parent) or summary.warnings)
    if summary.poor_fit:
        caveats.append("the fit is poor: the model does not describe these data")
    # A run has one file, without burn-in. A chain_1.txt beside it is something else.
    table = beside(root, ".txt")
    if not table.is_file():
        raise InputError(f"{table} is missing; `faintline run` writes it again")
    chain = read_chain(root, 0, [table])
    sampler, weights = summary.sampler, chain.samples.weights
    expected = sampler.walkers * (sampler.steps // sampler.thin)
    is_whole = bool(weights.sum() == expected and not (weights % 1).any())
    if not is_whole:
        caveats.append(
            f"{table.name} was cut short or edited: it has {weights.sum():,.0f} samples, not {expected:,}"
        )
    chain = replace(
        chain, synthetic=chain.synthetic or summary.synthetic, converged=summary.converged, caveats=caveats
    )
    return Source(root, chain, summary, is_whole)


def read_fits(folder: Path) -> dict[str, dict[str, Any]]:
    """Each likelihood's entry in a run's fit.json."""
    if not (path := folder / FIT_FILE).is_file():
        warnings.warn(f"{path} is missing, so the fit is not drawn", stacklevel=2)
        return {}
    return _checked(path, read_json(path, FORMAT), _Fits).model_dump()["likelihoods"]


def _is_run(root: Path) -> bool:
    """Other programs write a summary.json too."""
    if root.name != CHAIN_ROOT or not (summary := root.with_name(SUMMARY_FILE)).is_file():
        return False
    return root.with_name(FIT_FILE).is_file() or '"run_id"' in read_text(summary)


def _forecast_warnings(root: Path) -> list[str]:
    path = root.parent.resolve().parent / forecasts.FILE
    if root.name != FORECAST_ROOT or not path.is_file():
        return []
    return _checked(path, read_json(path, forecasts.FORMAT), _Forecast).warnings


def _checked(path: Path, content: dict[str, Any], model: type[_Model]) -> _Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: the file is damaged at {place}: {cause}") from None
