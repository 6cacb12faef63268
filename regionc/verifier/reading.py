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
from regionc.graph.graph import Graph
from regionc.graph.node import Result
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.terms import Read
from regionc.ir.types import Array, TensorType
from regionc.passes.assemble import Built
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.plan.dtypes import dtype_name
from regionc.verifier.compare import agreement
from regionc.verifier.excerpts import outputs_of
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
            own = read_built(graph, build(graph, Options(across_ops=fused)))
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

    for number, step in enumerate(program.steps):
        keys |= {name: (number, k) for k, name in enumerate([*step.writes, *step.scratch])}
        bindings = [(name, keys[tensor], shape) for name, tensor, shape in step.bindings]
        stages = [(stage.tiles, [_nest_content(nest, keys) for nest in stage.nests]) for stage in step.stages]
        yield step.settings, bindings, stages


def _nest_content(nest: Nest[str], keys: Mapping[str, object]) -> object:
    if nest.is_region:  # a plan file gives it three axes at least
        nest = nest.over(nest.box.squeezed())
    terms: list[object] = []
    for term in nest.formula.blaming("").terms:
        dtype = dtype_name(term.dtype)
        terms.append(
            (dtype, keys[term.buffer], nest.address(term), term.indices)
            if isinstance(term, Read)
            else (dtype, *term[1:])
        )
    return nest.counts, nest.dst, nest.reduced, nest.tiled, nest.update, terms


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
                    holds[name] = next((result for result in found if result.label == name), found[0])
    except NO_VERDICT:
        raise
    except RegioncError:  # the comparison of the whole plan reports it
        pass
    return holds
