"""One recipe, followed on a cube and on many mock fields, which give a prior on what it leaves."""

from faintline.calibration.calibrating import Calibration, calibrate
from faintline.calibration.measuring import CubeMeasurement, measure
from faintline.calibration.plan import Validation
from faintline.pipeline import Estimator, Recipe

__all__ = ["Calibration", "CubeMeasurement", "Estimator", "Recipe", "Validation", "calibrate", "measure"]
