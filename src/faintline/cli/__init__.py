"""The command line: arguments, progress and exit codes. Each command imports its work when it is called."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

from faintline._version import __version__
from faintline.cli import calibration, comparing, cubes, fitting, forecasting, simulation
from faintline.cli.terminal import BAD_INPUT, INTERRUPTED, complain
from faintline.core.errors import InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(fitting.commands)
app.add_typer(comparing.commands)
app.add_typer(forecasting.commands)
app.add_typer(simulation.commands)
app.add_typer(cubes.commands)
app.add_typer(calibration.commands)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"faintline {__version__}")
        raise typer.Exit


@app.callback()
def _faintline(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian inference for line-intensity mapping.

    Exit status: 0 done, 2 bad input, 3 not converged.
    """


def main(arguments: list[str] | None = None) -> None:
    """Run a command, turning bad input into one message and exit status 2."""
    # A matplotlibrc could otherwise name a module to load.
    os.environ["MPLBACKEND"] = "agg"
    if arguments is None:  # the process is ours, and need not search the libraries' objects as it ends
        atexit.register(gc.freeze)
    warned: list[str] = []

    def show(message: object, *_: object, **__: object) -> None:
        if str(message) not in warned:
            warned.append(str(message))
            complain("warning", str(message))

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show
            app(arguments, prog_name="faintline", obj=warned)
    except InputError as error:
        complain("error", str(error))
        sys.exit(BAD_INPUT)
    except OSError as error:
        complain(
            "error", f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        )
        sys.exit(BAD_INPUT)
    except MemoryError:
        complain("error", "this needs more memory than the machine or the job allows")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
