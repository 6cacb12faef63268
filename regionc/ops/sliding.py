"""A window that slides along some axes with strides, dilations and padding, and reductions over its taps."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import extents, integers, one_of
from regionc.graph.loops import Expr, Loops
from regionc.graph.types import Array, Shape, TensorType
from regionc.graph.value import Value, concatenate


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
    def interior(self) -> range:
        """The outputs whose taps are all inside the tensor."""
        first = min(-(-self.before // self.stride), self.outputs)
        return range(first, max(first, min(self.outputs, (self.extent + self.before - self.reach) // self.stride + 1)))

    def positions(self, outputs: range | None = None) -> Array:
        """[tap, output]"""
        starts = np.array(range(self.outputs) if outputs is None else outputs, np.int64) * self.stride - self.before
        return starts + np.arange(self.kernel)[:, None] * self.dilation

    def inside(self, outputs: range | None = None) -> Array:
        positions = self.positions(outputs)
        return np.asarray((positions >= 0) & (positions < self.extent))


def _per_axis(value: Any, count: int, what: str) -> tuple[int, ...]:
    values = integers(value, what)
    if len(values) not in (1, count) or not all(1 <= n < 2**31 for n in values):
        raise ShapeError(f"expected {what} as 1 or {count} integers from 1 to 2**31 − 1, got {value}")
    return values * count if len(values) == 1 else values


def slides(
    lengths: dict[int, int], kernel: Any, strides: Any, dilations: Any, padding: Any, *, ceil_mode: bool = False
) -> tuple[Slide, ...]:
    """`lengths` has the extent of each axis that the window slides along.

    `padding` is `valid`, `same` (the odd element after), `same_lower`, one width for all sides, one for each axis,
    or before and after for each axis in turn.
    """
    count = len(lengths)
    if isinstance(padding, str):
        padding = one_of(padding.lower(), "padding", ["valid", "same", "same_lower"])
    else:
        flat = [n for item in padding for n in integers(item, "padding")] if isinstance(padding, Sequence) else padding
        widths = extents(flat, "padding")
        if len(widths) not in (1, count, 2 * count):
            raise ShapeError(f"expected padding as 1, {count} or {2 * count} widths, got {padding}")
        padding = [width for width in widths for _ in range(2 * count // len(widths))]
    result = []
    given = zip(
        *(
            _per_axis(*pair)
            for pair in ((kernel, count, "kernel"), (strides, count, "strides"), (dilations, count, "dilations"))
        ),
        strict=True,
    )
    for k, ((axis, n), (size, stride, dilation)) in enumerate(zip(lengths.items(), given, strict=True)):
        reach = (size - 1) * dilation + 1
        if padding in ("same", "same_lower"):
            outputs = -(-n // stride)
            total = max(0, (outputs - 1) * stride + reach - n)
            before = total // 2 if padding == "same" else total - total // 2
            after = total - before
        else:
            before, after = (0, 0) if padding == "valid" else padding[2 * k : 2 * k + 2]
            room = n + before + after - reach
            outputs = (-(-room // stride) if ceil_mode else room // stride) + 1
            if outputs < 1:
                raise ShapeError(
                    f"a kernel that spans {reach} does not fit axis {axis}, whose extent with padding is {room + reach}"
                )
            if ceil_mode and (outputs - 1) * stride >= n + before:  # no window starts in the padding after
                outputs -= 1
        result.append(Slide(axis, n, size, stride, dilation, before, after, outputs))
    return tuple(result)


def slid_type(x: TensorType, window: Sequence[Slide]) -> TensorType:
    for slide in window:
        x = x.with_extent(slide.axis, slide.outputs)
    return x


class Patch:
    """A box of the outputs, with one reduced axis for each axis of the window."""

    def __init__(self, x: Value, window: Sequence[Slide], outputs: Sequence[range]) -> None:
        self._window = window
        self._outputs = outputs
        self._rank = x.type.rank
        sizes = {slide.axis: len(part) for slide, part in zip(window, outputs, strict=True)}
        self.loops = Loops((sizes.get(k, n) for k, n in enumerate(x.shape)), reduce=(s.kernel for s in window))
        self.tap_axes = list(range(self._rank, self._rank + len(window)))
        self._inside: Expr | None = None

        # Axes on which every tap is inside are plain strides. The others read through clamped tables, and mask.
        strides, offset, at = [*x.strides, *[0] * len(window)], 0, []
        for k, (slide, part) in enumerate(zip(window, outputs, strict=True)):
            step = x.strides[slide.axis]
            if part[0] in slide.interior and part[-1] in slide.interior:
                strides[slide.axis], strides[self._rank + k] = slide.stride * step, slide.dilation * step
                offset += (part.start * slide.stride - slide.before) * step
                continue
            strides[slide.axis] = 0
            clamped = slide.positions(part).clip(0, slide.extent - 1)
            at.append(
                (
                    self.per_tap(k, clamped.astype(np.min_scalar_type(-max(slide.extent, 2**31)))).index(slide.extent),
                    step,
                )
            )
            inside = self.per_tap(k, slide.inside(part))
            self._inside = inside if self._inside is None else self._inside & inside
        self.tap = self.loops.read(x, strides, offset, at) if x.type.size else self.loops.constant(0, x.type.dtype)

    def per_tap(self, k: int, table: Array) -> Expr:
        """A [tap, output] table along the window's axis number `k`."""
        return self.loops.along(table, [self._rank + k, self._window[k].axis])

    def positions(self, k: int) -> Expr:
        return self.per_tap(k, self._window[k].positions(self._outputs[k]))

    def per_output(self, k: int, table: Array) -> Expr:
        """A table with an entry for every output along the window's axis number `k`."""
        part = table[self._outputs[k].start : self._outputs[k].stop]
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

    def patch(outputs: list[range]) -> Value:
        part = Patch(x, window, outputs)
        return part.loops.result(body(part))

    def split(done: list[range]) -> Value:
        if len(done) == len(window):
            return patch(done)
        slide, whole = window[len(done)], [range(later.outputs) for later in window[len(done) + 1 :]]
        inner = slide.interior
        if 2 * len(inner) < slide.outputs:
            return patch([*done, range(slide.outputs), *whole])
        borders = range(inner.start), range(inner.stop, slide.outputs)
        before, after = ([patch([*done, border, *whole])] if border else [] for border in borders)
        return concatenate([*before, split([*done, inner]), *after], slide.axis)

    if result.size == 0:
        loops = Loops(result.shape)
        return loops.result(loops.constant(0, result.dtype))
    return split([])


def padded_windows(x: Array, window: Sequence[Slide], fill: Any) -> list[tuple[Shape, Array]]:
    """For references: each tap's place in the kernel, and the strided slice of the padded array that it sees."""
    widths = [(0, 0)] * x.ndim
    for s in window:
        widths[s.axis] = s.before, max(0, (s.outputs - 1) * s.stride + s.reach - s.extent - s.before)
    padded = np.pad(x, widths, constant_values=fill)
    taps = []
    for tap in np.ndindex(*(s.kernel for s in window)):
        key = [slice(None)] * x.ndim
        for s, a in zip(window, tap, strict=True):
            key[s.axis] = slice(a * s.dilation, a * s.dilation + s.outputs * s.stride, s.stride)
        taps.append((tap, padded[tuple(key)]))
    return taps


def tap_count(window: Sequence[Slide]) -> int:
    return prod(slide.kernel for slide in window)
