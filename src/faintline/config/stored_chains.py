"""Stored chains, to be drawn. Anyone may have edited these files, so all that is used is checked."""

import warnings
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, FiniteFloat, ValidationError, model_validator

from faintline.analysis.fit_file import MOST_CURVES
from faintline.analysis.result import CHAIN_ROOT, FIT_FILE, FORMAT, SUMMARY_FILE
from faintline.analysis.undeclared import undeclared_nuisances, undeclared_quantities
from faintline.core.errors import InputError
from faintline.forecast import stored as forecasts
from faintline.io.chain_descriptions import beside
from faintline.io.chain_reader import read_chain
from faintline.io.stored import read_json
from faintline.io.tables import read_text
from faintline.physics.cosmology import Z_MAX
from faintline.plots.drawing import POOR_FIT, MarkedChain
from faintline.records.curve_bands import LEVELS
from faintline.records.quantities import Quantity

_Count = Annotated[int, Field(ge=1, le=10**9)]
_Numbers = list[FiniteFloat | None]  # null was not finite
_Rank = Annotated[int, Field(ge=0, le=10**9)]
_Quantiles = Annotated[list[_Numbers], Field(min_length=len(LEVELS), max_length=len(LEVELS))]
_Model = TypeVar("_Model", bound=BaseModel)


class _Sampler(BaseModel):
    walkers: _Count
    steps: _Count
    thin: _Count


class _Parameter(BaseModel):
    derived: bool
    nuisance: bool = False


class _Declared(BaseModel):
    """What a run and a forecast both say of their chain."""

    warnings: list[str] = []
    z_pivot: float | None = None
    parameters: dict[str, _Parameter] = {}
    quantities: dict[str, Quantity] | None = None

    def marks(self, names: Sequence[str]) -> dict[str, Any]:
        """The `quantities` and `nuisances` of a chain with these columns."""
        if self.quantities is None:
            quantities = undeclared_quantities(names, self.z_pivot)
            return {"quantities": quantities, "nuisances": undeclared_nuisances(names)}
        nuisances = [name for name, entry in self.parameters.items() if entry.nuisance]
        return {"quantities": self.quantities, "nuisances": nuisances}


class _Summary(_Declared):
    """The part of summary.json that figures need."""

    synthetic: bool
    converged: bool
    poor_fit: bool
    warnings: list[str]
    sampler: _Sampler


class _Layout(BaseModel):
    panels: list[str]
    x: list[FiniteFloat]
    x_label: str
    y_labels: dict[str, str]
    y_factor: FiniteFloat | list[FiniteFloat]
    x_names: list[str] | None
    log_y: bool = False
    limits: list[Literal[-1, 0, 1]] | None = None
    titles: dict[str, str] = {}
    cells: dict[str, tuple[_Rank, _Rank]] = {}


class _Fit(BaseModel):
    kind: str
    value: _Numbers
    errors: tuple[_Numbers, _Numbers]
    model: _Numbers
    components: dict[str, _Numbers]
    layout: _Layout
    pulls: _Numbers | None = None
    quantiles: _Quantiles | None = None
    quantiles_note: str = ""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        layout = self.layout
        lists = [
            self.model,
            *self.errors,
            *self.components.values(),
            self.pulls,
            *(self.quantiles or ()),
            layout.limits,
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


_Redshift = Annotated[float, Field(ge=0, le=Z_MAX)]


class _Curve(BaseModel):
    z: Annotated[list[_Redshift], Field(min_length=1)]
    quantiles: _Quantiles
    upper_limit: _Numbers | None
    probed: list[tuple[_Redshift, _Redshift]]
    unit: str
    note: str
    convention: Annotated[float, Field(gt=0, le=100)] | None

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if any(len(each) != len(self.z) for each in (*self.quantiles, self.upper_limit) if each is not None):
            raise ValueError(f"its quantiles and limit must each have {len(self.z)} entries, as `z` has")
        return self


class _Fits(BaseModel):
    likelihoods: dict[str, _Fit]
    curves: Annotated[dict[str, _Curve], Field(max_length=MOST_CURVES)] = {}


def read_other(root: Path, burn_in: float) -> MarkedChain:
    """A chain that is no run: the draws of a forecast, or anyone's."""
    chain = read_chain(root, burn_in)
    is_forecast = root.name == forecasts.DRAWS_ROOT
    declared = _Declared()
    if is_forecast and (path := root.parent.resolve().parent / forecasts.FILE).is_file():
        declared = _checked(path, read_json(path, forecasts.FORMAT), _Declared)
    return MarkedChain(
        chain.samples,
        "forecast" if is_forecast else "chain",
        synthetic=chain.synthetic,
        converged=chain.converged,
        warnings=chain.caveats + declared.warnings,
        dropped=chain.dropped,
        **declared.marks(chain.samples.paramNames.list()),
    )


def read_run(folder: Path, faults: Sequence[str] = ()) -> MarkedChain:
    """The chain of a run. Any `faults` take the place of the warnings that it was stored with."""
    path = folder / SUMMARY_FILE
    summary = _checked(path, read_json(path, FORMAT), _Summary)
    caveats = list(faults or summary.warnings)
    if summary.poor_fit:
        caveats.append(POOR_FIT)
    # A run has one file, without burn-in. A chain_1.txt beside it is something else.
    table = beside(folder / CHAIN_ROOT, ".txt")
    if not table.is_file():
        raise InputError(f"{table} is missing; `faintline run` writes it again")
    chain = read_chain(folder / CHAIN_ROOT, 0, [table])
    sampler = summary.sampler
    weights = chain.samples.weights
    expected = sampler.walkers * (sampler.steps // sampler.thin)
    is_whole = bool(weights.sum() == expected and not (weights % 1).any())
    if not is_whole:
        caveats.append(
            f"{table.name} was cut short or edited: it has {weights.sum():,.0f} samples, not {expected:,}"
        )
    stored = cache(partial(_read_fits, folder))
    has_paths = is_whole and chain.samples.paramNames.numNonDerived() > 0
    return MarkedChain(
        chain.samples,
        "run",
        synthetic=chain.synthetic or summary.synthetic,
        converged=summary.converged,
        warnings=caveats,
        find_fits=lambda: stored()["likelihoods"],
        find_curves=lambda: stored()["curves"],
        walk=(sampler.walkers, sampler.thin) if has_paths else None,
        dropped=chain.dropped,
        **summary.marks([*summary.parameters]),
    )


def _read_fits(folder: Path) -> dict[str, dict[str, Any]]:
    """The likelihoods and the curves in a run's fit.json."""
    if not (path := folder / FIT_FILE).is_file():
        warnings.warn(f"{path} is missing, so the fit is not drawn", stacklevel=2)
        return {"likelihoods": {}, "curves": {}}
    return _checked(path, read_json(path, FORMAT), _Fits).model_dump()


def is_run(root: Path) -> bool:
    """Other programs write a summary.json too."""
    if root.name != CHAIN_ROOT or not (summary := root.with_name(SUMMARY_FILE)).is_file():
        return False
    return root.with_name(FIT_FILE).is_file() or '"run_id"' in read_text(summary)


def _checked(path: Path, content: dict[str, Any], model: type[_Model]) -> _Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        raise InputError(f"{path}: the file is damaged at {place}: {cause}") from None
