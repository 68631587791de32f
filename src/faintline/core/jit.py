"""Compiling the few loops that arrays cannot express."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def compiled(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached on disk wherever numba finds a folder that it can write to."""

    def decorate(function: _Function) -> _Function:
        try:
            return cast(_Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # a read-only installation and home folder
            return cast(_Function, numba.njit(**options)(function))

    return decorate


bare_loop = compiled(nogil=True, fastmath={"contract"}, error_model="numpy", no_cfunc_wrapper=True)
"""For the loops that every fit waits for. Written with single numbers alone, they compile soonest."""
