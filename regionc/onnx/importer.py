"""Building the graph of a model: one node for each of the model's, under its name."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import attrs

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.graph.graph import Graph, Importer, Partitioned
from regionc.graph.node import Node
from regionc.graph.op import Constant, Op, each
from regionc.graph.tensor import Tensor
from regionc.ir.axes import Requirement
from regionc.ir.types import Array, TensorType
from regionc.onnx.analyse import OPAQUE, Analysis
from regionc.onnx.model import Model, bind_inputs
from regionc.onnx.node import OnnxNode, dependencies, sources_of_shapes
from regionc.onnx.oracle import run_whole
from regionc.onnx.policy import Policy
from regionc.onnx.replace import replace_nodes
from regionc.onnx.requirements import granted, settled
from regionc.onnx.types import tensor_type
from regionc.regions.extent import Sizes, with_extents

_MAX_SHAPE_ELEMENTS = 128


def import_model(
    model: Model, shapes: Mapping[str, Sequence[int | str]], fixed: Mapping[str, Array], policy: Policy
) -> Graph:
    """`fixed` gives values to inputs, which then are constants."""
    inputs = {name: type for name, type in bind_inputs(model, shapes).items() if name not in fixed}
    outputs = list(dict.fromkeys(info.name for info in model.proto.graph.output))
    analysis, known = settled(lambda types: Analysis(model, types, fixed, policy), inputs)
    if not (policy.delegates or analysis.why_numbers):
        _refuse_calls([node for node in dependencies(analysis.nodes, outputs) if node.why_not_lowered])

    graph = Graph()
    tensors = {name: graph.input(name, type.shape, type.dtype) for name, type in inputs.items()}

    def append(name: str, op: Op, operands: Sequence[Tensor]) -> tuple[Tensor, ...]:
        types = each(op.shape(*(operand._type for operand in operands)))
        return graph._append(Node(name, op, tuple(operand._result for operand in operands), types))

    def tensor(name: str) -> Tensor:
        if name not in tensors:
            (tensors[name],) = append(name, Constant(analysis.constants[name]), ())
        return tensors[name]

    described = _described_outputs(model, analysis) if analysis.why_numbers else {}
    for node in analysis.nodes:
        graph._names.fresh(node.name)
        if not described.keys().isdisjoint(node.writes):
            node = attrs.evolve(node, types=tuple(map(described.get, node.writes, node.types)))
        tensors.update(zip(node.writes, append(node.name, node, list(map(tensor, node.reads))), strict=True))
    for name in outputs:
        if tensor_type(analysis.types[name]) is None and name not in described:
            raise RegioncError(f"output {name!r} is not a tensor of fixed-size elements, which is all that plans give")
        graph.output(name, tensor(name))
    graph._oracles["onnxruntime"] = partial(run_whole, model, fixed, outputs)
    graph._unoptimised = partial(run_whole, model, fixed, outputs, optimise=False)
    graph._importer = _Importer(model, fixed, analysis, known, graph._copy(), inputs)
    return graph


def _described_outputs(model: Model, analysis: Analysis) -> dict[str, TensorType]:
    """Where not even the rank of an output could be found, what the model says of it."""
    described = {}
    for info in model.proto.graph.output:
        found = analysis.types[info.name]
        if not (found.tensor_type.HasField("shape") and tensor_type(found)):
            described[info.name] = tensor_type(info.type) or tensor_type(found) or OPAQUE
    return described


@attrs.define(eq=False, slots=False)
class _Importer:
    _model: Model
    _fixed: Mapping[str, Array]
    _analysis: Analysis
    _known: list[Requirement]
    """What the analysis took for granted."""
    imported: Graph
    _declared: Mapping[str, TensorType]
    _latest: tuple[dict[str, list[int]], Graph] | None = None
    """A function that calls the graph is traced many times, and finds its plan again only by the same ops."""

    def partitioned(self) -> Partitioned:
        if self._analysis.why_numbers:
            raise NeedsNumbersError(self._analysis.why_numbers)
        return self._partitioned

    def at_sizes(self, sizes: Sizes) -> Graph:
        shapes = {name: [with_extents(n, sizes) for n in x.shape] for name, x in self.imported.inputs.items()}
        shapes |= {name: list(array.shape) for name, array in self._fixed.items()}
        if (latest := self._latest) is None or latest[0] != shapes:
            self._latest = latest = shapes, import_model(self._model, shapes, self._fixed, self._analysis.policy)
        return latest[1]

    @cached_property
    def _partitioned(self) -> Partitioned:
        with granted(self._known):
            requirements = [*self._known, *self._analysis.requirements]
            return replace_nodes(self.imported, self._model, self._analysis, requirements)


class Source(NamedTuple):
    """A model, and what is known of it."""

    model: Model
    inputs: Mapping[str, TensorType]
    """As they were declared. The analysis may have found that one axis is a sum of others."""
    analysis: Analysis
    known: list[Requirement]
    """What the analysis took for granted."""


def source_of(importer: Importer) -> Source:
    assert isinstance(importer, _Importer)
    return Source(importer._model, importer._declared, importer._analysis, importer._known)


def shape_inputs(model: Model, arrays: Mapping[str, Array], policy: Policy) -> set[str]:
    """The small inputs whose values decide shapes."""
    types = bind_inputs(model, {name: array.shape for name, array in arrays.items()})
    chosen: set[str] = set()
    while True:
        free = {name: type for name, type in types.items() if name not in chosen}
        analysis = Analysis(model, free, {name: arrays[name] for name in chosen}, policy)
        sources = [free.keys() & names for names in sources_of_shapes(analysis.nodes)]
        found = {name for group in sources if all(free[n].size <= _MAX_SHAPE_ELEMENTS for n in group) for name in group}
        if not found:
            return chosen
        chosen |= found


def _refuse_calls(delegated: list[OnnxNode]) -> None:
    if delegated:
        first = delegated[0]
        kinds = ", ".join(sorted({node.kind for node in delegated}))
        raise RegioncError(
            f"node {first.name!r} ({first.kind}) needs onnxruntime, as {first.why_not_lowered}; "
            f"use delegate=True to run {len(delegated)} node(s) there ({kinds})"
        )
