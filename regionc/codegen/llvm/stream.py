"""Non-temporal stores, which write whole lines to memory without reading them first."""

from typing import Any

from llvmlite import ir

from regionc.codegen.llvm.operations import I1, I8, I32, I64, call


def store_past_cache(b: ir.IRBuilder, value: Any, target: Any, nbytes: int) -> None:
    """The target must be a multiple of the value's size."""
    b.store(value, target, align=nbytes).set_metadata("nontemporal", b.module.add_metadata([I32(1)]))


def stream(b: ir.IRBuilder, target: Any, source: Any, nbytes: Any, line_bytes: int) -> None:
    """The bytes before the first whole line of the target, and those after the last, get ordinary stores."""

    def sides(offset: Any) -> list[Any]:
        return [b.gep(pointer, [offset], source_etype=I8) for pointer in (target, source)]

    head = call(b, "llvm.smin.i64", I64, b.and_(b.neg(b.ptrtoint(target, I64)), I64(line_bytes - 1)), nbytes)
    end = b.add(head, b.and_(b.sub(nbytes, head), I64(-line_bytes)))
    with b.if_then(b.icmp_signed("<", head, end), likely=True):
        before, body, after = b.block, b.append_basic_block(), b.append_basic_block()
        b.branch(body)
        b.position_at_end(body)
        offset = b.phi(I64)
        line, origin = sides(offset)
        store_past_cache(b, b.load(origin, typ=ir.VectorType(I64, line_bytes // 8), align=1), line, line_bytes)
        following = b.add(offset, I64(line_bytes))
        offset.add_incoming(head, before)
        offset.add_incoming(following, body)
        b.cbranch(b.icmp_signed("<", following, end), body, after)
        b.position_at_end(after)
    for start, length in (I64(0), head), (end, b.sub(nbytes, end)):
        with b.if_then(b.icmp_signed(">", length, I64(0))):
            call(b, "llvm.memcpy.p0.p0.i64", ir.VoidType(), *sides(start), length, I1(0))
