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
    from faintline.analysis.maps import measure_maps, mock_sphere
    from faintline.analysis.mock_field import simulate
    from faintline.analysis.result import Result
    from faintline.calibration import Estimator, Recipe, calibrate, measure
    from faintline.cleaning import Masking, clean_cube
    from faintline.config.fit import load
    from faintline.config.stored_run import load_chain, load_run
    from faintline.config.survey import load_survey
    from faintline.forecast import Fisher, analysis_fisher
    from faintline.inference import Gaussian, SamplerSettings, Uniform
    from faintline.likelihoods import (
        BandpowerLikelihood,
        Bandpowers,
        LuminosityFunction,
        LuminosityFunctionLikelihood,
        MeanIntensityLikelihood,
        MeanLevels,
        Multipoles,
        Power3DLikelihood,
        PowerCells,
        SpectralShotLikelihood,
        SpectralShotPower,
        Tomography,
        TomographyLikelihood,
        Windows,
    )
    from faintline.physics.instruments import Instrument
    from faintline.plots.drawing import plot
    from faintline.theory import (
        Band,
        CMBLensing,
        ComptonY,
        Cosmology,
        Galaxies,
        Intensity,
        LineCube,
        LineModel,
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
    "Estimator",
    "Fisher",
    "Galaxies",
    "Gaussian",
    "InputError",
    "Instrument",
    "Intensity",
    "LineCube",
    "LineModel",
    "LuminosityFunction",
    "LuminosityFunctionLikelihood",
    "Masking",
    "MeanIntensityLikelihood",
    "MeanLevels",
    "ModelWarning",
    "Multipoles",
    "Power3DLikelihood",
    "PowerCells",
    "Recipe",
    "RedshiftDistribution",
    "Result",
    "SamplerSettings",
    "Sky",
    "SpectralShotLikelihood",
    "SpectralShotPower",
    "Tomography",
    "TomographyLikelihood",
    "Uniform",
    "Windows",
    "__version__",
    "analysis_fisher",
    "calibrate",
    "clean_cube",
    "compare",
    "load",
    "load_chain",
    "load_run",
    "load_survey",
    "measure",
    "measure_maps",
    "mock_sphere",
    "plot",
    "simulate",
]

__getattr__, __dir__ = lazy(
    __name__,
    {
        "analysis": ("Analysis",),
        "analysis.comparison": ("Comparison", "compare"),
        "analysis.maps": ("measure_maps", "mock_sphere"),
        "analysis.mock_field": ("simulate",),
        "analysis.result": ("Result",),
        "calibration": ("Estimator", "Recipe", "calibrate", "measure"),
        "cleaning": ("Masking", "clean_cube"),
        "config.fit": ("load",),
        "config.stored_run": ("load_chain", "load_run"),
        "config.survey": ("load_survey",),
        "forecast": ("Fisher", "analysis_fisher"),
        "inference": ("Gaussian", "SamplerSettings", "Uniform"),
        "likelihoods": ("BandpowerLikelihood", "MeanIntensityLikelihood", "TomographyLikelihood"),
        "likelihoods.luminosity_function": ("LuminosityFunctionLikelihood",),
        "likelihoods.power_3d": ("Power3DLikelihood",),
        "likelihoods.spectral_shot": ("SpectralShotLikelihood",),
        "physics.instruments": ("Instrument",),
        "plots.drawing": ("plot",),
        "records.luminosity_functions": ("LuminosityFunction",),
        "records.measurements": ("Bandpowers", "MeanLevels", "Tomography", "Windows"),
        "records.power_spectra": ("Multipoles", "PowerCells"),
        "records.spectral_shot": ("SpectralShotPower",),
        "theory": ("Band", "Cosmology", "LineModel", "RedshiftDistribution", "Sky"),
        "theory.fields": ("CMBLensing", "ComptonY", "Galaxies", "Intensity", "LineCube"),
    },
)
