"""Map a jitted function over the blocks of a Dask array, on a cluster of local processes."""

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import regionc as rc


@rc.jit(threads=1)  # Dask's workers already fill the processors
def to_planes(frames):
    """Interleaved BGR bytes to planar RGB floats. Each worker compiles it once for each shape of block."""
    return frames[..., ::-1].transpose(0, 3, 1, 2) / np.float32(255)


if __name__ == "__main__":
    video = np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8)
    blocks = da.from_array(video, chunks=(8, -1, -1, -1))
    planes = blocks.map_blocks(to_planes, chunks=(blocks.chunks[0], 3, 48, 64), meta=np.empty((0,) * 4, np.float32))

    # Even without a dashboard the scheduler serves HTTP, by default on port 8787.
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster, Client(cluster):
        result = planes.compute()

    assert np.array_equal(result, video[..., ::-1].transpose(0, 3, 1, 2) / np.float32(255))
    print(f"{planes.npartitions} blocks gave {result.dtype}{list(result.shape)}")
