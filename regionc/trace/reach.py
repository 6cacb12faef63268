"""The objects that a function can get at, found without running it."""

import dis
import gc
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from types import CodeType, FunctionType, ModuleType
from typing import Any

_MAX_OBJECTS = 5000
_AT_ONCE = 64
"""An object's further neighbours count as a step further away, so that one long list does not use up the search."""
_DATA = frozenset({bool, int, float, complex, str, bytes, type(None)})
CLOSED_PACKAGES = frozenset({"regionc", "numpy", "einops", "torch", *sys.stdlib_module_names}) - {"__main__"}
"""Packages whose code reaches an object of the user's only if it is handed one."""


def package_of(value: Any) -> str:
    """The top-level package that defines a function or a class."""
    return str(getattr(value, "__module__", "")).partition(".")[0]


class Reach:
    """Follows containers, attributes, closures and classes, and the globals and modules' members that code names."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.objects: dict[int, Any] = {}
        """By address. The nearest are found first, and the search ends at a few thousand."""
        self.names: set[str] = set()
        """The globals, attributes and imports that the code among them mentions."""
        self._modules: list[ModuleType] = []
        waiting = deque([iter(roots)])
        while waiting and len(self.objects) < _MAX_OBJECTS:
            values = waiting.popleft()
            taken = list(islice(values, _AT_ONCE))
            if len(taken) == _AT_ONCE:
                waiting.append(values)
            for value in taken:
                if id(value) not in self.objects:
                    self.objects[id(value)] = value
                    waiting.append(other for other in self._neighbours(value) if type(other) not in _DATA)

    def loads_global(self, name: str) -> bool:
        """Whether the user's code among them does, as opposed to only mentioning an attribute of that name."""
        functions = (value for value in self.objects.values() if type(value) is FunctionType and not is_closed(value))
        return name in self.names and any(_loads_global(function.__code__, name) for function in functions)

    def _neighbours(self, value: Any) -> Iterable[Any]:
        kind = type(value)  # not `isinstance`, which would run a proxy's code
        if value is sys.modules:  # code that mentions it does not use every module
            return []
        if kind is FunctionType:
            return self._used_by(value)
        if issubclass(kind, ModuleType):
            self._modules.append(value)
            return _members(vars(value), self.names)
        if issubclass(kind, type):
            return [] if package_of(value) in CLOSED_PACKAGES else [*vars(value).values(), *value.__bases__]
        if package_of(kind) == "regionc":  # a jitted function, or else nothing of the user's
            return _members(getattr(value, "__dict__", {}), ["__wrapped__"])
        return gc.get_referents(value)

    def _used_by(self, function: FunctionType) -> list[Any]:
        used = [*(function.__closure__ or ()), function.__defaults__, function.__kwdefaults__, vars(function)]
        if is_closed(function):
            return used
        names = list(_names_in(function.__code__))
        fresh = [name for name in names if name not in self.names]
        self.names.update(fresh)
        used += _members(function.__globals__, names)
        used += _members(sys.modules, fresh)  # it may import them itself
        used += [vars(module).get(name) for name in fresh for module in self._modules]
        return used


def is_closed(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] in CLOSED_PACKAGES


def _loads_global(code: CodeType, name: str) -> bool:
    instructions = dis.get_instructions(code) if name in code.co_names else ()
    if any(each.opname in ("LOAD_GLOBAL", "LOAD_NAME") and each.argval == name for each in instructions):
        return True
    return any(_loads_global(constant, name) for constant in code.co_consts if isinstance(constant, CodeType))


def _members(namespace: dict[str, Any], names: Iterable[str]) -> list[Any]:
    return [namespace.get(name) for name in names]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
