"""Random chains of movement ops, written as plain NumPy so that NumPy is their oracle."""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tests.support import iota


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
