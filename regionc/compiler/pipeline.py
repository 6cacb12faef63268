"""From a graph to a program. Shapes are already known: each shape computer ran when its node was added."""

import attrs

from regionc.compiler.arena import place
from regionc.compiler.assemble import assemble
from regionc.compiler.fuse import fuse
from regionc.compiler.lower import lower
from regionc.compiler.schedule import schedule
from regionc.compiler.simplify import simplify
from regionc.compiler.storage import decide_storage
from regionc.graph.graph import Graph, input_ops
from regionc.graph.value import Argument
from regionc.plan.program import Program
from regionc.regions.limits import Limits


def build_program(graph: Graph, *, fused: bool, limits: Limits) -> Program:
    inputs, outputs = tuple(graph.inputs), tuple(graph.outputs)
    lowered = lower(*simplify(graph))
    storage = decide_storage(lowered, fuse(lowered, across_ops=fused), across_ops=fused)
    tensors, steps = assemble(lowered, storage, input_ops(graph), limits)
    steps = schedule(steps, tensors, outputs)

    names = dict.fromkeys([*inputs, *outputs, *(name for step in steps for name in (*step.reads, *step.writes))])
    inner = [name for name in names if name not in lowered.outputs and name not in inputs]
    offsets = place(steps, {name: tensors[name].type.nbytes for name in inner if tensors[name].data is None})
    placed = {name: attrs.evolve(tensors[name], arena=offsets.get(name)) for name in names}
    placed.update((name, buffer) for name, buffer in tensors.items() if buffer.scratch)
    return Program(inputs, outputs, placed, tuple(steps))


def only_reshapes(graph: Graph) -> bool:
    """Whether every output is an input's elements in their order, which costs nothing inside a plan."""
    lowered = lower(*simplify(graph))
    definitions = fuse(lowered, across_ops=True)
    roots = (definitions[value].alias if value in definitions else value for value in lowered.outputs.values())
    return all(isinstance(root, Argument) for root in roots)
