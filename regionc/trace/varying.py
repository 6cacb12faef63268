"""What stands for a number that changes from call to call. All that is done with it goes on a tape.

It is no subclass of int or float, whose value C code would read unseen. It only tells `isinstance` that it is one.
"""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from regionc.graph.arguments import mapped
from regionc.graph.calls import NumberStandIn, stand_ins
from regionc.graph.methods import ArrayMethods
from regionc.trace.fixed import NUMBER_TYPES, TRUTH_TYPES
from regionc.trace.known import Known, is_traced
from regionc.trace.tape import Tape

Lift: TypeAlias = Callable[[Callable[..., Any], Sequence[Any], Mapping[str, Any]], Any]
"""Makes a call that has both Tensors and varying numbers among its arguments."""

_RECORDABLE = NUMBER_TYPES | {str, type(None), type}
_ASK_FOR_TYPE = np.ndim, np.shape, np.size


class Varying(NumberStandIn):
    __slots__ = ("_lift", "_slot", "_tape")
    _precedence = 3

    def __init__(self, tape: Tape, slot: int, lift: Lift) -> None:
        self._tape, self._slot, self._lift = tape, slot, lift

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(present(self))

    def _takes_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        operands = [*args, *kwargs.values()]
        for other in stand_ins(operands):
            if isinstance(other, Known):
                return other._takes_call(function, args, kwargs)
        if self._tape.is_open and is_traced(operands):
            return self._lift(function, args, kwargs)
        if function in _ASK_FOR_TYPE or (function is np.power and np.size(args[0]) == 0):
            return call_with(present, function, args, kwargs)  # the second is how a Tensor asks for a power's dtype
        return call_with(pinned, function, args, kwargs) if kwargs else computed(function, *args)

    def __array_function__(self, function: Callable[..., Any], types: Any, args: Any, kwargs: Any) -> Any:
        return self._takes_call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        return self._takes_call(ufunc if method == "__call__" else getattr(ufunc, method), inputs, kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(pinned(self), dtype)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        member = getattr(present(self), name)
        if name in ("dtype", "shape", "ndim", "size"):
            return member
        return (
            partial(computed, getattr(self.__class__, name), self)
            if callable(member)
            else computed(getattr, self, name)
        )

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __copy__(self) -> "Varying":
        return self

    def __deepcopy__(self, memo: Any) -> "Varying":
        return self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__class__, (pinned(self),)


def present(value: Any) -> Any:
    """The number that it stands for now. No guard is recorded, so the trace must not come to depend on it."""
    return value._tape.values[value._slot] if type(value) is Varying else value


def pinned(value: Any) -> Any:
    """The number that it stands for, and must stand for in every call that uses the trace."""
    return value._tape.pin(value._slot) if type(value) is Varying else value


def slot_of(value: Any, tape: Tape) -> int:
    return value._slot if is_on(value, tape) else tape.constant(pinned(value))


def is_on(value: Any, tape: Tape) -> bool:
    return type(value) is Varying and value._tape is tape


def changed(change: Callable[[Any], Any], value: Any) -> Any:
    """Through tuples, lists and slices."""

    def leaf_changed(leaf: Any) -> Any:
        return slice(*map(change, (leaf.start, leaf.stop, leaf.step))) if type(leaf) is slice else change(leaf)

    return mapped(leaf_changed, value)


def call_with(
    change: Callable[[Any], Any], function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    return function(*changed(change, args), **{name: changed(change, value) for name, value in kwargs.items()})


def computed(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a pure function. If it makes a number of varying ones, that varies too, and a truth value is a branch."""
    lead = next((arg for arg in args if type(arg) is Varying and arg._tape.is_open), None)
    if lead is None or kwargs or not all(type(present(arg)) in _RECORDABLE for arg in args):
        return call_with(pinned, function, args, kwargs)
    tape = lead._tape
    try:
        slot = tape.record(function, *[slot_of(arg, tape) for arg in args])
    except Exception:  # the function may catch it, and then its trace serves only these values
        return call_with(pinned, function, args, kwargs)
    if type(tape.values[slot]) in TRUTH_TYPES:
        return tape.branch(slot)
    if type(tape.values[slot]) in NUMBER_TYPES:
        return Varying(tape, slot, lead._lift)
    return call_with(pinned, function, args, kwargs)


def _binary(function: Callable[..., Any], *, swapped: bool = False) -> Callable[..., Any]:
    def method(number: Varying, other: Any, *rest: Any) -> Any:
        if isinstance(other, ArrayMethods | np.ndarray):
            return NotImplemented
        return computed(function, other, number) if swapped else computed(function, number, other, *rest)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda number, *args: computed(function, number, *args)


def _pinning(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python takes only a real number or string from such a method."""
    return lambda number, *args: function(pinned(number), *args)


for _name in "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor":
    _function = pow if _name == "pow" else getattr(operator, f"__{_name}__")
    setattr(Varying, f"__{_name}__", _binary(_function))
    setattr(Varying, f"__r{_name}__", _binary(_function, swapped=True))
for _name in "lt", "le", "gt", "ge", "eq", "ne":
    setattr(Varying, f"__{_name}__", _binary(getattr(operator, _name)))
for _function in operator.neg, operator.pos, operator.invert, abs, round, bool, math.floor, math.ceil, math.trunc:
    setattr(Varying, f"__{_function.__name__}__", _unary(_function))
for _function in operator.index, int, float, complex, hash, str, repr, format:
    setattr(Varying, f"__{_function.__name__}__", _pinning(_function))
