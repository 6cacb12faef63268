"""Packing an operand, which is a few Regions: afterwards a kernel reads it from end to end."""

from collections.abc import Sequence
from typing import NamedTuple

from regionc.codegen.products.roles import PANEL, ROWS, Roles, all_roles
from regionc.ir.target import Target
from regionc.regions.box import Axis, Box

_LONG_COLUMNS, _MANY_TILES = 64, 16
"""Shorter columns fill the registers badly. So many row tiles repay a pass that makes them longer."""


class Packing(NamedTuple):
    """Regions from an operand to a buffer of `size` elements, and the roles with their strides in that."""

    regions: tuple[Box, ...]
    size: int
    roles: Roles


def packed_panels(roles: Roles) -> Packing:
    """In the order of the outer loops, the panels, the depth and the columns.

    The columns' stride is then that from panel to panel.
    """
    tile, along = roles.tile, roles.columns.strides[PANEL]
    depth, panel = _dense(roles.depth, PANEL, tile.pitch)
    outer, size = _dense(roles.outer, PANEL, roles.panels * panel)
    shared = _copied([*outer, *depth], [*roles.outer, *roles.depth], PANEL)

    def region(first_panel: int, first_column: int, panels: int) -> Box:
        axes = [Axis(panels, (panel, tile.columns * along)), *shared, Axis(tile.columns, (1, along))]
        return Box.from_axes([first_panel * panel, roles.product.box.offsets[PANEL] + first_column * along], axes)

    whole, rest = divmod(roles.columns.length, tile.columns)
    regions = [region(0, 0, whole)]
    if rest:
        regions.append(region(whole, roles.columns.length - tile.columns, 1))
    moved = roles._replace(outer=outer, depth=depth, columns=_with_stride(roles.columns, PANEL, panel))
    return Packing(tuple(regions), size, moved)


def packed_rows(roles: Roles) -> Packing:
    """With the depth innermost."""
    depth, row = _dense(roles.depth, ROWS, 1)
    rows, block = _dense(roles.rows, ROWS, row)
    outer, size = _dense(roles.outer, ROWS, block)
    axes = _copied([*outer, *rows, *depth], [*roles.outer, *roles.rows, *roles.depth], ROWS)
    region = Box.from_axes([0, roles.product.box.offsets[ROWS]], axes)
    return Packing((region,), size, roles._replace(outer=outer, rows=rows, depth=depth))


def with_columns_joined(best: Roles, target: Target) -> Packing | None:
    """Lay an operand out so that short columns join the axes beside them, if no other address forbids that."""
    if best.columns.length >= _LONG_COLUMNS or any(best.product.constants):
        return None
    product = best.product.swapped() if best.is_swapped else best.product
    choices = (each for each in all_roles(product, target) if each.finishes_in_place and each.row_tiles >= _MANY_TILES)
    return next(filter(None, map(_joined, choices)), None)


def _joined(roles: Roles) -> Packing | None:
    joined = [roles.columns]
    for axis in reversed(roles.beside):
        if axis.strides[:PANEL] == tuple(joined[0].length * stride for stride in joined[0].strides[:PANEL]):
            joined.insert(0, axis)
    if len(joined) == 1:
        return None
    others = [axis for axis in roles.outer if axis not in joined]
    original = [*others, *roles.depth, *joined]
    laid_out, size = _dense(original, PANEL, 1)
    region = Box.from_axes([0, roles.product.box.offsets[PANEL]], _copied(laid_out, original, PANEL))
    moved = dict(zip(original, laid_out, strict=True))
    box = Box.from_axes([*roles.product.box.offsets[:PANEL], 0], [moved.get(a, a) for a in roles.product.box.axes])
    return Packing((region,), size, roles._replace(product=roles.product._replace(box=box)))


def _dense(axes: Sequence[Axis], operand: int, inner: int) -> tuple[tuple[Axis, ...], int]:
    """The axes with an operand laid out densely around blocks of `inner` elements, and the size of it all."""
    laid_out = []
    for axis in reversed(axes):
        if axis.strides[operand]:
            axis, inner = _with_stride(axis, operand, inner), inner * axis.length
        laid_out.append(axis)
    return tuple(reversed(laid_out)), inner


def _copied(packed: Sequence[Axis], original: Sequence[Axis], operand: int) -> list[Axis]:
    pairs = zip(packed, original, strict=True)
    return [
        Axis(dst.length, (dst.strides[operand], src.strides[operand])) for dst, src in pairs if src.strides[operand]
    ]


def _with_stride(axis: Axis, operand: int, stride: int) -> Axis:
    strides = list(axis.strides)
    strides[operand] = stride
    return Axis(axis.length, tuple(strides))
