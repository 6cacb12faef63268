"""A graph as a draft: each op by its writer, at whatever rank and in however many nodes."""

from regionc.graph.graph import Graph, live_nodes
from regionc.graph.node import Result
from regionc.ir.names import Names
from regionc.onnx.export import moves  # noqa: F401
from regionc.onnx.export.draft import Draft, element_type
from regionc.onnx.export.writers import write


def draft_of(graph: Graph, opsets: dict[str, int]) -> Draft:
    draft = Draft(opsets, Names([*graph._inputs, *graph._outputs]), inputs=[*graph._inputs], outputs=[*graph._outputs])
    tensors = {tensor._result: name for name, tensor in graph._inputs.items()}
    for result, name in tensors.items():
        draft.types[name] = result.type
        with draft.writing(name, "input"):
            element_type(result.type.dtype)
    for node in live_nodes(graph, (tensor._result for tensor in graph._outputs.values())):
        if Result(node, 0) not in tensors:
            with draft.writing(node.name, node.op.kind):
                results = write(draft, node.op, *(tensors[operand] for operand in node.operands))
            tensors.update((Result(node, position), name) for position, name in enumerate(results))
    for name, tensor in graph._outputs.items():
        draft.types[name] = tensor._type
        if name not in graph._inputs:
            with draft.writing(name, "output"):
                draft.node("Identity", tensors[tensor._result])
            draft.nodes[-1].output[0] = name
    return draft
