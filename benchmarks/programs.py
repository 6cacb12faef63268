"""Seeded random programs of movement, arithmetic, reductions and repeated steps, against NumPy."""

import random
import statistics
import time
from functools import partial

import numpy as np
from contestants import THREADS
from environment import start_cold
from numpy.lib.stride_tricks import sliding_window_view
from table import heading, line
from timing import race

import regionc as rc

COUNT = 500
MOST_ELEMENTS = 10**7


def _movement(rng, shape):
    rank, axis = len(shape), rng.randrange(len(shape))
    before, n = ":, " * axis, shape[axis]
    widths = [(rng.randint(0, 2), rng.randint(0, 2)) for _ in shape]
    return [
        f"x.transpose({rng.sample(range(rank), rank)})",
        f"x.reshape({rng.sample(shape, rank)})",
        f"np.flip(x, {axis})",
        f"np.roll(x, {rng.randint(-5, 5)}, {axis})",
        f"x[{before}{n // 8}:{n - n // 5}]",
        f"x[{before}::2]",
        f"np.pad(x, {widths}, {rng.choice(['constant', 'edge', 'reflect', 'wrap'])!r})",
        f"np.concatenate([x, np.flip(x, {axis})], {axis})",
        f"np.repeat(x, 2, {axis})",
        f"np.take(x, {[rng.randrange(n) for _ in range(min(n, 64))]}, {axis})",
    ]


def _arithmetic(rng, shape, dtype):
    """Each keeps values in range, so that a repeated step neither overflows nor amplifies rounding."""
    axis = rng.randrange(len(shape))
    before = ":, " * axis
    if dtype.kind != "f":
        return [
            *("x * 3 + 1", "x // 7", "x % 5 + x", "x ^ (x >> 1)", "np.where(x > 9, x, 1)", "x.astype('f4') / 64"),
            f"np.maximum(x, np.roll(x, 1, {axis}))",
            f"x[{before}1:] - x[{before}:-1]",
        ]
    return [
        *("x * 0.5 + 1", "np.tanh(x)", "np.exp(-abs(x))", "np.sqrt(abs(x) + 1)", "np.sin(x)", "np.log1p(x * x)"),
        *("x / (1 + abs(x))", "np.clip(x, -1, 1) ** 2", "np.where(x > 0, x, 0.1 * x)"),
        f"0.5 * (np.roll(x, 1, {axis}) + np.roll(x, -1, {axis}))",
        f"(x[{before}2:] + x[{before}1:-1] + x[{before}:-2]) / 3",
    ]


def _reductions(rng, shape, dtype):
    axis = rng.randrange(len(shape))
    steps = [f"x - x.min({axis}, keepdims=True)", f"windows(x, 3, {axis}).max(-1)", f"x.max({axis})", "x - x.max()"]
    if dtype.kind == "f":
        steps += [
            f"x - x.mean({axis}, keepdims=True)",
            f"x.mean({axis})",
            f"x / (1 + abs(x).max({axis}, keepdims=True))",
        ]
    return steps


def _evaluate(step, x):
    return eval(step, {"np": np, "windows": sliding_window_view, "x": x})


class Program:
    """Three to eight steps, some of them repeated. NumPy's result is made contiguous, as regionc's is."""

    def __init__(self, seed):
        rng = random.Random(seed)
        rank, size = rng.randint(1, 3), 10 ** rng.uniform(4, 7)
        shares = [rng.uniform(0.3, 1) for _ in range(rank)]
        self.shape = [round(size ** (share / sum(shares))) for share in shares]
        self.dtype = np.dtype(rng.choice(["f4", "f4", "f8", "i4", "u1"]))
        self.steps = []
        graph = rc.Graph()  # it knows each step's shape without any data
        x = graph.input("x", self.shape, self.dtype)
        for _ in range(rng.randint(3, 8)):
            moves = _movement(rng, x.shape)
            choices = rng.choice([moves, _arithmetic(rng, x.shape, x.dtype), _reductions(rng, x.shape, x.dtype)])
            step, first = rng.choice(choices), x
            for _ in range(rng.choice([1, 1, 1, 1, 3, 10])):
                if min(x.shape) < 3:
                    break
                after = _evaluate(step, x)
                if after.ndim and 1000 <= after.size <= MOST_ELEMENTS:
                    self.steps.append(step)
                    x = after
                if x.ndim != first.ndim or (choices is moves and x.shape != first.shape):
                    break

    def __call__(self, x):
        result = x
        for step in self.steps:
            result = _evaluate(step, result)
        if isinstance(result, rc.Tensor):
            return result
        return result.copy() if np.may_share_memory(result, x) else np.ascontiguousarray(result)

    def input(self):
        values = np.random.default_rng(0).standard_normal(self.shape, np.float32)
        return (values if self.dtype.kind == "f" else abs(values * 40).clip(0, 255)).astype(self.dtype)


def measure(seed):
    """The first call in seconds, and regionc's and NumPy's later ones in ms."""
    program = Program(seed)
    x, jitted = program.input(), rc.jit(program, threads=THREADS)
    start_cold()
    start = time.perf_counter()
    result = jitted(x)
    first = time.perf_counter() - start
    expected = program(x)
    if result.dtype.kind == "f":
        assert result.dtype == expected.dtype
        assert abs(result - expected).max() <= 1e-3 * max(1, abs(expected).max()), seed
    else:
        np.testing.assert_array_equal(result, expected, f"seed {seed}", strict=True)
    return first, *race({"ours": partial(jitted, x), "theirs": partial(program, x)}, 1, 0, 0.01).values()


def report():
    firsts, speeds = {}, {}
    for seed in range(COUNT):
        firsts[seed], ours, theirs = measure(seed)
        if theirs > 1:
            speeds[seed] = theirs / ours
    slowest, longest = min(speeds, key=speeds.get), max(firsts, key=firsts.get)
    heading(f"{COUNT} random programs:", "measure", "median", "worst", "its seed", "beyond the bound")
    late, slow = sum(first > 2 for first in firsts.values()), sum(speed < 0.8 for speed in speeds.values())
    median = statistics.median
    print(
        line("first call", f"{median(firsts.values()):.2f} s", f"{firsts[longest]:.2f} s", longest, f"{late} over 2 s")
    )
    title = f"NumPy's time over regionc's, in the {len(speeds)} that take it over 1 ms"
    print(line(title, f"{median(speeds.values()):.1f}×", f"{speeds[slowest]:.2f}×", slowest, f"{slow} below 0.8×"))
