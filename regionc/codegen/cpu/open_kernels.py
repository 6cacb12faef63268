"""Kernels for every size: the usual ones, built for nests whose counts, offsets and long strides are open numbers.

A kernel knows its formula and its register tile, and whether it prefetches or streams. `opening` decides those.
"""

from typing import NamedTuple

import attrs

from regionc.codegen.cpu.compute import Emitter, emit_units
from regionc.codegen.cpu.copies import copying
from regionc.codegen.cpu.schedule import CopySchedule, Schedule
from regionc.codegen.cpu.traversal import Streaming, Traversal
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.evaluate import Evaluator, given_scalars
from regionc.codegen.form.folds import Runs
from regionc.codegen.form.kernel import Kernel
from regionc.codegen.form.tiling import Tiling, Walk
from regionc.codegen.open_formulas import Scalars
from regionc.codegen.patterns import Pattern
from regionc.codegen.routines import Bundle
from regionc.ir.target import Target

MAX_BLOCK_TILES = 1024
"""Of a block whose addresses are computed before its gathers, and wait in scratch."""


@attrs.frozen(cache_hash=True)
class Body:
    """What is done for one register tile. A count is fixed only if it is reduced, or the tile covers it."""

    work: Bundle | Pattern
    tile: tuple[int, ...]
    lanes: int
    write: Walk
    axis: int = 0
    rolled: int | None = None
    early_terms: tuple[int, ...] = ()
    """As in a `Schedule`."""
    scalars: tuple[Scalars, ...] = ()
    """For each nest."""


class Loops(NamedTuple):
    """A body, and how its tiles are visited. The settings of the tiling start at `first`."""

    body: Body
    first: int
    order: tuple[int, ...]
    prefetches: bool
    streaming: Streaming | None
    streams_tiles: bool
    evaluates_early: bool
    runs: Runs | None

    def traversal(self, target: Target) -> Traversal:
        nest = self.body.work.nests[0]
        counts = [nest.counts[axis] for axis in nest.parallel_axes]
        tiling = Tiling.opened(counts, self.body.tile, self.order, self.first, MAX_BLOCK_TILES)
        return Traversal(
            tiling, self.body.write, target.caches.line, self.prefetches, self.streaming, self.streams_tiles
        )


class OpenRecipe(NamedTuple):
    """A pattern's or a routine's kernel. It has no scratch tensors of its own: those are behind pointers too."""

    stages: tuple[Loops, ...]
    pointers: int


def open_kernel(recipe: OpenRecipe, target: Target) -> Kernel:
    b, emitters = Builder(recipe.pointers), []
    for loops in recipe.stages:
        body, work = loops.body, loops.body.work
        if isinstance(work, Pattern):
            return copying(work, CopySchedule(body.lanes, loops.traversal(target)))
        early = list(body.early_terms) if loops.evaluates_early else []
        schedule = Schedule(body.axis, body.lanes, loops.traversal(target), body.rolled, early)
        evaluators = [
            Evaluator(b, nest, target, recipe.pointers - 1, given_scalars(b, nest.formula, *scalars), loops.runs)
            for nest, scalars in zip(work.nests, body.scalars, strict=True)
        ]
        emitters.append(Emitter(b, work, schedule, evaluators, target))
    emit_units(b, emitters, has_stages=emitters[0].bundle.nests[0].tiled > 0)
    return b.finish()
