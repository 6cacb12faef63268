"""Inputs that a graph accepts, each with what the graph means on them."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from itertools import cycle
from typing import Any

import numpy as np

from regionc.api.plan import Plan, checked_inputs
from regionc.api.samples import laid_out, nudged, random_bits, random_values
from regionc.api.verify.compare import Comparison, Results, compare
from regionc.errors import OutOfMemoryError, RangeError, RegioncError, UnavailableError
from regionc.graph.evaluate import Nudge, evaluate
from regionc.graph.graph import Graph, input_ops, live_nodes
from regionc.graph.types import Array
from regionc.plan.program import Buffer

NO_VERDICT = (OutOfMemoryError, UnavailableError)
"""Errors that say nothing about the plan that was run."""


def buffers_of(graph: Graph) -> dict[str, Buffer]:
    return {op.name: Buffer(op.type, op.layout) for op in input_ops(graph)}


def only_moves(graph: Graph) -> bool:
    return all(node.op.moves_only for node in live_nodes(graph, (t._result for t in graph.outputs.values())))


class Trial:
    """Raises RangeError if the graph refuses the inputs."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self.graph = graph
        self.inputs = inputs
        self.expected = evaluate(graph, inputs)
        self._is_exact = only_moves(graph)

    def compare(self, actual: Results, expected: Results | None = None) -> Comparison:
        """Bit for bit if the graph only moves data, and else within rounding."""
        expected = self.expected if expected is None else expected
        return compare(expected, actual, None if self._is_exact else lambda: self._variants)

    def run(self, plan: Plan, backend: str) -> Comparison:
        try:
            return self.compare(plan.run(self.inputs, backend=backend))
        except NO_VERDICT:
            raise
        except RegioncError as error:
            return Comparison(False, str(error))

    @cached_property
    def _variants(self) -> list[dict[str, Array]]:
        rng = np.random.default_rng(0)
        nudges: list[Nudge] = [partial(nudged, direction=1), partial(nudged, direction=-1)]
        nudges += [lambda array: nudged(array, rng.choice([-1, 1], array.shape))] * 4
        variants = []
        for nudge in nudges:
            try:
                variants.append(evaluate(self.graph, self.inputs, nudge))
            except RangeError:  # an index that is computed from floats was at the end of its range
                variants.append(self.expected)
        return variants


def first_trial(graph: Graph, given: Mapping[str, Any], rng: np.random.Generator) -> Trial:
    """Integers may be indices, so their range narrows until none is refused.

    A model's start at 0 and 1, which it takes as ids and as masks alike.
    """
    buffers = buffers_of(graph)
    missing = {name: buffer for name, buffer in buffers.items() if name not in given}
    any_bits = only_moves(graph) and not graph._oracles
    ranges = [2, 1] if graph._oracles else [256, 16, 4, 2, 1]
    while True:
        top = ranges.pop(0)
        drawn = {name: random_bits(b, rng) if any_bits else random_values(b, rng, top) for name, b in missing.items()}
        try:
            return Trial(graph, checked_inputs(buffers, {**given, **drawn}))
        except RangeError:
            if not (ranges and missing):
                raise


def further_trials(first: Trial, kept: Mapping[str, Any], count: int, rng: np.random.Generator) -> Iterator[Trial]:
    """Up to `count` trials, whose floats have other scales and whose integers span all that the graph accepts."""
    buffers = {name: buffer for name, buffer in buffers_of(first.graph).items() if name not in kept}
    if not (buffers and count):
        return
    ranges = {name: _accepted(first, name, b) for name, b in buffers.items() if b.type.dtype.kind in "iu"}
    for _, (scale, is_signed) in zip(range(count), cycle([(8, True), (1, False), (1, True), (8, False)]), strict=False):
        inputs = dict(first.inputs)
        for name, buffer in buffers.items():
            if name in ranges:
                low, high = ranges[name]
                flat: Array = rng.integers(low * is_signed, high, buffer.extent, endpoint=True)
            elif buffer.type.dtype.kind == "f":
                flat = scale * (rng.standard_normal(buffer.extent) if is_signed else rng.random(buffer.extent))
            else:
                inputs[name] = random_values(buffer, rng, 2)
                continue
            inputs[name] = laid_out(flat.astype(buffer.type.dtype), buffer)
        if trial := _attempt(first.graph, inputs):
            yield trial


def _accepted(first: Trial, name: str, buffer: Buffer) -> tuple[int, int]:
    """The least and the greatest value to draw for an integer input. For an index, they are the ends of its axis."""
    if first.graph._oracles:
        return 0, min(1, int(first.inputs[name].max(initial=0)))
    info = np.iinfo(buffer.type.dtype)

    def accepts(value: int) -> bool:
        filled = laid_out(np.full(buffer.extent, value, buffer.type.dtype), buffer)
        return _attempt(first.graph, {**first.inputs, name: filled}) is not None

    top = min(255, info.max)
    high = top if accepts(top) else max(0, bisect_left(range(top), True, key=lambda value: not accepts(value)) - 1)
    return -high - 1 if info.min and accepts(-high - 1) else 0, high


def _attempt(graph: Graph, inputs: Mapping[str, Array]) -> Trial | None:
    try:
        return Trial(graph, inputs)
    except NO_VERDICT:
        raise
    except RegioncError:
        return None
