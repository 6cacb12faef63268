"""Resize on any number of axes: nearest, linear and cubic."""

from collections.abc import Callable, Container, Sequence
from fractions import Fraction
from math import floor, prod
from typing import Any, ClassVar, NamedTuple

import attrs
import numpy as np

from regionc.errors import ShapeError
from regionc.graph.arguments import axes_of, exact, extents, one_of
from regionc.graph.eager import operation
from regionc.graph.graph import apply
from regionc.graph.op import Movement, Op
from regionc.graph.shapes import require_numbers
from regionc.ir.loops import Expr, Loops
from regionc.ir.rounding import Bounds, around, last_place, rounded
from regionc.ir.types import Array, DType, Shape, TensorType
from regionc.ir.value import Value, is_computed
from regionc.ops import taps
from regionc.ops.composite import for_each_shape
from regionc.ops.meanings import resize as meaning
from regionc.ops.repeat import fill_array
from regionc.ops.runs import boxes_of, take_runs
from regionc.ops.taps import Filter, Grid
from regionc.regions.box import Axis
from regionc.regions.extent import any_named

_MAX_REGIONS = 256
_UNROLLED_TAPS = 4


def _resized(x: TensorType, grids: Sequence[tuple[int, Grid]], reach: int = 1) -> TensorType:
    for axis, grid in grids:
        if grid.size and not x.shape[axis]:
            raise ShapeError(f"axis {axis} is empty, and cannot be resized to {grid.size}")
        if grid.size * reach > taps.MAX_TAPS:
            raise ShapeError(f"axis {axis} would need {grid.size * reach} taps; the limit is {taps.MAX_TAPS}")
        x = x.with_extent(axis, grid.size)
    return x


def _table(indices: Array) -> Array:
    return indices.astype(np.int32 if indices.max(initial=0) < 2**31 else np.int64)


def _is_progression(indices: Array) -> bool:
    return not np.diff(indices, 2).any()


def _picked(loops: Loops, x: Value, tables: dict[int, Array], strided: Container[int]) -> Expr:
    """`x` at `tables[axis][i]` along some axes. On the `strided` ones, the table is a progression."""
    strides, offset, at = list(x.strides), 0, []
    for axis, indices in tables.items():
        if axis in strided:
            strides[axis] *= int(indices[1] - indices[0]) if len(indices) > 1 else 0
            offset += int(indices[0]) * x.strides[axis]
        else:
            strides[axis] = 0
            at.append((loops.along(_table(indices), [axis]).index(x.shape[axis]), x.strides[axis]))
    return loops.read(x, strides, offset, at)


@attrs.frozen
class ResizeNearest(Movement):
    """Take the element nearest to each position of a grid, along some axes."""

    grids: tuple[tuple[int, Grid], ...]
    rounding: str

    def shape(self, x: TensorType) -> TensorType:
        return _resized(x, self.grids)

    def geometry(self, x: Value) -> Value:
        result = self.shape(x.type)
        if result.size == 0:
            return x.view(result.shape, [0] * result.rank)
        tables = {axis: taps.nearest(grid, x.shape[axis], self.rounding) for axis, grid in self.grids}
        # Each Region of a computed tensor would be a kernel of its own.
        periodic, regions, most = {}, 1, 1 if is_computed(x) else _MAX_REGIONS
        for axis, grid in self.grids:
            if (boxes := boxes_of(tables[axis], grid.step.denominator)) and regions * len(boxes) <= most:
                periodic[axis], regions = boxes, regions * len(boxes)
        if len(periodic) < len(tables):
            loops = Loops(result.shape)
            return loops.result(_picked(loops, x, tables, [axis for axis in tables if _is_progression(tables[axis])]))
        for axis, boxes in periodic.items():
            size, inner = len(tables[axis]), x.strides[axis]
            others = Axis(prod(x.shape[:axis]), (size * inner, x.shape[axis] * inner)), Axis(inner, (1, 1))
            x = take_runs(x, boxes, others, (inner, inner), x.type.with_extent(axis, size))
        return x

    def reference(self, x: Array) -> Array:
        for axis, grid in self.grids:
            x = meaning.nearest(x, axis, grid, self.rounding)
        return x


@attrs.frozen
class Resize(Op):
    """Blend taps around each position of a grid, one axis after another. Integers are rounded once, at the end."""

    is_approximate: ClassVar[bool] = True

    grids: tuple[tuple[int, Grid], ...]
    filters: tuple[Filter, ...]

    def shape(self, x: TensorType) -> TensorType:
        if x.dtype.kind not in "iuf" or x.dtype.itemsize > 8:
            raise ShapeError(f"mode {self.filters[0].mode!r} takes integers, float16, float32 and float64")
        return _resized(x, self.grids, 2 * max(filter.reach for filter in self.filters))

    def geometry(self, x: Value) -> Value:
        result = self.shape(x.type)
        if result.size == 0:
            return x.view(result.shape, [0] * result.rank)
        working = np.promote_types(result.dtype, np.float32)
        blends = {
            axis: taps.taps(grid, x.shape[axis], filter)
            for (axis, grid), filter in zip(self.grids, self.filters, strict=True)
        }
        indexed = {axis for axis, (indices, _) in blends.items() if not _is_progression(indices)}
        if indexed and is_computed(x):
            # Taps that only happen to be evenly spaced are out of step with the nests that they read. Strides would
            # be cut at each, into a kernel apiece. An index is not, and is cheap outside an axis that is gathered.
            indexed |= {axis for axis, grid in self.grids if axis < max(indexed) and grid.step.denominator > 1}
        # Outermost axis first: a slab of each stage then needs only the same slab of the one before.
        for axis, (indices, weights) in blends.items():
            x = _blend(x, axis, indices, weights, working, is_strided=axis not in indexed)
        if x.type.dtype == result.dtype:
            return x
        loops = Loops(result.shape)
        return loops.result(loops.operand(x).rounded(result.dtype))

    def reference(self, x: Array) -> Array:
        return rounded(self._blended(x), x.dtype)

    def bounds(self, x: Array) -> Bounds:
        # A weight is off by a last place of the largest, however small it is itself.
        sizes = self._blended(np.abs(x.astype(np.float64)), lambda weights: np.abs(weights) + 1 / max(1, len(weights)))
        roundings = sum(2 * filter.reach + 2 for filter in self.filters)
        return around(self._blended(x), roundings * last_place(x.dtype) * sizes, x.dtype)

    def _blended(self, x: Array, weigh: Callable[[Array], Array] = np.positive) -> Array:
        for (axis, grid), filter in zip(self.grids, self.filters, strict=True):
            x = meaning.blended(x.astype(np.float64), axis, grid, filter, weigh)
        return x


def _blend(x: Value, axis: int, indices: Array, weights: Array, working: DType, *, is_strided: bool) -> Value:
    shape = x.type.with_extent(axis, indices.shape[1]).shape
    if len(indices) > _UNROLLED_TAPS:
        loops = Loops(shape, reduce=[len(indices)])
        index = loops.along(_table(indices), [len(shape), axis]).index(x.shape[axis])
        tap = loops.read(x, (0 if k == axis else s for k, s in enumerate(x.strides)), at=[(index, x.strides[axis])])
        return loops.result(
            (tap.astype(working) * loops.along(weights.astype(working), [len(shape), axis])).reduce("sum")
        )
    loops = Loops(shape)
    terms, strided = [], [axis] if is_strided else []
    for row, weight in zip(indices, weights.astype(working), strict=True):
        tap = _picked(loops, x, {axis: row}, strided)
        if len(indices) == 1 and (weight == 1).all():
            return loops.result(tap)
        uniform = (weight == weight[0]).all()
        terms.append(tap.astype(working) * (weight[0] if uniform else loops.along(weight, [axis])))
    return loops.result(sum(terms[1:], terms[0]))


def resample(x: Any, grids: dict[int, Grid], rounding: str, filters: dict[int, Filter] | None) -> Any:
    """Nearest if there are no filters. Axes that would not change are left alone."""
    changed = [
        axis
        for axis in sorted(grids)
        if grids[axis] != Grid(x.shape[axis], Fraction(1), Fraction(0)) or (filters and filters[axis].stretch != 1)
    ]
    chosen = tuple((axis, grids[axis]) for axis in changed)
    if not chosen:
        return x
    return apply(
        ResizeNearest(chosen, rounding) if filters is None else Resize(chosen, tuple(filters[k] for k in changed)), x
    )


def _numbers(values: Any, what: str) -> list[Fraction]:
    return [exact(value, f"each of {what}") for value in (values if isinstance(values, Sequence) else [values])]


class Target(NamedTuple):
    """What becomes of an axis. Its `size` is its extent times `scale`, rounded."""

    size: int
    scale: Fraction | None
    """None stands for the size over the extent, where one of them is named."""


def _ratio(size: int, extent: int) -> Fraction | None:
    if any_named((size, extent)):
        return Fraction(1) if size == extent else None
    return Fraction(size, extent or 1)


def resize_targets(shape: Shape, sizes: Any, scales: Any, axes: Any, policy: str) -> dict[int, Target]:
    """By axis, in the order of `axes`."""
    one_of(policy, "keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"])
    if (sizes is None) == (scales is None):
        raise ShapeError(f"expected either sizes or scales, got sizes={sizes} and scales={scales}")
    wanted = None if sizes is None else extents(sizes, "sizes")
    factors = [] if scales is None else _numbers(scales, "scales")
    rank, count = len(shape), len(factors if wanted is None else wanted)
    chosen = tuple(range(max(0, rank - count), rank)) if axes is None else axes_of(axes, rank)
    if len(chosen) != count:
        raise ShapeError(f"expected a size or a scale for each of the axes {chosen} of shape {shape}, got {count}")
    if wanted is None:
        if any(scale <= 0 for scale in factors):
            raise ShapeError(f"scales must be above 0, got {[float(scale) for scale in factors]}")
        return {
            axis: Target(shape[axis] * scale.numerator // scale.denominator, scale)
            for axis, scale in zip(chosen, factors, strict=True)
        }
    targets = {axis: Target(size, _ratio(size, shape[axis])) for axis, size in zip(chosen, wanted, strict=True)}
    if policy == "stretch" or not targets:
        return targets
    require_numbers((*wanted, *(shape[axis] for axis in chosen)), "it keeps the aspect ratio")
    scale = (min if policy == "not_larger" else max)(
        Fraction(size, shape[axis] or 1) for axis, (size, _) in targets.items()
    )
    return {axis: Target(floor(shape[axis] * scale + Fraction(1, 2)), scale) for axis in chosen}


def resize_axes(
    x: Any,
    targets: dict[int, Target],
    *,
    mode: str,
    coordinates: str,
    rounding: str,
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    roi: Sequence[float] | None = None,
    extrapolation_value: float = 0,
) -> Any:
    """`resize`, once the size and the scale of each axis are settled."""
    one_of(mode, "mode", ["nearest", "linear", "cubic"])
    one_of(coordinates, "coordinates", taps.COORDINATES)
    one_of(rounding, "rounding", taps.ROUNDINGS)
    count = len(targets)
    cropped = coordinates == "tf_crop_and_resize" and roi is not None
    box = _numbers(roi, "roi") if cropped else [Fraction(0)] * count + [Fraction(1)] * count
    if len(box) != 2 * count:
        raise ShapeError(f"expected roi as {count} starts and then {count} ends, got {roi}")

    moving = [axis for axis, target in targets.items() if cropped or target != Target(x.shape[axis], Fraction(1))]
    if any_named(n for axis in moving for n in (x.shape[axis], targets[axis].size)):
        options = {"mode": mode, "coordinates": coordinates, "rounding": rounding, "antialias": antialias, "roi": roi}
        options |= {"cubic_coeff_a": cubic_coeff_a, "exclude_outside": exclude_outside}
        options |= {"extrapolation_value": extrapolation_value, "targets": targets}
        return for_each_shape("resize", resize_axes, x, {axis: size for axis, (size, _) in targets.items()}, options)

    grids, filters = {}, {}
    for k, (axis, (size, scale)) in enumerate(targets.items()):
        n, span = x.shape[axis], (box[k], box[count + k])
        scale = Fraction(size, n or 1) if scale is None else scale
        # As in ONNX, an axis that keeps its scale is not shifted by any mode.
        grids[axis] = taps.grid(
            "asymmetric" if [size, scale, *span] == [n, 1, 0, 1] else coordinates, n, size, scale, span
        )
        stretch = 1 / scale if antialias and 0 < scale < 1 else Fraction(1)
        filters[axis] = Filter(mode, stretch, float(exact(cubic_coeff_a, "cubic_coeff_a")), bool(exclude_outside))
    result = resample(x, grids, rounding, None if mode == "nearest" else filters)
    for axis in targets if cropped else ():
        if (beyond := taps.outside(grids[axis], x.shape[axis])).any():
            result = np.where(
                beyond.reshape(-1, *[1] * (x.ndim - axis - 1)), fill_array(extrapolation_value, x.dtype), result
            )
    return result


@operation("x", meaning=meaning.resize)
def resize(
    x: Any,
    sizes: Sequence[int] | None = None,
    *,
    scales: Sequence[float] | None = None,
    axes: Sequence[int] | None = None,
    mode: str = "nearest",
    coordinates: str = "half_pixel",
    rounding: str = "round_prefer_floor",
    antialias: bool = False,
    cubic_coeff_a: float = -0.75,
    exclude_outside: bool = False,
    roi: Sequence[float] | None = None,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Any:
    """ONNX's Resize, to `sizes` or by `scales`, along `axes` or else the last ones. docs/resize.md has the details."""
    return resize_axes(
        x,
        resize_targets(x.shape, sizes, scales, axes, keep_aspect_ratio_policy),
        mode=mode,
        coordinates=coordinates,
        rounding=rounding,
        antialias=antialias,
        cubic_coeff_a=cubic_coeff_a,
        exclude_outside=exclude_outside,
        roi=roi,
        extrapolation_value=extrapolation_value,
    )


@operation("x", meaning=meaning.interp3d)
def interp3d(
    x: Any,
    sizes: Sequence[int],
    *,
    mode: str = "nearest",
    scale: Sequence[float] | None = None,
    offset: Sequence[float] = (0, 0, 0),
) -> Any:
    """Resize [N, C, D, H, W] to `sizes`, with position `i` at `i * scale + offset` along each of D, H and W.

    `scale` is the input's extent over the output's by default. The modes are `nearest` (floor), `nearest_round`
    (ties down), `linear` and `cubic` (a = −0.75). Taps clamp to the axis.
    """
    one_of(mode, "mode", ["nearest", "nearest_round", "linear", "cubic"])
    outputs = extents(sizes, "sizes")
    if x.ndim != 5 or len(outputs) != 3:
        raise ShapeError(f"expected [N, C, D, H, W] and three sizes, got shape {x.shape} and sizes {outputs}")
    if any_named((*x.shape[2:], *outputs)):
        options = {"sizes": outputs, "mode": mode, "scale": scale, "offset": offset}
        return for_each_shape("interp3d", interp3d, x, dict(enumerate(outputs, 2)), options)
    steps = [Fraction(n, size or 1) for n, size in zip(x.shape[2:], outputs, strict=True)]
    steps, starts = steps if scale is None else _numbers(scale, "scale"), _numbers(offset, "offset")
    if not {len(steps), len(starts)} <= {1, 3}:
        raise ShapeError(f"expected one or three numbers each, got scale={scale} and offset={offset}")
    grids = {2 + k: Grid(outputs[k], steps[k % len(steps)], starts[k % len(starts)]) for k in range(3)}
    filters = None if mode.startswith("nearest") else dict.fromkeys(grids, Filter(mode, Fraction(1), -0.75, False))
    return resample(x, grids, "floor" if mode == "nearest" else "round_prefer_floor", filters)
