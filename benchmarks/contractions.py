"""Time regionc against NumPy and torch on products and convolutions."""

from functools import partial
from typing import NamedTuple

import numpy as np
from contestants import THREADS
from numpy.lib.stride_tricks import sliding_window_view
from table import Case

import regionc as rc

TOLERANCES = {"float32": 1e-5, "float64": 1e-13}
"""As parts of the largest element: each library adds in its own order."""


class Layer(NamedTuple):
    """A convolution of an NCHW image, padded by half its kernel."""

    image: tuple[int, int, int, int]
    filters: int
    kernel: int
    stride: int = 1
    groups: int = 1

    @property
    def padding(self):
        return self.kernel // 2


def normal(dtype, *shapes):
    rng = np.random.default_rng(0)
    return tuple(rng.standard_normal(shape, dtype) for shape in shapes)


def agree(theirs, ours):
    if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        return False
    return np.abs(theirs - ours).max() <= TOLERANCES[ours.dtype.name] * np.abs(theirs).max()


def in_torch(function, arrays):
    import torch

    torch.set_num_threads(THREADS)
    return partial(function, torch, *map(torch.from_numpy, arrays))


def case(ours, arguments, numpy, torch):
    return Case(rc.jit(ours, threads=THREADS), arguments, {"NumPy": lambda: numpy, "torch": torch}, agree)


def product(shapes, dtype):
    a, b = normal(dtype, *shapes)
    torch = partial(in_torch, lambda _, a, b: a @ b, (a, b))
    return case(lambda a, b: a @ b, (a, b), lambda: a @ b, torch)


def einsum(subscripts, shapes, dtype):
    a, b = normal(dtype, *shapes)
    numpy = partial(np.einsum, subscripts, a, b, optimize=True)  # or it would not use BLAS
    torch = partial(in_torch, lambda torch, a, b: torch.einsum(subscripts, a, b), (a, b))
    return case(lambda a, b: np.einsum(subscripts, a, b), (a, b), numpy, torch)


def im2col_product(layer, x, weight):
    """NumPy has no convolution of images, and this gives the work to its BLAS."""
    if layer.padding:
        x = np.pad(x, [(0, 0), (0, 0), (layer.padding,) * 2, (layer.padding,) * 2])
    windows = sliding_window_view(x, weight.shape[2:], (2, 3))[:, :, :: layer.stride, :: layer.stride]
    batch, _, height, width = windows.shape[:4]
    columns = windows.transpose(0, 1, 4, 5, 2, 3).reshape(batch, layer.groups, -1, height * width)
    rows = weight.reshape(layer.groups, layer.filters // layer.groups, -1)
    return (rows @ columns).reshape(batch, layer.filters, height, width)


def convolution(layer, dtype):
    channels = layer.image[1] // layer.groups
    x, weight = normal(dtype, layer.image, (layer.filters, channels, layer.kernel, layer.kernel))

    def ours(x):
        return rc.ops.conv(x, weight, strides=layer.stride, padding=layer.padding, groups=layer.groups)

    def conv2d(torch, x, weight):
        return torch.nn.functional.conv2d(x, weight, stride=layer.stride, padding=layer.padding, groups=layer.groups)

    return case(ours, (x,), partial(im2col_product, layer, x, weight), partial(in_torch, conv2d, (x, weight)))


def large_product(dtype, odd):
    return product([(1021, 1031), (1031, 1019)] if odd else [(1024, 1024), (1024, 1024)], dtype)


def matrix_vector(dtype, odd):
    return product([(4093, 4099), (4099,)] if odd else [(4096, 4096), (4096,)], dtype)


def small_products(dtype, odd):
    return product([(4099, 13, 17), (4099, 17, 11)] if odd else [(4096, 16, 16), (4096, 16, 16)], dtype)


def attention_scores(dtype, odd):
    shape = (3, 251, 13, 61) if odd else (4, 256, 12, 64)
    return einsum("bqhd,bkhd->bhqk", [shape, shape], dtype)


def interleaved_axes(dtype, odd):
    shapes = [(31, 29, 37, 23), (23, 41, 29, 19)] if odd else [(32, 32, 32, 32), (32, 32, 32, 32)]
    return einsum("aibj,jcid->abcd", shapes, dtype)


def colour_matrix(dtype, odd):
    return product([(1087, 1913, 3) if odd else (1080, 1920, 3), (3, 3)], dtype)


def conv_1x1(dtype, odd):
    return convolution(Layer((1, 251, 53, 59), 127, 1) if odd else Layer((1, 256, 56, 56), 128, 1), dtype)


def conv_3x3(dtype, odd):
    return convolution(Layer((1, 61, 53, 59), 67, 3) if odd else Layer((1, 64, 56, 56), 64, 3), dtype)


def conv_strided(dtype, odd):
    image, filters = ((1, 61, 113, 109), 127) if odd else ((1, 64, 112, 112), 128)
    return convolution(Layer(image, filters, 3, stride=2), dtype)


def conv_grouped(dtype, odd):
    image, filters, groups = ((1, 7 * 29, 53, 59), 7 * 37, 7) if odd else ((1, 256, 56, 56), 256, 8)
    return convolution(Layer(image, filters, 3, groups=groups), dtype)


def conv_depthwise(dtype, odd):
    image = (1, 139, 113, 109) if odd else (1, 128, 112, 112)
    return convolution(Layer(image, image[1], 3, groups=image[1]), dtype)


PRODUCTS = large_product, matrix_vector, small_products, attention_scores, interleaved_axes, colour_matrix
CONVOLUTIONS = conv_1x1, conv_3x3, conv_strided, conv_grouped, conv_depthwise
WORKLOADS = {
    f"{workload.__name__}_{dtype}": partial(workload, dtype)
    for dtype in TOLERANCES
    for workload in (*PRODUCTS, *CONVOLUTIONS)
}
