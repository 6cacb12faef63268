"""Name the tensors that are stored, and write the step that fills each."""

from collections.abc import Iterable, Sequence

from regionc.errors import RegioncError
from regionc.graph.op import Input
from regionc.ir.formula import Formula, Term, is_arithmetic
from regionc.ir.names import Names
from regionc.ir.program import Buffer
from regionc.ir.rejoin import Piece
from regionc.ir.steps import Binding, CallStep, ComputeStep, KernelStep, Nest, RasterStep, ScatterStep, Stage, Step
from regionc.ir.value import (
    Argument,
    Invocation,
    Literal,
    Returned,
    Scattered,
    Source,
    Value,
    formula_of,
    origins_of,
)
from regionc.passes.lower import Lowered
from regionc.passes.storage import Storage
from regionc.passes.tile import Tiled
from regionc.regions.box import Affine, Box
from regionc.regions.region import Region, region_of


def assemble(
    lowered: Lowered, storage: Storage, inputs: Sequence[Input]
) -> tuple[dict[str, Buffer], list[Step], dict[Value, str]]:
    """The stored tensors, with no place in the arena yet; their steps, in no particular order; each value's tensor."""
    return _Assembler(lowered, storage, inputs).run()


def _whole(value: Value) -> list[Piece[Source]]:
    box = Box((value.type.size,), (Affine(0, (1,)),) * 2).canonical()
    return [Piece(box, value)] if box.volume else []


class _Assembler:
    def __init__(self, lowered: Lowered, storage: Storage, inputs: Sequence[Input]) -> None:
        self._lowered = lowered
        self._storage = storage
        self._tensors = {op.name: Buffer(op.type, op.layout) for op in inputs}
        self._names = Names([*self._tensors, *lowered.outputs])
        self._stored: dict[Value, str] = {}
        self._pending: list[Value] = []
        self._makers = {value.call: number for value, number in lowered.maker.items() if isinstance(value, Returned)}

    def run(self) -> tuple[dict[str, Buffer], list[Step], dict[Value, str]]:
        copies = []
        for name, value in self._lowered.outputs.items():
            if name in self._tensors:  # an input that is passed through under its own name
                continue
            self._tensors[name] = Buffer(value.type)
            root = self._storage.root(value)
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
                steps.append(self._scatter(value) if isinstance(value, Scattered) else self._fill(value))
        steps += [self._call(call, tensors) for call, tensors in returned.items()]
        return self._tensors, steps, self._stored

    def _store(self, value: Value) -> str:
        value = self._storage.root(value)
        if isinstance(value, Argument):
            return value.name
        if value not in self._stored:
            self._declare(value, Buffer(value.type, data=value.data if isinstance(value, Literal) else None))
            if not isinstance(value, Literal):
                self._pending.append(value)
        return self._stored[value]

    def _declare(self, value: Value, buffer: Buffer) -> None:
        label = value.name if isinstance(value, Returned) else self._lowered.nodes[self._lowered.maker[value]].name
        self._stored[value] = self._names.fresh(label)
        self._tensors[self._stored[value]] = buffer

    def _copy(self, name: str, value: Value) -> RasterStep:
        """An output gets its own buffer, even when an input, a constant or another output has its elements."""
        if not value.type.is_static:
            raise RegioncError(f"output {name!r} repeats another output whose shape depends on data")
        is_reshape = self._storage.root(value) is not value
        return RasterStep(name, self._regions(self._storage.definitions[value].pieces if is_reshape else _whole(value)))

    def _fill(self, value: Value) -> RasterStep | ComputeStep:
        name, definition = self._stored[value], self._storage.definitions[value]
        reason = "" if name in self._lowered.outputs else definition.reason
        pieces, stages, tiles = definition.pieces, [], 1
        if pipeline := self._storage.pipelines.get(value):
            tiles, scratch = pipeline.tiles, dict(pipeline.stages)
            for inner in scratch:
                self._declare(inner, Buffer(inner.type.with_shape([inner.type.size // tiles]), scratch=True))
            for target, tiled in (*pipeline.stages, (value, pipeline.last)):
                stages.append(Stage(self._stored[target], tuple(map(self._nest, tiled))))
            pieces = [piece for piece in pieces if not scratch.keys() & origins_of(piece.origin)]
        regions = self._regions(piece for piece in pieces if not isinstance(piece.origin, Formula))
        nests = tuple(self._nest(Tiled(piece, 0)) for piece in pieces if isinstance(piece.origin, Formula))
        if nests or stages:
            return ComputeStep(name, regions, nests, tuple(stages), tiles, reason)
        return RasterStep(name, regions, reason)

    def _scatter(self, value: Scattered) -> ScatterStep:
        regions = self._regions(self._storage.copied_base(value) or _whole(value.base))
        rows, updates = self._store(value.rows), self._store(value.updates)
        ops = self._op_names(1 << self._lowered.maker[value])
        return ScatterStep(self._stored[value], regions, rows, updates, value.width, value.reduction, ops)

    def _regions(self, pieces: Iterable[Piece[Source]]) -> tuple[Region[str], ...]:
        regions: list[Region[str]] = []
        for box, source, bits in pieces:
            (origin,), ops = map(self._store, origins_of(source)), self._op_names(bits)
            regions.append(region_of(box, origin, ops))
        return tuple(regions)

    def _nest(self, tiled: Tiled) -> Nest:
        box, source, bits = tiled.piece

        def stored(term: Term) -> Term:
            if term.op != "read":
                return term
            origin, form, digits = term.attr
            if (
                isinstance(origin, Literal)
                and is_arithmetic(term.dtype)
                and not (digits or any(box.affines[form].strides))
            ):
                return Term("constant", term.dtype, (), origin.data.flat[box.affines[form].offset].tobytes())
            return term._replace(attr=term.attr._replace(origin=self._store(origin)))

        reduced = box.affines[0].strides[tiled.axes :].count(0)
        return Nest(box, formula_of(source).rewritten(stored), reduced, tiled.axes, self._op_names(bits))

    def _op_names(self, bits: int) -> tuple[str, ...]:
        names = []
        while bits:
            number = bits.bit_length() - 1
            bits ^= 1 << number
            if not isinstance(self._lowered.nodes[number].op, Input):
                names.append(self._lowered.nodes[number].name)
        return tuple(reversed(names))

    def _call(self, call: Invocation, tensors: dict[str, str]) -> KernelStep | CallStep:
        inputs = tuple(Binding(name, self._store(value), value.shape) for name, value in call.inputs.items())
        if isinstance(call.model, str):  # an algorithm writes all its results, wanted or not
            for name in call.outputs:
                if name not in tensors:
                    tensors[name] = self._names.fresh(name)
                    self._tensors[tensors[name]] = Buffer(call.outputs[name])
        outputs = tuple(Binding(name, tensors[name], t.shape) for name, t in call.outputs.items() if name in tensors)
        if isinstance(call.model, bytes):
            return CallStep(inputs, outputs, call.nodes, call.model)
        return KernelStep(inputs, outputs, self._op_names(1 << self._makers[call]), call.model, call.parameters)
