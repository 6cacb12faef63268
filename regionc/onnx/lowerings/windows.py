"""The attributes that place the windows of ONNX's pools and convolutions."""

from typing import Any

from regionc.errors import ShapeError
from regionc.graph.arguments import one_of
from regionc.onnx.lowering import Site

_AUTOMATIC = {"NOTSET": "", "": "", "VALID": "valid", "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}


def padding_of(site: Site, axes: int) -> Any:
    """The name of a rule, or the widths before and after each axis."""
    pads = site.attribute("pads", [0] * 2 * axes)
    if len(pads) != 2 * axes:
        raise ShapeError(f"expected {2 * axes} pads for {axes} spatial axes, got {pads}")
    mode = one_of(site.attribute("auto_pad", "NOTSET"), "auto_pad", _AUTOMATIC)
    return _AUTOMATIC[mode] or list(zip(pads[:axes], pads[axes:], strict=True))


def per_axis(site: Site, attribute: str, default: int, axes: int) -> list[int]:
    values: list[int] = site.attribute(attribute) or [default] * axes
    if len(values) != axes:
        raise ShapeError(f"expected {attribute} for {axes} spatial axes, got {values}")
    return values
