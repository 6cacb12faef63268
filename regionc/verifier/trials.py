"""Inputs that a graph accepts, each with what the graph means on them."""

from collections.abc import Container, Iterable, Iterator, Mapping
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from regionc.errors import DataError, OutOfMemoryError, RangeError, RegioncError, UnavailableError
from regionc.graph.evaluate import evaluate
from regionc.graph.graph import Graph, input_ops, live_nodes
from regionc.graph.node import Node
from regionc.graph.op import Input
from regionc.ir.buffer import Buffer
from regionc.ir.types import UNKNOWN, Array
from regionc.runtime.executable import checked_inputs
from regionc.runtime.samples import random_bits, random_values
from regionc.verifier.compare import Allowance, Results, tolerance
from regionc.verifier.excerpts import needed_nodes
from regionc.verifier.movement import only_moves
from regionc.verifier.spread import rounding_radii
from regionc.verifier.undefined import undefined_radii

NO_VERDICT = (OutOfMemoryError, UnavailableError)
"""Errors that say nothing about the plan that was run."""
_INTEGER_LIMITS = (256, 16, 4, 2, 1)
"""Integers may be indices, so they are drawn below one limit after another, until none is refused."""
_MODEL_INTEGER_LIMITS = (2, 1)
"""A model takes 0 and 1 as ids and as masks alike."""
_NODE_WORK = 1 << 10
"""The fixed cost of evaluating a node, in elements."""


def buffers_of(graph: Graph) -> dict[str, Buffer]:
    return {op.name: Buffer(op.type, op.layout) for op in input_ops(graph)}


def work_of(graph: Graph) -> int:
    """What one trial costs, in elements. An extent that depends on data counts as 1."""
    shapes = (type.shape for node in graph._dag for type in node.types)
    elements = sum(prod(n for n in shape if n != UNKNOWN) for shape in shapes)
    return elements + sum(_NODE_WORK + node.op.setup_work for node in graph._dag)


class Trial:
    """One set of inputs, and the outputs that the ops' NumPy meanings give. Raises RangeError if they refuse it."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self.graph = graph
        self.inputs = inputs
        self.expected = evaluate(graph, inputs)

    @cached_property
    def is_exact(self) -> bool:
        return only_moves(self.graph)

    @cached_property
    def tolerances(self) -> dict[str, float]:
        """For each output, the loosest tolerance of an approximate op that it follows."""
        loosest: dict[Node, float] = {}
        for node in self.graph._dag:
            own = [tolerance(type.dtype) for type in node.types] if node.op.is_approximate else []
            loosest[node] = max([*own, *(loosest[operand.node] for operand in node.operands)], default=0)
        return {name: loosest[tensor._result.node] for name, tensor in self.graph.outputs.items()}

    def allowance(self, output: str, *, is_foreign: bool, is_edited: bool = False) -> Allowance | None:
        """None if the graph only moves data. What NumPy leaves undefined excuses no edit to a plan."""

        def radii() -> Iterator[Results]:
            expected = {output: self.expected[output]}
            yield from rounding_radii(self.graph, self.inputs, expected)
            if not is_edited:
                yield from undefined_radii(self.graph, self.inputs, expected)

        return None if self.is_exact else Allowance(radii, is_foreign, self.tolerances[output])


def first_trial(graph: Graph, given: Mapping[str, Any], rng: np.random.Generator) -> Trial:
    """The `given` inputs, and random values for the others."""
    buffers = buffers_of(graph)
    missing = {name: buffer for name, buffer in buffers.items() if name not in given}
    _require_real_data(graph, missing)
    any_bits = only_moves(graph) and not graph._oracles
    for limit in _MODEL_INTEGER_LIMITS if graph._oracles else _INTEGER_LIMITS:
        drawn = {
            name: random_bits(buffer, rng) if any_bits else random_values(buffer, rng, limit)
            for name, buffer in missing.items()
        }
        try:
            return Trial(graph, checked_inputs(buffers, {**given, **drawn}))
        except (RangeError, DataError) as error:
            if not missing:
                raise
            refusal = str(error)
    raise RangeError(f"the graph refuses random inputs ({refusal}); {_ask_for(missing)}")


def _require_real_data(graph: Graph, missing: Container[str]) -> None:
    for node in needed_nodes(graph):
        if node.op.needs_real_data:
            sources = [source.op for source in live_nodes(graph, node.operands[:1])]
            if names := [op.name for op in sources if isinstance(op, Input) and op.name in missing]:
                raise RegioncError(f"{node.name} would take too long on random numbers; {_ask_for(names)}")


def _ask_for(names: Iterable[str]) -> str:
    return f"give real values for {', '.join(map(repr, names))} with inputs=, or --input on the command line"


def accepted(graph: Graph, candidates: Iterable[Mapping[str, Array]]) -> Iterator[Trial]:
    """A trial for each candidate that the graph does not refuse."""
    for inputs in candidates:
        try:
            yield Trial(graph, inputs)
        except NO_VERDICT:
            raise
        except RegioncError:
            continue
