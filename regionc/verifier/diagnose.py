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
"""How many of a step's other ops are named, so that they fit on a line."""


def diagnose(checker: StepChecker, trial: Trial, backend: str | None) -> Iterator[str]:
    """`backend` got `trial` wrong. Without one, a raster step failed its proof."""
    reading = checker.reading
    other = "native" if backend == "numpy" else "numpy"
    if backend and checker.run(trial, other).ok:
        finding = first_misrun_step(checker, trial.inputs, backend, other)
        if blame := wrong_alone(reading.graph, trial.inputs, _suspects(checker, finding), backend):
            yield f"first wrong op: {titled(blame.node)}"
        else:
            yield from _step_ops(reading, finding)
        yield f"at fault: the {backend} executor, as the {other} executor gets the same plan right"
    else:
        finding = first_wrong_step(checker, trial.inputs, "numpy")
        if reading.is_own or _compiler_fails(checker.own, trial):
            yield from _compiler_fault(checker, trial.inputs, finding)
        else:
            yield from _step_ops(reading, finding)
            yield "at fault: the given plan, as the one that regionc compiles is right"
    if finding:
        yield from _place(reading, finding)


def diagnose_refusal(graph: Graph, inputs: Mapping[str, Array]) -> Iterator[str]:
    """Why a simplified graph does not compile."""
    outputs = list(outputs_of(graph).values())
    blame = wrong_alone(graph, inputs, graph._dag, "numpy") or wrong_fusion(graph, inputs, outputs, [])
    if blame:
        yield from _blamed(blame)


def _compiler_fails(own: StepChecker | None, trial: Trial) -> bool:
    """If regionc compiles no plan, the given one is not its work."""
    return own is not None and (bool(prove_rasters(own.reading).wrong) or not own.run(trial, "numpy").ok)


def _suspects(checker: StepChecker, finding: Finding | None) -> Container[Node]:
    """The nodes of the wrong step, or else all."""
    if finding and checker.reading.is_own and finding.tensor in checker.segments:
        return set(checker.segments[finding.tensor].nodes)
    return checker.reading.graph._dag


def _compiler_fault(checker: StepChecker, inputs: Mapping[str, Array], finding: Finding | None) -> Iterator[str]:
    reading = checker.reading
    blame = wrong_alone(reading.graph, inputs, _suspects(checker, finding), "numpy")
    if not blame and finding and finding.tensor in reading.holds:
        wrong = reading.holds[finding.tensor].result
        blame = wrong_fusion(reading.graph, inputs, [wrong], _operands(reading, finding))
    if not blame:
        blame = wrong_alone(reading.graph, inputs, reading.graph._dag, "numpy")
    if blame:
        yield from _blamed(blame)
    else:
        yield from _step_ops(reading, finding)
        yield "at fault: the compiler, though neither one op's geometry nor one fusion shows it"


def _blamed(blame: Blame) -> Iterator[str]:
    yield f"first wrong op: {titled(blame.node)}"
    if blame.is_geometry:
        yield f"at fault: its own geometry; with nothing fused, {blame.evidence}"
    else:
        yield f"at fault: fusion, as its own geometry is right; fused up to this op, {blame.evidence}"


def _operands(reading: Reading, finding: Finding) -> list[Result]:
    """The results that the wrong step reads."""
    holds = reading.holds
    read = (holds[name].result for name in reading.program.steps[finding.step].reads if name in holds)
    return [result for result in dict.fromkeys(read) if result != holds[finding.tensor].result]


def _step_ops(reading: Reading, finding: Finding | None) -> Iterator[str]:
    """A step does all its ops at once, so the first result that can be seen to be wrong is that of the last."""
    if finding is None:
        return
    if finding.tensor not in reading.holds:
        if finding.ops:
            yield f"first wrong op: {finding.ops[-1]}"
        return
    result = reading.holds[finding.tensor].result
    earlier = {name for step in reading.program.steps[: finding.step] for name in step.writes}
    stops = {reading.holds[name].result for name in earlier & reading.holds.keys()}
    before = [node.name for node in ancestry([result], stops)[:-1] if node.operands]
    if len(before) > _MAX_OPS:
        before = ["…", *before[-_MAX_OPS:]]
    fused = f", which is fused with {', '.join(before)}" if before else ""
    yield f"first wrong op: {titled(result.node)}{fused}"


def titled(node: Node) -> str:
    return f"{node.name} ({node.op.kind})"


def _place(reading: Reading, finding: Finding) -> Iterator[str]:
    steps = reading.program.steps
    part = f", {finding.part}" if finding.part else ""
    yield f"step {finding.step} ({steps[finding.step].kind}){part}: {finding.text}"
    if reading.edited and finding.step not in reading.edited:
        yield f"step {reading.edited[0]} is the first that is not as regionc writes it"
    elif reading.edited is None:
        yield from _earliest_unrecognised(reading, finding.step)


def _earliest_unrecognised(reading: Reading, wrong_step: int) -> Iterator[str]:
    """A tensor that holds no known result was not judged, so the wrong step may only have passed its error on."""
    steps = reading.program.steps
    needed = set(steps[wrong_step].reads)
    hint = ""
    for number in reversed(range(wrong_step)):
        if unknown := [name for name in steps[number].writes if name in needed and name not in reading.holds]:
            needed.update(steps[number].reads)
            hint = f"the fault may lie as early as step {number}, whose {unknown[0]!r} matches no result in the graph"
    if hint:
        yield hint
