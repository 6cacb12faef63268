"""Morphology against SciPy and its definition; pooling and columns against onnxruntime, ONNX and torch."""

import random
import tracemalloc

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper
from onnx.reference import ReferenceEvaluator
from scipy import ndimage

import regionc as rc
from regionc.ops import average_pool, col2im, dilation2d, erosion2d, im2col, max_pool
from tests.seeds import seeds
from tests.support import BACKENDS, assert_close, check, graph_of, noise, phantom


@pytest.mark.parametrize("kernel", [(1, 1), (3, 5), (7, 3), (21, 3)])
def test_morphology_against_scipy(kernel):
    x, weight = noise(2, 3, 19, 45) - 5, noise(3, *kernel, seed=1)
    pairs = [(image, w[::-1, ::-1]) for batch in x for image, w in zip(batch, weight, strict=True)]
    for ours, theirs, border in (dilation2d, ndimage.grey_dilation, -np.inf), (erosion2d, ndimage.grey_erosion, np.inf):
        expected = np.reshape([theirs(i, structure=w, mode="constant", cval=border) for i, w in pairs], x.shape)
        check(lambda x, w, op=ours: op(x, w, padding="same"), x, weight, expected=expected, same=assert_close)
        last = ours(x.transpose(0, 2, 3, 1), weight.transpose(1, 2, 0), padding="same", layout="NHWC")
        assert_close(last, expected.transpose(0, 2, 3, 1))


@pytest.mark.parametrize("seed", seeds(20, of=40))
def test_dilation_against_its_definition(seed):
    rng = random.Random(seed)
    dtype = rng.choice(["f4", "f8", "f2", "u1", "i2"])
    x = noise(2, 2, rng.randint(5, 9), rng.randint(5, 40), dtype=dtype)
    weight = noise(2, rng.randint(1, 3), rng.randint(1, 3), dtype=dtype, seed=1)
    (sy, sx), (dy, dx) = ([rng.randint(1, top) for _ in "yx"] for top in (3, 2))
    top, bottom, left, right = padding = [rng.randint(0, 4) for _ in range(4)]
    rows = (x.shape[2] + top + bottom - (weight.shape[1] - 1) * dy - 1) // sy + 1
    columns = (x.shape[3] + left + right - (weight.shape[2] - 1) * dx - 1) // sx + 1
    info = np.finfo(dtype) if x.dtype.kind == "f" else np.iinfo(dtype)
    expected = np.full((2, 2, rows, columns), info.min, "f8")
    for i, j, a, b in np.ndindex(rows, columns, *weight.shape[1:]):
        row, column = i * sy + a * dy - top, j * sx + b * dx - left
        if 0 <= row < x.shape[2] and 0 <= column < x.shape[3]:
            expected[..., i, j] = np.maximum(expected[..., i, j], x[..., row, column].astype("f8") + weight[:, a, b])

    def function(x):
        return dilation2d(x, weight, strides=(sy, sx), dilations=(dy, dx), padding=padding)

    check(function, x, expected=expected.clip(info.min, info.max).astype(dtype))
    assert rc.verify(graph_of(function, x), backend="numpy")


def test_same_padding_is_not_zero():
    row = np.array([[[[-9, -8, -1, -7, -6]]]], "f4")
    assert dilation2d(row, np.zeros((1, 1, 2)), padding="same").ravel().tolist() == [-8, -1, -1, -6, -6]


@pytest.mark.parametrize("backend", BACKENDS)
def test_memory_does_not_grow_with_the_kernel(backend):
    def peak(side):
        x = noise(1, 4, 200, 200)
        plan = rc.compile(graph_of(lambda x: dilation2d(x, noise(4, side, side), padding="same"), x))
        assert (plan.stats.steps, plan.stats.arena_bytes, plan.stats.scratch_bytes) == (1, 0, 0)
        plan.run({"x0": x}, backend=backend)
        tracemalloc.start()
        plan.run({"x0": x}, backend=backend)
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    assert peak(21) < 2 * peak(7)


def random_window(rng, axes):
    kernel = [rng.randint(1, 4) for _ in range(axes)]
    sides = [[rng.randint(0, k - 1) for k in kernel] for _ in "ba"]
    strides = [rng.randint(1, 3) for _ in kernel]
    return kernel, strides, sides[0] + sides[1], list(zip(*sides, strict=True))


@pytest.mark.parametrize("seed", seeds(24, of=60))
def test_pooling_against_onnxruntime(seed):
    rng = random.Random(seed)
    x = noise(2, 3, *(rng.randint(4, 20) for _ in range(1 + seed % 3)))
    kernel, strides, pads, padding = random_window(rng, x.ndim - 2)
    op, ours, options = (
        ("MaxPool", max_pool, {}) if seed % 2 else ("AveragePool", average_pool, {"count_include_pad": seed // 2 % 2})
    )
    options["ceil_mode"] = rng.randint(0, 1)
    outputs = ["y", "indices"][: 1 + seed % 2]
    node = helper.make_node(op, ["x"], outputs, kernel_shape=kernel, strides=strides, pads=pads, **options)
    graph = helper.make_graph(
        [node],
        "g",
        [helper.make_tensor_value_info("x", 1, x.shape)],
        list(map(helper.make_empty_tensor_value_info, outputs)),
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]
    check(
        lambda x: ours(x, kernel, strides=strides, padding=padding, **options), x, expected=expected, same=assert_close
    )
    last = ours(np.moveaxis(x, 1, -1), kernel, strides=strides, padding=padding, layout="NHWC", **options)
    assert_close(last, np.moveaxis(expected, 1, -1))
    assert rc.verify(rc.from_onnx(model, delegate=False))


@pytest.mark.parametrize("seed", seeds(12, of=24))
def test_col2im_against_onnx_and_im2col_as_its_transpose(seed):
    rng = random.Random(seed)
    size = [rng.randint(7, 11) for _ in range(1 + seed % 3)]
    kernel, strides, pads, padding = random_window(rng, len(size))
    options = {"strides": strides, "dilations": [rng.randint(1, 2) for _ in size]}
    x = noise(2, 2, *size, dtype="f8")
    columns = im2col(x, kernel, padding=padding, **options)
    y = noise(*columns.shape, dtype="f8", seed=1)
    node = helper.make_node("Col2Im", ["y", "size", "kernel"], ["x"], pads=pads, **options)
    (expected,) = ReferenceEvaluator(node).run(None, {"y": y, "size": np.array(size), "kernel": np.array(kernel)})
    check(lambda y: col2im(y, size, kernel, padding=padding, **options), y, expected=expected, same=assert_close)
    assert np.vdot(columns, y) == pytest.approx(np.vdot(x, expected))
    assert rc.verify(
        graph_of(lambda x: col2im(im2col(x, kernel, **options), size, kernel, **options), x), backend="numpy"
    )


def test_pooling_and_columns_against_torch():
    torch = pytest.importorskip("torch")
    x, functional = noise(2, 3, 14, 17), torch.nn.functional
    t = torch.from_numpy(x)
    assert_close(im2col(x, (2, 3), strides=2, padding=(1, 2)), functional.unfold(t, (2, 3), 1, (1, 2), 2).numpy())
    assert_close(
        max_pool(x, 3, dilations=2, padding=1, ceil_mode=True), functional.max_pool2d(t, 3, 3, 1, 2, True).numpy()
    )
    ours = average_pool(x, 3, strides=2, padding=1, ceil_mode=True, count_include_pad=True)
    assert_close(ours, functional.avg_pool2d(t, 3, 2, 1, True).numpy())


X, W = noise(1, 2, 4, 5), noise(2, 3, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dilation2d(X, W, strides=(0, 1)), r"strides as 1 or 2 integers from 1 to .*, got \(0, 1\)"),
        (lambda: dilation2d(X, W[:1]), r"weights \[2, kh, kw\] for 2 channels, got shape \(1, 3, 3\)"),
        (lambda: dilation2d(X, W, dilations=2), "spans 5 does not fit axis 2, whose extent with padding is 4"),
        (lambda: dilation2d(X, W, padding="full"), "got 'full'"),
        (lambda: dilation2d(X, W, padding=(1, 2, 3)), "padding as 1, 2 or 4 widths"),
        (lambda: erosion2d(X, W, layout="CHW"), "got 'CHW'"),
        (lambda: dilation2d(X.astype("u1"), W), "weights that uint8 can hold"),
        (lambda: max_pool(X[0, 0], 2), "a batch axis"),
        (lambda: max_pool(X, 0), "kernel as 1 or 2 integers"),
        (lambda: col2im(X[0], (4, 4), 2), r"columns of shape \[N, C · 4, 9\]"),
    ],
)
def test_bad_attributes_are_refused(call, message):
    with pytest.raises(rc.RegioncError, match=message):
        call()


@pytest.mark.parametrize("pool", [rc.ops.average_pool, rc.ops.max_pool])
@pytest.mark.parametrize(("kernel", "padding"), [(1001, "valid"), (1001, "same"), (900_001, "same")])
def test_a_long_window_on_a_long_axis_plans_in_little_memory(pool, kernel, padding):
    graph = graph_of(lambda x: pool(x, kernel, strides=1, padding=padding), phantom(1, 1, 10**6, dtype="f4"))
    tracemalloc.start()
    try:
        rc.compile(graph)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dilation", [1, 2])
def test_windows_whose_borders_are_too_large_for_a_table(dilation):
    x, kernel = noise(1, 1, 1500), 1001
    windows = sliding_window_view(
        np.pad(x, [(0, 0), (0, 0), (500 * dilation,) * 2], constant_values=np.nan), 1000 * dilation + 1, 2
    )
    options = {"strides": 1, "dilations": dilation, "padding": "same"}
    check(lambda x: rc.ops.max_pool(x, kernel, **options), x, expected=np.nanmax(windows[..., ::dilation], -1))
    mean = np.nanmean(windows[..., ::dilation].astype(float), -1).astype("f4")
    check(lambda x: rc.ops.average_pool(x, kernel, **options), x, expected=mean, same=assert_close)
