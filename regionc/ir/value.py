"""Values: what geometry computers take and return.

A value is stored (an input, a constant, the result of a call or a scatter) or virtual. Every movement op is built from
`Value.view` and `concatenate`, and every op that computes from `Loops`; fusion composes the chains that result.
"""

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeAlias

import attrs
import numpy as np

from regionc.ir.formula import Formula, Term, Terms, with_args
from regionc.ir.rejoin import Piece
from regionc.ir.types import Array, Shape, TensorType, dense_layout
from regionc.regions.box import Affine, Box, dense_strides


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

    def view(self, shape: Iterable[int], strides: Iterable[int], offset: int = 0) -> "Value":
        """The tensor whose element `i` is this one's flat element `offset + i · strides`."""
        shape = tuple(shape)
        box = Box(shape, (dense_layout(shape), Affine(offset, tuple(strides))))
        return virtual(self.type.with_shape(shape), [Piece(box, self)])

    def reshape(self, shape: Iterable[int]) -> "Value":
        shape = tuple(shape)
        return self.view(shape, dense_strides(shape))

    def permute(self, axes: Sequence[int]) -> "Value":
        strides = self.strides
        return self.view((self.shape[axis] for axis in axes), (strides[axis] for axis in axes))

    def select(self, ranges: Sequence[range]) -> "Value":
        """The indices in `ranges[axis]` along each axis."""
        pairs = list(zip(ranges, self.strides, strict=True))
        steps = (indices.step * stride if len(indices) > 1 else 0 for indices, stride in pairs)
        return self.view(map(len, ranges), steps, sum(indices.start * stride for indices, stride in pairs))

    def along(self, axis: int, indices: range) -> "Value":
        """The given indices along one axis."""
        return self.select([indices if k == axis else range(n) for k, n in enumerate(self.shape)])

    def broadcast(self, shape: Shape) -> "Value":
        strides = [0 if n == 1 else stride for n, stride in zip(self.shape, self.strides, strict=True)]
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
        return virtual(self.type.with_shape(shape), [Piece(box, self)])


Source: TypeAlias = Value | Formula[Value]
"""What a piece holds: the elements of a value at its one source form, or a formula over its forms."""


@attrs.frozen(eq=False)
class Virtual(Value):
    """A tensor with no buffer, defined by canonical, nested pieces that cover it exactly once."""

    pieces: tuple[Piece[Source], ...] = attrs.field(repr=False)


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
class Invocation:
    """A serialised ONNX model or the name of an algorithm, and the values that feed its inputs, by name."""

    model: bytes | str = attrs.field(repr=False)
    inputs: dict[str, Value] = attrs.field(repr=False)
    outputs: dict[str, TensorType]
    nodes: tuple[str, ...]
    parameters: tuple[int, ...] = ()


@attrs.frozen(eq=False)
class Returned(Value):
    """One output of an invocation."""

    call: Invocation
    name: str


@attrs.frozen(eq=False)
class Scattered(Value):
    """`base` as rows of `width` elements, with row `i` of `updates` written or reduced into row `rows[i]`."""

    base: Value = attrs.field(repr=False)
    rows: Value = attrs.field(repr=False)
    updates: Value = attrs.field(repr=False)
    width: int
    reduction: str


def origins_of(source: Source) -> list[Value]:
    return source.origins if isinstance(source, Formula) else [source]


def formula_of(source: Source) -> Formula[Value]:
    return source if isinstance(source, Formula) else Formula.copying(source, source.type.dtype)


def is_computed(value: Value, depth: int = 8) -> bool:
    """Whether a formula lies at most `depth` steps of movement before a value."""
    layer = {value}
    for _ in range(depth):
        sources = {piece.origin for each in layer if isinstance(each, Virtual) for piece in each.pieces}
        layer = {source for source in sources if isinstance(source, Value)}
        if len(layer) < len(sources):
            return True
    return False


def tidy(box: Box, formula: Formula[Value], ops: int) -> Piece[Source]:
    """A canonical piece with no unused or repeated form or term. One that only copies becomes a plain Region."""
    box = box.canonical()
    forms: dict[Affine, int] = {}
    terms = Terms()
    moved: list[int] = []
    for term in formula.terms:
        if term.op == "read":
            number = forms.setdefault(box.affines[term.attr.form], len(forms) + 1)
            term = Term(term.op, term.dtype, term.args, term.attr._replace(form=number))
        moved.append(terms.add(with_args(term, moved)))
    box = box.with_affines((box.affines[0], *forms)).canonical()
    if len(terms.terms) == 1 and forms:
        return Piece(box, formula.origins[0], ops)
    return Piece(box, Formula(tuple(terms.terms)), ops)


def virtual(type: TensorType, pieces: Iterable[Piece[Value]]) -> Value:
    return Virtual(type, tuple(Piece[Source](box.canonical(), origin) for box, origin, _ in pieces if box.volume))


def literal(data: Array) -> Value:
    return Literal(TensorType.of(data), np.asarray(data, order="C"))


def concatenate(values: Sequence[Value], axis: int) -> Value:
    result = values[0].type.with_extent(axis, sum(value.shape[axis] for value in values))
    strides = dense_strides(result.shape)
    inner = prod(result.shape[axis + 1 :])
    pieces, start = [], 0
    for value in values:
        pieces.append(Piece(Box(value.shape, (Affine(start * inner, strides), dense_layout(value.shape))), value))
        start += value.shape[axis]
    return virtual(result, pieces)
