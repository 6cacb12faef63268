"""Valid models that exporters seldom write."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import regionc as rc
from tests.onnx.models import model
from tests.onnx.nodes import Sample, in_onnxruntime, in_regionc
from tests.support import BACKENDS, assert_close, assert_same_bits, iota, noise

PLACES = ["constant", "initializer", "listed initializer", "branch", "function"]


def holding(values, indices, shape, place):
    """A model whose result is x + a sparse tensor."""
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(np.float32(values), "w"), numpy_helper.from_array(np.int64(indices)), shape
    )
    branch = "() => (r) { w = Constant()  r = Add(x, w) }"
    body = {
        "constant": "w = Constant()  y = Add(x, w) }",
        "branch": f"y = If(c) <then_branch = a {branch}, else_branch = b () => (s) {{ s = Neg(x) }}> }}",
        "function": 'w = local.f()  y = Add(x, w) } <domain: "local", opset_import: ["" : 17]> '
        "f () => (v) { v = Constant() }",
    }.get(place, "y = Add(x, w) }")
    proto = model(f"g (float[2, 3] x, bool c) => (y) {{ {body}", extra=', "local" : 1')
    first = (proto.functions or [proto.graph])[0].node[0]
    if place.endswith("initializer"):
        proto.graph.sparse_initializer.append(sparse)
    else:
        constant = first.attribute[0].g.node[0] if place == "branch" else first
        constant.attribute.append(helper.make_attribute("sparse_value", sparse))
    if place == "listed initializer":
        proto.graph.input.append(helper.make_tensor_value_info("w", sparse.values.data_type, shape))
    return proto


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("values", "indices", "expected"),
    [
        ([7, 8], [1, 5], [[0, 7, 0], [0, 0, 8]]),
        ([7, 8], [[0, 1], [1, 2]], [[0, 7, 0], [0, 0, 8]]),
        ([], [], [[0, 0, 0], [0, 0, 0]]),
    ],
)
def test_a_sparse_tensor_is_a_constant(values, indices, expected, place):
    feed = {"x": np.zeros((2, 3), "float32"), "c": np.array(True)}
    assert in_regionc(holding(values, indices, [2, 3], place), feed, delegate=True)[0].tolist() == expected


@pytest.mark.parametrize(
    ("indices", "shape", "message"),
    [
        ([1, 6], [2, 3], "an index outside"),
        ([-1, 2], [2, 3], "an index outside"),
        ([[0, 3], [1, 0]], [2, 3], "an index outside"),
        ([1], [2, 3], r"values of shape \(2,\) and int64 indices of shape \(1,\)"),
        ([0, 1], [-2, -3], "has shape"),
        ([0, 1], [2**20, 2**20], "would unpack"),
    ],
)
def test_a_bad_sparse_tensor_is_refused(indices, shape, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.from_onnx(holding([7, 8], indices, shape, "constant"))


X = iota(2, 3, dtype="float32")


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize(
    ("shape", "reduction"), [((1, 0), "none"), ((0,), "none"), ((2, 2, 0), "add"), ((0, 0), "add"), ((0, 1), "none")]
)
def test_scatter_at_empty_tuples(shape, reduction, executor):
    updates = noise(*shape[:-1], *X.shape[shape[-1] :])
    (y,) = in_regionc(
        *Sample([X, np.zeros(shape, int), updates], {"reduction": reduction}).model("ScatterND", 18), executor
    )
    rows = updates.reshape(-1, *X.shape)
    assert_close(y, X + rows.sum(0) if reduction == "add" else [X, *rows][-1])


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize(("shape", "batch"), [((0,), 0), ((4, 0), 0), ((2, 4, 0), 1), ((0, 2), 0)])
def test_gather_at_empty_tuples(shape, batch, executor):
    proto, feed = Sample([X, np.zeros(shape, int)], {"batch_dims": batch}).model("GatherND", 13)
    assert_same_bits(in_regionc(proto, feed, executor)[0], in_onnxruntime(proto, feed)[0])


def test_a_range_of_one_element_vectors_folds():
    text = """g (float[4] x) => (y) <int64 zero = {0}, int64 one = {1}> {
        n = Shape(x)  r = Range(zero, n, one)  y = Gather(x, r) }"""
    assert in_regionc(model(text), {"x": iota(4, dtype="float32")})[0].tolist() == [0, 1, 2, 3]


def test_a_constant_node_that_cannot_run_is_still_refused():
    with pytest.raises(rc.RegioncError, match=r"\(Range\).*scalar"):
        rc.from_onnx(model("g (float[4, 2] x) => (y) { n = Shape(x)  y = Range(n, n, n) }"))


def test_an_empty_tensor_is_reshaped_between_two_calls():
    text = "g (float[0, 3] x) => (y) { a = Softsign(x)  t = Transpose(a)  y = Softsign(t) }"
    assert in_regionc(model(text), {"x": np.zeros((0, 3), "float32")}, delegate=True)[0].shape == (3, 0)
