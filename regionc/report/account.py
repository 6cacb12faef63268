"""The facts that the text and the page both show: what each step costs, and what became of each node."""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import attrs

from regionc.ir.nest import Nest
from regionc.ir.program import Program, Stats
from regionc.ir.steps import Step, nest_titles
from regionc.report.memory import Memory, memory_of
from regionc.report.nodes import NodeAccount, Nodes
from regionc.report.outline import Outline, outline_named_by
from regionc.report.patterns import pattern_of
from regionc.report.status import action_of
from regionc.report.tensors import Tensors
from regionc.report.titles import titles_of


class Timing(NamedTuple):
    """Seconds for each step, and how they were measured."""

    seconds: Sequence[float]
    method: str


class Row(NamedTuple):
    """One line of a step's listing: a nest, which fills `nbytes` of `output`. Its `title` finds it in a plan file."""

    nest: Nest[str]
    title: str
    output: str
    nbytes: int
    is_region: bool


@attrs.frozen
class Entry:
    """One step. Its `rows` are in order of size, largest first, and `nbytes` is its share of `bytes_moved`."""

    number: int
    name: str
    step: Step
    nodes: list[NodeAccount]
    rows: list[Row]
    nbytes: int
    seconds: float | None
    reason: str
    notes: tuple[str, ...]

    @property
    def action(self) -> str:
        return action_of(self.step)

    @property
    def cost(self) -> float:
        return self.nbytes if self.seconds is None else self.seconds

    @property
    def others(self) -> int:
        """How many nodes work in it, besides the one that it is named after."""
        return max(0, sum(not node.is_free for node in self.nodes) - 1)

    @cached_property
    def shared_ops(self) -> set[str]:
        """The ops that every nest came through."""
        chains = {row.nest.ops.names for row in self.rows}
        return set(self.step.ops).intersection(*chains)


@attrs.frozen
class Account:
    """A plan that was loaded has no graph, and its `nodes` are only the names that its steps give."""

    program: Program
    stats: Stats
    has_graph: bool
    entries: list[Entry]
    nodes: Nodes
    tensors: Tensors
    memory: Memory
    method: str
    sizes: str = ""
    """With named axes: how the plan serves their sizes, and which of those the figures are for."""

    def via(self, entry: Entry, row: Row) -> list[NodeAccount]:
        """The nodes that a nest passed through, and some other nest of its step did not."""
        return self.nodes.owners(name for name in row.nest.ops.names if name not in entry.shared_ops)


def account_of(program: Program, outline: Outline | None, backend: str, timing: Timing | None) -> Account:
    known = outline or outline_named_by(program.steps)
    nodes = Nodes(known, program.steps)
    tensors = Tensors(program, known, nodes)
    names = titles_of(program.steps, nodes, tensors.names)
    node_names = {part.op.name: node.name for node in nodes.listed for part in node.parts}
    needed_by: dict[str, str] = {}
    for number, step in enumerate(program.steps):
        for name in () if step.is_fusable else step.reads:
            needed_by.setdefault(name, f"step {number} ({step.kind})")

    entries = []
    for number, step in enumerate(program.steps):
        rows = sorted(_rows(step, program), key=lambda row: -row.nbytes)
        seconds = timing.seconds[number] if timing else None
        notes = [*_contraction_note(step, seconds), *_notes(step, rows, program, backend)]
        if step.is_fusable and not step.reason:
            notes += [
                f"stored because {needed_by[name]} needs it in memory" for name in step.writes if name in needed_by
            ]
        reason, nbytes = _renamed(step.reason, node_names), step.bytes_moved(program.tensors)
        own = nodes.of_steps[number]
        entries.append(Entry(number, names[number], step, own, rows, nbytes, seconds, reason, tuple(notes)))

    method = timing.method if timing else ""
    return Account(program, program.stats, outline is not None, entries, nodes, tensors, memory_of(program), method)


def _rows(step: Step, program: Program) -> Iterator[Row]:
    for (output, nests, tiles), titles in zip(step.stages, nest_titles(step), strict=True):
        buffer = program.tensors[output]
        for nest, title in zip(nests, titles, strict=True):
            if not (nest.update or nest.keeps(buffer.reuses)):
                nbytes = nest.written.volume * buffer.type.dtype.itemsize
                yield Row(nest, title, output, nbytes, nest.is_region and tiles is None)


def _renamed(reason: str, node_names: dict[str, str]) -> str:
    """The passes know only ops. A reader knows the nodes that those are parts of."""
    return re.sub(r"(?<= )\S+?(?=:? )", lambda word: node_names.get(word[0], word[0]), reason)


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
