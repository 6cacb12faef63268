"""Jitted functions whose numbers or shapes are new on every call."""

import gc
import statistics
import time
import tracemalloc

import numpy as np
from contestants import THREADS
from environment import start_cold
from table import heading, line

import regionc as rc

WARM_UP, TIMED = 10, 60
rng = np.random.default_rng(0)
PHOTO = rng.integers(0, 256, (1200, 1600, 3), np.uint8)
VOLUME = rng.random((192, 192, 192), np.float32)
WEIGHTS = rng.standard_normal((4, 200_000), np.float32)
HISTORY = rng.standard_normal((12, 2048, 64), np.float32)
MEAN = np.array([0.48, 0.45, 0.41], np.float32)


def fade(image, opacity, grey):
    return (image.astype(np.float32) * opacity + grey * (1 - opacity)).astype(np.uint8)


def gamma_table(image, gamma):
    return (255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)[image]


def momentum_step(weights, velocity, gradient, step):
    velocity *= 0.9
    velocity += gradient
    weights -= 0.01 * min(1.0, step / 1000) * velocity
    return weights


def training_crop(image, corner, mirror):
    crop = image[corner[0] : corner[0] + 448, corner[1] : corner[1] + 448]
    crop = crop[:, ::-1] if mirror else crop
    return np.ascontiguousarray((crop / np.float32(255) - MEAN).transpose(2, 0, 1))


def crop_64_cubed(volume, z, y, x):
    return volume[z : z + 64, y : y + 64, x : x + 64].copy()


def erase(image, top, left):
    result = image * np.float32(1 / 255)
    result[top : top + 200, left : left + 200] = 0
    return result


def shifted_difference(volume, shift):
    return np.abs(volume - np.roll(volume, shift, 1))


def square_off(image):
    side = -(-image.shape[0] // 64) * 64
    return np.pad(image, ((0, side - image.shape[0]), (0, 0), (0, 0))).astype(np.float32) - 128


def softmax_rows(scores):
    raised = np.exp(scores - scores.max(1, keepdims=True))
    return raised / raised.sum(1, keepdims=True)


def append_and_sum(history, row, length):
    history[:, length] = row
    return history[:, : length + 1].sum(1)


def anywhere(*extents):
    return rng.integers(0, extents).tolist()


NUMBERS = {
    fade: lambda i: (PHOTO, rng.uniform(), 100 + i),
    gamma_table: lambda i: (PHOTO, rng.uniform(0.5, 2)),
    momentum_step: lambda i: (WEIGHTS[0].copy(), WEIGHTS[1].copy(), WEIGHTS[2], i + 1),
    training_crop: lambda i: (PHOTO, anywhere(700, 1100), i % 2 == 1),
    crop_64_cubed: lambda i: (VOLUME, *anywhere(128, 128, 128)),
    erase: lambda i: (PHOTO, *anywhere(1000, 1400)),
    shifted_difference: lambda i: (VOLUME, i + 1),
}
SHAPES = {
    square_off: lambda i: (PHOTO[: 500 + 3 * i, : 640 + 5 * i].copy(),),
    softmax_rows: lambda i: (VOLUME.reshape(-1, 768)[: 100 + i],),
    append_and_sum: lambda i: (HISTORY, HISTORY[:, 0] + i, 500 + i),
}
"""Each function, with what makes the arguments of its call number `i`."""


def milliseconds(function, arguments):
    start = time.perf_counter()
    function(*arguments)
    return 1000 * (time.perf_counter() - start)


def copied(arguments):
    return [x.copy() if isinstance(x, np.ndarray) else x for x in arguments]


def measure(function, make):
    """In ms: all the first calls together, and then the median of NumPy's, of a new call and of a repeated one."""
    start_cold()
    jitted, repeating = (rc.jit(function, threads=THREADS) for _ in range(2))
    first = sum(milliseconds(jitted, make(i)) for i in range(WARM_UP))
    later = range(WARM_UP, WARM_UP + TIMED)
    theirs, new = (statistics.median(milliseconds(each, make(i)) for i in later) for each in (function, jitted))
    arguments = make(later[TIMED // 2])
    repeated = statistics.median(milliseconds(repeating, arguments) for _ in later)
    arguments = make(later.stop)
    np.testing.assert_allclose(jitted(*copied(arguments)), function(*copied(arguments)), rtol=1e-4, atol=1e-3)
    return first, theirs, new, repeated


def kilobytes_kept(function, make, calls=300):
    """What the second half of so many calls adds to the memory in use. The first half fills the caches."""
    jitted, used = rc.jit(function, threads=THREADS), []
    tracemalloc.start()
    for half in range(calls // 2), range(calls // 2, calls):
        for i in half:
            jitted(*make(i))
        gc.collect()
        used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    return (used[1] - used[0]) / 1000


def report():
    columns = "NumPy", "new", "speed over NumPy's", "repeated", "new − repeated", f"first {WARM_UP} calls", "kB kept"
    for title, programs in ("New numbers", NUMBERS), ("New shapes", SHAPES):
        heading(f"{title} on every call, in ms:", "function", *columns)
        for function, make in programs.items():
            first, theirs, new, repeated = measure(function, make)
            times = f"{theirs:.3f}", f"{new:.3f}", f"{theirs / new:.2f}×", f"{repeated:.3f}", f"{new - repeated:.3f}"
            print(line(function.__name__, *times, f"{first:.0f}", f"{kilobytes_kept(function, make):.0f}"), flush=True)
