"""Routines that count their addresses from where they first touch each tensor. The turns of a loop are then equal."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from regionc.codegen.routines import Bundle, Operand, Routine
from regionc.codegen.tasks import Task
from regionc.ir.nest import Nest


def rebased(task: Task) -> Task:
    """The same work. Its pointers are then aligned only to their elements, which is enough for a processor."""
    if not isinstance(routine := task.recipe, Routine) or not (moves := _moves(routine)):
        return task
    bundles = (
        Bundle(output, tuple(_moved(nest, output, moves) for nest in nests)) for output, nests in routine.bundles
    )
    pointers = tuple(pointer.moved(moves.get(k, 0)) for k, pointer in enumerate(task.pointers))
    return task._replace(recipe=routine._replace(bundles=tuple(bundles)), pointers=pointers)


def _moves(routine: Routine) -> dict[int, int]:
    """In bytes, by pointer. One stays if it is gathered from, which needs its size, or streamed to, in whole lines."""
    staying = {0} if routine.streamed else set()
    lows, words = defaultdict[int, list[int]](list), defaultdict[int, int](int)
    for bundle in routine.bundles:
        for nest in bundle.nests:
            staying.update(read.buffer.pointer for read in nest.formula.reads if read.indices)
            for slot, pointer, itemsize in _accesses(nest, bundle.output):
                lows[pointer].append(nest.box.bounds(slot)[0] * itemsize)
                words[pointer] = max(words[pointer], itemsize)
    movable = [pointer for pointer in range(routine.flag) if pointer in lows and pointer not in staying]
    return {pointer: move for pointer in movable if (move := min(lows[pointer]) // words[pointer] * words[pointer])}


def _accesses(nest: Nest[Operand], output: Operand) -> Iterator[tuple[int, int, int]]:
    """The slot, the pointer and the item size of each. In a routine, no two have one slot."""
    yield 0, output.pointer, nest.formula.dtype.itemsize
    for read in nest.formula.reads:
        yield read.slot, read.buffer.pointer, read.dtype.itemsize


def _moved(nest: Nest[Operand], output: Operand, moves: Mapping[int, int]) -> Nest[Operand]:
    affines = list(nest.box.affines)
    for slot, pointer, itemsize in _accesses(nest, output):
        affines[slot] = affines[slot].shifted(-moves.get(pointer, 0) // itemsize)
    return nest.over(nest.box.with_affines(affines))
