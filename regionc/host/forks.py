"""Keeps a forked child from inheriting a lock that another thread held, and that nobody would ever release."""

import logging  # noqa: F401 (an import may need its lock, so its hook must run after this module's: register it first)
import os
import sys
import threading
import weakref
from contextlib import AbstractContextManager, ExitStack
from functools import cached_property
from typing import Any

import numpy.ma  # noqa: F401 (NumPy would import it on first use, under a lock)

foreign_locks: list[AbstractContextManager[Any]] = []
"""Those of libraries that others in the process use too. A fork waits for each."""

_thread_locks: weakref.WeakSet[threading.RLock] = weakref.WeakSet()
_thread_locks_lock = threading.RLock()
_CACHING_PACKAGES = "regionc.", "networkx.classes.", "numpy._core.getlimits"


class _Thread(threading.local):
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.held_for_fork = ExitStack()
        with _thread_locks_lock:
            _thread_locks.add(self.lock)


_this_thread = _Thread()


def fork_deferred() -> AbstractContextManager[Any]:
    """A fork in another thread waits until the block ends. Blocks do not wait for each other.

    It is for imports, and for libraries whose locks are out of reach. It must not run the user's code.
    """
    return _this_thread.lock


def _hold_locks() -> None:
    held = _this_thread.held_for_fork
    held.enter_context(_thread_locks_lock)
    for thread_lock in list(_thread_locks):
        held.enter_context(thread_lock)
    for lock in foreign_locks:
        held.enter_context(lock)


def _release_locks() -> None:
    _this_thread.held_for_fork.close()


def _renew_property_locks() -> None:
    """Before Python 3.12, a cached property computes under one lock for all instances of its class."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(_CACHING_PACKAGES)]
    classes = {value for module in modules for value in vars(module).values() if issubclass(type(value), type)}
    for attribute in (attribute for cls in classes for attribute in vars(cls).values()):
        if type(attribute) is cached_property:
            vars(attribute)["lock"] = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold_locks, after_in_parent=_release_locks, after_in_child=_release_locks)
    if sys.version_info < (3, 12):
        os.register_at_fork(after_in_child=_renew_property_locks)
