"""What products, convolutions and normalisations are lowered to, and what `lower="movement"` leaves of them."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import scipy.special

import regionc as rc
from regionc.graph.graph import live_nodes
from regionc.passes.options import Options
from regionc.passes.partition import partition
from tests.onnx.models import kinds, model
from tests.onnx.nodes import Sample, in_onnxruntime, in_regionc
from tests.support import assert_close, noise


def ops_of_size(proto, size):
    """The kinds of the ops that a model is lowered to, and that give `size` elements."""
    graph = partition(rc.from_onnx(proto), Options())
    nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
    return Counter(node.op.kind for node in nodes if node.operands and node.types[0].size == size)


def test_a_batch_normalisation_of_constants_is_one_multiplication_and_one_addition():
    parameters = {name: noise(3, seed=k) ** 2 for k, name in enumerate(["scale", "B", "input_mean", "input_var"])}
    proto, feed = Sample([noise(2, 3, 4, 5)], parameters).model("BatchNormalization", 15)
    assert ops_of_size(proto, 120) == {"multiply": 1, "add": 1}
    assert not ops_of_size(proto, 3)
    assert_close(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


@pytest.mark.parametrize("op", ["Softmax", "LayerNormalization", "RMSNormalization", "LpNormalization"])
def test_a_row_is_divided_once(op):
    proto, _ = Sample([noise(3, 7)], {"Scale": noise(7), "scale": noise(7)}).model(op, 23)
    assert (ops_of_size(proto, 21)["divide"], ops_of_size(proto, 3)["divide"]) == (0, 1)


def test_gemm_reads_its_weights_as_they_lie_and_multiplies_by_no_one():
    weight = noise(5, 7)
    proto, _ = Sample([noise(3, 7)], {"B": weight, "C": noise(5), "transB": 1}).model("Gemm", 13)
    assert not ops_of_size(proto, weight.size)
    assert "multiply" not in ops_of_size(proto, 15) + ops_of_size(proto, 5)


def test_a_beta_of_zero_drops_even_nan():
    a, b = noise(2, 3), noise(3, 4)
    assert_close(in_regionc(*Sample([a, b, np.float32([np.nan])], {"beta": 0.0}).model("Gemm", 13))[0], a @ b)


def test_a_product_of_constants_is_folded_though_it_grows():
    proto, _ = Sample([], {"A": noise(200, 1), "B": noise(1, 200)}).model("MatMul", 13)
    assert "compute" not in kinds(rc.compile(rc.from_onnx(proto)))


@pytest.mark.parametrize("strides", [[1, 2], [3, 4]])
@pytest.mark.parametrize("auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("given", [{}, {"output_shape": [3, 6]}, {"output_padding": [0, 1]}])
def test_a_transposed_convolution_is_cropped_as_in_onnxruntime(given, auto_pad, strides):
    attributes = {**given, "auto_pad": auto_pad, "strides": strides, "B": noise(3)}
    proto, feed = Sample([noise(1, 2, 3, 3), noise(2, 3, 2, 3, seed=1)], attributes).model("ConvTranspose", 11)
    assert_close(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


def test_a_call_gives_a_result_whose_rank_onnx_infers_wrongly():
    """Its inference stops at an axis whose `output_shape` is shorter than the input."""
    proto, feed = Sample([noise(2, 3, 8), noise(3, 3, 1, seed=1)], {"output_shape": [6]}).model("ConvTranspose", 11)
    (y,) = rc.compile(rc.from_onnx(proto, lower="movement")).run(feed).values()
    assert_close(y, np.einsum("nci,cok->noi", *feed.values())[..., 1:7])


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("Softplus", lambda x: np.logaddexp(0, x)),
        ("Elu", lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x)),
        ("LogSoftmax", scipy.special.log_softmax),
        ("ReduceLogSumExp", lambda x: scipy.special.logsumexp(x, keepdims=True)),
    ],
)
def test_large_and_tiny_numbers_keep_their_digits(op, function):
    x = np.float32([200, 183, -1e-9, -30, -np.inf])
    np.testing.assert_allclose(in_regionc(*Sample([x]).model(op, 18))[0], function(x.astype("float64")), 1e-6)


def test_log_softmax_counts_every_element_that_ties_for_the_greatest():
    x = np.float32([2, 2, 1, 2])
    assert_close(in_regionc(*Sample([x]).model("LogSoftmax", 13))[0], scipy.special.log_softmax(x))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin", "Hardmax"])
def test_nan_is_the_extreme_and_verifies(op):
    proto, feed = Sample([np.float32([[1, np.nan, 3, 0], [1, 3, 3, 1]])], {"axis": 1, "keepdims": 0}).model(op, 13)
    (y,) = in_regionc(proto, feed)
    assert (y.argmax(1) if op == "Hardmax" else y).tolist() == [1, op != "ArgMin"]
    assert rc.verify(rc.from_onnx(proto), None, feed, backend="numpy")


@pytest.mark.parametrize(
    ("op", "sample", "message"),
    [
        ("Gemm", Sample([noise(2, 1), noise(3, 4)]), "differ in the extent"),
        ("Gemm", Sample([noise(1, 3), noise(3, 4), noise(2, 4)]), "does not broadcast"),
        ("Gemm", Sample([np.ones((2, 2), "int32")] * 2, {"alpha": 0.5}), "needs onnxruntime, as its alpha"),
        ("Conv", Sample([noise(1, 1, 5), noise(1, 1, 3)], {"kernel_shape": [2]}), "kernel_shape"),
        ("InstanceNormalization", Sample([noise(1, 2, 5), noise(3), noise(3)]), "for each channel"),
        ("Dropout", Sample([noise(3)], {"ratio": np.float32(0.5), "training_mode": True}), "draws random numbers"),
        ("Range", Sample([], {"start": 0, "limit": 5, "delta": 0}), "no count of steps"),
    ],
)
def test_what_is_wrong_or_inexact_is_not_lowered(op, sample, message):
    with pytest.raises(rc.RegioncError, match=message):
        in_regionc(*sample.model(op, 17))


def test_a_running_sum_is_left_to_onnxruntime_where_that_is_allowed():
    proto, _ = Sample([noise(9)], {"axis": np.array(0)}).model("CumSum", 14)
    assert kinds(rc.compile(rc.from_onnx(proto))) == ["call"]


def test_movement_leaves_a_plan_of_copies_and_calls():
    text = """g (float[1, 2, 4, 4] x) => (y) <float[4] scales = {1, 1, 2, 2}, int64[1] one = {1}> {
        two = Add(one, one)  a = Resize(x, , scales)  b = MaxPool<kernel_shape = [2, 2]>(a)  c = Relu(b)
        d = Slice(c, one, two, one)  e = MatMul(d, d)  y = Transpose(e) }"""
    graph = rc.from_onnx(model(text), lower="movement")
    assert kinds(rc.compile(graph)) == ["raster", "call", "raster", "call", "raster"]
    assert rc.verify(graph, backend="numpy")
    assert "call" not in kinds(rc.compile(rc.from_onnx(model(text))))


@pytest.mark.skipif(not hasattr(onnxruntime, "set_global_thread_pool_sizes"), reason="onnxruntime has no global pool")
def test_calls_leave_the_program_its_own_sessions_and_share_a_pool_that_it_makes():
    code = """if 1:
        import numpy as np, onnxruntime, regionc as rc
        from tests.onnx.models import model
        proto = model("g (float[3] x) => (y) { y = Neg(x) }")
        run = lambda: rc.compile(rc.from_onnx(proto, lower="movement")).run({"x": np.ones(3, "f4")}, backend="numpy")
        run()
        onnxruntime.InferenceSession(proto.SerializeToString())
        onnxruntime.set_global_thread_pool_sizes(2, 1)
        assert run()["y"].sum() == -3"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60, cwd=Path(__file__).parents[2])
