"""Ops that NumPy lacks. Each takes Tensors, to add a node, or arrays alone, to run at once.

Importing the package also teaches Tensors the NumPy functions that its modules implement.
"""

from regionc.ops import (  # noqa: F401
    assign,
    bits,
    choices,
    complex_numbers,
    differences,
    einsum,
    elementwise,
    flat_indices,
    formulas,
    histograms,
    in_numpy,
    indexing,
    insert,
    join,
    matmul,
    matrices,
    median,
    nan_reductions,
    norms,
    pad,
    positions,
    predicates,
    reduce,
    reductions,
    repeat,
    reshape,
    scans,
    signals,
    statistics,
    tables,
    transpose,
    ufunc_methods,
    windows,
)
from regionc.ops.adaptive_pool import adaptive_average_pool
from regionc.ops.blocks import batch_to_space, depth_to_space, space_to_batch, space_to_depth
from regionc.ops.channels import pack_channels, unpack_channels
from regionc.ops.columns import col2im, im2col
from regionc.ops.convolution import conv, conv_transpose
from regionc.ops.dynamic import dynamic_slice
from regionc.ops.gather import reverse_sequence, scatter
from regionc.ops.handwritten import raster
from regionc.ops.morphology import dilation2d, erosion2d
from regionc.ops.pool import average_pool, max_pool
from regionc.ops.resample import interp3d, resize

__all__ = [
    "adaptive_average_pool",
    "average_pool",
    "batch_to_space",
    "col2im",
    "conv",
    "conv_transpose",
    "depth_to_space",
    "dilation2d",
    "dynamic_slice",
    "erosion2d",
    "im2col",
    "interp3d",
    "max_pool",
    "pack_channels",
    "raster",
    "resize",
    "reverse_sequence",
    "scatter",
    "space_to_batch",
    "space_to_depth",
    "unpack_channels",
]
