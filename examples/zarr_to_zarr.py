"""Sharpen a video that lies in one Zarr store into another, on a cluster of local processes.

It needs the `dask` extra. With `SOURCE TARGET`, it takes your own store of uint16 frames, however large.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import zarr
from dask.distributed import Client, LocalCluster, progress

import regionc as rc


def sharpen(frames):
    """Plain NumPy: each pixel less its Laplacian."""
    x = np.pad(frames, ((0, 0), (1, 1), (1, 1)), "edge").astype(np.int32)
    around = x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]
    return (5 * x[:, 1:-1, 1:-1] - around).clip(0, 65535).astype(np.uint16)


def convert(source, target):
    video, jitted = zarr.open_array(source, mode="r"), rc.jit(sharpen)
    print(jitted.plan(video).explain())

    # Even without a dashboard the scheduler serves HTTP, by default on port 8787.
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit="1GB", **local) as cluster, Client(cluster):
        written = jitted(video).to_zarr(target, compute=False).persist()
        progress(written)
        written.compute()  # raises the error of any task

    last = zarr.open_array(target, mode="r")[-1:]
    assert np.array_equal(last, sharpen(video[-1:]))
    print(f"\nwrote {target}")


if __name__ == "__main__":
    if sys.argv[1:]:
        convert(*sys.argv[1:])
    else:
        with tempfile.TemporaryDirectory() as folder:
            noise = np.random.default_rng(0).integers(0, 4096, (64, 240, 320), np.uint16)
            zarr.create_array(Path(folder, "video.zarr"), data=noise, chunks=(4, 120, 160))
            convert(Path(folder, "video.zarr"), Path(folder, "sharp.zarr"))
