"""Shape arithmetic on named axes: arrays of extents, which are exact at every size.

A formula is an array of Python objects. A boolean in it is an extent that is 0 or 1.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from onnx import NodeProto

from regionc.errors import NeedsNumbersError
from regionc.graph.graph import Graph
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, DType, TensorType
from regionc.onnx.ratios import Ratio, computed_in_floats
from regionc.onnx.requirements import assume_all, plainest
from regionc.onnx.trials import Trial
from regionc.regions.conditions import Assumptions, assume_at_most
from regionc.regions.extent import always, is_named, maximum, minimum

MAX_ELEMENTS = 128
"""A larger tensor is data, and no shape."""
_MOVES = {
    *("Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Gather", "Slice", "Concat", "Split", "Tile", "Expand"),
}


def _is_positive(n: int) -> int:
    return 1 if always(n - 1) else minimum(maximum(n, 0), 1)


def _differs(a: int, b: int) -> int:
    return _is_positive(a - b) + _is_positive(b - a)


def _divisor(n: int) -> int:
    if not assume_at_most(1, n):
        raise NeedsNumbersError(f"it divides by {n}")
    return n


def _truncated(a: int, b: int) -> int:
    if always(-1 - b):
        return -_truncated(a, -b)
    return maximum(a, 0) // _divisor(b) - maximum(-a, 0) // b


def _remainder(a: int, b: int) -> int:
    """With the divisor's sign."""
    return -_remainder(-a, -b) if always(-1 - b) else a % _divisor(b)


_ELEMENTWISE: dict[str, Callable[..., int]] = {
    **{"Add": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Neg": operator.neg},
    **{"Div": _truncated, "Mod": _remainder, "And": minimum, "Or": maximum, "Xor": _differs},
    "Fmod": lambda a, b: a - b * _truncated(a, b),
    "Abs": lambda a: maximum(a, -a),
    "Relu": lambda a: maximum(a, 0),
    "Min": lambda *operands: reduce(minimum, operands),
    "Max": lambda *operands: reduce(maximum, operands),
    "Not": lambda a: 1 - a,
    "Equal": lambda a, b: 1 - _differs(a, b),
    "Less": lambda a, b: _is_positive(b - a),
    "Greater": lambda a, b: _is_positive(a - b),
    "LessOrEqual": lambda a, b: 1 - _is_positive(a - b),
    "GreaterOrEqual": lambda a, b: 1 - _is_positive(b - a),
    "Where": lambda condition, a, b: b + condition * (a - b),
}
_TOTALS: dict[str, Callable[..., int]] = {
    "ReduceProd": prod,
    "ReduceSum": sum,
    "ReduceMin": lambda values: reduce(minimum, values),
    "ReduceMax": lambda values: reduce(maximum, values),
}


def formula(values: Any) -> Array:
    return np.array(values, object)


def is_constant(array: Array) -> bool:
    return not any(is_named(element) or isinstance(element, Ratio) for element in array.flat)


def computed(
    proto: NodeProto, trial: Trial, operands: Mapping[str, Array | None], types: Sequence[TensorType]
) -> list[Array] | None:
    """A node's results as formulas, if they have such. `operands` are the values of what it reads as tensors."""
    known = {name: a for name, a in operands.items() if a is not None and a.size <= MAX_ELEMENTS}
    if len(known) < len(operands) or any(type.is_named or type.size > MAX_ELEMENTS for type in types):
        return None
    if proto.op_type in _MOVES:
        return _moved(proto, trial, known) if trial.only_moves and not trial.has_names else None
    try:
        with Assumptions() as conditions:
            result = _arithmetic(proto, [known[name] for name in proto.input if name in known], types[0])
    except NeedsNumbersError:
        return None
    assume_all(conditions)
    return [result]


def _arithmetic(proto: NodeProto, operands: list[Array], type: TensorType) -> Array:
    is_fmod = any(attribute.name == "fmod" and attribute.i for attribute in proto.attribute)
    kind = "Fmod" if is_fmod else "Cast" if proto.op_type == "CastLike" else proto.op_type
    if kind in _TOTALS and type.dtype.kind == "i" and type.size == 1 and operands[0].size:
        return formula(_fitted(_TOTALS[kind](operands[0].ravel().tolist()), type.dtype)).reshape(type.shape)
    if kind not in (*_ELEMENTWISE, "Cast", "Floor", "Ceil"):
        raise NeedsNumbersError(f"{kind} has no formula")
    columns = [np.broadcast_to(array, type.shape).ravel().tolist() for array in operands]
    return formula([_element(kind, row, type.dtype) for row in zip(*columns, strict=True)]).reshape(type.shape)


def _element(kind: str, operands: Sequence[Any], dtype: DType) -> float | Ratio:
    if kind == "Cast" and isinstance(operands[0], int) and dtype.kind == "f":
        return operands[0]
    if dtype.kind == "f" or not all(isinstance(x, int) or is_named(x) for x in operands):
        result = computed_in_floats(kind, operands, dtype)
        return result if isinstance(result, Ratio) else _fitted(result, dtype)
    numbers = [x if is_named(x) else int(x) for x in operands]
    if kind == "Cast":
        return _differs(numbers[0], 0) if dtype.kind == "b" else _fitted(numbers[0], dtype)
    return _fitted(plainest(_ELEMENTWISE[kind](*numbers)), dtype)


def _fitted(n: int, dtype: DType) -> int:
    """It must not wrap. No size comes near the range of int64, so there only a number in the formula can."""
    if dtype.kind == "b" or (dtype == np.int64 and is_named(n) and all(abs(c) < 2**40 for _, c in n.polynomial.terms)):
        return n
    if dtype.kind in "iu" and dtype.itemsize >= 4:
        limits = np.iinfo(dtype)
        if assume_at_most(int(limits.min), n) and assume_at_most(n, int(limits.max)):
            return n
    raise NeedsNumbersError(f"{n} may not fit in {dtype}")


def _moved(proto: NodeProto, trial: Trial, operands: Mapping[str, Array]) -> list[Array]:
    """The node moves each element's place in one list of them all."""
    elements: list[Any] = []
    places = {}
    for name, array in operands.items():
        places[name] = np.arange(array.size).reshape(array.shape) + len(elements)
        elements += array.ravel().tolist()
    results = trial.results(proto, places.__getitem__).values()
    return [formula([elements[int(place)] for place in result.flat]).reshape(result.shape) for result in results]


def as_tensor(graph: Graph, array: Array, dtype: DType) -> Tensor:
    """A formula as data."""
    return graph.constant(array.ravel().tolist()).reshape(array.shape).astype(dtype)
