"""Steps: what a program runs, one after another. A back end knows these, and never an op."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import NamedTuple, TypeAlias

import attrs

from regionc.errors import PlanError, ShapeError
from regionc.ir.buffer import Buffer
from regionc.ir.extern import Extern
from regionc.ir.nest import Nest, buffers_read
from regionc.ir.scatter import RowUpdate
from regionc.ir.types import Shape, TensorType

Tensors: TypeAlias = Mapping[str, Buffer]


class Stage(NamedTuple):
    """The nests of a step that write one tensor. With `tiles`, they run once for each tile."""

    output: str
    nests: tuple[Nest[str], ...]
    tiles: int | None = None


class Binding(NamedTuple):
    """An extern's operand or result `name` is the plan's `tensor`, seen in `shape`."""

    name: str
    tensor: str
    shape: Shape


class Step(ABC):
    """What every step answers. Only the plan's reader and writer, and each executor once, ask for more."""

    @property
    @abstractmethod
    def kind(self) -> str:
        """Its name in a plan file."""

    @property
    @abstractmethod
    def reads(self) -> tuple[str, ...]:
        """Each once, and no scratch."""

    @property
    @abstractmethod
    def writes(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def ops(self) -> tuple[str, ...]:
        """The nodes that it came from, each before those that follow it in a nest."""

    @abstractmethod
    def bytes_moved(self, tensors: Tensors) -> int:
        """Bytes read plus bytes written."""

    @abstractmethod
    def notes(self, tensors: Tensors) -> list[str]:
        """What it does besides filling its output from nests."""

    @property
    def stages(self) -> tuple[Stage, ...]:
        """In the order in which they run."""
        return ()

    @property
    def nests(self) -> list[Nest[str]]:
        return [nest for stage in self.stages for nest in stage.nests]

    @property
    def scratch(self) -> tuple[str, ...]:
        """The tensors that exist only within it, a tile at a time."""
        return ()

    def scratch_bytes(self, tensors: Tensors) -> int:
        return sum(tensors[name].type.nbytes for name in self.scratch)

    @property
    def reason(self) -> str:
        """Why its result was not fused into its readers, if that was declined."""
        return ""

    @property
    def only_copies(self) -> bool:
        """Whether it is nothing but Regions."""
        return False

    @property
    def is_fusable(self) -> bool:
        """Whether fusion can join it with its neighbours. Any other step needs its operands in memory."""
        return False

    @property
    def is_delegated(self) -> bool:
        """Whether another engine runs it. Its `ops` are then nodes of a model, and its bytes are not counted."""
        return False

    @property
    def bindings(self) -> tuple[Binding, ...]:
        """The tensors that it takes or gives whole."""
        return ()

    @property
    def settings(self) -> Hashable:
        """What decides its work, apart from its stages and bindings."""
        return None

    def check(self, tensors: Tensors) -> None:  # noqa: B027
        """Raise PlanError unless it can take its bindings."""

    def with_regions(self, split: Callable[[Nest[str]], Iterable[Nest[str]]]) -> "Step":
        """The same step, with each Region replaced by its parts."""
        return self

    def with_nests(self, change: Callable[[Nest[str]], Nest[str]]) -> "Step":
        return self

    @abstractmethod
    def with_names(self, new_name: Callable[[str], str]) -> "Step":
        """The same step, with other names for what it writes and binds."""


@attrs.frozen
class LoopStep(Step):
    """Fills one tensor from nests, and may then update it.

    The nests of `fill` and of the last tiled stage write each element once. For each tile, the `tiled` stages run in
    order, and all but the last write scratch. The `updates` follow, in order.
    """

    output: str
    fill: tuple[Nest[str], ...]
    tiled: tuple[Stage, ...] = ()
    updates: tuple[Nest[str], ...] = ()
    declined: str = ""

    @property
    def kind(self) -> str:
        if self.updates:
            return "scatter"
        return "raster" if self.only_copies else "compute"

    @cached_property
    def reads(self) -> tuple[str, ...]:
        scratch = set(self.scratch)
        return tuple(name for name in buffers_read(self.nests) if name not in scratch)

    @property
    def writes(self) -> tuple[str, ...]:
        return (self.output,)

    @property
    def ops(self) -> tuple[str, ...]:
        distance: dict[str, int] = {}  # from the end of a nest's chain
        for chain in dict.fromkeys(nest.ops.names for nest in self.nests if nest.update is None):
            for k, name in enumerate(chain):
                distance[name] = max(distance.get(name, 0), len(chain) - k)
        filling = sorted(distance, key=distance.__getitem__, reverse=True)
        updating = (name for nest in self.updates for name in nest.ops.names)
        return tuple(dict.fromkeys([*filling, *updating]))

    def bytes_moved(self, tensors: Tensors) -> int:
        """Overlapping windows and broadcasts stay in the cache, so no formula reads more of a tensor than its size."""
        output = tensors[self.output]
        kept = sum(nest.box.volume for nest in self.kept(output.reuses))
        copied = sum(nest.box.volume for nest in self.regions) - kept
        updated = sum(nest.box.volume for nest in self.updates)
        moved = (output.type.size - kept + copied + updated) * output.type.dtype.itemsize

        computing = [nest for nest in self.fill if not nest.is_region]
        computing += [nest for stage in self.tiled for nest in stage.nests]
        elements: Counter[str] = Counter()
        for nest in (*computing, *self.updates):
            for read in nest.formula.reads:
                elements[read.buffer] += nest.box.volume
        for name, volume in elements.items():
            if not tensors[name].scratch:
                moved += min(volume, tensors[name].type.size) * tensors[name].type.dtype.itemsize
        return moved

    def notes(self, tensors: Tensors) -> list[str]:
        notes = []
        if old := tensors[self.output].reuses:
            kept = sum(nest.box.volume for nest in self.kept(old))
            notes.append(f"overwrites {old} in place" + (f", and leaves {kept:,} elements as they are" if kept else ""))
        if self.tiled:
            notes.append(f"{len(self.tiled)} stages meet in scratch, tile by tile (tiles: {self.tiled[0].tiles:,})")
        for update in map(RowUpdate.of, self.updates):
            reduction = "none" if update.combine == "set" else update.combine
            notes.append(
                f"then writes {update.length:,} × {update.width:,} elements at indices (reduction: {reduction})"
            )
        return notes

    @property
    def stages(self) -> tuple[Stage, ...]:
        updating = [Stage(self.output, self.updates)] if self.updates else []
        return Stage(self.output, self.fill), *self.tiled, *updating

    @property
    def regions(self) -> list[Nest[str]]:
        return [nest for nest in self.fill if nest.is_region]

    @property
    def filling(self) -> tuple[Nest[str], ...]:
        """The nests that write each element once."""
        return self.fill + (self.tiled[-1].nests if self.tiled else ())

    def kept(self, old: str | None) -> list[Nest[str]]:
        """The Regions that copy elements of `old` to the same addresses."""
        return [nest for nest in self.fill if nest.keeps(old)] if old else []

    def without_kept(self, old: str | None) -> "LoopStep":
        return attrs.evolve(self, fill=tuple([nest for nest in self.fill if not nest.keeps(old)])) if old else self

    @property
    def scratch(self) -> tuple[str, ...]:
        return tuple(stage.output for stage in self.tiled[:-1])

    @property
    def reason(self) -> str:
        return self.declined

    @cached_property
    def only_copies(self) -> bool:
        return not (self.tiled or self.updates) and all(nest.is_region for nest in self.fill)

    @property
    def is_fusable(self) -> bool:
        return not self.updates

    def with_regions(self, split: Callable[[Nest[str]], Iterable[Nest[str]]]) -> Step:
        fill = (part for nest in self.fill for part in (split(nest) if nest.is_region else [nest]))
        return attrs.evolve(self, fill=tuple(fill))

    def with_nests(self, change: Callable[[Nest[str]], Nest[str]]) -> Step:
        fill, updates = (tuple(map(change, nests)) for nests in (self.fill, self.updates))
        tiled = tuple(stage._replace(nests=tuple(map(change, stage.nests))) for stage in self.tiled)
        return attrs.evolve(self, fill=fill, tiled=tiled, updates=updates)

    def with_names(self, new_name: Callable[[str], str]) -> Step:
        tiled = tuple(stage._replace(output=new_name(stage.output)) for stage in self.tiled)
        return attrs.evolve(self, output=new_name(self.output), tiled=tiled)


@attrs.frozen
class ExternStep(Step):
    """Runs an extern on whole, contiguous tensors."""

    extern: Extern
    inputs: tuple[Binding, ...]
    outputs: tuple[Binding, ...]
    nodes: tuple[str, ...]

    @property
    def kind(self) -> str:
        return self.extern.kind

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(binding.tensor for binding in self.inputs))

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(binding.tensor for binding in self.outputs)

    @property
    def ops(self) -> tuple[str, ...]:
        return self.nodes

    def bytes_moved(self, tensors: Tensors) -> int:
        return 0 if self.is_delegated else sum(tensors[name].type.nbytes for name in (*self.reads, *self.writes))

    def notes(self, tensors: Tensors) -> list[str]:
        return [self.extern.summary]

    @property
    def is_delegated(self) -> bool:
        return self.extern.is_delegated

    @property
    def bindings(self) -> tuple[Binding, ...]:
        return self.inputs + self.outputs

    @property
    def settings(self) -> Hashable:
        return self.extern

    def check(self, tensors: Tensors) -> None:
        self.extern.check(bound_types(self.inputs, tensors), bound_types(self.outputs, tensors))

    def with_names(self, new_name: Callable[[str], str]) -> Step:
        inputs, outputs = (
            tuple(binding._replace(tensor=new_name(binding.tensor)) for binding in side)
            for side in (self.inputs, self.outputs)
        )
        return attrs.evolve(self, inputs=inputs, outputs=outputs)


def bound_types(bindings: tuple[Binding, ...], tensors: Tensors) -> dict[str, TensorType]:
    try:
        types = {name: tensors[tensor].type.with_shape(shape) for name, tensor, shape in bindings}
    except ShapeError as error:
        raise PlanError(str(error)) from None
    if len(types) < len(bindings):
        raise PlanError("binds a name of the model twice")
    return types


def nest_titles(step: Step) -> Iterator[list[str]]:
    """For each stage, its nests as they are found in a plan file."""
    tiled = count()
    for stage in step.stages:
        numbers = {"Region": count(), "nest": count(), "update": count()}
        if stage.tiles is None:
            nouns = ("update" if nest.update else "Region" if nest.is_region else "nest" for nest in stage.nests)
            yield [f"{noun} {next(numbers[noun])}" for noun in nouns]
        else:
            number = next(tiled)
            yield [f"stage {number}, nest {k}" for k in range(len(stage.nests))]


def describe_nodes(names: Sequence[str]) -> str:
    if len(names) > 1:
        return f"nodes {names[0]!r} to {names[-1]!r}"
    return f"node {names[0]!r}" if names else "a call step"
