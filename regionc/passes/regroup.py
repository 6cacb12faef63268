"""Once named axes have sizes: join the finest tiles, which the plan holds, into those that suit the sizes.

The rules are those of `lockstep`. Where they find no tiles, each stage becomes a step, and its scratch joins the arena.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest, canonical_nest
from regionc.ir.program import Program, aligned
from regionc.ir.steps import LoopStep, Stage, Step, Tensors
from regionc.ir.target import REFERENCE, Target
from regionc.passes.contractions import fewest_rows, rows_of
from regionc.passes.lockstep import suits, tile_counts
from regionc.regions.box import Axis, Box, canonical_axes


class _Grouping(NamedTuple):
    """The new loops of a step's tiled nests, in order. With no `tiles`, its stages run whole."""

    tiles: int | None
    nests: Sequence[Nest[str]]


class _Regrouped(NamedTuple):
    """What became of a step when the arena ended at `top`."""

    step: Step
    top: int
    steps: list[Step]
    scratch: dict[str, Buffer]


class Regrouper:
    """For one plan with named axes. Like its `Sizer`, it takes `firsts`, decides once for steps that are alike, and
    keeps objects.
    """

    def __init__(self, named: Program, firsts: Sequence[int]) -> None:
        kinds: dict[Hashable, int] = {}
        self._firsts = firsts
        self._kinds = {
            number: kinds.setdefault(_loops_of(step, named.tensors), number)
            for number in dict.fromkeys(firsts)
            if isinstance(step := named.steps[number], LoopStep) and step.tiled
        }
        self._last: dict[int, _Regrouped] = {}

    def regrouped(self, program: Program) -> tuple[Program, Sequence[int]]:
        """With the number of the step that each of its steps came from."""
        if not self._kinds:
            return program, range(len(program.steps))
        tensors = {name: buffer for name, buffer in program.tensors.items() if not buffer.scratch}
        top = aligned(program.arena_bytes)
        groupings: dict[int, _Grouping] = {}
        parts = [[step] for step in program.steps]
        for number, kind in self._kinds.items():
            step, last = program.steps[number], self._last.get(number)
            if not (isinstance(step, LoopStep) and step.tiled):
                continue
            if last is None or last.step is not step or (last.top != top and len(last.steps) > 1):
                if kind not in groupings:
                    groupings[kind] = _grouping(step, program.tensors, REFERENCE)
                last = self._last[number] = _applied(groupings[kind], step, program.tensors, top)
            parts[number] = last.steps
            tensors.update(last.scratch)
        steps = tuple([step for first in self._firsts for step in parts[first]])
        origins = [number for number, first in enumerate(self._firsts) for _ in parts[first]]
        return Program(program.inputs, program.outputs, tensors, steps), origins


def _loops_of(step: LoopStep, tensors: Tensors) -> Hashable:
    """All that decides its grouping."""
    scratch = {name: (k, tensors[name].type) for k, name in enumerate(step.scratch)}

    def loops(nest: Nest[str]) -> Hashable:
        reads = tuple((read.slot, scratch.get(read.buffer)) for read in nest.formula.reads)
        right = nest.formula.contraction and nest.formula.contraction.right.slot
        return nest.box, nest.tiled, nest.reduced, reads, right

    return tuple((scratch.get(stage.output), stage.tiles, *map(loops, stage.nests)) for stage in step.tiled)


class _Fine(NamedTuple):
    """A tiled nest, and by slot the size of a tile in the scratch that it touches."""

    nest: Nest[str]
    tile_sizes: dict[int, int]
    axes: list[Axis]

    def grouped(self, group: int) -> Nest[str] | None:
        """With so many consecutive tiles as one, if its loops over them divide so."""
        nest, tile_sizes, axes = self
        outer, within, joined = axes[: nest.tiled], axes[nest.tiled :], 1
        while joined < group:
            length, strides = outer.pop()
            part = min(length, group // joined)
            if length % part or group // joined % part:
                return None
            if part < length:
                outer.append(Axis(length // part, tuple([part * stride for stride in strides])))
            steps = list(strides)
            for slot, size in tile_sizes.items():
                steps[slot] = joined * size
            within.append(Axis(part, tuple(steps)))
            joined *= part
        outer = [axis for axis in outer if axis.length > 1]
        offsets, inner = canonical_axes(nest.box.offsets, within)
        reduced = [strides[0] for _, strides in inner].count(0)
        return Nest(Box.from_axes(offsets, outer + inner), nest.formula, nest.ops, reduced, len(outer))


def _fine(stage: Stage, sizes: Mapping[str, int]) -> Iterator[_Fine]:
    for nest in stage.nests:
        buffers = [(0, stage.output), *((read.slot, read.buffer) for read in nest.formula.reads)]
        yield _Fine(nest, {slot: sizes[name] for slot, name in buffers if name in sizes}, nest.box.axes)


def _grouped(nests: Sequence[_Fine], group: int) -> list[Nest[str]]:
    """None of them, unless all can be."""
    grouped = [nest for each in nests if (nest := each.grouped(group))]
    return grouped if len(grouped) == len(nests) else []


def _grouping(step: LoopStep, tensors: Tensors, target: Target) -> _Grouping:
    finest = step.tiled[0].tiles or 1
    sizes = {name: tensors[name].type.size for name in step.scratch}
    fine = [nest for stage in step.tiled for nest in _fine(stage, sizes)]
    nbytes = finest * step.scratch_bytes(tensors)
    products = [each for each in fine if each.nest.formula.contraction]
    if not products or nbytes > target.max_contraction_tile_bytes:
        whole = _grouped(products, finest)
        least = [(rows_of(each.nest), fewest_rows(full)) for each, full in zip(products, whole, strict=True)]
        for tiles in tile_counts(finest, nbytes, [each.nest for each in fine], target):
            group = finest // tiles
            if any(rows * group < fewest for rows, fewest in least):
                continue
            nests = _grouped(fine, group)
            if nests and suits(whole, nests, nests[-len(step.tiled[-1].nests) :], nbytes, target):
                return _Grouping(tiles, nests)
    return _Grouping(None, _grouped(fine, finest))


def _applied(grouping: _Grouping, step: LoopStep, tensors: Tensors, top: int) -> _Regrouped:
    tiles, loops = grouping.tiles, iter(grouping.nests)
    stages = []
    for output, nests, _ in step.tiled:
        pairs = zip(nests, loops, strict=False)
        stages.append(Stage(output, tuple([new.computing(old.formula, old.ops) for old, new in pairs]), tiles))
    group = (step.tiled[0].tiles or 1) // (tiles or 1)
    types = {name: (type := tensors[name].type).with_shape([group * type.size]) for name in step.scratch}
    if tiles:
        scratch = {name: Buffer(type, scratch=True) for name, type in types.items()}
        return _Regrouped(step, top, [LoopStep(step.output, step.fill, tuple(stages), (), step.declined)], scratch)
    scratch, end = {}, top
    for name, type in types.items():
        scratch[name], end = Buffer(type, arena=end), aligned(end + type.nbytes)
    *inner, last = (stage._replace(nests=tuple(map(_untiled, stage.nests))) for stage in stages)
    steps: list[Step] = [LoopStep(stage.output, stage.nests, declined="no tiles suit these sizes") for stage in inner]
    steps.append(LoopStep(step.output, step.fill + last.nests, declined=step.declined))
    return _Regrouped(step, top, steps, scratch)


def _untiled(nest: Nest[str]) -> Nest[str]:
    """A stage keeps its addresses in whole tensors beside those in scratch, but a Region has just its two."""
    return canonical_nest(nest.box, nest.formula, nest.ops) if nest.formula.is_copy else nest
