"""A seeded sweep of random permutations, against NumPy and a plain copy."""

import statistics
from functools import partial
from math import prod

import numpy as np
from contestants import THREADS
from table import heading, line
from timing import plain_copy, race

import regionc as rc


def cases(count, seed):
    """Rank 2 to 6, elements of 1 to 8 bytes, and 1 to 30 MB. No permutation is the identity."""
    rng = np.random.default_rng(seed)
    while count:
        rank, dtype = rng.integers(2, 7), np.dtype(f"u{rng.choice([1, 2, 4, 8])}")
        elements = 1e6 * 30 ** rng.random() / dtype.itemsize
        shape = tuple(max(2, round(elements**share)) for share in rng.dirichlet([2] * rank))
        axes = tuple(rng.permutation(rank).tolist())
        if 1e6 <= prod(shape) * dtype.itemsize <= 30e6 and axes != tuple(range(rank)):
            count -= 1
            yield np.frombuffer(rng.bytes(prod(shape) * dtype.itemsize), dtype).reshape(shape).copy(), axes


def measure(x, axes):
    ours = partial(rc.jit(lambda x: x.transpose(axes), threads=THREADS), x)
    theirs = x.transpose(axes).copy
    np.testing.assert_array_equal(ours(), theirs())
    return race({"regionc": ours, "NumPy": theirs, "copy": plain_copy(x.nbytes)}, rounds=3, pause=0.002, seconds=0.015)


def report(count=200, seed=0):
    rows = [(f"{x.dtype}{list(x.shape)} by {axes}", measure(x, axes)) for x, axes in cases(count, seed)]
    heading(f"{count} permutations:", "regionc's time over", "median", "worst", "worst case")
    for other in ("NumPy", "copy"):
        ratios = {name: times["regionc"] / times[other] for name, times in rows}
        worst = max(ratios, key=ratios.get)
        print(line(other, f"{statistics.median(ratios.values()):.2f}", f"{ratios[worst]:.2f}", worst))
