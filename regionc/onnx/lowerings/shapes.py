"""The ways in which ONNX lines one operand up with another."""

from typing import Any

from regionc.errors import ShapeError
from regionc.graph.shapes import broadcast_shape
from regionc.ir.types import Shape


def along(vector: Any, axis: int, rank: int) -> Any:
    """A vector, shaped to run along one axis of a tensor of `rank`."""
    return vector.reshape(vector.size, *[1] * (rank - 1 - axis))


def broadcastable(operand: Any, shape: Shape) -> Any:
    """The operand, which must broadcast to `shape` without enlarging it."""
    if broadcast_shape(operand.shape, shape) != shape:
        raise ShapeError(f"shape {operand.shape} does not broadcast to {shape}")
    return operand
