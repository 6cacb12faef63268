"""Ops that NumPy lacks. Each takes Tensors, to add a node, or arrays alone, to run at once.

Importing the package also teaches Tensors the NumPy functions that its modules implement.
"""

from regionc.ops import indexing, join, pad, repeat, reshape, transpose, windows  # noqa: F401
from regionc.ops.blocks import batch_to_space, depth_to_space, space_to_batch, space_to_depth
from regionc.ops.channels import pack_channels, unpack_channels
from regionc.ops.handwritten import raster

__all__ = [
    "batch_to_space",
    "depth_to_space",
    "pack_channels",
    "raster",
    "space_to_batch",
    "space_to_depth",
    "unpack_channels",
]
