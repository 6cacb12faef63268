"""Timing on a noisy machine."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from contestants import THREADS


def race(contestants, rounds, pause=0.15, seconds=0.06):
    """Each function's time in ms: the median over alternating rounds of the median call in a round.

    In the `pause` before a contestant's turn, the last one's idle threads stop spinning. OpenBLAS's take 0.1 s.
    """
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            time.sleep(pause)
            run()
            calls, deadline = [], time.perf_counter() + seconds
            while len(calls) < 3 or time.perf_counter() < deadline:
                start = time.perf_counter()
                run()
                calls.append(time.perf_counter() - start)
            times[name].append(statistics.median(calls))
    return {name: 1000 * statistics.median(each) for name, each in times.items()}


_helpers = ThreadPoolExecutor(THREADS - 1)


def plain_copy(nbytes):
    """The C library's copy between two existing buffers, split over the threads."""
    source, target = (np.array_split(np.ones(nbytes, np.uint8), THREADS) for _ in range(2))

    def run():
        others = [_helpers.submit(np.copyto, *pair) for pair in zip(target[1:], source[1:], strict=True)]
        np.copyto(target[0], source[0])
        for other in others:
            other.result()

    return run
