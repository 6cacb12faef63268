"""What the tasks of a sweep will read and hold, from the footprint of every window."""

from collections import Counter
from math import prod
from typing import NamedTuple

import numpy as np

from regionc.ir.types import INT64
from regionc.lazy.choice import chunks_held, held_bytes
from regionc.lazy.tasks import Sweep
from regionc.lazy.tensors import Chunked
from regionc.lazy.window import Window

_BATCH = 1 << 15
"""The windows whose footprints are found at once."""


class Cost(NamedTuple):
    tasks: int
    read: Counter[str]
    """Bytes, by the name of the array. A store gives whole chunks."""
    task_bytes: int
    steps: int
    """Of the largest task's plan."""


def cost_of(sweep: Sweep) -> Cost:
    count, read = prod(sweep.blocks), Counter[str]()
    largest: list[tuple[int, list[int]]] = []
    for start in range(0, count, _BATCH):
        numbers = np.arange(start, min(start + _BATCH, count))
        blocks = np.array(np.unravel_index(numbers, sweep.blocks or 1), INT64).T[:, : len(sweep.grid)]
        footprints = sweep.footprints(blocks)
        for number, tensor in sweep.tensors.items():
            if isinstance(tensor, Chunked):
                each = footprints.nbytes(number) if tensor.store is None else footprints.chunk_bytes(number)
                read[tensor.name] += int(each.sum())
        memory = sum(held_bytes(footprints, sweep.outputs).values(), chunks_held(footprints))
        largest.append((int(memory.max()), blocks[memory.argmax()].tolist()))
    footprints = sweep.footprints([tuple(max(largest)[1])])
    plan = Window(footprints, sweep.outputs).plan
    program = plan._program
    ends = sum(program.tensors[name].type.nbytes for name in (*program.inputs, *program.outputs))
    working = plan.stats.arena_bytes + sweep.threads * plan.stats.scratch_bytes
    return Cost(count, read, ends + working + int(chunks_held(footprints)[0]), plan.stats.steps)
