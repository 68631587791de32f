"""The figures of a posterior, whoever sampled it: what is in them, and how they are marked."""

import gc
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol, Self, runtime_checkable

from getdist import MCSamples
from matplotlib.figure import Figure

from faintline.core.display import described
from faintline.core.errors import InputError, suggest
from faintline.io.chain_descriptions import SYNTHETIC
from faintline.plots import posterior
from faintline.plots.curves import curves_figure
from faintline.plots.fit import fit_page, fit_stems, named_for_files, page_count
from faintline.plots.style import save
from faintline.records.quantities import Quantity

POOR_FIT = "the fit is poor: the model does not describe these data"

_NOT_CONVERGED = "NOT CONVERGED: do not trust these intervals"
_DEFAULT_PARAMETERS, _MAX_PARAMETERS, _MAX_TRACES = 10, 30, 60


@dataclass(frozen=True, eq=False)
class MarkedChain:
    """GetDist's `samples`, with all that their figures must say of them.

    `kind` says what made them, and `synthetic`, `converged` and `warnings` how far to trust them.
    `quantities` declares the derived columns, and `nuisances` names the parameters that likelihoods brought.
    For a run, `find_fits()` gives its `fits`; and if the rows still make up its walkers' paths, `walk` is the
    number of walkers and the steps between samples. `dropped` tells of rows left out as files were read.
    `find_curves()` gives a run's `curves`.
    """

    samples: MCSamples
    kind: Literal["run", "forecast", "chain"] = "chain"
    synthetic: bool = False
    converged: bool = True
    warnings: Sequence[str] = ()
    quantities: Mapping[str, Quantity] = field(default_factory=dict)
    nuisances: Collection[str] = ()
    find_fits: Callable[[], Mapping[str, Mapping[str, Any]]] = dict
    walk: tuple[int, int] | None = None
    dropped: str = ""
    find_curves: Callable[[], Mapping[str, Mapping[str, Any]]] = dict

    def __repr__(self) -> str:
        names = self.samples.paramNames.list()
        return described(self, kind=self.kind, names=names, synthetic=self.synthetic, caveats=self.caveats)

    @property
    def caveats(self) -> list[str]:
        """Why the result may not be trusted."""
        return list(self.warnings) if self.converged else [_NOT_CONVERGED, *self.warnings]

    @cached_property
    def fits(self) -> Mapping[str, Mapping[str, Any]]:
        """Each likelihood's data and best fit, as in fit.json."""
        return self.find_fits()

    @cached_property
    def curves(self) -> Mapping[str, Mapping[str, Any]]:
        """The quantiles of each curve that the fit constrains, as in fit.json."""
        return self.find_curves()

    def marked(self) -> Self:
        """Itself. Results and forecasts give theirs by this name."""
        return self

    def plot(self, params: Sequence[str] = ()) -> Figure:
        """A triangle plot of `params`: by default the first ten free parameters, and the lines."""
        return plot(self, params)

    def plot_fit(self, likelihood: str | None = None, page: int = 1) -> Figure:
        """The data of a `likelihood`, by default the first, against the fit: one `page` of it."""
        if not self.fits:
            raise InputError("there are no rows of data here, so there is no fit to draw")
        name = next(iter(self.fits)) if likelihood is None else likelihood
        if name not in self.fits:
            raise InputError(f"there is no likelihood '{name}'; {suggest(name, self.fits)}")
        if page not in range(1, (count := page_count(self.fits[name])) + 1):
            raise InputError(f"the pages of '{name}' run from 1 to {count}, so there is no page {page}")
        return fit_page(self.fits[name], page, synthetic=self.synthetic, caveats=self.caveats)

    def plot_curves(self, names: Sequence[str] = ()) -> Figure:
        """The curves of these `names`, by default all, beside published results and line models."""
        if not self.curves:
            raise InputError("there is no curve of redshift here; a result's `band` says why a fit has none")
        asked = names.replace(",", " ").split() if isinstance(names, str) else names
        for name in asked:
            if name not in self.curves:
                raise InputError(f"the figure has no curve '{name}'; {suggest(name, self.curves)}")
        chosen = {name: self.curves[name] for name in asked or self.curves}
        return curves_figure(chosen, synthetic=self.synthetic, caveats=self.caveats)

    def plot_traces(self) -> Figure:
        """A few walkers' paths in each free parameter."""
        if self.walk is None:
            raise InputError("only the whole chain of a faintline run has traces")
        free = [entry.name for entry in self.samples.paramNames.names if not entry.isDerived]
        return posterior.traces(
            self.samples, free[:_MAX_TRACES], *self.walk, synthetic=self.synthetic, caveats=self.caveats
        )


@runtime_checkable
class Markable(Protocol):
    def marked(self) -> MarkedChain: ...


def plot(
    results: Mapping[str, Markable | MCSamples] | Markable | MCSamples, params: Sequence[str] = ()
) -> Figure:
    """A triangle plot of some `results`, given by their names in the legend, or of one.

    Each is a result, a `Fisher`, a chain from `load_chain` or GetDist's `MCSamples`. `params` are by default
    the first ten free parameters that all have, and their lines. Beside a run, a forecast is an outline.
    """
    named = results if isinstance(results, Mapping) else {"result": results}
    return Drawing({str(title): _marked(each) for title, each in named.items()}, params).triangle()


def _marked(result: object) -> MarkedChain:
    if isinstance(result, MCSamples):
        return MarkedChain(result, synthetic=result.label == SYNTHETIC)
    if isinstance(result, Markable):
        return result.marked()
    raise InputError(
        f"a {type(result).__name__} cannot be drawn; give results, forecasts or chains in a dict by name, "
        "and open files with faintline.load_chain"
    )


class Drawing:
    """Chains by their names in the legend, and the triangle's `params`, checked and ready to be drawn."""

    def __init__(self, chains: Mapping[str, MarkedChain], params: Sequence[str] = ()) -> None:
        if not chains:
            raise InputError("name a run or a chain to draw")
        self.chains = chains
        asked = params.replace(",", " ").split() if isinstance(params, str) else params
        self.parameters = _chosen_parameters(list(chains.values()), asked)
        self._first = next(iter(chains.values()))
        # Only a run that is drawn alone has more than a triangle.
        self._traced = len(chains) == 1 and self._first.walk is not None

    @cached_property
    def _fits(self) -> dict[str, str]:
        return named_for_files(self._first.fits) if len(self.chains) == 1 else {}

    @property
    def _has_curves(self) -> bool:
        return bool(self._fits and self._first.curves)

    @property
    def stems(self) -> list[str]:
        """The names of the `figures`, fit for files, in their order."""
        fits = [stem for safe, name in self._fits.items() for stem in fit_stems(safe, self._first.fits[name])]
        return [*["traces"] * self._traced, *fits, *["redshift_curves"] * self._has_curves, "triangle"]

    def figures(self) -> Iterator[Figure]:
        """One at a time, since a large fit has many."""
        if self._traced:
            yield self._first.plot_traces()
        for name in self._fits.values():
            for page in range(1, page_count(self._first.fits[name]) + 1):
                yield self._first.plot_fit(name, page)
        if self._has_curves:
            yield self._first.plot_curves()
        yield self.triangle()

    def save(self, folder: Path) -> None:
        """Write each of the `figures` in `folder`."""
        figures = self.figures()
        for stem in self.stems:
            with _collected_once():
                save(next(figures), folder / stem)

    @property
    def caveats(self) -> list[str]:
        """What the triangle is marked with."""
        found = [
            f"{title}: {caveat}" if len(self.chains) > 1 else caveat
            for title, chain in self.chains.items()
            for caveat in chain.caveats
        ]
        for name in self.parameters:
            declared = {title: chain.quantities.get(name) for title, chain in self.chains.items()}
            redshifts = {title: each.z for title, each in declared.items() if each and each.z is not None}
            if len(set(redshifts.values())) > 1:
                where = ", ".join(f"{z:g} in {title}" for title, z in redshifts.items())
                return [*found, f"{name} is at different redshifts: {where}"]
        return found

    def triangle(self) -> Figure:
        chains = self.chains.values()
        has_run = any(chain.kind == "run" for chain in chains)
        return posterior.triangle(
            {self._legend(title): chain.samples for title, chain in self.chains.items()},
            self.parameters,
            [has_run and chain.kind == "forecast" for chain in chains],
            synthetic=any(chain.synthetic for chain in chains),
            caveats=self.caveats,
        )

    def _legend(self, title: str) -> str:
        chain = self.chains[title]
        marks = []
        if chain.synthetic and not all(other.synthetic for other in self.chains.values()):
            marks.append("synthetic")
        if not chain.converged:
            marks.append("not converged")
        if chain.warnings:
            marks.append("see warning")
        return f"{title} ({', '.join(marks)})" if marks else title


@contextmanager
def _collected_once() -> Iterator[None]:
    """A figure is so many objects that the collector would search the libraries' own again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)  # all that is new
            gc.enable()


def _chosen_parameters(chains: Sequence[MarkedChain], asked: Sequence[str]) -> list[str]:
    """By default, the first few free parameters that all the chains have, and the quantities that ask."""
    columns = chains[0].samples.paramNames
    shared = [name for name in columns.list() if all(c.samples.paramNames.hasParam(name) for c in chains)]
    for name in asked:
        if name not in shared:
            raise InputError(
                f"'{name}' is not in every chain, or does not vary there; {suggest(name, shared)}"
            )
    places = {name: quantity.triangle for chain in chains for name, quantity in chain.quantities.items()}
    before = [name for name in shared if places.get(name) == "before"]
    after = [name for name in shared if places.get(name) == "after"]
    free = [name for name in shared if not columns.parWithName(name).isDerived]
    if before:  # they are what the nuisances were sampled for
        free = [name for name in free if not any(name in chain.nuisances for chain in chains)]
    if len(before) > _DEFAULT_PARAMETERS:  # some from all across the band
        before = [before[place * len(before) // _DEFAULT_PARAMETERS] for place in range(_DEFAULT_PARAMETERS)]
    usual = (before + free)[:_DEFAULT_PARAMETERS] + after
    names = list(dict.fromkeys(asked or usual or shared[:_DEFAULT_PARAMETERS]))
    if not 0 < len(names) <= _MAX_PARAMETERS:
        raise InputError(
            f"a triangle plot takes 1 to {_MAX_PARAMETERS} parameters that vary in every chain, "
            f"not {len(names)}"
        )
    return names
