"""Recognising a long list of arrays by their headers, in one native call.

Python makes two tuples for each array's shape and strides, and takes longer over those than a short array takes to
copy. A table starts with the address of the class `ndarray`. Then it has, for each array, the address of its dtype,
its rank, and each axis's extent and stride.
"""

import ctypes
from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
from llvmlite import ir

from regionc.codegen.llvm.function import Function
from regionc.codegen.llvm.machine import LoadedCode, host
from regionc.codegen.llvm.operations import I32, I64
from regionc.codegen.llvm.render import POINTER, word_at
from regionc.ir.types import Array
from regionc.runtime.native.disk import cached_code

_TYPE, _DATA, _RANK, _SHAPE, _STRIDES, _BASE, _DTYPE = (object.__basicsize__ // 8 + k for k in range(-1, 6))
"""In words. The type ends Python's object header, and the rest follows in NumPy's stable ABI."""


class Headers:
    """The shapes, strides and dtypes of some arrays, which it does not keep alive."""

    def __init__(self, arrays: Sequence[Array]) -> None:
        self._dtypes = [array.dtype for array in arrays]  # held, so that no other takes the address of one
        rows = ((id(a.dtype), a.ndim, *chain.from_iterable(zip(a.shape, a.strides, strict=True))) for a in arrays)
        self._table = np.array([id(np.ndarray), *chain.from_iterable(rows)], np.int64).tobytes()
        self._code = _compiled()
        signature = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_int64, ctypes.c_char_p)
        self._match = signature(self._code.address("match"))

    def match(self, values: list[Any]) -> bool:
        """Whether they are plain arrays with these headers. A dtype that is only equal does not match."""
        return len(values) == len(self._dtypes) and bool(self._match(values, len(values), self._table))


@cache
def _compiled() -> LoadedCode:
    return cached_code("headers", _module)


def _module() -> ir.Module:
    """match(list, its length, table). It is called with the GIL."""
    module = ir.Module()
    f = Function(module, "match", ir.FunctionType(I32, [POINTER, I64, POINTER]), host())
    b, (values, count, table) = f.b, f.function.args
    position = f.words(I64(1))
    f.put(position, 0, I64(0))

    def expect(word: Any, expected: Any) -> None:
        with f.when(word, "!=", expected):
            b.ret(I32(0))

    def take() -> Any:
        at = f.get(position, 0)
        f.put(position, 0, b.add(at, I64(1)))
        return f.get(table, at)

    ndarray = take()
    with f.count(I64(0), count) as k:
        array = f.call_c("PyList_GetItem", POINTER, values, k)
        expect(f.get(array, _TYPE), ndarray)
        expect(f.get(array, _DTYPE), take())
        rank = b.sext(b.load(word_at(b, array, _RANK), typ=I32), I64)
        expect(rank, take())
        with f.count(I64(0), rank) as axis:
            expect(f.get(f.follow(array, _SHAPE), axis), take())
            expect(f.get(f.follow(array, _STRIDES), axis), take())
    b.ret(I32(1))
    return module
