"""Kernels: typed loop nests over scalars and short vectors.

A renderer walks `Kernel.body`. It needs loops, loads, stores and the named operations; a target with one lane
never sees a vector or a shuffle, one that does not stream never sees a `Stream` or a `Skew`, and only a GPU
sees a `Barrier`.
"""

from itertools import accumulate
from typing import NamedTuple, TypeAlias

import attrs
import numpy as np

from regionc.ir.types import Array, DType

INDEX: DType = np.dtype(np.int64)


@attrs.frozen(eq=False)
class Var:
    """The result of an operation, with `lanes` elements of `dtype`. One that needs more than `args` is a subclass.

    | `op` | `args` |
    | --- | --- |
    | `setting` | a position in the task's list of integers |
    | `index` (of a loop), `variable` | |
    | `current` (its value at this point) | a variable or any other |
    | `any` | a vector of conditions |
    | `fence` (orders loads after the stores before it) | |
    | `quotient`, `modulo` | two integers that are not negative |
    | `bitcast` (may join lanes, little end first) | its operand |
    | `convert`, `where`, `multiply_add` | their operands |
    | the name of a NumPy ufunc | its operands |

    The last rows are C's operations: integer `divide` and `fmod` truncate, `minimum` and `maximum` are for
    integers, and what C leaves undefined is avoided by `arithmetic`. float16 is only moved and converted.
    The addresses of loads and stores count elements of the accessed dtype.
    """

    op: str
    dtype: DType
    lanes: int
    args: tuple["Var", ...]
    depth: int
    """The number of loops around its definition."""


class Address(NamedTuple):
    """Element `base + offset` behind the kernel's pointer of that number."""

    pointer: int
    base: Var
    offset: int = 0


@attrs.frozen(eq=False)
class Parameter(Var):
    name: str
    """`begin` or `end`; on a GPU, `block` or `thread`."""


@attrs.frozen(eq=False)
class Skew(Var):
    """How many bytes past the start of a `line` a pointer lies."""

    pointer: int
    line: int


@attrs.frozen(eq=False)
class Constant(Var):
    bits: bytes

    @property
    def values(self) -> Array:
        return np.frombuffer(self.bits, self.dtype)


@attrs.frozen(eq=False)
class Load(Var):
    """Its `args` are the base of its address, and any fence."""

    pointer: int
    offset: int

    @property
    def address(self) -> Address:
        return Address(self.pointer, self.args[0], self.offset)


@attrs.frozen(eq=False)
class Gather(Var):
    """Its `args` are an address for each lane, in steps of `unit` bytes, and any fence."""

    pointer: int
    nbytes: int | Var
    """All that lies behind the pointer."""
    unit: int


@attrs.frozen(eq=False)
class Shuffle(Var):
    """Its `args` are one or two vectors."""

    places: tuple[int, ...]
    """For each lane, its place among theirs."""


@attrs.frozen(eq=False)
class Require(Var):
    """Sets the word behind the pointer `flag` if its one argument, a condition, fails in any lane."""

    flag: int


class Store(NamedTuple):
    address: Address
    value: Var
    streams: bool = False
    """Whether it passes the cache by. Its address is then a multiple of its size, which is at least 16 bytes."""


class Prefetch(NamedTuple):
    """A hint that an element will soon be used. The address may be out of bounds."""

    address: Address
    dtype: DType


class Stream(NamedTuple):
    """A copy of `length` elements, which passes the cache by for the whole lines of `line` bytes that it writes."""

    target: Address
    source: Address
    length: Var
    dtype: DType
    line: int


class Assign(NamedTuple):
    variable: Var
    value: Var


class Loop(NamedTuple):
    """Runs `body` with `counter` from `start` up to `stop`. It runs at least once."""

    counter: Var
    start: Var
    stop: Var
    body: list["Statement"]


class When(NamedTuple):
    """Runs `body` if a scalar condition holds."""

    condition: Var
    body: list["Statement"]


class Barrier(NamedTuple):
    """Waits for all threads of a GPU's block, whose stores are then seen by each of them."""


Statement: TypeAlias = Var | Store | Prefetch | Stream | Assign | Loop | When | Barrier


@attrs.frozen(eq=False)
class Kernel:
    """Does units `begin` to `end` of a job whose units are independent. It writes behind pointer 0.

    On a GPU it does one `thread`'s share of one `block`, and the block's threads share the scratch.
    """

    pointers: int
    scratch: tuple[int, ...]
    """The bytes behind each further pointer, which are the running thread's own."""
    body: list[Statement]

    @property
    def scratch_offsets(self) -> dict[int, int]:
        """By pointer, where each lies in one block of scratch, in bytes."""
        return dict(enumerate(accumulate(self.scratch[:-1], initial=0), self.pointers)) if self.scratch else {}
