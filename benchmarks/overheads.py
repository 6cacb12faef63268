"""What regionc costs apart from moving data, and how that grows."""

import random
import time
import tracemalloc
from functools import partial

import numpy as np
from contestants import THREADS, NumpyOps
from table import heading, line
from timing import race
from workloads import shifted_windows

import regionc as rc


def shifted(x):
    return np.pad(x, 1)[2:, :-2]


def centred(x):
    return x - x.max(1, keepdims=True)


MOVES = [np.transpose, np.flipud, shifted, lambda x: np.roll(x, 1, 0), lambda x: x.reshape(64, -1)]
SUMS = [np.abs, centred, lambda x: x * 0.5, lambda x: x + 1]


def small_call():
    x = np.arange(24, dtype=np.float32).reshape(4, 6)

    def tiled(x):
        return np.tile(x.T, (2, 2))

    def thousand(function):
        for _ in range(1000):
            function(x)

    return race({"NumPy": partial(thousand, tiled), "regionc": partial(thousand, rc.jit(tiled))}, 7).values()


def seconds_to_plan(function, shape):
    graph = rc.Graph()
    graph.output("y", function(graph.input("x", shape, "float32")))
    start = time.perf_counter()
    rc.compile(graph)
    return time.perf_counter() - start


def chain(choices, length, x):
    """A choice of two ops counts twice."""
    rng = random.Random(0)
    while length > 0:
        choice = rng.choice(choices)
        x, length = choice(x), length - 1 - (choice in (shifted, centred))
    return x


def windows(x):
    return shifted_windows(NumpyOps(np), x)


def peak_megabytes(function, x):
    """Of a first call, so that the arena counts."""
    tracemalloc.start()
    rc.jit(function, threads=THREADS)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def report():
    def row(what, first, second):
        print(line(what, f"{first:.3g}", f"{second:.3g}", f"{second / first:.2f}×"), flush=True)

    heading("Overheads:", "measure", "first", "second", "ratio")
    row("µs for `np.tile(x.T, (2, 2))` on 4 × 6: NumPy, jitted", *small_call())
    for kind, choices in ("movement", MOVES), ("mixed", MOVES + SUMS):
        times = (seconds_to_plan(partial(chain, choices, length), (64, 48)) for length in (1000, 10_000))
        row(f"s to plan a random chain of {kind} ops: 1,000, 10,000", *times)
    shapes = (2, 14, 14, 3), (2048, 7 << 8, 7 << 8, 96)
    row(
        "ms to plan shifted_windows: 10³, 10¹² elements",
        *(1000 * min(seconds_to_plan(windows, s) for _ in range(9)) for s in shapes),
    )
    small, large = (np.ones((n, 56, 56, 96), np.float32) for n in (40, 400))
    jitted = rc.jit(windows, threads=THREADS)
    row("ms to run it: 48 MB, 480 MB", *race({len(x): partial(jitted, x) for x in (small, large)}, 3).values())
    row(
        "peak MB to run it: 49 MB, 490 MB",
        *(peak_megabytes(windows, np.ones((n, 56, 56, 96), "f4")) for n in (41, 410)),
    )
