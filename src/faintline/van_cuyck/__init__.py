"""The tables and figures of Van Cuyck et al. 2023, made from a mock field."""

from faintline.van_cuyck.result import FIGURES, FieldAnalysis
from faintline.van_cuyck.separation import Separation

__all__ = ["FIGURES", "FieldAnalysis", "Separation"]
