"""Replace each node of an imported model: by ops if it is lowered, by a constant, or by a share of a call."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain
from typing import NamedTuple

import attrs

from regionc.graph.claims import Expectation, LocalOracle
from regionc.graph.copying import Copier, parts_of
from regionc.graph.graph import Graph, Partitioned
from regionc.graph.imported import Assumption, Inlined
from regionc.graph.node import Node, Result
from regionc.graph.op import Op
from regionc.graph.source import Source
from regionc.graph.tensor import Tensor
from regionc.ir.names import Names
from regionc.ir.types import Array
from regionc.passes.options import Options


def partition(graph: Graph, options: Options) -> Graph:
    """A graph with no imported node. The graph is left as it is."""
    if graph._importer is None and not graph._inlined:
        return graph
    model = graph._importer.partitioned() if graph._importer else Partitioned(Graph(), (), {})
    added = [
        part for part in parts_of(graph, graph._inlined) if isinstance(part, Inlined) or part not in model.replaced
    ]
    if not added and graph._outputs.keys() == model.graph._outputs.keys():
        return model.graph

    # The user has built on the model, or has called others. Those nodes follow its own.
    extended = model.graph._copy()
    copier, interface = Copier(extended, model.results, {}), [*graph._inputs, *graph._outputs]
    # Nodes that the user can see keep their names before those that a model is lowered to get theirs.
    names = {part: extended._names.fresh(part.name) for part in added if isinstance(part, Node)}
    lowered_names = Names([*(node.name for node in chain(extended._dag, graph._dag)), *names.values()])
    for part in added:
        if isinstance(part, Inlined):
            copier.moved |= _splice(part, extended, copier.moved, lowered_names, interface)
        else:
            copier.copy_node(part, names[part])
    moved = copier.moved
    extended._inputs = {name: Tensor(extended, moved[tensor._result]) for name, tensor in graph._inputs.items()}
    extended._outputs = {name: Tensor(extended, moved[tensor._result]) for name, tensor in graph._outputs.items()}
    extended._claims = [claim.moved(moved) for claim in graph._claims]
    extended._has_writes, extended._changes = graph._has_writes, dict(graph._changes)
    # A call's tensors are known by their names, which say nothing of whose they are.
    oracles = {each.importer.partitioned().graph._call_oracle for each in graph._models}
    extended._call_oracle = oracles.pop() if len(oracles) == 1 else None
    return extended


def _splice(
    model: Inlined, target: Graph, moved: Mapping[Result, Result], names: Names, interface: Iterable[str]
) -> dict[Result, Result]:
    """Add what stands for an inlined model, and give what became of its ends. `interface` has the graph's own ends."""
    lowered: Graph = model.importer.partitioned().graph
    operands = {x._result: moved[model.ends[name]] for name, x in lowered._inputs.items()}
    copier, inputs = Copier(target, operands, {}), {result.node for result in operands}
    renamed, copies = model.names, {}
    for node in lowered._dag:
        if node not in inputs:
            stem, _, number = node.name.rpartition("_")  # the second op of a node has its name and a number
            name = renamed.get(node.name) or names.fresh(f"{renamed[stem]}_{number}" if stem in renamed else node.name)
            if not isinstance(node.op, Assumption):
                name = target._names.fresh(name)
            copies[node] = copier.copy_node(node, name, _with_nodes(node, renamed))
    assert lowered._source is not None
    results = {(old.node.name, old.position): (new.node.name, new.position) for old, new in copier.moved.items()}
    ops = {node.name: copy.name for node, copy in copies.items() if node.types}
    target._source = (target._source or Source((), {})).joined(lowered._source, renamed, ops, results, interface)
    target._rounded |= {copies[node] for node in lowered._rounded}
    target._local_oracles = _joined(target._local_oracles, lowered._local_oracles, copier.moved)
    return {model.ends[name]: copier.moved[x._result] for name, x in lowered._outputs.items()}


def _with_nodes(node: Node, names: Mapping[str, str]) -> Op:
    """A call lists the model's nodes that it runs."""
    nodes = getattr(node.op, "nodes", ())
    renamed = tuple(names.get(name, name) for name in nodes)
    return node.op if renamed == nodes else attrs.evolve(node.op, nodes=renamed)  # type: ignore[misc]


def _joined(
    first: Callable[[], Iterable[LocalOracle]],
    second: Callable[[], Iterable[LocalOracle]],
    moved: Mapping[Result, Result],
) -> Callable[[], Iterable[LocalOracle]]:
    return lambda: chain(first(), (_MovedOracle(oracle, moved) for oracle in second()))


class _MovedOracle(NamedTuple):
    """An oracle of some results, for their copies."""

    oracle: LocalOracle
    moved: Mapping[Result, Result]

    @property
    def needs(self) -> Collection[Result]:
        return {self.moved[result] for result in self.oracle.needs}

    def expectations(self, values: Mapping[Result, Array]) -> Iterator[Expectation]:
        for each in self.oracle.expectations({result: values[self.moved[result]] for result in self.oracle.needs}):
            operands, results = ([self.moved[result] for result in side] for side in (each.operands, each.results))
            yield each._replace(operands=set(operands), results=results)
