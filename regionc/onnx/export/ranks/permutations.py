"""A permutation of many axes as a few permutations of at most `rank` blocks of them."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise, permutations
from math import prod
from typing import NamedTuple

from regionc.ir.types import Shape
from regionc.onnx.export.draft import NotWrittenError

_SEARCHED_RANK = 4
"""Steps before the last have at most this many blocks, which keeps the search short."""


class Step(NamedTuple):
    """Reshape, and then transpose."""

    shape: Shape
    axes: tuple[int, ...]


class _Block(NamedTuple):
    """Axes that are neighbours in the result too, where they have the positions `first` to `last`."""

    first: int
    last: int
    extent: int


def steps_of(shape: Shape, axes: Sequence[int], rank: int) -> Iterator[Step]:
    """Each step joins as many blocks as it can. At rank 3 or more, one always can."""
    order = [axis for axis in axes if shape[axis] != 1]
    blocks = _joined([_Block(order.index(axis), order.index(axis), shape[axis]) for axis in sorted(order)])
    while len(blocks) > rank:
        if rank < 3:
            raise NotWrittenError(f"it permutes {len(blocks)} groups of axes, which takes a rank of at least 3")
        options = _rearrangements(blocks, min(rank, _SEARCHED_RANK))
        groups, moved = min(options, key=lambda option: _merit(*option))
        yield Step(tuple(prod(block.extent for block in group) for group in groups), moved)
        blocks = _joined([block for position in moved for block in groups[position]])
    if len(blocks) > 1:
        yield Step(tuple(block.extent for block in blocks), tuple(sorted(range(len(blocks)), key=blocks.__getitem__)))


def _joined(blocks: Sequence[_Block]) -> list[_Block]:
    joined: list[_Block] = []
    for block in blocks:
        if joined and joined[-1].last + 1 == block.first:
            before = joined.pop()
            block = _Block(before.first, block.last, before.extent * block.extent)
        joined.append(block)
    return joined


def _rearrangements(blocks: list[_Block], rank: int) -> Iterator[tuple[list[list[_Block]], tuple[int, ...]]]:
    for count in range(2, rank + 1):
        orders = [order for order in permutations(range(count)) if all(a + 1 != b for a, b in pairwise(order))]
        for cuts in combinations(range(1, len(blocks)), count - 1):
            groups = [blocks[start:stop] for start, stop in pairwise((0, *cuts, len(blocks)))]
            yield from ((groups, order) for order in orders)


def _merit(groups: list[list[_Block]], order: tuple[int, ...]) -> tuple[int, bool]:
    """Lower is better: the most joins, and then whole rows to copy."""
    joins = sum(groups[a][-1].last + 1 == groups[b][0].first for a, b in pairwise(order))
    return -joins, order[-1] != len(order) - 1
