"""Checking the graph itself: against its simplified form, against the calls that built it, and against its model."""

from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from functools import partial
from itertools import chain, tee

from regionc.errors import OutOfMemoryError, RegioncError
from regionc.graph.evaluate import evaluate, evaluate_each
from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.types import Array
from regionc.verifier.compare import Allowance, Comparison, Results, compare, measure
from regionc.verifier.diagnose import titled
from regionc.verifier.excerpts import needed_nodes, outputs_of
from regionc.verifier.oracles import Agreement, consult, live_claims
from regionc.verifier.report import Check, listed
from regionc.verifier.spread import fusion_radii, jitter_radii
from regionc.verifier.trials import Trial
from regionc.verifier.undefined import undefined_radii


def check_simplified(trial: Trial, simplified: Graph) -> Iterator[Check]:
    if found := _missimplified(trial, simplified):
        node, comparison = found
        blame = _blame(titled(node), "the merging of equal ops or the folding of constants")
        yield Check(False, "the simplified graph", comparison.detail, blame)


def check_calls(trial: Trial) -> Iterator[Check]:
    agreement = consult(trial.graph, trial.inputs, live_claims(trial.graph))
    yield from _reported(agreement, "the calls that built it", "how regionc turns this call into ops")


def check_model(trial: Trial, outputs: Mapping[str, Results]) -> Iterator[Check]:
    """`outputs` has each executor's."""
    agreement = consult(trial.graph, trial.inputs, trial.graph._local_oracles())
    cause = "the import, as onnxruntime runs this node otherwise on the same operands"
    yield from _reported(agreement, "onnxruntime, node by node", cause)
    if not agreement.mismatch:
        for name in trial.graph._oracles:
            yield from _whole_model(trial, name, outputs, agreement.departures)


def _blame(op: str, cause: str) -> list[str]:
    return [f"first wrong op: {op}", f"at fault: {cause}"]


def _reported(agreement: Agreement, oracle: str, cause: str) -> Iterator[Check]:
    title = f"the graph against {oracle}"
    if agreement.mismatch:
        expectation, comparison = agreement.mismatch
        yield Check(False, title, comparison.detail, _blame(f"{expectation.name} ({expectation.kind})", cause))
        return
    if agreement.agreed:
        yield Check(True, title, f"{agreement.agreed} of {agreement.agreed} agree; {agreement.errors}")
    if agreement.departures:
        yield Check(None, title, _departed(agreement.departures))
    if agreement.unanswered:
        yield Check(None, title, f"no answer for {len(agreement.unanswered)}: {listed(agreement.unanswered)}")


def _departed(departures: Mapping[str, list[str]]) -> str:
    return "; ".join(f"it {reason} in {listed(names)}" for reason, names in departures.items())


def _whole_model(
    trial: Trial, oracle: str, outputs: Mapping[str, Results], departures: Mapping[str, list[str]]
) -> Iterator[Check]:
    try:
        expected = trial.graph._oracles[oracle](trial.inputs)
    except OutOfMemoryError:
        raise
    except RegioncError as error:
        yield Check(None, f"the whole model in {oracle}", str(error))
        return
    is_exact = trial.is_exact and trial.graph._rounded.isdisjoint(needed_nodes(trial.graph))
    allowance = None if is_exact else _model_allowance(trial, expected)
    blame = [f"at fault: {oracle} or the import; the plan does what its graph means"]
    for backend, actual in outputs.items():
        title = f"{backend} executor against {oracle}"
        if departures:
            yield Check(None, title, f"{_departed(departures)}; {measure(expected, actual).size}")
        else:
            comparison = compare(expected, actual, allowance)
            yield Check(comparison.ok, title, comparison.detail, blame)


def _model_allowance(trial: Trial, expected: Results) -> Allowance:
    jitter = jitter_radii(trial.graph, trial.inputs, trial.expected)
    undefined = undefined_radii(trial.graph, trial.inputs, trial.expected)
    # Each copy of a tee reads from the start, so the executors share the runs that these radii cost.
    (radii,) = tee(chain(jitter, undefined, fusion_radii(trial.graph, trial.inputs, expected)), 1)
    return Allowance(partial(copy, radii), is_foreign=True, tolerance=max(trial.tolerances.values()))


def _missimplified(trial: Trial, simplified: Graph) -> tuple[Node, Comparison] | None:
    """The first node whose meaning changed when equal nodes were merged and constants folded."""
    kept = {node.name: node for node in simplified._dag}
    if all(node.name in kept and kept[node.name].op is node.op for node in needed_nodes(trial.graph)):
        return None
    whole = compare(trial.expected, evaluate(simplified, trial.inputs), Allowance())
    if whole.ok:
        return None
    after = {node.name: arrays for node, _, arrays in evaluate_each(simplified, trial.inputs)}
    for node, _, arrays in evaluate_each(trial.graph, trial.inputs):
        if len(after.get(node.name, ())) != len(arrays):
            continue
        comparison = compare(_labelled(node, arrays), _labelled(node, after[node.name]), Allowance())
        if not comparison.ok:
            # An op that was merged away has no results to compare, so its error shows in its reader.
            merged = (source for source, _ in node.operands if source.operands and source.name not in after)
            return next(merged, node), comparison
    return outputs_of(trial.graph)[whole.name].node, whole


def _labelled(node: Node, arrays: Iterable[Array]) -> Results:
    return {Result(node, position).label: array for position, array in enumerate(arrays)}
