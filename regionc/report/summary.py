"""What a plan costs, before and after fusion."""

from regionc.graph.graph import Graph, live_nodes
from regionc.ir.program import Program
from regionc.passes.options import Options
from regionc.passes.partition import partition


def format_bytes(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} B"


def _column(program: Program) -> dict[str, str]:
    stats = program.stats
    calls = sum(step.is_delegated for step in program.steps)
    column = {
        "passes": f"{stats.steps - calls:,}",
        "Regions": f"{stats.regions:,}",
        "bytes moved": format_bytes(stats.bytes_moved),
        "arena": format_bytes(stats.arena_bytes),
    }
    if calls:
        column["onnxruntime calls"] = f"{calls:,}"
    return column


def summary(programs: dict[str, Program], graph: Graph | None) -> str:
    """A table with one column for each program, under its title."""
    columns = [_column(program) for program in programs.values()]
    rows = {"": list(programs)}
    if graph is not None:
        graph = partition(graph, Options())
        nodes = live_nodes(graph, (tensor._result for tensor in graph.outputs.values()))
        moving = sum(bool(node.operands) and node.op.moves_only for node in nodes)
        # After fusion, each raster step is the one movement op that stands for a whole chain.
        left = sum(step.only_copies for step in list(programs.values())[-1].steps)
        rows["movement ops"] = [f"{moving:,}", f"{left:,}"]
    for label in columns[0]:
        rows[label] = [column[label] for column in columns]
    return "\n".join(f"{label:18}" + "".join(f"{cell:>15}" for cell in cells) for label, cells in rows.items())
