"""One recipe, followed on a cube and on many mock fields, which give a prior on what it leaves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from faintline.calibration.plan import Validation
from faintline.pipeline import Estimator, Recipe

if TYPE_CHECKING:
    from faintline.calibration.calibrating import Calibration, calibrate
    from faintline.calibration.measuring import CubeMeasurement, measure

__all__ = ["Calibration", "CubeMeasurement", "Estimator", "Recipe", "Validation", "calibrate", "measure"]


def __getattr__(name: str) -> Any:
    """Import these on first use, since a worker needs none of them and should start quickly."""
    if name not in __all__:
        raise AttributeError(f"module '{__name__}' has no attribute {name!r}")
    home = "calibrating" if name in ("Calibration", "calibrate") else "measuring"
    return getattr(import_module(f"{__name__}.{home}"), name)


def __dir__() -> list[str]:
    return __all__
