"""What tasks read, as the store counts it, and what `explain` says beforehand."""

import tracemalloc
from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

import regionc as rc
from regionc.codegen.llvm.machine import host, host_target
from regionc.lazy.window import _plan
from regionc.runtime.native.store import kernel_store
from tests.support import assert_close, whole_numbers

X = whole_numbers(32, 48, 64)
CHUNK_BYTES = 4 * 12 * 16 * 4
READS = Counter()


class Counting(zarr.storage.WrapperStore):
    async def get(self, key, prototype, byte_range=None):
        READS[key] += key.startswith("c/")
        return await super().get(key, prototype, byte_range)


@pytest.fixture(scope="module")
def filled():
    store = zarr.storage.MemoryStore()
    zarr.create_array(store, data=X, chunks=(4, 12, 16), compressors=None)
    return zarr.open_array(Counting(store))


@pytest.fixture
def store(filled):
    READS.clear()
    return filled


def laplacian(x):
    return x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:] - 4 * x[:, 1:-1, 1:-1]


def tiles(x):
    padded = np.pad(x, ((0, 0), (1, 1), (3, 3)), "reflect")
    return padded.reshape(32, 5, 10, 7, 10).transpose(0, 1, 3, 2, 4).reshape(-1, 10, 10) / 4


@pytest.mark.parametrize(
    ("function", "share"),
    [
        (laplacian, 1),
        (tiles, 1),
        (lambda x: x.reshape(32, 24, 2, 32, 2).mean((2, 4)).transpose(1, 2, 0), 1),
        (lambda x: x.T + 1, 1),
        (lambda x: x - x.mean(0), 1),
        (lambda x: x.sum(), 1),
        (lambda x: np.sort(x, 0), 1),
        (lambda x: x.cumsum(1), 1),
        (lambda x: np.histogram(x, 7, (-3, 4))[0], 1),
        (lambda x: x - x.max(), 2),
        (lambda x: x.argmax(), 2),
        (lambda x: (x + 1)[5], 1 / 8),
        (lambda x: (x + 1)[::16, :, 40:], 1 / 8),
        (lambda x: x[0] + x[-1], 1 / 4),
        (lambda x: np.roll(x, 2, 0)[:4], 1 / 4),
        (lambda x: x[np.array([2, 0, 1, 3, 1, 1, 2, 0] * 5)], 1 / 8),
    ],
)
def test_tasks_read_what_is_needed_and_what_was_said(store, function, share):
    jitted = rc.jit(function, backend="numpy")
    stats, result = jitted.plan(store).stats, jitted(store)
    assert READS.total() == 0
    assert_close(result.compute(scheduler="sync"), function(X))
    assert READS.total() * CHUNK_BYTES == stats.bytes_read == share * X.nbytes
    assert (stats.input_bytes, stats.tasks) == (X.nbytes, len(dict(result.dask)))


def test_a_long_step_skips_chunks_within_one_window(store):
    jitted = rc.jit(lambda x: x[1::12, :12, :16] + 1, chunks=-1, backend="numpy")
    assert_close(jitted(store).compute(), X[1::12, :12, :16] + 1)
    assert set(+READS) == {"c/0/0/0", "c/3/0/0", "c/6/0/0"}
    assert jitted.plan(store).stats.bytes_read == 3 * CHUNK_BYTES


def test_halos_that_dwarf_their_windows_are_read_once(store):
    def blurred(x):
        return sum(np.roll(x, shift, axis) for shift in (1, -1) for axis in range(3))

    result = rc.jit(blurred, chunks=store.chunks, backend="numpy")(store)
    assert_close(result.blocks[2:4, 1, 1:3].compute(), blurred(X)[8:16, 12:24, 16:48])
    assert set((+READS).values()) == {1}


def test_a_task_reads_its_own_halo(store):
    jitted = rc.jit(laplacian, chunks=(8, 24, 32), backend="numpy")
    result = jitted(store)
    assert len(result.dask) == 1 + 4 * 2 * 2
    assert_close(result.blocks[1, 0, 0].compute(), laplacian(X)[8:16, :24, :32])
    assert set(+READS) == {f"c/{t}/{y}/{x}" for t in (2, 3) for y in range(3) for x in range(3)}
    assert jitted.plan(store).stats.bytes_read == X.nbytes * (5 / 4) ** 2


def test_several_results_of_one_shape_share_their_reads(store):
    def function(x):
        return x + 1, x * 2, x.min((0, 1)), x.sum((0, 1))

    with dask.config.set({"array.chunk-size": 4 * CHUNK_BYTES}):
        results = rc.jit(function, backend="numpy")(store)
    for actual, expected in zip(dask.compute(*results, scheduler="sync"), function(X), strict=True):
        assert_close(actual, expected)
    assert set((+READS).values()) == {2}


def test_windows_that_slice_a_chunk_share_one_read_of_it(store):
    rc.jit(np.negative, chunks=(1, -1, 16), backend="numpy")(store).blocks[:8].compute()
    assert set((+READS).values()) == {1}


def test_dasks_own_reader_of_a_store_is_passed_by_unless_it_does_more(store):
    jitted = rc.jit(laplacian)
    assert len(jitted(da.from_zarr(store)).dask) == len(jitted(store).dask) < 20
    for array in da.from_array(store, lock=True), da.from_zarr(store) + 0:
        assert set(array.dask) < set(jitted(array).dask)
    doubled = da.from_array(store, store.chunks, getitem=lambda a, index: 2 * a[index])
    assert_close(jitted(doubled)[:2].compute(), laplacian(2 * X)[:2])


def test_a_task_is_handed_only_the_chunks_of_its_footprint():
    x = da.from_array(X, ((5, 11, 0, 9, 7), 48, 64))
    result = rc.jit(lambda x: x + np.roll(x, 1, 0), chunks=((5, 11, 9, 7), -1, -1))(x)
    tasks = [result.dask[result.name, block, 0, 0] for block in range(4)]
    handed = [sorted(key[1] for key in task.dependencies if key[0] == x.name) for task in tasks]
    assert handed == [[0, 4], [0, 1], [1, 3], [3, 4]]


def test_equal_windows_share_a_plan_and_borders_share_kernels():
    def padded(x):
        return laplacian(np.pad(x, ((0, 0), (1, 1), (1, 1)), "edge"))

    kernels = kernel_store(host(), host_target(host()))._kernels
    x, counts = whole_numbers(2, 200, 360), []
    for chunks in (1, 40, 60), (1, (33, 70, 50, 47), (101, 64, 195)):
        _plan.cache_clear()
        assert_close(rc.jit(padded, chunks=chunks)(da.from_array(x)).compute(scheduler="sync"), padded(x))
        counts.append((_plan.cache_info().misses, len(kernels)))
    (even_plans, even_kernels), (uneven_plans, all_kernels) = counts
    assert (even_plans, uneven_plans) == (9, 12)
    assert all_kernels - even_kernels < uneven_plans / 2


def test_the_largest_task_holds_about_what_was_said():
    store = zarr.create_array({}, data=whole_numbers(16, 512, 512), chunks=(2, 128, 128), compressors=None)
    jitted = rc.jit(lambda x: laplacian(x).astype("f8"), chunks=(4, -1, -1))
    block = jitted(store).blocks[1]
    block.compute(scheduler="sync")
    tracemalloc.start()
    dask.get(dict(block.dask), block.__dask_keys__())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 0.8 < peak / jitted.plan(store).stats.task_bytes <= 1.05


def test_explain_gives_the_tasks_the_reads_and_the_memory(store):
    plan = rc.jit(lambda x: x - x.max()).plan(store)
    text, (tasks, _, _, memory) = plan.explain(), plan.stats
    assert repr(text) == str(text)
    assert text.splitlines()[:3] == [
        f"{tasks} tasks read 786.4 kB, 2.00× the size of the input; the largest holds {memory / 1000:.1f} kB",
        "",
        "'x': float32[32, 48, 64] in chunks of [4, 12, 16]; tasks read 786.4 kB, 2.00× the size of it",
    ]
    assert "partial results of max_0: " in text
