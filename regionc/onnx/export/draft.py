"""An ONNX graph while it is written: nodes in order, and what is known of their tensors."""

from collections.abc import Container, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np
import onnx
from onnx import NodeProto, helper

from regionc.errors import NeedsNumbersError, RegioncError
from regionc.ir.axes import Requirement
from regionc.ir.names import Names
from regionc.ir.types import INT64, Array, DType, Shape, TensorType
from regionc.onnx.formulas import formula, is_constant
from regionc.regions.extent import any_named

_SHARED_BYTES = 1 << 20
"""Equal constants up to this size are stored once."""


class NotWrittenError(Exception):
    """Why a node cannot be written. `Draft.writing` adds which."""


@attrs.define(eq=False)
class Draft:
    """A tensor is its name. The empty name leaves out an optional input."""

    opsets: dict[str, int]
    """The version of each domain."""
    names: Names = attrs.field(factory=Names)
    node_names: Names = attrs.field(factory=Names)
    inputs: list[str] = attrs.field(factory=list)
    outputs: list[str] = attrs.field(factory=list)
    nodes: list[NodeProto] = attrs.field(factory=list)
    types: dict[str, TensorType] = attrs.field(factory=dict)
    """Of the tensors whose rank is known."""
    constants: dict[str, Array] = attrs.field(factory=dict)
    formulas: dict[str, Array] = attrs.field(factory=dict)
    """Arrays of named extents. They get their nodes last."""
    shape_nodes: dict[str, NodeProto] = attrs.field(factory=dict)
    """For the formulas that are the whole shape of a tensor, the model's own node that gave them."""
    known: list[Requirement] = attrs.field(factory=list)
    """What was taken for granted of named axes when the types were found."""
    _scope: str = "node"
    _made: set[str] = attrs.field(factory=set)
    """The results of the node that is being written. No other node knows their names yet."""
    _shared: dict[Hashable, str] = attrs.field(factory=dict)

    @property
    def opset(self) -> int:
        return self.opsets[""]

    @contextmanager
    def writing(self, name: str, kind: str) -> Iterator[None]:
        """What is added meanwhile is named after a node, and so is an error."""
        outer, self._scope = self._scope, name
        self._made.clear()
        try:
            yield
        except (NotWrittenError, NeedsNumbersError) as error:
            raise RegioncError(f"cannot write node {name!r} ({kind}): {error}") from None
        finally:
            self._scope = outer

    @contextmanager
    def apart(self) -> Iterator[list[NodeProto]]:
        """The nodes that are added meanwhile go to this list, and not to the draft."""
        outer, self.nodes = self.nodes, []
        try:
            yield self.nodes
        finally:
            self.nodes = outer

    def shape(self, x: str) -> Shape:
        return self.types[x].shape

    def is_static(self, x: str) -> bool:
        """Whether each extent is a number or a formula."""
        return x in self.types and self.types[x].is_static

    def value(self, x: str) -> Array | None:
        """A constant or a formula."""
        return self.constants.get(x, self.formulas.get(x))

    def constant(self, value: Any, dtype: Any = None, name: str = "") -> str:
        """An initializer. Unless it is given a name, it is shared with those that equal it."""
        array = np.asarray(value, dtype)
        if name or array.nbytes > _SHARED_BYTES:
            return self._define(self.constants, array, array.dtype, name)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._shared:
            self._shared[key] = self._define(self.constants, array, array.dtype)
        return self._shared[key]

    def constant_as(self, x: str, shape: Shape) -> str:
        """A constant in another shape."""
        if (x, shape) not in self._shared:
            self._shared[x, shape] = self.constant(self.constants[x].reshape(shape), name=f"{x}/reshaped")
        return self._shared[x, shape]

    def extents(self, values: Any) -> str:
        """An int64 tensor of one extent or of a sequence of them. They may be named."""
        array = formula(values)
        if is_constant(array):
            return self.constant(array, INT64)
        key = array.shape, *array.flat
        if key not in self._shared:
            self._shared[key] = self._define(self.formulas, array, INT64)
        return self._shared[key]

    def node(self, op_type: str, *inputs: str, **parameters: Any) -> str:
        """Add a standard node, and give its output.

        Each parameter becomes the attribute or the input of its name, whichever the opset has. For an input, a string
        is a tensor, a NumPy value keeps its dtype, and anything else is extents. None leaves it out.
        """
        return self.node_with(1, op_type, *inputs, **parameters)[0]

    def node_with(self, results: int, op_type: str, *inputs: str, **parameters: Any) -> list[str]:
        """As `node`, with several outputs."""
        schema = self._schema(op_type)
        positions = {formal.name: position for position, formal in enumerate(schema.inputs)}
        operands, attributes = dict(enumerate(inputs)), []
        for key, value in parameters.items():
            if value is None:
                continue
            if key in positions:
                operands[positions[key]] = self._operand(value)
            elif key in schema.attributes:
                attributes.append(self.attribute(key, value, schema.attributes[key].type))
            else:
                raise NotWrittenError(f"{op_type} has no {key!r} in opset {self.opset}")
        name = self.node_names.fresh(f"{self._scope}/{op_type}")
        outputs = [self.temporary(name) for _ in range(results)]
        given = [operands.get(position, "") for position in range(max(operands, default=-1) + 1)]
        self.nodes.append(NodeProto(op_type=op_type, name=name, input=given, output=outputs, attribute=attributes))
        return outputs

    def like(self, node: NodeProto, inputs: Iterable[str], **attributes: Any) -> list[str]:
        """Add a copy of a node, under its name, with these inputs and with some attributes changed."""
        copy = NodeProto()
        copy.CopyFrom(node)
        copy.input[:] = inputs
        copy.output[:] = [name and self.temporary(node.name) for name in node.output]
        del copy.attribute[:]
        copy.attribute.extend(attribute for attribute in node.attribute if attribute.name not in attributes)
        copy.attribute.extend(helper.make_attribute(*item) for item in attributes.items() if item[1] is not None)
        self.nodes.append(copy)
        return list(copy.output)

    def temporary(self, node: str) -> str:
        """A name for a result of that node."""
        name = self.names.fresh(f"{node}_output")
        self._made.add(name)
        return name

    def call(self, x: str, name: str) -> None:
        """Give a tensor the name that later nodes read it by. It is not used under its old name afterwards."""
        if not (x in self._made and self.nodes and x in self.nodes[-1].output):
            x = self.node("Identity", x)
        outputs = self.nodes[-1].output
        outputs[list(outputs).index(x)] = name

    def has(self, op_type: str) -> bool:
        """Whether the opset has this op."""
        return has_op(op_type, self.opset)

    def cast(self, x: str, dtype: Any) -> str:
        return self.node("Cast", x, to=element_type(np.dtype(dtype)))

    def _schema(self, op_type: str) -> onnx.defs.OpSchema:
        if not self.has(op_type):
            raise NotWrittenError(f"it needs {op_type}, which opset {self.opset} lacks")
        return onnx.defs.get_schema(op_type, self.opset)

    def _operand(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        return self.constant(value) if isinstance(value, np.ndarray | np.generic) else self.extents(value)

    def attribute(self, key: str, value: Any, type: Any) -> onnx.AttributeProto:
        if isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if any_named(value if isinstance(value, list | tuple) else [value]):
            raise NotWrittenError(f"{key!r} is an attribute in opset {self.opset}, so it cannot depend on a named axis")
        if type == onnx.AttributeProto.FLOAT:
            value = float(value)
        return helper.make_attribute(key, value, attr_type=type.value)

    def _define(self, values: dict[str, Array], array: Array, dtype: DType, name: str = "") -> str:
        name = self.names.fresh(name or f"{self._scope}/constant")
        values[name], self.types[name] = array, TensorType(array.shape, dtype)
        return name


def has_op(op_type: str, opset: int) -> bool:
    return bool(onnx.defs.has(op_type, opset)) and not onnx.defs.get_schema(op_type, opset).deprecated


def element_type(dtype: DType) -> int:
    try:
        if dtype.kind not in "SUO":
            return int(helper.np_dtype_to_tensor_dtype(dtype))
    except (KeyError, ValueError):
        pass
    raise NotWrittenError(f"ONNX has no type {dtype}")


def attributes_of(node: NodeProto) -> dict[str, Any]:
    return {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}


def is_standard(node: NodeProto, op_types: Container[str]) -> bool:
    return not node.domain and node.op_type in op_types
