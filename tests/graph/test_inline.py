"""Calling one graph within another."""

import pickle

import numpy as np
import onnxruntime
import pytest

import regionc as rc
from regionc.graph.imported import ImportedOp
from regionc.onnx.lowering import LOWERINGS
from tests.onnx.models import CONTRIB, kinds, model
from tests.support import assert_close, assert_same_bits, graph_of, named_graph, noise

X = noise(4, 3)
MODEL = model(
    """g (float[N, 3] x) => (float[N, 2] y, int64[2] size) <float[3, 2] w = {1, 2, 3, -4, 5, 6}> {
        [product] p = MatMul(x, w)
        [gelu] q = com.microsoft.Gelu(p)
        [softmax] y = Softmax(q)
        [measure] size = Shape(y)
    }""",
    extra=CONTRIB,
)


def in_onnxruntime(x):
    return onnxruntime.InferenceSession(MODEL.SerializeToString()).run(["y"], {"x": np.ascontiguousarray(x)})[0]


def run(graph, *arrays):
    return rc.compile(graph).run({f"x{k}": x for k, x in enumerate(arrays)}, backend="numpy")["y0"]


def test_a_graph_is_inlined_twice_at_different_sizes():
    def inner(x):
        return np.concatenate([x[1:], x[::2] * 2]).T

    g = named_graph(inner, ("n", 3))
    outer = graph_of(lambda x: g(x0=g(x0=x)["y0"].T)["y0"], X)
    assert_same_bits(run(outer, X), inner(inner(X).T))
    assert len({node.name for node in outer._dag}) == len(outer._dag)
    assert rc.verify(outer, backend="numpy").ok


def test_named_axes_take_other_names_and_keep_their_conditions():
    g = named_graph(lambda x, y: x.reshape(-1, 2) + y[2], ("m",), ("n",))
    outer = named_graph(lambda a, b: g(x0=np.tile(a, 3), x1=b[1:])["y0"], ("n",), ("m",))
    a, b = noise(6), noise(5)
    assert_same_bits(run(outer, a, b), np.tile(a, 3).reshape(-1, 2) + b[3])
    for arrays in (a[:5], b), (a, b[:3]):
        with pytest.raises(rc.RegioncError, match="needs"):
            run(outer, *arrays)


def test_writes_stay_inside_the_call():
    def bump(x):
        x[0] += 1
        return x[::-1]

    g = rc.jit(bump).graph(X)

    def outer(x):
        results = g(x=x)
        results["y"][1] = 0
        return np.stack([x, results["x_changed"], results["y"]])

    reversed_ = bump(changed := X.copy()).copy()
    reversed_[1] = 0
    assert_same_bits(run(graph_of(outer, X), X), np.stack([X, changed, reversed_]))


@pytest.mark.parametrize("shape", [(4, 3), ("rows", 3)], ids=str)
def test_a_model_is_inlined_twice_and_explained_verified_and_saved(shape, tmp_path):
    g = rc.from_onnx(MODEL)
    outer = named_graph(lambda x: np.concatenate([g(x=x * 2)["y"], g(x=np.tile(x, (2, 1)))["y"]]), shape)
    names = [node.name for node in outer._dag if isinstance(node.op, ImportedOp)]
    assert names == [f"{name}{copy}" for copy in ("", "#2") for name in ("product", "gelu", "softmax", "measure")]

    plan = rc.compile(outer)
    plan.save(tmp_path / "plan.json")
    expected = np.concatenate([in_onnxruntime(X * 2), in_onnxruntime(np.tile(X, (2, 1)))])
    for each in rc.load_plan(tmp_path / "plan.json"), pickle.loads(pickle.dumps(plan)):
        assert_close(each.run({"x0": X}, backend="numpy")["y0"], expected)
    assert kinds(plan).count("call") == 2
    assert all(name in str(plan.explain()) for name in ("gelu#2", "softmax#2"))
    if shape == X.shape:
        source = plan._outline.source
        assert [node.name for node in source.nodes] == names
        assert source.tensors["p#2"].result[0].startswith("product#2")
        plan.explain().save(tmp_path / "report.html")
        assert "measure#2" in (tmp_path / "report.html").read_text(encoding="utf-8")
        report = rc.verify(outer, plan, backend="numpy")
        assert report.ok
        assert "node by node" in str(report)


def test_verify_blames_the_import_of_an_inlined_model(monkeypatch):
    monkeypatch.setitem(LOWERINGS, "Sin", lambda site: np.cos(site.tensor()))
    g = rc.from_onnx(model("g (float[4, 3] x) => (float[4, 3] y) { [wave] y = Sin(x) }"))
    report = rc.verify(graph_of(lambda x: g(x=x + 1)["y"], X), backend="numpy")
    assert not report.ok
    assert "first wrong op: wave" in str(report)


def test_graphs_that_hold_models_are_inlined_and_built_on():
    first, second = rc.from_onnx(MODEL), rc.from_onnx(MODEL)
    first.output("z", second(x=np.pad(first.outputs["y"], [(0, 0), (0, 1)]))["y"])
    outer = graph_of(lambda x: first(x=x[::-1])["z"], X)
    assert_close(run(outer, X), in_onnxruntime(np.pad(in_onnxruntime(X[::-1]), [(0, 0), (0, 1)])))


def test_a_jitted_function_calls_a_model_with_numbers_and_shapes_that_change():
    g = rc.from_onnx(MODEL)
    scale = graph_of(np.multiply, X[:1], np.float32(1))
    fast = rc.jit(
        lambda x, gain: g(x=x * gain + scale(x0=np.ones((1, 3), "f4"), x1=x[0, 0])["y0"])["y"], backend="numpy"
    )
    for rows, gain in (4, 0.5), (4, 1.5), (4, 2.5), (2, 2.5), (3, 0.25):
        assert_close(fast(X[:rows], gain), in_onnxruntime(X[:rows] * np.float32(gain) + X[0, 0]))

    fast = rc.jit(lambda x, gain: scale(x0=x, x1=gain)["y0"], backend="numpy")
    for gain in 0.5, 1.5, 2.5, 3.5:
        assert_same_bits(fast(X[:1], gain), X[:1] * np.float32(gain))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g, x: g(x, x), "takes its inputs by name"),
        (lambda g, x: g(x0=x), r"nothing is given for \['x1'\]"),
        (lambda g, x: g(x0=x, x1=x, z=x), "no input 'z'; its inputs are"),
        (lambda g, x: g(x0=x, x1=x.astype("f8")), r"input 'x1' takes float32\[n, 3\], got float64\[4, 3\]"),
        (lambda g, x: g(x0=x.T, x1=x), r"input 'x0' takes float32\[n, 3\], got float32\[3, 4\]"),
        (lambda g, x: g(x0=x, x1=x[1:]), "axis 0 of input 'x1' is n, which other axes make 4, but got 3"),
        (lambda g, x: g(x0=x[:1], x1=x[:1]), "needs .* but 'n' is 1"),
        (lambda g, x: g(x0=X, x1=X), "no input is a Tensor"),
        (lambda g, x: g(x0=x, x1=rc.Graph().input("x", (4, 3))), "belongs to another graph"),
        (lambda g, x: g(x0=x, x1=x[x[:, 0] > 0]), "mask|depends on data"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(call, message):
    g = named_graph(lambda x, y: x[1] + y, ("n", 3), ("n", 3))
    with pytest.raises(rc.RegioncError, match=message):
        graph_of(lambda x: call(g, x)["y0"], X)
