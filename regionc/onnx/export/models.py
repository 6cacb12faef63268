"""A draft as a model, and that model as a proto or as files."""

import sys
from collections.abc import Mapping
from math import inf
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, TensorShapeProto, ValueInfoProto, helper, numpy_helper

from regionc.host.mappings import evict
from regionc.ir.names import Names
from regionc.ir.types import UNKNOWN, Array, TensorType
from regionc.onnx.calls import MAX_MODEL_BYTES
from regionc.onnx.export.draft import Draft, element_type
from regionc.onnx.export.sizes import write_formulas
from regionc.onnx.export.tidy import prune
from regionc.onnx.model import UNNAMED, Model, declared_shape
from regionc.onnx.opsets import IR_VERSION, imports_of
from regionc.onnx.protos import nodes_within, reads_of
from regionc.onnx.types import dtype_of
from regionc.plan.writing import File, write_whole
from regionc.regions.extent import axes_in, is_named, named

_EXTERNAL_BYTES = 1 << 10
"""A smaller tensor stays in the model's own file, as with ONNX's writer."""
_PAGE_BYTES = 1 << 12
"""External tensors start at multiples of this, so that engines can map them."""


def model_of(draft: Draft, frame: ModelProto) -> Model:
    """`frame` has no nodes, and only the notes of initializers. Their data goes to the model's `weights`."""
    prune(draft)
    write_formulas(draft)
    proto = ModelProto()
    proto.CopyFrom(frame)
    graph = proto.graph
    graph.node.extend(draft.nodes)
    _name_apart(graph)
    read = dict.fromkeys([*(name for node in draft.nodes for name in reads_of(node)), *draft.outputs])
    weights = {name: draft.constants[name] for name in read if name in draft.constants}
    notes = {tensor.name: tensor for tensor in frame.graph.initializer}
    del graph.initializer[:]
    for name, array in weights.items():
        tensor = graph.initializer.add(dims=array.shape, data_type=helper.np_dtype_to_tensor_dtype(array.dtype))
        tensor.MergeFrom(notes.get(name, TensorProto(name=name)))
    written = {name for node in draft.nodes for name in node.output}
    for position in reversed(range(len(graph.value_info))):
        if graph.value_info[position].name not in written:
            del graph.value_info[position]
    used = {"", *(node.domain for node in nodes_within(draft.nodes)), *imports_of(frame)}
    del proto.opset_import[:]
    proto.opset_import.extend(helper.make_opsetid(*entry) for entry in draft.opsets.items() if entry[0] in used)
    needed = helper.find_min_ir_version_for(list(proto.opset_import), ignore_unknown=True)
    proto.ir_version = max(min(proto.ir_version, IR_VERSION), needed, 4)  # before 4, every initializer is an input
    return Model(proto, proto, weights)


def _name_apart(graph: GraphProto) -> None:
    """A node that had to be repeated has its name once."""
    names, seen = Names(node.name for node in graph.node), set()
    for node in graph.node:
        if node.name and node.name in seen:
            node.name = names.numbered(node.name)
        seen.add(node.name)


def frame_for(draft: Draft, original: ModelProto | None) -> ModelProto:
    """For a graph that is more than a model: its own inputs and outputs, and the metadata of the model in it."""
    frame = ModelProto(producer_name="regionc", graph=GraphProto(name="graph"))
    if original is not None:
        frame = _emptied(original, "input", "output", "value_info", "quantization_annotation")
    for infos, names in (frame.graph.input, draft.inputs), (frame.graph.output, draft.outputs):
        for name in names:
            type = draft.types[name]
            infos.append(
                helper.make_tensor_value_info(name, element_type(type.dtype), list(map(_dimension, type.shape)))
            )
    return frame


def frame_of(model: Model, inputs: Mapping[str, TensorType], draft: Draft) -> ModelProto:
    """The model's own. Its axes change only where `inputs` gives them other sizes or names."""
    given = {info.name: info for info in model.inputs}
    is_bound = any(_bound(given[name], type) for name, type in inputs.items())
    frame = _emptied(model.original, "input", *(["value_info"] if is_bound else []))
    frame.graph.input.extend(given.values())
    own_names = {d for info in given.values() for d in declared_shape(info) or () if isinstance(d, str)}
    for info in (*frame.graph.input, *frame.graph.output):
        type = inputs.get(info.name) or draft.types.get(info.name)
        if type and (is_bound or declared_shape(info) is None):
            _describe(info, type, own_names)
    return frame


def _bound(info: ValueInfoProto, type: TensorType) -> bool:
    declared = declared_shape(info)
    return declared is None or any(
        not is_named(n) if d == UNNAMED else d != _dimension(n) for d, n in zip(declared, type.shape, strict=True)
    )


def _describe(info: ValueInfoProto, type: TensorType, own_names: set[str]) -> None:
    tensor = info.type.tensor_type
    tensor.elem_type = element_type(type.dtype)
    tensor.shape.SetInParent()
    if len(tensor.shape.dim) != type.rank:
        del tensor.shape.dim[:]
        tensor.shape.dim.extend([TensorShapeProto.Dimension()] * type.rank)
    for dim, extent in zip(tensor.shape.dim, type.shape, strict=True):
        if not is_named(extent) and extent != UNKNOWN:
            dim.dim_value = extent
        elif is_named(extent) and not (dim.dim_param and axes_in([extent]) <= own_names and _is_formula(extent)):
            dim.dim_param = str(_dimension(extent))


def _is_formula(extent: int) -> bool:
    return all(extent != named(axis) for axis in axes_in([extent]))


def _dimension(extent: int) -> int | str | None:
    if not is_named(extent):
        return None if extent == UNKNOWN else extent
    return str(extent) if _is_formula(extent) else min(axes_in([extent]))


def _emptied(original: ModelProto, *fields: Any) -> ModelProto:
    frame = ModelProto()
    frame.CopyFrom(original)
    frame.ClearField("functions")
    frame.ClearField("training_info")
    for field in "node", "initializer", "sparse_initializer", *fields:
        frame.graph.ClearField(field)
    for tensor in original.graph.initializer:
        if tensor.doc_string or tensor.metadata_props:
            frame.graph.initializer.add(
                name=tensor.name, doc_string=tensor.doc_string, metadata_props=tensor.metadata_props
            )
    return frame


def with_data(model: Model, max_bytes: float = inf) -> ModelProto:
    """An initializer of more bytes is left without."""
    proto = ModelProto()
    proto.CopyFrom(model.proto)
    for tensor in proto.graph.initializer:
        array = model.weights[tensor.name]
        if array.nbytes > max_bytes and not array.dtype.hasobject:
            continue
        if array.dtype.hasobject:
            tensor.string_data.extend(numpy_helper.from_array(array).string_data)
        else:
            tensor.raw_data = bytes(_raw(array))
    return proto


def _raw(array: Array) -> bytes | memoryview:
    if sys.byteorder == "big" or dtype_of(helper.np_dtype_to_tensor_dtype(array.dtype)) is None:
        return bytes(numpy_helper.from_array(array).raw_data)
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def data_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.data")


def is_too_large(model: Model) -> bool:
    """For one file."""
    return int(model.proto.ByteSize()) + sum(array.nbytes for array in model.weights.values()) > MAX_MODEL_BYTES


def save(model: Model, path: Path, *, external: bool) -> list[Path]:
    """Whole or not at all. With `external`, the weights go to the file at `data_path`. Gives the files' paths."""
    proto = with_data(model, _EXTERNAL_BYTES if external else inf)

    def write_data(file: BinaryIO) -> None:
        offset = 0
        for tensor in lacking:
            offset += file.write(bytes(-offset % _PAGE_BYTES))
            length = file.write(_raw(model.weights[tensor.name]))
            evict(model.weights[tensor.name])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": data_path(path).name, "offset": offset, "length": length}.items():
                tensor.external_data.add(key=key, value=str(value))
            offset += length

    lacking = [t for t in proto.graph.initializer if t.data_type != TensorProto.STRING and not t.HasField("raw_data")]
    files = [File(data_path(path), write_data)] if lacking else []
    files.append(File(path, lambda file: file.write(proto.SerializeToString(deterministic=True))))
    write_whole(*files)
    return [file.path for file in files]
