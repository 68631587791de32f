"""Parameters' values as a user gives them, one point or arrays of samples, and predictions at them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from faintline.core.arrays import Array, Values
from faintline.core.errors import InputError, located
from faintline.core.memory import require_memory
from faintline.theory.engine.resolution import Observable, ParameterSpace, checked_components, resolve
from faintline.theory.parameters import ModelParameter, check_together
from faintline.theory.settings import SkySettings

_SPREAD_PROBES = 64
_WORTH_SHORTCUTS = 2000  # samples
_BATCH_ENTRIES = 65_536  # rows times samples; so many at a time keep the work in the processor's cache


def as_numbers(given: ArrayLike, name: str) -> Array:
    """One real number or a flat array of them."""
    try:
        numbers = np.asarray(given)
    except ValueError:
        raise InputError(f"{name} must be a number, or a flat array of numbers") from None
    # An astropy quantity would lose its unit without a word.
    if numbers.dtype.kind not in "iuf" or getattr(given, "unit", None) or np.ma.is_masked(given):
        raise InputError(f"{name} must be a plain number, or an array of them, with no unit and no gaps")
    if numbers.ndim > 1 or not numbers.size:
        raise InputError(f"{name} must be a number, or a flat array of numbers; its shape is {numbers.shape}")
    return numbers.astype(float)


@dataclass(frozen=True, eq=False)
class Samples:
    """The `fixed` values, with the model's defaults, and those that vary. `shape` is (sample,), or ()."""

    sky: SkySettings
    fixed: Mapping[str, float]
    varying: Values
    shape: tuple[int, ...]

    @classmethod
    def of(cls, sky: SkySettings, values: Mapping[str, ArrayLike], needed: Mapping[str, str]) -> Self:
        """From `values`, with a fit's checks. `needed` maps each parameter that is read to its reader."""
        known = [*sky.parameter_names, *needed]
        arrays = {}
        for name, value in values.items():
            if name not in known:
                raise InputError(f"{name}: nothing uses this parameter; {sky.instead_of(name, known)}")
            arrays[name] = as_numbers(value, name)
            parameter = sky.parameters.get(name, ModelParameter(None, name))
            with located(name):
                parameter.check(arrays[name].min())
                parameter.check(arrays[name].max())
        check_together(arrays)
        fixed = sky.defaults
        of_lines = sky.line_parameters(sky.lines)  # which never take the default of the dust's namesake
        for name, place in needed.items():
            if name not in arrays and (name not in fixed or name in of_lines):
                raise InputError(f"{place}: there is no value for '{name}'")
        lengths = {name: array.size for name, array in arrays.items() if array.ndim}
        if len(set(lengths.values())) > 1:
            listed = ", ".join(f"{name} has {length}" for name, length in lengths.items())
            raise InputError(f"arrays of samples must be of one length, but {listed}")
        varying = {name: array for name, array in arrays.items() if array.min() < array.max()}
        fixed |= {name: float(array.flat[0]) for name, array in arrays.items()}
        fixed = {name: value for name, value in fixed.items() if name not in varying}
        return cls(sky, fixed, varying, tuple(set(lengths.values())))

    @cached_property
    def space(self) -> ParameterSpace:
        """What the grids must serve. They are tried on each parameter's extremes, and across the samples."""
        count = max(self.shape, default=1)
        ends = [end for array in self.varying.values() for end in (array.argmin(), array.argmax())]
        probes = np.unique([*np.linspace(0, count - 1, _SPREAD_PROBES).astype(int), *ends])
        return ParameterSpace(
            fixed={name: np.array([value]) for name, value in self.fixed.items()},
            probes={name: array[probes] for name, array in self.varying.items()},
            ranges={name: (array.min(), array.max()) for name, array in self.varying.items()},
            functions=tuple(self.sky.functions),
        )

    def predict(self, observable: Observable) -> Array:
        """Its rows, shaped (sample, row), or (row,) for one point."""
        count = max(self.shape, default=1)
        require_memory(24.0 * count * observable.size, "this curve", "give fewer samples")
        values = {**self.space.fixed, **self.space.probes}
        for function in self.sky.functions.values():
            if all(name in values for name in function.parameters):
                function.check(values)
        predictor = resolve(observable, self.space, shortcuts=count >= _WORTH_SHORTCUTS)
        rows = np.empty((count, observable.size))
        step = int(np.clip(_BATCH_ENTRIES // observable.size, 8, 256))
        for start in range(0, count, step):
            batch = {name: array[start : start + step] for name, array in self.varying.items()}
            with np.errstate(all="ignore"):
                found = predictor(batch)
            if not np.isfinite(found).all():
                checked_components(predictor, batch)
            rows[start : start + step] = found.T
        return rows.reshape(*self.shape, observable.size)
