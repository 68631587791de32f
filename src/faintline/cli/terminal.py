"""Options, messages and progress that the commands share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from faintline.core.display import console as console
from faintline.core.display import wide_console as wide_console
from faintline.core.errors import InputError

BAD_INPUT = 2
NOT_CONVERGED = 3
INTERRUPTED = 130

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="A TOML config.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="Where to write. Default: chains/<config name>.")
]
Seed = Annotated[int | None, typer.Option(min=0, max=2**63 - 1, help="Use this seed, not the config's.")]
NoPlots = Annotated[bool, typer.Option("--no-plots", help="Skip the figures.")]
WithReport = Annotated[
    bool, typer.Option("--report", help="Write report.html too: one page with all the results, to send on.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace what is already there.")]


def named_values(option: str, texts: list[str] | None) -> dict[str, float]:
    """The values of an option that is given as NAME=VALUE."""
    try:
        return {name.strip(): float(value) for name, value in (text.split("=") for text in texts or ())}
    except ValueError:
        raise InputError(f"{option} takes a name and a number, as in {option} T_d=27.2") from None


def complain(kind: str, message: str) -> None:
    """Print an error or a warning."""
    style = "bold red" if kind == "error" else "bold yellow"
    console(stderr=True).print(Text.assemble((f"{kind}: ", style), message))


def present(context: typer.Context, folder: Path, shown: Iterable[Any], files: Sequence[Path]) -> None:
    """Print a command's tables. They and its `files` go in a report if it is asked for, or had one before."""
    from faintline.core.output import report_path, reported_command

    shown, command, screen = list(shown), str(context.info_name), wide_console()
    for part in shown:
        screen.print(part)
    if context.params["with_report"] or reported_command(report_path(folder, command)) == command:
        from faintline.workflows.report import write_report

        page = write_report(command, folder, shown, context.obj, files, force=context.params["force"])
        screen.print(f"The report is {page}")


@contextmanager
def progress() -> Iterator[Callable[[str, float | None], None]]:
    """Yield `report(message, fraction done or None)`: a bar in a terminal, and plain lines in a log."""
    screen = console(stderr=True)
    if not screen.is_terminal:
        last = None

        def log(message: str, _: float | None) -> None:
            nonlocal last
            if message != last:
                screen.print(last := message)

        yield log
        return
    columns = (BarColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(*columns, console=screen, transient=True) as bar:
        task = bar.add_task("", total=None)

        def report(message: str, fraction: float | None) -> None:
            bar.update(task, description=message, total=None if fraction is None else 1, completed=fraction)

        yield report
