"""An account as plain text. The totals come last, where a terminal leaves them in view."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from regionc.printable import printable
from regionc.report.account import Account, Entry, Row
from regionc.report.patterns import address_of, loops_of, pattern_of
from regionc.report.summary import format_bytes
from regionc.report.words import NO_GRAPH, besides, counted, figures, totals, typed

WIDTH = 120
MAX_ROWS = 6
"""How many of a step's Regions are listed, largest first."""
MAX_LIVE = 10
"""How many of the tensors that are live at the peak are listed, largest first."""
COSTLIEST = 5
_INDENT = 12
# How many names are listed, so that a row fits on a line.
_MAX_ROW_OPS = 4
_MAX_ROW_SOURCES = 3


def text_of(account: Account) -> str:
    total = sum(entry.cost for entry in account.entries)
    blocks: list[Iterable[str]] = [_step(entry, account, total) for entry in account.entries]
    blocks += _free(account), _peak(account), _costliest(account, total), _totals(account)
    paragraphs = ("\n".join(printable(line.rstrip(" ")) for line in block) for block in blocks)
    return "\n\n".join(filter(None, paragraphs))


def _listed(label: str, items: Iterable[str]) -> Iterator[str]:
    """Items on as few lines as hold them. A name is never broken, so that it can be searched for."""
    line, between = f"  {label}".ljust(_INDENT), ""
    for item in items:
        if between and len(f"{line}{between}{item},") > WIDTH:
            yield f"{line},"
            line, between = " " * _INDENT, ""
        line, between = f"{line}{between}{item}", ", "
    if between:
        yield line


def _few(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _costs(entry: Entry, total: float) -> list[str]:
    is_counted = total and (entry.seconds is not None or not entry.step.is_delegated)
    return [*figures(entry), f"{entry.cost / total:.1%}" if is_counted else ""]


def _step(entry: Entry, account: Account, total: float) -> Iterator[str]:
    tensors, shown = account.program.tensors, account.tensors.names
    yield "  ".join(filter(None, (f"step {entry.number}", entry.action, *_costs(entry, total), entry.name)))
    yield from _listed("ops", (f"{node.name} (free)" if node.is_free else node.name for node in entry.nodes))
    for label, names in (("reads", entry.step.reads), ("writes", entry.step.writes)):
        yield from _listed(label, (f"{shown[name]} {typed(tensors[name])}" for name in names))
    for clause in filter(None, re.split("; (?=layout changed)", entry.reason)):
        yield from _listed("stored", [clause])
    for note in entry.notes:
        yield from _listed("note", [note])

    for row in entry.rows[:MAX_ROWS]:
        own = [node.name for node in account.via(entry, row)]
        line = _row(row, account, names_source=len(entry.step.reads) > 1)
        line += f"  via {_few(own, _MAX_ROW_OPS)}" if own else ""
        yield from _listed("Region" if row.is_region else "nest", [line])
    if rest := entry.rows[MAX_ROWS:]:
        yield from _listed("", [f"and {len(rest):,} more, which write {format_bytes(sum(row.nbytes for row in rest))}"])


def _row(row: Row, account: Account, *, names_source: bool) -> str:
    nest, tensors, shown = row.nest, account.program.tensors, account.tensors.names
    line = f"{format_bytes(row.nbytes)}  {pattern_of(nest, tensors)}  size {loops_of(nest)}"
    if row.is_region:
        source = f"{shown[nest.source.buffer]} " if names_source else ""
        return f"{line}  src {source}{address_of(nest, nest.source.address)}  dst {address_of(nest, nest.dst)}"
    largest_first = [shown[name] for name in sorted(nest.formula.buffers, key=lambda name: -tensors[name].type.nbytes)]
    return f"{line}  of {_few(largest_first, _MAX_ROW_SOURCES)}" if largest_first else line


def _free(account: Account) -> Iterator[str]:
    groups = defaultdict(list)
    for node in account.nodes.listed:
        if node.is_free:
            groups[node.status.why].append(node.name)
    for why, names in groups.items():
        yield f"free: {why} ({counted(len(names), 'op')})"
        yield from _listed("ops", names)


def _peak(account: Account) -> Iterator[str]:
    memory = account.memory
    if (peak := memory.peak) is None:
        return
    live = memory.live_at(peak)
    yield f"peak memory: {format_bytes(memory.live_bytes[peak])} during step {peak}, {account.entries[peak].name}"
    for name, _, nbytes, first, last in live[:MAX_LIVE]:
        tensor = f"{account.tensors.names[name]} {account.program.tensors[name].type}"
        yield f"{format_bytes(nbytes):>10}  {tensor}  steps {first} to {last}"
    if rest := live[MAX_LIVE:]:
        yield f"{format_bytes(sum(each.nbytes for each in rest)):>10}  in {len(rest):,} more"
    yield from _listed("besides", filter(None, [besides(account)]))


def _costliest(account: Account, total: float) -> Iterator[str]:
    """Calls are ranked apart, as they would crowd out every copy."""
    ranked = sorted((entry for entry in account.entries if entry.cost), key=lambda entry: -entry.cost)
    for group in ("calls", "steps"):
        entries = [entry for entry in ranked if entry.step.is_delegated == (group == "calls")]
        if entries and len(ranked) > 1:
            yield f"costliest {group}, by {'time' if account.method else 'bytes moved'}"
            for entry in entries[:COSTLIEST]:
                moved, time, bandwidth, share = _costs(entry, total)
                costs = (moved, time, bandwidth, share) if account.method else (moved, share)
                cells = "".join(f"{cell:>11}" for cell in costs)
                others = f" and {entry.others:,} more" if entry.others else ""
                yield f"  step {entry.number:<5}{entry.action:8}{cells}  {entry.name}{others}"


def _totals(account: Account) -> Iterator[str]:
    yield ", ".join(f"{label} {figure}" for label, figure in totals(account))
    yield from filter(None, (account.sizes, account.method))
    if not account.has_graph:
        yield NO_GRAPH
