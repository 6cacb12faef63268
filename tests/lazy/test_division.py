"""The chunks, trees, rechunkings and refusals of arrays that are too large to run."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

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


def scattered(x, at):
    y = x.copy()
    y[at] = 0
    return y


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x, at: np.take(x + 1, at) * 2, r"gather_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: x[at, at], r"gather_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: x.cumsum() + 1, r"scan_0 needs 80\.0 GB of 'x' at once"),
        (scattered, r"scatter_0 needs 80\.0 GB of 'x' at once"),
        (lambda x, at: np.median(x), r"numpy\.median: it needs all of uint16\[200000, 200000\] at once"),
    ],
)
def test_an_op_that_needs_all_of_a_large_input_is_named(function, message):
    with pytest.raises(OutOfMemoryError, match=message):
        rc.jit(function)(empty((200_000, 200_000), (4000, 4000)), da.zeros(100, dtype=int))
