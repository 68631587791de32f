"""From a contaminated cube to a line's power spectrum: the same steps for real cubes and for mocks."""

from faintline.pipeline.cubes import measure_cube
from faintline.pipeline.injection import Injection
from faintline.pipeline.results import ChannelResult, CubeSpectra
from faintline.van_cuyck.separation import FieldAnalysis, Separation

__all__ = ["ChannelResult", "CubeSpectra", "FieldAnalysis", "Injection", "Separation", "measure_cube"]
