"""Inputs that a graph accepts, each with what the graph means on them."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain, cycle, islice
from typing import Any

import numpy as np

from regionc.api import Plan
from regionc.errors import OutOfMemoryError, RangeError, RegioncError, UnavailableError
from regionc.graph.evaluate import evaluate
from regionc.graph.graph import Graph, input_ops, live_nodes
from regionc.graph.node import Node
from regionc.graph.op import Input
from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, DType, TensorType
from regionc.ops.elementwise import Cast, Ufunc, Where
from regionc.ops.gather import Gather
from regionc.ops.morphology import Morphology
from regionc.ops.pool import AveragePool, MaxPool
from regionc.ops.reduce import Reduce
from regionc.ops.special import Erf
from regionc.runtime.executable import checked_inputs
from regionc.runtime.frame import laid_out
from regionc.runtime.samples import random_bits, random_values
from regionc.verifier.compare import Allowance, Results, compare, tolerance
from regionc.verifier.movement import only_moves
from regionc.verifier.spread import rounding_radii
from regionc.verifier.undefined import undefined_radii

NO_VERDICT = (OutOfMemoryError, UnavailableError)
"""Errors that say nothing about the plan that was run."""
_LARGE, _TOP = 256, 255
_DRAWS = [*[(8, True), (1, False), (1, True), (8, False), (1, True)] * 2, (_LARGE, True), (1 / 64, True)]
"""The scale of floats, and whether numbers may be negative, for one sample after another.

Integers reach `_TOP`. Beside `_LARGE` floats, those that nothing limits have any number of bits.
"""
EXTREME_DRAWS = [(2.0**16, True), (2.0**-12, True)]
_TIES = [0.0, -0.0, 0.5, -0.5, 1, -1, 1.5, -1.5, 2, 2.5, -2.5, 3]
_NOT_FINITE = [np.nan, np.inf, -np.inf]
_ON_EVERY_VALUE = (Ufunc, Cast, Where, Erf, Reduce, Gather, MaxPool, AveragePool, Morphology)
"""The ops that compute, and whose meanings cover NaN, the infinities and every integer."""


def buffers_of(graph: Graph) -> dict[str, Buffer]:
    return {op.name: Buffer(op.type, op.layout) for op in input_ops(graph)}


class Trial:
    """Raises RangeError if the graph refuses the inputs."""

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
            yield from () if is_edited else undefined_radii(self.graph, self.inputs, expected)

        return None if self.is_exact else Allowance(radii, is_foreign, self.tolerances[output])


def first_trial(graph: Graph, given: Mapping[str, Any], rng: np.random.Generator) -> Trial:
    """Integers may be indices, so their range narrows until none is refused.

    A model's start at 0 and 1, which it takes as ids and as masks alike.
    """
    buffers = buffers_of(graph)
    missing = {name: buffer for name, buffer in buffers.items() if name not in given}
    for node in live_nodes(graph, (tensor._result for tensor in graph.outputs.values())):
        sources = live_nodes(graph, node.operands[:1]) if node.op.needs_real_data else ()
        if names := [s.op.name for s in sources if isinstance(s.op, Input) and s.op.name in missing]:
            raise RegioncError(
                f"{node.name} would take too long on random numbers; give real values for "
                f"{', '.join(map(repr, names))} with inputs=, or --input on the command line"
            )
    any_bits = only_moves(graph) and not graph._oracles
    ranges = [2, 1] if graph._oracles else [256, 16, 4, 2, 1]
    while True:
        top = ranges.pop(0)
        drawn = {name: random_bits(b, rng) if any_bits else random_values(b, rng, top) for name, b in missing.items()}
        try:
            return Trial(graph, checked_inputs(buffers, {**given, **drawn}))
        except RangeError as error:
            if not missing:
                raise
            if not ranges:
                raise RangeError(
                    f"the graph refuses random inputs ({error}); give real values for "
                    f"{', '.join(map(repr, missing))} with inputs=, or --input on the command line"
                ) from None


def further_inputs(
    first: Trial, kept: Collection[str], rng: np.random.Generator, lead: Iterable[tuple[float, bool]] = ()
) -> Iterator[dict[str, Array]]:
    """Endless inputs whose floats have other scales, and whose integers span all that the graph accepts.

    The draws in `lead` come first.
    """
    buffers = {name: buffer for name, buffer in buffers_of(first.graph).items() if name not in kept}
    if not buffers:
        return
    ranges = {name: _range_of(first, name, b) for name, b in buffers.items() if b.type.dtype.kind in "iu"}
    for scale, is_signed in chain(lead, cycle(_DRAWS)):
        inputs = dict(first.inputs)
        for name, buffer in buffers.items():
            if name in ranges:
                low, high = ranges[name]
                flat: Array = rng.integers(low * is_signed, high, buffer.extent, endpoint=True)
                if scale >= _LARGE and high == _TOP:
                    flat = random_bits(Buffer(TensorType((buffer.extent,), buffer.type.dtype)), rng)
                    flat >>= rng.integers(0, 8 * flat.itemsize, flat.shape, flat.dtype)
            elif buffer.type.dtype.kind == "f":
                flat = scale * (rng.standard_normal(buffer.extent) if is_signed else rng.random(buffer.extent))
                flat = flat if buffer.type.dtype.itemsize > 2 else flat.clip(-(2**15), 2**15)
            else:
                inputs[name] = random_values(buffer, rng, 2)
                continue
            inputs[name] = laid_out(flat.astype(buffer.type.dtype), buffer)
        yield inputs


def special_trials(first: Trial, kept: Collection[str], rng: np.random.Generator) -> Iterator[Trial]:
    """What no normal sample has: ties, zeros and extreme integers. The second also has floats that are not finite."""
    graph = first.graph
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    if not all(node.op.moves_only or isinstance(node.op, _ON_EVERY_VALUE) for node in nodes):
        return
    buffers = {name: buffer for name, buffer in buffers_of(graph).items() if name not in kept}

    def drawn(kinds: str, floats: list[float]) -> dict[str, Array]:
        return {
            name: laid_out(rng.choice(_special(buffer.type.dtype, floats), buffer.extent), buffer)
            for name, buffer in buffers.items()
            if buffer.type.dtype.kind in kinds
        }

    for floats in (_TIES, _TIES + _NOT_FINITE):
        candidates = (drawn(kinds, floats) for kinds in ("fiu", "f"))  # the integers may be indices
        yield from islice(accepted(graph, ({**first.inputs, **some} for some in candidates if some)), 1)


def _special(dtype: DType, floats: list[float]) -> Array:
    if dtype.kind == "f":
        return np.array(floats, dtype)
    info = np.iinfo(dtype)
    values = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 7, info.max // 3, info.max - 1, info.max]
    return np.array([value for value in values if value >= info.min], dtype)


def accepted(graph: Graph, candidates: Iterable[Mapping[str, Array]]) -> Iterator[Trial]:
    for inputs in candidates:
        try:
            yield Trial(graph, inputs)
        except NO_VERDICT:
            raise
        except RegioncError:
            continue


def disagree(plan: Plan, other: Plan, backend: str, inputs: Mapping[str, Array]) -> bool:
    """Whether `plan` differs from `other`, on inputs that `other` accepts."""
    expected = None
    try:
        expected = other.run(inputs, backend=backend)
        return not compare(expected, plan.run(inputs, backend=backend), Allowance(is_foreign=True)).ok
    except NO_VERDICT:
        raise
    except RegioncError:
        return expected is not None


def _range_of(first: Trial, name: str, buffer: Buffer) -> tuple[int, int]:
    """The least and the greatest value to draw for an integer input. For an index, they are the ends of its axis."""
    if first.graph._oracles:
        return 0, min(1, int(first.inputs[name].max(initial=0)))
    info = np.iinfo(buffer.type.dtype)

    def accepts(value: int) -> bool:
        filled = laid_out(np.full(buffer.extent, value, buffer.type.dtype), buffer)
        return any(accepted(first.graph, [{**first.inputs, name: filled}]))

    top = min(_TOP, info.max)
    high = top if accepts(top) else max(0, bisect_left(range(top), True, key=lambda value: not accepts(value)) - 1)
    return -high - 1 if info.min and accepts(-high - 1) else 0, high
