"""Rasterizing, texture sampling and splats as graph ops, in nvdiffrast's conventions.

Every function takes Tensors, or arrays to run at once.
"""

from regionc.ops.render.rasterize import rasterize, rasterize_points
from regionc.ops.render.splats import blend_splats, depth_sort, setup_splats
from regionc.ops.render.texture import mipmaps, texture, texture_grad

__all__ = [
    "blend_splats",
    "depth_sort",
    "mipmaps",
    "rasterize",
    "rasterize_points",
    "setup_splats",
    "texture",
    "texture_grad",
]
