"""Indexed vector reads.

A hardware gather costs a cycle or more a lane. But the lanes of a resize lie close together, and then two plain
loads and one permute fetch them all. Each gather tests for that as it runs, on machines that have the permute.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from regionc.codegen.form.kernel import Gather
from regionc.codegen.llvm.machine import Machine
from regionc.codegen.llvm.operations import I1, I8, I32, I64, call, constant, mask, splat, suffix, type_of

_WINDOW_BYTES = 128
_LANES = 16
_WORDS = ir.VectorType(I32, _LANES)


def gather(b: ir.IRBuilder, var: Gather, pointer: Any, addresses: Any, nbytes: Any, machine: Machine) -> Any:
    """`nbytes` is the value of `var.nbytes`, if that is a variable."""
    unit = var.unit
    permutes = ("avx512vbmi" if unit == 1 else "avx512f") in machine.features
    is_short = isinstance(var.nbytes, int) and var.nbytes < _WINDOW_BYTES
    if is_short or not (permutes and addresses.type == _WORDS and var.dtype.itemsize == 4):
        return _scattered(b, var, pointer, addresses)
    if isinstance(var.nbytes, int):
        last = I32((var.nbytes - _WINDOW_BYTES) // unit)
    else:  # if there is no room for a window, every lane is far from it
        room = b.sub(b.trunc(nbytes, I32), I32(_WINDOW_BYTES))
        last = b.select(b.icmp_signed("<", room, I32(0)), I32(-_WINDOW_BYTES), b.udiv(room, I32(unit)))

    # Bytes come in pixels and are read when shrinking, so each half of the lanes gets a window of its own.
    groups = [(0, 7), (8, 15)] if unit == 1 else [(0, 15)]
    starts = []
    for ends in groups:
        lowest = call(b, "llvm.smin.i32", I32, *(b.extract_element(addresses, I32(lane)) for lane in ends))
        starts.append(call(b, "llvm.smin.i32", I32, lowest, last))
    places = b.sub(addresses, _by_halves(b, [splat(b, start, _LANES) for start in starts]))
    far = b.icmp_unsigned(">", places, _filled((_WINDOW_BYTES - 4) // unit))
    with b.if_else(b.icmp_unsigned("==", b.bitcast(far, ir.IntType(_LANES)), ir.IntType(_LANES)(0)), likely=True) as (
        near,
        apart,
    ):
        with near:
            words = _by_halves(b, [_permuted(b, pointer, start, places, unit) for start in starts])
            incoming = [(b.bitcast(words, type_of(var.dtype, _LANES)), b.block)]
        with apart:
            incoming.append((_scattered(b, var, pointer, addresses), b.block))
    result = b.phi(incoming[0][0].type)
    for value, block in incoming:
        result.add_incoming(value, block)
    return result


def _filled(value: int) -> ir.Constant:
    return constant(np.full(_LANES, value, np.int32))


def _by_halves(b: ir.IRBuilder, vectors: list[Any]) -> Any:
    if len(vectors) == 1:
        return vectors[0]
    return b.shuffle_vector(*vectors, mask((*range(8), *range(24, 32))))


def _permuted(b: ir.IRBuilder, pointer: Any, start: Any, places: Any, unit: int) -> Any:
    first = b.mul(b.sext(start, I64), I64(unit))
    type = ir.VectorType(I8, 64) if unit == 1 else _WORDS
    low, high = (b.load(b.gep(pointer, [b.add(first, I64(at))], source_etype=I8), typ=type, align=1) for at in (0, 64))
    if unit != 1:
        return call(b, "llvm.x86.avx512.vpermi2var.d.512", type, low, places, high)
    spread = b.shuffle_vector(*[b.bitcast(places, type)] * 2, mask(tuple(k - k % 4 for k in range(64))))
    each_byte = b.add(spread, constant(np.arange(64, dtype=np.uint8) % 4))
    return b.bitcast(call(b, "llvm.x86.avx512.vpermi2var.qi.512", type, low, each_byte, high), _WORDS)


class _Addresses(ir.Instruction):  # type: ignore[misc]
    """`getelementptr` with a vector of indices, which llvmlite's builder lacks."""

    def __init__(self, block: ir.Block, pointer: Any, indices: Any, unit: int) -> None:
        super().__init__(block, ir.VectorType(pointer.type, indices.type.count), "getelementptr", [pointer, indices])
        self._element = ir.IntType(8 * unit)

    def descr(self, text: list[str]) -> None:
        operands = ", ".join(f"{operand.type} {operand.get_reference()}" for operand in self.operands)
        text.append(f"getelementptr {self._element}, {operands}\n")


def _scattered(b: ir.IRBuilder, var: Gather, pointer: Any, addresses: Any) -> Any:
    type = type_of(var.dtype, var.lanes)
    pointers = _Addresses(b.block, pointer, addresses, var.unit)
    b._insert(pointers)
    every = ir.VectorType(I1, var.lanes)([1] * var.lanes)
    name = f"llvm.masked.gather.{suffix(type)}.{suffix(pointers.type)}"
    return call(b, name, type, pointers, I32(1), every, type(ir.Undefined))
