"""A compute step as routines: nests over numbered pointers, bundled where they can share loads and stores."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import gcd
from typing import NamedTuple

import numpy as np

from regionc.codegen.parts import in_parts
from regionc.codegen.powers import floor_power_of_two
from regionc.ir.buffer import Buffer
from regionc.ir.formula import Formula
from regionc.ir.nest import Nest
from regionc.ir.operators import is_arithmetic
from regionc.ir.steps import LoopStep, Stage
from regionc.ir.terms import B, Read, Term
from regionc.regions.box import Affine, Box

_MAX_BUNDLE = 4


class Pointer(NamedTuple):
    """What one of a kernel's pointers is given: a tensor, and an offset in bytes."""

    tensor: str | None
    offset: int = 0

    def moved(self, nbytes: int) -> "Pointer":
        return Pointer(self.tensor, self.offset + nbytes)


FLAG = Pointer(None)
"""The word that a kernel sets when an index is out of range."""


class Operand(NamedTuple):
    """A tensor as a kernel knows it."""

    pointer: int
    nbytes: int
    highest: int | None = None
    """For a constant table of integers that are not negative, its greatest."""
    open_nbytes: int | None = None
    """Its size as an open number. `nbytes` is then only typical, and decides how it is read."""


def overwrites(nest: Nest[B], output: B) -> bool:
    """Whether it reads the element that it writes. Any other read of the output is of what the step leaves alone."""
    return any(read.buffer == output and nest.address(read) == nest.dst for read in nest.formula.reads)


class Bundle(NamedTuple):
    """Nests with the same loops and destination strides."""

    output: Operand
    nests: tuple[Nest[Operand], ...]

    @property
    def offset(self) -> int:
        """The least destination offset."""
        return min(nest.dst.offset for nest in self.nests)

    @property
    def is_in_place(self) -> bool:
        """Whether it reads elements that it overwrites, so that no point may be done twice."""
        return any(overwrites(nest, self.output) for nest in self.nests)

    @property
    def width(self) -> int:
        """The neighbouring elements that a point writes: one for each nest if they interleave with no gap."""
        span = max(nest.dst.offset for nest in self.nests) - self.offset
        return len(self.nests) if span < len(self.nests) else 1

    @property
    def shared_results(self) -> list[int] | None:
        """The position of each nest's result among the terms of the first, if those are all that the others need."""
        first, *others = self.nests
        if not others:
            return [first.formula.result]
        shared = first.formula.terms[:-1], first.box.affines[1:]
        for nest in self.nests:
            *_, last = terms = nest.formula.terms
            only_picks = last.op == "cast" and terms[last.args[0]].dtype == last.dtype
            if not only_picks or (terms[:-1], nest.box.affines[1:]) != shared:
                return None
        return [nest.formula.terms[-1].args[0] for nest in self.nests]


class Routine(NamedTuple):
    """Bundles to run for each tile, or one bundle with no tiles. Equal routines share a kernel.

    Pointer 0 is the output. The tensors that are read follow, then a flag for bad indices, then the scratch.
    """

    bundles: tuple[Bundle, ...]
    tiles: int | None
    pointers: int
    scratch: tuple[int, ...]
    streamed: bool = False
    """Whether its output is too large to be worth keeping in the cache."""

    @property
    def flag(self) -> int:
        return self.pointers - 1

    @property
    def effort(self) -> int:
        """The work, as the bytes that a copy would move in the same time."""
        return sum(n.box.volume * (2 + len(n.formula.terms)) for bundle in self.bundles for n in bundle.nests)


def routines_of(
    step: LoopStep, tensors: Mapping[str, Buffer], *, varies: bool = False
) -> Iterator[tuple[Routine, list[str]]]:
    """Each with the names of the tensors behind its pointers.

    If sizes vary, that of an operand which is not gathered is rounded down to a power of two, so that formulas recur.
    """
    for nests in _bundles([nest for nest in step.fill if not nest.is_region]):
        yield _routine([Stage(step.output, nests)], None, tensors, varies)
    if step.tiled:
        stages = [Stage(stage.output, nests) for stage in step.tiled for nests in _bundles(stage.nests)]
        yield _routine(stages, step.tiled[0].tiles, tensors, varies)


def _bundles(nests: Sequence[Nest[str]]) -> Iterator[tuple[Nest[str], ...]]:
    alike = defaultdict(list)
    for nest in in_parts(nests):
        alike[nest.counts, nest.reduced, nest.tiled, nest.dst.strides, nest.formula.dtype].append(nest)
    for group in alike.values():
        for start in range(0, len(group), _MAX_BUNDLE):
            yield tuple(group[start : start + _MAX_BUNDLE])


def _routine(
    stages: list[Stage], tiles: int | None, tensors: Mapping[str, Buffer], varies: bool
) -> tuple[Routine, list[str]]:
    read = (name for stage in stages for nest in stage.nests for name in nest.formula.buffers)
    used = list(dict.fromkeys([stages[-1].output, *read, *(stage.output for stage in stages)]))
    names = [name for name in used if not tensors[name].scratch]
    scratch = [name for name in used if tensors[name].scratch]
    operands = {name: _operand(k, tensors[name]) for k, name in enumerate(names)}
    operands.update({name: _operand(len(names) + 1 + k, tensors[name]) for k, name in enumerate(scratch)})
    if varies:
        reads = (read for stage in stages for nest in stage.nests for read in nest.formula.reads)
        for name in operands.keys() - {read.buffer for read in reads if read.indices}:
            pointer, nbytes, highest, _ = operands[name]
            operands[name] = Operand(pointer, floor_power_of_two(nbytes), highest)
    bundles = tuple(_numbered(stage, operands) for stage in stages)
    return Routine(bundles, tiles, len(names) + 1, tuple(operands[name].nbytes for name in scratch)), names


def _numbered(stage: Stage, operands: Mapping[str, Operand]) -> Bundle:
    """Without any name, of a tensor or of a node, so that equal work compares equal."""
    nests = (_in_words(nest, tuple([operands[name] for name in nest.formula.buffers])) for nest in stage.nests)
    return Bundle(operands[stage.output], tuple(nests))


def _operand(pointer: int, buffer: Buffer) -> Operand:
    return Operand(pointer, buffer.extent_bytes, highest_index(buffer))


def highest_index(buffer: Buffer) -> int | None:
    """As `Operand.highest`."""
    data = buffer.data
    if data is None or data.dtype.kind not in "iu" or not data.size:
        return None
    return int(data.max()) if data.min() >= 0 else None


def _in_words(nest: Nest[str], operands: tuple[Operand, ...]) -> Nest[Operand]:
    """Elements that are only selected and have no machine type become words, along one more axis.

    Every nest gets that axis, so each has at least one that it writes along. Each read gets a slot of its own.
    """
    formula, scales = _formula_in_words(nest.formula, operands)
    counts, last = nest.counts, nest.reduced_axes.start
    addresses = []
    for slot, words in scales:
        offset, given = nest.box.affines[slot]
        strides = [stride * words if count > 1 else 0 for stride, count in zip(given, counts, strict=True)]
        strides.insert(last, 1 if words > 1 else 0)
        addresses.append(Affine(offset * words, tuple(strides)))
    box = Box((*counts[:last], scales[0][1], *counts[last:]), tuple(addresses))
    return Nest(box, formula, reduced=nest.reduced, tiled=nest.tiled)


@lru_cache(maxsize=1024)
def _formula_in_words(
    formula: Formula[str], operands: tuple[Operand, ...]
) -> tuple[Formula[Operand], list[tuple[int, int]]]:
    """With the old slot of each address, and the words of its elements. There is an operand for each buffer."""
    dtype, by_name = formula.dtype, dict(zip(formula.buffers, operands, strict=True))
    word = dtype if is_arithmetic(dtype) else np.dtype(f"u{gcd(dtype.itemsize, 8)}")
    words = dtype.itemsize // word.itemsize
    scales = [(0, words)]
    terms: list[Term[Operand]] = []
    for given in formula.blaming("").terms:
        if isinstance(given, Read):
            scale = words if given.dtype == dtype else 1
            indices = tuple(i._replace(stride=i.stride * scale if i.extent > 1 else 0) for i in given.indices)
            term: Term[Operand] = Read(given.dtype, by_name[given.buffer], len(scales), indices)
            scales.append((given.slot, scale))
        else:
            term = given
        terms.append(term._replace(dtype=word) if term.dtype == dtype else term)
    return Formula(tuple(terms)), scales
