"""The table of NumPy functions that work on Tensors. The ops fill it."""

import inspect
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from regionc.errors import RegioncError, ShapeError, TraceError
from regionc.graph.arguments import are_numbers
from regionc.graph.building import Building
from regionc.graph.claims import claimed, claimed_write
from regionc.graph.rewrites import REWRITES, shape_depends_on_data
from regionc.ir.types import movable_dtype

F = TypeVar("F", bound=Callable[..., Any])


class _Traced(NamedTuple):
    implementation: Callable[..., Any]
    signature: inspect.Signature
    meaning: Callable[..., Any] | None
    writes: bool = False


_TABLE: dict[Callable[..., Any], _Traced] = {}
_FOR_COMPLEX: dict[Callable[..., Any], Callable[..., Any]] = {}
_OPERATORS: dict[Callable[..., Any], str] = {operator.getitem: "indexing", operator.setitem: "assignment"}
_calling: ContextVar[bool] = ContextVar("calling", default=False)


def implements(*functions: Callable[..., Any], meaning: Callable[..., Any] | None = None) -> Callable[[F], F]:
    """Register what the given NumPy functions do with Tensors. Parameters are named as NumPy names them.

    Verification compares each call with the function itself, or with `meaning` if that cannot take every sample.
    """

    def register(implementation: F) -> F:
        for function in functions:
            _TABLE[function] = _Traced(implementation, inspect.signature(implementation), meaning)
        return implementation

    return register


def writes(function: Callable[..., Any]) -> Callable[[F], F]:
    """As `implements`, for a function that changes its first argument and returns nothing."""

    def register(implementation: F) -> F:
        _TABLE[function] = _Traced(implementation, inspect.signature(implementation), None, writes=True)
        return implementation

    return register


def implements_complex(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Register what they do instead if an argument or their `dtype` is complex. NotImplemented declines a call."""

    def register(implementation: F) -> F:
        _FOR_COMPLEX.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def _is_complex(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return not are_numbers(value) and any(map(_is_complex, value))
    dtype = getattr(value, "dtype", None)
    return isinstance(value, complex) or (isinstance(dtype, np.dtype) and dtype.kind == "c")


def _traced(function: Callable[..., Any], dtype: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    result = NotImplemented
    if function in _FOR_COMPLEX and (_is_complex([*args, *kwargs.values()]) or movable_dtype(dtype).kind == "c"):
        result = _FOR_COMPLEX[function](*args, **kwargs)
    return _TABLE[function].implementation(*args, **kwargs) if result is NotImplemented else result


def is_traced(function: Callable[..., Any]) -> bool:
    return function in _TABLE


def changes_first_argument(function: Callable[..., Any]) -> bool:
    return function in _TABLE and _TABLE[function].writes


def name_of(function: Callable[..., Any]) -> str:
    if function in _OPERATORS:
        return _OPERATORS[function]
    ufunc = getattr(function, "__self__", None)
    name = f"{ufunc.__name__}.{function.__name__}" if isinstance(ufunc, np.ufunc) else function.__name__
    return f"{getattr(function, '__module__', None) or 'numpy'}.{name}"


def dispatch(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Trace one call of a NumPy function or an operator."""
    name = name_of(function)
    if function not in _TABLE and function in REWRITES:
        raise TraceError(f"{name}: {shape_depends_on_data(REWRITES[function])}")
    if function not in _TABLE:
        raise TraceError(f"{name} cannot be traced; call it outside the graph, on the arrays that go in or out")
    implementation, signature, meaning, is_write = _TABLE[function]
    with called_as(name):
        place = _place_of_dtype(implementation, len(args), tuple(kwargs))
        trace = partial(_traced, function, None if place is None else (*args, *kwargs.values())[place], args, kwargs)
        if not is_write:
            return claimed(name, meaning or function, trace, args, kwargs)
        if args:
            return claimed_write(name, function, trace, args, kwargs)
        bound = signature.bind(**kwargs)
        return claimed_write(name, function, trace, bound.args, bound.kwargs)


@lru_cache(maxsize=1024)
def _place_of_dtype(implementation: Callable[..., Any], positional: int, keywords: tuple[str, ...]) -> int | None:
    """Among the arguments of a call of this form. Raises TraceError if the form does not fit the parameters."""
    signature = inspect.signature(implementation)
    try:
        bound = signature.bind(*range(positional), **{name: k for k, name in enumerate(keywords, positional)})
    except TypeError as error:
        raise TraceError(f"{error}; the traced parameters are {', '.join(signature.parameters)}") from None
    return bound.arguments.get("dtype")


@contextmanager
def called_as(name: str) -> Iterator[None]:
    """Start errors with the function that the user called, and not with those that it called in turn."""
    if _calling.get():
        yield
        return
    token = _calling.set(True)
    try:
        with Building():
            yield
    except RegioncError as error:
        error.args = (f"{name}: {error}",)
        raise
    except (TypeError, ValueError, OverflowError) as error:  # NumPy's verdict on a dtype, a ragged list or a number
        raise ShapeError(f"{name}: {error}") from error
    finally:
        _calling.reset(token)
