"""Random programs, and every op and traced function, on Dask and Zarr arrays in random chunks.

`python -m tests.lazy_programs 1000` compares so many programs with NumPy; two numbers are a range of seeds.
`python -m tests.lazy_programs functions` compares every function with its run in memory; a word selects some.
"""

import random
import sys
import traceback
import warnings
from collections import Counter
from itertools import pairwise

import dask
import dask.array as da
import numpy as np
import zarr
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from regionc.errors import OutOfMemoryError
from regionc.graph.evaluate import evaluate
from tests import named_sweep
from tests.chains import random_op
from tests.ops.test_numpy_signatures import as_arrays
from tests.support import assert_close, assert_same_bits, assert_within_a_level, whole_numbers

MOST_WINDOWS = 40


def random_chunks(rng, shape, even=False):
    """With at most MOST_WINDOWS in all. An uneven axis may have a chunk of any size."""
    chunks, left = [(n,) for n in shape], MOST_WINDOWS
    for axis in rng.sample(range(len(shape)), len(shape)):
        n = shape[axis]
        count = rng.randint(1, max(1, min(n, 5, left)))
        size = max(1, -(-n // count))
        edges = range(size, n, size) if even or rng.random() < 0.5 else sorted(rng.sample(range(1, n), count - 1))
        chunks[axis] = tuple(stop - start for start, stop in pairwise([0, *edges, n]))
        left //= len(chunks[axis])
    return tuple(chunks)


def stored(array, chunks, **options):
    store = zarr.create_array({}, shape=array.shape, chunks=chunks, dtype=array.dtype, compressors=None, **options)
    store[...] = array
    return store


def lazily(rng, array):
    """As a Dask array, a Zarr array, or the first over the second."""
    kind = rng.choice(["dask", "dask", "zarr", "both"]) if array.size and array.dtype.kind in "biufc" else "dask"
    chunks = random_chunks(rng, array.shape, even=kind != "dask")
    if kind == "dask":
        return da.from_array(array, chunks)
    store = stored(array, [sizes[0] for sizes in chunks])
    return store if kind == "zarr" else da.from_zarr(store)


def _random_step(rng, x):
    """The text of one op on `x`. `y` broadcasts to it. Whole numbers stay exact in every order of summing."""
    axis, other = rng.randrange(x.ndim), rng.randrange(x.ndim)
    axes = tuple(sorted({axis, other}))
    n, before = x.shape[axis], ":, " * axis
    indices = [rng.randrange(-n, n) for _ in range(rng.choice([2, 25]))]
    elementwise = ["x + y", "x - y", "x * y % 64", "np.maximum(x, y)", "np.where(x > y, x, 1)", "x // 3"]
    elementwise += [f"x.astype({rng.choice(['f4', 'f8', 'i4', 'i8'])!r})", "x + np.flip(x)"]
    stencils = [f"x[{before}2:] - 2 * x[{before}1:-1] + x[{before}:-2]", f"np.diff(x, axis={axis})"]
    stencils += [f"x + np.roll(x, 1, {axis}) - np.roll(x, -2, {other})", f"x[{before}::{rng.randint(2, 7)}]"]
    stencils += [f"assigned(x, np.s_[{before}{rng.randrange(n)} :: 3])", "x.ravel()[1:] + x.ravel()[:-1]"]
    reductions = [f"x.{name}({axes}, keepdims={rng.random() < 0.5}) % 64" for name in ("sum", "max")]
    reductions += [f"x - x.min({axes}, keepdims=True)", f"x.mean({axis}) // 1", f"(x > 2).any({axis}) * 1"]
    reductions += [f"x.argmax({axis})", "x - x.argmin() % 7", f"np.tensordot(x, x, ({axis}, {axis})) % 64"]
    others = [f"np.sort(x, {axis})", f"x.cumsum({axis}) % 64", f"np.median(x, {axis}) // 1"]
    others += [f"np.take(x, {indices}, {axis})", f"np.take(x, {sorted(k % n for k in indices)}, {axis})"]
    others += [f"np.take_along_axis(x, x.astype(int) % {n}, {axis})", "np.bincount(x.astype(int).ravel() % 5, None, 5)"]
    moves = [random_op(rng, x.shape)]
    return rng.choice(rng.choice([elementwise, stencils, reductions, others, moves, moves]))


def assigned(x, index):
    x = x.copy()
    x[index] = 5
    return x


class Program:
    """A DAG with two inputs, of which the second may be in memory, and two results."""

    def __init__(self, rng, limit=3000):
        shape = [rng.choice([rng.randint(1, 12), rng.randint(6, 80)]) for _ in range(rng.randint(1, 3))]
        while np.prod(shape) > limit:
            shape[np.argmax(shape)] //= 2
        second = [rng.choice([n, n, 1]) for n in shape[rng.randrange(len(shape)) :]]
        dtype = rng.choice(["f4", "f8", "i4", "i8"])
        self.inputs = [whole_numbers(*each, dtype=dtype, seed=rng.randrange(99)) for each in (second, shape)]
        self.steps, values, length = [], list(self.inputs), rng.randint(1, 6)
        while len(self.steps) < length:
            k = len(values) - 1 if rng.random() < 0.8 else rng.randrange(len(values))
            x = np.atleast_1d(values[k])
            fitting = [j for j, y in enumerate(values) if y.ndim <= x.ndim and _broadcasts(y.shape, x.shape)]
            step = k, rng.choice(fitting), _random_step(rng, x)
            if "tensordot" in step[2] and x.size > 300:
                continue
            result = np.asarray(self._apply(step, values))
            if 0 < result.size <= 2 * limit and result.ndim <= 5:
                self.steps.append(step)
                values.append(result)

    @staticmethod
    def _apply(step, values):
        names = {"np": np, "windows": sliding_window_view, "assigned": assigned}
        return eval(step[2], names | {"x": np.atleast_1d(values[step[0]]), "y": values[step[1]]})

    def __call__(self, *values):
        values = list(values)
        for step in self.steps:
            values.append(self._apply(step, values))
        return values[-1], values[(len(values) + 1) // 2]

    def __repr__(self):
        return f"{[(x.dtype.name, x.shape) for x in self.inputs]}: {self.steps}"


def _broadcasts(shape, to):
    return all(n in (1, m) for n, m in zip(shape[::-1], to[::-1], strict=False))


def _computed(function, arguments, sizes, **options):
    """With the first of the configured sizes in which its tasks fit."""
    for size in sizes:
        try:
            with dask.config.set({"array.chunk-size": size}):
                results = as_arrays(rc.jit(function, **options)(*arguments))
            break
        except OutOfMemoryError:
            assert size != sizes[-1]
    return results, dask.compute(*results, scheduler="sync")


def check_program(seed, backend):
    """Gives the number of chunks in its results."""
    rng = random.Random(seed)
    program = Program(rng)
    expected = [np.asarray(x) for x in program(*program.inputs)]
    first, second = program.inputs
    arguments = first if rng.random() < 0.3 else lazily(rng, first), lazily(rng, second)
    is_alone = expected[0].shape == expected[1].shape or expected[0].ndim != expected[1].ndim
    chunks = random_chunks(rng, expected[0].shape) if is_alone and rng.random() < 0.5 else None
    sizes = [rng.choice([1000, 4000, 16000]), 1 << 27]
    try:
        results, computed = _computed(program, arguments, sizes, chunks=chunks, backend=backend)
        assert chunks in (None, results[0].chunks)
        for lazy, actual, wanted in zip(results, computed, expected, strict=True):
            assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
            np.testing.assert_array_equal(actual, wanted, strict=True)
    except Exception as error:
        error.add_note(f"seed {seed}, chunks={chunks}, {[getattr(x, 'chunks', None) for x in arguments]}: {program}")
        raise
    return sum(result.npartitions for result in results)


def check_function(name, function, *arrays):
    """Gives whether it has a meaning to compare with."""
    rng, arrays = random.Random(name), [np.asarray(x) for x in arrays]
    try:
        graph = rc.jit(function).graph(*arrays)
        expected = evaluate(graph, dict(zip(graph.inputs, arrays, strict=True)))
    except (rc.RegioncError, AttributeError, TypeError, ValueError):
        return False
    if graph._changes:
        return False

    def outputs(*tensors):
        return list(graph(**dict(zip(graph.inputs, tensors, strict=True))).values())

    for chunks in None, 2:
        results, computed = _computed(
            outputs, [lazily(rng, x) for x in arrays], [1 << 27], chunks=chunks, backend="numpy"
        )
        for lazy, actual, wanted in zip(results, computed, expected.values(), strict=True):
            assert (lazy.shape, lazy.dtype) == (wanted.shape, wanted.dtype)
            is_rounded = wanted.dtype == np.uint8 and any(node.op.is_approximate for node in graph._dag)
            same = (
                assert_within_a_level if is_rounded else assert_close if wanted.dtype.kind in "fc" else assert_same_bits
            )
            same(np.asarray(actual), wanted)
    return True


def main(arguments):
    counts = Counter()
    if arguments[0] == "functions":
        cases = {name: case for name, case in named_sweep.cases().items() if "".join(arguments[1:]) in name}
        checks = {name: (check_function, name, *case) for name, case in cases.items()}
    else:
        checks = {seed: (check_program, seed, "native") for seed in range(*map(int, arguments))}
    for name, (check, *given) in checks.items():
        try:
            outcome = check(*given)
            counts.update({"equal": bool(outcome), "have no meaning": not outcome, "chunks": outcome})
        except Exception as error:
            print(name, file=sys.stderr)
            traceback.print_exception(error, limit=-3)
            counts["FAILED"] += 1
    print(dict(+counts))
    return "FAILED" in counts


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sys.exit(main(sys.argv[1:]))
