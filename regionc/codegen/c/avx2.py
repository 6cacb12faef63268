"""The instructions of AVX2 that compilers do not find from vector extensions alone."""

from collections.abc import Sequence

import numpy as np

from regionc.codegen.c.registers import FLOAT32, INT32, NARROWEST, Register, Registers, unsigned
from regionc.codegen.form.kernel import Var
from regionc.ir.types import DType

_ROUNDINGS = {"floor": "FLOOR", "ceil": "CEIL", "trunc": "TRUNC", "rint": "RINT"}


def _suffix(dtype: DType) -> str:
    """How an intrinsic's name spells its lanes."""
    if dtype.kind == "f":
        return "ps" if dtype == FLOAT32 else "pd"
    return f"ep{dtype.kind}{8 * dtype.itemsize}"


def _operand(x: Register) -> str:
    """As the type that intrinsics take."""
    return str(x) if x.dtype.kind == "f" else f"(__m{8 * x.nbytes}i){x}"


class Avx2Registers(Registers):
    def _include(self) -> None:
        """Only where it is needed, as it takes longer to compile than most kernels."""
        self.expressions.declare("immintrin.h", "#include <immintrin.h>")

    def _intrinsic(self, name: str, dtype: DType, *args: Register, more: str = "") -> Register:
        self._include()
        result = args[0]._replace(dtype=dtype)
        prefix = "_mm" if max(result.nbytes, args[0].nbytes) == NARROWEST else "_mm256"
        return self.like(result, f"({self.type_of(result)}){prefix}_{name}({', '.join(map(_operand, args))}{more})")

    def any(self, mask: Register) -> str:
        self._include()
        signs = f"{'_mm' if mask.nbytes == NARROWEST else '_mm256'}_movemask_epi8({_operand(mask)})"
        return f"({signs} & {(1 << mask.lanes * mask.dtype.itemsize) - 1:#x})" if mask.is_padded else signs

    def select(self, mask: Register, x: Register, y: Register) -> Register:
        if x.dtype.kind == "f":
            return self._intrinsic(f"blendv_{_suffix(x.dtype)}", x.dtype, y, x, self.viewed(mask, x.dtype))
        return super().select(mask, x, y)

    def extreme(self, op: str, x: Register, y: Register) -> Register:
        if x.dtype.kind != "f" and x.dtype.itemsize == 8:
            return super().extreme(op, x, y)
        return self._intrinsic(f"{op[:3]}_{_suffix(x.dtype)}", x.dtype, x, y)

    def on_floats(self, var: Var, args: Sequence[Register]) -> Register:
        x = args[0]
        if var.op == "sqrt":
            return self._intrinsic(f"sqrt_{_suffix(x.dtype)}", x.dtype, x)
        if var.op in _ROUNDINGS:
            return self._intrinsic(f"round_{_suffix(x.dtype)}", x.dtype, x, more=f", _MM_FROUND_{_ROUNDINGS[var.op]}")
        return super().on_floats(var, args)

    def truncated(self, x: Register, dtype: DType) -> Register:
        if dtype != INT32:
            return super().truncated(x, dtype)
        return self._intrinsic(f"cvtt{_suffix(x.dtype)}_epi32", dtype, x)

    def widened(self, x: Register, dtype: DType) -> Register:
        return self._intrinsic(f"cvt{_suffix(x.dtype)}_epi{8 * dtype.itemsize}", dtype, x)

    def narrowed(self, x: Register, dtype: DType) -> Register:
        """Bytes can only be shuffled within 16, so each half is packed on its own, and then words are joined."""
        ratio, parts = x.dtype.itemsize // dtype.itemsize, self.viewed(x, dtype)
        if x.nbytes == NARROWEST or dtype.itemsize == 4:
            return self.picked(parts, parts, range(0, parts.lanes, ratio))
        if x.dtype.itemsize == 8:
            return self.narrowed(self.narrowed(x, unsigned(4)), dtype)
        half = parts.lanes // 2
        packed = self.picked(parts, parts, [start + k * ratio % half for start in (0, half) for k in range(half)])
        words = self.viewed(packed, unsigned(4))
        return self.viewed(self.picked(words, words, [start + k for start in (0, 4) for k in range(4 // ratio)]), dtype)

    def convert_lanes(self, x: Register, source: DType, target: DType) -> Register:
        if np.float16 not in (source, target):
            return super().convert_lanes(x, source, target)
        self.expressions.features.add("__F16C__")
        if source == np.float16:
            return self._intrinsic("cvtph_ps", FLOAT32, x)
        return self._intrinsic("cvtps_ph", unsigned(2), x, more=", _MM_FROUND_TO_NEAREST_INT")

    def stream(self, target: str, source: str, nbytes: str, line: int) -> None:
        self._include()
        name = self.expressions.helper(
            *("void", "stream", "uint8_t *to, const uint8_t *from, int64_t n"),
            f"const int64_t gap = (int64_t)(-(uintptr_t)to % {line}), head = gap < n ? gap : n;",
            f"const int64_t tail = n - (n - head) % {line};",
            "for (int64_t i = head; i < tail; i += 32)",
            "    _mm256_stream_si256((__m256i *)(to + i), _mm256_loadu_si256((const __m256i *)(from + i)));",
            "if (head) memcpy(to, from, (size_t)head);",
            "if (tail < n) memcpy(to + tail, from + tail, (size_t)(n - tail));",
        )
        self._scalars.code.line(f"{name}({target}, {source}, {nbytes});")

    def store_past_cache(self, target: str, x: Register) -> None:
        self._include()
        bits, prefix = 8 * x.nbytes, "_mm" if x.nbytes == NARROWEST else "_mm256"
        self._scalars.code.line(f"{prefix}_stream_si{bits}((__m{bits}i *)({target}), (__m{bits}i){x});")

    def finish_streams(self) -> None:
        """Such stores are not ordered with the one that tells other threads they are done."""
        self._scalars.code.line("_mm_sfence();")
