"""Every lowered op in every dtype that its schema allows, and float16's precision."""

import numpy as np
import onnx
import pytest
import scipy.special
from onnx import TensorProto, helper

import regionc as rc
from regionc.externs.session import Session
from regionc.onnx.lowering import PLACEMENTS, Placement
from tests.onnx.models import CONTRIB, kinds, model
from tests.onnx.nodes import LAST_KERNELS, SCHEMAS, Sample, in_onnxruntime, in_regionc, samples
from tests.support import BACKENDS, assert_close, assert_same_bits, noise

OPSETS = {schema.name: schema.since_version for schema in SCHEMAS if schema.since_version <= 22} | LAST_KERNELS
"""The last version of each op that every supported onnxruntime has."""
OPTIONAL = {op for op in OPSETS if PLACEMENTS[op] is Placement.OPTIONAL}
NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float16", "float32", "float64"]
ON_FLOATS_ONLY = ("Shrink", "ReduceLogSum", "ReduceLogSumExp")
STATISTICS = ("LayerNormalization", "DynamicQuantizeLinear")
"""Their later outputs are not of their inputs' dtype."""
HALVES = np.arange(2**16, dtype="uint16").view("float16")


def as_dtype(sample, old, new):
    def convert(value):
        if isinstance(value, TensorProto):
            return onnx.numpy_helper.from_array(convert(onnx.numpy_helper.to_array(value)))
        return value.astype(new) if isinstance(value, np.ndarray) and value.dtype == old else value

    return Sample(list(map(convert, sample.fed)), {k: convert(v) for k, v in sample.given.items()}, sample.outputs)


def assert_rounded_once(actual, exact, atol=0):
    """`exact` is in a wider dtype. Its own error may move it across a tie, but no further."""
    with np.errstate(over="ignore", invalid="ignore"):
        error = 1e-5 * np.abs(np.where(np.isfinite(exact), exact, 0)) + atol
        low, high = (exact - error).astype("float16"), (exact + error).astype("float16")
    assert (actual.dtype, actual.shape) == (np.float16, exact.shape)
    right = ((low <= actual) & (actual <= high)) | (np.isnan(actual) & np.isnan(exact))
    assert right.all(), f"expected {exact[~right]}, got {actual[~right]}"


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize("op", sorted(OPSETS))
def test_float16_gives_the_float32_result_rounded_once(op, executor):
    for sample in samples(op, "float16"):
        actual = in_regionc(*sample.model(op, OPSETS[op]), executor)
        expected = in_onnxruntime(*as_dtype(sample, "float16", "float32").model(op, OPSETS[op]))
        for ours, theirs in zip(actual, expected, strict=True):
            if op in STATISTICS and ours.size < actual[0].size:
                assert_close(ours, theirs)
            elif theirs.dtype == np.float32:
                assert_rounded_once(ours, theirs, atol=2e-6)
            else:
                assert_same_bits(ours, theirs)


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize(
    ("op", "attributes", "function"),
    [
        ("Sigmoid", {}, scipy.special.expit),
        ("Erf", {}, scipy.special.erf),
        ("Exp", {}, np.exp),
        ("Tanh", {}, np.tanh),
        ("LeakyRelu", {"alpha": 0.3}, lambda x: np.where(x < 0, 0.3 * x, x)),
        ("LeakyRelu", {"alpha": 1e-8}, lambda x: np.where(x < 0, 1e-8 * x, x)),
        ("Gelu", {}, lambda x: x * scipy.special.ndtr(x)),
    ],
)
def test_every_float16_number(op, attributes, function, executor):
    (actual,) = in_regionc(*Sample([HALVES], attributes).model(op, 20), executor)
    with np.errstate(all="ignore"):  # 1 + erf loses the last places of a float32 near 1
        assert_rounded_once(actual, function(HALVES.astype("float64")), atol=1e-6 if op == "Gelu" else 0)


BIG, ONES = np.float16([60000, -60000]), np.ones(4096, "float16")


@pytest.mark.parametrize(
    ("op", "sample", "expected"),
    [
        ("Sigmoid", Sample([np.float16([-11.5])]), [1.013e-5]),
        ("Mean", Sample([BIG, BIG]), BIG),
        ("Sum", Sample([BIG, BIG, -BIG]), BIG),
        ("Gelu", Sample([BIG], {"approximate": "tanh"}), [60000, 0]),
        ("ReduceMean", Sample([np.abs(BIG)]), [60000]),
        ("ReduceProd", Sample([np.float16([512, 512, 1 / 1024])]), [256]),
        ("ScatterElements", Sample([ONES[:1] * 0, np.zeros(4096, int), ONES], {"reduction": "add"}), [4096]),
    ],
)
def test_no_step_inside_a_float16_op_overflows_or_rounds(op, sample, expected):
    np.testing.assert_array_equal(in_regionc(*sample.model(op, 20))[0], np.float16(expected), strict=True)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Sub(sum, x)", -0.125),
        ("same = Cast<to = 10>(sum)  no = IsNaN(x)  one = Where(no, x, same)  y = Sub(one, x)", -0.125),
        ("y = Floor(sum)", 1024),
        ("y = Cast<to = 1>(sum)", 1024),
        ("whole = Floor(sum)  y = Sub(sum, whole)", 0),
        (
            "wide = Cast<to = 1>(small)  more = Mul(wide, third)  half = Cast<to = 10>(more)  y = Div(half, small)",
            0.3333,
        ),
    ],
)
def test_float16_stays_unrounded_only_for_one_reader_that_rounds(body, expected):
    head = "g (float16[1] x, float16[1] small) => (y) <float third = {0.33333333}>"
    proto = model(f"{head} {{ sum = Add(x, small)  {body} }}")
    (y,) = in_regionc(proto, {"x": np.float16([1024]), "small": np.float16([-0.125])})
    assert y == np.float16(expected)


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (np.float16([1000, -1]), np.float32([1.5005, 2049]), [31728, -1]),
        (np.float16([-1, 2]), np.int32([2049, -3]), [-1, 0.125]),
        (np.float32([-1, 3]), np.int64([2**24 + 1, 2]), [-1, 9]),
        (np.float32([2.0**100]), np.float64([1 + 2.0**-25]), [2.0 ** (100 + 100 * 2.0**-25)]),
        (np.int32([10, 7, -2]), np.float32([0.5, 11, 3]), [3, 7**11, -8]),
        (np.int64([3, -3]), np.uint8([39, 3]), [3**39, -27]),
        (np.int32([2, 1, -1, -1, 5]), np.int8([-1, -128, -3, -2, 0]), [0, 1, -1, 1, 1]),
    ],
)
def test_pow_rounds_neither_operand(x, y, expected, is_constant, executor):
    sample = Sample([x], {"Y": y}) if is_constant else Sample([x, y])
    assert_same_bits(in_regionc(*sample.model("Pow", 15), executor)[0], np.array(expected, x.dtype))


def allowed_dtypes(op):
    schema = onnx.defs.get_schema(op, OPSETS[op])
    formal = schema.inputs[op == "Where"].type_str
    (names,) = (rule.allowed_type_strs for rule in schema.type_constraints if rule.type_param_str == formal)
    spelled = {"float32": "float", "float64": "double"}
    return [dtype for dtype in NUMBERS if f"tensor({spelled.get(dtype, dtype)})" in names]


@pytest.mark.parametrize("op", sorted(OPTIONAL - {"Erf"}))
def test_a_node_beside_a_call_runs_in_every_dtype(op):
    """onnxruntime lacks kernels for many of these, such as a Relu of int16."""
    for dtype in allowed_dtypes(op):
        if op in ON_FLOATS_ONLY and "int" in dtype:
            continue
        with np.errstate(invalid="ignore"):
            sample = as_dtype(samples(op)[-1], "uint8" if op.startswith("Bit") else "float32", dtype)
        if op in ("Div", "Mod", "Equal"):
            sample = Sample([sample.fed[0].astype(dtype), np.full(5, 3, dtype)], sample.given)
        proto, feed = sample._replace(outputs=1).model(op, max(OPSETS[op], 13))
        (alone,) = in_regionc(proto, feed)
        proto.graph.node.append(helper.make_node("Cast", ["y0"], ["real"], to=TensorProto.FLOAT))
        proto.graph.node.append(helper.make_node("Gelu", ["real"], ["z"], domain="com.microsoft"))
        proto.opset_import.append(helper.make_opsetid("com.microsoft", 1))
        proto.graph.output.append(helper.make_empty_tensor_value_info("z"))
        beside, _ = in_regionc(proto, feed, delegate=True)
        if dtype.startswith("float"):  # onnxruntime's integers saturate where NumPy's wrap
            np.testing.assert_allclose(beside, alone, 4e-3 if dtype == "float16" else 1e-5, 1e-6, strict=True)


@pytest.mark.parametrize(("dtype", "steps"), [("int16", ["compute", "call"]), ("float", ["call"])])
def test_only_a_node_with_a_kernel_joins_a_call(dtype, steps):
    proto = model(
        f"g ({dtype}[5] x) => (y) {{ r = Relu(x)  c = Cast<to = 1>(r)  y = com.microsoft.Gelu(c) }}", extra=CONTRIB
    )
    plan = rc.compile(rc.from_onnx(proto))
    x = np.array([-2, -1, 0, 1, 2], dtype.replace("float", "float32"))
    assert_close(plan.run({"x": x})["y"], np.float32([0, 0, 0, 1, 2] * scipy.special.ndtr(x)))
    assert kinds(plan) == steps


def test_where_takes_a_dtype_without_arithmetic():
    x, y = noise(5).astype("complex64"), noise(5, seed=1).astype("complex64")
    condition = x.real > 0
    assert_same_bits(in_regionc(*Sample([condition, x, y]).model("Where", 16))[0], np.where(condition, x, y))


def test_a_large_depthwise_convolution_of_float64_is_lowered():
    x, weight = noise(1, 2, 100, dtype="float64"), noise(2, 1, 65, dtype="float64", seed=1)
    (y,) = in_regionc(*Sample([x], {"W": weight, "group": 2}).model("Conv", 11), delegate=True)
    assert_close(y[0], [np.correlate(x[0, c], weight[c, 0]) for c in range(2)])


@pytest.mark.parametrize(
    ("op", "dtype", "value"),
    [
        *((op, "float16", 0) for op in ("ReduceSum", "ReduceMean", "ReduceL2")),
        ("ReduceProd", "uint32", 1),
        ("ReduceMin", "float32", np.inf),
        ("ReduceMax", "float32", -np.inf),
        ("ReduceMin", "int32", 2**31 - 1),
        ("ReduceMax", "uint64", 0),
    ],
)
@pytest.mark.parametrize(("axes", "shape"), [([1], (2, 1)), ([0], (1, 0))])
def test_a_reduction_of_nothing(op, dtype, value, axes, shape):
    (y,) = in_regionc(*Sample([np.zeros((2, 0), dtype)], {"axes": axes}).model(op, 18))
    assert_same_bits(y, np.full(shape, value, dtype))


@pytest.mark.parametrize("dtype", [*NUMBERS, "bool"])
def test_onnxruntime_gives_back_every_dtype(dtype):
    proto, feed = Sample([np.ones((2, 3), dtype)]).model("Identity", 17)
    assert_same_bits(Session(proto.SerializeToString(), "it").run(feed, {}, ["y0"])[0], feed["x0"])


def test_a_packed_result_is_refused():
    text = "g (float[4] x) => (y) <float one = {1}> { y = QuantizeLinear<output_dtype = 22>(x, one) }"
    with pytest.raises(rc.RegioncError, match="no fixed-size NumPy form"):
        Session(model(text, 21).SerializeToString(), "it").run({"x": noise(4)}, {}, ["y"])
