"""ONNX's ops that count: Range, EyeLike and OneHot."""

from math import ceil, isfinite
from operator import index
from typing import Any

import numpy as np

from regionc.errors import NeedsNumbersError, ShapeError
from regionc.graph.arguments import axis_of
from regionc.graph.graph import arange
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.onnx.lowering import NotLoweredError, Placement, Site, lowers
from regionc.onnx.lowerings.shapes import along
from regionc.onnx.requirements import plainest
from regionc.onnx.types import dtype_of
from regionc.regions.extent import any_named, is_named, maximum

_MAX_COUNT = 1 << 24
"""The numbers are a constant of the plan, and a few bytes of a model must not be able to fill memory."""


def _checked(count: int) -> int:
    if count > _MAX_COUNT:
        raise NotLoweredError(f"it counts beyond {_MAX_COUNT}")
    return max(count, 0)


def _counting(site: Site, count: int) -> Tensor:
    return arange(site.graph, count if is_named(count) else _checked(count))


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
    given = [_scalar(site, position) for position in range(3)]
    if any_named(given):
        return _named_range(site, given).astype(dtype)
    start, limit, delta = map(float if dtype.kind == "f" else int, given)
    if not delta or not isfinite(steps := (limit - start) / delta):
        raise ShapeError(f"no count of steps of {delta} leads from {start} to {limit}")
    count = ceil(steps) if dtype.kind == "f" else int(-((start - limit) // delta))
    # Each is the last plus delta, with that sum's rounding, as in the standard's function and in onnxruntime.
    terms = np.full(_checked(count), delta, np.float32 if dtype == np.float16 else dtype)
    terms[:1] = start
    return site.graph.constant(terms.cumsum(dtype=terms.dtype).astype(dtype))


def _named_range(site: Site, given: list[Any]) -> Any:
    """In int64. Floats count as it does only in small whole numbers."""
    if not all(is_named(n) or isinstance(n, int) or (abs(n) <= _MAX_COUNT and n % 1 == 0) for n in given):
        raise NeedsNumbersError("it counts in fractions")
    start, limit, delta = (n if is_named(n) else int(n) for n in given)
    if not delta:
        raise ShapeError(f"no count of steps of 0 leads from {start} to {limit}")
    count = plainest(maximum(-((start - limit) // index(delta)), 0))
    return arange(site.graph, count, start) if delta == 1 else _counting(site, count) * delta + start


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
