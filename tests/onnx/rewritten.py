"""Running exported models in onnxruntime. `python -m tests.onnx.rewritten 2000` checks that many chains of movement."""

import random
import sys

import numpy as np
import onnx
import onnxruntime

import regionc as rc
from tests.chains import Chain

DTYPES = "int32", "float32", "uint8", "int16", "float64", "bool"


def run(model, **inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def inner_rank(model):
    """The highest that ONNX's own inference finds, of a tensor that is no input or output."""
    graph = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True, data_prop=True).graph
    ends = {info.name for info in (*graph.input, *graph.output)}
    ranks = [len(info.type.tensor_type.shape.dim) for info in graph.value_info if info.name not in ends]
    return max([0, *ranks, *(len(tensor.dims) for tensor in graph.initializer if tensor.name not in ends)])


def checked(graph, max_rank=None, opset=None):
    model = rc.to_onnx(graph, max_rank=max_rank, opset=opset)
    onnx.checker.check_model(model, full_check=True)
    assert max_rank is None or inner_rank(model) <= max_rank
    return model


def op_types(model):
    return " ".join(node.op_type for node in model.graph.node)


def with_weights(model, **arrays):
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in arrays.items())
    return model


def random_inputs(model, sizes, rng):
    """Integers are 0 or 1, so that they can be indices."""
    inputs = {}
    for info in model.graph.input:
        tensor = info.type.tensor_type
        shape = [sizes[d.dim_param] if d.dim_param else d.dim_value for d in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        inputs[info.name] = np.asarray(
            rng.normal(size=shape) if dtype.kind == "f" else rng.integers(2, size=shape), dtype
        )
    return inputs


def rewrite(original, sizes=({},), **options):
    """The rewritten model, which agrees with the original at each of these sizes of its named axes."""
    written, rng = checked(rc.from_onnx(original), **options), np.random.default_rng(0)
    for each in sizes:
        inputs = random_inputs(original, each, rng)
        for actual, expected in zip(run(written, **inputs), run(original, **inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5, strict=True)
    return written


def check_chain(seed, ranks=(4, 5)):
    rng = random.Random(seed)
    chain = Chain(rng, length=rng.randint(2, 7), side=rng.choice([4, 6, 12]), dtype=rng.choice(DTYPES[:2] * 2 + DTYPES))
    x = chain.input
    graph = rc.Graph()
    graph.output("y", chain(graph.input("x", x.shape, x.dtype)))
    expected = np.asarray(chain(x), order="C")
    for rank in ranks:
        (y,) = run(checked(graph, rank), x=x)
        assert (y.shape, y.dtype, y.tobytes()) == (expected.shape, expected.dtype, expected.tobytes()), chain


if __name__ == "__main__":
    for seed in range(int(sys.argv[1])):
        try:
            check_chain(seed)
        except Exception:
            print(f"seed {seed} failed")
            raise
    print(f"{seed + 1} chains gave NumPy's bytes in onnxruntime, at ranks 4 and 5")
