"""Every thread of a run rounds and flushes as its caller does at that moment."""

import ctypes
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from llvmlite import ir

import regionc as rc
from regionc.codegen.llvm.function import VOID, Function
from regionc.codegen.llvm.machine import Code, host
from regionc.codegen.llvm.render import POINTER
from regionc.runtime.native import system
from tests.onnx.models import model
from tests.support import assert_same_bits, graph_of, noise

pytestmark = pytest.mark.usefixtures("many_processors")

# Bits of MXCSR or of FPCR.
FLUSH, UPWARD = (0x8040, 0x4000) if host().is_x86 else (1 << 24, 1 << 22)
TINY = np.full((1000, 1000), 1e-39, np.float32)


@cache
def accessors():
    module = ir.Module()
    for name, emit in ("save", system.save_float_mode), ("adopt", system.adopt_float_mode):
        f = Function(module, name, ir.FunctionType(VOID, [POINTER]), host())
        emit(f, *f.function.args)
        f.b.ret_void()
    return Code(module, host())


@contextmanager
def float_mode(bits):
    signature = ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))
    save, adopt = (signature(accessors().address(name)) for name in ("save", "adopt"))
    save(before := ctypes.c_int64())
    adopt(ctypes.c_int64(before.value | bits))
    try:
        yield
    finally:
        adopt(before)


@pytest.mark.parametrize(("bits", "x"), [(FLUSH, TINY), (UPWARD, noise(1000, 1000))], ids=["flush", "upward"])
def test_the_pool_follows_the_callers_mode_into_it_and_out_again(bits, x):
    function, usual = rc.jit(lambda x: x * 3, threads=4), x * 3
    with float_mode(bits):
        changed = x * 3
    assert changed.tobytes() != usual.tobytes()
    for _ in range(10):
        with float_mode(bits):
            result = function(x)
        assert_same_bits(result, changed)
        assert_same_bits(function(x), usual)


def test_a_plan_that_first_ran_while_flushing_keeps_its_subnormal_constants():
    x = np.zeros(100, np.float32)
    plan = rc.compile(graph_of(lambda x: x + 1e-39, x))
    with float_mode(FLUSH):
        plan.run({"x0": x})
    assert_same_bits(plan.run({"x0": x})["y0"], x + 1e-39)


@pytest.mark.parametrize(("bits", "constant"), [(FLUSH, 1e-39), (UPWARD, 0.7)], ids=["flush", "upward"])
def test_a_trace_from_another_mode_does_not_serve_the_default_one(bits, constant):
    x, traces = np.zeros(100, np.float32), []
    function = rc.jit(lambda x: traces.append(x) or x + constant)
    with float_mode(bits):
        function(x)
        traced = len(traces)
        function(x)
    assert len(traces) == traced
    assert_same_bits(function(x), x + constant)


def product_with_identity():
    plan = rc.compile(
        rc.from_onnx(model("g (float[1000, 1000] x, float[1000, 256] e) => (y) { y = MatMul(x, e) }"), lower="movement")
    )
    return lambda: plan.run({"x": TINY, "e": np.eye(1000, 256, dtype=np.float32)}, threads=4)["y"]


@pytest.mark.skipif(sys.platform != "linux", reason="only there do onnxruntime's threads inherit the mode")
def test_onnxruntimes_threads_follow_the_callers_flushing():
    product = product_with_identity()
    for _ in range(5):
        with float_mode(FLUSH):
            flushed = product()
        assert not flushed.any()
        assert_same_bits(product(), TINY[:, :256])


def test_the_first_call_step_of_a_process_leaves_flushing_on():
    script = """
from tests.host.test_float_modes import *
with float_mode(FLUSH):
    product_with_identity()()
    assert sys.float_info.min / 2 == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
