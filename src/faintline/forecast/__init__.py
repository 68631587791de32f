"""Fisher forecasts: of any Gaussian fields, of many bands, and of any analysis or survey."""

from typing import TYPE_CHECKING

from faintline.core.lazy import lazy
from faintline.forecast.covariance import gaussian_covariance, mode_count
from faintline.forecast.fisher import DegeneracyError, Fisher
from faintline.forecast.many_bands import Foreground, ManyBands
from faintline.forecast.modes import ModeCells
from faintline.forecast.multitracer import multitracer_fisher

if TYPE_CHECKING:
    from faintline.forecast.analyses import analysis_fisher
    from faintline.forecast.boxes import GalaxySample
    from faintline.forecast.cube_survey import CubeSurvey
    from faintline.forecast.detections import Detection, SpectrumForecast
    from faintline.forecast.layout import SlicedGalaxies, redshift_slices
    from faintline.forecast.mock import mock_survey
    from faintline.forecast.spectrometers import Depth, Spectrometer
    from faintline.forecast.stored import read_fisher, write_fisher
    from faintline.forecast.survey import Survey
    from faintline.forecast.tomographic import TomographicBox
    from faintline.physics.milky_way import DustForeground, MilkyWay
    from faintline.physics.sed_modes import dust_modes
    from faintline.theory.observables.shells import channel_shells, even_channels, shell_spectra

__all__ = [
    "CubeSurvey",
    "DegeneracyError",
    "Depth",
    "Detection",
    "DustForeground",
    "Fisher",
    "Foreground",
    "GalaxySample",
    "ManyBands",
    "MilkyWay",
    "ModeCells",
    "SlicedGalaxies",
    "Spectrometer",
    "SpectrumForecast",
    "Survey",
    "TomographicBox",
    "analysis_fisher",
    "channel_shells",
    "dust_modes",
    "even_channels",
    "gaussian_covariance",
    "mock_survey",
    "mode_count",
    "multitracer_fisher",
    "read_fisher",
    "redshift_slices",
    "shell_spectra",
    "write_fisher",
]

_HOMES = {
    "forecast.analyses": ("analysis_fisher",),
    "forecast.boxes": ("GalaxySample",),
    "forecast.cube_survey": ("CubeSurvey",),
    "forecast.detections": ("Detection", "SpectrumForecast"),
    "forecast.layout": ("SlicedGalaxies", "redshift_slices"),
    "forecast.mock": ("mock_survey",),
    "forecast.spectrometers": ("Depth", "Spectrometer"),
    "forecast.stored": ("read_fisher", "write_fisher"),
    "forecast.survey": ("Survey",),
    "forecast.tomographic": ("TomographicBox",),
    "physics.milky_way": ("DustForeground", "MilkyWay"),
    "physics.sed_modes": ("dust_modes",),
    "theory.observables.shells": ("channel_shells", "even_channels", "shell_spectra"),
}


# What needs the halo model is imported on first use, so that the engine alone loads quickly.
__getattr__, __dir__ = lazy(__name__, _HOMES)
