import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.special
from onnx import helper

import regionc as rc
from regionc.onnx import backend
from tests.onnx.models import CONTRIB, kinds, model
from tests.support import iota, noise

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def run_node(op, x, *operands, **attributes):
    node = helper.make_node(op, ["x", *(f"i{k}" for k in range(len(operands)))], ["y"], **attributes)
    return backend.run_node(node, [x, *map(np.array, operands)], delegate=False)[0].tolist()


@pytest.mark.parametrize(
    ("n", "mode", "pads", "values"),
    [
        (5, "constant", (-2, 1), [3, 4, 5, 0]),
        (5, "reflect", (-2, 2), [3, 4, 5, 4, 3]),
        (5, "wrap", (-1, 2), [2, 3, 4, 5, 2, 3]),
        (3, "constant", (-4, 2), [0]),
        (3, "constant", (2, -4), [0]),
    ],
)
def test_pad_crops_first(n, mode, pads, values):
    assert run_node("Pad", iota(n) + 1, pads, mode=mode) == values


@pytest.mark.parametrize(
    ("start", "end", "step", "values"), [(-1, LOWEST, -3, [6, 3, 0]), (-1, HIGHEST, -1, []), (-20, LOWEST, -1, [0])]
)
def test_slice_clamps_as_the_specification_says(start, end, step, values):
    assert run_node("Slice", iota(7), [start], [end], [0], [step]) == values


def verified(proto, **options):
    graph = rc.from_onnx(proto, **options)
    report = rc.verify(graph)
    assert report.ok, report
    assert "native executor against onnxruntime" in str(report)
    return rc.compile(graph)


SHAPE_ARITHMETIC = """g (float[N, 6] x) => (float[?, ?, ?] y) <int64[1] zero = {0}, int64[2] rest = {2, 3}> {
    s = Shape(x)  n = Gather(s, zero)  twice = Add(n, n)  small = Less(n, twice)  same = Where(small, n, twice)
    shape = Concat<axis = 0>(same, rest)  r = Reshape(x, shape)  y = Transpose(r) }"""


def test_shape_arithmetic_folds_away():
    assert kinds(verified(model(SHAPE_ARITHMETIC), shapes={"x": (5, 6)}, delegate=False)) == ["raster"]


def test_parallel_branches_share_calls_and_a_reshape_ends_none():
    text = """g (float[4, 4] x) => (float[?] y) <int64[1] flat = {-1}> {
        a = Softmax(x)  at = Transpose(a)  b = Softmax(at)  c = MatMul(x, x)  ct = Transpose(c)  d = MatMul(ct, b)
        r = Reshape(d, flat)  y = Softmax(r) }"""
    assert kinds(verified(model(text), lower="movement")) == ["call", "raster", "raster", "call"]


def test_a_shape_that_depends_on_data_stays_inside_one_call(tmp_path):
    text = """g (float[3, 4] x) => (int64[?, 2] found, float[4, 3] y) {
        t = Transpose(x)  r = Relu(t)  z = NonZero(r)  found = Transpose(z)
        picked = GatherND(r, found)  moved = Transpose(r)  back = Transpose(moved)  twice = Add(picked, picked)
        s = ScatterND(back, found, twice)  y = Identity(s) }"""
    plan = verified(model(text))
    assert kinds(plan) == ["compute", "call"]
    plan.save(tmp_path / "p.json")
    x = np.eye(3, 4, dtype="float32")
    assert rc.load_plan(tmp_path / "p.json").run({"x": x})["found"].tolist() == np.argwhere(x.T).tolist()


def test_an_if_with_a_known_condition_is_inlined():
    text = """g (float[2, 3] x) => (float[?, ?] y) <int64 six = {6}> {
        n = Size(x)  c = Equal(n, six)
        y = If(c) <then_branch = a () => (float[?, ?] t) { t = Transpose(x) },
                   else_branch = b () => (float[?, ?] t) { t = Softmax(x) }> }"""
    assert kinds(verified(model(text), delegate=False)) == ["raster"]


def test_subgraphs_sequences_and_contrib_ops_run_in_onnxruntime():
    text = """g (float[2, 3] x, bool c) => (float[?, ?] y) <int64 one = {1}> {
        t = Transpose(x)  e = com.microsoft.Gelu(t)  u = Transpose(e)
        parts = SplitToSequence(u)  part = SequenceAt(parts, one)
        y = If(c) <then_branch = a () => (float[?, ?] p) { p = Softmax(part) },
                   else_branch = b () => (float[?, ?] q) { q = Neg(u) }> }"""
    assert kinds(verified(model(text, extra=CONTRIB))) == ["raster", "call", "raster", "call"]


def test_an_old_opset_with_an_initializer_among_its_inputs():
    text = """g (float[2, 3] x, float[1, 4] w) => (float[?, ?] y) <float[1, 4] w = {1, 2, 3, 4}> {
        p = Pad<pads = [0, 1, 0, 2], value = 1.5>(x)  s = Slice<starts = [1], ends = [5], axes = [1]>(p)
        y = Concat<axis = 0>(s, w) }"""
    assert verified(model(text, opset=9), delegate=False).stats.steps == 1


def test_local_functions_and_nodes_out_of_order():
    text = """g (float[2, 3] x) => (float[?, ?] y) { y = Softmax(t)  t = local.Turn(x) }
        <domain: "local", opset_import: ["" : 17]> Turn (a) => (b) { b = Transpose(a) }"""
    assert kinds(verified(model(text, extra=', "local" : 1'), lower="movement")) == ["raster", "call"]


def test_a_large_expanded_constant_stays_virtual():
    text = """g (float[1] x) => (float[?, ?] y) <int64[2] shape = {200, 200}, float[1] c = {2}> {
        big = Expand(c, shape)  y = MatMul(big, big2)  big2 = Expand(x, shape) }"""
    assert len(verified(model(text)).to_json()) < 3000


def test_external_data_is_read_and_a_missing_file_named(tmp_path):
    proto = model("g (float[2] x) => (float[?] y) { y = Concat<axis = 0>(x, w) }")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(iota(600, dtype="float32"), "w"))
    onnx.save(proto, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    assert verified(tmp_path / "m.onnx").run({"x": np.zeros(2, "float32")})["y"][-1] == 599
    (tmp_path / "m.data").unlink()
    with pytest.raises(rc.RegioncError, match=r"external data.*m\.data"):
        rc.from_onnx(tmp_path / "m.onnx")


def test_a_model_cut_anywhere_is_refused(tmp_path):
    data = model(SHAPE_ARITHMETIC).SerializeToString()
    for length in range(len(data)):
        (tmp_path / "m.onnx").write_bytes(data[:length])
        with pytest.raises(rc.RegioncError, match="cut short"):
            rc.from_onnx(tmp_path / "m.onnx", shapes={"x": (1, 6)})


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("y = Relu(x)", {"shapes": {"x": ("n", "m")}}, r"the model takes \['N', 6\]"),
        ("y = Relu(x)", {"shapes": {"x": (2, 5)}}, r"the model takes \['N', 6\]"),
        ("y = Relu(x)", {"shapes": {"z": (2, 6)}}, "no input 'z'"),
        ("y = NonZero(x)", {"delegate": False}, r"'NonZero_0' \(NonZero\) needs onnxruntime"),
        ("y = Relu(x)", {"delegate": False, "lower": "movement"}, r"\(Relu\) needs onnxruntime, as it is no copy"),
        ("y = Relu(x)", {"lower": "copies"}, "lower.*movement"),
        ("y = Transpose<perm = [0, 2]>(x)", {}, r"node 'Transpose_0' \(Transpose\).*axis 2 is out of range"),
        ("y = Reshape(x)", {}, "not valid ONNX"),
        ("x = Relu(c)  c = Constant<value_float = 1.0>()  y = Relu(x)", {}, "'x' is defined elsewhere too"),
        ("y = Relu(z)", {}, "nothing in the model gives its input 'z'"),
        ("y = Unheard(x)", {}, r"\(Unheard\): onnxruntime failed"),
    ],
)
def test_bad_models_and_shapes_are_refused(body, options, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.from_onnx(
            model(f"g (float[N, 6] x) => (float[?, ?] y) {{ {body} }}"), **{"shapes": {"x": (2, 6)}, **options}
        )


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(rc.RegioncError, match=r"pip install '\.\[onnx\]'"):
        rc.from_onnx("m.onnx")


def test_the_backend_compiles_again_when_a_shape_input_changes():
    prepared = backend.prepare(
        model("g (int32[N] x, int64[2] s) => (int32[?, ?] y) { y = Reshape(x, s) }"), delegate=False
    )
    for shape in (2, 3), (3, 2), (2, 4):
        x = iota(*shape) + shape[0]
        assert prepared.run({"x": x.ravel(), "s": np.array(shape)})["y"].tolist() == x.tolist()


@pytest.mark.parametrize("name", ["swin", "swin_dynamo", "swin2sr", "segformer"])
def test_exported_models_agree_with_onnxruntime(name, exported_models):
    verified(exported_models / f"{name}.onnx", shapes={"x": (2, 3, 64, 96)} if name == "segformer" else None)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("m = CALLED(x)  b = Add(m, one)  t = Transpose(b)  y = CALLED(t)", ["call", "compute", "call"]),
        ("t = Transpose(x)  b = Relu(t)  y = CALLED(b)", ["compute", "call"]),
        ("m = CALLED(x)  b = Add(m, one)  s = Softmax(b)  y = CALLED(s)", ["call"]),
        ("b = Relu(x)  y = CALLED(b)", ["call"]),
        ("m = CALLED(x)  p = MatMul(m, x)  b = Relu(p)  y = CALLED(b)", ["call", "compute", "call"]),
        ("b = Relu(x)  c = Div(b, one)  y = ReduceMax<axes = [0]>(c)", ["compute"]),
    ],
)
def test_arithmetic_is_lowered_only_where_that_saves_a_pass(body, expected):
    text = f"g (float[4, 4] x) => (float[?, ?] y) <float one = {{1}}> {{ {body} }}"
    assert kinds(verified(model(text.replace("CALLED", "com.microsoft.Gelu"), extra=CONTRIB))) == expected


@pytest.mark.parametrize(
    "node",
    [
        "Resize(x, , scales)",
        "MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1>(x)",
        "LpPool<kernel_shape = [1, 1], strides = [5, 5], ceil_mode = 1>(x)",
    ],
)
def test_shapes_are_those_that_onnxruntime_computes(node):
    head = "g (float[1, 1, 10, 15] x) => (float[?, ?, ?, ?] y) <float[4] scales = {1, 1, 0.7, 2}>"
    verified(model(f"{head} {{ r = {node}  y = Transpose(r) }}", opset=18))


def test_an_inlined_branch_does_not_take_the_names_of_another():
    branches = (
        "then_branch = a () => (float[?] o) { o = Softmax(%s) }, else_branch = b () => (float[?] o) { o = Neg(%s) }"
    )
    body = f"k = If(yes) <{branches % ('x', 'x')}>  y = If(c) <{branches % ('k', 'k')}>"
    verified(model(f"g (float[3] x, bool c) => (float[?] y) <bool yes = {{1}}> {{ {body} }}"))


def test_a_model_that_draws_random_numbers_cannot_be_verified():
    with pytest.raises(rc.RegioncError, match="draws random numbers"):
        rc.verify(rc.from_onnx(model("g (float[3] x) => (float[?] y) { y = RandomNormalLike(x) }")))


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_child_runs_a_call_and_frees_the_plan():
    code = """if 1:
        import os, sys, numpy as np, regionc as rc
        from tests.onnx.models import model
        plan = rc.compile(rc.from_onnx(model("g (float[3] x) => (float[?] y) { y = Softmax(x) }"), lower="movement"))
        run = lambda: plan.run({"x": np.zeros(3, "f4")}, threads=2)
        run()
        if os.fork() == 0:
            run()
            del plan
            os._exit(0)
        sys.exit(os.wait()[1])"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60, cwd=Path(__file__).parents[2])


@pytest.mark.parametrize(
    ("shape", "kernel", "attributes"),
    [
        ((2, 5, 9, 11), (3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 19, 12, 13), (2, 5), {"strides": [2, 3], "pads": [0, 2, 1, 0]}),
        ((1, 3, 20), (3,), {"dilations": [4], "auto_pad": "VALID"}),
        ((1, 4, 5, 6, 7), (3, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [1, 2, 2]}),
    ],
)
@pytest.mark.parametrize("has_bias", [False, True])
def test_depthwise_convolution_agrees_with_onnxruntime(shape, kernel, attributes, has_bias):
    operands = {"w": noise(shape[1], 1, *kernel, seed=1), **({"b": noise(shape[1], seed=2)} if has_bias else {})}
    proto = model(f"g (float{list(shape)} x) => (y) {{ y = Conv(x, {', '.join(operands)}) }}")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(a, name) for name, a in operands.items())
    proto.graph.node[0].attribute.extend(helper.make_attribute(*a) for a in {**attributes, "group": shape[1]}.items())
    assert kinds(verified(proto, delegate=False)).count("compute") == 1


def test_erf_is_accurate_to_a_few_last_places():
    x = np.concatenate([np.linspace(-6, 6, 200_001), np.logspace(-30, 30, 601), [np.nan, -np.inf]]).astype("float32")
    np.testing.assert_allclose(run_node("Erf", x), scipy.special.erf(x.astype(float)), rtol=5e-7)
