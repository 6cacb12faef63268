"""What the page's scripts draw from. Its size follows the plan's text, and never a tensor's.

Exact figures are strings, as addresses can be too large for JavaScript's numbers; those serve only to draw.
"""

from itertools import accumulate
from typing import Any

from regionc.ir.program import Program, last_uses
from regionc.printable import printable
from regionc.regions.box import Box
from regionc.report.account import Account, Entry, Row
from regionc.report.patterns import address_of, loops_of, pattern_of
from regionc.report.summary import format_bytes
from regionc.report.words import NO_GRAPH, figures, totals, typed

MAX_ROWS = 256
"""How many of a step's Regions and nests the page holds, largest first."""
MAX_ACCESSES = 30_000
"""While the parts of all steps have more reads and writes than this, each step keeps fewer."""
MAX_VIA = 8


def page_data(account: Account, title: str) -> dict[str, Any]:
    program = account.program
    shown = [number for number, sketch in enumerate(account.outline) if sketch.kind != "constant"]
    row_of = {number: row for row, number in enumerate(shown)}
    ops = {account.outline[number].name: row for number, row in row_of.items()}
    calls = {
        status.steps[0]: row_of[number] for number, status in enumerate(account.statuses) if status.verdict == "call"
    }
    tensors = {name: number for number, name in enumerate(program.tensors)}
    kept = _parts_kept(account.entries)

    def op(number: int) -> dict[str, Any]:
        sketch = account.outline[number]
        return {
            "name": printable(sketch.name),
            "kind": sketch.kind,
            "type": printable(", ".join(map(str, sketch.types[:3]))) + (", …" if sketch.types[3:] else ""),
            "sources": [row_of[operand] for operand in sketch.operands if operand in row_of],
            **account.statuses[number]._asdict(),
        }

    def part(row: Row, shared: set[str]) -> dict[str, Any]:
        nest = row.nest
        via = [ops[name] for name in nest.ops.names if name not in shared and name in ops]
        footprints = dict.fromkeys((read.buffer, read.footprint(nest.counts)) for read in nest.reads)
        loops = f"size {loops_of(nest)}"
        if row.is_region:
            loops += f"  src {address_of(nest, nest.source.address)}  dst {address_of(nest, nest.dst)}"
        return {
            "bytes": format_bytes(row.nbytes),
            "pattern": pattern_of(nest, program.tensors),
            "loops": loops,
            "via": via[:MAX_VIA],
            "moreVia": len(via[MAX_VIA:]),
            "write": _access(tensors[row.output], nest.written),
            "reads": [_access(tensors[name], box) for name, box in footprints],
        }

    def step(entry: Entry) -> dict[str, Any]:
        shared, is_call = entry.shared_ops, entry.step.is_delegated
        own = [calls.get(entry.number)] if is_call else [ops.get(name) for name in entry.ops]
        return {
            "action": entry.action,
            "ops": [row for row in own if row is not None],
            "nodes": list(map(printable, entry.ops)) if is_call else [],
            "reads": [tensors[name] for name in entry.step.reads],
            "writes": [tensors[name] for name in entry.step.writes],
            "cost": entry.cost,
            "figures": figures(entry),
            "reason": printable(entry.step.reason),
            "notes": list(map(printable, entry.notes)),
            "partCount": len(entry.rows),
            "parts": [part(each, shared) for each in entry.rows[:kept]],
        }

    return {
        "title": printable(title),
        "inputs": [tensors[name] for name in program.inputs],
        "outputs": [tensors[name] for name in program.outputs],
        "totals": totals(account),
        "method": account.method,
        "sizes": printable(account.sizes),
        "caveat": "" if account.has_graph else NO_GRAPH,
        "arena": [account.stats.arena_bytes, format_bytes(account.stats.arena_bytes)],
        "ops": list(map(op, shown)),
        "steps": list(map(step, account.entries)),
        "tensors": _tensors(program),
    }


def _parts_kept(entries: list[Entry]) -> int:
    """The most parts that each step may keep: at least one."""
    accesses = [0] * MAX_ROWS
    for entry in entries:
        for rank, row in enumerate(entry.rows[:MAX_ROWS]):
            accesses[rank] += 1 + len(row.nest.formula.reads)
    return max(1, sum(total <= MAX_ACCESSES for total in accumulate(accesses)))


def _access(tensor: int, box: Box) -> list[Any]:
    """A tensor, and the offset, counts and strides of the box's first address."""
    axes = [axis for axis in box.axes if axis.length != 1]
    return [tensor, box.dst.offset, [axis.length for axis in axes], [axis.strides[0] for axis in axes]]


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
