"""Camera frames and pictures: uint8, [H, W, C] or [H, W] for grey, with an optional batch axis in front.

A planar YUV frame is one [3H/2, W] array or a tuple of planes, in uint16 for P010. YUYV and UYVY are [H, W, 2].
Every function takes Tensors, or arrays to run at once.
"""

from regionc.ops.image.colour import convert
from regionc.ops.image.crops import crop_resize
from regionc.ops.image.geometry import crop, flip, letterbox, letterbox_matrix, resize, rotate, to_tensor
from regionc.ops.image.warp import warp
from regionc.trace.preprocess import Preprocess

__all__ = [
    "Preprocess",
    "convert",
    "crop",
    "crop_resize",
    "flip",
    "letterbox",
    "letterbox_matrix",
    "resize",
    "rotate",
    "to_tensor",
    "warp",
]
