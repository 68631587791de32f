"""Settings: numbers that a parameter can stand in for."""

from typing import TypeAlias

import numpy as np

from faintline.core.arrays import Array, Values

Setting: TypeAlias = float | str
"""A number, or the name of the parameter that gives it."""


def value_of(setting: Setting, values: Values) -> Array:
    """A setting's value at each point."""
    return values[setting] if isinstance(setting, str) else np.array([float(setting)])


def names_in(*settings: Setting | None) -> tuple[str, ...]:
    """The settings that name parameters."""
    return tuple(setting for setting in settings if isinstance(setting, str))
