"""Random chains of movement ops, written as plain NumPy so that NumPy is their oracle."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import iota, noise


def _factors(rng, size):
    shape = []
    for _ in range(rng.randint(0, 3)):
        shape.append(rng.choice([d for d in range(1, min(size, 400) + 1) if size % d == 0]))
        size //= shape[-1]
    return rng.sample([*shape, size], len(shape) + 1)


def _slice(rng, n):
    start = rng.randrange((n + 1) // 2)
    stop = rng.randint(max(start + 1, n // 2), n)
    step = rng.choice([1, 1, 1, 2, 3, -1, -2])
    return slice(start, stop, step) if step > 0 else slice(stop - 1, start - 1 if start else None, step)


def random_op(rng, shape):
    """The text of one op on `x`, which makes a failing chain readable."""
    rank = len(shape)
    axis = rng.randrange(rank)
    widths = [(rng.randint(0, 2), rng.randint(0, 2)) if rng.random() < 0.6 else (0, 0) for _ in shape]
    return rng.choice(
        [
            f"x.transpose({rng.sample(range(rank), rank)})",
            f"x.reshape({_factors(rng, prod(shape))})",
            f"x[{tuple(_slice(rng, n) for n in shape)}]",
            f"np.flip(x, {axis})",
            f"np.roll(x, {rng.randint(-5, 5)}, {axis})",
            f"np.tile(x, {[rng.choice([1, 1, 2, 3]) for _ in shape]})",
            f"np.repeat(x, {rng.randint(2, 3)}, {axis})",
            f"np.broadcast_to(x, {(rng.randint(1, 3), *shape)})",
            f"np.concatenate([x, np.flip(x, {rng.randrange(rank)})], {axis})",
            f"np.stack([x, np.flip(x)], {rng.randint(0, rank)})",
            f"np.pad(x, {widths}, constant_values={rng.randint(0, 100)})",
            f"np.pad(x, {widths}, {rng.choice(['edge', 'reflect', 'symmetric', 'wrap'])!r})",
            f"windows(x, {rng.randint(1, min(3, shape[axis]))}, {axis})",
        ]
    )


class Chain:
    def __init__(self, rng, length=5, side=6, limit=4000, dtype="int32"):
        self.input = x = iota(*(rng.randint(1, side) for _ in range(rng.randint(1, 4))), dtype=dtype)
        self.ops = []
        while len(self.ops) < length:
            op = random_op(rng, x.shape)
            result = self._apply(op, x)
            if result.size <= max(limit, x.size) and result.ndim <= 6:
                self.ops.append(op)
                x = result

    @staticmethod
    def _apply(op, x):
        return eval(op, {"np": np, "windows": sliding_window_view, "x": x})

    def __call__(self, x):
        for op in self.ops:
            x = self._apply(op, x)
        return x

    def __repr__(self):
        return f"{self.input.dtype}{self.input.shape}: {'; '.join(self.ops)}"


def _random_step(rng, shape, dtype):
    """The text of one op on `x` that may also use `y`, which broadcasts to it."""
    axis = rng.randrange(len(shape))
    indices = [rng.randrange(-shape[axis], shape[axis]) for _ in range(rng.choice([3, 40]))]
    arithmetic = ["x + y", "x - y", "x * y", "np.maximum(x, y)", "np.where(x > y, x, 1)", "abs(x) + 2", "x.clip(1, 99)"]
    arithmetic += ["x / (abs(y) + 1)", "np.tanh(x)"] if dtype.kind == "f" else ["x // y", "x % 7", "x ^ y", "x >> 1"]
    arithmetic += [f"x.astype({rng.choice(['f4', 'f8'] if dtype.kind == 'f' else ['u1', 'i2', 'i8'])!r})"]
    others = [f"x.{name}({axis}, keepdims=True)" for name in ("sum", "max")]
    others += [f"x - x.min({axis}, keepdims=True)", f"np.take(x, {indices}, {axis})", "np.concatenate([x, x * y])"]
    return rng.choice([rng.choice(arithmetic), rng.choice(others), random_op(rng, shape), rng.choice(arithmetic)])


class Mixture:
    """A random DAG of movement, arithmetic, reductions and gathers, with two results."""

    def __init__(self, rng, length=8, side=7, limit=4000):
        shape = [rng.randint(1, side) for _ in range(rng.randint(1, 4))]
        self.input = noise(*shape, dtype=rng.choice(["f4", "f8", "u1", "i4"]))
        self.steps, values = [], [self.input]
        while len(self.steps) < length:
            k = len(values) - 1 if rng.random() < 0.8 else rng.randrange(len(values))
            x = values[k]
            fitting = [
                j for j, y in enumerate(values) if y.dtype.kind == x.dtype.kind and _broadcasts(y.shape, x.shape)
            ]
            step = k, rng.choice(fitting), _random_step(rng, x.shape, x.dtype)
            result = self._apply(step, values)
            if result.size <= max(limit, x.size) and result.ndim <= 6:
                self.steps.append(step)
                values.append(result)

    @staticmethod
    def _apply(step, values):
        with np.errstate(all="ignore"):
            return eval(step[2], {"np": np, "windows": sliding_window_view, "x": values[step[0]], "y": values[step[1]]})

    def __call__(self, x):
        values = [x]
        for step in self.steps:
            values.append(self._apply(step, values))
        return values[-1], values[len(values) // 2]


def _broadcasts(shape, to):
    return len(shape) <= len(to) and all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))
