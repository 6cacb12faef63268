"""What a standard node of a draft does, as regionc's ops and as Regions."""

from contextlib import suppress
from functools import cache

from onnx import NodeProto

from regionc.errors import RegioncError
from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Node, Result
from regionc.graph.op import each
from regionc.graph.tensor import Tensor
from regionc.ir.value import Argument, Value
from regionc.onnx.export.draft import Draft, NotWrittenError, is_standard
from regionc.onnx.export.kinds import MOVEMENT, RESHAPES
from regionc.onnx.lowering import NotLoweredError, Site, lower_node
from regionc.onnx.requirements import granted
from regionc.regions.conditions import Assumptions


def ops_of(draft: Draft, node: NodeProto) -> list[Node]:
    """The ops of a node with one result, which is the last one's. Its inputs have the tensors' names."""
    graph = Graph()

    @cache
    def tensor(name: str) -> Tensor:
        if not draft.is_static(name):
            raise NotLoweredError(f"the shape of its input {name!r} is not known")
        if node.op_type == "Gather" and name == node.input[1] and name in draft.constants:
            return graph.constant(draft.constants[name])
        return graph.input(name, draft.shape(name), draft.types[name].dtype)

    try:
        with granted(draft.known), Assumptions(), unrecorded():
            (result,) = lower_node(node, Site(node, draft.opset, graph, tensor, draft.value, {}, {})).values()
    except (NotLoweredError, RegioncError) as error:
        raise NotWrittenError(str(error)) from None
    return live_nodes(graph, [result._result])


def geometry_of(draft: Draft, node: NodeProto) -> Value | None:
    """A node's result over `Argument`s, if it only copies, has one result, and that has a static shape."""
    if len(node.output) != 1 or not (is_standard(node, MOVEMENT) and draft.is_static(node.output[0])):
        return None
    if node.op_type in RESHAPES:
        x = node.input[0]
        return Argument(draft.types[x], x, None).reshape(draft.shape(node.output[0])) if draft.is_static(x) else None
    with suppress(NotWrittenError, RegioncError):
        nodes = ops_of(draft, node)
        if all(each_node.op.moves_only for each_node in nodes):
            values: dict[Result, Value] = {}
            for op_node in nodes:
                (made,) = each(op_node.op.geometry(*(values[operand] for operand in op_node.operands)))
                values[Result(op_node, 0)] = made
            return made
    return None
