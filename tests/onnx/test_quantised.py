"""Quantised models keep onnxruntime's integer kernels, or with `delegate=False` are lowered."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest

import regionc as rc
from regionc.onnx import calls
from tests.onnx.models import CONTRIB, kinds, model
from tests.onnx.nodes import Sample, in_onnxruntime, in_regionc
from tests.support import assert_same_bits, noise

CONSTANTS = {
    "s": np.array(0.05, "float32"),
    "z": np.array(128, "uint8"),
    "wz": np.array(0, "int8"),
    "w": (noise(4, 4, 3, 3) * 20).astype("int8"),
    "m": (noise(8, 8, seed=1) * 20).astype("int8"),
    "bias": noise(8, seed=2),
    "twice": np.float32([1, 1, 2, 2]),
    "rows": np.array([4, 8, 8]),
}


def quantised(body):
    """In the body, `y := node` also quantises and dequantises the node's result."""
    lines = []
    for line in body.split(";"):
        name, _, node = map(str.strip, line.partition(":="))
        pair = f"{name}q = QuantizeLinear({name}f, s, z)  {name} = DequantizeLinear({name}q, s, z)"
        lines.append(f"{name}f = {node}  {pair}" if node else line)
    proto = model(f"g (float[1, 4, 8, 8] x) => (y) {{ {'  '.join(lines)} }}", extra=CONTRIB)
    used = {name for node in proto.graph.node for name in node.input}
    proto.graph.initializer.extend(
        onnx.numpy_helper.from_array(a, name) for name, a in CONSTANTS.items() if name in used
    )
    return proto


START = "q = QuantizeLinear(x, s, z); a = DequantizeLinear(q, s, z); k = DequantizeLinear(w, s, wz);"
CONV = "Conv<pads = [1, 1, 1, 1]>"
MODELS = {
    "pooled": f"""{START} b := {CONV}(a, k); c := MaxPool<kernel_shape = [2, 2]>(b);
        d := AveragePool<kernel_shape = [2, 2]>(c); e = {CONV}(d, k); f := Relu(e); y := GlobalAveragePool(f)""",
    "resized and joined": f"""{START} b := Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(a, k); c := Resize(b, , twice);
        d := Concat<axis = 2>(a, c); e := {CONV}(d, k); y := Add(e, d)""",
    "reshaped and turned": f"""{START} b := {CONV}(a, k); c := Reshape(b, rows); d := Transpose<perm = [0, 2, 1]>(c);
        n = DequantizeLinear(m, s, wz); e := MatMul(d, n); y := Softmax(e)""",
    "dynamic": """q, qs, qz = DynamicQuantizeLinear(x); i = MatMulInteger(q, m, qz, wz); f = Cast<to = 1>(i);
        both = Mul(qs, s); g = Mul(f, both); h = Add(g, bias); t = Transpose<perm = [0, 1, 3, 2]>(h);
        r, rs, rz = DynamicQuantizeLinear(t); j = MatMulInteger(r, m, rz, wz); u = Cast<to = 1>(j);
        second = Mul(rs, s); v = Mul(u, second); y = Add(v, bias)""",
}


def kernels(serialised, folder):
    """The ops that onnxruntime runs, after its own fusions."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.optimized_model_filepath = str(folder / "fused.onnx")
    onnxruntime.InferenceSession(serialised, options)
    return Counter(node.op_type for node in onnx.load(folder / "fused.onnx").graph.node)


@pytest.mark.parametrize("name", MODELS)
def test_a_quantised_model_is_one_call_with_the_kernels_of_the_whole(name, tmp_path):
    proto = quantised(MODELS[name])
    (step,) = rc.compile(rc.from_onnx(proto))._program.steps
    whole = kernels(proto.SerializeToString(), tmp_path)
    assert kernels(step.extern.model, tmp_path) == whole
    assert {"QLinearConv", "DynamicQuantizeMatMul"} & whole.keys()


@pytest.mark.parametrize("name", MODELS)
def test_without_delegation_it_is_lowered(name):
    report = rc.verify(rc.from_onnx(quantised(MODELS[name]), delegate=False), backend="numpy")
    assert report.ok, report


def test_what_lies_before_and_after_the_quantised_part_is_lowered():
    body = f"t = Transpose<perm = [0, 1, 3, 2]>(x); {START.replace('(x,', '(t,')} b := {CONV}(a, k); y = Transpose(b)"
    assert kinds(rc.compile(rc.from_onnx(quantised(body)))) == ["raster", "call", "raster"]


def test_the_scaling_after_an_integer_product_does_not_join_the_next_pass(tmp_path):
    proto = quantised(MODELS["dynamic"].replace("y = Add(v, bias)", "sum = Add(v, bias); y = Transpose(sum)"))
    call, _ = rc.compile(rc.from_onnx(proto))._program.steps
    assert kernels(call.extern.model, tmp_path) == {"DynamicQuantizeMatMul": 2, "Transpose": 1}


def test_a_product_stays_with_its_dequantised_weights_however_they_are_moved():
    body = "n = DequantizeLinear(m, s, wz); t = Transpose(n); y = MatMul(x, t)"
    assert kinds(rc.compile(rc.from_onnx(quantised(body)))) == ["call"]


def test_an_operand_that_is_ready_early_is_still_dequantised_in_the_call_that_reads_it():
    body = """a := Identity(x); g = com.microsoft.Gelu(x); b := Transpose<perm = [0, 1, 3, 2]>(g); y := Add(a, b)"""
    plan = rc.compile(rc.from_onnx(quantised(body)))
    first, last = (onnx.load_model_from_string(step.extern.model) for step in plan._program.steps if step.is_delegated)
    assert [node.op_type for node in first.graph.node] == ["Gelu"]
    assert Counter(node.op_type for node in last.graph.node)["DequantizeLinear"] == 3


def test_weights_that_are_too_large_for_one_call_are_shared_among_several(monkeypatch):
    body = """n = DequantizeLinear(m, s, wz); a = MatMul(x, n); t = Transpose<perm = [0, 1, 3, 2]>(a);
        k = DequantizeLinear(w, s, wz); y = Conv(t, k)"""
    monkeypatch.setattr(calls, "MAX_MODEL_BYTES", 200)
    assert kinds(rc.compile(rc.from_onnx(quantised(body)))) == ["call", "raster", "call"]


@pytest.mark.parametrize("dtype", ["int8", "uint16"])
@pytest.mark.parametrize(("shape", "block"), [((), 0), ((5,), 0), ((2, 3, 3), 2)])
def test_scales_for_a_tensor_an_axis_and_blocks(shape, block, dtype):
    scale = np.asarray(2.0 ** np.rint(noise(*shape)), "float32")
    zero, given = np.asarray(noise(*shape, dtype=dtype)), {"axis": -2, "block_size": block}
    x = np.float32([np.nan, np.inf, -np.inf, 1e9, *np.arange(-13, 13) / 4]).reshape(2, 5, 3)  # with ties
    for op in "QuantizeLinear", "DequantizeLinear":
        proto, feed = Sample([x, scale, zero], given).model(op, 21)
        (x,), (expected,) = in_regionc(proto, feed), in_onnxruntime(proto, feed)
        assert_same_bits(x.ravel()[1:], expected.ravel()[1:])
        assert dtype != x.dtype or x.flat[0] == np.iinfo(dtype).min


def test_a_tensor_of_zeros_is_quantised_with_a_scale_of_one():
    y, scale, zero = in_regionc(*Sample([np.zeros(3, "float32")], {}, 3).model("DynamicQuantizeLinear", 11))
    assert (y.tolist(), scale, zero) == ([0, 0, 0], 1, 0)
