"""Once named axes have sizes: join the finest tiles, which the plan holds, into those that suit the sizes.

The rules are those of `lockstep`. Where they find no tiles, each stage becomes a step, and its scratch joins the arena.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from regionc.ir.buffer import Buffer
from regionc.ir.nest import Nest
from regionc.ir.program import Program, aligned
from regionc.ir.sizing import canonical_loops
from regionc.ir.steps import LoopStep, Stage, Step, Tensors
from regionc.ir.target import REFERENCE, Target
from regionc.passes.lockstep import suits, tile_counts
from regionc.regions.box import Axis, Box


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
    """For one plan with named axes. Like its `Sizer`, it decides once for steps that are alike, and keeps objects."""

    def __init__(self, named: Program) -> None:
        first: dict[Hashable, int] = {}
        self._twins = {
            number: first.setdefault(_loops_of(step, named.tensors), number)
            for number, step in enumerate(named.steps)
            if isinstance(step, LoopStep) and step.tiled
        }
        self._last: dict[int, _Regrouped] = {}

    def regrouped(self, program: Program) -> Program:
        if not self._twins:
            return program
        tensors = {name: buffer for name, buffer in program.tensors.items() if not buffer.scratch}
        top = aligned(program.arena_bytes)
        groupings: dict[int, _Grouping] = {}
        steps: list[Step] = []
        for number, step in enumerate(program.steps):
            if not (isinstance(step, LoopStep) and step.tiled):
                steps.append(step)
                continue
            last = self._last.get(number)
            if last is None or last.step is not step or (last.top != top and len(last.steps) > 1):
                if (twin := self._twins[number]) not in groupings:
                    groupings[twin] = _grouping(step, program.tensors, REFERENCE)
                last = self._last[number] = _applied(groupings[twin], step, program.tensors, top)
            steps += last.steps
            tensors.update(last.scratch)
        return Program(program.inputs, program.outputs, tensors, tuple(steps))


def _loops_of(step: LoopStep, tensors: Tensors) -> Hashable:
    """All that decides its grouping."""
    scratch = {name: (k, tensors[name].type) for k, name in enumerate(step.scratch)}

    def loops(nest: Nest[str]) -> Hashable:
        reads = tuple((read.slot, scratch.get(read.buffer)) for read in nest.formula.reads)
        right = nest.formula.contraction and nest.formula.contraction.right.slot
        return nest.box, nest.tiled, nest.reduced, reads, right

    return tuple((scratch.get(stage.output), stage.tiles, *map(loops, stage.nests)) for stage in step.tiled)


def _grouping(step: LoopStep, tensors: Tensors, target: Target) -> _Grouping:
    finest = step.tiled[0].tiles or 1
    sizes = {name: tensors[name].type.size for name in step.scratch}
    fine = [nest for stage in step.tiled for nest in stage.nests]
    flat = [nest.across_tiles(stage.output, sizes) for stage in step.tiled for nest in stage.nests]
    whole = [_canonical(nest) for nest in flat]
    outputs = [stage.output for stage in step.tiled for _ in stage.nests]
    nbytes = finest * step.scratch_bytes(tensors)
    for tiles in tile_counts(finest, nbytes, whole, target):
        nests = [_grouped(*each, sizes, finest // tiles) for each in zip(flat, fine, outputs, strict=True)]
        tiled = [nest for nest in nests if nest is not None]
        if len(tiled) == len(nests) and suits(whole, tiled, tiled[-len(step.tiled[-1].nests) :], nbytes, target):
            return _Grouping(tiles, tiled)
    return _Grouping(None, whole)


def _grouped(flat: Nest[str], fine: Nest[str], output: str, sizes: Mapping[str, int], group: int) -> Nest[str] | None:
    """The nest with `group` consecutive tiles as one, if its loops over them divide so. `flat` has no tiles."""
    axes, tiled = flat.box.axes, fine.tiled
    while group > 1:
        length, strides = axes[tiled - 1]
        if group % length == 0:
            tiled, group = tiled - 1, group // length
        elif length % group == 0:
            axes[tiled - 1 : tiled] = Axis(length // group, tuple([group * s for s in strides])), Axis(group, strides)
            group = 1
        else:
            return None
    buffers = [(0, output), *((read.slot, read.buffer) for read in fine.formula.reads)]
    in_scratch = {slot for slot, name in buffers if name in sizes}
    for k, (length, strides) in enumerate(axes[:tiled]):
        axes[k] = Axis(length, tuple([0 if slot in in_scratch else s for slot, s in enumerate(strides)]))
    return _canonical(flat._replace(box=Box.from_axes(flat.box.offsets, axes), tiled=tiled))


def _canonical(nest: Nest[str]) -> Nest[str]:
    box, reduced = canonical_loops(nest.box, nest.tiled, nest.reduced)
    return nest._replace(box=box, reduced=reduced)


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
    *inner, last = stages
    steps: list[Step] = [LoopStep(stage.output, stage.nests, declined="no tiles suit these sizes") for stage in inner]
    steps.append(LoopStep(step.output, step.fill + last.nests, declined=step.declined))
    return _Regrouped(step, top, steps, scratch)
