"""Values: what geometry computers take and return.

A value is stored (an input, a constant, the result of an extern or an update) or virtual. Every movement op is built
from `Value.view` and `concatenate`, and every op that computes from `Loops`; fusion composes the chains that result.
"""

from collections.abc import Iterable, Sequence
from math import prod

import attrs
import numpy as np

from regionc.ir.extern import Extern
from regionc.ir.nest import Nest, buffers_read, computes
from regionc.ir.scatter import RowUpdate
from regionc.ir.spans import Span
from regionc.ir.types import INT64, Array, Shape, TensorType, dense_layout, stretches
from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.extent import any_named


@attrs.frozen(eq=False)
class Value:
    """A tensor during lowering. Regions address it as if it were C-contiguous."""

    type: TensorType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return dense_strides(self.shape)

    @property
    def sources(self) -> list["Value"]:
        """The values that it is made from."""
        return []

    def view(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Value":
        """The tensor whose element `i` is this one's flat element `offset + i · strides`."""
        shape = tuple(shape)
        box = Box(shape, (dense_layout(shape), Affine(offset, tuple(strides))))
        return virtual(self.type.with_shape(shape), [(box, self)])

    def reshape(self, shape: Iterable[int]) -> "Value":
        shape = tuple(shape)
        return self.view(shape, dense_strides(shape))

    def permute(self, axes: Sequence[int]) -> "Value":
        strides = self.strides
        return self.view((self.shape[axis] for axis in axes), (strides[axis] for axis in axes))

    def select(self, ranges: Sequence[range | Span]) -> "Value":
        """The indices in `ranges[axis]` along each axis."""
        pairs = list(zip(map(Span.of, ranges), self.strides, strict=True))
        steps = (0 if span.length in (0, 1) else span.step * stride for span, stride in pairs)
        return self.view((span.length for span, _ in pairs), steps, sum(span.start * stride for span, stride in pairs))

    def along(self, axis: int, indices: range | Span) -> "Value":
        """The given indices along one axis."""
        return self.select([indices if k == axis else Span(0, n) for k, n in enumerate(self.shape)])

    def broadcast(self, shape: Shape) -> "Value":
        strides = [0 if stretches(n) else stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return self.view(shape, [0] * (len(shape) - len(strides)) + strides)

    def tile(self, repeats: Sequence[int]) -> "Value":
        """`repeats[axis]` whole copies along each axis."""
        shape = tuple(n * copies for n, copies in zip(self.shape, repeats, strict=True))
        counts, dst, src = [], [], []
        for n, copies, out, stride in zip(self.shape, repeats, dense_strides(shape), self.strides, strict=True):
            # A zero-stride axis before each real one walks the copies.
            counts += [copies, n]
            dst += [n * out, out]
            src += [0, stride]
        box = Box(tuple(counts), (Affine(0, tuple(dst)), Affine(0, tuple(src))))
        return virtual(self.type.with_shape(shape), [(box, self)])


@attrs.frozen(eq=False)
class Virtual(Value):
    """A tensor with no buffer, defined by canonical nests that write each of its elements once."""

    nests: tuple[Nest[Value], ...] = attrs.field(repr=False)

    @property
    def sources(self) -> list[Value]:
        return self.nests[0].formula.buffers if len(self.nests) == 1 else buffers_read(self.nests)


@attrs.frozen(eq=False)
class Assigned(Virtual):
    """Another tensor with a part replaced. If it is stored, it may take that tensor's place."""


@attrs.frozen(eq=False)
class Argument(Value):
    """The buffer of a graph input. With a `layout`, Regions address it as it lies in memory."""

    name: str
    layout: Affine | None


@attrs.frozen(eq=False)
class Literal(Value):
    """A constant."""

    data: Array


@attrs.frozen(eq=False)
class Ramp(Value):
    """The int64 numbers from `start` on. That is how named extents become data."""

    start: int


@attrs.frozen(eq=False)
class Invocation:
    """An extern, the values that feed its operands, and the types of its results, both by name."""

    extern: Extern
    operands: dict[str, Value] = attrs.field(repr=False)
    results: dict[str, TensorType]
    nodes: tuple[str, ...] = ()
    """The nodes that it stands for, if those are not just the one that made it."""

    def returned(self) -> tuple[Value, ...]:
        return tuple(Returned(type, self, name) for name, type in self.results.items())


@attrs.frozen(eq=False)
class Returned(Value):
    """One result of an invocation."""

    invocation: Invocation
    name: str

    @property
    def sources(self) -> list[Value]:
        return list(self.invocation.operands.values())


@attrs.frozen(eq=False)
class Updated(Value):
    """`base`, after a nest has updated some of its elements."""

    base: Value = attrs.field(repr=False)
    update: Nest[Value] = attrs.field(repr=False)

    @property
    def sources(self) -> list[Value]:
        return [self.base, *self.update.formula.buffers]


def is_computed(value: Value, depth: int = 8) -> bool:
    """Whether arithmetic lies at most `depth` steps of movement before a value."""
    layer = [value]
    for _ in range(depth):
        nests = [nest for each in layer if isinstance(each, Virtual) for nest in each.nests]
        if computes(nests):
            return True
        layer = buffers_read(nests)
    return False


def virtual(type: TensorType, copies: Iterable[tuple[Box, Value]], kind: "type[Virtual]" = Virtual) -> Value:
    """The tensor that these boxes fill, each from its value."""
    nests = (Nest.copying(box.canonical(), source, type.dtype) for box, source in copies if box.volume)
    return kind(type, tuple(nests))


def scattered(base: Value, rows: Value, updates: Value, width: int, combine: str) -> Value:
    """`base` as rows of `width` elements, with row `i` of `updates` combined into row `rows[i]`."""
    update = RowUpdate(rows, updates, rows.type.size, width, base.type.size // width, base.type.dtype, combine)
    return Updated(base.type, base, update.nest())


def literal(data: Array) -> Value:
    return Literal(TensorType.of(data), np.asarray(data, order="C"))


def ramp(start: int, shape: Shape) -> Value:
    if any_named((start, *shape)):
        return Ramp(TensorType(shape, INT64), start)
    return literal(np.arange(start, start + prod(shape), dtype=INT64).reshape(shape))


def concatenate(values: Sequence[Value], axis: int) -> Value:
    result = values[0].type.with_extent(axis, sum(value.shape[axis] for value in values))
    strides = dense_strides(result.shape)
    inner = prod(result.shape[axis + 1 :])
    copies, start = [], 0
    for value in values:
        box = Box(value.shape, (Affine(start * inner, strides), dense_layout(value.shape)))
        copies.append((box, value))
        start += value.shape[axis]
    return virtual(result, copies)
