"""The median of a few elements, as in a median filter, by a network of comparisons. Longer ones run in NumPy."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any

import attrs
import numpy as np

from regionc.graph.dispatch import implements
from regionc.graph.graph import apply
from regionc.graph.op import Op
from regionc.graph.tensor import Tensor
from regionc.ir.loops import Loops
from regionc.ir.operators import is_arithmetic
from regionc.ir.types import Array, TensorType
from regionc.ir.value import Value
from regionc.ops.in_numpy import in_numpy
from regionc.ops.operands import reduced_axes
from regionc.regions.extent import is_named, typical

_FEW = 9
_SOME = 49
_MANY_RESULTS = 1 << 12
"""A network for more than `_FEW` elements takes a while to compile, which fewer results do not repay."""


def comparisons(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort: putting each of these pairs in order sorts any `count` elements."""
    for level in range((count - 1).bit_length()):
        run = 1 << level
        for gap in (run >> shift for shift in range(level + 1)):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


@attrs.frozen
class Median(Op):
    axes: tuple[int, ...]

    def shape(self, x: TensorType) -> TensorType:
        kept = tuple(n for axis, n in enumerate(x.shape) if axis not in self.axes)
        return TensorType(kept, x.dtype if x.dtype.kind == "f" else np.dtype(np.float64))

    def geometry(self, x: Value) -> Value:
        kept = [axis for axis in range(x.type.rank) if axis not in self.axes]
        loops, strides = Loops(x.shape[axis] for axis in kept), [x.strides[axis] for axis in kept]
        steps = ([k * x.strides[axis] for k in range(x.shape[axis])] for axis in self.axes)
        terms = [loops.read(x, strides, sum(offsets)) for offsets in product(*steps)]
        # A NaN spreads to both results of a comparison, and so to the middle.
        for low, high in comparisons(len(terms)):
            terms[low], terms[high] = (terms[low].apply(name, terms[high]) for name in ("minimum", "maximum"))
        dtype = x.type.dtype if x.type.dtype.kind == "f" else np.dtype(np.float64)
        below, above = (terms[k // 2].astype(np.promote_types(dtype, np.float32)) for k in (len(terms) - 1, len(terms)))
        return loops.result((below if len(terms) % 2 else (below + above) / 2).astype(dtype))

    def reference(self, x: Array) -> Array:
        return np.asarray(np.median(x, self.axes))


def _numpy_median(
    a: Array, axis: Any = None, out: None = None, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    return np.median(a, axis, keepdims=keepdims)


@implements(np.median, meaning=_numpy_median)
def median(a: Tensor, axis: Any = None, out: None = None, overwrite_input: Any = False, keepdims: Any = False) -> Any:
    axes = reduced_axes(a, axis)
    count = prod(a.shape[k] for k in axes)
    is_short = not is_named(count) and (count <= _FEW or (count <= _SOME and typical(a.size) >= count * _MANY_RESULTS))
    if not (a.size and is_short and is_arithmetic(a.dtype) and out is None):
        return in_numpy(np.median, a, axis, out, keepdims=keepdims)
    result = apply(Median(axes), a)
    return result.reshape([1 if k in axes else n for k, n in enumerate(a.shape)]) if keepdims else result
