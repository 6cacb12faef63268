"""The protocol that every op implements, and the ops that start a graph."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import Any, ClassVar, NamedTuple, TypeVar

import attrs
import numpy as np

from regionc.graph.snapshots import Bits
from regionc.ir.batching import Batching
from regionc.ir.rounding import Bounds
from regionc.ir.types import INT64, Array, Shape, TensorType
from regionc.ir.value import Argument, Value, literal, ramp
from regionc.regions.box import Affine

T = TypeVar("T")


class Op(ABC):
    """An op's attributes, with its three meanings. Ops are immutable, and equal ops compute the same.

    Each method takes one argument per operand. An op with several results returns tuples.
    """

    moves_only: ClassVar[bool] = False
    """Whether the op claims to be a `Movement`. Verification tests the claim before it proves anything by it."""
    is_view: ClassVar[bool] = False
    """Whether it only changes strides. Its geometry then uses nothing of its operand but `view` and `reshape`."""
    takes_a_stack: ClassVar[bool] = False
    """Whether it applies each of a stack of maps to a batch, its first operand. Their number is expected to change."""

    @property
    def is_approximate(self) -> bool:
        """Whether it has more than one right answer. Such an op gives their `bounds`."""
        return False

    @property
    def is_random(self) -> bool:
        return False

    @property
    def is_foldable(self) -> bool:
        """Whether `reference` may stand for it where its operands are constants."""
        return not self.is_random

    @property
    def needs_real_data(self) -> bool:
        """Whether `reference` would take too long on a first operand of random numbers."""
        return False

    @property
    def setup_work(self) -> int:
        """What `reference` costs whatever its operands, as the number of elements that take as long."""
        return 0

    @property
    def kind(self) -> str:
        """The name used in nodes and messages: `DepthToSpace` is `depth_to_space`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(self).__name__).lower()

    @abstractmethod
    def shape(self, *operands: Any, **_: Any) -> TensorType | tuple[TensorType, ...]:
        """The shape computer: result types from operand types. Raises ShapeError for what does not fit."""

    @abstractmethod
    def geometry(self, *operands: Any, **_: Any) -> Value | tuple[Value, ...]:
        """The geometry computer: results as virtual tensors over the operand values."""

    @abstractmethod
    def reference(self, *operands: Any, **_: Any) -> Array | tuple[Array, ...]:
        """The meaning in plain NumPy, which shares no code with the geometry."""

    def bounds(self, *operands: Any, **_: Any) -> Bounds | tuple[Bounds, ...]:
        """For an approximate op: the range of right answers, from a more precise evaluation and the op's roundings."""
        raise NotImplementedError(f"{self.kind} is approximate, so it must give its bounds")

    def batching(self, operands: Sequence[TensorType]) -> Batching | None:
        """How it runs on parts of arrays that are too large. An op that is only nests needs none: those say it."""
        return None

    def giving(self, results: tuple[TensorType, ...]) -> "Op":
        """The same op for a part, whose results have these types."""
        return self

    def partial(self, operands: Sequence[TensorType]) -> "Partial | None":
        """How it runs on parts of the axes that its `batching` reduces over."""
        return None


class Partial(NamedTuple):
    """`op` runs on each part. The results are combined by one of `REDUCTIONS`, divided, and cast to the right dtype."""

    op: Op
    combine: str
    divisor: int | None = None


class Movement(Op):
    """An op whose every result element is a copy of an operand element, chosen without looking at any value."""

    moves_only: ClassVar[bool] = True


class Strides(Movement):
    """An op of which NumPy can give a view."""

    is_view: ClassVar[bool] = True


def each(results: T | tuple[T, ...]) -> tuple[T, ...]:
    """The results of one of an op's methods, always as a tuple."""
    return results if isinstance(results, tuple) else (results,)


@attrs.frozen
class Input(Movement):
    """A graph input. A `layout` says where a strided array's elements lie."""

    name: str
    type: TensorType
    layout: Affine | None = None

    def shape(self) -> TensorType:
        return self.type

    def geometry(self) -> Value:
        buffer = Argument(self.type, self.name, self.layout)
        if self.layout is None:
            return buffer
        return buffer.view(self.type.shape, self.layout.strides, self.layout.offset)

    def reference(self) -> Array:
        raise LookupError(f"input {self.name!r} has no value of its own")


@attrs.frozen(cache_hash=True)
class Constant(Movement):
    """A read-only array. Constants are equal when their bits are, so 0.0 is not -0.0."""

    data: Array = attrs.field(eq=Bits)

    def shape(self) -> TensorType:
        return TensorType.of(self.data)

    def geometry(self) -> Value:
        return literal(self.data)

    def reference(self) -> Array:
        return self.data


@attrs.frozen
class Arange(Op):
    """The int64 numbers from `start` on, in the shape `extents`. Both may be named."""

    start: int
    extents: Shape

    def shape(self) -> TensorType:
        return TensorType(self.extents, INT64)

    def geometry(self) -> Value:
        return ramp(self.start, self.extents)

    def reference(self) -> Array:
        return np.asarray(self.start + np.arange(prod(self.extents), dtype=INT64).reshape(self.extents))
