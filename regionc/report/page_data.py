"""What the page's scripts draw from. Its size follows the plan's text, and never a tensor's.

Exact figures are strings, as addresses can be too large for JavaScript's numbers; those serve only to draw.
"""

from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from regionc.printable import printable
from regionc.regions.box import Box
from regionc.report.account import Account, Entry, Row
from regionc.report.nodes import NodeAccount
from regionc.report.patterns import address_of, loops_of, pattern_of
from regionc.report.status import Status
from regionc.report.summary import format_bytes
from regionc.report.tensors import TensorAccount
from regionc.report.words import NO_GRAPH, besides, figures, totals

MAX_ROWS = 256
"""How many of a step's Regions and nests the page holds, largest first."""
MAX_ACCESSES = 30_000
"""While the parts of all steps have more reads and writes than this, each step keeps fewer."""
MAX_VIA = 8


def page_data(account: Account, title: str) -> dict[str, Any]:
    program, memory = account.program, account.memory
    writer = _Writer(account)
    return {
        "title": printable(title),
        "inputs": writer.buffers(program.inputs),
        "outputs": writer.buffers(program.outputs),
        "totals": totals(account),
        "method": account.method,
        "sizes": printable(account.sizes),
        "caveat": "" if account.has_graph else NO_GRAPH,
        "memory": {
            "arena": account.stats.arena_bytes,
            "arenaSize": format_bytes(account.stats.arena_bytes),
            "peak": memory.peak,
            "largestFirst": writer.buffers(each.name for each in memory.lifetimes),
            "besides": besides(account),
        },
        "nodes": list(map(writer.node, account.nodes.listed)),
        "steps": list(map(writer.step, account.entries)),
        "tensors": [*map(writer.buffer, program.tensors), *map(writer.tensor, account.tensors.others)],
    }


class _Writer:
    """Nodes, steps and tensors refer to each other by position. The plan's tensors come before a model's others."""

    def __init__(self, account: Account) -> None:
        self._account, self._program = account, account.program
        self._nodes = {node: number for number, node in enumerate(account.nodes.listed)}
        self._buffers = {name: number for number, name in enumerate(self._program.tensors)}
        shown = [*account.tensors.names.values(), *(tensor.name for tensor in account.tensors.others)]
        self._tensors = {name: number for number, name in enumerate(shown)}
        self._lifetimes = {each.name: each for each in account.memory.lifetimes}
        self._users: dict[str, list[int]] = defaultdict(list)
        for number, step in enumerate(self._program.steps):
            for name in dict.fromkeys((*step.writes, *step.scratch, *step.reads)):
                self._users[name].append(number)
        self._kept = _parts_kept(account.entries)

    def buffers(self, names: Iterable[str]) -> list[int]:
        return [self._buffers[name] for name in names]

    def nodes(self, nodes: Iterable[NodeAccount]) -> list[int]:
        return [self._nodes[node] for node in nodes]

    def node(self, node: NodeAccount) -> dict[str, Any]:
        is_op = len(node.parts) == 1 and not node.writes
        types = node.parts[0].op.types if is_op else ()
        return _without_empty(
            name=printable(node.name),
            kind=printable(node.kind),
            type=printable(", ".join(map(str, types[:3]))) + (", …" if types[3:] else ""),
            sources=self.nodes(node.sources),
            hosts=self.nodes(node.hosts),
            reads=[self._tensors[name] for name in node.reads],
            writes=[self._tensors[name] for name in node.writes],
            parts=[] if is_op else [[printable(op.name), op.kind, status.steps] for op, status in node.parts],
            **_status(node.status),
        )

    def buffer(self, name: str) -> dict[str, Any]:
        buffer, shown = self._program.tensors[name], self._account.tensors.names[name]
        lifetime, in_model = self._lifetimes.get(name), self._account.tensors.type_in_model(name)
        return _without_empty(
            name=printable(shown),
            planName=printable(name) if name != shown else "",
            type=printable(str(buffer.type)),
            modelType=printable(str(in_model)) if in_model and in_model != buffer.type else "",
            # Regions address a strided input's memory, and not its axes.
            shape=buffer.type.shape if buffer.layout is None else [buffer.extent],
            size=format_bytes(buffer.type.nbytes) if buffer.type.is_static else "",
            arena=lifetime and {"start": lifetime.start, "bytes": lifetime.nbytes, "last": lifetime.last},
            **_status(Status(*self._role(name), tuple(self._users[name]))),
        )

    def _role(self, name: str) -> tuple[str, str]:
        program, buffer = self._program, self._program.tensors[name]
        if name in program.slots:
            return "input" if name in program.inputs else "output", ""
        if buffer.is_constant:
            return "constant", ""
        if buffer.scratch:
            return "scratch", "only one tile of it exists at a time, within its step"
        return "stored", "not fused into its readers"

    def tensor(self, tensor: TensorAccount) -> dict[str, Any]:
        return _without_empty(
            name=printable(tensor.name),
            type=printable(str(tensor.type or "")),
            holders=self.buffers(filter(None, [tensor.buffer])),
            **_status(tensor.status),
        )

    def step(self, entry: Entry) -> dict[str, Any]:
        live_bytes = self._account.memory.live_bytes[entry.number]
        return {
            "name": printable(entry.name),
            "others": entry.others,
            "action": entry.action,
            "nodes": self.nodes(entry.nodes),
            "reads": self.buffers(entry.step.reads),
            "writes": self.buffers(entry.step.writes),
            "cost": entry.cost,
            "figures": figures(entry),
            "live": live_bytes,
            "liveSize": format_bytes(live_bytes),
            "reason": printable(entry.reason),
            "notes": list(map(printable, entry.notes)),
            "partCount": len(entry.rows),
            "parts": [self._part(entry, row) for row in entry.rows[: self._kept]],
        }

    def _part(self, entry: Entry, row: Row) -> dict[str, Any]:
        nest = row.nest
        via = self._account.via(entry, row)
        footprints = dict.fromkeys((read.buffer, read.footprint(nest.counts)) for read in nest.reads)
        loops = f"size {loops_of(nest)}"
        if row.is_region:
            loops += f"  src {address_of(nest, nest.source.address)}  dst {address_of(nest, nest.dst)}"
        return {
            "title": row.title,
            "bytes": format_bytes(row.nbytes),
            "pattern": pattern_of(nest, self._program.tensors),
            "loops": loops,
            "via": self.nodes(via[:MAX_VIA]),
            "moreVia": len(via[MAX_VIA:]),
            "write": _access(self._buffers[row.output], nest.written),
            "reads": [_access(self._buffers[name], box) for name, box in footprints],
        }


def _without_empty(**members: Any) -> dict[str, Any]:
    """A model has thousands of nodes and tensors, and most of their members are empty."""
    return {key: value for key, value in members.items() if value}


def _status(status: Status) -> dict[str, Any]:
    return status._replace(why=printable(status.why))._asdict()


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
