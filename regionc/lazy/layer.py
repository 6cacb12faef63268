"""A sweep as a layer of Dask's graph. Its tasks are made only when they are asked for."""

from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from functools import cached_property
from itertools import product
from math import prod
from operator import getitem
from typing import Any

import attrs
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph, Layer, MaterializedLayer
from dask.task_spec import DataNode, Task, TaskRef
from dask.tokenize import tokenize

from regionc.ir.types import Array
from regionc.lazy.cuts import Cuts
from regionc.lazy.tasks import Block, Sweep, pieces_of, run_task
from regionc.lazy.tensors import Chunked

_ROOT = "sweep-"


def arrays_of(sweep: Sweep, label: str, sources: Mapping[str, da.Array]) -> list[da.Array]:
    """One for each output. `sources` has the Dask arrays among its tensors, by key."""
    name = f"{label}-{tokenize(_spelled(sweep))}"
    root, handed = _ROOT + name, dict.fromkeys(_handed(sweep).values())
    layers = {root: MaterializedLayer({root: DataNode(root, sweep)}), name: _SweepLayer(name, sweep)}
    own = HighLevelGraph(layers, {root: set(), name: {root, *handed}})
    graph = HighLevelGraph.merge(*(sources[key].dask for key in handed), own)
    metas = [np.empty((0,) * len(sweep.grid), sweep.tensors[number].type.dtype) for number in sweep.outputs]
    together = da.Array(graph, name, sweep.chunks, meta=metas[0])
    if len(metas) == 1:
        return [together]
    return [together.map_blocks(getitem, k, meta=meta, token=f"{label}-result") for k, meta in enumerate(metas)]


def _handed(sweep: Sweep) -> dict[int, str]:
    return {k: x.key for k, x in sweep.tensors.items() if isinstance(x, Chunked) and x.store is None}


def _spelled(value: Any) -> Any:
    """As what Dask names by value. It would name other objects by their pickles, which differ with what they share."""
    if isinstance(value, Chunked):
        return value.key, value.store is None
    if isinstance(value, Mapping):
        return [_spelled(item) for item in value.items()]
    if isinstance(value, tuple | list):
        return type(value).__name__, [_spelled(item) for item in value]
    if attrs.has(type(value)):
        return type(value).__name__, [_spelled(getattr(value, field.name)) for field in attrs.fields(type(value))]
    return repr(value) if isinstance(value, range | np.dtype) else value


class _SweepLayer(Layer):
    has_legacy_tasks = False

    def __init__(self, name: str, sweep: Sweep) -> None:
        super().__init__()
        self._name, self._sweep = name, sweep

    def is_materialized(self) -> bool:
        return "_all_tasks" in vars(self)

    def get_output_keys(self) -> Set[Any]:
        return set(self)

    def __len__(self) -> int:
        return prod(self._sweep.blocks)

    def __iter__(self) -> Iterator[Any]:
        return product([self._name], *map(range, self._sweep.blocks))

    def __contains__(self, key: Any) -> bool:
        blocks = self._sweep.blocks
        is_like = isinstance(key, tuple) and key[0] == self._name and len(key) == 1 + len(blocks)
        return is_like and all(k in range(n) for k, n in zip(key[1:], blocks, strict=True))

    def __getitem__(self, key: Any) -> Task:
        if key not in self:
            raise KeyError(key)
        return self._all_tasks[key]

    def cull(self, keys: set[Any], all_hlg_keys: Collection[Any]) -> tuple[Layer, Mapping[Any, set[Any]]]:
        tasks = self._tasks(sorted(key[1:] for key in keys if isinstance(key, tuple) and key[0] == self._name))
        culled = MaterializedLayer(tasks, self.annotations, self.collection_annotations)
        return culled, {key: set(task.dependencies) for key, task in tasks.items()}

    @cached_property
    def _all_tasks(self) -> dict[Any, Task]:
        return self._tasks([key[1:] for key in self])

    def _tasks(self, blocks: Sequence[Block]) -> dict[Any, Task]:
        root, handed = TaskRef(_ROOT + self._name), _handed(self._sweep)
        tasks = {}
        for block, chunks in zip(blocks, self._chunks(blocks), strict=True):
            references = [TaskRef((handed[number], *place)) for number, place in chunks]
            key = (self._name, *block)
            tasks[key] = Task(key, run_task, root, block, tuple(chunks), *references)
        return tasks

    def _chunks(self, blocks: Sequence[Block]) -> list[dict[tuple[int, Block], None]]:
        """For each window, the chunks that it is handed."""
        chunks: list[dict[tuple[int, Block], None]] = [{} for _ in blocks]
        if not (blocks and (handed := _handed(self._sweep))):
            return chunks
        footprints = self._sweep.footprints(blocks)
        for number in handed:
            tensor = self._sweep.tensors[number]
            assert isinstance(tensor, Chunked)
            for slot in footprints.demands[number].slots:
                windows, first, last = slot.boxes
                ends = np.stack([first, last + 1, slot.step[windows]], -1)
                along = [_touched(cuts, ends[:, axis]) for axis, cuts in enumerate(tensor.chunks)]
                for window, *places in zip(windows.tolist(), *along, strict=True):
                    chunks[window].update(dict.fromkeys(product([number], product(*places))))
        return chunks


def _touched(cuts: Cuts, ranges: Array) -> list[list[int]]:
    """The chunks along an axis for each row of start, stop and step. Most windows share theirs with many others."""
    rows = list(map(tuple, ranges.tolist()))
    found = {row: [block for block, _, _ in pieces_of(cuts, range(*row))] for row in set(rows)}
    return [found[row] for row in rows]
