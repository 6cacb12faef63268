"""The steps from a graph to a model."""

from onnx import ModelProto, helper, numpy_helper

from regionc.graph.graph import Graph
from regionc.onnx.export.draft import element_type
from regionc.onnx.export.graphs import draft_of
from regionc.onnx.export.sizes import write_formulas
from regionc.regions.extent import is_named

DEFAULT_OPSET = 18


def rewritten(graph: Graph, max_rank: int | None, opset: int | None) -> ModelProto:
    draft = draft_of(graph, {"": opset or DEFAULT_OPSET})
    write_formulas(draft)

    def info(name):
        dims = [str(n) if is_named(n) else n for n in draft.shape(name)]
        return helper.make_tensor_value_info(name, element_type(draft.types[name].dtype), dims)

    constants = [numpy_helper.from_array(array, name) for name, array in draft.constants.items()]
    proto = helper.make_graph(
        draft.nodes, "g", list(map(info, draft.inputs)), list(map(info, draft.outputs)), constants
    )
    return helper.make_model(proto, ir_version=10, opset_imports=[helper.make_opsetid("", draft.opset)])
