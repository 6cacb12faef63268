"""Traced graphs, written as ONNX, in onnxruntime against NumPy.

python -m tests.onnx.exports 300: every ufunc on every dtype, and so many random programs of each kind
python -m tests.onnx.exports everyday: the functions of benchmarks/everyday
"""

import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import regionc as rc
from regionc.graph.evaluate import evaluate
from regionc.ir.operators import TRANSCENDENTALS, UFUNCS
from regionc.ops.elementwise import _COMPOSED
from tests.chains import Mixture
from tests.ops.test_arithmetic import DTYPES, edge_values
from tests.products import Program
from tests.support import assert_close, assert_equal, graph_of, noise

ALL_UFUNCS = sorted(UFUNCS | _COMPOSED.keys())
MOST_OPS = 1000


def exported(graph, inputs, **options):
    """The outputs of the graph's model, which passes the full check."""
    model = rc.to_onnx(graph, **options)
    onnx.checker.check_model(model, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    feeds = {name: np.asarray(array, order="C") for name, array in inputs.items()}
    return dict(zip(graph.outputs, session.run(list(graph.outputs), feeds), strict=True))


def check_export(function, *arrays, same=assert_close, **options):
    """Against NumPy's own run of the function."""
    with np.errstate(all="ignore"):
        expected = function(*arrays)
    results = exported(graph_of(function, *arrays), {f"x{k}": x for k, x in enumerate(arrays)}, **options)
    for result, wanted in zip(
        results.values(), expected if isinstance(expected, tuple | list) else [expected], strict=True
    ):
        same(result, np.asarray(wanted))


def check_graph(graph, inputs, same=assert_close, **options):
    """Against regionc's own plan."""
    expected = rc.compile(graph).run(inputs, backend="numpy")
    for name, result in exported(graph, inputs, **options).items():
        same(result, expected[name])


def few_places(actual, expected):
    """The engine's own functions have an absolute error near their zeros, and lose subnormal numbers."""
    info = np.finfo(expected.dtype) if expected.dtype.kind == "f" else None
    np.testing.assert_allclose(
        actual, expected, *((16 * float(info.eps), float(info.tiny)) if info else (0, 0)), strict=True
    )


def has_loop(ufunc, dtype):
    return any(loop.startswith(np.dtype(dtype).char * ufunc.nin) for loop in ufunc.types)


def check_ufunc(name, dtype):
    ufunc, x = getattr(np, name), edge_values(dtype)
    x = x[x != 0] if name == "reciprocal" and x.dtype.kind != "f" else x
    y = x.astype(f"u{x.itemsize}") % 9 if name == "power" and x.dtype.kind in "bi" else x
    operands = [x[:, None], y] if ufunc.nin == 2 else [x]
    is_rounded = name in (*TRANSCENDENTALS, "float_power", "deg2rad", "radians", "rad2deg", "degrees")
    check_export(ufunc, *operands, same=few_places if is_rounded else assert_equal)


def check_mixture(seed):
    mixture = Mixture(random.Random(seed), limit=500)
    check_export(mixture, mixture.input, max_rank=None if seed % 2 else 6)


def check_products(seed):
    program = Program(seed)
    check_export(program.function, *program.arguments, same=assert_equal)


def check_windows(seed):
    """A convolution, a pool or a resize with random settings, against regionc's own plan."""
    rng = random.Random(seed)
    space, layout = [rng.randint(3, 9) for _ in range(rng.randint(1, 3))], rng.choice(["NCHW", "NHWC"])
    x = noise(
        *((2, 4, *space) if layout == "NCHW" else (2, *space, 4)), dtype=rng.choice(["f4", "f4", "f2", "f8", "u1"])
    )
    kernel, strides = ([rng.randint(1, 3) for _ in space] for _ in range(2))
    padding = rng.choice(["same", "same_lower", [(rng.randint(1, 3), rng.randint(1, 3)) for _ in space]])
    window = {"strides": strides, "dilations": rng.choice([1, 1, 2]), "padding": padding, "layout": layout}
    pool, weight = {**window, "ceil_mode": rng.random() < 0.5}, noise(4, 2, *kernel, dtype=x.dtype)
    coordinates = rng.choice(["half_pixel", "align_corners", "asymmetric", "pytorch_half_pixel"])
    resizing = {"mode": rng.choice(["linear", "cubic"]), "coordinates": coordinates, "exclude_outside": seed % 2 == 0}
    function = rng.choice(
        [
            lambda x: rc.ops.conv(x, weight, groups=2, **window),
            lambda x: rc.ops.conv_transpose(x, weight, groups=2, **window | {"padding": "same"}),
            lambda x: rc.ops.max_pool(x, kernel, **pool),
            lambda x: rc.ops.average_pool(x, kernel, count_include_pad=seed % 2, **pool),
            lambda x: rc.ops.resize(x, [rng.randint(1, 12) for _ in space], **resizing),
        ]
    )
    check_graph(graph_of(function, x), {"x0": x})


def check_function(function, make):
    """Against the ops' NumPy meanings, as the benchmark judges closeness."""
    from everyday import is_close

    arguments = [np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in make()]
    graph = rc.jit(function).graph(*arguments)
    if len(graph._dag) > MOST_OPS:
        raise rc.RegioncError(f"not tried, as its loops unroll to {len(graph._dag):,} ops")
    inputs = dict(zip(graph.inputs, (x for x in arguments if isinstance(x, np.ndarray)), strict=True))
    results, expected = exported(graph, inputs), evaluate(graph, inputs)
    assert all(is_close(results[name], expected[name]) for name in results)


def sweep(cases):
    """Prints each case that is refused or wrong, and gives how many were wrong."""
    tally = Counter()
    for title, check, *arguments in cases:
        try:
            check(*arguments)
            tally["agree"] += 1
        except rc.RegioncError as error:
            tally["refused"] += 1
            print(f"{title}: refused: {error}"[:200], flush=True)
        except Exception as error:
            tally["wrong"] += 1
            print(f"{title}: WRONG: {type(error).__name__}: {error}"[:700], flush=True)
    print(dict(tally))
    return tally["wrong"]


def cases_for(argument):
    if argument == "everyday":
        sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks"))
        from everyday import CASES

        return [(name, check_function, *case) for name, case in CASES.items()]
    loops = [(name, dtype) for name in ALL_UFUNCS for dtype in DTYPES if has_loop(getattr(np, name), dtype)]
    cases = [(f"{name} of {dtype}", check_ufunc, name, dtype) for name, dtype in loops]
    checks = check_mixture, check_products, check_windows
    return cases + [(f"{check.__name__}({seed})", check, seed) for check in checks for seed in range(int(argument))]


if __name__ == "__main__":
    sys.exit(bool(sweep(cases_for(sys.argv[1]))))
