"""`a[mask]`, where the mask is data. What is done to the selected elements is done to all, and masked in the end."""

import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import numpy as np

from regionc.errors import NoDataError, TraceError
from regionc.graph.aliasing import aliased
from regionc.graph.arguments import axes_of
from regionc.graph.calls import StandIn, stand_ins
from regionc.graph.dispatch import called_as, changes_first_argument, name_of
from regionc.graph.methods import ArrayMethods
from regionc.graph.node import Result, are_alike
from regionc.graph.sharing import Sharing
from regionc.graph.tensor import Tensor
from regionc.ir.types import BOOL, DType
from regionc.ops.in_numpy import Compressed, NeedsLengthError, can_run_in_numpy, in_numpy
from regionc.ops.keys import is_range, items_of, one_item_per_axis
from regionc.ops.masked_reductions import MASKED_REDUCTIONS, options_of
from regionc.ops.masked_scatters import bincount_where, scatter_where
from regionc.ops.masks import Masked, masked_by
from regionc.ops.python_numbers import PythonNumber

_ELEMENTWISE = (
    *(np.where, np.clip, np.astype, np.round, np.around, np.nan_to_num, np.copy, np.isclose),
    *(np.real, np.imag, np.angle, np.sinc, np.fix, np.isposinf, np.isneginf),
)
_LIKE = np.zeros_like, np.ones_like, np.full_like, np.empty_like
_ALONG_OTHER_AXES = np.linalg.norm, np.argmax, np.argmin


def refuse(what: str) -> NoReturn:
    raise TraceError(
        f"{what} needs the length of a[mask], which depends on data; keep the shape, as in np.where(mask, a, 0), "
        "or select outside the jitted function"
    )


class Selection(ArrayMethods, StandIn):
    """The elements of `spread` at which the flat `mask` is true, along `axis`."""

    __slots__ = ("_axis", "_mask", "_positions", "_spread")

    def __init__(self, spread: Any, mask: Tensor, axis: int) -> None:
        self._spread, self._mask, self._axis = spread, mask, axis
        self._positions: tuple[Result, ...] = ()
        """If it came from `np.nonzero`: the indices along each axis, as they were then."""

    @staticmethod
    def positions(mask: Tensor, indices: Sequence[Tensor]) -> tuple["Selection", ...]:
        mask = Tensor(mask._graph, mask._result)
        selections = tuple(Selection(Tensor(mask._graph, index._result), mask, 0) for index in indices)
        for selection in selections:
            selection._positions = tuple(index._result for index in indices)
        return selections

    @staticmethod
    def of(part: Tensor, masked: Masked) -> "Selection":
        spread, mask = (Tensor(part._graph, each._result) for each in (masked.spread(part), masked.mask))
        return Selection(spread, mask, masked.at)

    @property
    def dtype(self) -> DType:
        dtype: DType = self._spread.dtype
        return dtype

    @property
    def ndim(self) -> int:
        return int(self._spread.ndim)

    @property
    def size(self) -> Any:
        return PythonNumber(self._mask.sum() * (self._spread.size // (self._mask.size or 1)))

    @property
    def _length(self) -> Any:
        """Of its first axis."""
        return self._spread.shape[0] if self._axis else PythonNumber(self._mask.sum())

    @property
    def shape(self) -> NoReturn:
        refuse("its shape")

    def __len__(self) -> NoReturn:
        raise NoDataError("len of a[mask] depends on data; write mask.sum()")

    def __iter__(self) -> NoReturn:
        refuse("a loop")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        refuse("an array")

    def __repr__(self) -> str:
        return f"<selection from {self._spread!r}>"

    def _takes_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        is_along_other_axes = function in _ALONG_OTHER_AXES and self.ndim > 1
        has_own_rule = isinstance(function, np.ufunc) or function in MASKED_REDUCTIONS or is_along_other_axes
        if can_run_in_numpy(function) and not has_own_rule:
            return _in_numpy(function, args, kwargs)
        for other in stand_ins((*args, *kwargs.values())):
            assert isinstance(other, Selection)
            self._check_mask(other._mask)
        if function in (operator.getitem, operator.setitem) and self._is_key_of_its_mask(args[0], args[1]):
            return function(args[0], self._mask, *args[2:])
        if changes_first_argument(function) and _is_scatter(function, args):
            return self._scatter(function, *args)
        if function is operator.setitem and isinstance(args[0], Tensor) and args[2] is self:
            return self._assign(args[0], args[1])
        if function is np.bincount:
            return self._counted(*args, **kwargs)
        if function is np.where and len(args) == 1:
            refuse("numpy.where of one argument")
        if function is operator.getitem:
            return args[0]._indexed(args[1]) if isinstance(args[0], Selection) else self._looked_up(*args)
        if function in _ELEMENTWISE + _LIKE or (isinstance(function, np.ufunc) and function.signature is None):
            return self._elementwise(function, args, kwargs)
        if args and args[0] is self and len(stand_ins(args)) == 1:
            if function in MASKED_REDUCTIONS or function in _ALONG_OTHER_AXES:
                return self._reduced(function, args[1:], dict(kwargs))
            if function in (np.matmul, np.dot) and (self.ndim, self._axis) == (2, 0) and np.ndim(args[1]) <= 2:
                return self._with(function(self._spread, args[1]), 0)
            if function is np.size and len(args) == 1 and not kwargs:
                return self.size
        refuse("this assignment" if function is operator.setitem else name_of(function))

    def _with(self, spread: Any, axis: int) -> "Selection":
        return Selection(spread, self._mask, axis)

    def _check_mask(self, mask: Tensor) -> None:
        if not are_alike(self._mask._result, mask._result):
            refuse("combining what two different masks select")

    def _aligned_mask(self) -> Tensor:
        """It broadcasts against the elements."""
        return self._mask.reshape(self._mask.size, *[1] * (self.ndim - self._axis - 1))

    def _is_key_of_its_mask(self, a: Any, key: Any) -> bool:
        """`a[np.nonzero(mask)]` is `a[mask]`."""
        indices = tuple(item._spread._result if isinstance(item, Selection) else None for item in items_of(key))
        fits = isinstance(a, Tensor) and a.shape[: self._mask.ndim] == self._mask.shape
        return fits and bool(indices) and indices == self._positions

    def _scatter(self, write: Callable[..., Any], a: Tensor, key: Any, value: Any) -> None:
        items = items_of(key)
        rank = 1 + a.ndim - len(items)
        lists = [item for item in items if isinstance(item, Selection) and item.ndim == 1 and item.dtype != BOOL]
        if len(lists) + sum(type(item) is int for item in items) < len(items):
            refuse("this index")
        indices = [item._spread if isinstance(item, Selection) else item for item in items]
        scatter_where(write, a, indices, _spread_along(value, -rank), self._mask.ravel())

    def _counted(self, x: Any, weights: Any = None, minlength: int = 0) -> Any:
        if not (isinstance(x, Selection) and isinstance(weights, Selection | None)):
            refuse("an operand with a length of its own")
        return bincount_where(x._spread, _spread_along(weights, -1), minlength, self._mask.ravel())

    def _assign(self, a: Tensor, key: Any) -> None:
        masked = masked_by(key, a.ndim)
        if masked is None:
            refuse("this assignment")
        self._check_mask(masked.mask)
        part = a[masked.key]
        if part.ndim - masked.mask.ndim - masked.at != self.ndim - self._axis - 1:
            refuse("assigning it along another axis")
        part[...] = masked.assigned(part, self._spread.astype(a.dtype), is_spread=True)

    def _elementwise(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from_end = self._axis - self.ndim
        spread = partial(_spread_along, axis=from_end)
        options = {name: spread(value) for name, value in kwargs.items() if name != "out"}
        if (out := kwargs.get("out")) is not None:
            (target,) = items_of(out)
            if not isinstance(target, Selection):
                refuse("writing it into an array")
            function(*map(spread, args), **options, out=spread(target))
            return target
        returned = function(*map(spread, args), **options)
        results = tuple(self._with(result, result.ndim + from_end) for result in items_of(returned))
        return results if isinstance(returned, tuple) else results[0]

    def _reduced(self, function: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> Any:
        names = ("ord", "axis") if function is np.linalg.norm else ("axis", "dtype")
        options.update(zip(names, args[:2], strict=False))
        args = args[2:]
        axis = options.pop("axis", None)
        axes = axes_of(range(self.ndim) if axis is None else axis, self.ndim)
        if options.get("out") is not None or (self._axis in axes and function not in MASKED_REDUCTIONS):
            refuse(name_of(function))
        if self._axis in axes:
            options = {name: value for name, value in options.items() if value is not None}
            if options.keys() - (known := options_of(function)) or args:
                raise TraceError(f"{name_of(function)} of a[mask] takes only axis and, by name, {', '.join(known)}")
            return MASKED_REDUCTIONS[function](self._spread, self._aligned_mask(), axes, **options)
        result = function(self._spread, *args, axis=axis, **options)
        dropped = 0 if result.ndim == self.ndim else sum(each < self._axis for each in axes)
        return self._with(result, self._axis - dropped)

    def _indexed(self, key: Any) -> Any:
        if isinstance(key, Selection) and key.dtype == BOOL and (key.ndim, self._axis) == (1, 0):
            return Selection(np.copy(self._spread), self._mask.ravel() & key._spread, 0)
        if not all(is_range(item) or type(item) is int for item in items_of(key)):
            refuse("this index")
        items = one_item_per_axis(list(items_of(key)), self.ndim)
        place = [k for k, item in enumerate(items) if item is not None][self._axis]
        if items[place] != slice(None):
            refuse("this index")
        return self._with(self._spread[key], sum(map(is_range, items[:place])))

    def _looked_up(self, table: Any, key: Any) -> "Selection":
        """Index 0 stands in where the mask is false, as the index there may be out of range."""
        items = items_of(key)
        leading = [item for item in items if isinstance(item, Selection) or type(item) is int]
        kinds = {(each.ndim, each._axis, each.dtype == BOOL) for each in items if isinstance(each, Selection)}
        if kinds != {(self.ndim, self._axis, False)} or not all(map(is_range, items[len(leading) :])):
            refuse("this index")
        mask = self._aligned_mask()
        key = tuple(np.where(mask, item._spread, 0) if isinstance(item, Selection) else item for item in items)
        return self._with(table[key], self._axis)


def _in_numpy(function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """The step itself selects, which will do if no result's shape follows how much is selected."""
    if function is np.interp and args and isinstance(x := args[0], Selection):
        return x._with(np.interp(x._spread, *args[1:], **kwargs), x._axis)

    def compressed(value: Any) -> Any:
        return Compressed(value._spread, value._mask.ravel(), value._axis) if isinstance(value, Selection) else value

    arguments, options = list(map(compressed, args)), {name: compressed(value) for name, value in kwargs.items()}
    if not stand_ins([*arguments, *options.values()]):
        with suppress(NeedsLengthError), called_as(name_of(function)):
            return aliased(in_numpy(function, *arguments, **options), Sharing.UNKNOWN, ())
    refuse(name_of(function))


def _spread_along(value: Any, axis: int) -> Any:
    """An operand beside a selection whose axis, counted from the end, is that one."""
    if isinstance(value, Selection) and value._axis - value.ndim == axis:
        return value._spread
    if isinstance(value, Selection) or (np.ndim(value) >= -axis and np.shape(value)[axis] != 1):
        refuse("an operand with a length of its own")
    return value


def _is_scatter(function: Callable[..., Any], args: Sequence[Any]) -> bool:
    """Whether a Tensor is written at indices that a mask has selected."""
    takes_a_key = function is operator.setitem or function.__name__ == "at"
    return takes_a_key and isinstance(args[0], Tensor) and isinstance(next(iter(items_of(args[1])), None), Selection)
