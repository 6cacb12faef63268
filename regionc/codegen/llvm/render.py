"""Kernels as LLVM functions.

Each is `void (i64* bases, i64* record, i64 begin, i64 end, i8* scratch)`. The record holds a (slot, byte offset)
pair for each pointer, which is then `bases[slot] + offset`, and after those the settings. Below slot 0 are
the run and its `poll` function. A long loop calls that now and then, and returns if it gives true.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from llvmlite import ir

from regionc.codegen.form.kernel import (
    Address,
    Assign,
    Constant,
    Gather,
    Kernel,
    Load,
    Loop,
    Parameter,
    Prefetch,
    Require,
    Skew,
    Statement,
    Store,
    Stream,
    Var,
    When,
)
from regionc.codegen.llvm.gather import gather
from regionc.codegen.llvm.machine import Machine
from regionc.codegen.llvm.operations import I1, I8, I32, I64, call, exact_constant, operation, type_of
from regionc.codegen.llvm.polling import turns_between_polls
from regionc.codegen.llvm.stream import store_past_cache, stream
from regionc.codegen.llvm.truncation import truncation
from regionc.errors import RegioncError
from regionc.ir.types import DType

POINTER = ir.PointerType()
KERNEL = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, I64, I64, POINTER])
POLL = ir.FunctionType(I1, [POINTER])
RUN_SLOT, POLL_SLOT = -2, -1
SCRATCH_SLOT = -1
"""In a record it stands for the running thread's scratch, as no pointer is based on `poll`."""


def render(kernels: Sequence[Kernel], machine: Machine) -> ir.Module:
    """A module with the functions `k0`, `k1` and so on. No text of the user's enters it."""
    module = ir.Module()
    for number, kernel in enumerate(kernels):
        _Renderer(ir.Function(module, KERNEL, f"k{number}"), kernel, machine)
    return module


def word_at(b: ir.IRBuilder, table: ir.Value, position: Any) -> ir.Value:
    """The address of an entry in a table of 64-bit integers."""
    return b.gep(table, [I64(position) if isinstance(position, int) else position], source_etype=I64)


def _assigned(body: list[Statement]) -> Iterator[Var]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement.variable
        elif isinstance(statement, Loop | When):
            yield from _assigned(statement.body)


class _Renderer:
    def __init__(self, function: ir.Function, kernel: Kernel, machine: Machine) -> None:
        self._machine = machine
        function.attributes.add("nounwind")
        bases, record, begin, end, scratch = function.args
        b = self._b = ir.IRBuilder(function.append_basic_block())
        self._sink = b.alloca(I64)
        self._sink.type = POINTER
        self._bases = bases
        self._parameters = {"begin": begin, "end": end}
        self._settings = word_at(b, record, 2 * kernel.pointers)
        self._pointers = []
        for k in range(kernel.pointers):
            slot, offset = (b.load(word_at(b, record, 2 * k + part), typ=I64) for part in (0, 1))
            shared = b.load(word_at(b, bases, slot), typ=I64)
            base = b.select(b.icmp_signed("==", slot, I64(SCRATCH_SLOT)), b.ptrtoint(scratch, I64), shared)
            self._pointers.append(b.inttoptr(b.add(base, offset), POINTER))
        self._pointers += [b.gep(scratch, [I64(at)], source_etype=I8) for at in accumulate(kernel.scratch, initial=0)]
        self._values: dict[Var, Any] = {}
        self._has_streamed = False
        self._statements(kernel.body)
        if self._has_streamed:  # such stores are not ordered with the one that tells other threads they are done
            call(b, "llvm.x86.sse.sfence", ir.VoidType())
        b.ret_void()

    def _statements(self, body: list[Statement]) -> None:
        for statement in body:
            match statement:
                case Var(op="variable"):
                    pass
                case Var():
                    self._values[statement] = self._operation(statement, *(self._values[a] for a in statement.args))
                case Assign(variable, value):
                    self._values[variable] = self._values[value]
                case Store(address, value, streams=True):
                    target, size = self._address(address, value.dtype), value.lanes * value.dtype.itemsize
                    store_past_cache(self._b, self._values[value], target, size)
                    self._has_streamed = True
                case Store(address, value):
                    self._b.store(self._values[value], self._address(address, value.dtype), align=1)
                case Prefetch(address, dtype):
                    # Into the second-level cache, where a block's many streams do not evict each other.
                    where = self._address(address, dtype)
                    call(self._b, "llvm.prefetch.p0", ir.VoidType(), where, I32(0), I32(2), I32(1))
                case Stream(target, source, length, dtype, line):
                    nbytes = self._b.mul(self._values[length], I64(dtype.itemsize))
                    stream(self._b, self._address(target, dtype), self._address(source, dtype), nbytes, line)
                    self._has_streamed = True
                case When():
                    self._when(statement)
                case Loop():
                    self._loop(statement)

    def _when(self, when: When) -> None:
        b, values = self._b, self._values
        before, skipped = b.block, {var: values[var] for var in _assigned(when.body) if var in values}
        with b.if_then(values[when.condition]):
            self._statements(when.body)
            last = b.block
        for var, value in skipped.items():
            phi = b.phi(value.type)
            phi.add_incoming(value, before)
            phi.add_incoming(values[var], last)
            values[var] = phi

    def _loop(self, loop: Loop) -> None:
        b, start, stop = self._b, self._values[loop.start], self._values[loop.stop]
        turns = turns_between_polls(loop)

        def turn(counter: Any) -> None:
            self._values[loop.counter] = counter
            self._statements(loop.body)

        def turns_then_poll(first: Any) -> None:
            self._repeat(loop, first, call(b, "llvm.smin.i64", I64, b.add(first, I64(turns)), stop), 1, turn)
            self._poll()

        if turns is None:
            self._repeat(loop, start, stop, 1, turn)
        else:
            self._repeat(loop, start, stop, turns, turns_then_poll)

    def _repeat(self, loop: Loop, start: Any, stop: Any, step: int, body: Callable[[Any], None]) -> None:
        """Run `body` at least once, and carry the variables that the loop assigns from turn to turn."""
        b, values = self._b, self._values
        before, block = b.block, b.append_basic_block()
        b.branch(block)
        b.position_at_end(block)
        counter = b.phi(I64)
        counter.add_incoming(start, before)
        phis = {}
        for var in dict.fromkeys(_assigned(loop.body)):
            if var in values:
                phis[var] = b.phi(values[var].type)
                phis[var].add_incoming(values[var], before)
                values[var] = phis[var]
        body(counter)
        following = b.add(counter, I64(step), flags=["nsw"])
        counter.add_incoming(following, b.block)
        for var, phi in phis.items():
            phi.add_incoming(values[var], b.block)
        after = b.append_basic_block()
        b.cbranch(b.icmp_signed("<", following, stop), block, after)
        b.position_at_end(after)

    def _poll(self) -> None:
        b = self._b
        poll = b.load(word_at(b, self._bases, POLL_SLOT), typ=I64)
        run = b.load(word_at(b, self._bases, RUN_SLOT), typ=POINTER)
        with b.if_then(b.call(b.inttoptr(poll, ir.PointerType(POLL)), [run]), likely=False):
            b.ret_void()

    def _address(self, address: Address, dtype: DType) -> ir.Value:
        element = ir.IntType(8 * dtype.itemsize)
        start = self._b.gep(self._pointers[address.pointer], [self._values[address.base]], source_etype=element)
        return self._b.gep(start, [I64(address.offset)], source_etype=element) if address.offset else start

    def _operation(self, var: Var, *args: Any) -> Any:
        b = self._b
        match var:
            case Parameter():
                return self._parameters[var.name]
            case Skew():
                return b.urem(b.ptrtoint(self._pointers[var.pointer], I64), I64(var.line))
            case Constant():
                return exact_constant(b, var.values)
            case Load():
                return b.load(self._address(var.address, var.dtype), typ=type_of(var.dtype, var.lanes), align=1)
            case Gather():
                nbytes = self._values[var.nbytes] if isinstance(var.nbytes, Var) else None
                return gather(b, var, self._pointers[var.pointer], args[0], nbytes, self._machine)
            case Require():
                holds = b.bitcast(args[0], ir.IntType(var.args[0].lanes))
                # A branch would end the block, and LLVM combines loads and shuffles only within one.
                everywhere = b.icmp_signed("==", holds, holds.type(-1))
                b.store(I64(1), b.select(everywhere, self._sink, self._pointers[var.flag]))
                return None
        match var.op:
            case "setting":
                return b.load(word_at(b, self._settings, args[0]), typ=I64)
            case "current":
                return args[0]
            case "fence":  # statements are rendered in their order
                return None
            case "where" if (cast := truncation(b, var, self._values, self._machine)) is not None:
                return cast
            case "convert" if np.float16 in (var.dtype, var.args[0].dtype) and not self._machine.converts_float16:
                raise RegioncError("native float16 arithmetic needs a processor with F16C; use backend='numpy'")
        return operation(b, var, args)
