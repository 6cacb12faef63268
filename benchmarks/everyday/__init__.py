"""Ordinary NumPy functions, run unchanged by regionc, `jax.jit` and Numba. They were written without regard to any."""

import importlib
import statistics
import time
import warnings
from functools import partial
from types import FunctionType

import numpy as np
from contestants import THREADS
from environment import start_cold
from table import heading, line
from timing import race

import regionc as rc
from everyday.samples import CASES

FIELDS = "imaging", "signals", "simulation", "stats", "linear_algebra", "learning"

for _field in FIELDS:
    importlib.import_module(f"everyday.{_field}")


def arrays_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, tuple | list):
        return [array for item in value for array in arrays_in(item)]
    return [np.asarray(value)] if value is not None else []


def effects(function, make):
    """The results, and the arguments afterwards."""
    arguments = make()
    return arrays_in([function(*arguments), arguments])


def is_close(actual, expected):
    """A sum in another order may move a value across a threshold, so a thousandth of the elements may differ."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return False
    if expected.dtype.kind in "fc":
        share = 1e-3 if np.finfo(expected.dtype).bits <= 32 else 1e-6
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        differs = ~np.isclose(actual, expected, share, share * largest, equal_nan=True)
    else:
        differs = actual != expected
    return differs.sum() <= expected.size // 1000


def agrees(function, make, expected):
    actual = effects(function, make)
    return len(actual) == len(expected) and all(map(is_close, actual, expected))


def rebound(function, numpy, wrap):
    """A copy that sees `numpy` as np, and calls such copies of its module's other functions, each wrapped."""
    names = function.__globals__ | {"np": numpy}
    for name, value in function.__globals__.items():
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            names[name] = wrap(FunctionType(value.__code__, names, name, value.__defaults__))
    return names[function.__name__]


def with_jax(function, arguments):
    import jax

    jax.config.update("jax_enable_x64", True)
    fixed = [k for k, argument in enumerate(arguments) if not isinstance(argument, np.ndarray)]
    jitted = jax.jit(rebound(function, jax.numpy, lambda same: same), static_argnums=fixed)
    return lambda *given: jax.block_until_ready(jitted(*given))


def with_numba(function, arguments):
    import numba

    return rebound(function, np, numba.njit)


PEERS = {"jax.jit": with_jax, "Numba": with_numba}


def accepted(prepare, function, make, expected):
    """The peer's function, if it runs this one and has NumPy's effects."""
    try:
        with warnings.catch_warnings(action="ignore"):
            run = prepare(function, make())
            return run if agrees(run, make, expected) else None
    except Exception:  # each refuses in its own way
        return None


def measure(function, make, peers):
    """Each contestant's speed over NumPy's, and regionc's first call in seconds."""
    start_cold()
    expected, jitted, start = effects(function, make), rc.jit(function, threads=THREADS), time.perf_counter()
    runs, first = {"NumPy": function}, None
    try:
        assert agrees(jitted, make, expected), f"regionc disagrees with NumPy on {function.__name__}"
        runs["regionc"], first = jitted, time.perf_counter() - start
    except rc.RegioncError:
        pass
    runs |= {name: run for name, prepare in peers.items() if (run := accepted(prepare, function, make, expected))}
    with np.errstate(all="ignore"):  # arguments that are changed again and again may overflow
        times = race({name: partial(run, *make()) for name, run in runs.items()}, 3, seconds=0.02)
    return {name: times["NumPy"] / own for name, own in times.items()}, first


def report(peers):
    contestants = "regionc", *peers
    heading("Everyday functions, as speed over NumPy's:", "function", *contestants, "regionc's first call, s")
    speeds = {name: [] for name in contestants}
    for name, (function, make) in CASES.items():
        gains, first = measure(function, make, peers)
        cells = [f"{gains[each]:.2f}×" if each in gains else "" for each in contestants]
        print(line(name, *cells, f"{first:.2f}" if first else ""))
        for each in gains.keys() & speeds.keys():
            speeds[each].append(gains[each])
    heading(f"Of those {len(CASES)}:", "compiler", "runs unchanged", "geometric mean", "lowest")
    for name, gains in speeds.items():
        figures = (f"{statistics.geometric_mean(gains):.2f}×", f"{min(gains):.2f}×") if gains else ("", "")
        print(line(name, len(gains), *figures))
