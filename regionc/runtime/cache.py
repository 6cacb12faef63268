"""A bounded cache whose key is not the arguments of the function that fills it."""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_offered: ContextVar[Any] = ContextVar("offered")
"""The value for a key that is missing. While there is none, a miss raises, and so takes no place in the cache."""


class Cache(Generic[T]):
    """Drops the least recently used entry first. Threads that race for a new key may each make its value."""

    def __init__(self, size: int) -> None:
        self._entry: Callable[[Hashable], T] = lru_cache(size)(lambda key: _offered.get())

    def peek(self, key: Hashable) -> T | None:
        try:
            return self._entry(key)
        except LookupError:
            return None

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if (found := self.peek(key)) is not None:
            return found
        token = _offered.set(make())
        try:
            return self._entry(key)
        finally:
            _offered.reset(token)
