"""Timing on a noisy machine."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from contestants import THREADS

PAUSE = 0.06
"""Seconds between contestants, in which the last one's idle threads stop spinning."""


def race(contestants, rounds):
    """Each function's time in ms: the median over alternating rounds of the median call in a round."""
    times = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, run in contestants.items():
            time.sleep(PAUSE)
            run()
            calls, deadline = [], time.perf_counter() + 0.06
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
