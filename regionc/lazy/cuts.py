"""An axis in blocks: the chunks of an input, or the windows of a result."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regionc.ir.types import INT64, Array


class Cuts(NamedTuple):
    """Blocks of `size` indices, apart from the last. If they are uneven, `size` is that of the largest."""

    length: int
    size: int
    edges: Array | None = None
    """Of uneven blocks: where each starts, and then the length."""

    @staticmethod
    def even(length: int, size: int) -> "Cuts":
        return Cuts(length, max(1, min(size, length)))

    @staticmethod
    def of(sizes: Sequence[int] | Array) -> "Cuts":
        """From the size of each block, as Dask lists them."""
        each = np.asarray(sizes, INT64)
        length, size = int(each.sum()), int(each.max())
        if (each[:-1] == size).all() and each[-1]:
            return Cuts(length, size)
        return Cuts(length, max(1, size), np.concatenate([[0], each.cumsum()]))

    @staticmethod
    def at(length: int, places: Array) -> "Cuts":
        """Places outside the axis are left out."""
        return Cuts.of(np.diff(np.unique(np.concatenate([[0, length], places.clip(0, length)]))))

    @property
    def blocks(self) -> int:
        return -(-self.length // self.size) if self.edges is None else len(self.edges) - 1

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(np.diff(self.start(np.arange(self.blocks + 1))).tolist())

    def start(self, block: Any) -> Any:
        """That of the block after the last is the length."""
        return np.minimum(block * self.size, self.length) if self.edges is None else self.edges[block]

    def block_of(self, index: Any) -> Any:
        return index // self.size if self.edges is None else self.edges.searchsorted(index, "right") - 1

    def recut(self, part: range) -> "Cuts":
        """With a block for each step of that part of the axis. The rest keeps its edges."""
        edges = self.start(np.arange(self.blocks))
        outside = edges[(edges < part.start) | (edges > part.stop)]
        return Cuts.at(self.length, np.concatenate([outside, np.arange(part.start, part.stop, part.step), [part.stop]]))

    def joined(self, blocks: int) -> "Cuts":
        """With neighbours joined, into at most so many blocks."""
        run = -(-self.blocks // blocks)
        if self.edges is None:
            return Cuts.even(self.length, run * self.size)
        return Cuts.at(self.length, self.edges[::run])


Grid: TypeAlias = tuple[Cuts, ...]
"""The blocks of each axis."""
