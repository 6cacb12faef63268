"""Verifying imported models: right ones pass, however deep or quantised, and an error in any one node fails.

`python -m tests.onnx.test_verify_models MODEL.onnx...` runs the commands on whole models, and plants errors in them.
"""

import random
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import regionc as rc
from regionc.onnx import analyse, importer, lowering, oracle, replace
from regionc.onnx.model import read_model
from regionc.onnx.node import dependencies
from regionc.onnx.policy import Policy
from regionc.passes.options import Options
from regionc.passes.partition import partition
from tests.onnx.models import CONTRIB, model
from tests.support import noise
from tests.verifier.test_faults import blamed

IMPORT = "the import"


def with_weights(text, **weights):
    proto = model(text, extra=CONTRIB)
    proto.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return proto


def layers(layer, count):
    """A model of like layers, each with `{x}` as its input, `{y}` as its output, and `{k}` as its number."""
    body = " ".join(layer.format(x=f"h{k}", y=f"h{k + 1}", k=k) for k in range(count))
    return f"g (float[1, 8, 12, 12] h0) => (float[?, ?, ?, ?] h{count}) {{ {body} }}"


def convolutional():
    layer = """a{k} = Conv<pads = [1, 1, 1, 1]>({x}, w{k})  b{k} = Transpose<perm = [0, 1, 3, 2]>(a{k})
        c{k} = Conv<group = 8, pads = [1, 1, 1, 1]>(b{k}, d{k})  e{k} = Tanh(c{k})  {y} = Add(e{k}, b{k})"""
    weights = {f"w{k}": noise(8, 8, 3, 3, seed=k) / 6 for k in range(6)}
    return with_weights(layers(layer, 6), **weights, **{f"d{k}": noise(8, 1, 3, 3, seed=k) for k in range(6)})


def quantised():
    layer = """q{k}, s{k}, z{k} = DynamicQuantizeLinear({x})  i{k} = MatMulInteger(q{k}, w{k}, z{k})
        f{k} = Cast<to = 1>(i{k})  g{k} = Mul(f{k}, s{k})  m{k} = Mul(g{k}, small)
        t{k} = Transpose<perm = [0, 1, 3, 2]>(m{k})  {y} = Tanh(t{k})"""
    weights = {f"w{k}": (noise(12, 12, seed=k) * 30).astype("i1") for k in range(6)}
    return with_weights(layers(layer, 6), **weights, small=np.array(0.02, "f4"))


def float_tensors(proto, shapes=None):
    """The names of the float32 tensors that nodes compute from the inputs, and on which the outputs depend."""
    source = read_model(proto)
    analysis = analyse.Analysis(source, importer.bind_inputs(source, shapes or {}), {}, Policy())
    live = dependencies(analysis.nodes, [info.name for info in proto.graph.output])
    names = [name for node in live for name in node.writes]
    return [name for name in names if analysis.types[name].tensor_type.elem_type == onnx.TensorProto.FLOAT]


def with_error(proto, name):
    """A copy in which one tensor is 1% too large."""
    wrong = onnx.ModelProto()
    wrong.CopyFrom(proto)
    number, node = next((k, node) for k, node in enumerate(wrong.graph.node) if name in node.output)
    node.output[list(node.output).index(name)] = "right"
    wrong.graph.node.insert(number + 1, helper.make_node("Mul", ["right", "error"], [name], "planted"))
    wrong.graph.initializer.append(numpy_helper.from_array(np.array(1.01, "f4"), "error"))
    return wrong


@contextmanager
def imported_as(wrong):
    """The importer lowers another model than the one that it was given."""
    with mock.patch.object(importer, "Analysis", lambda _, *rest: analyse.Analysis(read_model(wrong), *rest)):
        yield


def finds_error(proto, graph, name, shapes=None, backend="numpy"):
    """Whether `verify` fails when the error is in the plan, and whether it does when it is in the import."""
    wrong = with_error(proto, name)
    with imported_as(wrong):
        misread = rc.from_onnx(proto, shapes)
    plan = rc.compile(rc.from_onnx(wrong, shapes))
    return not rc.verify(graph, plan, backend=backend), not rc.verify(misread, backend=backend)


@pytest.mark.parametrize("make", [convolutional, quantised])
def test_a_model_that_amplifies_rounding_verifies_but_not_with_an_error_of_one_percent(make):
    proto = make()
    graph = rc.from_onnx(proto)
    report = rc.verify(graph, backend="native")
    assert report.ok, report
    assert "skipped" not in str(report)
    for name in random.Random(0).sample(float_tensors(proto), 2):
        assert finds_error(proto, graph, name) == (True, True), name


@pytest.mark.parametrize("make", [convolutional, quantised])
def test_the_true_error_against_onnxruntime_is_printed(make):
    graph, inputs = rc.from_onnx(make()), {"h0": noise(1, 8, 12, 12)}
    (ours,), (theirs,) = rc.compile(graph).run(inputs).values(), graph._oracles["onnxruntime"](inputs).values()
    line = re.search(
        "native executor against onnxruntime: (.*)", str(rc.verify(graph, None, inputs, backend="native"))
    )[1]
    error = np.abs(ours.astype(float) - theirs).max()
    assert line.startswith(f"largest error {error:.3g} (") if error else line == "equal"


@pytest.mark.parametrize("wrong", [lambda y: y + 1000, lambda y: y * np.float32(1.01), lambda y: y[::-1].copy()])
@pytest.mark.parametrize("op", ["Relu", "Sigmoid", "Softmax"])
def test_a_wrong_answer_from_onnxruntime_is_not_excused(op, wrong):
    graph = rc.from_onnx(model(f"g (float[64] x) => (float[64] y) {{ y = {op}(x) }}"))
    right = graph._oracles["onnxruntime"]
    graph._oracles["onnxruntime"] = lambda inputs: {"y": wrong(right(inputs)["y"])}
    report = rc.verify(graph)
    assert not report.ok
    assert str(report).count("at fault") == 1


MODEL = """g (float[1, 4, 6, 6] x, int64[3] i) => (float[?, ?, ?, ?] y)
    <int64[8] pads = {0, 0, 1, 2, 0, 0, 3, 0}, float[4] scales = {1, 1, 1.5, 0.5}, float[2] pair = {1.5, 2.5}> {
    a = Pad<mode = "reflect">(x, pads)  b = SpaceToDepth<blocksize = 2>(a)  c = LeakyRelu<alpha = 0.2>(b)
    d = DepthToSpace<blocksize = 2, mode = "CRD">(c)  e = Resize<mode = "linear">(d, , scales)
    f = AveragePool<kernel_shape = [2, 2], pads = [1, 0, 0, 1], count_include_pad = 1>(e)  h = Gather<axis = 1>(f, i)
    j = Softmax<axis = 2>(h)  root = Sqrt(pair)  one = ReduceMax<keepdims = 0>(root)  k = Mul(j, one)
    l = Transpose<perm = [0, 1, 3, 2]>(k)  m = Trilu<upper = 0>(l)  y = Sigmoid(m)
}"""


FAINT = {
    "inside a step": ("a = MatMul(x, w)  b = Sigmoid(a)  c = Mul(b, tiny)  d = Add(c, x)  y = Softmax(d)", "b"),
    "in a stored tensor": (
        "a = MatMul(x, w)  t = Transpose(a)  b = MatMul(t, tiny_w)  d = Add(b, x)  y = Softmax(d)",
        "t",
    ),
}


@pytest.mark.parametrize("product", ["MatMul", "com.microsoft.FusedMatMul"], ids=["lowered", "in a call"])
@pytest.mark.parametrize("place", FAINT)
def test_an_error_of_one_percent_is_found_in_a_plan_though_it_hardly_reaches_the_outputs(place, product):
    text, name = FAINT[place]
    text = text.replace("MatMul", product)
    weights = {"w": noise(8, 8), "tiny": np.array(1e-5, "f4"), "tiny_w": noise(8, 8) * np.float32(1e-6)}
    proto = with_weights(f"g (float[8, 8] x) => (float[8, 8] y) {{ {text} }}", **weights)
    graph = rc.from_onnx(proto)
    assert rc.verify(graph, rc.compile(graph, limits=rc.Limits(size=3)), backend="numpy")
    assert finds_error(proto, graph, name) == (True, True)


COPIES_OF_FOLDED = {
    "joined": "t = Tanh(c)  y = Concat<axis = 0>(x, t)",
    "moved, then joined": "t = Tanh(c)  u = Concat<axis = 0>(t, c)  y = Concat<axis = 0>(x, u)",
    "alone": "y = Tanh(c)",
    "amplified": "t = Tanh(c)  big = Constant<value_float = 1e4>()  s = Add(t, x)  m = Mul(s, big)  y = Sin(m)",
}


def with_folded(body):
    return rc.from_onnx(with_weights(f"g (float[50] x) => (float[?] y) {{ {body} }}", c=noise(50)))


@pytest.mark.parametrize("name", COPIES_OF_FOLDED)
def test_onnxruntime_may_round_a_folded_constant_otherwise(name):
    report = rc.verify(with_folded(COPIES_OF_FOLDED[name]), None, {"x": np.zeros(50, "f4")}, backend="numpy")
    assert report.ok, report


@pytest.mark.parametrize(("op", "factor"), [("Tanh", 1.01), ("Identity", 1 + 2**-22)])
def test_a_folded_constant_excuses_no_error_and_a_copied_one_no_rounding(op, factor):
    graph = with_folded(f"t = {op}(c)  y = Concat<axis = 0>(x, t)")
    right = graph._oracles["onnxruntime"]
    graph._oracles["onnxruntime"] = lambda inputs: {"y": right(inputs)["y"] * np.float32(factor)}
    assert "FAILED  numpy executor against onnxruntime" in str(rc.verify(graph, backend="numpy"))


@pytest.mark.parametrize(("unoptimised", "is_ok"), [(1, True), (1.05, False)])
def test_only_what_onnxruntime_s_optimiser_changes_in_a_call_is_excused(unoptimised, is_ok, monkeypatch):
    def spoilt(*arguments, optimise=True):
        return {"y": oracle.run_whole(*arguments)["y"] * np.float32(1.05 if optimise else unoptimised)}

    monkeypatch.setattr(importer, "run_whole", spoilt)
    text = "g (float[8, 8] x) => (float[8, 8] y) { y = com.microsoft.FusedMatMul(x, w) }"
    assert rc.verify(rc.from_onnx(with_weights(text, w=noise(8, 8))), backend="numpy").ok == is_ok


def masked_attention(type, is_causal):
    x = f"{type}[1, 2, 4, 8]"
    text = f"""g ({x} q, {x} k, {x} v, bool[4, 4] mask) => ({x} y, {type}[1, 2, 4, 4] scores) {{
        y, "", "", scores = Attention<is_causal = {is_causal}, qk_matmul_output_mode = 2>(q, k, v, mask) }}"""
    return rc.from_onnx(model(text, 23))


@pytest.mark.parametrize(("type", "is_causal"), [("float", 0), ("float", 1), ("float16", 0)])
def test_scores_that_onnxruntime_masks_with_the_lowest_number_are_no_failure(type, is_causal):
    mask = np.tri(4, k=-1, dtype=bool)  # its first row masks every key
    report = rc.verify(masked_attention(type, is_causal), None, {"mask": mask}, backend="numpy")
    assert report.ok, report


@pytest.mark.parametrize("position", [0, 1])
def test_the_other_scores_and_results_are_still_compared(position, monkeypatch):
    pytest.importorskip("onnxruntime", "1.23", reason="an older onnxruntime lacks opset 23")
    run = oracle._run

    def spoilt(*arguments):
        (answer,) = run(*arguments)
        answer[position] = answer[position] * np.float32(0.99)
        return [answer]

    monkeypatch.setattr(oracle, "_run", spoilt)
    assert blamed(masked_attention("float", 0), backend="numpy")[:2] == ("Attention_0", IMPORT)


def attribute_read_as(name, value):
    right = lowering.Site.attribute
    return mock.patch.object(
        lowering.Site, "attribute", lambda site, key, *default: value if key == name else right(site, key, *default)
    )


def lowered_as(op_type, function):
    return mock.patch.dict(lowering.LOWERINGS, {op_type: lambda site: function(site.tensor())})


def softmax_on_another_axis():
    right = replace.submodel

    def submodel(nodes, *rest):
        other = [
            helper.make_node("Softmax", n.input, n.output, n.name, axis=3) if n.op_type == "Softmax" else n
            for n in nodes
        ]
        return right(other, *rest)

    return mock.patch.object(replace, "submodel", submodel)


IMPORT_BUGS = {
    "pad mode": (lambda: lowered_as("Pad", lambda x: np.pad(x, [(0, 0), (0, 0), (1, 3), (2, 0)], "symmetric")), "Pad"),
    "block order": (
        lambda: lowered_as("SpaceToDepth", lambda x: rc.ops.space_to_depth(x, 2, mode="CRD")),
        "SpaceToDepth",
    ),
    "mode ignored": (lambda: lowered_as("DepthToSpace", lambda x: rc.ops.depth_to_space(x, 2)), "DepthToSpace"),
    "default slope": (lambda: attribute_read_as("alpha", 0.01), "LeakyRelu"),
    "old coordinates": (lambda: attribute_read_as("coordinate_transformation_mode", "asymmetric"), "Resize"),
    "padding not counted": (lambda: attribute_read_as("count_include_pad", 0), "AveragePool"),
    "other triangle": (lambda: attribute_read_as("upper", 1), "Trilu"),
    "in a folded node": (lambda: lowered_as("Sqrt", lambda x: x / 2), "Sqrt"),
    "no softmax": (lambda: lowered_as("Softmax", np.exp), "Softmax"),
    "in a call": (softmax_on_another_axis, "Softmax"),
    "a hard sigmoid": (lambda: lowered_as("Sigmoid", lambda x: (0.5 + x / 5).clip(0, 1)), "Sigmoid"),
}


@pytest.mark.parametrize("bug", IMPORT_BUGS)
def test_a_bug_in_the_importer_is_reported_at_its_node(bug):
    planted, op_type = IMPORT_BUGS[bug]
    proto = model(MODEL)
    for node in proto.graph.node:
        node.name = f"the/{node.op_type}"
    lower = "movement" if bug == "in a call" else "all"
    assert rc.verify(rc.from_onnx(proto, lower=lower), backend="numpy")
    with planted():
        graph = partition(rc.from_onnx(proto, lower=lower), Options())
    op, cause, text = blamed(graph, backend="numpy")
    assert (op, cause) == (f"the/{op_type}", IMPORT)
    assert text.count("FAILED") == 2  # the verdict, and one comparison


def test_a_node_that_onnxruntime_cannot_run_is_listed():
    report = rc.verify(rc.from_onnx(model("g (int16[4] x) => (int16[4] y) { a = Relu(x)  y = Identity(a) }")))
    assert report.ok
    assert "skipped the graph against onnxruntime, node by node: no answer for 1: Relu_0" in str(report)


def test_tensors_that_are_no_arrays_are_computed_again():
    text = """g (float[4, 3] x) => (float[?, ?] y) <int64 one = {1}> {
        parts = SplitToSequence(x)  part = SequenceAt(parts, one)  y = Transpose(part) }"""
    assert "node by node: 2 of 2 agree" in str(rc.verify(rc.from_onnx(model(text))))


def resized(coordinates, extent, size):
    return model(
        f"""g (float[1, 1, 1, {extent}] x) => (float[?, ?, ?, ?] y) <int64[4] sizes = {{1, 1, 1, {size}}}> {{
        y = Resize<coordinate_transformation_mode = "{coordinates}">(x, , , sizes) }}""",
        opset=19,
    )


def one_node(x, body, inputs=""):
    type = x.split("[")[0]
    proto = model(f"g ({x} x{inputs}) => ({type} y) {{ {body} }}", 20)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    return rc.from_onnx(proto, delegate=False)


RESIZE = 's = Constant<value_ints = [1, 1, {}]>()  y = Resize<mode = "linear">(x, "", "", s)'
SCALED = 's = Constant<value_floats = [1.0, 1.0, {}]>()  y = Resize<mode = "{}">(x, "", s)'
POOL = "y = AveragePool<kernel_shape = [3], strides = [2], dilations = [2], ceil_mode = 1, count_include_pad = 1>(x)"
DEPARTURES = {
    "wide linear": ("float[1, 1, 3, 3000]", RESIZE.format("5, 4111")),
    "wide cubic": ("float[1, 1, 9, 2000]", SCALED.format("1.7, 0.7", "cubic")),
    "same size": ("float[1, 1, 5, 5]", SCALED.format("1.1, 1.1", "linear")),
    "integers": ("uint8[1, 1, 5, 5]", RESIZE.format("9, 13")),
    "wide grid": ("float[1, 1, 3, 4000]", "y = GridSample(x, grid)", ", float[1, 9, 90, 2] grid"),
    "past the pads": ("float[1, 2, 8]", POOL),
    "NaN in a pool": ("float[1, 2, 8, 8]", "s = Sqrt(x)  y = MaxPool<kernel_shape = [2, 2]>(s)"),
    "NaN in a maximum": ("float[4, 50]", "s = Log(x)  y = ReduceMax(s)"),
    "NaN's sign": ("float16[4, 50]", "s = Sqrt(x)  y = Sign(s)"),
    "a product that wraps": ("int32[40]", "k = Constant<value = int32 {7}>()  s = Add(x, k)  y = ReduceProd(s)"),
}


@pytest.mark.parametrize("name", DEPARTURES)
def test_where_onnxruntime_is_known_to_differ_is_no_failure(name):
    report = rc.verify(one_node(*DEPARTURES[name]))
    assert report.ok, report


@pytest.mark.parametrize("name", ["wide linear", "wide cubic", "wide grid", "past the pads", "NaN in a pool"])
def test_the_rest_of_such_a_node_is_still_compared(name, monkeypatch):
    run = oracle._run
    monkeypatch.setattr(
        oracle,
        "_run",
        lambda nodes, *rest: [
            [y * (1 if nodes[-1].op_type == "Sqrt" else 1.01) for y in ys] for ys in run(nodes, *rest)
        ],
    )
    assert blamed(one_node(*DEPARTURES[name]))[1] == IMPORT


def test_ties_that_onnxruntime_misses_are_reported_and_are_no_failure():
    sizes = [(extent, size) for extent in (14, 26, 50) for size in range(3, 30, 2)]
    reports = [rc.verify(rc.from_onnx(resized("half_pixel_symmetric", *pair)), backend="numpy") for pair in sizes]
    assert all(reports)
    assert any("it misses ties in Resize_0" in str(report) for report in reports)


def test_another_rounding_of_exact_ties_is_a_failure():
    with attribute_read_as("nearest_mode", "round_prefer_ceil"):
        graph = partition(rc.from_onnx(resized("half_pixel", 14, 7)), Options())
    assert blamed(graph)[:2] == ("Resize_0", IMPORT)


def test_float16_that_is_passed_on_unrounded_verifies():
    text = """g (float16[9, 50] x) => (float16[?, ?] y) {
        t = Transpose(x)  a = Exp(t)  b = ReduceSum(a)  c = Log(b)  d = Sub(t, c)  e = Sigmoid(d)  y = Transpose(e) }"""
    report = rc.verify(rc.from_onnx(model(text)))
    assert report.ok, report


DECODER_AXES = {"past": 24, "new": 8, "total": 32}


def free_shapes(proto):
    """A batch of 1, 128 tokens, and 128 × 128 pixels."""
    constants = {tensor.name for tensor in proto.graph.initializer}
    dims = {info.name: info.type.tensor_type.shape.dim for info in proto.graph.input if info.name not in constants}
    return {
        name: [d.dim_value or (DECODER_AXES.get(d.dim_param, 128) if k else 1) for k, d in enumerate(shape)]
        for name, shape in dims.items()
    }


def run_commands(path, shapes, graph):
    options = [f"--shape={name}={','.join(map(str, shape))}" for name, shape in shapes.items()]
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for number, (name, tensor) in enumerate(graph.inputs.items()):
            array = noise(*tensor.shape) if tensor.dtype.kind == "f" else np.ones(tensor.shape)
            np.save(Path(folder, f"{number}.npy"), array.astype(tensor.dtype))
            inputs.append(f"--input={name}={number}.npy")
        for command in (
            ["plan", path, *options, "-o", "plan.json"],
            ["run", "plan.json", *inputs, "--backend", "native", "-o", "out.npz"],
            ["verify", path, *options, "--backend", "native"],
        ):
            done = subprocess.run(
                [sys.executable, "-m", "regionc", *command], cwd=folder, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def main(paths, errors=2):
    for path in map(Path.resolve, map(Path, paths)):
        proto = onnx.load(path)
        shapes = free_shapes(proto)
        graph = rc.from_onnx(proto, shapes)
        print(path.name, run_commands(path, shapes, graph), end="", flush=True)
        for name in random.Random(0).sample(float_tensors(proto, shapes), errors):
            in_plan, in_import = finds_error(proto, graph, name, shapes, "native")
            print(f"  1% in {name}: found in the plan: {in_plan}; in the import: {in_import}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
