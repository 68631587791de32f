"""One recipe, followed on a cube and on many mock fields, which give a prior on what it leaves."""

from typing import TYPE_CHECKING

from faintline.calibration.plan import Validation
from faintline.core.lazy import lazy
from faintline.pipeline import Estimator, Recipe

if TYPE_CHECKING:
    from faintline.calibration.calibrating import Calibration, calibrate
    from faintline.calibration.measuring import CubeMeasurement, measure

__all__ = ["Calibration", "CubeMeasurement", "Estimator", "Recipe", "Validation", "calibrate", "measure"]

# A worker needs none of these, and should start quickly.
__getattr__, __dir__ = lazy(
    __name__,
    {
        "calibration.calibrating": ("Calibration", "calibrate"),
        "calibration.measuring": ("CubeMeasurement", "measure"),
    },
)
