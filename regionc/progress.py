"""Lets long loops report how far they are, to whoever listens."""

from collections.abc import Callable, Collection, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
"""Called with what is being done, how many items are finished, and how many there are."""


def track(items: Collection[T], label: str) -> Iterator[T]:
    report = listener.get()
    for done, item in enumerate(items):
        if report:
            report(label, done, len(items))
        yield item
