"""Central differences whose steps adjust themselves, for a model that takes a batch of points."""

from collections.abc import Callable

import numpy as np

from faintline.core.arrays import Array

STEP = 3e-5  # of a parameter's size; truncation and rounding are then both near 1e-10
_ROUNDS = 5
_ROUNDING, _FAINT = 1e-14, 1e-7  # changes of the model, relative to its size
_BEND = 3e-4  # the second difference over the first; truncation is about its square


def jacobian(
    model: Callable[[Array], Array],
    point: Array,
    centre: Array,
    size: Array,
    scales: Array,
    limits: Array | None = None,
) -> Array:
    """The derivatives of `model`, (point, parameter) -> (point, row), shaped (parameter, row).

    `centre` is the model at `point`, and `size` the size of the numbers that each row is summed from.
    `scales` are the parameters' sizes, or 0 if unknown. No point is outside `limits`, shaped (2, parameter).
    """
    lower, upper = (-np.inf, np.inf) if limits is None else limits
    steps = STEP * np.where(scales > 0, scales, 1.0)
    longest = np.where(scales > 0, 0.03 * scales, np.inf)
    slopes = np.zeros((point.size, centre.size))
    pending = np.arange(point.size)
    for _ in range(_ROUNDS):
        offsets = np.diag(steps)[pending]
        ahead, behind = np.clip(point + offsets, lower, upper), np.clip(point - offsets, lower, upper)
        above, below = np.split(model(np.vstack([ahead, behind])) - centre, 2)
        change, bend = (np.abs(x / size).max(axis=1) for x in (above - below, above + below))
        slopes[pending] = (above - below) / (ahead - behind).sum(axis=1)[:, None]
        slopes[pending[change < _ROUNDING]] = 0
        # At a bound the difference is one-sided, which shows as a bend, and so shortens the step too.
        bent = (bend > _BEND * change) & (np.maximum(change, bend) > 100 * _FAINT)
        faint = (np.maximum(change, bend) < _FAINT) & (steps[pending] < longest[pending])
        factor = np.where(
            bent, np.maximum(100 * _FAINT / np.maximum(change, bend).clip(_FAINT) / 2, 1e-4), 1e2
        )
        steps[pending] = np.minimum(steps[pending] * factor, longest[pending])
        if not (pending := pending[bent | faint]).size:
            break
    return slopes
