"""Finding the op at which the compiler goes wrong, and whether its own geometry or its fusion is at fault."""

from bisect import bisect_left
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple

from regionc.graph.evaluate import evaluate, evaluate_each
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.types import Array
from regionc.passes.assemble import Built
from regionc.passes.options import Options
from regionc.passes.pipeline import build, build_verbatim
from regionc.plan.validate import validate
from regionc.verifier.excerpts import ancestry, excerpt, outputs_of, with_outputs
from regionc.verifier.locate import first_wrong_step
from regionc.verifier.movement import moved_operands
from regionc.verifier.reading import MISCOMPILED, read_built
from regionc.verifier.stepwise import StepChecker

_build_fused = partial(build, options=Options())
_ONE_BY_ONE = 32


class Blame(NamedTuple):
    """`evidence` is what goes wrong in the smallest graph that shows the fault."""

    node: Node
    is_geometry: bool
    evidence: str


def wrong_alone(graph: Graph, inputs: Mapping[str, Array], among: Container[Node], backend: str) -> Blame | None:
    """The first op that is wrong alone, on its true operands. No error before it can hide or mimic its own."""
    right = set()
    for node, operands, _ in evaluate_each(graph, inputs):
        key = node.op, *(result if not result.node.operands else result.type for result in node.operands)
        if node not in among or not node.operands or node.op.kind == "call" or key in right:
            continue
        values = dict(zip(node.operands, operands, strict=True))
        if fault := _fault([node], [Result(node, k) for k in range(len(node.types))], values, build_verbatim, backend):
            return Blame(node, True, fault[1])
        if moved_operands(node):  # what it does cannot depend on values
            right.add(key)
    return None


def wrong_fusion(
    graph: Graph, inputs: Mapping[str, Array], wrong: Sequence[Result], operands: Sequence[Result]
) -> Blame | None:
    """The op that first makes a fused plan wrong, by bisection.

    The search starts with the ops of one step, between its `operands` and its `wrong` results. It widens if the
    fault needs more of the graph around it.
    """
    for results, stops in ((wrong, operands), (wrong, []), (list(outputs_of(graph).values()), [])):
        given = evaluate(with_outputs(graph, {str(k): result for k, result in enumerate(stops)}), inputs)
        values = dict(zip(stops, given.values(), strict=True))
        values |= {tensor._result: inputs[name] for name, tensor in graph.inputs.items()}
        needed = set(ancestry(results, values))
        if blame := _bisect([node for node in graph._dag if node in needed], results, values):
            return blame
    return None


def _bisect(nodes: list[Node], results: Sequence[Result], values: Mapping[Result, Array]) -> Blame | None:
    @cache
    def fault(count: int, compiler: Callable[[Graph], Built] = _build_fused) -> tuple[Node, str] | None:
        return _fault(nodes[:count], list(_ends(nodes, count, results)), values, compiler)

    if not nodes or not fault(len(nodes)):
        return None
    # A later fusion can undo the error of an earlier one, so the search starts op by op, and then gallops.
    right, count = 0, 1
    while not fault(count):
        right, count = count, min(count + 1 if count < _ONE_BY_ONE else 2 * count, len(nodes))
    count = bisect_left(range(count), True, lo=right + 1, key=lambda count: fault(count) is not None)
    found = fault(count)
    assert found
    # A geometry computer may act otherwise when it sees what lies before it.
    return Blame(found[0], fault(count, build_verbatim) is not None, found[1])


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
) -> tuple[Node, str] | None:
    """Plan some nodes as a graph of their own. Gives the node of the first wrong result, and what is wrong."""
    given = dict.fromkeys(operand for node in nodes for operand in node.operands if operand in values)
    graph, meant = excerpt(nodes, results, given)
    try:
        built = compiler(graph)
        validate(built.program)
    except MISCOMPILED as error:
        return nodes[-1], f"it gives no valid plan: {error}"
    inputs = {name: values[meant[name]] for name in graph.inputs}
    finding = first_wrong_step(StepChecker(read_built(graph, built)), inputs, backend)
    if finding is None:
        return None
    return meant[finding.tensor].node if finding.tensor in graph.outputs else nodes[-1], finding.text
