"""Writing an op as NumPy code on Tensors, in which a standard node is one more op."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from regionc.graph.claims import unrecorded
from regionc.graph.graph import Graph, apply, graph_of, known_value, live_nodes
from regionc.graph.imported import ImportedOp
from regionc.graph.node import Result
from regionc.graph.op import Op, each
from regionc.graph.shapes import broadcast_shape
from regionc.graph.tensor import Tensor
from regionc.ir.types import FLOAT32, INT32, INT64, DType, Shape, TensorType
from regionc.onnx.export.draft import Draft, element_type
from regionc.onnx.export.writers import write, writes
from regionc.ops.composite import Composite

Spelling = Callable[..., Any]


def spells(*classes: type[Op]) -> Callable[[Spelling], Spelling]:
    """Register `function(op, *tensors)`, which gives the op's results by means of simpler ops."""

    def register(function: Spelling) -> Spelling:
        @writes(*classes)
        def writer(draft: Draft, op: Op, *operands: str) -> list[str]:
            graph = Graph()
            tensors = [_tensor(graph, draft, x, f"operand{k}") for k, x in enumerate(operands)]
            with unrecorded():
                results = [tensor._result for tensor in each(function(op, *tensors))]
            return _written(draft, graph, dict(zip((x._result for x in tensors), operands, strict=True)), results)

        return function

    return register


def _tensor(graph: Graph, draft: Draft, x: str, name: str) -> Tensor:
    """A number that is known lets a formula leave out the cases that it rules out."""
    type = draft.types[x]
    element_type(type.dtype)
    if x in draft.constants and type.size == 1:
        return graph.constant(draft.constants[x])
    return graph.input(name, type.shape, type.dtype)


def _written(draft: Draft, graph: Graph, tensors: dict[Result, str], results: Sequence[Result]) -> list[str]:
    for node in live_nodes(graph, results):
        if Result(node, 0) not in tensors:
            names = write(draft, node.op, *(tensors[operand] for operand in node.operands))
            tensors.update((Result(node, position), name) for position, name in enumerate(names))
    return [tensors[result] for result in results]


@writes(Composite)
def composite(draft: Draft, op: Composite, *operands: str) -> list[str]:
    inputs, outputs = ([x._result for x in side.values()] for side in (op.body._inputs, op.body._outputs))
    return _written(draft, op.body, dict(zip(inputs, operands, strict=True)), outputs)


@attrs.frozen(eq=False)
class Standard(ImportedOp):
    """A node of ONNX, with parameters as `Draft.node` takes them."""

    op_type: str
    parameters: dict[str, Any]
    types: tuple[TensorType, ...]
    is_folded: bool = False

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return self.types


@writes(Standard)
def standard(draft: Draft, op: Standard, *operands: str) -> list[str]:
    return draft.node_with(len(op.types), op.op_type, *operands, **op.parameters)


def node(op_type: str, *operands: Any, shape: Shape | None = None, dtype: Any = None, **parameters: Any) -> Any:
    """A standard node's result. By default it has the operands' broadcast shape and the last one's dtype."""
    shape = broadcast_shape(*(x.shape for x in operands)) if shape is None else shape
    type = TensorType(tuple(shape), operands[-1].dtype if dtype is None else np.dtype(dtype))
    return apply(Standard(op_type, parameters, (type,)), *operands)


def cast(x: Any, dtype: Any) -> Any:
    """A known number stays known."""
    if x.dtype == dtype:
        return x
    if x.size == 1 and (value := known_value(x)) is not None:
        with np.errstate(all="ignore"):
            return graph_of([x]).constant(value.astype(dtype))
    return node("Cast", x, dtype=dtype, to=element_type(np.dtype(dtype)))


def working(dtype: DType) -> DType:
    """A dtype for which engines have most kernels. It holds the same values, but for uint64, which wraps in it."""
    if dtype.kind == "f":
        return np.promote_types(dtype, FLOAT32)
    return INT32 if np.can_cast(dtype, INT32) else INT64


def ordered(x: Any) -> Any:
    """In the working dtype, with the elements in the same order. `unordered` undoes it."""
    wide = cast(x, working(x.dtype))
    return wide + np.iinfo(INT64).min if x.dtype == np.uint64 else wide


def unordered(x: Any, dtype: DType) -> Any:
    return cast(x - np.iinfo(INT64).min if dtype == np.uint64 else x, dtype)
