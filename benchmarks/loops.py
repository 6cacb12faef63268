"""Numerical kernels that loop over rows or time steps in Python, and what one row of a large argument costs."""

import statistics
import time
from functools import partial

import numpy as np
from contestants import THREADS
from everyday import agrees, effects
from everyday.samples import floats
from table import heading, line
from timing import race

import regionc as rc
from regionc.codegen.llvm.machine import host, host_target
from regionc.runtime.native.store import forget_kernels, kernel_store

KERNELS = {}
"""Each with what makes its arguments for n turns of its loop, and the n at which it races NumPy."""
FEWER = 4
"""Each also runs with this many times fewer turns."""
WIDTH = 1000


def kernel(turns, make):
    def register(function):
        KERNELS[function.__name__] = function, make, turns
        return function

    return register


def dominant(n):
    """A symmetric matrix that needs no pivoting."""
    a = floats(n, n, low=0, high=1)
    return a + a.T + 2 * n * np.eye(n)


@kernel(300, lambda n: (dominant(n),))
def lu(a):
    for k in range(len(a) - 1):
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= a[k + 1 :, k, None] * a[k, k + 1 :]


@kernel(300, lambda n: (dominant(n),))
def cholesky(a):
    lower = np.zeros_like(a)
    for j in range(len(a)):
        lower[j, j] = np.sqrt(a[j, j] - lower[j, :j] @ lower[j, :j])
        lower[j + 1 :, j] = (a[j + 1 :, j] - lower[j + 1 :, :j] @ lower[j, :j]) / lower[j, j]
    return lower


@kernel(100, lambda n: (floats(WIDTH, n),))
def gram_schmidt(a):
    a, q, r = a.copy(), np.zeros_like(a), np.zeros((a.shape[1], a.shape[1]))
    for k in range(len(r)):
        r[k, k] = np.sqrt(a[:, k] @ a[:, k])
        q[:, k] = a[:, k] / r[k, k]
        r[k, k + 1 :] = q[:, k] @ a[:, k + 1 :]
        a[:, k + 1 :] -= q[:, k, None] * r[k, k + 1 :]
    return q, r


@kernel(1000, lambda n: (dominant(n), floats(n)))
def forward_substitution(lower, b):
    x = np.zeros_like(b)
    for i in range(len(b)):
        x[i] = (b[i] - lower[i, :i] @ x[:i]) / lower[i, i]
    return x


@kernel(300, lambda n: (dominant(n), floats(n, 200)))
def triangular_solve(lower, b):
    for i in range(len(b)):
        b[i] = (b[i] - lower[i, :i] @ b[:i]) / lower[i, i]


@kernel(300, lambda n: (floats(n, WIDTH, low=3, high=4), floats(n, WIDTH)))
def tridiagonal(diagonal, right):
    pivots, x = diagonal.copy(), right.copy()
    for i in range(1, len(x)):
        pivots[i] -= 1 / pivots[i - 1]
        x[i] -= x[i - 1] / pivots[i - 1]
    x[-1] /= pivots[-1]
    for i in reversed(range(len(x) - 1)):
        x[i] = (x[i] - x[i + 1]) / pivots[i]
    return x


@kernel(1000, lambda n: (floats(n, WIDTH),))
def line_relaxation(u):
    for i in range(1, len(u) - 1):
        u[i, 1:-1] = (u[i - 1, 1:-1] + u[i + 1, 1:-1] + u[i, 2:] + u[i, :-2]) / 4


@kernel(1000, lambda n: (floats(n, WIDTH),))
def smoothing(x):
    out = np.zeros_like(x)
    for i in range(1, len(x)):
        out[i] = 0.9 * out[i - 1] + 0.1 * x[i]
    return out


@kernel(1000, lambda n: (floats(n, WIDTH),))
def standardised_rows(x):
    out = np.empty_like(x)
    for i in range(len(x)):
        out[i] = (x[i] - x[i].mean()) / x[i].std()
    return out


@kernel(300, lambda n: (floats(n, n, low=0, high=1),))
def shortest_paths(d):
    for k in range(len(d)):
        d[:] = np.minimum(d, d[:, k, None] + d[k])


@kernel(200, lambda n: (floats(500, 500), n))
def heat(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])


@kernel(100, lambda n: (*(floats(400, 500, seed=seed) for seed in range(3)), n))
def maxwell(ex, ey, hz, steps):
    for t in range(steps):
        ey[0] = t
        ey[1:] -= 0.5 * (hz[1:] - hz[:-1])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def from_the_start(run, make):
    """A call that first puts back what the last one changed, and that alone, whose time is then taken off."""
    fresh, arguments, changed = make(), make(), make()
    run(*changed)
    pairs = [(a, b) for a, b, c in zip(arguments, fresh, changed, strict=True) if not np.array_equal(b, c)]

    def restore():
        for argument, values in pairs:
            argument[...] = values

    return lambda: (restore(), run(*arguments)), restore


def measure(function, make):
    """NumPy's and regionc's time in ms, the first call's in seconds, and the kernels that it compiled."""
    expected, jitted = effects(function, make), rc.jit(function, threads=THREADS)
    forget_kernels()
    arguments, start = make(), time.perf_counter()
    jitted(*arguments)
    first, kernels = time.perf_counter() - start, len(kernel_store(host(), host_target(host()))._kernels)
    assert agrees(jitted, make, expected), f"regionc disagrees with NumPy on {function.__name__}"
    (theirs, restore), (ours, _) = from_the_start(function, make), from_the_start(jitted, make)
    times = race({"NumPy": theirs, "regionc": ours, "restoring": restore}, 3)
    return times["NumPy"] - times["restoring"], times["regionc"] - times["restoring"], first, kernels


def update_row(a, row):
    a[len(a) // 2] += row


def report_row_update():
    heading("Adding to one row of 64 kB, in µs:", "argument", "regionc", "NumPy")
    row, jitted = np.ones(8192), rc.jit(update_row, threads=THREADS)
    for size, rows in ("1 MB", 16), ("1 GB", 16384):
        a = np.ones((rows, len(row)))
        jitted(a, row)
        assert a[rows // 2].sum() == 2 * len(row) == a.sum() - a.size + len(row)
        times = race({"regionc": partial(jitted, a, row), "NumPy": partial(update_row, a, row)}, 3)
        print(line(size, *(f"{1000 * ms:.1f}" for ms in times.values())))


def report():
    title = f"Loops. A pair is for n / {FEWER} turns and for n; the work of a turn grows with n in a square matrix:"
    heading(title, "kernel", "n", "speed over NumPy's", "first call, s", "kernels compiled", "µs a turn", "NumPy's")
    gains = []
    for name, (function, make, turns) in KERNELS.items():
        sizes = turns // FEWER, turns
        theirs, ours, firsts, kernels = zip(*(measure(function, partial(make, n)) for n in sizes), strict=True)
        gains.append(theirs[-1] / ours[-1])
        per_turn = ([f"{1000 * ms / n:.2f}" for ms, n in zip(times, sizes, strict=True)] for times in (ours, theirs))
        pairs = [f"{first:.1f}" for first in firsts], map(str, kernels), *per_turn
        print(line(name, turns, f"{gains[-1]:.2f}×", *map(", ".join, pairs)))
    print(f"\nAgainst NumPy: geometric mean {statistics.geometric_mean(gains):.2f}×, lowest {min(gains):.2f}×.")
    report_row_update()
