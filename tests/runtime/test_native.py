import multiprocessing
import random
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pytest

import regionc as rc
from regionc.codegen.cpu.copies import specialised
from regionc.codegen.llvm.machine import Machine, assembly, host
from regionc.codegen.llvm.render import render
from regionc.codegen.patterns import copies_of
from regionc.ir.target import Target
from regionc.runtime.native.executor import NativeExecutor
from tests.chains import Chain
from tests.seeds import seeds
from tests.support import assert_same_bits, between_guard_pages, check, graph_of, iota, poisoned

DTYPES = ["u1", "u2", "f4", "f8", "S3", "c16"]
OLDER = {"x86-64": set(), "haswell": {"avx2"}, "skylake-avx512": {"avx2", "avx512f", "avx512bw"}}


def random_array(shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(0).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


@pytest.mark.usefixtures("always_specialise")
@pytest.mark.parametrize("seed", seeds(60, of=120))
def test_specialised_kernels_equal_numpy(seed):
    chain = Chain(random.Random(seed), length=2, side=40, limit=200_000, dtype=DTYPES[seed % 6])
    check(chain, random_array(chain.input.shape, chain.input.dtype))


@pytest.mark.parametrize("dtype", DTYPES[:4])
@pytest.mark.parametrize("channels", [2, 3, 5, 16, 37])
def test_interleaving_and_its_inverse(dtype, channels):
    planes = random_array((channels, 1031), dtype)
    check(lambda *rows: np.stack(rows, -1), *planes)
    check(lambda x: (x.T, x[:, ::-1].T), planes)
    check(lambda x: (x.T, x[:, 1], x[:, ::-1], np.pad(x, [(0, 0), (0, 1)])), planes.T.copy())


@pytest.mark.parametrize("cpu", OLDER)
@pytest.mark.parametrize("dtype", DTYPES[:4])
def test_code_for_older_processors_is_right(cpu, dtype):
    if not (host().is_x86 and OLDER[cpu] <= host().features):
        pytest.skip(f"this machine cannot run code for {cpu}")
    x = random_array((67, 131, 3), dtype)
    for axes in (1, 0, 2), (2, 0, 1), (2, 1, 0):
        program = rc.compile(graph_of(lambda x, axes=axes: x.transpose(axes), x))._program
        out = poisoned(x.transpose(axes))
        NativeExecutor(program, Machine(host().triple, cpu, frozenset(OLDER[cpu])))([x, out], 2)
        assert_same_bits(out, x.transpose(axes))


def test_a_transpose_compiles_to_vector_code_for_aarch64():
    arm = Machine("aarch64-unknown-linux-gnu", "generic", frozenset({"neon"}))
    (step,) = rc.compile(graph_of(np.transpose, iota(100, 100)))._program.steps
    (copy,) = copies_of(step.output, step.regions, 4)
    assert ".4s" in assembly(render([specialised(copy.pattern, Target(arm.vectors))[0]], arm), arm)


@pytest.mark.parametrize("kernels", ["own", "vector"])
def test_no_vector_touches_a_byte_outside_its_array(use_kernels, kernels):
    use_kernels(kernels)
    fences = [partial(between_guard_pages, at_end=at_end) for at_end in (False, True)]
    for seed in range(60):
        chain = Chain(random.Random(seed), length=2, side=20, limit=50_000, dtype=DTYPES[seed % 4])
        jitted, expected = rc.jit(chain), chain(chain.input)
        for fenced in fences:
            assert_same_bits(jitted(fenced(chain.input), out=fenced(poisoned(expected))), expected)
    for x in (random_array((n, 2 * n + 1, 3), dtype) for n in (1, 5, 64) for dtype in ("u1", "i2", "i4")):
        for size, fenced in product([(37, 53), (3, 200)], fences):
            assert_same_bits(*(rc.ops.resize(each, size, axes=(0, 1), mode="linear") for each in (fenced(x), x)))


def several_steps(x):
    return np.roll(np.pad(x.T, 3, "reflect"), 5, 1)[::-1].T


@pytest.mark.usefixtures("many_processors")
@pytest.mark.parametrize("threads", [1, 2, 7])
def test_steps_wait_for_each_other_on_any_number_of_threads(threads):
    x = iota(1021, 1031)
    plan = rc.compile(graph_of(several_steps, x), fuse=False)
    for shift in range(5):
        assert_same_bits(plan.run({"x0": x + shift}, threads=threads)["y0"], several_steps(x + shift))


def test_one_plan_runs_from_many_threads_at_once():
    x = iota(601, 607)
    plan = rc.compile(graph_of(several_steps, x), fuse=False)

    def agrees(k):
        return np.array_equal(plan.run({"x0": x + k}, threads=2)["y0"], several_steps(x + k))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(40)))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_plan_runs_after_fork():
    x, function = iota(1021, 1031), rc.jit(np.transpose, threads=2)
    function(x)
    child = multiprocessing.get_context("fork").Process(target=lambda: assert_same_bits(function(x), x.T))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def computing(x):
    resized = rc.ops.resize(x, (45, 101), axes=(0, 1), mode="cubic").transpose(1, 2, 0)
    return np.exp(rc.ops.max_pool(resized * np.float32(0.01), 3, padding=1)).sum(1) + (x.max() // 3)


@pytest.mark.parametrize("cpu", OLDER)
def test_computing_code_for_older_processors_is_right(cpu):
    if not (host().is_x86 and OLDER[cpu] <= host().features):
        pytest.skip(f"this machine cannot run code for {cpu}")
    x = random_array((67, 131, 3), "u1")
    plan = rc.compile(graph_of(computing, x))
    expected = plan.run({"x0": x}, backend="numpy")["y0"]
    out = poisoned(expected)
    NativeExecutor(plan._program, Machine(host().triple, cpu, frozenset(OLDER[cpu])))([x, out], 2)
    np.testing.assert_allclose(out, expected, rtol=1e-5)
