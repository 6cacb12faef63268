"""A small graph for every kind of op, and for every public function that NumPy lacks."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import regionc as rc
from regionc.graph.graph import apply
from regionc.ops.pool import MaxPool, MaxPoolIndices
from regionc.ops.render.grid_sample import GridSample
from regionc.ops.sliding import slides
from regionc.ops.special import Erf
from tests.support import graph_of, iota, noise

X, IMAGE, PIXELS = noise(5, 7), noise(2, 4, 6, 8), noise(6, 10, 3, dtype="uint8")
UV, TEXELS = noise(1, 5, 7, 2, seed=1), noise(1, 4, 8, 3)
POINTS = np.concatenate([noise(9, 3) / 2, np.ones((9, 1), "f4")], 1)
COLOURS, CONICS = abs(noise(9, 4, seed=2)), np.tile(np.array([0.3, 0.1, 0.4, 0.7], "f4"), (9, 1))
TURNS, TILT = np.eye(2, 3) + noise(2, 2, 3) / 4, np.eye(3) + noise(3, 3) / 32
BOXES = np.array([[1, 0, 9, 4], [2.5, 1.25, 6, 7.5], [-1, 2, 3, 5]], "f4")
WINDOW = slides({2: 6, 3: 8}, (2, 3), (2, 1), 1, (1, 0, 1, 2))
OPTIONS = {"strides": (2, 1), "dilations": (1, 2), "padding": "same"}


def backwards(x):
    return rc.ops.raster([rc.Region(x, (1, 5, 7), rc.View(34, (0, -7, -1)), rc.View(1, (0, 8, 1)))], (5, 8))


def framed(x, view=lambda y: y):
    y = np.zeros_like(x)
    result = view(y)
    y[1:-1, 1:-1] = x[:-2, 2:]
    return result


def drawn(positions, colours):
    return rc.render.rasterize(positions, iota(3, 3), (9, 11), [colours])


SAMPLES = {
    "transpose": (np.transpose, X),
    "reshape": (lambda x: x.reshape(7, 5), X),
    "tile": (lambda x: np.tile(x, (2, 3)), X),
    "repeat": (lambda x: x.repeat([1, 0, 2, 3, 1], 0), X),
    "broadcast": (lambda x: np.broadcast_to(x, (2, 5, 7)), X),
    "slice": (lambda x: x[1:, ::-2], X),
    "diagonal": (lambda x: x.diagonal(1), X),
    "concatenate": (lambda x, y: np.concatenate([x, y]), X, X + 1),
    "roll": (lambda x: np.roll(x, 2, 1), X),
    "pad": (lambda x: np.pad(x, (1, 2)), X),
    "pad_reflect": (lambda x: np.pad(x, (1, 2), "reflect"), X),
    "windows": (lambda x: sliding_window_view(x, (2, 3)), X),
    "take": (lambda x: x[[3, 0, 0, 4]], X),
    "gather": (lambda x, i: x[i], X, iota(4)),
    "dynamic_slice": (lambda x, starts: rc.ops.dynamic_slice(x, starts, (3, 4)), X, iota(2)),
    "raster": (backwards, X),
    "assign": (framed, X),
    "view": (lambda x: framed(x, lambda y: y[::2].T), X),
    "tanh": (np.tanh, X),
    "cast": (lambda x: x.astype("f2"), X),
    "where": (lambda x, y: np.where(y, x, 2), X, noise(5, 7, dtype="bool")),
    "complex": (lambda x, y: (x + 1j * y)[::2].conj(), X, noise(5, 7, seed=1)),
    "bitcast": (lambda x: x.view("i2"), X),
    "sum": (lambda x: x.sum(0), X),
    "erf": (partial(apply, Erf()), X),
    "matmul": (np.matmul, IMAGE, noise(4, 8, 5, seed=1)),
    "einsum": (partial(np.einsum, "ij,kj,kl->li"), X, noise(6, 7, seed=1), noise(6, 3, seed=2)),
    "sort": (lambda x: np.sort(x.T), X),
    "median": (lambda x: np.median(x, 0), X),
    "scan": (lambda x: np.cumsum(x[..., None], 0).T, X),
    "conv": (partial(rc.ops.conv, groups=2, **OPTIONS), IMAGE, noise(6, 2, 2, 3, seed=1)),
    "conv_transpose": (partial(rc.ops.conv_transpose, **OPTIONS), IMAGE, noise(4, 3, 3, 2, seed=1)),
    "max_pool_indices": (lambda x: apply(MaxPoolIndices(WINDOW), x, apply(MaxPool(WINDOW), x)), IMAGE),
    "grid_sample": (partial(apply, GridSample("cubic", "mirror", False)), IMAGE[:1], UV),
    "depth_to_space": (lambda x: rc.ops.depth_to_space(x, 2), noise(1, 8, 2, 3)),
    "space_to_depth": (lambda x: rc.ops.space_to_depth(x, 2, mode="CRD", layout="NHWC"), IMAGE),
    "space_to_batch": (lambda x: rc.ops.space_to_batch(x, (2, 3), [(1, 1), (0, 3)]), IMAGE),
    "batch_to_space": (lambda x: rc.ops.batch_to_space(x, (2, 3), [(1, 0), (0, 2)]), noise(12, 2, 3, 2)),
    "pack_channels": (lambda x: rc.ops.pack_channels(x, 3), IMAGE),
    "unpack_channels": (lambda x: rc.ops.unpack_channels(x, 30), IMAGE),
    "im2col": (lambda x: rc.ops.im2col(x, 2, **OPTIONS), IMAGE),
    "col2im": (lambda x: rc.ops.col2im(x, (3, 4), 2, **OPTIONS), noise(2, 8, 8)),
    "max_pool": (lambda x: rc.ops.max_pool(x, 2, **OPTIONS), IMAGE),
    "average_pool": (lambda x: rc.ops.average_pool(x, 3, padding=1, ceil_mode=True), IMAGE),
    "adaptive_average_pool": (lambda x: rc.ops.adaptive_average_pool(x, (4, 5)), IMAGE),
    "dilation2d": (partial(rc.ops.dilation2d, **OPTIONS), IMAGE, noise(4, 2, 3)),
    "erosion2d": (partial(rc.ops.erosion2d, layout="NHWC"), IMAGE, noise(2, 3, 8)),
    "scatter": (partial(rc.ops.scatter, reduction="sum"), X, iota(3, 7) % 4, noise(3, 7)),
    "reverse_sequence": (rc.ops.reverse_sequence, X, iota(7) % 6),
    "resize_nearest": (lambda x: rc.ops.resize(x, (8, 4)), X),
    "resize": (lambda x: rc.ops.resize(x, (8, 3), mode="cubic", antialias=True), X),
    "interp3d": (lambda x: rc.ops.interp3d(x, (3, 7, 5), mode="linear", offset=0.25), IMAGE[None]),
    "convert": (lambda x: rc.image.convert(x, "nv21", "bgra"), PIXELS[..., 0]),
    "convert yuyv": (lambda x: rc.image.convert(x, "yuyv", "rgb"), PIXELS[..., :2]),
    "convert p010": (lambda x: rc.image.convert(x, "p010", "rgb"), PIXELS[..., 0].astype("u2") * 257),
    "image resize": (lambda x: rc.image.resize(x, (6, 4), format="i420"), PIXELS[..., 0]),
    "area resize": (lambda x: rc.image.resize(x, (4, 3), mode="area"), PIXELS),
    "area growing": (lambda x: rc.image.resize(x, (4, 14), format="yuyv", mode="area"), PIXELS[..., :2]),
    "rotate": (lambda x: rc.image.rotate(x, 90), PIXELS),
    "flip": (lambda x: rc.image.flip(x, "horizontal", format="nv12"), PIXELS[..., 0]),
    "crop": (lambda x: rc.image.crop(x, 1, 2, 3, 5), PIXELS),
    "letterbox": (lambda x: rc.image.letterbox(x, (9, 7), fill=(1, 2, 3)), PIXELS),
    "warp": (lambda x, m: rc.image.warp(x, m, (7, 9), fill=(1, 2, 3)), PIXELS, TURNS),
    "warp nearest": (lambda x, m: rc.image.warp(x, m, (7, 9), mode="nearest", fill=9), PIXELS, TILT),
    "crop_resize": (lambda x, boxes: rc.image.crop_resize(x, boxes, (5, 7)), PIXELS, BOXES),
    "to_tensor": (lambda x: rc.image.to_tensor(x, (1, 2, 3), 0.1), PIXELS),
    "texture": (
        lambda tex, uv, da: rc.render.texture(tex, uv, filter="linear-mipmap-linear", boundary="mirror", uv_da=da),
        *(TEXELS, UV, noise(1, 5, 7, 4) / 4),
    ),
    "cube": (rc.render.texture, noise(1, 6, 4, 4, 2), noise(1, 5, 7, 3)),
    "mipmaps": (rc.render.mipmaps, TEXELS),
    "texture_grad": (lambda grad, uv: rc.render.texture_grad(grad, uv, TEXELS.shape), noise(1, 5, 7, 3), UV),
    "rasterize": (drawn, POINTS[None], COLOURS),
    "rasterize_points": (lambda x, c: rc.render.rasterize_points(x, 1.5, (9, 11), [c]), POINTS[None], COLOURS),
    "depth_sort": (rc.render.depth_sort, abs(POINTS[:, :3]), np.eye(4, dtype="f4")),
    "setup_splats": (partial(rc.render.setup_splats, size=(9, 11)), POINTS, COLOURS[:, 0], COLOURS, CONICS),
    "blend_splats": (partial(rc.render.blend_splats, 8, size=(9, 11)), abs(POINTS) * 8, COLOURS, CONICS),
}


def sample(name):
    """A graph and its inputs."""
    function, *arrays = SAMPLES[name]
    return graph_of(function, *arrays), {f"x{k}": array for k, array in enumerate(arrays)}
