"""Runs of ONNX nodes as models of their own, and the op that calls one."""

from collections.abc import Iterable, Mapping, Sequence

import attrs
from onnx import ModelProto, NodeProto, TypeProto, helper, numpy_helper

from regionc.backends.delegate import Session, describe_nodes
from regionc.errors import RegioncError
from regionc.graph.op import Op
from regionc.graph.types import Array, TensorType
from regionc.graph.value import Invocation, Returned, Value

IR_VERSION = 10
"""Old enough for every supported onnxruntime, which refuses a newer number whatever the model holds."""
MAX_MODEL_BYTES = 2**31 - 2**20


def submodel(
    nodes: Sequence[NodeProto],
    inputs: Mapping[str, TypeProto],
    constants: Mapping[str, Array],
    outputs: Iterable[str],
    opsets: Mapping[str, int],
) -> bytes:
    if sum(array.nbytes for array in constants.values()) > MAX_MODEL_BYTES:
        raise RegioncError(
            f"{describe_nodes([n.name for n in nodes])} hold more than the 2 GB of weights that one call can"
        )
    graph = helper.make_graph(
        nodes,
        "call",
        [helper.make_value_info(name, type) for name, type in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    model: bytes = ModelProto(ir_version=IR_VERSION, graph=graph, opset_import=imports).SerializeToString(
        deterministic=True
    )
    return model


@attrs.frozen(eq=False)
class Call(Op):
    """Run a model in onnxruntime. The operands feed `inputs`, in order."""

    model: bytes = attrs.field(repr=False)
    inputs: tuple[str, ...]
    outputs: dict[str, TensorType]
    nodes: tuple[str, ...]
    draws: bool

    @property
    def is_random(self) -> bool:
        return self.draws

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return tuple(self.outputs.values())

    def geometry(self, *operands: Value) -> tuple[Value, ...]:
        call = Invocation(self.model, dict(zip(self.inputs, operands, strict=True)), self.outputs, self.nodes)
        return tuple(Returned(type, call, name) for name, type in self.outputs.items())

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        session = Session(self.model, describe_nodes(self.nodes))
        return tuple(session.run(dict(zip(self.inputs, operands, strict=True)), {}, list(self.outputs)))
