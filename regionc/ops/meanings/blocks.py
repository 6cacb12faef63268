"""Blocks of space, depth, batch and channels, one position of the block at a time."""

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from regionc.ir.types import Array


def _channels_of(row: int, column: int, block: int, depth: int, mode: str) -> slice:
    """The channels that hold one position of the block."""
    position = row * block + column
    if mode == "DCR":
        return slice(position * depth, (position + 1) * depth)
    return slice(position, None, block * block)


def depth_to_space(x: Array, block: int, mode: str, layout: str) -> Array:
    x = np.moveaxis(x, layout.index("C"), 1)
    batch, channels, height, width = x.shape
    result = np.empty((batch, channels // block**2, height * block, width * block), x.dtype)
    for row, column in np.ndindex(block, block):
        result[:, :, row::block, column::block] = x[:, _channels_of(row, column, block, result.shape[1], mode)]
    return np.moveaxis(result, 1, layout.index("C"))


def space_to_depth(x: Array, block: int, mode: str, layout: str) -> Array:
    x = np.moveaxis(x, layout.index("C"), 1)
    batch, depth, height, width = x.shape
    result = np.empty((batch, depth * block**2, height // block, width // block), x.dtype)
    for row, column in np.ndindex(block, block):
        result[:, _channels_of(row, column, block, depth, mode)] = x[:, :, row::block, column::block]
    return np.moveaxis(result, 1, layout.index("C"))


def _positions(block: Sequence[int]) -> list[tuple[slice, ...]]:
    """For each position of the block, in C order: its elements in every block."""
    return [
        (slice(None), *(slice(start, None, step) for start, step in zip(position, block, strict=True)))
        for position in np.ndindex(*block)
    ]


def _inside(shape: Sequence[int], margins: Any) -> tuple[slice, ...]:
    """All but the margins of axes 1 and up."""
    pairs = [] if margins is None else margins
    return slice(None), *(slice(before, n - after) for n, (before, after) in zip(shape[1:], pairs, strict=False))


def space_to_batch(x: Array, block: Any, paddings: Any) -> Array:
    shape = list(x.shape)
    for axis, pair in enumerate([] if paddings is None else paddings, 1):
        shape[axis] += sum(pair)
    padded = np.zeros(shape, x.dtype)
    padded[_inside(shape, paddings)] = x
    return np.concatenate([padded[position] for position in _positions(np.ravel(block).tolist())])


def batch_to_space(x: Array, block: Any, crops: Any) -> Array:
    block = np.ravel(block).tolist()
    shape = [len(x) // prod(block), *x.shape[1:]]
    for axis, step in enumerate(block, 1):
        shape[axis] *= step
    result = np.empty(shape, x.dtype)
    for position, part in zip(_positions(block), np.split(x, prod(block)), strict=True):
        result[position] = part
    return result[_inside(shape, crops)]


def pack_channels(x: Array, pack: int) -> Array:
    batch, channels, *space = x.shape
    result = np.zeros((batch, (channels + pack - 1) // pack, *space, pack), x.dtype)
    for channel in range(channels):
        result[:, channel // pack, ..., channel % pack] = x[:, channel]
    return result


def unpack_channels(x: Array, channels: int | None) -> Array:
    batch, groups, *space, pack = x.shape
    result = np.empty((batch, groups * pack if channels is None else channels, *space), x.dtype)
    for channel in range(result.shape[1]):
        result[:, channel] = x[:, channel // pack, ..., channel % pack]
    return result
