"""Which of a contraction's loops are rows and which columns, and which operands are packed first.

Every box here has the same affines: the write, the epilogue's reads, and then the `ROWS` and the `PANEL` operand.
"""

from collections.abc import Iterator, Sequence
from itertools import compress
from math import inf, prod
from typing import NamedTuple

from regionc.codegen.products.tiles import Extents, Tile, choose_tile, ladder_tile, step_cycles
from regionc.ir.target import Target
from regionc.regions.box import Axis, Box

ROWS, PANEL = -2, -1
"""The operand whose elements are broadcast, and the one that is loaded in vectors."""
MAX_BLOCK_ROWS = 256
_FEW_READS = 2
"""An operand that is read no more often than this is not worth packing at every run."""
_LONG_RUN = 4
"""In lines."""
_WIDE = 16
"""In columns."""
_MAX_GROWTH = 16
"""Packing windows repeats their elements. It may make an operand at most this many times as large."""


class Product(NamedTuple):
    """A contraction, without its formula or any name."""

    box: Box
    tiled: int
    reduced: int
    itemsize: int
    constants: tuple[bool, bool]
    """Whether each of its last two addresses is in a constant, which is packed only once."""
    varies: bool = False
    """Whether it will come in other sizes."""

    def swapped(self) -> "Product":
        *others, left, right = self.box.affines
        return self._replace(box=self.box.with_affines((*others, right, left)), constants=self.constants[::-1])


class Roles(NamedTuple):
    product: Product
    is_swapped: bool
    outer: tuple[Axis, ...]
    """A stage's tiles, then the batch, and then those `beside` the columns."""
    rows: tuple[Axis, ...]
    column_axis: int
    columns: Axis
    depth: tuple[Axis, ...]
    """The reduced axes, in the order in which the rows lie."""
    tile: Tile

    @property
    def extents(self) -> Extents:
        return Extents(points(self.rows), self.columns.length, is_lanewise=bool(self.columns.strides[ROWS]))

    @property
    def panels(self) -> int:
        return -(-self.columns.length // self.tile.columns)

    @property
    def beside(self) -> tuple[Axis, ...]:
        """The outer axes that, like the columns, only lead to other panels."""
        return tuple(axis for axis in self.outer[self.product.tiled :] if not axis.strides[ROWS])

    @property
    def row_tiles(self) -> int:
        return -(-points(self.rows) // self.tile.rows)

    @property
    def finishes_in_place(self) -> bool:
        """Whether the epilogue has whole vectors to read and write. Otherwise it is a pass of its own."""
        write, *reads = self.columns.strides[:ROWS]
        return write == 1 and all(stride in (0, 1) for stride in reads)

    def elements(self, operand: int) -> int:
        """How many an operand has, if every point at which it moves is counted."""
        counts, affines = self.product.box
        return prod(compress(counts, affines[operand].strides))

    def span(self, operand: int) -> int:
        low, high = self.product.box.bounds(operand)
        return high - low + 1

    def packs_panels(self, target: Target) -> bool:
        """Whether that operand is laid out anew beforehand."""
        if self.columns.strides[PANEL] != 1:
            return True
        if self.elements(PANEL) > self.span(PANEL):
            return False
        return self.product.constants[PANEL] or (self._is_spread(target) and points(self.rows) > MAX_BLOCK_ROWS)

    def copies_panels(self, target: Target) -> bool:
        """Whether the kernel itself copies each block of a panel to scratch, as only one block of rows will read it."""
        return self._is_spread(target) and self.elements(PANEL) <= self.span(PANEL) and not self.packs_panels(target)

    def sweeps_panels(self, target: Target) -> bool:
        """Whether a unit takes a few steps of many panels at a time. A matrix that is read once then streams."""
        is_long = self.panels > _FEW_READS and self._panel_reach > target.caches.l2
        return is_long and self.row_tiles <= _FEW_READS and not self.packs_panels(target)

    @property
    def _panel_reach(self) -> int:
        """In bytes."""
        return sum(axis.length * abs(axis.strides[PANEL]) for axis in self.depth) * self.product.itemsize

    def _is_spread(self, target: Target) -> bool:
        """Whether a panel that is read again and again would cross many pages, or crowd into a few cache sets."""
        is_part = self.panels * points(self.beside) > 1
        return is_part and self.row_tiles > _FEW_READS and self._panel_reach > 2 * target.caches.l1

    def packs_rows(self, target: Target) -> bool:
        """Rows are slow to read if each step along the depth, or each short run of steps, takes them far away."""
        *outer, (length, strides) = self.depth
        line = target.caches.line // self.product.itemsize
        has_short_runs = bool(outer) and length < _LONG_RUN * line and outer[-1].strides[ROWS] != length * strides[ROWS]
        is_far = abs(strides[ROWS]) > line or has_short_runs
        if not is_far:
            return False
        is_large = self.elements(ROWS) * self.product.itemsize > points(self.outer) * target.caches.l1
        has_windows = self.extents.is_lanewise or self.elements(ROWS) > self.span(ROWS)
        return is_large and self.panels * points(self.beside) > _FEW_READS and not has_windows

    def _repackings(self, operand: int) -> int:
        """An operand that lies in one place for every tile of a stage is in scratch, and is new each time."""
        tiles = self.outer[: self.product.tiled]
        return 1 if any(axis.strides[operand] for axis in tiles) else points(tiles)

    def cycles(self, target: Target) -> float:
        cycles, lanes = target.cycles, self.tile.lanes
        total = points(self.outer) * points(self.depth) * step_cycles(self.tile, self.extents, target)
        passes = [] if self.finishes_in_place else [self.product.box.volume // points(self.depth)]
        for operand, is_packed in (ROWS, self.packs_rows(target)), (PANEL, self.packs_panels(target)):
            if is_packed and self.elements(operand) > _MAX_GROWTH * self.span(operand):
                return inf
            if is_packed and not self.product.constants[operand]:
                passes.append(self.elements(operand) * self._repackings(operand))
        return total + sum(elements / lanes * cycles.repacked for elements in passes)


def points(axes: Sequence[Axis]) -> int:
    return prod([axis.length for axis in axes])


def choose_roles(product: Product, target: Target) -> Roles | None:
    """None if it is better taken as any other reduction: no operand has columns, or it is all long dot products."""
    if product.varies and (settled := _with_packed_weights(product, target)):
        return settled[0] if len(settled) == 1 else min(settled, key=lambda roles: roles.cycles(target))
    choices = [(roles.cycles(target), roles) for roles in all_roles(product, target)]
    cycles, best = min(choices, key=lambda choice: choice[0], default=(inf, None))
    return best if cycles < _dot_product_cycles(product, target) else None


def _with_packed_weights(product: Product, target: Target) -> list[Roles]:
    """Such roles are good for any number of rows, so that one packed copy serves all."""
    left, right = product.constants
    if left == right:
        return []
    choices = _roles(product.swapped() if left else product, target, is_swapped=left)
    return [roles for roles in choices if roles.columns.length >= _WIDE and roles.finishes_in_place]


def all_roles(product: Product, target: Target) -> list[Roles]:
    return [*_roles(product, target, is_swapped=False), *_roles(product.swapped(), target, is_swapped=True)]


def _roles(product: Product, target: Target, *, is_swapped: bool) -> Iterator[Roles]:
    axes = product.box.axes
    parallel = axes[: -product.reduced]
    depth = tuple(sorted(axes[-product.reduced :], key=lambda axis: -abs(axis.strides[ROWS])))
    tiles, within = parallel[: product.tiled], parallel[product.tiled :]
    rows = tuple(axis for axis in within if not axis.strides[PANEL])
    for number, columns in reversed(list(enumerate(within, product.tiled))):
        if columns.strides[PANEL] and columns.strides[ROWS] in (0, 1):
            others = [axis for axis in within if axis.strides[PANEL] and axis is not columns]
            outer = (*tiles, *sorted(others, key=lambda axis: not axis.strides[ROWS]))
            extents = Extents(points(rows), columns.length, is_lanewise=bool(columns.strides[ROWS]))
            if product.varies:
                tile = ladder_tile(extents, product.itemsize, target, is_constant=product.constants[PANEL])
            else:
                tile = choose_tile(extents, product.itemsize, target)
            yield Roles(product, is_swapped, outer, rows, number, columns, depth, tile)


def _dot_product_cycles(product: Product, target: Target) -> float:
    """With the lanes along a reduced axis on which both operands are contiguous."""
    depth = product.box.axes[-product.reduced :]
    run = max((axis.length for axis in depth if axis.strides[ROWS:] == (1, 1)), default=0)
    if not run:
        return inf
    vectors = points(depth) / min(run, target.vectors.move_lanes(product.itemsize))
    return product.box.volume / points(depth) * (2 * vectors * target.cycles.contiguous + target.cycles.across_lanes)
