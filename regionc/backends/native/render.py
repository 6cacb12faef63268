"""Kernels as LLVM functions.

Each is `void (i64* bases, i64* record, i64 begin, i64 end)`. The record holds a (slot, byte offset) pair for each
pointer, which is then `bases[slot] + offset`, and after those the settings.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from regionc.backends.loops.kernel import Address, Assign, Kernel, Loop, Prefetch, Statement, Store, Var
from regionc.graph.types import DType

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
POINTER = ir.PointerType()
KERNEL = ir.FunctionType(ir.VoidType(), [POINTER, POINTER, I64, I64])


def render(kernels: Sequence[Kernel]) -> ir.Module:
    """A module with the functions `k0`, `k1` and so on. No text of the user's enters it."""
    module = ir.Module()
    for number, kernel in enumerate(kernels):
        _Renderer(ir.Function(module, KERNEL, f"k{number}"), kernel)
    return module


def word_at(b: ir.IRBuilder, table: ir.Value, position: Any) -> ir.Value:
    """The address of an entry in a table of 64-bit integers."""
    return b.gep(table, [I64(position) if isinstance(position, int) else position], source_etype=I64)


def _type(dtype: DType, lanes: int) -> ir.Type:
    element = ir.IntType(8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


@lru_cache(maxsize=512)
def _mask(lanes: tuple[int, ...]) -> ir.Constant:
    return ir.Constant(ir.VectorType(I32, len(lanes)), lanes)


def _assigned(body: list[Statement]) -> Iterator[Var]:
    for statement in body:
        if isinstance(statement, Assign):
            yield statement.variable
        elif isinstance(statement, Loop):
            yield from _assigned(statement.body)


class _Renderer:
    def __init__(self, function: ir.Function, kernel: Kernel) -> None:
        function.attributes.add("nounwind")
        bases, record, begin, end = function.args
        b = self._b = ir.IRBuilder(function.append_basic_block())
        self._parameters = {"begin": begin, "end": end}
        self._settings = word_at(b, record, 2 * kernel.pointers)
        self._pointers = []
        for k in range(kernel.pointers):
            slot, offset = (b.load(word_at(b, record, 2 * k + part), typ=I64) for part in (0, 1))
            self._pointers.append(b.inttoptr(b.add(b.load(word_at(b, bases, slot), typ=I64), offset), POINTER))
        self._values: dict[Var, Any] = {}
        self._statements(kernel.body)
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
                case Store(address, value):
                    self._b.store(self._values[value], self._address(address, value.dtype), align=1)
                case Prefetch(address, dtype):
                    signature = ir.FunctionType(ir.VoidType(), [POINTER, I32, I32, I32])
                    hint = self._b.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
                    # Into the second-level cache, where a block's many streams do not evict each other.
                    self._b.call(hint, [self._address(address, dtype), I32(0), I32(2), I32(1)])
                case Loop():
                    self._loop(statement)

    def _loop(self, loop: Loop) -> None:
        b, values = self._b, self._values
        before, block = b.block, b.append_basic_block()
        b.branch(block)
        b.position_at_end(block)
        values[loop.counter] = values[loop.start]
        phis = {}
        for var in dict.fromkeys([loop.counter, *_assigned(loop.body)]):
            if var in values:
                phis[var] = b.phi(values[var].type)
                phis[var].add_incoming(values[var], before)
                values[var] = phis[var]
        self._statements(loop.body)
        values[loop.counter] = b.add(phis[loop.counter], I64(1), flags=["nsw"])
        for var, phi in phis.items():
            phi.add_incoming(values[var], b.block)
        after = b.append_basic_block()
        b.cbranch(b.icmp_signed("<", values[loop.counter], values[loop.stop]), block, after)
        b.position_at_end(after)

    def _address(self, address: Address, dtype: DType) -> ir.Value:
        element = ir.IntType(8 * dtype.itemsize)
        start = self._b.gep(self._pointers[address.pointer], [self._values[address.base]], source_etype=element)
        return self._b.gep(start, [I64(address.offset)], source_etype=element) if address.offset else start

    def _operation(self, var: Var, *args: Any) -> Any:
        b, type = self._b, _type(var.dtype, var.lanes)
        match var.op:
            case "parameter":
                return self._parameters[var.attr]
            case "setting":
                return b.load(word_at(b, self._settings, args[0]), typ=I64)
            case "constant":
                lanes = np.frombuffer(var.attr, var.dtype).tolist()
                return ir.Constant(type, lanes if var.lanes > 1 else lanes[0])
            case "current":
                return args[0]
            case "load":
                pointer, offset = var.attr
                return b.load(self._address(Address(pointer, var.args[0], offset), var.dtype), typ=type, align=1)
            case "shuffle":
                return self._shuffle(var, args)
            case "quotient":
                return b.udiv(*args)
            case "modulo":
                return b.urem(*args)
            case "add":
                return b.add(*args)
            case "multiply":
                return b.mul(*args)
            case "minimum":
                return b.select(b.icmp_signed("<", *args), *args)
        raise NotImplementedError(var.op)

    def _shuffle(self, var: Var, args: Sequence[Any]) -> Any:
        if var.lanes == 1:
            return self._b.extract_element(args[0], I32(var.attr[0]))
        first = var.args[0].lanes
        width = max(2, *(source.lanes for source in var.args))
        sources = [self._widen(value, source.lanes, width) for source, value in zip(var.args, args, strict=True)]
        mask = tuple([lane if lane < first else lane - first + width for lane in var.attr])
        return self._b.shuffle_vector(sources[0], sources[-1], _mask(mask))

    def _widen(self, value: Any, lanes: int, width: int) -> Any:
        """LLVM shuffles two vectors of one type."""
        if lanes == 1:
            return self._b.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, I32(0))
        if lanes == width:
            return value
        return self._b.shuffle_vector(
            value, value.type(ir.Undefined), _mask(tuple(min(k, lanes) for k in range(width)))
        )
