"""What stands for each member of NumPy in a copied function. The module itself is never changed."""

import inspect
from collections.abc import Callable
from functools import partial
from itertools import islice
from types import ModuleType
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import mapped
from regionc.graph.methods import ArrayMethods
from regionc.ops.python_numbers import PythonNumber, python_number, tensor_of
from regionc.trace import undispatched
from regionc.trace.known import Known, Promoted, call_with_known, is_traced, known, resolved
from regionc.trace.reach import package_of
from regionc.trace.varying import Varying, computed

_LEFT_ALONE = "numpy.random", "numpy.ma", "numpy.testing", "numpy.typing", "numpy.dtypes", "numpy.polynomial"
_CONVERTERS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.require
_UNDEFINED: dict[Callable[..., Any], Callable[..., Any]] = {np.empty: np.zeros, np.empty_like: np.zeros_like}
"""Zeros make the same plan every time."""
_INDEXED = type(np.mgrid), type(np.ogrid), type(np.r_), type(np.c_)


def is_numpys(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else str(getattr(value, "__module__", ""))
    return name.partition(".")[0] == "numpy" and not name.startswith(_LEFT_ALONE)


def numpy_member(value: Any) -> Any:
    """For a function or a type of NumPy's. Its ufuncs and all else stand for themselves."""
    if inspect.isclass(value):
        return _TYPES.get(value, value)
    if type(value) in _INDEXED:
        return _Indexed(value)
    if callable(value) and hasattr(value, "__name__") and not isinstance(value, np.ufunc):
        return _Function(_call, value)
    return value


class _Function(partial[Any]):
    """It is equal to the function that it stands for, which a list or a dict may hold."""

    def __eq__(self, other: object) -> Any:
        return self.args[0] == (other.args[0] if isinstance(other, _Function) else other)

    def __hash__(self) -> int:
        return hash(self.args[0])


def _call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    args, kwargs = _real_types(args), {name: _real_types(value) for name, value in kwargs.items()}
    if function is np.fromiter:
        return _from_iterable(*args, **kwargs)
    if function in undispatched.NUMPY and is_traced([args, *kwargs.values()]):
        return call_with_known(undispatched.NUMPY[function], *mapped(tensor_of, args), **kwargs)
    if function in _CONVERTERS and args and not isinstance(args[0], Known | list | tuple | range | int | float):
        return _converted(function, *args, **kwargs)
    is_list = args and isinstance(args[0], list | tuple) and is_traced(args[0])
    if is_list and function not in undispatched.TAKE_SEQUENCES:
        args = undispatched.array(mapped(tensor_of, resolved(args[0]))), *args[1:]
    return call_with_known(_UNDEFINED.get(function, function), *args, **kwargs)


def _from_iterable(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter if count < 0 else islice(iter, count))
    if not is_traced(items):
        return call_with_known(np.fromiter, items, dtype, count)
    if len(items) < count:
        raise ShapeError(f"numpy.fromiter: expected {count} items, got {len(items)}")
    return _call(np.array, items, dtype)


def _converted(function: Callable[..., Any], source: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An object may hand out an array that it keeps, which is then no new memory."""
    own = known(np.asarray(source)) if package_of(type(source)) != "numpy" else None
    return call_with_known(function, source if own is None else own, *args, **kwargs)


class _Indexed:
    """`np.mgrid` and its kin."""

    def __init__(self, real: Any) -> None:
        self._real = real

    def __getitem__(self, key: Any) -> Any:
        items = resolved(key if isinstance(key, tuple) else (key,))
        if is_traced(items) and self._real in (np.r_, np.c_):
            return undispatched.joined(items, as_columns=self._real is np.c_)
        return call_with_known(self._real.__getitem__, key)


class _Type(type):
    """Of what stands for `np.ndarray`, or for a type of number. NumPy takes the latter as a dtype."""

    real: Any

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.real is not np.ndarray and len(args) == 1 and type(args[0]) is Varying:
            return computed(cls.real, *args, **kwargs)
        if cls.real in (int, float) and len(args) == 1 and isinstance(args[0], ArrayMethods | Promoted):
            return python_number(resolved(args[0]), cls.real)
        if cls.real is not np.ndarray and len(args) == 1 and is_traced(args):
            args = (tensor_of(args[0]),)
            converted = call_with_known(undispatched.asarray, args[0], cls.real)
            return converted if converted.ndim else converted[()]
        return call_with_known(cls.real, *args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        if isinstance(instance, PythonNumber):
            return cls.real is (float if instance.dtype.kind == "f" else int)
        if isinstance(instance, ArrayMethods):
            is_scalar = undispatched.NUMPY[np.isscalar](instance)
            return bool(issubclass(instance.dtype.type if is_scalar else np.ndarray, cls.real))
        return isinstance(instance, cls.real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(_real_types(subclass), cls.real)

    def __eq__(cls, other: object) -> Any:
        return cls.real == _real_types(other)

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)

    def __getitem__(cls, key: Any) -> Any:
        return cls.real[key]

    def __repr__(cls) -> str:
        return repr(cls.real)


def _type_for(real: Any) -> _Type:
    dtype = {} if real is np.ndarray else {"dtype": np.dtype(real)}
    return _Type(real.__name__, (), {"real": real, **dtype})


_NUMBERS = int, float, *(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")
_TYPES = {real: _type_for(real) for real in (np.ndarray, *_NUMBERS)}
BUILTIN_TYPES = {"int": _TYPES[int], "float": _TYPES[float]}
TYPE_NAMES = frozenset(BUILTIN_TYPES) | {name for name, member in vars(np).items() if inspect.isclass(member)}


def _real_types(value: Any) -> Any:
    return mapped(lambda leaf: leaf.real if isinstance(leaf, _Type) else leaf, value)
