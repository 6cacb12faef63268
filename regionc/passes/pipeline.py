"""From a graph to a program. Shapes are already known: each shape computer ran when its node was added."""

from collections.abc import Callable
from typing import TypeVar

import attrs

from regionc.graph.graph import Graph
from regionc.graph.op import Constant
from regionc.ir.axes import Requirement
from regionc.ir.value import Argument
from regionc.passes.absorb import absorb
from regionc.passes.arena import place
from regionc.passes.assemble import Built, assemble
from regionc.passes.bounds import bounds
from regionc.passes.dump import Dump, Printable
from regionc.passes.fit import fit
from regionc.passes.fuse import fuse
from regionc.passes.layout import layout
from regionc.passes.lower import lower
from regionc.passes.options import Options
from regionc.passes.partition import partition
from regionc.passes.reuse import Writing, reuse
from regionc.passes.schedule import schedule
from regionc.passes.simplify import simplify
from regionc.passes.tile import tile
from regionc.regions.extent import estimating, knowing

Before = TypeVar("Before")
After = TypeVar("After", bound=Printable)


def build(graph: Graph, options: Options) -> Built:
    """The passes, in order."""

    dump = Dump(options.dump)
    dump.show("the graph", graph)

    def run(compiler_pass: Callable[[Before, Options], After], before: Before) -> After:
        after = compiler_pass(before, options)
        dump.show(f"after {compiler_pass.__name__}", after)
        return after

    graph = run(partition, graph)
    requirements = requirements_of(graph)
    with knowing(fact for each in requirements for fact in each.condition.facts):
        listing = run(simplify, graph)
        lowered = run(lower, listing)
        with estimating():
            lowered = run(fuse, lowered)
            lowered = run(absorb, lowered)
            lowered = run(bounds, lowered)
            lowered = run(layout, lowered)
            lowered = run(tile, lowered)
            program, holds = run(assemble, lowered)
            if lowered.has_writes:
                program = run(reuse, Writing(program, graph._changes))
            program = run(schedule, program)
    program = run(place, program)
    program = run(fit, program)
    return Built(attrs.evolve(program, requirements=requirements) if requirements else program, holds)


def requirements_of(graph: Graph) -> tuple[Requirement, ...]:
    """Each condition once, with the first node that has it. Nodes that nothing reads count, as they do in NumPy."""
    first: dict[frozenset[int], Requirement] = {}
    # A call may make its constants first, but an error should name its op.
    for node in sorted(graph._dag, key=lambda node: isinstance(node.op, Constant)):
        for condition in node.conditions:
            first.setdefault(frozenset(condition.facts), Requirement(condition, node.name, node.op.kind))
    return tuple(first.values())


def build_verbatim(graph: Graph) -> Built:
    """A step for each tensor exactly as its geometry computer gave it. Not even the values of one op are fused."""
    options = Options()
    program, holds = assemble(lower(simplify(graph, options), options), options)
    return Built(place(schedule(program, options), options), holds)


def only_reshapes(graph: Graph) -> bool:
    """Whether every output is an input's elements in their order, which costs nothing inside a plan."""
    options = Options()
    fused = fuse(lower(simplify(graph, options), options), options)
    return all(isinstance(fused.root(value), Argument) for value in fused.outputs.values())
