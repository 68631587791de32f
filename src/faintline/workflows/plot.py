"""`faintline plot`: draw runs, and any GetDist chain, from their stored files alone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from getdist import MCSamples
from matplotlib.figure import Figure

from faintline.core.errors import InputError, suggest
from faintline.core.output import settle, writing
from faintline.core.progress import Report, silent
from faintline.io.chain_reader import find_root
from faintline.plots import posterior
from faintline.plots.fit import fit_pages, page_count
from faintline.plots.style import FORMATS, paper_style, printable, save
from faintline.workflows.plot_inputs import FORECAST_ROOT, Source, read_fits, read_source

DEFAULT_BURN_IN = 0.3
_DEFAULT_PARAMETERS, _MAX_PARAMETERS, _MAX_TRACES = 10, 30, 60
_MAX_NAME_BYTES = 200


def plot(
    runs: Sequence[str | Path],
    output: str | Path | None = None,
    parameters: Sequence[str] = (),
    *,
    burn_in: float = DEFAULT_BURN_IN,
    force: bool = False,
    report: Report = silent,
) -> list[Path]:
    """Draw one run in full, or overlay the posteriors of several. Returns the files written.

    A run's own figures are redrawn in its folder. Any others are replaced only with `force`.
    `burn_in` is the share that is dropped from a Markov chain that does not say that it has been.
    `report` is told the rows dropped from each chain, and the warnings that the figures carry.
    """
    drawing = prepare(runs, parameters, burn_in, report)
    folder = Path(output) if output else drawing.default_folder
    is_home = drawing.home is not None and drawing.home.resolve() == folder.resolve()
    with writing(folder, force=force, last=drawing.files[-1]) as out:
        out.claim(drawing.files, renewed=is_home)
        drawing.draw(out.stage)
    return [folder / name for name in drawing.files]


@dataclass(frozen=True, eq=False)
class Drawing:
    """Checked inputs, ready to be drawn into any folder."""

    sources: Mapping[str, Source]  # by their names in the legend
    parameters: list[str]
    home: Path | None  # the folder of a run that is drawn alone
    fits: Mapping[str, Mapping[str, Any]]  # by names that are fit for files

    @property
    def default_folder(self) -> Path:
        titles = "_vs_".join(source.title for source in self.sources.values())
        return self.home or Path("chains", _file_name(titles))

    @property
    def files(self) -> list[str]:
        """The names that `draw` writes, in its order. The last says that all are there."""
        stems = ["traces"] if self._traced else []
        stems += [stem for name, fit in self.fits.items() for stem in _fit_stems(name, fit)]
        return [f"{stem}.{extension}" for stem in (*stems, "triangle") for extension in FORMATS]

    @property
    def caveats(self) -> list[str]:
        """What every figure is marked with."""
        found = [
            f"{title}: {caveat}" if len(self.sources) > 1 else caveat
            for title, source in self.sources.items()
            for caveat in source.caveats
        ]
        pivots = {title: source.summary.z_pivot for title, source in self.sources.items() if source.summary}
        if len(set(pivots.values())) > 1 and any(re.match("b?I_", name) for name in self.parameters):
            where = ", ".join(f"{z:g} in {title}" for title, z in pivots.items())
            found.append(f"the line intensities are at different redshifts: {where}")
        return found

    def draw(self, folder: Path) -> None:
        """Write `files` in `folder`, and nothing else."""
        synthetic = any(source.chain.synthetic for source in self.sources.values())
        with paper_style():
            for stem, figure in self._figures():
                save(figure, folder / stem, synthetic=synthetic, caveats=self.caveats)

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        sources = list(self.sources.values())
        if self._traced and (summary := sources[0].summary):
            sampler = summary.sampler
            yield (
                "traces",
                posterior.traces(sources[0].chain.samples, self._traced, sampler.walkers, sampler.thin),
            )
        for name, fit in self.fits.items():
            yield from zip(_fit_stems(name, fit), fit_pages(fit), strict=True)
        has_run = any(source.summary for source in sources)
        outlined = [has_run and source.root.name == FORECAST_ROOT for source in sources]
        samples = {self._legend(title): source.chain.samples for title, source in self.sources.items()}
        yield "triangle", posterior.triangle(samples, self.parameters, outlined)

    @property
    def _traced(self) -> list[str]:
        """The free parameters of a run that is drawn alone, if its rows still make up its walkers' paths."""
        source = next(iter(self.sources.values()))
        if self.home is None or source.summary is None or not source.is_whole:
            return []
        stored = source.chain.samples.paramNames.list()
        free = [name for name, entry in source.summary.parameters.items() if not entry.derived]
        return [name for name in free if name in stored][:_MAX_TRACES]

    def _legend(self, title: str) -> str:
        chain, marks = self.sources[title].chain, []
        if chain.synthetic and not all(source.chain.synthetic for source in self.sources.values()):
            marks.append("synthetic")
        if not chain.converged:
            marks.append("not converged")
        if chain.caveats:
            marks.append("see warning")
        return f"{title} ({', '.join(marks)})" if marks else title


def prepare(
    runs: Sequence[str | Path],
    parameters: Sequence[str] = (),
    burn_in: float = DEFAULT_BURN_IN,
    report: Report = silent,
) -> Drawing:
    """Read and check all that will be drawn. Nothing is written."""
    if not runs:
        raise InputError("name a run or a chain to draw")
    for run in map(Path, runs):
        settle(run if run.is_dir() else run.parent)
    roots = {str(run): find_root(Path(run)) for run in runs}
    sources = {run: read_source(root, burn_in) for run, root in roots.items()}
    if len({source.title for source in sources.values()}) == len(sources):
        sources = {source.title: source for source in sources.values()}
    for title, source in sources.items():
        report(printable(f"{title}: {source.chain.dropped}"), None)
    first = next(iter(sources.values()))
    home = first.root.parent if len(sources) == 1 and first.summary else None
    names = _chosen_parameters([source.chain.samples for source in sources.values()], parameters)
    drawing = Drawing(sources, names, home, _named_for_files(read_fits(home)) if home else {})
    for caveat in drawing.caveats:
        report(f"warning: {printable(caveat)}", None)
    return drawing


def _file_name(text: str) -> str:
    """Users' text as one name in a folder, on any system."""
    name = re.sub(r'[/\\:*?"<>|]|^\.+$', "_", printable(text))
    return name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def _fit_stems(name: str, fit: Mapping[str, Any]) -> list[str]:
    return [f"fit_{name}_{page + 1}" if page else f"fit_{name}" for page in range(page_count(fit))]


def _named_for_files(fits: Mapping[str, Mapping[str, Any]]) -> dict[str, Mapping[str, Any]]:
    """Rename likelihoods until no two share a figure's file, even where letter case does not count."""
    named: dict[str, Mapping[str, Any]] = {}
    taken: set[str] = set()
    for name, fit in fits.items():
        safe = _file_name(name)
        while taken & (stems := {stem.casefold() for stem in _fit_stems(safe, fit)}):
            safe += "_"
        named[safe] = fit
        taken |= stems
    return named


def _chosen_parameters(runs: Sequence[MCSamples], asked: Sequence[str]) -> list[str]:
    """By default, the first few free parameters that all the runs have, and their line intensities."""
    shared = [
        name for name in runs[0].paramNames.list() if all(run.paramNames.hasParam(name) for run in runs)
    ]
    for name in asked:
        if name not in shared:
            raise InputError(
                f"--params: '{name}' is not in every chain, or does not vary there; {suggest(name, shared)}"
            )
    free = [name for name in shared if not runs[0].paramNames.parWithName(name).isDerived]
    if powers := [name for name in shared if name.startswith("P_CII_")]:
        free = [name for name in free if not name.startswith(("u_", "total_"))]  # a masked fit's nuisances
    lines = [name for name in shared if re.match("I_(?!CO$)", name)]
    usual = (powers + free)[:_DEFAULT_PARAMETERS] + lines
    names = list(dict.fromkeys(asked or usual or shared[:_DEFAULT_PARAMETERS]))
    if not 0 < len(names) <= _MAX_PARAMETERS:
        raise InputError(
            f"a triangle plot takes 1 to {_MAX_PARAMETERS} parameters that vary in every chain, "
            f"not {len(names)}"
        )
    return names
