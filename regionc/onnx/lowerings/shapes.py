"""The ways in which ONNX lines one operand up with another."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.shapes import assume_broadcasts
from regionc.ir.types import Shape
from regionc.regions.extent import any_named


def along(vector: Any, axis: int, rank: int) -> Any:
    """A vector, shaped to run along one axis of a tensor of `rank`."""
    return vector.reshape(vector.size, *[1] * (rank - 1 - axis))


def broadcastable(operand: Any, shape: Shape) -> Any:
    """The operand, which must broadcast to `shape` without enlarging it."""
    if not assume_broadcasts(operand.shape, shape):
        raise ShapeError(f"shape {operand.shape} does not broadcast to {shape}")
    return np.broadcast_to(operand, shape) if any_named(operand.shape) else operand
