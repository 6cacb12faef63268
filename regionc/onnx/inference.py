"""The types of a node that is not lowered: from ONNX's rules, or where those say too little, from onnxruntime's."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, TypeProto, helper, numpy_helper, shape_inference

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.externs.session import Session
from regionc.ir.types import UNKNOWN, Array, TensorType
from regionc.onnx.calls import submodel
from regionc.onnx.node import OnnxNode
from regionc.onnx.opsets import IR_VERSION, version_of
from regionc.onnx.types import is_named_type, static_type, tensor_type, type_proto
from regionc.regions.extent import TYPICAL_SIZE, evaluated


class Question(NamedTuple):
    node: OnnxNode
    schema: onnx.defs.OpSchema | None
    opsets: Mapping[str, int]
    types: dict[str, TypeProto]
    """Of all that the node reads."""
    small: dict[str, Array]
    """The values of those that are small constants."""
    formulas: dict[str, Array]

    def answer(self) -> dict[str, TypeProto]:
        """Rules only pass a name on. What they leave unknown must depend on data, and so be unknown for numbers too."""
        found = self._found()
        unknown = _unknown_extents(found)
        if not (self._is_named and (unknown or _is_inferred_otherwise(self.node.proto, self.small | self.formulas))):
            return found
        with contextlib.suppress(RegioncError):
            if unknown and _unknown_extents(self._at_typical_sizes()._found()) == unknown:
                return found
        raise NeedsNumbersError("its shape is inferred only for numbers")

    def fits_some_sizes(self) -> bool:
        """Whether it has named axes, and ONNX's rules take it with numbers for them."""
        return self._is_named and bool(self._at_typical_sizes().by_rules())

    @property
    def _is_named(self) -> bool:
        return bool(self.formulas) or any(map(is_named_type, self.types.values()))

    def _found(self) -> dict[str, TypeProto]:
        found = self.by_rules()
        if not all(name in found and found[name].WhichOneof("value") for name in self.node.writes):
            found |= self._by_loading()
        elif _is_inferred_otherwise(self.node.proto, self.small):
            found = self._by_running() or found
        return {name: found[name] for name in self.node.writes}

    def _at_typical_sizes(self) -> "Question":
        sizes: dict[str, int] = defaultdict(lambda: TYPICAL_SIZE)
        types, small = dict(self.types), dict(self.small)
        for name, proto in self.types.items():
            if (type := tensor_type(proto)) and type.is_named:
                types[name] = type_proto(type.with_shape(evaluated(n, sizes) for n in type.shape))
            elif type and name in self.formulas:
                numbers = [evaluated(n, sizes) for n in self.formulas[name].flat]
                small[name] = np.array(numbers).astype(type.dtype).reshape(type.shape)
        return self._replace(types=types, small=small, formulas={})

    def by_rules(self) -> dict[str, TypeProto]:
        proto = self.node.proto
        if self.schema is not None:
            data = {name: numpy_helper.from_array(array, name) for name, array in self.small.items()}
            own = {**self.opsets, proto.domain: version_of(proto, self.opsets)}
            imports = [helper.make_opsetid(*entry) for entry in own.items()]
            with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
                return shape_inference.infer_node_outputs(
                    self.schema, proto, self.types, data, None, imports, IR_VERSION
                )
        return {}

    def _session(self, threads: int) -> Session:
        inputs = {name: type for name, type in self.types.items() if name not in self.small}
        model = submodel([self.node.proto], inputs, self.small, self.node.writes, self.opsets)
        return Session(model, "it", threads, optimise=False)

    def _by_loading(self) -> dict[str, TypeProto]:
        return {output.name: _parse_type(output.type, output.shape) for output in self._session(1).outputs}

    def _by_running(self) -> dict[str, TypeProto]:
        """On zeros. Nothing unless every operand's shape is numbers."""
        statics = {name: type for name, proto in self.types.items() if (type := static_type(proto))}
        if len(statics) < len(self.types) or self._is_named:
            return {}
        zeros = {name: np.zeros(type.shape, type.dtype) for name, type in statics.items() if name not in self.small}
        results = self._session(0).run(zeros, {}, self.node.writes)
        return {name: type_proto(TensorType.of(array)) for name, array in zip(self.node.writes, results, strict=True)}


def _unknown_extents(types: Mapping[str, TypeProto]) -> int:
    return sum(type.shape.count(UNKNOWN) for type in map(tensor_type, types.values()) if type)


def _is_inferred_otherwise(proto: NodeProto, known: Mapping[str, Array]) -> bool:
    """Whether ONNX's shape inference is known to disagree with what onnxruntime computes. Such a node is run once."""
    if proto.op_type in ("Resize", "Upsample"):
        return all(name in known for name in proto.input[1:] if name)
    given = {attribute.name for attribute in proto.attribute if attribute.i or attribute.s.startswith(b"SAME")}
    return proto.op_type.endswith(("Pool", "ConvTranspose")) and bool(given & {"ceil_mode", "auto_pad"})


def _parse_type(text: str, shape: Sequence[int | str | None]) -> TypeProto:
    """A type from onnxruntime's description, which shows an unknown rank as it shows a scalar."""
    kind, _, inner = text[:-1].partition("(")
    if kind == "tensor":
        return helper.make_tensor_type_proto(TensorProto.DataType.Value(inner.upper()), shape or None)
    if kind == "seq":
        return helper.make_sequence_type_proto(_parse_type(inner, ()))
    return helper.make_optional_type_proto(_parse_type(inner, ())) if kind == "optional" else TypeProto()
