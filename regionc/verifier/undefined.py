"""Which elements of a graph's outputs depend on something that NumPy leaves to the processor.

That is the integer of a float that does not fit it, the sign of a computed NaN, and that of the greater of two zeros.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from regionc.graph.evaluate import evaluate_node
from regionc.graph.graph import Graph
from regionc.graph.node import Node
from regionc.ir.operators import RECASTS
from regionc.ir.types import Array
from regionc.ops.elementwise import Cast, Ufunc
from regionc.verifier.compare import Results
from regionc.verifier.spread import distances

_DRAWS = 32
"""A draw keeps a sign half of the time, so an element that depends on one is all but sure to move."""
_OF_TWO = ("minimum", "maximum", "fmin", "fmax")
_OF_MANY = ("min", "max", "max_pool")
"""Ops that choose among their operands, and may choose either zero."""
_KEEPS_SIGNS = ("positive", "negative", "absolute", "fabs", "copysign", "where", "gather", "call", *RECASTS)
"""Ops that give even a NaN a defined sign, and calls, which run the same code in the graph and in the plan."""


def undefined_radii(graph: Graph, inputs: Mapping[str, Array], expected: Results) -> Iterator[Results]:
    """Infinite for each element that moves when what is undefined is decided otherwise, and 0 for the rest."""
    rng = np.random.default_rng(0)
    found: set[Node] = set()

    def otherwise(node: Node, operands: list[Array]) -> tuple[Array, ...]:
        results = evaluate_node(node, operands)
        if len(results) != 1:
            return results
        (result,) = results
        is_open = undefined_elements(node, operands, result)
        if not is_open.any():
            return results
        found.add(node)
        return (np.where(is_open, _redrawn(result, rng), result),)

    for _ in range(_DRAWS):
        if moved := distances(graph, inputs, expected, otherwise):
            yield {name: np.where(by > 0, np.inf, 0) for name, by in moved.items()}
        if not found:
            return


def _does_not_fit(x: Array, integers: Array) -> Array:
    """Where floats lie outside the dtype of `integers`."""
    whole, info = np.trunc(x.astype(np.float64)), np.iinfo(integers.dtype)
    return np.asarray(~((whole >= float(info.min)) & (whole < float(info.max + 1))))


def undefined_elements(node: Node, operands: list[Array], result: Array) -> Array:
    """Where a node's one result has no right answer."""
    op = node.op
    if isinstance(op, Cast) and operands[0].dtype.kind == "f" and result.dtype.kind in "iu":
        return _does_not_fit(operands[0], result)
    if result.dtype.kind != "f" or not operands or op.moves_only or op.kind in _KEEPS_SIGNS:
        return np.zeros((), bool)
    is_open = np.isnan(result)
    if isinstance(op, Ufunc) and op.kind in _OF_TWO:
        first, second = operands
        is_open = is_open | ((first == 0) & (second == 0) & (np.signbit(first) != np.signbit(second)))
    elif op.kind in _OF_MANY:
        is_open = is_open | (result == 0)
    return np.asarray(is_open)


def _redrawn(array: Array, rng: np.random.Generator) -> Array:
    """Floats with either sign, and integers of any size."""
    if array.dtype.kind == "f":
        return np.where(rng.integers(0, 2, array.shape, bool), -array, array)
    bits = rng.integers(0, 256, array.nbytes, np.uint8).view(array.dtype).reshape(array.shape)
    return np.asarray(bits >> rng.integers(0, 8 * array.itemsize, array.shape, array.dtype))
