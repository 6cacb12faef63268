"""From a graph to a program. Shapes are already known: each shape computer ran when its node was added."""

from typing import NamedTuple

import attrs

from regionc.graph.graph import Graph, Result, input_ops
from regionc.ir.program import Program
from regionc.ir.value import Argument, Value, Virtual
from regionc.passes.arena import place
from regionc.passes.assemble import assemble
from regionc.passes.fuse import fuse
from regionc.passes.lower import Lowered, lower
from regionc.passes.schedule import schedule
from regionc.passes.simplify import simplify
from regionc.passes.storage import Storage, decide_storage
from regionc.passes.substitute import Definition


class Built(NamedTuple):
    program: Program
    holds: dict[str, Result]
    """The first result of a node that each tensor holds, in flat order. An inner stage of an op holds none."""


def build_program(graph: Graph, *, fused: bool) -> Program:
    return build(graph, fused=fused).program


def build(graph: Graph, *, fused: bool) -> Built:
    lowered = lower(*simplify(graph))
    storage = decide_storage(lowered, fuse(lowered, across_ops=fused), across_ops=fused)
    return _lay_out(graph, lowered, storage)


def build_verbatim(graph: Graph) -> Built:
    """A step for each tensor exactly as its geometry computer gave it. Not even the stages of one op are fused."""
    lowered = lower(*simplify(graph))
    definitions: dict[Value, Definition] = {
        v: Definition(v, v.pieces) for v in lowered.values if isinstance(v, Virtual)
    }
    for definition in definitions.values():
        if definition.alias in definitions:
            definition.alias = definitions[definition.alias].alias or definition.alias
    return _lay_out(graph, lowered, Storage(definitions))


def _lay_out(graph: Graph, lowered: Lowered, storage: Storage) -> Built:
    inputs, outputs = tuple(graph.inputs), tuple(graph.outputs)
    tensors, steps, stored = assemble(lowered, storage, input_ops(graph))
    steps = schedule(steps, tensors, outputs)

    names = dict.fromkeys([*inputs, *outputs, *(name for step in steps for name in (*step.reads, *step.writes))])
    inner = [name for name in names if name not in lowered.outputs and name not in inputs]
    offsets = place(steps, {name: tensors[name].type.nbytes for name in inner if tensors[name].data is None})
    placed = {name: attrs.evolve(tensors[name], arena=offsets.get(name)) for name in names}
    placed.update((name, buffer) for name, buffer in tensors.items() if buffer.scratch)
    holds: dict[str, Result] = {}
    for value, result in lowered.results.items():
        if (root := storage.root(value)) in stored:
            holds.setdefault(stored[root], result)
    return Built(Program(inputs, outputs, placed, tuple(steps)), holds)


def only_reshapes(graph: Graph) -> bool:
    """Whether every output is an input's elements in their order, which costs nothing inside a plan."""
    lowered = lower(*simplify(graph))
    definitions = fuse(lowered, across_ops=True)
    roots = (definitions[value].alias if value in definitions else value for value in lowered.outputs.values())
    return all(isinstance(root, Argument) for root in roots)
