"""The op that runs an algorithm."""

from collections.abc import Sequence
from typing import Any

import attrs

from regionc.externs.algorithm import Algorithm
from regionc.graph.graph import graph_of
from regionc.graph.op import Op, Partial
from regionc.ir.batching import Batching
from regionc.ir.rounding import Bounds
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Invocation, Value


@attrs.frozen
class RunAlgorithm(Op):
    algorithm: Algorithm

    @property
    def kind(self) -> str:
        return self.algorithm.name

    @property
    def is_approximate(self) -> bool:
        return self.algorithm.is_approximate

    def shape(self, *operands: TensorType) -> tuple[TensorType, ...]:
        return tuple(self.algorithm.types(operands))

    def geometry(self, *operands: Value) -> tuple[Value, ...]:
        types = self.shape(*(x.type for x in operands))
        named = {f"operand{k}": x for k, x in enumerate(operands)}
        return Invocation(self.algorithm, named, {f"{self.kind}{k}": type for k, type in enumerate(types)}).returned()

    def reference(self, *operands: Array) -> tuple[Array, ...]:
        self.algorithm.require_one_answer(operands)
        return self.algorithm.results(operands)

    def bounds(self, *operands: Array) -> tuple[Bounds, ...]:
        return tuple(self.algorithm.bounds(operands))

    def batching(self, operands: Sequence[TensorType]) -> Batching | None:
        whole = self.algorithm.batching
        return whole and whole._replace(operands=whole.operands[: len(operands)])  # the last may be optional

    def partial(self, operands: Sequence[TensorType]) -> Partial:
        return Partial(self, "sum")


def run_algorithm(algorithm: Algorithm, *operands: Any) -> tuple[Any, ...]:
    """Add a node to the graph of the Tensors among the operands, and give its results."""
    return graph_of(operands)._add(RunAlgorithm(algorithm), operands)
