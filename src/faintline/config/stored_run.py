"""Opening the folder of a run, whichever release made it."""

import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from faintline._version import __version__
from faintline.analysis import Analysis
from faintline.analysis.outdated import NO_SHOT_NOISE, OutdatedResult, before_line_shot_noise
from faintline.analysis.result import FORMAT, SUMMARY_FILE, Result
from faintline.analysis.run import Checkpoint
from faintline.config.fit import FitConfig
from faintline.config.likelihoods import BandpowersSection
from faintline.config.paths import inputs_of
from faintline.config.schema import read_config
from faintline.core.errors import InputError, ModelWarning
from faintline.core.files import FilePath
from faintline.core.identity import in_words
from faintline.core.output import settle
from faintline.io.chain_reader import find_root
from faintline.io.stored import read_json

if TYPE_CHECKING:
    from faintline.plots.drawing import MarkedChain

CHECKPOINT_FILE = "checkpoint.npz"
CONFIG_FILE = "resolved.toml"
DEFAULT_BURN_IN = 0.3
_BEFORE_0_3 = ("0.1.0", "0.2.0")
_OLD_DEFAULT = "this run has an old default that is now known to be wrong"
# No release reads these differently, so a change in them is an edit of the run's config or data.
_USERS_OWN = re.compile(r"sampler|parameters|cosmology|the order|likelihoods\..*\.data\.(value|covariance)$")


def load_run(folder: FilePath) -> Result | OutdatedResult:
    """The result in a `folder` of `faintline run`. Its inputs must still be where they were, unchanged.

    A run of an earlier release whose model has since been mended is opened from its files, with a warning.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder")
    settle(folder)
    for name in (CONFIG_FILE, CHECKPOINT_FILE):
        if not (folder / name).is_file():
            raise InputError(
                f"{folder}: there is no {name} here, so this is no finished `faintline run`; "
                "results from Python are compared there, by faintline.compare"
            )
    config = read_config(folder / CONFIG_FILE, FitConfig)
    stored = Checkpoint.read(folder / CHECKPOINT_FILE)
    if not stored.chain.steps:
        raise InputError(f"{folder}: the run has no samples yet; finish it with `faintline run`")
    try:
        analysis = config.build(folder / CONFIG_FILE)
    except InputError as error:
        if released := _without_line_shot_noise(folder, config, stored):
            return Result(released, stored, released.sampler)
        if not (
            _earlier_release(folder)
            and all(path.exists() for path in inputs_of(config, folder / CONFIG_FILE))
        ):
            raise
        return _outdated(folder, str(error))
    changes = stored.changes(analysis, analysis.sampler)
    if _earlier_release(folder) in _BEFORE_0_3 and (
        released := _as_released(config, analysis, stored, changes)
    ):
        return Result(released, stored, analysis.sampler)
    if not changes:
        return Result(analysis, stored, analysis.sampler)
    if released := _without_line_shot_noise(folder, config, stored):
        return Result(released, stored, released.sampler)
    if _earlier_release(folder) and not any(map(_USERS_OWN.match, changes)):
        return _outdated(folder, in_words(changes))
    raise InputError(
        f"{folder / CHECKPOINT_FILE} holds a different run ({in_words(changes)}); "
        "restore its inputs, or run it again with --force"
    )


def load_chain(path: FilePath, burn_in: float = DEFAULT_BURN_IN) -> "MarkedChain":
    """The chain at `path`, to be drawn: a run's folder, a forecast's draws, or any GetDist or Cobaya root.

    It needs none of a run's inputs. `burn_in` is the share that is dropped from a Markov chain that does not
    say that it has been.
    """
    return chain_at(root_of(path), burn_in)


def root_of(path: FilePath) -> Path:
    """The root of the chain that `path` names."""
    path = Path(path)
    settle(path if path.is_dir() else path.parent)
    return find_root(path)


def chain_at(root: Path, burn_in: float) -> "MarkedChain":
    from faintline.config.stored_chains import is_run, read_other, read_run  # which bring matplotlib

    return read_run(root.parent, _known_faults(root.parent)) if is_run(root) else read_other(root, burn_in)


def _known_faults(folder: Path) -> list[str]:
    """What this release has against a run of an earlier one, if the run's inputs are there to tell by."""
    if _earlier_release(folder):
        with suppress(InputError), warnings.catch_warnings(action="ignore", category=ModelWarning):
            result = load_run(folder)
            return result.analysis.warnings if isinstance(result, Result) else result.summary["warnings"]
    return []


def _without_line_shot_noise(folder: Path, config: FitConfig, stored: Checkpoint) -> Analysis | None:
    """The analysis as it was before lines had shot noise, with a warning, if that gives the chain."""
    try:
        sky, likelihoods, parameters, sampler = config.parts(folder)
        analysis = Analysis(sky, before_line_shot_noise(likelihoods), parameters, sampler)
    except InputError:
        return None
    changes = stored.changes(analysis, sampler)
    if _earlier_release(folder) in _BEFORE_0_3:
        released = _as_released(config, analysis, stored, changes)
    else:
        released = None if changes else analysis
    if released:
        released.warnings.append(f"{_OLD_DEFAULT}: {NO_SHOT_NOISE}")
        warnings.warn(f"{folder}: {released.warnings[-1]}; run it again", ModelWarning, stacklevel=3)
    return released


def _as_released(
    config: FitConfig, analysis: Analysis, stored: Checkpoint, changes: Mapping[str, str]
) -> Analysis | None:
    """The analysis under the defaults before 0.3, with their faults as warnings, if it gives the chain."""
    faults = []
    if changes and analysis.sky.z_range is None:
        sky = replace(analysis.sky, z_range=analysis.sky.z_limits)
        analysis = Analysis(sky, analysis.likelihoods, analysis.parameters, analysis.sampler)
        changes = stored.changes(analysis, analysis.sampler)
        faults.append("it leaves out lines and hot gas beyond z = 0.05 to 6")
    for name, section in config.likelihoods.items():
        is_real_space = isinstance(section, BandpowersSection) and section.limber is section.rsd is False
        if is_real_space and not analysis.likelihoods[name].data.synthetic:
            faults.append(f"likelihoods.{name} has no redshift-space distortions, which real data do")
    analysis.warnings += [f"{_OLD_DEFAULT}: {each}" for each in faults]
    return None if changes else analysis


def _earlier_release(folder: Path) -> str | None:
    """The release that made a run, unless it is this one."""
    with suppress(InputError, KeyError, TypeError):
        release = read_json(folder / SUMMARY_FILE, FORMAT)["versions"]["faintline"]
        return None if release == __version__ else str(release)
    return None


def _outdated(folder: Path, cause: str) -> OutdatedResult:
    from faintline.config.stored_chains import read_run

    stored = read_run(folder)
    summary = read_json(folder / SUMMARY_FILE, FORMAT)
    message = (
        f"faintline {_earlier_release(folder)} made this run, and its model is now known to be wrong or in "
        f"doubt ({cause}); run it again"
    )
    warnings.warn(f"{folder}: {message}", ModelWarning, stacklevel=3)
    summary["warnings"] = [message, *summary["warnings"]]
    summary["quantities"] = {name: asdict(quantity) for name, quantity in stored.quantities.items()}
    return OutdatedResult(summary, replace(stored, warnings=[message, *stored.warnings]))
