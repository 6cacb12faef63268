"""When fusion pays, and how much work it may take. docs/benchmarks.md has the measurements behind the rule."""

from collections.abc import Sequence
from math import isqrt, prod

from regionc.graph.value import Value
from regionc.regions.box import Box
from regionc.regions.cut import Budget
from regionc.regions.piece import Piece

MAX_PIECES = 512
CACHE_BYTES = 1 << 20
MAX_REREADS = 8

Pieces = Sequence[Piece[Value]]


def budget_for(consumers: int, producers: int) -> Budget:
    """Work is bounded by the number of Regions, and never by the size of a tensor."""
    return Budget(4 * MAX_PIECES + 64 * (consumers + producers))


def objection(consumer: Pieces, producer: Pieces, fused: Pieces) -> str:
    """Why `fused` is worse than storing the producer, or "" if it is not."""
    volume = sum(piece.box.volume for piece in fused)
    # More pieces than a square tensor has rows is a staircase, whose count would follow the tensor's size.
    natural = max(isqrt(volume), 24 * min(len(consumer), len(producer)), 2 * len(consumer) * len(producer))
    if len(fused) > min(natural, max(MAX_PIECES, 2 * (len(consumer) + len(producer)))):
        return f"fusing would make {len(fused)} Regions from {len(consumer)} and {len(producer)}"

    stored = consumer[0].origin.type
    heaviest = max(producer, key=lambda piece: piece.box.volume).box
    if stored.nbytes > CACHE_BYTES and _is_strided(heaviest):
        rereads = sum(_reads_apart_from_broadcasts(piece.box) for piece in consumer) // stored.size
        if rereads >= MAX_REREADS:
            return f"its windows would repeat a strided read {rereads} times"
    return ""


def _is_strided(box: Box) -> bool:
    return any(abs(stride) > 1 for form in box.forms[1:] for stride in form.strides[-1:])


def _reads_apart_from_broadcasts(box: Box) -> int:
    return prod(length for length, (_, *sources) in box.axes if any(sources))
