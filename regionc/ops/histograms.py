"""Counting values in bins."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np

from regionc.errors import ShapeError, TraceError
from regionc.externs.count import Count
from regionc.graph.arguments import extent_or_integer, instances_in
from regionc.graph.dispatch import implements
from regionc.graph.graph import graph_of, known_value
from regionc.graph.rewrites import shape_depends_on_data
from regionc.graph.shapes import assume_same_shape
from regionc.graph.tensor import Tensor
from regionc.ir.operators import is_arithmetic
from regionc.ops.extern import run_algorithm
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import array_of
from regionc.ops.tables import searchsorted
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import maximum


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    operands = [array_of(x)] if weights is None else [array_of(x), array_of(weights)]
    x, length = operands[0], extent_or_integer(minlength, "minlength")
    if not assume_at_most(0, length) or not all(assume_same_shape(each.shape, (x.size,)) for each in operands):
        raise ShapeError("expected a list, as many weights if any, and a minlength that is not negative")
    if not x.size:
        return graph_of(operands).constant(np.zeros(length, np.int64))
    if (known := known_value(x)) is not None:
        length = maximum(length, int(known.max()) + 1)
    elif not length:
        raise TraceError(shape_depends_on_data("give a minlength that is greater than every value"))
    (counts,) = run_algorithm(Count((length,)), *operands)
    return counts


class _Bins(NamedTuple):
    edges: Any
    are_even: bool

    @property
    def number(self) -> int:
        return int(self.edges.size - 1)

    def of(self, x: Any) -> Any:
        """The bin of each value that lies in one. The last bin includes its upper edge."""
        if self.number == 1:
            return np.zeros_like(x, np.int32)
        if not self.are_even:
            return searchsorted(self.edges[1:-1], x, "right")
        edges, last = self.edges, self.number - 1
        x = x.astype(np.promote_types(x.dtype, edges.dtype))
        share = (x - edges[0]) / (edges[-1] - edges[0])
        guess = (np.where(share > 0, np.minimum(share, 1), 0) * self.number).astype(np.int32).clip(0, last)
        # Rounding may put the guess one off, and the edges decide.
        is_high, is_low = x < np.take(edges, guess), (x >= np.take(edges[1:], guess)) & (guess < last)
        return guess - is_high + is_low

    def hold(self, x: Any) -> Any:
        return (x >= self.edges[0]) & (x <= self.edges[-1])


def _is_count(bins: Any) -> bool:
    if isinstance(bins, str) or (isinstance(bins, Tensor) and not bins.ndim):
        raise TraceError(shape_depends_on_data("give a fixed number of bins, or their edges"))
    return not array_of(bins).ndim


def _tensors(*values: Any) -> list[Tensor]:
    return list(instances_in(values, Tensor))


@implements(np.histogram_bin_edges)
def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    """NumPy makes the edges, and sees no more of the data than its extremes."""
    graph, a = graph_of(_tensors(a, bins, range, weights)), array_of(a)
    if weights is not None and not assume_same_shape(array_of(weights).shape, a.shape):
        raise ShapeError(f"expected weights of shape {a.shape}, got {array_of(weights).shape}")
    sample = np.stack([a.min(), a.max()]) if _is_count(bins) and range is None and a.size else np.zeros(0, a.dtype)
    if _tensors(sample, bins, range):
        return in_numpy(np.histogram_bin_edges, sample, bins, range)
    return graph.constant(np.histogram_bin_edges(sample, bins, range))


def _counted(columns: Sequence[Any], axes: Sequence[_Bins], weights: Any) -> Any:
    """What lies in no bin goes to one more, which is dropped."""
    shape = [bins.number for bins in axes]
    total = prod(shape)
    dtype = np.int32 if total < 2**31 else np.int64
    place, is_inside = axes[0].of(columns[0]).astype(dtype), axes[0].hold(columns[0])
    for x, bins in zip(columns[1:], axes[1:], strict=True):
        place, is_inside = place * bins.number + bins.of(x).astype(dtype), is_inside & bins.hold(x)
    return bincount(np.where(is_inside, place, total), weights, total + 1)[:-1].reshape(shape)


@implements(np.histogram)
def histogram(a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    a, weights, are_even = array_of(a), None if weights is None else array_of(weights), _is_count(bins)
    is_lowered = isinstance(a, Tensor) and a.size and is_arithmetic(a.dtype) and a.dtype not in (bool, np.float16)
    has_bins = are_even or array_of(bins).size > 1
    # For uneven bins, NumPy takes differences of the running sum of the weights, which rounds quite otherwise.
    if not (is_lowered and has_bins and (weights is None or (are_even and weights.dtype.kind == "f"))):
        return in_numpy(np.histogram, a, bins, range, density, weights)
    edges = histogram_bin_edges(a, bins, range, weights)
    axes = [_Bins(edges, are_even)]
    if weights is not None:
        counts = _counted([a.ravel()], axes, weights.ravel()).astype(weights.dtype)
    elif a.dtype == np.uint8:
        values = graph_of([a]).constant(np.arange(256, dtype=np.uint8))
        counts = _counted([values], axes, bincount(a.ravel(), None, 256)).astype(np.int64)
    else:
        counts = _counted([a.ravel()], axes, None)
    return counts / (edges[1:] - edges[:-1]).astype(np.float64) / counts.sum() if density else counts, edges


def _axis(x: Tensor, bins: Any, ends: Any) -> _Bins:
    """With several axes, it is the ends alone that decide the edges' dtype."""
    if not _is_count(bins):
        return _Bins(histogram_bin_edges(x, bins), are_even=False)
    if ends is None and x.size:
        return _Bins(histogram_bin_edges(x, bins), are_even=True)
    if _tensors(ends):
        return _Bins(in_numpy(np.histogram_bin_edges, np.zeros(0, np.result_type(*ends)), bins, ends), are_even=True)
    _, (edges,) = np.histogramdd(np.zeros((0, 1)), bins, [ends])
    return _Bins(graph_of([x]).constant(edges), are_even=bool((edges[1:] > edges[:-1]).all()))


@implements(np.histogramdd)
def histogramdd(sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    graph, points = graph_of(_tensors(sample, bins, range, weights)), array_of(sample)
    if not 1 <= points.ndim <= 2 or not is_arithmetic(points.dtype) or points.dtype == bool:
        raise ShapeError(f"expected real points of rank 1 or 2, got {points.dtype}{list(points.shape)}")
    rows = points[None] if points.ndim == 1 else points if isinstance(sample, tuple | list) else points.T
    columns = [graph._own(row) for row in rows]
    bins = bins if isinstance(bins, tuple | list) or not _is_count(bins) else [bins] * len(columns)
    ranges = [None] * len(columns) if range is None else range
    if not len(bins) == len(ranges) == len(columns):
        raise ShapeError(f"expected bins and ranges for {len(columns)} axes, got {len(bins)} and {len(ranges)}")
    axes = list(map(_axis, columns, bins, ranges))
    counts = _counted(columns, axes, weights).astype(np.float64)
    if density:
        total = counts.sum()
        for k, (edges, _) in enumerate(axes):
            counts = counts / (edges[1:] - edges[:-1]).reshape(-1, *[1] * (len(axes) - k - 1))
        counts = counts / total
    return counts, [each.edges for each in axes]


@implements(np.histogram2d)
def histogram2d(x: Any, y: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None) -> Any:
    is_shared = (isinstance(bins, tuple | list) or not _is_count(bins)) and len(bins) > 2
    counts, edges = histogramdd([x, y], [bins, bins] if is_shared else bins, range, density, weights)
    return counts, *edges
