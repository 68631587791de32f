"""One recipe, followed on a cube and on many mock fields, which give a prior on what it leaves."""

from typing import TYPE_CHECKING

from faintline.calibration.plan import Validation
from faintline.core.lazy import lazy
from faintline.pipeline import Estimator, Estimator3D, Recipe

if TYPE_CHECKING:
    from faintline.calibration.calibrating import Calibration, calibrate
    from faintline.calibration.measurement import CubeMeasurement
    from faintline.calibration.measuring import measure

__all__ = [
    "Calibration",
    "CubeMeasurement",
    "Estimator",
    "Estimator3D",
    "Recipe",
    "Validation",
    "calibrate",
    "measure",
]

# A worker needs none of these, and should start quickly.
__getattr__, __dir__ = lazy(
    __name__,
    {
        "calibration.calibrating": ("Calibration", "calibrate"),
        "calibration.measurement": ("CubeMeasurement",),
        "calibration.measuring": ("measure",),
    },
)
