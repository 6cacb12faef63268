"""Random programs around contractions, on small whole numbers, so that every order of summation gives NumPy's bits.

Tiny caches make small shapes take blocks, packing and stages. `python -m tests.products 5000` runs that many.
"""

import random
import sys
from functools import partial
from math import prod

import attrs
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from regionc.codegen.llvm.machine import host
from regionc.ir.target import REFERENCE, Caches, Target, Vectors
from regionc.passes.options import Options
from regionc.passes.pipeline import build
from regionc.plan.validate import validate
from regionc.runtime.native.executor import NativeExecutor
from tests.support import assert_equal, between_guard_pages, graph_of, poisoned, whole_numbers

DTYPES = ("float32",) * 4 + ("float64",) * 2 + ("int32", "int64", "uint8", "int16")
SIDES = 1, 2, 3, 5, 7, 8, 10, 16, 17, 24, 33, 49, 64, 70, 96, 131, 255, 256, 300
CACHES = Caches(), Caches(l1=1 << 10, l2=16 << 10), Caches(l1=4 << 10, l2=64 << 10)
VECTORS = [Vectors(size, (size,) * 4, registers=count) for size, count in [(64, 32), (32, 16), (16, 32), (16, 16)]]
MOST_POINTS = 4_000_000


class Program:
    """`function` runs on NumPy's arrays and on traced ones."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.dtype, self.arguments = rng.choice(DTYPES), []
        body = rng.choice([self.einsum, self.einsum, self.convolutions, self.layers, self.attention])()
        self.function = lambda *arguments: body(arguments)

    def operand(self, *shape):
        """A function of the arguments: a constant, or an argument that may be read through strides."""
        rng = self.rng
        new = partial(whole_numbers, dtype=self.dtype, seed=rng.getrandbits(32))
        if self.arguments and rng.random() < 0.4:
            constant = new(*shape)
            return lambda _: constant
        number, step = len(self.arguments), rng.choice([1, 1, 1, 1, -1, 2])
        self.arguments.append(new(*shape[:-1], shape[-1] * abs(step)))
        return lambda arguments: arguments[number][..., ::step]

    def epilogue(self, shape):
        rng = self.rng
        bias, residual, turned = self.operand(shape[-1]), self.operand(*shape), self.operand(*shape[::-1])
        steps = [
            lambda y, a: y + bias(a),
            lambda y, a: np.maximum(y, 1),
            lambda y, a: y - residual(a),
            lambda y, a: y + turned(a).T,
            lambda y, a: np.where(y > 2, y * 2, np.minimum(y, 1) - 1),
        ]
        chosen = rng.sample(steps, rng.randint(0, 3))

        def finish(y, arguments):
            for step in chosen:
                y = step(y, arguments)
            return y

        return finish

    def movement(self):
        return self.rng.choice(
            [
                *[lambda y: y] * 3,
                lambda y: y.T,
                lambda y: y[..., ::-1],
                lambda y: y[::2],
                lambda y: np.pad(y, 1),
                lambda y: np.roll(y, 1, 0),
                lambda y: np.concatenate([y, y[:1] * 2]),
                lambda y: y > 0,
                lambda y: y.astype(np.float64),
            ]
        )

    def einsum(self):
        rng = self.rng
        counts = {"b": (0, 1), "mn": (0, 2), "pq": (1, 2), "jk": (1, 2)}
        batch, rows, columns, depth = (labels[: rng.randint(*count)] for labels, count in counts.items())
        sides = {label: rng.choice(SIDES) for label in batch + rows + columns + depth}
        while prod(sides.values()) > MOST_POINTS:
            sides[max(sides, key=sides.get)] //= 3
        parts = batch + rows + depth, batch + depth + columns, batch + rows + columns
        left, right, result = ("".join(rng.sample(p, len(p))) if rng.random() < 0.5 else p for p in parts)
        x, y = (self.operand(*map(sides.get, labels)) for labels in (left, right))
        finish, move = self.epilogue([sides[label] for label in result]), self.movement()
        return lambda a: move(finish(np.einsum(f"{left},{right}->{result}", x(a), y(a)), a))

    def layers(self):
        rng = self.rng
        rows, depth, hidden, columns = rng.choice([3, 192, 640, 1030]), *rng.choices(SIDES[3:12], k=3)
        x, first, second = self.operand(rows, depth), self.operand(depth, hidden), self.operand(hidden, columns)
        inner, outer, move = self.epilogue((rows, hidden)), self.epilogue((rows, columns)), self.movement()
        return lambda a: move(outer(inner(x(a) @ first(a), a) @ second(a), a))

    def attention(self):
        rng = self.rng
        heads, (queries, keys, depth) = rng.choice([1, 6, 16]), rng.choices(SIDES[3:13], k=3)
        q, k, v = (self.operand(length, heads, depth) for length in (queries, keys, keys))
        finish, axes = self.epilogue((heads, queries, keys)), rng.choice(["hqk,khd->qhd", "hqk,khd->hdq"])

        def attend(a):
            scores = finish(np.einsum("qhd,khd->hqk", q(a), k(a)), a)
            return np.einsum(axes, np.minimum(scores.max(-1, keepdims=True) - scores, 9), v(a))

        return attend

    def convolutions(self):
        rng = self.rng
        channels = rng.choice(SIDES[:11])
        x, layers = self.operand(rng.randint(1, 2), channels, *rng.choices([5, 12, 28], k=2)), []
        for _ in range(rng.randint(1, 3)):
            groups = rng.choice([1, 1, channels, 1 if channels % 2 else 2])
            filters = channels if groups == channels else groups * rng.choice(SIDES[:11])
            weight = self.operand(filters, channels // groups, *[rng.choice([1, 3])] * 2)
            layers.append((weight, rng.choice([1, 1, 2]), groups, rng.random() < 0.5))
            channels = filters

        def convolve(a):
            y = x(a)
            for weight, stride, groups, adds in layers:
                z = np.clip(conv(y, weight(a), stride, groups), 0, 9)
                y = z + y if adds and z.shape == y.shape else z
            return y

        return convolve


def conv(x, weight, stride, groups):
    margin = weight.shape[-1] // 2
    if not isinstance(x, np.ndarray):
        return rc.ops.conv(x, weight, strides=stride, padding=margin, groups=groups)
    padded = np.pad(x, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    windows = sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    windows = windows.reshape(len(x), groups, -1, *windows.shape[2:])
    y = np.einsum("ngchwij,gocij->ngohw", windows, weight.reshape(groups, -1, *weight.shape[1:]))
    return y.reshape(len(x), len(weight), *y.shape[3:])


def check_program(seed, varies=False):
    """Gives the program that was run, and its executor."""
    case = Program(seed)
    rng, expected = case.rng, np.asarray(case.function(*case.arguments), order="C")
    options = Options(target=attrs.evolve(REFERENCE, caches=rng.choice(CACHES)))
    program = build(graph_of(case.function, *case.arguments), options).program
    validate(program)
    target = Target(rng.choice(VECTORS), rng.choice(CACHES), rng.choice([1, 8]))
    executor = NativeExecutor(program, host(), target, varies=varies)
    arrays = [between_guard_pages(array, at_end=seed % 2) for array in (*case.arguments, poisoned(expected))]
    executor(arrays, 2)
    assert_equal(arrays[-1], expected)
    return program, executor


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        try:
            check_program(seed)
            check_program(seed, varies=True)
        except Exception:
            print(f"seed {seed} failed")
            raise
    print(f"{seed + 1} programs gave NumPy's values")
