"""Kernels of vectors as C functions. A vector is one register, or several if it is wider than the machine's."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from regionc.codegen.c.code import Code
from regionc.codegen.c.expressions import Expressions
from regionc.codegen.c.registers import INT32, Lane, Register, Registers, signed, unsigned
from regionc.codegen.c.render import Renderer, statements_in
from regionc.codegen.form.kernel import (
    Address,
    Constant,
    Gather,
    Kernel,
    Load,
    Prefetch,
    Require,
    Shuffle,
    Skew,
    Statement,
    Store,
    Stream,
    Var,
)
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import BOOL, DType

_Vector: TypeAlias = list[Register]
"""Registers with equal numbers of lanes. Conditions are masks, as wide as what they were made from."""


class VectorRenderer(Renderer):
    prefetches = True

    def __init__(
        self, code: Code, expressions: Expressions, kernel: Kernel, registers: type[Registers], nbytes: int
    ) -> None:
        super().__init__(code, expressions, kernel)
        self._registers, self._nbytes = registers(self), nbytes
        self._vectors: dict[Var, _Vector] = {}

    def body(self) -> None:
        super().body()
        if any(map(_streams, statements_in(self.kernel.body))):
            self._registers.finish_streams()

    def statement(self, statement: Statement) -> None:
        match statement:
            case Prefetch(address, dtype):
                # The address may be out of bounds, where a pointer may not go.
                body = "__builtin_prefetch((const void *)((uintptr_t)p + (uintptr_t)at), 0, 2);"
                name = self.expressions.helper("void", "prefetch", "const uint8_t *p, int64_t at", body)
                self.code.line(f"{name}(p{address.pointer}, {self._in_bytes(address, dtype)});")
            case Store(address, value, streams=True):
                for k, register in enumerate(self._vectors[value]):
                    place = address._replace(offset=address.offset + k * register.lanes)
                    self._registers.store_past_cache(
                        f"p{place.pointer} + {self._in_bytes(place, value.dtype)}", register
                    )
            case Stream(target, source, length, dtype, line):
                to, origin = (f"p{at.pointer} + {self._in_bytes(at, dtype)}" for at in (target, source))
                self._registers.stream(to, origin, f"{self.values[length]} * {dtype.itemsize}", line)
            case _:
                super().statement(statement)

    def define(self, var: Var) -> None:
        if var.lanes > 1:
            self._vectors[var] = self._vector(var)
        elif isinstance(var, Skew):
            self.values[var] = self.named(var.dtype, f"(int64_t)((uintptr_t)p{var.pointer} % {var.line})")
        elif not var.args or var.args[0].lanes == 1:
            super().define(var)
        elif isinstance(var, Shuffle):
            register, lane = _lanes(self._vectors[var.args[0]])[var.places[0]]
            self.values[var] = self.named(var.dtype, register.lane(lane))
        elif var.op == "bitcast":
            (register,) = self._vectors[var.args[0]]
            self.values[var] = self.named(var.dtype, self._registers.viewed(register, var.dtype).lane(0))
        elif isinstance(var, Require):
            self.raise_flag(var.flag, self._any([self._registers.like(x, f"~{x}") for x in self._vectors[var.args[0]]]))
        else:
            assert var.op == "any", var.op
            self.values[var] = self.named(BOOL, self._any(self._vectors[var.args[0]]))

    def assign(self, variable: Var, value: Var) -> None:
        if variable.lanes == 1:
            super().assign(variable, value)
            return
        places = self._vectors[variable]
        for place, register in zip(places, self._as(value, places[0].dtype), strict=True):
            self.code.line(f"{place} = {register};")

    def store(self, address: Address, value: Var) -> None:
        if value.lanes == 1:
            super().store(address, value)
            return
        for k, register in enumerate(self._vectors[value]):
            self._registers.store(self._place(address, k * register.lanes), register)

    def _vector(self, var: Var) -> _Vector:
        registers, dtype = self._registers, self._held_as(var)
        lanes = self._lanes_each(var.lanes, dtype)
        starts = range(0, var.lanes, lanes)
        match var:
            case Constant():
                return [self._constant(var, slice(start, start + lanes)) for start in starts]
            case Load():
                return [registers.load(self._place(var.address, start), dtype, lanes) for start in starts]
            case Gather():
                loads = self._gathered(var)
                return [registers.of_lanes(dtype, loads[start : start + lanes]) for start in starts]
            case Shuffle(args=(scalar,)) if scalar.lanes == 1:
                return self._as(scalar, dtype, lanes) * len(starts)
            case Shuffle():
                sources = [lane for arg in var.args for lane in _lanes(self._as(arg, dtype, lanes))[: arg.lanes]]
                return self._joined([sources[place] for place in var.places], lanes)
            case Var(op="variable"):
                vector = [Register(self.fresh("v"), dtype, lanes) for _ in starts]
                self.code.line(f"{registers.type(dtype, lanes)} {', '.join(map(str, vector))};")
                return vector
            case Var(op="current"):
                return [registers.like(x, str(x)) for x in self._vectors[var.args[0]]]
            case Var(op="bitcast"):
                return [registers.viewed(x, dtype) for x in self._vectors[var.args[0]]]
            case Var(op="convert"):
                return self._converted(var)
        return self._operation(var)

    def _held_as(self, var: Var) -> DType:
        """The dtype of its registers."""
        if var in self._vectors:
            return self._vectors[var][0].dtype
        if var.dtype != BOOL:
            return unsigned(2) if var.dtype == np.float16 else var.dtype
        if var.args and var.args[-1].lanes > 1:
            return signed(self._held_as(var.args[-1]).itemsize)
        return signed(min(4, max(1, self._nbytes // var.lanes)))

    def _lanes_each(self, lanes: int, dtype: DType) -> int:
        return min(lanes, self._nbytes // dtype.itemsize)

    def _as(self, var: Var, dtype: DType, lanes: int = 1) -> _Vector:
        """In registers of that dtype, which only a condition may have yet to take. A scalar fills so many lanes."""
        if var.lanes > 1:
            return self._resized(self._vectors[var], dtype)
        scalar = f"{self.values[var]} ? -1 : 0" if var.dtype == BOOL else self.values[var]
        return [self._registers.splat(scalar, dtype, lanes)]

    def _constant(self, var: Constant, part: slice) -> Register:
        """Its padding repeats its lanes, so that it is still a divisor or a count."""
        dtype, values = self._held_as(var), var.values[part]
        values = -values.astype(dtype) if var.dtype == BOOL else values.view(dtype)
        if values.tobytes() == values[:1].tobytes() * len(values):
            return self._registers.splat(self.expressions.literal(values[0]), dtype, len(values))
        filled = np.resize(values, Register("", dtype, len(values)).slots)
        return self._registers.of_lanes(dtype, list(map(self.expressions.literal, filled)))._replace(lanes=len(values))

    def _gathered(self, var: Gather) -> list[str]:
        """A load for each lane. No address is negative, and an unsigned one needs no widening."""
        load, (addresses, *_) = self.expressions.loader(var.dtype), var.args
        vector = [self._registers.viewed(x, unsigned(x.dtype.itemsize)) for x in self._vectors[addresses]]
        place = f"p{var.pointer} + {{}}, 0" if var.unit == 1 else f"p{var.pointer}, {{}}"
        return [f"{load}({place.format(x.lane(k))})" for x, k in _lanes(vector)]

    def _operation(self, var: Var) -> _Vector:
        dtype = self._held_as(var.args[-1] if var.op in COMPARISONS else var)
        if var.op == "where" and (extreme := _extreme(var)):
            pairs = zip(self._vectors[var.args[1]], self._vectors[var.args[2]], strict=True)
            return [self._registers.extreme(extreme, *pair) for pair in pairs]
        args = [self._as(arg, signed(dtype.itemsize) if arg.dtype == BOOL else dtype) for arg in var.args]
        if var.op in COMPARISONS and var.args[0].dtype == BOOL:  # true is the greater
            args = [[self._registers.viewed(x, unsigned(dtype.itemsize)) for x in arg] for arg in args]
        return [self._registers.operation(var, each) for each in zip(*args, strict=True)]

    def _converted(self, var: Var) -> _Vector:
        registers, (arg,) = self._registers, var.args
        vector = self._vectors[arg]
        if var.dtype == BOOL:
            return [registers.compare("not_equal", x, registers.like(x, "{0}")) for x in vector]
        if arg.dtype == BOOL:
            vector = [registers.like(x, f"-{x}") for x in self._resized(vector, signed(var.dtype.itemsize))]
        elif _is_low_bits(arg) and var.dtype.itemsize >= 4:  # as of a gathered word, which need not be packed first
            words = (registers.like(x, f"{x} & {np.iinfo(arg.dtype).max}") for x in self._vectors[arg.args[0]])
            vector = [registers.viewed(x, INT32) for x in words]
        if np.float16 not in (arg.dtype, var.dtype):
            return self._resized(vector, var.dtype)
        parts = self._joined(_lanes(vector), self._lanes_each(var.lanes, np.dtype(np.float32)))
        converted = [registers.convert_lanes(x, arg.dtype, var.dtype) for x in parts]
        return self._joined(_lanes(converted), self._lanes_each(var.lanes, var.dtype))

    def _resized(self, vector: _Vector, dtype: DType) -> _Vector:
        """Converted, in parts that fit a register both before and after."""
        if vector[0].dtype == dtype:
            return vector
        lanes = _lanes(vector)
        parts = self._joined(lanes, self._lanes_each(vector[0].lanes, dtype))
        converted = [self._registers.convert(x, dtype) for x in parts]
        return self._joined(_lanes(converted), self._lanes_each(len(lanes), dtype))

    def _joined(self, lanes: Sequence[Lane], each: int) -> _Vector:
        return [self._registers.shuffle(lanes[start : start + each]) for start in range(0, len(lanes), each)]

    def _any(self, masks: _Vector) -> str:
        first = masks[0]
        return self._registers.any(self._registers.like(first, " | ".join(map(str, masks))) if masks[1:] else first)

    def _place(self, address: Address, lane: int) -> str:
        return f"p{address.pointer}, {self.position(address._replace(offset=address.offset + lane))}"

    def _in_bytes(self, address: Address, dtype: DType) -> str:
        return f"(int64_t){dtype.itemsize} * ({self.position(address)})"


def _streams(statement: Statement) -> bool:
    return isinstance(statement, Stream) or (isinstance(statement, Store) and statement.streams)


def _lanes(vector: _Vector) -> list[Lane]:
    return [(register, lane) for register in vector for lane in range(register.lanes)]


def _is_low_bits(var: Var) -> bool:
    """Whether it is 32-bit integers cut down to unsigned ones."""
    return var.op == "convert" and var.dtype in (np.uint8, np.uint16) and var.args[0].dtype in (np.int32, np.uint32)


def _extreme(choice: Var) -> str | None:
    """Whether a choice between two numbers takes their `minimum` or their `maximum`."""
    condition, *numbers = choice.args
    if choice.dtype == BOOL or list(condition.args) != numbers:
        return None
    return {"less": "minimum", "greater": "maximum"}.get(condition.op)
