"""Bringing each node to the draft's opset.

Most revisions of an op only add types and parameters, or turn an attribute into an input. Those that change a meaning
are listed here. ONNX's own converter is not used: it changes results, as that of a Softmax on an inner axis.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TypeProto, helper
from onnx.defs import OpSchema

from regionc.errors import RegioncError
from regionc.ir.types import MAX_RANK, TensorType
from regionc.onnx.export.draft import Draft, NotWrittenError, attributes_of, has_op
from regionc.onnx.export.kinds import QUANTISERS, SOFTMAXES
from regionc.onnx.export.standard import reshape
from regionc.onnx.export.tidy import is_reshape
from regionc.onnx.functions import body_of, is_function
from regionc.onnx.lowering import NotLoweredError
from regionc.onnx.opsets import checked_schema, imports_of, set_version, unset_version, version_of
from regionc.onnx.protos import nodes_within, subgraphs
from regionc.onnx.types import type_proto

_NEW_MEANINGS = {"Scan": 9, "Resize": 11, "RoiAlign": 16, "DFT": 20, "GroupNormalization": 21}
"""The opset from which an op means something else, though it may be written alike."""
_AS_INPUTS = {("Pad", "value"): "constant_value", ("TopK", "k"): "K"}
"""The attributes whose names changed when they became inputs."""


def differs(node: NodeProto, imports: Mapping[str, int], opset: int) -> bool:
    """Whether the opset defines a node, or one within it, otherwise than the one that it was written in."""
    return any(
        not inner.domain and _schema(inner.op_type, version_of(inner, imports), opset) for inner in nodes_within([node])
    )


def _schema(op_type: str, own: int, opset: int) -> OpSchema | None:
    """The op's definition in its `own` opset, unless the other has the same."""
    if own == opset or not onnx.defs.has(op_type, own):
        return None
    schema = onnx.defs.get_schema(op_type, own)
    is_same = (
        onnx.defs.has(op_type, opset) and onnx.defs.get_schema(op_type, opset).since_version == schema.since_version
    )
    return None if is_same else schema


def expand_functions(draft: Draft, opset: int) -> bool:
    """Replace the ops that `opset` lacks by the bodies that the standard gives them. Says whether there were any."""
    nodes, draft.nodes = draft.nodes, []
    for node in nodes:
        version = version_of(node, draft.opsets)
        schema = None if node.domain or has_op(node.op_type, opset) else _schema(node.op_type, version, opset)
        draft.nodes += _body(draft, node, schema, version) if schema and is_function(schema) else [node]
    return any(a is not b for a, b in zip(nodes, draft.nodes, strict=False))


def _body(draft: Draft, node: NodeProto, schema: OpSchema, version: int) -> list[NodeProto]:
    types = {x: type_proto(draft.types[x]) if x in draft.types else TypeProto() for x in node.input}
    try:
        body = body_of(node, schema, version, types, draft.names).proto
    except NotLoweredError:
        return [node]
    for inner in body.graph.node:
        inner.name = draft.node_names.fresh(f"{node.name}/{inner.op_type}")
    for inner in nodes_within(body.graph.node):
        set_version(inner, imports_of(body)[""])
    return list(body.graph.node)


def convert(draft: Draft, opset: int) -> None:
    imports, draft.opsets = draft.opsets, {**draft.opsets, "": opset}
    draft.nodes = _converted(draft, draft.nodes, imports)


def _converted(
    draft: Draft, nodes: Iterable[NodeProto], imports: Mapping[str, int], outer: str = ""
) -> list[NodeProto]:
    """A node of a subgraph that has no name goes by that of the `outer` node."""
    with draft.apart() as converted:
        for node in list(nodes):
            name = node.name or outer
            for graph in subgraphs(node):
                inner = GraphProto(node=_converted(draft, graph.node, imports, name))
                del graph.node[:]
                graph.node.extend(inner.node)
            version = version_of(node, imports)
            unset_version(node)
            with draft.writing(name, node.op_type):
                if node.domain and version != draft.opsets.get(node.domain, version):
                    raise NotWrittenError(f"it is of version {version} of {node.domain!r}, unlike the model")
                if not node.domain and (schema := _schema(node.op_type, version, draft.opset)):
                    _convert(draft, node, schema)
                else:
                    converted.append(node)
    return converted


def _convert(draft: Draft, node: NodeProto, old: OpSchema) -> None:
    def crosses(opset: int) -> bool:
        return (old.since_version < opset) != (draft.opset < opset)

    if node.op_type in SOFTMAXES and crosses(13):
        draft.call(_softmax(draft, node), node.output[0])
        return
    if node.op_type in ("Upsample", "Resize") and old.since_version < 11 <= draft.opset:
        draft.call(_resize(draft, node), node.output[0])
        return
    if draft.opset < 14 and attributes_of(node).get("allowzero") and is_reshape(draft, node):
        draft.call(reshape(draft, node.input[0], draft.shape(node.output[0])), node.output[0])
        return
    if node.op_type == "Shape" and draft.opset < 15 and node.attribute:
        draft.call(_part_of_shape(draft, node), node.output[0])
        return
    if node.op_type == "GridSample" and crosses(20):
        _rename_sampling_mode(draft, node)
    if node.op_type in QUANTISERS and draft.opset < 13 and _type(draft, node.input[1]).size != 1:
        raise NotWrittenError(f"opset {draft.opset} has only one scale for a whole tensor")
    if node.op_type == "Mod" and draft.opset < 28 <= old.since_version and not attributes_of(node).get("fmod"):
        _require_integers(draft, node)
    if node.op_type == "Scatter" and draft.opset >= 11:
        node.op_type = "ScatterElements"
    if not draft.has(node.op_type):
        raise NotWrittenError(f"opset {draft.opset} has no such op")
    if crosses(_NEW_MEANINGS.get(node.op_type, 0)):
        raise NotWrittenError(f"it has another meaning in opset {draft.opset}")
    new = onnx.defs.get_schema(node.op_type, draft.opset)
    _move_inputs(draft, node, old, new)
    _move_attributes(draft, node, old, new)
    if node.op_type == "Split" and draft.opset >= 18 and len(node.input) == 1 and crosses(18):
        node.attribute.append(helper.make_attribute("num_outputs", len(node.output)))
    if node.op_type == "Resize" and draft.opset < 13:
        node.input[1:3] = [x or draft.constant([], np.float32) for x in node.input[1:3]]
    try:
        checked_schema(node, draft.opset)
    except RegioncError as error:
        raise NotWrittenError(f"in opset {draft.opset} it is {error}") from None
    draft.nodes.append(node)


def _move_inputs(draft: Draft, node: NodeProto, old: OpSchema, new: OpSchema) -> None:
    """Those that the new definition lacks become attributes."""
    if len(new.inputs) >= len(old.inputs):
        return
    keys = {name: key for (op_type, key), name in _AS_INPUTS.items() if op_type == node.op_type}
    for formal, x in list(zip(old.inputs, node.input, strict=False))[len(new.inputs) :]:
        key, value = keys.get(formal.name, formal.name), draft.constants.get(x)
        if not x or (key == "steps" and value is not None and (value == 1).all()):
            continue
        if key not in new.attributes:
            raise NotWrittenError(f"it has no {key!r} in opset {draft.opset}")
        if value is None:
            raise NotWrittenError(f"{key!r} is an attribute in opset {draft.opset}, and {x!r} is not constant")
        type = new.attributes[key].type
        numbers = value.ravel().tolist() if type == OpSchema.AttrType.INTS else value.item()
        if numbers != []:
            node.attribute.append(draft.attribute(key, numbers, type))
    del node.input[len(new.inputs) :]


def _move_attributes(draft: Draft, node: NodeProto, old: OpSchema, new: OpSchema) -> None:
    """Those that the new definition lacks become inputs, unless they say nothing."""
    positions = {formal.name: position for position, formal in enumerate(new.inputs)}
    for attribute in list(node.attribute):
        key, value = attribute.name, helper.get_attribute_value(attribute)
        if key in new.attributes:
            if isinstance(value, bytes) and _lists(old, key, value) and not _lists(new, key, value):
                raise NotWrittenError(f"its {key} cannot be {value.decode()!r} in opset {draft.opset}")
            if key in ("axis", "axes") and draft.opset < 11:
                attribute.CopyFrom(helper.make_attribute(key, _from_front(draft, node, value)))
            continue
        node.attribute.remove(attribute)
        position = positions.get(_AS_INPUTS.get((node.op_type, key), key))
        if position is not None:
            node.input.extend([""] * (position + 1 - len(node.input)))
            node.input[position] = _as_input(draft, node, key, value)
        elif key == "num_outputs":
            _split_sizes(draft, node, new)
        elif not (old.attributes[key].default_value.type and value == _default(old, key)):
            raise NotWrittenError(f"it has no {key!r} in opset {draft.opset}")


def _default(schema: OpSchema, key: str) -> Any:
    return helper.get_attribute_value(schema.attributes[key].default_value)


def _lists(schema: OpSchema, key: str, choice: bytes) -> bool:
    """A schema gives the choices for an attribute only in its description."""
    return choice.decode(errors="replace") in re.findall(r"\w+", schema.attributes[key].description)


def _from_front(draft: Draft, node: NodeProto, axes: Any) -> Any:
    if np.min(axes, initial=0) >= 0:
        return axes
    rank = _type(draft, node.output[0] if node.op_type in ("Unsqueeze", "OneHot") else node.input[0]).rank
    return (np.array(axes) % rank).tolist()


def _as_input(draft: Draft, node: NodeProto, key: str, value: Any) -> str:
    if not isinstance(value, float):
        return draft.extents([value] if key == "k" else value)
    dtype = np.dtype(np.float32) if key == "ratio" else _type(draft, node.input[0]).dtype
    with np.errstate(over="ignore"):
        return draft.constant(value, dtype)


def _split_sizes(draft: Draft, node: NodeProto, new: OpSchema) -> None:
    """From opset 18 on, the last part may be shorter than the others."""
    axis = attributes_of(node).get("axis", 0)
    if not all(map(draft.is_static, node.output)):
        raise NotWrittenError(f"opset {draft.opset} needs the sizes of its parts, which are not known")
    sizes = [draft.shape(name)[axis] for name in node.output]
    if "split" in new.attributes:
        node.attribute.append(draft.attribute("split", sizes, OpSchema.AttrType.INTS))
    else:
        node.input[1:] = [draft.extents(sizes)]


def _type(draft: Draft, x: str) -> TensorType:
    if x not in draft.types:
        raise NotWrittenError(f"in opset {draft.opset} it needs the type of {x!r}, which is not known")
    return draft.types[x]


def _require_integers(draft: Draft, node: NodeProto) -> None:
    if _type(draft, node.input[0]).dtype.kind not in "iu":
        raise NotWrittenError(f"in opset {draft.opset}, a remainder of floats has the sign of the dividend")


def _part_of_shape(draft: Draft, node: NodeProto) -> str:
    given = attributes_of(node)
    (whole,) = draft.like(node, node.input, start=None, end=None)
    return draft.node("Slice", whole, starts=[given.get("start", 0)], ends=[given.get("end", MAX_RANK)])


def _rename_sampling_mode(draft: Draft, node: NodeProto) -> None:
    """Before opset 20 there are only images, and the modes are "bilinear" and "bicubic"."""
    if draft.opset < 20 and _type(draft, node.input[0]).rank != 4:
        raise NotWrittenError(f"in opset {draft.opset} it samples only two axes")
    for attribute in node.attribute:
        if attribute.name == "mode" and attribute.s != b"nearest":
            attribute.s = b"bi" + attribute.s if draft.opset < 20 else attribute.s.removeprefix(b"bi")


def _softmax(draft: Draft, node: NodeProto) -> str:
    """The two meanings agree on the last axis."""
    x = node.input[0]
    axis = attributes_of(node).get("axis", 1 if draft.opset >= 13 else -1)
    if axis == -1 and draft.opset >= 11:
        return draft.like(node, [x], axis=-1)[0]
    shape = _type(draft, x).shape
    axis, last = axis % len(shape), len(shape) - 1
    if axis == last:
        return draft.like(node, [x], axis=last)[0]
    if draft.opset >= 13:
        (rows,) = draft.like(node, [draft.node("Flatten", x, axis=axis)], axis=1)
        return draft.node("Reshape", rows, shape=draft.node("Shape", x))
    swap = [{axis: last, last: axis}.get(k, k) for k in range(len(shape))]
    return draft.node("Transpose", *draft.like(node, [draft.node("Transpose", x, perm=swap)], axis=last), perm=swap)


def _resize(draft: Draft, node: NodeProto) -> str:
    """Before opset 11, position i lies at i / scale, and `nearest` rounds that down on an axis that grows."""
    given = attributes_of(node)
    scales = node.input[1] if len(node.input) > 1 else draft.constant(given["scales"], np.float32)
    mode = given.get("mode", b"nearest")
    may_shrink = node.op_type == "Resize" and (scales not in draft.constants or (draft.constants[scales] < 1).any())
    if may_shrink and mode == b"nearest":
        raise NotWrittenError(f"where it shrinks an axis, it has another meaning in opset {draft.opset}")
    node.op_type = "Resize"
    rules = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor", "scales": None}
    return draft.like(node, [node.input[0], draft.constant([], np.float32), scales], **rules)[0]
