"""Time regionc against its peers on the movement workloads."""

from functools import partial

import numpy as np
from contestants import PEERS, THREADS, NumpyOps
from table import Case
from workloads import MOVEMENT

import regionc as rc


def case(workload, odd):
    x = (np.random.default_rng(0).random(workload.odd_shape if odd else workload.shape) * 255).astype(workload.dtype)
    ours = rc.jit(lambda x: workload.chain(NumpyOps(np), x), threads=THREADS)
    return Case(ours, (x,), {name: partial(prepare, workload.chain, x) for name, prepare in PEERS.items()})


WORKLOADS = {workload.name: partial(case, workload) for workload in MOVEMENT}
