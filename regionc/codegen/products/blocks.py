"""Cutting a contraction into cache blocks, as tables of offsets. The kernel only follows those, so layers share it.

    units:  each address at a unit's first point, then its first row and its number of row tiles
    rows:   for each address, what each row adds to it; the last row is repeated to fill its tile
    runs:   what each run of the depth adds to the two operands, then its length

A unit is a block of rows times one panel. It takes the runs a block at a time, and adds up the blocks.
"""

from collections.abc import Sequence
from functools import reduce
from math import prod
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
    used_rows: int
    """Those of the table, without the repeats at its end."""


def blocks_of(roles: Roles, offsets: Sequence[int], target: Target, *, is_packed: bool) -> Blocks:
    """`offsets` has each address at the first point."""
    width, tile = len(offsets), roles.tile
    slabs, within = _row_loops(roles.rows)
    table = _offsets(within, width)
    tiles = -(-len(table) // tile.rows)
    rows = table.take(np.arange(tiles * tile.rows), axis=0, mode="clip")
    outer = [*map(_each, roles.outer[: len(roles.outer) - len(roles.beside)]), *slabs]
    panels = [*map(_each, roles.beside), _panels(roles, is_packed)]
    others = prod(map(len, outer))
    deepest = block_depth(tile, roles.product.itemsize, target)
    if sweeps := not is_packed and roles.sweeps_panels(target):
        rows, tiles, panels = _crossed([*panels, rows]), tiles * prod(map(len, panels)), []
        deepest = min(deepest, max(_SWEPT_DEPTH, -(-points(roles.depth) // _MAX_DEPTH)))
        block_tiles = _swept_tiles(roles, tiles, others, target)
    else:
        block_tiles = _block_tiles(roles, tiles, others * prod(map(len, panels)), target, is_packed=is_packed)

    firsts = range(0, tiles, block_tiles)
    blocks = np.array([(*offsets, first * tile.rows, min(block_tiles, tiles - first)) for first in firsts], np.int64)
    # Threads share the outermost loop. By rows, each keeps its part of the activations from layer to layer.
    is_mostly_panels = roles.span(PANEL) > _MOSTLY * (roles.span(ROWS) + roles.span(0))
    before, after = ([*outer, *panels], []) if is_mostly_panels else (outer, panels)
    units = _crossed([*_widened(before), blocks, *_widened(after)])

    *taps, run = _joined(roles.depth)
    runs = _runs(taps, run, deepest)
    runs_a_block = _evenly(len(runs), deepest // int(runs[0, -1]))
    steps = run.strides[ROWS], run.strides[PANEL]
    return Blocks(
        units,
        rows.T.copy(),
        runs,
        runs_a_block,
        block_tiles,
        steps,
        is_packed,
        sweeps,
        len(rows) if sweeps else len(table),
    )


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


def _row_loops(axes: Sequence[Axis]) -> tuple[list[Array], Sequence[Axis]]:
    """The offsets along each loop over slabs of rows, and the axes of one. The last slab may be moved back."""
    if points(axes) <= _MAX_TABLE_ROWS:
        return [], axes
    cut = next(k for k in range(len(axes)) if points(axes[k + 1 :]) <= _MAX_TABLE_ROWS)
    axis, inner = axes[cut], axes[cut + 1 :]
    length = _evenly(axis.length, _MAX_TABLE_ROWS // points(inner))
    return [*map(_each, axes[:cut]), _moved_back(axis, length)], [Axis(length, axis.strides), *inner]


def _widened(loops: Sequence[Array]) -> list[Array]:
    """The offsets under these loops, if there are any, as they add to the table of units."""
    if not loops:
        return []
    offsets = _crossed(loops)
    table = np.zeros((len(offsets), offsets.shape[1] + 2), np.int64)
    table[:, :-2] = offsets
    return [table]


def _panels(roles: Roles, is_packed: bool) -> Array:
    panels = _moved_back(roles.columns, roles.tile.columns)
    if is_packed:
        panels[:, PANEL] = np.arange(len(panels)) * roles.columns.strides[PANEL]
    return panels


def _moved_back(axis: Axis, length: int) -> Array:
    """The offsets of parts of that length."""
    firsts = np.arange(0, axis.length, length)
    firsts[-1] = axis.length - length
    return firsts[:, None] * axis.strides


def _each(axis: Axis) -> Array:
    return np.arange(axis.length)[:, None] * axis.strides


def _joined(depth: Sequence[Axis]) -> list[Axis]:
    joined: list[Axis] = []
    for length, strides in depth:
        if joined and joined[-1].strides == tuple(length * stride for stride in strides):
            length *= joined.pop().length
        joined.append(Axis(length, strides))
    return joined


def _runs(taps: Sequence[Axis], run: Axis, deepest: int) -> Array:
    length = _evenly(run.length, deepest)
    in_rows, in_panel = run.strides[ROWS:]
    pieces = [(k * in_rows, k * in_panel, min(length, run.length - k)) for k in range(0, run.length, length)]
    return _crossed([*(_each(Axis(tap.length, (*tap.strides[ROWS:], 0))) for tap in taps), np.array(pieces, np.int64)])


def _offsets(axes: Sequence[Axis], width: int) -> Array:
    """A row of offsets for each point, in C order."""
    return _crossed(list(map(_each, axes))) if axes else np.zeros((1, width), np.int64)


def _crossed(tables: Sequence[Array]) -> Array:
    """The sums of one row of each."""
    return reduce(lambda outer, inner: (outer[:, None] + inner).reshape(-1, inner.shape[1]), tables)
