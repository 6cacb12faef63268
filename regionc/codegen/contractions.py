"""A program's contractions as tasks for a processor, with the tables and packed operands that they need."""

from collections.abc import Sequence
from itertools import groupby, permutations
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.products.blocks import Blocks, blocks_of
from regionc.codegen.products.epilogue import epilogue_of, numbered, parted
from regionc.codegen.products.microkernel import multiplication_of
from regionc.codegen.products.packing import Packing, packed_panels, packed_rows, with_columns_joined
from regionc.codegen.products.roles import PANEL, ROWS, Product, Roles, choose_roles
from regionc.codegen.products.weights import PackedWeights, packed_weights
from regionc.codegen.routines import FLAG, Pointer, overwrites
from regionc.codegen.tasks import Task, filling, phases_of, updating
from regionc.codegen.workspace import Workspace
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.program import Program
from regionc.ir.steps import LoopStep, Stage, Step
from regionc.ir.target import Target
from regionc.ir.terms import Read
from regionc.ir.types import DType, TensorType
from regionc.regions.box import Affine, Axis, Box

_BYTES_A_CYCLE = 8
"""What a copy moves."""
_MANY_SHAPES = 24
_LEAST_DOT_PRODUCTS = 32
"""So many, and so long, repay a copy of their vector."""

_Work: TypeAlias = Task | Stage
"""A contraction's task, or nests for the usual kernels."""


class _Parts(NamedTuple):
    """A nest's work, in the order in which it is done. All but `main` is mostly empty."""

    joining: list[Stage]
    packing: list[Stage]
    tile_packing: list[Stage]
    """Of operands that exist only a tile at a time."""
    main: list[_Work]
    finishing: list[Stage]


class _Arrangement(NamedTuple):
    """All that is the same in contractions of one shape."""

    packings: dict[int, Packing]
    """By operand."""
    blocks: Blocks
    tables: list[str]
    effort: int
    """The bytes that a copy would move in the same time."""


class Contractions:
    """If the program `varies`, its tiles and its packed constants are those of other sizes too."""

    def __init__(self, program: Program, target: Target, *, varies: bool = False) -> None:
        self._program, self._target, self._varies = program, target, varies
        self._shares_tiles = varies or _loops_over_shapes(program)
        self.workspace = Workspace(program)
        self._tensors = self.workspace.tensors
        self.weights: list[PackedWeights] = []
        self.packed: dict[str, tuple[str, Packing]] = {}
        """By its name in the workspace, the constant that each of the `weights` was made of, and how."""
        self._roles: dict[Product, Roles | None] = {}
        self._arrangements: dict[Roles, _Arrangement] = {}

    def phases_of(self, step: Step) -> list[list[Task]] | None:
        """As `tasks.phases_of`."""
        if not isinstance(step, LoopStep):
            return phases_of(step, self._program, self._target)
        contracts = any(nest.formula.contraction for nest in step.nests)
        self.workspace.next_step()
        for name in step.scratch if contracts or self._varies else ():
            self.workspace.make_private(name)
        updates = updating(step, self._program)
        if not contracts:
            return [self._filling(step), *updates]
        whole = self._parts(Stage(step.output, step.fill))
        staged = list(map(self._parts, step.tiled))
        packing = [stage for parts in (whole, *staged) for stage in parts.packing]
        in_tiles = [work for parts in staged for work in (*parts.tile_packing, *parts.main, *parts.finishing)]
        phases = [self._tasks(work) for work in (whole.joining, packing, whole.main, whole.finishing) if work]
        return [phase for phase in (*phases, self._tile_tasks(in_tiles), *updates) if phase]

    def _filling(self, step: LoopStep) -> list[Task]:
        return filling(step, self._tensors, self._target, varies=self._varies)

    def _tasks(self, work: Sequence[_Work]) -> list[Task]:
        tasks = [each for each in work if isinstance(each, Task)]
        steps = (LoopStep(each.output, each.nests) for each in work if isinstance(each, Stage))
        return tasks + [task for step in steps for task in self._filling(step)]

    def _tile_tasks(self, work: list[_Work]) -> list[Task]:
        """Neighbouring stages share a kernel."""
        tasks: list[Task] = []
        for _, group in groupby(work, type):
            neighbours = list(group)
            tasks += (each for each in neighbours if isinstance(each, Task))
            if stages := tuple(each for each in neighbours if isinstance(each, Stage)):
                (task,) = self._filling(LoopStep(stages[-1].output, (), stages))
                tasks.append(task._replace(tiles=stages[0].tiles))
        return tasks

    def _parts(self, stage: Stage) -> _Parts:
        parts = _Parts([], [], [], [], [])
        others = tuple(nest for nest in stage.nests if not self._take(nest, stage, parts))
        if others:
            parts.main.append(stage._replace(nests=others))
        return parts

    def _take(self, nest: Nest[str], stage: Stage, parts: _Parts) -> bool:
        """Add one of a stage's nests, if it is a contraction that gains from register tiles."""
        contraction = nest.formula.contraction
        if not (contraction and nest.reduced and _has_vector_products(contraction.left.dtype)):
            return False
        dtype, operands = contraction.left.dtype, [contraction.left, contraction.right]
        if not stage.tiles and (vector := _strided_vector(nest, operands)):
            dense = self._reading_dense(nest, vector, parts)
            if not self._take(dense, stage, parts):
                parts.main.append(stage._replace(nests=(dense,)))
            return True
        epilogue = epilogue_of(nest.formula, contraction)
        box = nest.box.with_affines([nest.dst, *map(nest.address, [*epilogue.reads, *operands])])
        left, right = (self._tensors[read.buffer].data is not None for read in operands)
        product = Product(box, nest.tiled, nest.reduced, dtype.itemsize, (left, right), self._shares_tiles)
        if product not in self._roles:
            self._roles[product] = choose_roles(product, self._target)
        roles = self._roles[product]
        if roles is None:
            return False
        if not (stage.tiles or parts.joining) and (joining := with_columns_joined(roles, self._target)):
            panel = contraction.left if joining.roles.is_swapped else contraction.right
            return self._take(self._reading_joined(nest, panel, joining, parts), stage, parts)
        if roles.finishes_in_place and not (overwrites(nest, stage.output) or nest.formula.takes_parts):
            reads = [*epilogue.reads, *(reversed(operands) if roles.is_swapped else operands)]
            task = self._multiplying(roles, epilogue, [stage.output, *(read.buffer for read in reads)], parts)
            parts.main.append(task._replace(tiles=stage.tiles))
            return True
        size = prod(nest.counts[axis] for axis in nest.parallel_axes)
        sums = self.workspace.temporary(TensorType((size,), dtype), is_private=stage.tiles is not None)
        summing, finishing = parted(nest, contraction, roles.column_axis, sums)
        bare = Stage(sums, (summing,), stage.tiles)
        if not self._take(summing, bare, parts):
            parts.main.append(bare)
        parts.finishing.append(stage._replace(nests=(finishing,)))
        return True

    def _reading_joined(self, nest: Nest[str], panel: Read[str], joining: Packing, parts: _Parts) -> Nest[str]:
        """The same nest on a copy of its panel operand."""
        (region,) = joining.regions
        return self._reading_copy(nest, panel, region, joining.roles.product.box.affines[PANEL], parts)

    def _reading_dense(self, nest: Nest[str], vector: Read[str], parts: _Parts) -> Nest[str]:
        """The same nest on a contiguous copy of a vector."""
        offset, (*still, stride) = nest.address(vector)
        region = Box.from_axes([0, offset], [Axis(nest.counts[-1], (1, stride))])
        return self._reading_copy(nest, vector, region, Affine(0, (*still, 1)), parts)

    def _reading_copy(self, nest: Nest[str], old: Read[str], region: Box, address: Affine, parts: _Parts) -> Nest[str]:
        """`region` fills the copy, and the nest reads that at `address`."""
        copy = self.workspace.temporary(TensorType((region.volume,), old.dtype), is_private=False)
        parts.joining.append(Stage(copy, (Nest.copying(region.canonical(), old.buffer, old.dtype),)))
        moved = Read(old.dtype, copy, len(nest.box.affines))
        formula = nest.formula.with_reads(lambda read: moved if read == old else read)
        return canonical_nest(nest.box.with_affines([*nest.box.affines, address]), formula)

    def _multiplying(self, roles: Roles, epilogue: Formula[str], names: list[str], parts: _Parts) -> Task:
        """`names` has the tensor of each address."""
        if roles not in self._arrangements:
            self._arrangements[roles] = self._arrange(roles)
        packings, blocks, tables, effort = self._arrangements[roles]
        for operand, packing in packings.items():
            names[operand] = self._packed(names[operand], packing, parts)
        are_private = [name in self.workspace.private for name in names]
        recipe = multiplication_of(roles, blocks, numbered(epilogue, self._tensors), are_private, self._target)
        streamed = names[ROWS if recipe.settings.streams_rows else PANEL]
        return Task(recipe, (*map(Pointer, [*names, *tables, streamed]), FLAG), effort)

    def _arrange(self, roles: Roles) -> _Arrangement:
        packings, packed, offsets = {}, roles, list(roles.product.box.offsets)
        for operand, packs, pack in (ROWS, roles.packs_rows, packed_rows), (PANEL, roles.packs_panels, packed_panels):
            if packs(self._target):
                packings[operand] = pack(packed)
                packed, offsets[operand] = packings[operand].roles, 0
        blocks = blocks_of(packed, offsets, self._target, is_packed=PANEL in packings)
        tables = list(map(self.workspace.constant, (blocks.units, blocks.rows, blocks.runs)))
        read = (roles.span(ROWS) + roles.span(PANEL)) * roles.product.itemsize
        return _Arrangement(packings, blocks, tables, max(read, int(roles.cycles(self._target) * _BYTES_A_CYCLE)))

    def _packed(self, name: str, packing: Packing, parts: _Parts) -> str:
        """A constant is packed now, and any other operand at every run."""
        operand, dtype = self._tensors[name], self._tensors[name].type.dtype
        if operand.data is not None:
            self.weights.append(packed_weights(operand, packing.regions, packing.size))
            packed = self.workspace.constant(self.weights[-1].data)
            self.packed[packed] = name, packing
            return packed
        is_private = name in self.workspace.private
        packed = self.workspace.temporary(TensorType((packing.size,), dtype), is_private=is_private)
        regions = [Nest.copying(region.canonical(), name, dtype) for region in packing.regions]
        if is_private:
            product = packing.roles.product
            tiles = prod(product.box.counts[: product.tiled])
            parts.tile_packing.append(Stage(packed, tuple(_in_each_tile(nest, tiles) for nest in regions), tiles))
        else:
            parts.packing.append(Stage(packed, tuple(regions)))
        return packed


def _strided_vector(nest: Nest[str], operands: Sequence[Read[str]]) -> Read[str] | None:
    """The operand, such as a column, that keeps a matrix's long and contiguous rows from being plain dot products."""
    *rows, length = nest.counts
    if nest.reduced != 1 or min(prod(rows), length) < _LEAST_DOT_PRODUCTS:
        return None
    for vector, matrix in permutations(operands):
        *still, stride = nest.address(vector).strides
        if stride not in (0, 1) and not any(still) and nest.address(matrix).strides[-1] == 1:
            return vector
    return None


def _loops_over_shapes(program: Program) -> bool:
    """Whether its products without weights come in many shapes, as in a factorisation."""
    shapes = {
        nest.counts
        for step in program.steps
        for nest in step.nests
        if (product := nest.formula.contraction)
        and all(program.tensors[read.buffer].data is None for read in (product.left, product.right))
    }
    return len(shapes) > _MANY_SHAPES


def _in_each_tile(region: Nest[str], tiles: int) -> Nest[str]:
    box = Box.from_axes(region.box.offsets, [Axis(tiles, (0, 0)), *region.box.axes])
    return region._replace(box=box, tiled=1)


def _has_vector_products(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype in (np.float32, np.float64)
