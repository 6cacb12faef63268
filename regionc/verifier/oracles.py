"""Comparing a graph's values with what oracles expect of them, each on the graph's own operands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from regionc.graph.claims import Expectation, LocalOracle
from regionc.graph.evaluate import evaluate_each
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.types import Array
from regionc.verifier.compare import Allowance, Comparison, Errors, compare
from regionc.verifier.excerpts import Segment, input_values, needed_nodes, with_outputs
from regionc.verifier.trials import Trial


class Agreement(NamedTuple):
    """`mismatch` is the first expectation that is not met. `unanswered` names those that were not compared."""

    agreed: int
    errors: Errors
    unanswered: list[str]
    departures: dict[str, list[str]]
    """For each way in which the oracle is known to differ, the expectations that are met only apart from that."""
    mismatch: tuple[Expectation, Comparison] | None = None


def live_claims(graph: Graph) -> list[LocalOracle]:
    live = set(needed_nodes(graph))
    return [claim for claim in graph._claims if claim.is_of_a_write or any(r.node in live for r in claim.results)]


def consult(graph: Graph, inputs: Mapping[str, Array], oracles: Iterable[LocalOracle]) -> Agreement:
    """Each oracle is given the graph's own values, so an error shows where it is made, and nowhere later."""
    agreed, errors, unanswered = 0, Errors(), []
    departures: dict[str, list[str]] = defaultdict(list)
    known = input_values(graph, inputs)
    for oracle, values in _when_ready(graph, inputs, list(oracles)):
        for expectation in oracle.expectations(values):
            comparison = _compared(expectation, known | values)
            if comparison is None:
                unanswered.append(expectation.name)
            elif comparison.ok:
                agreed += 1
                errors = errors.join(comparison.errors)
            elif reason := _departure(expectation, known | values):
                departures[reason].append(expectation.name)
            else:
                return Agreement(agreed, errors, unanswered, departures, (expectation, comparison))
    return Agreement(agreed, errors, unanswered, departures)


def _departure(expectation: Expectation, values: Mapping[Result, Array]) -> str:
    """What the oracle is known to do otherwise, if everything else is as it says."""
    departure = expectation.departure()
    if departure is None:
        return ""
    answers = [list(answer) for answer in expectation.answers]
    for answer in answers:
        answer[departure.position] = np.ma.MaskedArray(answer[departure.position], departure.places)
    comparison = _compared(expectation._replace(answers=answers), values)
    return departure.reason if comparison and comparison.ok else ""


def _when_ready(
    graph: Graph, inputs: Mapping[str, Array], oracles: list[LocalOracle]
) -> Iterator[tuple[LocalOracle, dict[Result, Array]]]:
    """Each oracle with the values that it needs. No value is kept for longer than that."""
    order = {node: number for number, node in enumerate(graph._dag)}
    waiting: dict[Node | None, list[LocalOracle]] = defaultdict(list)
    for oracle in oracles:
        last_needed = max((result.node for result in oracle.needs), key=order.__getitem__, default=None)
        waiting[last_needed].append(oracle)
    readers = Counter(result for oracle in oracles for result in oracle.needs)

    for oracle in waiting[None]:
        yield oracle, {}
    values: dict[Result, Array] = {}
    for node, _, arrays in evaluate_each(with_outputs(graph, readers), inputs):
        values |= {Result(node, k): array for k, array in enumerate(arrays) if readers[Result(node, k)]}
        for oracle in waiting[node]:
            yield oracle, {result: values[result] for result in oracle.needs}
            for result in oracle.needs:
                readers[result] -= 1
                if not readers[result]:
                    del values[result]


def _compared(expectation: Expectation, values: Mapping[Result, Array]) -> Comparison | None:
    """None if the oracle has no answer."""
    answers = iter(expectation.answers)
    first = next(answers, None)
    if first is None:
        return None
    if len(first) != len(expectation.actual):
        return Comparison(f"expected {len(first)} results, got {len(expectation.actual)}")
    exactly = compare(dict(zip(expectation.actual, first, strict=True)), expectation.actual)
    if exactly.ok:
        return exactly

    if not expectation.results:
        return _within(first, expectation, None)
    segment = Segment(dict(zip(expectation.actual, expectation.results, strict=True)), expectation.operands)
    trial = Trial(segment.graph, segment.inputs(values))
    comparison = _within(first, expectation, trial)
    if not comparison.ok and any(node.op.is_approximate for node in segment.nodes):
        more_precise = (_within(answer, expectation, trial) for answer in answers)
        return next((other for other in more_precise if other.ok), comparison)
    return comparison


def _within(answer: Sequence[Array], expectation: Expectation, trial: Trial | None) -> Comparison:
    """`trial` has the nodes that gave the graph's values. Movement has no tolerance, but any NaN is as good as any."""
    errors = Errors()
    for name, expected in zip(expectation.actual, answer, strict=True):
        allowance = trial.allowance(name, is_foreign=True) if trial else Allowance(is_foreign=True)
        allowance = allowance._replace(absolute=expectation.slack) if allowance else Allowance()
        comparison = compare({name: expected}, expectation.actual, allowance)
        errors = errors.join(comparison.errors)
        if not comparison.ok:
            return comparison
    return Comparison("", errors)
