"""Points: each primitive fills its box at one depth."""

import numpy as np

from regionc.codegen.form.numbers import Number
from regionc.externs.canvas import Paint
from regionc.externs.drawing import DepthTested, Fragments, paint_if_nearer
from regionc.ir.types import Array


class Squares(DepthTested):
    name = "squares"
    record = ()

    def shade(self, records: Array, row: Array, column: Array) -> Fragments:
        zeros = np.zeros_like(records)
        return Fragments(np.ones(records.shape, bool), zeros, zeros, records)

    def paint(self, record: list[Number], label: Number) -> Paint:
        (depth,), zero = record, label.like(0)
        return lambda pixels: paint_if_nearer(pixels, pixels.inside, zero, zero, depth, label)
