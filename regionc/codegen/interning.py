"""One object for values that are equal, and slow to compare."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TypeVar, cast

T = TypeVar("T", bound=Hashable)
_first = lru_cache(maxsize=8192, typed=True)(lambda value: value)


def first_equal(value: T) -> T:
    """Keys that hold the result compare by identity."""
    return cast(T, _first(value))
