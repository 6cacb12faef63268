"""Operations on one vector register, in the vector extensions that GCC and Clang share.

Compilers make poor code of vectors that are narrower or wider than the machine's. So a narrow one lies in the first
lanes of 16 bytes, and the padding after it may hold anything. The machine is little-endian.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.c.expressions import OPERATORS, WRAPPING, short_name, type_name
from regionc.codegen.c.render import Renderer
from regionc.codegen.form.kernel import Var
from regionc.codegen.form.numbers import LIBRARY
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import DType

NARROWEST = 16
"""In bytes."""
INT32, FLOAT32 = np.dtype(np.int32), np.dtype(np.float32)


def signed(itemsize: int) -> DType:
    """Also that of a mask, which is -1 where its condition holds and 0 elsewhere."""
    return np.dtype(f"i{itemsize}")


def unsigned(itemsize: int) -> DType:
    return np.dtype(f"u{itemsize}")


class Register(NamedTuple):
    """An expression, mostly a name, whose first `lanes` count."""

    text: str
    dtype: DType
    lanes: int

    def __str__(self) -> str:
        return self.text

    @property
    def nbytes(self) -> int:
        return max(NARROWEST, self.lanes * self.dtype.itemsize)

    @property
    def slots(self) -> int:
        """Its lanes with the padding."""
        return self.nbytes // self.dtype.itemsize

    @property
    def is_padded(self) -> bool:
        return self.lanes < self.slots

    def lane(self, k: int) -> str:
        return f"{self}[{k}]"


Lane: TypeAlias = tuple[Register, int]


class Registers:
    """Writes a statement for each operation. What has no vector form here is done lane by lane."""

    def __init__(self, scalars: Renderer) -> None:
        self._scalars, self.expressions = scalars, scalars.expressions

    def type(self, dtype: DType, lanes: int) -> str:
        """It is `unused`, as a shuffle may need only some registers of a wide vector."""
        nbytes = max(NARROWEST, lanes * dtype.itemsize)
        name = f"{short_name(dtype)}x{nbytes // dtype.itemsize}"
        typedef = f"typedef {type_name(dtype)} {name} __attribute__((vector_size({nbytes}), unused));"
        return self.expressions.declare(name, typedef)

    def type_of(self, x: Register) -> str:
        return self.type(x.dtype, x.lanes)

    def named(self, dtype: DType, lanes: int, expression: str) -> Register:
        name = self._scalars.fresh("v")
        self._scalars.code.line(f"const {self.type(dtype, lanes)} {name} = {expression};")
        return Register(name, dtype, lanes)

    def like(self, x: Register, expression: str) -> Register:
        return self.named(x.dtype, x.lanes, expression)

    def of_lanes(self, dtype: DType, lanes: Sequence[str]) -> Register:
        return self.named(dtype, len(lanes), f"{{{', '.join(lanes)}}}")

    def viewed(self, x: Register, dtype: DType) -> Register:
        """The same bits."""
        if dtype == x.dtype:
            return x
        lanes = x.lanes * x.dtype.itemsize // dtype.itemsize
        return Register(f"(({self.type(dtype, lanes)}){x})", dtype, lanes)

    def splat(self, scalar: str, dtype: DType, lanes: int) -> Register:
        type, slots = self.type(dtype, lanes), Register(scalar, dtype, lanes).slots
        body = f"return ({type}){{{', '.join('x' * slots)}}};"
        name = self.expressions.helper(type, f"splat_{type}", f"{type_name(dtype)} x", body)
        return self.named(dtype, lanes, f"{name}({scalar})")

    def load(self, place: str, dtype: DType, lanes: int) -> Register:
        """`place` is a pointer to bytes and the number of an element, as two arguments."""
        type, at, nbytes = self.type(dtype, lanes), f"p + i * {dtype.itemsize}", lanes * dtype.itemsize
        if nbytes < NARROWEST:
            word = unsigned(nbytes)
            body = f"return ({type})({self.type(word, 1)}){{{self.expressions.loader(word)}({at}, 0)}};"
        else:
            body = f"return *(const {self._unaligned(type)} *)({at});"
        name = self.expressions.helper(type, f"load_{short_name(dtype)}x{lanes}", "const uint8_t *p, int64_t i", body)
        return self.named(dtype, lanes, f"{name}({place})")

    def store(self, place: str, x: Register) -> None:
        type, at = self.type_of(x), f"p + i * {x.dtype.itemsize}"
        if x.is_padded:
            word = unsigned(x.lanes * x.dtype.itemsize)
            body = f"{self.expressions.storer(word)}({at}, 0, (({self.type(word, 1)})x)[0]);"
        else:
            body = f"*({self._unaligned(type)} *)({at}) = x;"
        name, parameters = f"store_{short_name(x.dtype)}x{x.lanes}", f"uint8_t *p, int64_t i, {type} x"
        self._scalars.code.line(f"{self.expressions.helper('void', name, parameters, body)}({place}, {x});")

    def _unaligned(self, type: str) -> str:
        name = f"{type}_anywhere"
        return self.expressions.declare(name, f"typedef {type} {name} __attribute__((aligned(1), may_alias));")

    def shuffle(self, wanted: Sequence[Lane]) -> Register:
        """A register of these lanes, which may come from any number of others."""
        first, *others = dict.fromkeys(source for source, _ in wanted)
        if not others and [lane for _, lane in wanted] == list(range(len(wanted))):
            prefix = first._replace(lanes=len(wanted))
            if prefix.nbytes == first.nbytes:
                return prefix
        for second in others or [first]:
            nbytes = max(first.nbytes, second.nbytes)
            starts = {second: nbytes // first.dtype.itemsize, first: 0}
            places = [starts[source] + lane if source in starts else 0 for source, lane in wanted]
            first = self.picked(self._lengthened(first, nbytes), self._lengthened(second, nbytes), places)
            wanted = [(first, k) if source in starts else (source, lane) for k, (source, lane) in enumerate(wanted)]
        return first

    def picked(self, x: Register, y: Register, places: Sequence[int]) -> Register:
        """Lanes of two registers of one type, by their places among the slots of both."""
        slots = x._replace(lanes=len(places)).slots
        padded = [*places, *range(len(places), slots)]
        return self.named(x.dtype, len(places), f"__builtin_shufflevector({x}, {y}, {_listed(padded)})")

    def _lengthened(self, x: Register, nbytes: int) -> Register:
        if x.nbytes == nbytes:
            return x
        return self.picked(x, x, [*range(x.slots), *[-1] * (nbytes // x.dtype.itemsize - x.slots)])

    def _filled(self, x: Register) -> Register:
        """With copies of its lanes as padding."""
        return self.picked(x, x, [k % x.lanes for k in range(x.slots)])._replace(lanes=x.lanes) if x.is_padded else x

    def any(self, mask: Register) -> str:
        words = self.viewed(self._filled(mask)._replace(lanes=mask.slots), unsigned(8))
        return f"({' | '.join(map(words.lane, range(words.lanes)))})"

    def select(self, mask: Register, x: Register, y: Register) -> Register:
        x_bits, y_bits = self.viewed(x, mask.dtype), self.viewed(y, mask.dtype)
        return self.like(x, f"({self.type_of(x)})(({mask} & {x_bits}) | (~{mask} & {y_bits}))")

    def compare(self, op: str, x: Register, y: Register) -> Register:
        """In a function, as compilers warn of a comparison whose result they can foresee."""
        dtype, type = signed(x.dtype.itemsize), self.type_of(x)
        mask = self.type(dtype, x.lanes)
        name = self.expressions.helper(
            mask, f"{op}_{type}", f"{type} x, {type} y", f"return ({mask})(x {OPERATORS[op]} y);"
        )
        return self.named(dtype, x.lanes, f"{name}({x}, {y})")

    def extreme(self, op: str, x: Register, y: Register) -> Register:
        """The `minimum` or the `maximum`, which is `y` if they are equal or either is NaN."""
        return self.select(self.compare("less" if op == "minimum" else "greater", x, y), x, y)

    def operation(self, var: Var, args: Sequence[Register]) -> Register:
        op = var.op
        if op in COMPARISONS:
            return self.compare(op, *args)
        if op in ("minimum", "maximum"):
            return self.extreme(op, *args)
        if op == "where":
            return self.select(*args)
        if op.startswith(LIBRARY):
            rare, usual = args[:2]
            mended = f"({self.type_of(usual)}){{{', '.join(self._each_lane(var, args))}}}"
            return self.like(usual, f"__builtin_expect({self.any(rare)} != 0, 0) ? {mended} : {usual}")
        return self.on_floats(var, args) if var.dtype.kind == "f" else self._on_integers(var, args)

    def on_floats(self, var: Var, args: Sequence[Register]) -> Register:
        op, x = var.op, args[0]
        if op in OPERATORS:
            return self.like(x, f"{x} {OPERATORS[op]} {args[1]}")
        if op == "negative":
            return self.like(x, f"-{x}")
        if op == "multiply_add":
            return self.like(x, "{} * {} + {}".format(*args))
        if op in ("absolute", "copysign"):
            word = unsigned(x.dtype.itemsize)
            sign = 1 << 8 * word.itemsize - 1
            bits = f"{self.viewed(x, word)} & {sign - 1:#x}u"
            if op == "copysign":
                bits = f"({bits}) | ({self.viewed(args[1], word)} & {sign:#x}u)"
            return self.like(x, f"({self.type_of(x)})({bits})")
        return self.of_lanes(x.dtype, self._each_lane(var, args))

    def _on_integers(self, var: Var, args: Sequence[Register]) -> Register:
        op, (x, y) = var.op, args
        if op in ("left_shift", "right_shift", "divide", "fmod", "quotient", "modulo") and var.args[1].op != "constant":
            if not op.endswith("shift"):
                return self.of_lanes(x.dtype, self._each_lane(var, args))
            y = self._filled(y)
        if op in (*WRAPPING, "quotient", "modulo") and x.dtype.kind == "i":
            left, right = (self.viewed(each, unsigned(x.dtype.itemsize)) for each in (x, y))
            return self.like(x, f"({self.type_of(x)})({left} {OPERATORS[op]} {right})")
        return self.like(x, f"{x} {OPERATORS[op]} {y}")

    def _each_lane(self, var: Var, args: Sequence[Register]) -> list[str]:
        return [self.expressions.operation(var, [x.lane(k) for x in args], True) for k in range(args[0].lanes)]

    def convert(self, x: Register, dtype: DType) -> Register:
        """Between integers, float32 and float64. The result must fit a register."""
        source = x.dtype
        if "f" not in (source.kind, dtype.kind):
            if dtype.itemsize == source.itemsize:
                return self.viewed(x, dtype)
            return self.widened(x, dtype) if dtype.itemsize > source.itemsize else self.narrowed(x, dtype)
        if source.itemsize < 4:
            return self.convert(self.widened(x, INT32), dtype)
        if dtype.kind != "f":
            return self.truncated(x, dtype)
        if x._replace(dtype=dtype).slots == x.slots:
            return self.named(dtype, x.lanes, f"__builtin_convertvector({x}, {self.type(dtype, x.lanes)})")
        return self.convert_lanes(x, source, dtype)

    def convert_lanes(self, x: Register, source: DType, target: DType) -> Register:
        """float16 is held as its bits."""
        lanes = [self.expressions.convert(x.lane(k), source, target) for k in range(x.lanes)]
        return self.of_lanes(unsigned(2) if target == np.float16 else target, lanes)

    def truncated(self, x: Register, dtype: DType) -> Register:
        """Floats as integers. One that does not fit gives any."""
        if (x.dtype, dtype) != (FLOAT32, INT32):
            return self.convert_lanes(x, x.dtype, dtype)
        floats, integers = self.type_of(x), self.type(dtype, x.lanes)
        name = self.expressions.helper(
            *(integers, f"truncate_{floats}", f"{floats} x"),
            f"const {integers} fits = (x >= -0x1p31f) & (x < 0x1p31f);",
            f"return __builtin_convertvector(({floats})(({integers})x & fits), {integers});",
        )
        return self.named(dtype, x.lanes, f"{name}({x})")

    def widened(self, x: Register, dtype: DType) -> Register:
        """By doubling, which is to interleave the lanes with their upper halves."""
        while x.dtype.itemsize < dtype.itemsize:
            upper = self.like(x, "{0}")
            if x.dtype.kind == "i":
                upper = self.compare("less", x, upper)
            pairs = self.picked(x, upper, [k + start for k in range(x.slots // 2) for start in (0, x.slots)])
            x = self.viewed(pairs, np.dtype(f"{x.dtype.kind}{2 * x.dtype.itemsize}"))._replace(lanes=x.lanes)
        return self.viewed(x, dtype)

    def narrowed(self, x: Register, dtype: DType) -> Register:
        """By halving, as every machine can pick the even lanes."""
        while x.dtype.itemsize > dtype.itemsize:
            halves = self.viewed(x, unsigned(x.dtype.itemsize // 2))
            x = self.picked(halves, halves, range(0, 2 * halves.slots, 2))._replace(lanes=x.lanes)
        return self.viewed(x, dtype)

    def stream(self, target: str, source: str, nbytes: str, line: int) -> None:
        """Both places are pointers to bytes."""
        raise NotImplementedError("a Target that streams needs instructions for it")

    def store_past_cache(self, target: str, x: Register) -> None:
        """The place is a pointer to bytes, and a multiple of the register's size."""
        raise NotImplementedError("a Target that streams needs instructions for it")

    def finish_streams(self) -> None:
        raise NotImplementedError("a Target that streams needs instructions for it")


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
