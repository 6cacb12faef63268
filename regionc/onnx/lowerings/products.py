"""ONNX's matrix products. Their operands are read where they lie, so no weight is transposed or copied."""

from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.tensor import Tensor
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.shapes import broadcastable
from regionc.regions.conditions import assume_equal


@lowers("MatMul", placement=Placement.CONTRACTION)
def matmul(site: Site) -> Any:
    a, b = site.all_widened()
    return site.narrowed(np.matmul(a, b))


@lowers("Gemm", placement=Placement.CONTRACTION)
def gemm(site: Site) -> Any:
    a, b, *addend = site.all_widened()
    if b.ndim != 2 or not (a.ndim == 2 or (a.ndim and site.opset >= 29)):
        raise ShapeError(f"expected two matrices, got shapes {a.shape} and {b.shape}")
    is_transposed = site.attribute("transA", 0) and a.ndim > 1
    left, result = ("...km", "...mn") if is_transposed else ("...k", "...n")
    right = "nk" if site.attribute("transB", 0) else "kn"
    if not assume_equal(a.shape[-2 if is_transposed else -1], b.shape[right.index("k")]):  # einsum would broadcast a 1
        raise ShapeError(f"shapes {a.shape} and {b.shape} differ in the extent that is summed over")
    y = _times(site, "alpha", np.einsum(f"{left},{right}->{result}", a, b))
    if addend and site.attribute("beta", 1):
        y = y + _times(site, "beta", broadcastable(addend[0], y.shape))
    return site.narrowed(y)


def _times(site: Site, attribute: str, x: Tensor) -> Any:
    factor = site.number(attribute, 1, x.dtype)
    if x.dtype.kind != "f" and factor != site.attribute(attribute, 1):
        raise NotLoweredError(f"its {attribute} is no {x.dtype}")
    return x if factor == 1 else x * factor


@lowers("Einsum", placement=Placement.CONTRACTION)
def einsum(site: Site) -> Any:
    equation = site.attribute("equation").replace(" ", "")
    if len(site.inputs) == 1:  # it may only move elements, and widening them would make that arithmetic
        return np.einsum(equation, site.arithmetic(0))
    return site.narrowed(np.einsum(equation, *site.all_widened()))
