"""From Zarr to Zarr on worker processes whose memory is a tenth of the store; and again while one is killed.

`python benchmarks/cluster.py` needs Linux, and 20 GB of space for temporary files.
"""

import os
import re
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from chunked import filled, laplacian
from dask.distributed import Client, LocalCluster, futures_of
from table import heading, line

import regionc as rc

FRAMES, FRAME, CHUNKS = 4160, (1024, 1024), (16, 256, 256)
WORKERS, LIMIT = 2, 400_000_000
LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


def edges(x):
    return laplacian(np.pad(x, ((0, 0), (1, 1), (1, 1)), "edge")).astype(np.int16)


def peak_bytes():
    """`getrusage` would count the parent's peak too."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def kill_one_midway(client, written):
    futures = futures_of(written)
    while 3 * sum(future.done() for future in futures) < len(futures):
        time.sleep(0.01)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


def convert(source, target, kills):
    """The seconds, and the peak resident memory of the larger worker."""
    cluster = LocalCluster(n_workers=WORKERS, threads_per_worker=1, memory_limit=LIMIT, **LOCAL)
    with cluster, Client(cluster) as client:
        first, start = set(client.run(os.getpid).values()), time.perf_counter()
        written = rc.jit(edges)(source).to_zarr(target, compute=False, compressors=None).persist()
        if kills:
            kill_one_midway(client, written)
        written.compute()
        seconds = time.perf_counter() - start
        client.wait_for_workers(WORKERS)
        lost = len(first - set(client.run(os.getpid).values()))
        return seconds, max(client.run(peak_bytes).values()), lost


def is_right(source, target):
    """Every frame, against NumPy."""
    result = zarr.open_array(target, mode="r")
    slabs = (slice(start, start + CHUNKS[0]) for start in range(0, source.shape[0], CHUNKS[0]))
    return all(np.array_equal(result[slab], edges(source[slab])) for slab in slabs)


def report():
    columns = "store", "seconds", "a worker's peak", "workers lost", "equals NumPy"
    heading(f"Zarr to Zarr, on {WORKERS} workers of {LIMIT / 1e6:.0f} MB each:", *columns)
    for frames, kills in (FRAMES // 10, False), (FRAMES, False), (FRAMES // 10, True):
        with tempfile.TemporaryDirectory() as folder:
            source, target = filled(Path(folder, "in"), (frames, *FRAME), CHUNKS, None), Path(folder, "out")
            seconds, peak, lost = convert(source, target, kills)
            cells = f"{source.nbytes / 1e9:.2f} GB", f"{seconds:.1f}", f"{peak / 1e6:.0f} MB", lost
            print(line(*cells, "yes" if is_right(source, target) else "NO"), flush=True)


if __name__ == "__main__":
    report()
