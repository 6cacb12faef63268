"""Kernels: typed loop nests over scalars and short vectors, and the builder that makes them.

A renderer walks `Kernel.body`. It needs loops, loads, stores and the named operations; a target with one lane
never sees a vector or a shuffle, one that does not stream never sees a `Stream`, and only a GPU sees a `Barrier`.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from math import prod
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from regionc.ir.types import Array, DType

INDEX: DType = np.dtype(np.int64)


@attrs.frozen(eq=False)
class Var:
    """The result of an operation, with `lanes` elements of `dtype`.

    | `op` | `args` | `attr` |
    | --- | --- | --- |
    | `parameter` | | "begin" or "end"; on a GPU, "block" or "thread" |
    | `setting` | a position in the task's list of integers | |
    | `index` (of a loop) | | |
    | `constant` | | the lanes' bytes |
    | `variable` | | |
    | `current` (its value at this point) | a variable or any other | |
    | `any` | a vector of conditions | |
    | `fence` (orders loads after the stores before it) | | |
    | `load` | an address, and any fence | (pointer, offset) |
    | `gather` | an address a lane, and any fence | (pointer, its bytes, bytes an address unit) |
    | `shuffle` | one or two vectors | for each lane, its place among the arguments' lanes |
    | `require` | a condition | the pointer whose word is set if it fails in any lane |
    | `quotient`, `modulo` | two integers that are not negative | |
    | `convert`, `bitcast`, `where`, `multiply_add` | their operands | |
    | the name of a NumPy ufunc | its operands | |

    The last rows are C's operations: integer `divide` and `fmod` truncate, `minimum` and `maximum` are for
    integers, and what C leaves undefined is avoided by `arithmetic`. float16 is only moved and converted.
    The addresses of loads and stores count elements of the accessed dtype.
    """

    op: str
    dtype: DType
    lanes: int
    args: tuple["Var", ...]
    attr: Any
    depth: int
    """The number of loops around its definition."""


class Address(NamedTuple):
    """Element `base + offset` behind the kernel's pointer of that number."""

    pointer: int
    base: Var
    offset: int = 0


class Store(NamedTuple):
    address: Address
    value: Var


class Prefetch(NamedTuple):
    """A hint that an element will soon be used. The address may be out of bounds."""

    address: Address
    dtype: DType


class Stream(NamedTuple):
    """A copy of `length` elements, which passes the cache by for the whole lines that it writes."""

    target: Address
    source: Address
    length: Var
    dtype: DType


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
    """Runs `body` if a scalar condition holds. The body assigns no variable from outside it."""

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


class Builder:
    """Builds a kernel. Equal operations are made once, in the outermost loop that their operands allow."""

    def __init__(self, pointers: int, index_dtype: DType = INDEX) -> None:
        self.index_dtype = index_dtype
        self._pointers = pointers
        self._bodies: list[list[Statement]] = [[]]
        self._known: dict[Hashable, Var] = {}
        self._scratch: list[int] = []
        self._fences: dict[int, list[Var]] = {}

    def finish(self) -> Kernel:
        return Kernel(self._pointers, tuple(self._scratch), self._bodies[0])

    def scratch(self, nbytes: int) -> int:
        """A new pointer, to memory of the thread's own."""
        self._scratch.append(-(-nbytes // 64) * 64)
        return self._pointers + len(self._scratch) - 1

    def fence(self, pointer: int) -> None:
        """Make the loads that follow see what has been stored behind a pointer up to here."""
        self._fences[pointer] = [self._here("fence", INDEX, 1)]

    def constant(self, lanes: Array) -> Var:
        return self.emit("constant", lanes.dtype, len(lanes), attr=lanes.tobytes())

    def emit(self, op: str, dtype: DType, lanes: int, args: Sequence[Var] = (), attr: Hashable = None) -> Var:
        key = op, dtype, lanes, tuple(args), attr
        if key not in self._known:
            var = self._known[key] = Var(*key, depth=max((arg.depth for arg in args), default=0))
            self._bodies[var.depth].append(var)
        return self._known[key]

    @contextmanager
    def loop(self, start: Var | int, stop: Var | int) -> Iterator[Var]:
        counter = Var("index", self.index_dtype, 1, (), None, len(self._bodies))
        loop = Loop(counter, self.index(start), self.index(stop), [])
        self._bodies.append(loop.body)
        yield counter
        self._bodies.pop()
        self._bodies[-1].append(loop)

    @contextmanager
    def when(self, condition: Var) -> Iterator[None]:
        """Operations on values from outside still move out, unless those are `pinned` or loaded after a fence."""
        self._bodies.append([])
        yield
        body = self._bodies.pop()
        self._bodies[-1].append(When(condition, body))

    def pinned(self, value: Var) -> Var:
        """The same value, but what is computed from it stays here."""
        return self._here("current", value.dtype, value.lanes, value)

    def variable(self, initial: Var) -> Var:
        """A place that carries a value from one turn of a loop to the next."""
        variable = self._here("variable", initial.dtype, initial.lanes)
        self.assign(variable, initial)
        return variable

    def assign(self, variable: Var, value: Var) -> None:
        self._bodies[-1].append(Assign(variable, value))

    def current(self, variable: Var) -> Var:
        return self.pinned(variable)

    def _here(self, op: str, dtype: DType, lanes: int, *args: Var) -> Var:
        """An operation that is neither shared nor moved."""
        var = Var(op, dtype, lanes, args, None, len(self._bodies) - 1)
        self._bodies[-1].append(var)
        return var

    def units(self) -> AbstractContextManager[Var]:
        """The loop over the units of work that one call is given."""
        return self.loop(self.parameter("begin"), self.parameter("end"))

    def parameter(self, name: str) -> Var:
        return self.emit("parameter", self.index_dtype, 1, attr=name)

    def barrier(self, *pointers: int) -> None:
        """A fence for what any thread of the block has stored."""
        self._bodies[-1].append(Barrier())
        for pointer in pointers:
            self.fence(pointer)

    def setting(self, position: Var | int) -> Var:
        return self.emit("setting", INDEX, 1, [self.index(position)])

    def index(self, value: Var | int) -> Var:
        if isinstance(value, Var):
            return value
        return self.emit("constant", self.index_dtype, 1, attr=self.index_dtype.type(value).tobytes())

    def arithmetic(self, op: str, left: Var | int, right: Var | int) -> Var:
        """An operation on two indices."""
        operands = self.index(left), self.index(right)
        if op in ("add", "multiply"):
            known = [int(np.frombuffer(var.attr, var.dtype)[0]) for var in operands if var.op == "constant"]
            if len(known) == 2:
                return self.index(sum(known) if op == "add" else prod(known))
            if known == [int(op == "multiply")]:
                return next(var for var in operands if var.op != "constant")
        return self.emit(op, self.index_dtype, 1, operands)

    def digit(self, number: Var, counts: Sequence[int], axis: int) -> Var:
        """One coordinate of the point of that number, in C order, in a box."""
        inner = prod(counts[axis + 1 :])
        return self.arithmetic(
            "modulo", self.arithmetic("quotient", number, inner) if inner > 1 else number, counts[axis]
        )

    def linear(self, terms: Sequence[tuple[Var, Var | int]], start: Var | int = 0) -> Var:
        """`start` plus the sum of the products. Outer terms come first, so that their sum leaves inner loops."""
        total = start
        for var, factor in sorted(terms, key=lambda term: term[0].depth):
            if factor != 0:
                total = self.arithmetic("add", total, self.arithmetic("multiply", var, factor))
        return self.index(total)

    def load(self, address: Address, dtype: DType, lanes: int = 1) -> Var:
        args = [address.base, *self._fences.get(address.pointer, ())]
        return self.emit("load", dtype, lanes, args, (address.pointer, address.offset))

    def gather(self, pointer: int, nbytes: int, addresses: Var, dtype: DType, unit: int) -> Var:
        args = [addresses, *self._fences.get(pointer, ())]
        return self.emit("gather", dtype, addresses.lanes, args, (pointer, nbytes, unit))

    def store(self, address: Address, value: Var) -> None:
        self._bodies[-1].append(Store(address, value))

    def prefetch(self, address: Address, dtype: DType) -> None:
        self._bodies[-1].append(Prefetch(address, dtype))

    def stream(self, target: Address, source: Address, length: Var, dtype: DType) -> None:
        self._bodies[-1].append(Stream(target, source, length, dtype))

    def shuffle(self, lanes: Sequence[tuple[Var, int]]) -> Var:
        """A vector of the given lanes, which come from at most two others."""
        sources = list(dict.fromkeys(var for var, _ in lanes))
        first = sources[0]
        mask = tuple([lane if var is first else first.lanes + lane for var, lane in lanes])
        if mask == tuple(range(first.lanes)):
            return first
        return self.emit("shuffle", first.dtype, len(mask), sources, mask)
