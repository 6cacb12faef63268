"""A program's contractions as tasks for a processor, with the tables, packed operands and workspace that they need."""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import attrs
import numpy as np

from regionc.codegen.products.blocks import Blocks, blocks_of
from regionc.codegen.products.epilogue import epilogue_of, numbered, parted
from regionc.codegen.products.kernel import Microkernel, Multiplication, settings_of
from regionc.codegen.products.packing import Packing, packed_panels, packed_rows
from regionc.codegen.products.roles import PANEL, ROWS, Product, Roles, choose_roles
from regionc.codegen.products.weights import PackedWeights, packed_weights
from regionc.codegen.routines import FLAG, Pointer
from regionc.codegen.tasks import Task, filling, phases_of
from regionc.ir.buffer import Buffer
from regionc.ir.formula import Formula
from regionc.ir.names import Names
from regionc.ir.nest import Nest
from regionc.ir.program import ALIGNMENT, Program
from regionc.ir.steps import LoopStep, Step
from regionc.ir.target import Target
from regionc.ir.types import Array, DType, TensorType

_BYTES_A_CYCLE = 2
"""Fewer than a copy moves, so that a contraction's chunks are longer and a thread keeps its operands."""


class _Phases(NamedTuple):
    """Those of a step's contractions. The first and the last are often empty."""

    packing: list[Task]
    multiplying: list[Task]
    finishing: list[Task]


class _Arrangement(NamedTuple):
    """All that is the same in contractions of one shape."""

    packings: dict[int, Packing]
    """By operand."""
    blocks: Blocks
    tables: list[str]
    cycles: float


class Contractions:
    """`tensors` has the program's, and those that are added here. The workspace follows the program's arena."""

    def __init__(self, program: Program, target: Target) -> None:
        self._program, self._target = program, target
        self.tensors = dict(program.tensors)
        self.arena_bytes = self._workspace_end = program.arena_bytes
        self._names = Names(self.tensors)
        self._weights: list[PackedWeights] = []
        self._choose_roles = cache(partial(choose_roles, target=target))
        self._arrangements: dict[Roles, _Arrangement] = {}

    def phases_of(self, step: Step) -> list[list[Task]] | None:
        """As `tasks.phases_of`."""
        if not any(nest.formula.contraction for nest in step.nests) or not isinstance(step, LoopStep):
            return phases_of(step, self._program, self._target)
        self._workspace_end = self._program.arena_bytes
        own = _Phases([], [], [])
        others = tuple(nest for nest in step.fill if not self._take(nest, step.output, own))
        first, *updates = phases_of(attrs.evolve(step, fill=others), self._program, self._target) or [[]]
        return [phase for phase in (own.packing, own.multiplying + first, own.finishing, *updates) if phase]

    def _take(self, nest: Nest[str], output: str, phases: _Phases) -> bool:
        """Add a nest's tasks, if it is a contraction that gains from register tiles."""
        contraction = nest.formula.contraction
        if not (contraction and nest.reduced and _has_vector_products(contraction.left.dtype)):
            return False
        dtype, operands = contraction.left.dtype, [contraction.left, contraction.right]
        epilogue = epilogue_of(nest.formula, contraction)
        box = nest.box.with_affines([nest.dst, *map(nest.address, [*epilogue.reads, *operands])])
        left, right = (self.tensors[read.buffer].data is not None for read in operands)
        roles = self._choose_roles(Product(box, nest.reduced, dtype.itemsize, (left, right)))
        if roles is None:
            return False
        if roles.finishes_in_place:
            ordered = reversed(operands) if roles.is_swapped else operands
            self._multiply(roles, epilogue, [output, *(read.buffer for read in (*epilogue.reads, *ordered))], phases)
            return True
        sums = self._in_workspace(nest.written.volume, dtype)
        summing, finishing = parted(nest, contraction, roles.column_axis, sums)
        if not self._take(summing, sums, phases):
            phases.multiplying.extend(self._filling(sums, [summing]))
        phases.finishing.extend(self._filling(output, [finishing]))
        return True

    def _multiply(self, roles: Roles, epilogue: Formula[str], names: list[str], phases: _Phases) -> None:
        """`names` has the tensor of each address."""
        if roles not in self._arrangements:
            self._arrangements[roles] = self._arrange(roles)
        packings, blocks, tables, cycles = self._arrangements[roles]
        for operand, packing in packings.items():
            names[operand] = self._packed(names[operand], packing, phases)
        row_step, panel_step = blocks.steps
        microkernel = Microkernel(
            numbered(epilogue, self.tensors),
            epilogue.terms[0].dtype,
            roles.tile,
            along_columns=(*roles.columns.strides[:PANEL], 1),
            along_rows=tuple(any(axis.strides[slot] for axis in roles.rows) for slot in range(len(names))),
            steps=(1 if row_step == 1 else None, panel_step if panel_step == roles.tile.pitch else None),
        )
        recipe = Multiplication(microkernel, settings_of(blocks, microkernel, self._target), len(blocks.units))
        phases.multiplying.append(Task(recipe, (*map(Pointer, names + tables), FLAG), int(cycles * _BYTES_A_CYCLE)))

    def _arrange(self, roles: Roles) -> _Arrangement:
        packings, packed, offsets = {}, roles, list(roles.product.box.offsets)
        for operand, packs, pack in (ROWS, roles.packs_rows, packed_rows), (PANEL, roles.packs_panels, packed_panels):
            if packs(self._target):
                packings[operand] = pack(packed)
                packed, offsets[operand] = packings[operand].roles, 0
        blocks = blocks_of(packed, offsets, self._target, is_packed=PANEL in packings)
        tables = list(map(self._constant, (blocks.units, blocks.rows, blocks.runs)))
        return _Arrangement(packings, blocks, tables, roles.cycles(self._target))

    def _packed(self, name: str, packing: Packing, phases: _Phases) -> str:
        """A constant is packed now, and any other operand at every run."""
        data, dtype = self.tensors[name].data, self.tensors[name].type.dtype
        if data is not None:
            self._weights.append(packed_weights(data, packing.regions, packing.size))
            return self._constant(self._weights[-1].data)
        packed = self._in_workspace(packing.size, dtype)
        regions = [Nest.copying(region.canonical(), name, dtype) for region in packing.regions]
        phases.packing.extend(self._filling(packed, regions))
        return packed

    def _filling(self, output: str, nests: Sequence[Nest[str]]) -> list[Task]:
        return filling(LoopStep(output, tuple(nests)), self.tensors, self._target)

    def _constant(self, data: Array) -> str:
        return self._declare(Buffer(TensorType.of(data), data=data))

    def _in_workspace(self, size: int, dtype: DType) -> str:
        start = -(-self._workspace_end // ALIGNMENT) * ALIGNMENT
        self._workspace_end = start + size * dtype.itemsize
        self.arena_bytes = max(self.arena_bytes, self._workspace_end)
        return self._declare(Buffer(TensorType((size,), dtype), arena=start))

    def _declare(self, buffer: Buffer) -> str:
        name = self._names.numbered("workspace")
        self.tensors[name] = buffer
        return name


def _has_vector_products(dtype: DType) -> bool:
    return dtype.kind in "iu" or dtype in (np.float32, np.float64)
