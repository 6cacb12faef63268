"""Indices that are computed from sizes. One that would be out of range is then a condition, and no fault of the data.

The tensors here are never negative, and their last element is their greatest.
"""

from collections.abc import Mapping, Sequence
from math import prod

from regionc.ir.types import Array
from regionc.onnx.formulas import MAX_ELEMENTS
from regionc.onnx.node import OnnxNode
from regionc.regions.extent import always

_KEEP_THE_LAST = "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Cast"


def last_of(node: OnnxNode, lasts: Mapping[str, int], values: Mapping[str, Array]) -> int | None:
    """That of the node's int64 result, given those of other tensors and the values that are known."""
    operands = [lasts[name] if name in lasts else _last(values.get(name)) for name in node.proto.input]
    if node.kind in _KEEP_THE_LAST:
        return operands[0]
    known = [last for last in operands if last is not None]
    if len(known) < len(operands):
        return None
    if node.kind == "Range" and known[2] == 1:
        return known[1] - 1
    return sum(known) if node.kind == "Add" else prod(known) if node.kind == "Mul" else None


def _last(value: Array | None) -> int | None:
    if value is None or value.dtype.kind not in "iO" or not 0 < value.size <= MAX_ELEMENTS:
        return None
    elements: Sequence[int] = value.ravel().tolist()
    return elements[-1] if all(always(n) and always(elements[-1] - n) for n in elements) else None
