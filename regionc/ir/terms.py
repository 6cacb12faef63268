"""Terms: the values that a nest computes at each point. A term refers to earlier ones, its `args`, by position."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from regionc.ir.types import DType
from regionc.regions.box import Affine

B = TypeVar("B", bound=Hashable)
"""What stands for a buffer: a `Value` while fusing, a name in a program, and a pointer in a kernel."""

Positions: TypeAlias = Sequence[int] | Mapping[int, int]
"""The new position of each term, by its old one."""


class IndexTerm(NamedTuple):
    """A part of an address that is data: `terms[source] // divisor % extent * stride`, in elements."""

    source: int
    divisor: int
    extent: int
    stride: int


def index_bounds(indices: Sequence[IndexTerm]) -> tuple[int, int]:
    """The least and the greatest amount that they can add to an address."""
    strides = tuple([index.stride for index in indices])
    return Affine(0, strides).bounds([index.extent for index in indices])


class Read(NamedTuple, Generic[B]):
    """An element of a buffer. Its address is the nest's affine map in `slot`, plus the index terms."""

    dtype: DType
    buffer: B
    slot: int
    indices: tuple[IndexTerm, ...] = ()

    @property
    def op(self) -> str:
        return "read"

    @property
    def args(self) -> tuple[int, ...]:
        return tuple([index.source for index in self.indices])

    def moved(self, positions: Positions) -> "Read[B]":
        if not self.indices:
            return self
        indices = [IndexTerm(positions[source], *rest) for source, *rest in self.indices]
        return Read(self.dtype, self.buffer, self.slot, tuple(indices))


class Scalar(NamedTuple):
    """One number, the same at every point."""

    dtype: DType
    bits: bytes

    @property
    def op(self) -> str:
        return "constant"

    @property
    def args(self) -> tuple[int, ...]:
        return ()

    def moved(self, positions: Positions) -> "Scalar":
        return self


class CheckedIndex(NamedTuple):
    """An integer as an int64 in [0, extent). If it `wraps`, one in [−extent, 0) counts from the end.

    Any other is an error of the graph's `node`.
    """

    dtype: DType
    arg: int
    extent: int
    wraps: bool = True
    node: str = ""
    is_proved: bool = False
    """Whether code generation has found that it lies in [0, extent) for any input. No plan says so."""

    @property
    def op(self) -> str:
        return "index"

    @property
    def args(self) -> tuple[int, ...]:
        return (self.arg,)

    def moved(self, positions: Positions) -> "CheckedIndex":
        return CheckedIndex(self.dtype, positions[self.arg], self.extent, self.wraps, self.node, self.is_proved)


class Apply(NamedTuple):
    """`op` is `cast`, `where`, one of `RECASTS`, or one of `UFUNCS` on operands of one dtype, as NumPy means it."""

    dtype: DType
    op: str
    args: tuple[int, ...]

    def moved(self, positions: Positions) -> "Apply":
        return Apply(self.dtype, self.op, tuple([positions[arg] for arg in self.args]))


class Reduction(NamedTuple):
    """A term reduced over the nest's reduced loops, by one of `REDUCTIONS`.

    One that `contracts` is a sum of products, which may be taken as a BLAS takes it: in any order, in its own dtype,
    and with the products unrounded. A plain sum is one of its right answers.
    """

    dtype: DType
    op: str
    arg: int
    contracts: bool = False

    @property
    def args(self) -> tuple[int, ...]:
        return (self.arg,)

    def moved(self, positions: Positions) -> "Reduction":
        return Reduction(self.dtype, self.op, positions[self.arg], self.contracts)


Term: TypeAlias = Read[B] | Scalar | CheckedIndex | Apply | Reduction
