"""The axes along which work can be done in parts, for work that nests do not describe or describe only at one size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from regionc.ir.types import Shape

Labels: TypeAlias = tuple[int | None, ...]
"""One for each axis. An axis whose label is None is only ever taken whole."""


class Batching(NamedTuple):
    """Axes with the same label run together: a box of the results is the same work on that box of the operands.

    A label that no result has is reduced over.
    """

    operands: tuple[Labels, ...]
    results: tuple[Labels, ...]

    def extents(self, operands: Sequence[Shape]) -> dict[int, int]:
        """Of each label."""
        pairs = (pair for each in zip(self.operands, operands, strict=True) for pair in zip(*each, strict=True))
        return {label: n for label, n in pairs if label is not None}


def with_extents(shape: Shape, labels: Labels, extents: Mapping[int, int]) -> Shape:
    """The shape in which the labels that are given have other extents."""
    return tuple(n if label is None else extents.get(label, n) for label, n in zip(labels, shape, strict=True))
