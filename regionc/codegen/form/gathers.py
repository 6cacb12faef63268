"""Fetching what lies at a vector of addresses.

A machine's gather brings one word for each lane, and takes longer than loading the words one by one. So where
several are wanted around an address, as a texel's channels and a cell's corners are, each lane loads them in a few
wide pieces, and the pieces are transposed in registers.
"""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Var
from regionc.codegen.form.lanes import Lane, Piece, pieces, route
from regionc.codegen.form.numbers import Number
from regionc.codegen.routines import Operand
from regionc.ir.target import Vectors
from regionc.ir.types import DType

WORD = np.dtype(np.uint32)
_LEAST_PIECE_BYTES = 16
_FORWARDED_BYTES = 32
"""A load from the upper half of a wider store has to wait until that has reached the cache."""


def gathered(address: Number, offset: int, origin: Operand, dtype: DType) -> Var:
    """The element at `offset` from each address, by the machine's gather."""
    b, size, nbytes = address.b, dtype.itemsize, origin.open_nbytes or origin.nbytes
    if size >= WORD.itemsize or origin.nbytes < WORD.itemsize:
        return b.gather(origin.pointer, nbytes, (address + offset).var, dtype, size)
    # Machines gather nothing smaller than a word. The channels of a pixel then share one.
    within = offset * size % WORD.itemsize
    wanted = address * size + (offset * size - within)
    fetched = wanted.op("maximum", 0).op("minimum", nbytes - WORD.itemsize)
    word = Number(b, b.gather(origin.pointer, nbytes, fetched.var, WORD, 1))
    return (word >> ((wanted - fetched + within) * 8).to(WORD)).to(f"u{size}").bits(dtype).var


def _pieces(offsets: Collection[int], dtype: DType, vectors: Vectors) -> list[Piece]:
    """Half a vector is inserted as it is loaded. A whole one would take shuffles to spread."""
    return list(pieces(offsets, max(_LEAST_PIECE_BYTES, vectors.move_bytes // 2) // dtype.itemsize))


def has_wide_piece(offsets: Collection[int], dtype: DType, vectors: Vectors) -> bool:
    """Whether one load brings more of those elements than one of the machine's gathers does."""
    return any(piece.size > max(1, WORD.itemsize // dtype.itemsize) for piece in _pieces(offsets, dtype, vectors))


class LaneAddresses:
    """Takes vectors of addresses apart through memory: a load is cheaper than taking a lane out of a register."""

    def __init__(self, b: Builder) -> None:
        self._b = b
        self._homes: dict[Var, Address] = {}

    def __contains__(self, addresses: Var) -> bool:
        return addresses in self._homes

    def remember(self, addresses: Var, home: Address) -> None:
        """They are in scratch already."""
        self._homes[addresses] = home

    def forget(self) -> None:
        """What a loop has stored is not known outside it."""
        self._homes.clear()

    def address(self, pointer: int, addresses: Var, lane: int) -> Address:
        b = self._b
        if addresses not in self._homes:
            home = self._homes[addresses] = Address(b.scratch(addresses.lanes * addresses.dtype.itemsize), b.index(0))
            step = min(addresses.lanes, _FORWARDED_BYTES // addresses.dtype.itemsize)
            for start in range(0, addresses.lanes, step):
                b.store(home._replace(offset=start), b.shuffle([(addresses, start + j) for j in range(step)]))
            b.fence(home.pointer)
        home = self._homes[addresses]
        loaded = b.load(home._replace(offset=home.offset + lane), addresses.dtype)
        return Address(pointer, Number(b, loaded).to(INDEX).var)


class _Place(NamedTuple):
    """The word that holds an element, for each lane."""

    words: list[Lane]
    shift: int
    """In bits, for an element that is smaller than its word."""


class Neighbourhood:
    """The elements at some offsets from each lane's address. No load reaches below the least or above the greatest."""

    def __init__(
        self,
        b: Builder,
        address: Callable[[int], Address],
        lanes: int,
        offsets: Collection[int],
        dtype: DType,
        vectors: Vectors,
    ) -> None:
        self._b, self._address, self._lanes, self._dtype = b, address, lanes, dtype
        self._width = max(lanes, vectors.permute_lanes(max(dtype.itemsize, WORD.itemsize)))
        self._pieces = _pieces(offsets, dtype, vectors)
        self._loaded = self._load(range(lanes))

    def in_order(self, offsets: Sequence[int]) -> list[Var]:
        """A vector for each offset."""
        b, size = self._b, self._dtype.itemsize
        if size >= WORD.itemsize:
            return route(b, [self._place(offset).words for offset in offsets], self._width)
        results = []
        for words, shift in map(self._place, offsets):
            word = Number(b, *route(b, [words], self._width)).to(WORD)
            results.append((word >> shift if shift else word).to(f"u{size}").bits(self._dtype).var)
        return results

    def interleaved(self, offsets: Sequence[int]) -> list[Var]:
        """Vectors that hold the first lane's elements, then the second's, and so on. They must be whole words."""
        columns = [self._place(offset).words for offset in offsets]
        flat = [word for row in zip(*columns, strict=True) for word in row]
        return route(self._b, [flat[at : at + self._lanes] for at in range(0, len(flat), self._lanes)], self._width)

    def _load(self, lanes: range) -> list[list[Var]]:
        """For each piece, vectors that hold it for one lane after another. Joining at once keeps few registers busy."""
        if len(lanes) == 1:
            at = self._address(lanes[0])
            return [[self._words(at, piece)] for piece in self._pieces]
        half = len(lanes) // 2
        return list(map(self._joined, self._load(lanes[:half]), self._load(lanes[half:])))

    def _words(self, at: Address, piece: Piece) -> Var:
        size = self._dtype.itemsize
        loaded = Number(self._b, self._b.load(at._replace(offset=piece.start), self._dtype, piece.size))
        return loaded.var if size >= WORD.itemsize else loaded.bits(f"u{min(WORD.itemsize, piece.size * size)}").var

    def _joined(self, low: list[Var], high: list[Var]) -> list[Var]:
        if 2 * low[0].lanes > self._width:
            return low + high
        return [self._b.shuffle([(half, lane) for half in (*low, *high) for lane in range(half.lanes)])]

    def _place(self, offset: int) -> _Place:
        piece, vectors = next(pair for pair in zip(self._pieces, self._loaded, strict=True) if offset in pair[0].wanted)
        words = [(vector, lane) for vector in vectors for lane in range(vector.lanes)]
        number, within = divmod((offset - piece.start) * self._dtype.itemsize, vectors[0].dtype.itemsize)
        return _Place(words[number :: len(words) // self._lanes], 8 * within)
