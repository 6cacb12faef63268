"""A contraction as one MatMul."""

from math import prod
from typing import Any

import numpy as np

from regionc.onnx.export.ops.spelling import cast, node, spells, working
from regionc.ops.contract import Contract, Labelled


@spells(Contract)
def contract(op: Contract, a: Any, b: Any) -> Any:
    extents = op._extents(a.shape, b.shape)
    shape = tuple(extents[label] for label in op.result)
    if 0 in extents.values():
        return np.zeros_like(a, shape=shape)
    left, right = (_plain(cast(x, working(op.dtype)), labels) for x, labels in ((a, op.left), (b, op.right)))
    left, right = _summed(left, [*right.labels, *op.result]), _summed(right, [*left.labels, *op.result])

    inner = [label for label in left.labels if label not in op.result]
    batch = [label for label in op.result if label in left.labels and label in right.labels]
    rows, columns = ([k for k in op.result if k in x.labels and k not in batch] for x in (left, right))
    # Without a batch, MatMul takes the axes of the rows as they are.
    outer = [[label] for label in batch] + ([rows] if batch or not rows else [[label] for label in rows])

    def grouped(x: Labelled, groups: list[list[int]]) -> Any:
        moved = x.tensor.transpose([x.labels.index(label) for group in groups for label in group])
        return moved.reshape(shape_of(groups))

    def shape_of(groups: list[list[int]]) -> tuple[int, ...]:
        return tuple(prod(extents[label] for label in group) for group in groups)

    factors = grouped(left, [*outer, inner]), grouped(right, [*outer[: len(batch)], inner, columns])
    labels = [*batch, *rows, *columns]
    y = node("MatMul", *factors, shape=shape_of([*outer, columns])).reshape([extents[label] for label in labels])
    y = y.transpose([labels.index(label) for label in op.result if label in labels])
    return cast(y.reshape(shape), op.dtype)


def _plain(x: Any, labels: tuple[int, ...]) -> Labelled:
    """With no axis of extent 1, and each label once."""
    kept = [label for label, n in zip(labels, x.shape, strict=True) if n != 1]
    x = x.reshape([n for n in x.shape if n != 1])
    for label in dict.fromkeys(labels):
        while kept.count(label) > 1:
            first, second, *_ = (axis for axis, other in enumerate(kept) if other == label)
            x = x.diagonal(0, first, second)
            kept = [*(other for axis, other in enumerate(kept) if axis not in (first, second)), label]
    return Labelled(x, tuple(kept))


def _summed(x: Labelled, needed: list[int]) -> Labelled:
    """Over the labels that nothing else has."""
    axes = tuple(axis for axis, label in enumerate(x.labels) if label not in needed)
    total = x.tensor.sum(axes, x.tensor.dtype) if axes else x.tensor
    return Labelled(total, tuple(label for label in x.labels if label in needed))
