"""Every op and every traced function, with each extent of its operands named in turn.

Each is refused with an error that names the axis, or its plan gives what the graph with numbers means, at every size.
`python -m tests.named_sweep` lists what becomes of each; with a word, only the cases that have it. With
`--sliced`, each named axis is first cut to the length that it had, which makes its extent a formula.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np

import regionc as rc
from regionc.errors import DataError, SizeError
from regionc.graph.evaluate import evaluate
from tests.op_samples import SAMPLES
from tests.ops import test_everyday as everyday
from tests.ops import test_numpy_signatures as signatures
from tests.support import assert_close, assert_within_a_level, iota, noise, program

AXIS = "length"
STATEMENTS = """
x[1:3] = y[:2]; x[:, 0] = 1; x[0] = y[1]; x[..., ::2] += 1; x += y; x.T[1:] *= 2; x[x > 0] = 0; x[y > 0] += 1
x[[0, 2]] = y[:2]; x[x > 0] = y[x > 0]; np.add.at(x, (y[0] > 0) * 1, 1); np.copyto(x, y[0]); np.fill_diagonal(x, 2)
x.reshape(-1)[::3] = 0; x.T.reshape(-1)[:2] = 0; x[:, :2].ravel()[0] = 9; np.negative(y, out=x); x[-1, -1] = x.size
x[(y[0, 0] > 0) * 1][1:] = 3; x.flat[3] = 1; x.sort(0); np.putmask(x, y > 0, y); np.put(x, [1, 5], 7)
x[:, x[0] > 0] = 1; x[np.nonzero(y > 0)] = 2; np.put_along_axis(x, y.argmax(1)[:, None], 0, 1); (x + y.T.T)[1] = 0
"""
CALLS = """
x - x[:1]; x * x[:, -1:]; x / x.shape[0]; x.astype("u1") + x.shape[1]; x.astype("i1") < x.size * 9; x ** x.shape[0]
np.where(y > 0, x.size, x); x.clip(0, x.shape[0] - 3); np.full_like(x, x.shape[1], bool); x[x.shape[0] // 2]
x[-x.shape[1] :]; x[: x.shape[0] - 1, -3:1:-1]; x.reshape(x.shape[1], -1); x.squeeze(); x[:1].squeeze(0); x[4, -7]
np.take(x, (y > 0) * 9, 0, mode="wrap"); np.take(x, [9, -9], 1, mode="clip"); x[[4, 0], [-1, 2]]; np.triu(x, 1)
np.tril(x, x.shape[1] - 5); np.split(x, 5); np.array_split(x, 3, 1)
np.split(x, [1, x.shape[1] - 1], 1)
np.unstack(x); np.broadcast_arrays(x, np.ones(1)); x.sum(where=np.array([True])); np.insert(x, -2, 0, 0)
np.pad(x, 2, "edge"); np.pad(x, ((0, x.shape[1]), (1, 0))); np.pad(x, 3, "wrap"); np.tile(v, x.shape[0])
np.resize(x, 9); np.repeat(v, x.shape[0]); x.argmax(); x.T.argmin(0)
np.cumulative_sum(x, axis=0, include_initial=True); x.argsort(0)
np.fft.rfft(x); np.fft.irfft(x, axis=0); np.linalg.svdvals(x); np.linalg.qr(x)[1]; np.sort(x, None)
np.quantile(x, 0.3, 1); np.searchsorted(np.sort(v), x); np.interp(x, np.sort(v), v); np.digitize(x, [0, 1])
np.histogram(x, 4, (0, 2)); np.bincount((w > 0) * 1, minlength=v.size + 2)
np.bincount((v > 0) * 1, v, 3); np.packbits(x > 0, 1); np.unpackbits((x > 0).view("u1"), 0)
x[1:].T.copy().astype("f4").view("i8")
x[x > 0].mean(); x[v[:5] > 0].sum(0); x.var(0, ddof=2); np.einsum("ij,kj,kl->li", x, y, y)
np.einsum("ii->i", x[:, :5]); np.take_along_axis(np.ones((1, 2)), (x > 0) * 1, 1); x[300:] + y[300:, :1]
np.stack([x.shape[0], v[0]]); np.array_equal(x, y[:, :7]); np.delete(x, 1, 0); np.delete(x, -1, 1)
np.delete(x, -3); np.roll(x, x.shape[0])
rc.ops.conv(x[None, None], np.ones((2, 1, 3, 3)), strides=2, padding=1)
rc.ops.resize(x, scales=(1.5, 2), mode="linear")
rc.ops.max_pool(x[None, None], 3, strides=2, padding=1, ceil_mode=True); rc.ops.resize(x, (x.shape[1], 3))
rc.ops.average_pool(x[None, None], 2, strides=1, dilations=2, padding=2, count_include_pad=True)
"""


def _texts(lines):
    return [text for line in lines.strip().splitlines() for text in line.split("; ")]


def _changing(text):
    def changed(x, y):
        program(text)(x := x.copy(), y)
        return x

    return changed


def cases():
    """By name, a function and its operands."""
    found = dict(SAMPLES)
    for text in *everyday.TEXTS, *_texts(CALLS):
        found[text] = eval(f"lambda x, y, v, w: {text}", {"np": np, "rc": rc}), *everyday.operands("f8")
    for text in _texts(STATEMENTS):
        found[text] = _changing(text), *everyday.operands("f8")[:2]
    for function in signatures.CALLABLES:
        for arrays in [noise(3, 4, 4, dtype="f8")], [iota(3) % 2]:
            args, options = next(signatures.calls_of(function))
            call = signatures.bound(function, args, options)
            found[f"{signatures.name_of(function) or function.__name__} of rank {arrays[0].ndim}"] = call, *arrays
    del found['np.correlate(w, v, "full")']  # a signal of named length has to be the longer
    return found


def _graph(function, arrays, shapes):
    graph = rc.Graph()
    results = function(*(graph.input(f"x{k}", shapes[k], array.dtype) for k, array in enumerate(arrays)))
    for k, result in enumerate(signatures.as_arrays(results)):
        graph.output(f"y{k}", result)
    return graph


def _meaning(function, arrays):
    """None if it is an error."""
    try:
        return evaluate(_graph(function, arrays, [x.shape for x in arrays]), _inputs(arrays))
    except (rc.RegioncError, AttributeError, TypeError, ValueError):
        return None


def _inputs(arrays):
    return {f"x{k}": array for k, array in enumerate(arrays)}


def _resized(array, shape, size):
    """Its own elements again and again, which keeps indices in range."""
    for axis, extent in enumerate(shape):
        array = array.take(np.arange(size), axis, mode="wrap") if extent == AXIS else array
    return np.array(array, order="C")


def namings(arrays):
    """For each extent: the shapes with it named wherever it stands, and with it named only where it first does."""
    for extent in dict.fromkeys(n for x in arrays for n in x.shape):
        everywhere = [tuple(AXIS if n == extent else n for n in x.shape) for x in arrays]
        first = next(k for k, shape in enumerate(everywhere) if AXIS in shape)
        at = everywhere[first].index(AXIS)
        once = [x.shape for x in arrays]
        once[first] = (*once[first][:at], AXIS, *once[first][at + 1 :])
        yield from ((extent, shapes) for shapes in ([everywhere] if once == everywhere else [everywhere, once]))


def outcome(function, arrays, extent, shapes, backend="numpy"):
    """What becomes of it, and the sizes at which only the graph with numbers has an answer."""
    graph = _or_error(_graph, function, arrays, shapes)
    if isinstance(graph, Exception):
        assert AXIS in str(graph), f"the error does not name the axis: {graph}"
        return "refused", [str(graph)]
    plan, narrower = rc.compile(graph), []
    for size in dict.fromkeys([extent, 0, 1, 2, 2 * extent + 1, 6 * extent]):
        given = [_resized(array, shape, size) for array, shape in zip(arrays, shapes, strict=True)]
        expected = _meaning(function, given)
        actual = _or_error(plan.run, _inputs(given), backend=backend)
        if isinstance(actual, Exception):
            assert expected is None or (isinstance(actual, SizeError | DataError) and size != extent), (
                f"at {size}: {actual!r}"
            )
            narrower += [] if expected is None else [size]
            continue
        assert expected is not None or not any(x.size for x in actual.values()), f"at {size}, it should be an error"
        for name, wanted in (expected or {}).items():
            (assert_within_a_level if wanted.dtype == np.uint8 else assert_close)(actual[name], wanted)
    return "one plan" if isinstance(_or_error(plan.to_json), str) else "a plan for each shape", narrower


def _or_error(function, *args, **options):
    try:
        return function(*args, **options)
    except rc.RegioncError as error:
        return error


def _on_slices(function, extent, shapes):
    keys = [(*(slice(extent if n == AXIS else None) for n in shape), ...) for shape in shapes]
    return lambda *operands: function(*(x[key] for x, key in zip(operands, keys, strict=True)))


def outcomes(function, *arrays, backend="numpy", sliced=False):
    with warnings.catch_warnings(action="ignore"):
        if _meaning(function, arrays) is not None:
            for extent, shapes in namings(arrays):
                tried = _on_slices(function, extent, shapes) if sliced else function
                try:
                    yield shapes, *outcome(tried, arrays, extent, shapes, backend)
                except Exception as error:
                    yield shapes, "FAILED", [f"{type(error).__name__}: {error}"]


if __name__ == "__main__":
    counts = defaultdict(int)
    words = set(sys.argv[1:]) - {"--sliced"}
    chosen = {name: case for name, case in cases().items() if all(word in name for word in words)}
    for name, case in chosen.items():
        for shapes, what, notes in outcomes(*case, sliced="--sliced" in sys.argv):
            counts[what] += 1
            print(what, name, shapes, *notes, sep=" | ", flush=True)
    print(dict(counts))
    sys.exit("FAILED" in counts)
