"""Let steps overwrite what is dead, so that a write costs what it writes.

The steps keep the order in which the function was written. Before one takes over a tensor, the later readers of that
tensor run first if they can, and otherwise have what they need saved for them.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import attrs

from regionc.ir.buffer import Buffer
from regionc.ir.names import Names
from regionc.ir.nest import Nest
from regionc.ir.program import Program
from regionc.ir.reuse import can_fail, is_safe_in_place, reads_in_step, renamed
from regionc.ir.steps import ExternStep, LoopStep, Step
from regionc.passes.options import Options
from regionc.passes.staging import Split, saved_reason, snapshot, staged, staged_extern
from regionc.regions.box import Affine, Box
from regionc.regions.limits import Limits

_MAX_NESTING = 32
"""Of readers that run early for the sake of a step that runs early itself."""


class Writing(NamedTuple):
    """A program with its steps in the order of its nodes, and for each changed input, the output to put there."""

    program: Program
    changes: Mapping[str, str]


def reuse(writing: Writing, options: Options) -> Program:
    program, changes = writing
    planner = _Planner(program, changes, will_split=options.limits != Limits())
    read = {name for step in program.steps for name in step.reads}
    final = set(changes.values()) - read
    # An input is changed as late as it can be, when the others have read it and most that can fail has run.
    for number in sorted(range(len(program.steps)), key=lambda k: not final.isdisjoint(program.steps[k].writes)):
        planner.emit(number)
    return attrs.evolve(program, tensors=planner.tensors, steps=tuple(planner.steps))


class _Planner:
    def __init__(self, program: Program, changes: Mapping[str, str], *, will_split: bool) -> None:
        self._will_split = will_split
        """Whether `fit` will cut the Regions, perhaps into too many for the validator to tell them apart."""
        self.tensors = dict(program.tensors)
        self.steps: list[Step] = []
        self._outputs = set(program.outputs)
        self._names = Names(program.tensors)
        self._waiting = dict(enumerate(program.steps))
        self._started: set[int] = set()
        self._writers = {name: number for number, step in self._waiting.items() for name in step.writes}
        self._readers: dict[str, list[int]] = defaultdict(list)
        for number, step in self._waiting.items():
            for name in step.reads:
                self._readers[name].append(number)
        self._changed = {output: name for name, output in changes.items()}
        self._occupants = {name: name for name in changes}
        """The tensor that lies in each changed input by now."""
        self._versions = {version: name for name, output in changes.items() for version in self._history(output, name)}
        """The tensors between an input and its final value, each with that input. No others may lie there."""
        self._free: set[str] = set()
        """The intermediates that lie in no input, and that nothing has taken over."""

    def emit(self, number: int) -> None:
        if number not in self._waiting:
            return
        self._started.add(number)
        for name in self._waiting[number].writes:
            if name in self._changed:
                self._overwrite(number, name, self._occupants[self._changed[name]], must=True)
            elif (old := self._predecessor(name)) and self._may_take(name, old):
                self._overwrite(number, name, old, must=False)
        self.steps.append(step := self._waiting.pop(number))
        self._started.remove(number)
        for name in step.writes:
            old, home = self.tensors[name].reuses, self._versions.get(name)
            if home and old == self._occupants[home]:
                self._occupants[home] = name
            elif name not in self._outputs:
                self._free.add(name)

    def _may_take(self, name: str, old: str) -> bool:
        return old in self._free or (name in self._versions and self._occupants[self._versions[name]] == old)

    def _history(self, output: str, input: str) -> list[str]:
        """The intermediates by which an input becomes an output, if each can lie where the one before it does."""
        versions, name = [], self._predecessor(output, or_in_step=True)
        while name and name != input and name not in self._outputs:
            versions.append(name)
            name = self._predecessor(name, or_in_step=True)
        return versions if name == input else []

    def _predecessor(self, name: str, *, or_in_step: bool = False) -> str | None:
        """The tensor of which most is kept, or failing that is read at the addresses that are written."""
        step, new = self._waiting.get(self._writers.get(name, -1)), self.tensors[name]
        if not isinstance(step, LoopStep):
            return None
        or_in_step = or_in_step or name in self._versions
        shares: Counter[str] = Counter()
        for nest in step.fill:
            for read in nest.reads if nest.is_region or or_in_step else ():
                if reads_in_step(nest, read) and _can_overwrite(new, self.tensors[read.buffer]):
                    shares[read.buffer] += nest.written.volume * (new.type.size if nest.is_region else 1)
        return max(shares, key=shares.__getitem__, default=None)

    def _overwrite(self, number: int, name: str, old: str, *, must: bool) -> None:
        """Put `name` where `old` is. Unless it `must` go there, that has to save more copying than it takes."""
        if not must and self._gain(number, old) < 0:
            return
        is_in_input = old not in self._free
        self._free.discard(old)
        late = self._late_readers(number, old)
        splits = {k: snapshot(self._waiting[k], old, self._names.fresh(f"{old}_saved")) for k in late}
        whole = self.tensors[old].extent
        saving = sum(split.size if split else whole for split in splits.values())
        if not must and saving > self._gain(number, old):
            return
        if saving >= whole:
            self._save_whole(old, late)
        else:
            for k, split in splits.items():
                assert split
                self._split(k, split, old)
        self._make_safe(number, old, is_in_input=is_in_input)
        self.tensors[name] = attrs.evolve(self.tensors[name], reuses=old)

    def _gain(self, number: int, old: str) -> int:
        """The elements that are not copied if the step works in place, less those that are then staged."""
        step = self._waiting[number]
        assert isinstance(step, LoopStep)
        kept = sum(nest.box.volume for nest in step.kept(old))
        if is_safe_in_place(step, old):
            return kept
        return kept - (self.tensors[old].type.size - kept)

    def _late_readers(self, number: int, old: str) -> list[int]:
        """Run the other readers of `old` whose operands are there. Gives those that are left."""
        readers = [k for k in self._readers[old] if k != number]
        for k in readers:
            if k in self._waiting and k not in self._started and len(self._started) < _MAX_NESTING:
                writers = (self._writers.get(name) for name in self._waiting[k].reads)
                if self._waiting.keys().isdisjoint(writers):
                    self.emit(k)
        return [k for k in readers if k in self._waiting and old in self._waiting[k].reads]

    def _make_safe(self, number: int, old: str, *, is_in_input: bool) -> None:
        """A kernel goes on after a bad index, so what it computes must not go straight into an input."""
        step = self._waiting[number]
        if isinstance(step, LoopStep):
            may_spoil = is_in_input and can_fail(nest for nest in step.nests if not nest.update)
            rest = step.without_kept(old)
            is_unprovable = self._will_split and rest.regions and old in rest.reads
            if may_spoil or is_unprovable or not is_safe_in_place(attrs.evolve(step, updates=()), old):
                self._split(number, staged(step, old, self._names.fresh(f"{step.output}_part")), old)
        elif isinstance(step, ExternStep) and is_in_input and step.extern.sets_flag:
            self._split(number, staged_extern(step, self.tensors, self._names.fresh(f"{step.writes[0]}_part")), old)
        if not is_safe_in_place(self._waiting[number], old):
            self._save_whole(old, [number])

    def _split(self, number: int, split: Split, like: str) -> None:
        self.tensors[split.first.writes[0]] = Buffer(self.tensors[like].type.with_shape([split.size]))
        self.steps.append(split.first)
        self._waiting[number] = split.second

    def _save_whole(self, old: str, readers: list[int]) -> None:
        if not readers:
            return
        buffer, name = self.tensors[old], self._names.fresh(f"{old}_saved")
        self.tensors[name] = Buffer(buffer.type.with_shape([buffer.extent]))
        box = Box((buffer.extent,), (Affine(0, (1,)),) * 2).canonical()
        fill = (Nest.copying(box, old, buffer.type.dtype),) if box.volume else ()
        self.steps.append(LoopStep(name, fill, declined=saved_reason(old)))
        for number in readers:
            self._waiting[number] = renamed(self._waiting[number], {old: name})


def _can_overwrite(new: Buffer, old: Buffer) -> bool:
    is_same = (new.type.dtype, new.type.size, new.layout) == (old.type.dtype, old.type.size, old.layout)
    return is_same and old.data is None
