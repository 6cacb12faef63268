"""Random functions whose scalars and offsets are arguments, and that branch on them. NumPy says what they mean.

`python -m tests.varying_programs FIRST LAST [BACKEND]` checks the programs of those seeds.
"""

import math
import random
import sys
import warnings
from typing import NamedTuple

import numpy as np

import regionc as rc
from tests.support import assert_equal

SHAPE = 6, 7, 2
_INTEGERS = [
    *("i", "j", "i", "j", "i + j", "i - j", "-i", "j // 2", "i % 3", "abs(i - 2)", "min(i, j)", "max(0, i - 1)", "1"),
    *(
        "int(s * 2)",
        "round(t)",
        "math.floor(s)",
        "divmod(i, 3)[1]",
        "[0, 2, 1][j % 3]",
        "np.minimum(i, 3)",
        "more['k']",
    ),
]
_SCALARS = [
    *("s", "t", "s", "t", "i", "s * t", "1 - s", "s / 4", "i / 2", "float(i)", "np.float32(s)", "max(s, t)", "-t"),
    *("math.copysign(2, s)", "s ** 2", "2 ** -abs(i)", "np.sqrt(abs(t))", "100 * j", "(s > t)", "more['pair'][0]", "2"),
]
_CONDITIONS = [
    *("s > t", "i == j", "i % 2", "flag", "not s", "0 <= i < 3", "j in (1, 2)", "flag is True", "np.isscalar(t)"),
    *("isinstance(s, float) and s > 1", "isinstance(i, int) and i > 2", "str(i) == '2'", "np.isnan(s) or t < 0"),
]
_STATEMENTS = [
    *("a = a * {s}", "a = {s} - a", "a = a / {s}", "a = np.maximum(a, {s})", "a *= {s}", "b = b + {i}"),
    *("a = np.where(b > {s}, {s}, a)", "a = np.clip(a, {s}, {s})", "b = np.where(a < {i}, b, {i})", "b = b // ({i})"),
    *("a = a + np.array([{s}, {s}])", "a = a - np.full_like(a, {s})", "a[a > {s}] = {s}", "a[b > 3] *= {s}"),
    *("a[{key}] = {s}", "b[{key}] += 1", "b[{key}] = {i}", "a[{key}][...] = {s}", "v = a[{key}]", "v = b.T[{key}]"),
    *("v = a[{key}].copy()", "v = v[::-1]", "v[...] = {i}", "v += v", "results.append(b[{key}] * {s})"),
    *("a[{rows}] = a[{rows}]", "b[{rows}] = a[{rows}] > 0", "results.append(v.copy())", "results.append({s})"),
    *("a = np.roll(a, {i}, 1)", "b = np.roll(b, ({i}, {i}), (0, 1))", "b = np.roll(b, {i})", "a = a + b[{i}]"),
    *("results.append(np.pad(b, 1, constant_values={i})[{key}])", "results.append(a[{i}, {i}, 0])"),
]


class Program(NamedTuple):
    source: str
    dtypes: list[str]
    integer: type
    real: type


def _slice(rng, length):
    start = rng.choice(_INTEGERS)
    forms = ["{0}:{0} + {1}"] * 4 + ["{0} - {1}:{0}", "{0} + {1}:{0}:-1", "{0}:{0} + 2 * {1}:2", "{0}:", ":{0}"]
    return rng.choice(forms).format(f"({start})", length)


class _Fields(dict):
    def __init__(self, rng):
        self._rng, self._rows = rng, rng.randint(1, 2)

    def __missing__(self, field):
        rng = self._rng
        if field == "key":
            items = [rng.choice([_slice(rng, rng.randint(1, 3)), rng.choice(_INTEGERS), ":", "1:3"]) for _ in range(2)]
            return ", ".join(items[: rng.randint(1, 2)] + rng.choice([[], [], [], ["None"], ["...", "1"]]))
        return (
            _slice(rng, self._rows) if field == "rows" else f"({rng.choice(_SCALARS if field == 's' else _INTEGERS)})"
        )


def program_of(seed):
    rng = random.Random(seed)
    lines = ["def function(a, b, i, j, s, t, flag, more):", "    results, v = [], a[1:]"]
    for _ in range(rng.randint(1, 5)):
        condition = f"if {rng.choice(_CONDITIONS)}: " if rng.random() < 0.25 else ""
        lines.append(f"    {condition}{rng.choice(_STATEMENTS).format_map(_Fields(rng))}")
    lines.append("    return a, b, v, *results")
    dtypes = [rng.choice(["f4", "f8", "f4", "f2"]), rng.choice(["u1", "i2", "i8"])]
    integer, real = rng.choice([int, int, np.int64, np.int32]), rng.choice([float, float, np.float64, np.float32])
    return Program("\n".join(lines), dtypes, integer, real)


def _numbers(rng, program):
    def integer():
        return program.integer(rng.randint(0, 3) if rng.random() < 0.8 else rng.randint(-8, 8))

    def real():
        return program.real(rng.uniform(0, 2) if rng.random() < 0.9 else rng.choice([0.0, -0.0, -1.5, 2, math.nan]))

    return integer(), integer(), real(), real(), rng.random() < 0.5, {"k": integer(), "pair": (real(), 1)}


def _effects(function, program, numbers):
    """The results and then the arguments, or None if the call is an error."""
    arrays = [(np.arange(math.prod(SHAPE)).reshape(SHAPE) * 5 % 23 - 4).astype(dtype) for dtype in program.dtypes]
    try:
        return *function(*arrays, *numbers), *arrays
    except (ValueError, IndexError, TypeError, OverflowError, ZeroDivisionError):
        return None


def check(seed, backend, calls=24):
    """Gives how many calls NumPy accepted, and in how many of those the jitted function did not run at all."""
    program, rng, runs = program_of(seed), random.Random(seed), []
    exec(program.source, names := {"np": np, "math": math})
    jitted = rc.jit(lambda *args: (runs.append(1), names["function"](*args))[1], backend=backend)
    accepted = untraced = 0
    for _ in range(calls):
        numbers, before = _numbers(rng, program), len(runs)
        with warnings.catch_warnings(action="ignore"):
            expected, actual = (_effects(each, program, numbers) for each in (names["function"], jitted))
        try:
            assert (actual is None) == (expected is None), "only one of NumPy and jit raises"
            for ours, theirs in zip(actual or (), expected or (), strict=True):
                assert_equal(ours, theirs)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, {program.dtypes}, {numbers}:\n{program.source}\n{error}") from None
        accepted += expected is not None
        untraced += expected is not None and len(runs) == before
    return accepted, untraced


if __name__ == "__main__":
    counts = [check(seed, *sys.argv[3:] or ["numpy"]) for seed in range(*map(int, sys.argv[1:3]))]
    print("{} calls agree, {} of them with no trace".format(*np.sum(counts, 0)))
