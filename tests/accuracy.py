"""The error of each generated maths function in last places, against long double.

python -m tests.accuracy [--millions 20] [--cpu x86-64] [names]
"""

import argparse
from itertools import product

import numpy as np

import regionc as rc
from regionc.codegen.llvm.machine import Machine, host
from regionc.ir.operators import TRANSCENDENTALS
from regionc.runtime.native.executor import NativeExecutor
from tests.support import graph_of

CPUS = {"x86-64": set(), "haswell": {"avx2", "fma"}}
HAS_ORACLE = np.finfo(np.longdouble).nmant >= 63


def landmarks(dtype):
    """The values at which a function ends, overflows or changes its method, with their neighbours and signs."""
    info = np.finfo(dtype)
    exponents = np.array([info.maxexp, info.maxexp + 1, info.minexp, info.minexp - info.nmant, info.nmant, 0.5])
    plain = [0, 0.5, 1, 2, 3, 10, 0.5**0.5, 2**0.5, np.pi / 4, np.pi / 2, np.pi, 1e22, 2.0**24, 2.0**info.nmant]
    ends = [info.smallest_subnormal, info.tiny, info.eps / 4, info.max**0.5, info.max, np.inf]
    x = np.array([*plain, *ends, *exponents, *exponents * np.log(2)], dtype)
    x = np.r_[x, np.nextafter(x, x.dtype.type(0)), np.nextafter(x, x.dtype.type(np.inf))]
    return np.r_[x, -x, np.array([np.nan], dtype)]


def scattered(rng, dtype, count):
    """Any bits, every scale about 0 and ±1, the range of the exponentials, and the floats nearest to right angles."""
    info, each = np.finfo(dtype), count // 8

    def scales(low, high):
        return rng.choice([-1, 1], each) * 2 ** rng.uniform(low, high, each)

    kinds = [
        rng.integers(0, 2**info.bits, each, f"u{info.bits // 8}").view(dtype),
        *(rng.uniform(-reach, reach, each) for reach in (1, 4, 1.25 * info.maxexp)),
        scales(-info.nmant - 4, info.nmant + 4),
        scales(-5, 5),
        rng.choice([-1, 1], each) + scales(-info.nmant, 0),
        np.rint(scales(0, 25)).astype(np.longdouble) * np.arccos(np.longdouble(0)),
    ]
    x = np.concatenate([kind.astype(dtype) for kind in kinds])
    return np.where(np.isnan(x), np.nan, x)  # C libraries differ on signalling NaNs


@np.errstate(all="ignore")
def arguments(name, dtype, count, seed=0):
    rng, marks = np.random.default_rng(seed), landmarks(dtype)
    x = scattered(rng, dtype, count)
    if getattr(np, name).nin == 1:
        return [np.r_[marks, x]]
    related = x * rng.uniform(-2, 2, len(x))
    if name == "power":  # results of every size
        related = rng.uniform(-1.2, 1.2, len(x)) * np.finfo(dtype).maxexp / np.log2(abs(x))
        related = np.where(x < 0, np.rint(related), related)
    y = np.where(rng.random(len(x)) < 0.5, related.astype(dtype), rng.permutation(x))
    return [np.r_[grid.ravel(), rest] for grid, rest in zip(np.meshgrid(marks, marks), (x, y), strict=True)]


@np.errstate(all="ignore")
def last_places(actual, exact):
    """Each element's error. A misplaced NaN, or a wrong sign even of zero, is infinitely wrong."""
    info = np.finfo(actual.dtype)
    beyond = np.ldexp(np.longdouble(1), info.maxexp)  # infinity is the float after the greatest
    got, wanted = (np.clip(x.astype(np.longdouble), -beyond, beyond) for x in (actual, exact))
    exponent = np.frexp(np.clip(abs(wanted), info.tiny, info.max))[1]
    error = abs(got - wanted) / np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)
    error = np.where(np.signbit(got) == np.signbit(wanted), error, np.inf)
    return np.where(np.isnan(got) | np.isnan(wanted), np.where(np.isnan(got) & np.isnan(wanted), 0, np.inf), error)


@np.errstate(all="ignore")
def worst(function, actual, operands):
    """The greatest error, and the arguments that have it."""
    errors = last_places(actual, function(*(x.astype(np.longdouble) for x in operands)))
    return float(errors.max()), [x[errors.argmax()].item() for x in operands]


def on_processor(cpu, function, *operands):
    """Run the code that an older x86 processor would get, or without a name, this one."""
    machine = Machine(host().triple, cpu, frozenset(CPUS[cpu])) if cpu else host()
    result = np.empty_like(operands[0])
    NativeExecutor(rc.compile(graph_of(function, *operands))._program, machine)([*operands, result], 1)
    return result


def main():
    parser = argparse.ArgumentParser("python -m tests.accuracy", description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", default=TRANSCENDENTALS)
    parser.add_argument("--millions", type=int, default=20, help="of arguments, for each function and width")
    parser.add_argument("--cpu", choices=CPUS, help="x86-64 has no fused multiply-add")
    options = parser.parse_args()
    if not HAS_ORACLE:
        parser.error("long double is no wider than float64 here")
    for name, dtype in product(options.names, ("float32", "float64")):
        ufunc = getattr(np, name)
        batches = (arguments(name, dtype, 10**6, seed) for seed in range(options.millions))
        error, at = max(worst(ufunc, on_processor(options.cpu, ufunc, *batch), batch) for batch in batches)
        print(f"{name:8} {dtype} {error:5.2f} at {at}", flush=True)


if __name__ == "__main__":
    main()
