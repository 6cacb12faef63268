"""Addresses for the elements of a graph, which say where each came from.

An element of an input, or of the result of an op that computes, has a number of its own, and later nodes have higher
numbers. An op that only moves data carries the numbers along, by its NumPy meaning. Constants are numbered by their
bits, below all others.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.graph.op import Constant, Input
from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, DType
from regionc.runtime.frame import bits_dtype, laid_out
from regionc.verifier.compare import index_of, show
from regionc.verifier.excerpts import postorder
from regionc.verifier.movement import carry, moved_operands

FIRST = 1 << 62
"""Addresses lie around this number, far from any value that an op's meaning might fill in by itself."""
UNKNOWN = FIRST - 1
"""The address of an element that is none of the graph's."""
_FIRST_CONSTANT = UNKNOWN - 1
"""Constants are numbered downwards from here, as they are met."""
_LEAST = FIRST // 2
"""No graph has enough constants to reach it, so a lower number is no address."""


class Addresses:
    def __init__(self, graph: Graph) -> None:
        self._starts: dict[Result, int] = {}
        self._constants: dict[bytes, int] = {}
        total = FIRST
        for node in graph._dag:
            if not (moved_operands(node) or isinstance(node.op, Constant)):
                for position, type in enumerate(node.types):
                    self._starts[Result(node, position)] = total
                    total += _buffer(Result(node, position)).extent if type.is_static else 0
        self._end = total
        self._roots = list(self._starts)
        self._root_starts = np.array(list(self._starts.values()), np.int64)
        self._is_computed = np.array([not isinstance(result.node.op, Input) for result in self._roots], bool)

    def of(self, target: Result, known: Mapping[Result, Array]) -> Array:
        """The addresses of a result, in its shape. `known` saves going back further than the results in it."""

        def is_source(result: Result) -> bool:
            return result in known or not moved_operands(result.node)

        order = [] if is_source(target) else _movement_up_to(target.node, is_source)
        readers = Counter([target, *(operand for node in order for operand in moved_operands(node))])
        values = {
            result: known[result].reshape(result.type.shape) if result in known else self._own(result)
            for result in filter(is_source, readers)
        }
        for node in order:
            results = self._moved(node, [values[operand] for operand in moved_operands(node)])
            values.update((Result(node, position), array) for position, array in enumerate(results))
            for operand in moved_operands(node):
                readers[operand] -= 1
                if not readers[operand]:
                    del values[operand]
        return values[target]

    def of_constant(self, data: Array) -> Array:
        distinct, inverse = np.unique(data.view(bits_dtype(data.itemsize)), return_inverse=True)
        numbers = [self._constants.setdefault(bits.tobytes(), len(self._constants)) for bits in distinct]
        return np.asarray(_FIRST_CONSTANT - np.array(numbers, np.int64)[inverse]).reshape(data.shape)

    def contradict(self, expected: Array, actual: Array) -> Array:
        """Where two different addresses cannot be the same element.

        They can if the expected one is of an op that computes in general but here only copies, as a sum over an
        axis of length 1 does. The actual one is then earlier, or a constant.
        """
        least = np.full(expected.shape, np.iinfo(np.int64).min)
        numbered = expected >= FIRST
        roots = np.searchsorted(self._root_starts, expected[numbered], "right") - 1
        least[numbered] = np.where(self._is_computed[roots], self._root_starts[roots], least[numbered])
        return np.asarray((actual != UNKNOWN) & (actual >= least))

    def describe(self, address: int, dtype: DType, names: Mapping[Result, str]) -> str:
        if address == UNKNOWN:
            return "an element that is none of the graph's"
        if address < FIRST:
            bits = list(self._constants)[_FIRST_CONSTANT - address]
            return f"the constant {show(np.frombuffer(bits, dtype), 0)}"
        root = self._roots[bisect_right(self._roots, address, key=self._starts.__getitem__) - 1]
        return element(names.get(root) or root.label, _buffer(root), address - self._starts[root])

    def _moved(self, node: Node, operands: list[Array]) -> Iterator[Array]:
        """An op may pad with a constant that is none of its operands."""
        for position, result in enumerate(carry(node, operands)):
            filled = (result < _LEAST) | (result >= self._end)
            if filled.any():
                blank = carry(node, [np.zeros(r.type.shape, r.type.dtype) for r in moved_operands(node)])[position]
                result = np.array(result)
                result[filled] = self.of_constant(blank[filled])
            yield result

    def _own(self, result: Result) -> Array:
        """The addresses of a result that is not moved from another."""
        if isinstance(result.node.op, Constant):
            return self.of_constant(result.node.op.data)
        buffer, start = _buffer(result), self._starts[result]
        return laid_out(np.arange(start, start + buffer.extent), buffer)


def _movement_up_to(last: Node, is_source: Callable[[Result], bool]) -> list[Node]:
    """The nodes that carry elements from the sources to `last`, in topological order."""
    return postorder([last], lambda node: [r.node for r in moved_operands(node) if not is_source(r)])


def element(name: str, buffer: Buffer, address: int) -> str:
    """An address in a buffer as `name[i, j]`."""
    if buffer.layout is not None:
        places = np.flatnonzero(laid_out(np.arange(buffer.extent) == address, buffer))
        if not len(places):
            return f"a gap between the elements of {name}"
        address = int(places[0])
    return f"{name}{index_of(address, buffer.type.shape)}"


def _buffer(result: Result) -> Buffer:
    return Buffer(result.type, result.node.op.layout if isinstance(result.node.op, Input) else None)
