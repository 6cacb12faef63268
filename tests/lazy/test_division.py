"""The chunks, trees, rechunkings and refusals of arrays that are too large to run."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from regionc.errors import OutOfMemoryError
from tests.support import assert_close, assert_same_bits, noise, whole_numbers

MIB = 1 << 20


def empty(shape, chunks, dtype="uint16"):
    return zarr.create_array({}, shape=shape, chunks=chunks, dtype=dtype)


def layers(array):
    return " ".join(array.dask.layers)


def small_tasks():
    return dask.config.set({"array.chunk-size": 2000})


@pytest.mark.parametrize("size", [8 * MIB, 32 * MIB, 128 * MIB])
def test_windows_are_whole_chunks_within_the_configured_size(size):
    with dask.config.set({"array.chunk-size": size}):
        result = rc.jit(lambda x: x.transpose(2, 0, 1) * np.float32(2))(empty((4000, 3000, 2000), (10, 100, 250)))
    assert all(n % chunk == 0 for n, chunk in zip(result.chunksize, (250, 10, 100), strict=True))
    assert size / 8 < np.prod(result.chunksize) * (2 + 4) <= size


def test_uneven_chunks_are_followed():
    x = da.zeros((1000, 900), chunks=((100, 650, 250), (1, 899)))
    assert rc.jit(lambda x: x.T + 1)(x).chunks == ((1, 899), (100, 650, 250))
    assert rc.jit(lambda x: x[::-1].repeat(1, 0))(x).chunks == ((250, 650, 100), (1, 899))


def test_a_padded_tensor_that_is_cut_into_tiles_keeps_its_axes():
    def tiles(x):
        return np.pad(x, ((0, 0), (8, 8), (8, 8)), "reflect").reshape(-1, 257, 80, 257, 80).swapaxes(2, 3) / 2

    result = rc.jit(tiles)(empty((12000, 20544, 20544), (48, 1028, 1028)))
    assert result.chunksize == (48, 13, 13, 80, 80)


def test_the_tasks_for_ten_terabytes_are_made_only_when_asked_for():
    result = rc.jit(lambda x: x[2:] - x[:-2])(empty((12000, 20544, 20544), (48, 1028, 1028)))
    assert result.npartitions == 100_000
    assert len(result.dask.cull({(result.name, 7, 8, 9)})) == 2
    assert not result.dask.layers[result.name].is_materialized()


def test_a_resize_reads_only_the_rows_and_columns_that_its_tables_name():
    def shrunk(x):
        return rc.ops.resize(x.astype("f4"), (7001, 9001), mode="linear")

    stats = rc.jit(shrunk).plan(empty((50_000, 60_000), (1000, 1000))).stats
    assert stats.bytes_read < 1.6 * stats.input_bytes
    assert stats.task_bytes < 200 * MIB


@pytest.mark.parametrize(
    "function",
    [np.sum, np.std, np.nanmax, np.argmin, lambda x: x.mean(0), lambda x: x.T @ x, lambda x: (x > 0).all(0)],
)
def test_a_reduction_across_chunks_is_a_tree(function):
    x = noise(600, 6)
    with small_tasks():
        jitted, lazy = rc.jit(function, backend="numpy"), da.from_array(x, (12, 6))
        result, stats = jitted(lazy), jitted.plan(lazy).stats
    assert "-tree-" in layers(result)
    assert stats.task_bytes < x.nbytes / 3
    assert_close(result.compute(scheduler="sync"), function(x))


def test_partial_sums_are_wide_enough():
    x = np.full(4096, 1000, "f2")
    x[2048:] = -999
    assert_same_bits(rc.jit(np.mean)(da.from_array(x, 256)).compute(), np.float16(0.5))


@pytest.mark.parametrize("function", [np.argmax, lambda x: x.argmin(0), lambda x: x.T.argmax()])
def test_the_first_extreme_or_nan_wins_across_chunks(function):
    x = whole_numbers(80, 6)
    holes = x.copy()
    holes[[70, 9, 30], [0, 4, 4]] = np.nan
    for each in x, holes:
        assert_same_bits(rc.jit(function, backend="numpy")(da.from_array(each, (20, 2))).compute(), function(each))


@pytest.mark.parametrize(
    ("function", "chunks"),
    [(np.transpose, (8, -1)), (lambda x: x.T.ravel(), None), (lambda x: np.sort(x, 0), None)],
)
def test_windows_that_cut_across_all_chunks_go_through_dasks_rechunking(function, chunks):
    x = noise(64, 64)
    with small_tasks():
        result = rc.jit(function, chunks=chunks, backend="numpy")(da.from_array(x, (4, 64)))
    assert "rechunk" in layers(result)
    assert_same_bits(result.compute(scheduler="sync"), function(x))


def test_a_transpose_that_may_choose_its_chunks_needs_no_rechunking():
    result = rc.jit(np.transpose)(da.zeros((20_000, 20_000), chunks=(500, -1)))
    assert result.chunksize == (20_000, 500)
    assert "rechunk" not in layers(result)


def test_given_chunks_do_not_make_one_task_read_everything():
    jitted, x = rc.jit(lambda x: x.mean(0), chunks=-1), empty((64, 8192, 8192), (64, 256, 256))
    assert jitted(x).npartitions == 1
    assert jitted.plan(x).stats.task_bytes < 200 * MIB


def test_sorts_along_both_axes_are_two_arrays():
    def function(x):
        return np.sort(np.sort(x, 0) + 1, 1)

    x = noise(64, 64)
    with small_tasks():
        jitted, lazy = rc.jit(function, backend="numpy"), da.from_array(x, 8)
        assert "sort_0 is an array of its own" in jitted.plan(lazy).explain()
        assert_same_bits(jitted(lazy).compute(scheduler="sync"), function(x))


def test_what_many_windows_would_repeat_is_an_array_of_its_own():
    x = noise(16, 64)
    jitted, lazy = rc.jit(lambda x: x - np.median(x, 0), chunks=(2, 8), backend="numpy"), da.from_array(x, (16, 8))
    assert "median_0 is an array of its own: many windows need" in jitted.plan(lazy).explain()
    assert_close(jitted(lazy).compute(scheduler="sync"), x - np.median(x, 0))


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda x: x.cumsum(0), "u1"),
        (lambda x: np.cumsum(x - 7), "f4"),
        (lambda x: (x * -0.0).cumsum(0), "f8"),
        (lambda x: (x | 1).cumprod(0) - x.T.cumsum(1).T, "i8"),
        (lambda x: np.maximum.accumulate(x - 200), "i2"),
        (lambda x: np.minimum.accumulate(np.where(x == 3, np.nan, x)), "f4"),
        (lambda x: np.bitwise_and.accumulate(x | 129), "u2"),
        (lambda x: np.logical_xor.accumulate(x > 50), "i4"),
    ],
)
def test_a_scan_along_a_long_chunked_axis_is_carried_from_window_to_window(function, dtype):
    x = np.random.default_rng(0).integers(0, 100, (500, 4)).astype(dtype)
    with dask.config.set({"array.chunk-size": 1000}):
        jitted, lazy = rc.jit(function, backend="numpy"), da.from_array(x, ((30, 1, 49, *[20] * 21), 4))
        result, explanation = jitted(lazy), jitted.plan(lazy).explain()
    assert "scan_0 runs within each window" in explanation
    assert "rechunk" not in layers(result)
    assert_same_bits(result.compute(scheduler="sync"), function(x))


def test_a_product_with_its_own_transpose_reads_once():
    stats = rc.jit(lambda x: x.T @ x).plan(empty((10**7, 200), (10**5, 200), "f4")).stats
    assert stats.bytes_read == stats.input_bytes


def test_flattened_frames_keep_their_chunks_through_a_transpose():
    def gram(x):
        frames = x.reshape(len(x), -1).astype("f4")
        return frames @ frames.T

    assert "rechunk" not in layers(rc.jit(gram)(empty((48, 4096, 4096), (24, 512, 512))))


def periodic_steps(u):
    for _ in range(4):
        u = sum(np.roll(u, shift, axis) for shift in (1, -1) for axis in range(u.ndim))
    return u


def test_steps_of_a_periodic_stencil_read_both_ends_and_not_the_middle():
    jitted = rc.jit(periodic_steps, chunks=100, backend="numpy")
    x = whole_numbers(600, 600)
    plan = jitted.plan(da.from_array(x, 100))
    assert plan.stats.bytes_read < 1.2 * x.nbytes
    (result,) = plan._arrays.values()
    assert_same_bits(result[:200, :100].compute(scheduler="sync"), periodic_steps(x)[:200, :100])


def test_windows_are_not_joined_beyond_the_chunks_that_a_task_can_hold():
    x = da.zeros((10**7, 200), chunks=(10**4, 200), dtype="f4")
    assert rc.jit(lambda x: x[:, 3] + 1).plan(x).stats.task_bytes < 160 * MIB


def test_shuffled_frames_are_read_one_by_one():
    order = np.random.default_rng(0).permutation(1000)
    jitted, x = rc.jit(lambda x: x[order]), empty((1000, 1080, 1920), (1, 1080, 1920))
    assert "rechunk" not in layers(jitted(x))
    assert jitted.plan(x).stats.bytes_read == x.nbytes


def test_only_the_part_that_is_read_is_rechunked():
    def outer(x):
        return np.outer(x[70], x[71])

    assert rc.jit(outer).plan(empty((40_000, 40_000), (2000, 2000), "f4")).stats.tasks < 2000
    x = noise(96, 96)
    with small_tasks():
        result = rc.jit(lambda x: np.sort(x[5:90, 37:51], 0), backend="numpy")(da.from_array(x, (4, 32)))
    assert "rechunk" in layers(result)
    assert_same_bits(result.compute(scheduler="sync"), np.sort(x[5:90, 37:51], 0))


def test_a_rolling_mean_does_not_read_the_store_once_for_each_frame_of_its_window():
    jitted = rc.jit(lambda x: sliding_window_view(x, 30, 0).mean(-1))
    result = jitted(empty((200, 1080, 1920, 3), (1, 1080, 1920, 3), "u1"))
    assert "read-" in layers(result)
    assert "-tree-" not in layers(result)


def test_the_graph_of_lazy_arrays_makes_no_stand_in_of_their_size():
    with pytest.raises(OutOfMemoryError, match="needs all of uint16"):
        rc.jit(np.median).graph(empty((2_000_000, 2_000_000), (4000, 4000)))


def test_a_large_table_in_memory_is_no_reason_to_refuse():
    table, labels = noise(50_000), np.arange(0, 50_000, 100)
    with small_tasks():
        result = rc.jit(np.take, backend="numpy")(table, da.from_array(labels, 100))
    assert_same_bits(result.compute(scheduler="sync"), table[labels])


def scattered(x, at):
    y = x.copy()
    y[at] = 0
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, at: np.take(x + 1, at) * 2, r"gather_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: x[at, at], r"gather_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: np.bincount(at, minlength=10**9), r"^count_0 needs"),
        (scattered, r"scatter_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: np.median(x), r"numpy\.median: it needs all of uint16\[200000, 200000\] at once"),
    ],
)
def test_an_op_that_needs_all_of_a_large_input_is_named(function, message):
    with pytest.raises(OutOfMemoryError, match=message):
        rc.jit(function)(empty((200_000, 200_000), (4000, 4000)), da.zeros(100, dtype=int))
