"""ONNX's Resize, and Upsample, which it replaced."""

from typing import Any

import numpy as np

from regionc.graph.arguments import one_of
from regionc.graph.types import Shape
from regionc.onnx.lowering import Site, lowers
from regionc.ops.resample import Target, resize_axes, resize_targets


def _targets(shape: Shape, sizes: Any, scales: Any, axes: Any, policy: str = "stretch") -> dict[int, Target]:
    """A size from a scale is the floor of a float32 product, as in onnxruntime: 90 by 1.3 is 116."""
    targets = resize_targets(shape, sizes, scales, axes, policy)
    for (axis, target), scale in zip(list(targets.items()), scales or (), strict=False):
        if scale != 1 and target.size < 2**63:  # a larger size is refused, and may be too large for a float32
            targets[axis] = target._replace(size=int(np.float32(shape[axis]) * np.float32(scale)))
    return targets


@lowers("Resize", "Upsample")
def resize(site: Site) -> Any:
    mode = site.attribute("mode", "nearest")
    x = site.tensor() if mode == "nearest" else site.arithmetic(0)
    if site.opset < 11:
        return _asymmetric(x, [np.float32(scale) for scale in site.numbers(1, "scales")], mode)
    coordinates = site.attribute("coordinate_transformation_mode", "half_pixel")
    sizes, scales = site.numbers(3) or None, site.numbers(2) or None
    axes, policy = site.attribute("axes", range(x.ndim)), site.attribute("keep_aspect_ratio_policy", "stretch")
    return resize_axes(
        x,
        _targets(x.shape, sizes, scales, axes, policy),
        mode=mode,
        coordinates=coordinates,
        rounding=site.attribute("nearest_mode", "round_prefer_floor"),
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
    if all(target.size == x.shape[axis] for axis, target in targets.items()):
        return x
    if mode == "nearest":
        shrinking = {axis: target for axis, target in targets.items() if target.scale < 1}
        x = resize_axes(x, shrinking, mode=mode, coordinates="asymmetric", rounding="ceil")
        targets = {axis: target for axis, target in targets.items() if axis not in shrinking}
    return resize_axes(x, targets, mode=mode, coordinates="asymmetric", rounding="floor")
