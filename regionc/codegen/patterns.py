"""A raster step as copies in machine words, with interleaved Regions bundled so that they store whole vectors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import gcd
from typing import NamedTuple

from regionc.codegen.form.tiling import tile_offsets
from regionc.ir.nest import Nest
from regionc.regions.box import Affine, Axis, Box

BUNDLE_BYTES = 64
"""Regions that interleave within this many bytes of the destination are copied together."""


class Strand(NamedTuple):
    """One stream of a copy: from `src` behind a pointer, to `shift` words after the copy's destination."""

    shift: int
    pointer: int
    src: Affine


class Pattern(NamedTuple):
    """What a copy does, apart from where it starts. Equal patterns share one kernel. The unit is the word."""

    word: int
    counts: tuple[int, ...]
    dst_strides: tuple[int, ...]
    strands: tuple[Strand, ...]
    streamed: bool = False
    """Whether it is part of a result that is too large to be worth keeping in the cache."""

    @property
    def nbytes(self) -> int:
        return Box(self.counts, ()).volume * len(self.strands) * self.word


class Copy(NamedTuple):
    """A pattern and, for each of its pointers, a tensor and a byte offset. The destination is the first."""

    pattern: Pattern
    pointers: tuple[tuple[str, int], ...]


def copies_of(output: str, regions: Sequence[Nest[str]], itemsize: int) -> Iterator[Copy]:
    word = gcd(itemsize, 8)
    interleaved = defaultdict(list)
    for region in regions:
        box = _in_words(region.box, itemsize // word)
        strides = box.affines[0].strides
        # The outermost axis that steps by little: the axes inside it are few enough to unroll.
        loops = next((k + 1 for k, stride in enumerate(strides) if 1 < stride <= BUNDLE_BYTES // word), 0)
        if loops:
            interleaved[box.counts[:loops], strides[:loops]].append((box, region.source.buffer))
        else:
            yield _copy(output, word, [(box, region.source.buffer)], len(box.counts))
    for (counts, strides), group in interleaved.items():
        bundles: list[list[tuple[Box, str]]] = []
        for box, origin in sorted(group, key=lambda member: member[0].offsets):
            if not bundles or box.offsets[0] >= bundles[-1][0][0].offsets[0] + strides[-1]:
                bundles.append([])
            bundles[-1].append((box, origin))
        for members in bundles:
            yield _copy(output, word, members, len(counts if len(members) > 1 else members[0][0].counts))


def _in_words(box: Box, words: int) -> Box:
    """An element that is no machine word becomes one more axis."""
    axes = [Axis(length, tuple(stride * words for stride in strides)) for length, strides in box.axes]
    return Box.from_axes([offset * words for offset in box.offsets], [*axes, Axis(words, (1, 1))]).canonical()


def _copy(output: str, word: int, members: list[tuple[Box, str]], loops: int) -> Copy:
    """Keep the first `loops` axes, which the members share. Each point of the other axes becomes a strand."""
    first = members[0][0]
    start = first.affines[0].offset
    pointers = [(output, start * word)]
    strands = []
    for box, origin in members:
        dst, src = box.affines
        shifts, sources = (tile_offsets(box.counts[loops:], form.strides[loops:]) for form in box.affines)
        for shift, source in zip(shifts, sources, strict=True):
            strands.append(Strand(dst.offset - start + shift, len(pointers), Affine(source, src.strides[:loops])))
        pointers.append((origin, src.offset * word))
    pattern = Pattern(word, first.counts[:loops], first.affines[0].strides[:loops], tuple(strands))
    return Copy(pattern, tuple(pointers))
