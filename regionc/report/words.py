"""The phrases that the text and the page share."""

from collections import Counter

from regionc.ir.buffer import Buffer
from regionc.report.account import Account, Entry
from regionc.report.status import FREE
from regionc.report.summary import format_bytes

NO_GRAPH = "This plan came without its graph, so only the ops that its steps name are known."


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def typed(buffer: Buffer) -> str:
    if buffer.data is not None:
        return f"{buffer.type} constant"
    return f"{buffer.type} scratch" if buffer.scratch else str(buffer.type)


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:,.2f} {unit}"
    return f"{seconds * 1e6:.1f} µs"


def figures(entry: Entry) -> tuple[str, str, str]:
    """Bytes moved, time and bandwidth, each "" where it is not known."""
    moved = "" if entry.step.is_delegated else format_bytes(entry.nbytes)
    if entry.seconds is None:
        return moved, "", ""
    rate = f"{format_bytes(round(entry.nbytes / entry.seconds))}/s" if moved and entry.seconds else ""
    return moved, format_seconds(entry.seconds), rate


def besides(account: Account) -> str:
    """The memory that lies outside the arena."""
    sizes = [f"{label} {format_bytes(nbytes)}" for label, nbytes in account.memory.besides.items() if nbytes]
    return ", ".join(sizes)


def totals(account: Account) -> list[tuple[str, str]]:
    """Figures for the whole plan, each with its label."""
    stats = account.stats
    verdicts = Counter(node.status.verdict for node in account.nodes.listed if not node.hosts)
    ops = verdicts.total() - verdicts["input"] - verdicts["constant"]
    rows = [("ops", f"{ops:,}")]
    if account.has_graph:
        rows.append(("free", f"{sum(verdicts[verdict] for verdict in FREE):,}"))
    rows.append(("fused", f"{verdicts['fused']:,}"))
    if verdicts["call"]:
        rows.append(("in onnxruntime", f"{verdicts['call']:,}"))
    rows += [
        ("steps", f"{stats.steps:,}"),
        ("Regions", f"{stats.regions:,}"),
        ("moved", format_bytes(stats.bytes_moved)),
        ("arena", format_bytes(stats.arena_bytes)),
    ]
    if account.method:
        rows.append(("time", format_seconds(sum(entry.cost for entry in account.entries))))
    return rows
