"""Ops that compute, written as ONNX nodes and run in onnxruntime."""

import random
from functools import partial

import numpy as np
import pytest

import regionc as rc
from regionc.ir.operators import TRANSCENDENTALS
from tests.onnx.exports import (
    ALL_UFUNCS,
    check_export,
    check_graph,
    check_mixture,
    check_products,
    check_ufunc,
    check_windows,
    exported,
    has_loop,
)
from tests.onnx.models import CONTRIB, model
from tests.op_samples import SAMPLES, sample
from tests.ops.test_arithmetic import DTYPES, edge_values
from tests.support import assert_equal, assert_same_bits, graph_of, named_graph, noise

REFUSED = {"complex", "bitcast", "texture_grad", "rasterize", "rasterize_points"}
REFUSED |= {"depth_sort", "setup_splats", "blend_splats"}
HUNDREDS_OF_NODES = {"texture", "cube", "grid_sample", "max_pool_indices"}
IMAGE = noise(2, 4, 7, 9)


def op_types(graph):
    return [node.op_type for node in rc.to_onnx(graph).graph.node]


def computing_samples():
    for name in SAMPLES:
        if not all(node.op.moves_only for node in sample(name)[0]._dag):
            yield pytest.param(name, marks=[pytest.mark.large] if name in HUNDREDS_OF_NODES else [])


@pytest.mark.parametrize("name", list(computing_samples()))
def test_each_op_agrees_with_its_plan_or_is_refused_by_name(name):
    graph, inputs = sample(name)
    if name in REFUSED:
        with pytest.raises(rc.RegioncError, match=f"cannot write node '{name}_"):
            rc.to_onnx(graph)
    else:
        check_graph(graph, inputs)


@pytest.mark.parametrize("name", ALL_UFUNCS)
def test_a_ufunc_on_edge_values(name):
    dtypes = [dtype for dtype in DTYPES if has_loop(getattr(np, name), dtype)]
    check_ufunc(name, "f8" if name in TRANSCENDENTALS else random.Random(name).choice(dtypes))


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(seed):
    check_mixture(seed)
    check_products(seed)
    check_windows(seed)


@pytest.mark.parametrize("dtype", ["bool", "uint64", "f4"])
def test_reductions_scans_and_sorts_on_edge_values(dtype):
    values = edge_values(dtype)
    if dtype == "uint64":
        values = np.append(values, np.array([2**31, 2**32 - 1, 2**32 + 1, 2**53 + 1], dtype))
    x = np.random.default_rng(0).choice(values, (12, 5))

    def function(x):
        ordering = [x.max(0), x.min(1), x.argmax(0), x.argmin(1), np.minimum.accumulate(x, 1), np.sort(x, 0)]
        ordering += [np.argsort(x, kind="stable"), np.searchsorted(np.sort(x[:, 0]), x, "right"), x.any(1)]
        return ordering + ([] if dtype == "f4" else [x.sum(0), x.prod(1), x.cumsum(0), x.cumprod(1), x.T @ x])

    check_export(function, x, same=assert_equal)


@pytest.mark.parametrize("reduction", ["none", "sum", "prod", "min", "max"])
def test_a_scatter_with_repeated_and_negative_indices(reduction):
    x, updates = noise(3, 4), noise(3, 9, seed=1)
    x[0, 1] = updates[1, 2] = np.nan
    indices = np.random.default_rng(0).integers(-4, 4, updates.shape)
    function = partial(rc.ops.scatter, axis=1, reduction=reduction)
    check_graph(graph_of(function, x, indices, updates), {"x0": x, "x1": indices, "x2": updates})


def test_indices_on_several_axes():
    def function(x, i):
        y = x.copy()
        np.add.at(y, (slice(None), i, 2), 1)
        return x[:, i, :, i[::-1]], x[1:, :, i[:, None], [0, -1]], np.take_along_axis(x, i[None, None, :, None], 2), y

    check_export(function, IMAGE, np.array([3, -4, 0, 3], "int8"))


def test_tables_counts_and_empty_tensors():
    def function(x, k):
        line = np.interp(x, [-1, 0, 0.5, 1], [3, 1, 4, 1], left=9)
        return line, np.bincount(k, minlength=256), x[:0].sum(0), x[:, :0] @ x[:0], np.median(np.tile(x, 3), 1)

    check_export(function, noise(5, 7), noise(40, dtype="uint8"))


@pytest.mark.parametrize(
    ("function", "op_type"),
    [
        (lambda x: x @ noise(9, 5), "MatMul"),
        (lambda x: rc.ops.conv(x, noise(6, 2, 3, 2), strides=2, padding="same", groups=2), "Conv"),
        (lambda x: rc.ops.conv_transpose(x, noise(4, 3, 2, 2), strides=3, output_padding=(1, 2)), "ConvTranspose"),
        (lambda x: rc.ops.max_pool(x, 3, strides=2, padding=(1, 0), ceil_mode=True), "MaxPool"),
        (lambda x: rc.ops.average_pool(x, (2, 3), padding=1, count_include_pad=True), "AveragePool"),
        (lambda x: rc.ops.resize(x, (5, 20), mode="linear"), "Resize"),
        (lambda x: rc.ops.resize(x, (12, 4), mode="cubic", coordinates="align_corners"), "Resize"),
    ],
)
def test_what_engines_have_a_kernel_for_is_that_one_node(function, op_type):
    graph = named_graph(function, ("n", *IMAGE.shape[1:]))
    assert [name for name in op_types(graph) if name not in ("Shape", "Gather", "Concat")] == [op_type]
    check_graph(graph, {"x0": IMAGE})


@pytest.mark.parametrize(
    ("shape", "size"), [((2, 3, 4, 6), (None, 2)), ((2, 3, 4, 6), (2, 6)), ((3, 4, 6), (2, 2)), ((6,), 3)]
)
def test_an_adaptive_pool_may_keep_any_number_of_axes(shape, size):
    check_export(partial(rc.ops.adaptive_average_pool, size=size), noise(*shape))


def test_named_axes_stay_named():
    def function(x):
        weights = np.exp(x - x.max(1, keepdims=True))
        return (weights / weights.sum(1, keepdims=True)) @ x.T, x.mean(0), np.tril(x).cumsum(0), x.T[x.argmax(1)]

    graph = named_graph(function, ("n", "m"))
    check_graph(graph, {"x0": noise(3, 5)})


def test_a_camera_frame_is_preprocessed_and_joined_to_a_model():
    network = model(
        """g (float[N, 3, H, W] x) => (float[N, 3, 1, 1] y) {
            [gelu] t = com.microsoft.Gelu(x)
            [pool] y = GlobalAveragePool(t)
        }""",
        opset=13,
        extra=CONTRIB,
    )
    stages = rc.image.Preprocess(
        "nv12", "rgb", (10, 14), rotate=90, mean=(120, 110, 100), scale=1 / 60, backend="numpy"
    )
    frame, network = noise(36, 32, dtype="uint8"), rc.from_onnx(network)

    def joined(frame):
        x = stages(frame)
        return x, network(x=x)["y"], network(x=-x[..., ::2])["y"]

    graph = graph_of(joined, frame)
    assert_same_bits(exported(graph, {"x0": frame}, max_rank=4)["y0"], stages(frame))
    check_graph(graph, {"x0": frame})
    assert {"gelu", "pool", "gelu#2", "pool#2"} < {node.name for node in rc.to_onnx(graph).graph.node}


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: np.linalg.solve(x, x), {}, r"node 'solve_0' .* runs numpy.linalg.solve"),
        (
            lambda x: x.astype("i4") & 3,
            {"opset": 13},
            r"node 'bitwise_and_0' .* needs BitwiseAnd, which opset 13 lacks",
        ),
        (lambda x: x.astype("i4") + 3 > 0, {"opset": 8}, r"node 'greater_0.* does not take int32"),
    ],
)
def test_what_cannot_be_written_is_refused_by_name(function, options, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.to_onnx(graph_of(function, noise(3, 3)), **options)
