"""The facts that the text and the page both show: what each step costs, and what became of each op."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs

from regionc.ir.program import Program, Stats, isolated
from regionc.ir.steps import CallStep, ComputeStep, KernelStep, RasterStep, ScatterStep, Step
from regionc.report.outline import Outline, Sketch
from regionc.report.parts import Part, parts_of
from regionc.report.status import Fate, fates_of


class Timing(NamedTuple):
    """Seconds for each step, and how they were measured."""

    seconds: Sequence[float]
    method: str


@attrs.frozen
class Entry:
    """One step. `parts` are its Regions and nests, largest first, and `nbytes` is its share of `bytes_moved`."""

    number: int
    step: Step
    ops: tuple[str, ...]
    parts: list[Part]
    nbytes: int
    seconds: float | None
    notes: tuple[str, ...]

    @property
    def action(self) -> str:
        return "copy" if isinstance(self.step, RasterStep) else self.step.kind

    @property
    def reason(self) -> str:
        return self.step.reason if isinstance(self.step, RasterStep | ComputeStep) else ""

    @property
    def cost(self) -> float:
        return self.nbytes if self.seconds is None else self.seconds

    @property
    def shared_ops(self) -> set[str]:
        """The ops that every part came through."""
        chains = {part.ops for part in self.parts}
        return set(self.ops).intersection(*chains)


@attrs.frozen
class Account:
    """A plan that was loaded has no graph, and its `outline` is only the names that its steps give."""

    program: Program
    stats: Stats
    outline: Outline
    has_graph: bool
    entries: list[Entry]
    fates: list[Fate]
    """One for each node of the outline."""
    method: str


def account_of(program: Program, outline: Outline | None, backend: str, timing: Timing | None) -> Account:
    order = {sketch.name: number for number, sketch in enumerate(outline or ())}
    needed_by = {
        name: f"step {number} ({step.kind})"
        for number, step in reversed(list(enumerate(program.steps)))
        if not isinstance(step, RasterStep | ComputeStep)
        for name in step.reads
    }
    entries = []
    for number, step in enumerate(program.steps):
        parts = list(parts_of(step, program))
        ops = _ops_of(step, parts, order)
        parts.sort(key=lambda part: -part.nbytes)
        nbytes = isolated(step, program).stats.bytes_moved
        seconds = timing.seconds[number] if timing else None
        notes = _notes(step, parts, program, backend)
        if isinstance(step, RasterStep | ComputeStep) and not step.reason and step.output in needed_by:
            notes += (f"stored because {needed_by[step.output]} needs it in memory",)
        entries.append(Entry(number, step, ops, parts, nbytes, seconds, notes))

    nodes = _named_by(entries) if outline is None else outline
    fates = fates_of(nodes, [(entry.action, entry.ops) for entry in entries])
    return Account(program, program.stats, nodes, outline is not None, entries, fates, timing.method if timing else "")


def _ops_of(step: Step, parts: list[Part], order: dict[str, int]) -> tuple[str, ...]:
    if isinstance(step, KernelStep | CallStep):
        return step.ops
    # Without the graph, an op goes by how far it stands from the end of a chain.
    distance: dict[str, int] = {}
    for chain in dict.fromkeys(part.ops for part in parts):
        for k, name in enumerate(chain):
            distance[name] = max(distance.get(name, 0), len(chain) - k)
    names = sorted(distance, key=lambda name: (order.get(name, 0), -distance[name]))
    return tuple(dict.fromkeys([*names, *(step.ops if isinstance(step, ScatterStep) else ())]))


def _named_by(entries: list[Entry]) -> Outline:
    sketches: list[Sketch] = []
    for entry in entries:
        if isinstance(entry.step, CallStep) and entry.ops:
            sketches.append(Sketch(f"call of step {entry.number}", "call", delegated=entry.ops))
        else:
            sketches += (Sketch(name, "") for name in entry.ops)
    return tuple(dict.fromkeys(sketches))


def _notes(step: Step, parts: list[Part], program: Program, backend: str) -> tuple[str, ...]:
    notes = []
    if isinstance(step, CallStep):
        notes.append("runs in onnxruntime, whose bytes are not counted")
    elif isinstance(step, KernelStep):
        notes.append(f"runs the algorithm {step.algorithm}")
    elif isinstance(step, ScatterStep):
        rows = program.tensors[step.rows].type.size
        notes.append(f"then writes {rows:,} × {step.width:,} elements at indices (reduction: {step.reduction})")
    elif isinstance(step, ComputeStep) and step.stages:
        notes.append(f"{len(step.stages)} stages meet in scratch, tile by tile (tiles: {step.tiles:,})")
    elif len(parts) == 1 and parts[0].pattern(program) == "contiguous" and step.output in program.outputs:
        notes.append("a plain copy, because an output owns its memory")
    if backend == "cuda" and isinstance(step, KernelStep | CallStep):
        notes.append("runs on the host, not on the GPU")
    return tuple(notes)
