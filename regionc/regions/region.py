"""The Region: one strided 3D copy, as users write it and plans store it."""

from collections.abc import Iterable
from operator import index
from typing import Generic, NamedTuple, TypeVar

import attrs

from regionc.errors import ShapeError
from regionc.regions.box import Affine, Axis, Box

Origin = TypeVar("Origin")


def _integer(value: int) -> int:
    try:
        return index(value)
    except TypeError:
        raise ShapeError(f"a Region's offsets and repeats are integers, got {value!r}") from None


def _triple(values: Iterable[int]) -> tuple[int, int, int]:
    try:
        first, second, third = map(index, values)
    except (TypeError, ValueError):
        raise ShapeError(f"a Region's size, strides and repeats are three integers each, got {values!r}") from None
    return first, second, third


@attrs.frozen
class View:
    """An offset and three strides into a flat buffer, in elements."""

    offset: int = attrs.field(converter=_integer)
    stride: tuple[int, int, int] = attrs.field(converter=_triple)


class Repeat(NamedTuple):
    """An outer loop around a Region: how often, and the step on each side in elements."""

    times: int
    src: int
    dst: int


def _repeats(loops: Iterable[tuple[int, int, int]]) -> tuple[Repeat, ...]:
    return tuple(Repeat(*_triple(loop)) for loop in loops)


@attrs.frozen
class Region(Generic[Origin]):
    """`out[dst.offset + i · dst.stride] = origin[src.offset + i · src.stride]` for every `i` below `size`.

    `repeat` holds outer loops as (count, source step, destination step), outermost first. `ops` names the
    graph nodes that the Region came from.
    """

    origin: Origin
    size: tuple[int, int, int] = attrs.field(converter=_triple)
    src: View = attrs.field()
    dst: View = attrs.field()
    repeat: tuple[Repeat, ...] = attrs.field(default=(), converter=_repeats)
    ops: tuple[str, ...] = ()

    @src.validator
    @dst.validator
    def _is_view(self, field: "attrs.Attribute[View]", value: object) -> None:
        if not isinstance(value, View):
            raise ShapeError(f"a Region's {field.name} is a View(offset, stride), got {value!r}")


def box_of(region: Region[Origin]) -> Box:
    """A Region's loops, outermost first, with its destination and source addresses."""
    dst = Affine(region.dst.offset, (*(loop.dst for loop in region.repeat), *region.dst.stride))
    src = Affine(region.src.offset, (*(loop.src for loop in region.repeat), *region.src.stride))
    return Box((*(loop.times for loop in region.repeat), *region.size), (dst, src))


def padded(box: Box, stride: int = 0) -> Box:
    """A Region's box with at least three axes. Those that are added in front have length 1 and this `stride`."""
    missing = [Axis(1, (stride, stride))] * (3 - len(box.counts))
    return Box.from_axes(box.offsets, missing + box.axes)
