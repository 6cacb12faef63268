"""Convolutions against SciPy, ONNX's reference and torch."""

import random
from functools import partial
from math import prod

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from scipy import signal

import regionc as rc
from regionc.ops import conv, conv_transpose
from tests.support import assert_close, assert_equal, check, contractions, graph_of, noise, phantom, whole_numbers


def spaced(x, steps):
    """With `step - 1` zeros between neighbours."""
    result = np.zeros([(n - 1) * step + 1 for n, step in zip(x.shape, steps, strict=True)], np.int64)
    result[tuple(slice(None, None, step) for step in steps)] = x
    return result


def scipy_conv(x, weight, strides, dilations, padding, groups):
    def plane(image, o):
        own = np.split(image, groups)[o // (len(weight) // groups)].astype(np.int64)
        pairs = zip(own, weight[o], strict=True)
        whole = sum(signal.correlate(np.pad(c, padding), spaced(w, dilations), "valid", "direct") for c, w in pairs)
        return whole[tuple(slice(None, None, stride) for stride in strides)]

    return np.array([[plane(image, o) for o in range(len(weight))] for image in x])


def scipy_conv_transpose(x, weight, strides, dilations, padding, groups, output_padding):
    def plane(image, group, o):
        pairs = zip(np.split(image, groups)[group], np.split(weight, groups)[group][:, o], strict=True)
        whole = sum(signal.convolve(spaced(c, strides), spaced(w, dilations), "full", "direct") for c, w in pairs)
        kept = (slice(9 + a, -9 - b + extra) for (a, b), extra in zip(padding, output_padding, strict=True))
        return np.pad(whole, 9)[tuple(kept)]

    return np.array([[plane(image, *place) for place in np.ndindex(groups, weight.shape[1])] for image in x])


def random_case(seed):
    """A function of the input, the weight and the bias; those; and its result."""
    rng = random.Random(seed)
    rank, groups, inputs, outputs = (
        rng.choice([1, 1, 2, 2, 3]),
        rng.randint(1, 3),
        rng.choice([1, 5]),
        rng.randint(1, 3),
    )

    def each(*choices):
        return rng.choices(choices[: 5 - rank], k=rank)

    kernel, dtype = each(3, 2, 1, 4), rng.choice(["f4", "f4", "f8", "f2", "i1", "i4"])
    options = {"strides": each(2, 1, 3, 4), "dilations": each(1, 2, 1, 3), "groups": groups}
    if seed % 2:
        op, oracle, space = conv_transpose, scipy_conv_transpose, each(3, 4, 5, 6)
        weight = whole_numbers(groups * inputs, outputs, *kernel, dtype=dtype, seed=1)
        options["padding"] = list(zip(each(1, 0, -2, 2), each(-1, 1, 0, 2), strict=True))
        options["output_padding"] = each(0, 1, 0, 5)
    else:
        op, oracle, space = conv, scipy_conv, [rng.randint(5, 7) + 5 * (rank == 1) for _ in kernel]
        weight = whole_numbers(groups * outputs, inputs, *kernel, dtype=dtype, seed=1)
        options["padding"] = list(zip(each(0, 1, 5, 2), each(2, 0, 1, 3), strict=True))
    x = whole_numbers(rng.randint(1, 2), groups * inputs, *space, dtype=dtype)
    bias = whole_numbers(groups * outputs, dtype=dtype, seed=2)
    expected = (oracle(x, weight, **options) + bias.reshape(-1, *[1] * rank)).astype(dtype)
    if rng.random() < 0.5:
        x, expected = (np.ascontiguousarray(np.moveaxis(array, 1, -1)) for array in (x, expected))
        options["layout"] = "NHWC"
    return partial(op, **options), [x, weight, bias], expected


@pytest.mark.parametrize("seed", range(12))
def test_every_executor_agrees_with_scipy(seed):
    function, arrays, expected = random_case(seed)
    check(function, *arrays, expected=expected, same=assert_equal)


@pytest.mark.parametrize("seed", range(12, 60))
def test_the_geometry_and_the_meanings_agree_with_scipy(seed):
    function, arrays, expected = random_case(seed)
    graph, inputs = graph_of(function, *arrays), {f"x{k}": array for k, array in enumerate(arrays)}
    assert_equal(rc.compile(graph).run(inputs, backend="numpy")["y0"], expected)
    (claim,) = graph._claims
    assert_equal(claim.meaning(**claim.kwargs | dict(zip(["x", "weight", "bias"], arrays, strict=True))), expected)


@pytest.mark.parametrize(("op", "name"), [(conv, "Conv"), (conv_transpose, "ConvTranspose")])
@pytest.mark.parametrize(("padding", "auto_pad"), [("same", "SAME_UPPER"), ("same_lower", "SAME_LOWER")])
def test_same_padding_is_onnx_s(op, name, padding, auto_pad):
    x, weight = noise(2, 2, 2, 2), noise(2, 2, 3, 4, seed=1)
    node = helper.make_node(name, ["x", "w"], ["y"], auto_pad=auto_pad, strides=[2, 1])
    (expected,) = ReferenceEvaluator(node).run(None, {"x": x, "w": weight})
    graph = graph_of(partial(op, strides=(2, 1), padding=padding), x, weight)
    assert_close(rc.compile(graph).run({"x0": x, "x1": weight}, backend="numpy")["y0"], expected)
    assert rc.verify(graph, backend="numpy")


@pytest.mark.parametrize("kernel", [1, 2, 5])
def test_the_transpose_is_the_adjoint(kernel):
    options = {"strides": 3, "padding": "same", "groups": 2}
    x, y, weight = whole_numbers(1, 4, 12), whole_numbers(1, 6, 4, seed=1), whole_numbers(6, 2, kernel, seed=2)
    assert np.vdot(conv(x, weight, **options), y) == np.vdot(x, conv_transpose(y, weight, **options))


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_against_torch(rank):
    torch = pytest.importorskip("torch")
    x, weight, bias = noise(2, 6, *[7, 6, 5][:rank]), noise(6, 3, *[3, 2, 2][:rank], seed=1), noise(6, seed=2)
    for op, name, more in (conv, "conv", {}), (conv_transpose, "conv_transpose", {"output_padding": 1}):
        theirs = getattr(torch.nn.functional, f"{name}{rank}d")
        expected = theirs(*map(torch.from_numpy, (x, weight, bias)), stride=2, padding=1, groups=2, **more)
        assert_close(op(x, weight, bias, strides=2, padding=1, groups=2, **more), expected.numpy())


@pytest.mark.parametrize("op", [conv, conv_transpose])
@pytest.mark.parametrize(("x", "weight"), [((0, 2, 4), (2, 2, 3)), ((1, 0, 4), (0, 0, 3)), ((1, 2, 0), (2, 2, 3))])
def test_empty_tensors(op, x, weight):
    assert rc.verify(graph_of(partial(op, padding="same", strides=2), noise(*x), noise(*weight)))


def test_with_no_input_channels_the_result_is_the_bias():
    check(conv, noise(1, 0, 4), noise(2, 0, 3), np.array([1, 2], "f4"), expected=np.array([[[1, 1], [2, 2]]], "f4"))


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_convolution_is_one_contraction_that_reads_its_weights_as_they_lie(groups, layout):
    function = partial(conv, padding=1, groups=groups, layout=layout)
    (nest,) = contractions(rc.compile(graph_of(function, noise(1, 8, 8, 8), noise(8, 8 // groups, 3, 3))))
    assert nest.formula.contraction.right.buffer == "x1"


def test_a_transposed_convolution_multiplies_no_inserted_zero():
    function = partial(conv_transpose, strides=2, padding="same", layout="NHWC")
    nests = contractions(rc.compile(graph_of(function, phantom(1, 9, 9, 8, dtype="f4"), noise(8, 5, 3, 3))))
    assert sum(prod(nest.counts) for nest in nests) == 9 * 9 * 8 * 5 * 3 * 3


@pytest.mark.parametrize(
    ("op", "weight", "options", "message"),
    [
        (conv, (6, 3, 3), {}, "has 4 channels, but the weight is for 3"),
        (conv, (5, 2, 3), {"groups": 2}, "2 groups do not divide the weight's 5 output channels"),
        (conv, (6, 4, 3), {"groups": 0}, "groups must be 1 or more"),
        (conv, (6, 4), {}, "expected a weight of rank 3"),
        (conv, (6, 4, 9), {}, "spans 9 does not fit axis 2"),
        (conv, (6, 4, 3), {"padding": -1}, "must not be negative"),
        (conv, (6, 4, 3), {"bias": np.ones(4)}, r"expected a bias of shape \(6,\)"),
        (conv, (6, 4, 3), {"layout": "CHW"}, "layout must have"),
        (conv_transpose, (6, 4, 3), {}, "has 4 channels, but the weight is for 6"),
        (conv_transpose, (4, 1, 3), {"groups": 3}, "3 groups do not divide the 4 input channels"),
        (conv_transpose, (4, 1, 3), {"padding": 5}, "more than the 9 results along axis 2"),
        (conv_transpose, (4, 1, 3), {"output_padding": (1, 1)}, "an output_padding for each"),
        (conv_transpose, (4, 1, 3), {"strides": 0}, "expected strides"),
    ],
)
def test_what_does_not_fit_is_refused(op, weight, options, message):
    with pytest.raises(rc.RegioncError, match=message):
        op(noise(1, 4, 7), noise(*weight), **options)


def test_too_many_phases_are_refused():
    with pytest.raises(rc.RegioncError, match="limit of 16,384"):
        conv_transpose(noise(1, 2, 4, 4), noise(2, 1, 3, 3), strides=10**6)
