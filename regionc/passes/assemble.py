"""Name the tensors that are stored, and write the step that fills each."""

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from regionc.errors import RegioncError
from regionc.ir.buffer import Buffer, ramp_data
from regionc.ir.names import Names
from regionc.ir.nest import Nest
from regionc.ir.operators import is_arithmetic
from regionc.ir.program import Program
from regionc.ir.provenance import Provenance
from regionc.ir.steps import Binding, ExternStep, LoopStep, Stage, Step
from regionc.ir.terms import Read, Scalar, Term
from regionc.ir.value import Argument, Invocation, Literal, Ramp, Returned, Updated, Value
from regionc.passes.lowered import Held, Lowered
from regionc.passes.options import Options
from regionc.regions.box import Affine, Box
from regionc.regions.extent import is_named


class Built(NamedTuple):
    program: Program
    holds: dict[str, Held]
    """The first result of a node that each tensor holds. What an op computes on the way to its result is none."""


def assemble(lowered: Lowered, options: Options) -> Built:
    """No tensor has a place in the arena yet. The steps are in no order, or with writes, in that of their nodes."""
    assembler = _Assembler(lowered)
    steps = tuple(assembler.steps())
    if lowered.has_writes:
        positions = {assembler.tensor_names.get(value): k for k, value in enumerate(lowered.values)}
        steps = tuple(sorted(steps, key=lambda step: min(positions.get(name, inf) for name in step.writes)))
    holds = {name: assembler.held[value] for value, name in assembler.tensor_names.items() if value in assembler.held}
    inputs = tuple(op.name for op in lowered.inputs)
    return Built(Program(inputs, tuple(lowered.outputs), assembler.tensors, steps), holds)


def _whole(value: Value) -> list[Nest[Value]]:
    identity = Affine(0, (1,))
    box = Box((value.type.size,), (identity, identity)).canonical()
    return [Nest.copying(box, value, value.type.dtype)] if box.volume else []


def _ramp(value: Ramp) -> Buffer:
    if value.type.is_named or is_named(value.start):
        return Buffer(value.type, ramp=value.start)
    return Buffer(value.type, data=ramp_data(value.start, value.type))


class _Assembler:
    def __init__(self, lowered: Lowered) -> None:
        self._lowered = lowered
        self.tensors = {op.name: Buffer(op.type, op.layout) for op in lowered.inputs}
        self.tensor_names: dict[Value, str] = {}
        self.held = lowered.holdings()
        self._names = Names([*self.tensors, *lowered.outputs])
        self._pending: list[Value] = []
        """The values that have a tensor and no step yet."""

    def steps(self) -> list[Step]:
        steps: list[Step] = [self._copy(name, value) for name, value in self._claim_outputs()]
        wanted: dict[Invocation, list[Returned]] = {}
        while self._pending:
            match value := self._pending.pop():
                case Returned():
                    for operand in value.sources:
                        self._store(operand)
                    wanted.setdefault(value.invocation, []).append(value)
                case Updated():
                    steps.append(self._update(value))
                case _:
                    steps.append(self._fill(value))
        return steps + [self._invoke(invocation, results) for invocation, results in wanted.items()]

    def _claim_outputs(self) -> list[tuple[str, Value]]:
        """Store each output's value in it. Gives those that have to be copied, as their elements lie elsewhere."""
        copies = []
        for name, value in self._lowered.outputs.items():
            if name in self.tensors:  # an input that is passed through under its own name
                continue
            layout = op.layout if (op := self._lowered.changed.get(name)) else None
            self.tensors[name] = Buffer(value.type, layout)
            root = self._lowered.root(value)
            has_place = isinstance(root, Argument | Literal | Ramp) or root in self.tensor_names
            if has_place or (layout and root is not value):
                copies.append((name, value))
            else:
                self.tensor_names[root] = name
                self._pending.append(root)
        return copies

    def _store(self, value: Value) -> str:
        value = self._lowered.root(value)
        if isinstance(value, Argument):
            return value.name
        if value not in self.tensor_names:
            if isinstance(value, Literal):
                self._declare(value, Buffer(value.type, data=value.data))
            elif isinstance(value, Ramp):
                self._declare(value, _ramp(value))
            else:
                self._declare(value, Buffer(value.type))
                self._pending.append(value)
        return self.tensor_names[value]

    def _declare(self, value: Value, buffer: Buffer) -> None:
        label = value.name if isinstance(value, Returned) else self._lowered.node_of(value).name
        self.tensor_names[value] = self._names.fresh(label)
        self.tensors[self.tensor_names[value]] = buffer

    def _copy(self, name: str, value: Value) -> Step:
        if not value.type.is_static:
            raise RegioncError(f"output {name!r} repeats another output whose shape depends on data")
        is_reshape = self._lowered.root(value) is not value
        return LoopStep(name, self._stored(self._lowered.definitions[value].nests if is_reshape else _whole(value)))

    def _fill(self, value: Value) -> Step:
        name, definition = self.tensor_names[value], self._lowered.definitions[value]
        nests, stages = definition.nests, []
        if pipeline := self._lowered.pipelines.get(value):
            for inner in pipeline.inner:
                self._declare(inner, Buffer(inner.type.with_shape([inner.type.size // pipeline.tiles]), scratch=True))
            for written, tiled in (*pipeline.inner.items(), (value, pipeline.last)):
                stages.append(Stage(self.tensor_names[written], tuple(map(self._computing, tiled)), pipeline.tiles))
            nests = [nest for nest in nests if pipeline.inner.keys().isdisjoint(nest.formula.buffers)]
        regions = self._stored(nest for nest in nests if nest.is_region)
        others = tuple(self._computing(nest) for nest in nests if not nest.is_region)
        reason = "" if name in self._lowered.outputs else definition.reason
        if reason and (held := self.held.get(value)) and held.moved_axis is not None:
            result = f"{held.result.label} {held.result.type}"
            reason += f"; layout changed: axis {held.moved_axis} of {result} lies innermost"
        return LoopStep(name, regions + others, tuple(stages), declined=reason)

    def _update(self, value: Updated) -> Step:
        regions = self._stored(self._lowered.base_regions(value) or _whole(value.base))
        node = self._lowered.node_of(value).name
        update = value.update.computing(value.update.formula.blaming(node), Provenance.of([node]))
        return LoopStep(self.tensor_names[value], regions, updates=self._stored([update]))

    def _invoke(self, invocation: Invocation, wanted: list[Returned]) -> Step:
        inputs = [Binding(name, self._store(value), value.shape) for name, value in invocation.operands.items()]
        tensors = {result.name: self.tensor_names[result] for result in wanted}
        outputs = []
        for name, type in invocation.results.items():
            if name not in tensors and not invocation.extern.is_delegated:
                tensors[name] = self._names.fresh(name)
                self.tensors[tensors[name]] = Buffer(type)
            if name in tensors:
                outputs.append(Binding(name, tensors[name], type.shape))
        nodes = invocation.nodes or (self._lowered.node_of(wanted[0]).name,)
        return ExternStep(invocation.extern, tuple(inputs), tuple(outputs), nodes)

    def _stored(self, nests: Iterable[Nest[Value]]) -> tuple[Nest[str], ...]:
        """The same nests, reading tensors by name."""
        return tuple(n.computing(n.formula.with_reads(self._named), Provenance.of(n.ops.names)) for n in nests)

    def _computing(self, nest: Nest[Value]) -> Nest[str]:
        """As `_stored`, but one element of a constant becomes a term of its own."""

        def folded(read: Read[Value]) -> Term[str]:
            offset, strides = nest.address(read)
            is_fixed = not (read.indices or any(strides) or is_named(offset))
            if isinstance(read.buffer, Literal) and is_arithmetic(read.dtype) and is_fixed:
                return Scalar(read.dtype, read.buffer.data.flat[offset].tobytes())
            return self._named(read)

        return nest.computing(nest.formula.with_reads(folded), Provenance.of(nest.ops.names))

    def _named(self, read: Read[Value]) -> Read[str]:
        return Read(read.dtype, self._store(read.buffer), read.slot, read.indices)
