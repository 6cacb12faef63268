"""Copies of a function and of those that it calls, which see stand-ins for NumPy and for arrays."""

import builtins
import dis
import inspect
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import pairwise
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from regionc.graph.graph import Graph
from regionc.ops.python_numbers import MATHS
from regionc.trace import undispatched
from regionc.trace.known import guarded, known, known_arrays, resolved
from regionc.trace.numpy_stand_in import BUILTIN_TYPES, TYPE_NAMES, is_numpys, numpy_member
from regionc.trace.reach import CLOSED_PACKAGES, is_closed, package_of
from regionc.trace.varying import computed

_CACHED_FUNCTION = type(cache(len))
_HARMLESS_METHODS = frozenset(
    f"__{name}__"
    for name in "init post_init call repr eq hash setattr delattr getstate setstate replace annotate_func".split()  # noqa: SIM905
)
"""An object with any other special method is left as it is."""

_copier: ContextVar["_Copier | None"] = ContextVar("copier", default=None)


@contextmanager
def copying(graph: Graph) -> Iterator[None]:
    """Meanwhile `stand_in` gives copies. What they assign to globals and closures reaches the real ones at the end."""
    token = _copier.set(copier := _Copier())
    try:
        with known_arrays(graph):
            yield
    finally:
        _copier.reset(token)
        copier.write_back()


def stand_in(value: Any) -> Any:
    copier = _copier.get()
    return copier.stand_in(value) if copier else value


class _Globals(dict[str, Any]):
    """It holds only what is assigned, and what Python reads without asking."""

    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: value for name, value in real.items() if name.startswith("__")})
        extremes = {each.__name__: partial(undispatched.extreme, each) for each in (min, max)}
        others = {"len": undispatched.length, "__import__": _import}
        self["__builtins__"] = vars(builtins) | BUILTIN_TYPES | extremes | others
        self.real = real

    def __missing__(self, name: str) -> Any:
        return stand_in(self.real[name])


def _import(*args: Any, **kwargs: Any) -> Any:
    return stand_in(__import__(*args, **kwargs))


class _Copier:
    def __init__(self) -> None:
        self._made: dict[int, tuple[Any, Any]] = {}
        """By address: each original, so that nothing else takes its address, and what stands for it."""
        self._globals: dict[int, _Globals] = {}
        self._cells: dict[int, tuple[CellType, CellType]] = {}

    def stand_in(self, value: Any) -> Any:
        if id(value) not in self._made:
            if (make := self._maker(value)) is None:
                return value
            self._made[id(value)] = value, make(value)
        return self._made[id(value)][1]

    def write_back(self) -> None:
        originals = {id(made): original for original, made in self._made.values()}

        def original(value: Any) -> Any:
            return originals[id(value)] if id(value) in originals else resolved(value)

        for names in self._globals.values():
            names.real.update({name: original(value) for name, value in names.items() if not name.startswith("__")})
        for real, copy in self._cells.values():
            with suppress(ValueError):  # it was deleted
                real.cell_contents = original(copy.cell_contents)

    def _maker(self, value: Any) -> Callable[[Any], Any] | None:
        kind = type(value)
        if kind is np.ndarray:
            return known
        if issubclass(kind, ModuleType):
            is_open = value.__name__.partition(".")[0] not in CLOSED_PACKAGES
            return _Module if is_open or is_numpys(value) or value is math else None
        if kind is FunctionType and not is_closed(value):
            is_left = isinstance(value.__globals__, _Globals) or _tests_identity_of_types(value.__code__)
            return None if is_left else self._function
        if kind is BuiltinFunctionType and value.__self__ is math:
            return lambda real: partial(computed, MATHS.get(id(real), real))
        if kind is BuiltinFunctionType and value.__module__ and package_of(value) not in CLOSED_PACKAGES:
            return guarded
        if kind is MethodType:
            return lambda method: MethodType(stand_in(method.__func__), stand_in(method.__self__))
        if kind is partial:
            return lambda call: partial(stand_in(call.func), *map(stand_in, call.args), **_stand_ins(call.keywords))
        if kind is tuple and any(map(self._maker, value)):
            return lambda items: tuple(map(stand_in, items))
        if kind is _CACHED_FUNCTION:
            return lambda function: lambda *args, **kwargs: known(function(*resolved(args), **kwargs))
        if package_of(kind) in ("numpy", "builtins") and is_numpys(value):
            return numpy_member
        return _Object if _is_plain_object(value) else None

    def _function(self, function: FunctionType) -> FunctionType:
        real = function.__globals__
        if id(real) not in self._globals:
            self._globals[id(real)] = _Globals(real)
        cells = tuple(map(self._cell, function.__closure__ or ()))
        copy = FunctionType(function.__code__.replace(), self._globals[id(real)], function.__name__, None, cells)
        copy.__dict__ = function.__dict__
        self._made[id(function)] = function, copy  # its closure may hold the function itself
        copy.__defaults__ = function.__defaults__ and tuple(map(stand_in, function.__defaults__))
        copy.__kwdefaults__ = _stand_ins(function.__kwdefaults__ or {})
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if cell is not original:
                cell.cell_contents = stand_in(original.cell_contents)
        return copy

    def _cell(self, cell: CellType) -> CellType:
        """The real one, unless its content needs a stand-in."""
        with suppress(ValueError):  # it is empty
            if self._maker(cell.cell_contents):
                return self._cells.setdefault(id(cell), (cell, CellType(cell.cell_contents)))[1]
        return cell


@lru_cache(maxsize=1024)
def _tests_identity_of_types(code: CodeType) -> bool:
    """`type(x) is int` would be false of a stand-in."""
    tested = (loaded.argval for loaded, then in pairwise(dis.get_instructions(code)) if then.opname == "IS_OP")
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return not TYPE_NAMES.isdisjoint(map(str, tested)) or any(map(_tests_identity_of_types, inner))


def _stand_ins(values: dict[str, Any]) -> dict[str, Any]:
    return {name: stand_in(value) for name, value in values.items()}


class _Module(ModuleType):
    def __init__(self, real: ModuleType) -> None:
        super().__init__(real.__name__)
        vars(self)["__real__"] = real

    def __getattr__(self, name: str) -> Any:
        return stand_in(getattr(self.__real__, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__real__, name, resolved(value))


def _is_plain_object(value: Any) -> bool:
    """Whether it is of the user's own classes, and has something to stand in for."""
    classes = type(value).__mro__[:-1]
    if not classes or any(package_of(each) in CLOSED_PACKAGES for each in classes):
        return False
    methods = {name for each in classes for name, member in vars(each).items() if inspect.isroutine(member)}
    has_arrays = np.ndarray in map(type, getattr(value, "__dict__", {}).values())
    return bool(methods or has_arrays) and {name for name in methods if name.startswith("__")} <= _HARMLESS_METHODS


def _real(proxy: Any) -> Any:
    return object.__getattribute__(proxy, "real") if type(proxy) is _Object else proxy


class _Object:
    """Its attributes are stand-ins for an object's, and its methods are copies."""

    def __init__(self, real: Any) -> None:
        object.__setattr__(self, "real", real)

    def __getattribute__(self, name: str) -> Any:
        real = _real(self)
        member = inspect.getattr_static(type(real), name, None)
        if isinstance(member, property) and member.fget:
            return stand_in(member.fget)(self)
        return stand_in(getattr(real, name))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_real(self), name, _real(resolved(value)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return stand_in(_real(self).__call__)(*args, **kwargs)

    def __eq__(self, other: object) -> Any:
        return _real(self) == _real(other)

    def __hash__(self) -> int:
        return hash(_real(self))

    def __repr__(self) -> str:
        return repr(_real(self))
