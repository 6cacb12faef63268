"""The tensors of a graph at their full size, each with the rule that gives any box of it. They go by number."""

from collections.abc import Iterable, Mapping
from graphlib import TopologicalSorter
from math import prod
from typing import Any, NamedTuple, TypeAlias

from regionc.graph.op import Constant, Op
from regionc.ir.batching import Batching
from regionc.ir.types import TensorType
from regionc.lazy.by_axis import AxisNest
from regionc.lazy.cuts import Grid


class InMemory(NamedTuple):
    """A constant, or an argument that is a NumPy array."""

    type: TensorType
    constant: Constant

    @property
    def operands(self) -> list[int]:
        return []


class Counting(NamedTuple):
    """The positions along one axis, which may be too many to hold."""

    type: TensorType

    @property
    def operands(self) -> list[int]:
        return []


class Chunked(NamedTuple):
    """An array in chunks. A task reads its box from the `store`, or else is handed the chunks of a Dask array."""

    type: TensorType
    name: str
    """For people."""
    key: str
    """Dask's name for the array."""
    chunks: Grid
    store: Any = None

    @property
    def operands(self) -> list[int]:
        return []

    @property
    def chunk_bytes(self) -> int:
        return prod(cuts.size for cuts in self.chunks) * self.type.dtype.itemsize


class Nested(NamedTuple):
    """A virtual tensor after fusion, named after its gather or else its last op. Its largest nests come first."""

    type: TensorType
    name: str
    nests: tuple[AxisNest, ...]

    @property
    def operands(self) -> list[int]:
        return list(dict.fromkeys(buffer for nest in self.nests for buffer in nest.formula.buffers))


class Factor(NamedTuple):
    """An axis that is a factor of an op's axis with that label: a flattened image still has rows and columns."""

    label: int
    number: int


Factors: TypeAlias = tuple[Factor | None, ...]
"""One for each axis. An axis with None is taken whole."""


class Operand(NamedTuple):
    """`tensor` has no other reader, so it is given for exactly the box that is asked. The op takes it as `type`."""

    tensor: int
    type: TensorType
    factors: Factors


class Batched(NamedTuple):
    """One result of an op that is run again on each box of its operands."""

    type: TensorType
    name: str
    factors: Factors
    op: Op
    batching: Batching
    given: tuple[Operand, ...]
    results: tuple[TensorType, ...]
    """As the op has them."""
    position: int
    partial_axes: int = 0
    """So many of its last axes are reduced over. A box has one partial result along those."""

    @property
    def operands(self) -> list[int]:
        return [operand.tensor for operand in self.given]


Whole: TypeAlias = InMemory | Counting | Chunked | Nested | Batched
Tensors: TypeAlias = Mapping[int, Whole]


def needed(tensors: Tensors, outputs: Iterable[int]) -> dict[int, Whole]:
    """Those that the outputs are made from, in topological order."""
    operands: dict[int, list[int]] = {}
    pending = list(outputs)
    while pending:
        if (number := pending.pop()) not in operands:
            operands[number] = tensors[number].operands
            pending += operands[number]
    return {number: tensors[number] for number in TopologicalSorter(operands).static_order()}
