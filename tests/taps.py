"""Random reads of a cell's taps, for several processors, against NumPy. Each source lies against a page that faults.

`python -m tests.taps 500` checks that many seeds; `python -m tests.taps 500 120` starts at seed 120.
"""

import random
import sys
from itertools import product

import numpy as np

import regionc as rc
from regionc.codegen.llvm.machine import Machine, host
from regionc.runtime.native.executor import NativeExecutor
from tests.support import assert_same_bits, between_guard_pages, graph_of, poisoned

_OLDER = {"x86-64": set(), "znver3": {"avx2"}, "skylake-avx512": {"avx2", "avx512f", "avx512bw", "avx512vl"}}
MACHINES = [host()] + [
    Machine(host().triple, cpu, frozenset(features))
    for cpu, features in _OLDER.items()
    if host().is_x86 and features <= host().features
]


def random_taps(seed):
    """A function and its arguments. Its positions reach every corner of the source."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    dtype = rng.choice(["u1", "u1", "i1", "u2", "i2", "f4", "f4", "i4", "f8", "bool"])
    down, across, channels = rng.choice([1, 2, 2, 2]), rng.choice([1, 2, 2, 3]), rng.choice([1, 2, 3, 3, 4, 5])
    repeats = rng.choice([(1, 1), (1, 1), (1, 1), (1, 2), (2, 2), (2, 3)])
    shape = rng.choice([down, 3, 17, 40]), rng.choice([across, 7, 32, 61]), channels
    height, width = (n * repeat - taps + 1 for n, repeat, taps in zip(shape, repeats, (down, across), strict=False))
    is_clamped, mixes = rng.random() < 0.7, rng.random() < 0.4

    def index(position, extent):
        if not is_clamped:
            return position
        position = np.floor(position * np.float32(1.5) - np.float32(2))
        position = np.where(position > 0, position, np.float32(0))
        return np.where(position < extent - 1, position, np.float32(extent - 1)).astype(np.int32)

    def function(source, y, x):
        image = source.repeat(repeats[0], 0).repeat(repeats[1], 1)
        rows, columns, total = index(y, height), index(x, width), np.float32(0)
        for k, (i, j) in enumerate(product(range(down), range(across))):
            total = total + image[i : i + height, j : j + width][rows, columns].astype(np.float32) * (2 * k + 1)
        if mixes:
            return np.stack([total[..., 0] + total[..., -1], total[..., channels // 2] * 2, -total[..., -1]], -1)
        return total

    size = rng.choice([(1, 5), (3, 37), (1, 700), (9, 70), (21, 130)])
    y, x = (numbers.integers(0, n, size).astype("f4" if is_clamped else "i4") for n in (height, width))
    y[0, :4], x[0, :4] = [0, 0, height - 1, height - 1], [0, width - 1, 0, width - 1]
    if is_clamped:
        y[0, 4], x[0, 3], y[0, 3] = np.nan, np.inf, np.inf
    source = numbers.integers(0, 2, shape) if dtype == "bool" else numbers.integers(-(2**15), 2**15, shape)
    return function, [source.astype(dtype), y, x]


def check_taps(seed):
    function, (source, *positions) = random_taps(seed)
    program, expected = rc.compile(graph_of(function, source, *positions))._program, function(source, *positions)
    executor = NativeExecutor(program, MACHINES[seed % len(MACHINES)], varies=seed % 3 == 0)
    for at_end in False, True:
        result = poisoned(expected)
        executor([between_guard_pages(source, at_end), *positions, result], 2)
        assert_same_bits(result, expected)


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    for seed in range(first, first + count):
        print(f"seed {seed}", flush=True)
        check_taps(seed)
    print(f"{count} programs agree with NumPy")
