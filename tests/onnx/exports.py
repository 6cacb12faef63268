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
from regionc.ir.operators import TRANSCENDENTALS, UFUNCS
from regionc.ops.elementwise import _COMPOSED
from tests.chains import Mixture
from tests.ops.test_arithmetic import DTYPES, edge_values
from tests.products import Program
from tests.support import assert_close, assert_equal, graph_of

ALL_UFUNCS = sorted(UFUNCS | _COMPOSED.keys())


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
    for result, wanted in zip(results.values(), expected if isinstance(expected, tuple | list) else [expected], strict=True):
        same(result, np.asarray(wanted))


def few_places(actual, expected):
    """The engine's own functions have an absolute error near their zeros, and lose subnormal numbers."""
    info = np.finfo(expected.dtype) if expected.dtype.kind == "f" else None
    np.testing.assert_allclose(actual, expected, *((16 * float(info.eps), float(info.tiny)) if info else (0, 0)), strict=True)


def check_ufunc(name, dtype):
    ufunc, x = getattr(np, name), edge_values(dtype)
    x = x[x != 0] if name == "reciprocal" and x.dtype.kind != "f" else x
    y = x.astype(f"u{x.itemsize}") % 9 if name == "power" and x.dtype.kind in "bi" else x
    operands = [x[:, None], y] if ufunc.nin == 2 else [x]
    if any(loop.startswith(x.dtype.char * ufunc.nin) for loop in ufunc.types):
        is_rounded = name in (*TRANSCENDENTALS, "float_power", "deg2rad", "radians", "rad2deg", "degrees")
        check_export(ufunc, *operands, same=few_places if is_rounded else assert_equal)


def check_mixture(seed):
    mixture = Mixture(random.Random(seed), limit=500)
    check_export(mixture, mixture.input, max_rank=None if seed % 2 else 6)


def check_products(seed):
    program = Program(seed)
    check_export(program.function, *program.arguments, same=assert_equal)


def check_function(function, make):
    """Against regionc's own plan, as `is_close` of the benchmark judges."""
    from everyday import is_close

    arguments = [np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x for x in make()]
    graph = rc.jit(function).graph(*arguments)
    inputs = dict(zip(graph.inputs, (x for x in arguments if isinstance(x, np.ndarray)), strict=True))
    results, expected = exported(graph, inputs), rc.compile(graph).run(inputs, backend="numpy")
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
    cases = [(f"{name} of {dtype}", check_ufunc, name, dtype) for name in ALL_UFUNCS for dtype in DTYPES]
    checks = check_mixture, check_products
    return cases + [(f"{check.__name__}({seed})", check, seed) for check in checks for seed in range(int(argument))]


if __name__ == "__main__":
    sys.exit(bool(sweep(cases_for(sys.argv[1]))))
