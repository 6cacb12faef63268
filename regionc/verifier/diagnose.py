"""From a failed comparison to its cause, in words."""

from collections.abc import Container, Iterator, Mapping

from regionc.graph.graph import Graph
from regionc.graph.node import Node, Result
from regionc.ir.types import Array
from regionc.verifier.blame import Blame, wrong_alone, wrong_fusion
from regionc.verifier.excerpts import ancestry, outputs_of
from regionc.verifier.locate import Finding, first_misrun_step, first_wrong_step
from regionc.verifier.rasters import prove_rasters
from regionc.verifier.reading import Reading
from regionc.verifier.stepwise import StepChecker
from regionc.verifier.trials import Trial

_MAX_OPS = 8


def diagnose(checker: StepChecker, trial: Trial, backend: str | None) -> Iterator[str]:
    """`backend` got `trial` wrong. Without one, a raster step failed its proof."""
    reading, other = checker.reading, "native" if backend == "numpy" else "numpy"
    if backend and checker.run(trial, other).ok:
        finding = first_misrun_step(checker, trial.inputs, backend, other)
        if blame := wrong_alone(reading.graph, trial.inputs, _nodes(checker, finding), backend):
            yield f"first wrong op: {titled(blame.node)}"
        elif finding:
            yield from _step_ops(reading, finding)
        yield f"at fault: the {backend} executor, as the {other} executor gets the same plan right"
    else:
        finding = first_wrong_step(checker, trial.inputs, "numpy")
        if reading.is_own or _compiler_fails(checker.own, trial):
            yield from _compiler_fault(checker, trial.inputs, finding)
        else:
            yield from _step_ops(reading, finding) if finding else ()
            yield "at fault: the given plan, as the one that regionc compiles is right"
    if finding:
        yield from _place(reading, finding)


def diagnose_refusal(graph: Graph, inputs: Mapping[str, Array]) -> Iterator[str]:
    """Why a simplified graph does not compile."""
    blame = wrong_alone(graph, inputs, graph._dag, "numpy")
    if blame := blame or wrong_fusion(graph, inputs, list(outputs_of(graph).values()), []):
        yield from _blamed(blame)


def _compiler_fails(own: StepChecker | None, trial: Trial) -> bool:
    """If regionc compiles no plan, the given one is not its work."""
    return own is not None and (bool(prove_rasters(own.reading).wrong) or not own.run(trial, "numpy").ok)


def _nodes(checker: StepChecker, finding: Finding | None) -> Container[Node]:
    """Those of the wrong step, or else all."""
    is_known = finding and checker.reading.is_own and finding.tensor in checker.segments
    return set(checker.segments[finding.tensor].nodes) if finding and is_known else checker.reading.graph._dag


def _compiler_fault(checker: StepChecker, inputs: Mapping[str, Array], finding: Finding | None) -> Iterator[str]:
    reading = checker.reading
    blame = wrong_alone(reading.graph, inputs, _nodes(checker, finding), "numpy")
    if not blame and finding and finding.tensor in reading.holds:
        blame = wrong_fusion(reading.graph, inputs, [reading.holds[finding.tensor]], _operands(reading, finding))
    if blame := blame or wrong_alone(reading.graph, inputs, reading.graph._dag, "numpy"):
        yield from _blamed(blame)
    else:
        yield from _step_ops(reading, finding) if finding else ()
        yield "at fault: the compiler, though neither one op's geometry nor one fusion shows it"


def _blamed(blame: Blame) -> Iterator[str]:
    yield f"first wrong op: {titled(blame.node)}"
    if blame.is_geometry:
        yield f"at fault: its own geometry; with nothing fused, {blame.evidence}"
    else:
        yield f"at fault: fusion, as its own geometry is right; fused up to this op, {blame.evidence}"


def _operands(reading: Reading, finding: Finding) -> list[Result]:
    """The results that the wrong step reads."""
    held = (reading.holds.get(name) for name in reading.program.steps[finding.step].reads)
    return [result for result in dict.fromkeys(held) if result and result != reading.holds.get(finding.tensor)]


def _step_ops(reading: Reading, finding: Finding) -> Iterator[str]:
    """A step does all its ops at once, so the first result that can be seen to be wrong is that of the last."""
    if finding.tensor not in reading.holds:
        yield from (f"first wrong op: {name}" for name in finding.ops[-1:])
        return
    result = reading.holds[finding.tensor]
    earlier = {name for step in reading.program.steps[: finding.step] for name in step.writes}
    stops = {reading.holds[name] for name in earlier & reading.holds.keys()}
    before = [node.name for node in ancestry([result], stops)[:-1] if node.operands]
    names = ", ".join(["…"] * (len(before) > _MAX_OPS) + before[-_MAX_OPS:])
    yield f"first wrong op: {titled(result.node)}" + f", which is fused with {names}" * bool(before)


def titled(node: Node) -> str:
    return f"{node.name} ({node.op.kind})"


def _place(reading: Reading, finding: Finding) -> Iterator[str]:
    steps = reading.program.steps
    part = f", {finding.part}" if finding.part else ""
    yield f"step {finding.step} ({steps[finding.step].kind}){part}: {finding.text}"
    if reading.edited and finding.step not in reading.edited:
        yield f"step {reading.edited[0]} is the first that is not as regionc writes it"
    elif reading.edited is None:
        needed, first = set(steps[finding.step].reads), None
        for number in reversed(range(finding.step)):
            if unknown := [name for name in steps[number].writes if name in needed and name not in reading.holds]:
                needed.update(steps[number].reads)
                first = number, unknown[0]
        if first:
            yield f"the fault may lie as early as step {first[0]}, whose {first[1]!r} matches no result in the graph"
