"""The one loop form. Geometry computers write nests, passes rewrite them, and code is generated from them."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from regionc.ir.formula import Formula, FormulaBuilder
from regionc.ir.provenance import Provenance
from regionc.ir.terms import B, IndexTerm, Read
from regionc.ir.types import DType, Shape
from regionc.regions.box import Affine, Box, dense_strides
from regionc.regions.extent import any_named

Other = TypeVar("Other", bound=Hashable)
_NO_OPS = Provenance()
_ROW = 16


class Access(NamedTuple, Generic[B]):
    """The elements of a buffer at an affine address over a nest's loops, plus index terms that are data."""

    buffer: B
    address: Affine
    indices: tuple[IndexTerm, ...] = ()

    def footprint(self, counts: Shape) -> Box:
        """A box of every address that it may touch over loops of these counts. An index term is one more loop."""
        extents = tuple([index.extent for index in self.indices])
        strides = tuple([index.stride for index in self.indices])
        return Box(counts + extents, (Affine(self.address.offset, self.address.strides + strides),))


class Update(NamedTuple):
    """How a nest writes over elements that already have values, one point after another."""

    combine: str
    """`set`, which keeps the last value, or one of `REDUCTIONS`."""
    indices: tuple[IndexTerm, ...] = ()
    """What is added to the destination address."""


class Nest(NamedTuple, Generic[B]):
    """Loops, a formula that is evaluated at each of their points, and one write of its result.

    The loops are the axes of `box`: first `tiled` that count a stage's tiles in C order, then the parallel ones, and
    last `reduced` that the formula's reductions run over. The box also holds every address, so that the algebra
    cuts and composes them all at once; `write`, `reads` and `access` give them by role.

    A nest with no `update` fills: it writes each of its elements once, in any order. A Region is such a nest whose
    formula is one read.
    """

    box: Box
    formula: Formula[B]
    ops: Provenance = _NO_OPS
    reduced: int = 0
    tiled: int = 0
    update: Update | None = None

    @staticmethod
    def copying(box: Box, buffer: B, dtype: DType, ops: Provenance = _NO_OPS) -> "Nest[B]":
        return Nest(box, Formula.copying(buffer, dtype), ops)

    @property
    def is_region(self) -> bool:
        return self.formula.is_copy and not (self.reduced or self.tiled or self.update)

    @property
    def counts(self) -> Shape:
        return self.box.counts

    @property
    def parallel_axes(self) -> range:
        return range(self.tiled, len(self.box.counts) - self.reduced)

    @property
    def reduced_axes(self) -> range:
        return range(len(self.box.counts) - self.reduced, len(self.box.counts))

    @property
    def reduced_counts(self) -> Shape:
        return self.box.counts[len(self.box.counts) - self.reduced :]

    @property
    def written(self) -> Box:
        """The box without its reduced axes."""
        return self.box.only_axes(range(self.reduced_axes.start)) if self.reduced else self.box

    @property
    def dst(self) -> Affine:
        return self.box.dst

    def write(self, output: B) -> Access[B]:
        return Access(output, self.box.dst, self.update.indices if self.update else ())

    def address(self, read: Read[B]) -> Affine:
        return self.box.affines[read.slot]

    def access(self, read: Read[B]) -> Access[B]:
        return Access(read.buffer, self.box.affines[read.slot], read.indices)

    @property
    def reads(self) -> list[Access[B]]:
        return list(map(self.access, self.formula.reads))

    @property
    def source(self) -> Access[B]:
        """A Region's one read."""
        (read,) = self.formula.reads
        return self.access(read)

    def gathers(self, read: Read[B]) -> bool:
        """Whether a read takes single elements at its indices, or a few, and not rows that vectors can load."""
        axes = zip(self.counts, self.address(read).strides, strict=True)
        return bool(read.indices) and not any(stride in (1, -1) and count >= _ROW for count, stride in axes)

    def keeps(self, buffer: B | None) -> bool:
        """Whether it is a Region that copies elements of that buffer to the same addresses."""
        return self.is_region and self.formula.buffers[0] == buffer and self.source.address == self.dst

    def over(self, box: Box) -> "Nest[B]":
        """The same nest over other points."""
        return Nest(box, self.formula, self.ops, self.reduced, self.tiled, self.update)

    def across_tiles(self, output: B, tile_sizes: Mapping[B, int]) -> "Nest[B]":
        """The same work, if each buffer in `tile_sizes` held all its tiles, one after another."""
        affines = list(self.box.affines)
        steps = dense_strides(self.counts[: self.tiled])
        for slot, buffer in [(0, output), *((read.slot, read.buffer) for read in self.formula.reads)]:
            if buffer in tile_sizes:
                offset, strides = affines[slot]
                affines[slot] = Affine(offset, (*(step * tile_sizes[buffer] for step in steps), *strides[self.tiled :]))
        return self._replace(box=self.box.with_affines(affines), tiled=0)

    def computing(self, formula: Formula[Other], ops: Provenance) -> "Nest[Other]":
        """The same loops and addresses with another formula."""
        return Nest(self.box, formula, ops, self.reduced, self.tiled, self.update)


def canonical_nest(box: Box, formula: Formula[B], ops: Provenance = _NO_OPS) -> Nest[B]:
    """A nest with a canonical box, and no address or term twice. The axes that do not move the write are reduced."""
    box = box.canonical()
    slots: dict[Affine, int] = {}
    terms: FormulaBuilder[B] = FormulaBuilder()
    positions: list[int] = []
    for term in formula.terms:
        if isinstance(term, Read):
            slot = slots.setdefault(box.affines[term.slot], len(slots) + 1)
            term = Read(term.dtype, term.buffer, slot, term.indices)
        # Until a term has been dropped, every position stays.
        positions.append(terms.add(term if len(terms.terms) == len(positions) else term.moved(positions)))
    box = box.with_affines((box.dst, *slots)).canonical()
    return Nest(box, Formula(tuple(terms.terms)), ops, reduced=box.dst.strides.count(0))


def buffers_read(nests: Iterable[Nest[B]]) -> list[B]:
    return list(dict.fromkeys([buffer for nest in nests for buffer in nest.formula.buffers]))


def are_named(nests: Sequence[Nest[B]]) -> bool:
    """Whether any of their loops or addresses depends on a named axis."""
    indices = (index for nest in nests for read in nest.formula.reads for index in read.indices)
    return any(nest.box.is_named for nest in nests) or any(map(any_named, indices))


def computes(nests: Iterable[Nest[B]]) -> bool:
    """Whether any of them does more than copy."""
    return not all(nest.formula.is_copy for nest in nests)
