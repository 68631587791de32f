"""Bayesian inference for line-intensity mapping.

`faintline.load("fit.toml")` builds an analysis from a config, and `faintline.Analysis` builds one from parts.
"""

from typing import TYPE_CHECKING

from faintline._version import __version__
from faintline.core.errors import InputError, ModelWarning
from faintline.core.lazy import lazy

if TYPE_CHECKING:
    from faintline.analysis import Analysis
    from faintline.analysis.comparison import Comparison, compare
    from faintline.analysis.result import Result
    from faintline.config.fit import load
    from faintline.config.stored_run import load_chain, load_run
    from faintline.config.survey import load_survey
    from faintline.forecast import Fisher, analysis_fisher
    from faintline.inference import Gaussian, SamplerSettings, Uniform
    from faintline.likelihoods import (
        BandpowerLikelihood,
        Bandpowers,
        MeanIntensityLikelihood,
        MeanLevels,
        Tomography,
        TomographyLikelihood,
        Windows,
    )
    from faintline.plots.drawing import plot
    from faintline.theory import (
        Band,
        CMBLensing,
        ComptonY,
        Cosmology,
        Galaxies,
        Intensity,
        RedshiftDistribution,
        Sky,
    )

__all__ = [
    "Analysis",
    "Band",
    "BandpowerLikelihood",
    "Bandpowers",
    "CMBLensing",
    "Comparison",
    "ComptonY",
    "Cosmology",
    "Fisher",
    "Galaxies",
    "Gaussian",
    "InputError",
    "Intensity",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "ModelWarning",
    "RedshiftDistribution",
    "Result",
    "SamplerSettings",
    "Sky",
    "Tomography",
    "TomographyLikelihood",
    "Uniform",
    "Windows",
    "__version__",
    "analysis_fisher",
    "compare",
    "load",
    "load_chain",
    "load_run",
    "load_survey",
    "plot",
]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "analysis": ("Analysis",),
        "analysis.comparison": ("Comparison", "compare"),
        "analysis.result": ("Result",),
        "config.fit": ("load",),
        "config.stored_run": ("load_chain", "load_run"),
        "config.survey": ("load_survey",),
        "forecast": ("Fisher", "analysis_fisher"),
        "inference": ("Gaussian", "SamplerSettings", "Uniform"),
        "likelihoods": ("BandpowerLikelihood", "MeanIntensityLikelihood", "TomographyLikelihood"),
        "plots.drawing": ("plot",),
        "records.measurements": ("Bandpowers", "MeanLevels", "Tomography", "Windows"),
        "theory": ("Band", "Cosmology", "RedshiftDistribution", "Sky"),
        "theory.fields": ("CMBLensing", "ComptonY", "Galaxies", "Intensity"),
    },
)
