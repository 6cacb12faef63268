"""Kernels as CUDA device functions. A vector is as many scalars, which only loads and stores take together."""

from collections.abc import Iterator, Sequence
from math import gcd

from regionc.codegen.c.code import Code
from regionc.codegen.c.expressions import Expressions, type_name
from regionc.codegen.c.render import Renderer
from regionc.codegen.form.kernel import Address, Barrier, Constant, Kernel, Load, Parameter, Shuffle, Statement, Var
from regionc.codegen.gpu.grid import ACCESS_BYTES
from regionc.ir.types import DType

PRELUDE = r"""typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;

static __device__ __forceinline__ float f16_to_f32(uint16_t x) {
    float y;
    asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
    return y;
}

static __device__ __forceinline__ uint16_t f32_to_f16(float x) {
    uint16_t y;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
    return y;
}
"""
"""The run-time compiler has no standard headers. The namespace around this keeps it apart from those of others."""

PACK = "template <typename T, int N> struct alignas(N * sizeof(T)) Pack { T lane[N]; };"


class DeviceExpressions(Expressions):
    qualifier = "static __device__ __forceinline__"

    def multiply_add(self, args: Sequence[str], dtype: DType) -> str:
        return f"{'fmaf' if dtype.itemsize == 4 else 'fma'}({', '.join(args)})"

    def widen_half(self) -> str:
        return "f16_to_f32"

    def narrow_half(self) -> str:
        return "f32_to_f16"


class DeviceRenderer(Renderer):
    """Unless `aligned`, the kernel's pointers are only known to be multiples of their elements' size."""

    def __init__(self, code: Code, expressions: Expressions, kernel: Kernel, aligned: bool) -> None:
        super().__init__(code, expressions, kernel)
        self._widest = ACCESS_BYTES if aligned else 1
        self._vectors: dict[Var, list[str]] = {}
        self._factors: dict[Var, int] = {}

    def statement(self, statement: Statement) -> None:
        if isinstance(statement, Barrier):
            self.code.line("__syncthreads();")
        else:
            super().statement(statement)

    def define(self, var: Var) -> None:
        self._factors[var] = self._factor(var)
        if isinstance(var, Parameter):  # it comes in 32 bits, in which C would also compute with it
            super().define(var)
            self.values[var] = self.named(var.dtype, var.name)
        elif isinstance(var, Shuffle):
            sources = [lane for arg in var.args for lane in self._lanes(arg)]
            self._vectors[var] = [sources[place] for place in var.places]
            self.values[var] = self._vectors[var][0]
        elif isinstance(var, Load) and var.lanes > 1:
            lanes = self._vectors[var] = []
            for address, count in self._pieces(var.address, var):
                if count == 1:
                    lanes.append(self.named(var.dtype, self.load(address, var.dtype)))
                else:
                    name, pack = self.fresh("v"), f"const Pack<{type_name(var.dtype)}, {count}>"
                    self.code.line(f"{pack} {name} = *({pack} *)&{self.load(address, var.dtype)};")
                    lanes += [f"{name}.lane[{k}]" for k in range(count)]
        else:
            super().define(var)

    def load(self, address: Address, dtype: DType) -> str:
        return f"((const {type_name(dtype)} *)p{address.pointer})[{self.position(address)}]"

    def store(self, address: Address, value: Var) -> None:
        type, lanes = type_name(value.dtype), iter(self._lanes(value))
        for piece, count in self._pieces(address, value):
            place, pack = f"(({type} *)p{piece.pointer})[{self.position(piece)}]", f"Pack<{type}, {count}>"
            values = ", ".join(next(lanes) for _ in range(count))
            self.code.line(f"{place} = {values};" if count == 1 else f"*({pack} *)&{place} = {pack}{{{{{values}}}}};")

    def _lanes(self, var: Var) -> list[str]:
        return self._vectors.get(var) or [self.values[var]]

    def _pieces(self, address: Address, vector: Var) -> Iterator[tuple[Address, int]]:
        """Cut an access into the widest ones that are sure to be aligned."""
        widest = gcd(max(1, self._widest // vector.dtype.itemsize), self._factors.get(address.base, 1))
        offset, end = address.offset, address.offset + vector.lanes
        while offset < end:
            count = gcd(widest, offset)
            while offset + count > end:
                count //= 2
            yield address._replace(offset=offset), count
            offset += count

    def _factor(self, var: Var) -> int:
        """A power of two up to 16 that an index is always a multiple of."""
        if var.dtype.kind != "i" or var.lanes > 1:
            return 1
        if isinstance(var, Constant):
            return gcd(ACCESS_BYTES, int(var.values[0]))
        factors = [self._factors.get(arg, 1) for arg in var.args]
        match var.op:
            case "multiply":
                return gcd(ACCESS_BYTES, factors[0] * factors[1])
            case "add" | "subtract" | "minimum" | "maximum":
                return gcd(*factors)
        return 1
