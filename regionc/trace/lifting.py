"""Calls of NumPy on both Tensors and varying numbers. A number becomes an input where it can, and is else pinned."""

import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from regionc.graph.aliasing import aliased
from regionc.graph.arguments import axis_of, mapped
from regionc.graph.cell import Cell, Link, Memory
from regionc.graph.claims import unrecorded
from regionc.graph.derived import Derived
from regionc.graph.graph import Graph
from regionc.graph.orders import strides_of
from regionc.graph.sharing import sharing_of
from regionc.graph.tensor import Tensor
from regionc.ir.types import INT64, Array, DType, Shape, dense_layout
from regionc.ops.dynamic import box_at, dynamic_slice, rolled_from, with_box_at
from regionc.ops.elementwise import loop_of
from regionc.ops.keys import items_of, one_item_per_axis
from regionc.ops.python_numbers import PythonNumber
from regionc.ops.reshape import is_weak
from regionc.trace.forms import MAX_LIFTED, has_own_formula
from regionc.trace.known import is_traced
from regionc.trace.tape import Tape
from regionc.trace.varying import call_with, changed, is_on, pinned, present, slot_of


class _Span(NamedTuple):
    """What an item of a key takes of its axis: `rest`, of the `size` elements from `start` on."""

    start: Any
    size: int
    rest: Any


class _Box(Derived):
    """The base of a view whose place is data."""

    __slots__ = ("_starts",)

    def __init__(self, parent: Cell, result: Cell, starts: Sequence[Any]) -> None:
        super().__init__(parent, result)
        self._starts = starts

    def _taken(self, whole: Any) -> Any:
        return box_at(whole, self._starts, self._type.shape)

    def _restored(self, whole: Any, part: Any) -> Any:
        return with_box_at(whole, self._starts, part)


class Lifter:
    """Adds inputs to a graph, each of which a slot of the tape gives."""

    def __init__(self, graph: Graph, tape: Tape) -> None:
        self._graph, self._tape = graph, tape
        self.inputs: dict[int, Tensor] = {}
        """By slot, in the graph's order."""
        self._views: dict[Hashable, Tensor] = {}

    def __call__(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if len(self.inputs) < MAX_LIFTED:
            if function is np.roll:
                return self._roll(*args, **kwargs)
            if isinstance(function, np.ufunc):
                args = self._ufunc_operands(function, args, kwargs)
            elif function in _OPERANDS and not (kwargs.keys() - {"out"}):
                args = _OPERANDS[function](self, *args)
        return call_with(pinned, function, args, kwargs)

    def _varies(self, value: Any) -> bool:
        return is_on(value, self._tape)

    def _record(self, function: Callable[..., Any], *operands: Any) -> int:
        return self._tape.record(function, *[slot_of(operand, self._tape) for operand in operands])

    def _input(self, slot: int) -> Tensor:
        """The slot holds an array of rank 0."""
        if slot not in self.inputs:
            declared = self._graph.input(f"{len(self.inputs)}_number", (), self._tape.values[slot].dtype)
            self.inputs[slot] = Tensor(self._graph, declared._result, Memory(is_scalar=True))
        return self.inputs[slot]

    def _as(self, value: Any, dtype: DType, convert: Callable[..., Array] = np.asarray) -> Any:
        """A varying number as an input. One that does not fit is left, so that it means what it always has."""
        try:
            return self._input(self._record(convert, value, dtype)) if self._varies(value) else value
        except (OverflowError, ValueError):
            return value

    def _promoted(self, value: Any, dtype: DType) -> Any:
        """A Python number takes the dtype, and one of NumPy's keeps its own."""
        return self._as(value, dtype if is_weak(present(value)) else getattr(value, "dtype", dtype))

    def _ufunc_operands(self, ufunc: np.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        if ufunc.signature or not is_traced(args) or any(is_traced(arg) and type(arg) in (tuple, list) for arg in args):
            return args
        loop = loop_of(ufunc, list(map(_for_promotion, args)), kwargs.get("dtype"), kwargs.get("casting", "same_kind"))
        is_power = ufunc in (np.power, np.float_power) and self._varies(args[1])
        if is_power and (loop[1].kind != "f" or self._tape.branch(self._record(has_own_formula, args[1]))):
            args = args[0], pinned(args[1])
        return list(map(self._promoted, args, loop))

    def _where(self, condition: Any, *choices: Any) -> Sequence[Any]:
        if len(choices) != 2:
            return condition, *choices
        dtype = _common_dtype(choices)
        return condition, *(self._as(choice, dtype, _wrapped) for choice in choices)

    def _clip(self, a: Any, *bounds: Any) -> Sequence[Any]:
        if len(bounds) != 2 or self._varies(a):
            return a, *bounds
        dtype = _common_dtype([a, *(bound for bound in bounds if bound is not None)])
        return a, *(self._promoted(bound, dtype) for bound in bounds)

    def _full_like(self, a: Any, *rest: Any) -> Sequence[Any]:
        return (a, self._as(rest[0], a.dtype)) if len(rest) == 1 and type(a) is Tensor else (a, *rest)

    def _dynamic_slice(self, x: Any, starts: Any, shape: Any) -> Sequence[Any]:
        return x, mapped(lambda start: self._promoted(start, INT64) if _is_integer(start) else start, starts), shape

    def _setitem(self, a: Any, key: Any, value: Any) -> Sequence[Any]:
        return *self._getitem(a, key), self._as(value, a.dtype) if type(a) is Tensor else value

    def _getitem(self, a: Any, key: Any) -> Sequence[Any]:
        """The view of the box that the key lies in, and what is left of the key."""
        items = items_of(key)
        if type(a) is not Tensor or not all(map(_is_basic, items)):
            return a, key
        try:
            whole = one_item_per_axis(list(items), a.ndim)
            spans = list(map(self._span, (item for item in whole if item is not None), a.shape))
        except (IndexError, ValueError):  # the call will say what is wrong
            return a, key
        starts, shape = [span.start for span in spans], tuple(span.size for span in spans)
        if Tensor not in map(type, starts) or 0 in shape:
            return a, changed(present, key)  # the spans' guards allow no other elements
        rests = (span.rest for span in spans)
        rest = [None if item is None else next(rests) for item in whole]
        # With an ellipsis, a result of rank 0 is a view and no scalar.
        return self._view(a, starts, shape), (*rest, *(item for item in items if item is Ellipsis))

    def _span(self, item: Any, extent: int) -> _Span:
        tape, is_slice = self._tape, type(item) is slice
        bounds = (item.start, item.stop, pinned(item.step)) if is_slice else (item,)
        indices = _sliced if is_slice else _indexed
        taken = indices(extent, *map(present, bounds))
        size = abs(taken[-1] - taken[0]) + 1 if taken else 0
        start: Any = min(taken[0], taken[-1]) if taken else 0
        if any(map(self._varies, bounds)):
            slot = self._record(indices, extent, *bounds)
            tape.pin(tape.record(len, slot))
            if 0 < size < extent and self._varies(bounds[0]):
                start = self._input(tape.record(_lowest, slot))
        return _Span(start, size, slice(None, None, taken.step) if is_slice else 0)

    def _view(self, parent: Tensor, starts: list[Any], shape: Shape) -> Tensor:
        """The same Tensor each time, so that `a[key] += 1` is seen to assign a view to itself."""
        key = id(parent), shape, *(start._result if type(start) is Tensor else start for start in starts)
        if key not in self._views:
            with unrecorded():
                result = box_at(parent, starts, shape)
            link = Link(_Box(parent, result, starts), dense_layout(shape), result._result)
            memory = parent._memory._replace(strides=strides_of(parent))
            self._views[key] = Tensor(self._graph, result._result, memory, link)
        return self._views[key]

    def _roll(self, a: Any, shift: Any, axis: Any = None) -> Any:
        shifts, axes = (list(each) if type(each) in (tuple, list) else [each] for each in (shift, axis))
        shifts *= len(axes) if len(shifts) == 1 else 1
        if type(a) is not Tensor or not a.size or len(shifts) != len(axes) or not all(map(_is_integer, shifts)):
            return call_with(pinned, np.roll, (a, shift, axis), {})
        with unrecorded():
            x = a.ravel() if axis is None else a
            for by, along in zip(shifts, [0] if axis is None else [axis_of(k, a.ndim) for k in axes], strict=True):
                cut = self._input(self._record(_cut, by, x.shape[along])) if self._varies(by) else None
                x = np.roll(x, pinned(by), along) if cut is None else rolled_from(x, along, cut)
            return aliased(x.reshape(a.shape), sharing_of(np.roll, (), {}), [a])


_OPERANDS: dict[Callable[..., Any], Callable[..., Sequence[Any]]] = {
    np.where: Lifter._where,
    np.clip: Lifter._clip,
    np.full_like: Lifter._full_like,
    dynamic_slice: Lifter._dynamic_slice,
    operator.getitem: Lifter._getitem,
    operator.setitem: Lifter._setitem,
}
"""What gives each function's positional arguments, with inputs for the numbers that can be."""


def _for_promotion(operand: Any) -> Any:
    """A Python number, or something with a dtype."""
    if isinstance(operand, PythonNumber):
        return operand.dtype.type(0).item()
    operand = present(operand)
    return operand if is_weak(operand) or hasattr(operand, "dtype") else np.asarray(operand)


def _common_dtype(operands: Sequence[Any]) -> DType:
    return np.result_type(*(getattr(operand, "dtype", operand) for operand in map(_for_promotion, operands)))


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _is_basic(item: Any) -> bool:
    if type(item) is slice:
        return all(bound is None or _is_integer(bound) for bound in (item.start, item.stop, item.step))
    return item is None or item is Ellipsis or _is_integer(item)


def _wrapped(number: Any, dtype: DType) -> Array:
    return np.asarray(number).astype(dtype)


def _sliced(extent: int, start: Any, stop: Any, step: Any) -> range:
    return range(extent)[start:stop:step]


def _indexed(extent: int, index: Any) -> range:
    start = range(extent)[index]
    return range(start, start + 1)


def _lowest(indices: range) -> Array:
    return np.asarray(min(indices[0], indices[-1]), INT64)


def _cut(shift: Any, extent: int) -> Array:
    return np.asarray(-int(shift) % extent, INT64)
