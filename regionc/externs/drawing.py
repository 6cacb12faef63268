"""Kernels for the irregular algorithms. `graph.algorithms` says what each means.

An image is drawn in tiles of whole rows. A tile is one unit: it scans the boxes, and draws the primitives that
touch it in their order, so the result does not depend on the threads.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.form.arithmetic import ufunc
from regionc.codegen.form.kernel import INDEX, Address, Builder, Kernel, Var
from regionc.codegen.form.lanes import floor_power_of_two, route, vector_runs
from regionc.codegen.form.numbers import Number
from regionc.externs.algorithm import FLOAT32, INT32, MAX_ALPHA, MIN_TRANSMITTANCE
from regionc.ir.target import Vectors
from regionc.ir.types import DType, Shape

TILE_ROWS = 16
_OUTPUT, _RECORDS, _BOXES = range(3)
_RADIX_BITS = 11

Planes: TypeAlias = list[Number]
Paint: TypeAlias = Callable[[Number, Number, Number, Callable[[], Planes], Callable[[Planes], None]], None]
"""Draws into one vector of pixels, given their row, their columns, which are in the box, a loader and a storer."""


class Irregular(NamedTuple):
    """An algorithm on a first operand of this shape. The pointers are its results and then its operands."""

    name: str
    shape: Shape
    parameters: tuple[int, ...]


def irregular(recipe: Irregular, vectors: Vectors) -> tuple[Kernel, int]:
    if recipe.name == "sort":
        return _sort(recipe.shape[0]), 1
    if recipe.name == "splats":
        return _draw(
            recipe, vectors.move_lanes(4), 10, _splat, (0, 0, 0, 1, 1), lambda p: [*p[:3], p[3].like(1) - p[3]]
        )
    size, prepare = (12, _triangle) if recipe.name == "triangles" else (1, _square)
    # The planes are b0, b1, depth and index + 1. The background's depth is the far plane's until the end.
    return _draw(
        recipe, vectors.move_lanes(8), size, prepare, (0, 0, 1, 0), lambda p: [*p[:2], p[2].where(p[3] > 0, 0), p[3]]
    )


def _load(b: Builder, pointer: int, base: Var, dtype: DType, offset: int = 0, lanes: int = 1) -> Number:
    return Number(b, b.load(Address(pointer, base, offset), dtype, lanes))


def _draw(
    recipe: Irregular,
    lanes: int,
    size: int,
    prepare: Callable[[list[Number], Number, Sequence[int]], Paint],
    initial: Sequence[float],
    finish: Callable[[Planes], Planes],
) -> tuple[Kernel, int]:
    """A primitive has `size` floats, which `prepare` turns into its Paint. A tile is planes of floats in scratch."""
    (batch, count, *_), (height, width, *viewport) = recipe.shape, recipe.parameters
    b = Builder(3)
    tiles, pitch = -(-height // TILE_ROWS), -(-width // lanes) * lanes
    group = min(16, floor_power_of_two(count)) if lanes > 1 else 1
    plane = TILE_ROWS * pitch + 16  # not a power of two, so that the planes do not share cache sets
    tile = b.scratch(4 * plane * len(initial))

    def planes(at: Var, lanes: int) -> Planes:
        b.fence(tile)
        return [_load(b, tile, at, FLOAT32, k * plane, lanes) for k in range(len(initial))]

    def store(at: Var, values: Planes) -> None:
        for k, value in enumerate(values):
            b.store(Address(tile, at, k * plane), value.widened(lanes))

    with b.units() as unit:
        image = b.arithmetic("quotient", unit, tiles)
        top = Number(b, b.arithmetic("modulo", unit, tiles)) * TILE_ROWS
        bottom = (top + (TILE_ROWS - 1)).op("minimum", height - 1)
        with b.loop(0, TILE_ROWS * pitch // lanes) as i:
            store(b.linear([(i, lanes)]), [Number(b, b.constant(np.array([value], FLOAT32))) for value in initial])

        def box(first: Var, lanes: int) -> tuple[list[Number], Number]:
            """Boxes clipped to the tile, and whether anything is left of them."""
            at = b.linear([(image, 4 * count), (first, 1)])
            r0, r1, c0, c1 = (_load(b, _BOXES, at, INT32, k * count, lanes) for k in range(4))
            r0, r1 = r0.op("maximum", top.to(INT32)), r1.op("minimum", bottom.to(INT32))
            c0, c1 = c0.op("maximum", 0), c1.op("minimum", width - 1)
            return [r0, r1, c0, c1], (r0 <= r1) & (c0 <= c1)

        with b.loop(0, -(-count // group)) as g:
            start = Number(b, g) * group
            _, touch = box(start.op("minimum", count - group).var, group)
            with b.when(touch.any()), b.loop(start.var, (start + group).op("minimum", count).var) as number:
                (r0, r1, c0, c1), touches = box(number, 1)
                with b.when(touches.var):
                    b.fence(_RECORDS)  # keeps the set-up inside the test
                    at = b.linear([(image, count * size), (number, size)])
                    record = [_load(b, _RECORDS, at, FLOAT32, k) for k in range(size)]
                    paint = prepare(record, (Number(b, number) + 1).to(FLOAT32), viewport)
                    first, last = (c.to(INDEX).op("quotient", lanes) for c in (c0, c1))
                    with (
                        b.loop(r0.to(INDEX).var, (r1.to(INDEX) + 1).var) as row,
                        b.loop(first.var, (last + 1).var) as j,
                    ):
                        columns = Number(b, b.constant(np.arange(lanes, dtype=INT32))) + (Number(b, j) * lanes).to(
                            INT32
                        )
                        pixel = b.linear([((Number(b, row) - top).var, pitch), (j, lanes)])
                        inside = (columns >= c0) & (columns <= c1)
                        paint(
                            Number(b, row).to(INT32),
                            columns,
                            inside,
                            lambda: planes(pixel, lanes),
                            lambda v: store(pixel, v),
                        )

        step = min(lanes, floor_power_of_two(width))
        with b.loop(top.var, (bottom + 1).var) as row, b.loop(0, -(-width // step)) as j:
            column = (Number(b, j) * step).op("minimum", width - step).var
            channels = finish(planes(b.linear([((Number(b, row) - top).var, pitch), (column, 1)]), step))
            at = b.linear([(image, 4 * height * width), (row, 4 * width), (column, 4)])
            runs = vector_runs(range(4 * step), lanes)
            wanted = [[(channels[k % 4].var, k // 4) for k in run] for run in runs]
            for run, vector in zip(runs, route(b, wanted, lanes), strict=True):
                b.store(Address(_OUTPUT, at, run.start), vector)
    return b.finish(), batch * tiles


def _depth_test(covered: Number, values: Planes, load: Callable[[], Planes], store: Callable[[Planes], None]) -> None:
    old = load()
    wins = covered & (values[2] >= -1) & (values[2] <= old[2])
    store([new.where(wins, kept) for new, kept in zip(values, old, strict=True)])


def _square(record: list[Number], label: Number, viewport: Sequence[int]) -> Paint:
    values = [label.like(0), label.like(0), record[0], label]
    return lambda row, columns, inside, load, store: _depth_test(inside, values, load, store)


def _triangle(record: list[Number], label: Number, viewport: Sequence[int]) -> Paint:
    left, top, across, down = viewport
    x, y, z, w = ([value.to(np.float64) for value in record[k::4]] for k in range(4))
    edges = (1, 2), (2, 0), (0, 1)
    along_x = [y[i] * w[j] - w[i] * y[j] for i, j in edges]
    along_y = [w[i] * x[j] - x[i] * w[j] for i, j in edges]
    side = ufunc("sign", _dot(x, along_x))
    # An edge that owns its samples accepts 0. Any other needs the least number above it.
    owned = [(side * dx > 0) | (dx.eq(0) & (side * dy > 0)) for dx, dy in zip(along_x, along_y, strict=True)]
    least = [side.like(0).where(owns, np.finfo(np.float64).smallest_normal) for owns in owned]

    def paint(row: Number, columns: Number, inside: Number, load: Any, store: Any) -> None:
        b = row.b
        sample_x, sample_y = (
            (columns * 2 + (1 - across - 2 * left)).to(np.float64),
            (row * 2 + (1 - down - 2 * top)).to(np.float64),
        )
        qx = [xk * across - sample_x * wk for xk, wk in zip(x, w, strict=True)]
        qy = [yk * down - sample_y * wk for yk, wk in zip(y, w, strict=True)]
        a = [qx[i] * qy[j] - qy[i] * qx[j] for i, j in edges]
        for value, bound in zip(a, least, strict=True):
            inside &= value * side >= bound
        with b.when(inside.any()):
            a = [Number(b, b.pinned(value.var)) for value in a]
            share = a[0].like(1) / (a[0] + a[1] + a[2])
            values = a[0] * share, a[1] * share, _dot(a, z) / _dot(a, w)
            _depth_test(inside, [*(value.to(FLOAT32) for value in values), label], load, store)

    return paint


def _dot(first: Sequence[Number], second: Sequence[Number]) -> Number:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]


def _splat(record: list[Number], label: Number, viewport: Sequence[int]) -> Paint:
    """The planes are red, green, blue, the transmittance, and whether the pixel is still open."""
    x, y, a, b, c, opacity, *colour, least = record

    def paint(row: Number, columns: Number, inside: Number, load: Any, store: Any) -> None:
        *sums, clear, open_ = load()
        u, v = columns.to(FLOAT32) + 0.5 - x, row.to(FLOAT32) + 0.5 - y
        exponent = (a * u * u + c * v * v) * -0.5 - b * u * v
        alpha = ufunc("minimum", opacity * ufunc("exp", exponent), a.like(MAX_ALPHA))
        counts, after = inside & (open_ > 0) & (exponent >= least), clear * (alpha.like(1) - alpha)
        blends = counts & (after >= MIN_TRANSMITTANCE)
        sums = [(total + clear * alpha * level).where(blends, total) for total, level in zip(sums, colour, strict=True)]
        store([*sums, after.where(blends, clear), open_.where(blends | ~counts, 0)])

    return paint


def _sort(count: int) -> Kernel:
    """A radix sort of positions by their keys' bits, lowest digit first. The pointers are count, order and keys."""
    b = Builder(3)
    starts, spare = b.scratch(4 << _RADIX_BITS), b.scratch(4 * count)

    def digit_at(source: int | None, i: Var, shift: int) -> tuple[Number, Address]:
        position = Number(b, i).to(INT32) if source is None else _load(b, source, i, INT32)
        key = _load(b, 2, position.to(INDEX).var, FLOAT32) + 0  # -0 becomes 0
        bits = key.bits(INT32)
        ordered = (bits ^ (bits >> 31 | -(2**31))).where(key.eq(key), -1).bits(np.uint32)
        return position, Address(starts, (ordered >> shift & (1 << _RADIX_BITS) - 1).to(INDEX).var)

    def exchange(address: Address, new: Number | None = None) -> Number:
        """A bucket's old value. By default the new one is one more."""
        b.fence(starts)
        old = Number(b, b.load(address, INT32))
        b.store(address, (old + 1 if new is None else new).var)
        return old

    zero = Number(b, b.constant(np.zeros(1, INT32)))
    for shift, source, target in (0, None, 1), (_RADIX_BITS, 1, spare), (2 * _RADIX_BITS, spare, 1):
        with b.loop(0, 1 << _RADIX_BITS) as k:
            b.store(Address(starts, k), zero.var)
        with b.loop(0, count) as i:
            exchange(digit_at(source, i, shift)[1])
        total = b.variable(zero.var)
        with b.loop(0, 1 << _RADIX_BITS) as k:
            before = Number(b, b.current(total))
            b.assign(total, (before + exchange(Address(starts, k), before)).var)
        with b.loop(0, count) as i:
            position, bucket = digit_at(source, i, shift)
            b.store(Address(target, exchange(bucket).to(INDEX).var), position.var)
        b.fence(target)

    kept = b.variable(zero.var)
    with b.loop(0, count) as i:
        position = _load(b, 1, i, INT32)
        key = _load(b, 2, position.to(INDEX).var, FLOAT32)
        b.store(Address(1, i), position.where(key.eq(key), -1).var)
        b.assign(kept, (Number(b, b.current(kept)) + key.eq(key).to(INT32)).var)
    b.store(Address(0, b.index(0)), b.current(kept))
    return b.finish()
