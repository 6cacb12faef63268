"""Which nodes make up the quantised part of a model.

onnxruntime runs an op in integers only if it sees the op together with the nodes that dequantise its operands and
quantise its result. It also keeps such a part in a layout of its own, which the end of a call would undo.
"""

import re
from collections.abc import Mapping

from regionc.ir.types import Array
from regionc.onnx import calls
from regionc.onnx.node import NodeDag, OnnxNode

_QUANTISED = re.compile("Quantize|Dequantize|QLinear|Integer|QGemm|QAttention|NBits")
"""Finds the standard's quantised ops, and those of onnxruntime's own domain."""
_INTEGER_TAIL = ("Cast", "Mul", "Add")
"""What turns the sums of a MatMulInteger into floats and adds a bias. onnxruntime makes one kernel of them all."""


def quantised_part(dag: NodeDag, constants: Mapping[str, Array]) -> set[OnnxNode]:
    """The quantised ops and those that compute on what they give. If one call can hold them, all between them too."""
    core = {node for node in dag if _QUANTISED.search(node.kind)}
    if not core:
        return core
    core |= _dequantised_readers(dag) | _integer_tails(dag)
    whole = _with_paths_between(dag, core)
    weights = constants.keys() & {name for node in whole for name in node.reads}
    return whole if sum(constants[name].nbytes for name in weights) <= calls.MAX_MODEL_BYTES else core


def _with_paths_between(dag: NodeDag, core: set[OnnxNode]) -> set[OnnxNode]:
    after, before = set(core), set(core)
    for node in dag:
        if not after.isdisjoint(dag.predecessors(node)):
            after.add(node)
    for node in reversed(list(dag)):
        if not before.isdisjoint(dag.successors(node)):
            before.add(node)
    return after & before


def _dequantised_readers(dag: NodeDag) -> set[OnnxNode]:
    """The first nodes that compute on a dequantised tensor, however it has been moved."""
    dequantised: set[OnnxNode] = set()
    readers: set[OnnxNode] = set()
    for node in dag:
        if node.kind == "DequantizeLinear":
            dequantised.add(node)
        elif not dequantised.isdisjoint(dag.predecessors(node)):
            (dequantised if node.is_copy else readers).add(node)
    return readers


def _integer_tails(dag: NodeDag) -> set[OnnxNode]:
    tails: set[OnnxNode] = set()
    last = {node for node in dag if node.kind.endswith("Integer")}
    for kind in _INTEGER_TAIL:
        last = {reader for node in last for reader in dag.successors(node) if reader.kind == kind}
        tails |= last
    return tails
