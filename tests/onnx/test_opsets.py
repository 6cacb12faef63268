"""Every version of every op is read as it was defined, whichever onnx is installed."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_opkernel_def

import regionc as rc
from tests.onnx.models import kinds, model
from tests.onnx.nodes import LAST_KERNELS, SCHEMAS, Sample, in_onnxruntime, in_regionc, samples
from tests.support import assert_close, assert_same_bits, iota, noise

NEWEST = max(kernel.version_range[0] for kernel in get_all_opkernel_def() if not kernel.domain) - 1
"""An opset that onnxruntime surely runs."""
REDEFINED = {("Cast", 1), ("Split", 1), ("Upsample", 1), ("Selu", 1)}
"""Versions whose nodes are written so differently that they have samples of their own."""


@pytest.fixture(autouse=True)
def _no_converter(monkeypatch):
    monkeypatch.delattr(onnx.version_converter, "convert_version")


def nearest_opset(op, version):
    opset = min(max(version, 7), LAST_KERNELS.get(op, NEWEST))
    return opset if onnx.defs.has(op, opset) else None


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: f"{schema.name}-{schema.since_version}")
def test_each_version_of_each_lowered_op_agrees_with_onnxruntime(schema):
    """onnxruntime runs the same node in the nearest opset that it has. An op that it lacks runs in ONNX's reference."""
    op, version = schema.name, schema.since_version
    for sample in () if (op, version) in REDEFINED else samples(op):
        given = {name: value for name, value in sample.given.items() if version >= 7 or name != "count_include_pad"}
        proto, feed = sample._replace(given=given).model(op, version)
        actual = in_regionc(proto, feed)
        if (opset := nearest_opset(op, version)) is None:
            expected = ReferenceEvaluator(proto).run(None, feed)
        else:
            expected = in_onnxruntime(*sample._replace(given=given).model(op, opset))
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs)


X = noise(2, 3, 4, 5)


@pytest.mark.parametrize(
    ("op", "sample", "expected"),
    [
        ("Cast", Sample([X], {"to": "INT8"}), [X.astype("int8")]),
        ("Concat", Sample([X, X]), [np.concatenate([X, X], 1)]),
        ("Relu", Sample([X], {"consumed_inputs": [0]}), [np.maximum(X, 0)]),
        ("Split", Sample([X], {"axis": 3, "split": np.float32([1, 4])}, 2), np.split(X, [1], 3)),
        ("Split", Sample([X], {}, 2), np.split(X, 2)),
        ("Upsample", Sample([X], {"height_scale": 2.0, "width_scale": 3.0}), [X.repeat(2, 2).repeat(3, 3)]),
    ],
)
def test_the_first_opset(op, sample, expected):
    for actual, wanted in zip(in_regionc(*sample.model(op, 1)), expected, strict=True):
        assert_same_bits(actual, wanted)


@pytest.mark.parametrize(
    ("op", "function"), [("Add", np.add), ("Sub", np.subtract), ("Div", np.divide), ("Less", np.less)]
)
@pytest.mark.parametrize(
    ("shape", "axis", "aligned"),
    [((), None, ()), ((4, 5), None, (4, 5)), ((3, 4), 1, (3, 4, 1)), ((2,), 0, (2, 1, 1, 1)), ((1, 1), 3, ())],
)
@pytest.mark.parametrize("opset", [1, 6])
def test_broadcasting_from_an_axis(op, function, shape, axis, aligned, opset):
    y = noise(*shape, seed=1)
    proto, feed = Sample([X, np.asarray(y)], {"broadcast": 1, "axis": axis}).model(op, opset)
    assert_same_bits(in_regionc(proto, feed)[0], function(X, y.reshape(aligned)))


A, B, C = noise(2, 3, 3), noise(3, 3, seed=1), noise(3, seed=2) ** 2


@pytest.mark.parametrize(
    ("opset", "node", "expected"),
    [
        (6, "Gemm<broadcast = 1>(b, b, c)", B @ B + C),
        (6, "PRelu(a, c)", np.where(A < 0, A * C[:, None], A)),
        (6, "Dropout<is_test = 1>(a)", A),
        (
            6,
            "BatchNormalization<is_test = 1, epsilon = 0.0>(a, c, c, c, c)",
            (A - C[:, None]) * np.sqrt(C[:, None]) + C[:, None],
        ),
        (1, "Selu(a)", 1.0507 * np.where(A > 0, A, 1.6732 * np.expm1(A))),
        (1, "GlobalLpPool<p = 1.0>(a)", np.abs(A).sum(2, keepdims=True)),
        (9, "Softmax(a)", np.exp(A) / np.exp(A).sum((1, 2), keepdims=True)),
    ],
)
@pytest.mark.parametrize("lower", ["all", "movement"])
def test_old_nodes_are_lowered_and_run_in_onnxruntime(lower, opset, node, expected):
    proto = model(f"g (float[2, 3, 3] a, float[3, 3] b, float[3] c) => (y) {{ y = {node} }}", opset)
    assert_close(in_regionc(proto, {"a": A, "b": B, "c": C}, delegate=True, lower=lower)[0], expected)


def test_an_old_node_inside_a_branch():
    branches = (
        "then_branch = t () => (p) { p = Add<broadcast = 1, axis = 1>(a, c) }, else_branch = e () => (q) { q = Neg(a) }"
    )
    proto = model(f"g (float[2, 3, 3] a, float[3] c, bool go) => (y) {{ y = If(go) <{branches}> }}", 6)
    assert_same_bits(in_regionc(proto, {"a": A, "c": C, "go": np.array(True)}, delegate=True)[0], A + C[:, None])


@pytest.mark.parametrize(
    ("opset", "node", "message"),
    [
        (1, 'Cast<to = "REAL">(x)', "'REAL' is no element type"),
        (1, "Pad(x)", "not valid ONNX.*paddings"),
        (1, "GlobalLpPool<p = 1.5>(x)", "no norm of order 1.5"),
        (6, "Dropout<is_test = 0>(x)", "training mode"),
        (7, "Upsample<scales = [2.0]>(x)", "a scale for each of the axes"),
        (7, 'Upsample<scales = [1.0, 1.0, 2.0], mode = "cubic">(x)', "mode must be"),
    ],
)
def test_bad_old_nodes_are_refused(opset, node, message):
    with pytest.raises(rc.RegioncError, match=message):
        rc.from_onnx(model(f"g (float[2, 3, 3] x) => (y) {{ y = {node} }}", opset))


def resized(x, opset, scales, op="Resize", **attributes):
    return Sample([x], {"roi": np.float32([]), "scales": np.float32(scales), **attributes}).model(op, opset)


def test_resize_before_opset_11_is_asymmetric():
    (linear,) = in_regionc(*resized(np.float32([[0, 10, 20, 30]]), 10, [1, 2], mode="linear"))
    assert linear.tolist() == [[0, 5, 10, 15, 20, 25, 30, 30]]
    assert in_regionc(*resized(iota(8), 10, [0.75]))[0].tolist() == [0, 2, 3, 4, 6, 7]


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("scales", [(0.75, 2.5), (3, 0.5), (0.25, 0.625), (1.05, 1.05), (1.05, 2), (1.3, 1.7)])
def test_resize_of_opset_10_agrees_with_onnxruntime(mode, scales):
    proto, feed = resized(noise(1, 2, 9, 11), 10, [1, 1, *scales], mode=mode)
    assert_close(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 7), ("Upsample", 9), ("Resize", 10), ("Resize", 18)])
def test_a_scale_gives_the_size_that_it_gives_in_onnxruntime(op, opset):
    for n, scale in [(90, 1.3), (10, 1.3), (10, 1.7), (100, 1.15), (50, 2.1), (45, 1.4), (3, 4 / 3), (170, 2.3)]:
        proto, feed = resized(noise(1, n), opset, [1, scale], op, mode="linear")
        (actual,), (expected,) = in_regionc(proto, feed), in_onnxruntime(proto, feed)
        np.testing.assert_allclose(actual, expected, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    ("opset", "coordinates", "rounding"),
    [
        (10, "", ""),
        *((18, c, r) for c in ("asymmetric", "half_pixel", "pytorch_half_pixel") for r in ("floor", "ceil")),
    ],
)
def test_a_scale_picks_the_elements_that_it_picks_in_onnxruntime(opset, coordinates, rounding):
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    for scales in (2.4, 0.9), (0.6, 2.9), (1.8, 1 / 3), (2.6, 0.02):
        proto, feed = resized(iota(47, 59), opset, scales, **attributes)
        assert_same_bits(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


@pytest.mark.parametrize(("n", "scale", "rounding"), [(53, 2.1, "round_prefer_floor"), (48, 0.3, "round_prefer_ceil")])
def test_a_scale_tips_the_ties_that_it_tips_in_onnxruntime(n, scale, rounding):
    """Far enough along the axis, the scale's error is more than any version of onnxruntime forgives."""
    proto, feed = resized(iota(n), 18, [scale], nearest_mode=rounding)
    (actual,), (expected,) = in_regionc(proto, feed), in_onnxruntime(proto, feed)
    assert_same_bits(actual[expected > 16], expected[expected > 16])


def test_only_a_model_takes_its_size_from_a_float32_product():
    assert in_regionc(*resized(iota(90), 18, [1.3]))[0].shape == (116,)
    assert rc.ops.resize(iota(90), scales=np.float32([1.3])).shape == (117,)


@pytest.mark.parametrize("opset", [6, 10, 11, 13])
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_clip_keeps_its_dtype(opset, dtype):
    x = np.array([-np.inf, -3, 0.05, 3, np.inf], dtype)
    (actual,) = in_regionc(*Sample([x], {"min": np.array(0.1, dtype), "max": np.array(2, dtype)}).model("Clip", opset))
    assert_same_bits(actual, np.array([0.1, 0.1, 0.1, 2, 2], dtype))


@pytest.mark.parametrize("opset", [7, 11, 13])
def test_a_bound_that_clip_lacks_is_the_last_finite_number(opset):
    proto, feed = Sample([np.float32([-np.inf, 1, np.inf])], {"min": np.float32(0)}).model("Clip", opset)
    assert_same_bits(in_regionc(proto, feed)[0], in_onnxruntime(proto, feed)[0])


def with_function(body, opset, calls="y = local.f(x)", outer=18, imports=""):
    function = f'<domain: "local", opset_import: ["" : {opset}{imports}]> f (a) => (b) {{ {body} }}'
    return model(f"g (float[2, 3, 3] x) => (y) {{ {calls} }} {function}", outer, ', "local" : 1')


def softmax(x, axes):
    return np.exp(x) / np.exp(x).sum(axes, keepdims=True)


@pytest.mark.parametrize(
    ("body", "opset", "expected"),
    [
        ("b = Relu(a)", 17, np.maximum(A, 0)),
        ("b = Transpose(a)", 21, A.T),
        ("b = ReduceMean<axes = [1]>(a)", 17, A.mean(1, keepdims=True)),
        ("b = ReduceL1<axes = [1]>(a)", 17, np.abs(A).sum(1, keepdims=True)),
        ("b = Softmax(a)", 12, softmax(A, (1, 2))),
        ("b = Pad<pads = [0, 0, 1, 0, 0, 0]>(a)", 10, np.pad(A, [(0, 0), (0, 0), (1, 0)])),
        ("b = Reshape<shape = [6, 3]>(a)", 1, A.reshape(6, 3)),
    ],
)
def test_a_function_is_read_in_its_own_opset(body, opset, expected):
    assert_close(in_regionc(with_function(body, opset), {"x": A}, delegate=True)[0], expected)


def test_a_call_ends_only_where_two_opsets_define_an_op_differently():
    calls = "s = Softmax(x)  t = local.f(s)  y = Softmax(t)"
    assert kinds(rc.compile(rc.from_onnx(with_function("b = Softmax(a)", 17, calls), lower="movement"))) == ["call"]
    plan = rc.compile(rc.from_onnx(with_function("b = Softmax(a)", 12, calls), lower="movement"))
    assert kinds(plan) == ["call"] * 3
    assert_close(plan.run({"x": A})["y"], softmax(softmax(softmax(A, 2), (1, 2)), 2))


def test_a_function_may_import_a_domain_that_the_model_does_not():
    proto = with_function("b = com.microsoft.QuickGelu<alpha = 1.0>(a)", 18, imports=', "com.microsoft" : 1')
    assert_close(in_regionc(proto, {"x": A}, delegate=True)[0], A / (1 + np.exp(-A)))


def test_a_branch_that_mixes_two_definitions_of_an_op_is_refused():
    branches = "then_branch = t () => (p) { p = local.f(x) }, else_branch = e () => (q) { q = Softmax(x) }"
    proto = with_function("b = Softmax(a)", 12, f"y = If(go) <{branches}>")
    proto.graph.input.append(helper.make_tensor_value_info("go", onnx.TensorProto.BOOL, []))
    with pytest.raises(rc.RegioncError, match="export them all in one opset"):
        rc.compile(rc.from_onnx(proto))


def test_the_given_model_is_left_as_it_was():
    proto = with_function("b = Reshape<shape = [6, 3]>(a)", 1, outer=6)
    before = proto.SerializeToString()
    rc.from_onnx(proto)
    assert proto.SerializeToString() == before
