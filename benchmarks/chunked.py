"""The same function on a Zarr store, by regionc and by dask.array; and building its graph for 10 TB."""

import statistics
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
import zarr
from contestants import THREADS
from table import heading, line

import regionc as rc

SHAPES = {"round": ((256, 1024, 1024), (16, 256, 256)), "odd": ((202, 1104, 944), (13, 301, 199))}
HUGE, HUGE_CHUNKS = (12000, 20544, 20544), (48, 1028, 1028)
"""10 TB in 100,000 chunks."""


def tiles(x):
    padded = np.pad(x, ((0, 0), (8, 8), (8, 8)), "reflect")
    frames, height, width = padded.shape
    cut = padded.reshape(frames, height // 80, 80, width // 80, 80).transpose(0, 1, 3, 2, 4)
    return (cut.astype(np.float32) - 1000) / 500


def means(x):
    frames, height, width = x.shape
    blocks = x.astype(np.float32).reshape(frames, height // 2, 2, width // 2, 2)
    return blocks.mean((2, 4)).transpose(1, 2, 0)


def laplacian(x):
    x = x.astype(np.float32)
    return x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:] - 4 * x[:, 1:-1, 1:-1]


WORKLOADS = tiles, means, laplacian


def filled(path, shape, chunks, compressors):
    """A ramp with four bits of noise, which zstd shrinks to about half."""
    store = zarr.create_array(path, shape=shape, chunks=chunks, dtype="uint16", compressors=compressors)
    rng, ramp = np.random.default_rng(0), np.arange(shape[-1], dtype=np.uint16)
    for start in range(0, shape[0], chunks[0]):
        frames = min(chunks[0], shape[0] - start)
        store[start : start + frames] = ramp + rng.integers(0, 16, (frames, *shape[1:]), np.uint16)
    return store


def drained(array):
    """Compute every chunk, and keep none."""
    ones = tuple((1,) * n for n in array.numblocks)
    corners = array.map_blocks(lambda chunk: chunk[(slice(1),) * chunk.ndim].copy(), chunks=ones, meta=array._meta)
    corners.compute(num_workers=THREADS)


def seconds(run):
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def race(function, store, rounds):
    """Each time includes building the graph. regionc's first, which also compiles, is given apart."""
    ours = rc.jit(function)
    runs = {
        "regionc": lambda: drained(ours(store)),
        "dask.array": lambda: drained(function(da.from_zarr(store))),
        "reading": lambda: drained(da.from_zarr(store)),
    }
    first = seconds(runs["regionc"])
    lazy, theirs = ours(store), function(da.from_zarr(store))
    if not da.allclose(lazy, theirs, atol=1e-4).compute(num_workers=THREADS):
        raise SystemExit(f"regionc disagrees with dask.array on {function.__name__}")
    rows = [[seconds(run) for run in runs.values()] for _ in range(rounds)]
    own, peer, reading = map(statistics.median, zip(*rows, strict=True))
    times = f"{own:.2f}", f"{peer:.2f}", f"{peer / own:.2f}×", f"{own / reading:.2f}×", f"{first:.2f}"
    print(line(function.__name__, *times, f"{len(lazy.dask):,}", f"{len(theirs.dask):,}"), flush=True)
    return peer / own


def report_runs(rounds):
    columns = "workload", "regionc", "dask.array", "ratio", "over reading", "first run", "tasks", "dask.array's"
    for name, (shape, chunks) in SHAPES.items():
        for kind, compressors in {"uncompressed": None, "zstd": "auto"}.items():
            with tempfile.TemporaryDirectory() as folder:
                store = filled(Path(folder), shape, chunks, compressors)
                heading(f"Larger than memory, {name} shapes, {kind}, in s:", *columns)
                ratios = [race(function, store, rounds) for function in WORKLOADS]
                print(f"\nGeometric mean {statistics.geometric_mean(ratios):.2f}×, lowest {min(ratios):.2f}×.")


def built(function, array, lists):
    """The seconds for the call, and for that with every task listed."""
    start = time.perf_counter()
    result = function(array)
    called = time.perf_counter()
    if lists:
        dict(result.dask)
    return f"{called - start:.3f}", f"{time.perf_counter() - start:.1f}" if lists else ""


def report_graphs():
    """dask.array's graph for the Laplacian has 8 million tasks, which are not listed for want of memory."""
    heading("The graph for 10 TB, in s:", "workload", "regionc", "listed", "dask.array", "listed")
    array = da.from_zarr(zarr.create_array({}, shape=HUGE, chunks=HUGE_CHUNKS, dtype="uint16"))
    for function in WORKLOADS:
        peer = built(function, array, lists=function is means)
        print(line(function.__name__, *built(rc.jit(function), array, lists=True), *peer), flush=True)


def report(rounds):
    report_runs(min(rounds, 3))
    report_graphs()
