"""Memory that is kept between runs is shared by all plans, and given back when it is needed."""

import gc
import sys
import tracemalloc
from contextlib import contextmanager

import numpy as np
import psutil
import pytest

import regionc as rc
from regionc.errors import OutOfMemoryError
from regionc.runtime import memory
from tests.onnx.models import model
from tests.support import assert_same_bits, graph_of, iota, noise

MB = 1 << 20
limits_memory = pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")


@pytest.fixture(autouse=True)
def nothing_idle():
    gc.collect()
    memory.release_idle_memory()
    memory.release_idle_memory()  # which forgets the sizes too


@contextmanager
def traced():
    tracemalloc.start()
    try:
        yield
    finally:
        tracemalloc.stop()


@contextmanager
def room_for(nbytes):
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + nbytes, before[1]))
    try:
        if resource.getrlimit(resource.RLIMIT_AS) == before:
            pytest.skip("an emulator ignores the limit")
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def compiled(function, *arrays, **options):
    plan = rc.compile(graph_of(function, *arrays), **options)
    plan._executor("native")
    return lambda: plan.run({f"x{k}": array for k, array in enumerate(arrays)}, threads=1)["y0"]


def with_result(megabytes):
    return compiled(lambda x: np.tile(x, megabytes), iota(MB, dtype="u1"))


def with_arena(megabytes):
    return compiled(lambda x: np.tile(x, megabytes)[::MB], iota(MB, dtype="u1"), fuse=False)


def test_plans_share_one_arena_which_goes_when_they_do():
    plans = [with_arena(megabytes) for megabytes in (16, 12, 17, 13, 18, 14)]
    with traced():
        for run in plans * 2:
            assert not run().any()
        assert 18 * MB < tracemalloc.get_traced_memory()[1] < 19 * MB
        del plans, run
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < MB


def test_what_another_plan_left_in_the_arena_is_not_taken_for_a_bad_index():
    compiled(lambda x: np.tile(x, 9)[::7], np.full(1000, -1), fuse=False)()
    assert_same_bits(compiled(lambda x, i: x[i], iota(5), np.array([3, 1]))(), iota(5)[[3, 1]])


def test_traces_share_a_constant_for_as_long_as_its_bits_stay_the_same():
    table = noise(MB)
    function = rc.jit(lambda i: np.take_along_axis(table, i, 0), backend="numpy")
    function(np.arange(1))
    with traced():
        for length in range(2, 8):
            function(np.arange(length))
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < MB
    table[5] = 9
    assert_same_bits(function(np.arange(8)), table[:8])
    assert function(np.arange(7))[5] != 9


def test_results_of_ever_new_sizes_take_the_memory_of_one():
    plans = [with_result(megabytes) for megabytes in (31, 32, 33)]
    with traced():
        for run in plans * 2:
            run()
        assert tracemalloc.get_traced_memory()[1] < 34 * MB


def test_a_large_arena_takes_the_place_of_idle_results():
    first, second = with_result(31), with_arena(32)
    with traced():
        first()
        second()
        assert tracemalloc.get_traced_memory()[1] < 33 * MB


@pytest.mark.parametrize("sizes", [[31], [31, 32]])
def test_one_or_two_sizes_in_turn_soon_need_no_fresh_memory(sizes):
    plans = [with_result(megabytes) for megabytes in sizes]
    for run in plans * 2:
        run()
    with traced():
        for run in plans * 2:
            run()
        assert tracemalloc.get_traced_memory()[1] < MB


@limits_memory
@pytest.mark.parametrize("kinds", [[with_result] * 3, [with_arena, with_result, with_arena]], ids=["results", "arenas"])
def test_runs_that_each_fit_in_memory_fit_in_turn(kinds):
    plans = [kind(megabytes) for kind, megabytes in zip(kinds, (100, 101, 102), strict=True)]
    with room_for(150 * MB):
        for run in plans * 2:
            run()


@limits_memory
def test_idle_memory_is_given_back_for_onnxruntime():
    text = "g (float[1, 1] x, int64[2] shape) => (float[1, 1] y) { big = Expand(x, shape)  y = ReduceMax(big) }"
    plan, x, hoard = rc.compile(rc.from_onnx(model(text))), noise(1, 1), with_result(300)
    plan.run({"x": x, "shape": np.array([1, 1])}, threads=1)
    with room_for(450 * MB):
        hoard()
        assert_same_bits(plan.run({"x": x, "shape": np.array([50, MB])}, threads=1)["y"], x)
        with pytest.raises(OutOfMemoryError, match="onnxruntime"):
            plan.run({"x": x, "shape": np.array([50_000, MB])}, threads=1)


@limits_memory
def test_a_run_that_cannot_fit_is_an_error_and_leaves_the_plan_usable():
    run = with_result(100)
    with pytest.raises(OutOfMemoryError, match="not enough memory"), room_for(50 * MB):
        run()
    assert run().nbytes == 100 * MB
