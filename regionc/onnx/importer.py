"""Building the graph of a model."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

import networkx as nx

from regionc.errors import RegioncError
from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, TensorType
from regionc.onnx.analyse import Analysis, Work, is_random
from regionc.onnx.calls import Call, submodel
from regionc.onnx.lowering import lower_node
from regionc.onnx.model import Model, bind_inputs
from regionc.onnx.oracle import NodeByNode, run_whole
from regionc.onnx.partition import dependencies, partition
from regionc.onnx.types import tensor_type

_MAX_SHAPE_ELEMENTS = 128


@unrecorded()  # the model itself says what the graph means
def import_model(
    model: Model, shapes: Mapping[str, Sequence[int]], fixed: Mapping[str, Array], *, delegate: bool
) -> Graph:
    """`fixed` gives values to inputs, which then are constants."""
    inputs = {name: type for name, type in bind_inputs(model, shapes).items() if name not in fixed}
    outputs = list(dict.fromkeys(info.name for info in model.proto.graph.output))
    analysis = Analysis(model, inputs, fixed)
    dag = dependencies(analysis, outputs)
    if not delegate:
        _refuse_calls([work for work in dag if work.why_delegated])

    graph = Graph()
    tensors = {name: graph.input(name, type.shape, type.dtype) for name, type in inputs.items()}

    def tensor(name: str) -> Tensor:
        if name not in tensors:
            graph._scope, scope = name, graph._scope
            tensors[name], graph._scope = graph.constant(analysis.constants[name]), scope
        return tensors[name]

    rounds = partition(analysis, dag)
    readers = Counter([*outputs, *(name for work in dag for name in work.reads)])
    unrounded: dict[str, Tensor] = {}
    for lowered, delegated in rounds:
        for work in lowered:
            graph._scope = work.proto.name
            tensors.update(lower_node(work.proto, analysis.site(work.proto, graph, tensor, unrounded)))
            for name in work.writes:
                if readers[name] > 1:  # they must all see the same value
                    unrounded.pop(name, None)
        graph._scope = ""
        if delegated:
            call = _call(analysis, delegated, readers)
            tensors.update(zip(call.outputs, graph._add(call, list(map(tensor, call.inputs))), strict=True))
    for name in outputs:
        graph.output(name, tensor(name))
    graph._oracles["onnxruntime"] = partial(run_whole, model, fixed, outputs)
    graph._local_oracles = NodeByNode(model, analysis, graph, tensors).oracles
    return graph


def shape_inputs(model: Model, arrays: Mapping[str, Array]) -> set[str]:
    """The small inputs whose values decide shapes."""
    types = bind_inputs(model, {name: array.shape for name, array in arrays.items()})
    chosen: set[str] = set()
    while True:
        free = {name: type for name, type in types.items() if name not in chosen}
        analysis = Analysis(model, free, {name: arrays[name] for name in chosen})
        flow: nx.DiGraph[str] = nx.DiGraph()
        flow.add_edges_from((read, write) for work in analysis.work for read in work.reads for write in work.writes)
        wanted = [work.wanted_value for work in analysis.work if work.wanted_value]
        sources = [free.keys() & {name, *nx.ancestors(flow, name)} for name in wanted]
        found = {name for group in sources if all(free[n].size <= _MAX_SHAPE_ELEMENTS for n in group) for name in group}
        if not found:
            return chosen
        chosen |= found


def _refuse_calls(delegated: list[Work]) -> None:
    if delegated:
        first = delegated[0]
        kinds = ", ".join(sorted({work.proto.op_type for work in delegated}))
        raise RegioncError(
            f"node {first.proto.name!r} ({first.proto.op_type}) needs onnxruntime, as {first.why_delegated}; "
            f"use delegate=True to run {len(delegated)} node(s) there ({kinds})"
        )


def _call(analysis: Analysis, members: list[Work], readers: Counter[str]) -> Call:
    inside = Counter(name for work in members for name in work.reads)
    written = dict.fromkeys(name for work in members for name in work.writes)
    constants = {name: analysis.constants[name] for name in inside if name in analysis.constants}
    inputs = {name: analysis.types[name] for name in inside if name not in written and name not in constants}
    outputs: dict[str, TensorType] = {}
    for name in written:
        if readers[name] > inside[name]:
            type = tensor_type(analysis.types[name])
            if type is None:
                raise RegioncError(
                    f"output {name!r} is not a tensor of fixed-size elements, which is all that plans give"
                )
            outputs[name] = type
    nodes = [work.proto for work in members]
    model = submodel(nodes, inputs, constants, outputs, analysis.opsets)
    return Call(model, tuple(inputs), outputs, tuple(node.name for node in nodes), any(map(is_random, nodes)))
