"""ONNX's own node cases."""

import random
import re
from functools import partial

import numpy as np
import onnx
import pytest

from regionc.onnx import backend
from tests.onnx.node_cases import all_cases, as_array, failure, in_onnxruntime, in_regionc, is_of_tensors
from tests.support import BACKENDS

MOVEMENT = "Tile Transpose Reshape Flatten Squeeze Unsqueeze Slice Concat Split Pad Expand DepthToSpace SpaceToDepth"
SELECTING = "Gather GatherND GatherElements ScatterND ScatterElements Trilu ReverseSequence CenterCropPad"
SAMPLING = "Resize Col2Im MaxPool AveragePool GridSample"
ARITHMETIC = """Add Sub Mul Div Neg Abs Sqrt Exp Log Tanh Reciprocal Sin Cos Sign Floor Ceil Round Less
GreaterOrEqual IsNaN Where And Xor Not BitwiseAnd BitwiseNot BitShift Relu LeakyRelu Sigmoid Min
Max Sum Mean Mod Clip Erf Gelu"""
REVISED = "resize_downsample_scales_.*_align_corners|averagepool_3d_dilations_large_count_include_pad_is_1"
"""Cases whose expected values differ between onnx 1.19 and 1.24. regionc gives the later ones."""
IS_OLD_ONNX = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 24)


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize("op", f"{MOVEMENT} {SELECTING} {SAMPLING} {ARITHMETIC}".split())
def test_node_cases_pass_with_no_help_from_onnxruntime(op, executor):
    chosen = [case for case in all_cases() if [node.op_type for node in case.model.graph.node] == [op]]
    chosen = [case for case in chosen if not (IS_OLD_ONNX and re.search(REVISED, case.name))]
    assert chosen
    for case in chosen:
        prepared = backend.prepare(case.model, delegate=False, backend=executor)
        for inputs, outputs in case.data_sets:
            for actual, expected in zip(prepared.run(list(map(as_array, inputs))), outputs, strict=True):
                if op in MOVEMENT.split() or actual.dtype.kind != "f":
                    np.testing.assert_array_equal(actual, as_array(expected), case.name, strict=True)
                else:
                    np.testing.assert_allclose(actual, expected, case.rtol, case.atol, err_msg=case.name, strict=True)


LAYERS = """MatMul Gemm Einsum Conv ConvTranspose MatMulInteger ConvInteger QLinearMatMul QLinearConv QuantizeLinear
DequantizeLinear DynamicQuantizeLinear LayerNormalization RMSNormalization BatchNormalization InstanceNormalization
GroupNormalization LpNormalization LRN Softmax LogSoftmax Hardmax ArgMax ArgMin ReduceLogSumExp LpPool CumSum OneHot
Attention RotaryEmbedding NegativeLogLikelihoodLoss AffineGrid"""


@pytest.mark.parametrize("op", LAYERS.split())
def test_the_cases_of_a_layer_pass_with_no_help_from_onnxruntime(op):
    """At most 6 of those in NumPy's own dtypes. `python -m tests.onnx.node_cases` runs all."""
    run = partial(in_regionc, delegate=False, executor="numpy")
    cases = [case for case in all_cases() if [node.op_type for node in case.model.graph.node] == [op]]
    cases = [case for case in cases if is_of_tensors(case) and not re.search("bf|e4m3|e5m2|float4|float8", case.name)]
    chosen = random.Random(0).sample(sorted(cases, key=lambda case: case.name), min(6, len(cases)))
    assert chosen
    assert not {case.name: why for case in chosen if (why := failure(case, run))}


def test_what_passes_in_onnxruntime_passes_through_regionc():
    """A share of the cases, and those that are hardest on the importer. `python -m tests.onnx.node_cases` runs all."""
    cases = sorted(filter(is_of_tensors, all_cases()), key=lambda case: case.name)
    hard = [case for case in cases if re.search("affine_grid|scan|small_log_probability|upsample", case.name)]
    chosen = [case for case in hard + random.Random(0).sample(cases, 150) if not failure(case, in_onnxruntime)]
    assert len(chosen) > 50
    run = partial(in_regionc, executor="numpy")
    assert not {case.name: why for case in chosen if (why := failure(case, run))}
