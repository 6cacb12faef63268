"""What many tests share."""

import ctypes
import itertools
import mmap
import sys
from math import prod
from types import SimpleNamespace

import numpy as np

import regionc as rc

BACKENDS = ("numpy", "native")


def iota(*shape, dtype="int32"):
    return np.arange(prod(shape)).astype(dtype).reshape(shape)


def graph_of(function, *arrays):
    """The graph of a function, with inputs x0, x1, … and outputs y0, y1, …. Only shapes and dtypes are used."""
    graph = rc.Graph()
    results = function(*(graph.input(f"x{k}", a.shape, a.dtype) for k, a in enumerate(arrays)))
    for k, result in enumerate(results if isinstance(results, tuple | list) else [results]):
        graph.output(f"y{k}", result)
    return graph


def phantom(*shape, dtype="uint8"):
    """An array of any size that takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def poisoned(like):
    like = np.asarray(like)
    return np.full(like.nbytes, 0xA5, np.uint8).view(like.dtype).reshape(like.shape)


def forbid(address, nbytes):
    """Make any access to these pages fault."""
    pages = ctypes.c_void_p(address), ctypes.c_size_t(nbytes)
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(*pages, no_access, ctypes.byref(before))
    else:
        assert ctypes.CDLL(None).mprotect(*pages, 0) == 0


def between_guard_pages(array, at_end):
    """A copy that lies against a page which faults when touched."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    block = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in 0, page + room:
        forbid(block.ctypes.data + start, page)
    copy = np.ndarray(array.shape, array.dtype, block, page + (room - array.nbytes) * at_end)
    copy[...] = array
    return copy


def assert_same_bits(actual, expected):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        raise AssertionError(f"expected\n{expected}\ngot\n{actual}")


def assert_equal(actual, expected):
    """0 equals −0, and any NaN equals any other."""
    np.testing.assert_array_equal(actual, expected, strict=True)


def check(function, *arrays, expected=None, same=assert_same_bits, **options):
    """Compare a traced function with NumPy's own run of it, on both executors, and give its plan."""
    expected = function(*arrays) if expected is None else expected
    expected = expected if isinstance(expected, tuple | list) else [expected]
    plan = rc.compile(graph_of(function, *arrays), **options)
    for backend in BACKENDS:
        out = {f"y{k}": poisoned(wanted) for k, wanted in enumerate(expected)}
        results = plan.run({f"x{k}": a for k, a in enumerate(arrays)}, backend=backend, out=out)
        for result, wanted in zip(results.values(), expected, strict=True):
            same(result, wanted)
    return plan


def check_in_place(function, *arrays, same=assert_same_bits):
    """As `check`, but under jit and on copies of the arrays, which are compared too. Gives the jitted function."""

    def effects(run):
        arguments = [array.copy("K") for array in arrays]
        with np.errstate(all="ignore"):
            returned = run(*arguments)
        results = () if returned is None else returned if isinstance(returned, tuple) else (returned,)
        return [*map(np.asarray, results), *arguments]

    for backend in BACKENDS:
        jitted = rc.jit(function, backend=backend)
        for actual, expected in zip(effects(jitted), effects(function), strict=True):
            same(actual, expected)
    return jitted


def program(text):
    """A function of x and y, from statements."""
    exec(f"def program(x, y):\n    {text}", names := {"np": np, "__name__": "program"})
    return names["program"]


def points(box):
    """The values of a box's forms at each of its points, by enumeration."""
    return [
        tuple(offset + sum(i * s for i, s in zip(index, strides, strict=True)) for offset, strides in box.affines)
        for index in itertools.product(*map(range, box.counts))
    ]


def assert_close(actual, expected):
    """Integers exactly, and floats within a few roundings, with NaNs and infinities in the same places."""
    expected = np.asarray(expected)
    is_identical = type(actual) is np.ndarray and actual.tobytes() == expected.tobytes()
    if is_identical or expected.dtype.kind not in "fc":
        return assert_same_bits(actual, expected)
    tolerance = {2: 4e-3, 4: 1e-5, 8: 1e-12}[expected.real.itemsize]
    typical = np.median(np.abs(expected[np.isfinite(expected)]).astype(float)) if np.isfinite(expected).any() else 0
    return np.testing.assert_allclose(actual, expected, tolerance, tolerance * max(typical, 0.1), strict=True)


def assert_within_a_level(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert np.abs(actual.astype(int) - expected).max(initial=0) <= 1


def noise(*shape, dtype="float32", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(0, 2 if dtype == "bool" else 256, shape).astype(dtype)


def whole_numbers(*shape, dtype="float32", seed=0):
    """Small and of both signs, so that a float sum of their products is exact in any order."""
    return np.asarray(np.random.default_rng(seed).integers(-3, 4, shape)).astype(dtype)


def contractions(plan):
    nests = (nest for step in plan._program.steps for stage in step.stages for nest in stage.nests)
    return [nest for nest in nests if nest.formula.contraction]


def named_graph(function, *shapes):
    """As `graph_of`, from shapes that may name their axes."""
    return graph_of(function, *(SimpleNamespace(shape=shape, dtype="float32") for shape in shapes))
