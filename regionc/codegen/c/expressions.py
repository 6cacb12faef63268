"""A kernel's arithmetic as C expressions with no undefined behaviour."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from regionc.codegen.c.code import Code
from regionc.codegen.form.kernel import Var
from regionc.codegen.form.numbers import LIBRARY
from regionc.ir.operators import COMPARISONS
from regionc.ir.types import BOOL, DType

OPERATORS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "quotient": "/", "fmod": "%", "modulo": "%"},
    **{"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^", "left_shift": "<<", "right_shift": ">>"},
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="},
}
WRAPPING = ("add", "subtract", "multiply", "left_shift")
_LIBRARY_NAMES = {"absolute": "fabs", "power": "pow"}
_UINT32, _FLOAT32 = np.dtype(np.uint32), np.dtype(np.float32)


def type_name(dtype: DType) -> str:
    """A float16 travels as its bits."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return "float" if dtype.itemsize == 4 else "double"
    return "bool" if dtype == BOOL else f"{'int' if dtype.kind == 'i' else 'uint'}{8 * dtype.itemsize}_t"


def short_name(dtype: DType) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


class Expressions:
    """Spells operations, and collects the small functions that they call. Operands are names, literals or calls."""

    qualifier = "static inline"

    def __init__(self) -> None:
        self.helpers = Code()
        self.uses_maths = False
        self.features: set[str] = set()
        """The macros by which a compiler says that it has any unusual instructions that are used."""
        self._defined: set[str] = set()

    def helper(self, result: str, name: str, parameters: str, *body: str) -> str:
        """Define a function once, and give its name."""
        if name not in self._defined:
            self._defined.add(name)
            with self.helpers.block(f"{self.qualifier} {result} {name}({parameters})"):
                for line in body:
                    self.helpers.line(line)
            self.helpers.line()
        return name

    def declare(self, name: str, *lines: str) -> str:
        """Declare something once, and give its name."""
        if name not in self._defined:
            self._defined.add(name)
            for line in (*lines, ""):
                self.helpers.line(line)
        return name

    def loader(self, dtype: DType) -> str:
        """The function that gives element `i` behind `p`: by memcpy, as the same bytes are read as several types."""
        type = type_name(dtype)
        body = f"{type} x;", f"memcpy(&x, p + i * {dtype.itemsize}, sizeof x);", "return x;"
        return self.helper(type, f"load_{short_name(dtype)}", "const uint8_t *p, int64_t i", *body)

    def storer(self, dtype: DType) -> str:
        parameters = f"uint8_t *p, int64_t i, {type_name(dtype)} x"
        body = f"memcpy(p + i * {dtype.itemsize}, &x, sizeof x);"
        return self.helper("void", f"store_{short_name(dtype)}", parameters, body)

    def literal(self, value: Any) -> str:
        """Of a NumPy scalar, to the bit."""
        dtype = value.dtype
        if dtype.kind == "f":
            bits = value.view(f"u{dtype.itemsize}")
            if dtype.itemsize == 2:
                return self.literal(bits)
            if not np.isfinite(value):
                return self._bitcast(self.literal(bits), bits.dtype, dtype)
            mantissa, exponent = float(value).hex().split("p")
            is_short = value == int(value) and abs(value) < 2**15
            text = (str(float(value)) if is_short else f"{mantissa.rstrip('0')}p{exponent}") + "f" * (dtype == _FLOAT32)
        elif dtype.kind == "i" and dtype.itemsize >= 4 and value == np.iinfo(dtype).min:
            text = f"{value + 1}{'LL' * (dtype.itemsize == 8)} - 1"
        else:
            text = str(int(value)) + "u" * (dtype.kind == "u" and dtype.itemsize >= 4)
        return f"({text})" if text.startswith("-") else text

    def operation(self, var: Var, args: Sequence[str], is_data: bool) -> str:
        """Integers that are not data are addresses and bounds, which never overflow."""
        op, source = var.op, var.args[-1].dtype
        if op == "where":
            return "{} ? {} : {}".format(*args)
        if op == "bitcast":
            return self._bitcast(args[0], source, var.dtype)
        if op == "convert":
            return self.convert(args[0], source, var.dtype)
        if source.kind == "f":
            return self._on_floats(op, args, source)
        left, right = args
        if op in ("minimum", "maximum"):
            comparison = "less" if op == "minimum" else "greater"
            return f"{self._compare(comparison, left, right, source, is_data)} ? {left} : {right}"
        if op in COMPARISONS and is_data:
            return self._compare(op, left, right, source, is_data)
        if op in WRAPPING and is_data:
            # Only unsigned arithmetic wraps, and anything narrower than an int is computed as a signed one.
            wide = type_name(np.dtype(f"u{max(4, source.itemsize)}"))
            return f"({type_name(source)})(({wide}){left} {OPERATORS[op]} ({wide}){right})"
        if op == "right_shift" or var.args[0].op == "constant":  # a literal's own type may be too narrow
            left = f"({type_name(source)}){left}"
        return f"{left} {OPERATORS[op]} {right}"

    def multiply_add(self, args: Sequence[str], dtype: DType) -> str:
        return "{} * {} + {}".format(*args)

    def widen_half(self) -> str:
        as_float = self._bitcast("(uint32_t)(x & 0x8000) << 16 | bits", _UINT32, _FLOAT32)
        subnormal = self._bitcast("(float)rest * 0x1p-24f", _FLOAT32, _UINT32)
        return self.helper(
            *("float", "f16_to_f32", "uint16_t x"),
            "const uint32_t rest = x & 0x7fffu, bias = rest < 0x7c00 ? 112 : 224;",
            f"const uint32_t bits = rest < 0x400 ? {subnormal} : (rest << 13) + (bias << 23);",
            f"return {as_float};",
        )

    def narrow_half(self) -> str:
        # Adding 0.5 leaves a subnormal's digits, rounded to even, at the end of the mantissa.
        tiny = self._bitcast(f"{self._bitcast('rest', _UINT32, _FLOAT32)} + 0.5f", _FLOAT32, _UINT32)
        return self.helper(
            *("uint16_t", "f32_to_f16", "float x"),
            f"const uint32_t bits = {self._bitcast('x', _FLOAT32, _UINT32)};",
            "const uint32_t rest = bits & 0x7fffffffu, sign = bits >> 16 & 0x8000u;",
            "if (rest >= 0x477ff000u) return (uint16_t)(sign | (rest > 0x7f800000u ? 0x7e00u : 0x7c00u));",
            f"if (rest < 0x38800000u) return (uint16_t)(sign | ({tiny} & 0x7ffu));",
            "return (uint16_t)(sign | (rest - (112u << 23) + 0xfffu + (rest >> 13 & 1)) >> 13);",
        )

    def _compare(self, op: str, left: str, right: str, dtype: DType, is_data: bool) -> str:
        """Data is compared in a function, as compilers warn of a comparison whose result they can foresee."""
        if not is_data:
            return f"{left} {OPERATORS[op]} {right}"
        type = type_name(dtype)
        name = self.helper("bool", f"{op}_{short_name(dtype)}", f"{type} x, {type} y", f"return x {OPERATORS[op]} y;")
        return f"{name}({left}, {right})"

    def _on_floats(self, op: str, args: Sequence[str], dtype: DType) -> str:
        if op == "negative":
            return f"-{args[0]}"
        if op == "multiply_add":
            return self.multiply_add(args, dtype)
        if op.startswith(LIBRARY):
            condition, usual, *operands = args
            return f"{condition} ? {self._library_call(op.removeprefix(LIBRARY), operands, dtype)} : {usual}"
        if op in OPERATORS:
            return f"{args[0]} {OPERATORS[op]} {args[1]}"
        return self._library_call(op, args, dtype)

    def _library_call(self, op: str, args: Sequence[str], dtype: DType) -> str:
        self.uses_maths = True
        return f"{_LIBRARY_NAMES.get(op, op)}{'f' * (dtype == _FLOAT32)}({', '.join(args)})"

    def _bitcast(self, value: str, source: DType, target: DType) -> str:
        result, name = type_name(target), f"{short_name(source)}_as_{short_name(target)}"
        self.helper(result, name, f"{type_name(source)} x", f"{result} y;", "memcpy(&y, &x, sizeof y);", "return y;")
        return f"{name}({value})"

    def convert(self, value: str, source: DType, target: DType) -> str:
        if np.float16 in (source, target):
            return f"{self.widen_half() if source == np.float16 else self.narrow_half()}({value})"
        result = type_name(target)
        if source.kind != "f" or target.kind == "f":
            return f"({result}){value}"
        info = np.iinfo(target)
        low, high = (self.literal(source.type(bound)) for bound in (info.min, info.max + 1))
        name, body = f"{short_name(source)}_to_{short_name(target)}", f"x >= {low} && x < {high} ? ({result})x : 0"
        return f"{self.helper(result, name, f'{type_name(source)} x', f'return {body};')}({value})"
