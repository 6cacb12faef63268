"""Pooling and GridSample at the edges of what they take."""

import numpy as np
import onnxruntime
import pytest

import regionc as rc
from tests import support
from tests.onnx.models import model
from tests.support import iota


def outputs(proto, **inputs):
    plan = rc.compile(rc.from_onnx(proto, delegate=False))
    return [plan.run(inputs, backend=backend)["y"] for backend in support.BACKENDS]


def sampled(padding, mode, coordinates):
    attributes = f'mode = "{mode}", padding_mode = "{padding}", align_corners = 1'
    text = f"g (float[1, 1, 1, 3] x, float[1, 1, {len(coordinates)}, 2] at) => (float[?, ?, ?, ?] y)"
    proto = model(f"{text} {{ y = GridSample<{attributes}>(x, at) }}", opset=20)
    inputs = {"x": np.array([[[[6, 5, 4]]]], "f4"), "at": np.array([[[[c, 0] for c in coordinates]]], "f4")}
    report = rc.verify(rc.from_onnx(proto), inputs=inputs)
    assert "FAILED  native executor against the ops" not in str(report)
    return [y.ravel().tolist() for y in outputs(proto, **inputs)]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(("padding", "values"), [("border", [4, 6]), ("zeros", [0, 0]), ("reflection", [6, 6])])
def test_an_infinite_coordinate_is_outside(padding, mode, values):
    assert all(y == values for y in sampled(padding, mode, [np.inf, -np.inf]))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["border", "zeros", "reflection"])
def test_a_coordinate_of_nan_counts_as_minus_one(padding, mode):
    assert all(y == [6] for y in sampled(padding, mode, [np.nan]))


def pool(op, stride, extra=""):
    attributes = f"kernel_shape = [7, 7], strides = [{stride}, {stride}]{extra}"
    return model(f"g (float[1, 1, 5, 5] x) => (float[?, ?, ?, ?] y) {{ y = {op}<{attributes}>(x) }}")


def test_an_average_over_more_than_the_image():
    assert all(y.tolist() == [[[[12]]]] for y in outputs(pool("AveragePool", 7), x=iota(1, 1, 5, 5, dtype="f4")))


@pytest.mark.parametrize("op", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("stride", [2, 3, 7])
@pytest.mark.parametrize("extra", ["", ", ceil_mode = 1", ', auto_pad = "VALID"', ", pads = [1, 0, 0, 1]"])
def test_a_kernel_that_overhangs_is_as_in_onnxruntime(op, stride, extra):
    proto, x = pool(op, stride, extra), iota(1, 1, 5, 5, dtype="f4")
    (expected,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": x})
    for y in outputs(proto, x=x):
        np.testing.assert_array_equal(y, expected, strict=True)


def test_a_kernel_that_overhangs_by_two_strides_is_refused():
    with pytest.raises(rc.RegioncError, match="spans 7 does not fit axis 2"):
        rc.from_onnx(pool("MaxPool", 1))
