"""A step's Regions as copies in machine words, with those that interleave bundled so that they store whole vectors."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import attrs
import numpy as np

from regionc.codegen.form.tiling import Walk, tile_offsets
from regionc.codegen.routines import Pointer
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.regions.box import Affine, Axis, Box

BUNDLE_BYTES = 64
"""Regions that interleave within this many bytes of the destination are copied together."""


@attrs.frozen(cache_hash=True)
class Pattern:
    """What a copy does, apart from where it starts: Regions of words, from numbered pointers to pointer 0.

    As in a `Bundle`, they have the same loops and destination strides. Equal patterns share one kernel.
    """

    nests: tuple[Nest[int], ...]
    streamed: bool = False
    """Whether it is part of a result that is too large to be worth keeping in the cache."""

    @staticmethod
    def of(box: Box, word: int) -> "Pattern":
        """One Region, from pointer 1."""
        return Pattern((Nest(box, _reading(1, word)),))

    def over(self, boxes: Iterable[Box]) -> "Pattern":
        """The same pointers, with another box for each nest."""
        return Pattern(tuple(nest.over(box) for nest, box in zip(self.nests, boxes, strict=True)), self.streamed)

    @property
    def word(self) -> int:
        """In bytes."""
        return self.nests[0].formula.dtype.itemsize

    @property
    def counts(self) -> tuple[int, ...]:
        return self.nests[0].counts

    @property
    def dst_strides(self) -> tuple[int, ...]:
        return self.nests[0].dst.strides

    @property
    def can_stream(self) -> bool:
        """Whether it is `streamed`, and a point's words are neighbours with no gap."""
        return self.streamed and sorted(self.shifts) == list(range(len(self.nests)))

    @property
    def shifts(self) -> list[int]:
        """Each nest's destination offset."""
        return [nest.dst.offset for nest in self.nests]

    @property
    def src_strides(self) -> dict[int, tuple[int, ...]]:
        """By pointer."""
        return {source.buffer: source.address.strides for source in (nest.source for nest in self.nests)}

    @property
    def write(self) -> Walk:
        return Walk(self.dst_strides, self.word, len(self.nests))

    @property
    def reads(self) -> list[Walk]:
        """One for each pointer after the first."""
        widths = Counter(nest.source.buffer for nest in self.nests)
        return [Walk(strides, self.word, widths[pointer]) for pointer, strides in self.src_strides.items()]

    @property
    def nbytes(self) -> int:
        return self.nests[0].box.volume * len(self.nests) * self.word


class Copy(NamedTuple):
    pattern: Pattern
    pointers: tuple[Pointer, ...]


def copies_of(output: str, regions: Sequence[Nest[str]], itemsize: int, streamed: bool = False) -> Iterator[Copy]:
    word = gcd(itemsize, 8)
    in_words = (region.over(_in_words(region.box, itemsize // word)) for region in regions)
    for members, loops in _bundles(in_words, word):
        yield _copy(output, word, members, loops, streamed)


def _in_words(box: Box, words: int) -> Box:
    """An element that is no machine word becomes one more axis."""
    if words == 1:
        return box.canonical()
    axes = [Axis(length, tuple(stride * words for stride in strides)) for length, strides in box.axes]
    return Box.from_axes([offset * words for offset in box.offsets], [*axes, Axis(words, (1, 1))]).canonical()


def _bundles(regions: Iterable[Nest[str]], word: int) -> Iterator[tuple[list[Nest[str]], int]]:
    """Regions to copy together, and how many of their outer loops they share."""
    alike = defaultdict(list)
    for region in regions:
        strides = region.dst.strides
        # The outermost axis that steps by little: the axes inside it are few enough to unroll.
        loops = next((k + 1 for k, stride in enumerate(strides) if 1 < stride <= BUNDLE_BYTES // word), 0)
        if loops:
            alike[region.counts[:loops], strides[:loops]].append(region)
        else:
            yield [region], len(strides)
    for (counts, strides), group in alike.items():
        for members in _interleaved(group, strides[-1]):
            yield members, len(counts) if len(members) > 1 else len(members[0].counts)


def _interleaved(regions: list[Nest[str]], period: int) -> list[list[Nest[str]]]:
    """Groups whose destinations start within one period."""
    groups: list[list[Nest[str]]] = []
    for region in sorted(regions, key=lambda region: region.box.offsets):
        if not groups or region.dst.offset >= groups[-1][0].dst.offset + period:
            groups.append([])
        groups[-1].append(region)
    return groups


def _copy(output: str, word: int, members: list[Nest[str]], loops: int, streamed: bool) -> Copy:
    """Keep the first `loops` axes, which the members share. Each point of the other axes becomes a nest."""
    start = members[0].dst.offset
    pointers = [Pointer(output, start * word)]
    nests = []
    for region in members:
        counts, (dst, src) = region.box
        formula = _reading(len(pointers), word)
        pointers.append(Pointer(region.source.buffer, src.offset * word))
        dst_offsets = tile_offsets(counts[loops:], dst.strides[loops:])
        src_offsets = tile_offsets(counts[loops:], src.strides[loops:])
        for dst_offset, src_offset in zip(dst_offsets, src_offsets, strict=True):
            sides = (
                Affine(dst.offset - start + dst_offset, dst.strides[:loops]),
                Affine(src_offset, src.strides[:loops]),
            )
            nests.append(Nest(Box(counts[:loops], sides), formula))
    return Copy(Pattern(tuple(nests), streamed), tuple(pointers))


@lru_cache(maxsize=512)
def _reading(pointer: int, word: int) -> Formula[int]:
    """Shared, so that patterns are quick to hash and to compare."""
    return Formula.copying(pointer, np.dtype(f"u{word}"))
