"""Name the tensors that have to be stored, and write the step that fills each."""

from collections.abc import Iterator, Mapping, Sequence

from regionc.compiler.fuse import Definition
from regionc.compiler.lower import Lowered
from regionc.errors import RegioncError
from regionc.graph.names import Names
from regionc.graph.op import Input
from regionc.graph.value import Argument, Invocation, Literal, Returned, Value
from regionc.plan.program import Buffer
from regionc.plan.steps import Binding, CallStep, RasterStep, Step
from regionc.regions.box import Box, Form
from regionc.regions.cut import Budget, OverBudgetError
from regionc.regions.limits import Limits, fit
from regionc.regions.piece import Piece
from regionc.regions.region import Region, region_of

MAX_REGIONS = 1_000_000


def assemble(
    lowered: Lowered, definitions: Mapping[Value, Definition], inputs: Sequence[Input], limits: Limits
) -> tuple[dict[str, Buffer], list[Step]]:
    """The stored tensors and their steps, in no particular order and with no place in the arena yet."""
    assembler = _Assembler(lowered, definitions, inputs, limits)
    return assembler.run()


class _Assembler:
    def __init__(
        self,
        lowered: Lowered,
        definitions: Mapping[Value, Definition],
        inputs: Sequence[Input],
        limits: Limits,
    ) -> None:
        self._lowered = lowered
        self._definitions = definitions
        self._limits = limits
        self._budget = Budget(MAX_REGIONS)
        self._tensors = {op.name: Buffer(op.type, op.layout) for op in inputs}
        self._names = Names([*self._tensors, *lowered.outputs])
        self._stored: dict[Value, str] = {}
        self._pending: list[Value] = []

    def run(self) -> tuple[dict[str, Buffer], list[Step]]:
        copies = []
        for name, value in self._lowered.outputs.items():
            if name in self._tensors:  # an input that is passed through under its own name
                continue
            self._tensors[name] = Buffer(value.type)
            root = self._root(value)
            if isinstance(root, Argument | Literal) or root in self._stored:
                copies.append((name, value))
            else:
                self._stored[root] = name
                self._pending.append(root)
        steps: list[Step] = [self._copy(name, value) for name, value in copies]
        returned: dict[Invocation, dict[str, str]] = {}
        while self._pending:
            value = self._pending.pop()
            if isinstance(value, Returned):
                for operand in value.call.inputs.values():
                    self._store(operand)
                returned.setdefault(value.call, {})[value.name] = self._stored[value]
            else:
                steps.append(self._raster(self._stored[value], self._definitions[value]))
        return self._tensors, [*steps, *(self._call(call, tensors) for call, tensors in returned.items())]

    def _root(self, value: Value) -> Value:
        """The value whose buffer this one shares: a reshape costs nothing."""
        definition = self._definitions.get(value)
        return definition.alias if definition and definition.alias else value

    def _store(self, value: Value) -> str:
        value = self._root(value)
        if isinstance(value, Argument):
            return value.name
        if value not in self._stored:
            name = self._stored[value] = self._names.fresh(self._label(value))
            self._tensors[name] = Buffer(value.type, data=value.data if isinstance(value, Literal) else None)
            if not isinstance(value, Literal):
                self._pending.append(value)
        return self._stored[value]

    def _label(self, value: Value) -> str:
        if isinstance(value, Returned):
            return value.name
        return self._lowered.nodes[self._lowered.maker[value]].name

    def _copy(self, name: str, value: Value) -> RasterStep:
        """An output gets its own buffer, even when an input, a constant or another output has its elements."""
        if not value.type.is_static:
            raise RegioncError(f"output {name!r} repeats another output whose shape depends on data")
        if self._root(value) is not value:
            return self._raster(name, self._definitions[value])
        whole = Box((value.type.size,), (Form(0, (1,)),) * 2).canonical()
        return RasterStep(name, tuple(self._regions(Piece(whole, value))) if whole.volume else ())

    def _raster(self, name: str, definition: Definition) -> RasterStep:
        regions = tuple(region for piece in definition.pieces for region in self._regions(piece))
        return RasterStep(name, regions, "" if name in self._lowered.outputs else definition.reason)

    def _regions(self, piece: Piece[Value]) -> Iterator[Region[str]]:
        origin, ops = self._store(piece.origin), self._op_names(piece.ops)
        try:
            boxes = fit(piece.box, self._limits, self._budget)
        except OverBudgetError:
            raise RegioncError(f"{self._limits} needs more than {MAX_REGIONS} Regions; loosen them") from None
        return (region_of(box, origin, ops, 0 if self._limits.zero_strides else 1) for box in boxes)

    def _op_names(self, bits: int) -> tuple[str, ...]:
        names = []
        while bits:
            number = bits.bit_length() - 1
            bits ^= 1 << number
            if not isinstance(self._lowered.nodes[number].op, Input):
                names.append(self._lowered.nodes[number].name)
        return tuple(reversed(names))

    def _call(self, call: Invocation, tensors: dict[str, str]) -> CallStep:
        inputs = (Binding(name, self._store(value), value.shape) for name, value in call.inputs.items())
        outputs = (Binding(name, tensors[name], t.shape) for name, t in call.outputs.items() if name in tensors)
        return CallStep(call.model, tuple(inputs), tuple(outputs), call.nodes)
