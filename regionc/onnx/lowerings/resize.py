"""ONNX's Resize, and Upsample, which it replaced.

A model's scale is a float32, and the specification does not say how precisely to compute with it. Where that decides
a size or which element is nearest, it is done in float32, as in onnxruntime.
"""

from collections.abc import Callable
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from regionc.errors import NeedsNumbersError
from regionc.graph.arguments import one_of
from regionc.graph.shapes import require_numbers
from regionc.ir.types import Array, Shape
from regionc.onnx.lowering import Site, lowers
from regionc.ops.resample import Target, resize_axes, resize_targets
from regionc.ops.taps import MAX_TAPS
from regionc.regions.conditions import assume_at_most
from regionc.regions.extent import any_named, is_named, long_division

_POSITIONS: dict[str, Callable[[Array, np.float32], Array]] = {
    "asymmetric": lambda i, scale: i / scale,
    "half_pixel": lambda i, scale: (i + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda i, scale: (i + 0.5) / scale - 0.5 if len(i) > 1 else i,
    "tf_half_pixel_for_nn": lambda i, scale: (i + 0.5) / scale,
}
_TIE = 1e-6
"""onnxruntime 1.32 takes a position this close to a half as a tie."""
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda position: np.ceil(position - 0.5 - _TIE),
    "round_prefer_ceil": lambda position: np.floor(position + 0.5 + _TIE),
}
_REPEATING = {
    ("asymmetric", "floor"),
    *product(("half_pixel", "pytorch_half_pixel"), ("round_prefer_floor", "round_prefer_ceil")),
}
"""With these, a whole factor repeats each element."""
_MAX_NUMERATOR = 1 << 10


@lowers("Resize", "Upsample")
def resize(site: Site) -> Any:
    mode = site.attribute("mode", "nearest")
    x = site.tensor() if mode == "nearest" else site.arithmetic(0)
    if site.opset < 11:
        return _asymmetric(x, [np.float32(scale) for scale in site.numbers(1, "scales")], mode)
    coordinates = site.attribute("coordinate_transformation_mode", "half_pixel")
    rounding = site.attribute("nearest_mode", "round_prefer_floor")
    sizes, scales = site.numbers(3) or None, site.numbers(2) or None
    axes, policy = site.attribute("axes", range(x.ndim)), site.attribute("keep_aspect_ratio_policy", "stretch")
    targets = _targets(x.shape, sizes, scales, axes, policy)
    if mode == "nearest" and (coordinates, rounding) in _REPEATING and (repeated := _repeated(x, targets)) is not None:
        return repeated
    if mode == "nearest" and scales and coordinates in _POSITIONS and rounding in _ROUNDINGS:
        return _nearest(x, targets, coordinates, rounding)
    return resize_axes(
        x,
        targets,
        mode=mode,
        coordinates=coordinates,
        rounding=rounding,
        antialias=site.attribute("antialias", 0),
        cubic_coeff_a=site.attribute("cubic_coeff_a", -0.75),
        exclude_outside=site.attribute("exclude_outside", 0),
        roi=(site.numbers(1) or None) if coordinates == "tf_crop_and_resize" else None,
        extrapolation_value=site.attribute("extrapolation_value", 0),
    )


def _asymmetric(x: Any, scales: list[np.float32], mode: str) -> Any:
    """Before opset 11 the specification gives only the shape, and this is what onnxruntime does.

    Position i lies at i / scale. `nearest` rounds that up on an axis that shrinks, and down on the others.
    """
    one_of(mode, "mode", ["nearest", "linear"])
    targets = _targets(x.shape, None, scales, range(x.ndim))
    if mode == "nearest" and (repeated := _repeated(x, targets)) is not None:
        return repeated
    require_numbers(tuple(x.shape[axis] for axis, target in targets.items() if target.scale != 1), "it resizes")
    if all(target.size == x.shape[axis] for axis, target in targets.items()):
        return x
    if mode == "linear":
        return resize_axes(x, targets, mode=mode, coordinates="asymmetric", rounding="floor")
    shrinking = {axis: target for axis, target in targets.items() if scales[axis] < 1}
    others = {axis: target for axis, target in targets.items() if axis not in shrinking}
    return _nearest(_nearest(x, shrinking, "asymmetric", "ceil"), others, "asymmetric", "floor")


def _targets(shape: Shape, sizes: Any, scales: Any, axes: Any, policy: str = "stretch") -> dict[int, Target]:
    """A size from a scale is the floor of a float32 product: 90 by 1.3 is 116."""
    require_numbers(tuple(scales or ()), "a scale is computed from sizes")
    targets = resize_targets(shape, sizes, scales, axes, policy)
    for (axis, target), scale in zip(list(targets.items()), scales or (), strict=False):
        if is_named(target.size):
            if not _is_exact(shape[axis], scale):
                raise NeedsNumbersError(f"{shape[axis]} times {scale} is rounded")
        elif scale != 1 and target.size < 2**63:  # a larger size is refused, and may be too large for a float32
            targets[axis] = target._replace(size=int(np.float32(shape[axis]) * np.float32(scale)))
    return targets


def _is_exact(extent: int, scale: np.float32) -> bool:
    """Whether float32 holds their product, at all but enormous sizes."""
    numerator, _ = float(scale).as_integer_ratio()
    return scale == 1 or (numerator <= _MAX_NUMERATOR and assume_at_most(extent * numerator, 2**24))


def _repeated(x: Any, targets: dict[int, Target]) -> Any:
    """A nearest resize of named axes by whole factors, which needs no table. None for any other."""
    moving = {axis: target.size for axis, target in targets.items() if target != Target(x.shape[axis], Fraction(1))}
    if not any_named(moving.values()) or not all(x.shape[axis] for axis in moving):
        return None
    for axis, size in moving.items():
        factor, rest = long_division(size, x.shape[axis])
        if rest or is_named(factor) or targets[axis].scale not in (None, factor):
            return None
        x = np.repeat(x, factor, axis)
    return x


def _nearest(x: Any, targets: dict[int, Target], coordinates: str, rounding: str) -> Any:
    """A scale that float32 only comes close to can miss a tie or a whole position: 12 / 2.4 is below 5."""
    exact = {}
    for axis, target in targets.items():
        assert target.scale is not None  # it was given
        scale = np.float32(float(target.scale))
        if Fraction(float(scale)) == target.scale or not 0 < target.size <= MAX_TAPS:
            exact[axis] = target
            continue
        positions = _POSITIONS[coordinates](np.arange(target.size, dtype=np.float32), scale)
        indices = _ROUNDINGS[rounding](positions.astype(np.float64)).astype(np.int64).clip(0, x.shape[axis] - 1)
        x = np.take(x, indices, axis)
    return resize_axes(x, exact, mode="nearest", coordinates=coordinates, rounding=rounding)
