"""What a contraction's kernel knows when it is compiled, and what it is told when it runs."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from regionc.codegen.open_formulas import Scalars, open_formula
from regionc.codegen.powers import ceil_power_of_two
from regionc.codegen.products.blocks import Blocks
from regionc.codegen.products.roles import PANEL, ROWS, Roles
from regionc.codegen.products.tiles import Tile
from regionc.codegen.routines import Operand
from regionc.ir.formula import Formula
from regionc.ir.target import Target

_TILES_AHEAD = 2


class Microkernel(NamedTuple):
    """What the contractions that share a kernel have in common.

    There is a pointer for each address: the write, the epilogue's reads and the two operands. The tables of units,
    rows and runs follow, then the operand that is streamed, and the flag for bad indices.
    The epilogue's first term stands for the sum.
    """

    epilogue: Formula[Operand]
    tile: Tile
    along_columns: tuple[int, ...]
    """Each address's stride, 0 or 1."""
    along_rows: tuple[bool, ...]
    """Whether each address moves."""
    steps: tuple[int | None, int | None]
    """Each operand's stride within a run, or None if that is a setting."""
    copies_panel: bool
    """Whether each block of the panel is first copied to scratch."""
    has_runs: bool
    has_blocks: bool
    """Whether the depth takes several runs, and several blocks of those, between which the sums wait in scratch."""
    prefetched: tuple[int, ...]
    """The epilogue's addresses whose lines are asked for when a tile starts."""
    lines_a_step: int
    """Of the operand that is streamed."""
    short_rows: int = 0
    """A last tile with no more rows than this takes the sums of only so many."""
    scalars: Scalars = Scalars()
    """The epilogue's that are settings."""


class Settings(NamedTuple):
    rows: int
    """How many of the table's are not repeats."""
    table_rows: int
    runs: int
    runs_a_block: int
    row_step: int
    panel_step: int
    streams_rows: int
    """One operand is prefetched a little at every step: with 1 the rows, and with 0 the panel."""
    ahead: int
    """From where a tile starts in the streamed operand to where it starts to prefetch."""
    ahead_a_tile: int
    """What each further tile of a unit adds to that."""
    ahead_a_step: int
    ahead_a_line: int


class Multiplication(NamedTuple):
    """One contraction, as its kernel runs it."""

    microkernel: Microkernel
    settings: Settings
    units: int
    opened: tuple[int, ...] = ()
    """Further settings, for what is open in the epilogue."""

    @property
    def all_settings(self) -> tuple[int, ...]:
        return *self.settings, *self.opened


class _Stream(NamedTuple):
    is_of_rows: bool = False
    ahead: int = 0
    a_tile: int = 0
    a_step: int = 0
    a_line: int = 0
    lines: int = 1


def multiplication_of(
    roles: Roles, blocks: Blocks, epilogue: Formula[Operand], are_private: Sequence[bool], target: Target
) -> Multiplication:
    """`are_private` tells of each address whether it is in a thread's scratch, and so in the cache."""
    pitch, (row_step, panel_step) = roles.tile.pitch, blocks.steps
    along_columns = (*roles.columns.strides[:PANEL], 1)
    tabled = [*roles.rows, *roles.beside, roles.columns] if blocks.sweeps else roles.rows
    along_rows = tuple(any(axis.strides[slot] for axis in tabled) for slot in range(len(along_columns)))
    blockwise = [slot for slot in range(len(along_columns) + ROWS) if along_rows[slot] and along_columns[slot]]
    copies_panel = not blocks.is_packed and roles.copies_panels(target)
    stream = _stream(roles, blocks, are_private, target)
    is_dense = panel_step == pitch and (blocks.is_packed or not roles.product.varies)
    microkernel = Microkernel(
        epilogue,
        roles.tile,
        along_columns,
        along_rows,
        steps=(1 if row_step == 1 else None, pitch if copies_panel or is_dense else None),
        copies_panel=copies_panel,
        has_runs=len(blocks.runs) > 1,
        has_blocks=blocks.runs_a_block < len(blocks.runs),
        prefetched=tuple(slot for slot in blockwise if roles.product.varies or not are_private[slot]),
        lines_a_step=stream.lines,
    )
    settings = Settings(
        blocks.used_rows,
        blocks.rows.shape[1],
        len(blocks.runs),
        blocks.runs_a_block,
        row_step,
        panel_step,
        *stream[:-1],
    )
    if not roles.product.varies:
        return Multiplication(microkernel, settings, len(blocks.units))
    numbers = list(settings)
    epilogue, scalars = open_formula(epilogue, numbers, inf, target)
    short_rows = roles.tile.rows // 2 if roles.product.constants[PANEL] else 0
    microkernel = microkernel._replace(epilogue=epilogue, scalars=scalars, short_rows=short_rows)
    return Multiplication(microkernel, settings, len(blocks.units), tuple(numbers[len(settings) :]))


def _stream(roles: Roles, blocks: Blocks, are_private: Sequence[bool], target: Target) -> _Stream:
    """The tiles of a unit share out the next block of a large panel. Otherwise each asks for a later tile's rows."""
    tile, itemsize = roles.tile, roles.product.itemsize
    depth = blocks.runs_a_block * int(blocks.runs[0, -1])
    line, panel_step = target.caches.line // itemsize, blocks.steps[1]
    if blocks.sweeps:  # the processor sees those streams itself
        return _Stream()
    if not are_private[PANEL] and 2 * roles.span(PANEL) > roles.span(ROWS):
        share = -(-tile.pitch // blocks.block_tiles)
        # It is a constant of the kernel, so if sizes vary it is enough for a unit of one tile.
        lines = ceil_power_of_two(-(-(tile.pitch if roles.product.varies else share) // line))
        if panel_step != tile.pitch:  # it lies in rows, with the next block below this one or the next panel beside it
            ahead = depth * panel_step if blocks.runs_a_block < len(blocks.runs) else tile.columns
            return _Stream(False, ahead, share, panel_step, line, lines)
        # Memory serves several streams faster than one.
        a_step = -(-share // lines)
        return _Stream(False, depth * tile.pitch, depth * a_step * lines, a_step, depth * a_step, lines)
    is_dense = len(blocks.runs) == 1 and roles.rows and roles.rows[-1].strides[ROWS] == depth
    if is_dense and not are_private[ROWS]:
        return _Stream(True, _TILES_AHEAD * tile.rows * depth, 0, tile.rows)
    return _Stream()
