"""One call of a NumPy function on Tensors: its stand-ins, its `out` and `where`, and what its results alias."""

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from regionc.errors import NoDataError, ShapeError
from regionc.graph.aliasing import aliased
from regionc.graph.arguments import are_numbers, instances_in
from regionc.graph.cell import FRESH, Cell
from regionc.graph.claims import is_inside_a_call
from regionc.graph.derived import picked_of
from regionc.graph.dispatch import called_as, dispatch, name_of
from regionc.graph.foreign import require_plain
from regionc.graph.recasts import recast_of
from regionc.graph.shapes import assume_same_shape
from regionc.graph.sharing import NEVER_SCALARS, Sharing, sharing_of

_LEFT_OUT = inspect.signature(np.sum).parameters["keepdims"].default
"""NumPy's mark for a keyword that was not given, which wrappers of its functions pass on."""


class StandIn:
    """Takes the place of an array, and decides what each call that has it among its arguments means."""

    __slots__ = ()
    _precedence = 0
    """Of several kinds, the highest decides."""

    def _takes_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError


class NumberStandIn(StandIn):
    """Takes the place of a number, also as the bound of a slice."""

    __slots__ = ()


def stand_ins(values: Sequence[Any]) -> list[StandIn]:
    found: list[StandIn] = []
    for value in values:
        if isinstance(value, StandIn):
            found.append(value)
        elif isinstance(value, tuple | list) and not are_numbers(value):
            found += stand_ins(value)
        elif type(value) is slice:
            found += [bound for bound in (value.start, value.stop, value.step) if isinstance(bound, NumberStandIn)]
    return found


def deciding(values: Sequence[Any]) -> StandIn | None:
    return max(stand_ins(values), key=lambda each: each._precedence, default=None)


def call(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Inside another call, Tensors are plain values, and nothing aliases."""
    arguments = (*args, *kwargs.values())
    is_users = not is_inside_a_call()
    if is_users and (decider := deciding(arguments)) is not None:
        return decider._takes_call(function, args, kwargs)
    require_plain(arguments, "an operand")
    given = {name: value for name, value in kwargs.items() if value is not _LEFT_OUT}
    args, out = split_out(function, args, given)
    if out is not None:
        return _into(out, function, args, given)
    returned = dispatch(function, args, given)
    if not is_users:
        return returned
    if function is operator.getitem and (view := picked_of(args[0], args[1], returned)) is not None:
        return view
    operands = *args, *given.values()
    if (sharing := sharing_of(function, args, given)) is Sharing.RECAST:
        return recast_of(operands[0], returned, function, operands[1:])
    result = aliased(returned, sharing, operands)
    if function in NEVER_SCALARS and isinstance(result, Cell) and result._memory.is_scalar:
        result._memory = FRESH
    return result


def split_out(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Sequence[Any], Any]:
    """The other positional arguments, and `out`, which may be the last of them or else is taken from `kwargs`."""
    if positional_names(function)[len(args) - 1 : len(args)] == ["out"]:
        return args[:-1], args[-1]
    return args, kwargs.pop("out", None)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    with suppress(ValueError):  # some functions written in C have no signature
        return list(inspect.signature(function).parameters.values())
    return []


def positional_among(parameters: Sequence[inspect.Parameter]) -> list[str]:
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


@lru_cache(maxsize=1024)
def positional_names(function: Callable[..., Any]) -> list[str]:
    """Of one of NumPy's functions, which the cache may keep alive."""
    return positional_among(parameters_of(function))


def _into(out: Any, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Every operand is read before anything is written, which is also what NumPy's results amount to."""
    targets = out if isinstance(out, tuple) else (out,)
    if not all(target is None or isinstance(target, Cell) for target in targets):
        raise NoDataError("a traced value cannot be written into this array; pass the array in as an argument")
    is_elementwise = isinstance(function, np.ufunc) and function.signature is None
    writing = {"casting": kwargs.get("casting", "same_kind")}
    if is_elementwise:
        writing["where"] = kwargs.pop("where", True)
    is_traced = bool(list(instances_in((*args, *kwargs.values()), Cell)))
    returned = call(function, args, kwargs) if is_traced else function(*args, **kwargs)
    results = list(returned) if isinstance(returned, tuple) else [returned]
    with called_as(name_of(function)):
        for number, (target, result) in enumerate(zip(targets, results, strict=True)):
            if target is not None:
                if not (is_elementwise and result.ndim <= target.ndim) and not assume_same_shape(
                    result.shape, target.shape
                ):
                    raise ShapeError(f"out has shape {target.shape}, and the result {result.shape}")
                np.copyto(target, result, **writing)
                results[number] = target
    return tuple(results) if isinstance(returned, tuple) else results[0]
