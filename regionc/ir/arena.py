"""Where intermediates lie in one block of memory, which they reuse by lifetime."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from math import lcm

import attrs

from regionc.ir.program import ALIGNMENT, Program, aligned


def offsets_in_arena(program: Program, sizes: Mapping[str, int]) -> dict[str, int]:
    """A byte offset for each tensor in `sizes`, such that tensors that are live together are disjoint."""
    dying = program.deaths
    arena = _Arena()
    offsets: dict[str, int] = {}
    padded = {name: aligned(size) for name, size in sizes.items()}
    for number, step in enumerate(program.steps):
        for name in step.writes:
            if name in padded:
                offsets[name] = arena.take(padded[name]) if padded[name] else 0
        for name in dying.get(number, ()):
            if padded.get(name):
                arena.release(offsets[name], offsets[name] + padded[name])
    return offsets


def placed(program: Program, names: Iterable[str], align: int) -> Program:
    """With these tensors in a new arena, each at a multiple of `align` bytes."""
    unit = lcm(ALIGNMENT, align)
    sizes = {name: -(-program.tensors[name].extent_bytes // unit) * unit for name in names}
    offsets = offsets_in_arena(program, sizes)
    tensors = {name: attrs.evolve(buffer, arena=offsets.get(name)) for name, buffer in program.tensors.items()}
    return attrs.evolve(program, tensors=tensors)


class _Arena:
    """A best-fit allocator over an endless range of bytes."""

    def __init__(self) -> None:
        self._holes: list[tuple[int, int]] = []  # start and end, in address order, never adjacent
        self._top = 0

    def take(self, size: int) -> int:
        fitting = [(end - start, at) for at, (start, end) in enumerate(self._holes) if end - start >= size]
        if not fitting:
            self._top += size
            return self._top - size
        spare, at = min(fitting)
        start, end = self._holes[at]
        self._holes[at : at + 1] = [(start + size, end)] if spare > size else []
        return start

    def release(self, start: int, end: int) -> None:
        at = bisect_left(self._holes, (start, end))
        if at < len(self._holes) and self._holes[at][0] == end:
            end = self._holes.pop(at)[1]
        if at > 0 and self._holes[at - 1][1] == start:
            at -= 1
            start = self._holes.pop(at)[0]
        if end == self._top:
            self._top = start
        else:
            self._holes.insert(at, (start, end))
