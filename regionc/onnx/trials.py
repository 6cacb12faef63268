"""A node lowered in a graph of its own. Repeated layers ask the same questions, and share the answers."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from onnx import NodeProto, TypeProto

from regionc.errors import NeedsNumbersError, RangeError
from regionc.graph.evaluate import evaluate
from regionc.graph.graph import Graph, live_nodes
from regionc.graph.snapshots import Bits
from regionc.ir.types import Array
from regionc.onnx.lowering import Values
from regionc.onnx.types import type_proto
from regionc.passes.pipeline import only_reshapes
from regionc.regions.extent import estimating


class Trial:
    """Its answers hold for any node that is alike, under that node's names."""

    def __init__(self, proto: NodeProto, graph: Graph, has_names: bool = False) -> None:
        """The graph's inputs and outputs have the names of the node's. With `has_names`, its ops hold formulas."""
        self.has_names = has_names
        self._graph = graph
        self._name = proto.name
        self._inputs = {name: list(proto.input).index(name) for name in graph.inputs}
        self._outputs = {name: list(proto.output).index(name) for name in graph.outputs}
        self._types = {self._outputs[name]: type_proto(tensor._type) for name, tensor in graph.outputs.items()}
        self.result_bytes = sum(tensor.nbytes for tensor in graph.outputs.values())

    def reads(self, proto: NodeProto) -> list[str]:
        """The inputs that it takes as tensors."""
        return [proto.input[position] for position in self._inputs.values()]

    def types(self, proto: NodeProto) -> dict[str, TypeProto]:
        return {proto.output[position]: type for position, type in self._types.items()}

    def results(self, proto: NodeProto, value: Callable[[str], Array]) -> dict[str, Array]:
        operands = dict(zip(self._inputs, map(value, self.reads(proto)), strict=True))
        try:
            results = evaluate(self._graph, operands)
        except RangeError as error:  # it names the node that the graph was made for
            raise RangeError(str(error).replace(self._name, proto.name, 1)) from None
        return {proto.output[self._outputs[name]]: array for name, array in results.items()}

    @cached_property
    def only_moves(self) -> bool:
        nodes = live_nodes(self._graph, (tensor._result for tensor in self._graph.outputs.values()))
        return all(node.op.moves_only for node in nodes if node.operands)

    @cached_property
    def only_reshapes(self) -> bool:
        graph = self._graph
        if not (self.only_moves and len(graph.inputs) == len(graph.outputs) == 1):
            return False
        ends = *graph.inputs.values(), *graph.outputs.values()
        with suppress(NeedsNumbersError), estimating():
            return len({(tensor.size, tensor.dtype) for tensor in ends}) == 1 and only_reshapes(graph)
        return False


class Trials:
    """Nodes are alike if they differ only in names, and in values that their lowering does not ask for."""

    def __init__(self, types: Mapping[str, TypeProto]) -> None:
        self._types = types
        self._asked: dict[Hashable, set[tuple[int, ...]]] = defaultdict(set)
        """For each signature, the positions of the inputs whose values a trial has asked for."""
        self._trials: dict[Hashable, Trial] = {}

    def of(self, proto: NodeProto, opset: int, value: Values, lower: Callable[[Values], Graph]) -> Trial:
        """`lower` makes the graph, unless a node that is alike has one."""
        inputs = list(proto.input)
        signature = self._signature(proto, opset)

        def key(positions: Iterable[int]) -> Hashable:
            arrays = {position: value(inputs[position]) for position in positions}
            return signature, *((position, _as_key(a)) for position, a in arrays.items())

        for positions in self._asked[signature]:
            if trial := self._trials.get(key(positions)):
                return trial
        asked: set[int] = set()

        def watched(name: str) -> Array | None:
            asked.add(inputs.index(name))
            return value(name)

        graph = lower(watched)
        trial = Trial(proto, graph, any(a is not None and a.dtype.hasobject for a in (value(inputs[k]) for k in asked)))
        self._asked[signature].add(tuple(sorted(asked)))
        self._trials[key(sorted(asked))] = trial
        return trial

    def _signature(self, proto: NodeProto, opset: int) -> Hashable:
        first = {name: position for position, name in reversed(list(enumerate(proto.input)))}
        inputs = tuple((first[name], self._types[name].SerializeToString()) if name else None for name in proto.input)
        attributes = tuple(attribute.SerializeToString() for attribute in proto.attribute)
        return proto.op_type, opset, attributes, inputs, tuple(map(bool, proto.output))


def _as_key(value: Array | None) -> Hashable:
    if value is None:
        return None
    return (value.shape, *value.flat) if value.dtype.hasobject else Bits(value)
