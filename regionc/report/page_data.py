"""What the page's scripts draw from. Its size follows the plan's text, and never a tensor's.

Exact figures are strings, as addresses can be too large for JavaScript's numbers; those serve only to draw.
"""

from itertools import accumulate
from typing import Any

from regionc.ir.program import Program, last_uses
from regionc.ir.steps import CallStep
from regionc.regions.box import Box
from regionc.report.account import Account, Entry
from regionc.report.parts import Part
from regionc.report.printable import printable
from regionc.report.summary import format_bytes
from regionc.report.words import NO_GRAPH, figures, totals, typed

MAX_PARTS = 256
"""How many of a step's Regions and nests the page holds, largest first."""
MAX_ACCESSES = 30_000
"""While the parts of all steps have more reads and writes than this, each step keeps fewer."""
MAX_VIA = 8


def page_data(account: Account, title: str) -> dict[str, Any]:
    program = account.program
    shown = [number for number, sketch in enumerate(account.outline) if sketch.kind != "constant"]
    row_of = {number: row for row, number in enumerate(shown)}
    ops = {account.outline[number].name: row for number, row in row_of.items()}
    calls = {fate.steps[0]: row_of[number] for number, fate in enumerate(account.fates) if fate.verdict == "call"}
    tensors = {name: number for number, name in enumerate(program.tensors)}
    kept = _parts_kept(account.entries)

    def op(number: int) -> dict[str, Any]:
        sketch = account.outline[number]
        return {
            "name": printable(sketch.name),
            "kind": sketch.kind,
            "type": printable(", ".join(map(str, sketch.types[:3]))) + (", …" if sketch.types[3:] else ""),
            "sources": [row_of[operand] for operand in sketch.operands if operand in row_of],
            **account.fates[number]._asdict(),
        }

    def part(part: Part, shared: set[str]) -> dict[str, Any]:
        via = [ops[name] for name in part.ops if name not in shared and name in ops]
        addresses = "" if part.nest else f"src {part.address(1)}  dst {part.address(0)}"
        return {
            "bytes": format_bytes(part.nbytes),
            "pattern": part.pattern(program),
            "loops": f"size {part.size}  {addresses}".rstrip(),
            "via": via[:MAX_VIA],
            "moreVia": len(via[MAX_VIA:]),
            "write": _access(tensors[part.output], part.nest.written if part.nest else part.box),
            "reads": [_access(tensors[read.origin], part.reach(read)) for read in part.reads],
        }

    def step(entry: Entry) -> dict[str, Any]:
        shared, is_call = entry.shared_ops, isinstance(entry.step, CallStep)
        own = [calls.get(entry.number)] if is_call else [ops.get(name) for name in entry.ops]
        return {
            "action": entry.action,
            "ops": [row for row in own if row is not None],
            "nodes": list(map(printable, entry.ops)) if is_call else [],
            "reads": [tensors[name] for name in entry.step.reads],
            "writes": [tensors[name] for name in entry.step.writes],
            "cost": entry.cost,
            "figures": figures(entry),
            "reason": printable(entry.reason),
            "notes": list(map(printable, entry.notes)),
            "partCount": len(entry.parts),
            "parts": [part(each, shared) for each in entry.parts[:kept]],
        }

    return {
        "title": printable(title),
        "inputs": [tensors[name] for name in program.inputs],
        "outputs": [tensors[name] for name in program.outputs],
        "totals": totals(account),
        "method": account.method,
        "caveat": "" if account.has_graph else NO_GRAPH,
        "arena": [account.stats.arena_bytes, format_bytes(account.stats.arena_bytes)],
        "ops": list(map(op, shown)),
        "steps": list(map(step, account.entries)),
        "tensors": _tensors(program),
    }


def _parts_kept(entries: list[Entry]) -> int:
    """The most parts that each step may keep: at least one."""
    accesses = [0] * MAX_PARTS
    for entry in entries:
        for rank, part in enumerate(entry.parts[:MAX_PARTS]):
            accesses[rank] += 1 + len(part.reads)
    return max(1, sum(total <= MAX_ACCESSES for total in accumulate(accesses)))


def _access(tensor: int, box: Box) -> list[Any]:
    """A tensor, and the offset, counts and strides of the box's first form."""
    axes = [axis for axis in box.axes if axis.length != 1]
    return [tensor, box.affines[0].offset, [axis.length for axis in axes], [axis.strides[0] for axis in axes]]


def _tensors(program: Program) -> list[dict[str, Any]]:
    last = last_uses(program.steps)
    tensors = []
    for name, buffer in program.tensors.items():
        tensor: dict[str, Any] = {
            "name": printable(name),
            "type": printable(typed(buffer)),
            # Regions address a strided input's memory, and not its axes.
            "shape": buffer.type.shape if buffer.layout is None else [buffer.extent],
        }
        if buffer.arena is not None:
            nbytes = buffer.type.nbytes
            tensor["arena"] = {"start": buffer.arena, "bytes": nbytes, "size": format_bytes(nbytes), "last": last[name]}
        tensors.append(tensor)
    return tensors
