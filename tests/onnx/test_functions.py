"""Ops that the standard defines as functions are lowered through their bodies, and stay one node."""

import re
from unittest import mock

import numpy as np
import onnx
import pytest

import regionc as rc
from regionc.onnx import backend, lowering
from tests.onnx.models import CONTRIB, kinds, model
from tests.onnx.nodes import in_onnxruntime, in_regionc
from tests.support import assert_close, noise
from tests.verifier.test_faults import blamed

ATTENTION = """g (float[2, 4, 3, 8] q, float[2, 2, 5, 8] k) => (y) {
    [attend] y = Attention<is_causal = 1, scale = 0.3>(q, k, k) }"""
LOSS = """g (float[3, 5] x, int64[3] label) => (y) {
    [loss] y = SoftmaxCrossEntropyLoss<reduction = "sum">(x, label) }"""


def test_attention_needs_no_call_and_agrees_with_onnxruntime():
    pytest.importorskip("onnxruntime", "1.23", reason="an older onnxruntime lacks opset 23")
    proto, feed = model(ATTENTION, 23), {"q": noise(2, 4, 3, 8), "k": noise(2, 2, 5, 8, seed=1)}
    assert_close(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


def test_explain_and_verify_know_a_function_by_its_node():
    graph = rc.from_onnx(model(LOSS), delegate=False)
    names = re.findall(r"^ +ops +(.*)", str(rc.compile(graph).explain()), re.M)
    assert names
    assert all(name.startswith("loss") for line in names for name in line.split(", "))
    assert "node by node: 1 of 1 agree" in str(rc.verify(graph, backend="numpy"))


def test_a_bug_within_a_body_is_reported_at_the_function():
    with mock.patch.dict(lowering.LOWERINGS, {"Neg": lambda site: site.tensor()}):
        assert blamed(rc.from_onnx(model(LOSS)), backend="numpy")[:2] == ("loss", "the import")


def test_two_bodies_share_no_names_with_each_other_or_the_model():
    text = """g (float[3, 5] X_Log, int64[3] labels) => (output) {
        [f] scores = SoftmaxCrossEntropyLoss<reduction = "none">(X_Log, labels)
        [f] again = SoftmaxCrossEntropyLoss(X_Log, labels)  output = Sub(scores, again) }"""
    feed = {"X_Log": noise(3, 5), "labels": np.array([4, 0, 2])}
    proto = model(text)
    actual = in_regionc(proto, feed)[0]
    proto.graph.node[1].name = "g"
    assert_close(actual, in_onnxruntime(proto, feed)[0])


def test_a_function_with_a_product_is_lowered_beside_a_call_and_a_light_one_joins_it():
    attention = ATTENTION.replace("[attend] y", "p = com.microsoft.Gelu(q)  y").replace("(q, k, k)", "(p, k, k)")
    assert kinds(rc.compile(rc.from_onnx(model(attention, 23, CONTRIB))))[:2] == ["call", "compute"]
    loss = LOSS.replace("[loss] y", "p = com.microsoft.Gelu(x)  y").replace("(x, label)", "(p, label)")
    assert kinds(rc.compile(rc.from_onnx(model(loss, extra=CONTRIB)))) == ["call"]


def test_a_function_whose_body_cannot_be_lowered_is_one_call():
    proto = model("g (float[4] x) => (y) { y = Bernoulli(x) }")
    (step,) = rc.compile(rc.from_onnx(proto))._program.steps
    assert [node.op_type for node in onnx.load_model_from_string(step.extern.model).graph.node] == ["Bernoulli"]
    with pytest.raises(rc.RegioncError, match=r"\(Bernoulli\) needs onnxruntime, as it is defined by a RandomUniform"):
        rc.from_onnx(proto, delegate=False)


def test_the_backend_fixes_an_input_that_decides_a_shape_within_a_body():
    prepared = backend.prepare(model("g (int64 n) => (y) { y = HannWindow(n) }"), delegate=False, backend="numpy")
    for n in 4, 7:
        assert_close(prepared.run([np.array(n)])[0], np.hanning(n + 1)[:-1].astype("float32"))
