"""One module for each family of ONNX's ops. Importing the package registers their lowerings."""

from regionc.onnx.lowerings import (  # noqa: F401
    activations,
    arithmetic,
    convolutions,
    indexed,
    movement,
    normalisation,
    products,
    quantisation,
    ranges,
    reductions,
    resize,
    sampling,
    scans,
)
