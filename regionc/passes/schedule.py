"""Order the steps so that few intermediates are live at once."""

import attrs
import networkx as nx

from regionc.ir.program import Program
from regionc.passes.options import Options


def schedule(program: Program, options: Options) -> Program:
    """A depth-first order from the outputs, which depends on nothing but the graph.

    Of a step's operands, the one whose computation peaks highest above its own size goes first, while the
    others hold no memory yet. On a tree that is the best depth-first order (Sethi and Ullman).
    """
    if program.homes:  # the order is what makes it safe to work in place
        return program
    steps, tensors = program.steps, program.tensors
    writer = {name: number for number, step in enumerate(steps) for name in step.writes}
    end = len(steps)
    needs: nx.DiGraph[int] = nx.DiGraph()
    needs.add_nodes_from(range(end + 1))
    for number, names in enumerate([*(step.reads for step in steps), program.outputs]):
        needs.add_edges_from((number, writer[name]) for name in names if name in writer)

    size = [sum(max(0, tensors[name].type.nbytes) for name in step.writes) for step in steps] + [0]
    peak: dict[int, int] = {}

    def surplus(number: int) -> int:
        return peak[number] - size[number]

    for number in nx.dfs_postorder_nodes(needs, end):
        held = highest = 0
        for operand in sorted(needs[number], key=surplus, reverse=True):
            highest = max(highest, held + peak[operand])
            held += size[operand]
        peak[number] = max(highest, held + size[number])

    order = nx.dfs_postorder_nodes(needs, end, sort_neighbors=lambda ops: iter(sorted(ops, key=surplus, reverse=True)))
    return attrs.evolve(program, steps=tuple(steps[number] for number in order if number != end))
