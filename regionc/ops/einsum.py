"""`einsum`: movement and a sum for one operand, and products of pairs, in a cheap order, for more."""

import sys
from collections.abc import Collection, Sequence
from typing import Any, TypeAlias

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import integers, one_of
from regionc.graph.dispatch import implements
from regionc.graph.tensor import Tensor
from regionc.ir.types import DType
from regionc.ops.contract import Labelled, Labels, contract
from regionc.ops.meanings import products as meaning
from regionc.ops.products import accumulating, as_tensors, common_dtype
from regionc.ops.subscripts import LETTERS, parse
from regionc.ops.transpose import transpose
from regionc.regions.extent import typical

Path: TypeAlias = Sequence[Sequence[int]]
"""Each step takes the operands at these positions out of the list, and appends their product."""

_MAX_SEARCHED = 5
"""With more operands than this, the order is chosen greedily."""


@implements(np.einsum, meaning=meaning.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None, order: Any = "K", casting: Any = "safe") -> Tensor:
    one_of(order or "K", "order", "CFAK")  # a Tensor lies nowhere in memory, so none has an effect
    subscripts, given = parse(operands)
    tensors = as_tensors(*given)
    labels, result = subscripts.labels([x.shape for x in tensors])
    labelled = list(map(Labelled, tensors, labels))
    path, common = _given_path(optimize, len(tensors)), common_dtype(tensors, dtype, casting)
    if len(tensors) > 1:
        return contract_all(labelled, result, common, path)
    x = _summed(_diagonals(Labelled(tensors[0].astype(common), labels[0])), result)
    axes = [x.labels.index(label) for label in result]
    return x.tensor if axes == sorted(axes) else transpose(x.tensor, axes)


def contract_all(operands: Sequence[Labelled], result: Labels, dtype: DType, path: Path | None = None) -> Tensor:
    """The product of two operands or more, summed over the labels that `result` lacks."""
    pending = [Labelled(accumulating(x, dtype), labels) for x, labels in operands]
    for k, x in enumerate(pending):
        # What only one operand has is summed before it is multiplied.
        needed = _labels_of([*pending[:k], *pending[k + 1 :]]).union(result)
        if not needed.issuperset(x.labels):
            pending[k] = _summed(_diagonals(x), needed)
    for step in path or _cheap_path(pending, result):
        product, *factors = (pending[k] for k in sorted(step))
        pending = [x for k, x in enumerate(pending) if k not in step]
        while factors:
            factor = factors.pop(0)
            needed = _labels_of([*pending, *factors]).union(result)
            kept = tuple(label for label in dict.fromkeys(product.labels + factor.labels) if label in needed)
            labels = kept if pending or factors else result
            product = Labelled(contract(product, factor, labels), labels)
        pending.append(product)
    return pending[0].tensor.astype(dtype)


def _labels_of(operands: Sequence[Labelled]) -> set[int]:
    return {label for x in operands for label in x.labels}


def _diagonals(x: Labelled) -> Labelled:
    """With one axis for each label."""
    for first, label in enumerate(x.labels):
        if label in x.labels[first + 1 :]:
            second = x.labels.index(label, first + 1)
            others = (other for k, other in enumerate(x.labels) if k not in (first, second))
            return _diagonals(Labelled(x.tensor.diagonal(0, first, second), (*others, label)))
    return x


def _summed(x: Labelled, kept: Collection[int]) -> Labelled:
    axes = tuple(k for k, label in enumerate(x.labels) if label not in kept)
    if not axes:
        return x
    return Labelled(x.tensor.sum(axes, x.tensor.dtype), tuple(label for label in x.labels if label in kept))


def _cheap_path(operands: Sequence[Labelled], result: Labels) -> Path:
    numbers = {label: k for k, label in enumerate(sorted(_labels_of(operands)))}
    if len(operands) == 2 or len(numbers) > len(LETTERS):
        return [range(len(operands))]
    arguments: list[Any] = []
    guesses: dict[int, int] = {}
    for x, labels in operands:
        shape = [
            1 if n == 1 else guesses.setdefault(label, max(int(typical(n)), 1))
            for label, n in zip(labels, x.shape, strict=True)
        ]
        arguments += [np.broadcast_to(False, shape), [numbers[label] for label in labels]]
    # By default NumPy allows no intermediate larger than the operands, and leaves such steps unordered.
    search = ("optimal" if len(operands) <= _MAX_SEARCHED else "greedy", sys.maxsize)
    (_, *path), _ = np.einsum_path(*arguments, [numbers[label] for label in result], optimize=search)
    return path


def _given_path(optimize: Any, count: int) -> Path | None:
    """The order that `optimize` spells out. Whatever else it asks for, a cheap one is sought."""
    if optimize is None or isinstance(optimize, bool | np.bool_):
        return None
    if not isinstance(optimize, list | tuple) or not optimize or optimize[0] != "einsum_path":
        is_pair = isinstance(optimize, list | tuple) and len(optimize) == 2
        one_of(optimize[0] if is_pair else optimize, "optimize", ["greedy", "optimal"])
        return None
    path = [integers(step, "a path's positions") for step in optimize[1:]]
    for step in path:
        if not step or len(set(step)) < len(step) or not all(0 <= k < count for k in step):
            raise ShapeError(f"the step {step} of the path does not choose among {count} operands")
        count -= len(step) - 1
    if count != 1:
        raise ShapeError(f"the path leaves {count} operands, and must leave one")
    return path
