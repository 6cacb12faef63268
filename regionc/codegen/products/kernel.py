"""The kernel of a contraction. It knows its tile and its epilogue, and takes all else from the tables of `blocks`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.lanes import floor_power_of_two, load_vectors, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, stored_as
from regionc.codegen.products.blocks import MAX_BLOCK_ROWS, Blocks
from regionc.codegen.products.roles import PANEL, ROWS
from regionc.codegen.products.tiles import Tile
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.ir.types import DType
from regionc.regions.box import Axis, Box


class Microkernel(NamedTuple):
    """What the contractions that share a kernel have in common.

    There is a pointer for each address: the write, the epilogue's reads and the two operands. The tables of units,
    rows and runs follow, and then the flag for bad indices. The epilogue's first term stands for the sum.
    """

    epilogue: Formula[Operand]
    dtype: DType
    tile: Tile
    along_columns: tuple[int, ...]
    """Each address's stride, 0 or 1."""
    along_rows: tuple[bool, ...]
    """Whether each address moves."""
    steps: tuple[int | None, int | None]
    """Each operand's stride within a run, or None if that is a setting."""


class Settings(NamedTuple):
    table_rows: int
    runs: int
    runs_a_block: int
    row_step: int
    panel_step: int
    held_step: int
    """From one row's sums to the next's in scratch, if they wait there for another block, and else 0."""
    ahead: int
    """How far the next block of the panel lies from this one."""
    ahead_a_tile: int
    ahead_a_step: int
    """Each tile prefetches its share of that block, a little at every step."""


class Multiplication(NamedTuple):
    """One contraction, as its kernel runs it."""

    microkernel: Microkernel
    settings: Settings
    units: int


def settings_of(blocks: Blocks, microkernel: Microkernel, target: Target) -> Settings:
    pitch, depth = microkernel.tile.pitch, blocks.runs_a_block * int(blocks.runs[0, -1])
    held_step = pitch if blocks.runs_a_block < len(blocks.runs) else 0
    a_step = min(-(-pitch // blocks.block_tiles), target.caches.line // microkernel.dtype.itemsize)
    ahead = (depth * pitch, depth * a_step, a_step) if blocks.steps[PANEL] == pitch else (0, 0, 0)
    return Settings(blocks.rows.shape[1], len(blocks.runs), blocks.runs_a_block, *blocks.steps, held_step, *ahead)


def multiplying(microkernel: Microkernel, target: Target) -> Kernel:
    return _Writer(microkernel, target).kernel()


class _Writer:
    def __init__(self, microkernel: Microkernel, target: Target) -> None:
        self._micro, self._tile, self._dtype, self._target = microkernel, microkernel.tile, microkernel.dtype, target
        self._addresses = range(len(microkernel.along_rows))
        self._units, self._rows, self._runs, self._flag = (len(self._addresses) + k for k in range(4))
        self._b = Builder(self._flag + 1)
        self._held = self._b.scratch(MAX_BLOCK_ROWS * self._tile.pitch * self._dtype.itemsize)

    def kernel(self) -> Kernel:
        b = self._b
        runs, runs_a_block = self._setting("runs"), self._setting("runs_a_block")
        blocks = (runs + runs_a_block - 1).op("quotient", runs_a_block)
        with b.units() as unit:
            *starts, first_row, tiles = self._entry(self._units, Number(b, unit), len(self._addresses) + 2)
            with b.loop(0, blocks.var) as block:
                first_run = Number(b, block) * runs_a_block
                last_run = (first_run + runs_a_block).op("minimum", runs)
                with b.loop(0, tiles.var) as number:
                    within = Number(b, number) * self._tile.rows
                    sums = self._sums(starts, first_row + within, first_run, last_run, Number(b, number))
                    held = within * self._setting("held_step")
                    self._hold(sums, held, is_first=first_run.eq(0))
                    with b.when(last_run.eq(runs).var):
                        self._finish(starts, first_row + within, held)
        return b.finish()

    def _setting(self, name: str) -> Number:
        return Number(self._b, self._b.setting(Settings._fields.index(name)))

    def _entry(self, table: int, number: Number, width: int) -> list[Number]:
        first = (number * width).var
        return [Number(self._b, self._b.load(Address(table, first, k), INDEX)) for k in range(width)]

    def _in_row(self, address: int, start: Number, row: Number, offset: int = 0) -> Number:
        if not self._micro.along_rows[address]:
            return start
        place = row + self._setting("table_rows") * self._addresses[address]
        return start + Number(self._b, self._b.load(Address(self._rows, place.var, offset), INDEX))

    def _sums(
        self, starts: Sequence[Number], first_row: Number, first_run: Number, last_run: Number, number: Number
    ) -> list[list[Number]]:
        """One tile's, over one block of runs."""
        b, tile = self._b, self._tile
        zero = b.constant(np.zeros(tile.lanes, self._dtype))
        sums = [[b.variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]
        rows = [self._in_row(ROWS, starts[ROWS], first_row, k) for k in range(tile.rows)]
        _, block_start, _ = self._entry(self._runs, first_run, 3)
        share = starts[PANEL] + block_start + self._setting("ahead") + number * self._setting("ahead_a_tile")
        ahead = b.variable(share.var)
        row_step, panel_step = (
            self._setting(name) if known is None else known
            for name, known in zip(("row_step", "panel_step"), self._micro.steps, strict=True)
        )
        with b.loop(first_run.var, last_run.var) as run:
            in_rows, in_panel, length = self._entry(self._runs, Number(b, run), 3)
            rows, panel = [row + in_rows for row in rows], starts[PANEL] + in_panel
            with b.loop(0, length.var) as counter:
                step = Number(b, counter)
                self._add_products(sums, [row + step * row_step for row in rows], panel + step * panel_step)
                self._prefetch(ahead)
        return [[Number(b, b.current(total)) for total in row] for row in sums]

    def _prefetch(self, ahead: Var) -> None:
        b = self._b
        at = Number(b, b.current(ahead))
        b.prefetch(Address(self._addresses[PANEL], at.var), self._dtype)
        b.assign(ahead, (at + self._setting("ahead_a_step")).var)

    def _add_products(self, sums: list[list[Var]], rows: list[Number], panel: Number) -> None:
        b = self._b
        columns = self._vectors(PANEL, panel)
        for totals, row in zip(sums, rows, strict=True):
            for total, x, y in zip(totals, self._vectors(ROWS, row), columns, strict=True):
                before = Number(b, b.current(total))
                b.assign(total, (x.multiply_add(y, before) if self._dtype.kind == "f" else x * y + before).var)

    def _vectors(self, operand: int, at: Number) -> list[Number]:
        """An operand's elements for each vector of a row. Lanes past the last column repeat it."""
        b, tile, address = self._b, self._tile, Address(self._addresses[operand], at.var)
        if not self._micro.along_columns[operand]:
            return [Number(b, b.load(address, self._dtype))] * tile.vectors
        wanted = [[min(start + lane, tile.columns - 1) for lane in range(tile.lanes)] for start in tile.starts]
        lanes = load_vectors(b, address, wanted, self._dtype, tile.lanes)
        return [Number(b, vector) for vector in route(b, lanes, tile.lanes)]

    def _hold(self, sums: list[list[Number]], held: Number, *, is_first: Number) -> None:
        """Put a tile's sums in scratch, added to those of the blocks before."""
        b, tile = self._b, self._tile
        totals = [total for row in sums for total in row]
        places = [Address(self._held, held.var, k * tile.lanes) for k in range(len(totals))]
        with b.when(is_first.var):
            for place, total in zip(places, totals, strict=True):
                b.store(place, total.var)
        with b.when((~is_first).var):
            b.fence(self._held)
            for place, total in zip(places, totals, strict=True):
                b.store(place, (total + Number(b, b.load(place, self._dtype, tile.lanes))).var)

    def _finish(self, starts: Sequence[Number], first_row: Number, held: Number) -> None:
        """The epilogue, a row at a time, as a nest in which each address has an axis that only it moves along."""
        b, tile, formula = self._b, self._tile, self._micro.epilogue
        own = self._addresses[:ROWS]
        narrow = tile._replace(lanes=min(tile.lanes, floor_power_of_two(tile.columns)))
        axes = [Axis(1, tuple(int(slot == each) for slot in own)) for each in own]
        nest = Nest(Box.from_axes([0] * len(own), [*axes, Axis(1, self._micro.along_columns[:ROWS])]), formula)
        b.fence(self._held)
        with b.loop(0, tile.rows) as counter:
            row = Number(b, counter)
            at = [self._in_row(address, starts[address], first_row + row).var for address in own]
            sums = [self._held_vector(held + row * tile.pitch, k, narrow) for k in range(narrow.vectors)]
            firsts = [[0] * len(own) + [start] for start in narrow.starts]
            points = Points([*at, b.index(0)], firsts, len(own), narrow.lanes)
            evaluator = Evaluator(b, nest, self._target, self._flag)
            results = evaluator.evaluate(formula.result, points, len(own), narrow.lanes, {0: sums})
            for start, result in zip(narrow.starts, results, strict=True):
                b.store(Address(0, at[0], start), result.to(stored_as(formula.dtype)).widened(narrow.lanes))

    def _held_vector(self, row: Number, number: int, narrow: Tile) -> Number:
        """Scratch has whole vectors side by side, even where their columns overlap."""
        offset = number * narrow.lanes if narrow.lanes == self._tile.lanes else narrow.starts[number]
        return Number(self._b, self._b.load(Address(self._held, row.var, offset), self._dtype, narrow.lanes))
