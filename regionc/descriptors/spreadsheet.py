"""A table as CSV."""

import csv
import io
import re

from regionc.descriptors.table import Descriptor, Table
from regionc.ir.names import Names
from regionc.printable import printable

_STAYS_TEXT = re.compile(r"[^\W\d]|/|(0|[1-9][0-9]{0,10})?$")
"""How a cell starts that no spreadsheet takes for a formula, or for a number that it would show otherwise."""
_BEFORE_A_FORMULA = re.compile(r';(?=[ "]*[=+@-])')
"""Where the comma is the decimal sign, a spreadsheet starts a cell at each semicolon."""


def as_csv(table: Table) -> str:
    text, labels = io.StringIO(), labels_of(table)
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(Descriptor._fields)
    writer.writerows((labels[row.src], labels[row.dst], *row.numbers, _cell(" ".join(row.ops))) for row in table.rows)
    return text.getvalue()


def labels_of(table: Table) -> dict[str, str]:
    """The cell for each tensor's name. No two are the same, and a name that is safe is its own."""
    cells = {name: _cell(name) for name in table.tensors}
    taken = Names(name for name, cell in cells.items() if cell == name)
    return {name: name if cell == name else taken.fresh(cell) for name, cell in cells.items()}


def _cell(text: str) -> str:
    text = _BEFORE_A_FORMULA.sub(";'", printable(text))
    return text if _STAYS_TEXT.match(text) else f"'{text}"
