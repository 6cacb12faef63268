"""Checking the graph itself: against the calls that built it, against its model, and against its simplified form."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from regionc.api.verify.compare import Allowance, Comparison, Errors, compare
from regionc.api.verify.excerpts import Segment, label, outputs_of, with_outputs
from regionc.api.verify.trials import Trial
from regionc.graph.claims import Testimony, Witness
from regionc.graph.evaluate import evaluate, evaluate_each
from regionc.graph.graph import Graph, Node, Result, live_nodes
from regionc.graph.types import Array


class Hearing(NamedTuple):
    """`against` is the first testimony that the graph contradicts, and `silent` names those that gave no answer."""

    agreed: int
    errors: Errors
    silent: list[str]
    disputed: list[str]
    against: tuple[Testimony, Comparison] | None = None


def live_claims(graph: Graph) -> list[Witness]:
    live = set(live_nodes(graph, outputs_of(graph).values()))
    return [claim for claim in graph._claims if any(result.node in live for result in claim.results)]


def hear(graph: Graph, inputs: Mapping[str, Array], witnesses: Iterable[Witness]) -> Hearing:
    """Each witness is given the graph's own values, so an error shows where it is made, and nowhere later."""
    agreed, errors, silent, disputed = 0, Errors(), [], []
    known = {tensor._result: inputs[name] for name, tensor in graph.inputs.items()}
    for witness, values in _when_ready(graph, inputs, list(witnesses)):
        for testimony in witness.testify(values):
            if testimony.is_disputed:
                disputed.append(testimony.name)
            elif (comparison := _compared(testimony, known | values)) is None:
                silent.append(testimony.name)
            elif comparison.ok:
                agreed, errors = agreed + 1, errors.join(comparison.errors)
            else:
                return Hearing(agreed, errors, silent, disputed, (testimony, comparison))
    return Hearing(agreed, errors, silent, disputed)


def _when_ready(
    graph: Graph, inputs: Mapping[str, Array], witnesses: list[Witness]
) -> Iterator[tuple[Witness, dict[Result, Array]]]:
    """Each witness with the values that it needs. No value is kept for longer than that."""
    order = {node: number for number, node in enumerate(graph._dag)}
    waiting: dict[Node | None, list[Witness]] = defaultdict(list)
    for witness in witnesses:
        waiting[max((result.node for result in witness.needs), key=order.__getitem__, default=None)].append(witness)
    readers = Counter(result for witness in witnesses for result in witness.needs)
    needed = with_outputs(graph, {str(k): result for k, result in enumerate(readers)})

    yield from ((witness, {}) for witness in waiting[None])
    values: dict[Result, Array] = {}
    for node, _, arrays in evaluate_each(needed, inputs):
        values |= {Result(node, k): array for k, array in enumerate(arrays) if readers[Result(node, k)]}
        for witness in waiting[node]:
            yield witness, {result: values[result] for result in witness.needs}
            for result in witness.needs:
                readers[result] -= 1
                if not readers[result]:
                    del values[result]


def _compared(testimony: Testimony, values: Mapping[Result, Array]) -> Comparison | None:
    """None if the witness has no answer."""
    answers = iter(testimony.answers)
    if (first := next(answers, None)) is None:
        return None
    if len(first) != len(testimony.actual):
        return Comparison(f"expected {len(first)} results, got {len(testimony.actual)}")
    if (exactly := compare(dict(zip(testimony.actual, first, strict=True)), testimony.actual)).ok:
        return exactly

    if not testimony.results:
        return _within(first, testimony, None)
    segment = Segment(dict(zip(testimony.actual, testimony.results, strict=True)), testimony.operands)
    trial = Trial(segment.graph, segment.inputs(values))
    comparison = _within(first, testimony, trial)
    if not comparison.ok and any(node.op.is_approximate for node in segment.nodes):
        return next((other for answer in answers if (other := _within(answer, testimony, trial)).ok), comparison)
    return comparison


def _within(answer: Sequence[Array], testimony: Testimony, trial: Trial | None) -> Comparison:
    """`trial` has the nodes that gave the graph's values. Movement has no tolerance, but any NaN is as good as any."""
    errors = Errors()
    for name, expected in zip(testimony.actual, answer, strict=True):
        allowance = trial.allowance(name, is_foreign=True) if trial else Allowance(is_foreign=True)
        allowance = allowance._replace(absolute=testimony.slack) if allowance else Allowance()
        comparison = compare({name: expected}, testimony.actual, allowance)
        errors = errors.join(comparison.errors)
        if not comparison.ok:
            return comparison
    return Comparison("", errors)


def missimplified(trial: Trial, simplified: Graph) -> tuple[Node, Comparison] | None:
    """The first node whose meaning changed when equal nodes were merged and constants folded."""
    live = live_nodes(trial.graph, outputs_of(trial.graph).values())
    kept = {node.name: node for node in simplified._dag}
    if all(node.name in kept and kept[node.name].op is node.op for node in live):
        return None
    whole = compare(trial.expected, evaluate(simplified, trial.inputs), Allowance())
    if whole.ok:
        return None
    after = {node.name: arrays for node, _, arrays in evaluate_each(simplified, trial.inputs)}
    for node, _, arrays in evaluate_each(trial.graph, trial.inputs):
        if len(after.get(node.name, ())) == len(arrays):
            names = [label(Result(node, position)) for position in range(len(arrays))]
            before, now = (dict(zip(names, side, strict=True)) for side in (arrays, after[node.name]))
            if not (comparison := compare(before, now, Allowance())).ok:
                merged = (operand.node for operand in node.operands if operand.node.name not in after)
                return next((other for other in merged if other.operands), node), comparison
    return outputs_of(trial.graph)[whole.name].node, whole
