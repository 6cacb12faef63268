"""The least time that a plan's arithmetic can take on this processor."""

import ctypes
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from contestants import THREADS
from llvmlite import ir

from regionc.codegen.llvm.machine import Code, host

CHAINS = 12
"""Independent sums: enough to hide the latency of a multiply-add, and few enough to stay in 16 registers."""
ITERATIONS = 5_000_000
TRIALS = 15


def multiply_adds(plan):
    """Those of its contractions. A call step's are hidden in onnxruntime."""
    nests = (nest for step in plan._program.steps for nest in step.nests)
    return sum(nest.box.volume for nest in nests if nest.formula.contraction)


def float32_lanes(machine):
    if "avx512f" in machine.features:
        return 16
    return 8 if "avx" in machine.features else 4


def multiply_add_loop(lanes):
    """`spin(vectors)` repeats `v = v * factor + factor` in registers, for each of CHAINS vectors after the factor."""
    vector, count = ir.VectorType(ir.FloatType(), lanes), ir.IntType(64)
    module = ir.Module()
    spin = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "spin")
    entry, loop, end = (spin.append_basic_block() for _ in range(3))

    builder = ir.IRBuilder(entry)
    places = [builder.gep(spin.args[0], [count(k)]) for k in range(1 + CHAINS)]
    factor, *starts = (builder.load(place, align=4) for place in places)
    builder.branch(loop)

    builder.position_at_end(loop)
    index, sums = builder.phi(count), [builder.phi(vector) for _ in starts]
    fused = ["contract"]
    next_sums = [builder.fadd(builder.fmul(v, factor, flags=fused), factor, flags=fused) for v in sums]
    next_index = builder.add(index, count(1))
    for phi, first, later in zip([index, *sums], [count(0), *starts], [next_index, *next_sums], strict=True):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, loop)
    builder.cbranch(builder.icmp_unsigned("<", next_index, count(ITERATIONS)), loop, end)

    builder.position_at_end(end)
    for total, place in zip(next_sums, places[1:], strict=True):
        builder.store(total, place, align=4)
    builder.ret_void()
    return module


@cache
def multiply_adds_per_second():
    """In float32, on all the threads. It is the best of several trials, as noise only ever lowers it."""
    lanes = float32_lanes(host())
    code = Code(multiply_add_loop(lanes), host())
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(code.address("spin"))
    vectors = [(ctypes.c_float * (lanes * (1 + CHAINS)))() for _ in range(THREADS)]
    seconds = []
    with ThreadPoolExecutor(THREADS) as threads:
        for _ in range(TRIALS):
            start = time.perf_counter()
            list(threads.map(spin, vectors))
            seconds.append(time.perf_counter() - start)
    return THREADS * ITERATIONS * CHAINS * lanes / min(seconds)
