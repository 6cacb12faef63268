"""The registry of benchmark cases and seeded arguments for them."""

import numpy as np

CASES = {}


def case(make):
    def register(function):
        CASES[function.__name__] = (function, make)
        return function

    return register


def floats(*shape, dtype="float64", seed=0, low=None, high=None):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape) if low is None else rng.uniform(low, high, shape)
    return values.astype(dtype)


def integers(high, *shape, dtype="int64", seed=0):
    return np.random.default_rng(seed).integers(0, high, shape).astype(dtype)
