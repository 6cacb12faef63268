"""Programs that are hard on a fusing compiler: loops, borders, ragged pieces, large windows and small crops."""

import time
from functools import partial

import numpy as np
from environment import start_cold
from table import heading, line
from timing import race

import regionc as rc


def random(*shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape) * (1 if dtype[0] == "f" else 255)).astype(dtype)


def rolled_stencil(steps, x):
    for _ in range(steps):
        x = 0.25 * (np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1))
    return x


def life(steps, x):
    for _ in range(steps):
        around = sum(np.roll(x, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j)
        x = ((around == 3) | ((x == 1) & (around == 2))).astype(np.uint8)
    return x


def valid_stencil(steps, x):
    for _ in range(steps):
        x = 0.2 * (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:])
    return x


def sinkhorn(steps, x):
    for _ in range(steps):
        x = x / x.sum(1, keepdims=True)
        x = x / x.sum(0, keepdims=True)
    return x


def unshuffle(steps, x):
    for _ in range(steps):
        x = np.concatenate([x[::2], x[1::2]])
    return x


def hadamard(x):
    for level in range(x.size.bit_length() - 1):
        pairs = x.reshape(-1, 2, 1 << level)
        x = np.stack([pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]], 1).reshape(-1)
    return x


def doubling_scan(x):
    for level in range(16):
        x = x + np.pad(x[: -(1 << level)], (1 << level, 0))
    return x


def filter_by_slices(x):
    weights, (rows, columns), padded = random(9, 9), x.shape, np.pad(x, 4, "reflect")
    return sum(weights[i, j] * padded[i : i + rows, j : j + columns] for i in range(9) for j in range(9))


def ragged():
    return [random(n) for n in np.random.default_rng(0).integers(1, 2000, 1000)]


def scatter_add(x, indices, updates):
    if isinstance(x, rc.Tensor):
        return rc.ops.scatter(x, indices, updates, reduction="sum")
    np.add.at(result := x.copy(), indices, updates)
    return result


def pool(kind, x):
    if isinstance(x, rc.Tensor):
        return (rc.ops.max_pool if kind == "max" else rc.ops.average_pool)(x[None, None], 101, strides=1)[0, 0]
    from scipy import ndimage

    return (ndimage.maximum_filter if kind == "max" else ndimage.uniform_filter)(x, 101)[50:-50, 50:-50]


def turned_frame(x):
    return rc.image.rotate(rc.image.convert(x, "i420", "rgb"), 90)


LOOPS = {
    "rolled stencil": (rolled_stencil, 10, lambda: [random(256, 256)]),
    "Life": (life, 3, lambda: [random(256, 256, dtype="uint8") & 1]),
    "valid stencil": (valid_stencil, 30, lambda: [random(700, 700)]),
    "Sinkhorn": (sinkhorn, 50, lambda: [random(256, 256)]),
    "unshuffle": (unshuffle, 100, lambda: [random(100_000)]),
}
"""Each with its number of steps, and a function that makes its arguments."""

PROGRAMS = {
    **{f"{name} × {steps}": (partial(f, steps), arguments) for name, (f, steps, arguments) in LOOPS.items()},
    "Hadamard, 2¹⁶": (hadamard, lambda: [random(1 << 16)]),
    "scan by 16 doublings": (doubling_scan, lambda: [random(100_000)]),
    "1,000 ragged arrays, joined": (np.concatenate, lambda: [ragged()]),
    "the same, doubled": (lambda xs: np.concatenate(xs) * 2, lambda: [ragged()]),
    "9 × 9 filter by slices": (filter_by_slices, lambda: [random(512, 512)]),
    "column-major I420, turned": (turned_frame, lambda: [np.asfortranarray(random(81, 48, dtype="uint8"))]),
    "uint8 // 7": (lambda x: x // 7, lambda: [random(1_500_000, dtype="uint8")]),
    "int32 // 7": (lambda x: x // 7, lambda: [random(1_500_000, dtype="int32")]),
    "x ** 3": (lambda x: x**3, lambda: [random(1_500_000)]),
    "101 × 101 max pool": (partial(pool, "max"), lambda: [random(1000, 1000)]),
    "101 × 101 average pool": (partial(pool, "average"), lambda: [random(1000, 1000)]),
    "sum over the leading axis": (lambda x: x.sum(0), lambda: [random(4000, 4000)]),
    "1D scatter": (scatter_add, lambda: [random(10**5), (random(10**6) * 10**5).astype(int), random(10**6)]),
    "64 rows, centred": (lambda x: (x - x.mean(1, keepdims=True))[1000:1064], lambda: [random(4000, 1000)]),
    "crop of a resize": (
        lambda x: rc.ops.resize(x, (2000, 2000), mode="linear")[500:564, 700:764],
        lambda: [random(1000, 1000)],
    ),
}
WITHOUT_PEER = "column-major I420, turned", "crop of a resize"


def first_call(function, arguments):
    """The jitted function, and the seconds that its first call took."""
    start_cold()
    jitted, start = rc.jit(function, threads=1), time.perf_counter()
    jitted(*arguments)
    return jitted, time.perf_counter() - start


def report():
    heading(
        "Cliffs, on one thread:", "program", "first call, s", "regionc, ms", "NumPy or SciPy, ms", "time over theirs"
    )
    for name, (function, make) in PROGRAMS.items():
        arguments = make()
        jitted, first = first_call(function, arguments)
        np.testing.assert_allclose(jitted(*arguments), function(*arguments), 1e-3, 1e-3)
        runs = [jitted] if name in WITHOUT_PEER else [jitted, function]
        ours, *peers = race({k: partial(run, *arguments) for k, run in enumerate(runs)}, 3, pause=0).values()
        theirs = [f"{peers[0]:.3g}", f"{ours / peers[0]:.2f}×"] if peers else ["", ""]
        print(line(name, f"{first:.2f}", f"{ours:.3g}", *theirs), flush=True)

    heading("First calls of loops, in seconds:", "program", "as above", "ten times the steps", "ratio")
    for name, (function, steps, make) in LOOPS.items():
        short, long = (first_call(partial(function, count), make())[1] for count in (steps, 10 * steps))
        print(line(name, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}×"), flush=True)
