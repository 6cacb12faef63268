"""Runs of ONNX nodes as models of their own, and the op that calls one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache

import attrs
from onnx import ModelProto, NodeProto, TypeProto, helper, numpy_helper

from regionc.errors import RegioncError, import_extra
from regionc.externs.onnx_call import OnnxCall
from regionc.externs.session import Session
from regionc.graph.op import Op
from regionc.host.mappings import evict
from regionc.ir.steps import describe_nodes
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Invocation, Value
from regionc.onnx.legacy import OLDEST_OPSET
from regionc.onnx.opsets import IR_VERSION, spans, version_of
from regionc.onnx.types import without_shape

MAX_MODEL_BYTES = 2**31 - 2**20
_SESSION_WORK = 1 << 16


def submodel(
    nodes: Sequence[NodeProto],
    inputs: Mapping[str, TypeProto],
    constants: Mapping[str, Array],
    outputs: Iterable[str],
    imports: Mapping[str, int],
) -> bytes:
    """A model of some nodes of a model that has `imports`."""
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
    for array in constants.values():
        evict(array)
    opsets = [helper.make_opsetid(*entry) for entry in _opsets(nodes, imports).items()]
    model: bytes = ModelProto(ir_version=IR_VERSION, graph=graph, opset_import=opsets).SerializeToString(
        deterministic=True
    )
    return model


def _opsets(nodes: Sequence[NodeProto], imports: Mapping[str, int]) -> dict[str, int]:
    """The opsets nearest to the model's in which the nodes keep their meaning, and if possible onnxruntime runs."""
    allowed = spans(nodes, imports, {})
    if allowed is None:
        raise RegioncError(
            f"{describe_nodes([n.name for n in nodes])} must run as one, but no one opset defines every op as the "
            "model and its functions do; export them all in one opset"
        )
    wanted = {**imports, "": max(OLDEST_OPSET, min(imports.get("", 0), _newest_opset()))}
    for domain, span in allowed.items():
        if domain in wanted:
            wanted[domain] = max(span.first, min(wanted[domain], span.last))
    return wanted


@cache
def _newest_opset() -> int:
    """The last for which onnxruntime has a new kernel. It lags behind ONNX."""
    kernels = import_extra("onnxruntime.capi.onnxruntime_pybind11_state", "onnx").get_all_opkernel_def()
    return max(int(kernel.version_range[0]) for kernel in kernels if not kernel.domain)


def has_kernel(node: NodeProto, types: Mapping[str, TypeProto], imports: Mapping[str, int]) -> bool:
    """Whether onnxruntime can run the node on operands of their element types."""
    bare = NodeProto()
    bare.CopyFrom(node)
    bare.name = bare.doc_string = ""
    bare.input[:] = [name and f"x{k}" for k, name in enumerate(node.input)]
    bare.output[:] = [name and f"y{k}" for k, name in enumerate(node.output)]
    inputs = {new: without_shape(types[old]) for new, old in zip(bare.input, node.input, strict=True) if old}
    del bare.metadata_props[:]
    opset = {"": version_of(node, imports)}
    return _loads(submodel([bare], inputs, {}, filter(None, bare.output), opset))


@lru_cache(1024)
def _loads(model: bytes) -> bool:
    """Its list of kernels would not do: onnxruntime also runs float16 as float32, and some ops as others."""
    import_extra("onnxruntime", "onnx")  # its absence is no answer
    try:
        Session(model, "it", 1, optimise=False)
    except RegioncError:
        return False
    return True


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

    @property
    def setup_work(self) -> int:
        return _SESSION_WORK + len(self.model)

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return tuple(self.outputs.values())

    def geometry(self, *operands: Value) -> tuple[Value, ...]:
        named = dict(zip(self.inputs, operands, strict=True))
        return Invocation(OnnxCall(self.model), named, self.outputs, self.nodes).returned()

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        session = Session(self.model, describe_nodes(self.nodes))
        return tuple(session.run(dict(zip(self.inputs, operands, strict=True)), {}, list(self.outputs)))
