"""The register tile of a contraction: rows of one operand times a panel of the other's columns."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from regionc.codegen.powers import ceil_power_of_two, floor_power_of_two
from regionc.ir.target import Target

MAX_ROWS = 8
"""Each row has an address of its own, and x86 has few registers for those."""
_MAX_VECTORS = 8
_WORTH_A_KERNEL = 1.02
"""Each tile is more code to compile. Fewer rows than fit, or an unusual width, must be this much faster."""
_MANY_ROWS = 840
"""Every tile divides them."""
_FEW_PANELS = 4
"""With fewer, the columns that the last does again cost more than a wide tile gains."""


class Tile(NamedTuple):
    rows: int
    columns: int
    lanes: int

    @property
    def starts(self) -> list[int]:
        """Each vector's first column. The last is moved back to end with the panel."""
        last = max(0, self.columns - self.lanes)
        return [min(start, last) for start in range(0, self.columns, self.lanes)]

    @property
    def vectors(self) -> int:
        return -(-self.columns // self.lanes)

    @property
    def pitch(self) -> int:
        """From one row to the next in a packed panel or in scratch, in elements."""
        return self.vectors * self.lanes


class Extents(NamedTuple):
    rows: int
    columns: int
    is_lanewise: bool
    """Whether the rows too have an element for each column, as in a depthwise convolution."""


def choose_tile(extents: Extents, itemsize: int, target: Target) -> Tile:
    usual_vectors = target.vectors.registers // 8

    def cycles(tile: Tile) -> float:
        oddities = (tile.rows < _most_rows(tile.vectors, target)) + (tile.vectors != usual_vectors)
        return step_cycles(tile, extents, target) * _WORTH_A_KERNEL**oddities

    return min(_tiles(extents, itemsize, target), key=cycles)


def ladder_tile(extents: Extents, itemsize: int, target: Target, *, is_constant: bool) -> Tile:
    """One of a few, for sizes that vary. Its columns do not depend on the rows, so neither does a packed panel.

    If the panel `is_constant`, its columns are likely to stay, and may have a width of their own.
    """
    tile = _widest_rung(extents.columns, extents.is_lanewise, itemsize, target, is_constant)
    return tile if extents.rows > 1 else tile._replace(rows=1)


@lru_cache(maxsize=1024)
def _widest_rung(columns: int, is_lanewise: bool, itemsize: int, target: Target, is_constant: bool) -> Tile:
    lanes = min(target.vectors.move_lanes(itemsize), floor_power_of_two(columns))
    if is_constant and columns % target.vectors.move_lanes(itemsize) == 0:
        return choose_tile(Extents(_MANY_ROWS, columns, is_lanewise), itemsize, target)
    usual = target.vectors.registers // 8
    vectors = usual if columns >= _FEW_PANELS * usual * lanes else min(2, columns // lanes)
    return Tile(_most_rows(vectors, target), vectors * lanes, lanes)


def step_cycles(tile: Tile, extents: Extents, target: Target) -> float:
    """What one step along the reduced axes takes, over all the tiles."""
    cycles, sums = target.cycles, tile.rows * tile.vectors
    panel_load = target.vectors.move_bytes * cycles.cached_byte
    loads = tile.vectors + (sums if extents.is_lanewise else tile.rows)
    busiest = max(sums * cycles.term, loads * cycles.load, tile.vectors * panel_load, cycles.latency)
    # Loads are never quite hidden, least of all the panel's, which come from the second-level cache.
    exposed = cycles.exposed_load * (loads + tile.vectors)
    if extents.is_lanewise:  # it is bound by memory, and starts a stream in each row
        exposed += tile.rows * cycles.contiguous
    return -(-extents.rows // tile.rows) * -(-extents.columns // tile.columns) * (busiest + exposed)


def _tiles(extents: Extents, itemsize: int, target: Target) -> Iterator[Tile]:
    lanes = min(target.vectors.move_lanes(itemsize), ceil_power_of_two(extents.columns))
    for vectors in range(1, min(_MAX_VECTORS, -(-extents.columns // lanes)) + 1):
        for rows in range(1, min(extents.rows, _most_rows(vectors, target)) + 1):
            yield Tile(rows, min(extents.columns, vectors * lanes), lanes)


def _most_rows(vectors: int, target: Target) -> int:
    """Beside the sums, registers hold one row of the panel and one element of the other operand."""
    return min(MAX_ROWS, (target.vectors.registers - vectors - 1) // vectors)
