"""Boxes of indices with affine maps over them: what the algebra computes with."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import NamedTuple

from regionc.regions.extent import any_named, typical


class Affine(NamedTuple):
    """The affine map `index -> offset + index · strides`, in elements."""

    offset: int
    strides: tuple[int, ...]

    def shifted(self, by: int) -> "Affine":
        return Affine(self.offset + by, self.strides)

    def plus(self, other: "Affine", times: int) -> "Affine":
        """`self + times * other`."""
        strides = tuple([a + times * b for a, b in zip(self.strides, other.strides, strict=True)])
        return Affine(self.offset + times * other.offset, strides)

    def bounds(self, counts: Sequence[int]) -> tuple[int, int]:
        """The least and the greatest value over a non-empty box."""
        low = high = self.offset
        for count, stride in zip(counts, self.strides, strict=True):
            if stride < 0:
                low += (count - 1) * stride
            else:
                high += (count - 1) * stride
        return low, high


class Axis(NamedTuple):
    """One loop of a box: its length, and the stride of each map along it."""

    length: int
    strides: tuple[int, ...]


class Box(NamedTuple):
    """Every index below `counts`, and affine maps to evaluate at each. A map's position among them is its slot.

    The first is the destination address. A Region's box has one more, its source address.
    """

    counts: tuple[int, ...]
    affines: tuple[Affine, ...]

    @staticmethod
    def from_axes(offsets: Sequence[int], axes: Sequence[Axis]) -> "Box":
        if not axes:
            return Box((), tuple([Affine(offset, ()) for offset in offsets]))
        counts, strides = zip(*axes, strict=True)
        return Box(counts, tuple(map(Affine, offsets, zip(*strides, strict=True))))

    @property
    def dst(self) -> Affine:
        return self.affines[0]

    @property
    def src(self) -> Affine:
        _, src = self.affines
        return src

    @property
    def axes(self) -> list[Axis]:
        _, strides = zip(*self.affines, strict=True)
        return list(map(Axis, self.counts, zip(*strides, strict=True)))

    @property
    def offsets(self) -> tuple[int, ...]:
        return tuple([affine.offset for affine in self.affines])

    @property
    def volume(self) -> int:
        return prod(self.counts)

    @property
    def is_named(self) -> bool:
        """Whether any of its numbers depends on a named axis."""
        return any_named(self.counts) or any(any_named((offset, *strides)) for offset, strides in self.affines)

    def is_named_in(self, slot: int) -> bool:
        """Whether its counts or one of its maps do."""
        offset, strides = self.affines[slot]
        return any_named((offset, *strides, *self.counts))

    def bounds(self, slot: int) -> tuple[int, int]:
        return self.affines[slot].bounds(self.counts)

    def with_affines(self, affines: Iterable[Affine]) -> "Box":
        return Box(self.counts, tuple(affines))

    def narrow(self, axis: int, start: int, count: int) -> "Box":
        """Keep `count` indices of one axis, from `start`."""
        counts = (*self.counts[:axis], count, *self.counts[axis + 1 :])
        if start == 0:
            return Box(counts, self.affines)
        return Box(counts, tuple([affine.shifted(start * affine.strides[axis]) for affine in self.affines]))

    def tile(self, axis: int, period: int) -> list["Box"]:
        """Split an axis into rows of `period`: a box with one more axis, and the tail if there is one."""
        rows, tail = divmod(self.counts[axis], period)
        counts = (*self.counts[:axis], rows, period, *self.counts[axis + 1 :])
        affines = [Affine(offset, (*s[:axis], s[axis] * period, *s[axis:])) for offset, s in self.affines]
        body = Box(counts, tuple(affines))
        return [body, self.narrow(axis, rows * period, tail)] if tail else [body]

    def only_axes(self, axes: Iterable[int]) -> "Box":
        """The points at index 0 of every other axis."""
        own = self.axes
        return Box.from_axes(self.offsets, [own[axis] for axis in axes])

    def squeezed(self) -> "Box":
        """Without the axes of length 1."""
        return Box.from_axes(self.offsets, [axis for axis in self.axes if axis.length != 1])

    def canonical(self) -> "Box":
        """The same set of values in normal form.

        No axis has length 1 or a negative destination stride, axes are in descending order of destination
        stride, and neighbours that are contiguous in every map are joined.
        """
        return _canonical(self)

    def written(self) -> "Box":
        """The axes that move the destination. The others are reduced over."""
        if all(self.dst.strides):
            return self
        return Box.from_axes(self.offsets, [axis for axis in self.axes if axis.strides[0]])

    def is_nested(self) -> bool:
        """Whether each destination stride exceeds the reach of the smaller ones.

        No address then occurs twice, and repeated division recovers the index from the address.
        """
        reach = 0
        for stride, count in sorted(zip(map(abs, self.dst.strides), self.counts, strict=True)):
            if count > 1 and stride <= reach:
                return False
            reach += (count - 1) * stride
        return True


@lru_cache(maxsize=8192)
def _canonical(box: Box) -> Box:
    return Box.from_axes(*canonical_axes(box.offsets, box.axes))


def canonical_axes(offsets: Sequence[int], given: Iterable[Axis]) -> tuple[Sequence[int], list[Axis]]:
    """As `Box.canonical`, for a box that has been taken apart."""
    axes = []
    for axis in given:
        length, strides = axis
        if length == 1:
            continue
        if typical(strides[0]) < 0:
            offsets = [o + (length - 1) * s for o, s in zip(offsets, strides, strict=True)]
            axis = Axis(length, tuple([-s for s in strides]))
        axes.append(axis)
    if all(abs(typical(strides[0])) >= 1 or not strides[0] for _, strides in axes):
        axes.sort(key=lambda axis: -typical(axis.strides[0]))
    else:  # typical sizes leave it empty, and so say nothing of its order
        axes.sort(key=lambda axis: not axis.strides[0])
    joined: list[Axis] = []
    for axis in axes:
        length, strides = axis
        if joined and joined[-1].strides == tuple([length * s for s in strides]):
            axis = Axis(length * joined.pop().length, strides)
        joined.append(axis)
    return offsets, joined


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    """The strides of a C-contiguous tensor, in elements."""
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)
