"""The kernel that draws primitives.

An image is drawn in bands of whole rows. A band is one unit: it scans the boxes, and draws the primitives that
touch it in their order, so the result does not depend on the threads. It is held as planes of floats in scratch.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from regionc.codegen.form.builder import Builder
from regionc.codegen.form.kernel import INDEX, Address, Kernel, Var
from regionc.codegen.form.lanes import route, vector_runs
from regionc.codegen.form.numbers import Number
from regionc.codegen.powers import floor_power_of_two
from regionc.ir.types import FLOAT32, INT32

BAND_ROWS = 16
_OUTPUT, _RECORDS, _BOXES = range(3)

Planes: TypeAlias = list[Number]


class Pixels(NamedTuple):
    """One vector of a row. `inside` says which of its columns are in the primitive's box."""

    row: Number
    columns: Number
    inside: Number
    load: Callable[[], Planes]
    store: Callable[[Planes], None]


Paint: TypeAlias = Callable[[Pixels], None]


class Painter(NamedTuple):
    lanes: int
    initial: Sequence[float]
    """The value that each plane starts with."""
    prepare: Callable[[list[Number], Number], Paint]
    """Takes a primitive's record, and its index + 1."""
    finish: Callable[[Planes], Planes]
    """From the planes to the four channels."""


class Scene(NamedTuple):
    images: int
    primitives: int
    record_size: int
    height: int
    width: int


class _Boxes(NamedTuple):
    """Boxes clipped to a band, and whether anything is left of each."""

    top: Number
    bottom: Number
    left: Number
    right: Number
    touch: Number


def draw(painter: Painter, scene: Scene) -> tuple[Kernel, int]:
    """The pointers are the image, the records and the boxes."""
    b = Builder(3)
    bands = -(-scene.height // BAND_ROWS)
    with b.units() as unit:
        image = b.arithmetic("quotient", unit, bands)
        top = Number(b, b.arithmetic("modulo", unit, bands)) * BAND_ROWS
        band = _Band(b, painter, scene, image, top)
        band.clear()
        band.paint()
        band.write()
    return b.finish(), scene.images * bands


class _Band:
    def __init__(self, b: Builder, painter: Painter, scene: Scene, image: Var, top: Number) -> None:
        self._b, self._painter, self._scene = b, painter, scene
        self._image, self._top = image, top
        self._bottom = (top + (BAND_ROWS - 1)).op("minimum", scene.height - 1)
        self._pitch = -(-scene.width // painter.lanes) * painter.lanes
        self._plane = BAND_ROWS * self._pitch + 16  # not a power of two, so that the planes do not share cache sets
        self._planes = b.scratch(FLOAT32.itemsize * self._plane * len(painter.initial))

    def clear(self) -> None:
        b, lanes = self._b, self._painter.lanes
        with b.loop(0, BAND_ROWS * self._pitch // lanes) as i:
            at = b.linear([(i, lanes)])
            self._store(at, [Number(b, b.constant(np.array([value], FLOAT32))) for value in self._painter.initial])

    def paint(self) -> None:
        """A group of boxes is tested at once, as most primitives miss the band."""
        b, count = self._b, self._scene.primitives
        group = min(16, floor_power_of_two(count)) if self._painter.lanes > 1 else 1
        with b.loop(0, -(-count // group)) as turn:
            start = Number(b, turn) * group
            near = self._boxes(start.op("minimum", count - group).var, group)
            with b.when(near.touch.any()), b.loop(start.var, (start + group).op("minimum", count).var) as number:
                box = self._boxes(number, 1)
                with b.when(box.touch.var):
                    self._paint_box(self._prepared(number), box)

    def write(self) -> None:
        """Interleave the planes into pixels."""
        b, lanes, (height, width) = self._b, self._painter.lanes, (self._scene.height, self._scene.width)
        step = min(lanes, floor_power_of_two(width))
        with b.loop(self._top.var, (self._bottom + 1).var) as row, b.loop(0, -(-width // step)) as j:
            column = (Number(b, j) * step).op("minimum", width - step).var
            channels = self._painter.finish(self._load(self._place(row, column, 1), step))
            at = b.linear([(self._image, 4 * height * width), (row, 4 * width), (column, 4)])
            runs = vector_runs(range(4 * step), lanes)
            wanted = [[(channels[k % 4].var, k // 4) for k in run] for run in runs]
            for run, vector in zip(runs, route(b, wanted, lanes), strict=True):
                b.store(Address(_OUTPUT, at, run.start), vector)

    def _boxes(self, first: Var, lanes: int) -> _Boxes:
        b, count = self._b, self._scene.primitives
        at = b.linear([(self._image, 4 * count), (first, 1)])
        top, bottom, left, right = (Number(b, b.load(Address(_BOXES, at, k * count), INT32, lanes)) for k in range(4))
        top = top.op("maximum", self._top.to(INT32))
        bottom = bottom.op("minimum", self._bottom.to(INT32))
        left = left.op("maximum", 0)
        right = right.op("minimum", self._scene.width - 1)
        return _Boxes(top, bottom, left, right, (top <= bottom) & (left <= right))

    def _prepared(self, number: Var) -> Paint:
        b, size = self._b, self._scene.record_size
        b.fence(_RECORDS)  # keeps the set-up inside the test of the box
        at = b.linear([(self._image, self._scene.primitives * size), (number, size)])
        record = [Number(b, b.load(Address(_RECORDS, at, k), FLOAT32)) for k in range(size)]
        return self._painter.prepare(record, (Number(b, number) + 1).to(FLOAT32))

    def _paint_box(self, paint: Paint, box: _Boxes) -> None:
        b, lanes = self._b, self._painter.lanes
        first, last = (column.to(INDEX).op("quotient", lanes) for column in (box.left, box.right))
        rows = box.top.to(INDEX).var, (box.bottom.to(INDEX) + 1).var
        with b.loop(*rows) as row, b.loop(first.var, (last + 1).var) as j:
            lane_numbers = Number(b, b.constant(np.arange(lanes, dtype=INT32)))
            columns = lane_numbers + (Number(b, j) * lanes).to(INT32)
            at = self._place(row, j, lanes)
            inside = (columns >= box.left) & (columns <= box.right)
            load, store = partial(self._load, at, lanes), partial(self._store, at)
            paint(Pixels(Number(b, row).to(INT32), columns, inside, load, store))

    def _place(self, row: Var, column: Var, step: int) -> Var:
        return self._b.linear([((Number(self._b, row) - self._top).var, self._pitch), (column, step)])

    def _load(self, at: Var, lanes: int) -> Planes:
        b = self._b
        b.fence(self._planes)
        places = (Address(self._planes, at, k * self._plane) for k in range(len(self._painter.initial)))
        return [Number(b, b.load(place, FLOAT32, lanes)) for place in places]

    def _store(self, at: Var, planes: Planes) -> None:
        for k, value in enumerate(planes):
            self._b.store(Address(self._planes, at, k * self._plane), value.widened(self._painter.lanes))
