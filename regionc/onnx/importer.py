"""Building the graph of a model: one node for each of the model's, under its name."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial

from regionc.errors import RegioncError
from regionc.graph.graph import Graph, Partitioned
from regionc.graph.node import Node
from regionc.graph.op import Constant, Op, each
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array
from regionc.onnx.analyse import Analysis
from regionc.onnx.model import Model, bind_inputs
from regionc.onnx.node import OnnxNode, dependencies, sources_of_shapes
from regionc.onnx.oracle import run_whole
from regionc.onnx.policy import Policy
from regionc.onnx.replace import replace_nodes
from regionc.onnx.types import tensor_type

_MAX_SHAPE_ELEMENTS = 128


def import_model(
    model: Model, shapes: Mapping[str, Sequence[int]], fixed: Mapping[str, Array], policy: Policy
) -> Graph:
    """`fixed` gives values to inputs, which then are constants."""
    inputs = {name: type for name, type in bind_inputs(model, shapes).items() if name not in fixed}
    outputs = list(dict.fromkeys(info.name for info in model.proto.graph.output))
    analysis = Analysis(model, inputs, fixed, policy)
    if not policy.delegates:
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

    for node in analysis.nodes:
        graph._names.fresh(node.name)
        tensors.update(zip(node.writes, append(node.name, node, list(map(tensor, node.reads))), strict=True))
    for name in outputs:
        if tensor_type(analysis.types[name]) is None:
            raise RegioncError(f"output {name!r} is not a tensor of fixed-size elements, which is all that plans give")
        graph.output(name, tensor(name))
    graph._oracles["onnxruntime"] = partial(run_whole, model, fixed, outputs)
    graph._unoptimised = partial(run_whole, model, fixed, outputs, optimise=False)
    graph._importer = _Importer(model, analysis, graph._copy())
    return graph


class _Importer:
    def __init__(self, model: Model, analysis: Analysis, imported: Graph) -> None:
        self._model, self._analysis, self._imported = model, analysis, imported

    def partitioned(self) -> Partitioned:
        return self._partitioned

    @cached_property
    def _partitioned(self) -> Partitioned:
        return replace_nodes(self._imported, self._model, self._analysis)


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
