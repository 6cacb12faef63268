"""A window that slides along some axes with strides, dilations and padding, and reductions over its taps."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, integers, one_of
from regionc.ir.loops import Expr, Loops
from regionc.ir.spans import Span
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value, concatenate
from regionc.regions.conditions import assume_at_most, assume_equal
from regionc.regions.extent import always, any_named, is_named, maximum, minimum, typical

_MAX_TABLE = 1 << 20
"""With more taps than this in a border, their positions are computed and not looked up."""


class Slide(NamedTuple):
    """Along one axis, tap `a` of output `i` is at `i * stride + a * dilation - before`, for `i` below `outputs`."""

    axis: int
    extent: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    outputs: int

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def is_named(self) -> bool:
        return any_named(self)

    @property
    def interior(self) -> Span:
        """The outputs whose taps are all inside the tensor."""
        first = minimum(-(-self.before // self.stride), self.outputs)
        stop = minimum(self.outputs, (self.extent + self.before - self.reach) // self.stride + 1)
        return Span(first, maximum(stop - first, 0))

    def starts(self, outputs: Span) -> Array:
        """Where each window's first tap is."""
        return np.arange(outputs.start, outputs.last + 1, dtype=np.int64) * self.stride - self.before

    def taps_within(self, low: int, high: int) -> Array:
        """For each output, how many of its taps lie from `low` to just below `high`."""
        starts = self.starts(Span(0, self.outputs))
        first, stop = (np.clip(-((starts - end) // self.dilation), 0, self.kernel) for end in (low, high))
        return np.asarray(stop - first)


class Fit(NamedTuple):
    """How the count of windows is rounded where the stride does not divide the room for them."""

    rounds_up: bool = False
    overhangs: bool = False
    """Whether a kernel may exceed the padded axis by less than two strides, as it may in onnxruntime."""

    def outputs(self, room: int, stride: int) -> int:
        if self.rounds_up:
            return 1 - (-room // stride)
        return 1 + (maximum(room, 0) // stride - maximum(-room, 0) // stride if self.overhangs else room // stride)


_WHOLE_WINDOWS = Fit()


def per_axis(value: Any, count: int, what: str) -> tuple[int, ...]:
    values = integers(value, what)
    if len(values) not in (1, count) or not all(1 <= n < 2**31 for n in values):
        raise ShapeError(f"expected {what} as 1 or {count} integers from 1 to 2**31 − 1, got {value}")
    return values * count if len(values) == 1 else values


def padding_of(padding: Any, count: int, *, signed: bool = False) -> str | list[tuple[int, int]]:
    """`same` or `same_lower`, or else the widths before and after each of `count` axes."""
    if isinstance(padding, str):
        rule = one_of(padding.lower(), "padding", ["valid", "same", "same_lower"])
        return [(0, 0)] * count if rule == "valid" else rule
    flat = [n for item in padding for n in integers(item, "padding")] if isinstance(padding, Sequence) else padding
    widths = integers(flat, "padding") if signed else extents(flat, "padding")
    if len(widths) not in (1, count, 2 * count):
        raise ShapeError(f"expected padding as 1, {count} or {2 * count} widths, got {padding}")
    sides = [width for width in widths for _ in range(2 * count // len(widths))]
    return list(zip(sides[::2], sides[1::2], strict=True))


def slides(
    lengths: dict[int, int], kernel: Any, strides: Any, dilations: Any, padding: Any, fit: Fit = _WHOLE_WINDOWS
) -> tuple[Slide, ...]:
    """`lengths` has the extent of each axis that the window slides along.

    `padding` is `valid`, `same` (the odd element after), `same_lower`, one width for all sides, one for each axis,
    or before and after for each axis in turn.
    """
    count = len(lengths)
    padding = padding_of(padding, count)
    result = []
    given = zip(
        *(
            per_axis(*pair)
            for pair in ((kernel, count, "kernel"), (strides, count, "strides"), (dilations, count, "dilations"))
        ),
        strict=True,
    )
    for k, ((axis, n), (size, stride, dilation)) in enumerate(zip(lengths.items(), given, strict=True)):
        reach = (size - 1) * dilation + 1
        if padding in ("same", "same_lower"):
            outputs = -(-n // stride)
            total = maximum(0, (outputs - 1) * stride + reach - n)
            before = total // 2 if padding == "same" else total - total // 2
            after = total - before
        else:
            before, after = padding[k]
            room = n + before + after - reach
            outputs = fit.outputs(room, stride)
            if not assume_at_most(0 if fit.overhangs else 1, outputs):
                raise ShapeError(
                    f"a kernel that spans {reach} does not fit axis {axis}, whose extent with padding is {room + reach}"
                )
            # No window starts in the padding after.
            if fit.rounds_up:
                outputs = minimum(outputs, maximum(outputs - 1, -(-(n + before) // stride)))
        result.append(Slide(axis, n, size, stride, dilation, before, after, outputs))
    return tuple(result)


def slid_type(x: TensorType, window: Sequence[Slide]) -> TensorType:
    for slide in window:
        if not assume_equal(x.shape[slide.axis], slide.extent):
            raise ShapeError(f"the window is for an extent of {slide.extent} along axis {slide.axis}")
        if is_named(slide.extent):  # a tap outside reads the nearest element
            assume_at_most(minimum(slide.outputs, 1), slide.extent)
        x = x.with_extent(slide.axis, slide.outputs)
    return x


class Patch:
    """A box of the outputs, with one reduced axis for each axis of the window."""

    def __init__(self, x: Value, window: Sequence[Slide], outputs: Sequence[Span]) -> None:
        self._window = window
        self._outputs = outputs
        self._rank = x.type.rank
        sizes = {slide.axis: part.length for slide, part in zip(window, outputs, strict=True)}
        self.loops = Loops((sizes.get(k, n) for k, n in enumerate(x.shape)), reduce=(s.kernel for s in window))
        self.tap_axes = list(range(self._rank, self._rank + len(window)))
        self._inside: Expr | None = None

        # Axes on which every tap is inside are plain strides. The others read through clamped tables, and mask.
        strides, offset, at = [*x.strides, *[0] * len(window)], 0, []
        for k, (slide, part) in enumerate(zip(window, outputs, strict=True)):
            step = x.strides[slide.axis]
            if self.is_inside(k):
                strides[slide.axis], strides[self._rank + k] = slide.stride * step, slide.dilation * step
                offset += (part.start * slide.stride - slide.before) * step
                continue
            strides[slide.axis] = 0
            clamped, inside = self._clamped(k)
            at.append((clamped.index(slide.extent), step))
            self._inside = inside if self._inside is None else self._inside & inside
        self.tap = self.loops.read(x, strides, offset, at) if x.type.size else self.loops.constant(0, x.type.dtype)

    def is_inside(self, k: int) -> bool:
        """Whether every tap is, along the window's axis number `k`."""
        part, inner = self._outputs[k], self._window[k].interior
        return always(part.start - inner.start) and always(inner.last - part.last)

    def _clamped(self, k: int) -> tuple[Expr, Expr]:
        """Along the window's axis number `k`: the element nearest to each tap, and whether the tap is on it."""
        slide, part = self._window[k], self._outputs[k]
        if slide.is_named or slide.kernel * part.length > _MAX_TABLE:
            position = self.positions(k)
            return position.clip(0, slide.extent - 1), (position >= 0) & (position < slide.extent)
        table = slide.starts(part) + np.arange(slide.kernel)[:, None] * slide.dilation
        clamped = table.clip(0, slide.extent - 1).astype(np.min_scalar_type(-max(slide.extent, 2**31)))
        axes = [self._rank + k, slide.axis]
        return self.loops.along(clamped, axes), self.loops.along((table >= 0) & (table < slide.extent), axes)

    def positions(self, k: int) -> Expr:
        slide = self._window[k]
        offsets = self.loops.along(np.arange(slide.kernel, dtype=np.int64) * slide.dilation, [self._rank + k])
        return self._starts(k) + offsets

    def _starts(self, k: int) -> Expr:
        slide, part = self._window[k], self._outputs[k]
        if slide.is_named:
            return self.loops.position(slide.axis, slide.stride) + (part.start * slide.stride - slide.before)
        return self.loops.along(slide.starts(part), [slide.axis])

    def taps_within(self, k: int, low: int, high: int) -> Expr:
        """`Slide.taps_within` of a named axis, for a range that holds the tensor."""
        slide = self._window[k]
        if self.is_inside(k):
            return self.loops.constant(slide.kernel, np.int64)
        first, stop = (-(self._starts(k) - end).apply("floor_divide", slide.dilation) for end in (low, high))
        return stop.clip(0, slide.kernel) - first.clip(0, slide.kernel)

    def per_output(self, k: int, table: Array) -> Expr:
        """A table with an entry for every output along the window's axis number `k`."""
        part = table[self._outputs[k].as_slice()]
        uniform = (part == part[0]).all()
        return self.loops.constant(part[0], part.dtype) if uniform else self.loops.along(part, [self._window[k].axis])

    def of_result(self, value: Value) -> Expr:
        """A tensor that has the shape of all the outputs."""
        starts = (part.start * value.strides[s.axis] for s, part in zip(self._window, self._outputs, strict=True))
        return self.loops.read(value, value.strides, sum(starts))

    def masked(self, value: Expr, outside: Any) -> Expr:
        return value if self._inside is None else value.where(self._inside, outside)


def over_windows(x: Value, window: Sequence[Slide], result: TensorType, body: Callable[[Patch], Expr]) -> Value:
    """One patch for the interior, where nothing is masked, and two borders for each axis."""

    def patch(outputs: list[Span]) -> Value:
        part = Patch(x, window, outputs)
        return part.loops.result(body(part))

    def split(done: list[Span]) -> Value:
        if len(done) == len(window):
            return patch(done)
        slide, whole = window[len(done)], [Span(0, later.outputs) for later in window[len(done) + 1 :]]
        inner = slide.interior
        if 2 * typical(inner.length) < typical(slide.outputs):
            return patch([*done, Span(0, slide.outputs), *whole])
        borders = Span(0, inner.start), Span(inner.last + 1, slide.outputs - inner.last - 1)
        before, after = ([patch([*done, border, *whole])] if border.length else [] for border in borders)
        return concatenate([*before, split([*done, inner]), *after], slide.axis)

    if result.size == 0:
        loops = Loops(result.shape)
        return loops.result(loops.constant(0, result.dtype))
    return split([])


def tap_count(window: Sequence[Slide]) -> int:
    return prod(slide.kernel for slide in window)
