"""ONNX's own node cases, with no help from onnxruntime."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from regionc.onnx import backend
from tests.support import BACKENDS

MOVEMENT = "Tile Transpose Reshape Flatten Squeeze Unsqueeze Slice Concat Split Pad Expand DepthToSpace SpaceToDepth"
SELECTING = "Gather GatherND GatherElements ScatterND ScatterElements Trilu ReverseSequence CenterCropPad"
SAMPLING = "Resize Col2Im MaxPool AveragePool GridSample"
ARITHMETIC = """Add Sub Mul Div Neg Abs Sqrt Exp Log Tanh Reciprocal Sin Cos Sign Floor Ceil Round Less
GreaterOrEqual IsNaN Where And Xor Not BitwiseAnd BitwiseNot BitShift Relu LeakyRelu Sigmoid Min
Max Sum Mean Mod Clip Erf Gelu"""


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize("op", f"{MOVEMENT} {SELECTING} {SAMPLING} {ARITHMETIC}".split())
def test_node_cases(cases, op, executor):
    chosen = [case for case in cases if case.model.graph.node[0].op_type == op]
    assert chosen
    for case in chosen:
        prepared = backend.prepare(case.model, delegate=False, backend=executor)
        for inputs, outputs in case.data_sets:
            for actual, expected in zip(prepared.run(list(map(as_array, inputs))), outputs, strict=True):
                if op in MOVEMENT.split() or actual.dtype.kind != "f":
                    np.testing.assert_array_equal(actual, as_array(expected), case.name, strict=True)
                else:
                    np.testing.assert_allclose(actual, expected, case.rtol, case.atol, err_msg=case.name, strict=True)
