"""What a call with lazy arrays takes, gives and refuses."""

import os
import pickle
import signal
import subprocess
import sys
import time

import cloudpickle
import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from dask.distributed import Client, LocalCluster, futures_of

import regionc as rc
from regionc.errors import DataError, RangeError, ShapeError, TraceError, UnavailableError
from regionc.runtime.executable import Executable
from tests.support import assert_close, assert_same_bits, noise

X = noise(12, 10, 6)
LAZY = da.from_array(X, (5, 4, 6))


def jit(function, **options):
    return rc.jit(function, backend="numpy", **options)


def test_results_are_nested_as_the_function_returns_them():
    def function(arrays, gain):
        return {"sum": arrays["a"] + gain * arrays["b"] - arrays["c"], "shape": arrays["a"].shape}

    arrays = {"a": LAZY, "b": zarr.create_array({}, data=X[0], chunks=(3, 3)), "c": X[:, :1].T[0].T[:, None]}
    result = jit(function)(arrays, 2)
    assert result["shape"] == X.shape
    assert_same_bits(result["sum"].compute(), function({**arrays, "a": X, "b": X[0]}, 2)["sum"])


def test_an_argument_in_memory_is_taken_as_it_is_at_the_call():
    offsets = X[0].copy()
    first = jit(np.add)(LAZY, offsets)
    offsets += 1
    first, second = dask.compute(first, jit(np.add)(LAZY, offsets))
    assert_same_bits(first, X + X[0])
    assert_same_bits(second, X + offsets)


def test_it_works_inside_xarrays_apply_ufunc():
    def anomaly(x, weights):
        return x - (x * weights).sum(-1, keepdims=True), x.max(-1)

    data, weights = xr.DataArray(LAZY, dims=("time", "y", "x")), xr.DataArray(np.full(12, 1 / 12, "f4"), dims="time")
    axes = {"input_core_dims": [["time"], ["time"]], "output_core_dims": [["time"], []]}
    rest, peak = xr.apply_ufunc(rc.jit(anomaly), data, weights, dask="allowed", **axes)
    assert isinstance(rest.data, da.Array)
    assert_close(rest.transpose(*data.dims).values, X - X.mean(0))
    assert_same_bits(peak.values, X.max(0))


@pytest.mark.parametrize(
    "layout",
    [
        {"dtype": ">f4", "zarr_format": 2, "chunks": (5, 5, 5)},
        {"dtype": "f4", "zarr_format": 2, "order": "F", "chunks": (5, 5, 5)},
        {"dtype": "f4", "chunks": (2, 5, 3), "shards": (4, 10, 6)},
    ],
    ids=["big-endian", "Fortran order", "sharded"],
)
def test_stores_of_other_layouts_are_read(layout):
    store = zarr.create_array({}, shape=X.shape, **layout)
    store[...] = X
    assert_same_bits(jit(np.diff)(store).compute(), np.diff(X))


def test_empty_arrays_scalars_and_empty_chunks():
    def function(x, mean):
        return x[:0] + mean, x[:0].sum(0), mean * 2, x[1:] - x[:-1]

    results = jit(function)(LAZY.rechunk({0: (0, 7, 0, 5, 0)}), LAZY.max())
    for actual, expected in zip(dask.compute(*results), function(X, X.max()), strict=True):
        assert_same_bits(np.asarray(actual), np.asarray(expected))


@pytest.mark.parametrize(
    ("chunks", "expected"), [(5, (5, 5, 5)), (-1, X.shape), ({1: 3}, (12, 3, 6)), (((2, 10), 5, None), (10, 5, 6))]
)
def test_chunks_are_given_as_to_dask(chunks, expected):
    jitted = pickle.loads(pickle.dumps(rc.jit(chunks=chunks)(np.negative)))
    assert jitted(LAZY).chunksize == expected
    assert type(jitted(X)) is np.ndarray


@pytest.mark.parametrize("chunks", [(3, 4), 0, "banana", ((5, 5), 10, 6), ((0, 12), 10, 6), object()])
def test_chunks_that_do_not_fit_are_refused(chunks):
    with pytest.raises(ShapeError, match=r"chunks=.*float32\[12, 10, 6\]"):
        rc.jit(np.negative, chunks=chunks)(LAZY)


def test_a_task_has_one_thread_unless_asked(monkeypatch):
    used, execute = set(), Executable._execute
    monkeypatch.setattr(Executable, "_execute", lambda *given: used.add(given[3]) or execute(*given))
    for threads, expected in (None, {1}), (3, {1, 3}):
        jit(np.negative, threads=threads)(LAZY).compute()
        assert used == expected


def cleared(x, y):
    x[0] = y[0]
    return x


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jit(cleared)(LAZY, X), TraceError, "changes its argument 'x'"),
        (lambda: jit(cleared)(X.copy(), LAZY), TraceError, "changes its argument 'x'"),
        (lambda: jit(np.negative)(LAZY, out=X.copy()), rc.RegioncError, "out= cannot be used with lazy arrays"),
        (lambda: jit(np.negative)(LAZY[LAZY > 0]), ShapeError, "compute_chunk_sizes"),
        (lambda: jit(np.negative)(da.ma.masked_less(LAZY, 0)), TraceError, "of type MaskedArray"),
        (lambda: jit(np.transpose)(LAZY.astype(object)), ShapeError, "no Python objects"),
        (lambda: jit(lambda x: x.view("u4"))(LAZY.astype(">f4")), TraceError, "the other byte order"),
        (lambda: jit(np.take)(LAZY, np.array([1, 720])).compute(), RangeError, "gather_0: index 720 is out of range"),
        (
            lambda: jit(np.negative)(LAZY.map_blocks(np.float64, meta=X)).compute(),
            DataError,
            r"is float64\[.*\], but its Dask array says float32",
        ),
    ],
)
def test_bad_calls_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_zarr_without_dask_names_the_extra(monkeypatch):
    store = zarr.create_array({}, data=X)
    monkeypatch.setitem(sys.modules, "dask.array", None)
    with pytest.raises(UnavailableError, match="regionc's 'dask' extra"):
        jit(np.negative)(store)


PROGRAM = """
import sys, numpy as np, zarr, regionc as rc
def function(x, w):
    return np.pad(x, 1, "edge")[np.array([3, 1, 2] * 9)] * 2, np.sort(x - x.mean(), 0) @ w
def keys(path, scale=1):
    return sorted(map(str, {key for y in rc.jit(function)(zarr.open_array(path), np.full(6, scale)) for key in y.dask}))
"""


def test_keys_are_the_same_in_another_process_and_differ_with_the_data(tmp_path):
    zarr.create_array(tmp_path, data=X, chunks=(3, 5, 3))
    exec(PROGRAM, here := {"__name__": "program"})
    script = PROGRAM + "print(keys(sys.argv[1]))"
    there = subprocess.check_output([sys.executable, "-c", script, tmp_path], env={**os.environ, "PYTHONHASHSEED": "7"})
    assert str(here["keys"](str(tmp_path))) == str(here["keys"](str(tmp_path))) == there.decode().strip()
    assert here["keys"](str(tmp_path), 2) != here["keys"](str(tmp_path))
    functions = np.negative, np.positive, lambda x: x + 1, lambda x: x + 2, lambda x: x[::-1], lambda x: x[:, ::-1]
    assert len({rc.jit(function)(LAZY).name for function in functions}) == len(functions)
    assert rc.jit(np.negative)(LAZY).name != rc.jit(np.negative)(LAZY + 1).name


def test_no_task_carries_machine_code_even_after_a_run():
    result = rc.jit(lambda x: x - x.mean(0))(LAZY)
    result.compute()
    pickled = cloudpickle.dumps(dict(result.dask))
    assert b"regionc.lazy" in pickled
    assert not any(name in pickled for name in (b"regionc.runtime", b"regionc.codegen", b"regionc.api", b"llvmlite"))


def slowly(chunk):
    time.sleep(0.05)
    return chunk


@pytest.mark.large
def test_killing_a_worker_changes_nothing():
    def function(x):
        return np.diff(x, axis=0) - x.max()

    x = noise(400, 50)
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster) as client:
        result = rc.jit(function, chunks=(10, -1))(da.from_array(x, (10, 50))).map_blocks(slowly).persist()
        futures = futures_of(result)
        while sum(future.done() for future in futures) < 5:
            time.sleep(0.01)
        os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)
        assert not all(future.done() for future in futures)
        assert_same_bits(result.compute(), function(x))
