"""Bayesian inference for line-intensity mapping.

`faintline.load("fit.toml")` builds an analysis from a config, and `faintline.Analysis` builds one from parts.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from faintline._version import __version__
from faintline.core.errors import InputError, ModelWarning

if TYPE_CHECKING:
    from faintline.analysis import Analysis
    from faintline.analysis.comparison import compare
    from faintline.config.fit import load
    from faintline.config.survey import load_survey
    from faintline.inference import Gaussian, SamplerSettings, Uniform
    from faintline.workflows.stored_run import load_run

__all__ = [
    "Analysis",
    "Gaussian",
    "InputError",
    "ModelWarning",
    "SamplerSettings",
    "Uniform",
    "__version__",
    "compare",
    "load",
    "load_run",
    "load_survey",
]

_HOMES = {
    "Analysis": "analysis",
    "Gaussian": "inference",
    "SamplerSettings": "inference",
    "Uniform": "inference",
    "compare": "analysis.comparison",
    "load": "config.fit",
    "load_run": "workflows.stored_run",
    "load_survey": "config.survey",
}


def __getattr__(name: str) -> Any:
    """Import names and subpackages on first use, so that importing faintline is quick."""
    if name in _HOMES:
        return getattr(import_module(f"faintline.{_HOMES[name]}"), name)
    if name.isidentifier() and not name.startswith("_") and find_spec(f"faintline.{name}"):
        return import_module(f"faintline.{name}")
    raise AttributeError(f"module 'faintline' has no attribute {name!r}")
