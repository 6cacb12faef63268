"""Models with named axes, against onnxruntime at several sizes."""

import pickle
from itertools import product
from unittest import mock

import numpy as np
import onnx
import onnxruntime
import pytest

import regionc as rc
from regionc.errors import NeedsNumbersError, SizeError
from regionc.externs import onnx_call
from regionc.graph.sized import at_sizes
from regionc.onnx import backend
from regionc.regions.extent import evaluated
from tests.onnx.models import CONTRIB, kinds, model
from tests.support import noise

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "five": 5, "minus": -1, "back": -3, "far": 2**63 - 1}
NUMBERS |= {"near": -(2**63), "far32": 2**31 - 1}
CONSTANTS = ", ".join(
    [
        *(f"int64[1] {name} = {{{n}}}" for name, n in NUMBERS.items()),
        "float[1] half = {0.5}, float[1] seven = {7}, int64 first = {0}, int64 step = {1}, int64 down = {-2}",
    ]
)
SIZES = "s = Shape(x)  n = Gather(s, zero)  m = Gather(s, one)  N = Squeeze(n)  M = Squeeze(m)"


def of(body, inputs="float[n, m] x", opset=18):
    return model(f"g ({inputs}) => (y) <{CONSTANTS}> {{ {SIZES}  {body} }}", opset, CONTRIB)


def peer(proto):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return lambda inputs: session.run(None, inputs)[0]


def feed(graph, **sizes):
    shapes = {name: [evaluated(n, sizes) for n in x.shape] for name, x in graph.inputs.items()}
    return {name: noise(*shape, seed=k) for k, (name, shape) in enumerate(shapes.items())}


def same(actual, expected):
    np.testing.assert_allclose(actual, expected, 1e-5, 1e-6, strict=True)


def one_plan(proto, sizes, **options):
    """A plan that can be saved, and so is one for every size, which agrees with onnxruntime at these."""
    graph = rc.from_onnx(proto, **options)
    plan, expected = rc.compile(graph), peer(proto)
    plan.to_json()
    for n, m in sizes:
        inputs = feed(graph, n=n, m=m)
        same(plan.run(inputs, backend="numpy")["y"], expected(inputs))
    return plan


@pytest.mark.parametrize(
    "body",
    [
        "d = Sub(n, five)  v = Div(d, three)",
        "d = Sub(n, five)  v = Div(d, back)",
        "d = Sub(n, m)  v = Mod(d, three)",
        "d = Sub(n, m)  v = Mod(d, back)",
        "d = Sub(n, m)  v = Mod<fmod = 1>(d, three)",
        "d = Sub(n, m)  a = Abs(d)  b = Min(a, three, n)  v = Max(b, m)",
        "e = Equal(n, m)  l = Less(n, three)  o = Or(e, l)  v = Where(o, n, five)",
        "g = GreaterOrEqual(n, m)  l = Greater(n, two)  o = And(g, l)  t = Not(o)  v = Cast<to = 7>(t)",
        "k = Size(x)  p = ReduceProd(s)  q = Cast<to = 6>(p)  r = Cast<to = 7>(q)  v = Add(k, r)",
        "c = Concat<axis = 0>(s, three, n)  r = Slice(c, minus, near, zero, minus)  v = Gather(r, two)",
        "d = Sub(n, five)  f = Cast<to = 1>(d)  h = Mul(f, half)  v = Cast<to = 7>(h)",
        "f = Cast<to = 1>(n)  a = Add(f, half)  h = Div(a, seven)  c = Ceil(h)  v = Cast<to = 7>(c)",
    ],
)
def test_shape_arithmetic_is_exact_at_every_size(body):
    """The value decides a shape, so it cannot be left to the run."""
    proto = of(f"{body}  w = Add(v, five)  y = ConstantOfShape(w)")
    (extent,), expected = rc.from_onnx(proto, delegate=False).outputs["y"].shape, peer(proto)
    for n, m in product([0, 1, 2, 3, 4, 7, 14], [0, 1, 3, 8]):
        assert evaluated(extent, {"n": n, "m": m}) == len(expected({"x": noise(n, m)}))


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice(x, one, far32, zero)",
        "y = Slice(x, back, m, zero)",
        "y = Slice(x, back, near, one, minus)",
        "d = Sub(m, three)  y = Slice(x, d, five, zero, two)",
        "y, z = Split<num_outputs = 2, axis = 1>(x)",
        "p = Concat<axis = 0>(m, zero, one, n)  y = Pad(x, p)",
        "t = Concat<axis = 0>(two, n)  y = Tile(x, t)",
        "t = Concat<axis = 0>(n, minus, minus)  o = ConstantOfShape<value = int64[1] {1}>(three)  k = Mul(o, minus)"
        "  e = Equal(t, k)  w = Where(e, o, t)  y = Expand(x, w)",
        "r = Range(M, first, down)  c = Cast<to = 1>(r)  u = Unsqueeze(c, one)  v = Unsqueeze(x, one)  y = Mul(v, u)",
        "f = Cast<to = 1>(m)  r = Sqrt(f)  y = Mul(x, r)",
        "d = Sub(M, N)  y = Trilu(x, d)",
        "y = Shape(x)",
        "y = Softmax(x)",
        "y = ReduceMax(x, one)",
    ],
)
def test_lowered_nodes_keep_one_plan(body):
    empty = [] if "Split" in body else [(0, 0), (2, 0)]
    one_plan(of(body), [*empty, (0, 2), (1, 2), (4, 7), (9, 2)], delegate=False)


@pytest.mark.parametrize(
    ("resize", "is_one_plan"),
    [
        ('Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(x, , whole)', True),
        ("Resize(x, , , sizes)", True),
        ('Resize<nearest_mode = "floor">(x, , whole)', False),
        ("Resize(x, , odd)", False),
        ('Resize<mode = "linear">(x, , whole)', False),
    ],
)
def test_only_a_resize_that_repeats_elements_keeps_one_plan(resize, is_one_plan):
    scales = "whole = Constant<value_floats = [2.0, 3.0]>()  odd = Constant<value_floats = [1.0, 1.3]>()"
    proto = of(f"{scales}  sizes = Mul(s, three)  y = {resize}")
    plan = rc.compile(rc.from_onnx(proto))
    assert ("One plan serves" in str(plan.explain())) == is_one_plan
    for x in noise(1, 1), noise(3, 10):
        same(plan.run({"x": x}, backend="numpy")["y"], peer(proto)({"x": x}))


def test_a_fault_at_every_size_is_refused_at_once():
    with pytest.raises(rc.RegioncError, match="do not broadcast"):
        rc.from_onnx(of("y = Add(x, z)", "float[n, 3] x, float[n, 4] z"))


def test_arithmetic_on_sizes_needs_no_call_where_only_copies_are_lowered():
    proto = of("r = Range(first, M, step)  i = Div(r, two)  y = Gather<axis = 1>(x, i)")
    plan = rc.compile(rc.from_onnx(proto, delegate=False, lower="movement"))
    same(plan.run({"x": noise(2, 5)}, backend="numpy")["y"], noise(2, 5)[:, [0, 0, 1, 1, 2]])


def test_reshape_never_mistakes_a_named_0_for_an_extent():
    proto = of("t = Concat<axis = 0>(zero, m, n)  y = Reshape(z, t)", "float[n, m] x, float[b, n, m] z")
    inputs = {"x": noise(2, 0), "z": noise(0, 2, 0)}
    with pytest.raises(SizeError, match="Reshape"):
        rc.compile(rc.from_onnx(proto)).run(inputs, backend="numpy")
    prepared = backend.prepare(proto, backend="numpy")
    for each in {"x": noise(3, 4), "z": noise(1, 3, 4)}, inputs:
        same(prepared.run(each).y, peer(proto)(each))


def test_a_call_takes_named_operands_and_formulas():
    body = "a = com.microsoft.Gelu(x)  t = Concat<axis = 0>(m, n)  r = Reshape(a, t)  c = CumSum(r, first)"
    with mock.patch.object(onnx_call, "Session", wraps=onnx_call.Session) as sessions:
        plan = one_plan(of(f"{body}  y = Transpose(c)"), [(1, 1), (3, 5)])
    assert kinds(plan).count("call") == sessions.call_count == 1
    one_plan(of("y = NonZero(x)"), [(1, 1), (3, 5)])


ATTENTION = """g (float[1, new, 4] x, float[1, past, 4] cache, float[1, total_length] mask) => (y)
    <float[8, 4] table = {TABLE}, int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
    k = Concat<axis = 1>(cache, x)  s = Shape(k)  total = Gather(s, one)  p = Slice(table, zero, total)  v = Add(k, p)
    t = Transpose<perm = [0, 2, 1]>(v)  scores = MatMul(x, t)  u = Unsqueeze(mask, one)  masked = Add(scores, u)
    w = Softmax(masked)  y = MatMul(w, v) }""".replace("TABLE", ", ".join(map(str, range(32))))


def attention():
    proto = model(ATTENTION)
    proto.graph.input[2].type.tensor_type.shape.dim[1].dim_param = "past + new"  # older parsers take no such name
    return proto


def step(past, new=1):
    return {"x": noise(1, new, 4) / 9, "cache": noise(1, past, 4, seed=1), "mask": noise(1, past + new, seed=2)}


def test_extents_that_must_be_equal_are_written_alike():
    proto = attention()
    graph = rc.from_onnx(proto)
    lengths = {n for node in graph._importer.partitioned().graph._dag if node.operands for n in node.types[0].shape}
    assert {str(n) for n in lengths} == {"1", "4", "new", "new + past"}
    plan = rc.compile(graph)
    for inputs in step(0), step(4, 3), step(7):
        same(plan.run(inputs)["y"], peer(proto)(inputs))
    with pytest.raises(SizeError, match=r"Add.*past is 8"):
        plan.run(step(8))


def test_an_index_that_comes_from_sizes_is_checked_before_the_run():
    body = "r = Range(first, M, step)  a = Add(r, N)  u = Unsqueeze(a, zero)  y = Gather(table, u)"
    plan = one_plan(of(body, "float[n, m] x, float[9] table"), [(0, 0), (0, 9), (8, 1)])
    with pytest.raises(SizeError, match=r"Gather.*m \+ n <= 9"):
        plan.run({"x": noise(5, 5), "table": noise(9)})


def test_axes_are_named_by_the_model_by_their_place_or_by_shapes():
    proto = model("g (float[n, ?] x, float[n, ?, k] z) => (y) { y = Relu(x) }")

    def shapes(given):
        return [str(x.shape) for x in rc.from_onnx(proto, given).inputs.values()]

    assert shapes(None) == ["(n, x_1)", "(n, z_1, k)"]
    assert shapes({"x": (2, "z_1")}) == ["(2, z_1)", "(2, z_1_0, k)"]
    assert shapes({"x": ("b", 3)}) == ["(b, 3)", "(b, z_1, k)"]
    with pytest.raises(rc.RegioncError, match="'x' has no rank"):
        rc.from_onnx(model("g (float[] x) => (y) { y = Relu(x) }"))


BRANCHES = "then_branch = a () => (float[] o) { o = Neg(x) }, else_branch = b () => (float[] o) { o = Abs(x) }"


@pytest.mark.parametrize(
    "body",
    [
        f"e = Equal(n, one)  [hard] y = If(e) <{BRANCHES}>",
        "[hard] y = Squeeze(x)",
        "d = Div(n, m)  [hard] y = Slice(x, zero, d)",
        "o = ConstantOfShape<value = float[1] {1}>(n)  [hard] y = NonZero(o)",
    ],
)
def test_a_node_that_needs_numbers_is_named_and_planned_for_each_shape(body):
    proto = of(body)
    graph = rc.from_onnx(proto)
    with pytest.raises(NeedsNumbersError, match="'hard'"):
        graph._importer.partitioned()
    plan = pickle.loads(pickle.dumps(rc.compile(graph)))
    for n, m in (1, 3), (5, 2):
        same(plan.run({"x": noise(n, m)}, backend="numpy")["y"], peer(proto)({"x": noise(n, m)}))
    assert "hard" in str(plan.explain())


def test_ops_can_be_added_to_a_model_that_needs_numbers():
    graph = rc.from_onnx(of(f"e = Equal(n, one)  y = If(e) <{BRANCHES}>"))
    graph.output("z", graph.inputs["x"].T + 1)
    same(rc.compile(graph).run({"x": noise(2, 3)}, backend="numpy")["z"], noise(2, 3).T + 1)


def test_imports_for_each_shape_fold_their_weights_once():
    proto = of("t = Transpose(w)  p = MatMul(x, t)  y = Squeeze(p)", "float[n, 5] x")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(noise(3, 5), "w"))
    graph = rc.from_onnx(proto)
    first, second = (at_sizes(graph, {"n": n})._importer._analysis.constants for n in (1, 2))
    assert first["t"] is second["t"]
    assert (first["n"], second["n"]) == (1, 2)


def compiled_by(proto, calls):
    """How many plans the backend makes for calls that it answers as onnxruntime does."""
    prepared, expected = backend.prepare(proto, backend="numpy"), peer(proto)
    with mock.patch.object(backend, "compile", wraps=backend.compile) as compile:
        for inputs in calls:
            same(prepared.run(inputs).y, expected(inputs))
    return compile.call_count


def test_the_backend_compiles_once_more_for_each_axis_that_changes():
    assert compiled_by(attention(), [step(3), step(3)]) == 1
    assert compiled_by(attention(), map(step, [0, 1, 2, 3, 0, 7])) == 2
    assert compiled_by(attention(), [step(1), step(2), step(3, 2), step(1), step(0, 5)]) == 3


def test_the_backend_parts_axes_that_only_share_a_name():
    proto = model("g (float[n] x, float[n] z) => (y) { y = Concat<axis = 0>(x, z) }")
    assert compiled_by(proto, [{"x": noise(n), "z": noise(m)} for n, m in [(1, 2), (3, 5), (4, 4), (7, 0)]]) == 2


def test_the_backend_gives_the_result_or_the_error_of_sizes_that_break_a_condition():
    proto = model("g (float[n] x, float[m] z) => (y) { y = Add(x, z) }")
    prepared = backend.prepare(proto, backend="numpy")
    for n, m in (2, 2), (3, 3), (4, 1), (1, 5), (6, 6):
        same(prepared.run([noise(n), noise(m, seed=1)]).y, noise(n) + noise(m, seed=1))
    with pytest.raises(rc.RegioncError, match="do not broadcast"):
        prepared.run([noise(2), noise(3)])
