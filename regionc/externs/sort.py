"""A stable sort of float32 keys."""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.extern import Compiled
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.numbers import Number
from regionc.errors import ShapeError
from regionc.externs.algorithm import Algorithm
from regionc.ir.target import Target
from regionc.ir.types import FLOAT32, INT32, Array, TensorType

_RADIX_BITS = 11
_BUCKETS = 1 << _RADIX_BITS
_COUNT, _ORDER, _KEYS = range(3)


class Sort(Algorithm, Compiled):
    """Gives how many keys are not NaN, and their positions in stable ascending order, with −1 after them."""

    name = "sort"

    def types(self, operands: Sequence[TensorType]) -> Sequence[TensorType]:
        is_one_list = [(keys.rank, keys.dtype) for keys in operands] == [(1, FLOAT32)]
        if self.parameters or not is_one_list or not 0 < operands[0].size < 2**31:
            raise ShapeError("expected one list of 1 to 2**31 − 1 float32 keys, and no parameter")
        return TensorType((), INT32), TensorType(operands[0].shape, INT32)

    def reference(self, operands: Sequence[Array]) -> Sequence[Array]:
        (keys,) = operands
        count = np.count_nonzero(~np.isnan(keys))
        order = np.where(np.arange(len(keys)) < count, keys.argsort(kind="stable"), -1)
        return np.array(count, np.int32), order.astype(np.int32)

    def kernel(self, operands: Sequence[TensorType], target: Target) -> tuple[Kernel, int]:
        b = Builder(3)
        _RadixSort(b, operands[0].size).emit()
        return b.finish(), 1


class _RadixSort:
    """Sorts positions by their keys' bits, lowest digit first."""

    def __init__(self, b: Builder, count: int) -> None:
        self._b, self._count = b, count
        self._buckets = b.scratch(INT32.itemsize * _BUCKETS)
        self._spare = b.scratch(INT32.itemsize * count)
        self._zero = b.constant(np.zeros(1, INT32))

    def emit(self) -> None:
        self._pass(0, None, _ORDER)
        self._pass(_RADIX_BITS, _ORDER, self._spare)
        self._pass(2 * _RADIX_BITS, self._spare, _ORDER)
        self._drop_nans()

    def _pass(self, shift: int, source: int | None, target: int) -> None:
        """Sort the positions behind `source`, or all in order, by the digit at `shift`."""
        b = self._b
        with b.loop(0, _BUCKETS) as k:
            b.store(Address(self._buckets, k), self._zero)
        with b.loop(0, self._count) as i:
            self._exchange(self._bucket(self._position(source, i), shift))
        total = b.variable(self._zero)
        with b.loop(0, _BUCKETS) as k:
            before = Number(b, b.current(total))
            b.assign(total, (before + self._exchange(Address(self._buckets, k), before)).var)
        with b.loop(0, self._count) as i:
            position = self._position(source, i)
            place = self._exchange(self._bucket(position, shift))
            b.store(Address(target, place.to(INDEX).var), position.var)
        b.fence(target)

    def _drop_nans(self) -> None:
        b = self._b
        kept = b.variable(self._zero)
        with b.loop(0, self._count) as i:
            position = self._position(_ORDER, i)
            key = self._key(position)
            b.store(Address(_ORDER, i), position.where(key.eq(key), -1).var)
            b.assign(kept, (Number(b, b.current(kept)) + key.eq(key).to(INT32)).var)
        b.store(Address(_COUNT, b.index(0)), b.current(kept))

    def _position(self, source: int | None, i: Var) -> Number:
        b = self._b
        return Number(b, i).to(INT32) if source is None else Number(b, b.load(Address(source, i), INT32))

    def _key(self, position: Number) -> Number:
        return Number(self._b, self._b.load(Address(_KEYS, position.to(INDEX).var), FLOAT32))

    def _bucket(self, position: Number, shift: int) -> Address:
        key = self._key(position) + 0  # -0 becomes 0
        bits = key.bits(INT32)
        ordered = (bits ^ ((bits >> 31) | -(2**31))).where(key.eq(key), -1).bits(np.uint32)  # NaN goes last
        digit = (ordered >> shift) & (_BUCKETS - 1)
        return Address(self._buckets, digit.to(INDEX).var)

    def _exchange(self, bucket: Address, new: Number | None = None) -> Number:
        """A bucket's old value. By default the new one is one more."""
        b = self._b
        b.fence(self._buckets)
        old = Number(b, b.load(bucket, INT32))
        b.store(bucket, (old + 1 if new is None else new).var)
        return old
