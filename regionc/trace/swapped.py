"""Reading an argument of the other byte order where it lies: the plan takes its bits, and swaps them as it goes."""

from typing import Any

import numpy as np

from regionc.graph.claims import unrecorded
from regionc.graph.tensor import Tensor
from regionc.ir.types import Array, DType
from regionc.ops.recasts import bitcast

_LARGE_BYTES = 1 << 16
"""A smaller one is converted, and shares the plan of the native order."""


def is_read_as_bits(leaf: Any) -> bool:
    if not isinstance(leaf, np.ndarray) or leaf.dtype.isnative or leaf.dtype.kind not in "iuf" or leaf.itemsize > 8:
        return False
    return leaf.nbytes >= _LARGE_BYTES and not any(stride % leaf.itemsize for stride in leaf.strides)


def bits_of(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def unswapped(tensors: list[Tensor], dtypes: dict[int, DType]) -> list[Tensor]:
    """With numbers in place of the bits at those positions. A write to them is a write to no input."""
    numbers = {k: tensors[k].byteswap().view(dtype.newbyteorder("=")) for k, dtype in dtypes.items()}
    for k, dtype in dtypes.items():
        tensors[k]._graph._byte_orders.note(dtype)
    return [Tensor(x._graph, numbers[k]._result, x._memory) if k in numbers else x for k, x in enumerate(tensors)]


def write_swapped(bits: Tensor, numbers: Tensor) -> None:
    """Pass on what has been written to the numbers."""
    with unrecorded():
        bits._write(bitcast(numbers, bits.dtype).byteswap()._result)
