"""Rewriting nodes of opsets 1 to 6 in opset 7, the oldest that onnxruntime runs. Their outputs keep their names."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from regionc.errors import RegioncError
from regionc.ir.names import Names
from regionc.onnx.opsets import checked_schema, domain_of, set_version, version_of
from regionc.onnx.protos import subgraphs

OLDEST_OPSET = 7


def is_legacy(node: NodeProto, imports: Mapping[str, int]) -> bool:
    return not domain_of(node.domain) and 0 < version_of(node, imports) < OLDEST_OPSET


def upgrade(graph: GraphProto, imports: Mapping[str, int], names: Names) -> None:
    """In place, and in the subgraphs too. `names` holds the name of every tensor."""
    nodes: list[NodeProto] = []
    for node in graph.node:
        for inner in subgraphs(node):
            upgrade(inner, imports, names)
        try:
            nodes += _upgraded(node, version_of(node, imports), names) if is_legacy(node, imports) else [node]
        except RegioncError as error:
            raise RegioncError(f"node {node.name or node.op_type!r} ({node.op_type}): {error}") from None
    replacement = GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(replacement.node)


class _Edit:
    """A node being rewritten, and the new nodes that come `before` it. Those only compute shapes, and fold away."""

    def __init__(self, node: NodeProto, names: Names) -> None:
        self.node = node
        self.opset = OLDEST_OPSET
        self.before: list[NodeProto] = []
        self._names = names

    def take(self, name: str, default: Any = None) -> Any:
        """Remove an attribute, and give its value."""
        for position, attribute in enumerate(self.node.attribute):
            if attribute.name == name:
                value = helper.get_attribute_value(attribute)
                del self.node.attribute[position]
                return value
        return default

    def put(self, name: str, value: Any) -> None:
        self.node.attribute.append(helper.make_attribute(name, value))

    def add(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = self._names.numbered(f"{self.node.output[0]}.{op_type}")
        self.before.append(helper.make_node(op_type, inputs, [output], output, **attributes))
        set_version(self.before[-1], OLDEST_OPSET)
        return output

    def integers(self, *values: int) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(values, np.int64)))

    def as_integers(self, name: str) -> str:
        return self.add("Reshape", self.add("Cast", name, to=TensorProto.INT64), self.integers(-1))

    def rank(self, name: str) -> str:
        return self.add("Shape", self.add("Shape", name))

    def ones(self, count: str) -> str:
        """No ones, if the count is negative."""
        at_least_0 = self.add("ReduceMax", self.add("Concat", count, self.integers(0), axis=0))
        return self.add("Tile", self.integers(1), at_least_0)

    def align(self, axis: int) -> None:
        """Give the second operand trailing axes of extent 1, so that it broadcasts from `axis` of the first."""
        x, y = self.node.input
        from_axis = self.integers(-axis) if axis < 0 else self.add("Sub", self.rank(x), self.integers(axis))
        missing = self.ones(self.add("Sub", from_axis, self.rank(y)))
        self.node.input[1] = self.add("Reshape", y, self.add("Concat", self.add("Shape", y), missing, axis=0))


def _upgraded(node: NodeProto, version: int, names: Names) -> list[NodeProto]:
    edit = _Edit(node, names)
    if (schema := checked_schema(node, version)) is not None:
        edit.take("consumed_inputs")  # a hint for working in place
        if rewrite := _REWRITES.get((node.op_type, schema.since_version)):
            rewrite(edit)
    set_version(node, edit.opset)
    return [*edit.before, node]


def _broadcast(edit: _Edit) -> None:
    broadcasts, axis = edit.take("broadcast"), edit.take("axis")
    if broadcasts and axis is not None:
        edit.align(axis)


def _cast(edit: _Edit) -> None:
    name = edit.take("to").decode(errors="replace")
    if name.upper() not in TensorProto.DataType.keys():  # noqa: SIM118
        raise RegioncError(f"not valid ONNX: {name!r} is no element type")
    edit.put("to", TensorProto.DataType.Value(name.upper()))


def _dropout(edit: _Edit) -> None:
    if edit.take("is_test") == 0:
        raise RegioncError("it is in training mode, which onnxruntime lacks; export the model for inference")


def _reshape(edit: _Edit) -> None:
    edit.node.input.append(edit.integers(*edit.take("shape", [])))


def _pad(edit: _Edit) -> None:
    edit.put("pads", edit.take("paddings"))


def _split(edit: _Edit) -> None:
    """Lengths that are an input come back only in opset 13."""
    if len(edit.node.input) > 1 and edit.node.input[1]:
        edit.node.input[1] = edit.as_integers(edit.node.input[1])
        edit.take("split")
        edit.opset = 13
    else:
        del edit.node.input[1:]


def _tile(edit: _Edit) -> None:
    x, tiles, axis = edit.node.input
    before = edit.as_integers(axis)
    after = edit.add("Sub", edit.add("Sub", edit.rank(x), before), edit.integers(1))
    edit.node.input[1:] = [edit.add("Concat", edit.ones(before), edit.as_integers(tiles), edit.ones(after), axis=0)]


def _upsample(edit: _Edit) -> None:
    edit.put("scales", [1.0, 1.0, edit.take("height_scale"), edit.take("width_scale")])
    edit.put("mode", edit.take("mode", b"nearest").removeprefix(b"bi"))


def _selu(edit: _Edit) -> None:
    """Opset 6 gives the defaults more digits."""
    edit.put("alpha", edit.take("alpha", 1.6732))
    edit.put("gamma", edit.take("gamma", 1.0507))


def _lp_pool(edit: _Edit) -> None:
    if not (p := edit.take("p", 2.0)).is_integer():
        raise RegioncError(f"onnxruntime has no norm of order {p}; p must be a whole number")
    edit.put("p", int(p))


def _without(attribute: str) -> Callable[[_Edit], None]:
    return lambda edit: edit.take(attribute)


_REWRITES: dict[tuple[str, int], Callable[[_Edit], None]] = {
    **{(op, version): _broadcast for op in ("Add", "Sub", "Mul", "Div") for version in (1, 6)},
    **{(op, 1): _broadcast for op in ("And", "Or", "Xor", "Equal", "Less", "Greater", "Pow")},
    **{("BatchNormalization", version): _without("is_test") for version in (1, 6)},  # its outputs tell the mode
    **{("Dropout", version): _dropout for version in (1, 6)},
    **{("Gemm", version): _without("broadcast") for version in (1, 6)},
    **{("PRelu", version): lambda edit: edit.align(1) for version in (1, 6)},  # a slope for each channel
    **{op: _without("output_sequence") for op in (("RNN", 1), ("LSTM", 1), ("GRU", 1), ("GRU", 3))},
    ("Cast", 1): _cast,
    ("Concat", 1): lambda edit: edit.put("axis", edit.take("axis", 1)),
    ("GlobalLpPool", 1): _lp_pool,
    ("LpPool", 1): _lp_pool,
    ("Pad", 1): _pad,
    ("Reshape", 1): _reshape,
    ("Selu", 1): _selu,
    ("Split", 1): _split,
    ("Tile", 1): _tile,
    ("Upsample", 1): _upsample,
}
"""By op and the version that defined it. Every other op means in opset 7 what it did before."""
