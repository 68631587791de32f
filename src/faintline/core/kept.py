"""Attributes that are computed once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class kept(Generic[_Value]):
    """`functools.cached_property`, without the lock by which, before Python 3.12, all objects take turns."""

    def __init__(self, method: Callable[[Any], _Value]) -> None:
        self._method = method
        self.__doc__ = method.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> _Value:
        if owner is None:
            return self  # type: ignore[return-value]
        value = vars(owner)[self._method.__name__] = self._method(owner)
        return value
