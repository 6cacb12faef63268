"""The errors that a user can cause."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

from regionc.host.forks import fork_deferred


class RegioncError(Exception):
    """Bad input. The message names the cause and what was expected."""


class ShapeError(RegioncError, ValueError):
    """An op's operands or attributes do not fit."""


class TraceError(RegioncError, TypeError):
    """Python code asked a Tensor for something that a graph cannot express."""


class NoDataError(TraceError):
    """It was asked for its data, as NumPy does in the calls that it does not dispatch."""


class NeedsNumbersError(RegioncError):
    """A named extent was used as only a number can be."""


class SizeError(ShapeError):
    """The sizes of named axes contradict each other, or break an op's condition."""


class RangeError(RegioncError, IndexError):
    """An index that came with the data is out of range."""


class DataError(RegioncError, ValueError):
    """A function refuses the values that came with the data, as `solve` does a singular matrix."""


class OutOfMemoryError(RegioncError):
    """A tensor does not fit in memory."""


class UnavailableError(RegioncError):
    """A package or a device that the work needs is missing."""


class PlanError(RegioncError, ValueError):
    """A plan is malformed or unsafe to run."""


@contextmanager
def within(place: str) -> Iterator[None]:
    """Say where in a plan an error was found."""
    try:
        yield
    except PlanError as error:
        raise PlanError(f"{place}: {error}") from None


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        with fork_deferred():
            return importlib.import_module(module)
    except ImportError as error:
        raise UnavailableError(
            f"cannot import {module} ({error}); install regionc's '{extra}' extra: "
            f"run pip install '.[{extra}]' in a clone of regionc"
        ) from error
