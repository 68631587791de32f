"""What the files beside a chain say of it. GetDist's own readers run YAML tags and follow INCLUDE lines."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from faintline.core.errors import InputError, located
from faintline.io.tables import read_text

SYNTHETIC = "SYNTHETIC DATA"

_NAMING = (".paramnames", ".updated.yaml", "__full.yaml")
_NESTED_SAMPLERS = re.compile("nest|polychord|nautilus|uncorrelated", re.IGNORECASE)
_MAX_BYTES = 2_000_000


@dataclass
class Description:
    """A chain's parameters and sampler."""

    labels: dict[str, str] = field(default_factory=dict)  # of every column, in order
    derived: set[str] = field(default_factory=set)
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    periodic: set[str] = field(default_factory=set)
    named_by_header: bool = False  # Cobaya's tables name their own columns
    nested: bool | None = None  # None if the files do not say
    burn_in: float | None = None  # a share, or from 1 up a number of rows; None if the files do not say
    temperature: float = 1.0
    synthetic: bool = False
    converged: bool = True  # unless the files say otherwise
    caveats: list[str] = field(default_factory=list)


def beside(root: Path, ending: str) -> Path:
    return root.parent / (root.name + ending)


def naming_file(root: Path) -> Path | None:
    """The file that names a chain's parameters: CosmoMC's or Cobaya's."""
    return next((path for ending in _NAMING if (path := beside(root, ending)).is_file()), None)


def describe(root: Path) -> Description:
    """Read every file that describes the chain. GetDist's own overrule Cobaya's."""
    description = Description()
    readers = {
        "__full.yaml": _read_cobaya,
        ".updated.yaml": _read_cobaya,
        ".checkpoint": _read_checkpoint,
        ".paramnames": _read_names,
        ".ranges": _read_ranges,
        ".properties.ini": _read_properties,
    }
    if ".post." in root.name:
        readers[".input.yaml"] = _read_post
    for ending, read in readers.items():
        if (path := beside(root, ending)).is_file():
            text = read_text(path, _MAX_BYTES)
            with located(path):
                read(text, description)
    return description


def _lines(text: str) -> list[str]:
    return [kept for line in text.splitlines() if (kept := line.partition("#")[0].strip())]


def _number(value: Any, what: str) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        if not math.isnan(number := float(value)):
            return number
    raise InputError(f"{what} is not a number")


def _bounds(low: Any, high: Any, name: str) -> tuple[float, float]:
    lower, upper = (
        open_end if end in (None, "N", "n", "None") else _number(end, f"a bound of {name}")
        for end, open_end in ((low, -math.inf), (high, math.inf))
    )
    return lower, upper


def _is_true(word: str) -> bool:
    return word.lower() in ("t", "true", "periodic")


def _read_names(text: str, description: Description) -> None:
    description.labels, description.derived, description.named_by_header = {}, set(), False
    for line in _lines(text):
        starred, *label = line.split(None, 1)
        if (name := starred.rstrip("*")) in description.labels:
            raise InputError(f"{name} is named twice")
        description.labels[name] = "".join(label).replace("!", "\\")
        if name != starred:
            description.derived.add(name)


def _read_ranges(text: str, description: Description) -> None:
    for line in _lines(text):
        name, *words = line.split()
        if (name := name.rstrip("*")) not in description.labels:
            continue
        if len(words) < 2:
            raise InputError(f"{name} needs a lower and an upper bound; N stands for none")
        description.ranges[name] = _bounds(words[0], words[1], name)
        if any(map(_is_true, words[2:])):
            description.periodic.add(name)


def _read_properties(text: str, description: Description) -> None:
    settings = {}
    for line in _lines(text):
        key, _, value = line.partition("=")
        settings[key.strip().lower()] = value.strip()
    _note_sampler(settings.get("sampler", ""), description)
    if _is_true(settings.get("burn_removed", "")):
        description.burn_in = 0.0
    elif settings.get("ignore_rows"):
        description.burn_in = _number(settings["ignore_rows"], "ignore_rows")
        if not 0 <= description.burn_in < math.inf:
            raise InputError("ignore_rows must be a share or a number of rows")
    description.temperature = _temperature(settings.get("temperature") or description.temperature)
    description.synthetic |= settings.get("label") == SYNTHETIC


def _note_sampler(name: str, description: Description) -> None:
    if _NESTED_SAMPLERS.search(name):
        description.nested = True
    elif name.lower() == "mcmc":
        description.nested = False


def _temperature(value: Any) -> float:
    if not 0 < (temperature := _number(value, "temperature")) < math.inf:
        raise InputError("temperature must be positive")
    return temperature


class _Tagged:
    """Stands for a Python object, such as the function that Cobaya records for a likelihood."""


class _Loader(yaml.SafeLoader):  # type: ignore[misc]
    """The safe loader, passing over the tags that it would stop at."""


_Loader.add_constructor("tag:yaml.org,2002:python/tuple", _Loader.construct_yaml_seq)
_Loader.add_constructor(None, lambda *_: _Tagged())


def _load(text: str) -> Mapping[Any, Any]:
    try:
        content = yaml.load(text, _Loader)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"this is not valid YAML: {error}") from None
    return _table(content, "the file")


def _table(value: Any, what: str) -> Mapping[Any, Any]:
    if isinstance(value, _Tagged):
        raise InputError(f"{what} has a tag that would run Python code; remove it")
    if value is not None and not isinstance(value, dict):
        raise InputError(f"{what} must hold names and their values")
    return value or {}


def _options(value: Any) -> Mapping[Any, Any]:
    """The options of a parameter or component, which a bare value or function has none of."""
    return value if isinstance(value, dict) else {}


def _read_cobaya(text: str, description: Description) -> None:
    info = _load(text)
    post = _options(info.get("post"))
    added = _options(post.get("add"))
    description.named_by_header = True
    for block in (info, added):
        for name, entry in _table(block.get("params"), "params").items():
            _read_parameter(str(name), {"derived": True} if entry is None else _options(entry), description)
    description.labels |= {"minuslogprior": r"-\log\pi", "chi2": r"\chi^2"}
    for name, entry in (
        *_options(info.get("likelihood")).items(),
        *_options(added.get("likelihood")).items(),
    ):
        description.labels[f"chi2__{name}"] = r"\chi^2_\mathrm{" + str(name).replace("_", r"\ ") + "}"
        # faintline's likelihood for Cobaya records these two.
        description.synthetic |= _options(entry).get("synthetic") is True
        if isinstance(caveats := _options(entry).get("model_warnings"), list):
            description.caveats += [caveat for caveat in caveats if isinstance(caveat, str)]
    description.derived |= {name for name in description.labels if name.startswith(("minuslogprior", "chi2"))}
    sampler = info.get("sampler")
    for name, entry in ({sampler: None} if isinstance(sampler, str) else _options(sampler)).items():
        kind = _options(entry).get("sampler_type")
        _note_sampler(kind if isinstance(kind, str) else str(name), description)
        if not post:  # which has cooled the chain already
            description.temperature = _temperature(_options(entry).get("temperature") or 1)
    if post.get("skip"):
        description.burn_in = 0.0


def _read_parameter(name: str, entry: Mapping[Any, Any], description: Description) -> None:
    sampled = entry.get("prior") is not None
    label = entry.get("latex")
    description.labels[name] = label if isinstance(label, str) else description.labels.get(name, "")
    if sampled:
        description.derived.discard(name)
        description.ranges[name] = _support(entry["prior"], name)
    elif name not in description.ranges:
        description.derived.add(name)
        description.ranges[name] = _bounds(entry.get("min"), entry.get("max"), name)
    if entry.get("periodic") is True:
        description.periodic.add(name)


def _support(prior: Any, name: str) -> tuple[float, float]:
    """The bounds of a prior: [min, max], or a table of those or of a distribution of SciPy's."""
    if isinstance(prior, list) and len(prior) == 2:
        return _bounds(prior[0], prior[1], name)
    options = dict(_table(prior, f"the prior of {name}"))
    if "min" in options or "max" in options:
        return _bounds(options.get("min"), options.get("max"), name)
    from scipy import stats

    options.pop("periodic", None)
    kind = options.pop("dist", "uniform")
    distribution = getattr(stats, kind, None) if isinstance(kind, str) else None
    if isinstance(distribution, stats.rv_continuous):
        with suppress(TypeError):  # which is an argument that the distribution does not take
            numbers = {key: _number(value, f"{key} in the prior of {name}") for key, value in options.items()}
            low, high = distribution.support(**numbers)
            return _bounds(low, high, name)
    raise InputError(f"the prior of {name} is none of SciPy's continuous distributions")


def _read_post(text: str, description: Description) -> None:
    """Cobaya 3 records only in its input that post-processing skipped the burn-in."""
    if _options(_load(text).get("post")).get("skip"):
        description.burn_in = 0.0


def _read_checkpoint(text: str, description: Description) -> None:
    """Cobaya's record of its progress."""
    if description.named_by_header:
        samplers = _options(_load(text).get("sampler"))
        description.converged = all(
            _options(entry).get("converged") is not False for entry in samplers.values()
        )
