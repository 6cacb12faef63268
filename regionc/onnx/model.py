"""Reading a model, bringing it to the form that the importer expects, and binding its inputs' shapes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import attrs
import onnx
from onnx import FunctionProto, ModelProto, ValueInfoProto, helper, inliner

from regionc.errors import PlanError, RegioncError
from regionc.externs.onnx_checks import check_model, external_tensors
from regionc.graph.arguments import extents
from regionc.ir.ceilings import check_growth
from regionc.ir.names import Names
from regionc.ir.types import TensorType
from regionc.onnx.legacy import OLDEST_OPSET, is_legacy, upgrade
from regionc.onnx.opsets import imports_of, set_version, version_of
from regionc.onnx.protos import all_names, nodes_within, one_line
from regionc.onnx.sparse import densify, has_sparse
from regionc.onnx.types import tensor_type
from regionc.plan.files import file_within


@attrs.frozen(eq=False)
class Model:
    """A model as it was given, and `proto`: the same with no local function, sparse tensor or opset below 7."""

    original: ModelProto
    proto: ModelProto

    @property
    def inputs(self) -> list[ValueInfoProto]:
        """The inputs that have no initializer."""
        constants = {tensor.name for tensor in self.proto.graph.initializer}
        return [info for info in self.proto.graph.input if info.name not in constants]


def read_model(source: "str | os.PathLike[str] | ModelProto") -> Model:
    original = source if isinstance(source, ModelProto) else _load(source)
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
    return Model(original, proto)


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


def _load(path: "str | os.PathLike[str]") -> ModelProto:
    if not isinstance(path, str | os.PathLike):
        raise RegioncError(f"expected the path of an ONNX model or a ModelProto, got {type(path).__name__}")
    path = os.fspath(path)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except OSError as error:
        raise RegioncError(f"cannot read {path}: {error.strerror}") from None
    except Exception as error:
        raise RegioncError(
            f"{path} is cut short or no ONNX model ({one_line(error)}); export or fetch it again"
        ) from None
    try:
        _load_external_data(model, Path(os.path.abspath(path)).parent)
    except PlanError as error:
        raise RegioncError(f"{path}: {error}") from None
    except Exception as error:
        raise RegioncError(
            f"cannot read the external data of {path} ({one_line(error)}); keep the whole data file beside the model"
        ) from None
    return model


def _load_external_data(model: ModelProto, folder: Path) -> None:
    """As ONNX's own loader, which skips some tensors and refuses links that stay inside the folder."""
    spans = []
    for tensor in external_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        file = file_within(folder, entries.get("location", ""))
        offset, size = int(entries.get("offset", 0)), file.stat().st_size
        length = int(entries.get("length", size - offset))
        if not 0 <= offset <= offset + length <= size:
            raise ValueError(f"{tensor.name!r} needs bytes {offset} to {offset + length} of {file}, which has {size}")
        spans.append((tensor, file, offset, length))
    stored = sum(file.stat().st_size for file in {file for _, file, _, _ in spans})
    check_growth("its external data", stored, sum(length for *_, length in spans))
    for tensor, file, offset, length in spans:
        with file.open("rb") as data:
            data.seek(offset)
            tensor.raw_data = data.read(length)
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def bind_inputs(model: Model, shapes: Mapping[str, Sequence[int]]) -> dict[str, TensorType]:
    """The static type of each input. An axis name that one input binds is bound for the others too."""
    infos = {info.name: info for info in model.inputs}
    if not isinstance(shapes, Mapping):
        raise RegioncError(f"shapes must be a dict from input names to shapes, got {shapes!r}")
    named: dict[str, int] = {}
    given = {name: extents(shape, f"the shape of {name!r}") for name, shape in shapes.items()}
    for name, shape in given.items():
        if name not in infos:
            raise RegioncError(f"the model has no input {name!r}; its inputs are {list(infos)}")
        if infos[name].type.tensor_type.HasField("shape"):
            declared = _declared(infos[name])
            if len(shape) != len(declared) or any(
                d != n for d, n in zip(declared, shape, strict=True) if isinstance(d, int)
            ):
                raise RegioncError(f"input {name!r} is given shape {list(shape)}, but the model takes {declared}")
            named.update((d, n) for d, n in zip(declared, shape, strict=True) if isinstance(d, str) and d != "?")

    types = {}
    for name, info in infos.items():
        type = tensor_type(info.type)
        if type is None:
            raise RegioncError(f"input {name!r} is not a tensor of fixed-size elements, which is all that plans take")
        declared = [named.get(d, d) if isinstance(d, str) else d for d in _declared(info)]
        if name not in given and any(isinstance(d, str) for d in declared):
            example = ",".join("N" if isinstance(d, str) else str(d) for d in declared)
            raise RegioncError(
                f"input {name!r} has unbound axes: {declared}; give its shape, "
                f"with shapes={{{name!r}: ({example})}} or --shape {name}={example}"
            )
        types[name] = type.with_shape(given[name] if name in given else map(int, declared))
    return types


def _declared(info: ValueInfoProto) -> list[int | str]:
    tensor = info.type.tensor_type
    if not tensor.HasField("shape"):
        return ["..."]
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or "?" for d in tensor.shape.dim
    ]
