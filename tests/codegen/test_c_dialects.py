"""Emitted C with vectors and with threads. `python -m tests.emitted` runs many more."""

import random
import re
import shutil
import subprocess

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.c.file import emit_c
from tests import emitted
from tests.emitted import DIALECT_FLAGS, SANITIZED, STREAMING, TINY, awkward, check, in_numpy, ufuncs_of
from tests.support import assert_same_bits, graph_of, iota, noise, whole_numbers

pytestmark = pytest.mark.skipif(not shutil.which("gcc"), reason="needs GCC")
VECTORS = [["gcc", *flags] for name, flags in DIALECT_FLAGS.items() if name != "plain"]


def test_copies_and_gathers_stay_within_their_arrays():
    def move(x, pixels):
        return x.T, np.pad(x[::-1, ::2], 1), pixels.transpose(2, 0, 1), pixels[..., ::-1]

    moves = in_numpy(move, [iota(131, 67), iota(37, 45, 3, dtype="u1")], assert_same_bits)
    source = check(
        [moves, emitted.pictures(random.Random(1))], [[*command, *SANITIZED] for command in VECTORS], STREAMING
    )
    assert "stream(p0" in source


def test_arithmetic_on_whole_and_partial_registers():
    def every_ufunc(dtype, length):
        operands = [np.resize(each, length) for each in np.meshgrid(awkward(dtype), awkward(dtype))]
        return in_numpy(lambda *xs: [f(*xs[: f.nin]) for f in ufuncs_of(dtype)], operands)

    rng = random.Random(0)
    cases = [every_ufunc("f4", 144), every_ufunc("i2", 100), every_ufunc("bool", 5)]
    check([*cases, emitted.casts(rng), emitted.casts(rng), emitted.mixtures(rng)], VECTORS)


def test_every_dialect_reads_the_same_packed_weights():
    first, second = whole_numbers(70, 27), whole_numbers(27, 12, seed=1)
    layers = in_numpy(lambda x, y: [np.maximum(x @ first, 0) @ second, x @ y], [whole_numbers(19, 70), first])
    assert ", packed: " in check([layers], [["gcc", *flags] for flags in DIALECT_FLAGS.values()], TINY)


def test_threads_have_scratch_of_their_own():
    """More threads are offered than there is scratch for."""

    def normalise(x):
        return [x - x.max(1, keepdims=True)]

    command = ["gcc", "-fopenmp", "-DREGIONC_THREADS=2", *SANITIZED, *DIALECT_FLAGS["plain"]]
    assert "OWN_SCRATCH, 0" in check([in_numpy(normalise, [noise(3000, 100)])], [command], TINY)


def test_a_bad_index_in_any_lane_of_any_thread_is_reported():
    x, indices = iota(50), np.zeros(20_000, "i4")
    indices[9_003] = 50
    with pytest.raises(IndexError):
        check([emitted.Case(lambda x, i: x[i], [x, indices], [])], [[*VECTORS[-1], "-fopenmp"]], TINY)


def test_a_compiler_without_extensions_sees_none():
    source = emit_c(rc.compile(graph_of(lambda x: np.exp(x.T) @ x, noise(300, 40)))._program, "plan")
    without_headers = re.sub("#include.*", "", source)
    seen = subprocess.check_output(["gcc", "-E", "-P", "-undef", "-xc", "-"], input=without_headers, text=True)
    assert "kernel0" in seen
    assert not re.search(r"__|_mm|#pragma", seen)


def test_the_gaps_in_packed_weights_are_zeros():
    weights = np.ones((70, 11), "f4")
    program = rc.compile(graph_of(lambda x: x @ weights, noise(19, 70)))._program
    [np.full(size, 0x7B, "u1") for size in range(3000, 6000, 16)]  # freed memory is then not clean
    (packed,) = re.findall(r", packed: .*?{(.*?)}", emit_c(program, "plan"), re.DOTALL)
    assert set(re.findall(r"\w+", packed)) == {"0x3f800000", "0x00000000"}


def test_a_large_copy_needs_no_static_memory():
    graph = rc.Graph()
    graph.output("y", graph.input("x", (2048, 2048)).T)
    source = emit_c(rc.compile(graph)._program, "plan")
    assert "stream(p0" in source
    assert "only one call" not in source
