"""A model's large initializers, as arrays over one read-only block. Their protos stay, without data."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from math import prod
from typing import NamedTuple

import numpy as np
from onnx import GraphProto, TensorProto

from regionc.host.mappings import evict, read_only
from regionc.ir.program import ALIGNMENT
from regionc.ir.types import MAX_RANK, Array
from regionc.onnx.types import dtype_of

LARGE_BYTES = 64 << 10


class RawData(NamedTuple):
    """A tensor's bytes, wherever they are."""

    length: int
    chunks: Callable[[], Iterable[bytes]]


def plain_bytes(tensor: TensorProto) -> int:
    """How many bytes of raw data would be the tensor's array just as they lie; 0 if none would."""
    dtype = dtype_of(tensor.data_type)
    if dtype is None or sys.byteorder == "big" or tensor.HasField("segment"):
        return 0
    is_shape = len(tensor.dims) <= MAX_RANK and all(n > 0 for n in tensor.dims)
    return prod(tensor.dims) * dtype.itemsize if is_shape else 0


def hold_weights(graph: GraphProto, lacking: Mapping[int, RawData]) -> dict[str, Array]:
    """Arrays by name, for the initializers at those positions. One that is small or unusual gets its data instead."""
    uses = Counter(tensor.name for tensor in graph.initializer)
    held: dict[int, RawData] = {}
    for position, raw in lacking.items():
        tensor = graph.initializer[position]
        if raw.length >= LARGE_BYTES and raw.length == plain_bytes(tensor) and uses[tensor.name] == 1:
            held[position] = raw
            tensor.ClearField("raw_data")
        else:
            tensor.raw_data = b"".join(raw.chunks())

    def chunks() -> Iterator[bytes]:
        for raw in held.values():
            yield from raw.chunks()
            yield bytes(-raw.length % ALIGNMENT)

    block = read_only(chunks, sum(map(_padded_length, held.values())))
    weights: dict[str, Array] = {}
    offset = 0
    for position, raw in held.items():
        tensor = graph.initializer[position]
        weights[tensor.name] = np.ndarray(tuple(tensor.dims), dtype_of(tensor.data_type), block, offset)
        offset += _padded_length(raw)
    return weights


def restore_weights(graph: GraphProto, weights: Mapping[str, Array]) -> None:
    """The inverse of `hold_weights`, in place."""
    for tensor in graph.initializer:
        if tensor.name in weights:
            tensor.raw_data = weights[tensor.name].tobytes()
            evict(weights[tensor.name])


def _padded_length(raw: RawData) -> int:
    return raw.length + -raw.length % ALIGNMENT
