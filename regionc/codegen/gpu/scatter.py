"""GPU kernels for scatter steps.

Updates of one row must be applied in their order, and atomic operations have none. So each update gets the key
`row × updates + position`, the keys are sorted, and one thread takes all updates of an element.
"""

from regionc.codegen.cpu.scatter import Scatter, checked_row
from regionc.codegen.form import arithmetic
from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel
from regionc.codegen.form.numbers import Number
from regionc.codegen.form.points import stored_as
from regionc.codegen.gpu.grid import THREADS
from regionc.errors import RegioncError
from regionc.ir.operators import REDUCTIONS


def _thread_number(b: Builder) -> Number:
    return Number(b, b.linear([(b.parameter("block"), THREADS), (b.parameter("thread"), 1)]))


def keying(scatter: Scatter) -> tuple[Kernel, int]:
    """The pointers are the keys, the row numbers, and a flag for a row that is out of range."""
    if scatter.rows * scatter.updates >= 2**63:
        raise RegioncError(f"on a GPU, a scatter's rows times its updates must be below 2**63, got {scatter[1:3]}")
    b = Builder(3)
    number = _thread_number(b)
    with b.when((number < scatter.updates).var):
        row = checked_row(b, Address(1, b.pinned(number.var)), scatter.rows, 2)
        b.store(Address(0, number.var), (row * scatter.updates + number).var)
    return b.finish(), -(-scatter.updates // THREADS)


def applying(scatter: Scatter) -> tuple[Kernel, int]:
    """The pointers are the output, the sorted keys, and the updates."""
    dtype, _, updates, width, reduction, _ = scatter
    b = Builder(3)
    number = _thread_number(b)
    place, column = number.op("quotient", width), number.op("modulo", width)

    def key(at: Number) -> Number:
        return Number(b, b.load(Address(1, at.op("maximum", 0).op("minimum", updates - 1).var), INDEX))

    def element(pointer: int, row: Number) -> Number:
        return arithmetic.cast(Number(b, b.load(Address(pointer, (row * width + column).var), stored_as(dtype))), dtype)

    row = key(place).op("quotient", updates)
    is_last = place.eq(updates - 1) | ((place < updates) & key(place + 1).op("quotient", updates).ne(row))
    with b.when(is_last.var):
        place, row = (Number(b, b.pinned(value.var)) for value in (place, row))
        if reduction == "set":
            result = element(2, key(place).op("modulo", updates))
        else:
            first = b.variable(place.var)  # the row's first key, by bisection
            with b.loop(0, updates.bit_length()) as turn:
                known = Number(b, b.current(first))
                earlier = known - (known.like(1 << updates.bit_length() - 1) >> Number(b, turn))
                b.assign(first, earlier.where((earlier >= 0) & (key(earlier) >= row * updates), known).var)
            total = b.variable(element(0, row).var)
            with b.loop(b.current(first), (place + 1).var) as k:
                update = element(2, key(Number(b, k)).op("modulo", updates))
                b.assign(total, arithmetic.ufunc(REDUCTIONS[reduction], Number(b, b.current(total)), update).var)
            result = Number(b, b.current(total))
        b.store(Address(0, (row * width + column).var), result.to(stored_as(dtype)).var)
    return b.finish(), -(-updates * width // THREADS)
