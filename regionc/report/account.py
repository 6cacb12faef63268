"""The facts that the text and the page both show: what each step costs, and what became of each op."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs

from regionc.ir.nest import Nest
from regionc.ir.program import Program, Stats
from regionc.ir.steps import Step, Tensors
from regionc.report.outline import Outline, Sketch
from regionc.report.patterns import pattern_of
from regionc.report.status import Status, action_of, statuses_of


class Timing(NamedTuple):
    """Seconds for each step, and how they were measured."""

    seconds: Sequence[float]
    method: str


class Row(NamedTuple):
    """One line of a step's listing: a nest, which fills `nbytes` of `output`."""

    nest: Nest[str]
    output: str
    nbytes: int
    is_region: bool


@attrs.frozen
class Entry:
    """One step. Its `rows` are in order of size, largest first, and `nbytes` is its share of `bytes_moved`."""

    number: int
    step: Step
    ops: tuple[str, ...]
    rows: list[Row]
    nbytes: int
    seconds: float | None
    notes: tuple[str, ...]

    @property
    def action(self) -> str:
        return action_of(self.step)

    @property
    def cost(self) -> float:
        return self.nbytes if self.seconds is None else self.seconds

    @property
    def shared_ops(self) -> set[str]:
        """The ops that every nest came through."""
        chains = {row.nest.ops.names for row in self.rows}
        return set(self.ops).intersection(*chains)


@attrs.frozen
class Account:
    """A plan that was loaded has no graph, and its `outline` is only the names that its steps give."""

    program: Program
    stats: Stats
    outline: Outline
    has_graph: bool
    entries: list[Entry]
    statuses: list[Status]
    """One for each node of the outline."""
    method: str
    sizes: str = ""
    """With named axes: how the plan serves their sizes, and which of those the figures are for."""


def account_of(program: Program, outline: Outline | None, backend: str, timing: Timing | None) -> Account:
    order = {sketch.name: number for number, sketch in enumerate(outline or ())}
    needed_by: dict[str, str] = {}
    for number, step in enumerate(program.steps):
        for name in () if step.is_fusable else step.reads:
            needed_by.setdefault(name, f"step {number} ({step.kind})")

    entries = []
    for number, step in enumerate(program.steps):
        rows = sorted(_rows(step, program.tensors), key=lambda row: -row.nbytes)
        ops = step.ops if step.is_delegated else tuple(sorted(step.ops, key=lambda name: order.get(name, 0)))
        seconds = timing.seconds[number] if timing else None
        notes = [*_contraction_note(step, seconds), *_notes(step, rows, program, backend)]
        if step.is_fusable and not step.reason:
            notes += [
                f"stored because {needed_by[name]} needs it in memory" for name in step.writes if name in needed_by
            ]
        entries.append(Entry(number, step, ops, rows, step.bytes_moved(program.tensors), seconds, tuple(notes)))

    nodes = _named_by(entries) if outline is None else outline
    statuses = statuses_of(nodes, [(entry.step, entry.ops) for entry in entries])
    method = timing.method if timing else ""
    return Account(program, program.stats, nodes, outline is not None, entries, statuses, method)


def _rows(step: Step, tensors: Tensors) -> Iterator[Row]:
    for output, nests, tiles in step.stages:
        itemsize = tensors[output].type.dtype.itemsize
        for nest in nests:
            if not (nest.update or nest.keeps(tensors[output].reuses)):
                yield Row(nest, output, nest.written.volume * itemsize, nest.is_region and tiles is None)


def _named_by(entries: list[Entry]) -> Outline:
    sketches: list[Sketch] = []
    for entry in entries:
        if entry.step.is_delegated and entry.ops:
            sketches.append(Sketch(f"call of step {entry.number}", "call", delegated=entry.ops))
        else:
            sketches += (Sketch(name, "") for name in entry.ops)
    return tuple(dict.fromkeys(sketches))


def _contraction_note(step: Step, seconds: float | None) -> Iterator[str]:
    """A multiply-add counts as two operations, and the epilogue as none."""
    contractions = [nest for nest in step.nests if nest.formula.contraction]
    if multiply_adds := sum(nest.box.volume for nest in contractions):
        rate = f", at {2 * multiply_adds / seconds / 1e9:,.1f} GFLOPS" if seconds else ""
        yield f"a contraction of {multiply_adds:,} multiply-adds{rate}"


def _notes(step: Step, rows: list[Row], program: Program, backend: str) -> list[str]:
    notes = step.notes(program.tensors)
    fills_an_output = not notes and len(rows) == 1 and rows[0].output in program.outputs
    if fills_an_output and pattern_of(rows[0].nest, program.tensors) == "contiguous":
        notes.append("a plain copy, because an output owns its memory")
    if backend == "cuda" and not step.stages:
        notes.append("runs on the host, not on the GPU")
    return notes
