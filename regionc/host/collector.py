"""Pausing the garbage collector while planning and compiling."""

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing: set[int] = set()
"""The threads that have turned the collector off."""


@contextmanager
def collector_paused() -> Iterator[None]:
    """Both make millions of objects and next to no garbage cycles. Scanning them would take a third of the time."""
    if not gc.isenabled():
        yield
        return
    try:
        _pausing.add(threading.get_ident())
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(threading.get_ident())


def _resume() -> None:
    """A forked child lacks the thread that would have done so."""
    if _pausing:
        _pausing.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
