"""ONNX's own node cases, with no help from onnxruntime."""

import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases

from regionc.onnx import backend
from tests.support import BACKENDS

MOVEMENT = "Tile Transpose Reshape Flatten Squeeze Unsqueeze Slice Concat Split Pad Expand DepthToSpace SpaceToDepth"


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [case for case in collect_testcases(None) if len(case.model.graph.node) == 1]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@pytest.mark.parametrize("executor", BACKENDS)
@pytest.mark.parametrize("op", MOVEMENT.split())
def test_node_cases(cases, op, executor):
    chosen = [case for case in cases if case.model.graph.node[0].op_type == op]
    assert chosen
    for case in chosen:
        prepared = backend.prepare(case.model, delegate=False, backend=executor)
        for inputs, outputs in case.data_sets:
            for actual, expected in zip(prepared.run(list(map(as_array, inputs))), outputs, strict=True):
                np.testing.assert_array_equal(actual, as_array(expected), case.name, strict=True)
