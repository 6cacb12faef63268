"""Reading a model, bringing it to the form that the importer expects, and binding its inputs' shapes."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import attrs
from onnx import FunctionProto, ModelProto, TensorProto, ValueInfoProto, helper, inliner

from regionc.errors import RegioncError, ShapeError
from regionc.externs.onnx_checks import check_model
from regionc.graph.arguments import input_extents
from regionc.ir.names import Names
from regionc.ir.types import Array, Shape, TensorType
from regionc.onnx.files import load
from regionc.onnx.legacy import OLDEST_OPSET, is_legacy, upgrade
from regionc.onnx.opsets import imports_of, set_version, version_of
from regionc.onnx.protos import all_names, array_of, nodes_within, one_line
from regionc.onnx.sparse import densify, has_sparse
from regionc.onnx.types import dtype_of
from regionc.onnx.weights import LARGE_BYTES, RawData, hold_weights, plain_bytes
from regionc.regions.extent import axes_in, named

UNNAMED = "?"


@attrs.frozen(eq=False)
class Model:
    """A model as it was given, and `proto`: the same with no local function, sparse tensor or opset below 7."""

    original: ModelProto
    proto: ModelProto
    weights: Mapping[str, Array] = attrs.field(factory=dict)
    """The large initializers, whose data neither proto holds."""
    shared: dict[str, Array] = attrs.field(factory=dict)
    """The constants that are the same in every import, folded ones too."""

    def array(self, initializer: TensorProto) -> Array:
        name = initializer.name
        return self.weights[name] if name in self.weights else array_of(initializer, name)

    @property
    def inputs(self) -> list[ValueInfoProto]:
        """The inputs that have no initializer."""
        constants = {tensor.name for tensor in self.proto.graph.initializer}
        return [info for info in self.proto.graph.input if info.name not in constants]


def read_model(source: "str | os.PathLike[str] | ModelProto") -> Model:
    original, weights = _hollowed(source) if isinstance(source, ModelProto) else load(source)
    if not (original.graph.output and original.opset_import):
        name = "the model" if isinstance(source, ModelProto) else os.fspath(source)
        raise RegioncError(f"{name} has no outputs or no opset, so it is cut short or no ONNX model; export it again")
    check_model(original)
    proto = _inlined(original) if original.functions else original
    if has_sparse(proto.graph):
        proto = _copy(proto)
        densify(proto.graph)
    imports = imports_of(proto)
    if any(is_legacy(node, imports) for node in nodes_within(proto.graph.node)):
        proto = _copy(proto)
        upgrade(proto.graph, imports, Names(all_names(proto.graph)))
        _set_imports(proto, {**imports, "": max(imports.get("", 0), OLDEST_OPSET)})
    return Model(original, proto, weights)


def opset_of(model: ModelProto) -> int:
    """Of the standard domain; 0 if the model does not import it."""
    return imports_of(model).get("", 0)


def _copy(model: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(model)
    return copy


def _set_imports(proto: ModelProto | FunctionProto, imports: Mapping[str, int]) -> None:
    del proto.opset_import[:]
    proto.opset_import.extend(helper.make_opsetid(*entry) for entry in imports.items())


def _inlined(original: ModelProto) -> ModelProto:
    """ONNX inlines only functions of the model's own opsets. So each takes those, and its nodes keep their own."""
    model, imports = _copy(original), imports_of(original)
    for function in model.functions:
        own = imports_of(function)
        imports = {**own, **imports}
        for node in nodes_within(function.node):
            if (version := version_of(node, own)) not in (0, version_of(node, imports)):
                set_version(node, version)
    for proto in (model, *model.functions):
        _set_imports(proto, imports)
    try:
        return inliner.inline_local_functions(model)
    except Exception as error:  # ONNX's C++ errors have no base class of their own
        raise RegioncError(f"ONNX cannot inline the model's functions ({one_line(error)}); export it again") from None


def _hollowed(given: ModelProto) -> tuple[ModelProto, dict[str, Array]]:
    """As `load` gives them. The user's proto is left as it is."""
    lacking = {}
    for position, tensor in enumerate(given.graph.initializer):
        if plain_bytes(tensor) >= LARGE_BYTES and tensor.HasField("raw_data"):
            lacking[position] = RawData(len(tensor.raw_data), partial(_raw_data, tensor))
    if not lacking:
        return given, {}
    hollow = _copy(given)
    weights = hold_weights(hollow.graph, lacking)
    return _copy(hollow), weights  # protobuf keeps the memory of a field that is cleared


def _raw_data(tensor: TensorProto) -> list[bytes]:
    return [tensor.raw_data]


def bind_inputs(model: Model, shapes: Mapping[str, Sequence[int | str]]) -> dict[str, TensorType]:
    """The type of each input. An axis name that one input binds is bound for the others too, and the rest are kept."""
    infos = {info.name: info for info in model.inputs}
    if not isinstance(shapes, Mapping):
        raise RegioncError(f"shapes must be a dict from input names to shapes, got {shapes!r}")
    bound: dict[str, int] = {}
    given = {name: _given_extents(name, shape) for name, shape in shapes.items()}
    for name, shape in given.items():
        if name not in infos:
            raise RegioncError(f"the model has no input {name!r}; its inputs are {list(infos)}")
        if (declared := declared_shape(infos[name])) is not None:
            if len(shape) != len(declared) or any(
                d != n for d, n in zip(declared, shape, strict=True) if isinstance(d, int)
            ):
                raise RegioncError(f"input {name!r} is given shape {list(shape)}, but the model takes {declared}")
            bound.update((d, n) for d, n in zip(declared, shape, strict=True) if isinstance(d, str) and d != UNNAMED)

    params = [d for info in infos.values() for d in declared_shape(info) or () if isinstance(d, str)]
    names = Names([*params, *axes_in(n for shape in given.values() for n in shape)])

    def kept(info: ValueInfoProto) -> Iterator[int]:
        if (declared := declared_shape(info)) is None:
            raise RegioncError(
                f"input {info.name!r} has no rank in the model; give its shape, "
                f"with shapes={{{info.name!r}: (...)}} or --shape {info.name}=..."
            )
        for axis, d in enumerate(declared):
            if isinstance(d, str):
                yield bound[d] if d in bound else named(names.fresh(f"{info.name}_{axis}") if d == UNNAMED else d)
            else:
                yield d

    types = {}
    for name, info in infos.items():
        dtype = dtype_of(info.type.tensor_type.elem_type)
        if dtype is None:
            raise RegioncError(f"input {name!r} is not a tensor of fixed-size elements, which is all that plans take")
        types[name] = TensorType(given[name] if name in given else tuple(kept(info)), dtype)
    return types


def _given_extents(name: str, shape: Sequence[int | str]) -> Shape:
    try:
        return input_extents(shape)
    except ShapeError as error:
        raise ShapeError(str(error).replace("the shape", f"the shape of {name!r}", 1)) from None


def declared_shape(info: ValueInfoProto) -> list[int | str] | None:
    """Numbers and names. None if not even the rank is given."""
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or UNNAMED
        for d in tensor.shape.dim
    ]
