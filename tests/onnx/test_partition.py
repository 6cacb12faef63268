"""A model's nodes stay nodes of its graph until the plan is made."""

import io
import re

import numpy as np
import onnxruntime as ort
import pytest

import regionc as rc
from tests.onnx.models import model
from tests.support import assert_close, noise

NAMES = ["measure", "reverse", "same", "reshape", "turn", "normalise", "unread"]


@pytest.fixture
def proto():
    proto = model("""g (float[4, 6] x) => (float[?, ?] y) <int64[2] order = {1, 0}> {
        s = Shape(x)  r = Gather(s, order)  i = Identity(x)  a = Reshape(i, r)  t = Transpose(a)  y = Softmax(t)
        u = Neg(x)
    }""")
    for node, name in zip(proto.graph.node, NAMES, strict=True):
        node.name = name
    return proto


def nodes_at(title, dump):
    return re.findall(r"^  (\S+): .* = (\w+)\(", re.search(rf"{title}\n(.*?)\n\n", dump, re.S)[1], re.M)


def test_each_node_is_in_the_graph_until_it_is_lowered_folded_or_delegated(proto):
    rc.compile(rc.from_onnx(proto, lower="movement"), dump=(dump := io.StringIO()))
    before, after = (dict(nodes_at(title, dump.getvalue())) for title in ("the graph", "after partition"))
    assert [before[name] for name in NAMES] == [node.op_type for node in proto.graph.node]
    assert after == {"x": "input", "reshape": "reshape", "turn": "transpose", "call_0": "call"}


def test_explain_answers_for_every_node(proto):
    text = str(rc.compile(rc.from_onnx(proto, lower="movement")).explain())
    assert all(re.search(rf"ops .*\b{name}\b", text) for name in NAMES)
    assert re.search(r"folded into a constant.*\n +ops +measure, reverse\n", text)
    assert re.search(r"changes nothing.*\n +ops +same\n", text)
    assert re.search(r"no output depends on it.*\n +ops +unread\n", text)


def test_ops_can_be_added_to_a_model_before_and_after_it_is_compiled(proto):
    graph, x = rc.from_onnx(proto, lower="movement"), noise(4, 6)
    (y,) = ort.InferenceSession(proto.SerializeToString()).run(None, {"x": x})
    alone = rc.compile(graph).to_json()
    graph.output("z", np.flip(graph.outputs["y"], 0) * 2 + graph.inputs["x"])
    results = rc.compile(graph).run({"x": x})
    assert_close(results["y"], y)
    assert_close(results["z"], y[::-1] * 2 + x)
    assert rc.compile(rc.from_onnx(proto, lower="movement")).to_json() == alone
    report = rc.verify(graph)
    assert report.ok, report
    assert "the calls that built it: 3 of 3 agree" in str(report)


def test_an_input_can_be_added_to_a_model(proto):
    graph = rc.from_onnx(proto, lower="movement")
    graph.output("z", graph.outputs["y"] - graph.input("b", (4, 6)))
    results = rc.compile(graph).run({"x": noise(4, 6), "b": (b := noise(4, 6, seed=1))})
    assert_close(results["z"], results["y"] - b)
    assert rc.verify(graph)


def test_a_call_reads_each_run_s_own_arrays():
    plan = rc.compile(rc.from_onnx(model("g (float[4] x) => (y) { y = Neg(x) }"), lower="movement"))
    pairs = [(np.empty(4, "f4"), np.empty(4, "f4")) for _ in range(3)]
    for number, (x, y) in enumerate(pairs * 3):
        x[:] = number
        plan.run({"x": x}, out={"y": y})
        assert y.tolist() == [-number] * 4
