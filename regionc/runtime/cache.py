"""A bounded cache whose key is not the arguments of the function that fills it."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Drops the least recently used entry first. Threads that race for a new key may each make its value."""

    def __init__(self, size: int) -> None:
        self._slot: Callable[[Hashable], list[T]] = lru_cache(size)(lambda key: [])

    def peek(self, key: Hashable) -> T | None:
        slot = self._slot(key)
        return slot[0] if slot else None

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        slot = self._slot(key)
        if not slot:
            slot.append(make())
        return slot[0]
