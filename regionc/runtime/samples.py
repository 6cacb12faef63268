"""Inputs for verification."""

from collections.abc import Iterator, Mapping

import numpy as np

from regionc.ir.buffer import Buffer
from regionc.ir.types import Array, DType
from regionc.runtime.frame import laid_out


def random_bits(buffer: Buffer, rng: np.random.Generator) -> Array:
    """Any bit pattern may occur, NaN payloads included."""
    dtype = buffer.type.dtype
    raw = rng.integers(0, 2 if dtype == np.bool_ else 256, buffer.extent * dtype.itemsize, np.uint8)
    return laid_out(raw.view(dtype), buffer)


def random_values(buffer: Buffer, rng: np.random.Generator, integers_below: int) -> Array:
    """Standard normal floats, and integers from 0."""
    dtype = buffer.type.dtype
    if dtype.kind in "biu":
        top = min(integers_below, 2 if dtype == np.bool_ else np.iinfo(dtype).max + 1)
        return laid_out(rng.integers(0, top, buffer.extent).astype(dtype), buffer)
    if dtype.kind in "SUmM" or dtype.type is np.void:
        return random_bits(buffer, rng)
    return laid_out(rng.standard_normal(buffer.extent).astype(dtype), buffer)


def address_rounds(buffers: Mapping[str, Buffer]) -> Iterator[dict[str, Array]]:
    """Inputs in which each element spells its own address, one digit a round.

    No two elements of a dtype agree in every round. The last round is the first one's complement, so that no
    element agrees with a constant throughout either.
    """
    starts: dict[str, int] = {}
    totals: dict[DType, int] = {}
    for name, buffer in buffers.items():
        starts[name] = totals.get(buffer.type.dtype, 0)
        totals[buffer.type.dtype] = starts[name] + buffer.extent
    bits = {dtype: 1 if dtype == np.bool_ else 8 for dtype in totals}
    rounds = max((-(-total.bit_length() // bits[dtype]) for dtype, total in totals.items()), default=1)

    def digits(name: str, place: int, flip: bool) -> Array:
        buffer = buffers[name]
        dtype = buffer.type.dtype
        mask = (1 << bits[dtype]) - 1
        addresses = np.arange(starts[name], starts[name] + buffer.extent)
        digit = (addresses >> min(63, place * bits[dtype])).astype(np.uint8) & mask
        return laid_out(np.repeat(digit ^ mask if flip else digit, dtype.itemsize).view(dtype), buffer)

    for place, flip in [*((place, False) for place in range(max(1, rounds))), (0, True)]:
        yield {name: digits(name, place, flip) for name in buffers}
