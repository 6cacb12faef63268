"""The kernel of a contraction. It knows its tile and its epilogue, and takes all else from the tables of `blocks`."""

from collections.abc import Callable, Sequence

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator, given_scalars
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.lanes import load_vectors, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import Points, stored_as
from regionc.codegen.powers import floor_power_of_two
from regionc.codegen.products.blocks import block_depth
from regionc.codegen.products.microkernel import Microkernel, Settings
from regionc.codegen.products.roles import MAX_BLOCK_ROWS, PANEL, ROWS
from regionc.ir.nest import Nest
from regionc.ir.target import Target
from regionc.regions.box import Axis, Box

_UNROLLED_TERMS = 7
"""An epilogue this short takes the sums straight from their registers."""


def multiplying(microkernel: Microkernel, target: Target) -> Kernel:
    return _Writer(microkernel, target).kernel()


class _Writer:
    def __init__(self, microkernel: Microkernel, target: Target) -> None:
        self._micro, self._tile, self._target = microkernel, microkernel.tile, target
        self._dtype = microkernel.epilogue.terms[0].dtype
        self._addresses = range(len(microkernel.along_rows))
        self._units, self._rows, self._runs, self._streamed, self._flag = (len(self._addresses) + k for k in range(5))
        self._b = Builder(self._flag + 1)
        held_rows = self._tile.rows * (-(-MAX_BLOCK_ROWS // self._tile.rows) if microkernel.has_blocks else 1)
        self._held = self._b.scratch(held_rows * self._tile.pitch * self._dtype.itemsize)
        self._panel = self._addresses[PANEL]
        """The pointer behind which the inner loop finds it."""
        if microkernel.copies_panel:
            depth = block_depth(self._tile, self._dtype.itemsize, target)
            self._panel = self._b.scratch(depth * self._tile.pitch * self._dtype.itemsize)
        self._narrow = self._tile._replace(lanes=min(self._tile.lanes, floor_power_of_two(self._tile.columns)))
        """The epilogue's vectors, which never stick out of the panel."""

    def kernel(self) -> Kernel:
        b = self._b
        with b.units() as unit:
            *starts, first_row, tiles = self._entry(self._units, Number(b, unit), len(self._addresses) + 2)
            (self._in_blocks if self._micro.has_blocks else self._at_once)(starts, first_row, tiles)
        return b.finish()

    def _at_once(self, starts: Sequence[Number], first_row: Number, tiles: Number) -> None:
        b, tile, zero = self._b, self._tile, tiles.like(0)
        self._copy_panel(starts[PANEL], zero, self._setting("runs"))
        with b.loop(0, tiles.var) as number:
            row = first_row + Number(b, number) * tile.rows
            self._prefetch_rows(starts, row)
            sums = self._sums(starts, row, zero, self._setting("runs"), Number(b, number))
            if len(self._micro.epilogue.terms) <= _UNROLLED_TERMS and self._narrow == tile:
                for k, totals in enumerate(sums):
                    self._finish_row(starts, row, k, totals)
            else:
                self._hold(sums, zero)
                self._finish_held(starts, row, zero)

    def _in_blocks(self, starts: Sequence[Number], first_row: Number, tiles: Number) -> None:
        b, tile = self._b, self._tile
        runs, runs_a_block = self._setting("runs"), self._setting("runs_a_block")
        with b.loop(0, (runs + runs_a_block - 1).op("quotient", runs_a_block).var) as block:
            first_run = Number(b, block) * runs_a_block
            last_run = (first_run + runs_a_block).op("minimum", runs)
            self._copy_panel(starts[PANEL], first_run, last_run)
            with b.loop(0, tiles.var) as number:
                within = Number(b, number) * tile.rows
                row, held = first_row + within, within * tile.pitch
                sums = self._sums(starts, row, first_run, last_run, Number(b, number))
                with b.when(first_run.eq(0).var):
                    self._hold(sums, held)
                with b.when(first_run.ne(0).var):
                    self._hold(self._added_to_held(sums, held), held)
                with b.when(last_run.eq(runs).var):
                    self._finish_held(starts, row, held)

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

    def _copy_panel(self, start: Number, first_run: Number, last_run: Number) -> None:
        if not self._micro.copies_panel:
            return
        b = self._b
        with b.loop(first_run.var, last_run.var) as run:
            _, in_panel, length = self._entry(self._runs, Number(b, run), 3)
            with b.loop(0, length.var) as counter:
                step = Number(b, counter)
                source = start + in_panel + step * self._setting("panel_step")
                copy = self._in_copy(Number(b, run) - first_run) + step * self._tile.pitch
                vectors = self._vectors(Address(self._addresses[PANEL], source.var))
                for column, vector in zip(self._tile.starts, vectors, strict=True):
                    b.store(Address(self._panel, copy.var, column), vector.var)
        b.fence(self._panel)

    def _in_copy(self, runs: Number) -> Number:
        """Where a run starts in the copy of a block, after so many others. None is longer than the very first."""
        _, _, longest = self._entry(self._runs, runs.like(0), 3)
        return runs * longest * self._tile.pitch

    def _sums(
        self, starts: Sequence[Number], first_row: Number, first_run: Number, last_run: Number, number: Number
    ) -> list[list[Number]]:
        """One tile's, over one block of runs."""
        b, tile = self._b, self._tile
        zero = b.constant(np.zeros(tile.lanes, self._dtype))
        sums = [[b.variable(zero) for _ in range(tile.vectors)] for _ in range(tile.rows)]
        rows = [self._in_row(ROWS, starts[ROWS], first_row, k) for k in range(tile.rows)]
        panel = self._in_row(PANEL, starts[PANEL], first_row)
        _, block, first_length = self._entry(self._runs, first_run, 3)
        start = rows[0].where(self._setting("streams_rows").ne(0), panel + block)
        ahead = b.variable((start + self._setting("ahead") + number * self._setting("ahead_a_tile")).var)

        def add(sums: list[list[Var]]) -> None:
            own = rows[: len(sums)]
            if not self._micro.has_runs:
                self._run(sums, own, panel.like(0) if self._micro.copies_panel else panel, first_length, ahead)
                return
            with b.loop(first_run.var, last_run.var) as run:
                in_rows, in_panel, length = self._entry(self._runs, Number(b, run), 3)
                columns = self._in_copy(Number(b, run) - first_run) if self._micro.copies_panel else panel + in_panel
                self._run(sums, [row + in_rows for row in own], columns, length, ahead)

        if self._micro.short_rows:
            self._in_one_height(add, sums, first_row)
        else:
            add(sums)
        return [[Number(b, b.current(total)) for total in row] for row in sums]

    def _in_one_height(self, add: Callable[[list[list[Var]]], None], sums: list[list[Var]], first_row: Number) -> None:
        """In a short tile, the rows that are left out all repeat the last one that is not."""
        b, rows = self._b, self._micro.short_rows
        is_short = first_row + rows >= self._setting("rows")
        with b.when((~is_short).var):
            add(sums)
        with b.when(is_short.var):
            add(sums[:rows])
            for repeat in sums[rows:]:
                for total, last in zip(repeat, sums[rows - 1], strict=True):
                    b.assign(total, b.current(last))

    def _run(self, sums: list[list[Var]], rows: list[Number], panel: Number, length: Number, ahead: Var) -> None:
        b = self._b
        row_step, panel_step = (
            self._setting(name) if known is None else known
            for name, known in zip(("row_step", "panel_step"), self._micro.steps, strict=True)
        )
        with b.loop(0, length.var) as counter:
            step = Number(b, counter)
            self._add_products(sums, [row + step * row_step for row in rows], panel + step * panel_step)
            at = Number(b, b.current(ahead))
            for line in range(self._micro.lines_a_step):
                b.prefetch(Address(self._streamed, (at + self._setting("ahead_a_line") * line).var), self._dtype)
            b.assign(ahead, (at + self._setting("ahead_a_step")).var)

    def _add_products(self, sums: list[list[Var]], rows: list[Number], panel: Number) -> None:
        b = self._b
        columns = self._vectors(Address(self._panel, panel.var))
        for totals, row in zip(sums, rows, strict=True):
            at = Address(self._addresses[ROWS], row.var)
            is_lanewise = self._micro.along_columns[ROWS]
            factors = self._vectors(at) if is_lanewise else [Number(b, b.load(at, self._dtype))] * len(columns)
            for total, x, y in zip(totals, factors, columns, strict=True):
                before = Number(b, b.current(total))
                b.assign(total, (x.multiply_add(y, before) if self._dtype.kind == "f" else x * y + before).var)

    def _vectors(self, at: Address) -> list[Number]:
        """An operand's elements for each vector of a row. Lanes past the last column repeat it."""
        b, tile = self._b, self._tile
        wanted = [[min(start + lane, tile.columns - 1) for lane in range(tile.lanes)] for start in tile.starts]
        lanes = load_vectors(b, at, wanted, self._dtype, tile.lanes)
        return [Number(b, vector) for vector in route(b, lanes, tile.lanes)]

    def _prefetch_rows(self, starts: Sequence[Number], first_row: Number) -> None:
        """What the epilogue reads and writes arrives while the sums are taken."""
        epilogue = self._micro.epilogue
        for address in self._micro.prefetched:
            dtype = stored_as((epilogue.dtype, *(read.dtype for read in epilogue.reads))[address])
            for row in range(self._tile.rows):
                at = self._in_row(address, starts[address], first_row, row).var
                for column in range(0, self._tile.columns, self._target.caches.line // dtype.itemsize):
                    self._b.prefetch(Address(address, at, column), dtype)

    def _place(self, held: Number, row: int, vector: int) -> Address:
        """Scratch has whole vectors side by side, even where their columns overlap."""
        return Address(self._held, held.var, row * self._tile.pitch + vector * self._tile.lanes)

    def _hold(self, sums: list[list[Number]], held: Number) -> None:
        for row, totals in enumerate(sums):
            for vector, total in enumerate(totals):
                self._b.store(self._place(held, row, vector), total.var)

    def _added_to_held(self, sums: list[list[Number]], held: Number) -> list[list[Number]]:
        def before(row: int, vector: int) -> Number:
            return Number(self._b, self._b.load(self._place(held, row, vector), self._dtype, self._tile.lanes))

        self._b.fence(self._held)
        return [[total + before(row, k) for k, total in enumerate(totals)] for row, totals in enumerate(sums)]

    def _finish_held(self, starts: Sequence[Number], first_row: Number, held: Number) -> None:
        b, tile, narrow = self._b, self._tile, self._narrow
        offsets = range(0, tile.pitch, tile.lanes) if narrow == tile else narrow.starts
        b.fence(self._held)
        with b.loop(0, tile.rows) as counter:
            row = Number(b, counter)
            places = (Address(self._held, (held + row * tile.pitch).var, offset) for offset in offsets)
            sums = [Number(b, b.load(place, self._dtype, narrow.lanes)) for place in places]
            self._finish_row(starts, first_row + row, 0, sums)

    def _finish_row(self, starts: Sequence[Number], first_row: Number, row: int, sums: list[Number]) -> None:
        """The epilogue, as a nest in which each address has an axis that only it moves along."""
        b, narrow, formula = self._b, self._narrow, self._micro.epilogue
        own = self._addresses[:ROWS]
        axes = [Axis(1, tuple(int(slot == each) for slot in own)) for each in own]
        nest = Nest(Box.from_axes([0] * len(own), [*axes, Axis(1, self._micro.along_columns[:ROWS])]), formula)
        at = [self._in_row(address, starts[address], first_row, row).var for address in own]
        firsts = [[0] * len(own) + [start] for start in narrow.starts]
        points = Points([*at, b.index(0)], firsts, len(own), narrow.lanes)
        evaluator = Evaluator(b, nest, self._target, self._flag, given_scalars(b, formula, *self._micro.scalars))
        results = evaluator.evaluate(formula.result, points, len(own), narrow.lanes, {0: sums})
        for start, result in zip(narrow.starts, results, strict=True):
            b.store(Address(0, at[0], start), result.to(stored_as(formula.dtype)).widened(narrow.lanes))
