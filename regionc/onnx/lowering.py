"""How an ONNX node becomes regionc ops: the table of lowerings, and what a lowering is given."""

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, TypeProto, helper

from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.ir.types import Array, DType
from regionc.onnx.ratios import whole
from regionc.onnx.types import tensor_type

Values: TypeAlias = Callable[[str], Array | None]
"""Gives a tensor's value by its name, if that is known when the model is planned. It may be an array of extents."""


class NotLoweredError(Exception):
    """This node stays with onnxruntime. `operand` names an input whose value would have to be known, if any."""

    def __init__(self, reason: str, operand: str = "") -> None:
        super().__init__(reason)
        self.operand = operand


class Placement(IntEnum):
    """Where a node that can be lowered runs, if calls are allowed. A function takes the last of those in its body."""

    LOWERED = 0
    OPTIONAL = 1
    """In a call beside it, unless lowering it saves a pass."""
    CONTRACTION = 2
    """Lowered, and so is a function that holds one."""
    FALLBACK = 3
    """In onnxruntime, which is faster at it, unless that has no kernel."""


class Site:
    """One node, as its lowering sees it."""

    def __init__(
        self,
        proto: NodeProto,
        opset: int,
        graph: Graph,
        tensor: Callable[[str], Tensor],
        value: Values,
        types: Mapping[str, TypeProto],
        unrounded: dict[str, Tensor],
    ) -> None:
        """`unrounded` holds, by name, the float32 values that some float16 tensors were rounded from."""
        self.op_type = proto.op_type
        self.opset = opset
        self.graph = graph
        self.inputs = list(proto.input)
        self.outputs = list(proto.output)
        self._attributes = {attribute.name: attribute for attribute in proto.attribute}
        self._tensor = tensor
        self._value = value
        self._types = types
        self._unrounded = unrounded

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and bool(self.inputs[position])

    def tensor(self, position: int = 0) -> Tensor:
        return self._tensor(self.inputs[position])

    def dtype(self, position: int) -> DType:
        """Of an input that need not be read."""
        type = tensor_type(self._types[self.inputs[position]])
        if type is None:
            raise NotLoweredError(f"its input {self.inputs[position]!r} has no fixed-size elements")
        return type.dtype

    def tensors(self) -> list[Tensor]:
        return list(map(self._tensor, self.inputs))

    def arithmetic(self, position: int) -> Tensor:
        tensor = self.tensor(position)
        if not is_arithmetic(tensor.dtype):
            raise NotLoweredError(f"regionc does no arithmetic in {tensor.dtype}")
        return tensor

    def is_unrounded(self, position: int) -> bool:
        """Whether the float32 value of a float16 input is at hand."""
        return self.inputs[position] in self._unrounded

    def widened(self, position: int) -> Tensor:
        """An operand of arithmetic that rounds: float16 comes as float32, and unrounded if that is at hand."""
        tensor = self.arithmetic(position)
        if self.is_unrounded(position):
            return self._unrounded[self.inputs[position]]
        return tensor.astype(np.float32) if tensor.dtype == np.float16 else tensor

    def real(self, position: int) -> Tensor:
        """As `widened`, for an op that is defined on floats."""
        if self.tensor(position).dtype.kind in "biu":
            raise NotLoweredError(f"its input {self.inputs[position]!r} holds no floats")
        return self.widened(position)

    def all_arithmetic(self) -> list[Tensor]:
        """The inputs that are given, which have one dtype."""
        operands = [self.arithmetic(position) for position, name in enumerate(self.inputs) if name]
        if len({x.dtype for x in operands}) > 1:
            raise NotLoweredError("its operands differ in dtype")
        return operands

    def all_widened(self) -> list[Tensor]:
        self.all_arithmetic()
        return [self.widened(position) for position, name in enumerate(self.inputs) if name]

    def narrowed(self, result: Any, dtype: DType | None = None) -> Any:
        """The result of such arithmetic, by default in the dtype of the first input."""
        dtype = self.tensor().dtype if dtype is None else dtype
        if dtype == np.float16:
            self._unrounded[self.outputs[0]] = result = result.astype(np.float32)
        return result.astype(dtype)

    def operand(self, position: int) -> Tensor | Array:
        """An input's value if that is constant, and else its Tensor."""
        value = self._value(self.inputs[position])
        return self.tensor(position) if value is None or value.dtype.hasobject else value

    def numbers(self, position: int, attribute: str = "", default: Any = None) -> Any:
        """An input that decides a shape, as a flat list that may hold extents; older opsets give it as an attribute."""
        if not self.has(position):
            return self.attribute(attribute, default)
        value = self._value(self.inputs[position])
        if value is None:
            name = self.inputs[position]
            raise NotLoweredError(f"its input {name!r} decides a shape and is not constant", name)
        if value.dtype.hasobject:
            return list(map(whole, value.flat))
        return list(value.ravel()) if value.dtype.kind == "f" else value.ravel().tolist()  # floats keep their precision

    def attribute(self, name: str, default: Any = None) -> Any:
        if name not in self._attributes:
            return default
        value = helper.get_attribute_value(self._attributes[name])
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def number(self, attribute: str, default: float, dtype: DType) -> Array:
        """A float attribute in a tensor's dtype. One that is too large for float16 is infinite."""
        with np.errstate(over="ignore", invalid="ignore"):
            return np.array(self.attribute(attribute, default), np.float32).astype(dtype)


Lowering: TypeAlias = Callable[[Site], Any]
LOWERINGS: dict[str, Lowering] = {}
PLACEMENTS: dict[str, Placement] = {}


def lowers(*op_types: str, placement: Placement = Placement.LOWERED) -> Callable[[Lowering], Lowering]:
    """Register a lowering. It returns a Tensor, or a sequence with one for each output."""

    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(op_types, lowering))
        PLACEMENTS.update(dict.fromkeys(op_types, placement))
        return lowering

    return register


def lower_node(proto: NodeProto, site: Site) -> dict[str, Tensor]:
    """The node's outputs by name."""
    results = LOWERINGS[proto.op_type](site)
    tensors = results if isinstance(results, Sequence) else [results]
    return {name: tensor for name, tensor in zip(proto.output, tensors, strict=False) if name}
