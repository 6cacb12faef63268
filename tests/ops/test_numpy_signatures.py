"""Every parameter of every traced function and method, as NumPy lists them: NumPy's answer, or an error.

A graph is judged here by its ops' meanings, which other tests hold the executors to.
"""

import inspect
import operator
from itertools import product
from random import Random

import numpy as np
import pytest

import regionc as rc
from regionc.errors import DataError
from regionc.graph.dispatch import _TABLE
from regionc.graph.graph import live_nodes
from regionc.graph.node import Result
from regionc.graph.op import each
from tests.support import assert_close, check, graph_of, iota

pytestmark = pytest.mark.filterwarnings("ignore")

FLOATS = np.array([[[1.5, -2.25], [np.nan, 0.5]], [[np.inf, 3], [-0.75, 4]]], "f4")
ARRAYS = [FLOATS, np.nan_to_num(FLOATS, posinf=7), iota(2, 2, 2, dtype="u1") * 31, iota(2, 2, 2) % 3 == 0]
DATA = object()
"""Stands for the array, or for its Tensor."""

AXES = [0, -1, 1, (0, 2), (), None, 3, 1.5]
FLAGS = [True, False]
SHAPES = [(4, 2), (2, 2, 2), (1, 2, 2, 2), 8, (-1,), None]
BOUNDS = [1, None, 2.5, 300, np.float64(2), np.array([0, 2], "i2")]
FILLS = [3, -1.5, None, 300, np.float64(0.1), [1, 2], 1j]
VALUES = {
    **{name: [DATA] for name in ("a", "A", "x", "m", "arr", "ary", "array", "arys", "args", "arrays_and_dtypes")},
    **{name: [DATA] for name in ("prototype", "dst", "mask")},
    **{name: [DATA, 3, [1, 2]] for name in ("src", "v", "val", "vals", "value")},
    **{name: [DATA, 3, 2.5] for name in ("x1", "x2", "y", "values", "b", "other")},
    **{name: [[DATA, DATA], [DATA, FLOATS.astype("f8")]] for name in ("arrays", "tup")},
    **dict.fromkeys(("axis", "axis1", "source"), AXES),
    **dict.fromkeys(("axis2", "destination"), (2, *AXES)),
    **dict.fromkeys(("keepdims", "subok", "writeable"), FLAGS),
    **dict.fromkeys(("shape", "new_shape", "newshape"), SHAPES),
    **dict.fromkeys(("a_min", "a_max", "min", "max"), BOUNDS),
    **dict.fromkeys(("fill_value", "nan", "posinf", "neginf", "constant_values", "end_values", "initial"), FILLS),
    **{name: [1, -1, 0, 2, np.int8(1), 0.5] for name in ("k", "offset", "start", "decimals", "shift")},
    **{name: [1, 0.5, np.int64(1), np.float64(1), np.uint8(9), -1] for name in ("ddof", "correction")},
    **{name: [2, [1, 2], 0, -1] for name in ("reps", "repeats", "indices_or_sections", "pad_width", "stat_length")},
    **{name: [DATA, 1, [0.5, 1]] for name in ("q", "weights", "w", "xp", "fp", "a1", "a2", "test_elements")},
    **{name: [DATA, [DATA, DATA]] for name in ("keys", "element", "p")},
    **{name: [1, None, 3, -1] for name in ("n", "kth", "deg", "left", "right", "period", "discont", "sorter")},
    **{name: [None, 0.5] for name in ("rcond", "rtol", "tol")},
    **dict.fromkeys(("overwrite_input", "stable", "upper", "hermitian", "full_matrices", "compute_uv"), FLAGS),
    **dict.fromkeys(("assume_unique", "invert", "cov", "full"), FLAGS),
    **dict.fromkeys(("density", "include_initial"), FLAGS),
    "minlength": [256, 0, -1],
    "range": [None, (0, 2), [(0, 2)] * 2, (2, 0)],
    "sample": [DATA],
    "UPLO": ["L", "U", "X"],
    "bins": [[0, 1, 3], 3, DATA, "auto"],
    "kind": [None, "stable", "introselect"],
    "method": ["linear", "nearest", "inverted_cdf"],
    "norm": [None, "ortho"],
    "s": [None, (3, 2)],
    "side": ["left", "right", "top"],
    **{name: [DATA] for name in ("f", "xi", "z")},
    **{name: [DATA, 3, [1, 2]] for name in ("B", "stop")},
    **{name: [DATA, 3, [1, 2]] for name in ("prepend", "append", "to_begin", "to_end")},
    **{name: [None, [1, 2], DATA] for name in ("fweights", "aweights")},
    **{name: [2, 0.5] for name in ("varargs", "dx", "atol", "base", "default")},
    **{name: [2, 0, 1, 3, -1] for name in ("N", "num", "edge_order")},
    **dict.fromkeys(("axisa", "axisb", "axisc"), (0, -1, 3)),
    **dict.fromkeys(("returned", "rowvar", "bias", "sparse", "increasing", "endpoint", "retstep"), FLAGS),
    "equal_nan": FLAGS,
    **{name: [[DATA, DATA]] for name in ("condlist", "choicelist", "choices", "multi_index")},
    "bitorder": ["big", "little", "middle"],
    "count": [None, 3, -3, 100, -100],
    "inplace": FLAGS,
    "type": [None],
    "from_": [DATA],
    "to": ["f8", "u1"],
    "dims": [(300, 300), (2, 2), 3],
    "func1d": [np.sum, np.flip],
    "funclist": [[1, np.square], [np.square, 2, 3]],
    "indexing": ["xy", "ij", "ji"],
    "ord": [None, 1, -1, 0, 3, np.inf, -np.inf, "fro"],
    "axes": [(1, 0, 2), (2, 1), None],
    "casting": ["no", "safe", "same_kind", "unsafe", "careless"],
    "condition": [DATA, True],
    "copy": [True, False, None],
    "device": [None, "cpu", "moon"],
    "dtype": ["f8", "f2", "i4", "u1", bool, None],
    "indices": [np.array([[[1], [0]], [[0], [1]]]), [-1], [5], [True], [0.5]],
    "ind": [[1, -1], [9], 3],
    "wrap": FLAGS,
    "mean": [np.ones((1, 1, 1), "f4")],
    "mode": ["constant", "edge", "reflect", "symmetric", "wrap", "mean", "maximum", "linear_ramp", "clip", "raise"],
    "obj": [0, [0, 1], slice(1)],
    "operands": [DATA],
    "optimize": [True, "greedy", "careless"],
    "order": ["C", "F", "A", "K", None, "Z"],
    "out": [None, DATA],
    "reflect_type": ["even", "odd"],
    "signature": ["dd->d"],
    "where": [True, np.array([True, False])],
    "window_shape": [(2, 1, 2), 2],
}
"""What each parameter is tried with. The first is the value of one that is required."""
IN_KWARGS = {
    "pad": ["constant_values", "end_values", "stat_length", "reflect_type"],
    "clip": ["dtype", "casting", "where", "order"],
}
"""What a function takes through `**kwargs`. For the others, that is the keywords of a reduction."""

MAX_PAIRS = 150

NO_LIMIT_HERE = [
    "Unable to avoid creating a copy",
    "too large to convert to C long",
    "int too big to convert",  # the same, on Windows
    "Cannot cast ufunc 'divide' output",  # round keeps its floats in `out`
    "tuple indices must be integers",
    "invalid entry in",  # an index that is data is checked when the plan runs
    "Weights sum to zero",  # those that are data give NaN
]
"""NumPy's errors that come from how it stores arrays and integers, or that its later versions have dropped."""

OPERATORS = operator.getitem, operator.setitem
METHODS = [getattr(np.ndarray, name, None) for name in dir(rc.Tensor) if not name.startswith("_")]
CALLABLES = [*filter(callable, METHODS), *(function for function in _TABLE if function not in OPERATORS)]


def name_of(function):
    owner = getattr(function, "__self__", None)
    return (
        f"{owner.__name__}.{function.__name__}"
        if isinstance(owner, np.ufunc)
        else getattr(function, "__qualname__", "")
    )


def calls_of(function):
    """The required arguments with each value of each parameter, by keyword and by position; then pairs of keywords."""
    try:
        parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    except ValueError:
        pytest.skip("this NumPy has no signature for it")
    positional = [p for p in parameters if p.kind < p.KEYWORD_ONLY]
    required = [VALUES[p.name][0] for p in positional if p.default is p.empty]
    keywords = [p.name for p in parameters if p.default is not p.empty and p.kind != p.POSITIONAL_ONLY]
    if parameters and parameters[-1].kind == inspect.Parameter.VAR_KEYWORD:
        keywords += IN_KWARGS.get(function.__name__, ["keepdims", "initial", "where"])
    yield required, {}
    for k, parameter in enumerate(positional):
        before = [VALUES[p.name][0] for p in positional[:k]]
        yield from (([*before, value, *required[k + 1 :]], {}) for value in VALUES[parameter.name])
    settings = [(name, value) for name in keywords for value in VALUES[name]]
    yield from ((required, dict([setting])) for setting in settings)
    if not isinstance(function, np.ufunc) or function is np.add:
        pairs = [dict(pair) for pair in product(settings, repeat=2) if pair[0][0] < pair[1][0]]
        yield from ((required, pair) for pair in Random(0).sample(pairs, min(len(pairs), MAX_PAIRS)))


def bound(function, args, kwargs):
    """The call as a function of one array."""

    def call(x):
        def filled(value):
            return list(map(filled, value)) if type(value) is list else x if value is DATA else value

        callee = getattr(x, function.__name__) if function in METHODS else function
        returned = callee(*map(filled, args), **{name: filled(value) for name, value in kwargs.items()})
        return x if returned is None else np.shape(returned) if function is np.empty_like else returned

    return call


def disagreement(function, *arrays):
    """How the traced function departs from NumPy; None if it gives NumPy's answer or an error of regionc's."""
    try:
        graph = graph_of(lambda *xs: as_arrays(function(*xs)), *arrays)
    except rc.RegioncError:
        return None
    except Exception as error:  # NumPy's own dispatch may refuse the call before it arrives
        return None if isinstance(outcome(function, arrays), type(error)) else f"raised {error!r}"
    results = meanings_or_error(graph, arrays)
    if isinstance(results, DataError):
        return None
    expected = outcome(function, arrays)
    if isinstance(expected, Exception):
        is_excused = any(text in str(expected) for text in NO_LIMIT_HERE)
        return None if is_excused else f"answered where NumPy raises {expected!r}"
    if isinstance(results, IndexError):
        return f"raised {results!r}"
    for actual, wanted in zip(results, expected, strict=True):
        try:
            assert_close(actual, wanted)
        except AssertionError:
            return f"gave {actual!r} for {wanted!r}"
    return None


def arrays_for(arguments):
    """A negative float has no defined value as an unsigned integer. On AArch64, NumPy gives it two."""
    if any(isinstance(argument, str) and argument == "u1" for argument in arguments):
        return [abs(np.nan_to_num(array, posinf=7)) for array in ARRAYS]
    return ARRAYS


def outcome(function, arrays):
    try:
        return as_arrays(function(*(array.copy() for array in arrays)))
    except Exception as error:
        return error


def as_arrays(results):
    results = results if isinstance(results, tuple | list) else [results]
    return [np.zeros((), result) if isinstance(result, np.dtype) else result for result in results]


def meanings(graph, arrays):
    values = {tensor._result: array for tensor, array in zip(graph.inputs.values(), arrays, strict=True)}
    for node in live_nodes(graph, [tensor._result for tensor in graph.outputs.values()]):
        if Result(node, 0) not in values:
            results = list(map(np.asarray, each(node.op.reference(*(values[operand] for operand in node.operands)))))
            assert [(x.shape, x.dtype) for x in results] == [(type.shape, type.dtype) for type in node.types]
            values.update((Result(node, position), result) for position, result in enumerate(results))
    return [values[tensor._result] for tensor in graph.outputs.values()]


def meanings_or_error(graph, arrays):
    try:
        return meanings(graph, arrays)
    except (DataError, IndexError) as error:
        return error


@pytest.mark.parametrize("arrays_a_pair", [1, pytest.param(len(ARRAYS), marks=pytest.mark.large)])
@pytest.mark.parametrize("function", CALLABLES, ids=lambda function: name_of(function) or function.__name__)
def test_every_parameter_means_what_numpy_says_or_is_refused(function, arrays_a_pair):
    """Each value meets every array. A pair of keywords meets a sample of them, which differs between functions."""
    rng, faults = Random(name_of(function) or function.__name__), []
    for args, kwargs in calls_of(function):
        arrays = arrays_for([*args, *kwargs.values()])
        for array in rng.sample(arrays, arrays_a_pair) if len(kwargs) == 2 else arrays:
            if fault := disagreement(bound(function, args, kwargs), array):
                faults.append(f"{array.dtype} {args} {kwargs}: {fault}")
    assert not faults, "\n".join(faults[:20])


def cleaned_in_place(x):
    np.nan_to_num(x, copy=False)
    return x


def cleaned_through_a_view(x):
    y = x * 2
    np.nan_to_num(y[0], copy=False)
    return y


def cleaned_under_a_view(x):
    y = x * 2
    view = y.T
    np.nan_to_num(y, copy=None)
    return view


@pytest.mark.parametrize("function", [lambda x: cleaned_in_place(x * 2), cleaned_through_a_view, cleaned_under_a_view])
def test_nan_to_num_works_in_place(function):
    check(function, np.float32([[np.nan, 1], [np.inf, np.nan]]))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.concatenate([x, x], dtype="i4"), "does not allow float32 as int32"),
        (lambda x: np.clip(x, 0, 1, max=2), "both a_min and a_max"),
    ],
)
def test_what_would_be_ignored_is_refused(function, message):
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(function, FLOATS)


@pytest.mark.parametrize(
    "function",
    [
        lambda u, f: np.nan_to_num(f * 2, copy=False),
        lambda u, f: np.concatenate([u, 3], axis=None),
        lambda u, f: np.append(u, 3),
        lambda u, f: np.stack([u, f.clip(0, 9) > 1], dtype="i1", casting="unsafe"),
        lambda u, f: np.var(f[1, 1], ddof=np.int64(1)),
        lambda u, f: (u > 40) ** 2,
        lambda u, f: np.sum(u, out=None, keepdims=inspect.signature(np.sum).parameters["keepdims"].default),
    ],
)
def test_these_are_answered_and_not_refused(function):
    check(function, ARRAYS[2], FLOATS, same=assert_close)


DTYPES = ["bool", "u1", "i1", "i4", "i8", "u8", "f2", "f4", "f8"]
SCALARS = [True, 2, -1, 300, 2**63, 0.5, 2.0, np.int8(2), np.int64(2), np.float64(2), np.array(2, "u2"), [1, 2]]
MIXTURES = """
x + s; s - x; x * s; x / s; x // s; x % s; x ** s; s ** x; x & s; x << s; x < s; x == s; divmod(x, s); np.power(x, s)
np.maximum(x, s); np.arctan2(x, s); np.logical_and(x, s); np.float_power(x, s); np.copysign(s, x); np.fmod(x, s)
np.add(x, s, dtype="f4"); np.add(x, s, dtype="i2"); np.less(x, s, dtype=bool); x[0] ** s; x.max() ** s
np.where(x, x, s); np.where(x, s, 1); np.where(s, x, x); x.clip(s); np.clip(x, 0, s); np.clip(s, x, 2); x.round(s)
np.concatenate([x, s], axis=None); np.concatenate([s, x], axis=None, dtype="i2"); np.append(x, s); np.hstack([x, s])
np.stack([x[0], s]); np.block([x, s]); np.vstack([x, s]); np.pad(x, 1, constant_values=s); np.full_like(x, s)
np.nan_to_num(x, nan=s); np.result_type(x, s); np.var(x, ddof=s); x.std(ddof=s); np.var(x[:0], ddof=s)
x.sum(s); np.roll(x, s); np.repeat(x, s); np.delete(x, s)
np.broadcast_arrays(x, s); np.take(x, s); np.take(x, s, mode="wrap"); np.take(x, s, mode="clip"); x[s]
"""


@pytest.mark.parametrize("text", [part for line in MIXTURES.strip().splitlines() for part in line.split("; ")])
def test_dtypes_promote_as_in_numpy(text):
    function, faults = eval(f"lambda x, s: {text}"), []
    for dtype in DTYPES:
        x = np.array([1, 100]).astype(dtype)
        found = [(scalar, disagreement(lambda x, scalar=scalar: function(x, scalar), x)) for scalar in SCALARS]
        found += [(other, disagreement(function, x, np.array([1, 0], other))) for other in DTYPES]
        faults += [f"{dtype} and {other!r}: {fault}" for other, fault in found if fault]
    assert not faults, "\n".join(faults[:20])
