"""Finding the op at which the compiler goes wrong, and whether its own geometry or its fusion is at fault."""

from bisect import bisect_left
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from regionc.graph.evaluate import evaluate, evaluate_each, evaluate_node
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.types import Array
from regionc.passes.assemble import Built
from regionc.passes.options import Options
from regionc.passes.pipeline import build, build_verbatim
from regionc.plan.validate import validate
from regionc.runtime.executable import Executable
from regionc.verifier.compare import Results, index_of, show
from regionc.verifier.excerpts import Excerpt, ancestry, excerpt, input_values, outputs_of, with_outputs
from regionc.verifier.locate import first_wrong_step
from regionc.verifier.movement import moved_operands
from regionc.verifier.reading import MISCOMPILED, read_built
from regionc.verifier.spread import distances
from regionc.verifier.stepwise import StepChecker
from regionc.verifier.undefined import undefined_elements

_build_fused = partial(build, options=Options())
_ONE_BY_ONE = 32
"""How many ops are added one at a time before the search gallops. Each try costs a compilation."""


class Blame(NamedTuple):
    """`evidence` is what goes wrong in the smallest graph that shows the fault."""

    node: Node
    is_geometry: bool
    evidence: str


class _Fault(NamedTuple):
    """The node of the first wrong result of a plan, and what is wrong."""

    node: Node
    evidence: str


def wrong_alone(graph: Graph, inputs: Mapping[str, Array], among: Container[Node], backend: str) -> Blame | None:
    """The first op that is wrong alone, on its true operands. No error before it can hide or mimic its own."""
    right: set[Hashable] = set()
    for node, operands, _ in evaluate_each(graph, inputs):
        if node not in among or not node.operands or node.op.kind == "call" or _signature(node) in right:
            continue
        values = dict(zip(node.operands, operands, strict=True))
        if fault := _fault([node], _results(node), values, build_verbatim, backend):
            return Blame(node, True, fault.evidence)
        if moved_operands(node):  # what it does cannot depend on values
            right.add(_signature(node))
    return None


def _signature(node: Node) -> Hashable:
    """What a geometry computer sees of a node alone: its inputs and constants, and the types of other operands."""
    return node.op, *(operand.type if operand.node.operands else operand for operand in node.operands)


def _results(node: Node) -> list[Result]:
    return [Result(node, position) for position in range(len(node.types))]


def wrong_fusion(
    graph: Graph, inputs: Mapping[str, Array], wrong: Sequence[Result], operands: Sequence[Result]
) -> Blame | None:
    """The op that first makes a fused plan wrong, by bisection.

    The search starts with the ops of one step, between its `operands` and its `wrong` results. It widens if the
    fault needs more of the graph around it.
    """
    return (
        _search(graph, inputs, wrong, stops=operands)
        or _search(graph, inputs, wrong)
        or _search(graph, inputs, list(outputs_of(graph).values()))
    )


def _search(
    graph: Graph, inputs: Mapping[str, Array], results: Sequence[Result], stops: Sequence[Result] = ()
) -> Blame | None:
    """Among the ops between `stops`, which are given their true values, and `results`."""
    given = evaluate(with_outputs(graph, stops), inputs)
    values = dict(zip(stops, given.values(), strict=True)) | input_values(graph, inputs)
    needed = set(ancestry(results, values))
    nodes = [node for node in graph._dag if node in needed]

    @cache
    def fused_fault(count: int) -> _Fault | None:
        return _fault(nodes[:count], list(_ends(nodes, count, results)), values, _build_fused)

    if not nodes or not fused_fault(len(nodes)):
        return None
    count = _least_wrong(lambda count: fused_fault(count) is not None, len(nodes))
    fault = fused_fault(count)
    assert fault
    ends = list(_ends(nodes, count, results))
    # A geometry computer may act otherwise when it sees what lies before it.
    if _fault(nodes[:count], ends, values, build_verbatim):
        return Blame(fault.node, True, fault.evidence)
    part = _excerpt(nodes[:count], ends, values)
    return wrong_zero(part.graph, part.inputs(values)) or Blame(fault.node, False, fault.evidence)


def wrong_zero(graph: Graph, inputs: Mapping[str, Array]) -> Blame | None:
    """The first op that gives a zero the wrong sign, if that changes an output.

    Such an op passes when it is judged alone, as 0 equals −0. Its error shows only when it is fused with a reader
    that tells them apart, such as a division.
    """
    outputs = evaluate(graph, inputs)
    for node, operands, results in evaluate_each(graph, inputs):
        if not node.operands or node.op.kind == "call" or len(results) != 1:
            continue
        (expected,) = results
        if expected.dtype.kind != "f" or not (expected == 0).any():
            continue
        actual = _run_alone(node, operands).reshape(expected.shape)
        is_flipped = (expected == 0) & (actual == 0) & (np.signbit(expected) != np.signbit(actual))
        is_flipped &= ~undefined_elements(node, operands, expected)
        if is_flipped.any() and _changes(outputs, graph, inputs, node, np.where(is_flipped, actual, expected)):
            first = int(is_flipped.argmax())
            place = f"{node.name}{index_of(first, expected.shape)}"
            return Blame(node, True, f"{place} should be {show(expected, first)}, but is {show(actual, first)}")
    return None


def _run_alone(node: Node, operands: list[Array]) -> Array:
    """A node's one result, from its own geometry."""
    values = dict(zip(node.operands, operands, strict=True))
    part = _excerpt([node], _results(node), values)
    (result,) = Executable(build_verbatim(part.graph).program).run(part.inputs(values), backend="numpy").values()
    return np.asarray(result)


def _changes(outputs: Results, graph: Graph, inputs: Mapping[str, Array], node: Node, result: Array) -> bool:
    """Whether the outputs change if `node` gives `result`."""

    def evaluator(other: Node, operands: list[Array]) -> tuple[Array, ...]:
        return (result,) if other is node else evaluate_node(other, operands)

    moved = distances(graph, inputs, outputs, evaluator)
    return moved is None or any(by.any() for by in moved.values())


def _least_wrong(is_wrong: Callable[[int], bool], total: int) -> int:
    """How many ops it takes to go wrong, given that all `total` do.

    A later fusion can undo the error of an earlier one, so the search starts op by op, and then gallops.
    """
    right, count = 0, 1
    while not is_wrong(count):
        right = count
        count = min(count + 1 if count < _ONE_BY_ONE else 2 * count, total)
    return bisect_left(range(count), True, lo=right + 1, key=is_wrong)


def _ends(nodes: list[Node], count: int, results: Sequence[Result]) -> Iterator[Result]:
    """The outputs of the first `count` nodes. What they read themselves is left out, so that it is still fused."""
    first = set(nodes[:count])
    inner = {operand for node in first for operand in node.operands}
    later = (operand for node in nodes[count:] for operand in node.operands if operand not in inner)
    return (result for result in dict.fromkeys([*results, *later]) if result.node in first)


def _fault(
    nodes: Sequence[Node],
    results: Sequence[Result],
    values: Mapping[Result, Array],
    compiler: Callable[[Graph], Built],
    backend: str = "numpy",
) -> _Fault | None:
    """Plan some nodes as a graph of their own, and check that plan."""
    part = _excerpt(nodes, results, values)
    try:
        built = compiler(part.graph)
        validate(built.program)
    except MISCOMPILED as error:
        return _Fault(nodes[-1], f"it gives no valid plan: {error}")
    finding = first_wrong_step(StepChecker(read_built(part.graph, built)), part.inputs(values), backend)
    if finding is None:
        return None
    node = part.originals[finding.tensor].node if finding.tensor in part.graph.outputs else nodes[-1]
    return _Fault(node, finding.text)


def _excerpt(nodes: Sequence[Node], results: Sequence[Result], known: Container[Result]) -> Excerpt:
    given = dict.fromkeys(operand for node in nodes for operand in node.operands if operand in known)
    return excerpt(nodes, results, given)
