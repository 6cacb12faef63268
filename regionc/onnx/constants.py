"""The tensors of a model whose values are known when it is read, and folding the nodes that read only those."""

import contextlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial

import attrs
from onnx import NodeProto, TypeProto

from regionc.errors import RegioncError
from regionc.externs.session import Session
from regionc.ir.steps import describe_nodes
from regionc.ir.types import Array, TensorType
from regionc.onnx.calls import submodel
from regionc.onnx.lowering import Placement
from regionc.onnx.model import Model
from regionc.onnx.node import OnnxNode
from regionc.onnx.policy import Policy
from regionc.onnx.protos import nodes_within
from regionc.onnx.trials import Trial
from regionc.onnx.types import tensor_type, type_proto, without_shape

FOLD_BYTES = 64 << 10
"""A tiled or broadcast constant above this size stays virtual, unless a node that is folded needs it."""
COMPUTED_FOLD_BYTES = 4 << 20
"""The same for one that takes arithmetic or a gather, which every run would repeat."""
MAX_FOLD_BYTES = 256 << 20
_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


@attrs.define(eq=False, slots=False)
class _Lazy:
    make: Callable[[], dict[str, Array]]

    @cached_property
    def results(self) -> dict[str, Array]:
        return self.make()


class Folding:
    """`types` is the walk's own table, to which each constant is added. `inputs` are the model's."""

    def __init__(
        self, model: Model, types: dict[str, TypeProto], opsets: dict[str, int], policy: Policy, inputs: Iterable[str]
    ) -> None:
        self.constants: dict[str, Array] = {}
        self.unshared = set(inputs)
        """What may differ between two imports of the model."""
        self._model, self._types, self._opsets, self._policy = model, types, opsets, policy
        self._lazy: dict[str, _Lazy] = {}  # large tiled or broadcast constants

    def define(self, name: str, array: Array) -> None:
        self.constants[name] = array
        self._types[name] = type_proto(TensorType.of(array))

    def define_stored(self, name: str, read: Callable[[], Array]) -> None:
        self.define(name, self._shared([name], lambda: {name: read()})[name])

    def are_known(self, names: Iterable[str]) -> bool:
        return all(name in self.constants or name in self._lazy for name in names)

    def known(self, name: str) -> Array:
        return self._lazy[name].results[name] if name in self._lazy else self.constants[name]

    def keeps_small(self, proto: NodeProto) -> bool:
        """onnxruntime fuses a dequantisation into the node that reads it, and keeps the weights small."""
        return proto.op_type == "DequantizeLinear" and self._policy.delegates

    def fold_lowered(self, node: OnnxNode, trial: Trial) -> None:
        """A result that is much larger than its operands stays virtual, if it is above the node's limit."""
        results = partial(self._shared, [*trial.types(node.proto)], partial(trial.results, node.proto, self.known))
        stored = sum(self.constants[name].nbytes for name in trial.reads(node.proto) if name in self.constants)
        if trial.result_bytes <= max(2 * stored, _folding_limit(node)):
            self.constants.update(results())
        elif trial.result_bytes <= MAX_FOLD_BYTES:
            self._lazy.update(dict.fromkeys(trial.types(node.proto), _Lazy(results)))

    def fold(self, node: OnnxNode) -> None:
        types = [tensor_type(self._types[name]) for name in node.writes]
        if not self._can_fold(node) or any(type is None or type.nbytes > MAX_FOLD_BYTES for type in types):
            return
        self._run(node, {}, {name: self.known(name) for name in node.reads})

    def fold_unchecked(self, node: OnnxNode) -> bool:
        """Fold a node whose operands its kernel takes but shape inference refuses, as a Range of one-element vectors.

        In the whole model, onnxruntime may not know their shapes. Here they are hidden from it in the same way.
        """
        if not self._can_fold(node):
            return False
        inputs = {name: without_shape(self._types[name]) for name in node.reads}
        with contextlib.suppress(RegioncError):
            self._run(node, inputs, {})
            return True
        return False

    def _can_fold(self, node: OnnxNode) -> bool:
        proto = node.proto
        return self.are_known(node.reads) and not (self.keeps_small(proto) or is_random(proto) or has_loop(proto))

    def _run(self, node: OnnxNode, inputs: Mapping[str, TypeProto], constants: Mapping[str, Array]) -> None:
        def results() -> dict[str, Array]:
            model = submodel([node.proto], inputs, constants, node.writes, self._opsets)
            session = Session(model, describe_nodes([node.name]), 1, optimise=False)
            arrays = session.run({name: self.known(name) for name in inputs}, {}, node.writes)
            return dict(zip(node.writes, arrays, strict=True))

        for name, array in self._shared(node.writes, results).items():
            self.define(name, array)

    def _shared(self, names: Sequence[str], make: Callable[[], Mapping[str, Array]]) -> dict[str, Array]:
        """Constants that no size decides are made once, for every import of the model."""
        if not self.unshared.isdisjoint(names):
            return dict(make())
        shared = self._model.shared
        if not all(name in shared for name in names):
            shared.update(make())
        return {name: shared[name] for name in names}


def _folding_limit(node: OnnxNode) -> int:
    if node.placement >= Placement.CONTRACTION:
        return MAX_FOLD_BYTES
    return FOLD_BYTES if node.is_copy and not node.kind.startswith("Gather") else COMPUTED_FOLD_BYTES


def is_random(proto: NodeProto) -> bool:
    """A Dropout draws numbers only if it is given a training mode."""
    return any(n.op_type in _RANDOM or (n.op_type == "Dropout" and len(n.input) > 2) for n in nodes_within([proto]))


def has_loop(proto: NodeProto) -> bool:
    """A loop is a program that need not end, so reading a model never runs one."""
    return any(node.op_type == "Loop" for node in nodes_within([proto]))
