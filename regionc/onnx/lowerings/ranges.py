"""ONNX's ops that count: Range, EyeLike and OneHot."""

from math import ceil, isfinite
from typing import Any

import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axis_of
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.shapes import along
from regionc.onnx.types import dtype_of

_MAX_COUNT = 1 << 24
"""The numbers are a constant of the plan, and a few bytes of a model must not be able to fill memory."""


def _checked(count: int) -> int:
    if count > _MAX_COUNT:
        raise NotLoweredError(f"it counts beyond {_MAX_COUNT}")
    return max(count, 0)


def _counting(site: Site, count: int) -> Tensor:
    return site.graph.constant(np.arange(_checked(count), dtype=np.int64))


def _scalar(site: Site, position: int) -> Any:
    numbers = site.numbers(position)
    if len(numbers) != 1:
        raise ShapeError(f"expected {site.inputs[position]!r} to be a scalar, got {len(numbers)} elements")
    return numbers[0]


@lowers("Range")
def range_(site: Site) -> Any:
    dtype = site.dtype(0)
    if not is_arithmetic(dtype) or (dtype == np.float16 and site.attribute("stash_type", 1) != 1):
        raise NotLoweredError(f"regionc does not count in {dtype}")
    number = float if dtype.kind == "f" else int
    start, limit, delta = (number(_scalar(site, position)) for position in range(3))
    if not delta or not isfinite(steps := (limit - start) / delta):
        raise ShapeError(f"no count of steps of {delta} leads from {start} to {limit}")
    count = ceil(steps) if dtype.kind == "f" else int(-((start - limit) // delta))
    # Each is the last plus delta, with that sum's rounding, as in the standard's function and in onnxruntime.
    terms = np.full(_checked(count), delta, np.float32 if dtype == np.float16 else dtype)
    terms[:1] = start
    return site.graph.constant(terms.cumsum(dtype=terms.dtype).astype(dtype))


@lowers("EyeLike", placement=Placement.OPTIONAL)
def eye_like(site: Site) -> Any:
    x = site.tensor()
    dtype = x.dtype if site.attribute("dtype") is None else dtype_of(site.attribute("dtype"))
    if x.ndim != 2:
        raise ShapeError(f"expected a matrix, got shape {x.shape}")
    if dtype is None or not is_arithmetic(dtype):
        raise NotLoweredError("regionc does no arithmetic in the dtype that it gives")
    rows, columns = (_counting(site, extent) for extent in x.shape)
    return (columns - rows[:, None] == site.attribute("k", 0)).astype(dtype)


@lowers("OneHot", placement=Placement.OPTIONAL)
def one_hot(site: Site) -> Any:
    indices, depth, values = site.arithmetic(0).astype(np.int64), int(_scalar(site, 1)), site.tensor(2)
    if depth < 1 or values.size != 2:
        raise ShapeError(f"expected a positive depth and two values, got {depth} and shape {values.shape}")
    axis = axis_of(site.attribute("axis", -1), indices.ndim + 1)
    places: Any = np.where(indices < 0, indices + depth, indices)
    is_on = np.expand_dims(places, axis) == along(_counting(site, depth), axis, indices.ndim + 1)
    off, on = values.ravel()
    return np.where(is_on, on, off)
