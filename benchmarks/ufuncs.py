"""Each maths function alone, and division by a constant, against NumPy."""

import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from contestants import THREADS
from environment import start_cold
from table import heading, line
from timing import race

import regionc as rc
from regionc.ir.operators import TRANSCENDENTALS

ELEMENTS = 1_500_000
DOMAINS = {
    **dict.fromkeys(("log", "log2", "log10", "log1p", "sqrt", "power"), (0.01, 10)),
    **dict.fromkeys(("arcsin", "arccos", "arctanh"), (-0.99, 0.99)),
    "arccosh": (1, 10),
}


def cases():
    """A name, a function and its operands."""
    rng = np.random.default_rng(0)
    for dtype in "float32", "float64":
        for name in (*TRANSCENDENTALS, "sqrt", "fmod", "remainder", "floor_divide"):
            ufunc = getattr(np, name)
            yield name, ufunc, list(rng.uniform(*DOMAINS.get(name, (-10, 10)), (ufunc.nin, ELEMENTS)).astype(dtype))
        for exponent in 2, 3, 0.5, -1, 2.2:
            yield f"x ** {exponent}", lambda x, n=exponent: x**n, [rng.uniform(0.01, 10, ELEMENTS).astype(dtype)]
    for dtype in (f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")):
        x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, ELEMENTS, dtype)
        yield "x // 7", lambda x: x // 7, [x]
        yield "x % 7", lambda x: x % 7, [x]


def report():
    columns = "function", "dtype", "NumPy", "regionc", "speed-up", "first call"
    heading(f"Ufuncs on {ELEMENTS:,} elements, in ms:", *columns)
    gains = {}
    for name, function, operands in cases():
        jitted, dtype = rc.jit(function, threads=THREADS), operands[0].dtype.name
        start_cold()
        start = time.perf_counter()
        result = jitted(*operands)
        first_call = 1000 * (time.perf_counter() - start)
        tolerance = 8 * np.finfo(dtype).eps if result.dtype.kind == "f" else 0
        np.testing.assert_allclose(result, function(*operands), tolerance, strict=True)
        contestants = {"NumPy": partial(function, *operands), "regionc": partial(jitted, *operands)}
        theirs, ours = race(contestants, 5, pause=0.01, seconds=0.03).values()
        gains[f"{name}, {dtype}"] = theirs / ours
        print(
            line(name, dtype, f"{theirs:.3g}", f"{ours:.3g}", f"{theirs / ours:.2f}×", f"{first_call:.0f}"), flush=True
        )
    least = min(gains, key=gains.get)
    print(f"\nGeometric mean: {geometric_mean(gains.values()):.2f}×. Least: {gains[least]:.2f}× ({least}).")
