"""How far rounding can move a graph's outputs, found by running its meanings again with other right answers."""

from collections.abc import Callable, Container, Iterator, Mapping
from functools import partial
from operator import attrgetter

import numpy as np

from regionc.errors import DataError, RangeError, RegioncError
from regionc.graph.evaluate import Evaluator, choosing, evaluate, evaluate_node
from regionc.graph.graph import Graph
from regionc.graph.node import Node
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array
from regionc.verifier.compare import Results, distance

_MIXTURES = 48
"""Runs with random answers, after one with all low and one with all high. Errors that cancel need them."""
_FLOAT_MARGIN = 2
"""A few runs do not reach the worst case, so a float may lie this many times further off than they do."""

_JITTERS = 8
"""Few, as each is a run of a whole model."""
_JITTER_MARGIN = 4
"""So few runs fall further short of the worst case."""
_JITTER = {2: 2, 4: 64, 8: 64}
"""By the bytes of a float, in last places: how far another order of operations may move a node's result."""


def rounding_radii(graph: Graph, inputs: Mapping[str, Array], expected: Results) -> Iterator[Results]:
    """For each element: how far it moves when every approximate op is low, or high, or in between at random."""
    if not any(node.op.is_approximate for node in graph._dag):
        return
    margins = {name: _FLOAT_MARGIN if array.dtype.kind in "fc" else 1 for name, array in expected.items()}
    between = partial(_between, np.random.default_rng(0))
    choices: list[Callable[[Bounds], Array]] = [attrgetter("low"), attrgetter("high")]
    choices += [between] * _MIXTURES
    for choose in choices:
        if moved := distances(graph, inputs, expected, choosing(choose)):
            yield {name: margins[name] * by for name, by in moved.items()}


def _between(rng: np.random.Generator, bounds: Bounds) -> Array:
    """Half of the floats are at an end, and every integer is."""
    share = rng.uniform(-0.5, 1.5, bounds.low.shape)
    at_an_end = np.where(share < 0.5, bounds.low, bounds.high)
    if at_an_end.dtype.kind != "f":
        return at_an_end
    inside = (bounds.low + share * (bounds.high - bounds.low)).astype(at_an_end.dtype)
    return np.where((share > 0) & (share < 1) & np.isfinite(inside), inside, at_an_end)


def jitter_radii(graph: Graph, inputs: Mapping[str, Array], expected: Results) -> Iterator[Results]:
    """For each output as a whole: how far it moves when the floats that go in, and that nodes compute, are jittered.

    In a quantised model one element that rounds the other way changes all that follows, and nobody can say which.
    """
    rng = np.random.default_rng(0)
    for _ in range(_JITTERS):
        jittered = {name: _jittered(array, rng) for name, array in inputs.items()}
        if moved := distances(graph, jittered, expected, partial(_jittering, rng, graph._rounded)):
            yield {name: _JITTER_MARGIN * by.max(initial=0, where=np.isfinite(by)) for name, by in moved.items()}


def fusion_radii(graph: Graph, inputs: Mapping[str, Array], optimised: Results) -> Iterator[Results]:
    """For each output as a whole: how far onnxruntime's own fusions move it. No jitter gets inside a call."""
    if graph._unoptimised is None or not any(node.op.kind == "call" for node in graph._dag):
        return
    try:
        plain = graph._unoptimised(inputs)
    except RegioncError:  # some models run only once they are optimised
        return
    if all(plain[name].shape == array.shape for name, array in optimised.items()):
        moved = {name: distance(array, plain[name]) for name, array in optimised.items()}
        yield {name: _JITTER_MARGIN * by.max(initial=0, where=np.isfinite(by)) for name, by in moved.items()}


def distances(graph: Graph, inputs: Mapping[str, Array], expected: Results, evaluator: Evaluator) -> Results | None:
    """How far each element moves under `evaluator`. None if that changes a shape, or puts an index out of range."""
    try:
        outputs = evaluate(graph, inputs, evaluator)
    except (RangeError, DataError):
        return None
    if any(outputs[name].shape != array.shape for name, array in expected.items()):
        return None
    return {name: distance(array, outputs[name]) for name, array in expected.items()}


def _jittering(
    rng: np.random.Generator, rounded: Container[Node], node: Node, operands: list[Array]
) -> tuple[Array, ...]:
    results = evaluate_node(node, operands)
    if node.op.moves_only and node not in rounded:
        return results
    return tuple(_jittered(result, rng) for result in results)


def _jittered(array: Array, rng: np.random.Generator) -> Array:
    """Whole numbers stay, as they may be counts or indices, and are computed exactly in any order."""
    if array.dtype.kind != "f" or array.itemsize not in _JITTER:
        return array
    step = array.dtype.type(_JITTER[array.itemsize] * np.finfo(array.dtype).eps)
    with np.errstate(all="ignore"):
        moved = array * np.where(rng.integers(0, 2, array.shape, bool), 1 + step, 1 - step)
        return np.where(array == np.rint(array), array, moved)
