"""Padding with a constant, or with the tensor's own elements."""

from typing import Any, TypeAlias

import attrs
import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.graph.arguments import axis_of, extents, one_of
from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Movement
from regionc.graph.tensor import Tensor
from regionc.ir.spans import Span
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value, concatenate
from regionc.ops.computed_pads import STATISTICS, with_odd_reflections, with_ramps, with_statistic
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import maximum, minimum

Widths: TypeAlias = tuple[tuple[int, int], ...]

_OPTIONS = {
    "constant": ["constant_values"],
    "edge": [],
    "reflect": ["reflect_type"],
    "symmetric": ["reflect_type"],
    "wrap": [],
    "empty": [],
    "linear_ramp": ["end_values"],
    **{mode: ["stat_length"] for mode in STATISTICS},
}
"""The keywords of each mode."""


def _padded(x: TensorType, widths: Widths) -> TensorType:
    return x.with_shape(before + n + after for n, (before, after) in zip(x.shape, widths, strict=True))


@attrs.frozen
class Pad(Movement):
    """Add `widths[axis]` = (before, after) copies of a second operand of rank 0."""

    widths: Widths

    def shape(self, x: TensorType, fill: TensorType) -> TensorType:
        if fill != x.with_shape(()):
            raise ShapeError(f"expected a fill value of type {x.with_shape(())}, got {fill}")
        return _padded(x, self.widths)

    def geometry(self, x: Value, fill: Value) -> Value:
        return pad_with(x, self.widths, fill)

    def reference(self, x: Array, fill: Array) -> Array:
        result = np.full(_padded(TensorType.of(x), self.widths).shape, fill, x.dtype)
        result[tuple(slice(before, before + n) for n, (before, _) in zip(x.shape, self.widths, strict=True))] = x
        return result


def pad_with(x: Value, widths: Widths, fill: Value) -> Value:
    # Inner axes go first, which leaves the outer borders as whole, contiguous slabs.
    for axis in reversed(range(len(widths))):
        if any(widths[axis]):
            before, after = (fill.broadcast(x.type.with_extent(axis, n).shape) for n in widths[axis])
            x = concatenate([before, x, after], axis)
    return x


@attrs.frozen
class Extend(Movement):
    """Pad with the tensor's own elements: `edge`, `reflect`, `symmetric` or `wrap`."""

    widths: Widths
    mode: str

    @property
    def kind(self) -> str:
        return f"pad_{self.mode}"

    def shape(self, x: TensorType) -> TensorType:
        for axis, (n, pair) in enumerate(zip(x.shape, self.widths, strict=True)):
            if not assume_at_most(minimum(sum(pair), 1), n):
                raise ShapeError(f"mode {self.mode!r} cannot extend the empty axis {axis}; use 'constant'")
        return _padded(x, self.widths)

    def geometry(self, x: Value) -> Value:
        for axis, (before, after) in enumerate(self.widths):
            if before or after:
                n = x.shape[axis]
                borders = self._border(x, axis, -before, 0), self._border(x, axis, n, n + after)
                x = concatenate([borders[0], x, borders[1]], axis)
        return x

    def reference(self, x: Array) -> Array:
        mode: Any = self.mode
        return np.pad(x, self.widths, mode) if x.ndim else x

    def _border(self, x: Value, axis: int, start: int, stop: int) -> Value:
        """Positions `start` to `stop` of the endless extension, all on one side of the tensor."""
        n = x.shape[axis]
        period = {
            "edge": [Span(0 if start < 0 else n - 1, 1)],
            "wrap": [Span(0, n)],
            "reflect": [Span(0, n), Span(n - 2, maximum(n - 2, 0), -1)],
            "symmetric": [Span(0, n), Span(n - 1, n, -1)],
        }[self.mode]
        cycle = concatenate([x.along(axis, indices) for indices in period], axis)
        first = start % cycle.shape[axis]
        last = first + stop - start
        copies = -(-last // cycle.shape[axis])
        return cycle.tile([copies if k == axis else 1 for k in range(x.type.rank)]).along(
            axis, Span(first, last - first)
        )


def _numpy_pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    """Here the borders of the mode `empty` hold zeros."""
    return np.pad(array, pad_width, "constant" if mode == "empty" else mode, **options)


@implements(np.pad, meaning=_numpy_pad)
def pad(array: Tensor, pad_width: Any, mode: str = "constant", **options: Any) -> Tensor:
    one_of(mode, "mode", _OPTIONS)
    for name in options:
        if name not in _OPTIONS[mode]:
            raise ShapeError(f"mode {mode!r} takes {' '.join(_OPTIONS[mode]) or 'no keyword'}, got {name}")
    if isinstance(pad_width, dict):
        given = {axis_of(axis, array.ndim): np.broadcast_to(pair, 2) for axis, pair in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(array.ndim)]
    sides = extents(_per_side(pad_width, array.ndim, "pad_width").ravel(), "the pad widths")
    widths = tuple(zip(sides[::2], sides[1::2], strict=True))
    is_odd = one_of(options.get("reflect_type", "even"), "reflect_type", ["even", "odd"]) == "odd"
    if is_odd or mode in (*STATISTICS, "linear_ramp"):
        return _computed(array, widths, mode, options)
    if mode not in ("constant", "empty"):
        return apply(Extend(widths, mode), array)
    constant_values = options.get("constant_values", 0)
    if isinstance(constant_values, Tensor):
        return apply(Pad(widths), array, constant_values.astype(array.dtype))
    fills = _fills(constant_values, array)
    if len({fill.tobytes() for fill in fills.reshape(-1, 1)}) == 1:
        return apply(Pad(widths), array, fills[0, 0, ...])
    # NumPy pads axis by axis, so a corner takes the value of the later axis.
    for axis, side in np.ndindex(array.ndim, 2):
        pair = (0, widths[axis][1]) if side else (widths[axis][0], 0)
        if any(pair):
            one_side = tuple(pair if k == axis else (0, 0) for k in range(array.ndim))
            array = apply(Pad(one_side), array, fills[axis, side, ...])
    return array


def _computed(array: Tensor, widths: Widths, mode: str, options: dict[str, Any]) -> Tensor:
    Extend(widths, mode).shape(array._type)  # an empty axis has nothing to compute from
    ends = _per_side(options.get("end_values", 0), array.ndim, "end_values")
    lengths = _per_side(options.get("stat_length"), array.ndim, "stat_length")
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        if mode in STATISTICS:
            array = with_statistic(array, axis, pair, mode, lengths[axis])
        elif mode == "linear_ramp":
            array = with_ramps(array, axis, pair, ends[axis])
        else:
            array = with_odd_reflections(array, axis, pair, mode)
    return array


def _fills(constant_values: Any, array: Tensor) -> Array:
    """The value for each side of each axis, in the tensor's dtype."""
    given = _per_side(constant_values, array.ndim, "constant_values")
    fills = np.zeros(given.shape, array.dtype)
    for index in np.ndindex(given.shape):
        try:
            fills[(*index, ...)] = given[index]  # as NumPy assigns them, which decides what wraps and what is refused
        except (ValueError, OverflowError, TypeError) as error:
            raise ShapeError(f"cannot fill a {array.dtype} tensor with {given[index]!r}: {error}") from None
    return fills


def _per_side(values: Any, rank: int, what: str) -> Array:
    try:
        return np.broadcast_to(np.asarray(values), (rank, 2))
    except TraceError:
        raise
    except ValueError:
        raise ShapeError(
            f"{what} is one value, a (before, after) pair, or a pair for each of {rank} axes; got {values!r}"
        ) from None
