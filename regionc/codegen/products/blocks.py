"""Cutting a contraction into cache blocks, as tables of offsets. The kernel only follows those, so layers share it.

    units:  each address at a unit's first point, then its first row and its number of row tiles
    rows:   for each address, what each row adds to it; the last row is repeated to fill its tile
    runs:   what each run of the depth adds to the two operands, then its length

A unit is a block of rows times one panel. It takes the runs a block at a time, and adds up the blocks.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from regionc.codegen.products.roles import MAX_BLOCK_ROWS, PANEL, ROWS, Roles, points
from regionc.codegen.products.tiles import Tile
from regionc.ir.target import Target
from regionc.ir.types import Array
from regionc.regions.box import Axis

_MIN_BLOCK_ROWS = 96
"""So many rows repay fetching a panel from memory."""
_CACHED_BLOCK_TILES = 8
_MAX_DEPTH = 1024
"""At most this many products are added one after another."""
_SWEPT_DEPTH = 8
"""So many rows of a matrix stream from memory side by side."""
_MAX_TABLE_ROWS = 1 << 15
_UNITS_A_THREAD = 4
_MOSTLY = 4


class Blocks(NamedTuple):
    units: Array
    rows: Array
    runs: Array
    runs_a_block: int
    block_tiles: int
    steps: tuple[int, int]
    """Each operand's stride within a run."""
    is_packed: bool
    """Whether the panels have been."""
    sweeps: bool
    """Whether the table of rows goes through the panels too."""


def blocks_of(roles: Roles, offsets: Sequence[int], target: Target, *, is_packed: bool) -> Blocks:
    """`offsets` has each address at the first point."""
    width = len(offsets)
    slabs, table = _row_tables(roles.rows, width)
    tiles = -(-len(table) // roles.tile.rows)
    rows = table[np.minimum(np.arange(tiles * roles.tile.rows), len(table) - 1)]
    batch = roles.outer[: len(roles.outer) - len(roles.beside)]
    outer = _crossed([_offsets(batch, width), slabs])
    panels = _crossed([_offsets(roles.beside, width), _panels(roles, is_packed)])
    deepest = block_depth(roles.tile, roles.product.itemsize, target)
    if sweeps := not is_packed and roles.sweeps_panels(target):
        rows, tiles, panels = _crossed([panels, rows]), tiles * len(panels), _offsets([], width)
        deepest = min(deepest, max(_SWEPT_DEPTH, -(-points(roles.depth) // _MAX_DEPTH)))
        block_tiles = _swept_tiles(roles, tiles, len(outer), target)
    else:
        block_tiles = _block_tiles(roles, tiles, len(outer) * len(panels), target, is_packed=is_packed)

    first = np.arange(0, tiles, block_tiles)
    blocks = np.column_stack([np.zeros((len(first), width), np.int64), first * roles.tile.rows, tiles - first])
    blocks[:, -1].clip(max=block_tiles, out=blocks[:, -1])
    outer, panels = (np.pad(each, ((0, 0), (0, 2))) for each in (outer + offsets, panels))
    # Threads share the outermost loop. By rows, each keeps its part of the activations from layer to layer.
    is_mostly_panels = roles.span(PANEL) > _MOSTLY * (roles.span(ROWS) + roles.span(0))
    inner = [panels, blocks] if is_mostly_panels else [blocks, panels]

    *taps, run = _joined(roles.depth)
    runs = _runs(taps, run, deepest)
    runs_a_block = _evenly(len(runs), deepest // int(runs[0, -1]))
    steps = run.strides[ROWS], run.strides[PANEL]
    return Blocks(_crossed([outer, *inner]), rows.T.copy(), runs, runs_a_block, block_tiles, steps, is_packed, sweeps)


def block_depth(tile: Tile, itemsize: int, target: Target) -> int:
    """The most steps in one block."""
    return min(_MAX_DEPTH, target.tile_bytes // (tile.pitch * itemsize))


def _block_tiles(roles: Roles, tiles: int, others: int, target: Target, *, is_packed: bool) -> int:
    """`others` is the number of units for each block of rows."""
    itemsize, room = roles.product.itemsize, target.caches.l2 // 2
    if roles.copies_panels(target) and not is_packed:
        most = tiles
    elif points([roles.columns, *roles.beside, *roles.depth]) * itemsize <= room:
        most = _CACHED_BLOCK_TILES
    else:
        row = min(points(roles.depth), -(-roles.span(ROWS) // points(roles.rows))) * itemsize
        most = min(max(room // row, _MIN_BLOCK_ROWS), MAX_BLOCK_ROWS) // roles.tile.rows
    blocks = -(-_UNITS_A_THREAD * target.threads // others)
    return _evenly(tiles, min(most, -(-tiles // blocks)))


def _swept_tiles(roles: Roles, tiles: int, others: int, target: Target) -> int:
    """Each unit reads stretches as long as its sums, which wait in scratch, allow."""
    blocks = -(-target.threads // others)
    return _evenly(tiles, min(MAX_BLOCK_ROWS // roles.tile.rows, -(-tiles // blocks)))


def _evenly(length: int, most: int) -> int:
    """The size of the fewest nearly equal parts of at most `most`."""
    return -(-length // -(-length // most))


def _row_tables(axes: Sequence[Axis], width: int) -> tuple[Array, Array]:
    """The offsets of slabs of rows, and of the rows within one. A last slab that would stick out is moved back."""
    cut = next(k for k in range(len(axes) + 1) if points(axes[k + 1 :]) <= _MAX_TABLE_ROWS)
    if cut == len(axes):
        return _offsets([], width), _offsets([], width)
    axis, inner = axes[cut], axes[cut + 1 :]
    length = _evenly(axis.length, _MAX_TABLE_ROWS // points(inner))
    slabs = _crossed([_offsets(axes[:cut], width), _moved_back(axis, length)])
    return slabs, _offsets([Axis(length, axis.strides), *inner], width)


def _panels(roles: Roles, is_packed: bool) -> Array:
    panels = _moved_back(roles.columns, roles.tile.columns)
    if is_packed:
        panels[:, PANEL] = np.arange(len(panels)) * roles.columns.strides[PANEL]
    return panels


def _moved_back(axis: Axis, length: int) -> Array:
    """The offsets of parts of that length."""
    return np.outer(np.minimum(np.arange(0, axis.length, length), axis.length - length), axis.strides)


def _joined(depth: Sequence[Axis]) -> list[Axis]:
    joined: list[Axis] = []
    for length, strides in depth:
        if joined and joined[-1].strides == tuple(length * stride for stride in strides):
            length *= joined.pop().length
        joined.append(Axis(length, strides))
    return joined


def _runs(taps: Sequence[Axis], run: Axis, deepest: int) -> Array:
    length = _evenly(run.length, deepest)
    first = np.arange(0, run.length, length)
    pieces = np.column_stack([np.outer(first, run.strides[ROWS:]), np.minimum(length, run.length - first)])
    return _crossed([_offsets([Axis(tap.length, (*tap.strides[ROWS:], 0)) for tap in taps], 3), pieces])


def _offsets(axes: Sequence[Axis], width: int) -> Array:
    """A row of offsets for each point, in C order."""
    return _crossed([np.zeros((1, width), np.int64), *(_moved_back(axis, 1) for axis in axes)])


def _crossed(tables: Sequence[Array]) -> Array:
    """The sums of one row of each."""
    return reduce(lambda outer, inner: (outer[:, None] + inner).reshape(-1, inner.shape[1]), tables)
