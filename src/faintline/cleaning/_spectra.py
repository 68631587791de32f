"""Any array with frequency first, as a table of spectra."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from faintline.core.errors import InputError

Floats: TypeAlias = NDArray[np.floating[Any]]


def as_spectra(cube: ArrayLike, min_channels: int) -> Floats:
    """(channel, pixel), in single precision if it came so, with NaN for a masked array's masked entries."""
    values = np.asarray(cube)
    if values.dtype.kind not in "fiu":
        raise InputError(f"a cube holds real numbers, not {values.dtype}")
    if values.ndim < 1 or len(values) < min_channels:
        raise InputError(
            f"this needs at least {min_channels} channels along the first axis; the shape is {values.shape}"
        )
    single = values.dtype.kind == "f" and values.itemsize <= 4
    values = values.astype(np.float32 if single else float, copy=False)
    if np.ma.is_masked(cube):
        values = np.where(np.ma.getmask(cube), np.nan, values)
    return values.reshape(len(values), -1)


def runs(spectra: Floats, voxels: int = 400_000) -> list[slice]:
    """Runs of pixels whose spectra fit in the processor's cache, or nearly."""
    step = max(voxels // len(spectra), 512)
    return [slice(start, start + step) for start in range(0, spectra.shape[1], step)]
