"""The builder that kernels are written with."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial, reduce
from math import prod

from regionc.codegen.form.kernel import (
    INDEX,
    Address,
    Assign,
    Barrier,
    Constant,
    Gather,
    Kernel,
    Load,
    Loop,
    Parameter,
    Prefetch,
    Require,
    Shuffle,
    Skew,
    Statement,
    Store,
    Stream,
    Var,
    When,
)
from regionc.codegen.form.settings import fixed_part, is_open, open_parts
from regionc.ir.types import BOOL, Array, DType


class Builder:
    """Builds a kernel. Equal operations are made once, in the outermost loop that their operands allow.

    An index, a count, a factor or an offset may be an open number.
    """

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
        return self._shared(Constant, "constant", lanes.dtype, len(lanes), (), lanes.tobytes())

    def emit(self, op: str, dtype: DType, lanes: int, args: Sequence[Var] = ()) -> Var:
        return self._shared(Var, op, dtype, lanes, tuple(args))

    def _shared(
        self, kind: Callable[..., Var], op: str, dtype: DType, lanes: int, args: tuple[Var, ...], *fields: Hashable
    ) -> Var:
        key = op, dtype, lanes, args, fields
        var = self._known.get(key)
        if var is None:
            depth = max([arg.depth for arg in args], default=0)
            var = self._known[key] = kind(op, dtype, lanes, args, depth, *fields)
            self._bodies[depth].append(var)
        return var

    @contextmanager
    def loop(self, start: Var | int, stop: Var | int) -> Iterator[Var]:
        counter = Var("index", self.index_dtype, 1, (), len(self._bodies))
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
        var = Var(op, dtype, lanes, args, len(self._bodies) - 1)
        self._bodies[-1].append(var)
        return var

    def units(self) -> AbstractContextManager[Var]:
        """The loop over the units of work that one call is given."""
        return self.loop(self.parameter("begin"), self.parameter("end"))

    def parameter(self, name: str) -> Var:
        return self._shared(Parameter, "parameter", self.index_dtype, 1, (), name)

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
        if is_open(value):
            return self.linear([(self.setting(k), factor) for k, factor in open_parts(value)], fixed_part(value))
        return self._shared(Constant, "constant", self.index_dtype, 1, (), self.index_dtype.type(value).tobytes())

    def arithmetic(self, op: str, left: Var | int, right: Var | int) -> Var:
        """An operation on two indices."""
        operands = self.index(left), self.index(right)
        if op in ("add", "multiply"):
            known = [int(var.values[0]) for var in operands if isinstance(var, Constant)]
            if len(known) == 2:
                return self.index(sum(known) if op == "add" else prod(known))
            if known == [0 if op == "add" else 1]:
                return next(var for var in operands if not isinstance(var, Constant))
        return self.emit(op, self.index_dtype, 1, operands)

    def product(self, factors: Sequence[int]) -> Var:
        return reduce(partial(self.arithmetic, "multiply"), factors, self.index(1))

    def coordinate(self, number: Var, counts: Sequence[int], axis: int) -> Var:
        """One coordinate of the point of that number, in C order, in a box."""
        if any(map(is_open, counts)):  # a quotient and its remainder then share one division
            outer = reduce(partial(self.arithmetic, "quotient"), counts[:axis:-1], number)
            return self.arithmetic("modulo", outer, counts[axis]) if axis else outer
        inner = prod(counts[axis + 1 :])
        outer = self.arithmetic("quotient", number, inner) if inner > 1 else number
        return self.arithmetic("modulo", outer, counts[axis])

    def coordinates(self, number: Var, counts: Sequence[int]) -> list[Var]:
        return [self.coordinate(number, counts, axis) for axis in range(len(counts))]

    def dot(self, index: Sequence[Var], strides: Sequence[int], start: Var | int = 0) -> Var:
        return self.linear(list(zip(index, strides, strict=True)), start)

    def linear(self, terms: Sequence[tuple[Var, Var | int]], start: Var | int = 0) -> Var:
        """`start` plus the sum of the products. Outer terms come first, so that their sum leaves inner loops."""
        total = start
        for var, factor in sorted(terms, key=lambda term: term[0].depth):
            if factor != 0:
                total = self.arithmetic("add", total, self.arithmetic("multiply", var, factor))
        return self.index(total)

    def load(self, address: Address, dtype: DType, lanes: int = 1) -> Var:
        address = self.closed(address)
        args = (address.base, *self._fences.get(address.pointer, ()))
        return self._shared(Load, "load", dtype, lanes, args, address.pointer, address.offset)

    def gather(self, pointer: int, nbytes: int, addresses: Var, dtype: DType, unit: int) -> Var:
        size = self.index(nbytes) if is_open(nbytes) else nbytes
        args = (addresses, *self._fences.get(pointer, ()))
        return self._shared(Gather, "gather", dtype, addresses.lanes, args, pointer, size, unit)

    def require(self, condition: Var, flag: int) -> None:
        self._shared(Require, "require", BOOL, 1, (condition,), flag)

    def skew(self, pointer: int, line: int) -> Var:
        return self._shared(Skew, "skew", self.index_dtype, 1, (), pointer, line)

    def store(self, address: Address, value: Var, *, streams: bool = False) -> None:
        self._bodies[-1].append(Store(self.closed(address), value, streams))

    def prefetch(self, address: Address, dtype: DType) -> None:
        self._bodies[-1].append(Prefetch(self.closed(address), dtype))

    def stream(self, target: Address, source: Address, length: Var, dtype: DType, line: int) -> None:
        self._bodies[-1].append(Stream(self.closed(target), source, length, dtype, line))

    def closed(self, address: Address) -> Address:
        """The same address, with all that is open in its base."""
        if not is_open(address.offset):
            return address
        offset = fixed_part(address.offset)
        return Address(address.pointer, self.arithmetic("add", address.base, address.offset - offset), offset)

    def shuffle(self, lanes: Sequence[tuple[Var, int]]) -> Var:
        """A vector of the given lanes, which come from at most two others."""
        sources = tuple(dict.fromkeys(var for var, _ in lanes))
        first = sources[0]
        mask = tuple([lane if var is first else first.lanes + lane for var, lane in lanes])
        if mask == tuple(range(first.lanes)):
            return first
        return self._shared(Shuffle, "shuffle", first.dtype, len(mask), sources, mask)
