"""Which result of the graph each tensor of a plan holds.

Neither a tensor's name nor a Region's `ops` is evidence. A plan whose steps line up with those that the compiler
writes is read as that one. In any other, tensors are recognised by their values.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from regionc.errors import PlanError
from regionc.graph.graph import Graph
from regionc.graph.node import Result
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.steps import Step
from regionc.ir.terms import Read, Scalar
from regionc.ir.types import Array
from regionc.passes.assemble import Built
from regionc.passes.lowered import Held
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.plan.dtypes import dtype_name
from regionc.verifier.excerpts import outputs_of
from regionc.verifier.recognise import recognised

MISCOMPILED = (PlanError, AssertionError)
"""How the compiler fails when a pass is wrong: the validator refuses its plan, or one of its invariants breaks."""


class Reading(NamedTuple):
    """A plan's program, matched with the simplified graph that it should compute."""

    graph: Graph
    program: Program
    holds: dict[str, Held]
    """The result that each tensor should hold, and in what layout, where that is known."""
    edited: list[int] | None
    """The steps that are not as the compiler writes them. None if the plan's steps do not line up with its."""
    original: "Reading | None" = None
    """The compiler's plan that this one lines up with."""

    @property
    def is_own(self) -> bool:
        """Whether it is the compiler's plan, apart from names and places in the arena."""
        return self.edited == []

    def nodes_of(self, step: int) -> tuple[str, ...]:
        """Those that the compiler fused into a step. None are known if the plan's steps do not line up with its."""
        return () if self.edited is None else (self.original or self).program.steps[step].ops


def read_built(graph: Graph, built: Built) -> Reading:
    """The compiler simplifies a graph into nodes of its own, which have the same names."""
    nodes = {node.name: node for node in graph._dag}
    written = {name for step in built.program.steps for name in step.writes}
    holds = {
        name: Held(Result(nodes[result.node.name], result.position), moves)
        for name, (result, moves) in built.holds.items()
        if name in written
    }
    return Reading(graph, built.program, holds | _flat(outputs_of(graph)), edited=[])


def read_plan(
    graph: Graph, program: Program, inputs: Mapping[str, Array], originals: Iterable[Reading] = ()
) -> Reading:
    """`originals` are tried before the plans that the compiler writes for this graph."""
    for own in chain(originals, _own_readings(graph)):
        if _outline(program) == _outline(own.program):
            return _lined_up(program, own)
    return Reading(graph, program, _flat(recognised(graph, program, inputs) | outputs_of(graph)), edited=None)


def _own_readings(graph: Graph) -> Iterator[Reading]:
    for fused in (True, False):
        try:
            yield read_built(graph, build(graph, Options(across_ops=fused)))
        except MISCOMPILED:
            continue


def _flat(results: Mapping[str, Result]) -> dict[str, Held]:
    return {name: Held(result) for name, result in results.items()}


def _lined_up(program: Program, own: Reading) -> Reading:
    """Each step should write what the compiler's step in the same place writes."""
    holds = {
        name: own.holds[own_name]
        for step, own_step in zip(program.steps, own.program.steps, strict=True)
        for name, own_name in zip(step.writes, own_step.writes, strict=True)
        if own_name in own.holds
    }
    pairs = zip(contents(program), contents(own.program), strict=True)
    edited = [number for number, (content, own_content) in enumerate(pairs) if content != own_content]
    return Reading(own.graph, program, holds | _flat(outputs_of(own.graph)), edited, own)


def _outline(program: Program) -> list[Hashable]:
    """Each step's kind, the types that it writes, and which outputs those are."""

    def written(name: str) -> Hashable:
        type = program.tensors[name].type
        return type.shape, dtype_name(type.dtype), name if name in program.outputs else None

    return [(step.kind, *map(written, step.writes)) for step in program.steps]


def contents(program: Program, *, with_numbers: bool = True) -> Iterator[object]:
    """What each step does, with its tensors identified by their writers or their data.

    Without numbers, a constant is identified by its size, its dtype and its place among the step's reads.
    """
    keys: dict[str, object] = {name: (name, program.tensors[name].layout) for name in program.inputs}
    keys |= {name: b.data.tobytes() for name, b in program.tensors.items() if b.data is not None}

    for number, step in enumerate(program.steps):
        keys |= {name: (number, k) for k, name in enumerate([*step.writes, *step.scratch])}
        if not with_numbers:
            keys |= _constants_by_place(step, program)
        bindings = [(name, keys[tensor], shape) for name, tensor, shape in step.bindings]
        stages = [
            (stage.tiles, [_nest_content(nest, keys, with_numbers=with_numbers) for nest in stage.nests])
            for stage in step.stages
        ]
        yield step.settings, bindings, stages


def _constants_by_place(step: Step, program: Program) -> dict[str, object]:
    buffers = {name: program.tensors[name] for name in step.reads}
    return {
        name: (place, buffer.type.size, dtype_name(buffer.type.dtype))
        for place, (name, buffer) in enumerate(buffers.items())
        if buffer.data is not None
    }


def _nest_content(nest: Nest[str], keys: Mapping[str, object], *, with_numbers: bool) -> object:
    if nest.is_region:  # a plan file gives it three axes at least
        nest = nest.over(nest.box.squeezed())
    terms: list[object] = []
    for term in nest.formula.blaming("").terms:
        dtype = dtype_name(term.dtype)
        if isinstance(term, Read):
            terms.append((dtype, keys[term.buffer], nest.address(term), term.indices))
        elif isinstance(term, Scalar) and not with_numbers:
            terms.append(dtype)
        else:
            _, *fields = term  # every term starts with its dtype
            terms.append((dtype, *fields))
    return nest.counts, nest.dst, nest.reduced, nest.tiled, nest.update, terms
