"""`faintline plot`: draw runs, and any GetDist chain, from their stored files alone."""

from collections.abc import Sequence
from pathlib import Path

from faintline.config.stored_run import DEFAULT_BURN_IN, chain_at, root_of
from faintline.core.errors import located
from faintline.core.output import writing
from faintline.core.progress import Report, silent
from faintline.plots.drawing import Drawing
from faintline.plots.style import FORMATS, file_name, printable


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
    `report` is told the rows dropped from each chain, and the warnings that the figures carry.
    """
    roots = {str(run): root_of(run) for run in runs}
    chains = {run: chain_at(root, burn_in) for run, root in roots.items()}
    titles = [
        root.parent.resolve().name if chains[run].kind == "run" else root.name for run, root in roots.items()
    ]
    home = None
    if [chain.kind for chain in chains.values()] == ["run"]:
        home = roots[str(runs[0])].parent
    if len(set(titles)) == len(titles):
        chains = dict(zip(titles, chains.values(), strict=True))
    for title, chain in chains.items():
        report(printable(f"{title}: {chain.dropped}"), None)
    with located("--params"):
        drawing = Drawing(chains, parameters)
    for caveat in drawing.caveats:
        report(f"warning: {printable(caveat)}", None)

    folder = Path(output or home or Path("chains", file_name("_vs_".join(titles))))
    files = [f"{stem}.{extension}" for stem in drawing.stems for extension in FORMATS]
    with writing(folder, force=force, last=files[-1]) as out:
        out.claim(files, renewed=home is not None and home.resolve() == folder.resolve())
        drawing.save(out.stage)
    return [folder / name for name in files]
