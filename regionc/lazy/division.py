"""Dividing a graph into sweeps. One gives a result, unless some tensor must first be a Dask array of its own."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from math import prod

import dask.array as da
import numpy as np

from regionc.errors import OutOfMemoryError
from regionc.ir.types import Array
from regionc.lazy import scans, trees
from regionc.lazy.boxes import Slot
from regionc.lazy.choice import Chooser, Estimate
from regionc.lazy.cuts import Cuts, Grid
from regionc.lazy.layer import arrays_of
from regionc.lazy.lowering import Lowering
from regionc.lazy.sources import Sources
from regionc.lazy.tasks import Sweep
from regionc.lazy.tensors import Batched, Chunked, Nested, Tensors, Whole, needed
from regionc.ops.reduce import Reduce
from regionc.printable import printable
from regionc.report.summary import format_bytes

_REPEATS = 2
"""What the windows would compute or read more often than this is done once, apart from them."""
_HALO_REPEATS = 8
"""Tasks read their own halos from a store, which holds nothing in memory, unless they would read it so often."""
SIZES_A_TASK, _CHUNKS_A_TASK = 4, 8
"""A task is refused if it must hold more than so many times both the configured size and an input's chunk."""


class Division:
    """`size` is Dask's configured size of a chunk. `sweeps` gets each sweep with its role, and `notes` the reasons."""

    def __init__(self, lowering: Lowering, sources: Sources, size: int, backend: str, threads: int) -> None:
        self.sweeps: list[tuple[Sweep, str]] = []
        self.notes: list[str] = []
        self._lowering, self._tensors, self._sources = lowering, lowering.tensors, sources
        self._size, self._backend, self._threads = size, backend, threads

    def arrays(self, grids: Mapping[int, Grid | None], label: str, names: Mapping[int, str]) -> dict[int, da.Array]:
        """The outputs, each in the windows that are given for it, if any."""
        self._divide_long_axes(grids)
        arrays: dict[int, da.Array] = {}

        def windows(number: int) -> Hashable:
            return self._tensors[number].type.shape, tuple(cuts.sizes for cuts in grids[number] or ())

        for group in self._groups(grids, windows):
            role = ", ".join(names[number] for number in group)
            arrays.update(zip(group, self._swept(group, grids[group[0]], label, role), strict=True))
        return arrays

    def _groups(self, numbers: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
        """Those with equal keys share their tasks if they read the same array."""
        groups: list[tuple[Hashable, set[str], list[int]]] = []
        for number in numbers:
            own = key(number)
            reads = {x.key for x in needed(self._tensors, [number]).values() if isinstance(x, Chunked)}
            members = next((members for other, read, members in groups if other == own and read & reads), None)
            if members is None:
                groups.append((own, reads, members := []))
            members.append(number)
        return [members for _, _, members in groups]

    def _chooser(self, outputs: Sequence[int]) -> Chooser:
        return Chooser(needed(self._tensors, outputs), outputs, self._size)

    def _divide_long_axes(self, outputs: Iterable[int]) -> None:
        """Scans are carried, and reductions become trees. Those that lie equally deep share their leaves' tasks."""
        depths: dict[int, int] = {}
        levels: dict[int, dict[int, Batched]] = defaultdict(dict)
        for number, tensor in needed(self._tensors, outputs).items():
            depths[number] = max((depths[k] for k in tensor.operands), default=0) + isinstance(tensor, Batched)
            if isinstance(tensor, Batched):
                levels[depths[number]][number] = tensor
        for _, level in sorted(levels.items()):
            planted = {}
            for number, tensor in level.items():
                if ufunc := scans.ufunc_of(tensor):
                    self._carry_if_long(number, tensor, ufunc)
                elif (leaves := trees.leaves(tensor, self._tensors)) and self._needs_tree(number, leaves):
                    planted[self._lowering.add(leaves)] = number, tensor
            for group in self._groups(planted, lambda number: _form(self._tensors[number])):
                names = [planted[number][1].name for number in group]
                partials = self._swept(group, None, names[0], f"partial results of {', '.join(names)}")
                for leaves_number, array in zip(group, partials, strict=True):
                    number, tensor = planted[leaves_number]
                    self._tensors[number] = self._tree(array, tensor)

    def _carry_if_long(self, number: int, scan: Batched, ufunc: np.ufunc) -> None:
        """If its axis runs across more chunks than a task can hold."""
        chooser, axis = self._chooser([number]), scan.factors.index(None)
        if chooser.grains[scan.operands[0]][axis].blocks == 1 or chooser.natural.memory <= chooser.ceiling:
            return
        self.notes.append(f"{scan.name} runs within each window, and Dask carries it from one to the next")
        (within,) = self._swept([self._lowering.add(scans.within_windows(scan))], None, scan.name, scan.name)
        self._tensors[number] = self._sources.handed(scans.carried(within, ufunc, axis), f"the result of {scan.name}")

    def _needs_tree(self, number: int, leaves: Batched) -> bool:
        """Whether it runs across chunks, and across more of them than one task should take.

        A sliding window may take more, as a tree's leaves would each read their chunks again.
        """
        chooser = self._chooser([number])
        crosses = any(
            factor and factor in leaves.factors[-leaves.partial_axes :] and cuts.blocks > 1
            for operand in leaves.given
            for factor, cuts in zip(operand.factors, chooser.grains[operand.tensor], strict=True)
        )
        inputs = (k for k, x in chooser.tensors.items() if isinstance(x, Chunked))
        slides = isinstance(leaves.op, Reduce) and any(_is_repeated(k, chooser.natural, chooser) for k in inputs)
        return crosses and chooser.natural.memory > (SIZES_A_TASK * self._size if slides else chooser.budget)

    def _tree(self, array: da.Array, tensor: Batched) -> Nested:
        while True:
            partials = self._sources.handed(array, f"the partial results of {tensor.name}")
            if prod(array.shape[tensor.type.rank :]) == 1:
                return trees.root(self._lowering, partials, tensor)
            combined, grid = trees.branches(self._lowering, partials, tensor, self._size)
            outputs = [self._lowering.add(combined)]
            tensors = needed(self._tensors, outputs)
            (array,) = self._added(tensors, outputs, grid, f"{tensor.name}-tree", f"a level of {tensor.name}'s tree")

    def _swept(self, outputs: Sequence[int], grid: Grid | None, label: str, role: str) -> list[da.Array]:
        while True:
            chooser = self._chooser(outputs)
            best = chooser.best()
            costly = [number for number, x in chooser.tensors.items() if number not in outputs and _is_costly(x)]
            if best.memory > max(SIZES_A_TASK * self._size, _CHUNKS_A_TASK * chooser.largest_chunk):
                if not costly:
                    raise OutOfMemoryError(self._refusal(chooser, best))
                self._set_apart(costly[0], "with what follows, it needs too much memory")
                continue
            if grid is not None:
                (given,) = chooser.estimates([grid])
                if given.memory > max(chooser.ceiling, best.memory, _CHUNKS_A_TASK * given.result_bytes):
                    self.notes.append(f"Dask rechunks {role}, as a window of the given chunks would hold too much")
                    sizes = tuple(cuts.sizes for cuts in grid)
                    return [array.rechunk(sizes) for array in self._swept(outputs, None, label, role)]
                best = given
            repeated = [number for number in costly if _is_repeated(number, best, chooser)]
            if not repeated:
                tensors = {number: self._fitted(number, best, chooser) for number in chooser.tensors}
                return self._added(tensors, outputs, best.grid, label, role)
            self._set_apart(repeated[-1], "many windows need the same part of it")

    def _set_apart(self, number: int, reason: str) -> None:
        tensor = self._tensors[number]
        assert isinstance(tensor, Nested | Batched)
        self.notes.append(f"{tensor.name} is an array of its own: {reason}")
        (array,) = self._swept([number], None, tensor.name, tensor.name)
        self._tensors[number] = self._sources.handed(array, f"the result of {tensor.name}")

    def _fitted(self, number: int, best: Estimate, chooser: Chooser) -> Whole:
        """If many windows each take a thin slice of the same chunk, Dask reads it, and rechunks if they are long."""
        tensor = self._tensors[number]
        if not (isinstance(tensor, Chunked) and _is_repeated(number, best, chooser)):
            return tensor
        footprints = chooser.sampled([best.grid])
        spans = _spans(footprints.demands[number].slots)
        sizes = np.array([cuts.size for cuts in tensor.chunks])
        if not (2 * spans <= sizes).any():
            has_heavy_halos = footprints.chunk_bytes(number).sum() > _HALO_REPEATS * footprints.nbytes(number).sum()
            return self._sources.through_dask(tensor) if has_heavy_halos else tensor
        if not (spans > 2 * sizes).any():
            return self._sources.through_dask(tensor)
        self.notes.append(f"Dask rechunks {tensor.name} to {tuple(spans.tolist())}, as the windows cut across it")
        read = chooser.sampled([chooser.whole.grid]).demands[number].slots
        return self._sources.through_dask(tensor, _recut(tensor.chunks, read, spans))

    def _added(self, tensors: Tensors, outputs: Sequence[int], grid: Grid, label: str, role: str) -> list[da.Array]:
        sweep = Sweep(tensors, tuple(outputs), grid, self._backend, self._threads)
        self.sweeps.append((sweep, role))
        return arrays_of(sweep, label, self._sources.arrays)

    def _refusal(self, chooser: Chooser, best: Estimate) -> str:
        """It blames the last op that takes or gives a large box."""
        footprints, tensors = chooser.sampled([best.grid]), chooser.tensors
        held = {number: int(footprints.nbytes(number).max()) for number in tensors}
        large = {number for number, nbytes in held.items() if 4 * nbytes >= max(held.values())}
        ops = [(number, x) for number, x in reversed(list(tensors.items())) if isinstance(x, Nested | Batched)]
        takers = [x.name for _, x in ops if not large.isdisjoint(x.operands)]
        givers = [x.name for number, x in ops if number in large]
        op = next(iter(takers + givers), "the function")
        inputs = [(held[number], x.name) for number, x in tensors.items() if isinstance(x, Chunked)]
        nbytes, name = max(inputs, default=(0, "its inputs"))
        return printable(
            f"{op} needs {format_bytes(nbytes)} of {name} at once, so a task would hold {format_bytes(best.memory)}, "
            f"which is over {SIZES_A_TASK} times Dask's array.chunk-size of {format_bytes(self._size)}; "
            "raise that setting, or do this step outside the function"
        )


def _spans(slots: Sequence[Slot]) -> Array:
    """The extents that the large boxes of a window have in common."""
    largest = max(slot.volumes.max() for slot in slots)
    large = (slot for slot in slots if 4 * slot.volumes.max() >= largest)
    return np.asarray(np.min([(slot.last - slot.first).max(0) + 1 for slot in large], 0))


def _recut(chunks: Grid, read: Sequence[Slot], spans: Array) -> Grid:
    """Chunks of those extents where the first window reads, and the old ones elsewhere."""
    starts = np.min([slot.first[0] for slot in read], 0)
    stops = np.max([slot.last[0] for slot in read], 0) + 1
    return tuple(map(Cuts.recut, chunks, map(range, starts, stops, spans)))


def _form(tensor: Whole) -> Hashable:
    assert isinstance(tensor, Batched)
    return tensor.type.shape, tensor.partial_axes, tuple(factor is None for factor in tensor.factors)


def _is_costly(tensor: Whole) -> bool:
    """Whether it does more than a fixed amount of work for each element."""
    if isinstance(tensor, Nested):
        return any(nest.formula.reduces for nest in tensor.nests)
    return isinstance(tensor, Batched)


def _is_repeated(number: int, best: Estimate, chooser: Chooser) -> bool:
    return best.nbytes[number] > _REPEATS * chooser.whole.nbytes[number]
