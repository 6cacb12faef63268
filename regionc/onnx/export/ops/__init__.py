"""The writers of the ops that compute. Each says its op in simpler ones, down to ONNX's own."""

from regionc.onnx.export.ops import externs, images, indexed, nests, products, reductions, windows  # noqa: F401
