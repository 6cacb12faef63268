"""From the stored values of a fused graph to tensors that can be given box by box."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import cast

from regionc.graph.op import Constant
from regionc.ir.batching import Batching, Labels
from regionc.ir.nest import Nest
from regionc.ir.terms import CheckedIndex
from regionc.ir.types import Shape, TensorType
from regionc.ir.value import Argument, Literal, Ramp, Returned, Value, Virtual
from regionc.lazy.barriers import Barrier
from regionc.lazy.by_axis import by_axis, factors_of, followed, refined
from regionc.lazy.tensors import Batched, Chunked, Counting, Factor, Factors, InMemory, Nested, Operand, Whole
from regionc.passes.lowered import Lowered


class Lowering:
    """`tensors` has every stored value of a fused graph, and `outputs` the number of each output among them."""

    def __init__(self, lowered: Lowered, chunked: Mapping[str, Chunked]) -> None:
        self.tensors: dict[int, Whole] = {}
        self._lowered, self._chunked = lowered, chunked
        self._numbers: dict[Value, int] = {}
        self._shapes: dict[Value, Shape] = {}
        self._fresh = count()
        readers = lowered.readers()
        for value in lowered.values:
            self._shapes[value] = self._shape_for(value)
            if readers.get(value):
                self._shapes[value] = self._stored_shape(value)
        self.outputs = {name: self.add(self._output(value)) for name, value in lowered.outputs.items()}

    def add(self, tensor: Whole) -> int:
        self.tensors[number := next(self._fresh)] = tensor
        return number

    def stand_in(self, tensor: Whole) -> Value:
        """Add a tensor, and give a value to build on, which `nested` knows for it."""
        value = Value(tensor.type)
        self._numbers[value] = self.add(tensor)
        return value

    def nested(self, value: Value, name: str) -> Nested:
        """For a virtual tensor of one nest over stored ones."""
        assert isinstance(value, Virtual)
        nested = self._nested(value.type, name, value.nests)
        assert nested is not None, "a dense write divides by every shape"
        return nested

    def _number_of(self, value: Value) -> int:
        root = self._lowered.root(value)
        if root not in self._numbers:
            self._numbers[root] = self.add(self._whole(root))
        return self._numbers[root]

    def _stored_shape(self, value: Value) -> Shape:
        return self.tensors[self._number_of(value)].type.shape

    def _shape_for(self, value: Value) -> Shape:
        """A tensor keeps the axes of one whose elements it follows or permutes, so its boxes stay boxes of that."""
        if not value.type.size or isinstance(value, Argument):
            return value.shape
        if isinstance(value, Virtual) and len(value.nests) == 1:
            (nest,) = value.nests
            for read in nest.reads:
                if read.buffer.type.size == value.type.size == nest.box.volume and not read.indices:
                    return refined(value.shape, followed(self._shapes[read.buffer], nest, read.address))
        return refined(value.shape, value.shape)

    def _whole(self, value: Value) -> Whole:
        if isinstance(value, Argument):
            return self._chunked[value.name]
        if isinstance(value, Literal):
            return InMemory(value.type.with_shape(self._shapes[value]), Constant(value.data))
        if isinstance(value, Ramp):
            return Counting(value.type)
        if isinstance(value, Returned):
            return self._batched(value)
        name, nests = self._lowered.node_of(value).name, self._lowered.definitions[value].nests
        for shape in self._shapes[value], refined(value.shape, value.shape), (value.type.size,):
            if nested := self._nested(value.type.with_shape(shape), name, nests):
                return nested
        raise AssertionError("a nest's writes are nested")

    def _output(self, value: Value) -> Nested:
        """In its own shape, and with no reader."""
        name, root = self._lowered.node_of(value).name, self._lowered.root(value)
        definition = self._lowered.definitions.get(root)
        own = definition and self._nested(value.type, name, definition.nests)
        return own or self.nested(root.reshape(value.shape), name)

    def _nested(self, type: TensorType, name: str, nests: Sequence[Nest[Value]]) -> Nested | None:
        parts = []
        for nest in nests:
            divided = by_axis(nest, type.shape, self._stored_shape, self._number_of)
            if divided is None:
                return None
            parts += divided
        checks = (term for nest in nests for term in nest.formula.terms if isinstance(term, CheckedIndex))
        name = next((check.node for check in checks), name)
        return Nested(type, name, tuple(sorted(parts, key=lambda part: -part.volume)))

    def _batched(self, value: Returned) -> Batched:
        name, (op, types) = self._lowered.node_of(value).name, cast(Barrier, value.invocation.extern)
        values, results, position = value.sources, tuple(value.invocation.results.values()), int(value.name)
        batching = op.batching(types) if all(type.size for type in (*types, *results)) else None
        if batching is None:
            batching = Batching(*(tuple((None,) * x.rank for x in side) for side in (types, results)))
        # The largest operand with a label decides its factors.
        factors: dict[int, Shape] = {}
        for x, type, labels in sorted(zip(values, types, batching.operands, strict=True), key=lambda x: x[1].size):
            splits = zip(labels, factors_of(type.shape, self._shapes[x]), strict=True) if type.size else ()
            factors |= {label: extents for label, extents in splits if label is not None}
        given = []
        for x, type, labels in zip(values, types, batching.operands, strict=True):
            shape, own = _factored(type.shape, labels, factors)
            given.append(Operand(self.add(self.nested(x.reshape(shape), name)), type, own))
        shape, own = _factored(value.shape, batching.results[position], factors)
        return Batched(value.type.with_shape(shape), name, own, op, batching, tuple(given), results, position)


def _factored(shape: Shape, labels: Labels, factors: Mapping[int, Shape]) -> tuple[Shape, Factors]:
    axes: list[tuple[int, Factor | None]] = []
    for n, label in zip(shape, labels, strict=True):
        if label is None:
            axes += [(n, None)] if n != 1 else []
        else:
            axes += [(extent, Factor(label, k)) for k, extent in enumerate(factors[label])]
    return tuple(n for n, _ in axes), tuple(factor for _, factor in axes)
