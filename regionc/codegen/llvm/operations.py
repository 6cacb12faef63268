"""A kernel's arithmetic as LLVM instructions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir

from regionc.codegen.form.kernel import Shuffle, Var
from regionc.codegen.form.numbers import LIBRARY
from regionc.ir.types import Array, DType

I1, I8, I32, I64 = map(ir.IntType, (1, 8, 32, 64))

# The builder's method for floats, for signed integers, and for unsigned ones and bools.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "subtract": ("fsub", "sub", "sub"),
    "multiply": ("fmul", "mul", "mul"),
    "divide": ("fdiv", "sdiv", "udiv"),
    "fmod": ("", "srem", "urem"),
    "quotient": ("", "udiv", "udiv"),
    "modulo": ("", "urem", "urem"),
    "bitwise_and": ("", "and_", "and_"),
    "bitwise_or": ("", "or_", "or_"),
    "bitwise_xor": ("", "xor", "xor"),
    "left_shift": ("", "shl", "shl"),
    "right_shift": ("", "ashr", "lshr"),
    "negative": ("fneg", "", ""),
}
_INTRINSICS = {
    "minimum": ("", "smin", "umin"),
    "maximum": ("", "smax", "umax"),
    "absolute": ("fabs",),
    "multiply_add": ("fmuladd",),
    **{name: (name,) for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
}
_PREDICATES = {"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">="}


def type_of(dtype: DType, lanes: int = 1) -> ir.Type:
    """A float16 travels as its bits, as few machines have registers for it."""
    floats = {np.float32: ir.FloatType(), np.float64: ir.DoubleType()}
    element = I1 if dtype.kind == "b" else floats.get(dtype.type) or ir.IntType(8 * dtype.itemsize)
    return element if lanes == 1 else ir.VectorType(element, lanes)


def constant(lanes: Array) -> ir.Constant:
    return _constant(lanes.dtype, lanes.tobytes())


@lru_cache(maxsize=512)
def _constant(dtype: DType, bits: bytes) -> ir.Constant:
    """llvmlite makes and prints an object for each lane, and keeps the text."""
    lanes = np.frombuffer(bits, dtype)
    values = (lanes.view(np.uint16) if lanes.dtype == np.float16 else lanes).tolist()
    return ir.Constant(type_of(lanes.dtype, len(lanes)), values if len(values) > 1 else values[0])


def exact_constant(b: ir.IRBuilder, lanes: Array) -> Any:
    """llvmlite takes floats through Python's, which loses a float32 subnormal while the thread flushes those."""
    if lanes.dtype == np.float32:
        bits = lanes.view(np.int32)
        if any(0 < word & 0x7FFF_FFFF < 1 << 23 for word in bits.tolist()):
            return b.bitcast(constant(bits), type_of(lanes.dtype, len(lanes)))
    return constant(lanes)


@lru_cache(maxsize=512)
def mask(lanes: tuple[int, ...]) -> ir.Constant:
    return ir.Constant(ir.VectorType(I32, len(lanes)), lanes)


def suffix(type: ir.Type) -> str:
    """How an overloaded intrinsic's name spells a type."""
    if isinstance(type, ir.VectorType):
        return f"v{type.count}{suffix(type.element)}"
    return "p0" if isinstance(type, ir.PointerType) else str(type.intrinsic_name)


def call(b: ir.IRBuilder, name: str, result: ir.Type, *args: Any) -> Any:
    """Call an intrinsic or a function of the C library."""
    function = b.module.globals.get(name) or ir.Function(
        b.module, ir.FunctionType(result, [a.type for a in args]), name
    )
    return b.call(function, args)


def operation(b: ir.IRBuilder, var: Var, args: Sequence[Any]) -> Any:
    type, source = type_of(var.dtype, var.lanes), var.args[-1].dtype
    family = {"f": 0, "i": 1}.get(source.kind, 2)
    if var.op in _INSTRUCTIONS:
        return getattr(b, _INSTRUCTIONS[var.op][family])(*args)
    if var.op in _INTRINSICS:
        return call(b, f"llvm.{_INTRINSICS[var.op][family]}.{suffix(type)}", type, *args)
    if var.op in _PREDICATES:
        floats = b.fcmp_unordered if var.op == "not_equal" else b.fcmp_ordered
        return (floats, b.icmp_signed, b.icmp_unsigned)[family](_PREDICATES[var.op], *args)
    if var.op.startswith(LIBRARY):
        return _or_library(b, var, *args)
    match var.op:
        case "where":
            return b.select(*args)
        case "any":
            bits = ir.IntType(var.args[0].lanes)
            return b.icmp_unsigned("!=", b.bitcast(args[0], bits), bits(0))
        case "bitcast":
            return b.bitcast(args[0], type)
        case "convert":
            return _convert(b, args[0], source, var)
        case "shuffle" if isinstance(var, Shuffle):
            return _shuffle(b, var, args)
    raise NotImplementedError(var.op)


def _or_library(b: ir.IRBuilder, var: Var, condition: Any, usual: Any, *operands: Any) -> Any:
    name = var.op.removeprefix(LIBRARY).replace("power", "pow") + ("f" if var.dtype == np.float32 else "")
    flags = b.bitcast(condition, ir.IntType(var.lanes))
    before, rare, after = b.block, b.append_basic_block(), b.append_basic_block()
    b.cbranch(b.icmp_unsigned("!=", flags, flags.type(0)), rare, after).set_weights([1, 9999])
    b.position_at_end(rare)
    if var.lanes == 1:
        mended = call(b, name, usual.type, *operands)
        b.branch(after)
    else:  # a loop over the lanes whose flags are set
        pending, so_far = b.phi(flags.type), b.phi(usual.type)
        lane = b.cttz(pending, I1(1))
        element = call(b, name, type_of(var.dtype), *(b.extract_element(operand, lane) for operand in operands))
        mended, rest = b.insert_element(so_far, element, lane), b.and_(pending, b.sub(pending, flags.type(1)))
        for phi, first, following in (pending, flags, rest), (so_far, usual, mended):
            phi.add_incoming(first, before)
            phi.add_incoming(following, rare)
        b.cbranch(b.icmp_unsigned("!=", rest, flags.type(0)), rare, after)
    b.position_at_end(after)
    result = b.phi(usual.type)
    result.add_incoming(usual, before)
    result.add_incoming(mended, rare)
    return result


def _convert(b: ir.IRBuilder, value: Any, source: DType, var: Var) -> Any:
    target, type = var.dtype, type_of(var.dtype, var.lanes)
    half = ir.HalfType() if var.lanes == 1 else ir.VectorType(ir.HalfType(), var.lanes)
    if source == np.float16:
        return b.fpext(b.bitcast(value, half), type)
    if target == np.float16:
        return b.bitcast(b.fptrunc(value, half), type)
    if source.kind == "f":
        resize = b.fpext if target.itemsize > source.itemsize else b.fptrunc
        return {"f": resize, "i": b.fptosi, "u": b.fptoui}[target.kind](value, type)
    extend = b.sext if source.kind == "i" else b.zext
    if target.kind == "f":
        if source.itemsize < 4:
            return b.sitofp(extend(value, type_of(np.dtype(np.int32), var.lanes)), type)
        return (b.sitofp if source.kind == "i" else b.uitofp)(value, type)
    return b.trunc(value, type) if target.itemsize < source.itemsize else extend(value, type)


def _shuffle(b: ir.IRBuilder, var: Shuffle, args: Sequence[Any]) -> Any:
    if var.lanes == 1:
        return b.extract_element(args[0], I32(var.places[0]))
    first = var.args[0].lanes
    width = max(2, *(source.lanes for source in var.args))
    sources = [_widen(b, value, source.lanes, width) for source, value in zip(var.args, args, strict=True)]
    lanes = tuple([lane if lane < first else lane - first + width for lane in var.places])
    return b.shuffle_vector(sources[0], sources[-1], mask(lanes))


def _widen(b: ir.IRBuilder, value: Any, lanes: int, width: int) -> Any:
    """LLVM shuffles two vectors of one type."""
    if lanes == 1:
        return b.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, I32(0))
    if lanes == width:
        return value
    return b.shuffle_vector(value, value.type(ir.Undefined), mask(tuple(min(k, lanes) for k in range(width))))


def splat(b: ir.IRBuilder, value: Any, lanes: int) -> Any:
    single = _widen(b, value, 1, lanes)
    return b.shuffle_vector(single, single, mask((0,) * lanes))
