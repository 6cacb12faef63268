"""A model, alone or in a `call` step, makes regionc read no file outside its folder, and run no program."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import regionc as rc
from regionc.onnx import backend
from tests.onnx.models import kinds, model
from tests.support import BACKENDS, iota

WEIGHTS = iota(4, dtype="float32") + 10
FEED = {"x": np.zeros(4, "float32"), "c": np.array(True)}
PLACES = ["initializer", "attribute", "subgraph", "function", "sparse"]


def external(location, **entries):
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[4], data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def holding(tensor, place):
    """A model whose result is x + the tensor."""
    branch = "() => (float[4] r) { r = Identity(w) }"
    body = {
        "initializer": "y = Add(x, w) }",
        "subgraph": f"v = If(c) <then_branch = a {branch}, else_branch = b {branch}>  y = Add(x, v) }}",
        "function": 'v = local.f()  y = Add(x, v) } <domain: "local", opset_import: ["" : 17]> '
        "f () => (w) { w = Constant() }",
    }.get(place, "w = Constant()  y = Add(x, w) }")
    proto = model(f"g (float[4] x, bool c) => (float[4] y) {{ {body}", extra=', "local" : 1')
    first = (proto.functions or [proto.graph])[0].node[0]
    if place == "initializer":
        proto.graph.initializer.append(tensor)
    elif place == "subgraph":
        for attribute in first.attribute:
            attribute.g.initializer.append(tensor)
    elif place == "sparse":
        sparse = helper.make_sparse_tensor(tensor, onnx.numpy_helper.from_array(np.arange(4), "i"), [4])
        first.attribute.append(helper.make_attribute("sparse_value", sparse))
    else:
        first.attribute.append(helper.make_attribute("value", tensor))
    return proto


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The model's folder. The same weights lie in it, and in the working directory above it."""
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "model").mkdir()
    for place in tmp_path, folder:
        (place / "w.bin").write_bytes(WEIGHTS.tobytes())
    (folder / "inside.bin").symlink_to("w.bin")
    (folder / "outside.bin").symlink_to(tmp_path / "w.bin")
    (folder / "up").symlink_to(tmp_path)
    return folder


def imported(proto, folder):
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    return rc.from_onnx(folder / "m.onnx")


@pytest.mark.parametrize("place", PLACES)
def test_external_data_is_read_only_from_the_models_folder(place, folder):
    for location in "w.bin", "inside.bin":
        assert np.array_equal(rc.compile(imported(holding(external(location), place), folder)).run(FEED)["y"], WEIGHTS)
    for location in "../w.bin", folder.parent / "w.bin", "outside.bin", "up/w.bin":
        with pytest.raises(rc.RegioncError, match="leads out of"):
            imported(holding(external(location), place), folder)


@pytest.mark.parametrize("entries", [{"offset": 17}, {"offset": -1}, {"length": 2**50}, {"length": "many"}], ids=str)
def test_external_data_must_lie_within_its_file(entries, folder):
    with pytest.raises(rc.RegioncError, match="cannot read the external data"):
        imported(holding(external("w.bin", **entries), "initializer"), folder)


def test_one_data_file_is_not_read_over_and_over(folder):
    (folder / "w.bin").write_bytes(bytes(1 << 20))
    proto = holding(external("w.bin"), "initializer")
    proto.graph.initializer.extend([external("w.bin")] * 300)
    with pytest.raises(rc.RegioncError, match="its external data would unpack from 1,048,576"):
        imported(proto, folder)


def plan_calling(proto, change=lambda document, call: None):
    document = json.loads(
        rc.compile(rc.from_onnx(model("g (float[4] x) => (y) { y = Softmax(x) }"), lower="movement")).to_json()
    )
    (call,) = document["steps"]
    if proto is not None:
        call["model"] = {"hex": proto.SerializeToString().hex()}
    change(document, call)
    Path("model/p.json").write_text(json.dumps(document))
    return rc.load_plan("model/p.json")


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("use", [rc.from_onnx, backend.prepare, plan_calling])
def test_a_model_without_a_folder_names_no_file(use, place):
    with pytest.raises(rc.RegioncError, match="the data of 'w' is external"):
        use(holding(external("w.bin"), place))


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _, call: call["model"].update(hex=call["model"]["hex"][:-4]), "its model is cut short"),
        (lambda _, call: call["inputs"][0].update(name="z"), "its model has no input 'z'"),
        (lambda _, call: call["outputs"][0].update(name="z"), "its model has no output 'z'"),
        (lambda _, call: call["inputs"].clear(), "binds no tensor to its model's input 'x'"),
        (lambda _, call: call["inputs"][0].update(shape=[400]), r"binds 'x' of shape \(400,\)"),
    ],
)
def test_a_call_step_that_does_not_fit_its_model_is_refused(change, message):
    with pytest.raises(rc.RegioncError, match=message):
        plan_calling(None, change)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize(("shape", "dtype"), [([2], "float32"), ([8], "float32"), ([4], "uint8"), ([None], "int32")])
def test_a_call_writes_no_result_of_another_type(shape, dtype, executor):
    def change(document, call):
        document["tensors"]["y"].update(shape=shape, dtype=dtype)
        call["outputs"][0]["shape"] = shape

    plan = plan_calling(None, change)
    with pytest.raises(rc.RegioncError, match="Softmax"):
        plan.run({"x": WEIGHTS}, backend=executor)


def test_a_loop_over_constants_is_not_run_on_import():
    body = "b (int64 i, bool go, float s) => (bool on, float t) { on = Identity(go)  t = Add(s, s) }"
    text = "g () => (float y) <int64 n = {%d}, bool yes = {1}, float one = {1}> { y = Loop(n, yes, one) <body = %s> }"
    plan = rc.compile(rc.from_onnx(model(text % (3, body))))
    assert kinds(plan) == ["call"]
    assert plan.run({})["y"] == 8


def calling(levels, calls, last="b = Relu(a)"):
    """A model with a chain of functions, each of which calls the next one several times."""
    head = '<domain: "local", opset_import: ["" : 17, "local" : 1]>'
    bodies = [" ".join(f"{f't{j}' if j else 'b'} = local.f{k + 1}(a)" for j in range(calls)) for k in range(levels)]
    functions = " ".join(f"{head} f{k} (a) => (b) {{ {body} }}" for k, body in enumerate([*bodies, last]))
    return model(f"g (float[4] x) => (float[4] y) {{ y = local.f0(x) }} {functions}", extra=', "local" : 1')


def branching(levels):
    graph = "g () => (float[4] y0) { y0 = Relu(x) }"
    for k in range(1, levels + 1):
        head = "(float[4] x, bool c)" if k == levels else "()"
        other = f"e () => (float[4] z{k}) {{ z{k} = Neg(x) }}"
        graph = f"g {head} => (float[4] y{k}) {{ y{k} = If(c) <then_branch = {graph}, else_branch = {other}> }}"
    return model(graph)


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize("use", [rc.from_onnx, plan_calling])
@pytest.mark.parametrize(
    ("proto", "message"),
    [
        (calling(20, 10), "more than 1,000,000 nodes"),
        (calling(30, 1), "nest more than 24 deep"),
        (branching(25), "nest more than 24 deep"),
        (calling(2, 1, "b = local.f0(a)"), "calls itself"),
    ],
    ids=["wide", "functions", "subgraphs", "recursive"],
)
def test_a_model_above_the_ceilings_is_refused(use, proto, message):
    with pytest.raises(rc.RegioncError, match=message):
        use(proto)


def test_a_model_within_the_ceilings_is_imported():
    assert np.array_equal(rc.compile(rc.from_onnx(calling(22, 1))).run({"x": WEIGHTS})["y"], WEIGHTS)
    assert np.array_equal(rc.compile(rc.from_onnx(branching(23))).run({**FEED, "x": WEIGHTS})["y23"], WEIGHTS)


def test_a_model_damaged_at_any_byte_is_refused_or_planned(tmp_path):
    branches = "then_branch = a () => (t) { t = Transpose(x) }, else_branch = b () => (x) {}"
    data = model(f"g (float[2, 3] x) => (y) <bool c = {{1}}> {{ y = If(c) <{branches}> }}").SerializeToString()
    refused = 0
    for at in range(len(data)):
        for bit in 0x01, 0x80:
            (tmp_path / "m.onnx").write_bytes(data[:at] + bytes([data[at] ^ bit]) + data[at + 1 :])
            try:
                rc.compile(rc.from_onnx(tmp_path / "m.onnx")).to_json()
            except rc.RegioncError:
                refused += 1
    assert refused > len(data)
