"""The plan of a call with lazy arrays: Dask's arrays, and what their tasks will cost."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import dask
import dask.array as da
from dask.array.core import normalize_chunks
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes

from regionc.errors import ShapeError
from regionc.graph.graph import Graph
from regionc.ir.types import Array, TensorType
from regionc.lazy.barriers import fused
from regionc.lazy.costs import Cost, cost_of
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.division import Division
from regionc.lazy.lowering import Lowering
from regionc.lazy.sources import Sources
from regionc.printable import printable
from regionc.report.summary import format_bytes
from regionc.report.words import counted


class LazyStats(NamedTuple):
    tasks: int
    """In Dask's graph of all results."""
    bytes_read: int
    """From the lazy arguments."""
    input_bytes: int
    """The size of those."""
    task_bytes: int
    """The memory of the largest task."""


class LazyExplanation(str):
    """Text that a prompt shows as it prints."""

    __repr__ = str.__str__


class LazyPlan:
    """`lazy` and `in_memory` have the graph's inputs, and `chunks` is as the user gave it."""

    def __init__(
        self,
        graph: Graph,
        lazy: Mapping[str, Any],
        in_memory: Mapping[str, Array],
        chunks: Any,
        backend: str,
        threads: int,
    ) -> None:
        sources = Sources()
        self._inputs = {name: sources.argument(array, repr(name)) for name, array in lazy.items()}
        lowering = Lowering(fused(graph, in_memory), self._inputs)
        types = {name: lowering.tensors[number].type for name, number in lowering.outputs.items()}
        grids = _grids(chunks, types)
        self._division = Division(lowering, sources, configured_size(), backend, threads)
        names = {number: name for name, number in lowering.outputs.items() if types[name].size}
        arrays = self._division.arrays({number: grids[name] for number, name in names.items()}, "regionc", names)
        empty = {name: da.zeros(x.shape, dtype=x.dtype, chunks=-1) for name, x in types.items() if not x.size}
        self._arrays = {name: arrays[number] for number, name in names.items()} | empty

    @cached_property
    def stats(self) -> LazyStats:
        tasks = len(HighLevelGraph.merge(*(array.dask for array in self._arrays.values())))
        size = sum(x.type.nbytes for x in self._inputs.values())
        largest = max((cost.task_bytes for cost in self._costs), default=0)
        return LazyStats(tasks, sum(self._read[x.name] for x in self._inputs.values()), size, largest)

    def explain(self) -> LazyExplanation:
        """The tasks, what they read, and the memory of the largest. It reads no chunk, and compiles no kernel."""
        stats = self.stats
        lines = [
            f"{counted(stats.tasks, 'task')} read {_share(stats.bytes_read, stats.input_bytes)}; "
            f"the largest holds {format_bytes(stats.task_bytes)}",
            "",
        ]
        for x in self._inputs.values():
            read = _share(self._read[x.name], x.type.nbytes, "it")
            lines.append(f"{x.name}: {x.type} in chunks of {_sizes(x.chunks)}; tasks read {read}")
        for (sweep, role), cost in zip(self._division.sweeps, self._costs, strict=True):
            lines.append(
                f"{role}: {counted(cost.tasks, 'window')} of {_sizes(sweep.grid)}, "
                f"in {counted(cost.steps, 'step')} and at most {format_bytes(cost.task_bytes)}"
            )
        return LazyExplanation("\n".join(map(printable, [*lines, *dict.fromkeys(self._division.notes)])))

    def __repr__(self) -> str:
        return f"<LazyPlan {list(self._inputs)} -> {list(self._arrays)}: {self.stats}>"

    @cached_property
    def _costs(self) -> list[Cost]:
        return [cost_of(sweep) for sweep, _ in self._division.sweeps]

    @cached_property
    def _read(self) -> Counter[str]:
        return sum((cost.read for cost in self._costs), Counter[str]())


def configured_size() -> int:
    return parse_bytes(dask.config.get("array.chunk-size"))


def _share(read: int, size: int, what: str = "the input") -> str:
    return f"{format_bytes(read)}, {read / max(size, 1):.2f}× the size of {what}"


def _sizes(grid: Grid) -> str:
    uneven = any(cuts.edges is not None for cuts in grid)
    return f"{'up to ' * uneven}[{', '.join(str(cuts.size) for cuts in grid)}]"


def _grids(chunks: Any, types: Mapping[str, TensorType]) -> dict[str, Grid | None]:
    """Chunks with an entry for each axis are for the results of that rank. The others choose their own."""
    grids: dict[str, Grid | None] = dict.fromkeys(types)
    if chunks is None or (isinstance(chunks, str) and chunks == "auto"):
        return grids
    is_by_axis = isinstance(chunks, tuple | list)
    chosen = {name: type for name, type in types.items() if not is_by_axis or type.rank == len(chunks)}
    if not chosen:
        raise ShapeError(
            f"chunks={chunks!r} has {len(chunks)} axes, but the results are {', '.join(map(str, types.values()))}"
        )
    for name, type in chosen.items():
        try:
            sizes = normalize_chunks(chunks, type.shape, dtype=type.dtype) if type.size and type.rank else ()
            if not all(n > 0 for axis in sizes for n in axis):
                raise ValueError("each chunk needs a size of at least 1")
        except (ValueError, TypeError, ArithmeticError) as error:
            raise ShapeError(f"chunks={chunks!r} does not fit the result {name!r}, {type}: {error}") from None
        grids[name] = tuple(map(Cuts.of, sizes))
    return grids
