"""What the account says became of a model's nodes and tensors, and how much memory is live."""

import pickle

import numpy as np
import pytest

import regionc as rc
from regionc.report.page_data import page_data
from tests.onnx.models import model
from tests.report.plans import reloaded
from tests.support import graph_of, noise, phantom

EVERY_FATE = """g (float[9, 6] x) => (float[6, 6] y) <float[2] spare = {1, 2}, float[1, 6] row = {1, 2, 3, 4, 5, 6}> {
    [turn] t = Transpose(x)  [gate] s = Sigmoid(t)  [same] i = Identity(s)  [unread] u = Relu(x)
    [column] c = Transpose(row)  [scale] m = Mul(i, c)  [size] n = Constant<value_ints = [1, 6, 9]>()
    [batch] b = Reshape(m, n)  [square] q = Einsum<equation = "bij,bkj->ik">(b, b)
    [volume] d = Det(q)  [noisy] r = RandomNormalLike(d)  [shift] y = Add(q, r) }"""


def facts(plan):
    """Nodes and tensors by name, as the page gets them."""
    data = page_data(plan.explain()._account, "")
    return [{item["name"]: item for item in data[key]} for key in ("nodes", "tensors")]


def verdicts(items):
    return {name: item["verdict"] for name, item in items.items()}


def test_each_node_and_tensor_has_its_fate():
    plan = rc.compile(rc.from_onnx(model(EVERY_FATE)))
    nodes, tensors = facts(pickle.loads(pickle.dumps(plan)))
    expected = {"turn": "fused", "gate": "fused", "same": "free", "unread": "dead", "column": "folded"}
    expected |= {"size": "constant", "batch": "free", "square": "compute", "volume": "call", "noisy": "call"}
    assert verdicts(nodes).items() >= expected.items()
    assert nodes["volume"]["why"] == "runs in onnxruntime, as regionc has no lowering for it"
    for name in "gate", "square", "volume":
        assert nodes[name]["steps"] == tuple(k for k, step in enumerate(plan._program.steps) if step_has(step, name))

    expected = {"x": "input", "y": "output", "t": "fused", "s": "fused", "u": "dead", "spare": "dead", "d": "call"}
    expected |= {"row": "constant", "c": "constant", "n": "constant", "q": "stored"}
    assert verdicts(tensors).items() >= expected.items()
    assert {tensors["m"]["verdict"], tensors["b"]["verdict"]} == {"stored", "shared"}


def step_has(step, node):
    return any(op.partition("_")[0] == node for op in step.ops)


def test_no_part_of_a_node_takes_the_name_of_another():
    proto = model("g (float[4] x) => (float[4] y) { [act] s = Sigmoid(x)  [act_1] y = Abs(s) }")
    nodes, _ = facts(rc.compile(rc.from_onnx(proto)))
    assert list(nodes) == ["x", "act", "act_1"]
    assert [name for name, _, _ in nodes["act_1"]["parts"]] == ["act_1"]


def test_the_nodes_of_subgraphs_and_functions_are_found():
    text = """g (float[4] x, bool c) => (float[4] y) <bool yes = {1}> {
        [known] a = If(yes) <
            then_branch = t () => (float[4] p) { [taken] p = Neg(x) },
            else_branch = e () => (float[4] q) { [passed] q = Abs(x) }>
        [choice] b = If(c) <
            then_branch = t () => (float[4] v) { [inner] v = Exp(a) },
            else_branch = e () => (float[4] w) { w = Identity(a) }>
        [twice] y = local.Twice(b) }
        <domain: "local", opset_import: ["" : 17]> Twice (a) => (b) { h = Add(a, a)  b = Relu(h) }"""
    nodes, tensors = facts(rc.compile(rc.from_onnx(model(text, extra=', "local" : 1'))))
    assert verdicts(nodes).items() >= {"known": "folded", "passed": "dead", "choice": "call", "inner": "call"}.items()
    assert verdicts(tensors).items() >= {"q": "dead", "v": "call"}.items()
    assert nodes["taken"]["steps"]
    assert nodes["inner"]["steps"] == nodes["choice"]["steps"]
    assert [list(nodes.values())[host]["kind"] for host in nodes["twice"]["hosts"]] == ["Add", "Relu"]


def test_ops_that_are_added_to_a_model_stand_beside_its_nodes():
    graph = rc.from_onnx(model("g (float[4, 6] x) => (float[4, 6] y) { [act] y = Sigmoid(x) }"))
    graph.output("z", graph.outputs["y"].T)
    nodes, _ = facts(rc.compile(graph))
    assert list(nodes) == ["x", "act", "transpose_0"]
    assert nodes["transpose_0"]["sources"] == [1]


@pytest.mark.parametrize("shapes", [None, {"x": (256, 6)}], ids=["named", "sized"])
def test_stored_tensors_are_shown_under_the_names_of_the_model(shapes):
    text = "g (float[n, 6] x) => (float[n, n] y) { [e] a = Exp(x)  [t] b = Transpose(a)  [m] y = MatMul(a, b) }"
    explanation = str(rc.compile(rc.from_onnx(model(text), shapes)).explain())
    assert "peak memory: 6.1 kB during step 0, e\n    6.1 kB  a float32[256, 6]  steps 0 to 1\n" in explanation
    assert "  besides   inputs 6.1 kB, outputs 262.1 kB\n" in explanation


def test_a_tensor_that_is_overwritten_in_place_stays_live():
    def function(x):
        y = np.sort(x)
        y[0] += 1
        return np.sort(y).T + 1

    plan = rc.compile(graph_of(function, noise(200, 300)))
    assert "in place" in str(plan.explain())
    assert [nbytes // (200 * 300 * 4) for nbytes in plan.explain()._account.memory.live_bytes] == [1, 1, 2, 1]


@pytest.mark.parametrize(
    ("nodes", "heaviest"),
    [
        ("[a] t = MatMul(x, narrow)  [b] u = ReduceMax(t)  [c] y = Add(x, u)", "a"),
        ("[a] t = MatMul(x, narrow)  [b] u = MatMul(t, wide)  [c] y = MatMul(u, x)", "c"),
        ("[a] t = DequantizeLinear(bytes, scale)  [b] u = Add(x, t)  [c] y = Cast<to = 1>(u)", "b"),
    ],
)
def test_a_call_is_named_by_its_heaviest_node_even_without_its_source(nodes, heaviest, tmp_path):
    inputs = "float[8, 8] x, float[8, 2] narrow, float[2, 8] wide"
    text = f"g ({inputs}) => (float[8, 8] y) <int8[1] bytes = {{3}}, float scale = {{2}}> {{ {nodes} }}"
    plan = rc.compile(rc.from_onnx(model(text), lower="movement"))
    for each in plan, reloaded(plan, tmp_path):
        assert str(each.explain()).startswith(f"step 0  call  {heaviest}\n")


def test_the_loop_over_tiles_is_no_part_of_a_pattern():
    plan = rc.compile(graph_of(lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True), phantom(4096, 64)))
    assert "scratch" in (text := str(plan.explain()))
    assert "strided" not in text


def test_a_convolution_is_not_tagged_by_the_copy_that_pads_its_operand():
    weight = noise(8, 8, 3, 3)
    plan = rc.compile(graph_of(lambda x: np.tanh(rc.ops.conv(x, weight, padding="same")), noise(1, 8, 30, 30)))
    assert str(plan.explain()).startswith("step 0  copy")
    assert verdicts(facts(plan)[0])["conv_0"] == "fused"


def test_an_inlined_model_is_listed_after_what_feeds_it_and_joined_to_that():
    inner = rc.from_onnx(model("g (float[6, 9] x) => (float[6, 9] y) { [gate] y = Relu(x) }"))
    plan = rc.compile(graph_of(lambda x: -inner(x=np.tanh(x).T)["y"], noise(9, 6)))
    nodes = facts(plan)[0]
    assert list(nodes) == ["x0", "tanh_0", "transpose_0", "gate", "negative_0"]
    assert [list(node.get("sources", ())) for node in nodes.values()] == [[], [0], [1], [2], [3]]
