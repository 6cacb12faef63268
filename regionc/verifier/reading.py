"""Which result of the graph each tensor of a plan holds.

Neither a tensor's name nor a Region's `ops` is evidence. A plan whose steps line up with those that the compiler
writes is read as that one. In any other, tensors are recognised by their values.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from regionc.errors import PlanError, RegioncError
from regionc.graph.evaluate import evaluate_each
from regionc.graph.graph import Graph, Result
from regionc.ir.formula import Term
from regionc.ir.program import Program
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, Nest, RasterStep, ScatterStep, Step
from regionc.ir.types import Array, TensorType
from regionc.passes.pipeline import Built, build
from regionc.plan.dtypes import dtype_name
from regionc.regions.region import box_of
from regionc.verifier.compare import agreement
from regionc.verifier.excerpts import label, outputs_of
from regionc.verifier.stepping import Stepper
from regionc.verifier.trials import NO_VERDICT

MISCOMPILED = (PlanError, AssertionError)
"""How the compiler fails when a pass is wrong: the validator refuses its plan, or one of its invariants breaks."""
_SKETCH = 64


class Reading(NamedTuple):
    """`graph` is simplified. Each tensor in `holds` should hold that result, in flat order."""

    graph: Graph
    program: Program
    holds: dict[str, Result]
    edited: list[int] | None
    """The steps that are not as the compiler writes them. None if the plan's steps do not line up with its."""

    @property
    def is_own(self) -> bool:
        """Whether it is the compiler's plan, apart from names and places in the arena."""
        return self.edited == []


def read_built(graph: Graph, built: Built) -> Reading:
    """The compiler simplifies a graph into nodes of its own, which have the same names."""
    nodes = {node.name: node for node in graph._dag}
    written = {name for step in built.program.steps for name in step.writes}
    holds = {name: Result(nodes[node.name], k) for name, (node, k) in built.holds.items() if name in written}
    return Reading(graph, built.program, holds | outputs_of(graph), [])


def read_plan(graph: Graph, program: Program, inputs: Mapping[str, Array]) -> Reading:
    for fused in (True, False):
        try:
            own = read_built(graph, build(graph, fused=fused))
        except MISCOMPILED:
            continue
        if _outline(program) == _outline(own.program):
            pairs = list(zip(program.steps, own.program.steps, strict=True))
            twins = {name: twin for a, b in pairs for name, twin in zip(a.writes, b.writes, strict=True)}
            holds = {name: own.holds[twin] for name, twin in twins.items() if twin in own.holds}
            contents = zip(_contents(program), _contents(own.program), strict=True)
            edited = [number for number, (a, b) in enumerate(contents) if a != b]
            return Reading(graph, program, holds | outputs_of(graph), edited)
    return Reading(graph, program, _recognised(graph, program, inputs) | outputs_of(graph), None)


def _kind(type: TensorType) -> tuple[int, str]:
    return type.size, dtype_name(type.dtype)


def _outline(program: Program) -> list[Hashable]:
    """Each step's kind, the types that it writes, and which outputs those are."""
    outputs = set(program.outputs)
    types = {name: (buffer.type.shape, dtype_name(buffer.type.dtype)) for name, buffer in program.tensors.items()}
    return [(step.kind, *((types[name], name in outputs and name) for name in step.writes)) for step in program.steps]


def _contents(program: Program) -> Iterator[object]:
    """What each step does, with its tensors identified by their writers or their data."""
    keys: dict[str, object] = {name: (name, program.tensors[name].layout) for name in program.inputs}
    keys |= {name: b.data.tobytes() for name, b in program.tensors.items() if b.data is not None}

    def term(term: Term, nest: Nest) -> object:
        attr = term.attr
        if term.op == "index":
            attr = attr.extent, attr.wraps
        elif term.op == "read":
            attr = keys[attr.origin], nest.box.affines[attr.form], attr.digits
        return term.op, dtype_name(term.dtype), term.args, attr

    def nests(group: tuple[Nest, ...]) -> object:
        return [
            (n.box.counts, n.box.affines[0], n.reduced, n.tiled, [term(t, n) for t in n.formula.terms]) for n in group
        ]

    def content(step: Step) -> object:
        if isinstance(step, KernelStep | CallStep):
            bindings = [[(name, keys[t], shape) for name, t, shape in side] for side in (step.inputs, step.outputs)]
            return bindings, step.model if isinstance(step, CallStep) else (step.algorithm, step.parameters)
        regions = [(keys[region.origin], box_of(region)) for region in step.regions]
        if isinstance(step, ScatterStep):
            return regions, keys[step.rows], keys[step.updates], step.width, step.reduction
        if isinstance(step, RasterStep):
            return regions
        return regions, nests(step.nests), [nests(stage.nests) for stage in step.stages], step.tiles

    for number, step in enumerate(program.steps):
        scratch = step.scratch if isinstance(step, ComputeStep) else []
        keys |= {name: (number, k) for k, name in enumerate([*step.writes, *scratch])}
        yield content(step)


def _sketch(array: Array) -> Array:
    """A few elements, from places that depend only on the size."""
    return np.asarray(array.flat[np.random.default_rng(0).integers(0, array.size, _SKETCH)])


def _recognised(graph: Graph, program: Program, inputs: Mapping[str, Array]) -> dict[str, Result]:
    """For each tensor, the result that most of its sketch agrees with. Its name only chooses among equals."""
    sketches: dict[tuple[int, str], dict[bytes, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for node, _, arrays in evaluate_each(graph, inputs):
        for position, (type, array) in enumerate(zip(node.types, arrays, strict=True)):
            if type.is_static and type.size:
                sketches[_kind(type)][_sketch(array).tobytes()].append(Result(node, position))
    holds: dict[str, Result] = {}
    try:
        for results in Stepper(program).run(inputs, "numpy"):
            for name, array in results.items():
                if not (known := sketches.get(_kind(program.tensors[name].type))):
                    continue
                sketch = _sketch(array)
                if not (found := known.get(sketch.tobytes())):
                    shares = agreement(np.frombuffer(b"".join(known), sketch.dtype).reshape(-1, _SKETCH), sketch)
                    best = [group for group, share in zip(known.values(), shares == shares.max(), strict=True) if share]
                    found = [result for group in best for result in group] if shares.max() > 0.5 else []
                if found:
                    holds[name] = next((result for result in found if label(result) == name), found[0])
    except NO_VERDICT:
        raise
    except RegioncError:  # the comparison of the whole plan reports it
        pass
    return holds
