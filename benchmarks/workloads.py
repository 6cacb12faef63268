"""The workloads. Each is written once, against a small set of operations that every contestant supplies."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    chain: Callable
    shape: tuple
    odd_shape: tuple
    """Odd, prime and unaligned sizes, to show that speed carries over."""
    dtype: str = "float32"


def shifted_windows(xp, x):
    n, h, w, c = xp.shape(x)
    x = xp.reshape(xp.roll(xp.roll(x, -3, 1), -3, 2), (n, h // 7, 7, w // 7, 7, c))
    return xp.reshape(xp.transpose(x, (0, 1, 3, 2, 4, 5)), (n * (h // 7) * (w // 7), 49, c))


def focus(xp, x):
    return xp.concatenate([xp.every_other(x, row, column) for column in (0, 1) for row in (0, 1)], 1)


def patchify(xp, x):
    n, c, h, w = xp.shape(x)
    side = 16 if h % 16 == 0 else 13
    x = xp.transpose(xp.reshape(x, (n, c, h // side, side, w // side, side)), (0, 2, 4, 3, 5, 1))
    return xp.reshape(x, (n, (h // side) * (w // side), side * side * c))


def channel_shuffle(xp, x):
    n, c, h, w = xp.shape(x)
    x = xp.reshape(xp.roll(x, c // 2, 1), (n, 2, c // 2, h, w))
    return xp.reshape(xp.transpose(x, (0, 2, 1, 3, 4)), (n, c, h, w))


def repeat_kv(xp, x):
    n, length, heads, d = xp.shape(x)
    x = xp.reshape(xp.transpose(x, (0, 2, 1, 3)), (n, heads, 1, length, d))
    return xp.reshape(xp.broadcast(x, (n, heads, 4, length, d)), (n, 4 * heads, length, d))


def _transposing(*axes):
    return lambda xp, x: xp.transpose(x, axes)


MOVEMENT = [
    Workload("nchw_to_nhwc", _transposing(0, 2, 3, 1), (8, 64, 112, 112), (7, 61, 113, 109)),
    Workload("hwc_to_chw", _transposing(0, 3, 1, 2), (1, 1080, 1920, 3), (1, 1087, 1913, 3), "uint8"),
    Workload("transpose", _transposing(1, 0), (2048, 2048), (2039, 2053)),
    Workload("split_heads", _transposing(0, 2, 1, 3), (8, 512, 12, 64), (7, 509, 13, 61)),
    Workload("shifted_windows", shifted_windows, (8, 56, 56, 96), (7, 49, 77, 89)),
    Workload("pixel_shuffle", lambda xp, x: xp.pixel_shuffle(x, 2), (1, 12, 540, 960), (1, 12, 541, 953)),
    Workload("focus", focus, (4, 3, 640, 640), (5, 3, 586, 622)),
    Workload("patchify", patchify, (16, 3, 224, 224), (17, 3, 221, 247)),
    Workload("channel_shuffle", channel_shuffle, (32, 116, 28, 28), (31, 118, 29, 27)),
    Workload("repeat_kv", repeat_kv, (1, 1024, 8, 128), (1, 1021, 7, 127)),
    Workload("tile_rank6", lambda xp, x: xp.tile(x, (2, 3, 2, 2, 2, 3)), (4, 3, 8, 5, 8, 6), (5, 3, 7, 5, 7, 7)),
    Workload(
        "reflect_pad_nchw",
        lambda xp, x: xp.reflect_pad(xp.transpose(x, (0, 3, 1, 2)), 3),
        (4, 256, 256, 16),
        (3, 251, 257, 19),
    ),
]
